//! Why one pod does or does not fit each node and group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::volume::VolumeFacts;
use crate::api::{ObjectRef, Remedy, Str, Timestamp, Zone, text};
use crate::capacity::{
    Demand, Fleet, Horizon, Host, Misfit, NodeGroup, Scaler, Source, Spreading, TemplateLabels,
    template_labels,
};
use crate::rules::{Context, Finding};
use crate::snapshot::{Kind, NodeIndex, Object, Pod, Workloads};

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
    pub demand: Demand<'a>,
    spreading: Spreading<'a>,
}

/// How a group stands to the pod.
pub(super) enum Prospect {
    Launches(String),
    /// Its next node would fit, but nothing will launch it.
    Stalls(String),
    /// Its next node would fit, and whether its autoscaler sees that cannot be told.
    Doubtful(String),
    Misfits(Vec<String>),
}

pub fn explain(
    fleet: &Fleet,
    workloads: &Workloads,
    pod: &Object<Pod>,
    now: Timestamp,
) -> Explanation {
    let cx = Context::new(fleet, workloads, now);
    let demand = cx
        .model
        .demand(pod.namespace(), &pod.placement, &pod.mounts);
    let case = Case {
        spreading: Spreading::new(&cx.model, pod),
        cx: &cx,
        pod,
        demand,
    };

    let nodes = fold(fleet.snapshot.nodes.indexed().map(|(index, node)| {
        let reasons: Vec<String> = case
            .node_misfits(index)
            .iter()
            .map(Misfit::to_string)
            .collect();
        (node.name().clone(), reasons.is_empty(), reasons)
    }));
    // A group that is only today's nodes adds nothing to the list of nodes.
    let groups = fleet
        .groups
        .iter()
        .filter(|group| group.source != Source::Nodes || group.can_launch());
    let prospects: Vec<_> = groups.map(|group| (group, case.prospect(group))).collect();
    let node_groups = fold(prospects.iter().map(|(group, prospect)| match prospect {
        Prospect::Launches(note) | Prospect::Stalls(note) | Prospect::Doubtful(note) => {
            (group.name.clone(), true, vec![note.clone()])
        }
        Prospect::Misfits(reasons) => (group.name.clone(), false, reasons.clone()),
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
    let waiting = case.outlook(&fitting_nodes, &prospects, &violations);
    let advice =
        (waiting.helps == Verdict::No && violations.is_empty() && pod.awaiting_node().is_some())
            .then(|| case.advice());
    Explanation {
        pod: pod.meta.reference(Kind::Pod.name()),
        node: pod.node.as_deref().cloned(),
        volumes: case.demand.needs.iter().map(VolumeFacts::of).collect(),
        fitting_node_groups: fitting(&node_groups),
        scheduler_message: pod
            .unscheduled
            .as_ref()
            .and_then(|unscheduled| unscheduled.message.clone()),
        waiting,
        fitting_nodes,
        nodes,
        node_groups,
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

impl<'a> Case<'a, '_> {
    pub(super) fn node_misfits(&self, index: NodeIndex) -> Vec<Misfit<'a>> {
        let (fleet, model) = (self.cx.fleet, &self.cx.model);
        if model.node_of(self.pod) == Some(index) {
            return Vec::new();
        }
        let node = fleet.node(index, Horizon::Now);
        let mut misfits: Vec<Misfit> = self.demand.misfits(fleet, node, Horizon::Now).collect();
        // What a node is short of matters only if it would do otherwise, and its numbers would
        // unfold the list.
        if misfits.is_empty() {
            misfits.extend(model.slots().lack(model, &self.demand, index));
            misfits.extend(model.shortage(self.pod, index));
            misfits.extend(model.conflict(self.pod, &self.demand, Some(index)));
            misfits.extend(self.spreading.misfit(node));
        }
        misfits
    }

    fn prospect(&self, group: &'a NodeGroup) -> Prospect {
        let fleet = self.cx.fleet;
        let misfits = |zone: &'a Zone| -> Vec<String> {
            let host = Host::Group { group, zone };
            let all = self
                .demand
                .misfits(fleet, host, Horizon::Now)
                .chain(self.spreading.misfit(host));
            all.chain(self.cx.model.conflict(self.pod, &self.demand, None))
                .map(|misfit| misfit.to_string())
                .collect()
        };
        let zones: Vec<_> = group
            .zones
            .iter()
            .filter(|zone| misfits(zone).is_empty())
            .collect();
        if !group.can_launch() {
            return Prospect::Misfits(vec![format!(
                "launches no node: {}",
                group.halted.unwrap_or("its size is fixed")
            )]);
        }
        let Some(first) = zones.first() else {
            let nearest = group.zones.iter().map(misfits).min_by_key(Vec::len);
            return Prospect::Misfits(
                nearest.unwrap_or_else(|| vec!["has no known zone".to_owned()]),
            );
        };
        let place = text::list(&zones);
        Prospect::Stalls(match template_labels(fleet, group, first, &self.demand) {
            _ if group.stalled.is_some() => {
                format!("in {place}, but {}", group.stalled.unwrap_or_default())
            }
            _ if group.scaler == Scaler::None => {
                format!("in {place}, but no autoscaler is known to scale it")
            }
            _ if group.max_size.is_some_and(|max| group.size() >= max) => {
                format!("in {place}, but it is at its greatest size")
            }
            _ if group.may_miss(&zones) => {
                format!(
                    "only in {place}, and cluster-autoscaler cannot choose the zone of its next \
                     node"
                )
            }
            TemplateLabels::Missing(labels) if group.size() == 0 => {
                format!(
                    "in {place}, but cluster-autoscaler's template lacks {}",
                    text::list(labels.keys())
                )
            }
            TemplateLabels::Unknown if group.size() == 0 => {
                return Prospect::Doubtful(format!(
                    "in {place}, if cluster-autoscaler's template has the volume's labels"
                ));
            }
            _ => return Prospect::Launches(format!("can launch a node in {place}")),
        })
    }
}
