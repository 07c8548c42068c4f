//! Karpenter's NodePools, and the Provisioners that came before them.

use serde::Deserialize;

use super::launch::{LaunchSpec, NodeClassRef, WireLaunchSpec};
use crate::api::{Labels, Requirement, Str, Taint, names};
use crate::snapshot::object::MutableMeta;
use crate::snapshot::quantity::Quantity;
use crate::snapshot::{Facts, Kind, Meta};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum PoolKind {
    NodePool,
    Provisioner,
}

impl PoolKind {
    pub fn kind(self) -> Kind {
        match self {
            Self::NodePool => Kind::NodePool,
            Self::Provisioner => Kind::Provisioner,
        }
    }

    /// The label that names the pool on its nodes.
    pub fn label(self) -> &'static str {
        match self {
            Self::NodePool => names::NODE_POOL,
            Self::Provisioner => names::PROVISIONER,
        }
    }

    /// The way to the object that holds `taints` and `startupTaints`.
    pub fn template_path(self) -> &'static [&'static str] {
        match self {
            Self::NodePool => &["spec", "template", "spec"],
            Self::Provisioner => &["spec"],
        }
    }

    /// The resource's name for kubectl. Other projects have a NodePool too.
    pub fn resource(self) -> &'static str {
        match self {
            Self::NodePool => "nodepools.karpenter.sh",
            Self::Provisioner => "provisioners.karpenter.sh",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub kind: PoolKind,
    pub labels: Labels,
    /// Only those that a snapshot keeps. `None` when the object has no such map.
    pub annotations: Option<Labels>,
    pub managers: Vec<Str>,
    /// Whether the object that holds the taints exists.
    pub has_template: bool,
    pub template: LaunchSpec,
    pub limited_to_zero: bool,
    /// Why it launches nothing for now.
    pub stalled: Option<&'static str>,
    /// Set on a static pool, which launches nothing for a pod.
    pub replicas: Option<i64>,
    /// What the pool's own status says. It needs no cache, so it covers the moment before a watch
    /// event.
    pub reports_nodes: bool,
}

impl Pool {
    pub fn annotation(&self, key: &str) -> Option<&Str> {
        self.annotations.as_ref()?.get(key)
    }

    pub fn allows_replacement(&self) -> bool {
        self.annotation(names::ALLOW_NODE_REPLACEMENT)
            .is_some_and(|value| value == "true")
    }

    /// The startup taints that the marker names and the pool has.
    pub fn injected(&self) -> impl Iterator<Item = &Taint> {
        let marker = self
            .annotation(names::INJECTED_TAINTS)
            .map_or("", Str::as_str);
        self.template
            .startup_taints()
            .iter()
            .filter(move |taint| taint.is_listed_in(marker))
    }
}

#[derive(Deserialize)]
pub struct WirePool {
    #[serde(default, rename = "apiVersion")]
    api_version: Str,
    kind: PoolKind,
    metadata: MutableMeta,
    spec: Option<PoolSpec>,
    #[serde(default)]
    status: PoolStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolSpec {
    template: Template,
    limits: Amounts,
    replicas: Option<i64>,
    // A Provisioner keeps here what a NodePool keeps in its template.
    labels: Labels,
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
    startup_taints: Option<Vec<Taint>>,
    provider_ref: NodeClassRef,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
    spec: Option<WireLaunchSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: Labels,
}

impl PoolSpec {
    fn into_template(self, kind: PoolKind) -> Template {
        match kind {
            PoolKind::NodePool => self.template,
            PoolKind::Provisioner => Template {
                metadata: TemplateMeta {
                    labels: self.labels,
                },
                spec: Some(WireLaunchSpec {
                    requirements: self.requirements,
                    taints: self.taints,
                    startup_taints: self.startup_taints,
                    node_class_ref: self.provider_ref,
                }),
            },
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Amounts {
    cpu: Option<Quantity>,
    nodes: Option<Quantity>,
    resources: Option<Box<Amounts>>,
    conditions: Vec<PoolCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoolCondition {
    #[serde(rename = "type")]
    name: Str,
    status: Str,
}

type PoolStatus = Amounts;

impl Amounts {
    fn cpu_and_nodes(&self) -> [Option<Quantity>; 2] {
        self.resources
            .as_ref()
            .map_or([self.cpu, self.nodes], |inner| inner.cpu_and_nodes())
    }

    fn any(&self, test: fn(Quantity) -> bool) -> bool {
        self.cpu_and_nodes().into_iter().flatten().any(test)
    }
}

impl Facts for Pool {
    type Wire = WirePool;

    fn from_wire(
        WirePool {
            api_version,
            kind,
            metadata,
            spec,
            status,
        }: WirePool,
    ) -> (Meta, Option<Self>) {
        let limited_to_zero = spec
            .as_ref()
            .is_some_and(|spec| spec.limits.any(Quantity::is_zero));
        let limits = spec
            .as_ref()
            .map(|spec| spec.limits.cpu_and_nodes())
            .unwrap_or_default();
        let is_full = limits
            .iter()
            .zip(status.cpu_and_nodes())
            .any(|(limit, used)| limit.is_some() && used >= *limit);
        let is_unready = status
            .conditions
            .iter()
            .any(|condition| condition.name == "Ready" && condition.status == "False");
        let stalled = is_unready
            .then_some("the pool is not Ready")
            .or(is_full.then_some("the pool has used up its limits"));
        let replicas = spec.as_ref().and_then(|spec| spec.replicas);
        let template = spec
            .map(|spec| spec.into_template(kind))
            .unwrap_or_default();
        let has_template = template.spec.is_some();
        let launch = template.spec.unwrap_or_default();
        // Without a whole reference it is a patch of some pool, as in a Kustomize overlay.
        let is_fragment =
            kind == PoolKind::NodePool && !launch.node_class_ref.is_whole(&api_version);
        let mut template = launch.with_labels(template.metadata.labels);
        template.driver.take_if(|_| is_fragment);
        let pool = Self {
            kind,
            labels: metadata.labels.clone(),
            annotations: metadata.kept_annotations(),
            managers: metadata.managers(),
            has_template,
            template,
            stalled,
            limited_to_zero,
            replicas,
            reports_nodes: status.any(|amount| !amount.is_zero()),
        };
        (metadata.meta(), Some(pool))
    }
}
