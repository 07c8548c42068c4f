//! Why one pod does or does not fit each node and group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::volume::VolumeFacts;
use crate::api::{ObjectRef, Remedy, Str, Timestamp, Zone};
use crate::capacity::{Fleet, Launch, Misfit, NodeGroup, PodFit};
use crate::rules::{Context, Finding};
use crate::snapshot::{Kind, Object, Pod, Workloads};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: ObjectRef,
    pub node: Option<Str>,
    pub volumes: Vec<VolumeFacts>,
    fitting_nodes: Vec<Str>,
    fitting_node_groups: Vec<Str>,
    pub nodes: Vec<Alike>,
    pub node_groups: Vec<Alike>,
    /// One for each group whose node would fit.
    pub launches: Vec<GroupLaunch>,
    pub scheduler_message: Option<String>,
    pub waiting: Waiting,
    /// The violations that bear on this pod, each with its remedy.
    pub violations: Vec<Finding>,
    /// What to do when waiting will not help and no rule says why.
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
    launches: Verdict,
    zones: Vec<Zone>,
}

impl GroupLaunch {
    fn of((group, launch): &(&NodeGroup, Launch<'_>)) -> Option<Self> {
        let (launches, zones) = match launch {
            Launch::Yes(zones) => (Verdict::Yes, zones),
            Launch::Unknown(zones, _) => (Verdict::Unknown, zones),
            Launch::Refused(zones, _) => (Verdict::No, zones),
            Launch::Misfits(_) => return None,
        };
        Some(Self {
            group: group.name.clone(),
            launches,
            zones: zones.iter().copied().cloned().collect(),
        })
    }
}

#[derive(Serialize)]
pub struct Waiting {
    pub helps: Verdict,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Yes,
    No,
    Unknown,
}

pub(super) struct Case<'a, 'c> {
    pub cx: &'c Context<'a>,
    pub pod: &'a Object<Pod>,
    pub fit: PodFit<'a, 'c>,
}

pub fn explain(
    fleet: &Fleet,
    workloads: &Workloads,
    pod: &Object<Pod>,
    now: Timestamp,
) -> Explanation {
    let cx = Context::new(fleet, workloads, now);
    let case = Case {
        fit: PodFit::new(&cx.model, pod),
        cx: &cx,
        pod,
    };

    let nodes = fold(fleet.snapshot.nodes.indexed().map(|(index, node)| {
        let reasons: Vec<String> = case
            .fit
            .node_misfits(index)
            .iter()
            .map(Misfit::to_string)
            .collect();
        (node.name().clone(), reasons.is_empty(), reasons)
    }));
    let launches = case.fit.launches();
    let node_groups = fold(launches.iter().map(|(group, launch)| match launch {
        Launch::Misfits(reasons) => (group.name.clone(), false, reasons.clone()),
        _ => (group.name.clone(), true, vec![launch.to_string()]),
    }));
    let fitting = |all: &[Alike]| {
        let mut names: Vec<_> = all
            .iter()
            .filter(|alike| alike.fits)
            .flat_map(|alike| alike.names.clone())
            .collect();
        names.sort();
        names
    };
    let fitting_nodes = fitting(&nodes);
    let violations = case.findings();
    let waiting = case.outlook(&fitting_nodes, &launches, &violations);
    let advice =
        (waiting.helps == Verdict::No && violations.is_empty() && pod.awaiting_node().is_some())
            .then(|| case.advice(&launches));
    Explanation {
        pod: pod.meta.reference(Kind::Pod.name()),
        node: pod.node.as_deref().cloned(),
        volumes: case.fit.demand.needs.iter().map(VolumeFacts::of).collect(),
        fitting_node_groups: fitting(&node_groups),
        scheduler_message: pod
            .unscheduled
            .as_ref()
            .and_then(|unscheduled| unscheduled.message.clone()),
        waiting,
        fitting_nodes,
        nodes,
        node_groups,
        launches: launches.iter().filter_map(GroupLaunch::of).collect(),
        violations,
        advice,
    }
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
        .map(|((misfits, reasons), names)| Alike {
            names,
            fits: !misfits,
            reasons,
        })
        .collect()
}
