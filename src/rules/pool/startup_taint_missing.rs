use crate::api::Severity;
use crate::aws::Driver;
use crate::groups::{Coverage, NewNodes};
use crate::mutate::taint_advice;
use crate::rules::{Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Kind, Object, Pool};

pub const RULE: Rule = Rule {
    name: "StartupTaintMissing",
    subject: Subject::Pool,
    severity: "warning",
    symptom: "Pods on a new node hang in ContainerCreating, and the node has more volumes than it \
              can attach.",
    cause: "Pods land before the driver has published the node's attach limit, and until then the \
            scheduler assumes none. The rule is quiet where the webhook is known to give each new \
            NodeClaim of the pool the taint.",
    remedy: "Let volumeguard give new NodeClaims the taint, which replaces no node; \
             `status.mutations` says what stands in the way. Adding the taint to the pool's \
             template also works, but makes Karpenter replace the pool's nodes.",
    needs: &[],
    check: Check::Pool(check),
};

fn check(cx: &Context<'_>, pool: &Object<Pool>, driver: &'static Driver, findings: &mut Findings) {
    let key = driver.startup_taint.as_ref().map(|taint| taint.key);
    let Some(key) = key.filter(|key| !pool.template.has_taint_key(key)) else {
        return;
    };
    let (taint, nodes) = (
        cx.fleet.policy.node_pools.taint_of(key),
        NewNodes::new(cx.fleet, pool, &pool.template),
    );
    match nodes.coverage(driver, Some(&taint)) {
        Coverage::Runs(_) if nodes.deadlock(&taint).is_none() => {}
        Coverage::Unknown => return findings.skip(cx.doubt(Kind::DaemonSet).unwrap_or_default()),
        // Nothing would remove the taint, so its absence is no fault.
        Coverage::Runs(_) | Coverage::KeepsTaint(_) | Coverage::Lacking(_) => return,
    }
    let Some(advice) = taint_advice(pool, &taint, cx.fleet, cx.webhook, cx.now) else {
        return;
    };
    let (name, key, cost) = (pool.name(), &taint.key, advice.cost);
    let message = format!(
        "Pool {name} lacks the startup taint {key}, so pods can overfill a new node. {cost}"
    );
    findings.report(&pool.meta, Severity::Warning, message, advice.remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    use crate::api::WebhookState;
    use crate::rules::{Context, evaluate};

    /// The remedy for the running pool, if the rule fires.
    fn remedy(objects: &[Value], webhook: WebhookState) -> Option<String> {
        let (fleet, workloads) = cluster(&base_with(&[&[pool("general")], objects].concat()));
        let report = evaluate(&Context {
            webhook,
            ..Context::new(&fleet, &workloads, NOW)
        });
        let finding = report
            .findings
            .iter()
            .find(|finding| finding.rule == RULE.name)?;
        Some(finding.remedy.to_string())
    }

    #[test]
    fn a_running_pool_is_told_the_cost_and_offered_no_roll() {
        let Violation {
            message, remedy, ..
        } = RULE.fires(&[pool("general")], "general", Warning);
        assert!(message.contains("replace 1 node."), "{message}");
        assert!(
            remedy.starts_with("Run volumeguard") && !remedy.contains(ALLOW),
            "{remedy}"
        );
    }

    #[test]
    fn a_provisioner_is_reported_by_its_own_kind() {
        let provisioner = object("karpenter.sh/v1alpha5", "Provisioner", "old")
            .with(spec(json!({"providerRef": {"name": "x"}})));
        assert_eq!(
            RULE.fires(&[provisioner], "old", Warning).object.kind,
            "Provisioner"
        );
    }

    #[test]
    fn the_taint_counts_with_any_effect() {
        let taints = startup_taints(json!([{"key": TAINT, "effect": "NoSchedule"}]));
        RULE.is_quiet(&[pool("general").with(taints)]);
    }

    #[test]
    fn a_misplaced_taint_is_not_also_missing() {
        RULE.is_quiet(&[pool("general").with(template(json!({"taints": [ebs_taint()]})))]);
    }

    #[test]
    fn a_taint_that_the_driver_would_not_remove_is_not_missed() {
        RULE.is_quiet(&[pool("general"), driver_of("v1.18.0")]);
    }

    #[test]
    fn a_taint_that_would_keep_the_network_off_is_not_missed() {
        RULE.is_quiet(&[pool("general"), daemon_set("aws-node")]);
    }

    #[test]
    fn a_pool_by_itself_is_not_judged() {
        RULE.is_skipped_in(&[pool("general")]);
    }

    #[test]
    fn it_is_quiet_while_new_nodes_get_the_taint() {
        assert_eq!(remedy(&[], WebhookState::Full), None);
    }

    #[test]
    fn a_webhook_without_node_claims_is_named() {
        let remedy = remedy(&[], WebhookState::WithoutNodeClaims).unwrap();
        assert!(remedy.contains("webhook.nodeClaims"), "{remedy}");
    }

    #[test]
    fn the_remedy_names_what_keeps_the_taint_off_new_nodes() {
        let stuck = node("n2", A).with(spec(json!({"taints": [ebs_taint()]})));
        let others = policy(json!({"nodePools": {"selector": {"matchLabels": {"a": "b"}}}}));
        for (obstacle, words) in [
            (policy(json!({"mode": "Warn"})), "Set spec.mode to Enforce"),
            (driver_of("v1.44.0"), "Upgrade the EBS driver to 1.45"),
            (stuck, "node n2 is stuck"),
            (others, "in the pool's manifest"),
        ] {
            let remedy = remedy(&[obstacle], WebhookState::Full).unwrap();
            assert!(
                remedy.contains(words) && !remedy.contains(ALLOW),
                "{remedy}"
            );
        }
    }

    #[test]
    fn the_opt_in_is_offered_only_where_a_webhook_acts_on_it() {
        let switched_off = [policy(json!({"nodePools": {"taintNewNodes": false}}))];
        assert_eq!(
            remedy(&switched_off, WebhookState::Full).unwrap(),
            format!("kubectl annotate --overwrite nodepools.karpenter.sh general {ALLOW}=true")
        );
        assert!(
            !remedy(&switched_off, WebhookState::Unknown)
                .unwrap()
                .contains(ALLOW)
        );
    }
}
