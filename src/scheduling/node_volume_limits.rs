//! Attachment slots, counted for each node and driver as the scheduler's NodeVolumeLimits plugin
//! counts them.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::{FilterFailure, Memo, Model, PodRequirements, PodVolume};
use crate::aws::Driver;
use crate::snapshot::{Key, NodeIndex, NodeSet};
use crate::text::Str;

/// What takes a slot. A volume that several pods share takes one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot<'a> {
    /// By its id.
    Disk(&'a Str),
    /// A disk that this claim is still to get.
    Claim(&'a Key),
}

/// The use of one driver's slots on one node.
#[derive(Default)]
pub struct SlotUse<'a> {
    /// What the node's pods take.
    pub mounted: Vec<Slot<'a>>,
    /// Disks that are attached although no pod that the model has uses them.
    lingering: usize,
    /// Attaches that failed for want of a slot.
    pub refused: usize,
}

impl SlotUse<'_> {
    pub fn used(&self) -> usize {
        self.mounted.len() + self.lingering
    }
}

pub struct Slots<'a> {
    uses: HashMap<(NodeIndex, &'static Driver), SlotUse<'a>>,
    /// Each mounted slot with its node, sorted.
    mounts: OnceCell<Vec<(Slot<'a>, NodeIndex)>>,
    /// The nodes that have fewer free slots of a driver than so many.
    short: Memo<(&'static Driver, usize), NodeSet>,
}

impl<'a> Slots<'a> {
    pub fn new(model: &Model<'a>) -> Self {
        let mut all: HashMap<_, SlotUse> = HashMap::default();
        for consumer in model.consumers() {
            let Some(index) = consumer.node else { continue };
            for (driver, slot) in model.slots_of(&consumer.required) {
                let mounted = &mut all.entry((index, driver)).or_default().mounted;
                if !mounted.contains(&slot) {
                    mounted.push(slot);
                }
            }
        }
        for attachment in model.workloads.attachments.iter() {
            let Some(index) = model.fleet.nodes.index_of(&attachment.node) else {
                continue;
            };
            let slots = all.entry((index, attachment.driver)).or_default();
            slots.refused += usize::from(attachment.lacks_slot);
            let disk = model
                .workloads
                .volumes
                .named(&attachment.volume)
                .and_then(|volume| volume.disk.as_ref());
            // The scheduler does not translate an attachment's in-tree volume.
            if let Some(disk) = disk.filter(|disk| !disk.is_in_tree) {
                slots.lingering += usize::from(!slots.mounted.contains(&Slot::Disk(&disk.id)));
            }
        }
        for (name, load) in model.loads.into_iter().flatten() {
            let index = model.fleet.nodes.index_of(name);
            for (index, &(driver, used)) in index.into_iter().cycle().zip(&load.slots) {
                all.entry((index, driver)).or_default().lingering = used;
            }
        }
        Self {
            uses: all,
            mounts: OnceCell::new(),
            short: Memo::default(),
        }
    }

    /// Every node and driver with a pod or an attachment, in no set order.
    pub fn iter(&self) -> impl Iterator<Item = (NodeIndex, &'static Driver, &SlotUse<'a>)> {
        let uses = self.uses.iter();
        uses.map(|(&(index, driver), slots)| (index, driver, slots))
    }

    pub fn used(&self, index: NodeIndex, driver: &'static Driver) -> usize {
        self.uses.get(&(index, driver)).map_or(0, SlotUse::used)
    }

    /// Why the node has no room for the pod's disks. A driver that publishes no limit has room
    /// for all.
    pub fn lack(
        &self,
        model: &Model<'a>,
        required: &PodRequirements<'a>,
        index: NodeIndex,
    ) -> Option<FilterFailure<'a>> {
        let needed = model.slots_of(required);
        Driver::all().find_map(|driver| {
            let (limit, used) = (model.fleet.limit(index, driver)?, self.used(index, driver));
            let mounted = self
                .uses
                .get(&(index, driver))
                .map_or(&[][..], |slots| &slots.mounted);
            let wanted = needed
                .iter()
                .filter(|(own, slot)| *own == driver && !mounted.contains(slot))
                .count();
            (wanted > 0 && used + wanted > limit).then_some(FilterFailure::AttachLimit {
                used,
                wanted,
                limit,
            })
        })
    }

    /// The nodes for which there is such a lack.
    pub fn lacking_nodes(&self, model: &Model<'a>, required: &PodRequirements<'a>) -> NodeSet {
        let (fleet, needed) = (model.fleet, model.slots_of(required));
        let mut lacking = fleet.nodes.set_of([]);
        for driver in Driver::all() {
            let wanted = needed.iter().filter(|(own, _)| *own == driver).count();
            let is_short = |index: NodeIndex| {
                let limit = fleet.limit(index, driver);
                limit.is_some_and(|limit| self.used(index, driver) + wanted > limit)
            };
            if wanted > 0 {
                let work_out = || fleet.nodes.all().keeping(is_short);
                lacking = lacking.or(&self.short.nodes((driver, wanted), work_out));
            }
        }
        // A node that has one of the disks already needs fewer slots.
        for index in needed.iter().flat_map(|&(_, slot)| self.nodes_with(slot)) {
            lacking.set(index, self.lack(model, required, index).is_some());
        }
        lacking
    }

    fn nodes_with(&self, slot: Slot<'a>) -> impl Iterator<Item = NodeIndex> {
        let mounts = self.mounts.get_or_init(|| {
            let mut mounts = Vec::new();
            for (index, _, slots) in self.iter() {
                mounts.extend(slots.mounted.iter().map(|&slot| (slot, index)));
            }
            mounts.sort_unstable();
            mounts
        });
        let from = &mounts[mounts.partition_point(|&(own, _)| own < slot)..];
        from.iter()
            .map_while(move |&(own, index)| (own == slot).then_some(index))
    }
}

impl<'a> Model<'a> {
    /// The slots that a pod takes, each once.
    pub fn slots_of(&self, required: &PodRequirements<'a>) -> Vec<(&'static Driver, Slot<'a>)> {
        let slot_of = |pod_volume: &PodVolume<'a>| match *pod_volume {
            PodVolume::Bound { volume, .. } => volume
                .disk
                .as_ref()
                .map(|disk| (disk.driver, Slot::Disk(&disk.id))),
            PodVolume::Inline(id) => Some((pod_volume.driver()?, Slot::Disk(id))),
            PodVolume::Unbound { claim, .. } | PodVolume::Lost(claim) => Some((
                self.class_of(claim)?.driver()?,
                Slot::Claim(&claim.meta.key),
            )),
            PodVolume::Missing(_) => None,
        };
        let mut slots = Vec::new();
        for slot in required.volumes.iter().filter_map(slot_of) {
            if !slots.contains(&slot) {
                slots.push(slot);
            }
        }
        slots
    }
}
