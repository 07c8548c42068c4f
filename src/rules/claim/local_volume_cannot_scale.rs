use crate::api::{Severity, names};
use crate::autoscaler::ScaleUp;
use crate::consumers::Consumer;
use crate::remedy::Remedy;
use crate::rules::{Affected, Check, Context, Findings, Rule, Subject, remedy_for_pod};
use crate::scheduling::{Horizon, PodFit, PodVolume};
use crate::snapshot::{Claim, Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "LocalVolumeCannotScale",
    subject: Subject::Object(Kind::Claim),
    severity: "warning",
    symptom: "A pod is Pending with `didn't find available persistent volumes to bind`, and no \
              node is added.",
    cause: "Local volumes appear only after their node does. cluster-autoscaler adds no node until \
            a volume exists. Karpenter does add one, unless a node that exists would take the pod \
            if it had a volume.",
    remedy: "Add a node with local disks by hand, and keep spare ones, or use a provisioner that \
             makes local volumes on demand.",
    needs: &[
        Kind::Class,
        Kind::Node,
        Kind::Volume,
        Kind::Claim,
        Kind::Pod,
    ],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for consumer in cx.waiting_consumers() {
        for pod_volume in &consumer.required.volumes {
            let PodVolume::Unbound {
                claim,
                class: Some(class),
                offers,
            } = pod_volume
            else {
                continue;
            };
            if class.provisioner != names::NO_PROVISIONER {
                continue;
            }
            let has_offer = || {
                let anywhere = cx
                    .filter
                    .fitting(&consumer.required.only(|_| false), Horizon::Lasting);
                anywhere.overlaps(&cx.nodes_with_offer(offers))
            };
            if !offers.is_empty() && (has_offer() || findings.skip_if(cx.doubt(Kind::Node))) {
                continue;
            }
            report(cx, consumer, claim, class, findings);
        }
    }
}

fn report<'a>(
    cx: &Context<'a>,
    consumer: &Consumer<'a>,
    claim: &Object<Claim>,
    class: &Object<Class>,
    findings: &mut Findings,
) {
    let Some(pod) = consumer.pod else { return };
    let fit = PodFit::new(cx, pod);
    let launches = fit.launches();
    if launches
        .iter()
        .any(|(_, launch)| matches!(launch, ScaleUp::Yes(_)))
    {
        return;
    }
    let name = class.name();
    let (diagnosis, remedy) = match launches.first() {
        Some((pool, launch)) => (
            format!("Pool {} could launch a node {launch}.", pool.name),
            Remedy::new(format!(
                "Create a PersistentVolume of class {name} on a node that has a spare disk, and \
                 make sure that the pool's nodes have local disks."
            ))
            .then(remedy_for_pod(&fit).unwrap_or_default()),
        ),
        None => (
            "cluster-autoscaler adds no node for that, and no Karpenter pool fits the pod."
                .to_owned(),
            Remedy::new(format!(
                "Raise the minimum size of the group with local disks by one, so that a new node \
                 offers a PersistentVolume of class {name}; or create such a volume on a node \
                 that has a spare disk."
            )),
        ),
    };
    let message = format!(
        "Pod {} waits for a volume of class {name}, which has no provisioner and no free volume \
         that fits. {diagnosis}",
        consumer.owner.key
    );
    let affected = Affected::of(consumer, |own| own.is_for(claim));
    findings.report_affecting(&affected, &claim.meta, Severity::Warning, message, remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn local() -> Value {
        class("local").with(json!({"provisioner": "kubernetes.io/no-provisioner"}))
    }

    fn waiting(more: &[Value]) -> Vec<Value> {
        [&[local(), new_claim("c", "local"), pod("p", &["c"])], more].concat()
    }

    fn free_disk(size: &str, node: &str) -> Value {
        let free = json!({"csi": null, "claimRef": null, "storageClassName": "local"});
        volume("disk", A)
            .with(pinned_to("kubernetes.io/hostname", node))
            .with(spec(json!({"capacity": {"storage": size}})))
            .with(json!({"spec": free, "status": {"phase": "Available"}}))
    }

    #[test]
    fn a_pod_without_a_free_volume_is_a_warning() {
        RULE.fires(&waiting(&[]), "c", Warning);
    }

    #[test]
    fn karpenter_launches_a_node_for_it_unless_one_seems_to_fit() {
        let message = RULE.fires(&waiting(&[]), "c", Warning).message;
        assert!(
            message.ends_with("Karpenter believes that the pod fits node n1."),
            "{message}"
        );
        let elsewhere = pod("p", &["c"]).with(spec(json!({"nodeSelector": {ZONE: B}})));
        RULE.is_quiet(&waiting(&[elsewhere]));
    }

    #[test]
    fn a_volume_that_is_too_small_does_not_help() {
        RULE.fires(&waiting(&[free_disk("500Mi", "n1")]), "c", Warning);
    }

    #[test]
    fn a_volume_whose_node_is_gone_does_not_help() {
        RULE.fires(&waiting(&[free_disk("2Gi", "gone")]), "c", Warning);
    }

    #[test]
    fn a_free_volume_that_fits_serves_it() {
        RULE.is_quiet(&waiting(&[free_disk("2Gi", "n1")]));
    }

    #[test]
    fn a_claim_without_a_pod_waits_for_nothing() {
        RULE.is_quiet(&[local(), new_claim("c", "local")]);
    }
}
