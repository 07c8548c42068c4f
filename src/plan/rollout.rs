//! A new pod template for a StatefulSet, a Deployment or a CronJob.

use std::collections::BTreeMap;

use crate::api::ObjectRef;
use crate::consumers::{BoundVolume, ConsumerIndex, IndexedConsumer};
use crate::k8s::Toleration;
use crate::snapshot::{
    self, ClaimTemplate, CronJob, Deployment, Key, Kind, Meta, Mount, Object, Placement, Pod,
    PodTemplate, ReadError, Resources, Shared, StatefulSet, Workloads,
};
use crate::text::Str;

/// What a workload's template says of its pods' disks and nodes.
#[derive(PartialEq)]
struct Template {
    placement: Shared<Placement>,
    requests: Shared<Resources>,
    claims: Vec<Str>,
    /// The names of its claims from templates, up to the ordinal.
    claim_prefixes: Vec<String>,
    is_ignored: bool,
}

impl Template {
    fn new(meta: &Meta, template: &PodTemplate, claim_templates: &[ClaimTemplate]) -> Self {
        let pod = &template.pod;
        let prefix = |claim: &ClaimTemplate| format!("{}-{}-", claim.name, meta.key.name);
        Self {
            placement: pod.placement.clone(),
            requests: pod.requests.clone(),
            claims: pod
                .mounts
                .iter()
                .filter_map(Mount::claim)
                .cloned()
                .collect(),
            claim_prefixes: claim_templates.iter().map(prefix).collect(),
            is_ignored: meta.ignored,
        }
    }

    /// `None` for a workload without volumes, and for any other kind.
    fn read(kind: Kind, json: &[u8]) -> Result<Option<Self>, ReadError> {
        Ok(match kind {
            Kind::StatefulSet => {
                let (meta, set) = snapshot::read::<StatefulSet>(json)?;
                set.map(|set| Self::new(&meta, &set.template, &set.claim_templates))
            }
            Kind::Deployment => {
                let (meta, deployment) = snapshot::read::<Deployment>(json)?;
                deployment.map(|deployment| Self::new(&meta, &deployment.template, &[]))
            }
            Kind::CronJob => {
                let (meta, job) = snapshot::read::<CronJob>(json)?;
                job.map(|job| Self::new(&meta, &job.template, &[]))
            }
            _ => None,
        })
    }

    fn stored(kind: Kind, Key { namespace, name }: &Key, workloads: &Workloads) -> Option<Self> {
        if kind == Kind::StatefulSet {
            let set = workloads.stateful_sets.get(namespace, name)?;
            return Some(Self::new(&set.meta, &set.template, &set.claim_templates));
        }
        if kind == Kind::CronJob {
            let job = workloads.cron_jobs.get(namespace, name)?;
            return Some(Self::new(&job.meta, &job.template, &[]));
        }
        let deployment = workloads.deployments.get(namespace, name)?;
        Some(Self::new(&deployment.meta, &deployment.template, &[]))
    }

    fn ordinal_of(&self, claim: &str) -> Option<u32> {
        let mut claim_prefixes = self.claim_prefixes.iter();
        claim_prefixes.find_map(|prefix| claim.strip_prefix(prefix)?.parse().ok())
    }
}

pub struct Rollout {
    pub(super) workload: ObjectRef,
    old: Option<Template>,
    new: Template,
}

impl Rollout {
    /// `None` unless the update changes what the pods ask of their nodes, or which claims they
    /// have.
    pub fn of_update(
        kind: Kind,
        key: &Key,
        old: &[u8],
        new: &[u8],
    ) -> Result<Option<Self>, ReadError> {
        Self::new(kind, key, Template::read(kind, old)?, new)
    }

    /// The same for a manifest that is applied over what the cluster has.
    pub(super) fn of_manifest(
        kind: Kind,
        key: &Key,
        json: &[u8],
        workloads: &Workloads,
    ) -> Result<Option<Self>, ReadError> {
        Self::new(kind, key, Template::stored(kind, key, workloads), json)
    }

    fn new(
        kind: Kind,
        key: &Key,
        old: Option<Template>,
        json: &[u8],
    ) -> Result<Option<Self>, ReadError> {
        let new =
            Template::read(kind, json)?.filter(|new| Some(new) != old.as_ref() && !new.is_ignored);
        let workload = key.reference(kind.name());
        Ok(new.map(|new| Self { workload, old, new }))
    }

