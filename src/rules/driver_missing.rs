use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Severity, names};
use crate::snapshot::{Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "DriverMissing",
    object: "StorageClass",
    severity: "error",
    symptom: "Claims wait for an external provisioner for good.",
    cause: "The class is the default or has claims, and the cluster has nodes but no EBS CSI driver. In-tree \
        classes need the driver too.",
    remedy: "Install the driver.",
    needs: &[Kind::Node, Kind::CsiNode, Kind::DaemonSet],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    let snapshot = &cx.fleet.snapshot;
    if cx.fleet.registered > 0 || snapshot.has_driver() {
        return;
    }
    let used = cx.model.is_used(class);
    if (!class.is_default() && used == Some(false))
        || findings.skip_if(cx.doubt(Kind::DaemonSet))
        || snapshot.nodes.is_empty()
    {
        return;
    }
    if !class.is_default() && used.is_none() {
        findings.skip_if(cx.doubt(Kind::Claim).or_else(|| cx.doubt(Kind::Volume)));
        return;
    }
    let role = if class.is_default() { "is the default" } else { "has claims" };
    findings.report(
        &class.meta,
        Severity::Error,
        format!(
            "Class {} {role}, but no node runs the driver {} and no DaemonSet would.",
            class.name(),
            names::DRIVER
        ),
        format!("Install the EBS CSI driver. On EKS, with your cluster's name: {}", remedy::INSTALL_DRIVER),
    );
}
