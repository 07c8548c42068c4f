//! What `explain` can be asked about, and the pods that answer for it.

use foldhash::HashSet;

use super::pod::{Answer, Explanation, Replica, Waiting, explain_pod};
use crate::api::Severity;
use crate::capacity::{Fleet, Model, Need, Usage};
use crate::k8s::Timestamp;
use crate::rules::{self, Context, FindingIndex, Verdict};
use crate::snapshot::{
    Claim, ClaimTemplate, Key, Kind, Meta, Mount, Object, Pod, Shared, StatefulSet, Workloads,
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

    fn has(&self, usage: &Usage<'_>) -> bool {
        match self {
            Self::Pod(_) => false,
            Self::Claim(claim) => usage.demand.needs.iter().any(|need| need.is_for(claim)),
            Self::StatefulSet(set) => {
                usage.workload() == Some(set.meta.reference(Kind::StatefulSet.name()))
            }
        }
    }
}

/// The pod that a workload would make. It is new, and is called after its first claim.
pub(super) fn imagine(usage: &Usage<'_>, now: Timestamp) -> Object<Pod> {
    let mount = |need: &Need<'_>| match *need {
        Need::Inline(id) => Mount::Inline(id.clone()),
        Need::Missing(name) => Mount::Claim(name.clone()),
        Need::Bound { claim, .. } | Need::Unbound { claim, .. } | Need::Lost(claim) => {
            Mount::Claim(claim.name().clone())
        }
    };
    let mounts: Box<[Mount]> = usage.demand.needs.iter().map(mount).collect();
    let name = mounts
        .iter()
        .find_map(Mount::claim)
        .unwrap_or(&usage.owner.key.name);
    // No pod's name has a slash.
    let key = Key {
        namespace: usage.owner.key.namespace.clone(),
        name: format!("pvc/{name}").into(),
    };
    Object {
        meta: Meta::new(key, now),
        facts: Pod::imagined(usage.demand.placement.clone(), mounts),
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
    for usage in model.usages().iter().filter(|usage| subject.has(usage)) {
        match usage.pod {
            Some(pod) => pods.push(pod),
            None => imagined.push(imagine(usage, now)),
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
        let names = pod
            .mounts
            .iter()
            .filter_map(Mount::claim)
            .chain([pod.name()]);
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
        .map(|&pod| (pod, explain_pod(&cx, &finding_index, pod)));
    let absent = imagined.iter().map(|pod| {
        (
            pod,
            without_pod(
                explain_pod(&cx, &finding_index, pod),
                &own,
                unjudged(&cx, subject, pod),
            ),
        )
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
    all.sort_by_key(|(_, each)| (rank(each.answer().verdict), each.comes_back.is_some()));
    let (pod, mut explanation) = all.remove(0);
    explanation.add_hosts(&cx, pod);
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

fn rank(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::No => 0,
        Verdict::Unknown => 1,
        Verdict::Yes => 2,
    }
}

/// For a StatefulSet that has never run, or a claim that is being deleted.
fn first_pod(subject: Subject<'_>, now: Timestamp) -> Object<Pod> {
    let facts = match subject {
        Subject::StatefulSet(set) => {
            Pod::imagined(set.template.placement.clone(), set.template.mounts.clone())
        }
        other => Pod::imagined(
            Shared::default(),
            [Mount::Claim(other.identity().1.key.name.clone())].into(),
        ),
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
            let usage = cx.model.usages().iter().find(|usage| other.has(usage))?;
            cx.model.stateful_set(&usage.workload()?)?
        }
    };
    if set.template.minds_other_pods {
        return Some(
            "its spread and its affinity to other pods are judged only once it exists".to_owned(),
        );
    }
    let has_own_claims = pod.mounts.len() > set.template.mounts.len();
    if has_own_claims {
        return None;
    }
    let demand = cx
        .model
        .demand(pod.namespace(), &pod.placement, &pod.mounts);
    let fitting = cx.model.reach(&demand).zones();
    let class_of = |template: &ClaimTemplate| match &template.request.class {
        Some(name) => cx.fleet.snapshot.classes.named(name),
        None => cx.fleet.default_class(),
    };
    set.claim_templates
        .iter()
        .filter_map(class_of)
        .find(|class| {
            class
                .zones()
                .is_some_and(|zones| zones.is_disjoint(&fitting))
        })
        .map(|class| {
            format!(
                "class {} allows none of the zones where it fits",
                class.name()
            )
        })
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
        Some(cause) => Answer {
            verdict: Verdict::No,
            reason: cause.message.clone(),
        },
        None if *helps == Verdict::Yes => match unjudged {
            Some(doubt) => Answer {
                verdict: Verdict::Unknown,
                reason: format!("{reason} But {doubt}."),
            },
            None => Answer {
                verdict: Verdict::Yes,
                reason: format!("{reason} Only its volumes, selectors and tolerations are judged."),
            },
        },
        None => Answer {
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
