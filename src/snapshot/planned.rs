//! What a scenario says of the node groups and that no object can say.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::{Node, Object, PoolKind, ScalingGroup};
use crate::api::ObjectRef;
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
    /// Those whose last DaemonSet is deleted, or whose controller no longer runs.
    pub removed_drivers: BTreeSet<&'static Driver>,
    pub driver_change: Option<DriverChange>,
    pub unsure_zones: BTreeMap<GroupId, UnsureZones>,
    /// Those that are new or resized, which cluster-autoscaler's status cannot show yet.
    pub newer_than_status: BTreeSet<GroupId>,
    /// How many nodes each group gets without an autoscaler's asking.
    pub added_nodes: BTreeMap<GroupId, usize>,
    /// Those whose nodes AWS replaces, as it does for a new image.
    pub rolled_groups: BTreeSet<GroupId>,
    /// Those that are made anew, and so start at the size that they are given.
    pub recreated_groups: BTreeSet<GroupId>,
    /// Those that only a Terraform plan tells of, with the name of their cluster.
    pub scaling_groups: Vec<ScalingGroup>,
    pub cluster_name: Str,
    pub departed_nodes: Vec<Object<Node>>,
    /// The nodes that give way to others. Each successor stands in the fleet under the old name.
    pub replaced_nodes: HashSet<Str>,
    /// The successors that AWS may put in any zone of their group.
    pub unzoned_nodes: HashSet<Str>,
    /// The nodes of the groups that get fewer. Which of them go is not known.
    pub reduced_nodes: HashSet<Str>,
    /// Those that have registered a driver which will no longer run on them.
    pub driverless_nodes: HashSet<Str>,
}

/// A change to a driver's DaemonSet or controller.
#[derive(Clone)]
pub struct DriverChange {
    pub object: ObjectRef,
    /// Why it runs nowhere, if so, in words that follow its name.
    pub end: Option<&'static str>,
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

/// It is not known where a group will have a fitting node.
#[derive(Clone, Debug, PartialEq)]
pub struct UnsureZones {
    /// A sentence.
    pub reason: String,
    /// It may also lack the zones that it is taken to have.
    pub may_lose_any: bool,
    pub what: Unsure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsure {
    Zones,
    /// Its zones are known, and AWS chooses in which of them it has nodes.
    Chance,
    /// Its zones are known, and its labels and taints are not.
    Labels,
}

impl UnsureZones {
    pub fn new(reason: String, may_lose_any: bool) -> Self {
        Self {
            reason,
            may_lose_any,
            what: Unsure::Zones,
        }
    }
}

impl Planned {
    /// Whether every zone of the volume is lost.
    pub fn loses(&self, volume: &Volume) -> bool {
        let is_lost = |zones: Zones| !zones.is_empty() && zones.is_subset(&self.lost_zones);
        !self.lost_zones.is_empty() && volume.topology.zones().is_some_and(is_lost)
    }
}
