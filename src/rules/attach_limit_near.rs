use std::collections::BTreeMap;

use super::{Check, Context, Findings, Rule, SLOTS, remedy};
use crate::api::Severity;
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "AttachLimitNear",
    object: "Node",
    severity: "warning",
    symptom: "The next pod with a volume stays Pending although the node has cpu and memory to spare.",
    cause: "90% to 100% of the node's attachment slots are used, counting migrated and inline volumes. \
        Autoscalers see free cpu and may add no node.",
    remedy: "Move pods with volumes to other nodes, or use more and smaller nodes.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    findings.skip_if(cx.doubt(Kind::CsiNode));
    let (nodes, slots) = (&cx.fleet.snapshot.nodes, cx.model.slots());
    let excess = |position: usize| {
        let (used, limit) = (slots.used(position), cx.fleet.limit(position)?);
        let threshold = (limit - limit / 10).max(1);
        ((threshold..=limit).contains(&used) && slots.refused(position) == 0)
            .then(|| (position, used - threshold + 1))
    };
    let excess: BTreeMap<_, _> = (0..nodes.len()).filter_map(excess).collect();
    for (position, command) in remedy::free_slots(cx, &excess) {
        let (node, limit) = (&nodes[position], cx.fleet.limit(position).unwrap_or_default());
        findings.report(
            &node.meta,
            Severity::Warning,
            format!("Node {} uses {} of its {limit} attachment slots.", node.name(), slots.used(position)),
            format!(
                "Once another node in its zone has room, move a pod there (one without an owner does not come back), and uncordon afterwards: {command}"
            ),
        );
    }
}
