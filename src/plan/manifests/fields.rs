//! Which kinds and which fields are known not to bear on nodes or volumes.

use serde_json::{Value, json};

use super::ownership::Tool;
use super::{Document, text_of, type_of};
use crate::api::names;
use crate::snapshot::{self, Controller, Kind, drop_nulls};
use crate::text;
use std::path::PathBuf;

/// The API groups of certificates, secrets, routes, network policies, reports and the sources of
/// Flux. A release that refers to a source is followed by that reference.
const HARMLESS_GROUPS: [&str; 30] = [
    "apiregistration.k8s.io",
    "bitnami.com",
    "cert-manager.io",
    "certificates.k8s.io",
    "cilium.io",
    "containo.us",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "elbv2.k8s.aws",
    "external-secrets.io",
    "externaldns.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "gateway.envoyproxy.io",
    "image.toolkit.fluxcd.io",
    "istio.io",
    "konghq.com",
    "kustomize.config.k8s.io",
    "linkerd.io",
    "metallb.io",
    "networking.k8s.io",
    "notification.toolkit.fluxcd.io",
    "onepassword.com",
    "policy",
    "projectcalico.org",
    "rbac.authorization.k8s.io",
    "secrets-store.csi.x-k8s.io",
    "secrets.hashicorp.com",
    "snapshot.storage.k8s.io",
    "source.toolkit.fluxcd.io",
    "traefik.io",
];

