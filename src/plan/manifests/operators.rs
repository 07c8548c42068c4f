//! Where the Prometheus operator, CloudNativePG, Strimzi and ECK keep a pod's placement and size.

use serde_json::{Value, json};

use super::edit::edited;
use super::ownership::{Holding, Holdings};
use super::{Foreign, text_of, type_of};
use crate::api::{ObjectRef, names};
use crate::plan::rollout::{Rollout, Template};
use crate::plan::unjudged::{Scope, Unjudged};
use crate::snapshot::{Kind, Pod, PodTemplate, Workloads, drop_nulls};
use crate::text;

/// The fields that bear on a pod and are not read, in the part of a resource that describes it.
const UNREAD: [&str; 8] = [
    "containers",
    "hostNetwork",
    "initContainers",
    "plugins",
    "rack",
    "schedulerName",
    "shards",
    "zoneAwareness",
];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The part of a resource that describes one set of pods.
struct Part<'v> {
    /// The name of the workload that the operator makes for it.
    workload: String,
    /// Its fields, among which are those that are not read.
    fields: &'v Value,
    /// The spec of a pod, as far as the resource gives one.
    pod: Value,
    replicas: &'v Value,
    has_storage: bool,
    /// What it leaves out may come from another resource.
    may_inherit: bool,
}

fn with_resources(pod: &Value, resources: &Value) -> Value {
    let names = [
        "nodeSelector",
        "affinity",
        "tolerations",
        "topologySpreadConstraints",
    ];
    let fields = names.into_iter().map(|name| (name, pod[name].clone()));
    fields
        .chain([("containers", json!([{"resources": resources}]))])
        .collect()
}

/// `None` for a resource of any other kind.
fn parts(resource: &Value) -> Option<Vec<Part<'_>>> {
    let (spec, name) = (&resource["spec"], text_of(resource, "/metadata/name"));
    let prometheus = |prefix: &str| Part {
        workload: format!("{prefix}-{name}"),
        pod: with_resources(spec, &spec["resources"]),
        has_storage: !spec["storage"]["volumeClaimTemplate"].is_null(),
        fields: spec,
        replicas: &spec["replicas"],
        may_inherit: false,
    };
    Some(match type_of(resource) {
        ("monitoring.coreos.com", "Prometheus") => vec![prometheus("prometheus")],
        ("monitoring.coreos.com", "PrometheusAgent") => vec![prometheus("prom-agent")],
        ("monitoring.coreos.com", "Alertmanager") => vec![prometheus("alertmanager")],
        ("monitoring.coreos.com", "ThanosRuler") => vec![prometheus("thanos-ruler")],
        ("postgresql.cnpg.io", "Cluster") => vec![postgres(name, spec)],
        ("kafka.strimzi.io", "KafkaNodePool") => {
            let cluster = resource["metadata"]["labels"]["strimzi.io/cluster"].as_str()?;
            vec![strimzi(format!("{cluster}-{name}"), spec, true)]
        }
        ("kafka.strimzi.io", "Kafka") => {
            // With node pools, it has no storage and no pods of its own.
            let own = ["kafka", "zookeeper"]
                .into_iter()
                .filter(|&part| !spec[part]["storage"].is_null());
            own.map(|part| strimzi(format!("{name}-{part}"), &spec[part], false))
                .collect()
        }
        ("elasticsearch.k8s.elastic.co", "Elasticsearch") => spec["nodeSets"]
            .as_array()?
            .iter()
            .map(|set| elasticsearch(name, set))
            .collect(),
        _ => return None,
    })
}

