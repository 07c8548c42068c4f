use std::cell::LazyCell;

use crate::api::{Severity, names};
use crate::remedy;
use crate::rules::{Check, Context, Findings, Rule, Subject, Users};
use crate::snapshot::{Claim, Kind, Object};
use crate::text::{self, Str};

pub const RULE: Rule = Rule {
    name: "SelectedNodeGone",
    subject: Subject::Object(Kind::Claim),
    severity: "error, once the node has been gone for the grace period",
    symptom: "A pod with a new claim is Pending on every node, new ones too.",
    cause: "The scheduler tied the claim to a node, which was deleted before the volume was made.",
    remedy: "Remove the claim's `volume.kubernetes.io/selected-node` annotation.",
    needs: &[Kind::Class, Kind::Claim, Kind::Node],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let users = LazyCell::new(|| Users::new(&cx.model));
    let claims = cx.workloads.claims.iter();
    for claim in claims.filter(|claim| !claim.meta.deleting) {
        let Some(node) = claim
            .unbound
            .as_ref()
            .and_then(|unbound| unbound.selected_node.as_ref())
        else {
            continue;
        };
        let is_disk = cx.class_of(claim).is_some_and(|class| class.makes_disks());
        if is_disk
            && cx.fleet.nodes.named(node).is_none()
            && is_overdue(cx, &users, claim, node)
            && !findings.skip_if(cx.doubt(Kind::Node))
        {
            let (key, node) = (&claim.meta.key, text::cite(node));
            let message = format!("Claim {key} is unbound and tied to node {node}, which is gone.");
            let annotate = remedy::on_object("kubectl annotate pvc", key);
            let remedy = annotate.arg(format!("{}-", names::SELECTED_NODE)).into();
            let affected = users.of_claim(key);
            findings.report_affecting(&affected, &claim.meta, Severity::Error, message, remedy);
        }
    }
}

/// The provisioner usually releases such a claim within moments. One audit cannot know when the
/// node went, and goes by how long the claim and its pods have waited.
fn is_overdue(cx: &Context<'_>, users: &Users<'_, '_>, claim: &Object<Claim>, node: &Str) -> bool {
    match cx.gone_since.get(node) {
        Some(since) => cx.has_outlasted_grace(*since),
        None => {
            cx.is_old(&claim.meta)
                && users
                    .pods_of(&claim.meta.key)
                    .iter()
                    .all(|pod| cx.is_old(&pod.meta))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn tied_to(node: &str) -> Value {
        annotations(json!({"volume.kubernetes.io/selected-node": node}))
    }

    #[test]
    fn a_claim_tied_to_a_deleted_node_is_an_error() {
        RULE.fires(&[new_claim("c", "gp3").with(tied_to("gone"))], "c", Error);
    }

    #[test]
    fn a_claim_may_be_tied_to_a_node_that_exists() {
        RULE.is_quiet(&[new_claim("c", "gp3").with(tied_to("n1"))]);
    }

    #[test]
    fn the_annotation_means_nothing_on_a_bound_claim() {
        RULE.is_quiet(&[volume("c", A), claim("c").with(tied_to("gone"))]);
    }
}
