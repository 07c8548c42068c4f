//! Evaluates the cluster after each change, and writes the policy's status when it differs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinError;

use super::Leader;
use super::probe::ProbeResult;
use super::status_writer::StatusWriter;
use crate::api::{Timestamp, WebhookState};
use crate::capacity::Fleet;
use crate::rules::{self, Context, GoneSince, Report};
use crate::snapshot::{Half, Workloads};
use crate::sources::Store;

/// How long the last status may stand while a list is being read or the first probe is under way.
/// After that it says "unknown".
const SYNC_PATIENCE: Duration = Duration::from_secs(20);
/// The status changes no more often than this.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

/// The latest evaluation. `None` before the first, and while there is no policy.
pub type Latest = Option<Arc<Report>>;

pub async fn run(
    leader: &Leader,
    workloads: &Store<Workloads>,
    mut probes: watch::Receiver<Option<ProbeResult>>,
    latest: watch::Sender<Latest>,
) {
    let mut fleets = leader.fleet.clone();
    let mut gone_since = GoneSince::new();
    let mut writer = StatusWriter::default();
    let mut synced_at = Instant::now();
    loop {
        let held = workloads.hold().await;
        let fleet = fleets.borrow_and_update().clone();
        let probe = probes.borrow_and_update().clone();
        if fleet.is_current() && held.is_current() && probe.is_some() {
            synced_at = Instant::now();
        } else if synced_at.elapsed() <= SYNC_PATIENCE {
            drop((held, fleet));
            tokio::time::sleep(LEAST_PAUSE).await;
            continue;
        }
        let started = Instant::now();
        let webhook = probe
            .as_ref()
            .map_or(WebhookState::Unknown, ProbeResult::webhook_state);
        let (metrics, for_rules) = (leader.metrics.clone(), fleet.clone());
        // Off the runtime's threads. It holds the workloads, which admission never reads.
        let evaluation = tokio::task::spawn_blocking(move || {
            let now = Timestamp::now();
            let gone_since = track_gone_nodes(&gone_since, &for_rules, &held, now);
            let cx = Context {
                gone_since: &gone_since,
                webhook,
                ..Context::new(&for_rules, &held, now)
            };
            let report = rules::evaluate(&cx);
            metrics.observe_evaluation(&report, &held, started.elapsed());
            drop(cx);
            (report, gone_since)
        });
        let report;
        (report, gone_since) = evaluation
            .await
            .unwrap_or_else(|error| (failed(&error), GoneSince::new()));
        let took = started.elapsed();
        writer.write(leader, &fleet, &report, probe.as_ref()).await;
        latest.send_replace(fleet.snapshot.policy().map(|_| Arc::new(report)));
        drop(fleet);

        // Under churn, evaluation takes at most a tenth of a core.
        tokio::time::sleep((took * 9).max(LEAST_PAUSE)).await;
        // Things also grow old while nothing changes.
        let idle = (took * 100).clamp(LEAST_PAUSE, Duration::from_secs(30));
        tokio::select! {
            () = workloads.changed() => {}
            _ = fleets.changed() => {}
            _ = probes.changed() => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

fn failed(error: &JoinError) -> Report {
    tracing::error!(%error, "the evaluation failed");
    Report {
        problems: vec!["the evaluation failed; see the log".to_owned()],
        ..Report::default()
    }
}

fn track_gone_nodes(
    known: &GoneSince,
    fleet: &Fleet,
    workloads: &Workloads,
    now: Timestamp,
) -> GoneSince {
    let nodes = &fleet.snapshot.nodes;
    let gone = workloads
        .attachments
        .iter()
        .map(|attachment| &*attachment.node)
        .filter(|node| nodes.is_whole() && nodes.named(node).is_none());
    gone.map(|node| (node.clone(), known.get(node).copied().unwrap_or(now)))
        .collect()
}
