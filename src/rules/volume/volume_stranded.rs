use std::cmp::Reverse;

use crate::api::Severity;
use crate::aws::{Zone, Zones};
use crate::capacity::{Demand, Horizon, Host, Need, Usage};
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Affected, Check, Context, FIT, Findings, Rule, Subject, more_capacity};
use crate::snapshot::{Kind, Object, Volume};
use crate::text;

pub const RULE: Rule = Rule {
    name: "VolumeStranded",
    subject: Subject::Object(Kind::Volume),
    severity: "error; while not every node group is known, warning with a Pending pod and skipped \
               without",
    symptom: "A pod is Pending with a volume node affinity conflict and no node comes, or a \
              StatefulSet at zero cannot come back.",
    cause: "No node, and no node that a group could launch, fits both the bound volume and its \
            workload. A claim that nothing uses is judged by its zone alone.",
    remedy: "Add a fitting node group in the volume's zone, or move the disk to another zone with \
         [`volumeguard rescue`](rescue.md).",
    needs: FIT,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for usage in cx
        .model
        .usages()
        .iter()
        .filter(|usage| !usage.owner.ignored && !cx.model.is_placed(usage))
    {
        let bound = usage.demand.only(|need| need.bound_disk().is_some());
        if bound.needs.is_empty() || !cx.model.reach(&bound).is_empty() {
            continue;
        }
        let doubt = cx.reach_in_doubt(&bound);
        let severity = match &doubt {
            None => Severity::Error,
            Some(_) if usage.waiting_pod().is_some() && !cx.fleet.groups.is_empty() => {
                Severity::Warning
            }
            Some(doubt) => {
                findings.skip(doubt.clone());
                continue;
            }
        };
        let alone = |volume: &Object<Volume>| bound.only(|need| need.is_bound_to(volume));
        let volumes = || {
            bound
                .needs
                .iter()
                .filter(|need| !need.claim().is_some_and(|claim| claim.meta.ignored))
                .filter_map(Need::bound_disk)
        };
        // Each may fit by itself, in zones that differ.
        let is_lost = |volume: &Object<Volume>| cx.model.reach(&alone(volume)).is_empty();
        let is_split = !bound.needs.iter().filter_map(Need::bound_disk).any(is_lost);
        // More capacity for one volume is no help while the others are elsewhere.
        let are_apart = bound.zones().is_some_and(|zones| zones.is_empty());
        for volume in volumes().filter(|volume| is_split || is_lost(volume)) {
            let (mut message, remedy) = if is_split || are_apart {
                split(cx, usage, &bound, volume)
            } else {
                stranded(cx, usage, &alone(volume), volume)
            };
            if doubt.is_some() {
                message.push_str(" Not every node group is known.");
            }
            let affected = Affected::of(usage, |need| need.is_bound_to(volume));
            findings.report_affecting(&affected, &volume.meta, severity, message, remedy);
            if doubt.is_some() {
                findings.put_in_doubt(&volume.meta);
            }
        }
    }
}

fn zones(volume: &Volume) -> Zones {
    volume.topology.zones().unwrap_or_default()
}

fn rescue(demand: &Demand<'_>, volume: &Object<Volume>) -> Option<ShellCommand> {
    let claim = demand
        .needs
        .iter()
        .find(|need| need.is_bound_to(volume))?
        .claim()?;
    Some(ShellCommand::rescue(claim.namespace(), claim.name()))
}

/// The same for each of a workload's volumes: of the zones where the workload fits, the one that
/// has most of them.
fn meeting_zone<'a>(cx: &Context<'a>, bound: &Demand<'a>) -> Option<Zone> {
    let volumes = || bound.needs.iter().filter_map(Need::bound_disk);
    let anywhere = cx.model.reach(&bound.only(|_| false));
    let served = anywhere.zones();
    let count = |zone: &Zone| {
        volumes()
            .filter(|volume| zones(volume).contains(zone))
            .count()
    };
    served
        .into_iter()
        .min_by_key(|zone| (Reverse(count(zone)), zone.clone()))
}

fn split<'a>(
    cx: &Context<'a>,
    usage: &Usage<'a>,
    bound: &Demand<'a>,
    volume: &Object<Volume>,
) -> (String, Remedy) {
    let volumes = || bound.needs.iter().filter_map(Need::bound_disk);
    let places = volumes().map(|each| format!("{} in {}", each.name(), text::list(zones(each))));
    let message = format!(
        "{} needs volumes that no one node can reach: {}.",
        usage.describe(),
        text::list(places)
    );
    let Some(zone) =
        meeting_zone(cx, bound).filter(|zone| volumes().any(|each| !zones(each).contains(zone)))
    else {
        return (
            message,
            Remedy::new("Give all of these volumes the same driver and node affinity."),
        );
    };
    let remedy = if zones(volume).contains(&zone) {
        let others = volumes()
            .filter(|each| !zones(each).contains(&zone))
            .map(Object::name);
        Remedy::new(format!(
            "Leave this volume in {zone}, and move {} there.",
            text::list(others)
        ))
    } else {
        let words = Remedy::new(format!("Move this disk to {zone}"));
        rescue(bound, volume)
            .into_iter()
            .map(|command| command.with_zone(&zone))
            .fold(words, Remedy::run)
    };
    (message, remedy)
}

