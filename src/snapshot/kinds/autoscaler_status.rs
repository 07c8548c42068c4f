//! cluster-autoscaler's status ConfigMap. It names groups, their sizes and their health, but
//! neither zones nor labels.

use serde::Deserialize;

use crate::api::names;
use crate::snapshot::object::WireMeta;
use crate::snapshot::{Facts, Meta};
use crate::text::Str;

const UNHEALTHY: &str = "Unhealthy";
const BACKOFF: &str = "Backoff";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AutoscalerStatus {
    /// `None` when the status is in neither known form, or the autoscaler is still starting.
    pub groups: Option<Vec<StatusGroup>>,
    /// So many nodes are not ready that the autoscaler does nothing.
    pub is_halted: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusGroup {
    pub name: Str,
    #[serde(default)]
    pub health: Health,
    #[serde(default)]
    scale_up: ScaleUp,
}

impl StatusGroup {
    pub fn is_unhealthy(&self) -> bool {
        self.health.status == UNHEALTHY
    }

    /// While the group is in backoff: the code of the error that caused it, which may be empty.
    pub fn backoff(&self) -> Option<&Str> {
        (self.scale_up.status == BACKOFF).then_some(&self.scale_up.backoff_info.error_code)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    status: Str,
    pub cloud_provider_target: usize,
    pub min_size: usize,
    pub max_size: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaleUp {
    status: Str,
    backoff_info: BackoffInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BackoffInfo {
    error_code: Str,
}

#[derive(Deserialize)]
pub struct WireConfigMap {
    metadata: WireMeta,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    status: serde_json::Value,
}

impl Facts for AutoscalerStatus {
    type Wire = WireConfigMap;

    fn from_wire(WireConfigMap { metadata, data }: WireConfigMap) -> (Meta, Option<Self>) {
        let read = |text: &str| from_yaml(text).or_else(|| from_text(text));
        let status = (metadata.name == names::AUTOSCALER_STATUS)
            .then(|| data.status.as_str().and_then(read).unwrap_or_default());
        (metadata.meta(), status)
    }
}

/// The form of 1.30 and later.
fn from_yaml(text: &str) -> Option<AutoscalerStatus> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        #[serde(rename = "autoscalerStatus")]
        phase: String,
        cluster_wide: ClusterWide,
        node_groups: Option<Vec<StatusGroup>>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct ClusterWide {
        health: Health,
    }
    let status: Status = serde_saphyr::from_str(text).ok()?;
    let groups = status
        .node_groups
        .or_else(|| (status.phase == "Running").then(Vec::new))?;
    Some(AutoscalerStatus {
        groups: Some(groups),
        is_halted: status.cluster_wide.health.status == UNHEALTHY,
    })
}

/// The form up to 1.29: a `Name:` line, a `Health:` line with the sizes, and a `ScaleUp:` line.
fn from_text(text: &str) -> Option<AutoscalerStatus> {
    let (cluster_wide, groups) = text
        .split_once("NodeGroups:")
        .or_else(|| text.contains("Cluster-wide:").then_some((text, "")))?;
    let group = |block: &str| {
        let number = |name: &str| word_after(block, name).parse().ok();
        Some(StatusGroup {
            name: block.lines().next()?.trim().into(),
            health: Health {
                status: word_after(block, "Health:").into(),
                cloud_provider_target: number("cloudProviderTarget=")?,
                min_size: number("minSize=")?,
                max_size: number("maxSize=")?,
            },
            scale_up: ScaleUp {
                status: word_after(block, "ScaleUp:").into(),
                ..ScaleUp::default()
            },
        })
    };
    Some(AutoscalerStatus {
        groups: groups.split(" Name:").skip(1).map(group).collect(),
        is_halted: word_after(cluster_wide, "Health:") == UNHEALTHY,
    })
}

fn word_after<'a>(text: &'a str, label: &str) -> &'a str {
    let rest = text
        .split_once(label)
        .map_or("", |(_, rest)| rest.trim_start());
    rest.split(|c: char| !c.is_ascii_alphanumeric())
        .next()
        .unwrap_or_default()
}
