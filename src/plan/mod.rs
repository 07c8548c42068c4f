//! A change laid over the cluster, and what it will do once the cluster has settled.
//!
//! [`foretell`] says which volumes it strands, for `plan` and the webhook alike. [`plan`]
//! adds what the other rules find.

mod cloud_groups;
mod compare;
mod evacuation;
mod footing;
mod forecast;
mod lost_zones;
mod overlay;
mod rollout;
mod settle;
mod sizes;
mod stranded;
mod subnets;
mod tenants;
pub mod terraform;
#[cfg(test)]
mod tests;
mod wording;
mod workloads;

pub use compare::{Plan, plan};
pub use forecast::{Certainty, Forecast, Stranding, foretell};
pub use rollout::Rollout;
pub use settle::Cluster;
pub use stranded::StrandedAlike;
pub use tenants::{Census, Tenants};

use std::collections::BTreeSet;

use crate::api::ObjectRef;
use crate::aws::Zones;
use crate::snapshot::{Key, Kind, Origin};
use crate::text::Str;
use cloud_groups::CloudChanges;

/// Manifests are applied first, so that whatever is also deleted is gone.
#[derive(Default)]
pub struct Scenario {
    pub applied: Vec<Applied>,
    pub deleted: Vec<Deleted>,
    pub without_groups: Vec<Str>,
    pub without_zones: Zones,
    pub cloud: CloudChanges,
    /// The manifests of kinds that are not read.
    pub foreign: BTreeSet<ObjectRef>,
    /// The parts of the change that are not judged, one sentence each.
    pub unjudged: Vec<String>,
}

/// A manifest, for one of the tables that keep facts of its kind.
pub struct Applied {
    pub kind: Kind,
    pub key: Key,
    pub json: Vec<u8>,
    pub origin: Option<Origin>,
}

pub struct Deleted {
    pub kind: Kind,
    pub key: Key,
    /// A person named it, so it is a fault if the cluster has no such object.
    pub must_exist: bool,
}
