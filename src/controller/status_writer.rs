//! Writes the policy's status when it differs, and a heartbeat while it does not.

use std::time::Instant;

use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;

use super::probe::Reachability;
use super::{Leader, status};
use crate::api::{PolicyStatus, Str, Timestamp, names};
use crate::capacity::Fleet;
use crate::mutate;
use crate::rules::Report;
use crate::snapshot::{Kind, Policy};
use crate::sources::cluster::{self, CallError, Raw};

#[derive(Default)]
pub struct StatusWriter {
    /// The policy as the API server last returned it, with the version that the watch showed at the time. It stands
    /// in until the watch shows another, so that a stalled watch cannot keep the status from saying so.
    returned: Option<(Str, Policy)>,
    /// An older CRD drops the heartbeat, which would otherwise always look overdue.
    written_at: Option<Instant>,
}

impl StatusWriter {
    pub async fn write(
        &mut self,
        leader: &Leader,
        fleet: &Fleet,
        report: &Report,
        reachability: Option<&Reachability>,
    ) {
        let Some(watched) = fleet.snapshot.policy() else { return leader.metrics.observe_status(None) };
        let returned = self.returned.as_ref().filter(|(version, _)| *version == watched.resource_version);
        let stored = returned.map_or(&watched.facts, |(_, policy)| policy).clone();
        let now = Timestamp::now();
        let mut status = status::build(watched.generation, &stored.status, fleet, report, reachability, now);
        leader.metrics.observe_status(Some(&status));
        if status == *stored.status && !self.is_heartbeat_due(&status, now) {
            return;
        }
        status.last_heartbeat_time = Timestamp::from_second(now.as_second()).ok();
        let answer = match patch(leader, &stored.resource_version, &status).await {
            Ok(answer) => {
                tracing::debug!(
                    errors = status.summary.errors,
                    warnings = status.summary.warnings,
                    "wrote the status"
                );
                self.written_at = Some(Instant::now());
                Some(answer)
            }
            Err(error) if error.is(409) => read(leader).await,
            Err(error) => return tracing::warn!(%error, "cannot write the status; trying again"),
        };
        let policy = answer.and_then(|answer| mutate::parse::<Policy>(answer.json.get().as_bytes()).ok());
        self.returned = policy.map(|policy| (watched.resource_version.clone(), policy.facts));
    }

    fn is_heartbeat_due(&self, stored: &PolicyStatus, now: Timestamp) -> bool {
        match stored.last_heartbeat_time {
            // A time in the future comes from a former leader's clock.
            Some(time) => now.duration_since(time).abs() >= PolicyStatus::HEARTBEAT,
            None => {
                self.written_at.is_none_or(|time| time.elapsed() >= PolicyStatus::HEARTBEAT.unsigned_abs())
            }
        }
    }
}

/// The precondition also stops a former leader whose write was already on its way.
async fn patch(leader: &Leader, resource_version: &str, status: &PolicyStatus) -> Result<Raw, CallError> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": resource_version}, "status": status}));
    let api = cluster::api(&leader.client, Kind::Policy);
    leader.term.write(api.patch_status(names::POLICY_NAME, &PatchParams::apply(names::MANAGER), &patch)).await
}

/// The operator may list policies, but not get one.
async fn read(leader: &Leader) -> Option<Raw> {
    let params = ListParams::default().fields(&format!("metadata.name={}", names::POLICY_NAME));
    cluster::call(cluster::api(&leader.client, Kind::Policy).list(&params)).await.ok()?.items.pop()
}
