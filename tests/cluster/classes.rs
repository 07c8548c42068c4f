//! StorageClasses through the webhook.

use crate::support::*;

fn groups() -> Value {
    static_groups(json!([{"name": "a", "zones": [A]}, {"name": "b", "zones": [B]}]))
}

/// One class for each kind of change.
fn classes_of(client: Client) -> [Value; 6] {
    let name = |suffix: &str| format!("{}-{suffix}", client.name());
    [
        in_tree(
            &name("full"),
            json!({"type": "io1", "fsType": "xfs", "iopsPerGB": "10"}),
        ),
        in_tree(&name("zones"), json!({"zones": "us-east-1b, us-east-1b"})),
        in_tree(&name("beta"), json!({})).with(topology(BETA_ZONE, &[A])),
        in_tree(&name("bare"), Value::Null).with(json!({"volumeBindingMode": null})),
        class(&name("csi")).with(immediate()),
        class(&name("authored")).with(topology(EBS_ZONE, &[B])),
    ]
}

/// Runs a test on a cluster where every client has applied its classes through the webhook.
fn with_applied_classes(test: impl FnOnce(&Cluster)) {
    let policy = groups().with(json!({"storageClasses": {"waitForFirstConsumer": true}}));
    let cluster = Cluster::with_chart(&[], &policy);
    let _operator = cluster.operator();
    for client in CLIENTS {
        client.apply(&cluster, &classes_of(client)).ok();
    }
    test(&cluster);
}

#[test]
fn a_manifest_that_was_changed_applies_again_with_every_client() {
    let translated = json!({
        "type": "io1",
        "csi.storage.k8s.io/fstype": "xfs",
        "iopsPerGB": "10",
        "allowAutoIOPSPerGBIncrease": "true",
    });
    with_applied_classes(|cluster| {
        for client in CLIENTS {
            let stored = classes_of(client).map(|manifest| cluster.get(&manifest));
            for class in &stored {
                assert_eq!(class["provisioner"], DRIVER);
                assert_eq!(class["volumeBindingMode"], "WaitForFirstConsumer");
            }
            assert_eq!(
                stored.each_ref().map(zones_of),
                [&[A, B][..], &[B], &[A], &[A, B], &[A, B], &[B]]
            );
            assert_eq!(stored[0]["parameters"], translated);
            client.apply_again(cluster, &classes_of(client));
        }
    });
}

#[test]
fn it_applies_again_after_its_list_has_grown_and_the_policy_has_gone() {
    with_applied_classes(|cluster| {
        cluster.change_policy(&static_groups(json!([{"name": "all", "zones": [A, B, C]}])));
        for client in CLIENTS {
            for index in [0, 3, 4] {
                becomes(&[A, B, C], || {
                    zones_of(&cluster.get(&classes_of(client)[index]))
                });
            }
        }
        cluster.delete(&policy(json!({})));
        for client in CLIENTS {
            client.apply_again(cluster, &classes_of(client));
        }
    });
}

#[test]
fn a_real_change_to_a_parameter_is_still_refused() {
    with_applied_classes(|cluster| {
        for client in CLIENTS {
            let mut changed = classes_of(client);
            changed[0]["parameters"]["fsType"] = "ext4".into();
            client.apply(cluster, &changed).fails_with("parameters");
        }
    });
}

#[test]
fn an_author_takes_a_list_over_with_every_client() {
    with_applied_classes(|cluster| {
        for client in CLIENTS {
            let mut taken_over = classes_of(client);
            taken_over[4] = taken_over[4].clone().with(topology(ZONE, &[C]));
            client.apply(cluster, &taken_over).ok();
            let stored = cluster.get(&taken_over[4]);
            assert_eq!(zones_of(&stored), [C], "{client:?}");
            assert_eq!(
                stored["metadata"]["annotations"][MANAGED],
                Value::Null,
                "{client:?}"
            );
        }
    });
}

#[test]
fn a_stored_in_tree_class_stays_writable_and_waits_for_its_migration() {
    let cluster = Cluster::with_chart(&[], &groups());
    let gp2 = in_tree("gp2", json!({"type": "gp2", "fsType": "ext4"}));
    Client::Kubectl
        .apply(&cluster, std::slice::from_ref(&gp2))
        .ok();
    let _operator = cluster.operator();
    becomes(&[A, B], || cluster.zones("gp2"));
    cluster.sh("kubectl label storageclass gp2 team=a", "").ok();
    Client::Kubectl.apply_again(&cluster, std::slice::from_ref(&gp2));
    assert_eq!(cluster.get(&gp2)["provisioner"], IN_TREE);
    becomes(&"Applied", || {
        cluster.status()["mutations"][1]["state"].clone()
    });
    let waiting = &cluster.status()["mutations"][0];
    assert_eq!(
        (&waiting["change"], &waiting["state"]),
        (&json!("Provisioner"), &json!("Waiting"))
    );
    assert!(text(&waiting["message"]).ends_with("volumeguard migrate storageclass gp2"));
}

