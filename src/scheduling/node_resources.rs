//! What the pods on a node leave for another: resources, and volumes that cannot be shared.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::{FilterFailure, Memo, Model, PodRequirements, PodVolume};
use crate::api::names;
use crate::aws::{Driver, InstanceType};
use crate::groups::NodeGroup;
use crate::snapshot::{ByNode, Key, NodeIndex, NodeSet, Object, Pod, Resources};
use crate::text::Str;

#[derive(Default)]
pub(super) struct NodeResources<'a> {
    loads: OnceCell<ByNode<Load<'a>>>,
    holders: OnceCell<HashMap<Exclusive<'a>, Vec<&'a Object<Pod>>>>,
    /// The most that the DaemonSets' pods requested on a node that a change takes away.
    departed_load: OnceCell<Resources>,
    roomy: Memo<&'a Resources, NodeSet>,
}

/// What the pods on a node take, without the pods.
#[derive(Clone, Default)]
pub struct NodeLoad {
    pub pods: u64,
    pub requests: Resources,
    /// The part of those two that is DaemonSets'.
    pub per_node_pods: u64,
    pub per_node: Resources,
    pub slots: Vec<(&'static Driver, usize)>,
}

/// By the nodes' names.
pub type NodeLoads = HashMap<Str, NodeLoad>;

/// What the pods on a node leave.
pub struct Load<'a> {
    pub with_ports: Vec<&'a Object<Pod>>,
    /// The part that the group's next node will carry too.
    pub per_node: Resources,
    /// `None` when the node reports no size.
    left: Option<Resources>,
    has_most_pods: bool,
}

