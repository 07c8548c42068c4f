//! Everything that follows from the capacity half of the snapshot, worked out once so that an admission
//! costs the same on 5 nodes as on 5,000.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::discover::{Gap, discover, karpenter};
use super::label_space::Fit;
use super::{Horizon, Host, NodeGroup};
use crate::api::{PolicySpec, Requirement, Selector, Str, Taint, Zone, Zones, names};
use crate::snapshot::{
    AnyTable, Capacity, Class, CsiNode, Driver, Half, Meta, Object, Pool, PoolKind, State, Version,
};

pub struct Fleet {
    pub snapshot: Capacity,
    /// The stored policy's spec, or the defaults.
    pub policy: PolicySpec,
    pub groups: Vec<NodeGroup>,
    /// Empty when every node group is known.
    pub gaps: Vec<Gap>,
    /// Where a node that runs the driver exists or can be launched.
    pub zones: Zones,
    /// How many nodes have registered the driver.
    pub registered: usize,
    /// For each topology key, how many of those report it.
    pub reported_keys: BTreeMap<Str, usize>,
    pub is_on_outposts: bool,
    /// By position in the node table.
    csi: Vec<Option<CsiNode>>,
    driver_runs: Vec<bool>,
    pool_sizes: HashMap<(PoolKind, Str), usize>,
}

