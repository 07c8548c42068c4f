//! The new nodes of a running pool, on the stand-in CRDs and on Karpenter's own.

use crate::support::*;

#[test]
fn v1() {
    Karpenter("v1").with_each_set_of_crds(story);
}

#[test]
fn v1beta1() {
    Karpenter("v1beta1").with_each_set_of_crds(story);
}

fn story(karpenter: &Karpenter, cluster: &Cluster) {
    Client::Terraform.apply(cluster, &[karpenter.pool("running")]).ok();
    let (first, pool) = (karpenter.launch(cluster, "running"), cluster.get(&karpenter.pool("running")));
    let operator = cluster.operator();
    let next = || karpenter.next_taints(cluster, "running");

    assert_eq!(karpenter.launch(cluster, "running")["spec"]["startupTaints"], json!([ebs_taint()]));
    served_as(cluster, "Applied", "on its NodeClaim");
    assert_eq!(cluster.patch(&first, &labels(json!({"a": "b"})))["spec"], first["spec"]);

    let stuck = node("n1", A).with(spec(json!({"taints": [ebs_taint()]})));
    cluster.change_policy(&json!({"gracePeriod": "0s"}));
    for (obstacle, state, words) in [
        (stuck, "Waiting", "node n1 is stuck"),
        (daemon_set("aws-node"), "Declined", "DaemonSet default/aws-node"),
        (driver().with(template(json!({"containers": [plugin("v1.44.0")]}))), "Declined", "driver is 1.44.0"),
    ] {
        cluster.put(&obstacle);
        served_as(cluster, state, words);
        assert_eq!(next(), Value::Null, "{words}");
        cluster.delete(&obstacle);
        cluster.put(&driver());
        becomes(&json!([ebs_taint()]), next);
    }

    hanging_or_down_it_lets_a_node_launch(karpenter, cluster, operator);
    assert_eq!(cluster.get(&pool), pool);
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
fn hanging_or_down_it_lets_a_node_launch(karpenter: &Karpenter, cluster: &Cluster, operator: Operator) {
    let failed_calls = || {
        let log = std::fs::read_to_string(cluster.path("apiserver.log")).unwrap();
        log.lines()
            .filter(|line| line.starts_with('W') && line.contains("failing open"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    operator.process.signal("STOP");
    let before = failed_calls().len();
    assert_eq!(karpenter.launch(cluster, "running")["spec"]["startupTaints"], Value::Null);
    let calls = &failed_calls()[before..];
    assert!(
        calls.len() == 1 && calls[0].contains("/mutate?timeout=1s") && calls[0].contains("deadline"),
        "{calls:#?}"
    );

    drop(operator);
    assert_eq!(karpenter.launch(cluster, "running")["spec"]["startupTaints"], Value::Null);
}

fn running_pool() -> Cluster {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    cluster.put_all(&[driver(), node_class("default", &[A]), pool("running"), node_claim("c", "running")]);
    cluster
}

fn audit_warns(cluster: &Cluster, flags: &str, input: &str) -> bool {
    let report = cluster.sh(&format!("volumeguard audit -o json {flags}"), input).ok().json();
    items(&report["violations"]).iter().any(|violation| violation["rule"] == "StartupTaintMissing")
}

#[test]
fn a_running_pool_has_no_warning_only_while_the_operator_serves_it() {
    let cluster = running_pool();
    assert!(audit_warns(&cluster, "", ""));

    let operator = cluster.operator();
    cluster.condition("Compliant", "True", "");
    assert!(!audit_warns(&cluster, "", ""));
    assert_eq!(cluster.sh("kubectl label nodepools.karpenter.sh running a=b", "").ok().err, "");
    let dump = cluster
        .sh("kubectl get volumepolicy,daemonsets,nodepools.karpenter.sh,nodeclaims -o yaml", "")
        .ok()
        .out;
    assert!(audit_warns(&cluster, "-f -", &dump));

    operator.stop();
    assert!(audit_warns(&cluster, "", ""));
}

#[test]
fn a_running_pool_keeps_its_warning_if_the_webhook_is_not_registered_for_node_claims() {
    let cluster = running_pool();
    cluster.chart("upgrade", &json!({"webhook": {"nodeClaims": false}})).ok();
    let _operator = cluster.operator();
    cluster.condition("WebhookReachable", "True", "not registered for NodeClaims");
    assert_eq!(cluster.violations("StartupTaintMissing").len(), 1);
    assert!(audit_warns(&cluster, "", ""));
    assert_eq!(Karpenter("v1").next_taints(&cluster, "running"), Value::Null);
}
