//! What follows from the sizes of groups, and from who chooses the zones of their nodes.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use crate::api::names;
use crate::aws::Zone;
use crate::groups::{Fleet, NodeGroup, Scaler, Source};
use crate::snapshot::{GroupId, Node, Object, Planned, Unsure, UnsureZones};
use crate::text::Str;

/// Each group after a change, with what it was before unless it is new.
pub(super) fn pairs<'a>(
    before: &'a Fleet,
    after: &'a [NodeGroup],
) -> impl Iterator<Item = (Option<&'a NodeGroup>, &'a NodeGroup)> {
    let groups = before.groups.iter();
    let by_id: BTreeMap<GroupId, &NodeGroup> = groups.map(|group| (group.id(), group)).collect();
    after
        .iter()
        .map(move |new| (by_id.get(&new.id()).copied(), new))
}

/// Adds to the scenario's notes on the groups. Returns the size of each group whose nodes AWS
/// replaces or reduces.
pub(super) fn note(before: &Fleet, after: &mut Fleet) -> BTreeMap<GroupId, usize> {
    let (mut planned, mut sizes) = (after.planned.clone(), BTreeMap::new());
    for (old, new) in pairs(before, &after.groups) {
        note_untold_nodes(old, new, &after.groups, &mut planned);
        if new.scaler == Scaler::Karpenter || new.halted.is_some() {
            continue;
        }
        let (id, had) = (new.id(), old.map_or(0, |old| present_size(before, old)));
        let size = size_after(before, old, after, new);
        let is_rolled = planned.rolled_groups.contains(&id)
            || old.is_some_and(|old| {
                !new.is_pool() && old.zones != new.zones && planned.lost_zones.is_empty()
            });
        if size > had {
            planned.added_nodes.insert(id.clone(), size - had);
        } else if size == 0 && had > 0 {
            planned
                .removed_groups
                .insert(id, "it is scaled to zero, and no autoscaler scales it");
            continue;
        }
        if let Some(doubt) = doubt(old, new, [had, size], is_rolled) {
            // A doubt about a group's subnets is the greater one.
            let known = planned
                .unsure_zones
                .entry(id.clone())
                .or_insert(doubt.clone());
            known.may_lose_any |= doubt.may_lose_any;
        }
        if (size < had || is_rolled) && (!new.is_pool() || new.zones.len() == 1) {
            sizes.insert(id, size);
        }
    }
    after.snapshot.planned = planned;
    sizes
}

fn doubt(
    old: Option<&NodeGroup>,
    new: &NodeGroup,
    [had, size]: [usize; 2],
    is_rolled: bool,
) -> Option<UnsureZones> {
    if new.is_pool() {
        let reason = format!(
            "In which zones the static pool {} will have its nodes cannot be known.",
            new.name
        );
        return (size != had && new.zones.len() > 1).then(|| UnsureZones::new(reason, size < had));
    }
    let is_thin = |count: usize| (1..new.zones.len()).contains(&count);
    let is_capped =
        new.max_size.is_some_and(is_thin) && old.is_none_or(|old| old.max_size != new.max_size);
    (is_capped || (is_thin(size) && (is_rolled || size < had || had == 0))).then(|| UnsureZones {
        reason: format!(
            "Group {} will have fewer nodes than zones, and AWS chooses where they are.",
            new.name
        ),
        may_lose_any: true,
        what: Unsure::Chance,
    })
}

fn note_untold_nodes(
    old: Option<&NodeGroup>,
    new: &NodeGroup,
    groups: &[NodeGroup],
    planned: &mut Planned,
) {
    let has_untold_nodes =
        |old: &&NodeGroup| !old.is_pool() && old.nodes.is_empty() && old.target > 0;
    let is_rolled = planned.rolled_groups.contains(&new.id());
    let loses_nodes = |old: &&NodeGroup| {
        new.halted.is_some()
            || !old.zones.is_subset(&new.zones)
            || old.stamp != new.stamp
            || new.target < old.target
            || (is_rolled && new.target < new.zones.len())
    };
    if let Some(old) = old.filter(has_untold_nodes).filter(loses_nodes) {
        let reason = format!(
            "The nodes of group {} cannot be told from other nodes. Pass --aws-cluster to ask AWS.",
            old.name
        );
        let is_suspect = |group: &&NodeGroup| {
            group.source == Source::Nodes && !group.zones.is_disjoint(&old.zones)
        };
        let unsure = |group: &NodeGroup| (group.id(), UnsureZones::new(reason.clone(), true));
        planned
            .unsure_zones
            .extend(groups.iter().filter(is_suspect).map(unsure));
    }
}

fn wanted_size(fleet: &Fleet, group: &NodeGroup) -> usize {
    let pool = fleet
        .node_pools
        .named(&group.name)
        .filter(|_| group.is_pool());
    let replicas = pool.and_then(|pool| usize::try_from(pool.replicas?).ok());
    replicas.unwrap_or(group.target)
}

fn present_size(fleet: &Fleet, group: &NodeGroup) -> usize {
    if group.nodes.is_empty() {
        wanted_size(fleet, group)
    } else {
        group.nodes.len()
    }
}

fn size_after(before: &Fleet, old: Option<&NodeGroup>, after: &Fleet, new: &NodeGroup) -> usize {
    let wanted = wanted_size(after, new);
    let Some(old) = old.filter(|_| !after.planned.recreated_groups.contains(&new.id())) else {
        let is_scaled_up_again =
            old.is_some_and(|old| !old.nodes.is_empty()) && new.scaler != Scaler::None;
        return wanted.max(is_scaled_up_again.into());
    };
    let had = present_size(before, old);
    let mut size = match new.scaler {
        _ if wanted == wanted_size(before, old) || new.source == Source::Nodes => had,
        Scaler::None => wanted,
        // It brings back the nodes that pods need, but cannot choose among zones.
        _ if new.zones.len() == 1 => wanted.max(had),
        _ => wanted.max(had.min(1)),
    };
    if new.source != Source::ClusterApi
        && (old.min_size, old.max_size) != (new.min_size, new.max_size)
    {
        size = size
            .max(new.min_size)
            .min(new.max_size.unwrap_or(usize::MAX));
    }
    size
}

/// Makes `size` nodes of a group's successors, evenly over its zones as AWS does. Those beyond an
/// equal share may be in any zone. The rest are left out.
pub(super) fn spread(
    nodes: Vec<Object<Node>>,
    group: &NodeGroup,
    size: usize,
    planned: &mut Planned,
) -> Vec<Object<Node>> {
    let share = size.checked_div(group.zones.len()).unwrap_or_default();
    let mut lacking: BTreeMap<&Zone, usize> =
        group.zones.iter().map(|zone| (zone, share)).collect();
    let stays = |node: &Object<Node>| {
        let lacking = node.zone.as_ref().and_then(|zone| lacking.get_mut(zone));
        lacking
            .filter(|count| **count > 0)
            .map(|count| *count -= 1)
            .is_some()
    };
    let (mut kept, others): (Vec<_>, Vec<_>) = nodes.into_iter().partition(stays);
    let mut zones = lacking
        .into_iter()
        .flat_map(|(zone, count)| repeat_n(zone, count));
    for mut node in others.into_iter().take(size.saturating_sub(kept.len())) {
        match zones.next() {
            Some(zone) => node.facts = moved(node.facts, zone),
            None if group.zones.len() > 1 => _ = planned.unzoned_nodes.insert(node.name().clone()),
            None => {}
        }
        kept.push(node);
    }
    kept
}

pub(super) fn moved(mut node: Node, zone: &Zone) -> Node {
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