fn dry_run(cluster: &Cluster, class: &Value, flags: &str) -> Ran {
    cluster.sh(
        &format!("kubectl create --dry-run=server -o json -f - {flags}"),
        &class.to_string(),
    )
}

#[test]
fn the_ignore_label_and_a_skipped_manager_stop_the_rewrite() {
    let cluster = Cluster::with_chart(&[], &groups());
    let (_operator, new) = (cluster.operator(), in_tree("new", json!({})));
    let provisioner =
        |class: &Value, flags| dry_run(&cluster, class, flags).json()["provisioner"].clone();
    assert_eq!(provisioner(&new, ""), DRIVER);
    assert_eq!(provisioner(&new, "--field-manager HashiCorp"), IN_TREE);
    assert_eq!(provisioner(&new.with(ignored()), ""), IN_TREE);
}

#[test]
fn warn_mode_says_what_enforce_would_change() {
    let cluster = Cluster::with_chart(&[], &groups());
    let _operator = cluster.operator();
    cluster.change_policy(&json!({"mode": "Warn"}));
    let warned = dry_run(&cluster, &in_tree("new", json!({})), "").ok();
    assert_eq!(warned.json()["provisioner"], IN_TREE);
    assert!(
        warned
            .err
            .contains("Warn mode: Enforce would set provisioner"),
        "{warned:?}"
    );
}

#[test]
fn deny_errors_refuses_a_new_error_and_leaves_a_stored_one_writable() {
    let cluster = Cluster::with_chart(&[], &groups());
    let _operator = cluster.operator();
    let broken = |name: &str| class(name).with(json!({"parameters": {"encrypted": "True"}}));
    let warning = dry_run(&cluster, &broken("new"), "").ok().err;
    assert!(
        warning.contains("Warning: volumeguard: InvalidClassParameter"),
        "{warning}"
    );
    cluster.put(&broken("stored"));
    cluster.change_policy(&json!({"mode": "Warn", "denyErrors": true}));
    dry_run(&cluster, &broken("new"), "").fails_with("volumes are not encrypted");
    cluster
        .sh("kubectl label storageclass stored still=writable", "")
        .ok();
}

#[test]
fn a_fixed_manifest_applies_with_the_webhook_gone_and_changes_nothing() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    cluster.put_all(&manifests("examples/cluster.yaml"));
    let operator = cluster.operator();
    let folder = cluster.path("repository");
    let in_repository = |line: &str| cluster.sh(&format!("cd {} && {line}", folder.display()), "");
    cluster
        .sh(
            &format!(
                "mkdir {0} && cp examples/nodepool.yaml examples/storageclass.yaml {0}",
                folder.display()
            ),
            "",
        )
        .ok();
    std::fs::write(
        folder.join("zoned.json"),
        in_tree("zoned", json!({"zones": A, "iopsPerGB": "5"})).to_string(),
    )
    .unwrap();
    in_repository("kubectl apply -f .").ok();
    becomes(&[A, B], || cluster.zones("standard"));
    let bookkeeping = json!({
        "metadata": {
            "managedFields": null,
            "resourceVersion": null,
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null},
        },
    });
    let stored = || {
        [class("standard"), class("zoned"), pool("general")]
            .map(|object| cluster.get(&object).with(bookkeeping.clone()))
    };
    let before = stored();
    assert_eq!(
        before[2]["spec"]["template"]["spec"]["startupTaints"],
        json!([ebs_taint()])
    );

    operator.stop();
    cluster
        .sh("helm uninstall volumeguard -n volumeguard", "")
        .ok();
    in_repository("kubectl apply -f storageclass.yaml").fails_with("provisioner");
    in_repository("volumeguard fix -f . --only-applied --write && kubectl apply -f .").ok();
    assert_eq!(stored(), before);

    let pinned = in_repository("volumeguard fix -f storageclass.yaml --pin-zones").ok();
    assert!(
        pinned.out.contains("+          - us-east-1b\n") && pinned.err.contains("from the cluster"),
        "{pinned:?}"
    );
}
