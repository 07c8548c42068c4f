use crate::api::{Severity, names};
use crate::aws::Driver;
use crate::groups::{Coverage, NewNodes};
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject, advice};
use crate::snapshot::{Kind, Object, Pool};

pub const RULE: Rule = Rule {
    name: "DriverCannotRun",
    subject: Subject::Pool,
    severity: "error if the pool carries the startup taint; warning if not, or on a first boot \
               with `requireDriver: false`",
    symptom: "New nodes never take a pod, or pods on them cannot mount a volume.",
    cause: "No driver DaemonSet selects the pool's nodes and tolerates their taints; or the pool \
            carries the startup taint and the driver is too old to remove it, has removal \
            switched off, or gets no network because kube-proxy or the CNI does not tolerate the \
            taint.",
    remedy: "Let the driver run there. If the pool is not meant for EBS, label it \
             `volumeguard.dev/ignore=true`.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(cx: &Context<'_>, pool: &Object<Pool>, driver: &'static Driver, findings: &mut Findings) {
    let Some(terms) = &driver.startup_taint else {
        return;
    };
    let mut startup_taints = pool.template.startup_taints().iter();
    let taint = startup_taints.find(|taint| taint.key == terms.key);
    let nodes = NewNodes::new(cx.fleet, pool, &pool.template);
    let is_installed = cx.fleet.plugins(driver).any(|(own, _)| !own.meta.deleting);
    let (reason, remedy) = match nodes.coverage(driver, taint) {
        Coverage::Unknown => return findings.skip(cx.doubt(Kind::DaemonSet).unwrap_or_default()),
        Coverage::KeepsTaint(reason) if taint.is_some() => {
            let (title, version) = (driver.title, terms.reliable_since.without_patch());
            let upgrade = format!(
                "Upgrade the {title} driver to {version} or later, with its chart's default \
                 settings for taint removal."
            );
            (reason, Remedy::new(upgrade))
        }
        Coverage::Runs(_) | Coverage::KeepsTaint(_) => {
            let Some(reason) = taint.and_then(|taint| nodes.deadlock(taint)) else {
                return;
            };
            let tolerate = format!(
                "Give that DaemonSet the toleration {{key: {}, operator: Exists}}.",
                terms.key
            );
            (reason, Remedy::new(tolerate))
        }
        Coverage::Lacking(reason) if !is_installed => (reason, advice::install(driver)),
        Coverage::Lacking(reason) if taint.is_some() => (reason, Remedy::new(ADMIT_POOL)),
        Coverage::Lacking(reason) => (reason, admit_or_ignore(pool, driver)),
    };
    // The policy has said that the driver is still to come. An Error would let denyErrors stop the
    // first boot.
    let is_first_boot = !cx.fleet.policy.node_pools.require_driver
        && !is_installed
        && cx.fleet.pool_size(pool).is_none_or(|size| size == 0);
    let (severity, effect) = match taint {
        Some(_) if is_first_boot => (
            Severity::Warning,
            "will take no pod until the driver is installed",
        ),
        Some(_) => (Severity::Error, "keep the startup taint and take no pod"),
        None => (
            Severity::Warning,
            &*format!("cannot mount {} volumes", driver.title),
        ),
    };
    let message = format!("Nodes of pool {} {effect}: {reason}.", pool.name());
    findings.report(&pool.meta, severity, message, remedy);
}

const ADMIT_POOL: &str = "In the driver's chart or add-on, set node.tolerateAllTaints to true and \
                          let node.nodeSelector and node.affinity admit the pool (for Windows, \
                          set node.enableWindows).";

fn admit_or_ignore(pool: &Object<Pool>, driver: &Driver) -> Remedy {
    let ignore = ShellCommand::new("kubectl label")
        .words(pool.kind.resource())
        .arg(pool.name())
        .arg(format!("{}=true", names::IGNORE));
    Remedy::new(ADMIT_POOL)
        .say(format!("If the pool needs no {}", driver.title))
        .run(ignore)
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn picky_driver() -> Value {
        driver().with(template(
            json!({"tolerations": [{"key": TAINT, "operator": "Exists"}]}),
        ))
    }

    fn gpu_pool() -> Value {
        pool("gpu").with(template(
            json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
        ))
    }

    fn waits_for_driver() -> Value {
        startup_taints(json!([ebs_taint()]))
    }

    #[test]
    fn a_pool_that_the_driver_does_not_tolerate_is_a_warning() {
        RULE.fires(&[picky_driver(), gpu_pool()], "gpu", Warning);
    }

    #[test]
    fn such_a_pool_with_the_startup_taint_is_an_error() {
        RULE.fires(
            &[picky_driver(), gpu_pool().with(waits_for_driver())],
            "gpu",
            Error,
        );
    }

    #[test]
    fn a_driver_too_old_to_remove_the_taint_is_an_error() {
        RULE.fires(&[driver_of("v1.18.0")], "general", Error);
    }

    #[test]
    fn a_missing_driver_is_an_error() {
        RULE.fires_in(
            &[node("n1", A), pool("new").with(waits_for_driver())],
            "new",
            Error,
        );
    }

    #[test]
    fn a_driver_that_is_still_to_come_is_a_warning() {
        let policy = policy(json!({"nodePools": {"requireDriver": false}}));
        let first_boot = [policy, node("n1", A), pool("new").with(waits_for_driver())];
        RULE.fires_in(&first_boot, "new", Warning);
    }

    #[test]
    fn a_driver_that_tolerates_everything_runs_on_a_tainted_pool() {
        RULE.is_quiet(&[gpu_pool()]);
    }

    #[test]
    fn the_affinity_of_the_drivers_own_chart_is_no_fault() {
        let terms = json!([{"matchExpressions": [
            requirement("eks.amazonaws.com/compute-type", "NotIn", &["fargate", "auto", "hybrid"]),
            requirement("node.kubernetes.io/instance-type", "NotIn", &["a1.medium"]),
        ]}]);
        RULE.is_quiet(&[driver().with(template(node_affinity(&terms)))]);
    }

    #[test]
    fn a_network_plugin_that_does_not_tolerate_the_taint_is_an_error() {
        let message = RULE
            .fires(&[daemon_set("aws-node")], "general", Error)
            .message;
        assert!(message.contains("DaemonSet default/aws-node"), "{message}");
    }

    #[test]
    fn such_a_plugin_is_no_fault_in_a_pool_without_the_taint() {
        RULE.is_quiet(&[daemon_set("aws-node"), pool("general")]);
    }
}
