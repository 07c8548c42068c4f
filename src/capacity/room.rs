//! What the pods on a node leave for another: resources, and volumes that cannot be shared.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::launch::InstanceType;
use super::{Demand, Memo, Misfit, Model, Need, NodeGroup};
use crate::api::names;
use crate::snapshot::{ByNode, Key, NodeIndex, NodeSet, Object, Pod, Resources};
use crate::text::Str;

#[derive(Default)]
pub(super) struct Room<'a> {
    loads: OnceCell<ByNode<Load<'a>>>,
    holders: OnceCell<HashMap<Exclusive<'a>, Vec<&'a Object<Pod>>>>,
    roomy: Memo<&'a Resources, NodeSet>,
}

/// What the pods on a node request.
#[derive(Default)]
pub(super) struct Load<'a> {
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
    fn of(need: &Need<'a>) -> Option<Self> {
        if let Need::Inline(id) = need {
            return Some(Self::Inline(id));
        }
        let claim = need.claim().filter(|claim| claim.modes.is_single_pod())?;
        Some(Self::Claim(&claim.meta.key))
    }
}

impl<'a> Model<'a> {
    pub(super) fn load(&self, index: NodeIndex) -> &Load<'a> {
        &self.room.loads.get_or_init(|| self.loads())[index]
    }

    fn loads(&self) -> ByNode<Load<'a>> {
        let nodes = &self.fleet.snapshot.nodes;
        let (mut loads, mut totals) = (
            nodes.map(|_| Load::default()),
            nodes.map(|_| (0, Resources::default())),
        );
        for pod in self.workloads.pods.iter() {
            let Some(index) = self.node_of(pod) else {
                continue;
            };
            let (load, (pods, requests)) = (&mut loads[index], &mut totals[index]);
            *pods += 1;
            *requests = requests.plus(&pod.requests);
            load.with_ports
                .extend(Some(pod).filter(|pod| !pod.host_ports().is_empty()));
            if pod.is_per_node {
                load.per_node = load.per_node.plus(&pod.requests);
            }
        }
        for (index, node) in nodes.indexed() {
            if let (Some(offer), (pods, requests)) = (&node.allocatable, &totals[index]) {
                loads[index].left = Some(offer.minus(requests));
                loads[index].has_most_pods = (1..=*pods).contains(&offer.get(names::PODS));
            }
        }
        loads
    }

    /// The most that the DaemonSets' pods request on any node of the group.
    pub(super) fn heaviest_per_node_load(&self, group: &NodeGroup) -> Resources {
        let loads = group.nodes.iter().map(|&index| &self.load(index).per_node);
        loads.fold(Resources::default(), |most, load| {
            most.combine(load, u64::max)
        })
    }

    /// What a node lacks for a pod that is not on it: a resource, or room for another pod.
    pub fn shortage(&self, pod: &'a Pod, index: NodeIndex) -> Option<Misfit<'a>> {
        let load = self.load(index);
        let short = match &load.left {
            Some(_) if load.has_most_pods => return Some(Misfit::NoRoom),
            Some(left) => pod.requests.exceeding(left),
            None => InstanceType::shortage(&self.fleet.snapshot.nodes[index], &pod.requests),
        };
        short.map(Misfit::Short)
    }

    /// The nodes that have no shortage.
    pub(super) fn roomy_nodes(&self, pod: &'a Pod) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        self.room.roomy.nodes(&pod.requests, || {
            nodes.set_of(
                nodes
                    .indexes()
                    .filter(|&index| self.shortage(pod, index).is_none()),
            )
        })
    }

    /// The other pods that have a node, and hold what the need cannot share.
    fn rivals(&self, pod: &Object<Pod>, wanted: &Exclusive<'a>) -> Vec<&'a Object<Pod>> {
        let holders = self.room.holders.get_or_init(|| {
            let mut holders: HashMap<_, Vec<_>> = HashMap::default();
            for usage in self.usages() {
                let pod = usage.pod.filter(|pod| pod.node.is_some());
                for held in usage.demand.needs.iter().filter_map(Exclusive::of) {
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
    pub(super) fn conflict(
        &self,
        pod: &Object<Pod>,
        demand: &Demand<'a>,
        index: Option<NodeIndex>,
    ) -> Option<Misfit<'a>> {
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
        let mut wanted = demand.needs.iter().filter_map(Exclusive::of);
        wanted.find_map(taken).map(Misfit::VolumeTaken)
    }

    /// The nodes where it has a conflict.
    pub(super) fn conflicting_nodes(&self, pod: &Object<Pod>, demand: &Demand<'a>) -> NodeSet {
        let nodes = &self.fleet.snapshot.nodes;
        if self.conflict(pod, demand, None).is_some() {
            return nodes.all();
        }
        let wanted = demand.needs.iter().filter_map(Exclusive::of);
        let rivals = wanted.flat_map(|wanted| self.rivals(pod, &wanted));
        nodes.set_of(rivals.filter_map(|other| self.node_of(other)))
    }
}
