//! StorageClasses through the webhook.

use crate::support::*;

fn groups() -> Value {
    static_groups(json!([{"name": "a", "zones": [A]}, {"name": "b", "zones": [B]}]))
}

#[test]
fn a_manifest_that_applied_once_applies_again_with_every_client() {
    let cluster =
        Cluster::with_chart(&[], &groups().with(json!({"storageClasses": {"waitForFirstConsumer": true}})));
    let _operator = cluster.operator();
    let manifests = |client: Client| {
        let name = |suffix: &str| format!("{}-{suffix}", client.name());
        [
            in_tree(&name("full"), json!({"type": "io1", "fsType": "xfs", "iopsPerGB": "10"})),
            in_tree(&name("zones"), json!({"zones": "us-east-1b, us-east-1b"})),
            in_tree(&name("beta"), json!({})).with(topology(BETA_ZONE, &[A])),
            in_tree(&name("bare"), Value::Null).with(json!({"volumeBindingMode": null})),
            class(&name("csi")).with(immediate()),
            class(&name("authored")).with(topology(EBS_ZONE, &[B])),
        ]
    };
    for client in CLIENTS {
        client.apply(&cluster, &manifests(client)).ok();
        let stored = manifests(client).map(|manifest| cluster.get(&manifest));
        assert!(
            stored.iter().all(|class| class["provisioner"] == DRIVER
                && class["volumeBindingMode"] == "WaitForFirstConsumer")
        );
        assert_eq!(
            stored.each_ref().map(|class| zones_of(class).join(",")),
            [&[A, B][..], &[B], &[A], &[A, B], &[A, B], &[B]].map(|z| z.join(","))
        );
        let translated = json!({"type": "io1", "csi.storage.k8s.io/fstype": "xfs", "iopsPerGB": "10", "allowAutoIOPSPerGBIncrease": "true"});
        assert_eq!(stored[0]["parameters"], translated);
        client.apply_again(&cluster, &manifests(client));
    }

    // Nor does a list that the leader has widened since, or a policy that has gone, get in the way.
    cluster.change_policy(&static_groups(json!([{"name": "all", "zones": [A, B, C]}])));
    for client in CLIENTS {
        for index in [0, 3, 4] {
            becomes(&[A, B, C], || zones_of(&cluster.get(&manifests(client)[index])));
        }
    }
    cluster.delete(&policy(json!({})));
    for client in CLIENTS {
        client.apply_again(&cluster, &manifests(client));
        let mut changed = manifests(client);
        changed[0]["parameters"]["fsType"] = "ext4".into();
        client.apply(&cluster, &changed).fails_with("parameters");

        let mut taken_over = manifests(client);
        taken_over[4] = taken_over[4].clone().with(topology(ZONE, &[C]));
        client.apply(&cluster, &taken_over).ok();
        let stored = cluster.get(&taken_over[4]);
        assert_eq!(
            (zones_of(&stored), &stored["metadata"]["annotations"][MANAGED]),
            (vec![C.to_owned()], &Value::Null),
            "{client:?}"
        );
    }
}

#[test]
fn a_stored_in_tree_class_stays_writable_and_the_policy_says_what_may_change() {
    let cluster = Cluster::with_chart(&[], &groups());
    let gp2 = in_tree("gp2", json!({"type": "gp2", "fsType": "ext4"}));
    Client::Kubectl.apply(&cluster, std::slice::from_ref(&gp2)).ok();
    let _operator = cluster.operator();
    becomes(&[A, B], || cluster.zones("gp2"));
    cluster.sh("kubectl label storageclass gp2 team=a", "").ok();
    Client::Kubectl.apply_again(&cluster, std::slice::from_ref(&gp2));
    assert_eq!(cluster.get(&gp2)["provisioner"], IN_TREE);
    becomes(&"Applied", || cluster.status()["mutations"][1]["state"].clone());
    let waiting = &cluster.status()["mutations"][0];
    assert_eq!((&waiting["change"], &waiting["state"]), (&json!("Provisioner"), &json!("Waiting")));
    assert!(text(&waiting["message"]).ends_with("volumeguard migrate storageclass gp2"));

    let dry_run = |class: &Value, flags: &str| {
        cluster.sh(&format!("kubectl create --dry-run=server -o json -f - {flags}"), &class.to_string())
    };
    let (new, broken) =
        (in_tree("new", json!({})), class("broken").with(json!({"parameters": {"encrypted": "True"}})));
    assert_eq!(dry_run(&new, "").json()["provisioner"], DRIVER);
    assert_eq!(dry_run(&new.clone().with(ignored()), "").json()["provisioner"], IN_TREE);
    assert_eq!(dry_run(&new, "--field-manager HashiCorp").json()["provisioner"], IN_TREE);
    assert!(dry_run(&broken, "").ok().err.contains("Warning: volumeguard: InvalidClassParameter"));

    cluster.put(&broken.clone().with(json!({"metadata": {"name": "stored"}})));
    cluster.change_policy(&json!({"mode": "Warn", "denyErrors": true}));
    let warned = dry_run(&new, "").ok();
    assert!(
        warned.json()["provisioner"] == IN_TREE
            && warned.err.contains("Warn mode: Enforce would set provisioner")
    );
    dry_run(&broken, "").fails_with("volumes are not encrypted");
    cluster.sh("kubectl label storageclass stored still=writable", "").ok();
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
    let bookkeeping = json!({"metadata": {
        "managedFields": null, "resourceVersion": null, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null},
    }});
    let stored = || {
        [class("standard"), class("zoned"), pool("general")]
            .map(|object| cluster.get(&object).with(bookkeeping.clone()))
    };
    let before = stored();
    assert_eq!(before[2]["spec"]["template"]["spec"]["startupTaints"], json!([ebs_taint()]));

    operator.stop();
    cluster.sh("helm uninstall volumeguard -n volumeguard", "").ok();
    in_repository("kubectl apply -f storageclass.yaml").fails_with("provisioner");
    in_repository("volumeguard fix -f . --only-applied --write && kubectl apply -f .").ok();
    assert_eq!(stored(), before);

    let pinned = in_repository("volumeguard fix -f storageclass.yaml --pin-zones").ok();
    assert!(
        pinned.out.contains("+          - us-east-1b\n") && pinned.err.contains("from the cluster"),
        "{pinned:?}"
    );
}
