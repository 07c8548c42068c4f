use crate::api::{Severity, names};
use crate::k8s::{Operator, Requirement};
use crate::remedy::{self, Remedy};
use crate::rules::{Affected, Check, Context, Findings, Rule, Subject};
use crate::scheduling::PodVolume;
use crate::snapshot::{Kind, Placement};
use crate::text;

pub const RULE: Rule = Rule {
    name: "RollingUpdateSharesVolume",
    subject: Subject::Object(Kind::Deployment),
    severity: "warning",
    symptom: "A rollout hangs: the new pod has a Multi-Attach error, and the old pod is never \
              stopped.",
    cause: "The Deployment starts a new pod before it stops the last old one, and both mount a \
            claim that one node can attach at a time.",
    remedy: "Use the Recreate strategy, or a StatefulSet.",
    needs: &[Kind::Class, Kind::Volume, Kind::Claim, Kind::Deployment],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let default_makes_disks = cx
        .fleet
        .default_class()
        .is_some_and(|class| class.makes_disks());
    let deployments = cx.workloads.deployments.iter();
    for deployment in deployments.filter(|deployment| deployment.overlaps) {
        let required = cx.requirements(
            deployment.namespace(),
            &deployment.template.pod.placement,
            &deployment.template.pod.mounts,
        );
        let is_disk = |pod_volume: &&PodVolume| {
            pod_volume.is_disk()
                || (default_makes_disks
                    && matches!(pod_volume, PodVolume::Unbound { claim, .. } if claim.class.is_none()))
        };
        let may_move = !stays_on_one_node(&deployment.template.pod.placement);
        let claims = required.iter().filter(is_disk).filter_map(PodVolume::claim);
        let claims = claims
            .filter(|own| own.modes.is_single_pod() || (own.modes.is_single_node() && may_move));
        let affected = Affected {
            claims: claims.map(|claim| &claim.meta.key).collect(),
            workloads: [deployment.meta.reference(Kind::Deployment.name())].into(),
        };
        if affected.claims.is_empty() {
            continue;
        }
        let patch =
            serde_json::json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
        let patch_command = remedy::on_object("kubectl patch deployment", &deployment.meta.key);
        findings.report_affecting(
            &affected,
            &deployment.meta,
            Severity::Warning,
            format!(
                "Deployment {} starts a new pod before it stops the old one, and both need claim \
                 {}. On another node the new pod hangs on Multi-Attach.",
                deployment.meta.key,
                text::list(affected.claims.iter().map(|claim| &claim.name))
            ),
            Remedy::new("Use the Recreate strategy, here and in its manifest")
                .run(remedy::merging(patch_command, &patch)),
        );
    }
}

fn stays_on_one_node(placement: &Placement) -> bool {
    let names_one = |wanted: &Requirement| {
        wanted.key == names::HOSTNAME && wanted.operator == Operator::In && wanted.values.len() == 1
    };
    let affinity = placement.affinity.as_deref();
    placement.pinned.is_some()
        || placement.selector.iter().any(names_one)
        || matches!(affinity, Some([term]) if term.labels.iter().any(names_one))
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn web_with(patch: Value) -> [Value; 3] {
        [
            volume("c", A),
            claim("c"),
            deployment("web", &["c"]).with(patch),
        ]
    }

    fn surge(surge: &Value) -> Value {
        spec(json!({"strategy": {"rollingUpdate": {"maxSurge": surge}}}))
    }

    #[test]
    fn any_surge_is_a_warning() {
        RULE.fires(&web_with(surge(&json!("1%"))), "web", Warning);
    }

    #[test]
    fn no_surge_stops_the_old_pod_first() {
        for none in [json!(0), json!("0%")] {
            RULE.is_quiet(&web_with(surge(&none)));
        }
    }

    #[test]
    fn recreate_stops_the_old_pod_first() {
        RULE.is_quiet(&web_with(spec(json!({"strategy": {"type": "Recreate"}}))));
    }

    #[test]
    fn pods_on_one_node_can_share_a_volume() {
        let one_node = json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}});
        RULE.is_quiet(&web_with(template(one_node)));
    }

    #[test]
    fn a_read_write_many_claim_can_be_shared() {
        let shared = claim("c").with(spec(json!({"accessModes": ["ReadWriteMany"]})));
        RULE.is_quiet(&[volume("c", A), shared, deployment("web", &["c"])]);
    }

    #[test]
    fn another_drivers_volume_is_left_alone() {
        let efs = volume("c", A).with(spec(json!({"csi": {"driver": "efs.csi.aws.com"}})));
        RULE.is_quiet(&[efs, claim("c"), deployment("web", &["c"])]);
    }
}
