use super::{Check, Context, Findings, Rule, SLOTS};
use crate::api::Severity;
use crate::api::text::{self, quote};
use crate::capacity::{Horizon, Source, Usage};

pub const RULE: Rule = Rule {
    name: "PodBlockedByAttachLimit",
    object: "Pod",
    severity: "error",
    symptom: "A pod is Pending with `exceed max volume count`, and no node is added.",
    cause: "Every node that otherwise fits has no attachment slot left, and the autoscaler does not see \
        that.",
    remedy: "Add a node by hand. For a lasting cure, give Karpenter pools the startup taint, or upgrade \
        cluster-autoscaler.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let nodes = &cx.fleet.snapshot.nodes;
    for usage in cx.model.usages().iter().filter(|usage| usage.demand.has_ebs()) {
        let Some(pod) = usage.waiting_pod().filter(|pod| cx.is_old(&pod.meta)) else { continue };
        let fitting = (0..nodes.len())
            .filter(|&at| usage.demand.fits(cx.fleet, cx.fleet.node(at, Horizon::Now), Horizon::Now));
        // `None` at the first node that has room.
        let full: Option<Vec<_>> =
            fitting.map(|at| cx.model.slots().lack(&cx.model, &usage.demand, at).map(|_| at)).collect();
        let word = pod.awaiting_node().and_then(|unscheduled| unscheduled.message.as_deref());
        let message = match full.filter(|full| !full.is_empty()) {
            Some(mut full) => {
                full.sort_by_key(|&at| nodes[at].name());
                let use_of = |&at: &usize| {
                    format!(
                        "{} ({} of {})",
                        nodes[at].name(),
                        cx.model.slots().used(at),
                        cx.fleet.limit(at).unwrap_or_default()
                    )
                };
                format!(
                    "Pod {} is Pending, and every node that fits it is out of attachment slots: {}.",
                    pod.meta.key,
                    text::list(full.iter().map(use_of))
                )
            }
            None if word.is_some_and(|word| word.contains("exceed max volume count")) => {
                format!(
                    "Pod {} is Pending, and the scheduler says that nodes exceed max volume count.",
                    pod.meta.key
                )
            }
            None => continue,
        };
        findings.report(&pod.meta, Severity::Error, message, remedy(cx, usage));
    }
}

fn remedy<'a>(cx: &Context<'a>, usage: &Usage<'a>) -> String {
    let reach = cx.model.reach(&usage.demand);
    let Some((group, zones)) = reach.groups.iter().min_by_key(|(group, _)| group.is_unaimed()) else {
        return "Add a node that the pod fits, or move a pod with a volume off a full node.".to_owned();
    };
    let (name, size, zones) = (&group.name, group.size() + 1, text::list(zones));
    match group.source {
        Source::Karpenter => format!(
            "Pool {name} can launch a node in {zones}. See what holds it back, such as its limits: kubectl describe pod {}",
            super::remedy::target(&usage.owner.key)
        ),
        Source::Aws => format!(
            "Add a node in {zones}: aws autoscaling set-desired-capacity --auto-scaling-group-name {} --desired-capacity {size}",
            quote(name)
        ),
        _ => format!("Add a node in {zones}: raise the size of group {name} to {size}."),
    }
}
