//! What the real Karpenter makes of the startup taint that we add.

use super::*;

/// It may not be disrupted, so that a NodeClaim that has drifted stays to be seen.
fn held_pool(name: &str) -> Value {
    let budgets = json!({"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}});
    kwok::adapted(&pool(name).with(spec(budgets)).with(template(
        json!({"requirements": [requirement(ZONE, "In", &[A])]}),
    )))
}

/// A pod that needs a node of its own from the pool.
fn lone_pod(name: &str, pool: &str) -> Value {
    let container =
        json!({"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]});
    pod(name, &[]).with(spec(
        json!({"nodeSelector": {"karpenter.sh/nodepool": pool}, "containers": [container]}),
    ))
}

fn claims(cluster: &Cluster) -> Vec<Value> {
    cluster.list("karpenter.sh/v1", "NodeClaim")
}

/// Creates the pod, and returns the NodeClaim and the Node that it gets. The test is the kubelet,
/// and reports the node Ready.
fn launch(cluster: &Cluster, pod: &Value) -> (Value, Value) {
    let earlier: Vec<Value> = claims(cluster)
        .iter()
        .map(|claim| claim["metadata"]["name"].clone())
        .collect();
    cluster.put(pod);
    let claim = wait("a registered NodeClaim", || {
        let mut new = claims(cluster)
            .into_iter()
            .filter(|claim| !earlier.contains(&claim["metadata"]["name"]));
        new.find(|claim| kwok::condition(claim, "Registered") == "True")
            .ok_or(())
    });
    let node = object("v1", "Node", text(&claim["status"]["nodeName"]));
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let node = cluster
        .request("MERGE", &format!("{}/status", Cluster::url(&node)), &ready)
        .unwrap();
    (claim, node)
}

/// The test is the driver too, and removes the taints.
fn start_driver(cluster: &Cluster, pod: &Value, (claim, node): &(Value, Value)) {
    cluster.patch(node, &spec(json!({"taints": null})));
    becomes(&node["metadata"]["name"], || {
        cluster.get(pod)["spec"]["nodeName"].clone()
    });
    until("initialization", || {
        kwok::condition(&cluster.get(claim), "Initialized") == "True"
    });
}

/// Returns the keys of the taints that the new node had.
fn run_on_new_node(cluster: &Cluster, name: &str, pool: &str) -> Vec<Value> {
    let pod = lone_pod(name, pool);
    let launched = launch(cluster, &pod);
    start_driver(cluster, &pod, &launched);
    items(&launched.1["spec"]["taints"])
        .iter()
        .map(|taint| taint["key"].clone())
        .collect()
}

/// With a pool that has a node from before volumeguard.
fn running_cluster() -> (Cluster, [Process; 2]) {
    require_isolation();
    let cluster = Cluster::start_new(&[]);
    kwok::install(&cluster, "0s");
    cluster.put_all(&[driver(), node_class("default", &[A]), held_pool("running")]);
    let programs = [kwok::start(&cluster), cluster.start_part("scheduler")];
    assert_eq!(run_on_new_node(&cluster, "before", "running"), [""; 0]);
    (cluster, programs)
}

#[test]
#[ignore = "needs Karpenter; run scripts/compare-autoscalers"]
fn a_node_claims_taint_reaches_its_node_and_holds_pods_back_until_it_is_removed() {
    let (cluster, _programs) = running_cluster();
    cluster.chart("install", &json!({})).ok();
    let _operator = cluster.operator();
    let pod = lone_pod("held", "running");
    let launched = launch(&cluster, &pod);
    assert_eq!(launched.0["spec"]["startupTaints"], json!([ebs_taint()]));
    assert_eq!(launched.1["spec"]["taints"], json!([ebs_taint()]));

    until("the scheduler to mind the taint", || {
        cluster.get(&pod)["status"]["conditions"]
            .to_string()
            .contains("untolerated taint")
    });
    until("Karpenter to wait for it", || {
        cluster.get(&launched.0)["status"]["conditions"]
            .to_string()
            .contains("StartupTaintsExist")
    });
    start_driver(&cluster, &pod, &launched);
    assert_eq!(
        claims(&cluster).len(),
        2,
        "Karpenter launched another node meanwhile"
    );
}

/// Edits the template of a pool of its own, and waits until Karpenter has marked that pool's
/// NodeClaim. Every other NodeClaim was written to before, so Karpenter has judged those too.
fn drifted(cluster: &Cluster, stage: &str) -> Vec<Value> {
    let control = held_pool(stage).with(ignored());
    cluster.put(&control);
    run_on_new_node(cluster, stage, stage);
    for claim in claims(cluster) {
        cluster.patch(&claim, &annotations(json!({"example.com/stage": stage})));
    }
    cluster.patch(
        &control,
        &spec(json!({"template": {"metadata": {"labels": {"edited": "true"}}}})),
    );
    let pools = || -> Vec<Value> {
        let marked = claims(cluster)
            .into_iter()
            .filter(|claim| !kwok::condition(claim, "Drifted").is_empty());
        marked
            .map(|claim| claim["metadata"]["labels"]["karpenter.sh/nodepool"].clone())
            .collect()
    };
    until("the control's drift", || pools().contains(&json!(stage)));
    pools()
}

#[test]
#[ignore = "needs Karpenter; run scripts/compare-autoscalers"]
fn installing_upgrading_and_removing_volumeguard_drifts_nothing() {
    let (cluster, _programs) = running_cluster();
    let pools = [held_pool("running"), held_pool("young")];
    cluster.chart("install", &json!({})).ok();
    let operator = cluster.operator();
    cluster.put_all(&pools);
    assert_eq!(
        Karpenter("v1").taints(&cluster.get(&pools[1])),
        json!([ebs_taint()])
    );
    assert_eq!(run_on_new_node(&cluster, "a", "running"), [TAINT]);
    assert_eq!(run_on_new_node(&cluster, "b", "young"), [TAINT]);
    assert_eq!(drifted(&cluster, "installed"), ["installed"]);

    let more = policy_taints(json!([ebs_taint(), efs_taint()]));
    cluster
        .chart("upgrade", &json!({"policy": {"spec": more}}))
        .ok();
    operator.stop();
    let operator = cluster.operator();
    cluster.put_all(&pools);
    assert_eq!(run_on_new_node(&cluster, "c", "young").len(), 2);
    assert_eq!(drifted(&cluster, "upgraded"), ["installed", "upgraded"]);

    cluster
        .sh("helm uninstall volumeguard -n volumeguard", "")
        .ok();
    operator.stop();
    cluster.put_all(&pools);
    assert_eq!(run_on_new_node(&cluster, "d", "running"), [""; 0]);
    assert_eq!(
        drifted(&cluster, "removed"),
        ["installed", "removed", "upgraded"]
    );
}
