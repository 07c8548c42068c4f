//! A change laid over the cluster, and what it will do once the cluster has settled.
//!
//! [`foretell`] says which volumes it strands, for `plan` and the webhook alike. [`plan`]
//! adds what the other rules find.

mod cloud_groups;
mod compare;
mod evacuation;
mod forecast;
mod lost_zones;
mod overlay;
mod rollout;
mod scenario;
mod settle;
mod sizes;
mod stranded;
mod subnets;
mod verdicts;

pub mod terraform;
#[cfg(test)]
mod tests;
mod wording;
mod workloads;

pub use compare::{Plan, plan};
pub use forecast::{Certainty, Forecast, Stranding, foretell};
pub use rollout::Rollout;
pub use scenario::{Applied, Deleted, Deletion, Scenario};
pub use settle::Cluster;
pub use stranded::StrandedAlike;
