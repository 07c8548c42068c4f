//! Whether the pods that a change displaces fit together into what remains.
//!
//! Yes needs a placement, and one that is found in each of several orders, since nobody chooses the
//! real one. No needs a proof. Between the two it is unknown.

mod options;
mod placement;
mod proof;
mod room;
mod samples;
mod spread_domains;
mod terms;
mod zone_proof;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::consumers::{BoundVolume, ConsumerIndex, IndexedConsumer};
use crate::groups::Fleet;
use crate::scheduling::{Model, PodFit, When};
use crate::snapshot::{LabelsAndTerms, NodeIndex, Object, Placement, Pod, Resources, Shared};
use crate::text::Str;
use options::Options;
use placement::ORDERS;
use proof::Proof;
use room::{Amounts, Supply};
use samples::Samples;
use terms::{Term, Terms};

/// Each proof looks at all the pods, so only this many are tried.
const MOST_PROOFS: usize = 100;

/// A pod that needs a node.
pub struct Displaced<'a> {
    pub namespace: &'a Str,
    pub terms: &'a Shared<LabelsAndTerms>,
    pub placement: &'a Shared<Placement>,
    pub requests: &'a Shared<Resources>,
    pub disks: &'a [BoundVolume],
    pub rank: Rank,
    /// Its own node or that node's successor, which it tries first.
    pub node: Option<NodeIndex>,
    /// In a rollout, the pod that runs on that node until this one's turn.
    pub predecessor: Option<&'a IndexedConsumer>,
}

