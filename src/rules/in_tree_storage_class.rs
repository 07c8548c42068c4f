use super::{Check, Context, Findings, Rule};
use crate::api::text::quote;
use crate::api::{Severity, names};
use crate::snapshot::{Class, Object};

pub const RULE: Rule = Rule {
    name: "InTreeStorageClass",
    object: "StorageClass",
    severity: "warning; info if it is unused and not the default",
    symptom: "Nodes are filled past their attach limit, or no node is added when they are full.",
    cause: "The class names `kubernetes.io/aws-ebs`. Its volumes work only through CSI migration, older \
        autoscalers do not count them, and they cannot be cloned.",
    remedy: "Re-create the class with `volumeguard migrate storageclass NAME`, and correct its manifest with \
        `volumeguard fix`.",
    needs: &[],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    if !class.is_in_tree() {
        return;
    }
    let is_idle = !class.is_default() && cx.model.is_used(class) == Some(false);
    let (severity, idle) =
        if is_idle { (Severity::Info, " Nothing uses it.") } else { (Severity::Warning, "") };
    findings.report(
        &class.meta,
        severity,
        format!(
            "Class {} names the in-tree provisioner {}, whose volumes older autoscalers do not count.{idle}",
            class.name(),
            names::IN_TREE
        ),
        format!(
            "Correct its manifest with `volumeguard fix`. Re-create the stored class, which touches no volume: \
             volumeguard migrate storageclass {}",
            quote(class.name())
        ),
    );
}
