//! What a rule can see, and how sure it can be of it.

use std::collections::BTreeMap;

use crate::api::{Str, Timestamp, WebhookState};
use crate::capacity::{Fleet, Model};
use crate::snapshot::{Half, Kind, Meta, State, Workloads};

/// For each node that an attachment names and the cluster lacks: when it was first seen gone.
pub type GoneSince = BTreeMap<Str, Timestamp>;

pub struct Context<'a> {
    pub model: Model<'a>,
    pub fleet: &'a Fleet,
    pub workloads: &'a Workloads,
    pub now: Timestamp,
    pub gone_since: &'a GoneSince,
    pub webhook: WebhookState,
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
        }
    }

    pub(super) fn has_outlasted_grace(&self, since: Timestamp) -> bool {
        self.fleet.policy.has_outlasted_grace(since, self.now)
    }

    pub fn is_old(&self, meta: &Meta) -> bool {
        self.has_outlasted_grace(meta.created())
    }

    /// Why nobody can say that no group fits, if so.
    pub fn groups_in_doubt(&self) -> Option<String> {
        match self.fleet.gaps.first() {
            Some(gap) => Some(format!("Not every node group is known. {}", gap.message)),
            None => self
                .fleet
                .groups
                .is_empty()
                .then(|| "No node and no node group is known.".to_owned()),
        }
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
        table.problem(kind).filter(|_| {
            matches!(
                table.state(),
                State::Unsynced | State::Unavailable(_) | State::Failed(_)
            )
        })
    }
}
