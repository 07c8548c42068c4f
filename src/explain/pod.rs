//! Why one pod does or does not fit each node and group.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::comeback::comeback;
use super::volume::VolumeFacts;
use crate::answer::Answer;
use crate::api::{ObjectRef, Severity};
use crate::autoscaler::ScaleUp;
use crate::aws::Zone;
use crate::groups::NodeGroup;
use crate::remedy::Remedy;
use crate::rules::{self, Context, Diagnosis, Finding, FindingIndex};
use crate::scheduling::{FilterFailure, PodFit, When};
use crate::snapshot::{Kind, Object, Pod};
use crate::text::Str;

const MOST_VIOLATIONS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// What was asked about.
    pub object: ObjectRef,
    /// The pod that the rest is about. `None` for a claim or a StatefulSet that has none now.
    pub pod: Option<ObjectRef>,
    pub node: Option<Str>,
    pub volumes: Vec<VolumeFacts>,
    pub fitting_nodes: Vec<Str>,
    pub fitting_node_groups: Vec<Str>,
    pub nodes: Vec<Alike>,
    pub node_groups: Vec<Alike>,
    /// One for each group whose node would fit.
    pub launches: Vec<GroupLaunch>,
    pub scheduler_message: Option<Str>,
    pub waiting: Waiting,
    /// For a pod that runs, whether it could start again if its node went. Without a pod, whether
    /// one could start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comes_back: Option<Conclusion>,
    /// The verdict on each of a StatefulSet's replicas.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<Replica>,
    /// The violations that bear on this pod, each with its remedy.
    pub violations: Vec<Finding>,
    /// What to do when waiting will not help and no rule but `PodStuck` says why.
    pub advice: Option<Remedy>,
}

/// Nodes or groups with the same verdict for the same reasons.
#[derive(Serialize)]
pub struct Alike {
    pub names: Vec<Str>,
    pub fits: bool,
    pub reasons: Vec<String>,
}

/// Whether a group's autoscaler launches a node for the pod.
#[derive(Serialize)]
pub struct GroupLaunch {
    group: Str,
    launches: Answer,
    zones: Vec<Zone>,
}

impl GroupLaunch {
    fn of((group, launch): &(&NodeGroup, ScaleUp<'_>)) -> Self {
        let (launches, zones) = match launch {
            ScaleUp::Yes(zones) => (Answer::Yes, zones),
            ScaleUp::Unknown(zones, _) => (Answer::Unknown, zones),
            ScaleUp::Refused(zones, _) => (Answer::No, zones),
        };
        Self {
            group: group.name.clone(),
            launches,
            zones: zones.iter().copied().cloned().collect(),
        }
    }
}

#[derive(Serialize)]
pub struct Waiting {
    pub helps: Answer,
    pub reason: String,
}

#[derive(Clone, Serialize)]
pub struct Conclusion {
    pub verdict: Answer,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Replica {
    pub name: Str,
    #[serde(flatten)]
    pub answer: Conclusion,
}

impl Explanation {
    /// Whether the pod will start, or would start again.
    pub fn answer(&self) -> Conclusion {
        self.comes_back.clone().unwrap_or_else(|| Conclusion {
            verdict: self.waiting.helps,
            reason: self.waiting.reason.clone(),
        })
    }

    pub(super) fn add_violations<'f>(&mut self, more: impl IntoIterator<Item = &'f Finding>) {
        let earlier = std::mem::take(&mut self.violations);
        let mut all: Vec<&Finding> = earlier.iter().collect();
        for finding in more {
            all.push(finding);
        }
        all.sort_by_key(|finding| finding.severity);
        let mut seen = BTreeSet::new();
        let distinct = all
            .into_iter()
            .filter(|finding| seen.insert((finding.rule, &finding.object)));
        self.violations = distinct.take(MOST_VIOLATIONS).cloned().collect();
    }

    /// Adds the verdict on every node and group, which is shown for one pod only.
    pub(super) fn add_candidates<'a>(&mut self, cx: &Context<'a>, pod: &'a Object<Pod>) {
        let fit = PodFit::new(cx, pod);
        let launches = fit.launches();
        self.nodes = judge_nodes(cx, &fit);
        self.node_groups = fold(cx.fleet.groups.iter().filter_map(|group| {
            let name = group.name.clone();
            match launches.iter().find(|(own, _)| std::ptr::eq(*own, group)) {
                Some((_, launch)) => Some((name, true, vec![launch.to_string()])),
                None => Some((name, false, fit.why_no_launch(group)?)),
            }
        }));
        self.fitting_nodes = fitting(&self.nodes);
        self.fitting_node_groups = fitting(&self.node_groups);
        self.launches = launches.iter().map(GroupLaunch::of).collect();
    }
}

