use super::{Check, Context, Findings, POOL, Rule};
use crate::api::text::quote;
use crate::api::{Severity, names};
use crate::snapshot::{Object, Pool};

pub const RULE: Rule = Rule {
    name: "StartupTaintMisplaced",
    object: POOL,
    severity: "error",
    symptom: "Karpenter launches no node for pods, and says that they do not tolerate the taint.",
    cause: "The driver's taint is under `taints`. Karpenter expects pods to tolerate those, and expects only \
        `startupTaints` to go away.",
    remedy: "Move it to `startupTaints`.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(_: &Context<'_>, pool: &Object<Pool>, findings: &mut Findings) {
    if !pool.template.has_lasting_taint(names::STARTUP_TAINT) {
        return;
    }
    let path = pool.kind.template_path().join(".");
    findings.report(
        &pool.meta,
        Severity::Error,
        format!("Pool {} has {} under taints, so Karpenter launches nothing for a pod that does not tolerate it.", pool.name(), names::STARTUP_TAINT),
        format!(
            "Remove the taint from {path}.taints, and have it once in {path}.startupTaints. That replaces the pool's nodes: kubectl edit {} {}",
            pool.kind.resource(),
            quote(pool.name())
        ),
    );
}
