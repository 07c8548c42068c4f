//! NodeClaims, and the Machines that came before them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::launch::{LaunchSpec, WireLaunchSpec};
use crate::api::{Labels, Str, Taint, names};
use crate::snapshot::object::{MutableMeta, Wire};
use crate::snapshot::{Facts, Meta, Shared};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeClaim {
    pub pool: Str,
    /// The startup taints that its pool's template had when it was made.
    pub template_taints: Shared<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StartupTaints {
    startup_taints: Vec<Taint>,
}

impl Facts for NodeClaim {
    type Wire = Wire<StartupTaints>;

    fn cut(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let pool = metadata.labels.get(names::NODE_POOL).or_else(|| metadata.labels.get(names::PROVISIONER));
        let marker = metadata.annotations.0.get(names::INJECTED_TAINTS);
        let mut taints = spec.startup_taints;
        taints.retain(|taint| !marker.is_some_and(|marker| taint.is_listed_in(marker)));
        (metadata.meta(), pool.map(|pool| Self { pool: pool.clone(), template_taints: taints.into() }))
    }
}

/// A NodeClaim on its way through admission, where all of its spec matters.
#[derive(Debug, PartialEq)]
pub struct NewNodeClaim {
    pub launch: LaunchSpec,
    /// Only those that a snapshot keeps. `None` when the object has no such map.
    pub annotations: Option<Labels>,
    pub has_spec: bool,
}

impl Facts for NewNodeClaim {
    type Wire = Wire<Option<WireLaunchSpec>, IgnoredAny, MutableMeta>;

    fn cut(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let claim = Self {
            has_spec: spec.is_some(),
            launch: spec.unwrap_or_default().with_labels(metadata.labels.clone()),
            annotations: metadata.kept_annotations(),
        };
        (metadata.meta(), Some(claim))
    }
}
