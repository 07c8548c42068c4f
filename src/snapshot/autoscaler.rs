//! cluster-autoscaler: its Deployment, its status ConfigMap, and the Auto Scaling groups that it
//! scales.

use serde::Deserialize;

use super::object::{Wire, WireMeta};
use super::program::ProgramSpec;
use super::{Facts, Meta};
use crate::api::{Labels, Str, Taint, Version, Zones, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub version: Option<Version>,
}

impl Facts for Autoscaler {
    type Wire = Wire<ProgramSpec>;

    fn from_wire(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        // The name is the project's manifests' and chart's, for an image that was copied under
        // another.
        let is_autoscaler = |name: &str| {
            let name = name.trim_end_matches("-amd64").trim_end_matches("-arm64");
            name.ends_with("cluster-autoscaler")
        };
        let program = spec
            .template
            .spec
            .containers
            .iter()
            .find(|c| is_autoscaler(c.image().0) || is_autoscaler(&c.name));
        let running = program.filter(|_| spec.replicas != Some(0));
        (
            metadata.meta(),
            running.map(|program| Self {
                version: program.version(),
            }),
        )
    }
}

/// The status names groups and their sizes, but neither zones nor labels.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoscalerStatus {
    /// `None` when the status is in neither known form, or the autoscaler is still starting.
    pub groups: Option<Vec<StatusGroup>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct StatusGroup {
    pub name: Str,
    #[serde(default)]
    pub health: Sizes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sizes {
    pub cloud_provider_target: usize,
    pub min_size: usize,
    pub max_size: usize,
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
        let status = (metadata.name == names::AUTOSCALER_STATUS).then(|| Self {
            groups: data
                .status
                .as_str()
                .and_then(|text| from_yaml(text).or_else(|| from_text(text))),
        });
        (metadata.meta(), status)
    }
}

/// The form of 1.30 and later.
fn from_yaml(text: &str) -> Option<Vec<StatusGroup>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        autoscaler_status: Option<String>,
        node_groups: Option<Vec<StatusGroup>>,
    }
    let status: Status = serde_saphyr::from_str(text).ok()?;
    status
        .node_groups
        .or_else(|| (status.autoscaler_status? == "Running").then(Vec::new))
}

/// The form up to 1.29: a `Name:` line, then a `Health:` line with the sizes.
fn from_text(text: &str) -> Option<Vec<StatusGroup>> {
    let Some((_, groups)) = text.split_once("NodeGroups:") else {
        return text.contains("Cluster-wide:").then(Vec::new);
    };
    let group = |block: &str| {
        let number = |name: &str| {
            block
                .split_once(name)?
                .1
                .split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let health = Sizes {
            cloud_provider_target: number("cloudProviderTarget=")?,
            min_size: number("minSize=")?,
            max_size: number("maxSize=")?,
        };
        Some(StatusGroup {
            name: block.lines().next()?.trim().into(),
            health,
        })
    };
    groups.split(" Name:").skip(1).map(group).collect()
}

/// An Auto Scaling group of this cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalingGroup {
    pub name: Str,
    /// The EKS managed node group that owns it.
    pub managed_group: Option<Str>,
    pub zones: Zones,
    pub min_size: usize,
    pub max_size: usize,
    pub desired: usize,
    /// From node-template tags and the managed group: all that cluster-autoscaler knows at zero.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub instances: Vec<Str>,
    /// It has a tag by which cluster-autoscaler discovers groups.
    pub is_tagged_for_autoscaler: bool,
}
