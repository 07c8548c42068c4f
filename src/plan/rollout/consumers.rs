//! The consumers that rollouts will make of the disks that exist.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::Rollout;
use crate::api::ObjectRef;
use crate::consumers::{BoundVolume, ConsumerIndex, IndexedConsumer, NewPods};
use crate::groups::Fleet;
use crate::snapshot::{Key, Object};
use crate::text::Str;

/// No workload is taken to get more new replicas than this.
const MOST_NEW_PODS: usize = 1000;

/// A disk, with the consumer that has it now.
type Held<'a> = (&'a BoundVolume, &'a IndexedConsumer);

impl Rollout {
    fn ordinal_of(&self, claim: &str) -> Option<usize> {
        let (prefix, ordinal) = claim.rsplit_once('-')?;
        let is_own = self
            .new
            .claim_templates
            .iter()
            .any(|(own, _)| own == prefix);
        is_own.then(|| ordinal.parse().ok())?
    }

    /// The consumers that it will make of these disks, which are all that its template names.
    fn consumers(&self, disks: Vec<Held<'_>>, fleet: &Fleet) -> (Vec<IndexedConsumer>, NewPods) {
        let disks: BTreeMap<&Key, Held<'_>> =
            disks.into_iter().map(|own| (&own.0.claim, own)).collect();
        // `None` holds the claims that all of its pods share.
        let (mut by_ordinal, mut holders): (BTreeMap<Option<usize>, Vec<Held<'_>>>, IndexSet<_>) =
            Default::default();
        for (claim, held) in disks {
            let of_operator = || Some(holders.insert_full(std::ptr::from_ref(held.1)).0);
            by_ordinal
                .entry(
                    self.keeps_claims
                        .then(of_operator)
                        .unwrap_or_else(|| self.ordinal_of(&claim.name)),
                )
                .or_default()
                .push(held);
        }
        let [old, new] = self.replicas();
        let starts = |ordinal: usize| new.contains(&ordinal) && !old.contains(&ordinal);
        let reused = by_ordinal
            .keys()
            .flatten()
            .filter(|&&ordinal| starts(ordinal))
            .count();
        let shared = by_ordinal.get(&None).cloned().unwrap_or_default();
        let has_ordinals = by_ordinal.keys().any(Option::is_some);
        let next = by_ordinal
            .into_iter()
            .filter(|(ordinal, _)| ordinal.is_some() || !has_ordinals)
            .map(|(ordinal, mut disks)| {
                let own = disks.len();
                disks.extend(shared.iter().filter(|_| ordinal.is_some()));
                let (goes, starts) = match ordinal {
                    _ if self.keeps_claims => (false, false),
                    Some(ordinal) => (self.removes(ordinal), starts(ordinal)),
                    None => (
                        new.is_empty() && !old.is_empty(),
                        old.is_empty() && !new.is_empty(),
                    ),
                };
                self.next_consumer(&disks, &disks[..if goes { 0 } else { own }], starts)
            });
        (next.collect(), self.new_pods(reused, fleet))
    }

    /// The replicas that will get new disks. `reused` others start over disks that exist.
    fn new_pods(&self, reused: usize, fleet: &Fleet) -> NewPods {
        let is_disk = |(_, class): &(Str, Option<Str>)| {
            let class = class
                .as_ref()
                .map_or_else(|| fleet.default_class(), |name| fleet.classes.named(name));
            class.is_some_and(|class| class.makes_disks())
        };
        let [old, new] = self.replicas();
        let added = new
            .filter(|own| !old.contains(own))
            .take(MOST_NEW_PODS)
            .count();
        let count = match () {
            () if self.keeps_claims => added,
            () if self.new.claim_templates.iter().any(is_disk) => added.saturating_sub(reused),
            () => 0,
        };
        NewPods {
            workload: self.workload.clone(),
            pod: self.new.pod.clone(),
            count,
        }
    }

    /// `holders` are those among which its present pod is sought.
    fn next_consumer(
        &self,
        disks: &[Held<'_>],
        holders: &[Held<'_>],
        starts: bool,
    ) -> IndexedConsumer {
        let mut holders = holders.iter().map(|(_, consumer)| *consumer);
        let present =
            holders.find(|own| own.has_pod && own.workload.as_deref() == Some(&self.workload));
        let mut next = self.new.pod.successor(false);
        if let Some(own) = present {
            (next.placement, next.requests, next.terms) = (
                own.placement.clone(),
                own.pod.requests.clone(),
                own.terms.clone(),
            );
            if self.replaces_pods() {
                self.renew(&mut next);
            }
        }
        IndexedConsumer {
            workload: Some(self.workload.clone().into()),
            placement: next.placement.clone(),
            terms: next.terms.clone(),
            pod: Object::to_come(next).into(),
            is_unknown: false,
            is_renewed: self.replaces_pods() || (starts && present.is_none()),
            has_pod: starts || present.is_some(),
            node: present.and_then(|own| own.node.clone()),
            disks: disks.iter().map(|(bound, _)| (*bound).clone()).collect(),
        }
    }

    /// The names by which its disks are found: those of its claims, with and without an ordinal, or
    /// its own.
    fn names(&self) -> Vec<&Str> {
        if self.keeps_claims {
            return vec![&self.workload.name];
        }
        let prefixes = self.new.claim_templates.iter().map(|(prefix, _)| prefix);
        self.new.claims().chain(prefixes).collect()
    }

    fn takes(&self, (disk, consumer): Held<'_>) -> bool {
        if self.keeps_claims {
            return consumer.workload.as_deref() == Some(&self.workload);
        }
        let name = &disk.claim.name;
        self.new.claims().any(|claim| claim == name) || self.ordinal_of(name).is_some()
    }

    /// The consumers that the rollouts will make, in the same cluster.
    pub fn next_consumers(
        rollouts: &[Self],
        consumers: &ConsumerIndex,
        fleet: &Fleet,
    ) -> ConsumerIndex {
        let mut by_name: HashMap<&Str, HashMap<&str, Vec<usize>>> = HashMap::default();
        for (number, own) in rollouts.iter().enumerate() {
            let of_namespace = by_name.entry(&own.workload.namespace).or_default();
            for name in own.names() {
                of_namespace.entry(name).or_default().push(number);
            }
        }
        let mut disks: Vec<Vec<Held<'_>>> = vec![Vec::new(); rollouts.len()];
        for consumer in &consumers.all {
            let Some(by_name) = by_name.get(consumer.namespace()) else {
                continue;
            };
            for disk in &consumer.disks {
                let (name, held) = (&disk.claim.name, (disk, consumer));
                let prefix = name.rsplit_once('-').map(|(prefix, _)| prefix);
                let workload = consumer.workload.as_ref().map(|own| own.name.as_str());
                let names = [Some(name.as_str()), prefix, workload]
                    .into_iter()
                    .flatten();
                for &number in names.filter_map(|own| by_name.get(own)).flatten() {
                    disks[number].extend(rollouts[number].takes(held).then_some(held));
                }
            }
        }
        let (all, mut new_pods): (Vec<_>, Vec<_>) = rollouts
            .iter()
            .zip(disks)
            .map(|(own, disks)| own.consumers(disks, fleet))
            .unzip();
        new_pods.retain(|own| own.count > 0);
        ConsumerIndex {
            new_pods,
            ..consumers.with(all.concat())
        }
    }

    /// Puts the consumers that each will make in place of its workload's own.
    pub(in crate::plan) fn carry_out(
        rollouts: &[Self],
        mut consumers: ConsumerIndex,
        fleet: &Fleet,
    ) -> ConsumerIndex {
        let next = Self::next_consumers(rollouts, &consumers, fleet);
        let rolled: HashSet<&ObjectRef> = rollouts.iter().map(|own| &own.workload).collect();
        let mut all = std::mem::take(&mut consumers.all);
        all.retain(|own| {
            !own.workload
                .as_deref()
                .is_some_and(|workload| rolled.contains(workload))
        });
        all.extend(next.all);
        ConsumerIndex {
            new_pods: next.new_pods,
            ..consumers.with(all)
        }
    }
}
