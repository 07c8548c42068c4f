//! One pod against each node and each group's next node, with everything that other pods take.

use super::neighbours::Neighbourhood;
use super::{
    Demand, Horizon, Host, Launch, Misfit, Model, Need, NodeGroup, Scaler, Source, Spreading,
};
use crate::api::{Taint, names};
use crate::snapshot::{NodeIndex, Object, Pod};

pub struct PodFit<'a, 'm> {
    pub model: &'m Model<'a>,
    pub pod: &'a Object<Pod>,
    pub demand: Demand<'a>,
    pub(super) spreading: Spreading<'a>,
    pub neighbourhood: Neighbourhood<'a>,
}

impl<'a, 'm> PodFit<'a, 'm> {
    pub fn new(model: &'m Model<'a>, pod: &'a Object<Pod>) -> Self {
        Self {
            demand: model.demand(pod.namespace(), &pod.placement, &pod.mounts),
            spreading: Spreading::new(model, pod),
            neighbourhood: Neighbourhood::new(model, pod),
            model,
            pod,
        }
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
    pub fn crowding(&self, index: NodeIndex) -> Vec<Misfit<'a>> {
        let (model, node) = (self.model, self.model.fleet.node(index, Horizon::Now));
        [
            model.slots().lack(model, &self.demand, index),
            model.shortage(self.pod, index),
            model.conflict(self.pod, &self.demand, Some(index)),
            self.neighbourhood.misfit(model, node),
            self.spreading.misfit(node),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Why the pod could not use the node that a group would launch.
    pub fn group_misfits(&self, host: Host<'a>) -> Vec<Misfit<'a>> {
        let is_pool =
            matches!(host, Host::Group { group, .. } if group.scaler == Scaler::Karpenter);
        let mut misfits: Vec<Misfit> = self
            .demand
            .misfits(self.model.fleet, host, Horizon::Now)
            // Karpenter launches a node in the hope that it will offer a local volume.
            .filter(|misfit| !(is_pool && matches!(misfit, Misfit::NoFreeVolume(_))))
            .collect();
        if misfits.is_empty() {
            // The provisioner has conditions of its own.
            let new = self
                .demand
                .only(|need| matches!(need, Need::Unbound { .. }));
            misfits.extend(new.misfits(self.model.fleet, host, Horizon::Lasting));
        }
        misfits.extend(self.neighbourhood.misfit(self.model, host));
        misfits.extend(self.spreading.misfit(host));
        misfits.extend(self.model.conflict(self.pod, &self.demand, None));
        misfits
    }

    /// Each group's answer. A group that is only today's nodes adds nothing to the list of nodes.
    pub fn launches(&self) -> Vec<(&'a NodeGroup, Launch<'a>)> {
        let groups = self.model.fleet.groups.iter();
        groups
            .filter(|group| group.source != Source::Nodes || group.may_launch())
            .map(|group| (group, self.launch(group)))
            .collect()
    }

    /// Whether a node fits apart from what it will lose or gain while it boots.
    pub fn fits_once_booted(&self, index: NodeIndex) -> bool {
        let fleet = self.model.fleet;
        let node = &fleet.snapshot.nodes[index];
        let fits = |horizon: Horizon| {
            self.demand
                .fits(fleet, fleet.node(index, horizon), Horizon::Now)
        };
        let is_excused = |taint: &Taint| {
            !taint.repels(&self.pod.placement.tolerations)
                || fleet.passing_taints.is_of_startup(taint)
        };
        !node.labels.is_true(names::INITIALIZED)
            && !node.cordoned
            && node.taints.iter().all(is_excused)
            && !fits(Horizon::Now)
            && fits(Horizon::Lasting)
            && self.crowding(index).is_empty()
    }
}