/// Single kinds, with the end of their API group.
const HARMLESS_KINDS: [(&str, &[&str]); 9] = [
    (
        "",
        &[
            "ConfigMap",
            "Endpoints",
            "Event",
            "List",
            "PodTemplate",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
    ),
    (
        "admissionregistration.k8s.io",
        &[
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("argoproj.io", &["AnalysisTemplate", "AppProject"]),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    (
        "grafana.integreatly.org",
        &["GrafanaDashboard", "GrafanaDatasource", "GrafanaFolder"],
    ),
    (
        "kafka.strimzi.io",
        &[
            "KafkaConnector",
            "KafkaRebalance",
            "KafkaTopic",
            "KafkaUser",
        ],
    ),
    ("keda.sh", &["ScaledObject", "TriggerAuthentication"]),
    (
        "monitoring.coreos.com",
        &[
            "AlertmanagerConfig",
            "PodMonitor",
            "Probe",
            "PrometheusRule",
            "ScrapeConfig",
            "ServiceMonitor",
        ],
    ),
    (
        "postgresql.cnpg.io",
        &[
            "Backup",
            "Database",
            "Pooler",
            "Publication",
            "ScheduledBackup",
            "Subscription",
        ],
    ),
];

/// The fields in which a release of Helm, Flux or Argo CD says only when and how it is applied.
const OF_TIMING: [&str; 17] = [
    "dependsOn",
    "driftDetection",
    "healthChecks",
    "healthCheckExprs",
    "ignoreDifferences",
    "info",
    "install",
    "interval",
    "maxHistory",
    "retryInterval",
    "revisionHistoryLimit",
    "rollback",
    "test",
    "timeout",
    "uninstall",
    "upgrade",
    "wait",
];

/// The fields of a pod's spec that bear on where it can run, its containers and volumes aside.
const OF_PLACEMENT: [&str; 12] = [
    "affinity",
    "hostNetwork",
    "nodeName",
    "nodeSelector",
    "overhead",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "tolerations",
    "topologySpreadConstraints",
];

pub fn is_harmless(object: &Value) -> bool {
    let (group, kind) = type_of(object);
    let is_in = |own: &str| {
        group
            .strip_suffix(own)
            .is_some_and(|rest| rest.is_empty() || (rest.ends_with('.') && !own.is_empty()))
    };
    HARMLESS_GROUPS.into_iter().any(is_in)
        || HARMLESS_KINDS
            .iter()
            .any(|(own, kinds)| is_in(own) && kinds.contains(&kind))
}

fn only(object: &Value, names: &[&str]) -> Value {
    names
        .iter()
        .map(|&name| (name, object[name].clone()))
        .collect()
}

/// The part of a workload that says where its pods can run, if it is one.
fn placement(document: &Document) -> Option<Value> {
    let spec = match document.kinds().next()? {
        Kind::CronJob => &document.object["spec"]["jobTemplate"]["spec"],
        Kind::StatefulSet | Kind::Controller | Kind::DaemonSet | Kind::Job => {
            &document.object["spec"]
        }
        _ => return None,
    };
    let pod = &spec["template"]["spec"];
    let each = |name: &str, fields: &[&str]| -> Value {
        let items = pod[name]
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| only(item, fields));
        items
            .filter(|item| fields.iter().any(|&field| !item[field].is_null()))
            .collect()
    };
    let containers = ["containers", "initContainers"]
        .map(|name| each(name, &["ports", "resources", "restartPolicy"]));
    let volumes = each(
        "volumes",
        &["awsElasticBlockStore", "ephemeral", "persistentVolumeClaim"],
    );
    Some(json!([
        only(
            spec,
            &["ordinals", "replicas", "strategy", "volumeClaimTemplates"]
        ),
        only(pod, &OF_PLACEMENT),
        containers,
        volumes
    ]))
}

/// The manifest without what is known not to matter, in a form that is equal for equal ones.
pub(super) fn bearing(document: &Document) -> Value {
    let (object, mut kinds) = (&document.object, document.kinds());
    let is_a_controller = || {
        snapshot::read::<Controller>(object.to_string().as_bytes())
            .is_ok_and(|(_, facts)| facts.is_some())
    };
    let is_read_whole = kinds
        .any(|kind| kind == Kind::DaemonSet || (kind == Kind::Controller && is_a_controller()));
    let of_workload = |placement: Value| {
        let is_ignored = &object["metadata"]["labels"][names::IGNORE];
        json!([
            placement,
            is_ignored,
            object.pointer("/spec/template/metadata/labels")
        ])
    };
    let mut bearing = placement(document)
        .filter(|_| !is_read_whole)
        .map_or_else(|| without_bookkeeping(document), of_workload);
    drop_nulls(&mut bearing);
    bearing.sort_all_objects();
    bearing
}

fn without_bookkeeping(document: &Document) -> Value {
    let (mut rest, is_read) = (document.object.clone(), document.kinds().next().is_some());
    let metadata = is_read.then(|| only(&rest["metadata"], &["annotations", "labels"]));
    json_patch::merge(&mut rest, &json!({"metadata": null, "status": null}));
    let is_a_release = Tool::of(&rest) != Tool::Operator;
    if let Some(Value::Object(spec)) = rest.get_mut("spec").filter(|_| is_a_release) {
        spec.retain(|name, _| !OF_TIMING.contains(&name.as_str()));
    }
    json!([rest, metadata])
}

/// Whether a variable stands where it could hide something. In a class or a node class, the checks
/// of those see to it.
pub(super) fn has_variable(document: &Document) -> bool {
    let is_group = |kind: Kind| {
        [
            Kind::NodePool,
            Kind::Provisioner,
            Kind::MachineDeployment,
            Kind::MachinePool,
        ]
        .contains(&kind)
    };
    let of_group = || {
        document
            .kinds()
            .any(is_group)
            .then(|| document.object["spec"].clone())
    };
    let part = placement(document).or_else(of_group);
    part.is_some_and(|part| text::has_variable(&format!("{} {part}", document.key)))
}

/// The kind and the name of each object that a release takes its chart or its values from.
pub(super) fn references(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    const PLACES: [&str; 5] = [
        "/spec/chartRef",
        "/spec/chart/spec/sourceRef",
        "/spec/sourceRef",
        "/spec/valuesFrom",
        "/spec/postBuild/substituteFrom",
    ];
    let found = PLACES.iter().filter_map(|place| object.pointer(place));
    let all = found.flat_map(|own| {
        own.as_array()
            .map_or(std::slice::from_ref(own), Vec::as_slice)
    });
    all.map(|own| (text_of(own, "/kind"), text_of(own, "/name")))
}

/// The end of the path of each file of values that an Argo CD Application names, from after its
/// last variable.
pub(super) fn value_files(object: &Value) -> Vec<PathBuf> {
    let spec = object
        .pointer("/spec/template/spec")
        .unwrap_or(&object["spec"]);
    let sources = spec["sources"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&spec["source"]]);
    let mut ends = Vec::new();
    for source in sources {
        for name in source["helm"]["valueFiles"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let path = format!("{}/{name}", text_of(source, "/path"));
            let is_plain = |part: &&str| {
                !part.is_empty() && !part.starts_with('.') && !part.contains(['$', '{', '}', '*'])
            };
            let end: Vec<&str> = path.rsplit('/').take_while(is_plain).take(2).collect();
            ends.push(end.into_iter().rev().collect());
        }
    }
    ends
}
