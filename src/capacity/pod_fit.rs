//! One pod against each node and each group's next node, with everything that other pods take.

use std::cell::OnceCell;

use super::fit::CORDON;
use super::launch::PodView;
use super::neighbours::Neighbourhood;
use super::{Demand, DemandKey, Horizon, Host, Misfit, Model, Need, Scaler, Spreading};
use crate::snapshot::{NodeIndex, NodeSet, Object, Pod};

/// The methods that take one node give reasons. Those that return a set give the same verdicts for
/// all nodes at once.
pub struct PodFit<'a, 'm> {
    pub model: &'m Model<'a>,
    pub pod: &'a Object<Pod>,
    pub demand: Demand<'a>,
    /// Of the demand, as it is now.
    pub key: DemandKey,
    pub(super) spreading: Spreading<'a>,
    pub(super) view: PodView<'a>,
    neighbourhood: OnceCell<Neighbourhood<'a>>,
    suitable: OnceCell<NodeSet>,
    roomy: OnceCell<NodeSet>,
}

impl<'a, 'm> PodFit<'a, 'm> {
    pub fn new(model: &'m Model<'a>, pod: &'a Object<Pod>) -> Self {
        Self::with_demand(
            model,
            pod,
            model.demand(pod.namespace(), &pod.placement, &pod.mounts),
        )
    }

    /// As if its volumes were those of this demand.
    pub fn with_demand(model: &'m Model<'a>, pod: &'a Object<Pod>, demand: Demand<'a>) -> Self {
        Self {
            key: model.sieve.likeness.of_demand(&demand, Horizon::Now),
            demand,
            spreading: Spreading::new(model, pod),
            view: PodView::default(),
            neighbourhood: OnceCell::new(),
            suitable: OnceCell::new(),
            roomy: OnceCell::new(),
            model,
            pod,
        }
    }

    pub fn neighbourhood(&self) -> &Neighbourhood<'a> {
        self.neighbourhood
            .get_or_init(|| Neighbourhood::new(self.model, self.pod))
    }

    /// Why kube-scheduler would not put the pod on the node now.
    pub fn node_misfits(&self, index: NodeIndex) -> Vec<Misfit<'a>> {
        let fleet = self.model.fleet;
        if self.model.node_of(self.pod) == Some(index) {
            return Vec::new();
        }
        let node = fleet.node(index, Horizon::Now);
        let misfits: Vec<Misfit> = self.demand.misfits(fleet, node, Horizon::Now).collect();
        // What a node is short of matters only if it would do otherwise, and its numbers would
        // unfold the list.
        if misfits.is_empty() {
            self.crowding(index)
        } else {
            misfits
        }
    }

    /// The misfits that other pods cause.
    fn crowding(&self, index: NodeIndex) -> Vec<Misfit<'a>> {
        let (model, node) = (self.model, self.model.fleet.node(index, Horizon::Now));
        [
            model.slots().lack(model, &self.demand, index),
            model.shortage(self.pod, index),
            model.conflict(self.pod, &self.demand, Some(index)),
            self.neighbourhood().misfit(model, node),
            self.spreading.misfit(node),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The nodes that would do but for other pods.
    pub fn suitable_nodes(&self) -> &NodeSet {
        self.suitable
            .get_or_init(|| self.model.sieve.fitting(&self.demand, Horizon::Now))
    }

    /// The nodes where other pods leave room for it, its spread aside.
    pub fn roomy_nodes(&self) -> &NodeSet {
        let (model, demand) = (self.model, &self.demand);
        self.roomy.get_or_init(|| {
            model
                .roomy_nodes(self.pod)
                .without(&model.slots().lacking_nodes(model, demand))
                .without(&model.conflicting_nodes(self.pod, demand))
                .and(&self.neighbourhood().open_nodes(model))
        })
    }

    /// Those of the nodes that no other pod keeps it from, its own node aside.
    pub(super) fn uncrowded(&self, mut nodes: NodeSet) -> NodeSet {
        if let Some(own) = self.model.node_of(self.pod) {
            nodes.set(own, false);
        }
        if nodes.is_empty() {
            return nodes;
        }
        let roomy = nodes.and(self.roomy_nodes());
        self.spreading
            .sift(&self.model.sieve, roomy, Horizon::Now)
            .0
    }

    /// The nodes where kube-scheduler would put it now, its own node aside.
    pub fn open_nodes(&self) -> NodeSet {
        self.uncrowded(self.suitable_nodes().clone())
    }

    /// The nodes that its placement and its disks fit for good.
    pub fn lasting_nodes(&self) -> NodeSet {
        self.model.sieve.fitting(&self.demand, Horizon::Lasting)
    }

    /// The nodes whose one misfit is a cordon, which hides their taints.
    pub fn cordoned_nodes(&self) -> NodeSet {
        let (sieve, placement) = (&self.model.sieve, self.demand.placement);
        if !CORDON.repels(&placement.tolerations) {
            return sieve.fleet.snapshot.nodes.set_of([]);
        }
        let selected = sieve
            .cordoned()
            .and(&sieve.selected(placement, Horizon::Now));
        self.uncrowded(self.demand.needs.iter().fold(selected, |nodes, need| {
            nodes.and(&sieve.meeting(need, Horizon::Now, Horizon::Now))
        }))
    }

    /// Those of the nodes that fit apart from what they will lose or gain while they boot.
    pub fn fitting_once_booted(&self, nodes: NodeSet) -> NodeSet {
        if nodes.is_empty() {
            return nodes;
        }
        let sieve = &self.model.sieve;
        let booting = nodes
            .and(&sieve.starting(self.demand.placement))
            .and(&sieve.fitting_as(&self.demand, Horizon::Lasting, Horizon::Now));
        self.uncrowded(booting.without(self.suitable_nodes()))
    }

    /// Why the pod could not use the node that a group would launch.
    pub fn group_misfits(&self, host: Host<'a>) -> Vec<Misfit<'a>> {
        let mut misfits = self.own_misfits(host);
        misfits.extend(self.crowding_of_new(host));
        misfits
    }

    /// Those of them that other pods cause.
    pub(super) fn crowding_of_new(&self, host: Host<'a>) -> impl Iterator<Item = Misfit<'a>> {
        [
            self.neighbourhood().misfit(self.model, host),
            self.spreading.misfit(host),
            self.model.conflict(self.pod, &self.demand, None),
        ]
        .into_iter()
        .flatten()
    }

    /// The rest, which are of the same kinds for every pod with the same key.
    pub fn own_misfits(&self, host: Host<'a>) -> Vec<Misfit<'a>> {
        let mut misfits: Vec<Misfit> = self.schedulers_misfits(host).collect();
        if misfits.is_empty() {
            // The provisioner has conditions of its own.
            let new = self
                .demand
                .only(|need| matches!(need, Need::Unbound { .. }));
            misfits.extend(new.misfits(self.model.fleet, host, Horizon::Lasting));
        }
        misfits
    }

    /// Whether there are none of those.
    pub(super) fn may_use(&self, host: Host<'a>) -> bool {
        self.schedulers_misfits(host).next().is_none() && self.own_misfits(host).is_empty()
    }

    pub(super) fn schedulers_misfits(&self, host: Host<'a>) -> impl Iterator<Item = Misfit<'a>> {
        let is_pool =
            matches!(host, Host::Group { group, .. } if group.scaler == Scaler::Karpenter);
        self.demand
            .misfits(self.model.fleet, host, Horizon::Now)
            // Karpenter launches a node in the hope that it will offer a local volume.
            .filter(move |misfit| !(is_pool && matches!(misfit, Misfit::NoFreeVolume(_))))
    }
}
