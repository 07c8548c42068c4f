use super::{Check, Context, Findings, Rule, Subject, remedy};
use crate::api::{Driver, Severity};
use crate::snapshot::{Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "DriverMissing",
    subject: Subject::Object(Kind::Class),
    severity: "error",
    symptom: "Claims wait for an external provisioner for good.",
    cause: "The class is the default or has claims, and the cluster has nodes but no EBS CSI \
            driver. In-tree classes need the driver too.",
    remedy: "Install the driver.",
    needs: &[Kind::Node, Kind::CsiNode, Kind::DaemonSet],
    check: Check::Class(check),
};

fn check(
    cx: &Context<'_>,
    class: &Object<Class>,
    driver: &'static Driver,
    findings: &mut Findings,
) {
    let snapshot = &cx.fleet.snapshot;
    if driver.daemon_set.is_none()
        || cx.fleet.installation(driver).registered > 0
        || snapshot.has_plugin(driver)
    {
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
    let role = if class.is_default() {
        "is the default"
    } else {
        "has claims"
    };
    findings.report(
        &class.meta,
        Severity::Error,
        format!(
            "Class {} {role}, but no node runs the driver {driver} and no DaemonSet would.",
            class.name()
        ),
        remedy::install(driver),
    );
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn default_class() -> Value {
        class("gp3").with(is_default())
    }

    #[test]
    fn the_default_class_needs_a_driver() {
        RULE.fires_in(&[node("n1", A), default_class()], "gp3", Error);
    }

    #[test]
    fn a_class_with_a_claim_needs_a_driver() {
        RULE.fires_in(
            &[node("n1", A), class("gp3"), new_claim("c", "gp3")],
            "gp3",
            Error,
        );
    }

    #[test]
    fn an_unused_class_needs_none() {
        RULE.is_quiet_in(&[node("n1", A), class("gp3")]);
    }

    #[test]
    fn a_daemon_set_shows_the_driver() {
        RULE.is_quiet_in(&[node("n1", A), default_class(), driver()]);
    }

    #[test]
    fn a_registration_shows_the_driver() {
        RULE.is_quiet_in(&[node("n1", A), default_class(), csi_node("n1", 25)]);
    }

    #[test]
    fn a_class_by_itself_is_not_judged() {
        RULE.is_skipped_in(&[default_class()]);
    }

    #[test]
    fn a_dump_whose_node_has_run_the_driver_is_not_judged() {
        let noted = json!({"csi.volume.kubernetes.io/nodeid": r#"{"ebs.csi.aws.com":"i-1"}"#});
        RULE.is_skipped_in(&[node("n1", A).with(annotations(noted)), default_class()]);
    }
}
