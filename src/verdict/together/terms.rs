//! Affinity, anti-affinity, spread and host ports while pods come and go. Each term has a counter
//! of the pods that it concerns, by domain.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Displaced;
use super::samples::Samples;
use super::spread_domains::SpreadDomains;
use crate::api::names;
use crate::aws::Zone;
use crate::consumers::OtherPods;
use crate::groups::{Fleet, NodeGroup};
use crate::scheduling::{Candidate, Model, PlacementKey, PodIndex, topology_values};
use crate::snapshot::{HostPort, NodeIndex, Object, Pod, PodQuery, PodTerm, Spread};
use crate::text::Str;

/// A node that exists, or the one of this number among those to come.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Node(NodeIndex),
    New(usize, &'a NodeGroup, &'a Zone),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Domain<'a> {
    Value(&'a str),
    NewNode(usize),
    /// The node lacks the label.
    None,
    Unknown,
}

/// What a pod asks of one counter. `is_own` says that the pod is counted there too.
#[derive(Clone, Copy)]
pub(super) enum Term<'a> {
    Avoids(usize),
    Wants {
        counter: usize,
        is_own: bool,
    },
    Spreads {
        counter: usize,
        is_own: bool,
        constraint: &'a Spread,
    },
}

impl Term<'_> {
    pub fn counter(&self) -> usize {
        let (Self::Avoids(counter) | Self::Wants { counter, .. } | Self::Spreads { counter, .. }) =
            self;
        *counter
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Counted<'a> {
    Avoided(&'a PodTerm, PodQuery<'a>),
    /// By the number of their `Avoiders`.
    Avoiding(usize),
    Wanted(&'a [PodTerm], Vec<PodQuery<'a>>, &'a Str),
    Spread(&'a Spread, PodQuery<'a>, PlacementKey),
    Port(&'a HostPort),
}

pub(super) struct Counter<'a> {
    pub key: &'a str,
    /// Set for a spread.
    pub domains: Option<SpreadDomains<'a>>,
}

/// For each counter, how many pods each domain has, if it has any.
#[derive(Clone, Default)]
pub(super) struct Counts<'a>(pub Vec<HashMap<Domain<'a>, usize>>);

impl<'a> Counts<'a> {
    pub fn get(&self, counter: usize, domain: Domain<'a>) -> usize {
        self.0[counter].get(&domain).copied().unwrap_or_default()
    }
}

pub(super) struct Terms<'a> {
    samples: &'a Samples<'a>,
    index: PodIndex<'a>,
    counters: IndexMap<Counted<'a>, Counter<'a>, RandomState>,
    /// For each sample, the counters that count it.
    counted_in: Vec<Vec<usize>>,
    known: HashMap<(usize, Option<PlacementKey>), Rc<[Term<'a>]>>,
    /// Those of the pods that keep their nodes.
    pub staying: Counts<'a>,
}

impl<'a> Terms<'a> {
    pub fn new(samples: &'a Samples<'a>) -> Self {
        Self {
            index: PodIndex::new(samples.pods.iter()),
            counters: IndexMap::default(),
            counted_in: vec![Vec::new(); samples.pods.len()],
            known: HashMap::default(),
            staying: Counts::default(),
            samples,
        }
    }

