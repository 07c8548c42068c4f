//! The cluster once its nodes have followed a change to their groups.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::unjudged::{self, Unjudged};
use super::{Scenario, controllers, sizes};
use crate::api::names;
use crate::aws::{InstanceType, Zone};
use crate::groups::{Fleet, NodeGroup, Scaler};
use crate::k8s::{Labels, Taint};
use crate::snapshot::{GroupId, Infrastructure, Limit, Node, Object, Planned, PoolKind, Resources};
use crate::text::Str;

pub struct Settled {
    pub fleet: Fleet,
    /// What could not be applied, and each name that matches nothing.
    pub faults: Vec<String>,
    pub unjudged: Vec<Unjudged>,
}

enum Fate {
    Goes,
    Becomes(Node),
}

impl Scenario {
    pub fn settle(&self, before: &Fleet) -> Settled {
        let mut faults = Vec::new();
        let mut fleet = Fleet::new(self.lay_over(before, &mut faults));
        let notes = |planned: &Planned| {
            planned.removed_groups.len() + planned.added_nodes.len() + planned.unsure_zones.len()
        };
        let noted = notes(&fleet.planned);
        let sizes = sizes::note(before, &mut fleet);
        let mut planned = fleet.planned.clone();
        let fates = fates(
            before,
            &fleet,
            &sizes,
            self.touches_workloads(),
            &mut planned,
        );
        if notes(&planned) > noted || !fates.is_empty() {
            fleet = Fleet::new(carry_out(
                fates,
                Infrastructure {
                    planned,
                    ..fleet.snapshot
                },
            ));
        }
        let is_stopped = controllers::stop_homeless(before, &mut fleet);
        if controllers::note_drivers(before, &mut fleet) || is_stopped {
            fleet = Fleet::new(fleet.snapshot);
        }
        Settled {
            unjudged: unjudged::of_pools(before, &fleet),
            fleet,
            faults,
        }
    }
}

/// What becomes of the nodes that do not stay as they are. A node that had drifted from its group
/// before is not this change's doing, and stays.
fn fates(
    before: &Fleet,
    after: &Fleet,
    sizes: &BTreeMap<GroupId, usize>,
    changes_pods: bool,
    planned: &mut Planned,
) -> HashMap<Str, Fate> {
    let mut fates = HashMap::default();
    for (old, new) in sizes::pairs(before, &after.groups) {
        let Some(old) = old else { continue };
        let is_removed = planned.removed_groups.contains_key(&new.id())
            || (new.max_size == Some(0) && old.max_size != Some(0));
        let is_alike = (&old.zones, &old.labels, &old.stamp, old.halted)
            == (&new.zones, &new.labels, &new.stamp, new.halted)
            && (old.built_in_driver, old.is_foreign) == (new.built_in_driver, new.is_foreign);
        let nodes = || old.nodes.iter().map(|&index| &before.nodes[index]);
        if is_removed {
            fates.extend(nodes().map(|node| (node.name().clone(), Fate::Goes)));
        } else if let Some(&size) = sizes.get(&new.id()) {
            let successor = |node: &Object<Node>| match fate(node, old, new) {
                Some(Fate::Goes) => None,
                Some(Fate::Becomes(facts)) => Some(Object {
                    meta: node.meta.clone(),
                    facts,
                }),
                None => Some(node.clone()),
            };
            let kept = sizes::spread(nodes().filter_map(successor).collect(), new, size, planned);
            fates.extend(nodes().map(|node| (node.name().clone(), Fate::Goes)));
            fates.extend(
                kept.into_iter()
                    .map(|node| (node.name().clone(), Fate::Becomes(node.facts))),
            );
            planned.reduced_nodes.extend(
                nodes()
                    .filter(|_| size < old.nodes.len())
                    .map(|node| node.name().clone()),
            );
        } else if !is_alike && old.halted.is_none() {
            // Karpenter sizes a successor for its pods. It is like the old node only while they and
            // the limits allow that.
            let is_tight = |limit: &Limit| changes_pods || limit.used > limit.amount;
            let is_resized = new.scaler == Scaler::Karpenter && new.limits.iter().any(is_tight);
            let fate =
                |node| fate(node, old, new).map(|own| if is_resized { Fate::Goes } else { own });
            fates.extend(nodes().filter_map(|node| Some((node.name().clone(), fate(node)?))));
        }
    }
    let is_lost = |node: &&Object<Node>| {
        node.zone
            .as_ref()
            .is_some_and(|zone| planned.lost_zones.contains(zone))
    };
    fates.extend(
        before
            .nodes
            .iter()
            .filter(is_lost)
            .map(|node| (node.name().clone(), Fate::Goes)),
    );
    fates
}

