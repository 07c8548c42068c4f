//! The part of `ClaimCannotProvision` in which a new claim and its pod have no zone in common.

use super::claim_faults::Fault;
use super::{Affected, Context, Findings, advice, more_capacity};
use crate::api::Severity;
use crate::aws::Driver;
use crate::capacity::{Demand, Need, Usage};
use crate::remedy::Remedy;
use crate::snapshot::{Claim, ClaimRequest, Class, Kind, Object, PodTemplate, Topology};
use crate::text;

pub fn check(cx: &Context<'_>, findings: &mut Findings) {
    for usage in cx.model.waiting_usages() {
        for need in &usage.demand.needs {
            let Need::Unbound {
                claim,
                class: Some(class),
                ..
            } = *need
            else {
                continue;
            };
            let Some(driver) = class.driver().filter(|_| cx.is_due(&claim.meta)) else {
                continue;
            };
            let conflict = match rest_if_blocked_by(cx, &usage.demand, claim) {
                Some(rest) => Some(with_class(cx, usage, &rest, class, driver)),
                None => with_clone_source(cx, &usage.demand, claim),
            };
            let Some((cause, remedy)) = conflict else {
                continue;
            };
            if findings.skip_if(cx.reach_in_doubt(&usage.demand)) {
                continue;
            }
            let message = format!(
                "Claim {} and pod {} wait for each other: {cause}.",
                claim.meta.key, usage.owner.key.name
            );
            let affected = Affected::of(usage, |need| need.is_for(claim));
            findings.report_affecting(&affected, &claim.meta, Severity::Error, message, remedy);
        }
    }
}

/// The same for a claim template, before any pod or claim is made of it.
pub fn of_template<'a>(
    cx: &Context<'a>,
    pod: &'a PodTemplate,
    request: &ClaimRequest,
    findings: &mut Findings,
) -> Option<Fault> {
    let class = match &request.class {
        Some(name) => cx.fleet.snapshot.classes.named(name),
        None => cx.fleet.default_class(),
    }?;
    let (driver, allowed) = (class.driver()?, class.zones()?);
    let demand = Demand {
        placement: &pod.placement,
        needs: [].into(),
    };
    let fitting = cx.model.reach(&demand).zones();
    if fitting.is_empty() || !fitting.is_disjoint(&allowed) {
        return None;
    }
    let unfilled = cx
        .fleet
        .groups
        .iter()
        .find(|group| group.has_variable_stamp())
        .map(|group| format!("A label or a taint of {} is filled in later.", group.name));
    let (allowed, fitting) = (text::list(allowed), text::list(fitting));
    (!findings.skip_if(cx.driver_in_doubt(driver).or(unfilled))).then(|| Fault {
        what: format!(
            "has class {}, which allows {allowed}, and its pods fit only in {fitting}",
            class.name()
        ),
        remedy: Remedy::new(format!(
            "Let the class allow {fitting}, or add a fitting node group in {allowed}."
        )),
    })
}

fn with_class<'a>(
    cx: &Context<'a>,
    usage: &Usage<'a>,
    rest: &Demand<'a>,
    class: &Object<Class>,
    driver: &'static Driver,
) -> (String, Remedy) {
    let installation = cx.fleet.installation(driver);
    let allowed = class.zones().unwrap_or_else(|| installation.zones.clone());
    let fitting = &cx.model.reach(rest).zones() & &installation.zones;
    let mut remedy = Remedy::new(more_capacity::add(
        cx,
        &usage.demand,
        usage.workload().as_ref(),
        &allowed,
    ));
    if installation.zones.is_empty() {
        let cause = format!(
            "class {} is for the driver {driver}, which no node or group runs",
            class.name()
        );
        return (cause, remedy);
    }
    if !fitting.is_subset(&allowed) && class.zones().is_some() && class.parameter_zones().is_none()
    {
        let wider = Topology::of(installation.topology_key(), allowed.union(&fitting));
        remedy = remedy
            .say("Or widen the class")
            .run(advice::set_topology(class, &wider));
    }
    let fits = if fitting.is_empty() {
        "in no zone".to_owned()
    } else {
        format!("only in {}", text::list(&fitting))
    };
    let cause = format!(
        "class {} allows {}, and the pod fits {fits}",
        class.name(),
        text::list(&allowed)
    );
    (cause, remedy)
}

/// A clone is made in the zone of its source.
fn with_clone_source<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    claim: &Object<Claim>,
) -> Option<(String, Remedy)> {
    let source = claim.unbound.as_ref()?.request.source.as_ref();
    let source = source.filter(|source| source.kind == Kind::Claim.name())?;
    let need = cx
        .model
        .need_of(cx.workloads.claims.get(claim.namespace(), &source.name)?);
    let zones = need.bound_disk()?.topology.zones()?;
    let fitting = cx.model.reach(demand).zones();
    // A class that lacks the source's zone is a fault of the claim alone.
    let class_zones = cx.model.class_of(claim)?.zones();
    let is_allowed = class_zones.is_none_or(|allowed| !allowed.is_disjoint(&zones));
    (is_allowed && !fitting.is_empty() && fitting.is_disjoint(&zones)).then(|| {
        let (zones, fitting) = (text::list(zones), text::list(fitting));
        (
            format!(
                "a clone stays in its source's zone, {zones}, and the pod fits only in {fitting}"
            ),
            Remedy::new(format!(
                "Let the pod run in {zones}, or re-create the claim from a snapshot."
            )),
        )
    })
}

/// If the claim keeps the pod from fitting anywhere: the rest of the demand, with which it
/// conflicts.
fn rest_if_blocked_by<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
    claim: &Object<Claim>,
) -> Option<Demand<'a>> {
    let fits_nowhere = |demand: &Demand<'a>| cx.model.reach(demand).is_empty();
    // Two new claims may each fit by themselves, in zones that differ.
    let others = demand.only(|need| !need.is_for(claim));
    if fits_nowhere(demand) && !fits_nowhere(&others) {
        return Some(others);
    }
    // A bound volume that is stranded has a rule of its own.
    let bound = demand.only(|need| need.bound_disk().is_some());
    let is_stranded = !bound.needs.is_empty() && fits_nowhere(&bound);
    let with_claim = demand.only(|need| need.bound_disk().is_some() || need.is_for(claim));
    (!is_stranded && fits_nowhere(&with_claim)).then_some(bound)
}
