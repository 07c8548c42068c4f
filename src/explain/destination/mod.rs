//! Where a claim's disk should go, so that its workload can run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::subject::imagine;
use crate::api::ObjectRef;
use crate::aws::{Zone, Zones};
use crate::capacity::{Demand, Fleet, Launch, Model, Need, NodeGroup, PodFit, Usage};
use crate::k8s::Timestamp;
use crate::remedy::Remedy;
use crate::rules::{self, Context, Verdict};
use crate::snapshot::{self, Key, Kind, Object, Pod, Volume, Workloads};
use crate::text::{self, Str};

mod replicas;
#[cfg(test)]
mod tests;

use replicas::Replicas;

pub struct Relocation<'a> {
    pub claim: &'a Key,
    /// Where the disk is.
    pub home: &'a Zone,
    /// It is judged even if the cluster has nothing there.
    pub asked: Option<&'a Zone>,
    /// The pod templates of the [`absent_workloads`].
    pub templates: BTreeMap<ObjectRef, Value>,
    /// The volume that the claim would have in a zone.
    pub volume_in: &'a dyn Fn(&Zone) -> Option<Object<Volume>>,
}

#[derive(Clone)]
pub struct Destination {
    pub zone: Zone,
    /// Whether a pod could start there.
    pub verdict: Verdict,
    pub reason: String,
    /// No node or group there fits the workload, whatever other pods do.
    pub is_ruled_out: bool,
    /// The pod's other claims whose disks would have to go there too.
    pub companions: Vec<Str>,
    /// How many of the workload's other replicas have their volumes there.
    pub replicas: usize,
    has_node: bool,
    /// What would let a pod start there.
    remedy: Option<Remedy>,
}

pub struct Choices {
    /// The pod or the workload, in words.
    pub user: String,
    pub home: Destination,
    /// The best first.
    pub others: Vec<Destination>,
    /// How to get a node to the disk, if that would do.
    pub without_moving: Option<Remedy>,
}

impl Choices {
    pub fn best(&self) -> Option<&Destination> {
        self.others
            .first()
            .filter(|best| best.verdict != Verdict::No)
    }

    /// Whether the pod may run at home, and no other zone has more of its volumes.
    pub fn should_stay(&self) -> bool {
        let has_more = |best: &Destination| best.companions.len() < self.home.companions.len();
        self.home.verdict != Verdict::No && !self.best().is_some_and(has_more)
    }
}

/// One for each workload that uses the claim. Its first pod by name speaks for the others.
fn usages_of<'m, 'a>(model: &'m Model<'a>, claim: &Key) -> Vec<&'m Usage<'a>> {
    let uses_it = |usage: &&Usage<'_>| {
        usage
            .demand
            .needs
            .iter()
            .filter_map(Need::claim)
            .any(|own| own.meta.key == *claim)
    };
    let mut usages: Vec<&Usage> = model.usages().iter().filter(uses_it).collect();
    usages.sort_by_key(|usage| (usage.workload(), &usage.owner.key));
    usages.dedup_by_key(|usage| usage.workload());
    usages
}

/// The workloads that would use the claim, and have no pod that does.
pub fn absent_workloads(fleet: &Fleet, workloads: &Workloads, claim: &Key) -> Vec<(Kind, Key)> {
    let model = Model::new(fleet, workloads);
    let absent = usages_of(&model, claim)
        .into_iter()
        .filter(|usage| usage.pod.is_none() && usage.kind != Kind::Claim);
    absent
        .map(|usage| (usage.kind, usage.owner.key.clone()))
        .collect()
}

/// The pod that comes next: one with the template's labels, requests, spread and affinity.
fn next_pod(usage: &Usage<'_>, template: Option<&Value>, now: Timestamp) -> Object<Pod> {
    let mut pod = imagine(usage, now);
    let whole = template.and_then(|template| {
        let metadata = json!({"labels": template["metadata"]["labels"]});
        let json = json!({"metadata": metadata, "spec": template["spec"]});
        snapshot::read::<Pod>(json.to_string().as_bytes()).ok()?.1
    });
    if let Some(mut whole) = whole.filter(|whole| whole.node.is_none()) {
        whole.mounts = pod.facts.mounts;
        pod.facts = whole;
    }
    pod
}

