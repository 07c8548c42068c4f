//! What the reconciler and `audit` report, and where.

use crate::remedies::run_commands;
use crate::support::*;

/// A cluster with one violation, of `SelectedNodeGone`, and the claim that has it.
fn with_a_tied_claim() -> (Cluster, Value) {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s"}));
    let tied = json!({"volume.kubernetes.io/selected-node": "gone"});
    let claim = new_claim("tied", "gp3").with(annotations(tied));
    let class = class("gp3").with(topology(ZONE, &[A]));
    cluster.put_all(&[
        driver(),
        node("n1", A),
        csi_node("n1", 25),
        class,
        claim.clone(),
    ]);
    (cluster, claim)
}

fn mend(cluster: &Cluster) {
    run_commands(cluster, &cluster.violations("SelectedNodeGone")[0]);
}

#[test]
fn a_rule_name_that_does_not_exist_is_named() {
    let cluster = Cluster::with_chart(&[], &json!({"rules": {"Typo": {}}}));
    let _operator = cluster.operator();
    cluster.condition("Ready", "False", "no known rule: Typo");
}

#[test]
fn the_status_and_the_metrics_list_violations_worst_first_until_they_are_mended() {
    let (cluster, _) = with_a_tied_claim();
    cluster.put_all(&[
        node("n1", A).with(spec(json!({"taints": [ebs_taint()]}))),
        class("beta").with(topology(BETA_ZONE, &[A])),
        new_claim("classless", "").with(spec(json!({"storageClassName": null}))),
        attachment("c", "gone"),
    ]);
    let operator = cluster.operator();
    let rules = [
        "NoDefaultClass",
        "SelectedNodeGone",
        "StartupTaintStuck",
        "TopologyKeyUnsupported",
        "StaleAttachment",
    ];
    let violations = || items(&cluster.status()["violations"]).to_vec();
    becomes(&rules, || {
        violations()
            .iter()
            .map(|violation| violation["rule"].clone())
            .collect::<Vec<_>>()
    });
    cluster.condition("Compliant", "False", "4 errors and 1 warning");
    assert!(operator.metric("violations{rule=\"SelectedNodeGone\",severity=\"error\"}") > 0.0);
    for violation in violations() {
        run_commands(&cluster, &violation);
    }
    cluster.condition("Compliant", "True", "");
}

#[test]
fn a_stored_violation_names_its_commands_claim_and_workload() {
    let (cluster, _) = with_a_tied_claim();
    cluster.put(&pod("p", &["tied"]));
    let _operator = cluster.operator();
    cluster.condition("Compliant", "False", "");
    let violation = &cluster.violations("SelectedNodeGone")[0];
    let command = "kubectl annotate pvc -n default tied volume.kubernetes.io/selected-node-";
    assert_eq!(violation["commands"], json!([command]));
    assert_eq!(
        violation["claim"],
        json!({"namespace": "default", "name": "tied"})
    );
    assert_eq!(
        violation["workload"],
        json!({"kind": "Pod", "namespace": "default", "name": "p"})
    );
}

#[test]
fn a_violation_gets_one_event_each_time_that_it_appears() {
    let (cluster, claim) = with_a_tied_claim();
    let operator = cluster.operator();
    let events = || {
        cluster
            .list("v1", "Event")
            .iter()
            .filter(|event| event["reason"] == "SelectedNodeGone")
            .count()
    };
    becomes(&1, events);
    assert!(
        cluster
            .sh("kubectl describe pvc tied", "")
            .out
            .contains("tied to node gone")
    );
    operator.stop();
    let operator = cluster.operator();
    operator.settle();
    assert_eq!(events(), 1, "a new leader does not announce it again");

    mend(&cluster);
    cluster.condition("Compliant", "True", "");
    operator.settle();
    cluster.put(&claim);
    becomes(&2, events);
}

#[test]
fn a_cluster_report_follows_the_violations_once_its_crd_is_there() {
    let (cluster, _) = with_a_tied_claim();
    cluster.put(&attachment("c", "gone"));
    let _operator = cluster.operator();
    cluster.condition("Compliant", "False", "1 error and 1 warning");
    let stand_in = root().join("tests/crds/openreports.yaml");
    cluster.install_crds(&std::env::var_os("OPENREPORTS_CRD").map_or(stand_in, Into::into));
    let report = || {
        cluster.get(&object(
            "openreports.io/v1alpha1",
            "ClusterReport",
            "volumeguard",
        ))
    };
    let summary = json!({"pass": 0, "fail": 1, "warn": 1, "error": 0, "skip": 0});
    becomes(&summary, || report()["summary"].clone());
    assert_eq!(
        report()["results"][0]["resources"][0],
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "namespace": "default",
            "name": "tied",
        })
    );
    mend(&cluster);
    cluster.delete(&attachment("c", "gone"));
    becomes(&json!([]), || report()["results"].clone());
}

fn audit_as(cluster: &Cluster, account: &str) -> Ran {
    let kubeconfig = cluster.kubeconfig_of(account);
    let line = format!(
        "volumeguard audit -o json --fail-on never --kubeconfig {}",
        kubeconfig.display()
    );
    cluster.sh(&line, "")
}

