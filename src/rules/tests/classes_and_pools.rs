use super::*;
use crate::api::WebhookReach;

#[test]
fn in_tree_storage_class() {
    let (rule, gp2) = ("InTreeStorageClass", || in_tree("gp2", json!({})));
    fires(&[gp2()], rule, "gp2", Info);
    fires(&[gp2().with(is_default())], rule, "gp2", Warning);
    fires(&[gp2(), new_claim("c", "gp2")], rule, "gp2", Warning);
    quiet(&[class("gce").with(json!({"provisioner": "kubernetes.io/gce-pd"}))], rule);
}

#[test]
fn invalid_class_parameter() {
    let (rule, with) =
        ("InvalidClassParameter", |parameters: Value| [class("c").with(json!({"parameters": parameters}))]);
    for bad in [
        json!({"zone": A}),
        json!({"encrypted": "True"}),
        json!({"iops": "3000", "iopsPerGB": "5"}),
        json!({"throughput": "125Mi"}),
        json!({"type": "GP3"}),
        json!({"fsType": "xfs", "csi.storage.k8s.io/fstype": "xfs"}),
        json!({"csi.storage.k8s.io/fsType": "xfs"}),
    ] {
        fires(&with(bad), rule, "c", Error);
    }
    fires(&with(json!({"encrypt": "true"})), rule, "c", Warning);
    fires(&[in_tree("c", json!({"zone": A, "zones": B}))], rule, "c", Error);
    quiet(
        &with(
            json!({"Type": "gp3", "IOPS": "3000", "fsType": "xfs", "encrypted": "False", "tagSpecification_1": "a=b"}),
        ),
        rule,
    );
    quiet(&with(json!({"encrypted": "True", "kmsKeyId": "key"})), rule);
    quiet(&[in_tree("c", json!({"zones": A}))], rule);
}

