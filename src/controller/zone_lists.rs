//! Keeps managed zone lists in step, by writing the marker that the webhook renders.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::ensure;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::Leader;
use crate::api::{ConditionStatus, Str, Timestamp, names, text};
use crate::mutate::{self, next_marker};
use crate::snapshot::{Class, Kind, ManagedTopology, Object};
use crate::sources::{Backoff, cluster};

/// The last try on a class, which is not repeated on the same version of it before `retry_at`.
struct Attempt {
    resource_version: Str,
    retry_at: Instant,
    backoff: Backoff,
}

pub async fn run(leader: &Leader) {
    let mut changes = leader.fleet.clone();
    let mut attempts: HashMap<Str, Attempt> = HashMap::new();
    let (mut incomplete_since, mut is_new) = (None, true);
    loop {
        let (fleet, now) = (changes.borrow_and_update().clone(), Timestamp::now());
        // A new leader goes on counting from where the last one's status says that the gap began.
        if fleet.is_current() && std::mem::take(&mut is_new) {
            let condition =
                fleet.snapshot.policy().and_then(|policy| policy.status.condition("NodeGroupsComplete"));
            let gap = condition.filter(|condition| condition.status == ConditionStatus::False);
            incomplete_since = gap.and_then(|gap| gap.last_transition_time.parse().ok());
        }
        // An API server that is away or overloaded says nothing of the node groups, so that time does not count.
        incomplete_since =
            (fleet.is_current() && !fleet.is_complete()).then(|| incomplete_since.unwrap_or(now));
        attempts.retain(|name, attempt| {
            fleet.snapshot.classes.named(name).is_some_and(|c| c.resource_version == attempt.resource_version)
        });
        for class in fleet.snapshot.classes.iter().filter(|_| fleet.is_synced()) {
            let Some(marker) = next_marker(class, &fleet, incomplete_since, now) else { continue };
            let attempt = attempts.entry(class.name().clone()).or_insert_with(|| Attempt {
                resource_version: class.resource_version.clone(),
                retry_at: Instant::now(),
                backoff: Backoff::up_to(Duration::from_secs(15)),
            });
            if attempt.retry_at > Instant::now() {
                continue;
            }
            match write(leader, class, &marker).await {
                Ok(()) => {
                    tracing::info!(class = %class.name(), zones = text::join(&marker.zones, ","), "updated the zone list")
                }
                Err(error) => {
                    tracing::warn!(class = %class.name(), %error, "cannot update the zone list; trying again")
                }
            }
            attempt.retry_at = Instant::now() + attempt.backoff.step();
        }
        drop(fleet);
        _ = tokio::time::timeout(Duration::from_secs(1), changes.changed()).await;
    }
}

async fn write(leader: &Leader, class: &Object<Class>, marker: &ManagedTopology) -> anyhow::Result<()> {
    let api = cluster::api(&leader.client, Kind::Class);
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": class.resource_version,
        "annotations": {names::MANAGED_TOPOLOGY: marker.to_marker()},
    }}));
    // Without the webhook the marker would be stored and the list would not follow, so try it dry first.
    let params = PatchParams::apply(names::MANAGER);
    let trial = leader.term.write(api.patch(class.name(), &params.clone().dry_run(), &patch)).await?;
    let is_rendered = mutate::parse::<Class>(trial.json.get().as_bytes())
        .is_ok_and(|trial| trial.topology == marker.render());
    ensure!(is_rendered, "the webhook did not render the list; see the WebhookReachable condition");
    leader.term.write(api.patch(class.name(), &params, &patch)).await?;
    Ok(())
}
