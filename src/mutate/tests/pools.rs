use super::*;
use crate::snapshot::{AnyTable, State};

fn taints(pool: &Value) -> &Value {
    &pool["spec"]["template"]["spec"]["startupTaints"]
}

fn injected(name: &str) -> Value {
    pool(name)
        .with(startup_taints(json!([ebs_taint()])))
        .with(annotations(json!({INJECTED: format!("{TAINT}:NoExecute")})))
}

#[test]
fn a_running_pool_gets_the_taint_only_when_its_hash_changes_anyway() {
    let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
    let old =
        pool("general").with(template(json!({"expireAfter": "720h", "taints": [taint("a"), taint("b")]})));
    for (patch, rolls) in [
        (annotations(json!({"karpenter.sh/nodepool-hash": "1"})), false),
        (spec(json!({"limits": {"cpu": 5}, "weight": 1, "disruption": {"consolidateAfter": "1m"}})), false),
        (template(json!({"requirements": [requirement(ZONE, "In", &[A])]})), false),
        (template(json!({"expireAfter": "43200m0s"})), false),
        (template(json!({"expireAfter": null})), false),
        (
            template(
                json!({"taints": [taint("b"), taint("a").with(json!({"value": ""}))], "startupTaints": [], "kubelet": {}}),
            ),
            false,
        ),
        (template(json!({"unknownToUs": 1})), false),
        (template(json!({"kubelet": {"kubeReserved": {"cpu": "200m"}}})), false),
        (spec(json!({"template": {"metadata": {"labels": {}}}})), false),
        (spec(json!({"template": {"metadata": {"labels": {"team": "a"}}}})), true),
        (template(json!({"expireAfter": "Never"})), true),
        (template(json!({"taints": [taint("a")]})), true),
        (template(json!({"kubelet": {"maxPods": 20}})), true),
        (replaceable(), true),
    ] {
        let (stored, warnings) = admit(&fleet(&[]), &old.clone().with(patch.clone()), Some(&old));
        assert_eq!(*taints(&stored) == json!([ebs_taint()]), rolls, "{patch}");
        assert_eq!(warnings[0].contains("replace 1 node"), !rolls, "{warnings:?}");
    }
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
    let first_boot = cluster(&[policy(json!({"nodePools": {"requireDriver": false}}))]).0;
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
    for opt_out in [ignored(), replaceable(), managed_by("Terraform")] {
        assert_eq!(
            admit(&fleet, &pool("general").with(opt_out.clone()), Some(&old)),
            (old.clone().with(opt_out), vec![])
        );
    }
    let released = pool("general").with(ignored()).with(replaceable());
    let moved = pool("general").with(template(json!({"taints": [ebs_taint()]})));
    for written in [released, moved] {
        assert_eq!(admit(&fleet, &written, Some(&old)).0, written);
    }
    let lost = old.with(startup_taints(Value::Null));
    assert_eq!(admit(&fleet, &lost, Some(&lost)).0, pool("general").with(annotations(json!({}))));
}
