//! Places the displaced pods as kube-scheduler and the autoscalers would, in one order of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::iter::repeat_n;
use std::rc::Rc;

use super::options::Options;
use super::room::{self, Amounts, Size};
use super::terms::{Counts, Opened, Place, Term};
use super::{Class, Displaced, Problem, Rank};
use crate::answer::Answer;
use crate::api::names;
use crate::aws::Zone;
use crate::scheduling::Selection;
use crate::snapshot::{ByNode, Limit, NodeIndex};
use crate::text::Str;

#[derive(Clone, Copy)]
pub(super) struct Order {
    is_largest_first: bool,
    /// Karpenter sees the pods together, and sizes one node for several.
    is_batched: bool,
}

pub(super) const ORDERS: [Order; 3] = [
    Order {
        is_largest_first: false,
        is_batched: false,
    },
    Order {
        is_largest_first: true,
        is_batched: false,
    },
    Order {
        is_largest_first: true,
        is_batched: true,
    },
];

/// How many of the latest nodes Karpenter is taken to try before it plans another.
const MOST_OPEN: usize = 8;

struct NewNode<'a> {
    /// The place of its group.
    group: usize,
    zone: &'a Zone,
    /// It was not launched for a disk, and may as well be in another zone.
    is_anywhere: bool,
    room: Amounts,
    /// `None` for a node that the group gets anyway.
    launch: Option<Launch>,
}

struct Launch {
    /// That of the pod that it was launched for.
    selection: Selection,
    sizes: Rc<[Size]>,
    /// What its pods request.
    taken: Amounts,
    /// What it takes of each limit of its group.
    charged: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Node(NodeIndex),
    New(usize),
}

/// The nodes with room for one class, the emptiest first.
type Candidates = BinaryHeap<(u64, Target)>;

struct Run<'p, 'a> {
    problem: &'p Problem<'a>,
    order: Order,
    rooms: ByNode<Amounts>,
    new_nodes: Vec<NewNode<'a>>,
    zones: BTreeSet<&'a str>,
    counts: Counts<'a>,
    /// What each limit leaves.
    left: Vec<u64>,
}

/// The classes of which some pod finds no node. The pods that only take room go first.
pub(super) fn left_over(problem: &Problem<'_>, order: Order) -> Vec<usize> {
    let classes = &problem.classes;
    let mut queue: Vec<(usize, &[usize])> = classes
        .iter()
        .map(|class| &class.pods[..])
        .enumerate()
        .collect();
    queue.sort_by_key(|&(number, _)| &classes[number].options.wanted.0);
    if order.is_largest_first {
        queue.reverse();
    }
    queue.sort_by_key(|&(number, _)| Reverse(classes[number].rank));
    let (mut run, mut left_over) = (Run::new(problem, order), Vec::new());
    // A pod that a term holds back is tried again once others have their nodes.
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        queue.retain_mut(|(number, pods)| {
            let (class, placed) = (&classes[*number], run.place(&classes[*number], pods));
            (has_moved, *pods) = (has_moved || placed > 0, &pods[placed..]);
            let Some(&next) = pods.first() else {
                return false;
            };
            // A rollout does not go on while a pod is Pending.
            let may_retry = !class.terms.is_empty() && problem.pods[next].predecessor.is_none();
            left_over.extend((!may_retry).then_some(*number));
            may_retry
        });
    }
    left_over.extend(queue.into_iter().map(|(number, _)| number));
    left_over
}

impl<'p, 'a> Run<'p, 'a> {
    fn new(problem: &'p Problem<'a>, order: Order) -> Self {
        let supply = &problem.supply;
        let mut run = Self {
            rooms: problem
                .fleet
                .nodes
                .map(|index| supply.nodes[index].surely.clone()),
            new_nodes: Vec::new(),
            zones: BTreeSet::new(),
            counts: problem.terms.staying.clone(),
            left: supply.limits.iter().map(Limit::left).collect(),
            problem,
            order,
        };
        for (&group, added) in &supply.added {
            let offers = problem
                .classes
                .iter()
                .filter_map(|class| class.options.offer(group));
            let mut sizes = offers
                .filter(|offer| offer.takes_any)
                .flat_map(|offer| offer.sizes.iter());
            let Some(size) = sizes.find(|size| size.is_offered) else {
                continue;
            };
            let zoned = added
                .in_zone
                .iter()
                .flat_map(|(&zone, &count)| repeat_n((zone, false), count));
            let anywhere = problem.fleet.groups[group]
                .zones
                .iter()
                .cycle()
                .take(added.anywhere);
            for (zone, is_anywhere) in zoned.chain(anywhere.map(|zone| (zone, true))) {
                run.zones.insert(zone.as_ref());
                run.new_nodes.push(NewNode {
                    group,
                    zone,
                    is_anywhere,
                    room: size.room.surely.clone(),
                    launch: None,
                });
            }
        }
        run
    }