fn stranded<'a>(
    cx: &Context<'a>,
    usage: &Usage<'a>,
    demand: &Demand<'a>,
    volume: &Object<Volume>,
) -> (String, Remedy) {
    let zones = zones(volume);
    let owner = usage.workload();
    let objections =
        more_capacity::by_relevance(cx, demand, owner.as_ref()).filter_map(|(_, group)| {
            let zone = group.zones.iter().find(|zone| zones.contains(zone))?;
            let misfit = demand
                .misfits(cx.fleet, Host::Group { group, zone }, Horizon::Lasting)
                .next();
            Some(format!(
                "{}: {}",
                group.name,
                misfit
                    .map(|misfit| misfit.to_string())
                    .or(group.halted.map(str::to_owned))?
            ))
        });
    let mut objections: Vec<String> = objections.take(3).collect();
    if !objections.is_empty()
        && let Some(group) = more_capacity::usual_group(cx, demand, owner.as_ref())
        && group.zones.is_disjoint(&zones)
    {
        objections.insert(
            0,
            format!("{}: has only {}", group.name, text::list(&group.zones)),
        );
    }
    let objections = objections.join("; ");
    let place = if zones.is_empty() {
        "a place".to_owned()
    } else {
        text::list(&zones)
    };
    let workload = usage.describe();
    let message = match (objections.is_empty(), &owner) {
        (true, None) => format!(
            "Volume {} is in {place}, where no node group can launch a node. No workload uses \
             {workload} now.",
            volume.name()
        ),
        (true, _) => format!(
            "Volume {} is in {place}, where no node group can launch a node for {workload}.",
            volume.name()
        ),
        (false, _) => format!(
            "Volume {} is in {place}, where no node or group fits {workload} ({objections}).",
            volume.name()
        ),
    };
    let remedy = Remedy::new(more_capacity::add(cx, demand, owner.as_ref(), &zones))
        .say("Or move the disk to a zone where it can be used");
    (
        message,
        rescue(demand, volume).into_iter().fold(remedy, Remedy::run),
    )
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    const PARKED: &str = "pv-data-db-7";

    /// A StatefulSet's volume whose pod is gone.
    fn parked(zone: &str, more: &[Value]) -> Vec<Value> {
        [
            &[
                stateful_set("db"),
                volume("data-db-7", zone),
                claim("data-db-7"),
            ],
            more,
        ]
        .concat()
    }

    fn needs_gpu_with_a_pool_in(zone: &str) -> Vec<Value> {
        let requirements = [
            requirement("accelerator", "Exists", &[]),
            requirement(EBS_ZONE, "In", &[zone]),
        ];
        let pool = pool("gpu").with(template(json!({"requirements": requirements})));
        parked(B, &[stateful_set("db").with(template(wants_gpu())), pool])
    }

    fn limited(limits: &Value) -> Vec<Value> {
        parked(B, &[pool("general").with(spec(json!({"limits": limits})))])
    }

    #[test]
    fn a_zone_without_a_group_strands_a_stateful_sets_volume() {
        let message = RULE.fires(&parked(C, &[]), PARKED, Error).message;
        assert!(message.contains("StatefulSet default/db"), "{message}");
    }

    #[test]
    fn a_group_must_fit_the_workload_too() {
        RULE.fires(&needs_gpu_with_a_pool_in(A), PARKED, Error);
    }

    #[test]
    fn a_group_that_fits_the_workload_serves_it() {
        RULE.is_quiet(&needs_gpu_with_a_pool_in(B));
    }

    #[test]
    fn a_pool_that_is_limited_to_zero_serves_nothing() {
        let remedy = RULE
            .fires(&limited(&json!({"cpu": 0})), PARKED, Error)
            .remedy;
        assert!(remedy.starts_with("Let group general launch"), "{remedy}");
    }

    #[test]
    fn a_limit_of_no_gpus_halts_no_pool() {
        RULE.is_quiet(&limited(&json!({"nvidia.com/gpu": 0})));
    }

    #[test]
    fn a_selector_for_another_zone_is_to_be_taken_out() {
        let elsewhere = stateful_set("db").with(template(json!({"nodeSelector": {ZONE: A}})));
        let remedy = RULE.fires(&parked(B, &[elsewhere]), PARKED, Error).remedy;
        assert!(
            remedy.starts_with(&format!("Take {ZONE}={A} out")),
            "{remedy}"
        );
    }

    #[test]
    fn a_fargate_node_serves_no_volume() {
        let fargate = labels(json!({"eks.amazonaws.com/compute-type": "fargate"}));
        RULE.fires(
            &parked(C, &[node("fargate", C).with(fargate)]),
            PARKED,
            Error,
        );
    }

    #[test]
    fn a_zone_label_ties_a_volume_as_affinity_does() {
        let labelled = in_tree_volume("c", C)
            .with(spec(json!({"nodeAffinity": null})))
            .with(labels(json!({BETA_ZONE: C})));
        RULE.fires(&[labelled, claim("c")], "pv-c", Error);
    }

    #[test]
    fn a_node_that_is_only_drained_still_serves_its_zone() {
        let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"});
        let draining = spec(json!({"unschedulable": true, "taints": [taint]}));
        RULE.is_quiet(&parked(C, &[node("n2", C).with(draining)]));
    }

    #[test]
    fn it_is_not_judged_while_a_group_is_unknown() {
        RULE.is_skipped(&parked(C, &[unknown_pool()]));
    }

    #[test]
    fn a_pending_pod_makes_it_a_warning_even_then() {
        RULE.fires(
            &parked(C, &[unknown_pool(), pod("db-7", &["data-db-7"])]),
            PARKED,
            Warning,
        );
    }

    #[test]
    fn a_pods_volumes_in_two_zones_strand_each_other() {
        let report = report_of(&base_with(&[
            volume("a", A),
            claim("a"),
            volume("b", B),
            claim("b"),
            pod("p", &["a", "b"]),
        ]));
        let found = report
            .findings
            .iter()
            .map(|finding| (finding.rule, &*finding.object.name));
        assert_eq!(
            found.collect::<Vec<_>>(),
            [(RULE.name, "pv-a"), (RULE.name, "pv-b")]
        );
    }
}
