//! Proofs that some of the displaced pods will find no node, wherever the others go.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashSet;

use super::room::{Amounts, SLOTS, Size};
use super::terms::{Counts, Domain, Place, Term};
use super::{Class, Problem, Rank};
use crate::answer::Answer;
use crate::api::names;
use crate::aws::Zone;
use crate::snapshot::{ByNode, Limit, NodeIndex, Resources};
use crate::text;

/// Something of which pods need more than there is.
#[derive(Clone, Copy)]
enum Measure<'p> {
    /// The resource at this place.
    Amount(usize),
    /// Pods that are at least this large.
    Pods(&'p Amounts),
    /// Pods that this counter allows one to a node.
    Apart(usize),
}

pub(super) struct Proof<'p, 'a> {
    pub problem: &'p Problem<'a>,
    pub wandering: &'p HashSet<usize>,
    /// The counters of any displaced pod.
    moving: HashSet<usize>,
    /// The most room that each node may have, and the pods that stay, once all displaced ones have
    /// left.
    rooms: ByNode<Amounts>,
    pub staying: Counts<'a>,
}

impl<'p, 'a> Proof<'p, 'a> {
    pub fn new(problem: &'p Problem<'a>, wandering: &'p HashSet<usize>) -> Self {
        let Problem {
            fleet,
            terms,
            supply,
            ..
        } = problem;
        let mut rooms = fleet.nodes.map(|index| supply.nodes[index].at_most.clone());
        let mut staying = terms.staying.clone();
        for (predecessor, index) in problem
            .pods
            .iter()
            .filter_map(|pod| pod.predecessor.zip(pod.node))
        {
            rooms[index].combine(&problem.freed_by(predecessor), u64::saturating_add);
            if let Some(sample) = problem.samples.of(predecessor) {
                terms.add(fleet, &mut staying, sample, Place::Node(index), -1);
            }
        }
        let moving = problem
            .classes
            .iter()
            .flat_map(|class| terms.counters_of(class.sample));
        Self {
            moving: moving.copied().collect(),
            problem,
            wandering,
            rooms,
            staying,
        }
    }

