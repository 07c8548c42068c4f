//! What `explain` can be asked about, and the pods that answer for it.

use foldhash::HashSet;

use super::pod::{Conclusion, Explanation, Replica, Waiting, explain_pod};
use crate::answer::Answer;
use crate::api::Severity;
use crate::consumers::Consumer;
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::rules::{self, Context, FindingIndex};
use crate::scheduling::{Model, PodVolume, When};
use crate::snapshot::{
    Claim, ClaimTemplate, Key, Kind, Meta, Mount, Object, Pod, StatefulSet, Workloads,
};

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Pod(&'a Object<Pod>),
    Claim(&'a Object<Claim>),
    StatefulSet(&'a Object<StatefulSet>),
}

impl Subject<'_> {
    fn identity(&self) -> (Kind, &Meta) {
        match self {
            Self::Pod(pod) => (Kind::Pod, &pod.meta),
            Self::Claim(claim) => (Kind::Claim, &claim.meta),
            Self::StatefulSet(set) => (Kind::StatefulSet, &set.meta),
        }
    }

    fn has(&self, consumer: &Consumer<'_>) -> bool {
        match self {
            Self::Pod(_) => false,
            Self::Claim(claim) => consumer.required.iter().any(|own| own.is_for(claim)),
            Self::StatefulSet(set) => {
                consumer.workload() == Some(set.meta.reference(Kind::StatefulSet.name()))
            }
        }
    }
}

/// The pod that a workload would make. It is new, and is called after its first claim.
fn imagine(consumer: &Consumer<'_>, now: Timestamp) -> Object<Pod> {
    let mount = |pod_volume: &PodVolume<'_>| match *pod_volume {
        PodVolume::Inline(id) => Mount::Inline(id.clone()),
        PodVolume::Missing(name) => Mount::Claim(name.clone()),
        PodVolume::Bound { claim, .. }
        | PodVolume::Unbound { claim, .. }
        | PodVolume::Lost(claim) => Mount::Claim(claim.name().clone()),
    };
    let mounts: Box<[Mount]> = consumer.required.iter().map(mount).collect();
    let name = mounts
        .iter()
        .find_map(Mount::claim)
        .unwrap_or(&consumer.owner.key.name);
    // No pod's name has a slash.
    let key = Key {
        namespace: consumer.owner.key.namespace.clone(),
        name: format!("pvc/{name}").into(),
    };
    let mut facts = consumer.next_pod.facts.clone();
    (facts.placement, facts.mounts) = (consumer.required.placement.clone(), mounts);
    Object {
        meta: Meta::new(key, now),
        facts,
    }
}

/// Its pods, and those that it would have. There is at least one.
fn pods_of<'a>(
    fleet: &'a Fleet,
    workloads: &'a Workloads,
    subject: Subject<'a>,
    now: Timestamp,
) -> (Vec<&'a Object<Pod>>, Vec<Object<Pod>>) {
    let (mut pods, mut imagined) = (Vec::new(), Vec::new());
    if let Subject::Pod(pod) = subject {
        return (vec![pod], imagined);
    }
    let model = Model::new(fleet, workloads);
    let consumers = model.consumers().iter();
    for consumer in consumers.filter(|consumer| subject.has(consumer)) {
        match consumer.pod {
            Some(pod) => pods.push(pod),
            None => imagined.push(imagine(consumer, now)),
        }
    }
    if pods.is_empty() && imagined.is_empty() {
        imagined.push(first_pod(subject, now));
    }
    (pods, imagined)
}