fn postgres<'v>(name: &str, spec: &'v Value) -> Part<'v> {
    let own = &spec["affinity"];
    let is_apart =
        own["enablePodAntiAffinity"] != false && own["podAntiAffinityType"] == "required";
    let key = own["topologyKey"]
        .as_str()
        .filter(|key| !key.is_empty())
        .unwrap_or(names::HOSTNAME);
    let apart =
        json!({"topologyKey": key, "labelSelector": {"matchLabels": {"cnpg.io/cluster": name}}});
    let more = own["additionalPodAntiAffinity"][REQUIRED]
        .as_array()
        .into_iter()
        .flatten()
        .cloned();
    let avoided: Vec<Value> = is_apart.then_some(apart).into_iter().chain(more).collect();
    let pod = json!({
        "nodeSelector": own["nodeSelector"],
        "tolerations": own["tolerations"],
        "topologySpreadConstraints": spec["topologySpreadConstraints"],
        "affinity": {
            "nodeAffinity": own["nodeAffinity"],
            "podAffinity": own["additionalPodAffinity"],
            "podAntiAffinity": {REQUIRED: avoided},
        },
    });
    Part {
        workload: name.to_owned(),
        pod: with_resources(&pod, &spec["resources"]),
        fields: spec,
        replicas: &spec["instances"],
        has_storage: true,
        may_inherit: false,
    }
}

fn strimzi(workload: String, fields: &Value, may_inherit: bool) -> Part<'_> {
    Part {
        pod: with_resources(&fields["template"]["pod"], &fields["resources"]),
        replicas: &fields["replicas"],
        has_storage: fields["storage"].to_string().contains("persistent-claim"),
        workload,
        fields,
        may_inherit,
    }
}

fn elasticsearch<'v>(name: &str, fields: &'v Value) -> Part<'v> {
    let workload = format!("{name}-es-{}", text_of(fields, "/name"));
    Part {
        workload,
        pod: fields["podTemplate"]["spec"].clone(),
        replicas: &fields["count"],
        has_storage: true,
        may_inherit: false,
        fields,
    }
}

impl Part<'_> {
    /// `None` if it cannot be read, as with a variable in it.
    fn template(&self) -> Option<PodTemplate> {
        let template = PodTemplate::read(json!({"spec": self.pod}));
        template.filter(|_| !text::has_variable(&placement_and_size(&self.pod).to_string()))
    }

    fn count(&self) -> Option<usize> {
        self.replicas.as_u64()?.try_into().ok()
    }

    /// A field that is not read and that changes. Where its past is not known, only another
    /// scheduler is taken for a change.
    fn unread_change(&self, earlier: Option<&Self>) -> Option<&'static str> {
        UNREAD.into_iter().find(|&name| match earlier {
            Some(old) => old.fields[name] != self.fields[name],
            None => name == "schedulerName" && !self.fields[name].is_null(),
        })
    }

    /// Prometheus has a workload for each shard.
    fn makes(&self, holding: &Holding<'_>) -> bool {
        let rest = holding.object.name.strip_prefix(&self.workload);
        let is_made =
            holding.owners.controller.is_some() || holding.object.kind == Kind::StatefulSet.name();
        is_made && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("-shard-"))
    }
}

fn placement_and_size(pod: &Value) -> Value {
    let containers = pod["containers"].as_array().into_iter().flatten();
    with_resources(
        pod,
        &containers.map(|own| own["resources"].clone()).collect(),
    )
}

