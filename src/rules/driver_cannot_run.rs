use super::{Check, Context, Findings, POOL, Rule, remedy};
use crate::api::text::quote;
use crate::api::{Severity, names};
use crate::capacity::{Coverage, NewNodes};
use crate::snapshot::{Kind, Object, Pool};

pub const RULE: Rule = Rule {
    name: "DriverCannotRun",
    object: POOL,
    severity: "error if the pool carries the startup taint; warning if not, or on a first boot with `requireDriver: false`",
    symptom: "New nodes never take a pod, or pods on them cannot mount a volume.",
    cause: "No driver DaemonSet selects the pool's nodes and tolerates their taints; or the pool carries the \
        startup taint and the driver is too old to remove it, has removal switched off, or gets no network because \
        kube-proxy or the CNI does not tolerate the taint.",
    remedy: "Let the driver run there. If the pool is not meant for EBS, label it \
        `volumeguard.dev/ignore=true`.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(cx: &Context<'_>, pool: &Object<Pool>, findings: &mut Findings) {
    let taint = pool.template.startup_taints().iter().find(|taint| taint.key == names::STARTUP_TAINT);
    let nodes = NewNodes::new(cx.fleet, pool, &pool.template);
    let (reason, remedy) = match nodes.coverage(taint) {
        Coverage::Unknown => return findings.skip(cx.doubt(Kind::DaemonSet).unwrap_or_default()),
        Coverage::KeepsTaint(reason) if taint.is_some() => (
            reason,
            "Upgrade the EBS driver to 1.45 or later, with its chart's default settings for taint removal."
                .to_owned(),
        ),
        Coverage::Runs(_) | Coverage::KeepsTaint(_) => {
            let Some(reason) = taint.and_then(|taint| nodes.network_blocked_by(taint)) else { return };
            (
                reason,
                format!(
                    "Give that DaemonSet the toleration {{key: {}, operator: Exists}}.",
                    names::STARTUP_TAINT
                ),
            )
        }
        Coverage::Lacking(reason) if !cx.fleet.snapshot.has_driver() => (
            reason,
            format!(
                "Install the EBS CSI driver. On EKS, with your cluster's name: {}",
                remedy::INSTALL_DRIVER
            ),
        ),
        Coverage::Lacking(reason) => {
            let mend = "In the driver's chart or add-on, set node.tolerateAllTaints to true and let node.nodeSelector and \
                        node.affinity admit the pool (for Windows, set node.enableWindows).";
            let opt_out = format!(
                "kubectl label {} {} {}=true",
                pool.kind.resource(),
                quote(pool.name()),
                names::IGNORE
            );
            (
                reason,
                if taint.is_some() {
                    mend.to_owned()
                } else {
                    format!("{mend} If the pool needs no EBS: {opt_out}")
                },
            )
        }
    };
    // The policy has said that the driver is still to come. An Error would let denyErrors stop the first boot.
    let is_first_boot = !cx.fleet.policy.node_pools.require_driver
        && !cx.fleet.snapshot.has_driver()
        && cx.fleet.pool_size(pool).is_none_or(|size| size == 0);
    let (severity, effect) = match taint {
        Some(_) if is_first_boot => (Severity::Warning, "will take no pod until the driver is installed"),
        Some(_) => (Severity::Error, "keep the startup taint and take no pod"),
        None => (Severity::Warning, "cannot mount EBS volumes"),
    };
    findings.report(
        &pool.meta,
        severity,
        format!("Nodes of pool {} {effect}: {reason}.", pool.name()),
        remedy,
    );
}
