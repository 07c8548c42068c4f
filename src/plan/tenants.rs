//! Who uses which disk. It is a small copy, so that admission never waits for the workloads.

use std::sync::Arc;

use foldhash::HashMap;

use crate::api::ObjectRef;
use crate::aws::Zones;
use crate::capacity::{Demand, Fleet, Model, Need, Usage};
use crate::snapshot::{
    AnyTable, Claim, Key, Kind, Object, Placement, Shared, State, TableSet, Volume, Workloads,
};
use crate::text::Str;

/// In the order of their claims, so that every replica words its answer alike.
#[derive(Default)]
pub struct Tenants {
    pub(super) all: Vec<Tenant>,
}

/// The tenants, and how far they can be trusted.
#[derive(Default)]
pub struct Census {
    pub tenants: Tenants,
    /// Whether the API server has answered for every kind, even with a refusal.
    pub is_synced: bool,
    /// Why the tenants may be wrong, if so.
    pub blind_spot: Option<String>,
    /// Why a few may be missing, if so.
    pub omission: Option<String>,
}

impl Census {
    pub fn new(fleet: &Fleet, workloads: &Workloads) -> Self {
        const USERS: [Kind; 7] = [
            Kind::Volume,
            Kind::Claim,
            Kind::Pod,
            Kind::StatefulSet,
            Kind::Deployment,
            Kind::CronJob,
            Kind::Job,
        ];
        let tables = || workloads.tables().filter(|(kind, _)| USERS.contains(kind));
        let problem = |(kind, table): (Kind, &dyn AnyTable)| table.problem(kind);
        let mut unread =
            tables().filter(|(kind, table)| !kind.is_supplementary() && table.state().is_unread());
        let blind_spot = unread.find_map(problem);
        Self {
            tenants: if blind_spot.is_none() {
                Tenants::new(&Model::new(fleet, workloads))
            } else {
                Tenants::default()
            },
            is_synced: tables().all(|(_, table)| *table.state() != State::Unsynced),
            blind_spot,
            omission: tables().find_map(problem),
        }
    }
}

/// A usage with the bound disks that outlive its pod.
#[derive(Clone)]
pub(super) struct Tenant {
    pub workload: Option<Shared<ObjectRef>>,
    /// What its next pod will ask for.
    pub placement: Shared<Placement>,
    /// It has a pod, with or without a node.
    pub has_pod: bool,
    pub node: Option<Shared<Str>>,
    pub disks: Box<[Held]>,
}

#[derive(Clone)]
pub(super) struct Held {
    pub claim: Key,
    /// Shared, since thousands are looked up while a write waits.
    pub volume: Shared<Str>,
    pub is_ignored: bool,
    pub site: Arc<Site>,
}

/// One claim and its volume, which stand for all that have the same driver and topology.
pub(super) struct Site {
    claim: Object<Claim>,
    pub volume: Object<Volume>,
    pub zones: Zones,
}

impl Tenant {
    pub fn demand<'a>(&'a self, disks: &'a [Held]) -> Demand<'a> {
        let need = |held: &'a Held| Need::Bound {
            claim: &held.site.claim,
            volume: &held.site.volume,
        };
        Demand {
            placement: &self.placement,
            needs: disks.iter().map(need).collect(),
        }
    }
}

impl Tenants {
    pub fn new(model: &Model<'_>) -> Self {
        let mut sites = HashMap::default();
        let mut all = Vec::with_capacity(model.usages().len());
        for usage in model.usages().iter().filter(|usage| comes_back(usage)) {
            let mut disks = Vec::with_capacity(usage.demand.needs.len());
            for need in &usage.demand.needs {
                let &Need::Bound { claim, volume } = need else {
                    continue;
                };
                let Some(disk) = volume
                    .disk
                    .as_ref()
                    .filter(|_| !claim.is_ephemeral() && !claim.meta.deleting)
                else {
                    continue;
                };
                let site = sites
                    .entry((disk.driver, &volume.topology))
                    .or_insert_with(|| {
                        Arc::new(Site {
                            claim: claim.clone(),
                            volume: volume.clone(),
                            zones: volume.topology.zones().unwrap_or_default(),
                        })
                    });
                disks.push(Held {
                    claim: claim.meta.key.clone(),
                    volume: claim.volume.clone(),
                    is_ignored: claim.meta.ignored
                        || volume.meta.ignored
                        || model.workloads.ignores(claim.namespace()),
                    site: site.clone(),
                });
            }
            if disks.is_empty() {
                continue;
            }
            let changed = usage.pod.and_then(|pod| model.changed_placement(pod));
            all.push(Tenant {
                workload: usage.workload().map(Shared::new),
                placement: changed.unwrap_or(usage.demand.placement).clone(),
                has_pod: usage.pod.is_some(),
                node: usage.pod.and_then(|pod| pod.node.clone()),
                disks: disks.into(),
            });
        }
        Self::sorted(all)
    }

    /// A tenant that holds this volume. Most are found by their first claim.
    pub(super) fn holder_of(&self, wanted: &Held) -> Option<(&Tenant, &Held)> {
        let is_before = |tenant: &Tenant| {
            tenant
                .disks
                .first()
                .is_none_or(|held| held.claim < wanted.claim)
        };
        let (before, rest) = self.all.split_at(self.all.partition_point(is_before));
        let candidates = rest.iter().take(1).chain(before.iter().rev()).chain(rest);
        candidates
            .flat_map(|tenant| tenant.disks.iter().map(move |held| (tenant, held)))
            .find(|(_, held)| held.volume == wanted.volume)
    }

    pub(super) fn sorted(mut all: Vec<Tenant>) -> Self {
        fn order(tenant: &Tenant) -> impl Ord {
            let claim = tenant.disks.first().map(|held| &held.claim);
            (claim, tenant.workload.as_deref(), tenant.node.as_deref())
        }
        all.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        Self { all }
    }
}

/// A DaemonSet's pod goes with its node.
fn comes_back(usage: &Usage<'_>) -> bool {
    !usage.owner.ignored && !usage.pod.is_some_and(|pod| pod.is_per_node)
}
