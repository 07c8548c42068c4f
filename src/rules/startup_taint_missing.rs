use super::{Check, Context, Findings, POOL, Rule};
use crate::api::{Severity, names};
use crate::capacity::{Coverage, NewNodes};
use crate::mutate::taint_advice;
use crate::snapshot::{Kind, Object, Pool};

pub const RULE: Rule = Rule {
    name: "StartupTaintMissing",
    object: POOL,
    severity: "warning",
    symptom: "Pods on a new node hang in ContainerCreating, and the node has more volumes than it can attach.",
    cause: "Pods land before the driver has published the node's attach limit, and until then the scheduler \
        assumes none. The rule is quiet where the webhook is known to give each new NodeClaim of the pool the taint.",
    remedy: "Let volumeguard give new NodeClaims the taint, which replaces no node; `status.mutations` says what \
        stands in the way. Adding the taint to the pool's template also works, but makes Karpenter replace the \
        pool's nodes.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(cx: &Context<'_>, pool: &Object<Pool>, findings: &mut Findings) {
    if pool.template.has_taint_key(names::STARTUP_TAINT) {
        return;
    }
    let (taint, nodes) =
        (cx.fleet.policy.node_pools.ebs_taint(), NewNodes::new(cx.fleet, pool, &pool.template));
    match nodes.coverage(Some(&taint)) {
        Coverage::Runs(_) if nodes.network_blocked_by(&taint).is_none() => {}
        Coverage::Unknown => return findings.skip(cx.doubt(Kind::DaemonSet).unwrap_or_default()),
        // Nothing would remove the taint, so its absence is no fault.
        Coverage::Runs(_) | Coverage::KeepsTaint(_) | Coverage::Lacking(_) => return,
    }
    let Some(advice) = taint_advice(pool, &taint, cx.fleet, cx.webhook, cx.now) else { return };
    findings.report(
        &pool.meta,
        Severity::Warning,
        format!(
            "Pool {} lacks the startup taint {}, so pods can overfill a new node. {}",
            pool.name(),
            taint.key,
            advice.cost
        ),
        advice.step,
    );
}
