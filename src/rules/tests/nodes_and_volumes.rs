use super::*;

/// `count` pods on n1, each with a volume of its own, under a limit.
fn loaded(count: usize, limit: usize) -> Vec<Value> {
    let one = |name: String| [volume(&name, A), claim(&name), pod(&name, &[&name]).with(on("n1"))];
    (0..count).flat_map(|index| one(format!("c{index}"))).chain([csi_node("n1", limit)]).collect()
}

/// A cluster without Karpenter: cluster-autoscaler, these groups, one node of `a`, and a parked volume in zone b.
fn autoscaled(version: &str, groups: Value, more: &[Value]) -> Vec<Value> {
    let own = [
        policy(static_groups(groups)),
        driver(),
        autoscaler(version),
        node("n1", A).with(in_group("a")),
        csi_node("n1", 25),
    ];
    [&own, &[class("gp3"), stateful_set("db"), volume("data-db-0", B), claim("data-db-0")][..], more].concat()
}

fn wants_gpu() -> Value {
    json!({"nodeSelector": {"accelerator": "gpu"}})
}

#[test]
fn startup_taint_stuck() {
    let (rule, tainted) =
        ("StartupTaintStuck", || node("n2", A).with(spec(json!({"taints": [ebs_taint()]}))));
    assert!(fires(&[tainted()], rule, "n2", Error).message.contains("never registered"));
    assert_eq!(
        fires(&[tainted(), csi_node("n2", 25)], rule, "n2", Error).remedy,
        format!("kubectl taint node n2 {TAINT}-")
    );
    quiet(&[tainted().with(young())], rule);
}

#[test]
fn attach_limit_unknown() {
    let rule = "AttachLimitUnknown";
    let with = |node: Value| [node, volume("c", A), claim("c"), pod("p", &["c"]).with(on("n2"))];
    fires(&with(node("n2", A)), rule, "n2", Warning);
    quiet(&with(node("n2", A).with(young())), rule);
    quiet(&[node("n2", A), pod("p", &[]).with(on("n2"))], rule);
}

#[test]
fn attach_limit_near() {
    let rule = "AttachLimitNear";
    fires(&loaded(9, 10), rule, "n1", Warning);
    fires(&loaded(23, 25), rule, "n1", Warning);
    let inline = pod("inline", &[])
        .with(on("n1"))
        .with(spec(json!({"volumes": [{"name": "v", "awsElasticBlockStore": {"volumeID": "vol-9"}}]})));
    fires(&[loaded(8, 10), vec![inline]].concat(), rule, "n1", Warning);
    fires(&[loaded(8, 10), vec![volume("left", A), attachment("left", "n1")]].concat(), rule, "n1", Warning);
    quiet(&loaded(22, 25), rule);
    quiet(&loaded(11, 10), rule);
    quiet(
        &[loaded(8, 10), vec![pod("sharer", &["c0"]).with(on("n1")), attachment("c0", "n1")]].concat(),
        rule,
    );
}

#[test]
fn attach_limit_exceeded() {
    let rule = "AttachLimitExceeded";
    let failing = |message: &str| {
        let status = json!({"status": {"attached": false, "attachError": {"message": message}}});
        [loaded(2, 25), vec![attachment("c0", "n1").with(status)]].concat()
    };
    assert!(
        fires(&loaded(3, 2), rule, "n1", Error)
            .remedy
            .ends_with("kubectl cordon n1 && kubectl delete pod -n default c0")
    );
    fires(
        &failing("rpc error: code = ResourceExhausted desc = Attachment limit exceeded"),
        rule,
        "n1",
        Error,
    );
    quiet(&failing("RequestLimitExceeded: slow down"), rule);
    quiet(&loaded(2, 2), rule);
}

#[test]
fn stale_attachment() {
    let (rule, stale) = ("StaleAttachment", [volume("c", A), claim("c"), attachment("c", "gone")]);
    fires(&stale, rule, "va-c", Info);
    fires(
        &[&stale[..], &[pod("p", &["c"]).with(spec(json!({"nodeName": "n1"})))]].concat(),
        rule,
        "va-c",
        Warning,
    );
    quiet(&[volume("c", A), attachment("c", "n1")], rule);
    quiet(&[attachment("c", "gone").with(spec(json!({"attacher": "efs.csi.aws.com"})))], rule);

    let (fleet, workloads) = cluster(&base_with(&stale));
    let gone_since = GoneSince::from([("gone".into(), NOW - fleet.policy.grace_period.length)]);
    assert_eq!(
        evaluate(&Context { gone_since: &gone_since, ..Context::new(&fleet, &workloads, NOW) })
            .summary()
            .warnings,
        1
    );
}

