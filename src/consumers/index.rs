//! Who uses which disk. It is a small copy, so that admission never waits for the workloads.

use std::sync::Arc;

use foldhash::HashMap;

use super::{CONSUMER_KINDS, Consumer, LastPods};
use crate::api::ObjectRef;
use crate::aws::Zones;
use crate::groups::Fleet;
use crate::scheduling::{Model, NodeLoads, PodRequirements, PodVolume};
use crate::snapshot::{
    Claim, Doubts, Inputs, Key, Kind, Object, Placement, Pod, Shared, Trust, Volume, Workloads,
};
use crate::text::Str;

/// In the order of their claims, so that every replica words its answer alike.
#[derive(Default)]
pub struct ConsumerIndex {
    pub all: Vec<IndexedConsumer>,
    /// What all pods take of each node.
    pub loads: Arc<NodeLoads>,
}

/// The consumers, and how far they can be trusted.
#[derive(Default)]
pub struct ConsumerCache {
    pub consumers: ConsumerIndex,
    /// Every replica remembers these, so that the status and admission agree.
    pub last_pods: Arc<LastPods>,
    /// Whether the API server has answered for every kind, even with a refusal.
    pub is_synced: bool,
    /// Why the consumers may be wrong, if so.
    pub blind_spot: Option<String>,
    /// Why a few may be missing, if so.
    pub omission: Option<String>,
}

impl ConsumerCache {
    pub fn new(fleet: &Fleet, workloads: &Workloads, last_pods: &LastPods) -> Self {
        const OF_JOBS: Inputs<'_> = Inputs::Kinds(&[Kind::CronJob, Kind::Job]);
        const USERS: Inputs<'_> = Inputs::Kinds(CONSUMER_KINDS);
        let doubt = |needed: Trust| {
            workloads
                .doubt(USERS, needed)
                .or_else(|| workloads.doubt(OF_JOBS, needed))
        };
        let blind_spot = workloads.doubt(USERS, Trust::Listed);
        let mut model = Model::new(fleet, workloads);
        model.last_pods = Some(last_pods);
        Self {
            consumers: if blind_spot.is_none() {
                ConsumerIndex::new(&model)
            } else {
                ConsumerIndex::default()
            },
            last_pods: LastPods::after(&model).into(),
            is_synced: doubt(Trust::Synced).is_none(),
            omission: doubt(Trust::Understood),
            blind_spot,
        }
    }
}

/// A consumer with the bound disks that outlive its pod.
#[derive(Clone)]
pub struct IndexedConsumer {
    pub workload: Option<Shared<ObjectRef>>,
    /// What its next pod will ask for.
    pub placement: Shared<Placement>,
    /// It stands for all next pods of its size, and has no volume of its own.
    pub pod: Arc<Object<Pod>>,
    /// It has a pod, with or without a node.
    pub has_pod: bool,
    pub node: Option<Shared<Str>>,
    /// A rollout replaces its pod.
    pub is_renewed: bool,
    pub disks: Box<[BoundVolume]>,
}

#[derive(Clone)]
pub struct BoundVolume {
    pub claim: Key,
    /// Shared, since thousands are looked up while a write waits.
    pub volume: Shared<Str>,
    pub is_ignored: bool,
    pub sample: Arc<SampleVolume>,
}

/// One claim and its volume, which stand for all that have the same driver and topology.
pub struct SampleVolume {
    claim: Object<Claim>,
    pub volume: Object<Volume>,
    pub zones: Zones,
}

impl IndexedConsumer {
    pub fn requirements<'a>(&'a self, disks: &'a [BoundVolume]) -> PodRequirements<'a> {
        let pod_volume = |bound: &'a BoundVolume| PodVolume::Bound {
            claim: &bound.sample.claim,
            volume: &bound.sample.volume,
        };
        PodRequirements {
            placement: &self.placement,
            volumes: disks.iter().map(pod_volume).collect(),
        }
    }
}

impl ConsumerIndex {
    pub fn new(model: &Model<'_>) -> Self {
        let (mut samples, mut pods) = (HashMap::default(), HashMap::default());
        let mut all = Vec::with_capacity(model.consumers().len());
        let consumers = model.consumers().iter();
        for consumer in consumers.filter(|consumer| comes_back(consumer)) {
            let mut disks = Vec::with_capacity(consumer.required.volumes.len());
            for pod_volume in &consumer.required.volumes {
                let &PodVolume::Bound { claim, volume } = pod_volume else {
                    continue;
                };
                let outlives_pod = !claim.is_ephemeral() && !claim.meta.deleting;
                let Some(disk) = volume.disk.as_ref().filter(|_| outlives_pod) else {
                    continue;
                };
                let sample = samples
                    .entry((disk.driver, &volume.topology, volume.meta.deleting))
                    .or_insert_with(|| {
                        Arc::new(SampleVolume {
                            claim: claim.clone(),
                            volume: volume.clone(),
                            zones: volume.topology.zones().unwrap_or_default(),
                        })
                    });
                disks.push(BoundVolume {
                    claim: claim.meta.key.clone(),
                    volume: claim.volume.clone(),
                    is_ignored: claim.meta.ignored
                        || volume.meta.ignored
                        || model.workloads.ignores(claim.namespace()),
                    sample: sample.clone(),
                });
            }
            if disks.is_empty() {
                continue;
            }
            let next = consumer.next_pod;
            let pod = pods.entry((&next.requests, next.minds_other_pods()));
            all.push(IndexedConsumer {
                workload: consumer.workload().map(Shared::new),
                placement: consumer.next_placement(model).clone(),
                pod: Arc::clone(
                    pod.or_insert_with(|| Object::to_come(next.successor(false)).into()),
                ),
                is_renewed: false,
                has_pod: consumer.pod.is_some(),
                node: consumer.pod.and_then(|pod| pod.node.clone()),
                disks: disks.into(),
            });
        }
        Self::sorted(all, model.node_loads().into())
    }

    /// A consumer that holds this volume. Most are found by their first claim.
    pub fn holder_of(&self, wanted: &BoundVolume) -> Option<(&IndexedConsumer, &BoundVolume)> {
        let is_before = |own: &IndexedConsumer| {
            own.disks
                .first()
                .is_none_or(|bound| bound.claim < wanted.claim)
        };
        let (before, rest) = self.all.split_at(self.all.partition_point(is_before));
        let candidates = rest.iter().take(1).chain(before.iter().rev()).chain(rest);
        candidates
            .flat_map(|consumer| consumer.disks.iter().map(move |bound| (consumer, bound)))
            .find(|(_, bound)| bound.volume == wanted.volume)
    }

    pub fn sorted(mut all: Vec<IndexedConsumer>, loads: Arc<NodeLoads>) -> Self {
        fn order(consumer: &IndexedConsumer) -> impl Ord {
            let claim = consumer.disks.first().map(|bound| &bound.claim);
            let workload = consumer.workload.as_deref();
            (claim, workload, consumer.node.as_deref())
        }
        all.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        Self { all, loads }
    }
}

/// A DaemonSet's pod goes with its node.
fn comes_back(consumer: &Consumer<'_>) -> bool {
    !consumer.owner.ignored && !consumer.pod.is_some_and(|pod| pod.is_per_node)
}
