//! How much room there is: on the nodes that remain, on those to come, and within the limits.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use crate::api::names;
use crate::autoscaler::cluster_limits;
use crate::aws::{Driver, InstanceType, Zone};
use crate::groups::{Fleet, NodeGroup, Scaler};
use crate::scheduling::{Model, NodeLoad, NodeLoads, PodFit, Selection};
use crate::snapshot::{ByNode, Limit, NodeIndex, NodeSet, Resources};
use crate::text::Str;

/// They are counted like a resource.
pub(super) const SLOTS: &str = "attachment slots";
/// What is counted for every pod.
pub(super) const USUAL: [&str; 4] = [names::CPU, names::MEMORY, names::PODS, SLOTS];
/// What the driver reports on most of today's instance types.
const USUAL_SLOTS: u64 = 25;
/// No group is taken to get more nodes than a cluster can have.
const MOST_NODES: usize = 5000;

/// An amount of each of [`Supply::resources`].
#[derive(Clone, PartialEq, PartialOrd)]
pub(super) struct Amounts(pub Box<[u64]>);

impl Amounts {
    pub fn holds(&self, wanted: &Self) -> bool {
        self.0
            .iter()
            .zip(&wanted.0)
            .all(|(own, wanted)| own >= wanted)
    }

    pub fn combine(&mut self, other: &Self, how: fn(u64, u64) -> u64) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = how(*own, *other);
        }
    }

    /// How many pods of this size it holds.
    pub fn times(&self, wanted: &Self) -> u64 {
        let each = self.0.iter().zip(&wanted.0);
        each.filter_map(|(own, &wanted)| own.checked_div(wanted))
            .min()
            .unwrap_or_default()
    }
}

/// What pods can have of a node.
#[derive(Clone)]
pub(super) struct Room {
    pub surely: Amounts,
    pub at_most: Amounts,
}

/// A node that a group may launch.
pub(super) struct Size {
    pub room: Room,
    pub instance: InstanceType,
    pub is_offered: bool,
}

/// The nodes that a group gets without an autoscaler's asking.
pub(super) struct Added<'a> {
    pub in_zone: BTreeMap<&'a Zone, usize>,
    /// Those whose zone is not known.
    pub anywhere: usize,
    /// The successors of its nodes whose zone is not known.
    pub unzoned: usize,
}

impl Added<'_> {
    /// The most of them that may come to these zones.
    pub fn most_in(&self, zones: &BTreeSet<&Zone>) -> usize {
        let zoned: usize = zones.iter().filter_map(|zone| self.in_zone.get(zone)).sum();
        let others = self.anywhere + self.unzoned;
        // Where each zone has its share, none gets more than one of the rest.
        zoned
            + if self.in_zone.is_empty() {
                others
            } else {
                others.min(zones.len())
            }
    }
}

pub(super) struct Supply<'a> {
    /// The usual ones, and then the others that some pod requests.
    pub resources: Vec<&'a str>,
    pub nodes: ByNode<Room>,
    /// The nodes whose zone is known.
    pub zoned: NodeSet,
    /// By the places of the groups.
    pub added: BTreeMap<usize, Added<'a>>,
    pub limits: Vec<Limit>,
    /// For each group, the places of those that hold for it.
    pub limits_of: Vec<Vec<usize>>,
    sizes: HashMap<(usize, Selection), Rc<[Size]>>,
    loads: &'a NodeLoads,
}

