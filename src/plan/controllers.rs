//! What a change does to the driver and to the autoscalers, which need nodes themselves.

use crate::answer::Answer;
use crate::aws::Driver;
use crate::groups::driver_may_run;
use crate::groups::{Fleet, NodeGroup};
use crate::scheduling::Horizon;
use crate::snapshot::{Controller, DriverChange, Key, Kind, Object, Placement};
use crate::text::Str;

/// Stops each controller that is deleted, or that could run before and has no node now.
pub(super) fn stop_homeless(before: &Fleet, after: &mut Fleet) -> bool {
    let has_node = |fleet: &Fleet, placement: &Placement| {
        let nodes = fleet
            .nodes
            .indexes()
            .map(|index| fleet.node(index, Horizon::Lasting));
        let groups = fleet.groups.iter().filter(|group| group.can_launch());
        let mut candidates = nodes.chain(groups.flat_map(NodeGroup::candidates));
        candidates.any(|candidate| candidate.takes(placement, Answer::Unknown).is_ok())
    };
    let is_homeless = |new: &&Object<Controller>| {
        let ran = before
            .controllers
            .at(&new.meta.key)
            .is_some_and(|old| !old.is_down && has_node(before, &old.placement));
        ran && !new.is_down && !has_node(after, &new.placement)
    };
    let homeless: Vec<Key> = after
        .controllers
        .iter()
        .filter(is_homeless)
        .map(|own| own.meta.key.clone())
        .collect();
    after.snapshot.controllers.retain_mut(|own| {
        own.facts.is_down |= homeless.contains(&own.meta.key);
        true
    });
    !homeless.is_empty()
}

/// Notes what has become of each driver, and says whether anything has.
pub(super) fn note_drivers(before: &Fleet, after: &mut Fleet) -> bool {
    for driver in Driver::all() {
        let Some(change) =
            of_controller(driver, before, after).or_else(|| of_daemon_set(driver, before, after))
        else {
            continue;
        };
        if change.end.is_some() {
            after.snapshot.planned.removed_drivers.insert(driver);
        }
        let runs = |fleet: &Fleet, name: &str| {
            let index = fleet.nodes.index_of(name);
            index.is_some_and(|index| {
                driver_may_run(driver, fleet.node(index, Horizon::Lasting), fleet)
            })
        };
        let names = after.nodes.iter().map(Object::name);
        let left: Vec<Str> = names
            .filter(|name| runs(before, name) && !runs(after, name))
            .cloned()
            .collect();
        after.snapshot.planned.driverless_nodes.extend(left);
        after.snapshot.planned.driver_change = Some(change);
        follow_slot_flags(driver, before, after);
    }
    after.planned.driver_change.is_some()
}

fn of_controller(driver: &'static Driver, before: &Fleet, after: &Fleet) -> Option<DriverChange> {
    let running = before.driver_controllers(driver).filter(|own| !own.is_down);
    let old = running.min_by_key(|own| &own.meta.key)?;
    let end = match after.controllers.at(&old.meta.key) {
        _ if after.driver_controllers(driver).any(|own| !own.is_down) => return None,
        Some(new) if !new.is_stopped => "has no node to run on",
        _ => "is deleted or scaled to zero",
    };
    Some(DriverChange {
        object: old.meta.reference(Kind::Controller.name()),
        end: Some(end),
    })
}

fn of_daemon_set(driver: &'static Driver, before: &Fleet, after: &Fleet) -> Option<DriverChange> {
    let changed = before.plugins(driver).map(|(old, _)| old).filter(|old| {
        after
            .daemon_sets
            .at(&old.meta.key)
            .is_none_or(|new| (&new.placement, &new.plugin) != (&old.placement, &old.plugin))
    });
    // The Linux DaemonSet's name sorts before the Windows one's.
    let old = changed.min_by_key(|old| &old.meta.key)?;
    let end = (!after.has_plugin(driver)).then_some("is deleted");
    Some(DriverChange {
        object: old.meta.reference(Kind::DaemonSet.name()),
        end,
    })
}

/// Gives the nodes the attach limits that the driver's new flags will publish.
fn follow_slot_flags(driver: &'static Driver, before: &Fleet, after: &mut Fleet) {
    let flags = |fleet: &Fleet, name: &str| {
        let node = fleet.node(fleet.nodes.index_of(name)?, Horizon::Lasting);
        let mut plugins = fleet.plugins(driver);
        let (_, plugin) =
            plugins.find(|(own, _)| node.takes(&own.placement, Answer::Unknown).is_ok())?;
        // Without the flag, it reserves the root disk's slot.
        Some((plugin.fixed_limit, plugin.reserved_slots.unwrap_or(1)))
    };
    let mut csi_nodes = std::mem::take(&mut after.snapshot.csi_nodes);
    csi_nodes.retain_mut(|csi| {
        let (old, new) = (flags(before, csi.name()), flags(after, csi.name()));
        if let Some(((_, reserved), (fixed, now_reserved))) =
            old.zip(new).filter(|(old, new)| old != new)
        {
            let mut all = Vec::clone(&csi.registrations);
            for own in all.iter_mut().filter(|own| own.driver == driver) {
                own.limit = fixed.or(own
                    .limit
                    .map(|limit| limit.saturating_add(reserved).saturating_sub(now_reserved)));
            }
            csi.facts.registrations = all.into();
        }
        true
    });
    after.snapshot.csi_nodes = csi_nodes;
}
