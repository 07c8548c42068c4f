//! Keeps managed zone lists in step, by writing the marker that the webhook renders.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{PartialObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::{controller, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;

use super::Leader;
use super::conditions::NODE_GROUPS_COMPLETE;
use crate::api::names;
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::mutate::{self, next_marker};
use crate::snapshot::{Class, Doubts, Kind, ManagedTopology, Object, Trust};
use crate::sources::cluster::{self, CallError};
use crate::text;

/// A list depends on the node groups and on the time. Working it out needs no call, so it is done
/// this often.
const RECHECK: Duration = Duration::from_secs(1);
const MAX_WRITERS: u16 = 4;
const RETRY: Duration = Duration::from_secs(5);

/// The Controller only needs to know which classes there are. Their content comes from the fleet.
type ClassName = PartialObjectMeta<StorageClass>;

#[derive(Clone)]
struct Observed {
    fleet: Arc<Fleet>,
    /// Since when some node groups have been unknown.
    incomplete_since: Option<Timestamp>,
}

struct ListKeeper {
    leader: Leader,
    /// Empty until every source has answered.
    observed: watch::Receiver<Option<Observed>>,
}

pub async fn run(leader: &Leader) {
    let (observer, observed) = watch::channel(None);
    let keeper = Arc::new(ListKeeper {
        leader: leader.clone(),
        observed,
    });
    let classes = Api::<ClassName>::all(leader.client.clone());
    let controller = Controller::new(classes, watcher::Config::default().timeout(60))
        .with_config(controller::Config::default().concurrency(MAX_WRITERS))
        .run(reconcile, retry, keeper)
        .for_each(async |outcome| {
            // A reconciliation's own error is logged by `retry`.
            if let Err(controller::Error::QueueError(error)) = outcome {
                tracing::warn!(%error, "cannot watch classes for their zone lists; trying again");
            }
        });
    tokio::join!(observe(leader.fleet.clone(), observer), controller);
}

async fn observe(
    mut fleets: watch::Receiver<Arc<Fleet>>,
    observer: watch::Sender<Option<Observed>>,
) {
    let (mut incomplete_since, mut is_new_leader) = (None, true);
    loop {
        let fleet = fleets.borrow_and_update().clone();
        if fleet.is(Trust::Current) && std::mem::take(&mut is_new_leader) {
            incomplete_since = gap_in_stored_status(&fleet);
        }
        // An API server that is away or overloaded says nothing of the node groups, so that time
        // does not count.
        let has_gap = fleet.is(Trust::Current) && !fleet.gaps.is_empty();
        incomplete_since = has_gap.then(|| incomplete_since.unwrap_or_else(Timestamp::now));
        observer.send_replace(fleet.is(Trust::Synced).then_some(Observed {
            fleet,
            incomplete_since,
        }));
        if fleets.changed().await.is_err() {
            return;
        }
    }
}

/// When the last leader saw the gap begin.
fn gap_in_stored_status(fleet: &Fleet) -> Option<Timestamp> {
    let condition = fleet.policy()?.status.condition(NODE_GROUPS_COMPLETE)?;
    (condition.status == "False").then_some(condition.last_transition_time.0)
}

async fn reconcile(class: Arc<ClassName>, keeper: Arc<ListKeeper>) -> Result<Action, CallError> {
    let observed = keeper.observed.borrow().clone();
    if let Some(Observed {
        fleet,
        incomplete_since,
    }) = observed
        && let Some(class) = fleet.classes.named(&class.name_any())
        && let Some(marker) = next_marker(class, &fleet, incomplete_since, Timestamp::now())
    {
        if !write(&keeper.leader, class, &marker).await? {
            let cause = "the webhook did not render the list; see the WebhookReachable condition";
            return Ok(try_again(class.name(), cause));
        }
        let zones = text::join(&marker.zones, ",");
        tracing::info!(class = %class.name(), zones, "updated the zone list");
    }
    Ok(Action::requeue(RECHECK))
}

#[expect(
    clippy::needless_pass_by_value,
    reason = "the Controller sets the signature"
)]
fn retry(class: Arc<ClassName>, error: &CallError, _: Arc<ListKeeper>) -> Action {
    // The fleet has not caught up with a write to the class yet.
    if error.is(409) {
        return Action::requeue(RECHECK);
    }
    try_again(&class.name_any(), &error.to_string())
}

fn try_again(class: &str, error: &str) -> Action {
    tracing::warn!(class, %error, "cannot update the zone list; trying again");
    Action::requeue(RETRY)
}

/// `false` if the webhook would not render the list.
async fn write(
    leader: &Leader,
    class: &Object<Class>,
    marker: &ManagedTopology,
) -> Result<bool, CallError> {
    let api = cluster::api(&leader.client, Kind::Class);
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": class.resource_version,
        "annotations": {names::MANAGED_TOPOLOGY: marker.to_marker()},
    }}));
    // Without the webhook the marker would be stored and the list would not follow, so try it dry
    // first.
    let params = PatchParams::apply(names::MANAGER);
    let trial = leader
        .leadership
        .write(api.patch(class.name(), &params.clone().dry_run(), &patch))
        .await?;
    let is_rendered = mutate::parse::<Class>(trial.json.get().as_bytes())
        .is_ok_and(|trial| trial.topology == marker.render());
    if !is_rendered {
        return Ok(false);
    }
    leader
        .leadership
        .write(api.patch(class.name(), &params, &patch))
        .await?;
    Ok(true)
}
