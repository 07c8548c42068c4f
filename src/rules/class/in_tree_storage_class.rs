use crate::api::Severity;
use crate::aws::Driver;
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "InTreeStorageClass",
    subject: Subject::Object(Kind::Class),
    severity: "warning; info if it is unused and not the default",
    symptom: "Nodes are filled past their attach limit, or no node is added when they are full.",
    cause: "The class names `kubernetes.io/aws-ebs`. Its volumes work only through CSI migration, \
            older autoscalers do not count them, and they cannot be cloned.",
    remedy: "Re-create the class with `volumeguard migrate storageclass NAME`, and correct its \
             manifest with `volumeguard fix`.",
    needs: &[],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, _: &'static Driver, findings: &mut Findings) {
    if !class.is_in_tree() {
        return;
    }
    let is_idle = !class.is_default() && cx.is_used(class) == Some(false);
    let (severity, idle) = if is_idle {
        (Severity::Info, " Nothing uses it.")
    } else {
        (Severity::Warning, "")
    };
    findings.report(
        &class.meta,
        severity,
        format!(
            "Class {} names the in-tree provisioner {}, whose volumes older autoscalers do not \
             count.{idle}",
            class.name(),
            class.provisioner
        ),
        Remedy::new("Correct its manifest with `volumeguard fix`.")
            .say("Re-create the stored class, which touches no volume")
            .run(ShellCommand::migrate(class.name())),
    );
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    #[test]
    fn an_unused_class_is_only_noted() {
        RULE.fires(&[in_tree("gp2", json!({}))], "gp2", Info);
    }

    #[test]
    fn the_default_class_is_a_warning() {
        RULE.fires(
            &[in_tree("gp2", json!({})).with(is_default())],
            "gp2",
            Warning,
        );
    }

    #[test]
    fn a_class_with_a_claim_is_a_warning() {
        RULE.fires(
            &[in_tree("gp2", json!({})), new_claim("c", "gp2")],
            "gp2",
            Warning,
        );
    }

    #[test]
    fn another_clouds_in_tree_class_is_left_alone() {
        RULE.is_quiet(&[class("gce").with(json!({"provisioner": "kubernetes.io/gce-pd"}))]);
    }
}