    /// What the successor of one of its pods will ask for. Admission may have added to the old
    /// template, and is taken to do so again.
    fn successor(&self, pod: &Placement) -> Shared<Placement> {
        let Some(old) = self.old.as_ref().map(|old| &*old.placement) else {
            return self.new.placement.clone();
        };
        let mut next = Placement::clone(&self.new.placement);
        let has_selector = old.selector.iter().all(|own| pod.selector.contains(own));
        let is_kept = |own| pod.tolerations.contains(own);
        let is_of_old_template = has_selector && old.tolerations.iter().all(is_kept);
        if is_of_old_template {
            let is_named = |key: &Str| {
                old.requirements()
                    .chain(self.new.placement.requirements())
                    .any(|wanted| wanted.key == *key)
            };
            let added = pod.selector.iter().filter(|wanted| !is_named(&wanted.key));
            next.selector.extend(added.cloned());
            let is_added = |own: &&Shared<Toleration>| !old.tolerations.contains(own);
            let added = pod.tolerations.iter().filter(is_added);
            next.tolerations.extend(added.cloned());
        }
        next.into()
    }

    /// The same for its requests, to which admission may have added a sidecar's.
    fn requests(&self, pod: &Pod) -> Shared<Resources> {
        let added = self
            .old
            .as_ref()
            .map(|old| pod.requests.minus(&old.requests));
        self.new.requests.plus(&added.unwrap_or_default()).into()
    }

    /// Makes one of its pods the pod that the new template gives.
    pub(super) fn renew(&self, pod: &mut Pod) {
        (pod.placement, pod.requests) = (self.successor(&pod.placement), self.requests(pod));
        let was_shared = |name: &Str| {
            self.old
                .as_ref()
                .is_some_and(|old| old.claims.contains(name))
        };
        let is_kept = |mount: &&Mount| {
            mount
                .claim()
                .is_none_or(|name| !was_shared(name) && !self.new.claims.contains(name))
        };
        let shared = self.new.claims.iter().cloned().map(Mount::Claim);
        let kept = pod.mounts.iter().filter(is_kept).cloned();
        pod.mounts = kept.chain(shared).collect();
    }

    fn mounts(&self, claim: &Key) -> bool {
        claim.namespace == self.workload.namespace
            && (self.new.claims.contains(&claim.name) || self.new.ordinal_of(&claim.name).is_some())
    }

    /// The consumers that have the claims of the new template now, and those that it will make.
    pub fn consumers(&self, consumers: &ConsumerIndex) -> (ConsumerIndex, ConsumerIndex) {
        let has_its_claim = |consumer: &&IndexedConsumer| {
            consumer.disks.iter().any(|bound| self.mounts(&bound.claim))
        };
        let had = consumers.all.iter().filter(has_its_claim);
        let had: Vec<IndexedConsumer> = had.cloned().collect();
        let disks = had.iter().flat_map(|own| {
            own.disks
                .iter()
                .map(move |bound| (&bound.claim, (bound, own)))
        });
        let disks: BTreeMap<&Key, _> = disks.filter(|(claim, _)| self.mounts(claim)).collect();
        // `None` holds the claims that all of its pods share.
        let mut by_ordinal: BTreeMap<Option<u32>, Vec<(&BoundVolume, &IndexedConsumer)>> =
            BTreeMap::new();
        for (claim, disk) in disks {
            by_ordinal
                .entry(self.new.ordinal_of(&claim.name))
                .or_default()
                .push(disk);
        }
        let shared = by_ordinal.get(&None).cloned().unwrap_or_default();
        let next = by_ordinal.into_iter().map(|(ordinal, mut disks)| {
            disks.extend(shared.iter().filter(|_| ordinal.is_some()));
            self.next_consumer(&disks)
        });
        let will_have = ConsumerIndex::sorted(next.collect(), consumers.loads.clone());
        (
            ConsumerIndex::sorted(had, consumers.loads.clone()),
            will_have,
        )
    }

    fn next_consumer(&self, disks: &[(&BoundVolume, &IndexedConsumer)]) -> IndexedConsumer {
        let mut holders = disks.iter().map(|(_, consumer)| consumer);
        let pod = holders.find(|consumer| {
            consumer.has_pod && consumer.workload.as_deref() == Some(&self.workload)
        });
        let mut next = pod
            .map_or_else(Pod::default, |own| own.pod.facts.clone())
            .successor(false);
        next.requests = self.requests(&next);
        IndexedConsumer {
            pod: Object::to_come(next).into(),
            is_renewed: true,
            workload: Some(self.workload.clone().into()),
            placement: pod.map_or_else(
                || self.new.placement.clone(),
                |pod| self.successor(&pod.placement),
            ),
            has_pod: pod.is_some(),
            node: pod.and_then(|pod| pod.node.clone()),
            disks: disks.iter().map(|(bound, _)| (*bound).clone()).collect(),
        }
    }

    /// Puts the consumers that each will make in place of its workload's own.
    pub(super) fn carry_out(rollouts: &[Self], mut consumers: ConsumerIndex) -> ConsumerIndex {
        for rollout in rollouts {
            let (_, will_have) = rollout.consumers(&consumers);
            let is_other = |consumer: &IndexedConsumer| {
                consumer.workload.as_deref() != Some(&rollout.workload)
            };
            consumers.all.retain(is_other);
            consumers.all.extend(will_have.all);
        }
        ConsumerIndex::sorted(consumers.all, consumers.loads)
    }
}
