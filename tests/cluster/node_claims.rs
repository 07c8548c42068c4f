//! The new nodes of a running pool, on the stand-in CRDs and on Karpenter's own.

use crate::support::*;

/// Runs a test on clusters where Terraform's pool had a node before the operator came, and checks
/// that the pool is never written to.
fn with_a_running_pool(test: impl Fn(&Karpenter, &Cluster, Operator)) {
    for version in ["v1", "v1beta1"] {
        Karpenter(version).with_each_set_of_crds(|karpenter, cluster| {
            Client::Terraform
                .apply(cluster, &[karpenter.pool("running")])
                .ok();
            karpenter.launch(cluster, "running");
            let pool = cluster.get(&karpenter.pool("running"));
            test(karpenter, cluster, cluster.operator());
            assert_eq!(cluster.get(&pool), pool);
        });
    }
}

#[test]
fn a_new_node_claim_gets_the_taint_and_an_older_one_does_not() {
    with_a_running_pool(|karpenter, cluster, _operator| {
        let older = cluster
            .list(&format!("karpenter.sh/{}", karpenter.0), "NodeClaim")
            .remove(0);
        assert_eq!(
            karpenter.launch(cluster, "running")["spec"]["startupTaints"],
            json!([ebs_taint()])
        );
        served_as(cluster, "Applied", "on its NodeClaim");
        let written = cluster.patch(&older, &labels(json!({"a": "b"})));
        assert_eq!(written["spec"], older["spec"]);
    });
}

#[test]
fn tainting_stops_at_each_obstacle_and_resumes_without_it() {
    with_a_running_pool(|karpenter, cluster, _operator| {
        let next = || karpenter.next_taints(cluster, "running");
        let stuck = node("n1", A).with(spec(json!({"taints": [ebs_taint()]})));
        cluster.change_policy(&json!({"gracePeriod": "0s"}));
        for (obstacle, state, words) in [
            (stuck, "Waiting", "node n1 is stuck"),
            (
                daemon_set("aws-node"),
                "Declined",
                "DaemonSet default/aws-node",
            ),
            (driver_of("v1.44.0"), "Declined", "driver is 1.44.0"),
        ] {
            cluster.put(&obstacle);
            served_as(cluster, state, words);
            assert_eq!(next(), Value::Null, "{words}");
            cluster.delete(&obstacle);
            cluster.put(&driver());
            becomes(&json!([ebs_taint()]), next);
        }
    });
}

#[test]
fn a_node_launches_while_the_webhook_hangs_or_is_down() {
    with_a_running_pool(launch_without_the_webhook);
}

#[track_caller]
fn served_as(cluster: &Cluster, state: &str, words: &str) {
    wait(words, || {
        let mutation = cluster.status()["mutations"][0].clone();
        (mutation["state"] == state && text(&mutation["message"]).contains(words))
            .then_some(())
            .ok_or(mutation)
    });
}

/// The API server's own records show the bound: it made one call, which it cut off after a second.
fn launch_without_the_webhook(karpenter: &Karpenter, cluster: &Cluster, operator: Operator) {
    let failed_calls = || {
        let log = std::fs::read_to_string(cluster.path("apiserver.log")).unwrap();
        log.lines()
            .filter(|line| line.starts_with('W') && line.contains("failing open"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    operator.process.signal("STOP");
    let before = failed_calls().len();
    assert_eq!(
        karpenter.launch(cluster, "running")["spec"]["startupTaints"],
        Value::Null
    );
    let calls = &failed_calls()[before..];
    assert!(
        calls.len() == 1
            && calls[0].contains("/mutate?timeout=1s")
            && calls[0].contains("deadline"),
        "{calls:#?}"
    );

    drop(operator);
    assert_eq!(
        karpenter.launch(cluster, "running")["spec"]["startupTaints"],
        Value::Null
    );
}

fn running_pool() -> Cluster {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    cluster.put_all(&[
        driver(),
        node_class("default", &[A]),
        pool("running"),
        node_claim("c", "running"),
    ]);
    cluster
}

fn audit_warns(cluster: &Cluster, flags: &str, input: &str) -> bool {
    let report = cluster
        .sh(&format!("volumeguard audit -o json {flags}"), input)
        .ok()
        .json();
    items(&report["violations"])
        .iter()
        .any(|violation| violation["rule"] == "StartupTaintMissing")
}

#[test]
fn a_running_pool_has_no_warning_only_while_the_operator_serves_it() {
    let cluster = running_pool();
    assert!(audit_warns(&cluster, "", ""));

    let operator = cluster.operator();
    cluster.condition("Compliant", "True", "");
    assert!(!audit_warns(&cluster, "", ""));
    assert_eq!(
        cluster
            .sh("kubectl label nodepools.karpenter.sh running a=b", "")
            .ok()
            .err,
        ""
    );
    let dump = cluster
        .sh(
            "kubectl get volumepolicy,daemonsets,nodepools.karpenter.sh,nodeclaims -o yaml",
            "",
        )
        .ok()
        .out;
    assert!(audit_warns(&cluster, "-f -", &dump));

    operator.stop();
    assert!(audit_warns(&cluster, "", ""));
}

#[test]
fn a_running_pool_keeps_its_warning_if_the_webhook_is_not_registered_for_node_claims() {
    let cluster = running_pool();
    cluster
        .chart("upgrade", &json!({"webhook": {"nodeClaims": false}}))
        .ok();
    let _operator = cluster.operator();
    cluster.condition("WebhookReachable", "True", "not registered for NodeClaims");
    assert_eq!(cluster.violations("StartupTaintMissing").len(), 1);
    assert!(audit_warns(&cluster, "", ""));
    assert_eq!(
        Karpenter("v1").next_taints(&cluster, "running"),
        Value::Null
    );
}
