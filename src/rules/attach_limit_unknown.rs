use super::{Check, Context, Findings, Rule, SLOTS, remedy};
use crate::api::{Severity, text};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "AttachLimitUnknown",
    object: "Node",
    severity: "warning",
    symptom: "The scheduler keeps adding pods with volumes to a node that cannot attach them.",
    cause: "The node runs EBS pods, but its CSINode has no count for the driver, so the scheduler assumes no \
        limit.",
    remedy: "Restart the driver's pod on the node, so that it registers again.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for (position, node) in cx.fleet.snapshot.nodes.iter().enumerate() {
        if cx.fleet.limit(position).is_some()
            || node.meta.deleting
            || node.is_foreign()
            || !cx.is_old(&node.meta)
        {
            continue;
        }
        let volumes = cx.model.slots().mounted(position);
        if volumes > 0 && !findings.skip_if(cx.doubt(Kind::CsiNode)) {
            findings.report(
                &node.meta,
                Severity::Warning,
                format!(
                    "Node {} uses {} but publishes no attach limit, so the scheduler assumes none.",
                    node.name(),
                    text::count(volumes, "EBS volume")
                ),
                format!(
                    "Restart the driver there, so that it registers again: kubectl delete {}",
                    remedy::driver_pod(cx, node.name())
                ),
            );
        }
    }
}
