//! What a rule can see, and how sure it can be of it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{more_capacity, obstacles};
use crate::api::WebhookState;
use crate::aws::Driver;
use crate::capacity::{Demand, Fleet, Model, Need, NodeGroup};
use crate::k8s::Timestamp;
use crate::snapshot::{Key, Kind, Meta, NodeSet, State, TableSet, Workloads};
use crate::text::Str;

/// For each node that an attachment or a claim names and the cluster lacks: when it was first seen
/// gone.
pub type GoneSince = BTreeMap<Str, Timestamp>;

pub struct Context<'a> {
    pub model: Model<'a>,
    pub fleet: &'a Fleet,
    pub workloads: &'a Workloads,
    pub now: Timestamp,
    pub gone_since: &'a GoneSince,
    pub webhook: WebhookState,
    /// The pods and claims that someone is asking about now. They get no grace.
    pub asked_about: HashSet<Key>,
    pub kept: Kept<'a>,
}

/// What the rules keep for the next alike pod.
#[derive(Default)]
pub struct Kept<'a> {
    young_nodes: OnceCell<NodeSet>,
    pub(super) advice: more_capacity::Kept<'a>,
    pub(super) nearness: obstacles::Kept,
}

impl<'a> Context<'a> {
    pub fn new(fleet: &'a Fleet, workloads: &'a Workloads, now: Timestamp) -> Self {
        static NEVER_SEEN: GoneSince = GoneSince::new();
        Self {
            model: Model::new(fleet, workloads),
            fleet,
            workloads,
            now,
            gone_since: &NEVER_SEEN,
            webhook: WebhookState::Unknown,
            asked_about: HashSet::default(),
            kept: Kept::default(),
        }
    }

    pub(super) fn has_outlasted_grace(&self, since: Timestamp) -> bool {
        self.fleet.policy.has_outlasted_grace(since, self.now)
    }

    pub fn is_old(&self, meta: &Meta) -> bool {
        self.has_outlasted_grace(meta.created())
    }

    pub(super) fn young_nodes(&self) -> &NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        let work_out = || {
            nodes
                .all()
                .keeping(|index| !self.is_old(&nodes[index].meta))
        };
        self.kept.young_nodes.get_or_init(work_out)
    }

    /// Whether it is time to report an object.
    pub(super) fn is_due(&self, meta: &Meta) -> bool {
        self.is_old(meta) || self.asked_about.contains(&meta.key)
    }

    /// As [`Self::groups_in_doubt`], or why a group may have more zones for this driver.
    pub fn driver_in_doubt(&self, driver: &'static Driver) -> Option<String> {
        let may_serve =
            |group: &&NodeGroup| group.has_unseen_zones && group.built_in_driver == Some(driver);
        self.groups_in_doubt().or_else(|| {
            let pool = &self.fleet.groups.iter().find(may_serve)?.name;
            Some(format!(
                "Auto Mode pool {pool} names no zones, and its node class shows no subnets."
            ))
        })
    }

    /// The same for any of a demand's disks. Without a disk, any driver's group may serve it.
    pub fn reach_in_doubt(&self, demand: &Demand<'_>) -> Option<String> {
        let mut drivers: Vec<&Driver> = demand.needs.iter().filter_map(Need::driver).collect();
        if drivers.is_empty() {
            drivers.extend(
                self.fleet
                    .groups
                    .iter()
                    .filter_map(|group| group.built_in_driver),
            );
        }
        self.groups_in_doubt().or_else(|| {
            drivers
                .into_iter()
                .find_map(|driver| self.driver_in_doubt(driver))
        })
    }

    /// Why nobody can say that no group fits, if so.
    pub fn groups_in_doubt(&self) -> Option<String> {
        match self.fleet.gaps.first() {
            Some(gap) => Some(format!("Not every node group is known. {}", gap.message)),
            None => (self.fleet.groups.is_empty()
                && self.fleet.snapshot.planned.departed_nodes.is_empty())
            .then(|| "No node and no node group is known.".to_owned()),
        }
    }

    /// Why nothing can be said of where volumes fit, if so.
    pub fn blind_spot(&self) -> Option<String> {
        let unread = super::FIT.iter().find_map(|&kind| self.unreadable(kind));
        unread.or_else(|| {
            self.groups_in_doubt()
                .filter(|_| self.fleet.groups.is_empty())
        })
    }

    /// Why an object of this kind that is not here may exist all the same, if so.
    pub(super) fn doubt(&self, kind: Kind) -> Option<String> {
        let table = self
            .fleet
            .snapshot
            .table(kind)
            .or_else(|| self.workloads.table(kind))?;
        let omitted = || {
            (*table.state() == State::Omitted).then(|| {
                format!(
                    "the files do not show the cluster's {}",
                    kind.api_names().plural
                )
            })
        };
        table.problem(kind).or_else(omitted)
    }

    pub(super) fn unreadable(&self, kind: Kind) -> Option<String> {
        let table = self
            .fleet
            .snapshot
            .table(kind)
            .or_else(|| self.workloads.table(kind))?;
        table.problem(kind).filter(|_| table.state().is_unread())
    }
}
