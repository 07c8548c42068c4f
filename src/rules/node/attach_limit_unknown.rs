use crate::api::Severity;
use crate::remedy::Remedy;
use crate::rules::{Check, Context, Findings, Rule, SLOTS, Subject, advice};
use crate::snapshot::Kind;
use crate::text;

pub const RULE: Rule = Rule {
    name: "AttachLimitUnknown",
    subject: Subject::Object(Kind::Node),
    severity: "warning",
    symptom: "The scheduler keeps adding pods with volumes to a node that cannot attach them.",
    cause: "The node runs EBS pods, but its CSINode has no count for the driver, so the scheduler \
            assumes no limit.",
    remedy: "Restart the driver's pod on the node, so that it registers again.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for (index, driver, slots) in cx.slots().iter() {
        let node = &cx.fleet.nodes[index];
        if slots.mounted.is_empty()
            || cx.fleet.limit(index, driver).is_some()
            || node.meta.deleting
            || node.is_foreign()
            || node.built_in_driver().is_some()
            || !cx.is_old(&node.meta)
        {
            continue;
        }
        let Some(restart) = advice::on_driver_pod(cx, "kubectl delete pod", driver, node.name())
        else {
            continue;
        };
        if findings.skip_if(cx.doubt(Kind::CsiNode)) {
            return;
        }
        let volumes = text::count(slots.mounted.len(), &format!("{} volume", driver.title));
        findings.report(
            &node.meta,
            Severity::Warning,
            format!(
                "Node {} uses {volumes} but publishes no attach limit, so the scheduler assumes \
                 none.",
                node.name()
            ),
            Remedy::new("Restart the driver there, so that it registers again").run(restart),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn with_a_volume(node: Value) -> [Value; 4] {
        [
            node,
            volume("c", A),
            claim("c"),
            pod("p", &["c"]).with(on("n2")),
        ]
    }

    #[test]
    fn a_node_with_a_volume_and_no_limit_is_a_warning() {
        RULE.fires(&with_a_volume(node("n2", A)), "n2", Warning);
    }

    #[test]
    fn a_booting_node_gets_grace() {
        RULE.is_quiet(&with_a_volume(node("n2", A).with(young())));
    }

    #[test]
    fn a_node_without_volumes_needs_no_limit() {
        RULE.is_quiet(&[node("n2", A), pod("p", &[]).with(on("n2"))]);
    }
}
