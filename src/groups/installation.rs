//! Where one driver runs in the cluster, and what it reports.

use std::collections::BTreeMap;

use super::{Fleet, Source};
use crate::answer::Answer;
use crate::api::names;
use crate::aws::{Driver, Zones};
use crate::scheduling::{Candidate, FilterFailure, Horizon};
use crate::snapshot::{ByNode, DaemonSet, NodeIndex};
use crate::text::Str;

/// What the pods for which zones are sought put up with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerates {
    Everything,
    /// No taint, but a wait for a cordon to be lifted or for a pool to launch nodes again.
    Waiting,
    Nothing,
}

pub struct Installation {
    driver: &'static Driver,
    /// How many nodes have registered the driver.
    pub registered: usize,
    /// For each topology key, how many of those report it.
    pub reported_keys: BTreeMap<Str, usize>,
    /// Where a node that runs it exists or can be launched.
    pub zones: Zones,
    /// Those of the zones where a pod without tolerations can get such a node now.
    pub(super) open_zones: Zones,
    pub is_on_outposts: bool,
    nodes: ByNode<bool>,
}

impl Installation {
    pub fn new(fleet: &Fleet, driver: &'static Driver) -> Self {
        let snapshot = &fleet.snapshot;
        let (mut registered, mut reported_keys) = (0, BTreeMap::new());
        let csi_nodes = snapshot.csi_nodes.iter();
        for registration in csi_nodes.filter_map(|csi| csi.registration(driver)) {
            registered += 1;
            for key in &registration.topology_keys {
                *reported_keys.entry(key.clone()).or_default() += 1;
            }
        }
        let is_on_outposts = driver.outpost_keys.first().is_some_and(|&key| {
            let mut nodes = snapshot.nodes.iter();
            reported_keys.contains_key(key) || nodes.any(|node| node.labels.get(key).is_some())
        });
        let runs = |index: NodeIndex| {
            let node = &snapshot.nodes[index];
            (fleet.is_registered(index, driver)
                && !fleet.planned.driverless_nodes.contains(node.name()))
                || match node.built_in_driver() {
                    Some(own) => own == driver,
                    None => {
                        !node.is_foreign()
                            && may_run(driver, fleet.node(index, Horizon::Lasting), fleet)
                    }
                }
        };
        let mut installation = Self {
            driver,
            registered,
            reported_keys,
            zones: Zones::new(),
            open_zones: Zones::new(),
            is_on_outposts,
            nodes: snapshot.nodes.map(runs),
        };
        installation.zones = fleet.zones_where(&installation, &[], Tolerates::Everything);
        installation.open_zones = fleet.zones_where(&installation, &[], Tolerates::Nothing);
        installation
    }

    pub(super) fn runs_on(&self, candidate: Candidate<'_>, fleet: &Fleet) -> bool {
        match candidate {
            Candidate::Node { index, .. } => self.nodes[index],
            Candidate::Group { group, .. } => match group.built_in_driver {
                Some(own) => own == self.driver,
                None => !group.is_foreign && may_run(self.driver, candidate, fleet),
            },
        }
    }

    /// The key for a new zone list: the standard one, unless some node's driver does not report it.
    pub fn topology_key(&self) -> &'static str {
        let reporting = self
            .reported_keys
            .get(names::ZONE)
            .copied()
            .unwrap_or_default();
        if reporting < self.registered {
            self.driver.zone_key
        } else {
            names::ZONE
        }
    }
}

/// Whether the driver's DaemonSet would run there.
pub fn may_run(driver: &'static Driver, candidate: Candidate<'_>, fleet: &Fleet) -> bool {
    if fleet.planned.removed_drivers.contains(driver) {
        return false;
    }
    if !fleet.has_plugin(driver) {
        return driver.daemon_set.is_some();
    }
    let fits = |daemon_set: &DaemonSet| {
        let may_be_selected = match candidate.is_selected(&daemon_set.placement, Answer::Unknown) {
            Ok(()) => true,
            Err(FilterFailure::Label(wanted)) => may_have_unseen_label(candidate, &wanted.key),
            Err(_) => false,
        };
        may_be_selected && candidate.is_tolerated(&daemon_set.placement).is_ok()
    };
    fleet
        .plugins(driver)
        .any(|(daemon_set, _)| fits(daemon_set))
}

/// A group at zero may give its nodes labels, through the kubelet, that no source shows.
fn may_have_unseen_label(candidate: Candidate<'_>, key: &str) -> bool {
    let Candidate::Group { group, .. } = candidate else {
        return false;
    };
    group.source != Source::Karpenter
        && group.nodes.is_empty()
        && !group.labels.constrains(key)
        && !names::is_zone_key(key)
}
