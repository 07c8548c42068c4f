use super::{Check, Context, Findings, POOL, Rule};
use crate::api::{Severity, names};
use crate::capacity::Coverage;
use crate::mutate::taint_advice;
use crate::snapshot::{Kind, Object, Pool};

pub const RULE: Rule = Rule {
    name: "StartupTaintMissing",
    object: POOL,
    severity: "warning",
    symptom: "Pods on a new node hang in ContainerCreating, and the node has more volumes than it can attach.",
    cause: "Pods land before the driver has published the node's attach limit, and until then the scheduler \
        assumes none.",
    remedy: "Add the startup taint. That changes the pool's hash, so Karpenter replaces its nodes within its \
        disruption budgets. Annotate the pool to allow it, or wait for the pool's next template change.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(cx: &Context<'_>, pool: &Object<Pool>, findings: &mut Findings) {
    if pool.has_startup_taint(names::STARTUP_TAINT) || pool.has_lasting_taint(names::STARTUP_TAINT) {
        return;
    }
    let taint = cx.fleet.policy.node_pools.ebs_taint();
    match cx.fleet.coverage(pool, Some(&taint)) {
        Coverage::Runs => {}
        Coverage::Unknown => return findings.skip(cx.doubt(Kind::DaemonSet).unwrap_or_default()),
        // Nothing would remove the taint, so its absence is no fault.
        Coverage::KeepsTaint(_) | Coverage::Lacking(_) => return,
    }
    let (cost, step) = taint_advice(pool, &taint, cx.fleet);
    findings.report(
        &pool.meta,
        Severity::Warning,
        format!(
            "Pool {} lacks the startup taint {}, so pods can overfill a new node. {cost}",
            pool.name(),
            taint.key
        ),
        step,
    );
}