    /// Some classes up to this rank, this one among them, that cannot all get nodes, and why not.
    pub fn find(&self, number: usize, rank: Rank) -> Option<(Vec<usize>, String)> {
        let classes = &self.problem.classes;
        let own = &classes[number];
        if let Some(found) = own
            .terms
            .iter()
            .find_map(|&term| self.of_zone(number, term))
        {
            return Some(found);
        }
        let has_its_groups = |other: &Class<'a>| {
            other
                .options
                .offers
                .iter()
                .all(|offer| own.options.offer(offer.place).is_some())
        };
        let has_its_nodes = |other: &Class<'a>| {
            other
                .options
                .nodes
                .clone()
                .without(&own.options.nodes)
                .is_empty()
        };
        let is_rival = |other: &Class<'a>| {
            !other.options.offers.is_empty() || other.options.nodes.overlaps(&own.options.nodes)
        };
        let circles: [&dyn Fn(&Class<'a>) -> bool; 4] = [
            &|other| std::ptr::eq(other, own),
            &|other| other.options.zone == own.options.zone && has_its_nodes(other),
            &|other| other.options.selection == own.options.selection,
            &is_rival,
        ];
        circles.into_iter().find_map(|is_within| {
            let is_among = |&other: &usize| {
                let other = &classes[other];
                let may_run = !other.options.offers.is_empty()
                    || !other.options.nodes.is_empty()
                    || std::ptr::eq(other, own);
                other.rank <= rank
                    && other.options.are_all_known
                    && may_run
                    && has_its_groups(other)
                    && is_within(other)
            };
            let rivals: Vec<usize> = (0..classes.len()).filter(is_among).collect();
            self.by_any_measure(number, &rivals)
        })
    }

    fn by_any_measure(&self, number: usize, rivals: &[usize]) -> Option<(Vec<usize>, String)> {
        let classes = &self.problem.classes;
        let own = &classes[number];
        let apart = own.terms.iter().map(Term::counter).map(Measure::Apart);
        let amounts = (0..own.options.wanted.0.len()).map(Measure::Amount);
        let mut measures = [Measure::Pods(&own.options.wanted)]
            .into_iter()
            .chain(apart)
            .chain(amounts);
        measures.find_map(|measure| {
            let rivals: Vec<usize> = rivals
                .iter()
                .copied()
                .filter(|&other| self.weight(measure, &classes[other]) > 0)
                .collect();
            let reason = rivals
                .contains(&number)
                .then(|| self.exceeds(&rivals, measure))
                .flatten()?;
            Some((rivals, reason))
        })
    }

    fn weight(&self, measure: Measure<'_>, class: &Class<'a>) -> u64 {
        let terms = &self.problem.terms;
        match measure {
            Measure::Amount(place) => class.options.wanted.0[place],
            Measure::Pods(least) => class.options.wanted.holds(least).into(),
            Measure::Apart(counter) => {
                let avoids = class
                    .terms
                    .iter()
                    .any(|term| matches!(term, Term::Avoids(own) if *own == counter));
                (avoids
                    && terms.is_by_node(counter)
                    && terms.counters_of(class.sample).contains(&counter))
                .into()
            }
        }
    }

    /// Whether the pods that stay keep the class from there, by one of its terms.
    fn bar(&self, class: &Class<'a>, place: Place<'a>) -> Option<Term<'a>> {
        class.terms.iter().copied().find(|term| {
            let domain = self
                .problem
                .terms
                .domain(self.problem.fleet, term.counter(), place);
            let count = self.staying.get(term.counter(), domain);
            match (*term, domain) {
                (_, Domain::Unknown) => false,
                (Term::Avoids(_), _) => count > 0,
                (_, Domain::None) => true,
                (Term::Wants { counter, .. }, _) => count == 0 && !self.moving.contains(&counter),
                (Term::Spreads { .. }, _) => false,
            }
        })
    }

    /// Says how the classes need more than all the nodes hold that any of them could have.
    fn exceeds(&self, numbers: &[usize], measure: Measure<'_>) -> Option<String> {
        let (problem, fleet) = (self.problem, self.problem.fleet);
        let classes: Vec<&Class<'a>> = numbers
            .iter()
            .map(|&number| &problem.classes[number])
            .collect();
        let mut needed: BTreeMap<Option<&Zone>, u64> = BTreeMap::new();
        let mut nodes = fleet.nodes.set_of([]);
        for class in &classes {
            let more = self
                .weight(measure, class)
                .saturating_mul(class.pods.len() as u64);
            let sum = needed.entry(class.options.zone.as_ref()).or_default();
            *sum = sum.saturating_add(more);
            let is_open = |index: NodeIndex| {
                self.rooms[index].holds(&class.options.wanted)
                    && self.bar(class, Place::Node(index)).is_none()
            };
            nodes = nodes
                .clone()
                .or(&class.options.nodes.clone().without(&nodes).keeping(is_open));
        }
        let total = sum(needed.values().copied());
        let mut on_nodes: u64 = 0;
        for index in nodes.and(&problem.supply.zoned).iter() {
            let held = holds(measure, &self.rooms[index]);
            on_nodes = on_nodes.saturating_add(held);
            if let Some(zone) = &fleet.nodes[index].zone {
                needed
                    .entry(Some(zone))
                    .and_modify(|left| *left = left.saturating_sub(held));
            }
        }
        needed.remove(&None);
        let lacking = sum(needed.values().copied()).max(total.saturating_sub(on_nodes));
        let to_come = self.to_come(&classes, measure);
        let pods = text::count(classes.iter().map(|class| class.pods.len()).sum(), "pod");
        let more_nodes = sum(needed
            .values()
            .map(|left| left.div_ceil(to_come.largest.max(1))));
        if lacking > to_come.total {
            let most = (total - lacking).saturating_add(to_come.total);
            Some(self.describe(&classes, measure, &pods, [total, most]))
        } else {
            (more_nodes > to_come.nodes).then(|| {
                format!(
                    "{pods} would need {more_nodes} new nodes in their zones, and at most {} \
                 can come",
                    to_come.nodes
                )
            })
        }
    }

    fn describe(
        &self,
        classes: &[&Class<'a>],
        measure: Measure<'_>,
        pods: &str,
        [total, most]: [u64; 2],
    ) -> String {
        let first = classes[0];
        let offered = first
            .options
            .offers
            .iter()
            .map(|offer| Place::New(usize::MAX, offer.group, offer.zones[0]));
        let mut places = offered.chain(first.options.nodes.iter().map(Place::Node));
        let bar = places
            .find_map(|place| self.bar(first, place))
            .map(|term| match term {
                Term::Avoids(_) => " that their anti-affinity and host ports allow",
                Term::Wants { .. } => " that their affinity allows",
                Term::Spreads { .. } => " that their spread allows",
            });
        let (bar, room) = (
            bar.unwrap_or_default(),
            if most == 0 {
                "none".to_owned()
            } else {
                format!("at most {most}")
            },
        );
        match measure {
            Measure::Pods(_) => {
                format!("{pods} would need a node, and the nodes{bar} have room for {room}")
            }
            Measure::Apart(_) => format!(
                "{pods} would need a node each by their anti-affinity or host ports, and there is \
                 room for {room}"
            ),
            Measure::Amount(place) => {
                let resource = self.problem.supply.resources[place];
                let [total, most] =
                    [total, most].map(|amount| Resources::display(resource, amount));
                let resource = if resource == SLOTS {
                    SLOTS.to_owned()
                } else {
                    text::cite(resource)
                };
                format!(
                    "{pods} would need {total} {resource}, and the nodes{bar} have at most {most}"
                )
            }
        }
    }

    /// The most that the nodes which are still to come can hold of these classes.
    fn to_come(&self, classes: &[&Class<'a>], measure: Measure<'_>) -> ToCome {
        let mut by_group: BTreeMap<usize, Offered<'_>> = BTreeMap::new();
        for (class, offer) in classes
            .iter()
            .flat_map(|class| class.options.offers.iter().map(move |offer| (class, offer)))
        {
            let is_open = |zone: &&'a Zone| {
                self.bar(class, Place::New(usize::MAX, offer.group, zone))
                    .is_none()
            };
            let (may_scale, zones, sizes) = by_group.entry(offer.place).or_default();
            zones.extend(offer.zones.iter().copied().filter(is_open));
            *may_scale |= offer.scales_up != Answer::No;
            if !sizes.iter().any(|known| Rc::ptr_eq(known, &offer.sizes)) {
                sizes.push(offer.sizes.clone());
            }
        }
        let (supply, mut all) = (&self.problem.supply, ToCome::default());
        for (place, (may_scale, zones, sizes)) in by_group
            .into_iter()
            .filter(|(_, (_, zones, _))| !zones.is_empty())
        {
            let takes_one = |size: &&Size| {
                classes
                    .iter()
                    .any(|class| size.room.at_most.holds(&class.options.wanted))
            };
            let sizes = sizes
                .iter()
                .flat_map(|sizes| sizes.iter())
                .filter(takes_one);
            let held: Vec<(&Size, u64)> = sizes
                .map(|size| (size, holds(measure, &size.room.at_most)))
                .collect();
            if let Some(added) = supply.added.get(&place) {
                let count = Limit {
                    resource: names::NODES.into(),
                    amount: added.most_in(&zones) as u64,
                    used: 0,
                };
                all.add(&held, &[&count]);
            }
            if may_scale {
                let limits: Vec<&Limit> = supply.limits_of[place]
                    .iter()
                    .map(|&limit| &supply.limits[limit])
                    .collect();
                all.add(&held, &limits);
            }
        }
        all
    }
}