#[test]
fn in_tree_volume_rule() {
    let rule = "InTreeVolume";
    fires(&[in_tree_volume("c", A), autoscaler("v1.23.0")], rule, "pv-c", Info);
    fires(&[in_tree_volume("c", A), autoscaler("latest")], rule, "pv-c", Info);
    fires(&[in_tree_volume("c", A), autoscaler("v1.22.3")], rule, "pv-c", Warning);
    quiet(&[volume("c", A), autoscaler("v1.22.3")], rule);
}

#[test]
fn volume_stranded() {
    let rule = "VolumeStranded";
    let parked = |zone, more: &[Value]| {
        [&[stateful_set("db"), volume("data-db-7", zone), claim("data-db-7")], more].concat()
    };
    let gpu_set = || stateful_set("db").with(template(wants_gpu()));
    let gpu_pool = |zone| {
        pool("gpu").with(template(json!({"requirements": [requirement("accelerator", "Exists", &[]), requirement(EBS_ZONE, "In", &[zone])]})))
    };
    assert!(fires(&parked(C, &[]), rule, "pv-data-db-7", Error).message.contains("StatefulSet default/db"));
    fires(&parked(B, &[gpu_set(), gpu_pool(A)]), rule, "pv-data-db-7", Error);
    fires(
        &parked(B, &[pool("general").with(spec(json!({"limits": {"cpu": 0}})))]),
        rule,
        "pv-data-db-7",
        Error,
    );
    fires(
        &parked(C, &[node("fargate", C).with(labels(json!({"eks.amazonaws.com/compute-type": "fargate"})))]),
        rule,
        "pv-data-db-7",
        Error,
    );
    fires(
        &[
            in_tree_volume("c", C)
                .with(spec(json!({"nodeAffinity": null})))
                .with(labels(json!({BETA_ZONE: C}))),
            claim("c"),
        ],
        rule,
        "pv-c",
        Error,
    );
    quiet(&parked(B, &[gpu_set(), gpu_pool(B)]), rule);
    quiet(&parked(B, &[pool("general").with(spec(json!({"limits": {"nvidia.com/gpu": 0}})))]), rule);
    let draining = json!({"unschedulable": true, "taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]});
    quiet(&parked(C, &[node("n2", C).with(spec(draining))]), rule);

    skipped_in(&base_with(&parked(C, &[unknown_pool()])), rule);
    fires(&parked(C, &[unknown_pool(), pod("db-7", &["data-db-7"])]), rule, "pv-data-db-7", Warning);

    let split = report_of(&base_with(&[
        volume("a", A),
        claim("a"),
        volume("b", B),
        claim("b"),
        pod("p", &["a", "b"]),
    ]));
    assert_eq!(
        split.violations().map(|v| (v.rule.as_str(), v.object.name.as_str())).collect::<Vec<_>>(),
        [(rule, "pv-a"), (rule, "pv-b")]
    );
}

#[test]
fn multi_zone_node_group() {
    let (rule, wide) = ("MultiZoneNodeGroup", json!({"name": "a", "zones": [A, B], "minSize": 1}));
    fires_in(&autoscaled("v1.34.0", json!([wide]), &[]), rule, "a", Error);
    fires_in(&autoscaled("v1.34.0", json!([wide]), &[node("n2", B).with(in_group("a"))]), rule, "a", Warning);
    quiet_in(&autoscaled("v1.34.0", json!([wide, {"name": "b", "zones": [B]}]), &[]), rule);
    quiet_in(&autoscaled("v1.34.0", json!([wide]), &[pool("k"), node_class("default", &[A, B])]), rule);
}

#[test]
fn scale_from_zero_label_missing() {
    let rule = "ScaleFromZeroLabelMissing";
    let groups = |b: Value| json!([{"name": "a", "zones": [A], "minSize": 1}, json!({"name": "b", "zones": [B]}).with(b)]);
    let keyed = |key| [volume("data-db-0", B).with(pinned_to(key, B))];
    let violation = fires_in(&autoscaled("v1.27.3", groups(json!({})), &keyed(EBS_ZONE)), rule, "b", Error);
    assert!(
        violation.remedy.contains(&format!("k8s.io/cluster-autoscaler/node-template/label/{EBS_ZONE}={B}"))
    );
    fires_in(&autoscaled("v1.34.0", groups(json!({})), &keyed(BETA_ZONE)), rule, "b", Error);
    let with_node = [&keyed(EBS_ZONE)[..], &[node("n2", B).with(in_group("b"))]].concat();
    fires_in(&autoscaled("v1.27.3", groups(json!({})), &with_node), rule, "b", Warning);
    quiet_in(&autoscaled("v1.27.3", groups(json!({"minSize": 1})), &with_node), rule);
    quiet_in(&autoscaled("v1.27.4", groups(json!({})), &keyed(EBS_ZONE)), rule);
    quiet_in(&autoscaled("v1.27.3", groups(json!({"labels": {EBS_ZONE: B}})), &keyed(EBS_ZONE)), rule);
    skipped_in(&autoscaled("latest", groups(json!({})), &keyed(EBS_ZONE)), rule);

    // Cluster API's provider gives the template no zone label at all.
    let machines = || machine_deployment("md-b", Some(B));
    let violation = fires_in(&autoscaled("v1.34.0", json!([]), &[machines()]), rule, "md-b", Error);
    assert!(
        violation.remedy.ends_with(&format!(
            "-n default md-b capacity.cluster-autoscaler.kubernetes.io/labels={ZONE}={B}"
        ))
    );
    let declared =
        annotations(json!({"capacity.cluster-autoscaler.kubernetes.io/labels": format!("{ZONE}={B}")}));
    quiet_in(&autoscaled("v1.34.0", json!([]), &[machines().with(declared)]), rule);
}

#[test]
fn no_default_class() {
    let (rule, classless) =
        ("NoDefaultClass", || new_claim("c", "").with(spec(json!({"storageClassName": null}))));
    fires(&[classless()], rule, "c", Error);
    quiet(&[classless(), class("d").with(is_default())], rule);
    quiet(&[classless().with(young())], rule);
    quiet(&[classless().with(json!({"status": null}))], rule);
    quiet(&[new_claim("c", "")], rule);
}

#[test]
fn selected_node_gone() {
    let (rule, tied) =
        ("SelectedNodeGone", |node: &str| annotations(json!({"volume.kubernetes.io/selected-node": node})));
    fires(&[new_claim("c", "gp3").with(tied("gone"))], rule, "c", Error);
    quiet(&[new_claim("c", "gp3").with(tied("n1"))], rule);
    quiet(&[volume("c", A), claim("c").with(tied("gone"))], rule);
}

#[test]
fn claim_cannot_provision() {
    let rule = "ClaimCannotProvision";
    let gpu_in = |zone: &str| {
        policy(static_groups(json!([{"name": "gpu", "zones": [zone], "labels": {"accelerator": "gpu"}}])))
    };
    let waiting = || pod("p", &["c"]).with(spec(wants_gpu()));
    assert!(
        fires(&[gpu_in(C), new_claim("c", "gp3"), waiting()], rule, "c", Error)
            .message
            .ends_with("fits only in us-east-1c.")
    );
    quiet(&[gpu_in(B), new_claim("c", "gp3"), waiting()], rule);
    quiet(&[gpu_in(C), new_claim("c", "gp3").with(young()), waiting()], rule);
    quiet(&[gpu_in(C), new_claim("c", "gp3")], rule);
    skipped_in(&base_with(&[gpu_in(C), new_claim("c", "gp3"), waiting(), unknown_pool()]), rule);
}

#[test]
fn local_volume_cannot_scale() {
    let rule = "LocalVolumeCannotScale";
    let local = class("local").with(json!({"provisioner": "kubernetes.io/no-provisioner"}));
    let disk = |size: &str, node: &str| {
        let free = json!({"csi": null, "claimRef": null, "storageClassName": "local", "capacity": {"storage": size}});
        volume("disk", A)
            .with(pinned_to("kubernetes.io/hostname", node))
            .with(json!({"spec": free, "status": {"phase": "Available"}}))
    };
    let waiting =
        |more: &[Value]| [&[local.clone(), new_claim("c", "local"), pod("p", &["c"])], more].concat();
    fires(&waiting(&[]), rule, "c", Warning);
    fires(&waiting(&[disk("500Mi", "n1")]), rule, "c", Warning);
    fires(&waiting(&[disk("2Gi", "gone")]), rule, "c", Warning);
    quiet(&waiting(&[disk("2Gi", "n1")]), rule);
    quiet(&[local.clone(), new_claim("c", "local")], rule);
}

#[test]
fn rolling_update_shares_volume() {
    let rule = "RollingUpdateSharesVolume";
    let with = |patch: Value| [volume("c", A), claim("c"), deployment("web", &["c"]).with(patch)];
    let surge = |surge: Value| spec(json!({"strategy": {"rollingUpdate": {"maxSurge": surge}}}));
    fires(&with(surge(json!("1%"))), rule, "web", Warning);
    quiet(&with(surge(json!(0))), rule);
    quiet(&with(surge(json!("0%"))), rule);
    quiet(&with(spec(json!({"strategy": {"type": "Recreate"}}))), rule);
    quiet(&with(template(json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}}))), rule);
    quiet(
        &[
            volume("c", A),
            claim("c").with(spec(json!({"accessModes": ["ReadWriteMany"]}))),
            deployment("web", &["c"]),
        ],
        rule,
    );
    quiet(
        &[
            volume("c", A).with(spec(json!({"csi": {"driver": "efs.csi.aws.com"}}))),
            claim("c"),
            deployment("web", &["c"]),
        ],
        rule,
    );
}

