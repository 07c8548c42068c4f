use super::{Check, Context, FIT, Findings, Rule, remedy};
use crate::api::{Severity, Zones, text};
use crate::capacity::Need;
use crate::snapshot::Topology;

pub const RULE: Rule = Rule {
    name: "ClaimCannotProvision",
    object: "PersistentVolumeClaim",
    severity: "error",
    symptom: "The claim waits for its first consumer, the pod waits for a node, and the autoscaler finds no \
        group that would help.",
    cause: "The pod fits no node or group in the zones that the claim's class allows.",
    remedy: "Allow a zone where the pod fits, or add a fitting group in an allowed zone.",
    needs: FIT,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for usage in
        cx.model.usages().iter().filter(|usage| usage.waiting_pod().is_some() && !usage.owner.ignored)
    {
        for need in usage.demand.needs.iter().filter(|need| need.is_ebs()) {
            let Need::Unbound { claim, class: Some(class), .. } = *need else { continue };
            let bound = usage.demand.only(|other| other.ebs_volume().is_some());
            let with_claim = usage.demand.only(|other| {
                other.ebs_volume().is_some() || other.claim().is_some_and(|own| own.name() == claim.name())
            });
            let others =
                usage.demand.only(|other| other.claim().is_none_or(|own| own.name() != claim.name()));
            // Two new claims may each fit by themselves, in zones that differ.
            let is_split = cx.model.reach(&usage.demand).is_empty() && !cx.model.reach(&others).is_empty();
            let bound = if is_split { others } else { bound };
            let without = cx.model.reach(&bound);
            // A bound volume that is stranded has a rule of its own.
            let is_stranded = without.is_empty() && !bound.needs.is_empty();
            if !cx.is_old(&claim.meta)
                || is_stranded
                || !(is_split || cx.model.reach(&with_claim).is_empty())
                || findings.skip_if(cx.groups_in_doubt())
            {
                continue;
            }
            let allowed = class.zones().unwrap_or_else(|| cx.fleet.zones.clone());
            let launchable = without.groups.iter().flat_map(|(_, zones)| zones.iter().copied());
            let occupied =
                without.occupied().iter().filter(|group| !group.can_launch()).flat_map(|group| &group.zones);
            let fitting: Zones = launchable.chain(occupied).cloned().collect();
            let mut remedy = remedy::add_capacity(cx, &bound, &allowed);
            if !fitting.is_empty() && class.parameter_zones().is_none() {
                let wider = Topology::of(cx.fleet.topology_key(), allowed.union(&fitting));
                remedy = format!("{remedy}. Or widen the class: {}", remedy::set_topology(class, &wider));
            }
            let fits = if fitting.is_empty() {
                "in no zone".to_owned()
            } else {
                format!("only in {}", text::list(&fitting))
            };
            findings.report(
                &claim.meta,
                Severity::Error,
                format!(
                    "Claim {} and pod {} wait for each other: class {} allows {}, and the pod fits {fits}.",
                    claim.meta.key,
                    usage.owner.key.name,
                    class.name(),
                    text::list(&allowed)
                ),
                remedy,
            );
        }
    }
}
