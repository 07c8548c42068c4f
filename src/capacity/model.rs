//! The one model of fit: which nodes and which groups can take a volume together with its workload.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::label_space::Fit;
use super::launch::InstanceType;
use super::slots::Slots;
use super::{
    Demand, DemandKey, Fleet, Horizon, Host, LastPods, Misfit, Need, NodeGroup, Usage, usage,
};
use crate::api::{ObjectRef, Str, Zone, Zones, names};
use crate::snapshot::{
    Attachment, ByNode, Claim, ClaimEvent, Class, Kind, Mount, NodeIndex, Object, Placement, Pod,
    Resources, Shared, StatefulSet, Volume, Workloads,
};

/// Indexes are built on first use, so a model that judges one class costs nothing to make.
pub struct Model<'a> {
    pub fleet: &'a Fleet,
    pub workloads: &'a Workloads,
    free_volumes: OnceCell<Vec<&'a Object<Volume>>>,
    slots: OnceCell<Slots<'a>>,
    usages: OnceCell<Vec<Usage<'a>>>,
    pods_by_namespace: OnceCell<HashMap<&'a Str, Vec<&'a Object<Pod>>>>,
    load: OnceCell<ByNode<Load<'a>>>,
    attachments: OnceCell<HashMap<&'a Str, Vec<&'a Object<Attachment>>>>,
    groups_in_use: OnceCell<HashMap<ObjectRef, BTreeSet<&'a Str>>>,
    avoiding_pods: OnceCell<Vec<&'a Object<Pod>>>,
    pub(super) last_pods: Option<&'a LastPods>,
    reaches: RefCell<HashMap<DemandKey<'a>, Rc<Reach<'a>>>>,
}

/// What the pods on a node request.
#[derive(Default)]
pub(super) struct Load<'a> {
    pub with_ports: Vec<&'a Object<Pod>>,
    pods: u64,
    all: Resources,
    /// The part that the group's next node will carry too.
    pub per_node: Resources,
}

/// Where a demand fits for good. Thousands of pods share a few of these.
pub struct Reach<'a> {
    fleet: &'a Fleet,
    demand: Demand<'a>,
    /// The groups that can launch a fitting node, each with the zones where.
    pub groups: Vec<(&'a NodeGroup, Vec<&'a Zone>)>,
    occupied: OnceCell<Vec<&'a NodeGroup>>,
}

impl<'a> Reach<'a> {
    /// The groups that have a fitting node now.
    pub fn occupied(&self) -> &[&'a NodeGroup] {
        self.occupied.get_or_init(|| {
            self.fleet
                .groups
                .iter()
                .filter(|group| self.demand.has_node_in(self.fleet, group))
                .collect()
        })
    }

    /// Where a fitting node exists or can be launched.
    pub fn zones(&self) -> Zones {
        let launchable = self
            .groups
            .iter()
            .flat_map(|(_, zones)| zones.iter().copied());
        let fixed = self.occupied().iter().filter(|group| !group.can_launch());
        launchable
            .chain(fixed.flat_map(|group| &group.zones))
            .cloned()
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.occupied().is_empty()
    }
}

impl<'a> Model<'a> {
    pub fn new(fleet: &'a Fleet, workloads: &'a Workloads) -> Self {
        Self {
            fleet,
            workloads,
            free_volumes: OnceCell::new(),
            slots: OnceCell::new(),
            usages: OnceCell::new(),
            pods_by_namespace: OnceCell::new(),
            load: OnceCell::new(),
            attachments: OnceCell::new(),
            groups_in_use: OnceCell::new(),
            avoiding_pods: OnceCell::new(),
            last_pods: None,
            reaches: RefCell::default(),
        }
    }

    pub fn remembering(self, last_pods: &'a LastPods) -> Self {
        Self {
            last_pods: Some(last_pods),
            ..self
        }
    }

