//! Whether a write strands a volume: the check of `plan`, at admission.

mod author;
mod checker;
mod message;
#[cfg(test)]
mod tests;

pub use checker::Checker;
use kube::core::admission::Operation;
use serde_json::Value;

use super::validate::Judgement;
use super::wire::Request;
use crate::api::{Severity, StrandingChanges, names};
use crate::consumers::ConsumerCache;
use crate::groups::Fleet;
use crate::manifest::field;
use crate::plan::{Applied, Certainty, Cluster, Deleted, Forecast, Rollout, Scenario, foretell};
use crate::snapshot::{Doubts, Inputs, Key, Kind, ReadError, Snapshot, TableSet, Trust};

/// A write that may strand a volume.
pub struct Write {
    kind: Kind,
    key: Key,
    change: Change,
    /// The object has the annotation by which its author insists.
    is_allowed: bool,
    is_by_controller: bool,
}

enum Change {
    /// `new` is `None` for a deletion.
    ToGroup {
        old: Vec<u8>,
        new: Option<Vec<u8>>,
    },
    ToWorkload(Box<Rollout>),
}

/// The request's kind, if a write to it can strand a volume.
pub fn guarded_kind(request: &Request) -> Option<Kind> {
    let is_guarded = |kind: &Kind| {
        Scenario::shapes_groups(*kind) || [Kind::StatefulSet, Kind::Deployment].contains(kind)
    };
    let api_version = request.kind.api_version();
    Snapshot::kinds()
        .filter(is_guarded)
        .find(|kind| kind.is(&api_version, &request.kind.kind))
}

impl Write {
    /// `None` if the request cannot strand anything, or the policy does not ask.
    pub fn of(request: &Request, fleet: &Fleet) -> Option<Result<Self, ReadError>> {
        let has_no_policy = fleet.policy().is_none() && fleet.policies.is_whole();
        let is_whole_object = request.sub_resource.as_ref().is_none_or(String::is_empty);
        if has_no_policy
            || fleet.policy.stranding_changes == StrandingChanges::Ignore
            || !is_whole_object
        {
            return None;
        }
        let (kind, old) = (guarded_kind(request)?, request.old_object.as_ref()?);
        let new = match request.operation {
            Operation::Update => Some(request.object.as_ref()?.json.get().as_bytes()),
            Operation::Delete => None,
            _ => return None,
        };
        let (key, old) = (
            kind.key(&old.key.namespace, &old.key.name),
            old.json.get().as_bytes(),
        );
        let change = match new {
            _ if !metadata(old)["deletionTimestamp"].is_null() => return None,
            Some(new) if has_same_shape(kind, old, new) => return None,
            _ if Scenario::shapes_groups(kind) => Ok(Change::ToGroup {
                old: old.to_vec(),
                new: new.map(<[u8]>::to_vec),
            }),
            _ => Rollout::of_update(kind, &key, old, new?)
                .transpose()?
                .map(|rollout| Change::ToWorkload(rollout.into())),
        };
        Some(change.map(|change| Self {
            kind,
            key,
            change,
            is_allowed: metadata(new.unwrap_or(old))["annotations"][names::ALLOW_STRANDING]
                == "true",
            is_by_controller: author::is_controller(&request.user_info, fleet),
        }))
    }

    pub fn judge(&self, fleet: &Fleet, cache: &ConsumerCache) -> Judgement {
        let unread = fleet.snapshot.doubt(Inputs::Essential, Trust::Listed);
        if let Some(reason) = cache.blind_spot.clone().or(unread) {
            return message::unchecked(&reason);
        }
        let consumers = &cache.consumers;
        match &self.change {
            Change::ToWorkload(rollout) => {
                let ((had, will_have), cluster) =
                    (rollout.consumers(consumers), Cluster::as_it_is(fleet));
                self.answer(&foretell(cluster, &had, cluster, &will_have), fleet, cache)
            }
            Change::ToGroup { old, new } => {
                let caught_up = self.with_stored(old, fleet);
                let before = caught_up.as_ref().unwrap_or(fleet);
                let after = self.scenario(new.as_deref()).settle(before);
                if let Some(fault) = after.faults.first() {
                    return message::unchecked(fault);
                }
                let (before, after) = (Cluster::as_it_is(before), after.cluster());
                self.answer(&foretell(before, consumers, after, consumers), fleet, cache)
            }
        }
    }

    /// The request has the stored object, which our watch may not have delivered yet.
    fn with_stored(&self, old: &[u8], fleet: &Fleet) -> Option<Fleet> {
        if fleet.snapshot.table(self.kind)?.has(&self.key, old) {
            return None;
        }
        let mut snapshot = fleet.snapshot.clone();
        snapshot.table_mut(self.kind)?.apply(&self.key, old);
        Some(Fleet::new(snapshot))
    }

    fn scenario(&self, new: Option<&[u8]>) -> Scenario {
        let (kind, key) = (self.kind, self.key.clone());
        match new {
            Some(json) => Scenario {
                applied: vec![Applied {
                    kind,
                    key,
                    json: json.to_vec(),
                    origin: None,
                }],
                ..Scenario::default()
            },
            None => Scenario {
                deleted: vec![Deleted {
                    kind,
                    key,
                    must_exist: true,
                }],
                ..Scenario::default()
            },
        }
    }

    fn answer(&self, forecast: &Forecast<'_>, fleet: &Fleet, cache: &ConsumerCache) -> Judgement {
        let is_sure = forecast.strandings.iter().any(|stranding| {
            stranding.certainty == Certainty::Sure
                && stranding.lasts
                && stranding.severity == Some(Severity::Error)
        });
        let would_deny = is_sure
            && fleet.policy.stranding_changes == StrandingChanges::Deny
            && !self.is_by_controller;
        if would_deny && !self.is_allowed {
            return message::denial(forecast, self);
        }
        let mut warnings = message::warnings(forecast);
        warnings.extend(would_deny.then(message::insisted));
        warnings.extend(cache.omission.as_deref().map(message::partly_checked));
        Judgement::Warn(warnings)
    }
}

fn metadata(json: &[u8]) -> Value {
    field(json, "metadata").unwrap_or_default()
}

/// Most writes are Karpenter's, to an annotation or a finalizer. A Cluster API group has its
/// bounds, labels and taints in annotations.
fn has_same_shape(kind: Kind, old: &[u8], new: &[u8]) -> bool {
    let is_of_cluster_api = [Kind::MachineDeployment, Kind::MachinePool].contains(&kind);
    let shape = |json: &[u8]| {
        let annotations = is_of_cluster_api.then(|| metadata(json)["annotations"].take());
        (field::<Value>(json, "spec"), annotations)
    };
    shape(old) == shape(new)
}
