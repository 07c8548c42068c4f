use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Operator, Requirement, Severity, names, text};
use crate::capacity::Need;
use crate::snapshot::{Kind, Object, Placement};

pub const RULE: Rule = Rule {
    name: "RollingUpdateSharesVolume",
    object: "Deployment",
    severity: "warning",
    symptom: "A rollout hangs: the new pod has a Multi-Attach error, and the old pod is never stopped.",
    cause: "The Deployment starts a new pod before it stops the old one, and both mount a claim that one \
        node can attach at a time.",
    remedy: "Use the Recreate strategy, or a StatefulSet.",
    needs: &[Kind::Class, Kind::Volume, Kind::Claim, Kind::Deployment],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let default_is_ebs = cx.fleet.default_class().is_some_and(|class| class.is_ebs());
    for deployment in
        cx.workloads.deployments.iter().filter(|deployment| deployment.surges && deployment.replicas > 0)
    {
        let demand = cx.model.demand(deployment.namespace(), &deployment.placement, &deployment.mounts);
        let is_ebs = |need: &&Need| {
            need.is_ebs()
                || (default_is_ebs && matches!(need, Need::Unbound { claim, .. } if claim.class.is_none()))
        };
        let claims = demand.needs.iter().filter(is_ebs).filter_map(Need::claim).filter(|claim| {
            claim.modes.is_single_pod()
                || (claim.modes.is_single_node() && !stays_on_one_node(&deployment.placement))
        });
        let claims: Vec<_> = claims.map(Object::name).collect();
        if claims.is_empty() {
            continue;
        }
        let patch = serde_json::json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
        findings.report(
            &deployment.meta,
            Severity::Warning,
            format!(
                "Deployment {} starts a new pod before it stops the old one, and both need claim {}. On another node the \
                 new pod hangs on Multi-Attach.",
                deployment.meta.key,
                text::list(claims)
            ),
            format!(
                "Use the Recreate strategy, here and in its manifest: {}",
                remedy::merge_patch(&format!("deployment {}", remedy::target(&deployment.meta.key)), &patch)
            ),
        );
    }
}

fn stays_on_one_node(placement: &Placement) -> bool {
    let names_one =
        |r: &Requirement| r.key == names::HOSTNAME && r.operator == Operator::In && r.values.len() == 1;
    placement.pinned.is_some()
        || placement.selector.iter().any(names_one)
        || matches!(placement.affinity.as_deref(), Some([term]) if term.labels.iter().any(names_one))
}
