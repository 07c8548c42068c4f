use super::{Check, Context, Findings, Rule};
use crate::api::text::quote;
use crate::api::{Severity, names};
use crate::snapshot::{BindingMode, Kind};

pub const RULE: Rule = Rule {
    name: "NoDefaultClass",
    object: "PersistentVolumeClaim",
    severity: "error",
    symptom: "A claim is Pending with `no storage class is set`.",
    cause: "It names no class, and none is the default. New EKS clusters have had no default class since \
        1.30.",
    remedy: "Mark a class as the default. Pending claims then get it.",
    needs: &[Kind::Class, Kind::Claim],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    if cx.fleet.default_class().is_some() {
        return;
    }
    let best = cx.fleet.snapshot.classes.iter().filter(|class| class.is_ebs()).min_by_key(|class| {
        let is_unserved = class.zones().is_some_and(|zones| !zones.is_superset(&cx.fleet.zones));
        let is_special = class.parameter("type").is_some_and(|kind| !kind.starts_with("gp"));
        (
            is_unserved,
            class.binding_mode == BindingMode::Immediate,
            is_special,
            class.is_in_tree(),
            class.name(),
        )
    });
    let remedy = match best {
        Some(class) => format!(
            "kubectl annotate --overwrite storageclass {} {}=true",
            quote(class.name()),
            names::DEFAULT_CLASS[0]
        ),
        None => format!(
            "Create a StorageClass with provisioner {} and the annotation {}: \"true\".",
            names::DRIVER,
            names::DEFAULT_CLASS[0]
        ),
    };
    for claim in cx.workloads.claims.iter().filter(|claim| claim.class.is_none() && !claim.meta.deleting) {
        if claim.unbound.as_ref().is_some_and(|wish| wish.is_pending)
            && cx.is_old(&claim.meta)
            && !findings.skip_if(cx.doubt(Kind::Class))
        {
            let message = format!("Claim {} names no class, and no class is the default.", claim.meta.key);
            findings.report(&claim.meta, Severity::Error, message, remedy.clone());
        }
    }
}
