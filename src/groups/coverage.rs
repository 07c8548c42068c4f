//! Whether the DaemonSets that a new node needs would run on it, and so take its startup taint off.

use std::collections::{BTreeMap, BTreeSet};

use super::discover::karpenter;
use super::{Fleet, NodeGroup};
use crate::answer::Answer;
use crate::api::names;
use crate::aws::{Driver, Zone, Zones};
use crate::k8s::{Operator, Requirement, Taint, Version};
use crate::scheduling::{Candidate, FilterFailure};
use crate::snapshot::{DaemonSet, LaunchSpec, Object, Pool};
use crate::text::Str;

/// Whether the driver would run on some nodes and remove the startup taint.
#[derive(Debug, PartialEq)]
pub enum Coverage {
    /// With the oldest version that would run there, if an image tells.
    Runs(Option<Version>),
    /// It runs, but is known to leave the taint, for this reason.
    KeepsTaint(String),
    /// Some or all of the nodes would have no driver, for this reason.
    Lacking(String),
    /// The DaemonSets could not be read, or are not in the files.
    Unknown,
}

/// The nodes that a pool's template, or one of its NodeClaims, can give.
pub struct NewNodes<'a> {
    fleet: &'a Fleet,
    /// One group for each kind of node that may have a driver DaemonSet of its own.
    groups: Vec<NodeGroup>,
    zones: Zones,
    startup_taints: Vec<Taint>,
}

impl<'a> NewNodes<'a> {
    pub fn new(fleet: &'a Fleet, pool: &Object<Pool>, launch: &LaunchSpec) -> Self {
        let (group, _) = karpenter::launched_from(pool, launch, &fleet.snapshot, &BTreeMap::new());
        let systems = group.labels.values(names::OS).into_iter().flatten();
        let systems: BTreeSet<Str> = systems.cloned().collect();
        let with_system = |system: Str| {
            let mut group = group.clone();
            group.labels.set(names::OS, [system]);
            group
        };
        let groups = split_by_daemon_sets(fleet, systems.into_iter().map(with_system).collect());
        let zones = if group.zones.is_empty() {
            Zones::from([Zone::new("")])
        } else {
            group.zones
        };
        Self {
            fleet,
            groups,
            zones,
            startup_taints: launch.startup_taints().to_vec(),
        }
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate<'_>> {
        self.groups.iter().flat_map(|group| {
            let zones = self.zones.iter();
            zones.map(move |zone| Candidate::Group { group, zone })
        })
    }

    /// Whether the driver would run on every one of them if they also carried `taint`.
    pub fn coverage(&self, driver: &'static Driver, taint: Option<&Taint>) -> Coverage {
        if !self.fleet.daemon_sets.is_whole() {
            return Coverage::Unknown;
        }
        let mut plugins: Vec<_> = self.fleet.plugins(driver).collect();
        // The Linux DaemonSet's name sorts before the Windows one's, and its reason is the one to
        // give.
        plugins.sort_by_key(|(daemon_set, plugin)| {
            (plugin.keeps_taint.is_some(), &daemon_set.meta.key)
        });
        let (mut oldest, mut keeps_taint) = (None, None);
        for candidate in self.candidates() {
            let objection = |daemon_set: &Object<DaemonSet>| {
                // Its controller starts no more pods.
                if daemon_set.meta.deleting {
                    return Some(format!(
                        "DaemonSet {} is being deleted",
                        daemon_set.meta.key
                    ));
                }
                let repelled =
                    taint.filter(|taint| taint.repels(&daemon_set.placement.tolerations));
                let failure = candidate
                    .takes(&daemon_set.placement, Answer::Yes)
                    .err()
                    .or(repelled.map(FilterFailure::Taint))?;
                Some(format!(
                    "DaemonSet {} does not fit its nodes ({failure})",
                    daemon_set.meta.key
                ))
            };
            let Some((daemon_set, plugin)) = plugins
                .iter()
                .find(|(daemon_set, _)| objection(daemon_set).is_none())
            else {
                let reason = plugins
                    .first()
                    .and_then(|(daemon_set, _)| objection(daemon_set));
                return Coverage::Lacking(reason.unwrap_or_else(|| {
                    format!("the cluster has no {} driver DaemonSet", driver.title)
                }));
            };
            oldest = oldest.into_iter().chain(plugin.version).min();
            if let Some(reason) = &plugin.keeps_taint {
                keeps_taint = Some(format!(
                    "DaemonSet {} does not remove the taint ({reason})",
                    daemon_set.meta.key
                ));
            }
        }
        keeps_taint.map_or(Coverage::Runs(oldest), Coverage::KeepsTaint)
    }

