//! Why no node fits a pod and no group launches one, in words, with the remedy for that cause.

use super::{Context, more_capacity, refusals, remedy, remedy_for_pod};
use crate::api::{Remedy, Str, Zones, names, text};
use crate::capacity::{Horizon, Host, Launch, Misfit, Need, NodeGroup, PodFit};
use crate::snapshot::BindingMode;

const MOST_NAMED: usize = 2;

/// Each sentence starts with a space.
pub fn describe<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    launches: &[(&'a NodeGroup, Launch<'a>)],
) -> (String, Remedy) {
    if let Some((cause, remedy)) = fit.demand.needs.iter().find_map(of_claim) {
        return (format!(" {cause}"), remedy);
    }
    let nodes = nearest_nodes(cx, fit);
    let of_nodes = nodes
        .iter()
        .take(MOST_NAMED)
        .map(|(node, misfit)| format!(" On node {node}: {misfit}."));
    let describe_refusal = |(group, launch, _): (&NodeGroup, &Launch<'_>, _)| {
        format!(" A node of {} would fit {launch}.", group.name)
    };
    let mut of_groups: Vec<String> = refusals::in_order(launches)
        .into_iter()
        .map(describe_refusal)
        .collect();
    let groups = nearest_groups(cx, fit);
    of_groups.extend(
        groups
            .iter()
            .map(|(group, misfit)| format!(" On a new node of {group}: {misfit}.")),
    );
    of_groups.truncate(MOST_NAMED + 1);

    let zones = fit.demand.zones().unwrap_or_default();
    let remedy = remedy_for_pod(fit, launches).unwrap_or_else(|| {
        let of_misfit = nodes
            .iter()
            .chain(&groups)
            .find_map(|(_, misfit)| mend(misfit, &zones));
        let workload = fit.pod.workload();
        Remedy::new(
            of_misfit
                .unwrap_or_else(|| more_capacity::add(cx, &fit.demand, Some(&workload), &zones)),
        )
    });
    (of_nodes.chain(of_groups).collect(), remedy)
}

/// A claim that keeps the pod from every node.
fn of_claim(need: &Need<'_>) -> Option<(String, Remedy)> {
    let name = need
        .claim()
        .map(|claim| claim.name().clone())
        .unwrap_or_default();
    let (cause, remedy) = match *need {
        Need::Missing(name) => {
            let name = text::cite(name);
            (
                format!("Claim {name} does not exist."),
                format!("Create claim {name}, or correct its name in the pod."),
            )
        }
        Need::Lost(claim) => {
            let volume = text::cite(&claim.volume);
            (
                format!("Volume {volume} of claim {name} does not exist."),
                format!(
                    "If a rescue of the claim was interrupted, run it again. Otherwise restore \
                     volume {volume}, or re-create claim {name}, which gives it an empty one."
                ),
            )
        }
        Need::Bound { claim, .. } | Need::Unbound { claim, .. } if claim.meta.deleting => (
            format!("Claim {name} is being deleted."),
            "A deletion cannot be taken back. To keep the data, first set its volume's reclaim \
             policy to Retain. Then delete the pod, so that the claim can go. Before the workload \
             makes a new claim, which would get an empty volume, clear the volume's claimRef and \
             create the claim with that volumeName."
                .to_owned(),
        ),
        Need::Unbound { class: None, .. } => (
            format!("Claim {name} is unbound, and has no class that exists."),
            format!(
                "Create the class that claim {name} names, or re-create the claim with another."
            ),
        ),
        Need::Unbound {
            claim,
            class: Some(class),
            ..
        } if class.binding_mode == BindingMode::Immediate => {
            let describe = remedy::on_object("kubectl describe pvc", &claim.meta.key);
            return Some((
                format!("Claim {name} has got no volume."),
                Remedy::new("See why the claim gets no volume").run(describe),
            ));
        }
        _ => return None,
    };
    Some((cause, Remedy::new(remedy)))
}

