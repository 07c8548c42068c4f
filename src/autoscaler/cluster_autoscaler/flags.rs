//! What cluster-autoscaler's command line makes it do.

use crate::answer::Answer;
use crate::api::names;
use crate::autoscaler::{Check, NoScaleUp, all, doubt, refuse};
use crate::groups::Fleet;
use crate::k8s::Taint;
use crate::scheduling::PodFit;
use crate::snapshot::{Flags, Limit, Node, Object, Resources, ScalingGroup};

/// The taints that it takes off every template.
const OF_NODE_CONDITIONS: [&str; 13] = [
    names::TO_BE_DELETED_TAINT,
    "DeletionCandidateOfClusterAutoscaler",
    names::UNSCHEDULABLE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];
const DEFAULT_PRIORITY_CUTOFF: i64 = -10;

/// Whether its flags make it scale the group. `None` if they do not tell.
pub fn discovers(flags: &Flags, group: &ScalingGroup) -> Option<bool> {
    const DISCOVERY: &str = "node-group-auto-discovery";
    let has_tag = |wanted: &str| match wanted.split_once('=') {
        Some((key, value)) if !value.is_empty() => {
            group.tags.get(key).is_some_and(|own| own == value)
        }
        _ => group.tags.get(wanted.trim_end_matches('=')).is_some(),
    };
    let is_found = flags
        .all("nodes")
        .any(|spec| spec.splitn(3, ':').nth(2) == Some(&group.name))
        || flags
            .all(DISCOVERY)
            .filter_map(|spec| spec.strip_prefix("asg:tag="))
            .any(|tags| tags.split(',').all(has_tag));
    let is_told = ["nodes", DISCOVERY]
        .iter()
        .any(|name| flags.last(name).is_some())
        && !["nodes", DISCOVERY]
            .iter()
            .any(|name| flags.is_partly_unseen(name));
    (is_found || is_told).then_some(is_found)
}

/// What all of the cluster's autoscalers say, if they agree.
fn agreed(fleet: &Fleet, answer: impl Fn(&Flags) -> Answer) -> Answer {
    let answers = fleet.cluster_autoscalers().map(|(_, flags)| answer(flags));
    answers.reduce(Answer::agree).unwrap_or(Answer::Unknown)
}

pub(super) fn is_startup_taint(fleet: &Fleet, key: &str) -> Answer {
    if names::STARTUP_TAINT_PREFIXES
        .iter()
        .any(|prefix| key.starts_with(prefix))
    {
        return Answer::Yes;
    }
    agreed(fleet, |flags| {
        let is_named = names::STARTUP_TAINT_FLAGS
            .iter()
            .any(|name| flags.all(name).any(|own| own == key))
            || flags
                .all(names::STARTUP_TAINT_PREFIX_FLAG)
                .any(|prefix| key.starts_with(prefix));
        let is_unseen = names::STARTUP_TAINT_FLAGS
            .iter()
            .chain(&[names::STARTUP_TAINT_PREFIX_FLAG])
            .any(|name| flags.is_partly_unseen(name));
        if !is_named && is_unseen {
            Answer::Unknown
        } else {
            is_named.into()
        }
    })
}

/// Whether it takes the taint off its templates.
pub(super) fn overlooks(fleet: &Fleet, taint: &Taint) -> Answer {
    let key = taint.key.as_str();
    if OF_NODE_CONDITIONS.contains(&key) || key.starts_with(names::STATUS_TAINT_PREFIX) {
        return Answer::Yes;
    }
    let is_named = |flags: &Flags| flags.all(names::STATUS_TAINT_FLAG).any(|own| own == key);
    let is_of_status = agreed(fleet, |flags| is_named(flags).into());
    is_startup_taint(fleet, key).max(is_of_status)
}

/// The limits that its flags set for the whole cluster, each with its flag.
pub fn cluster_limits(fleet: &Fleet, flags: &Flags) -> Vec<(&'static str, Limit)> {
    let limit = |(flag, resource, unit): (&'static str, &str, u64)| {
        // The limits on resources are given as `least:most`.
        let most: u64 = flags
            .last(flag)?
            .rsplit(':')
            .next()?
            .parse()
            .ok()
            .filter(|&most| most > 0)?;
        let of_node = |node: &Object<Node>| match &node.allocatable {
            _ if resource == names::NODES => 1,
            offer => offer
                .as_ref()
                .map_or(0, |own| own.get(resource).div_ceil(unit)),
        };
        let used = fleet.nodes.iter().map(of_node).fold(0, u64::saturating_add);
        let [amount, used] = [most, used].map(|own| own.saturating_mul(unit));
        Some((
            flag,
            Limit {
                resource: resource.into(),
                amount,
                used,
            },
        ))
    };
    let all = [
        ("max-nodes-total", names::NODES, 1),
        ("cores-total", names::CPU, 1000),
        ("memory-total", names::MEMORY, 1 << 30),
    ];
    all.into_iter().filter_map(limit).collect()
}

/// The flags that hold for the whole cluster.
pub(super) fn allows(fit: &PodFit<'_, '_>, flags: &Flags) -> Check {
    let roomy_node = Resources::new(64_000, 512 << 30);
    let within = |(flag, limit): (&'static str, Limit)| {
        let left = limit.left();
        if left == 0 || left < fit.pod.requests.get(&limit.resource) {
            refuse(NoScaleUp::ClusterLimit(flag))
        } else if left < roomy_node.get(&limit.resource) {
            doubt(format!("--{flag} may leave too little for another node"))
        } else {
            Ok(())
        }
    };
    let cutoff = flags
        .last("expendable-pods-priority-cutoff")
        .and_then(|cutoff| cutoff.parse().ok())
        .unwrap_or(DEFAULT_PRIORITY_CUTOFF);
    let priority = match fit.pod.unscheduled.as_ref().and_then(|own| own.priority) {
        Some(priority) if priority < cutoff => refuse(NoScaleUp::Expendable { priority, cutoff }),
        _ => Ok(()),
    };
    let limits = cluster_limits(fit.fleet, flags).into_iter();
    all([priority].into_iter().chain(limits.map(within)))
}
