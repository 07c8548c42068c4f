//! The webhook fails open, which hides a broken one. So the leader tries it, through the API server.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Leader;
use crate::api::names;
use crate::snapshot::Kind;
use crate::sources::{Backoff, cluster};

const EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Reachability {
    Reached,
    /// The dry run passed without the webhook's stamp.
    Bypassed,
    /// The dry run itself failed.
    Unknown(String),
}

pub async fn run(leader: &Leader, reachability: watch::Sender<Option<Reachability>>) {
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut failures = 0;
    loop {
        let outcome = probe(leader).await;
        failures = if outcome == Reachability::Reached { 0 } else { failures + 1 };
        // A new replica leads before its Service lists it, so one or two failures mean nothing yet.
        if !(1..=2).contains(&failures) {
            reachability.send_if_modified(|known| known.replace(outcome.clone()).as_ref() != Some(&outcome));
        }
        if failures == 0 {
            backoff.reset();
        }
        tokio::time::sleep(if failures == 0 { EVERY } else { backoff.step() }).await;
    }
}

async fn probe(leader: &Leader) -> Reachability {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": names::PROBE_CLASS},
        "provisioner": names::DRIVER, "volumeBindingMode": "WaitForFirstConsumer",
    });
    let params = PatchParams::apply(names::MANAGER).dry_run();
    let api = cluster::api(&leader.client, Kind::Class);
    match leader.term.write(api.patch(names::PROBE_CLASS, &params, &Patch::Apply(class))).await {
        Ok(answer) => {
            let answer: Value = serde_json::from_str(answer.json.get()).unwrap_or_default();
            if answer["metadata"]["annotations"][names::PROBE_STAMP].is_string() {
                Reachability::Reached
            } else {
                Reachability::Bypassed
            }
        }
        Err(error) => Reachability::Unknown(error.to_string()),
    }
}
