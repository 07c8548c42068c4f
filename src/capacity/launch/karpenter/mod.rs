//! Karpenter's view of a pod. It chooses a node's zone, labels and size to suit the pod, as far as
//! it reads the pod and as far as the pool allows.

mod requirements;
mod volumes;

pub use requirements::objection;

use super::{Check, Obstacle, Refusal, all, doubt, refuse};
use crate::api::{Taint, Zone, names};
use crate::capacity::label_space::Fit;
use crate::capacity::{Horizon, Host, NodeGroup, PodFit, Spreading};
use crate::snapshot::{Node, NodeIndex};

/// `zones` are those where the pool's node would fit.
pub(super) fn check<'a>(fit: &PodFit<'a, '_>, group: &'a NodeGroup, zones: &[&'a Zone]) -> Check {
    let check = all([
        is_running(fit, group),
        group.stalled.clone().map_or(Ok(()), refuse),
        volumes::check(fit, group, zones),
        requirements::check(fit, group, zones),
        has_no_resource_claims(fit),
        sees_no_fitting_node(fit),
        allows_the_spread(fit, group, zones),
    ]);
    match check {
        // A NodeClaim counts towards the limits from the moment that it is made.
        Err(Obstacle::Refusal(Refusal::Limit(_))) if group.awaits_node() => {
            doubt("it is at its limits, and the node that it is launching may not be for this pod")
        }
        other => other,
    }
}

fn is_running(fit: &PodFit<'_, '_>, group: &NodeGroup) -> Check {
    let programs = || fit.model.fleet.snapshot.karpenters();
    match programs().map(|program| &program.meta.key).min() {
        Some(key)
            if !group.is_foreign
                && group.built_in_driver.is_none()
                && programs().all(|program| program.is_down) =>
        {
            refuse(Refusal::Down(key.clone()))
        }
        _ => Ok(()),
    }
}

fn has_no_resource_claims(fit: &PodFit<'_, '_>) -> Check {
    match &fit.pod.unscheduled {
        Some(unscheduled) if unscheduled.has_resource_claims => {
            doubt("Karpenter ignores a pod with resource claims unless it is told otherwise")
        }
        _ => Ok(()),
    }
}

/// Karpenter launches nothing while it expects the pod to be placed on a node that exists.
fn sees_no_fitting_node(fit: &PodFit<'_, '_>) -> Check {
    let nodes = fit.model.fleet.snapshot.nodes.indexed();
    let misjudged = nodes
        .filter(|(index, _)| seems_to_fit(fit, *index) && !fit.node_misfits(*index).is_empty());
    match misjudged.map(|(_, node)| node.name()).min() {
        Some(name) => refuse(Refusal::SeemsToFit(name.clone())),
        None => Ok(()),
    }
}

fn seems_to_fit(fit: &PodFit<'_, '_>, index: NodeIndex) -> bool {
    let fleet = fit.model.fleet;
    let (node, host) = (
        &fleet.snapshot.nodes[index],
        fleet.node(index, Horizon::Now),
    );
    let placement = &fit.pod.placement;
    let is_excused = |taint: &Taint| {
        !taint.repels(&placement.tolerations)
            || (is_starting(node) && fleet.passing_taints.is_of_startup(taint))
    };
    !node.meta.deleting
        && !node.cordoned
        && node.taints.iter().all(is_excused)
        && host.is_selected(placement, Fit::Yes).is_ok()
        && volumes::seem_to_reach(fit, node)
        && fit.crowding(index).is_empty()
}

/// Until one of its own nodes is initialized, Karpenter overlooks that node's startup taints.
fn is_starting(node: &Node) -> bool {
    let is_own = [names::NODE_POOL, names::PROVISIONER]
        .iter()
        .any(|key| node.labels.get(key).is_some());
    is_own && !node.labels.is_true(names::INITIALIZED)
}

/// The scheduler spreads over the zones that have nodes, and Karpenter over those of all pools too.
/// Whether a volume narrows those differs between its versions.
fn allows_the_spread<'a>(fit: &PodFit<'a, '_>, group: &'a NodeGroup, zones: &[&'a Zone]) -> Check {
    let pools = fit.model.fleet.groups.iter().filter(|pool| pool.is_pool());
    let hosts = pools.flat_map(|group| {
        group
            .zones
            .iter()
            .map(move |zone| Host::Group { group, zone })
    });
    let selected = hosts.filter(|host| host.is_selected(&fit.pod.placement, Fit::Unknown).is_ok());
    let spreading = Spreading::over(
        fit.model,
        fit.pod,
        &selected.filter_map(Host::zone).collect::<Vec<_>>(),
    );
    if zones
        .iter()
        .any(|zone| spreading.misfit(Host::Group { group, zone }).is_none())
    {
        return Ok(());
    }
    doubt("Karpenter may hold the pod to a spread over zones that have no node")
}
