use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Severity, names};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "SelectedNodeGone",
    object: "PersistentVolumeClaim",
    severity: "error",
    symptom: "A pod with a new claim is Pending on every node, new ones too.",
    cause: "The scheduler tied the claim to a node, which was deleted before the volume was made.",
    remedy: "Remove the claim's `volume.kubernetes.io/selected-node` annotation.",
    needs: &[Kind::Class, Kind::Claim, Kind::Node],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for claim in cx.workloads.claims.iter().filter(|claim| !claim.meta.deleting) {
        let Some(node) = claim.unbound.as_ref().and_then(|wish| wish.selected_node.as_ref()) else {
            continue;
        };
        let is_ebs = cx.model.class_of(claim).is_some_and(|class| class.is_ebs());
        if is_ebs && cx.fleet.snapshot.nodes.named(node).is_none() && !findings.skip_if(cx.doubt(Kind::Node))
        {
            findings.report(
                &claim.meta,
                Severity::Error,
                format!("Claim {} is unbound and tied to node {node}, which is gone.", claim.meta.key),
                format!("kubectl annotate pvc {} {}-", remedy::target(&claim.meta.key), names::SELECTED_NODE),
            );
        }
    }
}