#[test]
fn pod_blocked_by_attach_limit() {
    let rule = "PodBlockedByAttachLimit";
    let with = |limit, patch: Value| {
        [loaded(2, limit), vec![new_claim("c", "gp3"), pod("p", &["c"]).with(patch)]].concat()
    };
    let said = json!({"status": {"conditions": [{"type": "PodScheduled", "message": "1 node(s) exceed max volume count."}]}});
    fires(&with(2, json!({})), rule, "p", Error);
    fires(&with(3, said), rule, "p", Error);
    quiet(&with(3, json!({})), rule);
    quiet(&with(2, young()), rule);
    quiet(&with(2, spec(wants_gpu())), rule);
    quiet(&with(2, spec(mounts(&["c0"]))), rule);
    quiet(&with(2, spec(json!({"schedulingGates": [{"name": "queue"}]}))), rule);
}

#[test]
fn spread_unsatisfiable() {
    let rule = "SpreadUnsatisfiable";
    let app = || labels(json!({"app": "db"}));
    let spreading = |key: &str, when: &str, more: &[Value]| {
        let constraint = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": "db"}}});
        let pod = pod("p", &["c"]).with(app()).with(spec(json!({"topologySpreadConstraints": [constraint]})));
        [&[volume("c", A), claim("c"), pod], more].concat()
    };
    let crowded = [pod("other", &[]).with(app()).with(on("n1")), node("n2", B)];
    fires(&spreading("zones", "DoNotSchedule", &[]), rule, "p", Error);
    fires(&spreading(ZONE, "DoNotSchedule", &crowded), rule, "p", Error);
    fires(&spreading("topology.ebs.csi.aws.com/zones", "DoNotSchedule", &[]), rule, "p", Error);
    quiet(&spreading("zones", "ScheduleAnyway", &[]), rule);
    quiet(&spreading(ZONE, "DoNotSchedule", &crowded[..1]), rule);
    // A new node is a new domain.
    quiet(&spreading("kubernetes.io/hostname", "DoNotSchedule", &crowded), rule);
}