impl<'a> Displaced<'a> {
    /// It has no disk and no node.
    pub fn new(
        namespace: &'a Str,
        terms: &'a Shared<LabelsAndTerms>,
        (placement, requests): (&'a Shared<Placement>, &'a Shared<Resources>),
        rank: Rank,
    ) -> Self {
        Self {
            namespace,
            terms,
            placement,
            requests,
            disks: &[],
            rank,
            node: None,
            predecessor: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    /// It has disks.
    Bound,
    /// It is a new replica, and will get some.
    New,
    /// It only takes room.
    Other,
}

/// Some pods that may not all get a node.
pub struct Shortfall {
    /// Their places among the displaced.
    pub pods: Vec<usize>,
    pub lack: Lack,
    /// A sentence without its full stop.
    pub reason: String,
    /// The places in the fleet of the groups that they could use.
    pub groups: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lack {
    /// One of them at least stays Pending.
    Proven,
    /// It depends on which pod comes first, or on the zones that AWS chooses.
    ByChance,
    Unknown,
}

/// Displaced pods that are alike.
struct Class<'a> {
    options: Rc<Options<'a>>,
    terms: Rc<[Term<'a>]>,
    /// Its place among the samples. Pods that no term concerns share a class whatever theirs is.
    sample: usize,
    rank: Rank,
    pods: Vec<usize>,
}

struct Problem<'a> {
    fleet: &'a Fleet,
    pods: &'a [Displaced<'a>],
    samples: &'a Samples<'a>,
    supply: Supply<'a>,
    terms: Terms<'a>,
    classes: Vec<Class<'a>>,
}

/// `fleet` is the settled one, and `index` has the pods where they are now.
pub fn shortfalls(fleet: &Fleet, index: &ConsumerIndex, pods: &[Displaced<'_>]) -> Vec<Shortfall> {
    let samples = Samples::new(&index.others, pods);
    let sized = |requests| {
        (
            requests,
            Object::like(&Str::default(), &Shared::default(), requests),
        )
    };
    let sizes: HashSet<_> = pods.iter().map(|pod| pod.requests).collect();
    let sizes: HashMap<_, _> = sizes.into_iter().map(sized).collect();
    let model = Model::with_loads(fleet, &index.loads);
    Problem::new(&model, index, pods, &samples, &sizes).solve()
}

impl<'a> Problem<'a> {
    fn new(
        model: &Model<'a>,
        index: &'a ConsumerIndex,
        pods: &'a [Displaced<'a>],
        samples: &'a Samples<'a>,
        sizes: &'a HashMap<&'a Shared<Resources>, Object<Pod>>,
    ) -> Self {
        let mut supply = Supply::new(model, &index.loads, sizes.keys().map(|&own| &**own));
        let mut terms = Terms::new(samples);
        let of_pods: Vec<_> = pods.iter().map(|pod| terms.of(model, pod)).collect();
        terms.count(model.fleet, &index.others);
        let mut known = HashMap::default();
        let mut classes: IndexMap<_, Class<'a>, RandomState> = IndexMap::default();
        for (number, (pod, (sample, own_terms))) in pods.iter().zip(of_pods).enumerate() {
            let disks: Vec<_> = pod
                .disks
                .iter()
                .map(|disk| Arc::as_ptr(&disk.sample))
                .collect();
            let key = (
                model.filter.classes.of_placement(pod.placement),
                pod.requests,
                disks,
            );
            let options = known.entry(key).or_insert_with(|| {
                let required = BoundVolume::requirements(pod.placement, pod.disks);
                let fit = PodFit::with(model, &sizes[pod.requests], required, When::Settled);
                Rc::new(Options::new(&fit, &mut supply))
            });
            let is_concerned = !own_terms.is_empty() || !terms.counters_of(sample).is_empty();
            let key = (
                Rc::as_ptr(options),
                pod.rank,
                is_concerned.then_some(sample),
            );
            let new = || Class {
                options: options.clone(),
                terms: own_terms,
                sample,
                rank: pod.rank,
                pods: Vec::new(),
            };
            classes.entry(key).or_insert_with(new).pods.push(number);
        }
        Self {
            fleet: model.fleet,
            pods,
            samples,
            supply,
            terms,
            classes: classes.into_values().collect(),
        }
    }

    fn solve(&self) -> Vec<Shortfall> {
        let left_over = ORDERS
            .iter()
            .flat_map(|&order| placement::left_over(self, order));
        let wandering = self.wandering();
        let is_unjudged = |&number: &usize| self.why_unjudged(number, &wandering).is_some();
        let mut open: BTreeSet<usize> = left_over
            .chain((0..self.classes.len()).filter(is_unjudged))
            .collect();
        open.retain(|&number| self.classes[number].rank != Rank::Other);
        if open.is_empty() {
            return Vec::new();
        }
        let (proof, mut found) = (Proof::new(self, &wandering), Vec::new());
        while let Some(number) = open.pop_first() {
            let class = &self.classes[number];
            let may_prove = found.len() < MOST_PROOFS
                && class.options.are_all_known
                && !self.samples.is_in_doubt(class.sample);
            let prove = |rank: Rank| may_prove.then(|| proof.find(number, rank)).flatten();
            let (classes, lack, reason) = if let Some((rivals, reason)) = prove(class.rank) {
                (rivals, Lack::Proven, reason)
            } else if let Some(reason) = self.why_unjudged(number, &wandering) {
                (vec![number], Lack::Unknown, reason.to_owned())
            } else if let Some(group) = class.options.left_to_chance(&self.supply) {
                let reason = format!(
                    "AWS chooses the zones of some nodes of group {}, and the others may not \
                     have room",
                    group.name
                );
                (vec![number], Lack::ByChance, reason)
            } else if let Some((_, reason)) = prove(Rank::Other) {
                (
                    vec![number],
                    Lack::ByChance,
                    format!("With the other pods that move, {reason}"),
                )
            } else {
                (
                    vec![number],
                    Lack::Unknown,
                    "No sure place was found for all the pods that move".to_owned(),
                )
            };
            open.retain(|own| !classes.contains(own));
            found.push(self.shortfall(&classes, class.rank, lack, reason));
        }
        found
    }

    fn shortfall(&self, numbers: &[usize], rank: Rank, lack: Lack, reason: String) -> Shortfall {
        let classes = numbers.iter().map(|&number| &self.classes[number]);
        let own = classes.clone().filter(|class| class.rank == rank);
        Shortfall {
            pods: own.flat_map(|class| class.pods.iter().copied()).collect(),
            groups: classes
                .flat_map(|class| class.options.groups(self.fleet))
                .collect(),
            lack,
            reason,
        }
    }

    /// The counters of the displaced pods that no disk ties to a zone.
    fn wandering(&self) -> HashSet<usize> {
        let is_free = |class: &&Class<'_>| class.options.zone.is_none();
        let free = self.classes.iter().filter(is_free);
        free.flat_map(|class| self.terms.counters_of(class.sample))
            .copied()
            .collect()
    }

    fn why_unjudged(&self, number: usize, wandering: &HashSet<usize>) -> Option<&'static str> {
        let class = &self.classes[number];
        let follows_another = |term: &Term<'_>| {
            let is_bound_by_it = match term {
                Term::Avoids(_) => !self.terms.is_by_node(term.counter()),
                Term::Wants { is_own, .. } => !is_own,
                Term::Spreads { .. } => false,
            };
            is_bound_by_it && class.options.zone.is_some() && wandering.contains(&term.counter())
        };
        if self.samples.is_in_doubt(class.sample) && !class.terms.is_empty() {
            Some(
                "Its affinity reads labels of namespaces or of single replicas, which is \
                 not judged",
            )
        } else {
            let reason = "Its affinity concerns pods that move too, and that may come to any zone";
            class.terms.iter().any(follows_another).then_some(reason)
        }
    }

    /// What a pod of a rollout gives back to its node.
    fn freed_by(&self, predecessor: &IndexedConsumer) -> Amounts {
        self.supply
            .wanted(&predecessor.pod.requests, predecessor.disks.len())
    }
}