    /// Returns how many of the pods have found a node, up to the first that has not.
    fn place(&mut self, class: &Class<'a>, pods: &[usize]) -> usize {
        let (problem, mut candidates) = (self.problem, None);
        // A pod that only takes room is given some, whatever its terms say.
        let fallback = (class.rank == Rank::Other && !class.terms.is_empty()).then_some(&[][..]);
        let is_placed = |&&number: &&usize| {
            let pod = &problem.pods[number];
            self.lift(pod);
            let home = pod.node.map(Target::Node).filter(|&target| {
                self.may_use(class, target)
                    && self.allows(&class.terms, self.place_of(target), false)
            });
            let target = home
                .or_else(|| self.find(class, &class.terms, &mut candidates))
                .or_else(|| self.find(class, fallback?, &mut None));
            target
                .inspect(|&target| self.bind(class, target, &mut candidates))
                .is_some()
        };
        pods.iter().take_while(is_placed).count()
    }

    fn lift(&mut self, pod: &Displaced<'a>) {
        let Problem {
            fleet,
            terms,
            samples,
            ..
        } = self.problem;
        if let Some((predecessor, index)) = pod.predecessor.zip(pod.node) {
            self.rooms[index].combine(&self.problem.freed_by(predecessor), u64::saturating_add);
            if let Some(sample) = samples.of(predecessor) {
                terms.add(fleet, &mut self.counts, sample, Place::Node(index), -1);
            }
        }
    }

    fn bind(&mut self, class: &Class<'a>, target: Target, candidates: &mut Option<Candidates>) {
        let (wanted, place) = (&class.options.wanted, self.place_of(target));
        match target {
            Target::Node(index) => self.rooms[index].combine(wanted, u64::saturating_sub),
            Target::New(number) => {
                let node = &mut self.new_nodes[number];
                node.room.combine(wanted, u64::saturating_sub);
                if let Some(launch) = &mut node.launch {
                    launch.taken.combine(wanted, u64::saturating_add);
                }
            }
        }
        self.problem
            .terms
            .add(self.problem.fleet, &mut self.counts, class.sample, place, 1);
        if let Some(candidates) = candidates {
            candidates.push((self.room(target).times(wanted), target));
        }
    }

    fn find(
        &mut self,
        class: &Class<'a>,
        terms: &[Term<'a>],
        candidates: &mut Option<Candidates>,
    ) -> Option<Target> {
        let options = &class.options;
        let candidates = candidates.get_or_insert_with(|| {
            let all = options
                .sure_nodes
                .iter()
                .map(Target::Node)
                .chain((0..self.new_nodes.len()).map(Target::New));
            let usable = all.filter(|&target| self.may_use(class, target));
            usable
                .map(|target| (self.room(target).times(&options.wanted), target))
                .collect()
        });
        let mut targets = std::iter::from_fn(|| candidates.pop()).map(|(_, target)| target);
        let found = targets.find(|&target| {
            self.may_use(class, target) && self.allows(terms, self.place_of(target), false)
        });
        found
            .or_else(|| self.grow(class, terms))
            .or_else(|| self.launch(class, terms))
    }

    fn room(&self, target: Target) -> &Amounts {
        match target {
            Target::Node(index) => &self.rooms[index],
            Target::New(number) => &self.new_nodes[number].room,
        }
    }

    fn place_of(&self, target: Target) -> Place<'a> {
        match target {
            Target::Node(index) => Place::Node(index),
            Target::New(number) => {
                let node = &self.new_nodes[number];
                Place::New(number, &self.problem.fleet.groups[node.group], node.zone)
            }
        }
    }

    fn may_use(&self, class: &Class<'a>, target: Target) -> bool {
        self.room(target).holds(&class.options.wanted)
            && match target {
                Target::Node(index) => class.options.sure_nodes.contains(index),
                Target::New(number) => self.new_nodes[number].suits(&class.options),
            }
    }

    fn allows(&self, terms: &[Term<'a>], place: Place<'a>, by_karpenter: bool) -> bool {
        let (problem, opened) = (
            self.problem,
            Opened {
                zones: &self.zones,
                by_karpenter,
            },
        );
        terms.iter().all(|&term| {
            problem
                .terms
                .allows(problem.fleet, &self.counts, term, place, opened)
        })
    }

    /// Gives a node that Karpenter is still planning a larger type, so that the pod fits it too.
    fn grow(&mut self, class: &Class<'a>, terms: &[Term<'a>]) -> Option<Target> {
        let is_open =
            |&number: &usize| self.order.is_batched && self.new_nodes[number].suits(&class.options);
        let latest = (0..self.new_nodes.len())
            .rev()
            .filter(is_open)
            .take(MOST_OPEN);
        let (number, size) = latest.into_iter().find_map(|number| {
            let (node, place) = (&self.new_nodes[number], self.place_of(Target::New(number)));
            let launch = node
                .launch
                .as_ref()
                .filter(|_| self.allows(terms, place, true))?;
            let mut wanted = launch.taken.clone();
            wanted.combine(&class.options.wanted, u64::saturating_add);
            Some((
                number,
                self.choose(node.group, &launch.sizes, &wanted, &launch.charged)?,
            ))
        })?;
        self.resize(number, size);
        Some(Target::New(number))
    }

