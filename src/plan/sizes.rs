//! What follows from the sizes of groups.

use std::collections::BTreeMap;

use crate::groups::{Fleet, NodeGroup, Scaler, Source};
use crate::snapshot::{GroupId, Planned, UnsureZones};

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

/// Adds to the scenario's notes on the groups, and says whether there was anything to add.
pub(super) fn note(before: &Fleet, after: &mut Fleet) -> bool {
    let mut noted = Planned::default();
    for (old, new) in pairs(before, &after.groups) {
        if new.scaler == Scaler::None && new.halted.is_none() {
            let had = old.map_or(0, |old| wanted_size(before, old));
            note_resizing(new, had, wanted_size(after, new), &mut noted);
        }
        if is_spread_thin(new)
            && old.is_none_or(|old| {
                most_nodes(new) < most_nodes(old) || !new.zones.is_subset(&old.zones)
            })
        {
            let reason = format!(
                "Group {} will have fewer nodes than zones, and AWS chooses where they are.",
                new.name
            );
            noted.unsure_zones.insert(
                new.id(),
                UnsureZones {
                    reason,
                    may_lose_any: true,
                },
            );
        }
        let has_untold_nodes =
            |old: &&NodeGroup| !old.is_pool() && old.nodes.is_empty() && old.target > 0;
        let loses_nodes =
            |old: &&NodeGroup| new.halted.is_some() || !old.zones.is_subset(&new.zones);
        if let Some(old) = old.filter(has_untold_nodes).filter(loses_nodes) {
            let reason = format!(
                "The nodes of group {} cannot be told from other nodes. Pass --aws-cluster to ask \
                 AWS.",
                old.name
            );
            let unsure = UnsureZones {
                reason,
                may_lose_any: true,
            };
            let suspects = after.groups.iter().filter(|group| {
                group.source == Source::Nodes && !group.zones.is_disjoint(&old.zones)
            });
            noted
                .unsure_zones
                .extend(suspects.map(|group| (group.id(), unsure.clone())));
        }
    }
    let is_noted =
        noted.removed_groups.len() + noted.growing_groups.len() + noted.unsure_zones.len() > 0;
    let planned = &mut after.snapshot.planned;
    planned.removed_groups.append(&mut noted.removed_groups);
    planned.growing_groups.append(&mut noted.growing_groups);
    // A doubt about a group's subnets is the greater one.
    noted.unsure_zones.append(&mut planned.unsure_zones);
    planned.unsure_zones = noted.unsure_zones;
    is_noted
}

fn most_nodes(group: &NodeGroup) -> usize {
    match group.scaler {
        Scaler::None if group.source != Source::Nodes => group.target,
        _ => group.max_size.unwrap_or(usize::MAX),
    }
}

fn is_spread_thin(group: &NodeGroup) -> bool {
    !group.is_pool()
        && group.halted.is_none()
        && (1..group.zones.len()).contains(&most_nodes(group))
}

fn wanted_size(fleet: &Fleet, group: &NodeGroup) -> usize {
    let pool = fleet
        .node_pools
        .named(&group.name)
        .filter(|_| group.is_pool());
    let replicas = pool.and_then(|pool| usize::try_from(pool.replicas?).ok());
    replicas.unwrap_or(group.target)
}

fn note_resizing(group: &NodeGroup, from: usize, to: usize, noted: &mut Planned) {
    if to > from {
        noted.growing_groups.insert(group.id());
    } else if to == 0 && from > 0 {
        noted.removed_groups.insert(
            group.id(),
            "it is scaled to zero, and no autoscaler scales it",
        );
    }
    if to != from && group.is_pool() && group.zones.len() > 1 {
        let reason = format!(
            "In which zones the static pool {} will have its nodes cannot be known.",
            group.name
        );
        noted.unsure_zones.insert(
            group.id(),
            UnsureZones {
                reason,
                may_lose_any: to < from,
            },
        );
    }
}
