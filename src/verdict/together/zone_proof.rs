//! Proofs that the pods with disks cannot all meet a term over zones, since the disks tie them to
//! theirs.

use std::collections::BTreeSet;

use super::proof::Proof;
use super::terms::{Domain, Term};
use super::{Class, Rank};
use crate::api::names;
use crate::aws::Zone;

impl<'a> Proof<'_, 'a> {
    pub(super) fn of_zone(&self, number: usize, term: Term<'a>) -> Option<(Vec<usize>, String)> {
        let (classes, terms) = (&self.problem.classes, &self.problem.terms);
        let (counter, own) = (term.counter(), &classes[number]);
        let zone = own
            .options
            .zone
            .as_ref()
            .filter(|_| names::is_zone_key(terms.get(counter).key))?;
        let name = self.problem.fleet.zones.get(zone).map_or("", Zone::as_ref);
        let has_term = |class: &Class<'a>| class.terms.iter().any(|own| own.counter() == counter);
        let mut here = self.pinned(counter, zone.as_ref());
        let count = self.count(counter, name, &here);
        let reason = match term {
            Term::Avoids(_) if count > usize::from(self.is_counted(counter, own)) => {
                format!("anti-affinity keeps pods out of one zone whose volumes are all in {zone}")
            }
            _ if self.wandering.contains(&counter) => return None,
            Term::Wants { is_own, .. } => {
                let is_apart = |class: &Class<'a>| {
                    self.is_counted(counter, class)
                        && has_term(class)
                        && class.options.zone != own.options.zone
                };
                // The first of pods that ask for each other may go anywhere.
                let is_first_elsewhere = if self.staying.0[counter].is_empty() {
                    classes.iter().any(is_apart)
                } else {
                    self.count(counter, name, &[]) == 0
                };
                let all_wait = here.iter().all(|&other| has_term(&classes[other]));
                let is_alone = if is_own {
                    all_wait && is_first_elsewhere
                } else {
                    count == 0
                };
                is_alone
                    .then(|| format!("the pods that its affinity asks for are not in {zone}"))?
            }
            Term::Spreads {
                is_own: true,
                constraint,
                ..
            } => {
                here.retain(|&other| has_term(&classes[other]));
                let count = self.count(counter, name, &here);
                let least = self.least(counter, constraint.min_domains)?;
                let most = least.saturating_add(constraint.max_skew);
                (count > most && !here.is_empty()).then(|| {
                    format!(
                        "the spread over zones allows {most} of these pods in {zone}, and {count} \
                     have their volumes there"
                    )
                })?
            }
            _ => return None,
        };
        let rivals: BTreeSet<usize> = here.into_iter().chain([number]).collect();
        Some((rivals.into_iter().collect(), reason))
    }

    fn is_counted(&self, counter: usize, class: &Class<'a>) -> bool {
        self.problem
            .terms
            .counters_of(class.sample)
            .contains(&counter)
    }

    /// The classes that the counter counts, and whose disks are in the zone.
    fn pinned(&self, counter: usize, zone: &str) -> Vec<usize> {
        let is_there = |&number: &usize| {
            let class = &self.problem.classes[number];
            let is_in_zone = class.options.zone.as_ref().is_some_and(|own| own.0 == zone);
            class.rank == Rank::Bound && is_in_zone && self.is_counted(counter, class)
        };
        (0..self.problem.classes.len()).filter(is_there).collect()
    }

    /// The pods that stay in the zone, with those of these classes.
    fn count(&self, counter: usize, zone: &'a str, classes: &[usize]) -> usize {
        let coming = classes
            .iter()
            .map(|&own| self.problem.classes[own].pods.len());
        self.staying.get(counter, Domain::Value(zone)) + coming.sum::<usize>()
    }

    /// The most pods that the emptiest zone of a spread can get.
    fn least(&self, counter: usize, min_domains: usize) -> Option<usize> {
        let domains = self.problem.terms.get(counter).domains.as_ref()?;
        let all: BTreeSet<_> = domains
            .values
            .iter()
            .chain(&domains.selected_zones)
            .collect();
        if all.len() < min_domains {
            return Some(0);
        }
        let count = |&zone: &&'a str| self.count(counter, zone, &self.pinned(counter, zone));
        domains.values.iter().map(count).min()
    }
}
