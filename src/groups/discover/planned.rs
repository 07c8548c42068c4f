//! What a scenario does to the node groups, apart from changing their objects.

use super::{Gap, declared};
use crate::groups::NodeGroup;
use crate::groups::group::Scaler;
use crate::snapshot::{GroupId, Infrastructure, Planned};

pub fn groups(snapshot: &Infrastructure) -> impl Iterator<Item = NodeGroup> {
    let planned = &snapshot.planned;
    let listed = planned.scaling_groups.iter();
    listed.map(|group| declared::from_aws(group, snapshot, &planned.cluster_name))
}

/// Whether the scenario has its own word on a group's zones.
pub fn speaks_for(planned: &Planned, group: &GroupId) -> bool {
    planned.removed_groups.contains_key(group) || planned.unsure_zones.contains_key(group)
}

pub fn apply(groups: &mut [NodeGroup], planned: &Planned) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for group in groups {
        let (id, had_zones) = (group.id(), !group.zones.is_empty());
        group.unsure_zones = planned.unsure_zones.get(&id).cloned();
        group.added_nodes = planned.added_nodes.get(&id).copied().unwrap_or_default();
        if group.added_nodes > 0 && group.scaler == Scaler::None {
            group.scaling_doubt = Some("its size is fixed");
        }
        group
            .zones
            .retain(|zone| !planned.lost_zones.contains(zone));
        let is_sure = group.unsure_zones.is_none() && !group.has_unseen_zones;
        if let Some(reason) = planned.removed_groups.get(&id) {
            group.halted = Some(reason);
        } else if had_zones && group.zones.is_empty() && is_sure {
            group.halted = Some("all of its zones are lost");
        }
        let unsure_zones = group.unsure_zones.iter();
        let unsure = unsure_zones.filter(|unsure| unsure.may_lose_any && group.halted.is_none());
        gaps.extend(unsure.map(|unsure| Gap {
            reason: Gap::PLANNED_ZONES,
            message: unsure.reason.clone(),
        }));
    }
    gaps
}