/// What the scheduler's VolumeRestrictions plugin guards.
#[derive(PartialEq, Eq, Hash)]
enum Exclusive<'a> {
    /// A ReadWriteOncePod claim has one pod anywhere.
    Claim(&'a Key),
    /// An inline volume has one pod on a node.
    Inline(&'a Str),
}

impl<'a> Exclusive<'a> {
    fn of(pod_volume: &PodVolume<'a>) -> Option<Self> {
        if let PodVolume::Inline(id) = pod_volume {
            return Some(Self::Inline(id));
        }
        let claim = pod_volume
            .claim()
            .filter(|claim| claim.modes.is_single_pod())?;
        Some(Self::Claim(&claim.meta.key))
    }
}

impl<'a> Model<'a> {
    pub fn load(&self, index: NodeIndex) -> &Load<'a> {
        &self.resources.loads.get_or_init(|| self.loads())[index]
    }

    pub fn node_loads(&self) -> NodeLoads {
        let mut loads = self.requested();
        for (index, driver, slots) in self.slots().iter() {
            loads[index].slots.push((driver, slots.used()));
        }
        let nodes = self.fleet.nodes.indexed();
        nodes
            .map(|(index, node)| (node.name().clone(), std::mem::take(&mut loads[index])))
            .collect()
    }

    fn requested(&self) -> ByNode<NodeLoad> {
        let nodes = &self.fleet.nodes;
        let known = |index: NodeIndex| self.loads?.get(nodes[index].name()).cloned();
        let mut loads = nodes.map(|index| known(index).unwrap_or_default());
        for pod in self.workloads.pods.iter() {
            if let Some(load) = self.node_of(pod).map(|index| &mut loads[index]) {
                load.pods += 1;
                load.requests = load.requests.plus(&pod.requests);
                if pod.is_per_node {
                    load.per_node_pods += 1;
                    load.per_node = load.per_node.plus(&pod.requests);
                }
            }
        }
        loads
    }

    fn loads(&self) -> ByNode<Load<'a>> {
        let (nodes, requested) = (&self.fleet.nodes, self.requested());
        let mut loads = nodes.map(|index| {
            let (offer, taken) = (nodes[index].allocatable.as_ref(), &requested[index]);
            Load {
                with_ports: Vec::new(),
                per_node: taken.per_node.clone(),
                left: offer.map(|offer| offer.minus(&taken.requests)),
                has_most_pods: offer
                    .is_some_and(|own| (1..=taken.pods).contains(&own.get(names::PODS))),
            }
        });
        let pods = self.workloads.pods.iter();
        for pod in pods.filter(|pod| !pod.host_ports().is_empty()) {
            if let Some(index) = self.node_of(pod) {
                loads[index].with_ports.push(pod);
            }
        }
        loads
    }

    /// What the node would lack for the pod even with only the DaemonSets' pods on it.
    pub fn shortage_when_empty<'p>(&self, pod: &'p Pod, index: NodeIndex) -> Option<&'p str> {
        let node = &self.fleet.nodes[index];
        match &node.allocatable {
            Some(offer) => pod
                .requests
                .exceeding(&offer.minus(&self.load(index).per_node)),
            None => InstanceType::shortage(node, &pod.requests),
        }
    }

    /// The most that the DaemonSets' pods request on any node of the group. One without nodes is
    /// taken to get those of the nodes that a change takes away.
    pub fn heaviest_per_node_load(&self, group: &NodeGroup) -> Resources {
        if group.nodes.is_empty() {
            let of_departed = || {
                let nodes = self.fleet.planned.departed_nodes.iter();
                let loads = nodes.filter_map(|node| self.loads?.get(node.name()));
                loads.fold(Resources::default(), |most, load| {
                    most.combine(&load.per_node, u64::max)
                })
            };
            return self
                .resources
                .departed_load
                .get_or_init(of_departed)
                .clone();
        }
        let loads = group.nodes.iter().map(|&index| &self.load(index).per_node);
        loads.fold(Resources::default(), |most, load| {
            most.combine(load, u64::max)
        })
    }

    /// What a node lacks for a pod that is not on it: a resource, or room for another pod.
    pub fn shortage(&self, pod: &'a Pod, index: NodeIndex) -> Option<FilterFailure<'a>> {
        let load = self.load(index);
        let short = match &load.left {
            Some(_) if load.has_most_pods => return Some(FilterFailure::NoRoom),
            Some(left) => pod.requests.exceeding(left),
            None => InstanceType::shortage(&self.fleet.nodes[index], &pod.requests),
        };
        short.map(FilterFailure::Short)
    }

    /// The nodes that have no shortage.
    pub fn roomy_nodes(&self, pod: &'a Pod) -> NodeSet {
        let nodes = &self.fleet.nodes;
        let is_roomy = |index: NodeIndex| self.shortage(pod, index).is_none();
        let work_out = || nodes.all().keeping(is_roomy);
        self.resources.roomy.nodes(&pod.requests, work_out)
    }

    /// The other pods that have a node, and hold what the volume cannot share.
    fn rivals(&self, pod: &Object<Pod>, wanted: &Exclusive<'a>) -> Vec<&'a Object<Pod>> {
        let holders = self.resources.holders.get_or_init(|| {
            let mut holders: HashMap<_, Vec<_>> = HashMap::default();
            for consumer in self.consumers() {
                let pod = consumer.pod.filter(|pod| pod.node.is_some());
                for held in consumer.required.iter().filter_map(Exclusive::of) {
                    holders.entry(held).or_default().extend(pod);
                }
            }
            holders
        });
        let all = holders.get(wanted).into_iter().flatten().copied();
        all.filter(|other| other.meta.key != pod.meta.key).collect()
    }

    /// A volume that another pod holds, so that this one cannot have it on the node, or on a new
    /// one.
    pub fn conflict(
        &self,
        pod: &Object<Pod>,
        required: &PodRequirements<'a>,
        index: Option<NodeIndex>,
    ) -> Option<FilterFailure<'a>> {
        let taken = |wanted: Exclusive<'a>| {
            let rivals = self.rivals(pod, &wanted);
            match wanted {
                Exclusive::Claim(key) => (!rivals.is_empty()).then_some(&key.name),
                Exclusive::Inline(id) => {
                    let mut nodes = rivals.iter().filter_map(|other| self.node_of(other));
                    nodes.any(|node| Some(node) == index).then_some(id)
                }
            }
        };
        let mut wanted = required.volumes.iter().filter_map(Exclusive::of);
        wanted.find_map(taken).map(FilterFailure::VolumeTaken)
    }

    /// The nodes where it has a conflict.
    pub(super) fn conflicting_nodes(
        &self,
        pod: &Object<Pod>,
        required: &PodRequirements<'a>,
    ) -> NodeSet {
        let nodes = &self.fleet.nodes;
        if self.conflict(pod, required, None).is_some() {
            return nodes.all();
        }
        let wanted = required.volumes.iter().filter_map(Exclusive::of);
        let rivals = wanted.flat_map(|wanted| self.rivals(pod, &wanted));
        nodes.set_of(rivals.filter_map(|other| self.node_of(other)))
    }
}
