//! Where the disks of a lost zone should go.

use foldhash::HashMap;

use super::tenants::{Held, Tenant, Tenants};
use crate::api::ObjectRef;
use crate::aws::{Driver, Zone, Zones};
use crate::capacity::{Fleet, Horizon, Host, Sieve};
use crate::remedy::{Precautions, Remedy, ShellCommand};
use crate::snapshot::{Claim, Key, Object, Shared, Workloads};
use crate::text::Str;

pub(super) struct Evacuation<'a> {
    lost: &'a Zones,
    destinations: HashMap<&'a Str, Zone>,
    precautions: HashMap<Key, Precautions>,
}

/// Those of each claim that has any, if a zone is lost.
pub(super) fn precautions(after: &Fleet, workloads: &Workloads) -> HashMap<Key, Precautions> {
    let lost = &after.snapshot.planned.lost_zones;
    let is_lost = |claim: &&Object<Claim>| {
        let volume = workloads.volumes.named(&claim.volume);
        let zones = volume.and_then(|volume| volume.topology.zones());
        zones.is_some_and(|zones| zones.is_subset(lost))
    };
    let claims = workloads.claims.iter().filter(|_| !lost.is_empty());
    claims
        .filter(is_lost)
        .map(|claim| {
            (
                claim.meta.key.clone(),
                Precautions::for_claim(workloads, claim),
            )
        })
        .filter(|(_, precautions)| !precautions.is_empty())
        .collect()
}

impl<'a> Evacuation<'a> {
    pub fn new(
        after: &'a Fleet,
        tenants: &'a Tenants,
        precautions: HashMap<Key, Precautions>,
    ) -> Self {
        Self {
            lost: &after.snapshot.planned.lost_zones,
            destinations: destinations(after, tenants),
            precautions,
        }
    }

    /// The advice for some claims, with what must come before their workloads are stopped.
    pub fn with_precautions<'k>(
        &self,
        advice: &Remedy,
        claims: impl IntoIterator<Item = &'k Key>,
    ) -> Remedy {
        let known = claims
            .into_iter()
            .filter_map(|claim| self.precautions.get(claim));
        let precautions: Precautions = known.cloned().collect();
        if precautions.is_empty() {
            advice.clone()
        } else {
            precautions.after(&advice.to_string())
        }
    }

    /// `None` unless the volume's zones are lost. Until they really are, `rescue` would leave the
    /// disk where it is, so the command names a zone.
    pub fn command(&self, zones: &Zones, volume: &Str, claim: &Key) -> Option<ShellCommand> {
        let command = ShellCommand::rescue(&claim.namespace, &claim.name);
        (!zones.is_empty() && zones.is_subset(self.lost)).then(|| {
            match self.destinations.get(volume) {
                Some(zone) => command.with_zone(zone),
                None => command,
            }
        })
    }
}

/// For each volume in a lost zone, a zone that serves its workload. A pod's disks stay together,
/// and a workload's replicas go where it has the fewest.
fn destinations<'a>(after: &'a Fleet, tenants: &'a Tenants) -> HashMap<&'a Str, Zone> {
    let lost = &after.snapshot.planned.lost_zones;
    let is_lost = |held: &Held| !held.site.zones.is_empty() && held.site.zones.is_subset(lost);
    let mut replicas: HashMap<(&Option<Shared<ObjectRef>>, Zone), usize> = HashMap::default();
    for tenant in tenants.all.iter().filter(|_| !lost.is_empty()) {
        if let Some(zone) = tenant
            .disks
            .first()
            .and_then(|held| held.site.zones.first())
        {
            *replicas
                .entry((&tenant.workload, zone.clone()))
                .or_default() += 1;
        }
    }
    let sieve = Sieve::new(after);
    let (mut served, mut destinations) = (HashMap::default(), HashMap::default());
    for tenant in tenants
        .all
        .iter()
        .filter(|tenant| tenant.disks.iter().any(is_lost))
    {
        let drivers: Vec<_> = tenant
            .disks
            .iter()
            .filter_map(|held| Some(held.site.volume.disk.as_ref()?.driver))
            .collect();
        let zones = served
            .entry((sieve.likeness.of_placement(&tenant.placement), drivers))
            .or_insert_with_key(|(_, drivers)| serving(&sieve, tenant, drivers));
        let kept: Vec<&Held> = tenant
            .disks
            .iter()
            .filter(|held| !is_lost(held) && !held.site.zones.is_empty())
            .collect();
        let best = zones
            .iter()
            .filter(|zone| kept.iter().all(|held| held.site.zones.contains(zone)))
            .min_by_key(|&zone| replicas.get(&(&tenant.workload, zone.clone())).copied());
        if let Some(zone) = best {
            *replicas
                .entry((&tenant.workload, zone.clone()))
                .or_default() += 1;
            let moving = tenant.disks.iter().filter(|held| is_lost(held));
            destinations.extend(moving.map(|held| (&*held.volume, zone.clone())));
        }
    }
    destinations
}

fn serving<'a>(sieve: &Sieve<'a>, tenant: &'a Tenant, drivers: &[&'static Driver]) -> Zones {
    let (fleet, demand) = (sieve.fleet, tenant.demand(&[]));
    let fits = |host: &Host<'a>| {
        demand.fits(fleet, *host, Horizon::Lasting)
            && drivers
                .iter()
                .all(|driver| fleet.runs_driver(*host, driver))
    };
    let selected = sieve.selected_groups(&tenant.placement);
    let new = selected
        .iter()
        .filter(|group| group.can_launch())
        .flat_map(|group| group.hosts());
    let present = drivers
        .iter()
        .fold(sieve.fitting(&demand, Horizon::Lasting), |nodes, driver| {
            nodes.and(&sieve.running(driver))
        });
    let mut zones = sieve.zones_of(&present);
    zones.extend(new.filter(fits).filter_map(Host::zone).cloned());
    &zones - &fleet.snapshot.planned.lost_zones
}