    /// The provisioner's last word on a claim.
    pub fn last_failure(&self, claim: &Object<Claim>) -> Option<&'a Object<ClaimEvent>> {
        let events = self.workloads.claim_events.iter();
        events
            .filter(|event| {
                event.claim == *claim.name()
                    && event.namespace() == claim.namespace()
                    && event.is_about(claim)
            })
            .max_by_key(|event| (event.last_seen, event.name()))
    }

    /// By the names of their nodes.
    pub fn attachments_of(&self, volume: &Str) -> &[&'a Object<Attachment>] {
        let index = self.attachments.get_or_init(|| {
            let mut all: Vec<&Object<Attachment>> = self.workloads.attachments.iter().collect();
            all.sort_by_key(|attachment| attachment.node.as_str());
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for attachment in all {
                index
                    .entry(&attachment.volume)
                    .or_default()
                    .push(attachment);
            }
            index
        });
        index.get(volume).map_or(&[], Vec::as_slice)
    }

    /// Whether a pod of the workload runs on a node of the group.
    pub fn uses_group(&self, workload: &ObjectRef, group: &NodeGroup) -> bool {
        let index = self.groups_in_use.get_or_init(|| {
            let mut index: HashMap<_, BTreeSet<_>> = HashMap::default();
            for usage in self.usages() {
                let group = usage.node.and_then(|index| self.fleet.group_of(index));
                if let Some((workload, group)) = usage.workload().zip(group) {
                    index.entry(workload).or_default().insert(&group.name);
                }
            }
            index
        });
        index
            .get(workload)
            .is_some_and(|groups| groups.contains(&group.name))
    }

    /// The pods that have required anti-affinity.
    pub(super) fn avoiding_pods(&self) -> &[&'a Object<Pod>] {
        let pods = self.workloads.pods.iter();
        self.avoiding_pods
            .get_or_init(|| pods.filter(|pod| !pod.avoided_pods().is_empty()).collect())
    }

    /// Every pod with a volume, and for each claim that no pod uses, the workload that would.
    pub fn usages(&self) -> &[Usage<'a>] {
        self.usages.get_or_init(|| usage::all(self))
    }

    /// The pods that are Pending for want of a node, apart from those with the ignore label.
    pub fn waiting_usages(&self) -> impl Iterator<Item = &Usage<'a>> {
        self.usages()
            .iter()
            .filter(|usage| usage.waiting_pod().is_some() && !usage.owner.ignored)
    }

    pub fn slots(&self) -> &Slots<'a> {
        self.slots.get_or_init(|| Slots::new(self))
    }

    pub fn class_of(&self, claim: &Claim) -> Option<&'a Object<Class>> {
        self.fleet.snapshot.classes.named(claim.class.as_ref()?)
    }

    /// Whether a claim, a volume or a StatefulSet names the class. `None` if that cannot be told.
    pub fn is_used(&self, class: &Object<Class>) -> Option<bool> {
        let Workloads {
            claims,
            volumes,
            stateful_sets,
            ..
        } = self.workloads;
        let name = Some(class.name());
        let is_named = claims.iter().any(|claim| claim.class.as_deref() == name)
            || volumes.iter().any(|volume| Some(&*volume.class) == name)
            || stateful_sets
                .iter()
                .flat_map(|set| &set.claim_templates)
                .any(|claim| claim.request.class.as_ref() == name);
        (is_named || (claims.is_whole() && volumes.is_whole())).then_some(is_named)
    }

    /// Whether the usage is a pod on a node that exists, or may for all that we can see.
    pub fn is_placed(&self, usage: &Usage<'_>) -> bool {
        usage.node.is_some()
            || (usage.pod.is_some_and(|pod| pod.node.is_some())
                && !self.fleet.snapshot.nodes.is_whole())
    }

    pub fn need_of(&self, claim: &'a Object<Claim>) -> Need<'a> {
        if claim.unbound.is_none() {
            let volume = self.workloads.volumes.named(&claim.volume);
            return volume.map_or(Need::Lost(claim), |volume| Need::Bound { claim, volume });
        }
        let free = self.free_volumes.get_or_init(|| {
            self.workloads
                .volumes
                .iter()
                .filter(|v| v.offer.is_some())
                .collect()
        });
        let offers = free
            .iter()
            .copied()
            .filter(|volume| volume.suits(&claim.meta.key, claim))
            .collect();
        Need::Unbound {
            claim,
            class: self.class_of(claim),
            offers,
        }
    }

    pub fn demand(
        &self,
        namespace: &str,
        placement: &'a Shared<Placement>,
        mounts: &'a [Mount],
    ) -> Demand<'a> {
        let need = |mount: &'a Mount| match mount {
            Mount::Inline(id) => Need::Inline(id),
            Mount::Claim(name) | Mount::Ephemeral(name) => self
                .workloads
                .claims
                .get(namespace, name)
                .map_or(Need::Missing(name), |claim| self.need_of(claim)),
        };
        Demand {
            placement,
            needs: mounts.iter().map(need).collect(),
        }
    }

    pub fn reach(&self, demand: &Demand<'a>) -> Rc<Reach<'a>> {
        let fleet = self.fleet;
        let zones = |group: &'a NodeGroup| {
            let fits =
                |zone: &&'a Zone| demand.fits(fleet, Host::Group { group, zone }, Horizon::Lasting);
            Some((group, group.zones.iter().filter(fits).collect::<Vec<_>>()))
                .filter(|(_, zones)| !zones.is_empty())
        };
        let work_out = || {
            let groups = fleet
                .groups
                .iter()
                .filter(|group| group.can_launch())
                .filter_map(zones)
                .collect();
            Rc::new(Reach {
                fleet,
                demand: demand.clone(),
                groups,
                occupied: OnceCell::new(),
            })
        };
        self.reaches
            .borrow_mut()
            .entry(demand.key())
            .or_insert_with(work_out)
            .clone()
    }

    /// The workload's object, if it is a StatefulSet that exists.
    pub fn stateful_set(&self, workload: &ObjectRef) -> Option<&'a Object<StatefulSet>> {
        let sets = &self.workloads.stateful_sets;
        sets.get(&workload.namespace, &workload.name)
            .filter(|_| workload.kind == Kind::StatefulSet.name())
    }

    /// What a pod's successor will ask for, if its StatefulSet's template has changed so that it no
    /// longer selects the pod's node. Other differences from the template may be the work of
    /// admission.
    pub fn changed_placement(&self, pod: &Object<Pod>) -> Option<&'a Shared<Placement>> {
        let set = self.stateful_set(&pod.workload())?;
        let node = self.fleet.node(self.node_of(pod)?, Horizon::Lasting);
        let selects = |placement: &'a Placement| node.is_selected(placement, Fit::Unknown).is_ok();
        Some(&set.template.placement).filter(|next| **next != pod.placement && !selects(next))
    }

    pub fn node_of(&self, pod: &Pod) -> Option<NodeIndex> {
        self.fleet.snapshot.nodes.index_of(pod.node.as_ref()?)
    }

    pub fn pods_in(&self, namespace: &Str) -> &[&'a Object<Pod>] {
        let index = self.pods_by_namespace.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for pod in self.workloads.pods.iter() {
                index.entry(pod.namespace()).or_default().push(pod);
            }
            index
        });
        index.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub(super) fn load(&self, index: NodeIndex) -> &Load<'a> {
        let loads = self.load.get_or_init(|| {
            let mut loads = self.fleet.snapshot.nodes.map(|_| Load::default());
            for pod in self.workloads.pods.iter() {
                let Some(load) = self.node_of(pod).map(|index| &mut loads[index]) else {
                    continue;
                };
                load.pods += 1;
                load.with_ports
                    .extend(Some(pod).filter(|pod| !pod.host_ports().is_empty()));
                load.all = load.all.plus(&pod.requests);
                if pod.is_per_node {
                    load.per_node = load.per_node.plus(&pod.requests);
                }
            }
            loads
        });
        &loads[index]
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
        let node = &self.fleet.snapshot.nodes[index];
        let Some(offer) = &node.allocatable else {
            return InstanceType::shortage(node, &pod.requests).map(Misfit::Short);
        };
        let load = self.load(index);
        if (1..=load.pods).contains(&offer.get(names::PODS)) {
            return Some(Misfit::NoRoom);
        }
        let is_short = |&(resource, wanted): &(&str, u64)| {
            wanted > offer.get(resource).saturating_sub(load.all.get(resource))
        };
        pod.requests
            .iter()
            .find(is_short)
            .map(|(resource, _)| Misfit::Short(resource))
    }

    /// The scheduler's VolumeRestrictions: a ReadWriteOncePod claim anywhere, an inline volume on
    /// one node.
    pub fn conflict(
        &self,
        pod: &Object<Pod>,
        demand: &Demand<'a>,
        index: Option<NodeIndex>,
    ) -> Option<Misfit<'a>> {
        let others = || {
            self.usages()
                .iter()
                .filter_map(|usage| usage.pod)
                .filter(|other| other.meta.key != pod.meta.key)
        };
        let taken = |need: &Need<'a>| match *need {
            Need::Inline(id) => others()
                .any(|other| {
                    other.mounts.contains(&Mount::Inline(id.clone()))
                        && index.is_some()
                        && self.node_of(other) == index
                })
                .then_some(id),
            _ => need
                .claim()
                .filter(|claim| claim.modes.is_single_pod())
                .map(Object::name)
                .filter(|name| {
                    others().any(|other| {
                        other.node.is_some()
                            && other.namespace() == pod.namespace()
                            && other.mounts.iter().any(|m| m.claim() == Some(name))
                    })
                }),
        };
        demand.needs.iter().find_map(taken).map(Misfit::VolumeTaken)
    }
}
