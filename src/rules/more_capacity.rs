//! How to get a node for a workload in the zone of its volume.

use std::cmp::Reverse;

use super::{Context, remedy};
use crate::api::{ObjectRef, Taint, Zone, Zones, names, text};
use crate::capacity::{Demand, Horizon, Host, Misfit, Need, NodeGroup};

/// The groups that a workload runs on come first, then those whose taints it tolerates by name,
/// since they were made for it.
pub fn by_relevance<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
) -> Vec<&'a NodeGroup> {
    let tolerations = &demand.placement.tolerations;
    let is_named = |taint: &Taint| {
        !taint.repels(tolerations) && tolerations.iter().any(|own| own.key == taint.key)
    };
    let mut groups: Vec<&NodeGroup> = cx
        .fleet
        .groups
        .iter()
        .filter(|group| !group.is_foreign)
        .collect();
    groups.sort_by_cached_key(|group| {
        let is_used = workload.is_some_and(|workload| cx.model.uses_group(workload, group));
        Reverse((is_used, group.taints.iter().any(is_named)))
    });
    groups
}

/// What rules a group out in one zone, apart from where the workload's volumes are.
fn objection<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    group: &'a NodeGroup,
    zone: &'a Zone,
) -> Option<Misfit<'a>> {
    let mut misfits = demand.misfits(cx.fleet, Host::Group { group, zone }, Horizon::Lasting);
    misfits.find(|misfit| !matches!(misfit, Misfit::Volume(_) | Misfit::ClassTopology(_)))
}

/// The group that would serve the workload best if it had the zone.
pub fn usual_group<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
) -> Option<&'a NodeGroup> {
    let fits = |group: &&'a NodeGroup| {
        group.halted.is_none()
            && group
                .zones
                .iter()
                .any(|zone| objection(cx, demand, group, zone).is_none())
    };
    let mut fitting: Vec<&NodeGroup> = by_relevance(cx, demand, workload)
        .into_iter()
        .filter(fits)
        .collect();
    let is_used =
        |group: &NodeGroup| workload.is_some_and(|workload| cx.model.uses_group(workload, group));
    fitting.retain(|group| group.can_launch() || is_used(group));
    fitting.first().copied()
}

/// As a sentence or two. With no `zones`, any will do.
pub fn add<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
    zones: &Zones,
) -> String {
    if let Some(words) = mend_a_group_there(cx, demand, workload, zones) {
        return words;
    }
    let place = if zones.is_empty() {
        String::new()
    } else {
        format!(" in {}", text::list(zones))
    };
    match usual_group(cx, demand, workload) {
        Some(pool) if pool.is_pool() && pool.zones.is_disjoint(zones) && !zones.is_empty() => {
            widen(pool, zones)
        }
        Some(group) => format!(
            "Add a node group{place} with the labels and taints of {} (size zero will do).",
            group.name
        ),
        None => match demand.needs.iter().find_map(Need::driver) {
            Some(driver)
                if cx.fleet.groups.iter().any(|group| {
                    !group.is_foreign && group.built_in_driver.is_some() != driver.is_built_in()
                }) && cx.fleet.installation(driver).zones.is_disjoint(zones) =>
            {
                if demand.needs.iter().any(|need| need.bound_disk().is_some()) {
                    remedy::mixed_up(driver)
                } else {
                    remedy::mixed_up_class(driver)
                }
            }
            _ => format!(
                "Add a node group{place} that the workload's node selector, affinity and \
                 tolerations accept."
            ),
        },
    }
}

fn widen(pool: &NodeGroup, zones: &Zones) -> String {
    /// Auto Mode's own pools, which cannot be edited.
    const BUILT_IN: [&str; 2] = ["general-purpose", "system"];
    let (name, zones) = (&pool.name, text::list(zones));
    if pool.built_in_driver.is_some() && BUILT_IN.contains(&name.as_str()) {
        format!(
            "EKS manages pool {name}, so add a NodePool of your own, whose NodeClass has a subnet \
             in {zones}."
        )
    } else {
        format!(
            "In pool {name}, allow {zones} in any {} requirement, with a subnet there in its node \
             class.",
            names::ZONE
        )
    }
}

/// For a group that has one of the zones, and that is ruled out by something that is easily mended.
fn mend_a_group_there<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
    zones: &Zones,
) -> Option<String> {
    let with_objection = |group: &'a NodeGroup| {
        let zone = group.zones.iter().find(|zone| zones.contains(zone))?;
        Some((group, objection(cx, demand, group, zone)))
    };
    let there: Vec<_> = by_relevance(cx, demand, workload)
        .into_iter()
        .filter_map(with_objection)
        .collect();
    // No new group can meet a requirement that names another zone, or a node.
    let unmeetable = there.iter().find_map(|(_, misfit)| match (*misfit)? {
        Misfit::Label(wanted)
            if [names::ZONE, names::HOSTNAME].contains(&names::canonical_label(&wanted.key)) =>
        {
            Some(wanted.to_string())
        }
        Misfit::Restricted(key) => Some(text::cite(key)),
        _ => None,
    });
    if let Some(wanted) = unmeetable {
        return Some(format!(
            "Take {wanted} out of the workload's node selector or affinity."
        ));
    }
    there.iter().find_map(|(group, misfit)| match misfit {
        None => Some(format!(
            "Let group {} launch nodes again: {}.",
            group.name, group.halted?
        )),
        Some(misfit) => misplaced_taint(group, *misfit),
    })
}

fn misplaced_taint(pool: &NodeGroup, misfit: Misfit<'_>) -> Option<String> {
    let Misfit::Taint(taint) = misfit else {
        return None;
    };
    (pool.is_pool() && taint.is_passing()).then(|| {
        format!(
            "In pool {}, move taint {} from taints to startupTaints, which replaces the pool's \
             nodes.",
            pool.name,
            text::cite(&taint.key)
        )
    })
}
