//! What a scenario says of the node groups and that no object can say.

use std::collections::{BTreeMap, BTreeSet};

use super::{Node, Object, PoolKind, ScalingGroup};
use crate::aws::{Driver, Zones};
use crate::snapshot::Volume;
use crate::text::Str;

/// Empty in the snapshot of a real cluster.
#[derive(Clone, Default)]
pub struct Planned {
    /// Each with the reason why it launches no more nodes. It stays on the list of groups, so that
    /// its absence is not taken for a gap.
    pub removed_groups: BTreeMap<GroupId, &'static str>,
    pub lost_zones: Zones,
    /// Those whose last DaemonSet is deleted.
    pub removed_drivers: BTreeSet<&'static Driver>,
    pub unsure_zones: BTreeMap<GroupId, UnsureZones>,
    /// Those that are new or resized, which cluster-autoscaler's status cannot show yet.
    pub newer_than_status: BTreeSet<GroupId>,
    /// Those of a fixed size that get more nodes.
    pub growing_groups: BTreeSet<GroupId>,
    /// Those that only a Terraform plan tells of, with the name of their cluster.
    pub scaling_groups: Vec<ScalingGroup>,
    pub cluster_name: Str,
    pub departed_nodes: Vec<Object<Node>>,
}

/// Groups of different kinds often share a name while one replaces the other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub name: Str,
    pub pool: Option<PoolKind>,
    /// That of its Cluster API object.
    pub namespace: Str,
}

impl GroupId {
    pub fn of_pool(kind: PoolKind, name: &Str) -> Self {
        Self {
            pool: Some(kind),
            ..Self::of_group(name)
        }
    }

    pub fn of_group(name: &Str) -> Self {
        Self {
            name: name.clone(),
            pool: None,
            namespace: Str::default(),
        }
    }
}

/// A group may get zones that are not known.
#[derive(Clone, Debug, PartialEq)]
pub struct UnsureZones {
    /// A sentence.
    pub reason: String,
    /// It may also lack the zones that it is taken to have.
    pub may_lose_any: bool,
}

impl Planned {
    /// Whether every zone of the volume is lost.
    pub fn loses(&self, volume: &Volume) -> bool {
        let is_lost = |zones: Zones| !zones.is_empty() && zones.is_subset(&self.lost_zones);
        !self.lost_zones.is_empty() && volume.topology.zones().is_some_and(is_lost)
    }
}
