//! A class that is deleted. Its volumes stay, but whatever makes claims of it gets no more.

use std::collections::{BTreeMap, BTreeSet};

use super::unjudged::{Scope, Unjudged};
use crate::api::{ObjectRef, Severity};
use crate::groups::Fleet;
use crate::remedy::Remedy;
use crate::rules::{CLAIM_CANNOT_PROVISION, Finding};
use crate::snapshot::{ClaimTemplate, Kind, Meta, Workloads};
use crate::text::{self, Str};

/// The name of each class that goes, by the name that a claim asks for. `None` is the default.
type Lost<'a> = BTreeMap<Option<&'a Str>, &'a Str>;

/// `workloads` are those after the change.
pub(super) fn of_deleted(
    before: &Fleet,
    after: &Fleet,
    workloads: &Workloads,
) -> (Vec<Finding>, Vec<Unjudged>) {
    let named = before
        .classes
        .iter()
        .filter(|old| after.classes.named(old.name()).is_none());
    let default = before
        .default_class()
        .filter(|_| after.default_class().is_none());
    let lost = named
        .map(|old| (Some(old.name()), old))
        .chain(default.map(|old| (None, old)));
    let lost: Lost<'_> = lost
        .filter(|(_, old)| old.makes_disks())
        .map(|(asked, old)| (asked, old.name()))
        .collect();
    if lost.is_empty() {
        return Default::default();
    }
    let of_sets = workloads
        .stateful_sets
        .iter()
        .map(|set| (Kind::StatefulSet, &set.meta, &set.claim_templates[..]));
    let of_pods = workloads
        .templates()
        .map(|(kind, meta, pod)| (kind, meta, &pod.ephemeral[..]));
    let mut findings: Vec<Finding> = of_sets
        .chain(of_pods)
        .filter(|(_, meta, _)| !meta.ignored && !workloads.ignores(&meta.key.namespace))
        .filter_map(|(kind, meta, templates)| of_workload(kind, meta, templates, &lost))
        .collect();
    findings.sort_by(|a, b| a.object.cmp(&b.object));
    (findings, of_operators(workloads, &lost))
}

fn of_workload(
    kind: Kind,
    meta: &Meta,
    templates: &[ClaimTemplate],
    lost: &Lost<'_>,
) -> Option<Finding> {
    let (template, class) = templates
        .iter()
        .find_map(|own| Some((own, lost.get(&own.request.class.as_ref())?)))?;
    let workload = meta.reference(kind.name());
    let needs = if template.request.class.is_some() {
        format!("class {class}")
    } else {
        format!("a default class, which was {class}")
    };
    let message = format!(
        "A new claim of {workload} will get no volume: template {} needs {needs}, and this change \
         takes that away.",
        text::cite(&template.name)
    );
    let remedy = Remedy::new(format!(
        "Keep class {class} as before, until no claim template needs it."
    ));
    let rule = CLAIM_CANNOT_PROVISION;
    Some(Finding {
        origin: meta.origin,
        workload: Some(workload.clone()),
        ..Finding::new(rule, Severity::Error, kind, workload, message, remedy)
    })
}

fn of_operators(workloads: &Workloads, lost: &Lost<'_>) -> Vec<Unjudged> {
    let mut by_class: BTreeMap<&Str, BTreeSet<ObjectRef>> = BTreeMap::new();
    for pod in workloads.pods.iter().filter(|pod| pod.is_an_operators()) {
        let claims = pod
            .mounts
            .iter()
            .filter_map(|mount| workloads.claims.get(pod.namespace(), mount.claim()?));
        for class in claims.filter_map(|claim| lost.get(&Some(claim.class.as_deref()?))) {
            by_class.entry(class).or_default().insert(pod.workload());
        }
    }
    let doubt = |(class, owners): (&Str, BTreeSet<ObjectRef>)| {
        let reason = format!(
            "Class {class} is deleted, and the operator of {} may make new claims of it.",
            text::list(&owners)
        );
        Unjudged::new(reason, Scope::Workloads(owners))
    };
    by_class.into_iter().map(doubt).collect()
}
