//! Karpenter pools through the webhook, in each API version, on the stand-in CRDs and on Karpenter's own.

use crate::support::*;

#[test]
fn v1() {
    Karpenter("v1").with_each_set_of_crds(story);
}

#[test]
fn v1beta1() {
    Karpenter("v1beta1").with_each_set_of_crds(story);
}

#[test]
fn v1alpha5() {
    Karpenter("v1alpha5").with_each_set_of_crds(story);
}

fn story(karpenter: &Karpenter, cluster: &Cluster) {
    for name in ["running", "changing", "opting"] {
        cluster.put_all(&[karpenter.pool(name), karpenter.claim(name)]);
    }
    let operator = cluster.operator();
    new_pools_apply_twice(karpenter, cluster);
    an_edit_and_its_revert_leave_the_template_as_written(karpenter, cluster);
    the_remedy_gives_a_running_pool_the_taint_once(karpenter, cluster);
    a_pool_created_again_keeps_its_template(karpenter, cluster, &operator);
    no_template_changes_unasked(karpenter, cluster, operator);
}

fn new_pools_apply_twice(karpenter: &Karpenter, cluster: &Cluster) {
    let own = json!({"key": "example.com/agent", "effect": "NoSchedule"});
    for client in CLIENTS {
        let manifests = [
            karpenter.pool(&client.name()),
            karpenter
                .pool(&format!("{}-own", client.name()))
                .with(karpenter.node_spec(json!({"startupTaints": [own]}))),
        ];
        client.apply(cluster, &manifests).ok();
        assert_eq!(
            manifests.each_ref().map(|pool| karpenter.taints(&cluster.get(pool))),
            [json!([ebs_taint()]), json!([own, ebs_taint()])]
        );
        cluster.put(&karpenter.claim(&client.name()));
        client.apply_again(cluster, &manifests);
    }
}

fn an_edit_and_its_revert_leave_the_template_as_written(karpenter: &Karpenter, cluster: &Cluster) {
    let pool = karpenter.pool("changing");
    let before = karpenter.template(&cluster.get(&pool));
    assert_eq!(karpenter.taints(&cluster.put(&pool.clone().with(karpenter.node_label()))), Value::Null);
    assert_eq!(karpenter.template(&cluster.put(&pool)), before);
}

fn the_remedy_gives_a_running_pool_the_taint_once(karpenter: &Karpenter, cluster: &Cluster) {
    cluster.change_policy(&json!({"nodePools": {"taintNewNodes": false}}));
    let missing = || cluster.violations("StartupTaintMissing");
    becomes(&3, || missing().len());
    let violation = missing().into_iter().find(|violation| violation["object"]["name"] == "opting").unwrap();
    assert!(text(&violation["message"]).contains("replace 1 node"));
    cluster.sh(text(&violation["remedy"]), "").ok();
    let pool = karpenter.pool("opting");
    assert_eq!(karpenter.taints(&cluster.get(&pool)), json!([ebs_taint()]));
    becomes(&2, || missing().len());

    cluster.change_policy(&policy_taints(json!([ebs_taint(), efs_taint()])));
    assert_eq!(karpenter.taints(&cluster.patch(&pool, &karpenter.limit(9))), json!([ebs_taint()]));
    cluster.change_policy(&json!({"nodePools": null}));
}

fn a_pool_created_again_keeps_its_template(karpenter: &Karpenter, cluster: &Cluster, operator: &Operator) {
    cluster.put(&karpenter.pool("tainted"));
    let pools = ["tainted", "changing"].map(|name| {
        karpenter.launch(cluster, name);
        karpenter.pool(name)
    });
    operator.settle();
    for pool in pools {
        let before = karpenter.template(&cluster.get(&pool));
        cluster.delete(&pool);
        assert_eq!(karpenter.template(&cluster.put(&pool)), before);
    }
}

fn no_template_changes_unasked(karpenter: &Karpenter, cluster: &Cluster, operator: Operator) {
    let pools = [karpenter.pool("running"), karpenter.pool("replace")];
    let templates = || pools.each_ref().map(|pool| karpenter.template(&cluster.get(pool)));
    let (before, mut round) = (templates(), 0);
    let mut survive = |event: &str, is_up: bool| {
        round += 1;
        for pool in &pools {
            cluster.patch(pool, &annotations(json!({"karpenter.sh/nodepool-hash": round.to_string()})));
            cluster.patch(pool, &karpenter.limit(round));
        }
        let replaced = Client::Replace.apply(cluster, &pools);
        if is_up {
            replaced.ok()
        } else {
            replaced.fails_with("Karpenter would replace every node of the pool")
        };
        assert_eq!(templates(), before, "after {event}");
    };
    survive("nothing", true);
    cluster.change_policy(&json!({"mode": "Warn", "nodePools": {"startupTaints": []}}));
    survive("Warn mode", true);
    cluster.delete(&policy(json!({})));
    operator.settle();
    survive("the policy's deletion", true);
    drop(operator);
    survive("an outage", false);
    cluster.put_all(&[karpenter.pool("during-outage"), in_tree("during-outage", json!({}))]);
    cluster.sh("helm uninstall volumeguard -n volumeguard", "").ok();
    survive("the uninstall", false);

    for other in [json!({"effect": "NoSchedule"}), json!({"value": "other"})] {
        let respelled = karpenter.node_spec(json!({"startupTaints": [ebs_taint().with(other)]}));
        Client::Replace
            .apply(cluster, &[karpenter.pool("serverside").with(respelled)])
            .fails_with("effect or value");
    }
    // The consent that let the taint in does not let it go.
    Client::Replace
        .apply(cluster, &[karpenter.pool("opting").with(replaceable()).with(ignored())])
        .fails_with("volumeguard fix");

    // The guard's two ways out.
    let fixed =
        karpenter.pool("serverside").with(karpenter.node_spec(json!({"startupTaints": [ebs_taint()]})));
    Client::Replace.apply(cluster, &[fixed]).ok();
    Client::Replace
        .apply(cluster, &[karpenter.pool("replace").with(replaceable())])
        .fails_with("volumeguard fix");
    Client::Replace.apply(cluster, &[karpenter.pool("replace").with(replaceable()).with(ignored())]).ok();
}
