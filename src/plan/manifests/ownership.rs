//! What a resource that is not read may own: by owner references, by the labels of the tools, or
//! else by its namespace. It matters only if that has a volume, or is a pool or the driver.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde_json::Value;

use super::{Foreign, text_of, type_of};
use crate::api::{ObjectRef, names};
use crate::aws::Driver;
use crate::consumers::{ConsumerIndex, IndexedConsumer};
use crate::groups::Fleet;
use crate::plan::subnets;
use crate::plan::unjudged::{Scope, Unjudged};
use crate::snapshot::{GroupId, Kind, Meta, OwnerReference, Owners, PoolKind, Workloads};
use crate::text::{self, Str};

/// The API groups whose objects describe nodes, or change pods as they are admitted.
const OF_NODES: [&str; 11] = [
    "cluster.x-k8s.io",
    "eks.amazonaws.com",
    "eks.aws.upbound.io",
    "eks.aws.crossplane.io",
    "eks.services.k8s.aws",
    "eksctl.io",
    "karpenter.k8s.aws",
    "karpenter.sh",
    "kops.k8s.io",
    "node.k8s.io",
    "scheduling.k8s.io",
];
const MUTATING: [&str; 3] = [
    "admissionregistration.k8s.io",
    "kyverno.io",
    "mutations.gatekeeper.sh",
];
/// They bear on every pod of their namespace.
const OF_NAMESPACES: [&str; 3] = ["LimitRange", "ResourceQuota", "VerticalPodAutoscaler"];
/// Words by which a release is known to be the driver's or an autoscaler's.
pub const OF_CONTROLLERS: [&str; 5] = [
    "ebs-csi",
    "ebs_csi",
    "karpenter",
    "nodepool",
    "cluster-autoscaler",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tool {
    Helm,
    Flux,
    Argo,
    /// Any other resource, whose operator may make workloads.
    Operator,
}

impl Tool {
    pub fn of(object: &Value) -> Self {
        match type_of(object) {
            (_, "HelmRelease" | "HelmChart") => Self::Helm,
            ("kustomize.toolkit.fluxcd.io", _) => Self::Flux,
            ("argoproj.io", "Application" | "ApplicationSet") => Self::Argo,
            _ => Self::Operator,
        }
    }

    /// The name that this tool has written on an object.
    fn mark(self, owners: &Owners) -> Option<&str> {
        let get = |key: &str| owners.marks.get(key).map(Str::as_str);
        match self {
            Self::Helm => get(names::FLUX_RELEASE).or(get(names::HELM_RELEASE)),
            Self::Flux => get(names::FLUX_KUSTOMIZATION),
            // The id starts with the Application's name, after its namespace if it has one.
            Self::Argo => get(names::ARGO_TRACKING_ID)
                .or(get(names::ARGO_INSTANCE))?
                .split(':')
                .next()?
                .rsplit('_')
                .next(),
            Self::Operator => None,
        }
    }
}

pub(super) struct Holding<'a> {
    pub object: ObjectRef,
    pub owners: Owners,
    /// Empty unless it is a workload or a claim.
    pub consumers: Vec<&'a IndexedConsumer>,
}

pub(super) struct Holdings<'a> {
    /// The workloads with disks, and the claims that have no workload.
    by_namespace: BTreeMap<Str, Vec<Holding<'a>>>,
    /// The pools, their node classes, the driver and the autoscalers.
    of_cluster: Vec<Holding<'a>>,
}

impl<'a> Holdings<'a> {
    pub fn new(fleet: &Fleet, workloads: &Workloads, consumers: &'a ConsumerIndex) -> Self {
        let mut by_workload: BTreeMap<ObjectRef, Vec<&IndexedConsumer>> = BTreeMap::new();
        for consumer in &consumers.all {
            by_workload
                .entry(consumer.workload_or_claim())
                .or_default()
                .push(consumer);
        }
        let templates: HashMap<ObjectRef, &Owners> = workloads
            .templates()
            .map(|(kind, meta, own)| (meta.reference(kind.name()), &own.owners))
            .collect();
        let mut by_namespace: BTreeMap<Str, Vec<Holding<'a>>> = BTreeMap::new();
        for (object, consumers) in by_workload {
            let of_pod = || {
                let claim = workloads
                    .claims
                    .at(&consumers[0].disks[0].claim)
                    .and_then(|claim| claim.owner.as_deref());
                let controller = OwnerReference::to(&object);
                let is_bare = [Kind::Pod, Kind::Claim]
                    .iter()
                    .any(|kind| kind.name() == object.kind);
                Owners::new(
                    if is_bare { claim } else { Some(&controller) },
                    consumers[0].terms.labels.iter(),
                )
            };
            let owners = templates
                .get(&object)
                .map_or_else(of_pod, |&own| own.clone());
            by_namespace
                .entry(object.namespace.clone())
                .or_default()
                .push(Holding {
                    object,
                    owners,
                    consumers,
                });
        }
        Self {
            by_namespace,
            of_cluster: of_cluster(fleet),
        }
    }

