//! StatefulSets and Deployments: the pods that do not exist yet.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::object::{Wire, WireMeta};
use super::pod::Template;
use super::{Facts, Meta, Mount, Placement, Shared};
use crate::api::Str;

#[derive(Debug, PartialEq)]
pub struct StatefulSet {
    pub replicas: usize,
    pub placement: Shared<Placement>,
    pub mounts: Box<[Mount]>,
    pub claim_templates: Vec<ClaimTemplate>,
}

#[derive(Debug, PartialEq)]
pub struct ClaimTemplate {
    pub name: Str,
    pub class: Option<Str>,
}

#[derive(Debug, PartialEq)]
pub struct Deployment {
    pub replicas: usize,
    pub placement: Shared<Placement>,
    pub mounts: Box<[Mount]>,
    /// Whether an update may start a new pod before it stops an old one.
    pub surges: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    replicas: Option<usize>,
    template: Template<IgnoredAny>,
    volume_claim_templates: Vec<Wire<ClaimTemplateSpec, IgnoredAny, WireMeta>>,
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimTemplateSpec {
    storage_class_name: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    name: Str,
    rolling_update: Value,
}

impl Facts for StatefulSet {
    type Wire = Wire<WorkloadSpec>;

    fn from_wire(
        Wire {
            metadata, mut spec, ..
        }: Self::Wire,
    ) -> (Meta, Option<Self>) {
        let templates = spec.volume_claim_templates.into_iter();
        let set = Self {
            replicas: spec.replicas.unwrap_or(1),
            placement: spec.template.spec.take_placement().into(),
            mounts: spec.template.spec.mounts(None),
            claim_templates: templates
                .map(|claim| ClaimTemplate {
                    name: claim.metadata.name,
                    class: claim.spec.storage_class_name,
                })
                .collect(),
        };
        (
            metadata.meta(),
            Some(set).filter(|set| !set.mounts.is_empty() || !set.claim_templates.is_empty()),
        )
    }
}

impl Facts for Deployment {
    type Wire = Wire<WorkloadSpec>;

    fn from_wire(
        Wire {
            metadata, mut spec, ..
        }: Self::Wire,
    ) -> (Meta, Option<Self>) {
        let mounts = spec.template.spec.mounts(None);
        // A percentage is rounded up, so only zero prevents a surge.
        let surge = &spec.strategy.rolling_update["maxSurge"];
        let deployment = (!mounts.is_empty()).then(|| Self {
            replicas: spec.replicas.unwrap_or(1),
            placement: spec.template.spec.take_placement().into(),
            mounts,
            surges: spec.strategy.name != "Recreate"
                && *surge != 0
                && surge != "0%"
                && surge != "0",
        });
        (metadata.meta(), deployment)
    }
}
