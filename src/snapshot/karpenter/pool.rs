//! Karpenter's pools, node classes and node claims, in every API version.

use serde::Deserialize;
use serde_json::{Value, json};

use super::object::{MutableMeta, Wire};
use super::quantity::Quantity;
use super::{Facts, Kind, Meta};
use crate::api::{Labels, Requirement, Str, Taint, Zone, names, parse_duration};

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
    pub node_labels: Labels,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Option<Vec<Taint>>,
    pub node_class: Str,
    /// False for EKS Auto Mode and other clouds.
    pub is_aws: bool,
    pub limited_to_zero: bool,
    /// Why it launches nothing for now.
    pub stalled: Option<&'static str>,
    /// Set on a static pool, which launches nothing for a pod.
    pub replicas: Option<i64>,
    /// What the pool's own status says. It needs no cache, so it covers the moment before a watch event.
    pub reports_nodes: bool,
    /// The fields other than taints that every Karpenter version hashes, in one spelling.
    pub hashed: Value,
}

impl Pool {
    pub fn annotation(&self, key: &str) -> Option<&Str> {
        self.annotations.as_ref()?.get(key)
    }

    pub fn startup_taints(&self) -> &[Taint] {
        self.startup_taints.as_deref().unwrap_or_default()
    }

    pub fn has_startup_taint(&self, key: &str) -> bool {
        self.startup_taints().iter().any(|taint| taint.key == key)
    }

    pub fn has_lasting_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn allows_replacement(&self) -> bool {
        self.annotation(names::ALLOW_NODE_REPLACEMENT).is_some_and(|value| value == "true")
    }

