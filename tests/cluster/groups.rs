//! Node groups from the cluster itself, as their CRDs and rights come and go.

use crate::support::*;

#[test]
fn crds_may_come_change_version_and_go_while_the_operator_runs() {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[node("n1", A), class("gp3")]);
    let _operator = cluster.operator();
    cluster.condition("NodeGroupsComplete", "True", "");
    becomes(&[A], || cluster.zones("gp3"));

    cluster.install_crds(&root().join("tests/crds/karpenter-v1beta1.yaml"));
    let beta = |object: Value| {
        let api_version = format!("{}beta1", text(&object["apiVersion"]));
        object.with(json!({"apiVersion": api_version}))
    };
    cluster.put(&beta(pool("p")));
    cluster.condition("NodeGroupsComplete", "False", "NodePool p names no zones");
    cluster.put(&beta(node_class("default", &[B])));
    becomes(&[A, B], || cluster.zones("gp3"));

    for mut crd in manifests("tests/crds/karpenter-v1.yaml") {
        let old = crd["spec"]["versions"][0]
            .clone()
            .with(json!({"name": "v1beta1", "served": false, "storage": false}));
        crd["spec"]["versions"].as_array_mut().unwrap().push(old);
        cluster.patch(&crd, &crd);
    }
    until("the new version", || {
        cluster.get(&node_class("default", &[])).is_object()
    });
    cluster.put(&node_class("default", &[B, C]));
    becomes(&[A, B, C], || cluster.zones("gp3"));

    cluster.install_crds(&root().join("tests/crds/cluster-api.yaml"));
    cluster.put(&machine_deployment("md", Some("us-east-1d")));
    cluster
        .sh("kubectl delete -f tests/crds/karpenter-v1.yaml", "")
        .ok();
    becomes(&[A, "us-east-1d"], || cluster.zones("gp3"));
    cluster.condition("Ready", "True", "");
}

#[test]
fn an_object_that_does_not_parse_is_named_and_stops_nothing_else() {
    let cluster = Cluster::with_chart(&["cluster-api"], &json!({}));
    cluster.put_all(&[node("n1", A), class("gp3")]);
    let _operator = cluster.operator();
    becomes(&[A], || cluster.zones("gp3"));
    cluster.put(&machine_deployment("odd", None).with(spec(json!({"replicas": "many"}))));
    cluster.condition(
        "NodeGroupsComplete",
        "False",
        "MachineDeployment default/odd: spec.replicas",
    );
    cluster.put(&machine_deployment("later", Some(B)));
    becomes(&[A, B], || cluster.zones("gp3"));
}

#[test]
fn a_forbidden_watch_is_named_narrows_nothing_and_hides_no_node() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[
        driver(),
        node_class("default", &[A, B]),
        pool("p"),
        node("n1", A),
        class("gp3").with(immediate()),
    ]);
    let operator = cluster.operator();
    becomes(&[A, B], || cluster.zones("gp3"));
    operator.stop();

    let role = cluster.revoke("nodepools", "watch");
    cluster.revoke("nodeclaims", "list");
    cluster.put(&node_class("default", &[A]));
    let operator = cluster.operator();
    cluster.condition(
        "NodeGroupsComplete",
        "False",
        "cannot watch resource \"nodepools\"",
    );
    assert_eq!(
        cluster.put(&pool("new"))["spec"]["template"]["spec"]["startupTaints"],
        Value::Null
    );
    assert!(cluster.put(&class("new"))["allowedTopologies"].is_null());
    operator.settle();
    assert_eq!(cluster.zones("gp3"), [A, B]);
    assert!(operator.metric("source_healthy{source=\"nodepools\"}") < 1.0);

    cluster.patch(&role, &role);
    becomes(&[A], || cluster.zones("gp3"));
    becomes(&[A], || cluster.zones("new"));
}
