//! Everything that follows from the capacity half of the snapshot, worked out once so that an admission
//! costs the same on 5 nodes as on 5,000.

use std::collections::BTreeMap;

use super::discover::{Gap, discover};
use super::label_space::Fit;
use super::pool_nodes::PoolNodes;
use super::zones::Tolerates;
use super::{Horizon, Host, NodeGroup};
use crate::api::{PolicySpec, Str, Zones, names};
use crate::snapshot::{Capacity, Class, CsiNode, DaemonSet, Half, Meta, Object, State, Version};

pub struct Fleet {
    pub snapshot: Capacity,
    /// The stored policy's spec, or the defaults.
    pub policy: PolicySpec,
    pub groups: Vec<NodeGroup>,
    /// Empty when every node group is known.
    pub gaps: Vec<Gap>,
    /// Where a node that runs the driver exists or can be launched.
    pub zones: Zones,
    /// Those of them where a pod without tolerations can get such a node.
    pub(super) untainted_zones: Zones,
    /// How many nodes have registered the driver.
    pub registered: usize,
    /// For each topology key, how many of those report it.
    pub reported_keys: BTreeMap<Str, usize>,
    pub is_on_outposts: bool,
    /// By position in the node table.
    csi: Vec<Option<CsiNode>>,
    driver_runs: Vec<bool>,
    pub(super) pool_nodes: PoolNodes,
}

impl Fleet {
    pub fn new(snapshot: Capacity) -> Self {
        let policy = snapshot.policy().map(|policy| policy.spec.clone()).unwrap_or_default();
        let (groups, gaps) = discover(&snapshot, &policy);
        let mut reported_keys = BTreeMap::new();
        let mut registered = 0;
        for registration in snapshot.csi_nodes.iter().filter_map(|csi| csi.driver.as_ref()) {
            registered += 1;
            for key in &registration.topology_keys {
                *reported_keys.entry(key.clone()).or_default() += 1;
            }
        }
        let mut fleet = Self {
            is_on_outposts: reported_keys.contains_key(names::OUTPOST_ID)
                || snapshot.nodes.iter().any(|node| node.labels.get(names::OUTPOST_ID).is_some()),
            csi: snapshot
                .nodes
                .iter()
                .map(|node| snapshot.csi_nodes.named(node.name()).map(|csi| csi.facts.clone()))
                .collect(),
            pool_nodes: PoolNodes::new(&snapshot, &policy),
            driver_runs: Vec::new(),
            zones: Zones::new(),
            untainted_zones: Zones::new(),
            snapshot,
            policy,
            groups,
            gaps,
            registered,
            reported_keys,
        };
        fleet.driver_runs = (0..fleet.snapshot.nodes.len())
            .map(|position| {
                fleet.csi(position).is_some_and(|csi| csi.driver.is_some())
                    || (!fleet.snapshot.nodes[position].is_foreign()
                        && fleet.driver_may_run(fleet.node(position, Horizon::Lasting)))
            })
            .collect();
        fleet.zones = fleet.zones_where(&[], Tolerates::Everything);
        fleet.untainted_zones = fleet.zones_where(&[], Tolerates::Nothing);
        fleet
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether every source has answered once, even with a refusal.
    pub fn is_synced(&self) -> bool {
        let aws = &self.policy.node_groups.aws;
        self.snapshot.is_synced() && (aws.is_none() || self.snapshot.aws.settings == *aws)
    }

    /// Whether it is synced, and no source is cut off by an outage or an overload of the API server.
    pub fn is_current(&self) -> bool {
        self.is_synced() && self.snapshot.is_current()
    }

    /// What could not be read, one sentence each.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.snapshot.problems();
        let (wanted, aws) = (&self.policy.node_groups.aws, &self.snapshot.aws);
        match &aws.state {
            _ if wanted.is_none() || aws.state == State::Omitted => {}
            _ if aws.settings != *wanted => problems.push("AWS has not answered yet".to_owned()),
            State::Failed(cause) => problems.push(format!("cannot read AWS: {cause}")),
            _ => {}
        }
        problems
    }

    pub fn csi(&self, position: usize) -> Option<&CsiNode> {
        self.csi[position].as_ref()
    }

    /// The attach limit that the node has published.
    pub fn limit(&self, position: usize) -> Option<usize> {
        self.csi(position)?.driver.as_ref()?.limit
    }

    pub fn node(&self, position: usize, horizon: Horizon) -> Host<'_> {
        Host::Node { node: &self.snapshot.nodes[position], csi: self.csi(position), position, horizon }
    }

    pub fn runs_driver(&self, host: Host<'_>) -> bool {
        match host {
            Host::Node { position, .. } => self.driver_runs[position],
            Host::Group { group, .. } => !group.is_foreign && self.driver_may_run(host),
        }
    }

    /// With no DaemonSet to go by, the driver is taken to run everywhere, as its chart has it.
    fn driver_may_run(&self, host: Host<'_>) -> bool {
        // A group at zero may give its nodes labels, through the kubelet, that no source shows.
        let may_have = |key: &str| {
            matches!(host, Host::Group { group, .. } if group.source != super::Source::Karpenter && group.nodes.is_empty() && !group.labels.constrains(key))
                && names::canonical_label(key) != names::ZONE
        };
        let may_run = |driver: &Object<DaemonSet>| match host.is_selected(&driver.placement, Fit::Unknown) {
            Err(super::Misfit::Label(wanted)) if !may_have(&wanted.key) => false,
            Ok(()) | Err(super::Misfit::Label(_)) => host.is_tolerated(&driver.placement).is_ok(),
            Err(_) => false,
        };
        !self.snapshot.has_driver() || self.snapshot.drivers().any(|(daemon_set, _)| may_run(daemon_set))
    }

    /// The key for a new zone list: the standard one, unless some node's driver does not report it.
    pub fn topology_key(&self) -> &'static str {
        if self.reported_keys.get(names::ZONE).copied().unwrap_or_default() < self.registered {
            names::EBS_ZONE
        } else {
            names::ZONE
        }
    }

    /// A group is no object. This names it, and points at the object that declares it, if there is one.
    pub fn meta_of(&self, group: &NodeGroup) -> Meta {
        let machines = group.machine_group.as_ref().and_then(|(namespace, _)| {
            let tables = [&self.snapshot.machine_deployments, &self.snapshot.machine_pools];
            tables.iter().find_map(|table| table.get(namespace, &group.name))
        });
        let node = || group.nodes.first().map(|&position| &self.snapshot.nodes[position].meta);
        let policy = || self.snapshot.policy().map(|policy| &policy.meta);
        let mut meta = Meta::named(group.name.clone());
        meta.ignored = machines.is_some_and(|object| object.meta.ignored);
        meta.origin =
            machines.map(|object| &object.meta).or_else(policy).or_else(node).and_then(|meta| meta.origin);
        meta
    }

    /// The version of cluster-autoscaler, or of the oldest if several run.
    pub fn autoscaler_version(&self) -> Option<Version> {
        self.snapshot.autoscalers.iter().filter_map(|autoscaler| autoscaler.version).min()
    }

    /// The class that a claim without one gets: the newest default, then the first by name.
    pub fn default_class(&self) -> Option<&Object<Class>> {
        let defaults = self.snapshot.classes.iter().filter(|class| class.is_default());
        defaults.min_by_key(|class| (std::cmp::Reverse(class.meta.created()), class.name()))
    }
}
