//! The pods that a change makes look for a node, all together.

use std::collections::BTreeSet;
use std::iter::repeat_n;

use crate::api::ObjectRef;
use crate::consumers::{ConsumerIndex, IndexedConsumer, OtherPods};
use crate::groups::Fleet;
use crate::snapshot::NodeIndex;
use crate::text::Str;
use crate::verdict::{Displaced, Rank, Shortfall};

pub(super) struct Moves<'t> {
    pub pods: Vec<Displaced<'t>>,
    /// The first pods are these consumers'.
    consumers: Vec<&'t IndexedConsumer>,
    /// And the next are new replicas of these workloads.
    workloads: Vec<&'t ObjectRef>,
}

impl<'t> Moves<'t> {
    /// `consumers` are those of `will_have` whose pods move.
    pub fn new(
        fleet: &Fleet,
        had: &'t ConsumerIndex,
        will_have: &'t ConsumerIndex,
        consumers: Vec<&'t IndexedConsumer>,
    ) -> Self {
        let of_consumer = |consumer: &&'t IndexedConsumer| {
            let kept = consumer.node.as_ref().filter(|node| fleet.keeps(node));
            let earlier = kept.and_then(|_| {
                consumer.disks.iter().find_map(|disk| {
                    had.holder_of(disk)
                        .filter(|(own, _)| own.node.as_ref() == kept)
                })
            });
            let needs = (&consumer.placement, &consumer.pod.requests);
            Displaced {
                disks: &consumer.disks,

                node: consumer.node.as_deref().and_then(|node| home(fleet, node)),
                predecessor: earlier.map(|(own, _)| own),
                ..Displaced::new(consumer.namespace(), &consumer.terms, needs, Rank::Bound)
            }
        };
        let mut pods: Vec<Displaced<'t>> = consumers.iter().map(of_consumer).collect();
        let mut workloads = Vec::new();
        for new in will_have
            .new_pods
            .iter()
            .flat_map(|new| repeat_n(new, new.count))
        {
            workloads.push(&new.workload);
            pods.push(Displaced::new(
                &new.workload.namespace,
                &new.pod.terms,
                (&new.pod.placement, &new.pod.requests),
                Rank::New,
            ));
        }
        pods.extend(without_volumes(fleet, &will_have.others));
        Self {
            pods,
            consumers,
            workloads,
        }
    }

    pub fn consumers(&self, shortfall: &Shortfall) -> impl Iterator<Item = &'t IndexedConsumer> {
        shortfall
            .pods
            .iter()
            .filter_map(|&pod| self.consumers.get(pod).copied())
    }

    pub fn workloads(&self, shortfall: &Shortfall) -> BTreeSet<&'t ObjectRef> {
        let of_pod = |pod: &usize| {
            self.workloads
                .get(pod.checked_sub(self.consumers.len())?)
                .copied()
        };
        shortfall.pods.iter().filter_map(of_pod).collect()
    }
}

/// A pod of a group that gets fewer nodes cannot count on its own.
fn home(fleet: &Fleet, node: &Str) -> Option<NodeIndex> {
    let is_kept = !fleet.planned.reduced_nodes.contains(node);
    fleet.nodes.index_of(node).filter(|_| is_kept)
}

/// Those that lose their nodes, and those that have none.
fn without_volumes<'t>(fleet: &Fleet, others: &'t OtherPods) -> Vec<Displaced<'t>> {
    let by_node = others.by_node.iter();
    let mut lost: Vec<_> = by_node
        .filter(|(node, _)| node.as_deref().is_none_or(|node| !fleet.keeps(node)))
        .collect();
    // Every replica has to give the same answer, whatever order its tables are in.
    lost.sort_by_key(|(node, _)| node.as_deref());
    let mut pods = Vec::new();
    for (node, entries) in lost {
        let (first, node) = (
            pods.len(),
            node.as_deref().and_then(|node| home(fleet, node)),
        );
        pods.extend(entries.iter().filter_map(|&entry| {
            let (namespace, terms) = &others.terms[entry.terms()];
            let (placement, requests) = others.needs(entry)?;
            Some(Displaced {
                node,
                ..Displaced::new(namespace, terms, (placement, requests), Rank::Other)
            })
        }));
        pods[first..]
            .sort_by_key(|pod| (pod.requests.milli_cpu, pod.requests.memory, pod.namespace));
    }
    pods
}
