use crate::api::Severity;
use crate::aws::{Driver, drivers};
use crate::remedy::Remedy;
use crate::rules::{Check, Context, Findings, Rule, Subject, advice};
use crate::snapshot::{Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "DriverMissing",
    subject: Subject::Object(Kind::Class),
    severity: "error",
    symptom: "Claims wait for an external provisioner for good.",
    cause: "The class is the default or has claims, and the cluster has nodes but no EBS CSI \
            driver. In-tree classes need the driver too. Auto Mode has a driver of its own, which \
            serves no other class.",
    remedy: "Install the driver with its IAM role, or use a class of the driver that the nodes \
             have.",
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
    let mut groups = cx.fleet.groups.iter();
    let is_in_some_group = groups.any(|group| group.built_in_driver == Some(driver));
    if (driver.daemon_set.is_none() && !driver.is_built_in())
        || cx.fleet.installation(driver).registered > 0
        || snapshot.has_plugin(driver)
        || is_in_some_group
    {
        return;
    }
    let used = cx.is_used(class);
    if (!class.is_default() && used == Some(false))
        || findings.skip_if(if driver.is_built_in() {
            cx.fleet.unknown_groups([])
        } else {
            cx.doubt(Kind::DaemonSet)
        })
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
    let lack = if driver.is_built_in() {
        "the cluster has no Auto Mode pool"
    } else {
        "no DaemonSet would"
    };
    let message = format!(
        "Class {} {role}, but no node runs the driver {driver} and {lack}.",
        class.name()
    );
    findings.report(&class.meta, Severity::Error, message, mend(cx, driver));
}

fn mend(cx: &Context<'_>, driver: &Driver) -> Remedy {
    let (standard, auto) = (drivers::EBS, drivers::AUTO_MODE);
    if driver.is_built_in() {
        return Remedy::new(format!(
            "That driver is part of EKS Auto Mode. For other nodes, use a class with provisioner \
             {standard}."
        ));
    }
    let mut groups = cx.fleet.groups.iter();
    if groups.any(|group| group.built_in_driver.is_some()) {
        let words = format!(
            "Auto Mode nodes mount only volumes of {auto}, so give their pods a class with that \
             provisioner."
        );
        return Remedy::new(words)
            .say("For other nodes:")
            .then(advice::install(driver));
    }
    advice::install(driver)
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
