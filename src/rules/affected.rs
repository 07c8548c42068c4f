//! Which claim and which workload a finding bears on, so that it can be sent to their owner.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::api::{ClaimRef, ObjectRef};
use crate::consumers::Consumer;
use crate::scheduling::{Model, PodVolume};
use crate::snapshot::{Key, Object, Pod};
use crate::text::Str;

/// Of each, a finding names one only if there is no other.
#[derive(Clone, Default)]
pub struct Affected<'a> {
    pub claims: BTreeSet<&'a Key>,
    pub workloads: BTreeSet<ObjectRef>,
}

impl<'a> Affected<'a> {
    pub fn of(consumer: &Consumer<'a>, is_at_stake: impl Fn(&PodVolume<'a>) -> bool) -> Self {
        let mut affected = Self::default();
        affected.add(consumer, is_at_stake);
        affected
    }

    /// Adds the consumer's workload, and the claims of those volumes that are at stake.
    pub fn add(&mut self, consumer: &Consumer<'a>, is_at_stake: impl Fn(&PodVolume<'a>) -> bool) {
        let required = consumer.required.iter();
        let volumes = required.filter(|pod_volume| is_at_stake(pod_volume));
        self.claims.extend(
            volumes
                .filter_map(PodVolume::claim)
                .map(|claim| &claim.meta.key),
        );
        self.workloads.extend(consumer.workload());
    }

    pub fn claim(&self) -> Option<ClaimRef> {
        let Key { namespace, name } = (*only(&self.claims)?).clone();
        Some(ClaimRef { namespace, name })
    }

    pub fn workload(&self) -> Option<ObjectRef> {
        only(&self.workloads).cloned()
    }
}

fn only<T: Ord>(set: &BTreeSet<T>) -> Option<&T> {
    set.first().filter(|_| set.len() == 1)
}

/// Everyone who uses each claim and each volume, for a rule that is about all of them alike.
#[derive(Default)]
pub struct Users<'a, 'm> {
    by_claim: HashMap<&'a Key, Vec<&'m Consumer<'a>>>,
    claims_by_volume: HashMap<&'a Str, &'a Key>,
}

impl<'a, 'm> Users<'a, 'm> {
    pub fn new(model: &'m Model<'a>) -> Self {
        let mut users = Self::default();
        for consumer in model.consumers() {
            for pod_volume in &consumer.required.volumes {
                let Some(claim) = pod_volume.claim().map(|claim| &claim.meta.key) else {
                    continue;
                };
                users.by_claim.entry(claim).or_default().push(consumer);
                if let PodVolume::Bound { volume, .. } = pod_volume {
                    users.claims_by_volume.insert(volume.name(), claim);
                }
            }
        }
        users
    }

    pub fn of_claim(&self, claim: &'a Key) -> Affected<'a> {
        let consumers = self.by_claim.get(claim).into_iter().flatten();
        Affected {
            claims: BTreeSet::from([claim]),
            workloads: consumers
                .filter_map(|consumer| consumer.workload())
                .collect(),
        }
    }

    pub fn pods_of(&self, claim: &Key) -> Vec<&'a Object<Pod>> {
        let consumers = self.by_claim.get(claim).into_iter().flatten();
        consumers.filter_map(|consumer| consumer.pod).collect()
    }

    pub fn of_volume(&self, volume: &Str) -> Affected<'a> {
        let claim = self.claims_by_volume.get(volume);
        claim.map(|claim| self.of_claim(claim)).unwrap_or_default()
    }
}
