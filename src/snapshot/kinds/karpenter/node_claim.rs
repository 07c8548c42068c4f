//! NodeClaims, and the Machines that came before them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::launch::{LaunchSpec, WireLaunchSpec};
use crate::api::names;
use crate::k8s::{Labels, Operator, Requirement, Taint};
use crate::snapshot::object::{MutableMeta, Wire};
use crate::snapshot::{Facts, Meta, Shared};
use crate::text::Str;

#[derive(Clone, Debug, PartialEq)]
pub struct NodeClaim {
    pub pool: Str,
    /// The startup taints that its pool's template had when it was made.
    pub template_taints: Shared<Vec<Taint>>,
    /// The startup taints that it was given at admission.
    pub injected_taints: Shared<Vec<Taint>>,
    /// The instance types that Karpenter chose among, which its pool need not name.
    pub instance_types: Shared<Vec<Str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredSpec {
    requirements: Vec<Requirement>,
    startup_taints: Vec<Taint>,
}

impl Facts for NodeClaim {
    type Wire = Wire<StoredSpec>;

    fn from_wire(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let pool = metadata
            .labels
            .get(names::NODE_POOL)
            .or_else(|| metadata.labels.get(names::PROVISIONER));
        let marker = metadata.annotations.0.get(names::INJECTED_TAINTS);
        let (injected, of_template): (Vec<Taint>, Vec<Taint>) = spec
            .startup_taints
            .into_iter()
            .partition(Taint::listed_in(marker));
        let lists_types = |wanted: &Requirement| {
            wanted.key == names::INSTANCE_TYPE && wanted.operator == Operator::In
        };
        let mut requirements = spec.requirements.into_iter();
        let instance_types = requirements.find(lists_types).map(|wanted| wanted.values);
        let claim = pool.map(|pool| Self {
            pool: pool.clone(),
            template_taints: of_template.into(),
            injected_taints: injected.into(),
            instance_types: instance_types.unwrap_or_default().into(),
        });
        (metadata.meta(), claim)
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

    fn from_wire(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let claim = Self {
            has_spec: spec.is_some(),
            launch: spec
                .unwrap_or_default()
                .with_labels(metadata.labels.clone()),
            annotations: metadata.kept_annotations(),
        };
        (metadata.meta(), Some(claim))
    }
}
