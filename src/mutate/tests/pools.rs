use super::*;
use crate::snapshot::{AnyTable, State};

#[test]
fn no_edit_of_a_running_pool_carries_the_taint_in() {
    let old = pool("general");
    for patch in [
        annotations(json!({"karpenter.sh/nodepool-hash": "1"})),
        spec(json!({"limits": {"cpu": 5}})),
        spec(json!({"template": {"metadata": {"labels": {"team": "a"}}}})),
        template(json!({"expireAfter": "Never"})),
        template(json!({"taints": [{"key": "a", "effect": "NoSchedule"}]})),
        startup_taints(json!([efs_taint()])),
    ] {
        let edited = old.clone().with(patch);
        assert_eq!(admit(&fleet(&[]), &edited, Some(&old)), (edited.clone(), vec![]));
        assert_eq!(admit(&fleet(&[]), &old, Some(&edited)), (old.clone(), vec![]), "the revert");
    }
}

#[test]
fn a_running_pool_whose_new_nodes_are_not_served_is_told_the_cost() {
    let fleet = fleet(&[policy(json!({"nodePools": {"taintNewNodes": false}}))]);
    let (stored, warnings) = admit(&fleet, &pool("general"), Some(&pool("general")));
    assert_eq!(stored, pool("general"));
    assert!(warnings[0].contains("replace 1 node"), "{warnings:?}");
}

fn launched_with(name: &str, taints: &Value) -> Value {
    node_claim(name, "general").with(spec(json!({"startupTaints": taints})))
}

#[test]
fn a_pool_created_over_its_node_claims_gets_back_the_taint_that_they_were_made_with() {
    let as_made = json!([{"key": TAINT, "value": "x", "effect": "NoSchedule"}]);
    let survivor = launched_with("c", &as_made);
    for spec in [json!({}), json!({"mode": "Warn"}), policy_taints(json!([]))] {
        let fleet = fleet(&[survivor.clone(), policy(spec)]);
        let (stored, warnings) = admit(&fleet, &pool("general"), None);
        assert_eq!(*taints(&stored), as_made);
        assert_eq!(stored["metadata"]["annotations"], json!({INJECTED: format!("{TAINT}:NoSchedule")}));
        assert!(warnings[0].contains("surviving NodeClaims"), "{warnings:?}");
        assert_eq!(admit(&fleet, &stored, None).0, stored, "reinvoked");
    }
}

#[test]
fn a_pool_created_over_its_node_claims_gets_no_taint_that_its_template_lacked() {
    let ours = json!([ebs_taint()]);
    for claims in [
        vec![launched_with("c", &ours).with(annotations(json!({INJECTED: format!("{TAINT}:NoExecute")})))],
        vec![launched_with("c", &json!([{"key": "the-authors", "effect": "NoSchedule"}]))],
        vec![launched_with("before-the-drop", &ours), node_claim("after", "general").with(young())],
    ] {
        assert_eq!(admit(&fleet(&claims), &pool("general"), None).0, pool("general"), "{claims:?}");
    }
}

#[test]
fn a_pool_gets_no_taint_that_would_keep_the_network_off_its_nodes() {
    let (stored, warnings) = admit(&fleet(&[daemon_set("aws-node")]), &pool("new"), None);
    assert_eq!(stored, pool("new"));
    assert!(warnings[0].contains("DaemonSet default/aws-node"), "{warnings:?}");
}

#[test]
fn a_pool_whose_nodes_cannot_be_counted_is_taken_to_have_some() {
    assert_eq!(admit(&fleet(&[]), &pool("new"), None).0, injected("new"));
    assert_eq!(admit(&fleet(&[]), &pool("general"), None).0, pool("general"), "restored over its nodes");
    let claim =
        object("karpenter.sh/v1", "NodeClaim", "c").with(labels(json!({"karpenter.sh/nodepool": "new"})));
    assert_eq!(admit(&fleet(&[claim]), &pool("new"), None).0, pool("new"));
    let reporting = pool("new").with(json!({"status": {"resources": {"cpu": "4"}}}));
    assert_eq!(admit(&fleet(&[]), &pool("new"), Some(&reporting)).0, pool("new"));
    for state in [State::Unsynced, State::Failed("forbidden".into())] {
        let mut capacity = snapshot(&base()).capacity;
        capacity.node_claims.set_state(state);
        assert_eq!(admit(&Fleet::new(capacity), &pool("new"), None).0, pool("new"));
    }
}

