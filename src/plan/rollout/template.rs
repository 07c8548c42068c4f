//! The pod templates of the kinds of workload, in one form.

use std::ops::Range;

use crate::snapshot::Job;
use crate::snapshot::{
    self, ClaimTemplate, CronJob, Deployment, Key, Kind, Meta, Mount, Pod, PodTemplate, ReadError,
    StatefulSet, Workloads,
};
use crate::text::Str;

/// What a workload's template says of its pods' disks and nodes.
#[derive(Clone, Default)]
pub struct Template {
    pub pod: Pod,
    pub runtime_class: Str,
    /// The names of its claims from templates, without their ordinals, each with its class.
    pub(super) claim_templates: Vec<(Str, Option<Str>)>,
    /// The ordinals of its replicas, if it says how many it has.
    pub replicas: Option<Range<usize>>,
    pub(super) is_ignored: bool,
}

impl Template {
    pub fn of_pod(pod: &Pod, replicas: usize) -> Self {
        Self {
            pod: pod.successor(false),
            replicas: Some(0..replicas),
            ..Self::default()
        }
    }

    fn new(meta: &Meta, template: &PodTemplate, replicas: Option<usize>) -> Self {
        Self {
            pod: template.pod.facts.clone(),
            runtime_class: template.runtime_class.clone(),
            claim_templates: Vec::new(),
            replicas: replicas.map(|count| 0..count),
            is_ignored: meta.ignored,
        }
    }

    fn of_set(meta: &Meta, set: &StatefulSet) -> Self {
        let claim = |own: &ClaimTemplate| {
            (
                format!("{}-{}", own.name, meta.key.name).into(),
                own.request.class.clone(),
            )
        };
        Self {
            claim_templates: set.claim_templates.iter().map(claim).collect(),
            replicas: set
                .replicas
                .map(|count| set.first_ordinal..set.first_ordinal.saturating_add(count)),
            ..Self::new(meta, &set.template, None)
        }
    }

    /// `None` for a workload without volumes, and for any other kind.
    pub(super) fn read(kind: Kind, json: &[u8]) -> Result<Option<Self>, ReadError> {
        Ok(match kind {
            Kind::StatefulSet => {
                let (meta, set) = snapshot::read::<StatefulSet>(json)?;
                set.map(|set| Self::of_set(&meta, &set))
            }
            Kind::Deployment => {
                let (meta, deployment) = snapshot::read::<Deployment>(json)?;
                deployment.map(|own| Self::new(&meta, &own.template, own.replicas))
            }
            Kind::CronJob => {
                let (meta, job) = snapshot::read::<CronJob>(json)?;
                job.map(|job| Self::new(&meta, &job.template, Some(0)))
            }
            Kind::Job => {
                let (meta, job) = snapshot::read::<Job>(json)?;
                job.map(|job| Self::new(&meta, &job.template, Some(1)))
            }
            _ => None,
        })
    }

    pub fn stored(kind: Kind, key: &Key, workloads: &Workloads) -> Option<Self> {
        match kind {
            Kind::StatefulSet => workloads
                .stateful_sets
                .at(key)
                .map(|set| Self::of_set(&set.meta, set)),
            Kind::CronJob => workloads
                .cron_jobs
                .at(key)
                .map(|job| Self::new(&job.meta, &job.template, Some(0))),
            Kind::Job => workloads
                .jobs
                .at(key)
                .map(|job| Self::new(&job.meta, &job.template, Some(1))),
            _ => workloads
                .deployments
                .at(key)
                .map(|own| Self::new(&own.meta, &own.template, own.replicas)),
        }
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = &Str> {
        self.pod.mounts.iter().filter_map(Mount::claim)
    }

    /// All that bears on where its pods can run.
    pub(super) fn asks(&self) -> impl PartialEq {
        let Pod {
            placement,
            requests,
            terms,
            mounts,
            ..
        } = &self.pod;
        (
            placement,
            requests,
            &terms.neighbours,
            mounts,
            &self.claim_templates,
            self.unread(),
        )
    }

    /// Each field that is not judged, with whether it is set.
    pub(super) fn unread(&self) -> [(&'static str, Option<Str>); 4] {
        let own = self.pod.unscheduled.as_deref().cloned().unwrap_or_default();
        [
            ("schedulerName", own.other_scheduler),
            (
                "runtimeClassName",
                Some(self.runtime_class.clone()).filter(|name| !name.is_empty()),
            ),
            ("resourceClaims", own.has_resource_claims.then(Str::default)),
            ("schedulingGates", own.gated.then(Str::default)),
        ]
    }
}