fn has_zone(group: &NodeGroup, node: &Node) -> bool {
    let may_have =
        |zone: &Zone| group.has_unseen_zones && group.labels.allows(names::ZONE, &zone.0);
    node.zone
        .as_ref()
        .is_none_or(|zone| group.zones.contains(zone) || may_have(zone))
}

fn fate(node: &Node, old: &NodeGroup, new: &NodeGroup) -> Option<Fate> {
    if !has_zone(old, node) {
        return None;
    }
    if new.halted.is_some()
        || (old.built_in_driver, old.is_foreign) != (new.built_in_driver, new.is_foreign)
    {
        return Some(Fate::Goes);
    }
    let mut next = restamped(node, &old.stamp, &new.stamp);
    if !has_zone(new, node) {
        // Karpenter launches what the pods need. Any other group keeps its size in the zones left.
        let Some(zone) = new.zones.first().filter(|_| !new.is_pool()) else {
            return Some(Fate::Goes);
        };
        next = sizes::moved(next, zone);
    }
    let is_ruled_out = |(key, value): &(Str, Str)| {
        let key = names::canonical_label(key);
        new.is_pool() && old.labels.allows(key, value) && !new.labels.allows(key, value)
    };
    // Files may leave out a label of the instance type, which every real node has.
    let is_unseen = |key: &Str| {
        let is_of_type = key.starts_with(names::INSTANCE_PREFIX) || key == names::INSTANCE_TYPE;
        is_of_type
            && node.labels.get(key).is_none()
            && old.labels.requirements(key) != new.labels.requirements(key)
    };
    if new.scaler == Scaler::Karpenter && new.labels.keys().any(is_unseen) {
        return Some(Fate::Goes);
    }
    if next.labels.iter().any(is_ruled_out) {
        if new.scaler == Scaler::Karpenter {
            return Some(Fate::Goes);
        }
        let allowed = |label: &(Str, Str)| {
            if !is_ruled_out(label) {
                return Some(label.clone());
            }
            let value = new
                .labels
                .values(names::canonical_label(&label.0))?
                .next()?;
            Some((label.0.clone(), value.clone()))
        };
        next.labels = next.labels.iter().filter_map(allowed).collect();
        next.allocatable = None;
    }
    (next != *node).then_some(Fate::Becomes(next))
}

fn restamped(
    node: &Node,
    (old_labels, old_taints): &(Labels, Vec<Taint>),
    (labels, taints): &(Labels, Vec<Taint>),
) -> Node {
    let mut next = node.clone();
    next.labels = node.labels.patched(old_labels, labels);
    let [old_type, new_type] =
        [node, &next].map(|own| own.labels.get(names::INSTANCE_TYPE).map_or("", Str::as_str));
    if old_type != new_type
        && !InstanceType::named(old_type).has_size_of(&InstanceType::named(new_type))
    {
        next.allocatable = None;
    }
    if old_taints != taints {
        let kept = node
            .taints
            .iter()
            .filter(|taint| !old_taints.contains(taint));
        next.taints =
            Vec::from_iter(kept.chain(taints).cloned().collect::<BTreeSet<Taint>>()).into();
    }
    next
}

fn carry_out(mut fates: HashMap<Str, Fate>, mut snapshot: Infrastructure) -> Infrastructure {
    let mut departed = Vec::new();
    snapshot
        .nodes
        .retain_mut(|node| match fates.remove(node.name()) {
            None => true,
            Some(Fate::Goes) => {
                departed.push(node.clone());
                false
            }
            Some(Fate::Becomes(next)) => {
                snapshot.planned.replaced_nodes.insert(node.name().clone());
                node.facts = next;
                true
            }
        });
    snapshot
        .csi_nodes
        .retain_mut(|csi| snapshot.nodes.named(csi.name()).is_some());
    free_limits(&mut snapshot, &departed);
    snapshot.planned.departed_nodes.extend(departed);
    snapshot
}

/// A pool that has lost nodes has used only what the others have.
fn free_limits(snapshot: &mut Infrastructure, departed: &[Object<Node>]) {
    for kind in [PoolKind::NodePool, PoolKind::Provisioner] {
        let names: HashSet<&Str> = departed
            .iter()
            .filter_map(|node| node.labels.get(kind.label()))
            .collect();
        let pools = snapshot.pools_of(kind).iter();
        let limited = pools.filter(|pool| !pool.limits.is_empty() && names.contains(pool.name()));
        let mut used: HashMap<Str, Resources> = limited
            .map(|pool| (pool.name().clone(), snapshot.capacity_of(pool)))
            .collect();
        let pools = match kind {
            PoolKind::NodePool => &mut snapshot.node_pools,
            PoolKind::Provisioner => &mut snapshot.provisioners,
        };
        pools.retain_mut(|pool| {
            if let Some(used) = used.remove(pool.name()) {
                pool.facts.set_used(used);
            }
            true
        });
    }
}
