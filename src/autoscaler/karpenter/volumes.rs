//! What Karpenter reads of a pod's volumes: a bound volume's node affinity, and the allowed
//! topologies of a new claim's class. It reads neither a volume's labels nor a class's parameters,
//! and it does not ask whether a claim will find a volume.

use crate::api::names;
use crate::autoscaler::{Check, NoScaleUp, all, doubt, refuse};
use crate::aws::Zone;
use crate::groups::{NodeGroup, Scaler};
use crate::k8s::{Requirement, Version};
use crate::scheduling::{Candidate, FilterFailure, Horizon, PodFit, PodVolume, VolumeKey};
use crate::snapshot::{BindingMode, Node, NodeSet};
use crate::text::Str;

const IGNORES_DELETED_VOLUMES_SINCE: Version = Version(1, 10, 0);
const READS_ALL_TERMS_SINCE: Version = Version(1, 13, 0);

/// The alternatives that a volume allows, with the name of the object that has them.
fn terms_of<'a>(pod_volume: &PodVolume<'a>) -> Option<(&'a Str, Vec<&'a [Requirement]>)> {
    let (name, terms): (_, Vec<&[Requirement]>) = match *pod_volume {
        PodVolume::Bound { volume, .. } => (
            volume.name(),
            volume
                .topology
                .affinity
                .iter()
                .flatten()
                .map(|term| &term.labels[..])
                .collect(),
        ),
        PodVolume::Unbound {
            class: Some(class), ..
        } => (
            class.name(),
            class.topology.0.iter().map(Vec::as_slice).collect(),
        ),
        _ => return None,
    };
    (!terms.is_empty()).then_some((name, terms))
}

/// Whether [`check`] may name one of the pod's volumes.
pub(in crate::autoscaler) fn may_name_a_volume(fit: &PodFit<'_, '_>) -> bool {
    fit.required.iter().any(|pod_volume| {
        matches!(pod_volume, PodVolume::Bound { volume, .. }
            if volume.meta.deleting || volume.topology.affinity.as_ref().is_some_and(|terms| terms.len() > 1))
    })
}

pub(super) fn check<'a>(fit: &PodFit<'a, '_>, group: &'a NodeGroup, zones: &[&'a Zone]) -> Check {
    let version = fit.fleet.karpenter_version(group);
    let is_kept = |pod_volume: &PodVolume<'_>| match pod_volume {
        PodVolume::Bound { volume, .. } if volume.meta.deleting => {
            if version.is_some_and(|version| version < IGNORES_DELETED_VOLUMES_SINCE) {
                doubt(format!(
                    "volume {} is being deleted, and may not attach",
                    volume.name()
                ))
            } else {
                refuse(NoScaleUp::VolumeDeleting(volume.name().clone()))
            }
        }
        _ => Ok(()),
    };
    let is_read_far_enough = |(name, terms): (&Str, Vec<&[Requirement]>)| {
        let is_first_met = zones
            .iter()
            .any(|zone| Candidate::Group { group, zone }.may_meet_all(terms[0]));
        match version {
            _ if is_first_met => Ok(()),
            Some(version) if version >= READS_ALL_TERMS_SINCE => Ok(()),
            Some(_) => refuse(NoScaleUp::FirstTermOnly(name.clone())),
            None => doubt(format!(
                "{}, and its version is not known",
                NoScaleUp::FirstTermOnly(name.clone())
            )),
        }
    };
    let volumes = &fit.required.volumes;
    all(volumes
        .iter()
        .map(is_kept)
        .chain(volumes.iter().filter_map(terms_of).map(is_read_far_enough))
        .chain([chooses_a_fitting_zone(fit)]))
}

/// It may take any pool and any zone that seem to fit, and then waits for the pod to use that node.
fn chooses_a_fitting_zone(fit: &PodFit<'_, '_>) -> Check {
    let decoys = &fit.model.launches.of_karpenter.decoys;
    match decoys.get(fit.key, || decoy(fit)) {
        Some(zone) => doubt(format!(
            "Karpenter does not see the volume's zone, and may choose {zone}"
        )),
        None => Ok(()),
    }
}

fn decoy<'a>(fit: &PodFit<'a, '_>) -> Option<&'a Zone> {
    let fleet = fit.fleet;
    let anywhere = fit.required.only(|_| false);
    let is_decoy = |candidate: &Candidate<'a>| {
        let mut volumes = fit.required.iter().filter_map(terms_of);
        volumes.all(|(_, terms)| terms.iter().any(|term| candidate.may_meet_all(term)))
            && anywhere.fits(fleet, *candidate, Horizon::Now)
            && fit.own_failures(*candidate).iter().any(|failure| {
                matches!(
                    failure,
                    FilterFailure::Volume(_) | FilterFailure::ClassTopology(_)
                )
            })
    };
    let selected = fit.model.filter.selected_groups(fit.required.placement);
    let pools = selected.iter().filter(|group| {
        group.scaler == Scaler::Karpenter && group.can_launch() && group.stalled.is_none()
    });
    let mut candidates = pools.flat_map(|group| group.candidates());
    candidates.find(is_decoy).and_then(Candidate::zone)
}

/// The nodes that Karpenter believes can have the volume.
pub(super) fn seem_to_reach<'a>(fit: &PodFit<'a, '_>, pod_volume: &PodVolume<'a>) -> NodeSet {
    let (model, nodes) = (fit.model, &fit.fleet.nodes);
    let is_unusable = match pod_volume {
        PodVolume::Missing(_) | PodVolume::Lost(_) => true,
        PodVolume::Unbound { class, .. } => {
            class.is_none_or(|class| class.binding_mode == BindingMode::Immediate)
        }
        PodVolume::Bound { .. } | PodVolume::Inline(_) => false,
    };
    if is_unusable {
        return nodes.set_of([]);
    }
    let (Some((_, terms)), Some(key)) = (
        terms_of(pod_volume),
        VolumeKey::of(pod_volume, Horizon::Now),
    ) else {
        return nodes.all();
    };
    model.launches.of_karpenter.seem_reached.nodes(key, || {
        terms.iter().fold(nodes.set_of([]), |all, term| {
            let meets_it = |index| {
                term.iter()
                    .all(|wanted| seems_to_meet(&nodes[index], wanted))
            };
            all.or(&model.filter.may_meet_all(term).keeping(meets_it))
        })
    })
}

fn seems_to_meet(node: &Node, wanted: &Requirement) -> bool {
    match &node.zone {
        Some(zone) if names::is_zone_key(&wanted.key) => wanted.accepts(Some(zone.as_ref())),
        _ => wanted.matches(&node.labels),
    }
}