    pub fn within(&self, namespace: &str) -> &[Holding<'a>] {
        self.by_namespace.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// Names those that a resource without a namespace may be meant for.
    pub fn elsewhere(
        &self,
        is_meant: impl Fn(&Holding<'a>) -> bool,
        foreign: &Foreign,
    ) -> Option<Unjudged> {
        let meant = self
            .by_namespace
            .values()
            .flatten()
            .filter(|own| is_meant(own));
        let meant: BTreeSet<ObjectRef> = meant.map(|own| own.object.clone()).collect();
        let reason = format!(
            "{} names no namespace, and may be for {}. Pass -n, or render the manifests first.",
            foreign.title,
            text::list(&meant)
        );
        (!meant.is_empty()).then(|| Unjudged::new(reason, Scope::Workloads(meant)))
    }

    /// `None` if it is harmless.
    pub fn bearing_of(&self, foreign: &Foreign) -> Option<Unjudged> {
        let (title, owner) = (&foreign.title, Owner::new(foreign));
        let what = if foreign.new.is_null() {
            "is deleted"
        } else {
            "may change"
        };
        if let Some(scope) = scope_by_kind(foreign) {
            return Some(Unjudged::new(
                format!("{title} {what}, and its kind is not judged."),
                scope,
            ));
        }
        let near: Vec<&Holding<'a>> = match owner.namespace {
            Some(namespace) => self.within(namespace).iter().collect(),
            None => self.by_namespace.values().flatten().collect(),
        };
        let owned: Vec<&Holding<'a>> = self
            .of_cluster
            .iter()
            .chain(near)
            .filter(|own| owner.may_own(own))
            .collect();
        let pool = |own: &&Holding<'a>| {
            let mut kinds = [PoolKind::NodePool, PoolKind::Provisioner].into_iter();
            kinds
                .find(|kind| kind.kind().name() == own.object.kind)
                .map(|kind| GroupId::of_pool(kind, &own.object.name))
        };
        let scope = match owned.iter().map(pool).collect() {
            _ if owned.is_empty() => return None,
            Some(pools) => Scope::Groups(pools),
            None if owned[0].consumers.is_empty() => Scope::All,
            None => Scope::Workloads(owned.iter().map(|own| own.object.clone()).collect()),
        };
        let advice = if owner.tool == Tool::Operator || foreign.new.is_null() {
            ""
        } else {
            " To have it judged, pass the manifests that it renders."
        };
        let owned = text::list(owned.iter().map(|own| &own.object));
        Some(Unjudged::new(
            format!("{title} {what}, which is not judged. It may own {owned}.{advice}"),
            scope,
        ))
    }
}

fn of_cluster<'a>(fleet: &Fleet) -> Vec<Holding<'a>> {
    let holding = |kind: Kind, meta: &Meta, owners: &Owners| Holding {
        object: meta.reference(kind.name()),
        owners: owners.clone(),
        consumers: Vec::new(),
    };
    let plugins = fleet.daemon_sets.iter().filter(|own| own.plugin.is_some());
    let mut all: Vec<_> = (fleet
        .pools()
        .map(|own| holding(own.kind.kind(), &own.meta, &own.owners)))
    .chain(subnets::node_classes(fleet).map(|own| holding(Kind::NodeClass, &own.meta, &own.owners)))
    .chain(plugins.map(|own| holding(Kind::DaemonSet, &own.meta, &own.owners)))
    .chain(
        fleet
            .controllers
            .iter()
            .map(|own| holding(Kind::Controller, &own.meta, &own.owners)),
    )
    .collect();
    all.sort_by(|a, b| a.object.cmp(&b.object));
    all
}

/// For the kinds that bear on pods which they do not own.
fn scope_by_kind(foreign: &Foreign) -> Option<Scope> {
    let object = foreign.any();
    let ((group, kind), text) = (type_of(object), object.to_string());
    let is_in = |groups: &[&str], group: &str| groups.iter().any(|own| group.ends_with(own));
    let is_new = foreign.old.as_ref().is_some_and(Value::is_null);
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let bears_on_all = match kind {
        "PriorityClass" | "RuntimeClass" => !is_new,
        "CSIDriver" => Driver::named(text_of(object, "/metadata/name")).is_some(),
        "CustomResourceDefinition" => {
            foreign.new.is_null() && is_in(&OF_NODES, text_of(object, "/spec/group"))
        }
        _ => {
            is_in(&OF_NODES, group)
                || (is_in(&MUTATING, group)
                    && mentions(&[
                        "nodeSelector",
                        "ffinity",
                        "olerations",
                        "requests",
                        "\"pods\"",
                    ]))
        }
    };
    let namespace = || {
        foreign
            .namespace
            .clone()
            .map_or(Scope::All, Scope::Namespace)
    };
    bears_on_all
        .then_some(Scope::All)
        .or_else(|| OF_NAMESPACES.contains(&kind).then(namespace))
}

