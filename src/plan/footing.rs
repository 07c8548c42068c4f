//! How firmly a cluster serves a tenant's disks.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::settle::Cluster;
use super::tenants::{Held, Site, Tenant};
use crate::api::names;
use crate::aws::Zone;
use crate::capacity::{Demand, Fleet, Gap, Horizon, Host, NodeGroup, PlacementKey, Reach, Sieve};

/// Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Stranded,
    /// It has only nodes that nothing would replace.
    AtRisk,
    Served,
}

/// Why a disk may be served all the same.
#[derive(Clone, Copy)]
pub(super) enum Hope<'a> {
    /// This group would fit, if it has the disk's zone.
    Zone(&'a NodeGroup),
    /// Some group is not known at all.
    HiddenGroup,
}

/// What holds for every tenant with a like placement and one set of sites.
pub(super) struct Footing<'a> {
    pub reach: Reach<'a>,
    level: Level,
    pub hope: Option<Hope<'a>>,
    /// All of its zones are lost, so that no group can help.
    pub is_lost: bool,
}

type Likeness = (PlacementKey, Vec<*const Site>);

/// Judges tenants on one cluster, and alike ones once.
pub(super) struct Judge<'a> {
    cluster: Cluster<'a>,
    pub sieve: Rc<Sieve<'a>>,
    known: HashMap<Likeness, Rc<Footing<'a>>>,
}

impl<'a> Judge<'a> {
    pub fn new(cluster: Cluster<'a>) -> Self {
        Self {
            cluster,
            sieve: Rc::new(Sieve::new(cluster.fleet)),
            known: HashMap::default(),
        }
    }

    pub fn footing(&mut self, tenant: &'a Tenant, disks: &'a [Held]) -> Rc<Footing<'a>> {
        let sites = disks.iter().map(|held| Arc::as_ptr(&held.site)).collect();
        let placement = self.sieve.likeness.of_placement(&tenant.placement);
        let known = self.known.entry((placement, sites));
        known
            .or_insert_with(|| Rc::new(Footing::new(&self.sieve, tenant, disks)))
            .clone()
    }

    /// The tenant's disks that are not served: those that are not even by themselves, or else all.
    pub fn unserved(&mut self, tenant: &'a Tenant) -> Vec<(&'a Held, Level, Rc<Footing<'a>>)> {
        let whole = self.footing(tenant, &tenant.disks);
        if whole.level == Level::Served {
            return Vec::new();
        }
        let keeps_its_node = tenant
            .node
            .as_ref()
            .is_some_and(|node| self.cluster.keeps(node));
        let with_level = |held: &'a Held, footing: Rc<Footing<'a>>| {
            let level = if keeps_its_node {
                Level::AtRisk
            } else {
                whole.level
            };
            (held, level, footing)
        };
        if let [only] = &*tenant.disks {
            return vec![with_level(only, whole.clone())];
        }
        let mut unserved = Vec::new();
        for held in &tenant.disks {
            let alone = self.footing(tenant, std::slice::from_ref(held));
            if alone.level != Level::Served {
                unserved.push(with_level(held, alone));
            }
        }
        if unserved.is_empty() {
            unserved.extend(
                tenant
                    .disks
                    .iter()
                    .map(|held| with_level(held, whole.clone())),
            );
        }
        unserved
    }
}

impl<'a> Footing<'a> {
    fn new(sieve: &Rc<Sieve<'a>>, tenant: &'a Tenant, disks: &'a [Held]) -> Self {
        let (fleet, reach) = (sieve.fleet, Reach::new(sieve, tenant.demand(disks)));
        if reach.serving().any(|group| !group.may_lose_zones()) {
            return Self {
                reach,
                level: Level::Served,
                hope: None,
                is_lost: false,
            };
        }
        let lost = &fleet.snapshot.planned.lost_zones;
        let is_lost = disks
            .iter()
            .any(|held| !held.site.zones.is_empty() && held.site.zones.is_subset(lost));
        let has_node = !reach.occupied().is_empty();
        let of_zone = fleet
            .groups
            .iter()
            .find(|group| may_get_its_zone(fleet, &reach.demand, group))
            .map(Hope::Zone);
        let hidden = fleet
            .gaps
            .iter()
            .any(Gap::hides_groups)
            .then_some(Hope::HiddenGroup);
        Self {
            level: if has_node {
                Level::AtRisk
            } else {
                Level::Stranded
            },
            hope: of_zone.or(hidden).filter(|_| !is_lost),
            is_lost,
            reach,
        }
    }
}

fn may_get_its_zone(fleet: &Fleet, demand: &Demand<'_>, group: &NodeGroup) -> bool {
    if group.halted.is_some() || !(group.has_unseen_zones || group.unsure_zones.is_some()) {
        return false;
    }
    let anywhere = || {
        group
            .zones
            .iter()
            .cloned()
            .chain([Zone::default()])
            .collect()
    };
    demand.zones().unwrap_or_else(anywhere).iter().any(|zone| {
        (!group.is_pool() || group.labels.allows(names::ZONE, &zone.0))
            && demand.fits(fleet, Host::Group { group, zone }, Horizon::Lasting)
    })
}
