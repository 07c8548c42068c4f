//! The nodes that a pod fits, as a set.
//!
//! Each part of a pod is held against the nodes once, with the checks that judge a single node,
//! and only against those that its labels leave in question. A pod then costs a few intersections.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::equivalence::EquivalenceClasses;
use super::{
    FilterFailure, Horizon, Memo, PodRequirements, PodVolume, Selection, Tolerance, VolumeKey,
};
use crate::answer::Answer;
use crate::api::names;
use crate::aws::{Driver, Zone, Zones};
use crate::groups::{Fleet, NodeGroup};
use crate::k8s::{Operator, Requirement, Taint};
use crate::snapshot::{NodeIndex, NodeSelectorTerm, NodeSet, Placement, Shared};
use crate::text::Str;

#[derive(PartialEq, Eq, Hash)]
enum Test<'a> {
    Selected(Selection, Horizon),
    Tolerated(Tolerance, Horizon),
    /// With the horizon of the nodes, and that of the volume.
    Met(VolumeKey<'a>, Horizon, Horizon),
    Reached(VolumeKey<'a>),
    RunsDriver(&'static Driver),
    HasLabel(&'a Str, Horizon),
    Cordoned,
    Schedulable,
    Starting(Tolerance),
}

/// The nodes with each value of a label.
pub(super) type ByValue<'a> = HashMap<&'a str, Vec<NodeIndex>>;

pub struct NodeFilter<'a> {
    pub fleet: &'a Fleet,
    pub classes: EquivalenceClasses<'a>,
    /// A key is indexed when it is first asked for.
    by_label: RefCell<HashMap<Str, Rc<ByValue<'a>>>>,
    by_zone: OnceCell<Vec<(&'a Zone, NodeSet)>>,
    /// Nodes with the same taints and the same cordon.
    by_taints: OnceCell<Vec<Vec<NodeIndex>>>,
    sets: Memo<Test<'a>, NodeSet>,
    groups: Memo<Selection, Rc<[&'a NodeGroup]>>,
}

impl<'a> NodeFilter<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            classes: EquivalenceClasses::new(fleet),
            by_label: RefCell::default(),
            by_zone: OnceCell::new(),
            by_taints: OnceCell::new(),
            sets: Memo::default(),
            groups: Memo::default(),
        }
    }

    /// The nodes for which [`PodRequirements::fits`] holds.
    pub fn fitting(&self, required: &PodRequirements<'a>, horizon: Horizon) -> NodeSet {
        self.fitting_as(required, horizon, horizon)
    }

    /// The same with the nodes taken at a horizon of their own.
    pub(super) fn fitting_as(
        &self,
        required: &PodRequirements<'a>,
        nodes: Horizon,
        horizon: Horizon,
    ) -> NodeSet {
        let mut fitting = self
            .selected(required.placement, nodes)
            .and(&self.tolerated(required.placement, nodes));
        for pod_volume in &required.volumes {
            if fitting.is_empty() {
                break;
            }
            fitting = fitting.and(&self.meeting(pod_volume, nodes, horizon));
            if let Some(driver) = pod_volume.driver().filter(|_| horizon == Horizon::Lasting) {
                fitting = fitting.and(&self.running(driver));
            }
        }
        fitting
    }

    pub fn selected(&self, placement: &'a Shared<Placement>, horizon: Horizon) -> NodeSet {
        let selection = self.classes.of_placement(placement).selection;
        self.sets.nodes(Test::Selected(selection, horizon), || {
            self.may_select(placement).keeping(|index| {
                let node = self.fleet.node(index, horizon);
                node.is_selected(placement, Answer::Yes).is_ok()
            })
        })
    }

    /// The groups whose next node the placement may select, in the fleet's order.
    pub fn selected_groups(&self, placement: &'a Shared<Placement>) -> Rc<[&'a NodeGroup]> {
        let is_selected = |group: &&'a NodeGroup| {
            group
                .candidates()
                .any(|candidate| candidate.is_selected(placement, Answer::Unknown).is_ok())
        };
        self.groups.get_large(
            self.classes.of_placement(placement).selection,
            |all| size_of_val(&**all),
            || self.fleet.groups.iter().filter(is_selected).collect(),
        )
    }

    pub fn tolerated(&self, placement: &'a Shared<Placement>, horizon: Horizon) -> NodeSet {
        let nodes = &self.fleet.nodes;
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
        let tolerance = self.classes.of_placement(placement).tolerance;
        self.sets.nodes(Test::Tolerated(tolerance, horizon), || {
            let is_tolerated = |alike: &&Vec<NodeIndex>| {
                let node = self.fleet.node(alike[0], horizon);
                node.is_tolerated(placement).is_ok()
            };
            nodes.set_of(kinds.iter().filter(is_tolerated).flatten().copied())
        })
    }

    pub(super) fn meeting(
        &self,
        pod_volume: &PodVolume<'a>,
        nodes: Horizon,
        horizon: Horizon,
    ) -> NodeSet {
        let Some(key) = VolumeKey::of(pod_volume, horizon) else {
            return self.fleet.nodes.all();
        };
        let node = |index: NodeIndex| self.fleet.node(index, nodes);
        let meets = |index: NodeIndex| pod_volume.check(node(index), horizon).is_ok();
        let work_out = || self.may_meet(pod_volume, horizon).keeping(meets);
        self.sets.nodes(Test::Met(key, nodes, horizon), work_out)
    }

    /// The nodes that a volume is not too far from, whatever else is wrong with its claim.
    pub fn within_reach(&self, pod_volume: &PodVolume<'a>) -> NodeSet {
        let all = self.fleet.nodes.all();
        match (pod_volume, VolumeKey::of(pod_volume, Horizon::Now)) {
            (PodVolume::Bound { claim, .. }, _) if !claim.meta.deleting => {
                self.meeting(pod_volume, Horizon::Now, Horizon::Now)
            }
            (PodVolume::Unbound { .. }, Some(key)) => self.sets.nodes(Test::Reached(key), || {
                all.keeping(|index| {
                    let checked =
                        pod_volume.check(self.fleet.node(index, Horizon::Now), Horizon::Now);
                    !checked.as_ref().is_err_and(FilterFailure::is_of_place)
                })
            }),
            _ => all,
        }
    }

    pub fn running(&self, driver: &'static Driver) -> NodeSet {
        self.sets.nodes(Test::RunsDriver(driver), || {
            self.fleet.nodes.all().keeping(|index| {
                let node = self.fleet.node(index, Horizon::Lasting);
                self.fleet.runs_driver(node, driver)
            })
        })
    }

    pub(super) fn with_label(&self, key: &'a Str, horizon: Horizon) -> NodeSet {
        self.sets.nodes(Test::HasLabel(key, horizon), || {
            let all = self.fleet.nodes.all();
            all.keeping(|index| self.fleet.node(index, horizon).may_have_label(key))
        })
    }

    pub fn cordoned(&self) -> NodeSet {
        let nodes = &self.fleet.nodes;
        let work_out = || nodes.all().keeping(|index| nodes[index].cordoned);
        self.sets.nodes(Test::Cordoned, work_out)
    }

    /// The nodes that are Ready and not cordoned.
    pub fn schedulable(&self) -> NodeSet {
        let nodes = &self.fleet.nodes;
        let is_open = |index: NodeIndex| nodes[index].is_ready && !nodes[index].cordoned;
        self.sets
            .nodes(Test::Schedulable, || nodes.all().keeping(is_open))
    }

    /// The nodes that may be booting, and whose other taints the placement tolerates.
    pub(super) fn starting(&self, placement: &'a Shared<Placement>) -> NodeSet {
        let nodes = &self.fleet.nodes;
        let is_excused = |taint: &Taint| {
            !taint.repels(&placement.tolerations) || self.fleet.passing_taints.is_of_startup(taint)
        };
        let tolerance = self.classes.of_placement(placement).tolerance;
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
        let nodes = &self.fleet.nodes;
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
        let by_value = self.by_value(key);
        let lists = by_value.iter();
        let had = lists.filter(|(_, nodes)| nodes.iter().any(|&index| members.contains(index)));
        let is_lacked = !members
            .clone()
            .without(&self.with_label(key, Horizon::Now))
            .is_empty();
        had.map(|(&value, _)| Some(value))
            .chain(is_lacked.then_some(None))
            .collect()
    }

    pub(super) fn by_value(&self, key: &str) -> Rc<ByValue<'a>> {
        if let Some(known) = self.by_label.borrow().get(key) {
            return known.clone();
        }
        let mut by_value = ByValue::default();
        for (index, node) in self.fleet.nodes.indexed() {
            if let Some(value) = node.labels.get(key) {
                by_value.entry(value).or_default().push(index);
            }
        }
        let mut by_label = self.by_label.borrow_mut();
        by_label
            .entry(key.into())
            .or_insert(by_value.into())
            .clone()
    }

    /// The nodes that have one of these labels.
    pub fn labelled<'l>(&self, labels: impl IntoIterator<Item = (&'l str, &'l str)>) -> NodeSet {
        let mut nodes = self.fleet.nodes.set_of([]);
        for (key, value) in labels {
            for &index in self.by_value(key).get(value).into_iter().flatten() {
                nodes.set(index, true);
            }
        }
        nodes
    }

    /// No node outside these meets all of the requirements.
    pub fn may_meet_all(&self, term: &[Requirement]) -> NodeSet {
        let narrow = term.iter().filter(|wanted| wanted.lists_nodes());
        narrow.fold(self.fleet.nodes.all(), |so_far, wanted| {
            so_far.and(&self.labelled(wanted.labels()))
        })
    }

    fn named<'n>(&self, names: impl IntoIterator<Item = &'n Str>) -> NodeSet {
        let nodes = &self.fleet.nodes;
        nodes.set_of(names.into_iter().filter_map(|name| nodes.index_of(name)))
    }

    fn may_select(&self, placement: &Placement) -> NodeSet {
        let of_term = |term: &NodeSelectorTerm| {
            let mut fields = term.fields.iter();
            let names = fields.find(|field| field.operator == Operator::In);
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
            (None, None) => self.fleet.nodes.all(),
        };
        narrowed.and(&self.may_meet_all(&placement.selector))
    }

    fn may_meet(&self, pod_volume: &PodVolume<'a>, horizon: Horizon) -> NodeSet {
        let selected = pod_volume
            .claim()
            .and_then(|claim| claim.unbound.as_ref()?.selected_node.as_ref());
        let anchors = match (pod_volume, selected.filter(|_| horizon == Horizon::Now)) {
            (_, Some(name)) => return self.named([name]),
            (PodVolume::Bound { volume, .. }, _) => volume.topology.anchors(),
            (PodVolume::Unbound { offers, .. }, _) if pod_volume.awaits_local_volume() => {
                offers.anchors()
            }
            _ => None,
        };
        self.at_anchors(anchors)
    }

    /// Every node, if there are no anchors.
    pub(super) fn at_anchors(&self, anchors: Option<Vec<&Requirement>>) -> NodeSet {
        match anchors {
            Some(anchors) => self.labelled(anchors.into_iter().flat_map(Requirement::labels)),
            None => self.fleet.nodes.all(),
        }
    }
}