#[test]
fn audit_needs_no_right_to_a_crd_that_is_absent() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let rule = |group: &str| json!({"apiGroups": [group], "resources": ["*"], "verbs": ["list"]});
    let rbac = |kind: &str| object("rbac.authorization.k8s.io/v1", kind, "reader");
    cluster.put_all(&[
        in_release("v1", "ServiceAccount", "reader"),
        rbac("ClusterRole")
            .with(json!({"rules": (["", "apps", "storage.k8s.io", "volumeguard.dev"].map(rule))})),
        rbac("ClusterRoleBinding").with(json!({
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": "ClusterRole",
                "name": "reader",
            },
            "subjects": [{"kind": "ServiceAccount", "namespace": "volumeguard", "name": "reader"}],
        })),
    ]);
    becomes(&0, || audit_as(&cluster, "reader").code);
}

#[test]
fn audit_names_a_context_that_does_not_exist() {
    Cluster::start()
        .sh("volumeguard audit --context nowhere", "")
        .fails_with("nowhere");
}

#[test]
fn what_cannot_be_read_is_never_reported_as_clean() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.put(&node("n1", A));
    let role = cluster.revoke("persistentvolumes", "list");
    becomes(&2, || audit_as(&cluster, "volumeguard").code);
    let refused = audit_as(&cluster, "volumeguard")
        .fails_with("cannot read persistentvolumes: persistentvolumes is forbidden");
    assert!(
        items(&refused.json()["skipped"])
            .iter()
            .any(|skipped| skipped["rule"] == "VolumeStranded")
    );
    let _operator = cluster.operator();
    until("a status", || cluster.status().is_object());
    assert_eq!(cluster.status()["conditions"][1]["status"], "Unknown");
    cluster.condition("Compliant", "Unknown", "persistentvolumes is forbidden");
    cluster.patch(&role, &role);
    cluster.condition("Compliant", "True", "");
}

#[test]
fn five_thousand_violations_fit_the_status_and_hide_no_rule() {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[
        driver(),
        node("n1", A),
        in_tree("gp2", json!({})),
        in_tree_volume("old", A),
        attachment("c", "gone"),
    ]);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let cluster = &cluster;
            scope.spawn(move || {
                for index in 0..1250 {
                    let claim = new_claim(&format!("c-{thread}-{index}"), "")
                        .with(spec(json!({"storageClassName": null})));
                    cluster
                        .request("POST", &Cluster::collection(&claim), &claim)
                        .unwrap();
                }
            });
        }
    });
    let _operator = cluster.operator();
    becomes(&json!({"errors": 5000, "warnings": 1, "infos": 2}), || {
        cluster.status()["summary"].clone()
    });
    let status = cluster.status();
    let violations = items(&status["violations"]);
    assert_eq!(violations.len(), 200);
    let last: Vec<_> = violations[196..]
        .iter()
        .map(|violation| text(&violation["rule"]))
        .collect();
    assert_eq!(
        last,
        [
            "NoDefaultClass",
            "StaleAttachment",
            "InTreeStorageClass",
            "InTreeVolume"
        ]
    );
}

#[test]
fn a_long_message_is_cut_and_its_command_is_not() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let parameters: serde_json::Map<_, _> = (0..100)
        .map(|index| (format!("unknown{index}"), json!("x")))
        .collect();
    cluster.put(&class("wordy").with(json!({"parameters": parameters})));
    let _operator = cluster.operator();
    cluster.condition("Compliant", "False", "");
    let violation = &cluster.violations("InvalidClassParameter")[0];
    let (message, remedy) = (text(&violation["message"]), text(&violation["remedy"]));
    assert_eq!((message.len(), remedy.len()), (1024, 1024));
    assert!(
        remedy.ends_with("...: kubectl delete storageclass wordy"),
        "{remedy}"
    );
}

#[test]
fn a_crd_that_drops_the_newer_fields_causes_no_stream_of_writes() {
    let (cluster, _) = with_a_tied_claim();
    let properties = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let remove = |field| json!({"op": "remove", "path": format!("{properties}/{field}")});
    let fields = [
        "lastHeartbeatTime",
        "violations/items/properties/commands",
        "violations/items/properties/claim",
    ];
    let patch = json!(fields.map(remove));
    cluster
        .sh(
            &format!("kubectl patch crd volumepolicies.volumeguard.dev --type json -p '{patch}'"),
            "",
        )
        .ok();
    let operator = cluster.operator();
    cluster.condition("WebhookReachable", "True", "");
    operator.settle();
    assert_eq!(
        cluster.violations("SelectedNodeGone")[0]["commands"],
        Value::Null
    );
    let writes = || {
        cluster
            .writes()
            .iter()
            .filter(|write| write["objectRef"]["subresource"] == "status")
            .count()
    };
    let before = writes();
    for _ in 0..3 {
        operator.settle();
    }
    assert!(writes() <= before + 1, "only a heartbeat may be written");
}