/// A resource, as the objects that it makes would show it.
struct Owner<'f> {
    tool: Tool,
    kind: &'f str,
    /// Its own, and that of its release.
    names: Vec<String>,
    /// Where its workloads are, if it says so.
    namespace: Option<&'f str>,
    /// It may set values for other releases too.
    is_broad: bool,
    /// All of it, in lower case.
    text: String,
}

impl<'f> Owner<'f> {
    fn new(foreign: &'f Foreign) -> Self {
        let object = foreign.any();
        let given = |pointer: &str| {
            Some(text_of(object, pointer))
                .filter(|own| !own.is_empty() && !own.contains(['$', '{']))
        };
        let (tool, name, target) = (
            Tool::of(object),
            text_of(object, "/metadata/name"),
            given("/spec/targetNamespace"),
        );
        let own = foreign
            .namespace
            .as_deref()
            .filter(|own| !text::has_variable(own));
        let (release, namespace) = match tool {
            Tool::Helm => (
                given("/spec/releaseName")
                    .map(str::to_owned)
                    .or(target.map(|own| format!("{own}-{name}"))),
                target.or(own),
            ),
            Tool::Argo => (
                given("/spec/source/helm/releaseName").map(str::to_owned),
                given("/spec/destination/namespace")
                    .or(given("/spec/template/spec/destination/namespace")),
            ),
            Tool::Flux => (None, target),
            Tool::Operator => (None, own.or(Some(&foreign.default_namespace))),
        };
        let differs = |pointer: &str| {
            foreign.old.as_ref().is_some_and(|old| {
                !old.is_null() && old.pointer(pointer) != foreign.new.pointer(pointer)
            })
        };
        let kind = type_of(object).1;
        Self {
            is_broad: kind == "ApplicationSet"
                || (tool == Tool::Flux
                    && ["/spec/patches", "/spec/postBuild"]
                        .into_iter()
                        .any(differs)),
            names: release.into_iter().chain([name.to_owned()]).collect(),
            text: object.to_string().to_lowercase(),
            tool,
            kind,
            namespace,
        }
    }

    fn may_own(
        &self,
        Holding {
            object,
            owners,
            consumers,
        }: &Holding<'_>,
    ) -> bool {
        let is_named = |name: &str| self.names.iter().any(|own| own == name);
        let is_named_after = |name: &str| self.names.iter().any(|own| name.contains(own.as_str()));
        let is_related = |name: &str| self.text.contains(name) || is_named_after(name);
        let (controller, instance) = (
            owners.controller.as_ref(),
            owners.marks.get(names::APP_INSTANCE),
        );
        if let Some(controller) = controller.filter(|own| own.kind == self.kind) {
            return is_named(&controller.name);
        }
        if let Some(mark) = self
            .tool
            .mark(owners)
            .filter(|_| self.kind != "ApplicationSet")
        {
            return is_named(mark);
        }
        if self.tool != Tool::Operator && instance.is_some_and(|own| is_named(own)) {
            return true;
        }
        // What an operator makes has labels of that operator's choosing.
        let marks = [Tool::Helm, Tool::Flux, Tool::Argo]
            .into_iter()
            .find_map(|tool| tool.mark(owners));
        let is_an_add_on = owners
            .marks
            .get(names::MANAGED_BY)
            .is_some_and(|own| own.eq_ignore_ascii_case("eks"));
        match marks
            .or(instance.map(Str::as_str))
            .filter(|_| controller.is_none())
        {
            _ if is_an_add_on => false,
            // Flux and Argo CD may apply the release that made it.
            Some(other) => {
                matches!(self.tool, Tool::Flux | Tool::Argo) && (self.is_broad || is_related(other))
            }
            None if consumers.is_empty() => {
                let is_there =
                    self.tool != Tool::Operator && self.namespace == Some(&object.namespace);
                is_there
                    || OF_CONTROLLERS.iter().any(|word| {
                        self.names.iter().any(|own| own.contains(word))
                            || self.text.contains(&format!("\"chart\":\"{word}"))
                            || self.text.contains("aws-ebs-csi-driver")
                    })
            }
            // A claim can be stranded only by a workload that is started over it.
            None if object.kind == Kind::Claim.name() => is_related(&object.name),
            None => {
                self.namespace.is_some() || self.tool != Tool::Helm || is_named_after(&object.name)
            }
        }
    }
}