#[test]
fn no_taint_is_added_that_nothing_would_remove_or_that_is_there_already() {
    let program = |plugin: Value| driver().with(template(json!({"containers": [plugin]})));
    let requiring =
        |key, values| pool("new").with(template(json!({"requirements": [requirement(key, "In", values)]})));
    let terms =
        json!([{"matchExpressions": [requirement("karpenter.sh/capacity-type", "NotIn", &["spot"])]}]);
    let off_spot = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let disabled = json!({"env": [{"name": "CSI_NODE_NAME", "value": "n"}, {"name": "DISABLE_TAINT_WATCHER", "value": "1"}]});
    for (objects, pool) in [
        (vec![program(plugin("v1.18.0-eksbuild.1"))], pool("new")),
        (vec![program(plugin("v1.64.0").with(disabled))], pool("new")),
        (vec![program(plugin("v1.64.0").with(json!({"env": []})))], pool("new")),
        (vec![driver().with(template(json!({"tolerations": []})))], pool("new")),
        (
            vec![driver().with(template(json!({"nodeSelector": {"kubernetes.io/arch": "amd64"}})))],
            pool("new"),
        ),
        (vec![driver().with(template(json!({"affinity": off_spot})))], pool("new")),
        (vec![], pool("overlay").with(template(json!({"nodeClassRef": null, "expireAfter": "1h"})))),
        (vec![], pool("overlay").with(template(json!({"nodeClassRef": {"group": null, "kind": null}})))),
        (vec![], requiring("kubernetes.io/os", &["windows"])),
        (vec![], requiring("kubernetes.io/os", &["linux", "windows"])),
        (
            vec![
                node_class("default", &[A])
                    .with(spec(json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}))),
            ],
            pool("new"),
        ),
        (vec![], pool("new").with(template(json!({"nodeClassRef": {"group": "eks.amazonaws.com"}})))),
        (vec![], pool("new").with(template(json!({"taints": [ebs_taint()]})))),
        (vec![], pool("new").with(startup_taints(json!([{"key": TAINT, "effect": "NoSchedule"}])))),
    ] {
        assert_eq!(admit(&fleet(&objects), &pool, None).0, pool);
    }
    assert_eq!(admit(&fleet(&[program(plugin("latest"))]), &pool("new"), None).0, injected("new"));
    let first_boot = cluster(&[policy(json!({"nodePools": {"requireDriver": false}})), node("system", A)]).0;
    assert_eq!(admit(&first_boot, &pool("new"), None).0, injected("new"));
}

#[test]
fn an_update_that_upkeep_undoes_leaves_no_trace_in_managed_fields() {
    let stamped = |time: &str| json!({"metadata": {"managedFields": [{"manager": "kubectl", "time": time}]}});
    let old = injected("general").with(stamped("then"));
    assert_eq!(admit(&fleet(&[]), &pool("general").with(stamped("now")), Some(&old)).0, old);
    let change = || stamped("now").with(spec(json!({"weight": 1})));
    assert_eq!(admit(&fleet(&[]), &pool("general").with(change()), Some(&old)).0, old.with(change()));
}

#[test]
fn an_injected_taint_is_kept_until_it_is_released_or_the_author_has_it() {
    let (fleet, old) = (fleet(&[policy(json!({"nodePools": {"startupTaints": []}}))]), injected("general"));
    for opt_out in [ignored(), managed_by("Terraform")] {
        assert_eq!(
            admit(&fleet, &pool("general").with(opt_out.clone()), Some(&old)),
            (old.clone().with(opt_out), vec![])
        );
    }
    let consented = pool("general").with(replaceable());
    assert_eq!(*taints(&admit(&fleet, &consented, Some(&old)).0), json!([ebs_taint()]));
    let released = pool("general").with(ignored()).with(replaceable());
    let moved = pool("general").with(template(json!({"taints": [ebs_taint()]})));
    let used = annotations(json!({"volumeguard.dev/replacement-consent": "used"}));
    assert_eq!(admit(&fleet, &released, Some(&old)).0, released.with(used));
    assert_eq!(admit(&fleet, &moved, Some(&old)).0, moved);
    let lost = old.with(startup_taints(Value::Null));
    assert_eq!(admit(&fleet, &lost, Some(&lost)).0, pool("general").with(annotations(json!({}))));
}
