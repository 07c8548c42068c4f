//! Karpenter pools through the webhook, in each API version, on the stand-in CRDs and on
//! Karpenter's own.

use crate::support::*;

/// Runs a test on clusters where these pools had a node before the operator came.
fn in_each_version(running: &[&str], test: impl Fn(&Karpenter, &Cluster, Operator)) {
    for version in ["v1", "v1beta1", "v1alpha5"] {
        Karpenter(version).with_each_set_of_crds(|karpenter, cluster| {
            for name in running {
                cluster.put_all(&[karpenter.pool(name), karpenter.claim(name)]);
            }
            test(karpenter, cluster, cluster.operator());
        });
    }
}

#[test]
fn a_new_pool_gets_the_taint_and_applies_again_with_every_client() {
    in_each_version(&[], |karpenter, cluster, _operator| {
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
                manifests
                    .each_ref()
                    .map(|pool| karpenter.taints(&cluster.get(pool))),
                [json!([ebs_taint()]), json!([own, ebs_taint()])]
            );
            cluster.put(&karpenter.claim(&client.name()));
            client.apply_again(cluster, &manifests);
        }
    });
}

#[test]
fn an_edit_and_its_revert_leave_the_template_as_written() {
    in_each_version(&["changing"], |karpenter, cluster, _operator| {
        let pool = karpenter.pool("changing");
        let before = karpenter.template(&cluster.get(&pool));
        assert_eq!(
            karpenter.taints(&cluster.put(&pool.clone().with(karpenter.node_label()))),
            Value::Null
        );
        assert_eq!(karpenter.template(&cluster.put(&pool)), before);
    });
}

#[test]
fn the_remedy_gives_a_running_pool_the_taint_once() {
    in_each_version(&["opting", "other"], |karpenter, cluster, _operator| {
        cluster.change_policy(&json!({"nodePools": {"taintNewNodes": false}}));
        let missing = || cluster.violations("StartupTaintMissing");
        becomes(&2, || missing().len());
        let violation = missing()
            .into_iter()
            .find(|violation| violation["object"]["name"] == "opting")
            .unwrap();
        assert!(text(&violation["message"]).contains("replace 1 node"));
        cluster.sh(text(&violation["commands"][0]), "").ok();
        let pool = karpenter.pool("opting");
        assert_eq!(karpenter.taints(&cluster.get(&pool)), json!([ebs_taint()]));
        becomes(&1, || missing().len());

        cluster.change_policy(&policy_taints(json!([ebs_taint(), efs_taint()])));
        assert_eq!(
            karpenter.taints(&cluster.patch(&pool, &karpenter.limit(9))),
            json!([ebs_taint()])
        );
    });
}

#[test]
fn a_pool_that_is_created_again_keeps_its_template() {
    in_each_version(&["changing"], |karpenter, cluster, operator| {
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
    });
}

#[test]
fn no_template_changes_whatever_becomes_of_the_policy_and_the_operator() {
    in_each_version(&["running"], |karpenter, cluster, operator| {
        cluster.put_all(&[karpenter.pool("replace"), karpenter.claim("replace")]);
        let pools = [karpenter.pool("running"), karpenter.pool("replace")];
        let templates = || {
            pools
                .each_ref()
                .map(|pool| karpenter.template(&cluster.get(pool)))
        };
        let (before, mut round) = (templates(), 0);
        let mut survive = |event: &str, is_up: bool| {
            round += 1;
            for pool in &pools {
                cluster.patch(
                    pool,
                    &annotations(json!({"karpenter.sh/nodepool-hash": round.to_string()})),
                );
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
        cluster.put_all(&[
            karpenter.pool("during-outage"),
            in_tree("during-outage", json!({})),
        ]);
        cluster
            .sh("helm uninstall volumeguard -n volumeguard", "")
            .ok();
        survive("the uninstall", false);
    });
}

#[test]
fn after_an_uninstall_the_guard_lets_a_taint_go_only_with_new_consent() {
    in_each_version(&["opted"], |karpenter, cluster, operator| {
        cluster.patch(&karpenter.pool("opted"), &replaceable());
        cluster.put_all(&[karpenter.pool("injected"), karpenter.claim("injected")]);
        for name in ["opted", "injected"] {
            let stored = cluster.get(&karpenter.pool(name));
            assert_eq!(karpenter.taints(&stored), json!([ebs_taint()]), "{name}");
        }
        drop(operator);
        cluster
            .sh("helm uninstall volumeguard -n volumeguard", "")
            .ok();
        let replace =
            |name, patch| Client::Replace.apply(cluster, &[karpenter.pool(name).with(patch)]);
        let with_taint = |taint: Value| karpenter.node_spec(json!({"startupTaints": [taint]}));

        for other in [json!({"effect": "NoSchedule"}), json!({"value": "other"})] {
            replace("injected", with_taint(ebs_taint().with(other))).fails_with("effect or value");
        }
        // The consent that let the taint in does not let it go.
        replace("opted", replaceable().with(ignored())).fails_with("volumeguard fix");
        replace("injected", replaceable()).fails_with("volumeguard fix");

        // The guard's two ways out.
        replace("opted", with_taint(ebs_taint())).ok();
        replace("injected", replaceable().with(ignored())).ok();
    });
}