    /// The startup taints that the marker names and the pool has.
    pub fn injected(&self) -> impl Iterator<Item = &Taint> {
        let marker = self.annotation(names::INJECTED_TAINTS).map_or("", Str::as_str);
        self.startup_taints().iter().filter(move |taint| marker.split(',').any(|id| id == taint.id()))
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

/// A Provisioner keeps in its spec what a NodePool keeps in its template, so one type reads both.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolSpec {
    template: Option<Box<Template>>,
    limits: Amounts,
    replicas: Option<i64>,
    labels: Labels,
    annotations: Labels,
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
    startup_taints: Option<Vec<Taint>>,
    #[serde(alias = "providerRef")]
    node_class_ref: NodeClassRef,
    #[serde(alias = "kubeletConfiguration")]
    kubelet: Value,
    expire_after: Option<Str>,
    termination_grace_period: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
    spec: Option<PoolSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: Labels,
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeClassRef {
    group: Str,
    api_version: Str,
    kind: Str,
    name: Str,
}

impl NodeClassRef {
    fn is_aws(&self) -> bool {
        let group =
            if self.group.is_empty() { self.api_version.split('/').next() } else { Some(&*self.group) };
        match group.unwrap_or_default() {
            // Before v1 a reference may be a bare name.
            "" => ["", Kind::NodeClass.name(), Kind::NodeTemplate.name()].contains(&self.kind.as_str()),
            group => group == names::AWS_NODE_CLASS_GROUP,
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
        self.resources.as_ref().map_or([self.cpu, self.nodes], |inner| inner.cpu_and_nodes())
    }

    fn any(&self, test: fn(Quantity) -> bool) -> bool {
        self.cpu.is_some_and(test)
            || self.nodes.is_some_and(test)
            || self.resources.as_ref().is_some_and(|r| r.any(test))
    }
}

impl Facts for Pool {
    type Wire = WirePool;

    fn cut(WirePool { api_version, kind, metadata, spec, status }: WirePool) -> (Meta, Option<Self>) {
        let limited_to_zero = spec.as_ref().is_some_and(|spec| spec.limits.any(Quantity::is_zero));
        let limits = spec.as_ref().map(|spec| spec.limits.cpu_and_nodes()).unwrap_or_default();
        let is_full =
            limits.iter().zip(status.cpu_and_nodes()).any(|(limit, used)| limit.is_some() && used >= *limit);
        let is_unready = status
            .conditions
            .iter()
            .any(|condition| condition.name == "Ready" && condition.status == "False");
        let stalled = is_unready
            .then_some("the pool is not Ready")
            .or(is_full.then_some("the pool has used up its limits"));
        let replicas = spec.as_ref().and_then(|spec| spec.replicas);
        let (node_meta, node) = match (kind, spec) {
            (PoolKind::Provisioner, Some(spec)) => (
                TemplateMeta { labels: spec.labels.clone(), annotations: spec.annotations.clone() },
                Some(spec),
            ),
            (_, spec) => {
                spec.and_then(|spec| spec.template).map(|t| (t.metadata, t.spec)).unwrap_or_default()
            }
        };
        let has_template = node.is_some();
        let mut node = node.unwrap_or_default();
        // Karpenter has not always hashed these.
        if let Some(kubelet) = node.kubelet.as_object_mut() {
            kubelet.retain(|key, _| !["kubeReserved", "systemReserved"].contains(&key.as_str()));
        }
        let NodeClassRef { group, kind: class_kind, name, .. } = &node.node_class_ref;
        // The API server requires these, so without them it is a patch of some pool, as in a Kustomize overlay.
        let is_fragment = kind == PoolKind::NodePool
            && (name.is_empty()
                || (api_version.ends_with("/v1") && group.is_empty() && class_kind.is_empty()));
        let map = |labels: &Labels| labels.iter().map(|(k, v)| (k.to_string(), json!(v))).collect::<Value>();
        let hashed = json!({
            "labels": map(&node_meta.labels),
            "annotations": map(&node_meta.annotations),
            "nodeClass": (kind == PoolKind::NodePool).then_some(&node.node_class_ref.name),
            "kubelet": node.kubelet,
            "expireAfter": node.expire_after.as_deref().unwrap_or("720h").replace("Never", ""),
            "terminationGracePeriod": node.termination_grace_period,
        });
        let kept =
            |all: &Labels| all.iter().filter(|(key, _)| names::is_kept_annotation(key)).cloned().collect();
        let pool = Self {
            kind,
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.as_ref().map(kept),
            managers: metadata.managers(),
            has_template,
            node_labels: node_meta.labels,
            requirements: node.requirements,
            taints: node.taints,
            startup_taints: node.startup_taints,
            is_aws: !is_fragment && node.node_class_ref.is_aws(),
            stalled,
            node_class: node.node_class_ref.name,
            limited_to_zero,
            replicas,
            reports_nodes: status.any(|amount| !amount.is_zero()),
            hashed: one_spelling(hashed),
        };
        (metadata.meta(), Some(pool))
    }
}

/// Removes the differences that may leave Karpenter's hash as it is: list order, empty values, and the
/// spelling of a duration or quantity. Taking a real change for none only delays a taint; the reverse would
/// replace nodes.
fn one_spelling(value: Value) -> Value {
    let value = match value {
        Value::Object(map) => map
            .into_iter()
            .map(|(key, value)| (key, one_spelling(value)))
            .filter(|(_, v)| !v.is_null())
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> =
                items.into_iter().map(one_spelling).filter(|item| !item.is_null()).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            Value::Array(items)
        }
        Value::String(text) => match (parse_duration(&text), Quantity::parse(&text)) {
            (Some(duration), _) => json!(duration.as_secs_f64()),
            (None, Some(quantity)) => json!(quantity.value()),
            (None, None) => Value::String(text),
        },
        Value::Number(number) => json!(number.as_f64()),
        other => other,
    };
    let is_empty = [json!({}), json!([]), json!(""), json!(0.0), json!(false)].contains(&value);
    if is_empty { Value::Null } else { value }
}

/// An EC2NodeClass or AWSNodeTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeClass {
    pub subnets: Vec<Subnet>,
    pub is_windows: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Subnet {
    pub zone: Zone,
    #[serde(rename = "zoneID")]
    pub zone_id: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClassSpec {
    ami_family: Str,
    ami_selector_terms: Vec<AmiTerm>,
}

#[derive(Deserialize)]
struct AmiTerm {
    #[serde(default)]
    alias: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeClassStatus {
    subnets: Vec<Subnet>,
}

impl Facts for NodeClass {
    type Wire = Wire<NodeClassSpec, NodeClassStatus>;

    fn cut(Wire { metadata, spec, status }: Self::Wire) -> (Meta, Option<Self>) {
        let is_windows = spec.ami_family.starts_with("Windows")
            || spec.ami_selector_terms.iter().any(|term| term.alias.starts_with("windows"));
        (metadata.meta(), Some(Self { subnets: status.subnets, is_windows }))
    }
}

/// A NodeClaim, or the Machine that came before it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeClaim {
    pub pool: Str,
}

impl Facts for NodeClaim {
    type Wire = Wire<serde::de::IgnoredAny>;

    fn cut(Wire { metadata, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let pool = metadata.labels.get(names::NODE_POOL).or_else(|| metadata.labels.get(names::PROVISIONER));
        (metadata.meta(), pool.map(|pool| Self { pool: pool.clone() }))
    }
}
