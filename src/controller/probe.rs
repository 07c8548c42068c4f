//! The webhook fails open, which hides a broken one. So the leader tries it, through the API server.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Leader;
use crate::api::{WebhookReach, names};
use crate::snapshot::Kind;
use crate::sources::{Backoff, cluster};

const EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Reachability {
    Reached,
    /// It is reached, but its configuration does not send it NodeClaims, as when only the image was upgraded.
    ReachedWithoutNodeClaims,
    /// The dry run passed without the webhook's stamp.
    Bypassed,
    /// The probe itself failed.
    Unknown(String),
}

impl Reachability {
    pub fn reach(&self) -> WebhookReach {
        match self {
            Self::Reached => WebhookReach::Full,
            Self::ReachedWithoutNodeClaims => WebhookReach::WithoutNodeClaims,
            Self::Bypassed | Self::Unknown(_) => WebhookReach::Unknown,
        }
    }
}

pub async fn run(leader: &Leader, reachability: watch::Sender<Option<Reachability>>) {
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut failures = 0;
    loop {
        let outcome = probe(leader).await;
        failures = if outcome.reach() == WebhookReach::Unknown { failures + 1 } else { 0 };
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
                check_node_claims(leader).await
            } else {
                Reachability::Bypassed
            }
        }
        Err(error) => Reachability::Unknown(error.to_string()),
    }
}

/// A dry run would need the right to create NodeClaims, so the configuration is read instead.
async fn check_node_claims(leader: &Leader) -> Reachability {
    let api = Api::<MutatingWebhookConfiguration>::all(leader.client.clone());
    match cluster::call(api.get_opt(&leader.name)).await {
        Ok(configuration) => {
            let webhooks = configuration.and_then(|configuration| configuration.webhooks).unwrap_or_default();
            if webhooks.iter().any(takes_node_claims) {
                Reachability::Reached
            } else {
                Reachability::ReachedWithoutNodeClaims
            }
        }
        Err(error) => Reachability::Unknown(error.to_string()),
    }
}

fn takes_node_claims(webhook: &MutatingWebhook) -> bool {
    let mut resources = webhook.rules.iter().flatten().flat_map(|rule| rule.resources.iter().flatten());
    resources.any(|resource| resource == Kind::NodeClaim.served().plural)
}