    fn launch(&mut self, class: &Class<'a>, terms: &[Term<'a>]) -> Option<Target> {
        let (options, number) = (&class.options, self.new_nodes.len());
        let mut sure = options
            .offers
            .iter()
            .filter(|offer| offer.scales_up == Answer::Yes);
        let (offer, zone, size) = sure.find_map(|offer| {
            let allows = |zone: &&&'a Zone| {
                self.allows(
                    terms,
                    Place::New(number, offer.group, zone),
                    offer.group.is_pool(),
                )
            };
            Some((
                offer,
                *offer.zones.iter().find(allows)?,
                self.choose(offer.place, &offer.sizes, &options.wanted, &[])?,
            ))
        })?;
        let none = Amounts(vec![0; options.wanted.0.len()].into());
        let launch = Launch {
            selection: options.selection,
            sizes: offer.sizes.clone(),
            taken: none.clone(),
            charged: Vec::new(),
        };
        self.zones.insert(zone.as_ref());
        self.new_nodes.push(NewNode {
            group: offer.place,
            zone,
            is_anywhere: offer.zones.len() > 1,
            room: none,
            launch: Some(launch),
        });
        self.resize(number, size);
        Some(Target::New(number))
    }

    /// The room of the smallest type that holds this much within the limits, and the most that a
    /// type with as many cpus would take of each. `charged` is what the node takes so far.
    fn choose(
        &self,
        group: usize,
        sizes: &[Size],
        wanted: &Amounts,
        charged: &[u64],
    ) -> Option<(Amounts, Vec<u64>)> {
        let supply = &self.problem.supply;
        let limits = || {
            supply.limits_of[group]
                .iter()
                .map(|&limit| (limit, &supply.limits[limit].resource))
        };
        let cost = |size: &Size, resource: &Str| size.instance.capacity(resource).1;
        let room = |size: &Size| {
            let mut room = size.room.surely.clone();
            // The autoscaler has said yes to one such pod, whose devices no type's name shows.
            if charged.is_empty() && size.room.at_most.holds(wanted) {
                let devices = room.0.iter_mut().zip(&wanted.0).skip(room::USUAL.len());
                devices.for_each(|(own, &wanted)| *own = wanted.max(*own));
            }
            room
        };
        let suits = |size: &&Size| {
            let is_within = |(at, (limit, resource)): (usize, (usize, &Str))| {
                cost(size, resource)
                    <= self.left[limit] + charged.get(at).copied().unwrap_or_default()
            };
            size.is_offered
                && size.room.at_most.holds(wanted)
                && limits().enumerate().all(is_within)
                && room(size).holds(wanted)
        };
        let first = sizes.iter().position(|size| suits(&size))?;
        let cpus = |size: &Size| size.instance.capacity(names::CPU);
        let alike = || {
            sizes[first..]
                .iter()
                .take_while(|size| cpus(size) == cpus(&sizes[first]))
                .filter(suits)
        };
        let most = |(_, resource)| {
            alike()
                .map(|size| cost(size, resource))
                .max()
                .unwrap_or_default()
        };
        Some((room(&sizes[first]), limits().map(most).collect()))
    }

    fn resize(&mut self, number: usize, (mut room, charged): (Amounts, Vec<u64>)) {
        let node = &mut self.new_nodes[number];
        let Some(launch) = &mut node.launch else {
            return;
        };
        for (at, &limit) in self.problem.supply.limits_of[node.group].iter().enumerate() {
            self.left[limit] += launch.charged.get(at).copied().unwrap_or_default();
            self.left[limit] -= charged[at];
        }
        room.combine(&launch.taken, u64::saturating_sub);
        (node.room, launch.charged) = (room, charged);
    }
}

impl NewNode<'_> {
    fn suits(&self, options: &Options<'_>) -> bool {
        options.offer(self.group).is_some_and(|offer| {
            let is_of_its_kind = self
                .launch
                .as_ref()
                .is_some_and(|launch| launch.selection == options.selection);
            let is_in_reach = if self.is_anywhere {
                offer.zones.len() == offer.group.zones.len()
                    || is_of_its_kind && options.zone.is_none()
            } else {
                offer.zones.contains(&self.zone)
            };
            is_in_reach && (offer.takes_any || is_of_its_kind)
        })
    }
}
