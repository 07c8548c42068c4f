use crate::api::Severity;
use crate::aws::Driver;
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Object, Pool};

pub const RULE: Rule = Rule {
    name: "StartupTaintMisplaced",
    subject: Subject::Pool,
    severity: "error",
    symptom: "Karpenter launches no node for pods, and says that they do not tolerate the taint.",
    cause: "The driver's taint is under `taints`. Karpenter expects pods to tolerate those, and \
            expects only `startupTaints` to go away.",
    remedy: "Move it to `startupTaints`.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(_: &Context<'_>, pool: &Object<Pool>, driver: &'static Driver, findings: &mut Findings) {
    let key = driver.startup_taint.as_ref().map(|taint| taint.key);
    let Some(key) = key.filter(|key| pool.template.has_lasting_taint(key)) else {
        return;
    };
    let message = format!(
        "Pool {} has {key} under taints, so Karpenter launches nothing for a pod that does not \
         tolerate it.",
        pool.name()
    );
    let path = pool.kind.template_path().join(".");
    let edit = ShellCommand::new("kubectl edit").words(pool.kind.resource());
    let remedy = Remedy::new(format!(
        "Remove the taint from {path}.taints, and have it once in {path}.startupTaints."
    ))
    .say("That replaces the pool's nodes")
    .run(edit.arg(pool.name()));
    findings.report(&pool.meta, Severity::Error, message, remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn tainted(taint: &Value) -> [Value; 1] {
        [pool("general").with(template(json!({"taints": [taint]})))]
    }

    #[test]
    fn the_drivers_taint_under_taints_is_an_error() {
        RULE.fires(&tainted(&ebs_taint()), "general", Error);
    }

    #[test]
    fn another_taint_belongs_there() {
        RULE.is_quiet(&tainted(&json!({"key": "gpu", "effect": "NoSchedule"})));
    }
}
