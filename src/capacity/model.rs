//! The one model of fit: which nodes and which groups can take a volume together with its workload.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::company::Companies;
use super::label_space::Fit;
use super::launch::Launches;
use super::offers::{Offers, Stock};
use super::pod_index::PodIndex;
use super::room::Room;
use super::slots::Slots;
use super::spread::Spreads;
use super::{Demand, DemandKey, Fleet, Horizon, LastPods, Memo, Need, Reach, Sieve, Usage, usage};
use crate::api::ObjectRef;
use crate::snapshot::{
    Attachment, Claim, ClaimEvent, Class, HostPort, Key, Kind, Mount, NodeIndex, NodeSet, Object,
    Placement, Pod, Shared, StatefulSet, Workloads,
};
use crate::text::Str;

/// Indexes are built on first use, so a model that judges one class costs nothing to make.
pub struct Model<'a> {
    pub fleet: &'a Fleet,
    pub workloads: &'a Workloads,
    pub sieve: Rc<Sieve<'a>>,
    pub(super) last_pods: Option<&'a LastPods>,
    usages: OnceCell<Vec<Usage<'a>>>,
    stock: OnceCell<Stock<'a>>,
    slots: OnceCell<Slots<'a>>,
    /// By their volumes, and then their nodes.
    attachments: OnceCell<Vec<&'a Object<Attachment>>>,
    /// By their claim.
    failures: OnceCell<HashMap<Key, Vec<&'a Object<ClaimEvent>>>>,
    groups_in_use: OnceCell<HashMap<ObjectRef, BTreeSet<usize>>>,
    classes_in_use: OnceCell<HashSet<&'a Str>>,
    classes_served_by_hand: OnceCell<HashSet<&'a Str>>,
    reaches: RefCell<HashMap<DemandKey, Rc<Reach<'a>>>>,
    // What the modules beside this one keep for the next pod.
    pub(super) pod_index: PodIndex<'a>,
    pub(super) room: Room<'a>,
    pub(super) companies: Companies<'a>,
    pub(super) free_ports: Memo<&'a [HostPort], NodeSet>,
    pub(super) spreads: Spreads<'a>,
    pub(super) launches: Launches<'a>,
}

impl<'a> Model<'a> {
    pub fn new(fleet: &'a Fleet, workloads: &'a Workloads) -> Self {
        Self {
            fleet,
            workloads,
            sieve: Rc::new(Sieve::new(fleet)),
            last_pods: None,
            usages: OnceCell::new(),
            stock: OnceCell::new(),
            slots: OnceCell::new(),
            attachments: OnceCell::new(),
            failures: OnceCell::new(),
            groups_in_use: OnceCell::new(),
            classes_in_use: OnceCell::new(),
            classes_served_by_hand: OnceCell::new(),
            reaches: RefCell::default(),
            pod_index: PodIndex::new(&workloads.pods),
            room: Room::default(),
            companies: Companies::default(),
            free_ports: Memo::default(),
            spreads: Spreads::default(),
            launches: Launches::default(),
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
        let index = self.failures.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for event in self.workloads.claim_events.iter() {
                index
                    .entry(Kind::Claim.key(event.namespace(), &event.claim))
                    .or_default()
                    .push(event);
            }
            index
        });
        let events = index.get(&claim.meta.key)?;
        events
            .iter()
            .copied()
            .filter(|event| event.is_about(claim))
            .max_by_key(|event| (event.last_seen, event.name()))
    }

    /// By the names of their nodes.
    pub fn attachments_of(&self, volume: &Str) -> &[&'a Object<Attachment>] {
        let all = self.attachments.get_or_init(|| {
            let mut all: Vec<&Object<Attachment>> = self.workloads.attachments.iter().collect();
            all.sort_by_cached_key(|attachment| {
                (attachment.volume.as_str(), attachment.node.as_str())
            });
            all
        });
        let from = &all[all.partition_point(|attachment| *attachment.volume < *volume)..];
        &from[..from
            .iter()
            .take_while(|attachment| *attachment.volume == *volume)
            .count()]
    }

    /// The places in the fleet of the groups on whose nodes the workload has pods.
    pub fn groups_in_use(&self, workload: &ObjectRef) -> impl Iterator<Item = usize> {
        let index = self.groups_in_use.get_or_init(|| {
            let mut index: HashMap<_, BTreeSet<_>> = HashMap::default();
            for usage in self.usages() {
                let place = usage
                    .node
                    .and_then(|index| self.fleet.place_of_group(index));
                if let Some((workload, place)) = usage.workload().zip(place) {
                    index.entry(workload).or_default().insert(place);
                }
            }
            index
        });
        index.get(workload).into_iter().flatten().copied()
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
        let in_use = self.classes_in_use.get_or_init(|| {
            let templates = stateful_sets.iter().flat_map(|set| &set.claim_templates);
            let of_claims = claims.iter().filter_map(|claim| claim.class.as_deref());
            of_claims
                .chain(volumes.iter().map(|volume| &*volume.class))
                .chain(templates.filter_map(|claim| claim.request.class.as_ref()))
                .collect()
        });
        let is_named = in_use.contains(class.name());
        (is_named || (claims.is_whole() && volumes.is_whole())).then_some(is_named)
    }

    /// Whether the class has volumes that were made by hand, and so needs neither to exist nor to
    /// have a provisioner.
    pub fn is_served_by_hand(&self, class: &Str) -> bool {
        let classes = self.classes_served_by_hand.get_or_init(|| {
            let volumes = self.workloads.volumes.iter();
            let by_hand = volumes.filter(|volume| volume.offer.is_some() || volume.disk.is_none());
            by_hand.map(|volume| &*volume.class).collect()
        });
        classes.contains(class)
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
        Need::Unbound {
            claim,
            class: self.class_of(claim),
            offers: self.stock().offers_for(claim).into(),
        }
    }

    fn stock(&self) -> &Stock<'a> {
        self.stock
            .get_or_init(|| Stock::new(&self.workloads.volumes))
    }

    /// The nodes that will be able to use one of the offers.
    pub fn nodes_with_offer(&self, offers: &Offers<'a>) -> NodeSet {
        self.stock().nodes_for(offers, &self.sieve)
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
        let key = self.sieve.likeness.of_demand(demand, Horizon::Lasting);
        let new = || Rc::new(Reach::new(&self.sieve, demand.clone()));
        self.reaches
            .borrow_mut()
            .entry(key)
            .or_insert_with(new)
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
}