/// Of several pods, the explanation is that of the one which is worst off.
pub fn explain(
    fleet: &Fleet,
    workloads: &Workloads,
    subject: Subject<'_>,
    now: Timestamp,
) -> Explanation {
    let (kind, meta) = subject.identity();
    let (pods, imagined) = pods_of(fleet, workloads, subject, now);
    let mut asked_about = HashSet::from_iter([meta.key.clone()]);
    for pod in pods.iter().copied().chain(&imagined) {
        let mounts = pod.mounts.iter();
        let names = mounts.filter_map(Mount::claim).chain([pod.name()]);
        asked_about.extend(names.map(|name| Key {
            namespace: pod.namespace().clone(),
            name: name.clone(),
        }));
    }
    let cx = Context {
        asked_about,
        ..Context::new(fleet, workloads, now)
    };
    let findings = rules::evaluate(&cx).findings;
    let finding_index = FindingIndex::new(fleet, &findings);
    let object = meta.reference(kind.name());
    let own = finding_index.on(&object);

    let real = pods
        .iter()
        .map(|&pod| (pod, explain_pod(&cx, &finding_index, pod, When::Now)));
    let absent = imagined.iter().map(|pod| {
        let explained = explain_pod(&cx, &finding_index, pod, When::Next);
        let doubt = unjudged(&cx, subject, pod);
        (pod, without_pod(explained, &own, doubt))
    });
    let mut all: Vec<(&Object<Pod>, Explanation)> = real.chain(absent).collect();
    all.sort_by_key(|(pod, _)| pod.name());
    let replicas: Vec<Replica> = all
        .iter()
        .map(|(pod, each)| Replica {
            name: pod.name().clone(),
            answer: each.answer(),
        })
        .collect();
    all.sort_by_key(|(_, each)| (each.answer().verdict, each.comes_back.is_some()));
    let (pod, mut explanation) = all.remove(0);
    explanation.add_candidates(&cx, pod);
    explanation.add_violations(
        own.into_iter()
            .chain(all.iter().flat_map(|(_, other)| &other.violations)),
    );
    explanation.object = object;
    if kind == Kind::StatefulSet {
        explanation.replicas = replicas;
    }
    explanation
}

/// For a StatefulSet that has never run, or a claim that is being deleted.
fn first_pod(subject: Subject<'_>, now: Timestamp) -> Object<Pod> {
    let facts = match subject {
        Subject::StatefulSet(set) => set.template.pod.facts.clone(),
        other => {
            let mut pod = Pod::default().successor(false);
            pod.mounts = [Mount::Claim(other.identity().1.key.name.clone())].into();
            pod
        }
    };
    let key = Key {
        name: "(first pod)".into(),
        ..subject.identity().1.key.clone()
    };
    Object {
        meta: Meta::new(key, now),
        facts,
    }
}

/// What an imagined pod lacks of its StatefulSet's template, if that could keep it from starting.
fn unjudged<'a>(cx: &Context<'a>, subject: Subject<'a>, pod: &'a Object<Pod>) -> Option<String> {
    let set = match subject {
        Subject::StatefulSet(set) => set,
        other => {
            let consumer = cx.consumers().iter().find(|consumer| other.has(consumer))?;
            cx.stateful_set(&consumer.workload()?)?
        }
    };
    if pod.minds_other_pods() {
        return Some(
            "its spread and its affinity to other pods are judged only once it exists".to_owned(),
        );
    }
    let has_own_claims = pod.mounts.len() > set.template.pod.mounts.len();
    if has_own_claims {
        return None;
    }
    let required = cx.requirements(pod.namespace(), &pod.placement, &pod.mounts);
    let fitting = cx.eligible(&required).zones();
    let class_of = |template: &ClaimTemplate| match &template.request.class {
        Some(name) => cx.fleet.classes.named(name),
        None => cx.fleet.default_class(),
    };
    let mut classes = set.claim_templates.iter().filter_map(class_of);
    let class = classes.find(|own| own.zones().is_some_and(|zones| zones.is_disjoint(&fitting)))?;
    let name = class.name();
    Some(format!(
        "class {name} allows none of the zones where it fits"
    ))
}

fn without_pod(
    explanation: Explanation,
    own: &[&rules::Finding],
    unjudged: Option<String>,
) -> Explanation {
    let Waiting { helps, reason } = &explanation.waiting;
    let answer = match own
        .iter()
        .find(|finding| finding.blocks_a_pod() && finding.severity == Severity::Error)
    {
        Some(cause) => Conclusion {
            verdict: Answer::No,
            reason: cause.message.clone(),
        },
        None if *helps == Answer::Yes => match unjudged {
            Some(doubt) => Conclusion {
                verdict: Answer::Unknown,
                reason: format!("{reason} But {doubt}."),
            },
            None => Conclusion {
                verdict: Answer::Yes,
                reason: format!("{reason} Only its volumes, placement and size are judged."),
            },
        },
        None => Conclusion {
            verdict: *helps,
            reason: reason.clone(),
        },
    };
    Explanation {
        pod: None,
        waiting: Waiting {
            helps: answer.verdict,
            reason: answer.reason.clone(),
        },
        comes_back: Some(answer),
        ..explanation
    }
}
