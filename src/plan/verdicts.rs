//! The verdict on each consumer of one cluster, and on alike ones once.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::settle::Cluster;
use crate::autoscaler::Persistence;
use crate::consumers::{BoundVolume, IndexedConsumer, SampleVolume};
use crate::scheduling::{Model, PlacementKey, PodFit, When};
use crate::snapshot::{NodeIndex, Resources, Shared};
use crate::verdict::{Doubt, Reason, verdict};

/// What is wrong for a consumer. The default is that nothing is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Trouble {
    /// For how long its next pod gets no node.
    pub blocked: Option<Persistence>,
    /// Nothing would replace the nodes that it has.
    pub is_at_risk: bool,
}

impl Trouble {
    /// The worse of the two in each respect.
    pub fn or(self, other: Self) -> Self {
        Self {
            blocked: self.blocked.max(other.blocked),
            is_at_risk: self.is_at_risk || other.is_at_risk,
        }
    }

    /// A group that is full holds up a pod that exists. One that does not can wait.
    pub fn lasts(self, has_pod: bool) -> bool {
        let least = if has_pod {
            Persistence::WhileFull
        } else {
            Persistence::Lasting
        };
        self.is_at_risk || self.blocked >= Some(least)
    }
}

/// What holds for all consumers with a like placement, size and zones, their own nodes aside.
pub(super) struct SharedVerdict<'a> {
    trouble: Trouble,
    /// Unless some node or group matches, a node of its own is no help either.
    has_match: bool,
    pub doubt: Option<Doubt<'a>>,
    /// Those of the first such consumer.
    pub disks: &'a [BoundVolume],
}

/// A disk whose consumer is in trouble.
pub(super) struct Troubled<'a> {
    pub consumer: &'a IndexedConsumer,
    pub disk: &'a BoundVolume,
    pub trouble: Trouble,
    pub shared: Rc<SharedVerdict<'a>>,
}

type VerdictKey<'a> = (
    PlacementKey,
    &'a Shared<Resources>,
    bool,
    Vec<*const SampleVolume>,
);

pub(super) struct Judge<'a, 'm> {
    cluster: Cluster<'a>,
    model: &'m Model<'a>,
    known: HashMap<VerdictKey<'a>, Rc<SharedVerdict<'a>>>,
}

impl<'a, 'm> Judge<'a, 'm> {
    pub fn new(cluster: Cluster<'a>, model: &'m Model<'a>) -> Self {
        Self {
            cluster,
            model,
            known: HashMap::default(),
        }
    }

    pub fn fit(&self, consumer: &'a IndexedConsumer, disks: &'a [BoundVolume]) -> PodFit<'a, 'm> {
        let required = consumer.requirements(disks);
        PodFit::with(self.model, &consumer.pod, required, When::Settled)
    }

    fn judge(
        &self,
        consumer: &'a IndexedConsumer,
        disks: &'a [BoundVolume],
        node: Option<NodeIndex>,
    ) -> SharedVerdict<'a> {
        let mut fit = self.fit(consumer, disks);
        fit.node = node;
        let next = verdict(&fit);
        fit.when = When::NodesReplaced;
        let later = match next.reason {
            Reason::ScaleUp(_) | Reason::NoMatch => next.clone(),
            _ => verdict(&fit),
        };
        // A yes that is in doubt is held for a no that is.
        let unsure = next.doubt.as_ref().map(|_| Persistence::WhileFull);
        let trouble = Trouble {
            blocked: next.blocked().or(unsure),
            is_at_risk: later.blocked().is_some(),
        };
        let has_match = !matches!(next.reason, Reason::NoMatch);
        let doubt = if trouble.is_at_risk {
            later.doubt
        } else {
            next.doubt
        };
        SharedVerdict {
            trouble,
            has_match,
            doubt,
            disks,
        }
    }

    fn trouble(
        &mut self,
        consumer: &'a IndexedConsumer,
        disks: &'a [BoundVolume],
    ) -> Option<(Trouble, Rc<SharedVerdict<'a>>)> {
        let samples = disks
            .iter()
            .map(|bound| Arc::as_ptr(&bound.sample))
            .collect();
        let placement = self.model.filter.classes.of_placement(&consumer.placement);
        let pod = &consumer.pod;
        let key = (placement, &pod.requests, pod.minds_other_pods(), samples);
        let shared = self.known.get(&key).cloned().unwrap_or_else(|| {
            let shared = Rc::new(self.judge(consumer, disks, None));
            self.known.insert(key, shared.clone());
            shared
        });
        let mut trouble = Some(shared.trouble).filter(|own| *own != Trouble::default())?;
        if let Some(name) = consumer.node.as_deref() {
            let nodes = &self.model.fleet.nodes;
            if let Some(index) = shared.has_match.then(|| nodes.index_of(name)).flatten() {
                trouble = self.judge(consumer, disks, Some(index)).trouble;
            }
            if !consumer.is_renewed && self.cluster.keeps(name) {
                trouble.blocked = None;
            }
        }
        (trouble != Trouble::default()).then_some((trouble, shared))
    }

    /// Of a consumer with several disks, those that are in trouble even by themselves, or else all.
    pub fn troubled(
        &mut self,
        all: impl Iterator<Item = &'a IndexedConsumer>,
    ) -> Vec<Troubled<'a>> {
        let mut found = Vec::new();
        for consumer in all {
            let Some((trouble, whole)) = self.trouble(consumer, &consumer.disks) else {
                continue;
            };
            let (disks, earlier) = (consumer.disks.iter(), found.len());
            let of = |disk: &'a BoundVolume, shared: Rc<SharedVerdict<'a>>| Troubled {
                consumer,
                disk,
                trouble,
                shared,
            };
            for disk in disks.clone().filter(|_| disks.len() > 1) {
                let alone = self.trouble(consumer, std::slice::from_ref(disk));
                found.extend(alone.map(|(_, shared)| of(disk, shared)));
            }
            if found.len() == earlier {
                found.extend(disks.map(|disk| of(disk, whole.clone())));
            }
        }
        found
    }
}
