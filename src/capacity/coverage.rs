//! Whether the DaemonSets that a new node needs would run on it, and so take its startup taint off.

use std::collections::{BTreeMap, BTreeSet};

use super::discover::karpenter;
use super::label_space::Fit;
use super::{Fleet, Host, Misfit, NodeGroup};
use crate::api::{Str, Taint, Zone, Zones, names};
use crate::snapshot::{DaemonSet, LaunchSpec, Object, Pool, Version};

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
    /// One group for each operating system, since each has DaemonSets of its own.
    groups: Vec<NodeGroup>,
    zones: Zones,
}

impl<'a> NewNodes<'a> {
    pub fn new(fleet: &'a Fleet, pool: &Object<Pool>, launch: &LaunchSpec) -> Self {
        let (group, _) = karpenter::launched_from(pool, launch, &fleet.snapshot, &BTreeMap::new());
        let systems: BTreeSet<Str> = group.labels.values(names::OS).into_iter().flatten().cloned().collect();
        let with_system = |system: Str| {
            let mut group = group.clone();
            group.labels.set(names::OS, [system]);
            group
        };
        let groups = systems.into_iter().map(with_system).collect();
        let zones = if group.zones.is_empty() { Zones::from([Zone::new("")]) } else { group.zones };
        Self { fleet, groups, zones }
    }

    fn hosts(&self) -> impl Iterator<Item = Host<'_>> {
        self.groups.iter().flat_map(|group| self.zones.iter().map(move |zone| Host::Group { group, zone }))
    }

    /// Whether the driver would run on every one of them if they also carried `taint`.
    pub fn coverage(&self, taint: Option<&Taint>) -> Coverage {
        if !self.fleet.snapshot.daemon_sets.is_whole() {
            return Coverage::Unknown;
        }
        let mut drivers: Vec<_> = self.fleet.snapshot.drivers().collect();
        // The Linux DaemonSet's name sorts before the Windows one's, and its reason is the one to give.
        drivers.sort_by_key(|(daemon_set, driver)| (driver.keeps_taint.is_some(), &daemon_set.meta.key));
        let (mut oldest, mut keeps_taint) = (None, None);
        for host in self.hosts() {
            let objection = |daemon_set: &Object<DaemonSet>| {
                let repelled = taint.filter(|taint| taint.repels(&daemon_set.placement.tolerations));
                let misfit =
                    host.takes(&daemon_set.placement, Fit::Yes).err().or(repelled.map(Misfit::Taint))?;
                Some(format!("DaemonSet {} does not fit its nodes ({misfit})", daemon_set.meta.key))
            };
            let Some((daemon_set, driver)) =
                drivers.iter().find(|(daemon_set, _)| objection(daemon_set).is_none())
            else {
                let reason = drivers.first().and_then(|(daemon_set, _)| objection(daemon_set));
                return Coverage::Lacking(
                    reason.unwrap_or_else(|| "the cluster has no EBS driver DaemonSet".to_owned()),
                );
            };
            oldest = oldest.into_iter().chain(driver.version).min();
            if let Some(reason) = &driver.keeps_taint {
                keeps_taint =
                    Some(format!("DaemonSet {} does not remove the taint ({reason})", daemon_set.meta.key));
            }
        }
        keeps_taint.map_or(Coverage::Runs(oldest), Coverage::KeepsTaint)
    }

    /// Names kube-proxy or a network plugin, if `taint` is all that would keep it off one of the nodes. Without a
    /// network nothing there reaches the API server, so the taint would stay for good.
    pub fn network_blocked_by(&self, taint: &Taint) -> Option<String> {
        let is_blocked = |daemon_set: &&Object<DaemonSet>| {
            daemon_set.driver.is_none()
                && taint.repels(&daemon_set.placement.tolerations)
                && self.hosts().any(|host| host.takes(&daemon_set.placement, Fit::Unknown).is_ok())
        };
        let blocked = self.fleet.snapshot.daemon_sets.iter().filter(is_blocked);
        let key = blocked.map(|daemon_set| &daemon_set.meta.key).min()?;
        Some(format!("the node's network needs DaemonSet {key}, which does not tolerate the taint"))
    }
}
