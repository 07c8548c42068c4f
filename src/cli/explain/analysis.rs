//! Why one pod does or does not fit each node and group. No I/O.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::api::{ObjectRef, Severity, Str, Timestamp, Violation, Zone, Zones, text};
use crate::capacity::{
    Blindness, Demand, Fleet, Horizon, Host, Misfit, Need, NodeGroup, Scaler, Source, Spreading, blindness,
};
use crate::rules::{self, Context};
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

struct Case<'a, 'c> {
    cx: &'c Context<'a>,
    pod: &'a Object<Pod>,
    demand: Demand<'a>,
    spreading: Spreading<'a>,
}

/// How a group stands to the pod.
enum Prospect {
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
    fn node_misfits(&self, position: usize) -> Vec<String> {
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

    fn outlook(
        &self,
        fitting_nodes: &[Str],
        prospects: &[(&NodeGroup, Prospect)],
        violations: &[Violation],
    ) -> (Answer, String) {
        let (cx, pod) = (self.cx, self.pod);
        let errors = || violations.iter().filter(|violation| violation.severity == Severity::Error);
        // A class's error may or may not stop a volume: one that fails to encrypt does not.
        let has_error = errors().any(|violation| violation.object.kind != Kind::Class.name());
        let launching: Vec<_> = prospects
            .iter()
            .filter(|(_, p)| matches!(p, Prospect::Launches(_)))
            .map(|(group, _)| &group.name)
            .collect();
        let is_settling = |position: usize| {
            let (now, later) =
                (cx.fleet.node(position, Horizon::Now), cx.fleet.node(position, Horizon::Lasting));
            let is_young = !cx.is_old(&cx.fleet.snapshot.nodes[position].meta);
            is_young
                && !self.demand.fits(cx.fleet, now, Horizon::Now)
                && self.demand.fits(cx.fleet, later, Horizon::Now)
        };
        let is_provisioning = |need: &Need| {
            matches!(need, Need::Unbound { claim, class: Some(class), .. }
            if class.binding_mode == crate::snapshot::BindingMode::Immediate && !cx.is_old(&claim.meta))
        };
        let (answer, reason) = match &pod.unscheduled {
            _ if !rules::problems(cx.fleet, cx.workloads).is_empty() => {
                (Answer::Unknown, "Some input could not be read.".to_owned())
            }
            None if !pod.is_pending => {
                (Answer::No, "The pod has started, so there is nothing to wait for.".to_owned())
            }
            None if has_error => {
                (Answer::No, "The pod has a node, but its volumes cannot be attached there.".to_owned())
            }
            None => {
                (Answer::Unknown, "The pod has a node. Its events say what it still waits for.".to_owned())
            }
            Some(unscheduled) if unscheduled.gated => {
                (Answer::No, "Scheduling gates hold the pod back until their owner lifts them.".to_owned())
            }
            Some(_) if fitting_nodes.is_empty() && (0..cx.fleet.snapshot.nodes.len()).any(is_settling) => {
                (Answer::Yes, "A node that will fit is still booting.".to_owned())
            }
            Some(_) if has_error && cx.is_old(&pod.meta) => {
                (Answer::No, "The cause below does not go away by itself.".to_owned())
            }
            Some(_) if !fitting_nodes.is_empty() => (
                Answer::Yes,
                format!("It fits {}, so the scheduler should place it.", text::list(fitting_nodes)),
            ),
            Some(_) if !launching.is_empty() => (
                Answer::Yes,
                format!(
                    "{} can launch a node for it, if a large enough instance type is to be had.",
                    text::list(launching)
                ),
            ),
            Some(_) if prospects.iter().any(|(_, prospect)| matches!(prospect, Prospect::Doubtful(_))) => (
                Answer::Unknown,
                "A group at zero fits, but its autoscaler's version or tags are not known.".to_owned(),
            ),
            Some(_) if !has_error && self.demand.needs.iter().any(is_provisioning) => {
                (Answer::Unknown, "A new claim's volume is not made yet.".to_owned())
            }
            Some(_) => match cx.groups_in_doubt() {
                Some(doubt) => {
                    (Answer::Unknown, format!("No node fits, and no known group will launch one. {doubt}"))
                }
                None => (Answer::No, "No node fits, and no group will launch one.".to_owned()),
            },
        };
        if answer == Answer::Yes && errors().next().is_some() {
            return (Answer::Unknown, format!("{reason} But the error below may keep it from starting."));
        }
        if answer == Answer::Yes && pod.placement.has_pod_affinity {
            return (
                Answer::Unknown,
                format!("{reason} But it has required affinity to other pods, which is not judged here."),
            );
        }
        (answer, reason)
    }

    fn advice(&self) -> String {
        let (fleet, namespace) = (self.cx.fleet, text::quote(self.pod.namespace()));
        let describe = |claim: &str| format!("kubectl describe pvc -n {namespace} {}", text::quote(claim));
        let of_claim = self.demand.needs.iter().find_map(|need| match need {
            Need::Missing(name) => Some(format!("Create claim {name}, or correct its name in the pod.")),
            Need::Lost(claim) => {
                Some(format!("Restore volume {}, or re-create claim {}.", claim.volume, claim.name()))
            }
            Need::Unbound { claim, class: None, .. } => Some(format!(
                "Create the class that claim {} names, or re-create the claim with another.",
                claim.name()
            )),
            Need::Unbound { claim, class: Some(class), .. }
                if class.binding_mode == crate::snapshot::BindingMode::Immediate =>
            {
                Some(format!("See why the claim gets no volume: {}", describe(claim.name())))
            }
            _ => None,
        });
        let is_only_cordoned =
            |&position: &usize| self.node_misfits(position) == [Misfit::Cordoned.to_string()];
        let cordoned = (0..fleet.snapshot.nodes.len())
            .filter(is_only_cordoned)
            .map(|position| fleet.snapshot.nodes[position].name())
            .min();
        of_claim
            .or(cordoned
                .map(|node| format!("If its maintenance is over: kubectl uncordon {}", text::quote(node))))
            .unwrap_or_else(|| {
                "Add a node or a node group without the faults listed above, or change what the pod asks for."
                    .to_owned()
            })
    }

    fn violations(&self) -> Vec<Violation> {
        let (cx, pod) = (self.cx, self.pod);
        let reference = |kind: Kind, meta: &crate::snapshot::Meta| meta.reference(kind.name());
        let mut own = vec![reference(Kind::Pod, &pod.meta)];
        let mut around = Vec::new();
        for need in &self.demand.needs {
            own.extend(need.claim().map(|claim| reference(Kind::Claim, &claim.meta)));
            match need {
                Need::Bound { volume, .. } => {
                    own.push(reference(Kind::Volume, &volume.meta));
                    let attachments = cx
                        .workloads
                        .attachments
                        .iter()
                        .filter(|attachment| attachment.volume == *volume.name());
                    own.extend(attachments.map(|attachment| reference(Kind::Attachment, &attachment.meta)));
                }
                Need::Unbound { class: Some(class), .. } => around.push(reference(Kind::Class, &class.meta)),
                _ => {}
            }
        }
        let nodes = &cx.fleet.snapshot.nodes;
        let fits = |position| {
            self.demand.fits(cx.fleet, cx.fleet.node(position, Horizon::Lasting), Horizon::Lasting)
        };
        let has_room =
            pod.node.is_some() || (0..nodes.len()).any(|position| self.node_misfits(position).is_empty());
        let is_relevant =
            |&position: &usize| cx.model.position_of(pod) == Some(position) || (!has_room && fits(position));
        around.extend(
            (0..nodes.len()).filter(is_relevant).map(|position| reference(Kind::Node, &nodes[position].meta)),
        );
        let groups: Vec<_> = cx
            .model
            .reach(&self.demand)
            .groups
            .iter()
            .filter(|_| !has_room)
            .map(|(group, _)| group.name.clone())
            .collect();

        let is_around = |violation: &&Violation| {
            let is_group =
                violation.object.kind == rules::NODE_GROUP && groups.contains(&violation.object.name);
            is_group || (violation.severity == Severity::Error && around.contains(&violation.object))
        };
        // Someone is asking now, so the pod and its claims get no grace. A booting node still does.
        let later = cx.now.checked_add(cx.fleet.policy.grace_period.length).unwrap_or(cx.now);
        let (impatient, patient) =
            (rules::evaluate(&Context::new(cx.fleet, cx.workloads, later)), rules::evaluate(cx));
        let is_own =
            |violation: &&Violation| violation.severity != Severity::Info && own.contains(&violation.object);
        let mut found: Vec<_> = impatient
            .violations()
            .filter(is_own)
            .chain(patient.violations().filter(is_around))
            .cloned()
            .collect();
        found.sort_by_key(|violation| violation.severity);
        found.truncate(5);
        found
    }
}
