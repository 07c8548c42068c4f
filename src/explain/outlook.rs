//! Whether waiting will help a pod, and what will.

use super::pod::{Case, Verdict, Waiting};
use crate::api::{Remedy, Severity, ShellCommand, Str, text};
use crate::capacity::{Launch, Need, NodeGroup};
use crate::rules::{self, Finding, Subject};
use crate::snapshot::{BindingMode, Kind, NodeIndex};

fn waiting(helps: Verdict, reason: impl Into<String>) -> Waiting {
    Waiting {
        helps,
        reason: reason.into(),
    }
}

impl Case<'_, '_> {
    pub(super) fn outlook(
        &self,
        fitting_nodes: &[Str],
        launches: &[(&NodeGroup, Launch<'_>)],
        findings: &[Finding],
    ) -> Waiting {
        if !rules::problems(self.cx.fleet, self.cx.workloads).is_empty() {
            return waiting(Verdict::Unknown, "Some input could not be read.");
        }
        let errors = || {
            findings
                .iter()
                .filter(|finding| finding.severity == Severity::Error)
        };
        // A class's error may or may not stop a volume: one that fails to encrypt does not. What a
        // group's error or `PodStuck` means for this pod is in the groups' own answers.
        let is_blocked = errors().any(|finding| {
            finding.rule != rules::POD_STUCK
                && !matches!(
                    finding.subject,
                    Subject::Object(Kind::Class) | Subject::NodeGroup
                )
        });
        let Waiting { helps, reason } = match &self.pod.unscheduled {
            None if !self.pod.is_pending => waiting(
                Verdict::No,
                "The pod has started, so there is nothing to wait for.",
            ),
            None if is_blocked => waiting(
                Verdict::No,
                "The pod has a node, but its volumes cannot be attached there.",
            ),
            None => waiting(
                Verdict::Unknown,
                "The pod has a node. Its events say what it still waits for.",
            ),
            Some(unscheduled) if unscheduled.gated => waiting(
                Verdict::No,
                "Scheduling gates hold the pod back until their owner lifts them.",
            ),
            Some(_) => self.outlook_for_a_node(fitting_nodes, launches, is_blocked),
        };
        let doubt = match helps {
            Verdict::Yes if errors().next().is_some() => {
                "the error below may keep it from starting"
            }
            Verdict::Yes if self.pod.placement.has_pod_affinity => {
                "it has required affinity to other pods, which is not judged here"
            }
            _ => return Waiting { helps, reason },
        };
        waiting(Verdict::Unknown, format!("{reason} But {doubt}."))
    }

    fn outlook_for_a_node(
        &self,
        fitting_nodes: &[Str],
        launches: &[(&NodeGroup, Launch<'_>)],
        is_blocked: bool,
    ) -> Waiting {
        let (cx, needs) = (self.cx, &self.fit.demand.needs);
        let nodes = &cx.fleet.snapshot.nodes;
        let is_booting =
            |index: NodeIndex| !cx.is_old(&nodes[index].meta) && self.fit.fits_once_booted(index);
        if fitting_nodes.is_empty() && nodes.indexes().any(is_booting) {
            waiting(Verdict::Yes, "A node that will fit is still booting.")
        } else if is_blocked && cx.is_old(&self.pod.meta) {
            waiting(Verdict::No, "The cause below does not go away by itself.")
        } else if !fitting_nodes.is_empty() {
            let nodes = text::list(fitting_nodes);
            waiting(
                Verdict::Yes,
                format!("It fits {nodes}, so the scheduler should place it."),
            )
        } else if let Some(outlook) = self.outlook_for_a_launch(launches) {
            outlook
        } else if !is_blocked && needs.iter().any(|need| self.is_being_provisioned(need)) {
            waiting(Verdict::Unknown, "A new claim's volume is not made yet.")
        } else if let Some(doubt) = cx.groups_in_doubt() {
            waiting(
                Verdict::Unknown,
                format!("No node fits, and no known group will launch one. {doubt}"),
            )
        } else {
            waiting(Verdict::No, "No node fits, and no group will launch one.")
        }
    }

    /// `None` if every group is known to launch no node.
    fn outlook_for_a_launch(&self, launches: &[(&NodeGroup, Launch<'_>)]) -> Option<Waiting> {
        let launching = launches
            .iter()
            .filter(|(_, launch)| matches!(launch, Launch::Yes(_)));
        let launching: Vec<&Str> = launching.map(|(group, _)| &group.name).collect();
        if launching.is_empty() {
            let (group, launch) = launches
                .iter()
                .find(|(_, launch)| matches!(launch, Launch::Unknown(..)))?;
            return Some(waiting(
                Verdict::Unknown,
                format!("{} may launch a node {launch}.", group.name),
            ));
        }
        let groups = text::list(launching);

        Some(
            if self.fit.demand.needs.iter().any(Need::awaits_local_volume) {
                waiting(
                    Verdict::Unknown,
                    format!(
                        "{groups} can launch a node for it, but that node may offer no local \
                         volume."
                    ),
                )
            } else {
                waiting(
                    Verdict::Yes,
                    format!(
                        "{groups} can launch a node for it, if a large enough instance type is to \
                         be had."
                    ),
                )
            },
        )
    }

    fn is_being_provisioned(&self, need: &Need<'_>) -> bool {
        let Need::Unbound {
            claim,
            class: Some(class),
            ..
        } = need
        else {
            return false;
        };
        class.binding_mode == BindingMode::Immediate && !self.cx.is_old(&claim.meta)
    }

    /// What to do when no rule says.
    pub(super) fn advice(&self, launches: &[(&NodeGroup, Launch<'_>)]) -> Remedy {
        let on_claim = self.fit.demand.needs.iter().find_map(advice_on_claim);
        on_claim.or_else(|| rules::remedy_for_pod(&self.fit, launches)).unwrap_or_else(|| {
            Remedy::new(
                "Add a node or a node group without the faults listed above, or change what the \
                 pod asks for.",
            )
        })
    }
}

fn advice_on_claim(need: &Need<'_>) -> Option<Remedy> {
    Some(match need {
        Need::Missing(name) => Remedy::new(format!(
            "Create claim {}, or correct its name in the pod.",
            text::cite(name)
        )),
        Need::Lost(claim) => Remedy::new(format!(
            "Restore volume {}, or re-create claim {}.",
            text::cite(&claim.volume),
            claim.name()
        )),
        Need::Unbound {
            claim, class: None, ..
        } => Remedy::new(format!(
            "Create the class that claim {} names, or re-create the claim with another.",
            claim.name()
        )),
        Need::Unbound {
            claim,
            class: Some(class),
            ..
        } if class.binding_mode == BindingMode::Immediate => {
            let describe = ShellCommand::new("kubectl describe pvc -n")
                .arg(claim.namespace())
                .arg(claim.name());
            Remedy::new("See why the claim gets no volume").run(describe)
        }
        _ => return None,
    })
}