/// Whether a group may scale up for some pods, in which zones, and with which sizes.
type Offered<'a> = (bool, BTreeSet<&'a Zone>, Vec<Rc<[Size]>>);

#[derive(Default)]
struct ToCome {
    /// What they hold together.
    total: u64,
    nodes: u64,
    /// What one holds.
    largest: u64,
}

impl ToCome {
    /// Adds what a group can launch within these limits, of sizes that hold so much each.
    fn add(&mut self, sizes: &[(&Size, u64)], limits: &[&Limit]) {
        let cost = |size: &Size, limit: &Limit| size.instance.capacity(&limit.resource).0;
        let is_within = |(size, held): &&(&Size, u64)| {
            *held > 0 && limits.iter().all(|limit| cost(size, limit) <= limit.left())
        };
        let sizes: Vec<_> = sizes.iter().filter(is_within).collect();
        let Some(largest) = sizes.iter().map(|(_, held)| *held).max() else {
            return;
        };
        let (mut nodes, mut total) = (u64::MAX, u64::MAX);
        for limit in limits {
            let costs = || sizes.iter().map(|(size, held)| (cost(size, limit), *held));
            let Some(least) = costs()
                .map(|(cost, _)| cost)
                .min()
                .filter(|&least| least > 0)
            else {
                continue;
            };
            let at_best = |(cost, held): (u64, u64)| {
                u128::from(limit.left()) * u128::from(held) / u128::from(cost)
            };
            nodes = nodes.min(limit.left() / least);
            total = total.min(
                costs()
                    .map(at_best)
                    .max()
                    .and_then(|most| most.try_into().ok())
                    .unwrap_or(u64::MAX),
            );
        }
        self.total = self
            .total
            .saturating_add(total.min(nodes.saturating_mul(largest)));
        self.nodes = self.nodes.saturating_add(nodes);
        self.largest = self.largest.max(largest);
    }
}

fn holds(measure: Measure<'_>, room: &Amounts) -> u64 {
    match measure {
        Measure::Amount(place) => room.0[place],
        Measure::Pods(least) => room.times(least),
        Measure::Apart(_) => 1,
    }
}

fn sum(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}
