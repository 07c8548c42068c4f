//! Everything that follows from the infrastructure half of the snapshot, worked out once so that an
//! admission costs the same on 5 nodes as on 5,000.

use std::collections::BTreeMap;

use super::discover::{Gap, discover};
use super::installation::Installation;
use super::passing_taints::PassingTaints;
use super::pool_nodes::PoolNodes;
use super::{Horizon, Host, NodeGroup};
use crate::api::PolicySpec;
use crate::aws::{Driver, Zones};
use crate::k8s::Version;
use crate::snapshot::{
    ByNode, Class, CsiNode, Infrastructure, Meta, NodeIndex, NodeSet, Object, State, TableSet,
};
use crate::text;

pub struct Fleet {
    /// Its nodes are in the order of their names.
    pub snapshot: Infrastructure,
    /// The stored policy's spec, or the defaults.
    pub policy: PolicySpec,
    pub groups: Vec<NodeGroup>,
    /// Empty when every node group is known.
    pub gaps: Vec<Gap>,
    /// Where a node exists or can be launched for the classes that get a zone list.
    pub zones: Zones,
    pub is_on_outposts: bool,
    csi_nodes: ByNode<Option<CsiNode>>,
    /// A place in `groups`.
    group_of_node: ByNode<Option<usize>>,
    /// One for every driver in the table.
    installations: BTreeMap<&'static Driver, Installation>,
    pub(super) pool_nodes: PoolNodes,
    pub(super) passing_taints: PassingTaints,
}

impl Fleet {
    pub fn new(mut snapshot: Infrastructure) -> Self {
        snapshot.nodes.sort_by_key();
        let policy = snapshot
            .policy()
            .map(|policy| policy.spec.clone())
            .unwrap_or_default();
        let passing_taints = PassingTaints::new(&snapshot);
        let (groups, gaps) = discover(&snapshot, &policy, &passing_taints);
        let csi_node = |index: NodeIndex| snapshot.csi_nodes.named(snapshot.nodes[index].name());
        let mut group_of_node = snapshot.nodes.map(|_| None);
        for (place, group) in groups.iter().enumerate() {
            for &index in &group.nodes {
                group_of_node[index] = Some(place);
            }
        }
        let mut fleet = Self {
            group_of_node,
            csi_nodes: snapshot
                .nodes
                .map(|index| csi_node(index).map(|csi| csi.facts.clone())),
            pool_nodes: PoolNodes::new(&snapshot, &policy),
            installations: BTreeMap::new(),
            zones: Zones::new(),
            is_on_outposts: false,
            snapshot,
            policy,
            groups,
            gaps,
            passing_taints,
        };
        for driver in Driver::all() {
            let installation = Installation::new(&fleet, driver);
            if !driver.is_built_in() {
                fleet.zones.extend(installation.zones.iter().cloned());
            }
            fleet.is_on_outposts |= installation.is_on_outposts;
            fleet.installations.insert(driver, installation);
        }
        fleet
    }

    pub fn installation(&self, driver: &'static Driver) -> &Installation {
        &self.installations[driver]
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether every source has answered once, even with a refusal.
    pub fn is_synced(&self) -> bool {
        let aws = &self.policy.node_groups.aws;
        self.snapshot.is_synced() && (aws.is_none() || self.snapshot.aws.settings == *aws)
    }

    /// Whether it is synced, and no source is cut off by an outage or an overload of the API
    /// server.
    pub fn is_current(&self) -> bool {
        self.is_synced() && self.snapshot.is_current()
    }

    /// What could not be read, one sentence each.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.snapshot.problems();
        problems.extend(self.aws_problem());
        problems
    }

    pub fn aws_problem(&self) -> Option<String> {
        let (wanted, aws) = (&self.policy.node_groups.aws, &self.snapshot.aws);
        match &aws.state {
            _ if wanted.is_none() || aws.state == State::Omitted => None,
            _ if aws.settings != *wanted => Some("AWS has not answered yet".to_owned()),
            State::Failed(cause) => Some(format!("cannot read AWS: {cause}")),
            _ => None,
        }
    }

    /// Whether something could not be read that is more than a supplement.
    pub fn lacks_essentials(&self) -> bool {
        self.snapshot.lacks_essentials() || self.aws_problem().is_some()
    }

    /// The group that the node is in.
    pub fn group_of(&self, index: NodeIndex) -> Option<&NodeGroup> {
        self.groups.get(self.place_of_group(index)?)
    }

    /// The same as a place in `groups`.
    pub(super) fn place_of_group(&self, index: NodeIndex) -> Option<usize> {
        self.group_of_node[index]
    }

    /// Their names, as a list in a message.
    pub fn list(&self, nodes: &NodeSet) -> String {
        let names = nodes.iter().map(|index| self.snapshot.nodes[index].name());
        text::list_of(nodes.len(), names)
    }

    pub fn is_registered(&self, index: NodeIndex, driver: &Driver) -> bool {
        self.csi_nodes[index]
            .as_ref()
            .is_some_and(|csi| csi.registration(driver).is_some())
    }

    /// The attach limit that the node has published for a driver.
    pub fn limit(&self, index: NodeIndex, driver: &Driver) -> Option<usize> {
        self.csi_nodes[index].as_ref()?.registration(driver)?.limit
    }

    pub fn node(&self, index: NodeIndex, horizon: Horizon) -> Host<'_> {
        Host::Node {
            node: &self.snapshot.nodes[index],
            csi: self.csi_nodes[index].as_ref(),
            index,
            horizon,
            passing: &self.passing_taints,
        }
    }

    pub fn runs_driver(&self, host: Host<'_>, driver: &'static Driver) -> bool {
        self.installation(driver).runs_on(host, self)
    }

    /// A group is no object. This names it, and points at the object that declares it, if there is
    /// one.
    pub fn meta_of(&self, group: &NodeGroup) -> Meta {
        let machines = group.machine_group.as_ref().and_then(|(namespace, _)| {
            let tables = [
                &self.snapshot.machine_deployments,
                &self.snapshot.machine_pools,
            ];
            tables
                .iter()
                .find_map(|table| table.get(namespace, &group.name))
        });
        let node = || {
            group
                .nodes
                .first()
                .map(|&index| &self.snapshot.nodes[index].meta)
        };
        let policy = || self.snapshot.policy().map(|policy| &policy.meta);
        let mut meta = Meta::named(group.name.clone());
        meta.ignored = machines.is_some_and(|object| object.meta.ignored);
        meta.origin = machines
            .map(|object| &object.meta)
            .or_else(policy)
            .or_else(node)
            .and_then(|meta| meta.origin);
        meta
    }

    /// The version of cluster-autoscaler, or of the oldest if several run.
    pub fn autoscaler_version(&self) -> Option<Version> {
        let programs = self.snapshot.cluster_autoscalers();
        programs.filter_map(|(program, _)| program.version).min()
    }

    /// The version of the Karpenter that runs a pool. AWS does not tell that of Auto Mode's.
    pub fn karpenter_version(&self, pool: &NodeGroup) -> Option<Version> {
        let programs = self
            .snapshot
            .karpenters()
            .filter(|_| pool.built_in_driver.is_none());
        programs.filter_map(|program| program.version).min()
    }

    /// The class that a claim without one gets: the newest default, then the first by name.
    pub fn default_class(&self) -> Option<&Object<Class>> {
        let defaults = self
            .snapshot
            .classes
            .iter()
            .filter(|class| class.is_default());
        defaults.min_by_key(|class| (std::cmp::Reverse(class.meta.created()), class.name()))
    }
}
