//! The zones that pods are tied to by their volumes. The scheduler counts only the pods that have a
//! node now, but each of the others will come back to its zone.

use std::ptr;

use foldhash::HashMap;

use crate::api::{ObjectRef, names};
use crate::aws::{Zone, Zones};
use crate::consumers::Consumer;
use crate::scheduling::{Model, PodIndex};
use crate::snapshot::{Object, Pod, PodQuery, Volume};

/// Why not all of the replicas could run with one more in a zone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conflict {
    AntiAffinity,
    Spread,
}

impl Conflict {
    pub fn cause(self) -> &'static str {
        match self {
            Self::AntiAffinity => {
                "Another replica has its volume there, and their anti-affinity allows one in a zone."
            }
            Self::Spread => {
                "Too many of the other replicas have their volumes there for the spread over zones."
            }
        }
    }

    /// For when no zone is left.
    pub fn advice(self) -> &'static str {
        match self {
            Self::AntiAffinity => {
                "The replicas cannot fit: their anti-affinity allows one in a zone, and each other \
                 zone has one. Add a zone, or make the anti-affinity a preferred one."
            }
            Self::Spread => {
                "The replicas cannot fit: no other zone keeps their spread. Add a zone, or loosen \
                 the spread constraint."
            }
        }
    }
}

/// One template's pod stands for all of its replicas, so each count is by zone.
pub(super) struct PinnedPods<'a> {
    index: PodIndex<'a>,
    by_pod: HashMap<(*const Object<Pod>, Zone), isize>,
    by_workload: HashMap<(ObjectRef, Zone), isize>,
}

impl<'a> PinnedPods<'a> {
    pub fn new(model: &Model<'a>) -> Self {
        let consumers = model.consumers().iter();
        let mut pods: Vec<_> = consumers.map(|consumer| consumer.next_pod).collect();
        pods.sort_unstable_by_key(|pod| ptr::from_ref(*pod));
        pods.dedup_by_key(|pod| ptr::from_ref(*pod));
        let mut all = Self {
            index: PodIndex::new(pods.into_iter()),
            by_pod: HashMap::default(),
            by_workload: HashMap::default(),
        };
        for consumer in model.consumers() {
            all.add(consumer, &zones_of(consumer), 1);
        }
        all
    }

    pub fn add(&mut self, consumer: &Consumer<'a>, zones: &Zones, count: isize) {
        for zone in zones {
            *self
                .by_pod
                .entry((consumer.next_pod, zone.clone()))
                .or_default() += count;
            if let Some(workload) = consumer.workload() {
                *self
                    .by_workload
                    .entry((workload, zone.clone()))
                    .or_default() += count;
            }
        }
    }

    pub fn replicas(&self, consumer: &Consumer<'a>, zone: &Zone) -> usize {
        let count = consumer
            .workload()
            .and_then(|own| self.by_workload.get(&(own, zone.clone())));
        count.map_or(0, |count| count.unsigned_abs())
    }

    fn count(&self, pods: impl Iterator<Item = &'a Object<Pod>>, zone: &Zone) -> usize {
        let counts = pods.filter_map(|pod| self.by_pod.get(&(ptr::from_ref(pod), zone.clone())));
        counts.map(|count| count.unsigned_abs()).sum()
    }

    fn selected(
        &self,
        query: &PodQuery<'a>,
        selects: impl Fn(&Object<Pod>) -> bool,
        zone: &Zone,
    ) -> usize {
        let all = self.index.candidates(query);
        self.count(all.iter().copied().filter(|other| selects(other)), zone)
    }

    /// `served` are the zones where the pod can have a node.
    pub fn conflict(&self, pod: &'a Object<Pod>, zone: &Zone, served: &Zones) -> Option<Conflict> {
        let avoided_pods = pod.avoided_pods().iter();
        let mut own = avoided_pods.filter(|term| names::is_zone_key(&term.topology_key));
        let avoids = own.any(|term| {
            let selects = |other: &Object<Pod>| term.selects(pod, other, false);
            self.selected(&term.query(pod), selects, zone) > 0
        });
        let is_avoided = self.index.avoiders_of(pod).any(|others| {
            names::is_zone_key(&others.term.topology_key)
                && others.term.selects(others.pods[0], pod, false)
                && self.count(others.pods.iter().copied(), zone) > 0
        });
        let spread = pod.spread().iter();
        let mut spread = spread.filter(|own| names::is_zone_key(&own.topology_key));
        let is_skewed = spread.any(|own| {
            let is_counted = |other: &Object<Pod>| {
                other.namespace() == pod.namespace() && own.selects(pod, other)
            };
            let count = |zone: &Zone| self.selected(&own.query(pod), is_counted, zone);
            let least = served
                .iter()
                .map(count)
                .min()
                .filter(|_| served.len() >= own.min_domains);
            count(zone) + usize::from(is_counted(pod))
                > own.max_skew.saturating_add(least.unwrap_or(0))
        });
        (avoids || is_avoided)
            .then_some(Conflict::AntiAffinity)
            .or(is_skewed.then_some(Conflict::Spread))
    }
}

/// Where its disks are, or are being moved to. Between the rescues of two disks, that is two zones.
pub(super) fn zones_of(consumer: &Consumer<'_>) -> Zones {
    let zone_of = |volume: &Object<Volume>| match &volume.moving_to {
        Some(zone) => Some(Zone::clone(zone)),
        None => volume
            .topology
            .zones()
            .filter(|zones| zones.len() == 1)?
            .pop_first(),
    };
    let disks = consumer.required.disks();
    disks.filter_map(zone_of).collect()
}
