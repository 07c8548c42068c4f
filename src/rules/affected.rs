//! Which claim and which workload a finding bears on, so that it can be sent to their owner.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::api::{ClaimRef, ObjectRef};
use crate::capacity::{Model, Need, Usage};
use crate::snapshot::{Key, Object, Pod};
use crate::text::Str;

/// Of each, a finding names one only if there is no other.
#[derive(Clone, Default)]
pub struct Affected<'a> {
    pub claims: BTreeSet<&'a Key>,
    pub workloads: BTreeSet<ObjectRef>,
}

impl<'a> Affected<'a> {
    pub fn of(usage: &Usage<'a>, is_at_stake: impl Fn(&Need<'a>) -> bool) -> Self {
        let mut affected = Self::default();
        affected.add(usage, is_at_stake);
        affected
    }

    /// Adds the usage's workload, and the claims of those needs that are at stake.
    pub fn add(&mut self, usage: &Usage<'a>, is_at_stake: impl Fn(&Need<'a>) -> bool) {
        let needs = usage.demand.needs.iter().filter(|need| is_at_stake(need));
        self.claims
            .extend(needs.filter_map(Need::claim).map(|claim| &claim.meta.key));
        self.workloads.extend(usage.workload());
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
    by_claim: HashMap<&'a Key, Vec<&'m Usage<'a>>>,
    claims_by_volume: HashMap<&'a Str, &'a Key>,
}

impl<'a, 'm> Users<'a, 'm> {
    pub fn new(model: &'m Model<'a>) -> Self {
        let mut users = Self::default();
        for usage in model.usages() {
            for need in &usage.demand.needs {
                let Some(claim) = need.claim().map(|claim| &claim.meta.key) else {
                    continue;
                };
                users.by_claim.entry(claim).or_default().push(usage);
                if let Need::Bound { volume, .. } = need {
                    users.claims_by_volume.insert(volume.name(), claim);
                }
            }
        }
        users
    }

    pub fn of_claim(&self, claim: &'a Key) -> Affected<'a> {
        let usages = self.by_claim.get(claim).into_iter().flatten();
        Affected {
            claims: BTreeSet::from([claim]),
            workloads: usages.filter_map(|usage| usage.workload()).collect(),
        }
    }

    pub fn pods_of(&self, claim: &Key) -> Vec<&'a Object<Pod>> {
        let usages = self.by_claim.get(claim).into_iter().flatten();
        usages.filter_map(|usage| usage.pod).collect()
    }

    pub fn of_volume(&self, volume: &Str) -> Affected<'a> {
        let claim = self.claims_by_volume.get(volume);
        claim.map(|claim| self.of_claim(claim)).unwrap_or_default()
    }
}
