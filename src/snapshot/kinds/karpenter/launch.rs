//! What Karpenter launches a node from. A pool's template and a NodeClaim have these fields in
//! common.

use serde::Deserialize;
use serde_json::Value;

use crate::api::names;
use crate::aws::Driver;
use crate::k8s::{Labels, Operator, Requirement, Taint};
use crate::snapshot::Kind;
use crate::text::Str;

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchSpec {
    /// The labels that the node gets.
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub has_min_values: bool,
    pub taints: Vec<Taint>,
    /// `None` when the object has no such list.
    pub startup_taints: Option<Vec<Taint>>,
    pub node_class: Str,
    /// The driver that goes with its node class. `None` for other clouds.
    pub driver: Option<&'static Driver>,
}

impl LaunchSpec {
    pub fn startup_taints(&self) -> &[Taint] {
        self.startup_taints.as_deref().unwrap_or_default()
    }

    /// Nodes whose driver has no startup taint are not ours to change at all.
    pub fn takes_startup_taints(&self) -> bool {
        self.driver
            .is_some_and(|driver| driver.startup_taint.is_some())
    }

    pub fn has_lasting_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// A key that stands twice, in either list and with any effect, makes Karpenter launch nothing.
    pub fn has_taint_key(&self, key: &str) -> bool {
        self.has_lasting_taint(key) || self.startup_taints().iter().any(|taint| taint.key == key)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WireLaunchSpec {
    pub(super) requirements: Vec<WireRequirement>,
    pub(super) taints: Vec<Taint>,
    pub(super) startup_taints: Option<Vec<Taint>>,
    pub(super) node_class_ref: NodeClassRef,
    pub(super) kubelet: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireRequirement {
    key: Str,
    #[serde(default)]
    operator: Operator,
    #[serde(default)]
    values: Vec<Str>,
    #[serde(default)]
    min_values: usize,
}

impl WireLaunchSpec {
    pub(super) fn with_labels(self, labels: Labels) -> LaunchSpec {
        LaunchSpec {
            labels,
            has_min_values: self.requirements.iter().any(|wanted| wanted.min_values > 1),
            requirements: self
                .requirements
                .into_iter()
                .map(
                    |WireRequirement {
                         key,
                         operator,
                         values,
                         ..
                     }| Requirement {
                        key,
                        operator,
                        values,
                    },
                )
                .collect(),
            taints: self.taints,
            startup_taints: self.startup_taints,
            driver: self.node_class_ref.driver(),
            node_class: self.node_class_ref.name,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeClassRef {
    group: Str,
    api_version: Str,
    kind: Str,
    name: Str,
}

impl NodeClassRef {
    /// Whether it has all that the API server requires of a NodePool at this version.
    pub(super) fn is_whole(&self, api_version: &str) -> bool {
        let needs_type = api_version.ends_with("/v1");
        !self.name.is_empty() && (!needs_type || !self.group.is_empty() || !self.kind.is_empty())
    }

    fn driver(&self) -> Option<&'static Driver> {
        let group = if self.group.is_empty() {
            self.api_version.split('/').next()
        } else {
            Some(&*self.group)
        };
        let group = match group.unwrap_or_default() {
            // Before v1 a reference may be a bare name.
            "" if ["", Kind::NodeClass.name(), Kind::NodeTemplate.name()]
                .contains(&self.kind.as_str()) =>
            {
                names::AWS_NODE_CLASS_GROUP
            }
            group => group,
        };
        Driver::all().find(|driver| driver.node_class_group == group)
    }
}
