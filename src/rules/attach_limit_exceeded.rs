use std::collections::BTreeMap;

use super::{Check, Context, Findings, Rule, SLOTS, remedy};
use crate::api::{Severity, text};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "AttachLimitExceeded",
    object: "Node",
    severity: "error",
    symptom: "Pods hang in ContainerCreating with `FailedAttachVolume`.",
    cause: "The node has more volumes than its limit, because pods landed before the limit was published. Or \
        attaches fail below the limit, because network interfaces or other disks share the slots.",
    remedy: "Move the surplus pods off the node. If the published limit is too high, reserve slots in the \
        driver.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    findings.skip_if(cx.doubt(Kind::CsiNode));
    let (nodes, slots) = (&cx.fleet.snapshot.nodes, cx.model.slots());
    let over = |position: usize| {
        cx.fleet.limit(position).map_or(0, |limit| slots.used(position).saturating_sub(limit))
    };
    let excess = (0..nodes.len()).map(|position| (position, over(position).max(slots.refused(position))));
    let excess: BTreeMap<_, _> = excess.filter(|(_, excess)| *excess > 0).collect();
    for (position, command) in remedy::free_slots(cx, &excess) {
        let (node, used) = (&nodes[position], slots.used(position));
        let limit =
            cx.fleet.limit(position).map_or("an unknown number of".to_owned(), |limit| limit.to_string());
        let (message, first) = if over(position) > 0 {
            (format!("Node {} needs {used} attachment slots and has {limit}.", node.name()), String::new())
        } else {
            let refused = slots.refused(position);
            (
                format!(
                    "On node {}, {} failed for want of a slot, with {used} of {limit} slots counted.",
                    node.name(),
                    text::count(refused, "attachment")
                ),
                format!("Raise node.reservedVolumeAttachments in the driver's chart by {refused}. "),
            )
        };
        findings.report(
            &node.meta,
            Severity::Error,
            message,
            format!("{first}Move the surplus off the node (a pod without an owner does not come back), and uncordon afterwards: {command}"),
        );
    }
}
