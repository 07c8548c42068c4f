//! Everything that follows from the infrastructure half of the snapshot, worked out once so that an
//! admission costs the same on 5 nodes as on 5,000.

use std::collections::BTreeMap;

use super::discover::discover;
use super::installation::Installation;
use super::pool_nodes::PoolNodes;
use super::{Gap, NodeGroup, PassingTaints};
use crate::api::PolicySpec;
use crate::aws::{Driver, Zones};
use crate::k8s::Version;
use crate::scheduling::{Candidate, Horizon};
use crate::snapshot::{
    ByNode, Class, CsiNode, Doubts, Infrastructure, Inputs, Meta, NodeIndex, NodeSet, Object,
    State, Trust,
};
use crate::text::{self, Str};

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
    pub passing_taints: PassingTaints,
}

impl std::ops::Deref for Fleet {
    type Target = Infrastructure;

    fn deref(&self) -> &Infrastructure {
        &self.snapshot
    }
}

impl Doubts for Fleet {
    fn doubts(&self, input: Inputs<'_>, needed: Trust) -> impl Iterator<Item = String> {
        let of_aws = self
            .aws_doubt(needed)
            .filter(|_| !matches!(input, Inputs::Kinds(_)));
        self.snapshot.doubts(input, needed).chain(of_aws)
    }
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

    /// Why nobody can say that no group fits, if so. A pool of Auto Mode counts only for the driver
    /// that it runs.
    pub fn unknown_groups(
        &self,
        drivers: impl IntoIterator<Item = &'static Driver>,
    ) -> Option<String> {
        let drivers = Vec::from_iter(drivers);
        let may_serve = |group: &&NodeGroup| {
            let driver = group.built_in_driver;
            group.has_unseen_zones && driver.is_some_and(|own| drivers.contains(&own))
        };
        if let Some(gap) = self.gaps.first() {
            return Some(format!("Not every node group is known. {}", gap.message));
        }
        if self.groups.is_empty() && self.snapshot.planned.departed_nodes.is_empty() {
            return Some("No node and no node group is known.".to_owned());
        }
        let pool = &self.groups.iter().find(may_serve)?.name;
        Some(format!(
            "Auto Mode pool {pool} names no zones, and its node class shows no subnets."
        ))
    }

    pub fn aws_doubt(&self, needed: Trust) -> Option<String> {
        let (wanted, aws) = (&self.policy.node_groups.aws, &self.snapshot.aws);
        match &aws.state {
            _ if wanted.is_none() || aws.state == State::Omitted => None,
            _ if aws.settings != *wanted => Some("AWS has not answered yet".to_owned()),
            State::Failed(cause) if needed > Trust::Current => {
                Some(format!("cannot read AWS: {cause}"))
            }
            _ => None,
        }
    }

    /// The group that the node is in.
    pub fn group_of(&self, index: NodeIndex) -> Option<&NodeGroup> {
        self.groups.get(self.place_of_group(index)?)
    }

    /// The same as a place in `groups`.
    pub fn place_of_group(&self, index: NodeIndex) -> Option<usize> {
        self.group_of_node[index]
    }

    /// Their names, as a list in a message.
    pub fn list(&self, nodes: &NodeSet) -> String {
        let names = nodes.iter().map(|index| self.snapshot.nodes[index].name());
        text::list_of(nodes.len(), names)
    }

    /// Whether a pod on this node goes on running there, once a scenario has settled.
    pub fn keeps(&self, node: &Str) -> bool {
        self.nodes.named(node).is_some() && !self.planned.replaced_nodes.contains(node)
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

    pub fn node(&self, index: NodeIndex, horizon: Horizon) -> Candidate<'_> {
        Candidate::Node {
            node: &self.snapshot.nodes[index],
            csi: self.csi_nodes[index].as_ref(),
            index,
            horizon,
            passing: &self.passing_taints,
        }
    }

    pub fn runs_driver(&self, candidate: Candidate<'_>, driver: &'static Driver) -> bool {
        self.installation(driver).runs_on(candidate, self)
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
        let node = || group.nodes.first().map(|&index| &self.nodes[index].meta);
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
        let classes = self.snapshot.classes.iter();
        let defaults = classes.filter(|class| class.is_default());
        defaults.min_by_key(|class| (std::cmp::Reverse(class.meta.created()), class.name()))
    }
}