/// The rollouts that the resource causes. `None` if it is not read.
pub(super) fn read(
    foreign: &Foreign,
    holdings: &Holdings<'_>,
    workloads: &Workloads,
    unjudged: &mut Vec<Unjudged>,
) -> Option<Vec<Rollout>> {
    let new = parts(&foreign.new).filter(|_| foreign.is_whole)?;
    let old = foreign.old.as_ref().and_then(parts).unwrap_or_default();
    let near = holdings.within(&foreign.default_namespace);
    let templates: Vec<PodTemplate> = new.iter().map(Part::template).collect::<Option<_>>()?;
    let mut doubt = |what: &str, Holding { object, .. }: &Holding<'_>| {
        let title = &foreign.title;
        let reason = format!("{title} may change {what} of {object}, which is not judged.");
        unjudged.push(Unjudged::new(
            reason,
            Scope::Workloads([object.clone()].into()),
        ));
    };
    let mut rollouts = Vec::new();
    for (part, template) in new.iter().zip(templates) {
        let earlier = old.iter().find(|own| own.workload == part.workload);
        let mut made = near.iter().filter(|holding| part.makes(holding)).peekable();
        if made.peek().is_none() && part.has_storage && earlier.is_none() {
            let workload = ObjectRef {
                kind: type_of(&foreign.new).1.into(),
                namespace: foreign.default_namespace.clone(),
                name: part.workload.as_str().into(),
            };
            let new = Template::of_pod(&template.pod, part.count().unwrap_or(1));
            rollouts.extend(Rollout::of_operator(
                workload,
                Template::of_pod(&Pod::default(), 0),
                new,
            ));
        }
        let was = earlier.and_then(Part::template);
        for holding in made {
            if let Some(name) = part.unread_change(earlier) {
                doubt(&format!("the {name}"), holding);
            }
            let (now, had) = (present_pod(holding, workloads), holding.consumers.len());
            let next = edited(
                &now,
                was.as_ref().map(|own| &own.pod.facts),
                &template.pod,
                part.may_inherit,
            );
            let new = Template::of_pod(&next, part.count().unwrap_or(had).max(had));
            rollouts.extend(Rollout::of_operator(
                holding.object.clone(),
                Template::of_pod(&now, had),
                new,
            ));
        }
    }
    let is_made = |holding: &Holding<'_>| new.iter().any(|part| part.makes(holding));
    for holding in near.iter().filter(|holding| !is_made(holding)) {
        if let Some(what) = left_out(foreign, &old, holding) {
            doubt(what, holding);
        }
    }
    // Without a namespace, it may be for any.
    if foreign.namespace.is_none() && !near.iter().any(is_made) {
        unjudged.extend(holdings.elsewhere(is_made, foreign));
    }
    Some(rollouts)
}

/// What the resource may do to a workload that none of its parts describes.
fn left_out(foreign: &Foreign, old: &[Part<'_>], holding: &Holding<'_>) -> Option<&'static str> {
    let (kind, name) = (
        type_of(&foreign.new).1,
        text_of(&foreign.new, "/metadata/name"),
    );
    let controller = holding.owners.controller.as_ref();
    if old.iter().any(|part| part.makes(holding))
        || controller.is_some_and(|own| own.kind == kind && own.name == name)
    {
        return Some("the pods");
    }
    let defaults = |resource: &Value| {
        let kafka = &resource["spec"]["kafka"];
        let mut all = json!([
            with_resources(&kafka["template"]["pod"], &kafka["resources"]),
            kafka["rack"]
        ]);
        drop_nulls(&mut all);
        all
    };
    let is_its_pool = kind == "Kafka"
        && holding.consumers[0]
            .terms
            .labels
            .get("strimzi.io/cluster")
            .is_some_and(|own| own == name);
    let old = foreign.old.as_ref().unwrap_or(&Value::Null);
    (is_its_pool && defaults(old) != defaults(&foreign.new)).then_some("the defaults")
}

fn present_pod(holding: &Holding<'_>, workloads: &Workloads) -> Pod {
    let ObjectRef {
        kind,
        namespace,
        name,
    } = &holding.object;
    let set = workloads
        .stateful_sets
        .get(namespace, name)
        .filter(|_| kind == Kind::StatefulSet.name());
    let of_pod = || {
        let running = holding.consumers.iter().find(|own| own.has_pod);
        let own = running.unwrap_or(&holding.consumers[0]);
        let mut pod = Pod::default();
        (pod.placement, pod.requests, pod.terms) = (
            own.placement.clone(),
            own.pod.requests.clone(),
            own.terms.clone(),
        );
        pod
    };
    set.map_or_else(of_pod, |set| set.template.pod.facts.clone())
}
