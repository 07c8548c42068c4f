//! DaemonSets that ask for more, which every node then has less of for other pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::scenario::{Applied, Scenario};
use super::unjudged::{Scope, Unjudged};
use crate::answer::Answer;
use crate::consumers::{ConsumerIndex, IndexedConsumer};
use crate::groups::Fleet;
use crate::manifest;
use crate::scheduling::Horizon;
use crate::snapshot::{Kind, PodTemplate, Resources, Workloads};

impl Scenario {
    /// Adds what they ask for anew to the nodes' loads, and names the pods that a node like their
    /// own would no longer hold.
    pub(super) fn grow_daemon_sets(
        &mut self,
        fleet: &Fleet,
        workloads: &Workloads,
        index: &mut ConsumerIndex,
    ) {
        let all = self
            .applied
            .iter()
            .filter(|own| own.kind == Kind::DaemonSet);
        self.unjudged
            .extend(all.filter_map(|own| grow(own, fleet, workloads, index)));
    }
}

fn grow(
    applied: &Applied,
    fleet: &Fleet,
    workloads: &Workloads,
    index: &mut ConsumerIndex,
) -> Option<Unjudged> {
    let mut spec: Value = manifest::field(&applied.json, "spec")?;
    let new = PodTemplate::read(spec.get_mut("template")?.take())?.pod;
    let object = applied.key.reference(Kind::DaemonSet.name());
    let pods = workloads
        .pods
        .iter()
        .filter(|pod| pod.is_per_node && pod.workload() == object);
    let had = pods.fold(Resources::default(), |most, pod| {
        most.combine(&pod.requests, u64::max)
    });
    let more = Some(new.requests.minus(&had)).filter(|more| *more != Resources::default())?;
    let takes = |&node: &_| {
        fleet
            .node(node, Horizon::Lasting)
            .takes(&new.placement, Answer::Unknown)
            .is_ok()
    };
    let loads = Arc::make_mut(&mut index.loads);
    for node in fleet.nodes.indexes().filter(takes) {
        let load = loads.entry(fleet.nodes[node].name().clone()).or_default();
        (load.per_node, load.requests) = (load.per_node.plus(&more), load.requests.plus(&more));
    }
    let is_crowded_out = |own: &IndexedConsumer| {
        let node = fleet
            .nodes
            .index_of(own.node.as_deref()?)
            .filter(takes)
            .map(|node| &fleet.nodes[node])?;
        let room = node
            .allocatable
            .as_ref()?
            .minus(&loads[node.name()].per_node);
        own.pod
            .requests
            .exceeding(&room)
            .map(|_| own.workload_or_claim())
    };
    let crowded: BTreeSet<_> = index.all.iter().filter_map(is_crowded_out).collect();
    let reason = format!(
        "{object} asks for more, and leaves some pods too little room on nodes like \
         their own."
    );
    Some(Unjudged::new(reason, Scope::Workloads(crowded)))
}