    /// Names a DaemonSet that the remover of `taint` waits for, and that the taint itself would
    /// keep off a node.
    pub fn deadlock(&self, taint: &Taint) -> Option<String> {
        let may_run = |daemon_set: &DaemonSet| {
            let mut nodes = self.candidates();
            nodes.any(|own| own.takes(&daemon_set.placement, Answer::Unknown).is_ok())
        };
        let kept_off = self.fleet.daemon_sets.iter().filter(|daemon_set| {
            daemon_set.plugin.is_none()
                && taint.repels(&daemon_set.placement.tolerations)
                && may_run(daemon_set)
        });
        let reason = |daemon_set: &Object<DaemonSet>| {
            let key = &daemon_set.meta.key;
            // Without a network nothing on the node reaches the API server.
            if daemon_set.is_network {
                return Some(format!(
                    "the node's network needs DaemonSet {key}, which does not tolerate the taint"
                ));
            }
            let (driver, _) = Driver::removing(&taint.key)?;
            let holds_driver_back = |other: &&Taint| {
                self.fleet
                    .plugins(driver)
                    .any(|(own, _)| other.repels(&own.placement.tolerations) && may_run(own))
            };
            let is_named = |other: &&Taint| {
                let mut tolerations = daemon_set.placement.tolerations.iter();
                tolerations.any(|named| named.key == other.key)
            };
            let startup_taints = self.startup_taints.iter();
            let other = startup_taints.filter(is_named).find(holds_driver_back)?;
            Some(format!(
                "the driver waits for startup taint {} to go, and DaemonSet {key}, which may be \
                 what removes that, does not tolerate the taint",
                other.key
            ))
        };
        kept_off.filter_map(reason).min()
    }
}

/// A driver may be split into DaemonSets by instance type or by any other label. This divides the
/// groups so that each is wholly inside or outside what any of those asks for.
fn split_by_daemon_sets(fleet: &Fleet, mut groups: Vec<NodeGroup>) -> Vec<NodeGroup> {
    const MOST_PARTS: usize = 64;
    let daemon_sets = fleet.daemon_sets.iter();
    let plugins = daemon_sets.filter(|daemon_set| daemon_set.plugin.is_some());
    let mut plugins: Vec<&Object<DaemonSet>> = plugins.collect();
    plugins.sort_by_key(|daemon_set| &daemon_set.meta.key);
    let asked = plugins
        .iter()
        .flat_map(|daemon_set| daemon_set.placement.requirements());
    for inside in
        asked.filter(|wanted| wanted.operator == Operator::In && !names::is_zone_key(&wanted.key))
    {
        let outside = Requirement {
            operator: Operator::NotIn,
            ..inside.clone()
        };
        let key = names::canonical_label(&inside.key);
        let parts = |group: NodeGroup| -> Vec<NodeGroup> {
            let may_have_label = group.labels.constrains(key) || group.gets_label_from_cloud(key);
            if !may_have_label || group.labels.meets(key, inside) != Answer::Unknown {
                return vec![group];
            }
            let part = |wanted: &Requirement| {
                let mut part = group.clone();
                part.labels.narrow(wanted);
                part
            };
            vec![part(inside), part(&outside)]
        };
        if groups.len() < MOST_PARTS {
            groups = groups.into_iter().flat_map(parts).collect();
        }
    }
    groups
}
