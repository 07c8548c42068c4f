//! Which findings bear on one pod.

use foldhash::HashMap;

use super::{Finding, Subject};
use crate::api::{ObjectRef, Severity, Str};
use crate::capacity::{Demand, Horizon, Model, Need, PodFit};
use crate::snapshot::{Kind, NodeIndex, Object, Pod};

/// The findings that are more than Info, by their objects.
pub struct Bearing<'f>(HashMap<&'f ObjectRef, Vec<&'f Finding>>);

impl<'f> Bearing<'f> {
    pub fn new(findings: &'f [Finding]) -> Self {
        let mut by_object: HashMap<_, Vec<_>> = HashMap::default();
        for finding in findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info)
        {
            by_object.entry(&finding.object).or_default().push(finding);
        }
        Self(by_object)
    }

    pub fn on(&self, object: &ObjectRef) -> Vec<&'f Finding> {
        self.0.get(object).cloned().unwrap_or_default()
    }

    /// On the pod, its claims, their volumes and those volumes' attachments.
    pub fn own(
        &self,
        model: &Model<'_>,
        pod: &Object<Pod>,
        demand: &Demand<'_>,
    ) -> Vec<&'f Finding> {
        let mut objects = vec![pod.meta.reference(Kind::Pod.name())];
        for need in &demand.needs {
            objects.extend(
                need.claim()
                    .map(|claim| claim.meta.reference(Kind::Claim.name())),
            );
            if let Need::Bound { volume, .. } = need {
                objects.push(volume.meta.reference(Kind::Volume.name()));
                let attachments = model.attachments_of(volume.name()).iter();
                objects.extend(
                    attachments
                        .map(|attachment| attachment.meta.reference(Kind::Attachment.name())),
                );
            }
        }
        objects.iter().flat_map(|object| self.on(object)).collect()
    }

    /// The errors on the classes of its new claims and on the nodes that it is on or waits for, and
    /// all that is found of the groups that it depends on.
    pub fn around(&self, fit: &PodFit<'_, '_>) -> Vec<&'f Finding> {
        let (fleet, model) = (fit.model.fleet, fit.model);
        let nodes = &fleet.snapshot.nodes;
        let has_room = fit.pod.node.is_some()
            || nodes
                .indexes()
                .any(|index| fit.node_misfits(index).is_empty());
        let is_relevant = |index: &NodeIndex| {
            model.node_of(fit.pod) == Some(*index)
                || (!has_room
                    && fit.demand.fits(
                        fleet,
                        fleet.node(*index, Horizon::Lasting),
                        Horizon::Lasting,
                    ))
        };
        let mut objects: Vec<ObjectRef> = nodes
            .indexes()
            .filter(is_relevant)
            .map(|index| nodes[index].meta.reference(Kind::Node.name()))
            .collect();
        objects.sort();
        for need in &fit.demand.needs {
            if let Need::Unbound {
                class: Some(class), ..
            } = need
            {
                objects.push(class.meta.reference(Kind::Class.name()));
            }
        }
        let mut found: Vec<&Finding> = objects
            .iter()
            .flat_map(|object| self.on(object))
            .filter(|finding| finding.severity == Severity::Error)
            .collect();
        if !has_room || !fit.pod.is_pending {
            for (group, _) in &model.reach(&fit.demand).groups {
                found.extend(self.on(&ObjectRef {
                    kind: Subject::NodeGroup.name().into(),
                    namespace: Str::default(),
                    name: group.name.clone(),
                }));
            }
        }
        found
    }
}

impl Finding {
    /// Whether, as one of a Pending pod's own findings, it says that the pod cannot start. That
    /// does not depend on the severity that a policy gives its rule.
    pub fn blocks_a_pod(&self) -> bool {
        let blocking = [
            super::volume_stranded::RULE.name,
            super::no_default_class::RULE.name,
            super::selected_node_gone::RULE.name,
            super::claim_cannot_provision::RULE.name,
            super::pod_blocked_by_attach_limit::RULE.name,
            super::spread_unsatisfiable::RULE.name,
            super::volume_not_attached::RULE.name,
            super::stale_attachment::RULE.name,
            super::local_volume_cannot_scale::RULE.name,
        ];
        blocking.contains(&self.rule) && !self.is_in_doubt
    }
}