/// Without its candidates.
pub(super) fn explain_pod<'a>(
    cx: &Context<'a>,
    finding_index: &FindingIndex<'_>,
    pod: &'a Object<Pod>,
    when: When,
) -> Explanation {
    let mut fit = PodFit::new(cx, pod);
    fit.when = when;
    let (own, around) = (
        finding_index.own(cx, pod, &fit.required),
        finding_index.around(&fit).collect::<Vec<_>>(),
    );
    let has_started = pod.node.is_some() && pod.mounting_since.is_none();
    let diagnosis = match (has_started, pod.is_pending) {
        (true, false) => Diagnosis::new(
            Answer::No,
            "The pod has started, so there is nothing to wait for.",
        ),
        (true, true) => Diagnosis::new(
            Answer::Unknown,
            "The pod has a node, and waits for something other than its volumes.",
        ),
        (false, _) => corrected(rules::diagnosis(cx, &fit), pod, &own, &around),
    };
    let is_unexplained = own
        .iter()
        .chain(&around)
        .all(|finding| finding.rule == rules::POD_STUCK);
    let reference = pod.meta.reference(Kind::Pod.name());
    let mut explanation = Explanation {
        object: reference.clone(),
        pod: Some(reference),
        node: pod.node.as_deref().cloned(),
        volumes: fit.required.iter().map(VolumeFacts::of).collect(),
        fitting_nodes: Vec::new(),
        fitting_node_groups: Vec::new(),
        nodes: Vec::new(),
        node_groups: Vec::new(),
        launches: Vec::new(),
        scheduler_message: pod
            .unscheduled
            .as_ref()
            .and_then(|unscheduled| unscheduled.message.as_deref().cloned()),
        comes_back: (has_started && !pod.is_pending).then(|| comeback(&fit, &own, &around)),
        replicas: Vec::new(),
        advice: (diagnosis.helps == Answer::No && !has_started && is_unexplained)
            .then_some(diagnosis.remedy),
        waiting: Waiting {
            helps: diagnosis.helps,
            reason: diagnosis.reason,
        },
        violations: Vec::new(),
    };
    explanation.add_violations(own.into_iter().chain(around));
    explanation
}

fn judge_nodes(cx: &Context<'_>, fit: &PodFit<'_, '_>) -> Vec<Alike> {
    fold(cx.fleet.nodes.indexed().map(|(index, node)| {
        let reasons: Vec<String> = fit
            .node_failures(index)
            .iter()
            .map(FilterFailure::to_string)
            .collect();
        (node.name().clone(), reasons.is_empty(), reasons)
    }))
}

/// A violation knows what the model of fit does not, such as that a claim will get no volume.
fn corrected(diagnosis: Diagnosis, pod: &Pod, own: &[&Finding], around: &[&Finding]) -> Diagnosis {
    let mut errors = around
        .iter()
        .filter(|finding| finding.severity == Severity::Error);
    match (
        own.iter().find(|finding| finding.blocks_a_pod()),
        errors.next(),
    ) {
        (Some(cause), _) => Diagnosis::new(Answer::No, cause.message.clone()),
        (None, Some(cause)) if pod.node.is_some() => {
            Diagnosis::new(Answer::No, cause.message.clone())
        }
        // An error on a class may or may not stop a volume: one that fails to encrypt does not.
        (None, Some(_)) if diagnosis.helps == Answer::Yes => Diagnosis::new(
            Answer::Unknown,
            format!(
                "{} But the error below may keep it from starting.",
                diagnosis.reason
            ),
        ),
        _ => diagnosis,
    }
}

fn fitting(all: &[Alike]) -> Vec<Str> {
    let mut names: Vec<Str> = all
        .iter()
        .filter(|alike| alike.fits)
        .flat_map(|alike| alike.names.clone())
        .collect();
    names.sort();
    names
}

/// Those that fit come first.
fn fold(verdicts: impl Iterator<Item = (Str, bool, Vec<String>)>) -> Vec<Alike> {
    let mut alike: BTreeMap<(bool, Vec<String>), Vec<Str>> = BTreeMap::new();
    for (name, fits, reasons) in verdicts {
        alike.entry((!fits, reasons)).or_default().push(name);
    }
    for names in alike.values_mut() {
        names.sort();
    }
    alike
        .into_iter()
        .map(|((failures, reasons), names)| Alike {
            names,
            fits: !failures,
            reasons,
        })
        .collect()
}