impl<'a> Supply<'a> {
    pub fn new(
        model: &Model<'a>,
        loads: &'a NodeLoads,
        requests: impl Iterator<Item = &'a Resources>,
    ) -> Self {
        let fleet = model.fleet;
        let others: BTreeSet<&str> = requests
            .flat_map(Resources::others)
            .map(|(name, _)| name)
            .collect();
        let resources: Vec<&str> = USUAL.into_iter().chain(others).collect();
        let room = |index: NodeIndex| {
            let is_empty = fleet
                .planned
                .replaced_nodes
                .contains(fleet.nodes[index].name());
            room_of(fleet, loads, index, is_empty, &resources)
        };
        let is_zoned = |index: NodeIndex| {
            !fleet
                .planned
                .unzoned_nodes
                .contains(fleet.nodes[index].name())
        };
        let zoned = fleet.nodes.all().keeping(is_zoned);
        let added = |(place, group)| Some((place, Added::of(fleet, group, &zoned)?));
        let (limits, limits_of) = limits(fleet);
        Self {
            nodes: fleet.nodes.map(room),
            added: fleet.groups.iter().enumerate().filter_map(added).collect(),
            sizes: HashMap::default(),
            resources,
            zoned,
            limits,
            limits_of,
            loads,
        }
    }

    pub fn wanted(&self, requests: &Resources, disks: usize) -> Amounts {
        let amount = |resource: &&str| match *resource {
            names::PODS => 1,
            SLOTS => disks as u64,
            resource => requests.get(resource),
        };
        Amounts(self.resources.iter().map(amount).collect())
    }

    /// The nodes that the group may launch for the pod, the smallest first.
    pub fn sizes(&mut self, fit: &PodFit<'a, '_>, place: usize) -> Rc<[Size]> {
        let key = (
            place,
            fit.model
                .filter
                .classes
                .of_placement(fit.required.placement)
                .selection,
        );
        if let Some(known) = self.sizes.get(&key) {
            return known.clone();
        }
        let group = &fit.fleet.groups[place];
        let sizes: Rc<[Size]> = if group.is_pool() {
            self.of_pool(fit, group).into()
        } else {
            [self.of_group(fit.fleet, group)].into()
        };
        self.sizes.insert(key, sizes.clone());
        sizes
    }

    fn of_pool(&self, fit: &PodFit<'a, '_>, pool: &NodeGroup) -> Vec<Size> {
        let daemons = fit.model.heaviest_per_node_load(pool);
        let limit = |&index: &NodeIndex| slot_limit(fit.fleet, index);
        let slots = pool.nodes.iter().filter_map(limit).min();
        let size = |(instance, is_offered): (InstanceType, bool)| Size {
            room: room_of_type(&instance, &daemons, slots, &self.resources),
            instance,
            is_offered,
        };
        let mut sizes: Vec<Size> = fit.instance_types(pool).into_iter().map(size).collect();
        sizes.sort_by_key(|size| {
            [names::CPU, names::MEMORY].map(|own| size.instance.capacity(own).1)
        });
        sizes
    }

    /// Its next node is like those that it has.
    fn of_group(&self, fleet: &Fleet, group: &NodeGroup) -> Size {
        let instance = group.instance_type();
        let sized = group
            .nodes
            .iter()
            .filter(|&&index| fleet.nodes[index].allocatable.is_some());
        let rooms = sized.map(|&index| room_of(fleet, self.loads, index, true, &self.resources));
        let room = rooms.reduce(|mut all, other| {
            all.surely.combine(&other.surely, u64::min);
            all.at_most.combine(&other.at_most, u64::max);
            all
        });
        let of_type = || room_of_type(&instance, &Resources::default(), None, &self.resources);
        Size {
            room: room.unwrap_or_else(of_type),
            instance,
            is_offered: true,
        }
    }
}

