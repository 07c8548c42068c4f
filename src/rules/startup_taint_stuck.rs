use super::{Check, Context, Findings, Rule, remedy};
use crate::api::text::quote;
use crate::api::{Severity, names};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "StartupTaintStuck",
    object: "Node",
    severity: "error",
    symptom: "A node is Ready and billed, but takes no pod, and Karpenter neither replaces it nor adds \
        another.",
    cause: "The node still has the driver's startup taint after the grace period. Either the driver never \
        started there, or the taint was put back after the driver removed it.",
    remedy: "If the driver is registered, remove the taint. If not, find out why its pod does not start.",
    needs: &[Kind::Node, Kind::CsiNode],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let taint = names::STARTUP_TAINT;
    for (position, node) in cx.fleet.snapshot.nodes.iter().enumerate() {
        if node.meta.deleting || !node.taints.iter().any(|own| own.key == taint) || !cx.is_old(&node.meta) {
            continue;
        }
        let name = node.name();
        let (cause, remedy) = if node.has_run_driver
            || cx.fleet.csi(position).is_some_and(|csi| csi.driver.is_some())
        {
            (
                "The driver is registered there, so the taint was put back after the driver removed it",
                format!("kubectl taint node {} {taint}-", quote(name)),
            )
        } else {
            (
                "The driver never registered there",
                format!(
                    "The driver removes the taint once its pod runs. See why it does not: kubectl describe {}",
                    remedy::driver_pod(cx, name)
                ),
            )
        };
        findings.report(
            &node.meta,
            Severity::Error,
            format!("Node {name} still has the startup taint {taint}. {cause}."),
            remedy,
        );
    }
}
