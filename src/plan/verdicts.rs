//! The verdict on each consumer of one cluster, and on alike ones once.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::autoscaler::{NoScaleUp, Persistence};
use crate::consumers::{BoundVolume, IndexedConsumer, SampleVolume};
use crate::groups::{NodeGroup, Scaler};
use crate::scheduling::{Model, PlacementKey, PodFit, When};
use crate::snapshot::{NodeIndex, Object, Resources, Shared};
use crate::text::Str;
use crate::verdict::{Doubt, Reason, verdict};

/// What is wrong for a consumer. The default is that nothing is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Trouble {
    /// For how long its next pod gets no node.
    pub blocked: Option<Persistence>,
    /// Nothing would replace the nodes that it has.
    pub is_at_risk: bool,
    /// Its groups would, but each has been told to launch no more.
    pub is_held_up: bool,
}

impl Trouble {
    /// The worse of the two in each respect.
    pub fn or(self, other: Self) -> Self {
        Self {
            blocked: self.blocked.max(other.blocked),
            is_at_risk: self.is_at_risk || other.is_at_risk,
            is_held_up: self.is_held_up || other.is_held_up,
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

    pub fn strands(self) -> bool {
        self.is_at_risk || self.blocked.is_some()
    }
}

/// What holds for all consumers with a like placement, size and zones, their own nodes aside.
pub(super) struct SharedVerdict<'a> {
    trouble: Trouble,
    /// Unless some node or group matches, a node of its own is no help either.
    has_match: bool,
    /// A group without limits launches a node for each of them.
    has_no_limit: bool,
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

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub troubled: Vec<Troubled<'a>>,
    /// The consumers whose pod must find a node, and by itself may.
    pub moving: Vec<&'a IndexedConsumer>,
    /// Whether one of those does depends on the others.
    pub may_compete: bool,
}

type VerdictKey<'a> = (
    PlacementKey,
    &'a Shared<Resources>,
    bool,
    Vec<*const SampleVolume>,
);

pub(super) struct Judge<'a, 'm> {
    model: &'m Model<'a>,
    /// The nodes that go or are replaced.
    lost: HashSet<Shared<Str>>,
    known: HashMap<VerdictKey<'a>, Rc<SharedVerdict<'a>>>,
}

impl<'a, 'm> Judge<'a, 'm> {
    pub fn new(model: &'m Model<'a>) -> Self {
        let planned = &model.fleet.planned;
        let lost = planned
            .departed_nodes
            .iter()
            .map(Object::name)
            .chain(&planned.replaced_nodes);
        Self {
            model,
            lost: lost.cloned().map(Shared::new).collect(),
            known: HashMap::default(),
        }
    }

    pub fn fit(&self, consumer: &'a IndexedConsumer, disks: &'a [BoundVolume]) -> PodFit<'a, 'm> {
        let required = BoundVolume::requirements(&consumer.placement, disks);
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
        let is_at_risk = later.blocked().is_some();
        let doubt = match next.reason {
            _ if is_at_risk => later.doubt,
            Reason::MayScaleUp(group) if group.added_nodes == 0 => {
                fit.launch_of(group).map(|launch| {
                    Doubt::Unjudged(format!("A node of {} would fit {launch}.", group.name))
                })
            }
            Reason::Fits(_) => next.doubt.as_ref().map(|_| {
                Doubt::Unjudged(
                    "Its spread or affinity may keep it off the nodes that exist.".to_owned(),
                )
            }),
            _ => next.doubt.clone(),
        };
        let is_held_up =
            !is_at_risk && !matches!(next.reason, Reason::ScaleUp(_)) && held_up(&fit).is_some();
        SharedVerdict {
            // A yes that is in doubt is held for a no that is.
            trouble: Trouble {
                blocked: next
                    .blocked()
                    .or(doubt.as_ref().map(|_| Persistence::WhileFull)),
                is_at_risk,
                is_held_up,
            },
            has_match: !matches!(next.reason, Reason::NoMatch),
            has_no_limit: match next.reason {
                Reason::ScaleUp(group) => {
                    group.scaler == Scaler::Karpenter && group.limits.is_empty()
                }
                _ => false,
            },
            doubt,
            disks,
        }
    }

