//! Evaluates the cluster after each change, and writes the policy's status when it differs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Leader;
use super::probe::Reachability;
use super::status_writer::StatusWriter;
use crate::api::{Timestamp, WebhookReach};
use crate::capacity::Fleet;
use crate::rules::{self, Context, GoneSince, Report};
use crate::snapshot::{Half, Workloads};
use crate::sources::Store;

/// How long the last status may stand while a list is being read or the first probe is under way. After that it says "unknown".
const SYNC_PATIENCE: Duration = Duration::from_secs(20);

/// The latest evaluation. `None` before the first, and while there is no policy.
pub type Latest = Option<Arc<Report>>;

pub async fn run(
    leader: &Leader,
    workloads: &Store<Workloads>,
    mut reachability: watch::Receiver<Option<Reachability>>,
    latest: watch::Sender<Latest>,
) {
    let mut fleets = leader.fleet.clone();
    let mut gone_since = GoneSince::new();
    let mut writer = StatusWriter::default();
    let mut synced_at = Instant::now();
    loop {
        let held = workloads.hold().await;
        let fleet = fleets.borrow_and_update().clone();
        let reached = reachability.borrow_and_update().clone();
        let started = Instant::now();
        let mut took = Duration::ZERO;
        if fleet.is_current() && held.is_current() && reached.is_some() {
            synced_at = started;
        }
        if synced_at == started || synced_at.elapsed() > SYNC_PATIENCE {
            let (metrics, for_rules) = (leader.metrics.clone(), fleet.clone());
            let webhook = reached.as_ref().map_or(WebhookReach::Unknown, Reachability::reach);
            // Off the runtime's threads. It holds the workloads, which admission never reads.
            let evaluation = tokio::task::spawn_blocking(move || {
                let now = Timestamp::now();
                let gone_since = track_gone_nodes(&gone_since, &for_rules, &held, now);
                let report = rules::evaluate(&Context {
                    gone_since: &gone_since,
                    webhook,
                    ..Context::new(&for_rules, &held, now)
                });
                metrics.observe_evaluation(&report, &held, started.elapsed());
                (report, gone_since)
            });
            let (report, tracked) = evaluation.await.unwrap_or_else(|error| {
                tracing::error!(%error, "the evaluation failed");
                (
                    Report {
                        problems: vec!["the evaluation failed; see the log".to_owned()],
                        ..Report::default()
                    },
                    GoneSince::new(),
                )
            });
            (gone_since, took) = (tracked, started.elapsed());
            writer.write(leader, &fleet, &report, reached.as_ref()).await;
            latest.send_replace(fleet.snapshot.policy().map(|_| Arc::new(report)));
        } else {
            drop(held);
        }
        drop(fleet);

        // Under churn, evaluation takes at most a tenth of a core, and the status changes once a second.
        tokio::time::sleep((took * 9).max(Duration::from_secs(1))).await;
        // Things also grow old while nothing changes.
        tokio::select! {
            () = workloads.changed() => {}
            _ = fleets.changed() => {}
            _ = reachability.changed() => {}
            () = tokio::time::sleep((took * 100).clamp(Duration::from_secs(1), Duration::from_secs(30))) => {}
        }
    }
}

fn track_gone_nodes(known: &GoneSince, fleet: &Fleet, workloads: &Workloads, now: Timestamp) -> GoneSince {
    let nodes = &fleet.snapshot.nodes;
    let gone = workloads
        .attachments
        .iter()
        .map(|attachment| &*attachment.node)
        .filter(|node| nodes.is_whole() && nodes.named(node).is_none());
    gone.map(|node| (node.clone(), known.get(node).copied().unwrap_or(now))).collect()
}
