//! The nodes that a demand fits, as a set.
//!
//! Each part of a demand is held against the nodes once, with the checks that judge a single node,
//! and only against those that its labels leave in question. A pod then costs a few intersections.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::label_space::Fit;
use super::likeness::{Likeness, NeedKey, Selection, Tolerance};
use super::{Demand, Fleet, Horizon, Memo, Misfit, Need, NodeGroup};
use crate::api::names;
use crate::aws::{Driver, Zone, Zones};
use crate::k8s::{Operator, Requirement, Taint};
use crate::snapshot::{NodeIndex, NodeSelectorTerm, NodeSet, Placement, Shared};
use crate::text::Str;

#[derive(PartialEq, Eq, Hash)]
enum Test<'a> {
    Selected(Selection, Horizon),
    Tolerated(Tolerance, Horizon),
    /// With the horizon of the nodes, and that of the need.
    Met(NeedKey<'a>, Horizon, Horizon),
    Reached(NeedKey<'a>),
    RunsDriver(&'static Driver),
    HasLabel(&'a Str, Horizon),
    Cordoned,
    Starting(Tolerance),
}

/// The nodes with each value of a label.
pub(super) type ByValue<'a> = HashMap<&'a str, Vec<NodeIndex>>;

pub struct Sieve<'a> {
    pub fleet: &'a Fleet,
    pub likeness: Likeness<'a>,
    by_label: OnceCell<HashMap<&'a str, ByValue<'a>>>,
    by_zone: OnceCell<Vec<(&'a Zone, NodeSet)>>,
    /// Nodes with the same taints and the same cordon.
    by_taints: OnceCell<Vec<Vec<NodeIndex>>>,
    sets: Memo<Test<'a>, NodeSet>,
    groups: Memo<Selection, Rc<[&'a NodeGroup]>>,
}

impl<'a> Sieve<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            likeness: Likeness::new(fleet),
            by_label: OnceCell::new(),
            by_zone: OnceCell::new(),
            by_taints: OnceCell::new(),
            sets: Memo::default(),
            groups: Memo::default(),
        }
    }

    /// The nodes for which [`Demand::fits`] holds.
    pub fn fitting(&self, demand: &Demand<'a>, horizon: Horizon) -> NodeSet {
        self.fitting_as(demand, horizon, horizon)
    }

    /// The same with the nodes taken at a horizon of their own.
    pub(super) fn fitting_as(
        &self,
        demand: &Demand<'a>,
        nodes: Horizon,
        horizon: Horizon,
    ) -> NodeSet {
        let mut fitting = self
            .selected(demand.placement, nodes)
            .and(&self.tolerated(demand.placement, nodes));
        for need in &demand.needs {
            fitting = fitting.and(&self.meeting(need, nodes, horizon));
            if let Some(driver) = need.driver().filter(|_| horizon == Horizon::Lasting) {
                fitting = fitting.and(&self.running(driver));
            }
        }
        fitting
    }

    pub(super) fn selected(&self, placement: &'a Shared<Placement>, horizon: Horizon) -> NodeSet {
        let selection = self.likeness.of_placement(placement).selection;
        self.sets.nodes(Test::Selected(selection, horizon), || {
            self.may_select(placement).keeping(|index| {
                let node = self.fleet.node(index, horizon);
                node.is_selected(placement, Fit::Yes).is_ok()
            })
        })
    }

    /// The groups whose next node the placement may select, in the fleet's order.
    pub fn selected_groups(&self, placement: &'a Shared<Placement>) -> Rc<[&'a NodeGroup]> {
        let is_selected = |group: &&'a NodeGroup| {
            group
                .hosts()
                .any(|host| host.is_selected(placement, Fit::Unknown).is_ok())
        };
        self.groups.get_large(
            self.likeness.of_placement(placement).selection,
            |all| size_of_val(&**all),
            || self.fleet.groups.iter().filter(is_selected).collect(),
        )
    }

    pub(super) fn tolerated(&self, placement: &'a Shared<Placement>, horizon: Horizon) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        let kinds = self.by_taints.get_or_init(|| {
            let mut kinds: HashMap<_, Vec<NodeIndex>> = HashMap::default();
            for (index, node) in nodes.indexed() {
                kinds
                    .entry((&node.taints, node.cordoned))
                    .or_default()
                    .push(index);
            }
            kinds.into_values().collect()
        });
        let tolerance = self.likeness.of_placement(placement).tolerance;
        self.sets.nodes(Test::Tolerated(tolerance, horizon), || {
            let is_tolerated = |alike: &&Vec<NodeIndex>| {
                self.fleet
                    .node(alike[0], horizon)
                    .is_tolerated(placement)
                    .is_ok()
            };
            nodes.set_of(kinds.iter().filter(is_tolerated).flatten().copied())
        })
    }

    pub(super) fn meeting(&self, need: &Need<'a>, nodes: Horizon, horizon: Horizon) -> NodeSet {
        let Some(key) = NeedKey::of(need, horizon) else {
            return self.fleet.snapshot.nodes.all();
        };
        self.sets.nodes(Test::Met(key, nodes, horizon), || {
            self.may_meet(need, horizon)
                .keeping(|index| need.check(self.fleet.node(index, nodes), horizon).is_ok())
        })
    }

    /// The nodes that a volume is not too far from, whatever else is wrong with its claim.
    pub fn within_reach(&self, need: &Need<'a>) -> NodeSet {
        let all = self.fleet.snapshot.nodes.all();
        match (need, NeedKey::of(need, Horizon::Now)) {
            (Need::Bound { claim, .. }, _) if !claim.meta.deleting => {
                self.meeting(need, Horizon::Now, Horizon::Now)
            }
            (Need::Unbound { .. }, Some(key)) => self.sets.nodes(Test::Reached(key), || {
                all.keeping(|index| {
                    let checked = need.check(self.fleet.node(index, Horizon::Now), Horizon::Now);
                    !checked.as_ref().is_err_and(Misfit::is_of_place)
                })
            }),
            _ => all,
        }
    }

    pub fn running(&self, driver: &'static Driver) -> NodeSet {
        self.sets.nodes(Test::RunsDriver(driver), || {
            self.fleet.snapshot.nodes.all().keeping(|index| {
                let node = self.fleet.node(index, Horizon::Lasting);
                self.fleet.runs_driver(node, driver)
            })
        })
    }

    pub(super) fn with_label(&self, key: &'a Str, horizon: Horizon) -> NodeSet {
        self.sets.nodes(Test::HasLabel(key, horizon), || {
            let all = self.fleet.snapshot.nodes.all();
            all.keeping(|index| self.fleet.node(index, horizon).may_have_label(key))
        })
    }

    pub(super) fn cordoned(&self) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        let work_out = || nodes.all().keeping(|index| nodes[index].cordoned);
        self.sets.nodes(Test::Cordoned, work_out)
    }

    /// The nodes that may be booting, and whose other taints the placement tolerates.
    pub(super) fn starting(&self, placement: &'a Shared<Placement>) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        let is_excused = |taint: &Taint| {
            !taint.repels(&placement.tolerations) || self.fleet.passing_taints.is_of_startup(taint)
        };
        let tolerance = self.likeness.of_placement(placement).tolerance;
        self.sets.nodes(Test::Starting(tolerance), || {
            nodes.all().keeping(|index| {
                let node = &nodes[index];
                !node.cordoned
                    && node.taints.iter().all(is_excused)
                    && !node.labels.is_true(names::INITIALIZED)
            })
        })
    }

    pub fn zones_of(&self, members: &NodeSet) -> Zones {
        let nodes = &self.fleet.snapshot.nodes;
        let by_zone = self.by_zone.get_or_init(|| {
            let mut by_zone: HashMap<&Zone, NodeSet> = HashMap::default();
            for (index, node) in nodes.indexed() {
                if let Some(zone) = &node.zone {
                    let there = by_zone.entry(zone).or_insert_with(|| nodes.set_of([]));
                    there.set(index, true);
                }
            }
            by_zone.into_iter().collect()
        });
        let occupied = by_zone.iter().filter(|(_, there)| there.overlaps(members));
        occupied.map(|&(zone, _)| zone.clone()).collect()
    }

    /// The values that the nodes have for a label, and `None` if one lacks it.
    pub fn values_of(&self, key: &'a Str, members: &NodeSet) -> Vec<Option<&'a str>> {
        let lists = self.by_value(key).into_iter().flatten();
        let had = lists.filter(|(_, nodes)| nodes.iter().any(|&index| members.contains(index)));
        let is_lacked = !members
            .clone()
            .without(&self.with_label(key, Horizon::Now))
            .is_empty();
        had.map(|(&value, _)| Some(value))
            .chain(is_lacked.then_some(None))
            .collect()
    }

    pub(super) fn by_value(&self, key: &str) -> Option<&ByValue<'a>> {
        let by_label = self.by_label.get_or_init(|| {
            let mut by_label: HashMap<&str, ByValue<'_>> = HashMap::default();
            for (index, node) in self.fleet.snapshot.nodes.indexed() {
                for (key, value) in node.labels.iter() {
                    by_label
                        .entry(key)
                        .or_default()
                        .entry(value)
                        .or_default()
                        .push(index);
                }
            }
            by_label
        });
        by_label.get(key)
    }

    /// The nodes that have one of these labels.
    pub(super) fn labelled<'l>(
        &self,
        labels: impl IntoIterator<Item = (&'l str, &'l str)>,
    ) -> NodeSet {
        let lists = labels
            .into_iter()
            .filter_map(|(key, value)| self.by_value(key)?.get(value));
        self.fleet.snapshot.nodes.set_of(lists.flatten().copied())
    }

    /// No node outside these meets all of the requirements.
    pub(super) fn may_meet_all(&self, term: &[Requirement]) -> NodeSet {
        let narrow = term.iter().filter(|wanted| wanted.lists_nodes());
        narrow.fold(self.fleet.snapshot.nodes.all(), |so_far, wanted| {
            so_far.and(&self.labelled(wanted.labels()))
        })
    }

    fn named<'n>(&self, names: impl IntoIterator<Item = &'n Str>) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        nodes.set_of(names.into_iter().filter_map(|name| nodes.index_of(name)))
    }

    fn may_select(&self, placement: &Placement) -> NodeSet {
        let of_term = |term: &NodeSelectorTerm| {
            let names = term
                .fields
                .iter()
                .find(|field| field.operator == Operator::In);
            names.map_or_else(
                || self.may_meet_all(&term.labels),
                |field| self.named(&field.values),
            )
        };
        let narrowed = match (&placement.pinned, &placement.affinity) {
            (Some(name), _) => self.named([name]),
            (None, Some(terms)) => {
                let each = terms.iter().map(of_term);
                each.fold(self.named([]), |all, more| all.or(&more))
            }
            (None, None) => self.fleet.snapshot.nodes.all(),
        };
        narrowed.and(&self.may_meet_all(&placement.selector))
    }

    fn may_meet(&self, need: &Need<'a>, horizon: Horizon) -> NodeSet {
        let selected = need
            .claim()
            .and_then(|claim| claim.unbound.as_ref()?.selected_node.as_ref());
        let anchors = match (need, selected.filter(|_| horizon == Horizon::Now)) {
            (_, Some(name)) => return self.named([name]),
            (Need::Bound { volume, .. }, _) => volume.topology.anchors(),
            (Need::Unbound { offers, .. }, _) if need.awaits_local_volume() => offers.anchors(),
            _ => None,
        };
        self.at_anchors(anchors)
    }

    /// Every node, if there are no anchors.
    pub(super) fn at_anchors(&self, anchors: Option<Vec<&Requirement>>) -> NodeSet {
        match anchors {
            Some(anchors) => self.labelled(anchors.into_iter().flat_map(Requirement::labels)),
            None => self.fleet.snapshot.nodes.all(),
        }
    }
}