    fn is_displaced(&self, consumer: &IndexedConsumer) -> bool {
        let loses_node = consumer
            .node
            .as_ref()
            .is_some_and(|node| self.lost.contains(node));
        consumer.has_pod && (consumer.is_renewed || loses_node)
    }

    fn trouble(
        &mut self,
        consumer: &'a IndexedConsumer,
        disks: &'a [BoundVolume],
    ) -> (Trouble, Rc<SharedVerdict<'a>>) {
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
        let mut trouble = shared.trouble;
        if trouble == Trouble::default() {
            return (trouble, shared);
        }
        let (fleet, node) = (self.model.fleet, consumer.node.as_deref());
        if let Some(index) = node
            .filter(|_| shared.has_match)
            .and_then(|name| fleet.nodes.index_of(name))
        {
            trouble = self.judge(consumer, disks, Some(index)).trouble;
        }
        // Room and other pods are judged for all displaced pods together.
        let is_of_room = !trouble.is_at_risk
            && (matches!(shared.doubt, Some(Doubt::Unjudged(_)))
                || (trouble.blocked == Some(Persistence::WhileFull)
                    && node.is_some_and(|own| fleet.planned.reduced_nodes.contains(own))));
        if if self.is_displaced(consumer) {
            is_of_room
        } else {
            node.is_some_and(|own| fleet.nodes.named(own).is_some())
        } {
            trouble.blocked = None;
        }
        (trouble, shared)
    }

    /// Of a consumer with several disks, those are troubled that are even by themselves, or else
    /// all.
    pub fn survey(&mut self, all: impl Iterator<Item = &'a IndexedConsumer>) -> Survey<'a> {
        let mut survey = Survey::default();
        for consumer in all {
            let (trouble, whole) = self.trouble(consumer, &consumer.disks);
            if self.is_displaced(consumer)
                && (!trouble.strands() || whole.doubt.as_ref().is_some_and(Doubt::is_of_chance))
            {
                survey.moving.push(consumer);
                survey.may_compete |= !whole.has_no_limit || consumer.terms.neighbours.is_some();
            }
            if trouble == Trouble::default() {
                continue;
            }
            let (disks, found) = (consumer.disks.iter(), &mut survey.troubled);
            let earlier = found.len();
            let of = |disk: &'a BoundVolume, shared: Rc<SharedVerdict<'a>>| Troubled {
                consumer,
                disk,
                trouble,
                shared,
            };
            for disk in disks.clone().filter(|_| disks.len() > 1) {
                let (alone, shared) = self.trouble(consumer, std::slice::from_ref(disk));
                found.extend((alone != Trouble::default()).then(|| of(disk, shared)));
            }
            if found.len() == earlier {
                found.extend(disks.map(|disk| of(disk, whole.clone())));
            }
        }
        survey
    }
}

/// The first of the pod's groups and why it launches no node, if each is over a limit, suspended
/// or without its Karpenter. A node that goes makes room in a group that is only full.
pub(super) fn held_up<'a>(fit: &PodFit<'a, '_>) -> Option<(&'a NodeGroup, NoScaleUp)> {
    let reason = |group: &'a NodeGroup| {
        let over = group.limits.iter().find(|limit| limit.used > limit.amount);
        let is_suspended = |stalled: &NoScaleUp| *stalled == NoScaleUp::LaunchSuspended;
        let is_down =
            |refusal: &&NoScaleUp| group.is_pool() && matches!(refusal, NoScaleUp::Down(_));
        let reason = (over.cloned().map(NoScaleUp::Limit))
            .or_else(|| group.stalled.clone().filter(is_suspended))
            .or_else(|| fit.launch_of(group)?.refusal().filter(is_down).cloned());
        Some((group, reason?))
    };
    let eligible = fit.model.eligible(&fit.required);
    let reasons: Option<Vec<_>> = eligible.serving().map(reason).collect();
    reasons?.into_iter().next()
}
