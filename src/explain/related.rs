//! The findings that bear on one pod.

use super::pod::Case;
use crate::api::{ObjectRef, Severity, Str};
use crate::capacity::{Horizon, Need};
use crate::rules::{self, Context, Finding, Rule, Subject};
use crate::snapshot::{Kind, NodeIndex};

const MOST_SHOWN: usize = 5;

impl Case<'_, '_> {
    /// Worst first.
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut found = self.findings_on_own_objects();
        found.extend(self.findings_around());
        found.sort_by_key(|finding| finding.severity);
        found.truncate(MOST_SHOWN);
        found
    }

    /// On the pod, its claims, their volumes and those volumes' attachments.
    fn findings_on_own_objects(&self) -> Vec<Finding> {
        let cx = self.cx;
        let mut own = vec![self.pod.meta.reference(Kind::Pod.name())];
        for need in &self.fit.demand.needs {
            own.extend(
                need.claim()
                    .map(|claim| claim.meta.reference(Kind::Claim.name())),
            );
            if let Need::Bound { volume, .. } = need {
                own.push(volume.meta.reference(Kind::Volume.name()));
                let attachments = cx
                    .workloads
                    .attachments
                    .iter()
                    .filter(|attachment| attachment.volume == *volume.name());
                own.extend(
                    attachments
                        .map(|attachment| attachment.meta.reference(Kind::Attachment.name())),
                );
            }
        }
        // Someone is asking now, so these get no grace. A booting node still does.
        let later = cx
            .now
            .checked_add(cx.fleet.policy.grace_period.length)
            .unwrap_or(cx.now);
        let can_report_one = |rule: &Rule| {
            rule.name != rules::POD_STUCK
                && own.iter().any(|object| object.kind == rule.subject.name())
        };
        let impatient = Context::new(cx.fleet, cx.workloads, later);
        let mut found = rules::evaluate_where(&impatient, can_report_one).findings;
        found.retain(|finding| finding.severity != Severity::Info && own.contains(&finding.object));
        found
    }

    /// On the classes of its new claims, and on the nodes and groups that it is on or waits for.
    /// `PodStuck` is among these, since it depends on them.
    fn findings_around(&self) -> Vec<Finding> {
        let (fleet, model) = (self.cx.fleet, &self.cx.model);
        let nodes = &fleet.snapshot.nodes;
        let has_room = self.pod.node.is_some()
            || nodes
                .indexes()
                .any(|index| self.fit.node_misfits(index).is_empty());
        let is_relevant = |index: NodeIndex| {
            model.node_of(self.pod) == Some(index)
                || (!has_room
                    && self.fit.demand.fits(
                        fleet,
                        fleet.node(index, Horizon::Lasting),
                        Horizon::Lasting,
                    ))
        };
        let mut around: Vec<ObjectRef> = nodes
            .indexed()
            .filter(|(index, _)| is_relevant(*index))
            .map(|(_, node)| node.meta.reference(Kind::Node.name()))
            .collect();
        for need in &self.fit.demand.needs {
            if let Need::Unbound {
                class: Some(class), ..
            } = need
            {
                around.push(class.meta.reference(Kind::Class.name()));
            }
        }
        if !has_room {
            around.extend(
                model
                    .reach(&self.fit.demand)
                    .groups
                    .iter()
                    .map(|(group, _)| ObjectRef {
                        kind: Subject::NodeGroup.name().into(),
                        namespace: Str::default(),
                        name: group.name.clone(),
                    }),
            );
        }
        let pod = self.pod.meta.reference(Kind::Pod.name());
        let mut found = rules::evaluate(self.cx).findings;
        found.retain(|finding| match finding.subject {
            Subject::Object(Kind::Pod) => finding.rule == rules::POD_STUCK && finding.object == pod,
            Subject::NodeGroup => around.contains(&finding.object),
            _ => finding.severity == Severity::Error && around.contains(&finding.object),
        });
        found
    }
}
