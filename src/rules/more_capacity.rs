//! How to get a node for a workload in the zone of its volume.

use std::cmp::Reverse;
use std::rc::Rc;

use super::{Context, advice};
use crate::api::{ObjectRef, names};
use crate::aws::{Zone, Zones};
use crate::capacity::{Demand, DemandKey, Horizon, Host, Memo, Misfit, Need, NodeGroup, Tolerance};
use crate::k8s::Taint;
use crate::text;

/// A demand, and the places in the fleet of the groups that its workload runs on.
type Seeker = (DemandKey, Vec<usize>);

/// What is kept for the next alike workload.
#[derive(Default)]
pub struct Kept<'a> {
    tolerated_by_name: Memo<Tolerance, Rc<[usize]>>,
    usual_groups: Memo<Seeker, Option<&'a NodeGroup>>,
    words: Memo<(Seeker, Zones), String>,
}

fn groups_in_use(cx: &Context<'_>, workload: Option<&ObjectRef>) -> Vec<usize> {
    let used = workload
        .into_iter()
        .flat_map(|workload| cx.model.groups_in_use(workload));
    used.collect()
}

fn seeker<'a>(cx: &Context<'a>, demand: &Demand<'a>, workload: Option<&ObjectRef>) -> Seeker {
    let key = cx.model.sieve.likeness.of_demand(demand, Horizon::Lasting);
    (key, groups_in_use(cx, workload))
}

/// The groups that a workload runs on come first, then those whose taints it tolerates by name,
/// since they were made for it. Each comes with its place in the fleet.
pub fn by_relevance<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
) -> impl Iterator<Item = (usize, &'a NodeGroup)> + use<'a> {
    let groups = &cx.fleet.groups;
    let is_named = |taint: &Taint| {
        let mut tolerations = demand.placement.tolerations.iter();
        tolerations.any(|own| own.key == taint.key && own.tolerates(taint))
    };
    let tolerance = cx
        .model
        .sieve
        .likeness
        .of_placement(demand.placement)
        .tolerance;
    let named = cx.kept.advice.tolerated_by_name.get(tolerance, || {
        (0..groups.len())
            .filter(|&place| groups[place].taints.iter().any(is_named))
            .collect()
    });
    let used = groups_in_use(cx, workload);
    let relevance = |place: usize, named: &[usize], used: &[usize]| {
        Reverse((
            used.binary_search(&place).is_ok(),
            named.binary_search(&place).is_ok(),
        ))
    };
    let mut first = [&used[..], &named].concat();
    first.sort_by_key(|&place| (relevance(place, &named, &used), place));
    first.dedup();
    let rest =
        (0..groups.len()).filter(move |&place| relevance(place, &named, &used).0 == (false, false));
    first
        .into_iter()
        .chain(rest)
        .map(|place| (place, &groups[place]))
        .filter(|(_, group)| !group.is_foreign)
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
    let seeker = seeker(cx, demand, workload);
    let serves = |&(place, group): &(usize, &'a NodeGroup)| {
        let fits = |zone: &'a Zone| objection(cx, demand, group, zone).is_none();
        group.halted.is_none()
            && (group.can_launch() || seeker.1.contains(&place))
            && group.zones.iter().any(fits)
    };
    cx.kept.advice.usual_groups.get(seeker.clone(), || {
        by_relevance(cx, demand, workload)
            .find(serves)
            .map(|(_, group)| group)
    })
}

/// As a sentence or two. With no `zones`, any will do.
pub fn add<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    workload: Option<&ObjectRef>,
    zones: &Zones,
) -> String {
    let question = (seeker(cx, demand, workload), zones.clone());
    cx.kept.advice.words.get_large(question, String::len, || {
        word_it(cx, demand, workload, zones)
    })
}

fn word_it<'a>(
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
                    advice::mixed_up(driver)
                } else {
                    advice::mixed_up_class(driver)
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
    let with_objection = |(_, group): (usize, &'a NodeGroup)| {
        let zone = group.zones.iter().find(|zone| zones.contains(zone))?;
        Some((group, objection(cx, demand, group, zone)))
    };
    let there: Vec<_> = by_relevance(cx, demand, workload)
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