/// By their names, the volumes that would be replaced so that all are in one zone.
type Moved<'a> = BTreeMap<&'a Str, Object<Volume>>;

fn moved_to<'a>(zone: &Zone, demand: &Demand<'a>, relocation: &Relocation<'_>) -> Moved<'a> {
    let Some(there) = (relocation.volume_in)(zone) else {
        return Moved::new();
    };
    let is_elsewhere = |volume: &&Object<Volume>| match volume.topology.zones() {
        Some(zones) => !zones.contains(zone),
        None => volume.name() == there.name(),
    };
    let moved = |volume: &'a Object<Volume>| {
        let mut moved = volume.clone();
        moved.facts.topology = there.topology.clone();
        (volume.name(), moved)
    };
    demand
        .needs
        .iter()
        .filter_map(Need::bound_disk)
        .filter(is_elsewhere)
        .map(moved)
        .collect()
}

/// Where several workloads share the claim, the one that is worst off speaks for a zone.
pub fn destinations(
    fleet: &Fleet,
    workloads: &Workloads,
    relocation: &Relocation<'_>,
    now: Timestamp,
) -> Option<Choices> {
    let model = Model::new(fleet, workloads);
    let usages = usages_of(&model, relocation.claim);
    let worse = |one: Destination, other: Destination| {
        let badness = |each: &Destination| {
            (
                each.is_ruled_out,
                each.verdict == Verdict::No,
                each.verdict == Verdict::Unknown,
                each.companions.len(),
                !each.has_node,
                each.replicas,
            )
        };
        if badness(&other) > badness(&one) {
            other
        } else {
            one
        }
    };
    let mut others = usages
        .iter()
        .map(|usage| for_usage(&model, usage, relocation, now))
        .reduce(|all, more| {
            all.into_iter()
                .zip(more)
                .map(|(one, other)| worse(one, other))
                .collect()
        })?;
    let home = others.remove(
        others
            .iter()
            .position(|each| each.zone == *relocation.home)?,
    );
    others.sort_by_key(|each| {
        let (is_no, is_unknown) = (
            each.verdict == Verdict::No,
            each.verdict == Verdict::Unknown,
        );
        (
            is_no,
            each.companions.len(),
            is_unknown,
            !each.has_node,
            each.replicas,
        )
    });
    Some(Choices {
        user: text::list(usages.iter().map(|usage| usage.describe())),
        without_moving: home.remedy.clone().filter(|_| home.companions.is_empty()),
        home,
        others,
    })
}

