use crate::api::Severity;
use crate::aws::Driver;
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject, advice};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "StartupTaintStuck",
    subject: Subject::Object(Kind::Node),
    severity: "error",
    symptom: "A node is Ready and billed, but takes no pod, and Karpenter neither replaces it nor \
              adds another.",
    cause: "The node still has the driver's startup taint after the grace period. Either the \
            driver never started there, or the taint was put back after the driver removed it.",
    remedy: "If the driver is registered, remove the taint. If not, find out why its pod does not \
             start.",
    needs: &[Kind::Node, Kind::CsiNode],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for (index, node) in cx.fleet.nodes.indexed() {
        let Some((driver, taint)) = node
            .taints
            .iter()
            .find_map(|taint| Driver::removing(&taint.key))
        else {
            continue;
        };
        if node.meta.deleting || !cx.is_old(&node.meta) {
            continue;
        }
        let (name, key) = (node.name(), taint.key);
        let (cause, remedy) = if node.noted_drivers.contains(&driver)
            || cx.fleet.is_registered(index, driver)
        {
            let untaint = ShellCommand::new("kubectl taint node")
                .arg(name)
                .arg(format!("{key}-"));
            (
                "The driver is registered there, so the taint was put back after the driver \
                 removed it",
                untaint.into(),
            )
        } else {
            let mut remedy = Remedy::new("The driver removes the taint once its pod runs.");
            if let Some(describe) = advice::on_driver_pod(cx, "kubectl describe pod", driver, name)
            {
                remedy = remedy.say("See why it does not").run(describe);
            }
            ("The driver never registered there", remedy)
        };
        let message = format!("Node {name} still has the startup taint {key}. {cause}.");
        findings.report(&node.meta, Severity::Error, message, remedy);
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn tainted() -> Value {
        node("n2", A).with(spec(json!({"taints": [ebs_taint()]})))
    }

    #[test]
    fn a_driver_that_never_registered_is_the_cause() {
        let message = RULE.fires(&[tainted()], "n2", Error).message;
        assert!(message.contains("never registered"), "{message}");
    }

    #[test]
    fn the_taint_is_to_be_removed_if_the_driver_is_there() {
        let violation = RULE.fires(&[tainted(), csi_node("n2", 25)], "n2", Error);
        assert_eq!(violation.remedy, format!("kubectl taint node n2 {TAINT}-"));
        assert_eq!(violation.commands, [violation.remedy]);
    }

    #[test]
    fn a_booting_node_gets_grace() {
        RULE.is_quiet(&[tainted().with(young())]);
    }
}
