//! The Warning Events in which a provisioner says why a claim gets no volume.

use serde::Deserialize;

use crate::api::names;
use crate::k8s::Timestamp;
use crate::snapshot::object::WireMeta;
use crate::snapshot::{Claim, Facts, Kind, Meta, Object};
use crate::text::Str;

#[derive(Debug, PartialEq)]
pub struct ClaimEvent {
    pub claim: Str,
    /// `None` when the Event does not say.
    claim_uid: Option<uuid::Uuid>,
    pub message: String,
    pub last_seen: Option<Timestamp>,
}

impl ClaimEvent {
    /// An Event outlives its claim, and another may since have taken the name.
    pub fn is_about(&self, claim: &Object<Claim>) -> bool {
        self.claim_uid
            .is_none_or(|uid| uid == claim.meta.uid || claim.meta.uid.is_nil())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireEvent {
    metadata: WireMeta,
    #[serde(default)]
    involved_object: Involved,
    #[serde(default)]
    reason: Str,
    #[serde(default)]
    message: String,
    last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    kind: Str,
    name: Str,
    uid: String,
}

impl Facts for ClaimEvent {
    type Wire = WireEvent;

    fn from_wire(event: WireEvent) -> (Meta, Option<Self>) {
        let involved = event.involved_object;
        let is_wanted =
            involved.kind == Kind::Claim.name() && event.reason == names::PROVISIONING_FAILED;
        let facts = is_wanted.then(|| Self {
            claim: involved.name,
            claim_uid: involved.uid.parse().ok(),
            message: event.message,
            last_seen: event.last_timestamp,
        });
        (event.metadata.meta(), facts)
    }
}