    /// The pod's sample, and what it asks of other pods and they of it.
    pub fn of(&mut self, model: &Model<'a>, displaced: &Displaced<'a>) -> (usize, Rc<[Term<'a>]>) {
        let samples = self.samples;
        let sample = samples
            .number(displaced.namespace, displaced.terms)
            .unwrap_or_default();
        let pod = &samples.pods[sample];
        let placement = (!pod.spread().is_empty())
            .then(|| model.filter.classes.of_placement(displaced.placement));
        if let Some(known) = self.known.get(&(sample, placement)) {
            return (sample, known.clone());
        }
        let mut terms = self.of_affinity(pod);
        for (constraint, key) in pod.spread().iter().zip(placement.into_iter().cycle()) {
            let query = constraint.query(pod);
            let others = self.index.candidates(&query);
            let counted = others
                .iter()
                .filter(|own| own.namespace() == pod.namespace() && constraint.selects(pod, own));
            let counter = self.counter(
                Counted::Spread(constraint, query, key),
                &constraint.topology_key,
                counted,
            );
            let new = || SpreadDomains::new(model, pod, displaced.placement, constraint);
            self.counters[counter].domains.get_or_insert_with(new);
            terms.push(Term::Spreads {
                counter,
                is_own: constraint.selects(pod, pod),
                constraint,
            });
        }
        let terms: Rc<[Term<'a>]> = terms.into();
        self.known.insert((sample, placement), terms.clone());
        (sample, terms)
    }

    fn of_affinity(&mut self, pod: &'a Object<Pod>) -> Vec<Term<'a>> {
        let mut terms = Vec::new();
        for term in pod.avoided_pods() {
            let others = self.index.candidates(&term.query(pod));
            let counted = others.iter().filter(|own| term.selects(pod, own, true));
            terms.push(Term::Avoids(self.counter(
                Counted::Avoided(term, term.query(pod)),
                &term.topology_key,
                counted,
            )));
        }
        let avoiders = self
            .index
            .avoiders_of(pod)
            .filter(|own| own.term.selects(own.pods[0], pod, false));
        let avoiders: Vec<_> = avoiders
            .map(|own| (own.number, own.term, own.pods.clone()))
            .collect();
        for (number, term, pods) in avoiders {
            terms.push(Term::Avoids(self.counter(
                Counted::Avoiding(number),
                &term.topology_key,
                pods.iter(),
            )));
        }
        let wanted = pod.wanted_pods();
        let is_wanted =
            |other: &Object<Pod>| wanted.iter().all(|term| term.selects(pod, other, false));
        for term in wanted {
            let (others, key) = (self.index.candidates(&term.query(pod)), &term.topology_key);
            let queries = wanted.iter().map(|each| each.query(pod)).collect();
            let counter = self.counter(
                Counted::Wanted(wanted, queries, key),
                key,
                others.iter().filter(|own| is_wanted(own)),
            );
            terms.push(Term::Wants {
                counter,
                is_own: is_wanted(pod),
            });
        }
        for port in pod.host_ports() {
            let clashes = |own: &&Object<Pod>| {
                own.host_ports()
                    .iter()
                    .any(|other| other.clashes_with(port))
            };
            let counted = self.samples.pods.iter().filter(clashes);
            terms.push(Term::Avoids(self.counter(
                Counted::Port(port),
                names::HOSTNAME,
                counted,
            )));
        }
        terms
    }

    /// `pods` are looked at only if the counter is new.
    fn counter(
        &mut self,
        counted: Counted<'a>,
        key: &'a str,
        pods: impl Iterator<Item = impl Borrow<&'a Object<Pod>>>,
    ) -> usize {
        if let Some(known) = self.counters.get_index_of(&counted) {
            return known;
        }
        let (number, _) = self
            .counters
            .insert_full(counted, Counter { key, domains: None });
        let sample_of = |pod: &'a Object<Pod>| self.samples.number(pod.namespace(), &pod.terms);
        for sample in pods.filter_map(|pod| sample_of(pod.borrow())) {
            self.counted_in[sample].push(number);
        }
        number
    }

    /// Counts the pods that stay, once every term has its counter.
    pub fn count(&mut self, fleet: &'a Fleet, others: &OtherPods) {
        let mut counts = Counts(vec![HashMap::default(); self.counters.len()]);
        for (node, pods) in others.by_node.iter().filter(|_| !self.counters.is_empty()) {
            let kept = node.as_ref().filter(|node| fleet.keeps(node));
            if let Some(index) = kept.and_then(|node| fleet.nodes.index_of(node)) {
                for pod in pods {
                    self.add(fleet, &mut counts, pod.terms(), Place::Node(index), 1);
                }
            }
        }
        self.staying = counts;
    }

    pub fn counters_of(&self, sample: usize) -> &[usize] {
        &self.counted_in[sample]
    }

    pub fn get(&self, counter: usize) -> &Counter<'a> {
        &self.counters[counter]
    }

    pub fn is_by_node(&self, counter: usize) -> bool {
        self.get(counter).key == names::HOSTNAME
    }

    pub fn domain(&self, fleet: &'a Fleet, counter: usize, place: Place<'a>) -> Domain<'a> {
        let key = self.get(counter).key;
        match place {
            Place::Node(index) => fleet.nodes[index]
                .labels
                .get(key)
                .map_or(Domain::None, |own| Domain::Value(own)),
            Place::New(number, ..) if key == names::HOSTNAME => Domain::NewNode(number),
            Place::New(_, group, zone) => {
                match topology_values(Candidate::Group { group, zone }, key).as_deref() {
                    Some([]) => Domain::None,
                    Some([value]) => Domain::Value(value),
                    _ => Domain::Unknown,
                }
            }
        }
    }

    /// Counts a pod that comes, or with -1 one that goes.
    pub fn add(
        &self,
        fleet: &'a Fleet,
        counts: &mut Counts<'a>,
        sample: usize,
        place: Place<'a>,
        change: isize,
    ) {
        for &counter in &self.counted_in[sample] {
            let is_counted = match (&self.get(counter).domains, place) {
                (Some(domains), Place::Node(index)) => domains.nodes.contains(index),
                _ => true,
            };
            let domain = self.domain(fleet, counter, place);
            if is_counted && domain != Domain::None {
                match counts.get(counter, domain).saturating_add_signed(change) {
                    0 => counts.0[counter].remove(&domain),
                    count => counts.0[counter].insert(domain, count),
                };
            }
        }
    }

    /// Whether the term surely lets its pod come there.
    pub fn allows(
        &self,
        fleet: &'a Fleet,
        counts: &Counts<'a>,
        term: Term<'a>,
        place: Place<'a>,
        opened: Opened<'_, 'a>,
    ) -> bool {
        let domain = self.domain(fleet, term.counter(), place);
        let count = counts.get(term.counter(), domain);
        match (term, domain) {
            (Term::Avoids(_), Domain::None) => true,
            (_, Domain::None | Domain::Unknown) => false,
            (Term::Avoids(_), _) => count == 0,
            (Term::Wants { counter, is_own }, _) => {
                count > 0 || (is_own && counts.0[counter].is_empty())
            }
            (
                Term::Spreads {
                    counter,
                    is_own,
                    constraint,
                },
                _,
            ) => {
                let skew = (count + usize::from(is_own)).saturating_sub(constraint.max_skew);
                skew == 0 || skew <= self.least(counts, counter, constraint, opened)
            }
        }
    }

    /// How many pods the emptiest domain of a spread has.
    fn least(
        &self,
        counts: &Counts<'a>,
        counter: usize,
        constraint: &Spread,
        opened: Opened<'_, 'a>,
    ) -> usize {
        let (own, Some(domains)) = (&counts.0[counter], &self.get(counter).domains) else {
            return 0;
        };
        let has_empty_one = if self.is_by_node(counter) {
            own.len() < domains.nodes.len() || !opened.zones.is_empty() || opened.by_karpenter
        } else {
            let selected = domains
                .selected_zones
                .iter()
                .filter(|zone| opened.zones.contains(**zone));
            let of_pools = domains.pool_zones.iter().filter(|_| opened.by_karpenter);
            let mut all = domains.values.iter().chain(selected).chain(of_pools);
            all.any(|value| !own.contains_key(&Domain::Value(value)))
        };
        let least = own
            .values()
            .min()
            .filter(|_| !has_empty_one && own.len() >= constraint.min_domains);
        least.copied().unwrap_or_default()
    }
}

/// The nodes that have come so far.
#[derive(Clone, Copy)]
pub(super) struct Opened<'r, 'a> {
    pub zones: &'r BTreeSet<&'a str>,
    /// The question is whether Karpenter launches one more.
    pub by_karpenter: bool,
}
