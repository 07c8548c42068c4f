//! What a command can learn of an operator that runs in the cluster.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client};

use super::cluster::call;
use crate::api::{PolicyStatus, WebhookState, names};
use crate::k8s::{SignedDuration, Timestamp};

/// A leader renews every few seconds. The rest is room for this machine's clock.
const LEASE_SILENCE: SignedDuration = SignedDuration::from_mins(1);

/// A status outlives the operator that wrote it, so it counts only while it is fresh and a replica
/// leads.
pub async fn webhook_state(client: Client, status: &PolicyStatus, now: Timestamp) -> WebhookState {
    if status.is_stale(now) {
        return WebhookState::Unknown;
    }
    let ours = ListParams::default().labels(&format!("{}={}", names::MANAGED_BY, names::MANAGER));
    match call(Api::<Lease>::all(client).list(&ours)).await {
        Ok(leases) if !leases.iter().any(|lease| is_held(lease, now)) => WebhookState::Unknown,
        // An audit needs no right to Leases. Without it the heartbeat must do, which is only slower
        // to tell.
        Ok(_) | Err(_) => status.webhook(),
    }
}

fn is_held(lease: &Lease, now: Timestamp) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        spec.holder_identity.is_some()
            && spec
                .renew_time
                .as_ref()
                .is_some_and(|time| now.duration_since(time.0) < LEASE_SILENCE)
    })
}