/// One for each zone, in the order of their names.
fn for_usage<'a>(
    model: &Model<'a>,
    usage: &Usage<'a>,
    relocation: &Relocation<'_>,
    now: Timestamp,
) -> Vec<Destination> {
    let (fleet, workloads) = (model.fleet, model.workloads);
    let template = usage
        .workload()
        .and_then(|workload| relocation.templates.get(&workload));
    let imagined = next_pod(usage, template, now);
    let pod = usage.pod.unwrap_or(&imagined);

    let of_nodes = fleet
        .snapshot
        .nodes
        .iter()
        .filter_map(|node| node.zone.as_ref());
    let of_groups = fleet.groups.iter().flat_map(|group| &group.zones);
    let zones: Zones = of_groups
        .chain(of_nodes)
        .chain(relocation.asked)
        .chain([relocation.home])
        .cloned()
        .collect();
    let moves: Vec<(&Zone, Moved<'_>)> = zones
        .iter()
        .map(|zone| (zone, moved_to(zone, &usage.demand, relocation)))
        .collect();

    let cx = Context::new(fleet, workloads, now);
    let replicas = Replicas::of(model, usage, pod);
    moves
        .iter()
        .map(|(zone, moved)| judge(&cx, pod, relocation.claim, zone, moved, &replicas))
        .collect()
}

fn judge<'a>(
    cx: &Context<'a>,
    pod: &'a Object<Pod>,
    claim: &Key,
    zone: &Zone,
    moved: &'a Moved<'_>,
    replicas: &Replicas<'_>,
) -> Destination {
    let mut demand = cx
        .model
        .demand(pod.namespace(), &pod.placement, &pod.mounts);
    let mut companions = Vec::new();
    for need in &mut demand.needs {
        if let Need::Bound { claim: own, volume } = need
            && let Some(there) = moved.get(volume.name())
        {
            *volume = there;
            companions.extend((own.meta.key != *claim).then(|| own.name().clone()));
        }
    }
    let fit = PodFit::with_demand(&cx.model, pod, demand);
    let (nodes, launches) = (fitting_nodes(cx, &fit), fit.launches());
    let (mut verdict, mut reason) =
        by_hosts(&nodes, &launches).unwrap_or((Verdict::No, String::new()));
    let mut remedy = None;
    let doubt = cx.blind_spot().or_else(|| cx.reach_in_doubt(&fit.demand));
    if verdict == Verdict::No {
        let (causes, advice) = rules::obstacles(cx, &fit, &launches);
        let doubt = doubt
            .as_ref()
            .map(|doubt| format!(" {doubt}"))
            .unwrap_or_default();
        reason = format!("No node fits, and no known group will launch one.{causes}{doubt}");
        remedy = Some(advice);
    }
    if let Some(objection) = replicas.objection(zone) {
        (verdict, reason, remedy) = (Verdict::No, objection, None);
    }
    let unjudged = pod
        .unscheduled
        .as_ref()
        .and_then(|own| rules::unjudged(cx, &fit, own))
        .or_else(|| replicas.doubt(zone));
    if let Some(unjudged) = unjudged.filter(|_| verdict == Verdict::Yes) {
        (verdict, reason) = (Verdict::Unknown, format!("{reason} But {unjudged}."));
    }
    Destination {
        zone: zone.clone(),
        is_ruled_out: verdict == Verdict::No
            && doubt.is_none()
            && cx.model.reach(&fit.demand).is_empty(),
        replicas: replicas.count_in(zone),
        has_node: !nodes.is_empty(),
        verdict,
        reason,
        companions,
        remedy,
    }
}

/// The scheduler alone would also take a node that cannot mount the volume, and for a pod that
/// tolerates everything, a dead one.
fn fitting_nodes<'a>(cx: &Context<'a>, fit: &PodFit<'a, '_>) -> Vec<&'a Str> {
    let nodes = &cx.fleet.snapshot.nodes;
    let mut open = fit.open_nodes();
    if let Some(own) = cx.model.node_of(fit.pod) {
        open.set(own, true);
    }
    let fitting = open
        .and(&fit.lasting_nodes())
        .into_members()
        .map(|index| &nodes[index]);
    fitting
        .filter(|node| node.is_ready && !node.cordoned)
        .map(Object::name)
        .collect()
}

/// `None` if no node fits and none will come.
fn by_hosts(nodes: &[&Str], launches: &[(&NodeGroup, Launch<'_>)]) -> Option<(Verdict, String)> {
    if !nodes.is_empty() {
        return Some((Verdict::Yes, format!("It fits {}.", text::list(nodes))));
    }
    if let Some((group, _)) = launches
        .iter()
        .find(|(_, launch)| matches!(launch, Launch::Yes(_)))
    {
        return Some((
            Verdict::Yes,
            format!(
                "{} can launch a node for it, if EC2 has one to give.",
                group.name
            ),
        ));
    }
    let (group, launch) = launches
        .iter()
        .find(|(_, launch)| matches!(launch, Launch::Unknown(..)))?;
    Some((
        Verdict::Unknown,
        format!("{} may launch a node {launch}.", group.name),
    ))
}
