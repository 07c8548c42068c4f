//! Cluster API's MachineDeployments and MachinePools.

use serde::Deserialize;

use crate::api::names;
use crate::aws::{Zone, Zones};
use crate::k8s::{Labels, Taint};
use crate::snapshot::object::Wire;
use crate::snapshot::{Facts, Meta, Resources};
use crate::text::Str;

#[derive(Clone, Debug, PartialEq)]
pub struct MachineGroup {
    pub cluster: Str,
    pub zones: Zones,
    pub replicas: Option<usize>,
    /// The least and greatest size, if cluster-autoscaler scales the group.
    pub bounds: Option<(usize, usize)>,
    /// The labels that cluster-autoscaler knows at zero.
    pub labels: Labels,
    /// Those, and the ones that Cluster API copies from the machine template to the node.
    pub node_labels: Labels,
    pub taints: Vec<Taint>,
    /// Those of the labels and taints that are in the machine template.
    pub stamp: (Labels, Vec<Taint>),
    /// The size of a node, as far as the annotations give it.
    pub resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineGroupSpec {
    cluster_name: Str,
    replicas: Option<usize>,
    failure_domains: Zones,
    template: MachineTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineTemplate {
    metadata: MachineMeta,
    spec: MachineSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineMeta {
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    failure_domain: Option<Zone>,
    taints: Vec<Taint>,
}

fn declared_resources(annotations: &Labels) -> Resources {
    let value = |name: &str| {
        let key = format!("{}{name}", names::CAPI_CAPACITY_PREFIX);
        annotations.get(&key).map_or("", Str::as_str)
    };
    Resources::parse([
        (names::CPU, value("cpu")),
        (names::MEMORY, value("memory")),
        (names::EPHEMERAL_STORAGE, value("ephemeral-disk")),
        (value("gpu-type"), value("gpu-count")),
    ])
}

impl Facts for MachineGroup {
    type Wire = Wire<MachineGroupSpec>;

    fn from_wire(Wire { metadata, spec, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let annotation = |key| metadata.annotations.0.get(key).map_or("", Str::as_str);
        let is_synced = |key: &str| {
            let domain = key.split('/').next().unwrap_or_default();
            names::CAPI_SYNCED_DOMAINS
                .iter()
                .any(|synced| domain.ends_with(synced))
        };
        let labels = spec.template.metadata.labels.iter();
        let synced: Labels = labels.filter(|(key, _)| is_synced(key)).cloned().collect();
        let declared: Labels = annotation(names::CAPI_LABELS)
            .split(',')
            .filter_map(|pair| pair.trim().split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let mut taints: Vec<Taint> = annotation(names::CAPI_TAINTS)
            .split(',')
            .filter_map(Taint::parse)
            .collect();
        for taint in &spec.template.spec.taints {
            if taints.iter().all(|annotated| annotated.id() != taint.id()) {
                taints.push(taint.clone());
            }
        }
        let failure_domains = spec.failure_domains.into_iter();
        let zones = failure_domains.chain(spec.template.spec.failure_domain);
        let group = Self {
            cluster: spec.cluster_name,
            zones: zones.filter(|zone| !zone.0.is_empty()).collect(),
            replicas: spec.replicas,
            bounds: annotation(names::CAPI_MIN_SIZE)
                .parse()
                .ok()
                .zip(annotation(names::CAPI_MAX_SIZE).parse().ok()),
            node_labels: synced.iter().chain(declared.iter()).cloned().collect(),
            stamp: (synced, spec.template.spec.taints),
            labels: declared,
            taints,
            resources: declared_resources(&metadata.annotations.0),
        };
        (metadata.meta(), Some(group))
    }

    /// A manifest leaves `replicas` out where an autoscaler sets it.
    fn inherit(&mut self, stored: Self) {
        self.replicas = self.replicas.or(stored.replicas);
    }
}