/// Whether the driver would run on a pool's nodes and remove the startup taint.
#[derive(Debug, PartialEq)]
pub enum Coverage {
    Runs,
    /// It runs, but is known to leave the taint, for this reason.
    KeepsTaint(String),
    /// Some or all of the pool's nodes would have no driver, for this reason.
    Lacking(String),
    /// The DaemonSets could not be read, or are not in the files.
    Unknown,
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
            pool_sizes: pool_sizes(&snapshot),
            driver_runs: Vec::new(),
            zones: Zones::new(),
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
        fleet.zones = fleet.zones_where(&[]);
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
        let drivers = &self.snapshot.drivers;
        // A group at zero may give its nodes labels, through the kubelet, that no source shows.
        let may_have = |key: &str| {
            matches!(host, Host::Group { group, .. } if group.source != super::Source::Karpenter && group.nodes.is_empty() && !group.labels.constrains(key))
                && names::canonical_label(key) != names::ZONE
        };
        let may_run = |driver: &Object<Driver>| match host.is_selected(&driver.placement, Fit::Unknown) {
            Err(super::Misfit::Label(wanted)) if !may_have(&wanted.key) => false,
            Ok(()) | Err(super::Misfit::Label(_)) => host.is_tolerated(&driver.placement).is_ok(),
            Err(_) => false,
        };
        drivers.is_empty() || drivers.iter().any(may_run)
    }

    /// The key for a new zone list: the standard one, unless some node's driver does not report it.
    pub fn topology_key(&self) -> &'static str {
        if self.reported_keys.get(names::ZONE).copied().unwrap_or_default() < self.registered {
            names::EBS_ZONE
        } else {
            names::ZONE
        }
    }

    /// The zones for a class's list. The error says what is wrong with its `node-groups` annotation.
    pub fn zones_for(&self, class: &Class) -> Result<Zones, String> {
        let Some(selector) = class.annotation(names::NODE_GROUPS) else { return Ok(self.zones.clone()) };
        let selector: Selector =
            selector.parse().map_err(|error| format!("annotation {}: {error}", names::NODE_GROUPS))?;
        Ok(self.zones_where(&selector.match_expressions))
    }

    fn zones_where(&self, wanted: &[Requirement]) -> Zones {
        let suits = |host: Host| wanted.iter().all(|r| host.meets(r) != Fit::No) && self.runs_driver(host);
        let mut zones = Zones::new();
        for group in
            self.groups.iter().filter(|group| group.halted.is_none() && group.source != super::Source::Nodes)
        {
            zones.extend(group.zones.iter().filter(|zone| suits(Host::Group { group, zone })).cloned());
        }
        // A pod can land on a node that is there now, whatever has become of its group.
        for (position, node) in self.snapshot.nodes.iter().enumerate() {
            if let Some(zone) = node.zone.as_ref().filter(|zone| !zones.contains(zone))
                && suits(self.node(position, Horizon::Lasting))
            {
                zones.insert(zone.clone());
            }
        }
        zones
    }

    /// How many nodes a change to the pool's template would replace, or `None` if that cannot be told.
    pub fn pool_size(&self, pool: &Object<Pool>) -> Option<usize> {
        let seen = self.pool_sizes.get(&(pool.kind, pool.name().clone())).copied().unwrap_or_default();
        let claims = match pool.kind {
            PoolKind::NodePool => &self.snapshot.node_claims,
            PoolKind::Provisioner => &self.snapshot.machines,
        };
        let nodes = &self.snapshot.nodes;
        let is_sure = claims.is_whole() && (nodes.is_whole() || *nodes.state() == State::Omitted);
        Some(seen.max(usize::from(pool.reports_nodes))).filter(|&size| size > 0 || is_sure)
    }

    /// Whether the driver would run on every node of a pool that also carried `taint`.
    pub fn coverage(&self, pool: &Object<Pool>, taint: Option<&Taint>) -> Coverage {
        if !self.snapshot.drivers.is_whole() {
            return Coverage::Unknown;
        }
        let mut drivers: Vec<&Object<Driver>> = self.snapshot.drivers.iter().collect();
        // The Linux DaemonSet's name sorts before the Windows one's, and its reason is the one to give.
        drivers.sort_by_key(|driver| (driver.keeps_taint.is_some(), &driver.meta.key));
        let (mut group, _) = karpenter::group(pool, &self.snapshot, &BTreeMap::new());
        let systems: BTreeSet<Str> = group.labels.values(names::OS).into_iter().flatten().cloned().collect();
        let zones = if group.zones.is_empty() { Zones::from([Zone::new("")]) } else { group.zones.clone() };
        let mut verdict = Coverage::Runs;
        for (os, zone) in systems.iter().flat_map(|os| zones.iter().map(move |zone| (os, zone))) {
            group.labels.set(names::OS, [os.clone()]);
            let objection = |driver: &Object<Driver>| {
                let repelled = taint
                    .filter(|taint| taint.repels(&driver.placement.tolerations))
                    .map(super::Misfit::Taint);
                let misfit = Host::Group { group: &group, zone }
                    .takes(&driver.placement, Fit::Yes)
                    .err()
                    .or(repelled)?;
                Some(format!("DaemonSet {} does not fit its nodes ({misfit})", driver.meta.key))
            };
            let Some(driver) = drivers.iter().find(|driver| objection(driver).is_none()) else {
                let reason = drivers.first().and_then(|driver| objection(driver));
                return Coverage::Lacking(
                    reason.unwrap_or_else(|| "the cluster has no EBS driver DaemonSet".to_owned()),
                );
            };
            if let Some(reason) = &driver.keeps_taint {
                verdict = Coverage::KeepsTaint(format!(
                    "DaemonSet {} does not remove the taint ({reason})",
                    driver.meta.key
                ));
            }
        }
        verdict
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

/// A node and its claim are one machine, so a pool's size is the greater count.
fn pool_sizes(snapshot: &Capacity) -> HashMap<(PoolKind, Str), usize> {
    let mut counts: HashMap<(PoolKind, Str), (usize, usize)> = HashMap::default();
    for (kind, claims) in
        [(PoolKind::NodePool, &snapshot.node_claims), (PoolKind::Provisioner, &snapshot.machines)]
    {
        for claim in claims.iter() {
            counts.entry((kind, claim.pool.clone())).or_default().0 += 1;
        }
        for pool in snapshot.nodes.iter().filter_map(|node| node.labels.get(kind.label())) {
            counts.entry((kind, pool.clone())).or_default().1 += 1;
        }
    }
    counts.into_iter().map(|(pool, (claims, nodes))| (pool, claims.max(nodes))).collect()
}
