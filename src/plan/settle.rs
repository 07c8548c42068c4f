//! The cluster once its nodes have followed a change to their groups.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Scenario, sizes};
use crate::api::names;
use crate::aws::Zone;
use crate::groups::{Fleet, NodeGroup, Scaler};
use crate::k8s::{Labels, Taint};
use crate::snapshot::{Infrastructure, Node, Object, Resources};
use crate::text::Str;

pub struct Settled {
    pub fleet: Fleet,
    /// The nodes that give way to others. Each successor stands in the fleet under the old name.
    replaced: HashSet<Str>,
    /// What could not be applied, and each name that matches nothing.
    pub faults: Vec<String>,
}

/// A fleet as it is, or as it will settle.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub(super) fleet: &'a Fleet,
    replaced: Option<&'a HashSet<Str>>,
}

impl<'a> Cluster<'a> {
    pub fn as_it_is(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            replaced: None,
        }
    }

    /// Whether a pod on this node goes on running there.
    pub(super) fn keeps(self, node: &Str) -> bool {
        self.fleet.nodes.named(node).is_some()
            && !self
                .replaced
                .is_some_and(|replaced| replaced.contains(node))
    }
}

impl Settled {
    pub fn cluster(&self) -> Cluster<'_> {
        Cluster {
            fleet: &self.fleet,
            replaced: Some(&self.replaced),
        }
    }
}

enum Fate {
    Goes,
    Becomes(Node),
}

impl Scenario {
    pub fn settle(&self, before: &Fleet) -> Settled {
        let mut faults = Vec::new();
        let mut fleet = Fleet::new(self.lay_over(before, &mut faults));
        let is_corrected = sizes::note(before, &mut fleet);
        let fates = fates(before, &fleet);
        let is_replaced =
            |(name, fate): (&Str, &Fate)| matches!(fate, Fate::Becomes(_)).then(|| name.clone());
        let replaced = fates.iter().filter_map(is_replaced).collect();
        if is_corrected || !fates.is_empty() {
            fleet = Fleet::new(carry_out(fates, fleet.snapshot));
        }
        Settled {
            fleet,
            replaced,
            faults,
        }
    }
}

/// What becomes of the nodes that do not stay as they are. A node that had drifted from its group
/// before is not this change's doing, and stays.
fn fates(before: &Fleet, after: &Fleet) -> HashMap<Str, Fate> {
    let (nodes, planned) = (&before.nodes, &after.planned);
    let mut fates = HashMap::default();
    let is_lost = |node: &&Object<Node>| {
        node.zone
            .as_ref()
            .is_some_and(|zone| planned.lost_zones.contains(zone))
    };
    let lost = nodes.iter().filter(is_lost);
    fates.extend(lost.map(|node| (node.name().clone(), Fate::Goes)));
    for (old, new) in sizes::pairs(before, &after.groups) {
        let Some(old) = old else { continue };
        let is_removed = planned.removed_groups.contains_key(&new.id())
            || (new.max_size == Some(0) && old.max_size != Some(0));
        let is_alike = (&old.zones, &old.labels, &old.stamp, old.halted)
            == (&new.zones, &new.labels, &new.stamp, new.halted)
            && (old.built_in_driver, old.is_foreign) == (new.built_in_driver, new.is_foreign);
        if !is_removed && (is_alike || old.halted.is_some()) {
            continue;
        }
        for node in old.nodes.iter().map(|&index| &nodes[index]) {
            let fate = if is_removed {
                Some(Fate::Goes)
            } else {
                fate(node, old, new)
            };
            fates.extend(fate.map(|fate| (node.name().clone(), fate)));
        }
    }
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
        next = moved(next, zone);
    }
    let is_ruled_out = |(key, value): &(Str, Str)| {
        let key = names::canonical_label(key);
        new.is_pool() && old.labels.allows(key, value) && !new.labels.allows(key, value)
    };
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
    if next.labels.get(names::INSTANCE_TYPE) != node.labels.get(names::INSTANCE_TYPE) {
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

fn moved(mut node: Node, zone: &Zone) -> Node {
    let relabel = |(key, value): &(Str, Str)| {
        let value = if names::is_zone_key(key) {
            &zone.0
        } else {
            value
        };
        (key != names::ZONE_ID).then(|| (key.clone(), value.clone()))
    };
    node.labels = node.labels.iter().filter_map(relabel).collect();
    node.zone = Some(zone.clone());
    node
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

/// A pool that has lost nodes has used only what the others have. That is no less than what they
/// offer to pods, which is all that we know of them.
fn free_limits(snapshot: &mut Infrastructure, departed: &[Object<Node>]) {
    let one_node = Resources::from_iter([(names::NODES.into(), 1)]);
    for pools in [&mut snapshot.node_pools, &mut snapshot.provisioners] {
        pools.retain_mut(|pool| {
            let is_its_own =
                |node: &&Object<Node>| node.labels.get(pool.kind.label()) == Some(pool.name());
            if !pool.limits.is_empty() && departed.iter().any(|node| is_its_own(&node)) {
                let offers = snapshot
                    .nodes
                    .iter()
                    .filter(is_its_own)
                    .filter_map(|node| node.allocatable.as_ref());
                let used = offers.fold(Resources::default(), |sum, offer| {
                    sum.plus(offer).plus(&one_node)
                });
                pool.facts.set_used(used);
            }
            true
        });
    }
}
