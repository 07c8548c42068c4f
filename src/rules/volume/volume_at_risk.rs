use crate::api::Severity;
use crate::capacity::{Demand, Need, Source};
use crate::remedy::Remedy;
use crate::rules::{Affected, Check, Context, FIT, Findings, Rule, Subject, more_capacity};
use crate::snapshot::Kind;
use crate::text;

pub const RULE: Rule = Rule {
    name: "VolumeAtRisk",
    subject: Subject::Object(Kind::Volume),
    severity: "warning",
    symptom: "None yet. The pod runs, and will be Pending for good once its node goes.",
    cause: "No group could launch a node that fits both the volume and its pod, as when the pod's \
            pool no longer allows the zone. Karpenter replaces such a node by itself. A group \
            that is known only by its nodes is taken to replace them in their own zones.",
    remedy: "Give the group its zone back, or add a fitting group there, before the node goes.",
    needs: FIT,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for usage in cx
        .model
        .usages()
        .iter()
        .filter(|usage| !usage.owner.ignored)
    {
        let (Some(pod), Some(index)) = (usage.pod.filter(|pod| !pod.is_per_node), usage.node)
        else {
            continue;
        };
        let Some(group) = cx
            .fleet
            .group_of(index)
            .filter(|group| group.source != Source::Nodes)
        else {
            continue;
        };
        let mut bound = usage.demand.only(|need| need.bound_disk().is_some());
        bound.placement = cx.model.changed_placement(pod).unwrap_or(bound.placement);
        if bound.needs.is_empty()
            || pod.is_pending
            || can_be_replaced(cx, &bound)
            || findings.skip_if(cx.reach_in_doubt(&bound))
        {
            continue;
        }
        let node = &cx.fleet.snapshot.nodes[index];
        let zones = bound
            .zones()
            .unwrap_or_else(|| node.zone.iter().cloned().collect());
        let remedy = Remedy::new(more_capacity::add(
            cx,
            &bound,
            Some(&pod.workload()),
            &zones,
        ));
        let needs = bound
            .needs
            .iter()
            .filter(|need| !need.claim().is_some_and(|claim| claim.meta.ignored));
        for volume in needs.filter_map(Need::bound_disk) {
            let message = format!(
                "Pod {} runs with volume {} in {}, but nothing could replace its node {} ({}: {}).",
                pod.meta.key,
                volume.name(),
                text::list(&zones),
                node.name(),
                group.name,
                bound.objection(cx.fleet, group)
            );
            let affected = Affected::of(usage, |need| need.is_bound_to(volume));
            findings.report_affecting(
                &affected,
                &volume.meta,
                Severity::Warning,
                message,
                remedy.clone(),
            );
        }
    }
}

/// Other nodes of a group that could not replace them are on their way out too.
fn can_be_replaced<'a>(cx: &Context<'a>, demand: &Demand<'a>) -> bool {
    cx.model.reach(demand).serving().next().is_some()
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    /// A pod runs on n1 in zone a, and its pool is given these fields.
    fn running(fields: Value, more: &[Value]) -> Vec<Value> {
        [
            &[
                pool("general").with(fields),
                volume("c", A),
                claim("c"),
                pod("db", &["c"]).with(on("n1")),
            ],
            more,
        ]
        .concat()
    }

    fn only_in_b() -> Value {
        template(json!({"requirements": [requirement(ZONE, "In", &[B])]}))
    }

    #[test]
    fn a_pool_that_has_dropped_the_zone_is_a_warning() {
        let violation = RULE.fires(&running(only_in_b(), &[]), "pv-c", Warning);
        assert!(
            violation
                .message
                .ends_with("its node n1 (general: has only us-east-1b)."),
            "{}",
            violation.message
        );
        assert!(
            violation
                .remedy
                .starts_with("In pool general, allow us-east-1a"),
            "{}",
            violation.remedy
        );
    }

    #[test]
    fn so_is_one_with_a_new_taint() {
        let tainted = template(json!({"taints": [{"key": "team", "effect": "NoSchedule"}]}));
        RULE.fires(&running(tainted, &[]), "pv-c", Warning);
    }

    #[test]
    fn so_is_a_template_that_now_selects_nothing() {
        let selecting = |selector: Value| {
            let set = stateful_set("db").with(template(json!({"nodeSelector": selector})));
            let own = pod("db", &["c"])
                .with(on("n1"))
                .with(made_by("StatefulSet", "db"));
            running(json!({}), &[set, own])
        };
        let message = RULE
            .fires(&selecting(json!({"team": "typo"})), "pv-c", Warning)
            .message;
        assert!(message.contains("team"), "{message}");
        RULE.is_quiet(&selecting(json!({ZONE: A})));
    }

    #[test]
    fn a_second_node_of_that_pool_is_no_way_out() {
        let second = node("n2", A).with(labels(json!({"karpenter.sh/nodepool": "general"})));
        RULE.fires(&running(only_in_b(), &[second]), "pv-c", Warning);
    }

    #[test]
    fn another_pool_or_a_managed_groups_node_is() {
        RULE.is_quiet(&running(only_in_b(), &[pool("spare")]));
        RULE.is_quiet(&running(
            only_in_b(),
            &[node("n2", A).with(in_group("system"))],
        ));
    }

    #[test]
    fn a_static_pool_replaces_its_own_nodes() {
        RULE.is_quiet(&running(spec(json!({"replicas": 1})), &[]));
    }

    #[test]
    fn it_is_not_judged_while_a_group_is_unknown() {
        RULE.is_skipped(&running(only_in_b(), &[unknown_pool()]));
    }
}
