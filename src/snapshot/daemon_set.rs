//! The EBS driver's node DaemonSets.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::object::Wire;
use super::pod::Template;
use super::{Facts, Meta, Placement};
use crate::api::{Labels, Requirement, Selector, Str, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A container, as far as what it runs goes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Program {
    pub name: Str,
    image: String,
    env: Vec<Variable>,
    env_from: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: Str,
    value: serde_json::Value,
    value_from: Option<IgnoredAny>,
}

impl Program {
    /// The last part of the image's repository, and its tag.
    pub fn image(&self) -> (&str, &str) {
        let reference = self.image.split('@').next().unwrap_or_default();
        let last = reference.rsplit('/').next().unwrap_or_default();
        last.split_once(':').unwrap_or((last, ""))
    }

    /// Reads a tag such as `v1.45.0-eksbuild.2`.
    pub fn version(&self) -> Option<Version> {
        let tag = self.image().1;
        let mut numbers =
            tag.trim_start_matches('v').split(['-', '+', '_']).next()?.split('.').map(str::parse);
        Some(Version(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
    }

    fn sets(&self, name: &str) -> bool {
        self.env.iter().any(|var| {
            var.name == name && (var.value_from.is_some() || !(var.value.is_null() || var.value == ""))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Driver {
    pub placement: Placement,
    /// The labels that select its pods.
    pub pod_labels: Labels,
    /// Why it is known not to remove the startup taint.
    pub keeps_taint: Option<String>,
}

impl Driver {
    pub fn on_every_linux_node() -> Self {
        let selector = vec![Requirement::one_of(names::OS, ["linux".into()])];
        Self {
            placement: Placement { selector, ..Placement::tolerating_all() },
            pod_labels: Labels::default(),
            keeps_taint: None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProgramSpec {
    pub replicas: Option<usize>,
    selector: Selector,
    pub template: Template<Program>,
}

impl Facts for Driver {
    type Wire = Wire<ProgramSpec>;

    fn cut(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let mut pod = spec.template.spec;
        let keeps_taint = pod
            .containers
            .iter()
            .find(|container| container.name == names::DRIVER_CONTAINER)
            .map(|plugin| match plugin.version() {
                Some(version) if version < Version(1, 19, 0) => {
                    Some(format!("version {version} is older than 1.19"))
                }
                _ if plugin.sets("DISABLE_TAINT_WATCHER") => Some("DISABLE_TAINT_WATCHER is set".to_owned()),
                _ if !plugin.sets("CSI_NODE_NAME") && plugin.env_from.is_empty() => {
                    Some("CSI_NODE_NAME is not set".to_owned())
                }
                _ => None,
            });
        let pod_labels = spec.selector.match_labels.into_iter().collect();
        (
            metadata.meta(),
            keeps_taint.map(|keeps_taint| Self { placement: pod.take_placement(), pod_labels, keeps_taint }),
        )
    }
}
