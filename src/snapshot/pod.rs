//! Pods, the most numerous kind: every byte kept here counts 150,000 times.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::object::{OwnerReference, Wire, WireMeta};
use super::placement::Affinity;
use super::{Facts, Kind, Meta, Object, Placement, Resources, Shared, Spread};
use crate::api::{Labels, ObjectRef, Str, Toleration, names};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    Claim(Str),
    /// A generic ephemeral volume, by its claim's name.
    Ephemeral(Str),
    /// An inline `awsElasticBlockStore`, by volume id.
    Inline(Str),
}

impl Mount {
    pub fn claim(&self) -> Option<&Str> {
        match self {
            Self::Claim(name) | Self::Ephemeral(name) => Some(name),
            Self::Inline(_) => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub node: Option<Shared<Str>>,
    pub labels: Shared<Labels>,
    /// Left empty for a pod that has a node and no volume.
    pub placement: Shared<Placement>,
    pub mounts: Box<[Mount]>,
    /// What made the pod, if it has a volume.
    controller: Option<Shared<OwnerReference>>,
    pub requests: Resources,
    /// Set while the pod has no node.
    pub unscheduled: Option<Box<Unscheduled>>,
    /// The phase is Pending, with or without a node. A manifest without a status is not.
    pub is_pending: bool,
    /// It is a DaemonSet's or a static pod, so the next node of its group will have one like it.
    pub is_per_node: bool,
}

#[derive(Debug, PartialEq)]
pub struct Unscheduled {
    /// The scheduler's last word.
    pub message: Option<String>,
    /// Scheduling gates hold the pod back on purpose.
    pub gated: bool,
    /// The hard constraints.
    pub spread: Vec<Spread>,
    pub priority: i64,
}

impl Pod {
    /// The scheduler's side of a pod that is Pending for want of a node.
    pub fn awaiting_node(&self) -> Option<&Unscheduled> {
        self.unscheduled
            .as_deref()
            .filter(|unscheduled| self.is_pending && !unscheduled.gated)
    }
}

impl Object<Pod> {
    /// What a person deploys: the pod's controller, or the pod itself if it has none.
    pub fn workload(&self) -> ObjectRef {
        match &self.controller {
            Some(owner) => ObjectRef {
                kind: owner.kind.clone(),
                namespace: self.namespace().clone(),
                name: owner.name.clone(),
            },
            None => self.meta.reference(Kind::Pod.name()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec<C: Default> {
    node_name: Str,
    pub host_network: bool,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    volumes: Vec<WireVolume>,
    topology_spread_constraints: Vec<Spread>,
    scheduling_gates: Vec<IgnoredAny>,
    pub containers: Vec<C>,
    init_containers: Vec<Container>,
    priority: i64,
    overhead: Resources,
    resources: Requests,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Template<C: Default> {
    pub spec: PodSpec<C>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVolume {
    name: Str,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    aws_elastic_block_store: Option<super::volume::InTreeSource>,
    host_path: Option<HostPath>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostPath {
    path: Str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Str,
}

/// A container, as far as its size goes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    resources: Requests,
    restart_policy: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Resources,
    limits: Resources,
}

impl Requests {
    /// The API server takes a limit for the request where there is none.
    fn amount(&self) -> Resources {
        self.requests.combine(
            &self.limits,
            |request, limit| if request == 0 { limit } else { request },
        )
    }
}

impl<C: Default> PodSpec<C> {
    pub fn take_placement(&mut self) -> Placement {
        let pinned = Some(std::mem::take(&mut self.node_name)).filter(|name| !name.is_empty());
        let (affinity, tolerations) = (
            std::mem::take(&mut self.affinity),
            std::mem::take(&mut self.tolerations),
        );
        Placement::new(&self.node_selector, affinity, tolerations, pinned)
    }

    pub fn host_paths(&self) -> impl Iterator<Item = &str> {
        self.volumes
            .iter()
            .filter_map(|volume| Some(volume.host_path.as_ref()?.path.as_str()))
    }

    /// The volumes that can be disks. `pod` names the pod whose ephemeral claims they are.
    pub fn mounts(&self, pod: Option<&str>) -> Box<[Mount]> {
        let mount = |volume: &WireVolume| match volume {
            WireVolume {
                persistent_volume_claim: Some(source),
                ..
            } => Some(Mount::Claim(source.claim_name.clone())),
            WireVolume {
                aws_elastic_block_store: Some(source),
                ..
            } => Some(Mount::Inline(source.id())),
            WireVolume {
                ephemeral: Some(_),
                name,
                ..
            } => Some(Mount::Ephemeral(format!("{}-{name}", pod?).into())),
            _ => None,
        };
        self.volumes.iter().filter_map(mount).collect()
    }
}

impl PodSpec<Container> {
    /// Sidecars add up with the containers. Other init containers run alone, beside the sidecars
    /// before them.
    fn requests(&self) -> Resources {
        let (mut sidecars, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let running = sidecars.plus(&container.resources.amount());
            peak = peak.combine(&running, u64::max);
            if container.restart_policy == "Always" {
                sidecars = running;
            }
        }
        let running = self.containers.iter().fold(sidecars, |sum, container| {
            sum.plus(&container.resources.amount())
        });
        running
            .combine(&peak, u64::max)
            .combine(&self.resources.requests, u64::max)
            .plus(&self.overhead)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: Str,
    conditions: Vec<PodCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodCondition {
    #[serde(rename = "type")]
    name: Str,
    message: Option<String>,
}

/// A Deployment names each of its ReplicaSets after itself and the hash of the pod template.
fn workload_of(pod: &WireMeta) -> Option<OwnerReference> {
    let mut owner = pod.controller()?.clone();
    let hash = pod
        .labels
        .get(names::POD_TEMPLATE_HASH)
        .filter(|_| owner.kind == "ReplicaSet");
    if let Some(name) =
        hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'))
    {
        (owner.name, owner.kind) = (name.into(), "Deployment".into());
    }
    Some(owner)
}

impl Facts for Pod {
    type Wire = Wire<PodSpec<Container>, PodStatus>;

    fn from_wire(
        Wire {
            metadata,
            mut spec,
            status,
        }: Self::Wire,
    ) -> (Meta, Option<Self>) {
        let meta = metadata.meta();
        if matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return (meta, None);
        }
        let node = Some(std::mem::take(&mut spec.node_name)).filter(|name| !name.is_empty());
        let mounts = spec.mounts(Some(&meta.key.name));
        let placement = if node.is_some() && mounts.is_empty() {
            Placement::default()
        } else {
            spec.take_placement()
        };
        let shared_labels = metadata
            .labels
            .iter()
            .filter(|(key, _)| !names::PER_POD_LABELS.contains(&key.as_str()));
        let pod = Self {
            requests: spec.requests(),
            unscheduled: node.is_none().then(|| {
                Box::new(Unscheduled {
                    message: status
                        .conditions
                        .into_iter()
                        .find(|c| c.name == "PodScheduled")
                        .and_then(|c| c.message),
                    gated: !spec.scheduling_gates.is_empty(),
                    priority: spec.priority,
                    spread: spec
                        .topology_spread_constraints
                        .into_iter()
                        .filter(Spread::is_hard)
                        .collect(),
                })
            }),
            node: node.map(Shared::new),
            labels: Shared::new(shared_labels.cloned().collect()),
            placement: placement.into(),
            controller: workload_of(&metadata)
                .filter(|_| !mounts.is_empty())
                .map(Shared::new),
            mounts,
            is_pending: status.phase == "Pending",
            is_per_node: metadata
                .controller()
                .is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node")),
        };
        (meta, Some(pod))
    }
}
