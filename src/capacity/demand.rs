//! What a pod, or a pod to come, needs of a host: its placement and each of its volumes.

use std::rc::Rc;

use super::label_space::Fit;
use super::launch::karpenter_objection;
use super::offers::Offers;
use super::{Fleet, Horizon, Host, Misfit, NodeGroup, Scaler};
use crate::api::names;
use crate::aws::{Driver, Zone, Zones, drivers};
use crate::snapshot::{BindingMode, Claim, Class, Object, Placement, Shared, Volume};
use crate::text::{self, Str};

#[derive(Clone)]
pub enum Need<'a> {
    Bound {
        claim: &'a Object<Claim>,
        volume: &'a Object<Volume>,
    },
    /// `offers` are the existing volumes that it could bind.
    Unbound {
        claim: &'a Object<Claim>,
        class: Option<&'a Object<Class>>,
        offers: Rc<Offers<'a>>,
    },
    /// By volume id.
    Inline(&'a Str),
    /// The claim names a volume that does not exist.
    Lost(&'a Object<Claim>),
    /// No claim has this name.
    Missing(&'a Str),
}

impl<'a> Need<'a> {
    /// The driver whose disk it is or will be, if that is one of ours.
    pub fn driver(&self) -> Option<&'static Driver> {
        match self {
            Self::Bound { volume, .. } => volume.disk.as_ref().map(|disk| disk.driver),
            Self::Unbound { class, .. } => class.and_then(|class| class.driver()),
            Self::Inline(_) => Some(drivers::AWS_ELASTIC_BLOCK_STORE),
            Self::Lost(_) | Self::Missing(_) => None,
        }
    }

    pub fn is_disk(&self) -> bool {
        self.driver().is_some()
    }

    pub fn claim(&self) -> Option<&'a Object<Claim>> {
        match *self {
            Self::Bound { claim, .. } | Self::Unbound { claim, .. } | Self::Lost(claim) => {
                Some(claim)
            }
            Self::Inline(_) | Self::Missing(_) => None,
        }
    }

    pub fn bound_disk(&self) -> Option<&'a Object<Volume>> {
        match *self {
            Self::Bound { volume, .. } => volume.disk.is_some().then_some(volume),
            _ => None,
        }
    }

    /// Whether it is a claim that no provisioner will serve, so that it must find a volume.
    pub fn awaits_local_volume(&self) -> bool {
        let Self::Unbound { class, .. } = self else {
            return false;
        };
        class.is_some_and(|class| class.provisioner == names::NO_PROVISIONER)
    }

    pub fn is_bound_to(&self, volume: &Object<Volume>) -> bool {
        matches!(self, Self::Bound { volume: own, .. } if own.name() == volume.name())
    }

    pub fn is_for(&self, claim: &Object<Claim>) -> bool {
        self.claim()
            .is_some_and(|own| own.meta.key == claim.meta.key)
    }

    pub(super) fn check(&self, host: Host<'a>, horizon: Horizon) -> Result<(), Misfit<'a>> {
        match *self {
            _ if horizon == Horizon::Lasting && !self.is_disk() => Ok(()),
            Self::Bound { claim, .. } | Self::Unbound { claim, .. }
                if horizon == Horizon::Now && claim.meta.deleting =>
            {
                Err(Misfit::ClaimDeleting(&claim.meta.key))
            }
            Self::Inline(_) => Ok(()),
            Self::Lost(claim) => Err(Misfit::ClaimMissing(claim.name())),
            Self::Missing(name) => Err(Misfit::ClaimMissing(name)),
            Self::Bound { claim, volume } => {
                // The scheduler's VolumeZone plugin passes over generic ephemeral volumes.
                let skips_labels = horizon == Horizon::Now
                    && matches!(host, Host::Node { .. })
                    && claim.is_ephemeral();
                let reached = host.has_affinity(&volume.topology)
                    && (skips_labels || host.has_zone_labels(&volume.topology));
                if reached {
                    Ok(())
                } else {
                    Err(Misfit::Volume(volume))
                }
            }
            Self::Unbound {
                claim,
                class,
                ref offers,
            } => check_unbound(claim, class, offers, host, horizon),
        }
    }
}

