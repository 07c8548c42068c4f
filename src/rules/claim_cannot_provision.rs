use super::{Affected, Check, Context, FIT, Findings, Rule, Subject, remedy};
use crate::api::{Remedy, Severity, Zones, text};
use crate::capacity::{Demand, Need, Reach};
use crate::snapshot::{Claim, Kind, Object, Topology};

pub const RULE: Rule = Rule {
    name: "ClaimCannotProvision",
    subject: Subject::Object(Kind::Claim),
    severity: "error",
    symptom: "The claim waits for its first consumer, the pod waits for a node, and the \
              autoscaler finds no group that would help.",
    cause: "The pod fits no node or group in the zones that the claim's class allows.",
    remedy: "Allow a zone where the pod fits, or add a fitting group in an allowed zone.",
    needs: FIT,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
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
            let Some(driver) = class.driver().filter(|_| cx.is_old(&claim.meta)) else {
                continue;
            };
            let Some(rest) = rest_if_blocked_by(cx, &usage.demand, claim) else {
                continue;
            };
            if findings.skip_if(cx.groups_in_doubt()) {
                return;
            }
            let installation = cx.fleet.installation(driver);
            let allowed = class.zones().unwrap_or_else(|| installation.zones.clone());
            let fitting = zones_of(&cx.model.reach(&rest));
            let mut remedy = Remedy::new(remedy::add_capacity(cx, &rest, &allowed));
            if !fitting.is_empty() && class.parameter_zones().is_none() {
                let wider = Topology::of(installation.topology_key(), allowed.union(&fitting));
                remedy = remedy
                    .say("Or widen the class")
                    .run(remedy::set_topology(class, &wider));
            }
            let fits = if fitting.is_empty() {
                "in no zone".to_owned()
            } else {
                format!("only in {}", text::list(&fitting))
            };
            let message = format!(
                "Claim {} and pod {} wait for each other: class {} allows {}, and the pod fits \
                 {fits}.",
                claim.meta.key,
                usage.owner.key.name,
                class.name(),
                text::list(&allowed)
            );
            let affected = Affected::of(usage, |need| need.is_for(claim));
            findings.report_affecting(&affected, &claim.meta, Severity::Error, message, remedy);
        }
    }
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

fn zones_of(reach: &Reach<'_>) -> Zones {
    let launchable = reach
        .groups
        .iter()
        .flat_map(|(_, zones)| zones.iter().copied());
    let fixed = reach.occupied().iter().filter(|group| !group.can_launch());
    launchable
        .chain(fixed.flat_map(|group| &group.zones))
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn gpu_in(zone: &str) -> Value {
        let group = json!({"name": "gpu", "zones": [zone], "labels": {"accelerator": "gpu"}});
        policy(static_groups(json!([group])))
    }

    fn waiting() -> Value {
        pod("p", &["c"]).with(spec(wants_gpu()))
    }

    #[test]
    fn a_pod_that_fits_only_outside_the_classs_zones_is_an_error() {
        let objects = [gpu_in(C), new_claim("c", "gp3"), waiting()];
        let message = RULE.fires(&objects, "c", Error).message;
        assert!(message.ends_with("fits only in us-east-1c."), "{message}");
    }

    #[test]
    fn a_group_in_an_allowed_zone_serves_it() {
        RULE.is_quiet(&[gpu_in(B), new_claim("c", "gp3"), waiting()]);
    }

    #[test]
    fn a_new_claim_gets_grace() {
        RULE.is_quiet(&[gpu_in(C), new_claim("c", "gp3").with(young()), waiting()]);
    }

    #[test]
    fn a_claim_without_a_pod_waits_for_nothing() {
        RULE.is_quiet(&[gpu_in(C), new_claim("c", "gp3")]);
    }

    #[test]
    fn it_is_not_judged_while_a_group_is_unknown() {
        RULE.is_skipped(&[gpu_in(C), new_claim("c", "gp3"), waiting(), unknown_pool()]);
    }

    #[test]
    fn two_claims_whose_classes_share_no_zone_are_both_reported() {
        let report = report_of(&base_with(&[
            class("in-a").with(topology(ZONE, &[A])),
            class("in-b").with(topology(ZONE, &[B])),
            new_claim("a", "in-a"),
            new_claim("b", "in-b"),
            pod("p", &["a", "b"]),
        ]));
        assert_eq!(
            report
                .findings
                .iter()
                .filter(|finding| finding.rule == RULE.name)
                .count(),
            2
        );
    }
}