#[test]
fn driver_missing() {
    let (rule, default) = ("DriverMissing", || class("gp3").with(is_default()));
    fires_in(&[node("n1", A), default()], rule, "gp3", Error);
    fires_in(&[node("n1", A), class("gp3"), new_claim("c", "gp3")], rule, "gp3", Error);
    quiet_in(&[node("n1", A), class("gp3")], rule);
    quiet_in(&[node("n1", A), default(), driver()], rule);
    quiet_in(&[node("n1", A), default(), csi_node("n1", 25)], rule);
    skipped_in(&[default()], rule);
    let dumped = node("n1", A)
        .with(annotations(json!({"csi.volume.kubernetes.io/nodeid": r#"{"ebs.csi.aws.com":"i-1"}"#})));
    skipped_in(&[dumped, default()], rule);
}

#[test]
fn immediate_binding() {
    let rule = "ImmediateBinding";
    fires(&[class("c").with(json!({"volumeBindingMode": null}))], rule, "c", Warning);
    quiet(&[class("c").with(immediate()).with(topology(ZONE, &[A]))], rule);
    quiet(&[in_tree("c", json!({"zone": A})).with(immediate())], rule);
    quiet(&[class("c").with(immediate()), node_class("default", &[A])], rule);
}

#[test]
fn topology_missing() {
    let rule = "TopologyMissing";
    fires(&[class("c")], rule, "c", Warning);
    quiet(&[in_tree("c", json!({"zones": A}))], rule);
    quiet(&[class("c"), policy(json!({"storageClasses": {"allowedTopologies": false}}))], rule);
    quiet(
        &[class("c"), node("n2", A).with(labels(json!({"topology.ebs.csi.aws.com/outpost-id": "op-1"})))],
        rule,
    );
    skipped_in(&base_with(&[class("c"), unknown_pool()]), rule);
}

#[test]
fn topology_without_capacity() {
    let (rule, wide) = ("TopologyWithoutCapacity", || class("c").with(topology(ZONE, &[A, C])));
    let missing_for = |seconds: i64| {
        let since = crate::api::Timestamp::constant(NOW.as_second() - seconds, 0);
        annotations(
            json!({MANAGED: json!({"key": ZONE, "zones": [A, C], "missingSince": {C: since}}).to_string()}),
        )
    };
    fires(&[wide()], rule, "c", Warning);
    fires(&[wide().with(immediate())], rule, "c", Error);
    fires(&[class("c").with(topology(ZONE, &[C]))], rule, "c", Error);
    fires(&[wide().with(missing_for(700))], rule, "c", Warning);
    quiet(&[wide().with(missing_for(500))], rule);
    let tainted = json!([{"name": "gpu", "zones": [C], "taints": [{"key": "gpu", "effect": "NoSchedule"}]}]);
    quiet(&[wide().with(immediate()), policy(static_groups(tainted))], rule);
    quiet(&[wide(), policy(static_groups(json!([{"name": "c", "zones": [C]}])))], rule);
    skipped_in(&base_with(&[wide(), unknown_pool()]), rule);
}

#[test]
fn topology_key_unsupported() {
    let rule = "TopologyKeyUnsupported";
    let old_driver =
        csi_node("n1", 25).with(spec(json!({"drivers": [{"name": DRIVER, "topologyKeys": [EBS_ZONE]}]})));
    fires(&[class("c").with(topology(BETA_ZONE, &[A]))], rule, "c", Error);
    fires(&[old_driver], rule, "gp3", Error);
    quiet(&[class("c").with(topology(EBS_ZONE, &[A]))], rule);
    quiet(&[in_tree("c", json!({})).with(topology(BETA_ZONE, &[A]))], rule);
}

#[test]
fn several_default_classes() {
    let rule = "SeveralDefaultClasses";
    let beta = annotations(json!({"storageclass.beta.kubernetes.io/is-default-class": "true"}));
    let efs = class("efs").with(json!({"provisioner": "efs.csi.aws.com"})).with(beta).with(young());
    let violation = fires(&[class("a").with(is_default()), efs], rule, "a", Warning);
    assert!(violation.message.ends_with("New claims get efs."), "{}", violation.message);
    let not_default = annotations(json!({"storageclass.kubernetes.io/is-default-class": "false"}));
    quiet(&[class("a").with(is_default()), class("b").with(not_default)], rule);
}

#[test]
fn startup_taint_missing() {
    let rule = "StartupTaintMissing";
    let violation = fires(&[pool("general")], rule, "general", Warning);
    assert!(violation.message.contains("replace 1 node."), "{}", violation.message);
    assert!(
        violation.remedy.starts_with("Run volumeguard") && !violation.remedy.contains(ALLOW),
        "{}",
        violation.remedy
    );
    let provisioner = object("karpenter.sh/v1alpha5", "Provisioner", "old")
        .with(spec(json!({"providerRef": {"name": "x"}})));
    assert_eq!(fires(&[provisioner], rule, "old", Warning).object.kind, "Provisioner");
    quiet(&[pool("general").with(startup_taints(json!([{"key": TAINT, "effect": "NoSchedule"}])))], rule);
    quiet(&[pool("general"), driver().with(template(json!({"containers": [plugin("v1.18.0")]})))], rule);
    skipped_in(&[pool("general")], rule);
}

/// The remedy of `StartupTaintMissing` for the running pool, if it fires.
fn taint_remedy(objects: &[Value], webhook: WebhookReach) -> Option<String> {
    let (fleet, workloads) = cluster(&base_with(&[&[pool("general")], objects].concat()));
    let report = evaluate(&Context { webhook, ..Context::new(&fleet, &workloads, NOW) });
    report
        .violations()
        .find(|violation| violation.rule == "StartupTaintMissing")
        .map(|violation| violation.remedy.clone())
}

#[test]
fn startup_taint_missing_is_quiet_only_while_new_nodes_get_the_taint() {
    assert_eq!(taint_remedy(&[], WebhookReach::Full), None);
    assert!(taint_remedy(&[], WebhookReach::WithoutNodeClaims).unwrap().contains("webhook.nodeClaims"));
    for (object, remedy) in [
        (policy(json!({"mode": "Warn"})), "Set spec.mode to Enforce"),
        (
            driver().with(template(json!({"containers": [plugin("v1.44.0")]}))),
            "Upgrade the EBS driver to 1.45",
        ),
        (node("n2", A).with(spec(json!({"taints": [ebs_taint()]}))), "node n2 is stuck"),
        (policy(json!({"nodePools": {"selector": {"matchLabels": {"a": "b"}}}})), "in the pool's manifest"),
    ] {
        let found = taint_remedy(&[object], WebhookReach::Full).unwrap();
        assert!(found.contains(remedy) && !found.contains(ALLOW), "{found}");
    }
}

#[test]
fn startup_taint_missing_offers_the_opt_in_only_where_a_webhook_acts_on_it() {
    let switched_off = [policy(json!({"nodePools": {"taintNewNodes": false}}))];
    assert_eq!(
        taint_remedy(&switched_off, WebhookReach::Full).unwrap(),
        "kubectl annotate --overwrite nodepools.karpenter.sh general volumeguard.dev/allow-node-replacement=true"
    );
    assert!(!taint_remedy(&switched_off, WebhookReach::Unknown).unwrap().contains(ALLOW));
}

#[test]
fn a_network_plugin_that_does_not_tolerate_the_taint_is_at_fault_only_where_the_pool_has_it() {
    let violation = fires(&[daemon_set("aws-node")], "DriverCannotRun", "general", Error);
    assert!(violation.message.contains("DaemonSet default/aws-node"), "{}", violation.message);
    for rule in ["DriverCannotRun", "StartupTaintMissing"] {
        quiet(&[daemon_set("aws-node"), pool("general")], rule);
    }
}

#[test]
fn startup_taint_misplaced() {
    let (rule, taints) =
        (
            "StartupTaintMisplaced",
            |taint: Value| [pool("general").with(template(json!({"taints": [taint]})))],
        );
    fires(&taints(ebs_taint()), rule, "general", Error);
    quiet(&taints(ebs_taint()), "StartupTaintMissing");
    quiet(&taints(json!({"key": "gpu", "effect": "NoSchedule"})), rule);
}

#[test]
fn driver_cannot_run() {
    let rule = "DriverCannotRun";
    let picky = || driver().with(template(json!({"tolerations": [{"key": TAINT, "operator": "Exists"}]})));
    let gpu = || pool("gpu").with(template(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]})));
    fires(&[picky(), gpu()], rule, "gpu", Warning);
    fires(&[picky(), gpu().with(startup_taints(json!([ebs_taint()])))], rule, "gpu", Error);
    fires(&[driver().with(template(json!({"containers": [plugin("v1.18.0")]})))], rule, "general", Error);
    let first_boot = [
        policy(json!({"nodePools": {"requireDriver": false}})),
        node("n1", A),
        pool("new").with(startup_taints(json!([ebs_taint()]))),
    ];
    fires_in(&first_boot, rule, "new", Warning);
    fires_in(&first_boot[1..], rule, "new", Error);
    quiet(&[gpu()], rule);
    // The affinity that the driver's own chart sets.
    let terms = json!([{"matchExpressions": [
        requirement("eks.amazonaws.com/compute-type", "NotIn", &["fargate", "auto", "hybrid"]),
        requirement("node.kubernetes.io/instance-type", "NotIn", &["a1.medium"]),
    ]}]);
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    quiet(&[driver().with(template(json!({"affinity": affinity})))], rule);
}
