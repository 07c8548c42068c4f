//! Attachment slots, counted as the scheduler's NodeVolumeLimits plugin counts them.

use super::{Demand, Misfit, Model, Need};
use crate::api::Str;
use crate::snapshot::{Key, VolumeSource};

/// A volume that several pods share takes one slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot<'a> {
    Volume(&'a Str),
    /// A volume that this claim is still to get.
    Claim(&'a Key),
}

#[derive(Clone, Default)]
struct NodeSlots<'a> {
    mounted: Vec<Slot<'a>>,
    /// Volumes that are attached although no pod on the node uses them.
    lingering: usize,
    /// Attaches that failed for want of a slot.
    refused: usize,
}

/// By position in the node table.
pub struct Slots<'a>(Vec<NodeSlots<'a>>);

impl<'a> Slots<'a> {
    pub(super) fn new(model: &Model<'a>) -> Self {
        let nodes = &model.fleet.snapshot.nodes;
        let mut all = vec![NodeSlots::default(); nodes.len()];
        for usage in model.usages() {
            if let Some(position) = usage.node {
                add(&mut all[position].mounted, model, &usage.demand);
            }
        }
        for attachment in model.workloads.attachments.iter() {
            let Some(node) = nodes.position("", &attachment.node).map(|position| &mut all[position]) else {
                continue;
            };
            node.refused += usize::from(attachment.lacks_slot);
            // The scheduler does not translate an attachment's in-tree volume.
            if let Some(VolumeSource::Csi(id)) =
                model.workloads.volumes.named(&attachment.volume).map(|v| &v.source)
            {
                node.lingering += usize::from(!node.mounted.contains(&Slot::Volume(id)));
            }
        }
        Self(all)
    }

    pub fn used(&self, position: usize) -> usize {
        self.0[position].mounted.len() + self.0[position].lingering
    }

    /// The slots that the node's pods take.
    pub fn mounted(&self, position: usize) -> usize {
        self.0[position].mounted.len()
    }

    pub fn refused(&self, position: usize) -> usize {
        self.0[position].refused
    }

    /// Why the node has no room for the demand's volumes. A node that publishes no limit has room for all.
    pub fn lack(&self, model: &Model<'a>, demand: &Demand<'a>, position: usize) -> Option<Misfit<'a>> {
        let (limit, used) = (model.fleet.limit(position)?, self.used(position));
        if used + demand.needs.len() <= limit {
            return None;
        }
        let mut own = Vec::new();
        add(&mut own, model, demand);
        let wanted = own.iter().filter(|slot| !self.0[position].mounted.contains(slot)).count();
        (wanted > 0 && used + wanted > limit).then_some(Misfit::AttachLimit { used, wanted, limit })
    }
}

fn add<'a>(slots: &mut Vec<Slot<'a>>, model: &Model<'a>, demand: &Demand<'a>) {
    for need in &demand.needs {
        let slot = match *need {
            Need::Bound { volume, .. } => volume.ebs_id().map(Slot::Volume),
            Need::Inline(id) => Some(Slot::Volume(id)),
            Need::Unbound { claim, .. } | Need::Lost(claim) => {
                model.class_of(claim).filter(|class| class.is_ebs()).map(|_| Slot::Claim(&claim.meta.key))
            }
            Need::Missing(_) => None,
        };
        slots.extend(slot.filter(|slot| !slots.contains(slot)));
    }
}