fn check_unbound<'a>(
    claim: &'a Object<Claim>,
    class: Option<&'a Object<Class>>,
    offers: &Offers<'a>,
    host: Host<'a>,
    horizon: Horizon,
) -> Result<(), Misfit<'a>> {
    let key = &claim.meta.key;
    let waits = |class: &&Object<Class>| class.binding_mode == BindingMode::WaitForFirstConsumer;
    let class = class.filter(|class| horizon == Horizon::Lasting || waits(class));
    let class = class.ok_or(Misfit::ClaimUnbound(key))?;
    let selected = claim
        .unbound
        .as_ref()
        .and_then(|unbound| unbound.selected_node.as_ref());
    match selected.filter(|_| horizon == Horizon::Now) {
        Some(name) if !matches!(host, Host::Node { node, .. } if node.name() == name) => {
            return Err(Misfit::ClaimTied(key, name));
        }
        None if offers.reach(host) => return Ok(()),
        _ => {}
    }
    let terms = &class.topology.0;
    let in_topology = terms.is_empty()
        || terms
            .iter()
            .any(|term| !term.is_empty() && host.may_meet_all(term));
    // The scheduler does not read an in-tree class's zone parameters, but the provisioner does.
    let in_parameters = horizon == Horizon::Now
        || class
            .parameter_zones()
            .is_none_or(|zones| host.zone().is_some_and(|zone| zones.contains(zone)));
    if !in_topology || !in_parameters {
        Err(Misfit::ClassTopology(class))
    } else if class.provisioner == names::NO_PROVISIONER {
        Err(Misfit::NoFreeVolume(key))
    } else {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Demand<'a> {
    pub placement: &'a Shared<Placement>,
    pub needs: Box<[Need<'a>]>,
}

impl<'a> Demand<'a> {
    pub fn has_disk(&self) -> bool {
        self.needs.iter().any(Need::is_disk)
    }

    /// The zones that all of its disks allow, if any of them names zones.
    pub fn zones(&self) -> Option<Zones> {
        let of_need = |need: &Need<'_>| match need {
            Need::Bound { volume, .. } => volume.topology.zones(),
            Need::Unbound { class, .. } => class.and_then(|class| class.zones()),
            _ => None,
        };
        let all = self
            .needs
            .iter()
            .filter(|need| need.is_disk())
            .filter_map(of_need);
        all.reduce(|so_far, zones| &so_far & &zones)
    }

    /// The same pod with only some of its volumes.
    pub fn only(&self, keep: impl Fn(&Need<'a>) -> bool) -> Self {
        Self {
            placement: self.placement,
            needs: self
                .needs
                .iter()
                .filter(|need| keep(need))
                .cloned()
                .collect(),
        }
    }

    /// Every reason why the host does not fit, apart from what other pods take.
    pub fn misfits(
        &self,
        fleet: &'a Fleet,
        host: Host<'a>,
        horizon: Horizon,
    ) -> impl Iterator<Item = Misfit<'a>> {
        let placement: &'a Placement = self.placement;
        // The scheduler does not ask whether a node has the driver, but a pod cannot start without
        // it.
        let needs_driver = horizon == Horizon::Lasting || matches!(host, Host::Group { .. });
        let drivers = self
            .needs
            .iter()
            .filter_map(Need::driver)
            .filter(move |_| needs_driver);
        let objection = move || match host {
            Host::Group { group, .. } if group.scaler == Scaler::Karpenter => {
                karpenter_objection(fleet, group, placement)
            }
            _ => None,
        };
        self.needs
            .iter()
            .filter_map(move |need| need.check(host, horizon).err())
            .chain(
                std::iter::once_with(move || host.is_selected(placement, Fit::Unknown).err())
                    .flatten(),
            )
            .chain(std::iter::once_with(move || host.is_tolerated(placement).err()).flatten())
            .chain(std::iter::once_with(objection).flatten())
            .chain(
                drivers
                    .filter(move |driver| !fleet.runs_driver(host, driver))
                    .take(1)
                    .map(Misfit::NoDriver),
            )
    }

    pub fn fits(&self, fleet: &'a Fleet, host: Host<'a>, horizon: Horizon) -> bool {
        self.misfits(fleet, host, horizon).next().is_none()
    }

    /// Why a group does not serve it, in words that follow the group's name and a colon.
    pub fn objection(&self, fleet: &'a Fleet, group: &'a NodeGroup) -> String {
        let zones = self.zones();
        let zone = group
            .zones
            .iter()
            .find(|zone| zones.as_ref().is_none_or(|zones| zones.contains(zone)));
        let misfit = |zone: &'a Zone| {
            self.misfits(fleet, Host::Group { group, zone }, Horizon::Lasting)
                .next()
        };
        match (group.halted, zone.map(misfit)) {
            (Some(reason), _) => reason.to_owned(),
            (None, Some(Some(Misfit::Volume(_)))) => {
                "does not match the node affinity of a volume".to_owned()
            }
            (None, Some(Some(misfit))) => misfit.to_string(),
            (None, Some(None)) => "its size is fixed, and it has no fitting node".to_owned(),
            (None, None) if group.zones.is_empty() => "has no zone".to_owned(),
            (None, None) => format!("has only {}", text::list(&group.zones)),
        }
    }
}
