//! One Kubernetes Event on the object when a violation appears.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tokio::sync::watch;

use super::Leader;
use super::reconciler::Latest;
use crate::api::{ObjectRef, Severity, Timestamp, Violation, names, text};
use crate::rules::Finding;
use crate::snapshot::{Kind, Snapshot};
use crate::sources::cluster::{self, CallError};

/// A flood of violations must not become a flood of writes.
const PACE: Duration = Duration::from_millis(100);

/// Stable from one leader to the next. A violation that gets worse is a new one.
fn id(violation: &Violation) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&violation.rule, &violation.object, violation.severity).hash(&mut hasher);
    hasher.finish()
}

pub async fn run(leader: &Leader, mut latest: watch::Receiver<Latest>) {
    // What the stored status lists, an earlier leader has announced.
    let stored = {
        let mut fleets = leader.fleet.clone();
        let Ok(fleet) = fleets.wait_for(|fleet| fleet.is_synced()).await else { return };
        fleet.snapshot.policy().map(|policy| policy.status.clone()).unwrap_or_default()
    };
    let mut announced: HashSet<u64> = stored.violations.iter().map(id).collect();
    // What was there when this term began may have its Event although the status had no room for it.
    let mut inherited: Option<HashSet<u64>> = None;
    while latest.changed().await.is_ok() {
        let Some(report) = latest.borrow_and_update().clone() else { continue };
        let present: HashSet<u64> = report.violations().map(id).collect();
        let inherited = inherited.get_or_insert_with(|| present.clone());
        // A violation that cannot be seen just now has not gone.
        if report.problems.is_empty() {
            announced.retain(|id| present.contains(id));
            inherited.retain(|id| present.contains(id));
        }
        for finding in &report.findings {
            let id = id(&finding.violation);
            if announced.contains(&id) {
                continue;
            }
            let mut sent = send(leader, finding, format!("{}.{id:016x}", names::MANAGER)).await;
            if sent.as_ref().is_err_and(|error| error.is(409)) && !inherited.contains(&id) {
                sent = send(
                    leader,
                    finding,
                    format!("{}.{id:016x}.{}", names::MANAGER, Timestamp::now().as_second()),
                )
                .await;
            }
            match sent {
                // A refusal, as from a namespace that is being deleted, would only be repeated.
                Ok(()) | Err(CallError::Refused { code: 400..=428, .. }) => _ = announced.insert(id),
                Err(error) => {
                    tracing::warn!(%error, object = %finding.violation.object, "cannot create an Event; trying again");
                    break;
                }
            }
            tokio::time::sleep(PACE).await;
            if latest.has_changed().unwrap_or(true) {
                break;
            }
        }
    }
}

/// A reference that kubectl can follow. A node group is no object, so it has none.
pub fn reference(object: &ObjectRef) -> Option<ObjectReference> {
    let kind = Snapshot::kinds().find(|kind| kind.name() == object.kind)?;
    Some(ObjectReference {
        api_version: Some(cluster::resource(kind, kind.served().versions[0]).api_version),
        kind: Some(object.kind.to_string()),
        namespace: Some(object.namespace.to_string()).filter(|namespace| !namespace.is_empty()),
        name: Some(object.name.to_string()),
        ..ObjectReference::default()
    })
}

async fn send(leader: &Leader, finding: &Finding, name: String) -> Result<(), CallError> {
    let violation = &finding.violation;
    let on_policy = || {
        let fleet = leader.fleet.borrow();
        let meta = &fleet.snapshot.policy()?.meta;
        Some((reference(&meta.reference(Kind::Policy.name()))?, meta.uid))
    };
    let Some((target, uid)) =
        reference(&violation.object).map(|target| (target, finding.uid)).or_else(on_policy)
    else {
        return Ok(());
    };
    let api =
        Api::<Event>::namespaced(leader.client.clone(), target.namespace.as_deref().unwrap_or("default"));
    let mut message = format!("{} Remedy: {}", violation.message, violation.remedy);
    text::truncate(&mut message, 1024);
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: ObjectReference { uid: Some(uid.to_string()), ..target },
        reason: Some(violation.rule.to_string()),
        message: Some(message),
        type_: Some(if violation.severity == Severity::Info { "Normal" } else { "Warning" }.to_owned()),
        source: Some(EventSource { component: Some(names::MANAGER.to_owned()), host: None }),
        reporting_component: Some(names::MANAGER.to_owned()),
        reporting_instance: Some(leader.identity.clone()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    leader.term.write(api.create(&PostParams::default(), &event)).await.map(drop)
}
