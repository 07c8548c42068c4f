//! Why one pod does or does not fit each node and group. No I/O.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::api::{ObjectRef, Str, Timestamp, Violation, Zone, Zones, text};
use crate::capacity::{
    Blindness, Demand, Fleet, Horizon, Host, Misfit, Need, NodeGroup, Scaler, Source, Spreading, blindness,
};
use crate::rules::Context;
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
    pub scheduler_message: Option<String>,
    pub waiting: Waiting,
    /// The violations that bear on this pod, each with its remedy.
    pub violations: Vec<Violation>,
    /// What to do when waiting will not help and no rule says why.
    pub advice: Option<String>,
}

#[derive(Serialize)]
pub struct VolumeFacts {
    claim: Option<Str>,
    volume: Option<Str>,
    zones: Option<Zones>,
    pub description: String,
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
    pub helps: Answer,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Answer {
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

pub fn explain(fleet: &Fleet, workloads: &Workloads, pod: &Object<Pod>, now: Timestamp) -> Explanation {
    let cx = Context::new(fleet, workloads, now);
    let demand = cx.model.demand(pod.namespace(), &pod.placement, &pod.mounts);
    let case = Case { spreading: Spreading::new(&cx.model, pod), cx: &cx, pod, demand };

    let nodes = fold(fleet.snapshot.nodes.iter().enumerate().map(|(position, node)| {
        let reasons = case.node_misfits(position);
        (node.name().clone(), reasons.is_empty(), reasons)
    }));
    // A group that is only today's nodes adds nothing to the list of nodes.
    let groups = fleet.groups.iter().filter(|group| group.source != Source::Nodes || group.can_launch());
    let prospects: Vec<_> = groups.map(|group| (group, case.prospect(group))).collect();
    let node_groups = fold(prospects.iter().map(|(group, prospect)| match prospect {
        Prospect::Launches(note) | Prospect::Stalls(note) | Prospect::Doubtful(note) => {
            (group.name.clone(), true, vec![note.clone()])
        }
        Prospect::Misfits(reasons) => (group.name.clone(), false, reasons.clone()),
    }));
    let fitting = |all: &[Alike]| {
        let mut names: Vec<_> =
            all.iter().filter(|alike| alike.fits).flat_map(|alike| alike.names.clone()).collect();
        names.sort();
        names
    };
    let fitting_nodes = fitting(&nodes);
    let violations = case.violations();
    let (helps, reason) = case.outlook(&fitting_nodes, &prospects, &violations);
    let advice = (helps == Answer::No && violations.is_empty() && pod.awaiting_node().is_some())
        .then(|| case.advice());
    Explanation {
        pod: pod.meta.reference(Kind::Pod.name()),
        node: pod.node.as_deref().cloned(),
        volumes: case.demand.needs.iter().map(describe).collect(),
        fitting_node_groups: fitting(&node_groups),
        scheduler_message: pod.unscheduled.as_ref().and_then(|unscheduled| unscheduled.message.clone()),
        waiting: Waiting { helps, reason },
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
    alike.into_iter().map(|((misfits, reasons), names)| Alike { names, fits: !misfits, reasons }).collect()
}

fn describe(need: &Need<'_>) -> VolumeFacts {
    let place = |zones: &Option<Zones>| zones.as_ref().map_or("any zone".to_owned(), text::list);
    let (volume, zones, description) = match *need {
        Need::Bound { claim, volume } => {
            let zones = volume.topology.zones();
            let place = if zones.is_none() && volume.topology.affinity.is_some() {
                "its own nodes".to_owned()
            } else {
                place(&zones)
            };
            let kind = if need.is_ebs() { "" } else { " (not EBS)" };
            (
                Some(volume.name().clone()),
                zones,
                format!("Claim {}: volume {}{kind}, in {place}", claim.name(), volume.name()),
            )
        }
        Need::Unbound { claim, class: Some(class), .. } => (
            None,
            class.zones(),
            format!(
                "Claim {}: unbound; class {} allows {}",
                claim.name(),
                class.name(),
                place(&class.zones())
            ),
        ),
        Need::Unbound { claim, .. } => match claim.class.as_deref().filter(|name| !name.is_empty()) {
            Some(class) => {
                (None, None, format!("Claim {}: unbound; its class {class} does not exist", claim.name()))
            }
            None => (None, None, format!("Claim {}: unbound, and names no class", claim.name())),
        },
        Need::Inline(id) => {
            (Some(id.clone()), None, format!("Inline volume {id}: its zone is not known to the cluster"))
        }
        Need::Lost(claim) => {
            (None, None, format!("Claim {}: its volume {} does not exist", claim.name(), claim.volume))
        }
        Need::Missing(name) => (None, None, format!("Claim {name} does not exist")),
    };
    VolumeFacts { claim: need.claim().map(|claim| claim.name().clone()), volume, zones, description }
}

impl<'a> Case<'a, '_> {
    pub(super) fn node_misfits(&self, position: usize) -> Vec<String> {
        let (fleet, model) = (self.cx.fleet, &self.cx.model);
        if model.position_of(self.pod) == Some(position) {
            return Vec::new();
        }
        let node = fleet.node(position, Horizon::Now);
        let mut misfits: Vec<Misfit> = self.demand.misfits(fleet, node, Horizon::Now).collect();
        // What a node is short of matters only if it would do otherwise, and its numbers would unfold the list.
        if misfits.is_empty() {
            misfits.extend(model.slots().lack(model, &self.demand, position));
            misfits.extend(model.shortage(self.pod, position));
            misfits.extend(model.conflict(self.pod, &self.demand, Some(position)));
            misfits.extend(self.spreading.misfit(node));
        }
        misfits.iter().map(ToString::to_string).collect()
    }

    fn prospect(&self, group: &'a NodeGroup) -> Prospect {
        let fleet = self.cx.fleet;
        let misfits = |zone: &'a Zone| -> Vec<String> {
            let host = Host::Group { group, zone };
            let all = self.demand.misfits(fleet, host, Horizon::Now).chain(self.spreading.misfit(host));
            all.chain(self.cx.model.conflict(self.pod, &self.demand, None))
                .map(|misfit| misfit.to_string())
                .collect()
        };
        let zones: Vec<_> = group.zones.iter().filter(|zone| misfits(zone).is_empty()).collect();
        if !group.can_launch() {
            return Prospect::Misfits(vec![format!(
                "launches no node: {}",
                group.halted.unwrap_or("its size is fixed")
            )]);
        }
        let Some(first) = zones.first() else {
            let nearest = group.zones.iter().map(misfits).min_by_key(Vec::len);
            return Prospect::Misfits(nearest.unwrap_or_else(|| vec!["has no known zone".to_owned()]));
        };
        let place = text::list(&zones);
        Prospect::Stalls(match blindness(fleet, group, first, &self.demand) {
            _ if group.stalled.is_some() => format!("in {place}, but {}", group.stalled.unwrap_or_default()),
            _ if group.scaler == Scaler::None => {
                format!("in {place}, but no autoscaler is known to scale it")
            }
            _ if group.max_size.is_some_and(|max| group.size() >= max) => {
                format!("in {place}, but it is at its greatest size")
            }
            _ if group.is_unaimed() && zones.len() < group.zones.len() => {
                format!("only in {place}, and cluster-autoscaler cannot choose the zone of its next node")
            }
            Blindness::Lacks(labels) if group.size() == 0 => {
                format!("in {place}, but cluster-autoscaler's template lacks {}", text::list(labels.keys()))
            }
            Blindness::Unknown if group.size() == 0 => {
                return Prospect::Doubtful(format!(
                    "in {place}, if cluster-autoscaler's template has the volume's labels"
                ));
            }
            _ => return Prospect::Launches(format!("can launch a node in {place}")),
        })
    }
}