fn is_of_volume(misfit: &Misfit<'_>) -> bool {
    matches!(
        misfit,
        Misfit::Volume(_) | Misfit::ClassTopology(_) | Misfit::ClaimTied(..)
    )
}

/// The nodes that the pod's volumes can reach, each with its first misfit. Those that only other
/// pods keep it from come first.
fn nearest_nodes<'a>(cx: &Context<'a>, fit: &PodFit<'a, '_>) -> Vec<(&'a Str, Misfit<'a>)> {
    let fleet = cx.fleet;
    let mut nearest = Vec::new();
    for (index, node) in fleet.snapshot.nodes.indexed() {
        let misfits = fit.node_misfits(index);
        if let Some(first) = misfits
            .first()
            .filter(|_| !misfits.iter().any(is_of_volume))
        {
            let is_meant =
                fit.demand
                    .fits(fleet, fleet.node(index, Horizon::Lasting), Horizon::Lasting);
            nearest.push((!is_meant, node.name(), *first));
        }
    }
    nearest.sort_by_key(|(is_unmeant, name, _)| (*is_unmeant, *name));
    nearest
        .into_iter()
        .map(|(_, name, misfit)| (name, misfit))
        .collect()
}

/// The groups whose next node the pod's volumes could reach and the pod would not fit.
fn nearest_groups<'a>(cx: &Context<'a>, fit: &PodFit<'a, '_>) -> Vec<(&'a Str, Misfit<'a>)> {
    let first_misfit = |group: &'a NodeGroup| {
        let in_zones = group
            .zones
            .iter()
            .map(|zone| fit.group_misfits(Host::Group { group, zone }));
        let fewest = in_zones
            .filter(|misfits| !misfits.iter().any(is_of_volume))
            .min_by_key(Vec::len)?;
        Some((&group.name, *fewest.first()?))
    };
    let groups = more_capacity::by_relevance(cx, &fit.demand, Some(&fit.pod.workload()));
    groups
        .into_iter()
        .filter(|group| group.can_launch())
        .filter_map(first_misfit)
        .collect()
}

/// What to do about a misfit that is not mended by a group of the right kind.
fn mend(misfit: &Misfit<'_>, zones: &Zones) -> Option<String> {
    let add_node = if zones.is_empty() {
        "Add a node".to_owned()
    } else {
        format!("Add a node in {}", text::list(zones))
    };
    Some(match *misfit {
        Misfit::Short(resource) => format!(
            "{add_node} that has enough {}, move other pods away, or lower the pod's request.",
            text::cite(resource)
        ),
        Misfit::NoRoom | Misfit::AttachLimit { .. } => {
            format!("{add_node}, or move other pods away.")
        }
        Misfit::PortTaken(port, other) => format!(
            "{add_node}, or give the pod another host port than {port}, which pod {} has.",
            other.meta.key
        ),
        Misfit::AntiAffinity(key, _) if key == names::HOSTNAME => {
            format!("{add_node}, or make the anti-affinity a preferred one.")
        }
        Misfit::AntiAffinity(key, other) => format!(
            "Move this pod's volume or that of pod {} to another {}, or make the anti-affinity a \
             preferred one.",
            other.meta.key,
            text::cite(key)
        ),
        Misfit::Affinity(_, Some(other)) => format!(
            "Run pod {} in the volume's zone, or make the affinity a preferred one.",
            other.meta.key
        ),
        Misfit::Affinity(_, None) => {
            "Start the pod that it has affinity to, or correct the affinity's selector.".to_owned()
        }
        Misfit::VolumeTaken(name) => format!(
            "Stop the other pod that uses {}, or give each pod a volume of its own.",
            text::cite(name)
        ),
        Misfit::Restricted(key) => format!(
            "Take {} out of the workload's node selector and affinity.",
            text::cite(key)
        ),
        _ => return None,
    })
}
