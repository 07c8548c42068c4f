//! What to do about a group that launches no node for a pod.

use crate::api::names;
use crate::capacity::{Launch, NodeGroup, PodFit, Refusal, Source};
use crate::k8s::Taint;
use crate::remedy::{self, Remedy, ShellCommand};
use crate::snapshot::PoolKind;
use crate::text;

/// The groups that refuse. One whose nodes are too small was seldom meant for the pod, and comes
/// last.
pub fn in_order<'l, 'a>(
    launches: &'l [(&'a NodeGroup, Launch<'a>)],
) -> Vec<(&'a NodeGroup, &'l Launch<'a>, &'l Refusal)> {
    let refusal = |(group, launch): &'l (&'a NodeGroup, Launch<'a>)| match launch {
        Launch::Refused(_, refusal) => Some((*group, launch, refusal)),
        _ => None,
    };
    let mut all: Vec<_> = launches.iter().filter_map(refusal).collect();
    all.sort_by_key(|(.., refusal)| matches!(refusal, Refusal::TooSmall(_)));
    all
}

/// For the first group that refuses, and for a node that is only cordoned.
pub fn remedy_for_pod<'a>(
    fit: &PodFit<'_, '_>,
    launches: &[(&'a NodeGroup, Launch<'a>)],
) -> Option<Remedy> {
    let of_group = in_order(launches)
        .first()
        .map(|(group, _, refusal)| lift(group, refusal));
    let uncordon = fit.cordoned_nodes().first().map(|index| {
        let node = fit.model.fleet.snapshot.nodes[index].name();
        Remedy::new(format!("If the maintenance of node {node} is over"))
            .run(ShellCommand::new("kubectl uncordon").arg(node))
    });
    of_group.into_iter().chain(uncordon).reduce(Remedy::then)
}

pub fn declare_startup_taints<'a>(taints: impl IntoIterator<Item = &'a Taint>) -> Remedy {
    let flags = taints
        .into_iter()
        .map(|taint| format!("--startup-taint={}", text::cite(&taint.key)));
    Remedy::new(format!(
        "Add {} to cluster-autoscaler's arguments. Before 1.29 the flag is --ignore-taint.",
        text::join(flags, " and ")
    ))
}

#[expect(clippy::too_many_lines, reason = "one arm for each refusal")]
fn lift(group: &NodeGroup, refusal: &Refusal) -> Remedy {
    let name = &group.name;
    let on_aws = |words: String, command: &'static str| match group.source {
        Source::Aws => Remedy::new(words).run(
            ShellCommand::new(command)
                .words("--auto-scaling-group-name")
                .arg(name),
        ),
        _ => Remedy::new(format!("{words}.")),
    };
    Remedy::new(match refusal {
        Refusal::Down(program) => {
            return Remedy::new("See why the autoscaler is down")
                .run(remedy::on_object("kubectl describe deployment", program));
        }
        Refusal::NotReady => {
            let kind = if group.labels.constrains(names::NODE_POOL) {
                PoolKind::NodePool
            } else {
                PoolKind::Provisioner
            };
            return Remedy::new(
                "See which of the pool's conditions fails; it is usually its node class",
            )
            .run(
                ShellCommand::new("kubectl describe")
                    .words(kind.resource())
                    .arg(name),
            );
        }
        Refusal::Backoff(_) => {
            return on_aws(
                format!(
                    "cluster-autoscaler will try again. See in the activity history of group \
                     {name} why the last launch failed"
                ),
                "aws autoscaling describe-scaling-activities --max-items 3",
            );
        }
        Refusal::LaunchSuspended => {
            return on_aws(
                "If the reason for suspending it has passed".to_owned(),
                "aws autoscaling resume-processes --scaling-processes Launch",
            );
        }
        Refusal::TemplateTaint(taint) => return declare_startup_taints([taint]),
        Refusal::Unscaled => format!(
            "Add a node to group {name} by hand, or have cluster-autoscaler discover the group."
        ),
        Refusal::TooSmall(resource) => format!(
            "Lower the pod's request for {}, or add a group with larger nodes in the volume's \
             zone.",
            text::cite(resource)
        ),
        Refusal::Limit(limit) => format!(
            "Raise {} in the limits of pool {name}, far enough for one more whole node.",
            text::cite(&limit.resource)
        ),
        Refusal::NoInstanceType | Refusal::Contradiction(_) => format!(
            "Widen the requirements of pool {name}, or the pod's node selector and affinity."
        ),
        Refusal::VolumeDeleting(volume) => format!(
            "A deletion cannot be taken back. To keep the data, set the reclaim policy of volume \
             {volume} to Retain now, and once it has gone, create it again for the same disk."
        ),
        Refusal::FirstTermOnly(object) => format!(
            "Upgrade Karpenter to 1.13 or later, or list the zones of {object} in one term."
        ),
        Refusal::SeemsToFit(node) => format!(
            "Mend what keeps the pod off node {node}, or cordon that node so that Karpenter \
             launches another."
        ),
        Refusal::AtGreatestSize(size) => {
            format!("Raise the maximum size of group {name} above {size}.")
        }
        Refusal::Unhealthy | Refusal::ClusterUnhealthy => {
            "Repair or remove the nodes that are not Ready.".to_owned()
        }
        Refusal::ClusterLimit(flag) => format!("Raise --{flag} in cluster-autoscaler's arguments."),
        Refusal::Expendable { cutoff, .. } => {
            format!("Give the workload a PriorityClass with a value of {cutoff} or more.")
        }
        Refusal::OtherZone => format!(
            "Add a single-zone group with the labels and taints of {name} in the volume's zone \
             (size zero will do)."
        ),
        Refusal::TemplateLacksLabels(keys) => format!(
            "Declare {} in the node-template tags or annotations of group {name}.",
            text::list(keys.iter().map(|key| text::cite(key)))
        ),
        Refusal::TemplateLacksResource(resource) => format!(
            "Tag group {name} {}{}, with the amount that one node has.",
            names::TEMPLATE_RESOURCE_TAG,
            text::cite(resource)
        ),
        Refusal::ModelNode { node, .. } => format!(
            "Make node {node} like the nodes that the group launches, or cordon it so that \
             cluster-autoscaler passes it over. A taint that passes by itself needs \
             --startup-taint or --status-taint. Or add a node to group {name} by hand."
        ),
    })
}
