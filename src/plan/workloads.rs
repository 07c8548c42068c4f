//! Makes a scenario's changes to the workloads, and has their pods follow.

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::rollout::Rollout;
use super::scenario::Applied;
use super::{Deleted, Scenario};
use crate::api::ObjectRef;
use crate::groups::Fleet;
use crate::k8s::{Labels, Timestamp};
use crate::manifest;
use crate::scheduling::{Horizon, Model};
use crate::snapshot::{AnyTable, Key, Kind, Mount, Object, Pod, PodTemplate, TableSet, Workloads};
use crate::text::Str;

impl Scenario {
    pub(super) fn touches_workloads(&self) -> bool {
        let applied = self.applied.iter().map(|applied| applied.kind);
        let mut kinds = applied.chain(self.deleted.iter().map(|deleted| deleted.kind));
        self.has_rollouts
            || kinds.any(|kind| Workloads::KINDS.contains(&kind) || kind == Kind::DaemonSet)
    }

    /// `workloads` are those after the change.
    pub(super) fn note_rollouts(&mut self, rollouts: &[Rollout], workloads: &Workloads) {
        let doubts = rollouts
            .iter()
            .flat_map(|own| [own.unjudged(), own.missing_claim(workloads)]);
        self.unjudged.extend(doubts.flatten());
    }

    /// Adds to `rollouts`. `faults` gets what cannot be applied, and each name that matches
    /// nothing.
    pub(super) fn change_workloads(
        &self,
        before: &Fleet,
        workloads: &mut Workloads,
        rollouts: &mut Vec<Rollout>,
        faults: &mut Vec<String>,
    ) {
        let mut stateless: HashMap<&Str, Vec<PodTemplate>> = HashMap::default();
        for applied in &self.applied {
            let rollout =
                Rollout::of_manifest(applied.kind, &applied.key, &applied.json, workloads);
            rollouts.extend(rollout.ok().flatten());
            faults.extend(applied.store_in(workloads));
            stateless
                .entry(&applied.key.namespace)
                .or_default()
                .extend(without_volumes(applied));
        }
        let mut gone = HashSet::default();
        for deleted @ Deleted { kind, key, .. } in &self.deleted {
            let is_made_again =
                |pod: &Object<Pod>| *kind == Kind::Pod && pod.workload().kind != kind.name();
            if workloads.pods.at(key).is_some_and(is_made_again) {
                continue;
            }
            let Some(table) = workloads.table_mut(*kind) else {
                continue;
            };
            let is_a_controller =
                || *kind == Kind::Deployment && before.controllers.at(key).is_some();
            if !table.remove(key) && !is_a_controller() {
                faults.extend(deleted.fault().map(|fault| {
                    fault
                        + if has_template(*kind) {
                            ", or it has no volume"
                        } else {
                            ""
                        }
                }));
            }
            gone.insert(key.reference(kind.name()));
        }
        rollouts.retain(|rollout| !gone.contains(&rollout.workload));
        let by_workload = by_workload(rollouts);
        workloads.pods.retain_mut(|pod| {
            if pod.mounts.is_empty() {
                follow(
                    pod,
                    stateless.get(pod.namespace()).map_or(&[], Vec::as_slice),
                );
                return true;
            }
            let (workload, ordinal) = (
                pod.workload(),
                pod.name()
                    .rsplit('-')
                    .next()
                    .and_then(|own| own.parse().ok()),
            );
            let rollout = by_workload
                .get(&workload)
                .filter(|_| workload.kind == Kind::StatefulSet.name());
            !gone.contains(&workload)
                && !rollout
                    .zip(ordinal)
                    .is_some_and(|(own, ordinal)| own.removes(ordinal))
        });
    }
}

fn by_workload(rollouts: &[Rollout]) -> HashMap<&ObjectRef, &Rollout> {
    rollouts.iter().map(|own| (&own.workload, own)).collect()
}

fn without_volumes(applied: &Applied) -> Option<PodTemplate> {
    let mut spec: Value = [Kind::Deployment, Kind::StatefulSet]
        .contains(&applied.kind)
        .then(|| manifest::field(&applied.json, "spec"))??;
    let mut template = spec.get_mut("template")?.take();
    template.as_object_mut()?.insert(
        "metadata".to_owned(),
        json!({"labels": spec["selector"]["matchLabels"]}),
    );
    PodTemplate::read(template)
        .filter(|own| own.pod.mounts.is_empty() && own.pod.terms.labels != Labels::default())
}

/// A pod without volumes that loses its node will look for the one that its new template asks
/// for. The labels of each template are those that its workload selects.
fn follow(pod: &mut Object<Pod>, templates: &[PodTemplate]) {
    let selects = |own: &&PodTemplate| {
        own.pod
            .all_labels()
            .all(|(key, value)| pod.label(key) == Some(value))
    };
    if let Some(template) = templates.iter().find(selects).filter(|_| !pod.is_per_node) {
        pod.facts.placement = template.pod.placement.clone();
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
    after: &Fleet,
    now: Timestamp,
) -> HashSet<Key> {
    let has_left =
        |node: &str| before.nodes.named(node).is_some() && after.nodes.named(node).is_none();
    let (mut renewed, by_workload) = (HashSet::default(), by_workload(rollouts));
    workloads.pods.retain_mut(|pod| {
        let rollout = (!pod.mounts.is_empty() && !rollouts.is_empty())
            .then(|| by_workload.get(&pod.workload()))
            .flatten();
        if let Some(rollout) = rollout.filter(|own| own.replaces_pods()) {
            rollout.renew(&mut pod.facts);
            renewed.insert(pod.meta.key.clone());
        }
        true
    });
    let model = Model::new(after, workloads);
    let mut moving = pods_to_move(&model, &renewed, has_left);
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
    renewed: &HashSet<Key>,
    has_left: impl Fn(&str) -> bool,
) -> HashSet<Key> {
    let outgrows_its_node = |pod: &'a Object<Pod>| {
        let required = model.requirements(pod.namespace(), &pod.placement, &pod.mounts);
        model.node_of(pod).is_some_and(|index| {
            let is_resized = model.fleet.nodes[index].allocatable.is_none();
            !required.fits(
                model.fleet,
                model.fleet.node(index, Horizon::Lasting),
                Horizon::Lasting,
            ) || (is_resized && model.shortage(pod, index).is_some())
        })
    };
    let must_move = |&pod: &&'a Object<Pod>| {
        pod.node.as_ref().is_some_and(|node| {
            let is_touched = !model.fleet.keeps(node) || renewed.contains(&pod.meta.key);
            has_left(node) || (is_touched && !pod.mounts.is_empty() && outgrows_its_node(pod))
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