#[test]
fn two_faults_do_not_hide_each_other() {
    let groups = json!([{"name": "a", "zones": [A, B], "minSize": 1}, {"name": "b", "zones": [B]}]);
    let objects = autoscaled("v1.27.3", groups, &[volume("data-db-0", B).with(pinned_to(EBS_ZONE, B))]);
    fires_in(&objects, "ScaleFromZeroLabelMissing", "b", Error);

    let claims = [
        class("in-a").with(topology(ZONE, &[A])),
        class("in-b").with(topology(ZONE, &[B])),
        new_claim("a", "in-a"),
        new_claim("b", "in-b"),
    ];
    let report = report_of(&base_with(&[&claims[..], &[pod("p", &["a", "b"])]].concat()));
    assert_eq!(report.violations().filter(|violation| violation.rule == "ClaimCannotProvision").count(), 2);
}

#[test]
fn a_remedy_addresses_the_cause() {
    let stranded = |more: Value| {
        fires(
            &[stateful_set("db"), volume("data-db-0", B), claim("data-db-0"), more],
            "VolumeStranded",
            "pv-data-db-0",
            Error,
        )
        .remedy
    };
    assert!(
        stranded(stateful_set("db").with(template(json!({"nodeSelector": {ZONE: A}}))))
            .starts_with(&format!("Take {ZONE}={A} out"))
    );
    assert!(
        stranded(pool("general").with(spec(json!({"limits": {"cpu": 0}}))))
            .starts_with("Let group general launch")
    );

    let shared = [loaded(3, 1), vec![pod("sharer", &["c0"]).with(on("n1"))]].concat();
    assert!(
        fires(&shared, "AttachLimitExceeded", "n1", Error)
            .remedy
            .ends_with("kubectl delete pod -n default c1 c2")
    );

    let cold = class("cold").with(json!({"parameters": {"type": "sc1"}}));
    let classless = new_claim("c", "").with(spec(json!({"storageClassName": null})));
    assert!(fires(&[cold, classless], "NoDefaultClass", "c", Error).remedy.contains("storageclass gp3 "));
}
