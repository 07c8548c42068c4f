//! Makes a scenario's changes to the workloads, and has their pods follow.

use foldhash::HashSet;

use super::rollout::Rollout;
use super::settle::Cluster;
use super::{Deleted, Scenario};
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::scheduling::{Horizon, Model};
use crate::snapshot::{AnyTable, Key, Kind, Mount, Object, Pod, TableSet, Workloads};

impl Scenario {
    pub(super) fn touches_workloads(&self) -> bool {
        let applied = self.applied.iter().map(|applied| applied.kind);
        let mut kinds = applied.chain(self.deleted.iter().map(|deleted| deleted.kind));
        kinds.any(|kind| Workloads::KINDS.contains(&kind))
    }

    /// `faults` gets what cannot be applied, and each name that matches nothing.
    pub(super) fn change_workloads(
        &self,
        before: &Fleet,
        workloads: &mut Workloads,
        faults: &mut Vec<String>,
    ) -> Vec<Rollout> {
        let mut rollouts = Vec::new();
        for applied in &self.applied {
            let rollout =
                Rollout::of_manifest(applied.kind, &applied.key, &applied.json, workloads);
            rollouts.extend(rollout.ok().flatten());
            faults.extend(applied.store_in(workloads));
        }
        for deleted @ Deleted { kind, key, .. } in &self.deleted {
            let is_made_again =
                |pod: &Object<Pod>| *kind == Kind::Pod && pod.workload().kind != kind.name();
            if workloads.pods.at(key).is_some_and(is_made_again) {
                continue;
            }
            let Some(table) = workloads.table_mut(*kind) else {
                continue;
            };
            let is_autoscaler =
                || *kind == Kind::Deployment && before.autoscalers.at(key).is_some();
            if !table.remove(key) && !is_autoscaler() {
                faults.extend(deleted.fault().map(|fault| {
                    fault
                        + if has_template(*kind) {
                            ", or it has no volume"
                        } else {
                            ""
                        }
                }));
            }
            let workload = key.reference(kind.name());
            workloads
                .pods
                .retain_mut(|pod| pod.mounts.is_empty() || pod.workload() != workload);
            rollouts.retain(|rollout| rollout.workload != workload);
        }
        rollouts
    }
}

fn has_template(kind: Kind) -> bool {
    [
        Kind::StatefulSet,
        Kind::Deployment,
        Kind::CronJob,
        Kind::Job,
    ]
    .contains(&kind)
}

/// Gives each pod its new template, and makes Pending those with a claim that must find another
/// node. Returns the latter.
pub(super) fn reschedule(
    workloads: &mut Workloads,
    rollouts: &[Rollout],
    before: &Fleet,
    after: Cluster<'_>,
    now: Timestamp,
) -> HashSet<Key> {
    let has_left =
        |node: &str| before.nodes.named(node).is_some() && after.fleet.nodes.named(node).is_none();
    let mut renewed = HashSet::default();
    workloads.pods.retain_mut(|pod| {
        let rollout = rollouts
            .iter()
            .find(|rollout| !pod.mounts.is_empty() && pod.workload() == rollout.workload);
        if let Some(rollout) = rollout {
            rollout.renew(&mut pod.facts);
            renewed.insert(pod.meta.key.clone());
        }
        true
    });
    let model = Model::new(after.fleet, workloads);
    let mut moving = pods_to_move(&model, after, &renewed, has_left);
    workloads.claims.retain_mut(|claim| {
        if let Some(unbound) = &mut claim.facts.unbound {
            unbound.selected_node.take_if(|node| has_left(node));
        }
        true
    });
    evict(workloads, &mut moving, now);
    release_disks(workloads, &moving, has_left);
    moving
}

fn pods_to_move<'a>(
    model: &Model<'a>,
    after: Cluster<'a>,
    renewed: &HashSet<Key>,
    has_left: impl Fn(&str) -> bool,
) -> HashSet<Key> {
    let failures_its_node = |pod: &'a Object<Pod>| {
        let required = model.requirements(pod.namespace(), &pod.placement, &pod.mounts);
        model.node_of(pod).is_some_and(|index| {
            let is_resized = after.fleet.nodes[index].allocatable.is_none();
            !required.fits(
                after.fleet,
                after.fleet.node(index, Horizon::Lasting),
                Horizon::Lasting,
            ) || (is_resized && model.shortage(pod, index).is_some())
        })
    };
    let must_move = |&pod: &&'a Object<Pod>| {
        pod.node.as_ref().is_some_and(|node| {
            let is_touched = !after.keeps(node) || renewed.contains(&pod.meta.key);
            has_left(node) || (is_touched && !pod.mounts.is_empty() && failures_its_node(pod))
        })
    };
    let pods = model.workloads.pods.iter();
    pods.filter(must_move)
        .map(|pod| pod.meta.key.clone())
        .collect()
}

/// Leaves in `moving` the pods that come back with a claim.
fn evict(workloads: &mut Workloads, moving: &mut HashSet<Key>, now: Timestamp) {
    workloads.pods.retain_mut(|pod| {
        if !moving.contains(&pod.meta.key) {
            return true;
        }
        for mount in &pod.mounts {
            if let Mount::Ephemeral(name) = mount {
                workloads.claims.remove(&Key {
                    namespace: pod.namespace().clone(),
                    name: name.clone(),
                });
            }
        }
        let comes_back = !pod.is_per_node && !pod.meta.deleting;
        pod.facts = pod.successor(true);
        pod.meta.renew(now);
        if !comes_back || pod.mounts.is_empty() {
            moving.remove(&pod.meta.key);
        }
        moving.contains(&pod.meta.key)
    });
}

fn release_disks(
    workloads: &mut Workloads,
    moving: &HashSet<Key>,
    has_left: impl Fn(&str) -> bool,
) {
    let Workloads {
        pods,
        claims,
        attachments,
        ..
    } = workloads;
    let mut released = HashSet::default();
    for pod in moving.iter().filter_map(|key| pods.at(key)) {
        let names = pod.mounts.iter().filter_map(Mount::claim);
        released.extend(names.filter_map(|name| Some(&claims.get(pod.namespace(), name)?.volume)));
    }
    attachments.retain_mut(|attachment| {
        !has_left(&attachment.node) && !released.contains(&attachment.volume)
    });
}
