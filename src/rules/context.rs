//! What a rule can see, and how sure it can be of it.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{more_capacity, obstacles};
use crate::api::WebhookState;
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::scheduling::Model;
use crate::snapshot::{Doubts, Inputs, Key, Kind, Meta, Trust, Workloads};
use crate::text::Str;

/// For each node that an attachment or a claim names and the cluster lacks: when it was first seen
/// gone.
pub type GoneSince = BTreeMap<Str, Timestamp>;

pub struct Context<'a> {
    pub model: Model<'a>,

    pub gone_since: &'a GoneSince,
    pub webhook: WebhookState,
    /// The pods and claims that someone is asking about now. They get no grace.
    pub asked_about: HashSet<Key>,
    pub cache: Cache<'a>,
}

/// What the rules keep for the next alike pod.
#[derive(Default)]
pub struct Cache<'a> {
    pub(super) advice: more_capacity::Cache<'a>,
    pub(super) nearness: obstacles::Cache,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = Model<'a>;

    fn deref(&self) -> &Model<'a> {
        &self.model
    }
}

impl<'a> Context<'a> {
    pub fn new(fleet: &'a Fleet, workloads: &'a Workloads, now: Timestamp) -> Self {
        static NEVER_SEEN: GoneSince = GoneSince::new();
        Self {
            model: Model::new(fleet, workloads).at(now),
            gone_since: &NEVER_SEEN,
            webhook: WebhookState::Unknown,
            asked_about: HashSet::default(),
            cache: Cache::default(),
        }
    }

    pub(super) fn has_outlasted_grace(&self, since: Timestamp) -> bool {
        self.fleet.policy.has_outlasted_grace(since, self.now)
    }

    /// Whether it is time to report an object.
    pub(super) fn is_due(&self, meta: &Meta) -> bool {
        self.model.is_old(meta) || self.asked_about.contains(&meta.key)
    }

    /// Why an object of this kind that is not here may exist all the same, if so.
    pub(super) fn doubt(&self, kind: Kind) -> Option<String> {
        self.model.doubt(Inputs::Kinds(&[kind]), Trust::Whole)
    }
}