impl<'a> Added<'a> {
    /// AWS keeps an Auto Scaling group even over its zones, and Karpenter does not a static pool.
    fn of(fleet: &Fleet, group: &'a NodeGroup, zoned: &NodeSet) -> Option<Self> {
        let unzoned = group
            .nodes
            .iter()
            .filter(|&&index| !zoned.contains(index))
            .count();
        let count = group.added_nodes.min(MOST_NODES);
        let is_even = !group.is_pool() || group.zones.len() == 1;
        let share = (group.nodes.len() + count).checked_div(group.zones.len())?;
        if count + unzoned == 0 || group.halted.is_some() {
            return None;
        }
        let lacking = |zone: &'a Zone| {
            let is_there = |index: &&NodeIndex| {
                zoned.contains(**index) && fleet.nodes[**index].zone.as_ref() == Some(zone)
            };
            (
                zone,
                share.saturating_sub(group.nodes.iter().filter(is_there).count()),
            )
        };
        let mut in_zone: BTreeMap<_, _> = group.zones.iter().map(lacking).collect();
        if !is_even || in_zone.values().sum::<usize>() > count {
            in_zone.clear();
        }
        Some(Self {
            anywhere: count - in_zone.values().sum::<usize>(),
            in_zone,
            unzoned,
        })
    }
}

fn limits(fleet: &Fleet) -> (Vec<Limit>, Vec<Vec<usize>>) {
    let of_flags = fleet
        .cluster_autoscalers()
        .flat_map(|(_, flags)| cluster_limits(fleet, flags));
    let mut all: Vec<Limit> = of_flags.map(|(_, limit)| limit).collect();
    let shared = 0..all.len();
    let of_group = |group: &NodeGroup| {
        let first = all.len();
        all.extend(group.all_limits());
        let shared = shared
            .clone()
            .filter(|_| group.scaler == Scaler::ClusterAutoscaler);
        (first..all.len()).chain(shared).collect()
    };
    let places = fleet.groups.iter().map(of_group).collect();
    (all, places)
}

fn slot_limit(fleet: &Fleet, index: NodeIndex) -> Option<u64> {
    let limits = Driver::all().filter_map(|driver| fleet.limit(index, driver));
    limits.min().map(|limit| limit as u64)
}

fn room_of_type(
    instance: &InstanceType,
    daemons: &Resources,
    slots: Option<u64>,
    resources: &[&str],
) -> Room {
    let more = InstanceType::beyond_reserve(daemons);
    let bounds = |&resource: &&str| {
        if resource == SLOTS {
            (slots.unwrap_or(USUAL_SLOTS), u64::MAX)
        } else {
            let (surely, at_most) = instance.allocatable(resource).into_inner();
            (surely.saturating_sub(more.get(resource)), at_most)
        }
    };
    let (surely, at_most): (Vec<_>, Vec<_>) = resources.iter().map(bounds).unzip();
    Room {
        surely: Amounts(surely.into()),
        at_most: Amounts(at_most.into()),
    }
}

/// `is_empty` leaves it only the DaemonSets' pods.
fn room_of(
    fleet: &Fleet,
    loads: &NodeLoads,
    index: NodeIndex,
    is_empty: bool,
    resources: &[&str],
) -> Room {
    let (node, none) = (&fleet.nodes[index], NodeLoad::default());
    let (load, slots) = (
        loads.get(node.name()).unwrap_or(&none),
        slot_limit(fleet, index),
    );
    if node.allocatable.is_none() && is_empty {
        let name = node
            .labels
            .get(names::INSTANCE_TYPE)
            .map_or("", Str::as_str);
        return room_of_type(&InstanceType::named(name), &load.per_node, slots, resources);
    }
    let left = |&resource: &&str| {
        let offer = node.allocatable.as_ref().map(|offer| offer.get(resource));
        let (offer, taken) = match (resource, is_empty) {
            (SLOTS, true) => (slots, 0),
            (SLOTS, false) => (slots, load.slots.iter().map(|&(_, used)| used as u64).sum()),
            (names::PODS, true) => (offer.filter(|&most| most > 0), load.per_node_pods),
            (names::PODS, false) => (offer.filter(|&most| most > 0), load.pods),
            (_, true) => (offer, load.per_node.get(resource)),
            (_, false) => (offer, load.requests.get(resource)),
        };
        offer.unwrap_or(u64::MAX).saturating_sub(taken)
    };
    let surely = Amounts(resources.iter().map(left).collect());
    Room {
        at_most: surely.clone(),
        surely,
    }
}
