//! Whether waiting will help a pod, and what will. No I/O.

use super::analysis::{Answer, Case, Prospect};
use crate::api::{Severity, Str, Violation, text};
use crate::capacity::{Horizon, Misfit, Need, NodeGroup};
use crate::rules::{self, Context};
use crate::snapshot::Kind;

impl Case<'_, '_> {
    pub(super) fn outlook(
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

    pub(super) fn advice(&self) -> String {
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

    pub(super) fn violations(&self) -> Vec<Violation> {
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
