//! Which writes the API server sends to the check for stranded volumes.

use super::admission::{start, web};
use crate::support::*;

/// With no operator and a webhook that fails closed, a write fails if and only if it is sent.
fn failing_closed() -> Cluster {
    let cluster = start("Deny");
    cluster.put_all(&[
        deployment("stateless", &[]),
        daemon_set("logs"),
        driver_controller(),
    ]);
    let configuration = webhook_configuration("Validating");
    let webhooks = items(&cluster.get(&configuration)["webhooks"])
        .iter()
        .map(|webhook| webhook.clone().with(json!({"failurePolicy": "Fail"})))
        .collect::<Value>();
    cluster.patch(&configuration, &json!({"webhooks": webhooks}));
    until("the new configuration", || {
        is_sent(&cluster, "MERGE", &web(), &selecting())
    });
    cluster
}

fn selecting() -> Value {
    template(json!({"nodeSelector": {"a": "b"}}))
}

fn is_sent(cluster: &Cluster, method: &str, object: &Value, body: &Value) -> bool {
    let url = if method == "POST" {
        Cluster::collection(object)
    } else {
        Cluster::url(object)
    };
    cluster
        .request(method, &format!("{url}?dryRun=All"), body)
        .inspect_err(|error| assert!(error.contains("failed calling webhook"), "{error}"))
        .is_err()
}

#[test]
fn no_other_write_to_a_workload_reaches_the_webhook() {
    let cluster = failing_closed();
    let is_patch_sent = |object: &Value, patch: &Value| is_sent(&cluster, "MERGE", object, patch);
    assert!(!is_patch_sent(&deployment("stateless", &[]), &selecting()));
    let preferred = json!({
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}],
    });
    let spread = |when: &str| {
        let constraint = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when});
        template(json!({"topologySpreadConstraints": [constraint]}))
    };
    let containers = json!([{"name": "app", "image": "app:2"}, {"name": "side", "image": "side"}]);
    for workload in [web(), dedicated_set("db")] {
        for patch in [
            template(json!({"containers": containers})),
            template(json!({"affinity": {"nodeAffinity": preferred}})),
            spread("ScheduleAnyway"),
            spec(json!({"replicas": 3})),
            annotations(json!({"a": "b"})),
        ] {
            assert!(!is_patch_sent(&workload, &patch), "{patch}");
        }
        for patch in [
            selecting(),
            template(json!({"nodeName": "n"})),
            template(json!({"tolerations": dedicated("x")})),
            template(needing(json!({"cpu": 1}))),
            template(pod_affinity("podAntiAffinity", "db", ZONE)),
            template(mounts(&["other"])),
            spread("DoNotSchedule"),
        ] {
            assert!(is_patch_sent(&workload, &patch), "{patch}");
        }
        cluster.delete(&workload);
        assert!(is_sent(&cluster, "POST", &workload, &workload));
    }
    let stateless = deployment("another", &[]);
    assert!(!is_sent(&cluster, "POST", &stateless, &stateless));
    let hash = annotations(json!({"karpenter.k8s.aws/ec2nodeclass-hash": "1"}));
    assert!(!is_patch_sent(&node_class("default", &[]), &hash));
}

#[test]
fn of_the_driver_only_a_change_to_where_it_runs_reaches_the_webhook() {
    let cluster = failing_closed();
    let is_patch_sent = |object: &Value, patch: &Value| is_sent(&cluster, "MERGE", object, patch);
    let upgrade = template(json!({"containers": [plugin("v1.65.0")]}));
    for (object, is_drivers) in [
        (driver(), true),
        (driver_controller(), true),
        (daemon_set("logs"), false),
    ] {
        assert_eq!(is_patch_sent(&object, &selecting()), is_drivers);
        assert_eq!(
            is_sent(&cluster, "DELETE", &object, &Value::Null),
            is_drivers
        );
        assert!(!is_patch_sent(&object, &upgrade));
    }
    let scaled =
        |count: usize| is_patch_sent(&driver_controller(), &spec(json!({"replicas": count})));
    assert_eq!((scaled(0), scaled(3)), (true, false));
}
