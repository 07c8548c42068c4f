use super::*;

#[test]
fn a_class_of_auto_mode_is_left_alone() {
    let (fleet, _) = cluster(&base_with(&[auto_pool("auto"), auto_node("auto", A)]));
    let class = class("auto")
        .with(json!({"provisioner": AUTO_DRIVER}))
        .with(immediate());
    let outcome = mutate(
        Kind::Class,
        class.to_string().as_bytes(),
        None,
        Writer::User,
        &fleet,
    )
    .unwrap();
    assert!(outcome.patch.is_empty() && outcome.warnings.is_empty());
}

#[test]
fn parameters_are_translated_as_csi_migration_translates_them() {
    for (before, after) in [
        (
            json!({"FSTYPE": "xfs", "other": "Kept"}),
            json!({"csi.storage.k8s.io/fstype": "xfs", "other": "Kept"}),
        ),
        (
            json!({"iopspergb": "10"}),
            json!({"iopspergb": "10", "allowAutoIOPSPerGBIncrease": "true"}),
        ),
        (
            json!({"iopsPerGB": "10", "allowautoiopspergbincrease": "false"}),
            json!({"iopsPerGB": "10", "allowautoiopspergbincrease": "false"}),
        ),
        (json!({"Zone": A}), Value::Null),
        (json!({}), Value::Null),
    ] {
        assert_eq!(created(&[], &in_tree("c", before)).0["parameters"], after);
    }
    let (class, warnings) = created(
        &[],
        &in_tree(
            "c",
            json!({"zones": " us-east-1c, us-east-1a,,us-east-1c", "encrypted": "True"}),
        ),
    );
    assert_eq!(
        class["allowedTopologies"],
        topology(ZONE, &[C, A])["allowedTopologies"]
    );
    assert_eq!(class["metadata"]["annotations"], json!({MIGRATED: IN_TREE}));
    assert!(warnings[1].contains("reads as false"));
}

#[test]
fn conflicting_zones_leave_the_class_in_tree() {
    for class in [
        in_tree("c", json!({"zone": A, "zones": B})),
        in_tree("c", json!({"zones": A})).with(topology(ZONE, &[A])),
    ] {
        let (stored, warnings) = created(&[], &class);
        assert_eq!(stored, class);
        assert!(warnings[0].contains("conflict"), "{warnings:?}");
    }
}

#[test]
fn keys_that_the_driver_does_not_report_are_replaced_without_repeats() {
    let term = |key: &str| topology(key, &[A])["allowedTopologies"][0].clone();
    let class =
        in_tree("c", json!({})).with(json!({"allowedTopologies": [term(BETA_ZONE), term(ZONE)]}));
    assert_eq!(
        created(&[], &class).0["allowedTopologies"],
        json!([term(ZONE)])
    );
    let old_driver = [csi_node("n2", 25).with(spec(
        json!({"drivers": [{"name": DRIVER, "topologyKeys": [EBS_ZONE]}]}),
    ))];
    let stored = created(&old_driver, &class).0;
    assert_eq!(stored["allowedTopologies"], json!([term(EBS_ZONE)]));
    // The stored key stays when the driver is upgraded.
    assert_eq!(admit(&fleet(&[]), &class, Some(&stored)).0, stored);
}

#[test]
fn each_opt_out_stops_new_changes_and_only_some_say_so() {
    let plain = in_tree("c", json!({}));
    for (objects, class, said) in [
        (
            vec![policy(json!({"mode": "Warn"}))],
            plain.clone(),
            "Warn mode: Enforce would set provisioner",
        ),
        (
            vec![],
            plain.clone().with(managed_by("HashiCorp")),
            "HashiCorp manages",
        ),
        (vec![], plain.clone().with(ignored()), ""),
        (
            vec![policy(
                json!({"storageClasses": {"selector": {"matchLabels": {"a": "b"}}}}),
            )],
            plain.clone(),
            "",
        ),
        (
            vec![policy(json!({
                "storageClasses": {"rewriteProvisioner": false, "allowedTopologies": false},
            }))],
            plain.clone(),
            "",
        ),
    ] {
        let (stored, warnings) = created(&objects, &class);
        assert_eq!(stored, class);
        assert_eq!(warnings.is_empty(), said.is_empty());
        assert!(warnings.concat().contains(said), "{warnings:?}");
    }
    assert_eq!(
        admit(&cluster(&base()[1..]).0, &plain, None),
        (plain, vec![]),
        "without a policy"
    );
}

#[test]
fn a_list_takes_its_zones_from_the_groups_that_the_annotation_selects() {
    let groups = [policy(static_groups(
        json!([{"name": "gpu", "zones": [C], "labels": {"accelerator": "gpu"}}]),
    ))];
    let selecting = |selector: &str| {
        created(
            &groups,
            &class("c").with(annotations(
                json!({"volumeguard.dev/node-groups": selector}),
            )),
        )
    };
    assert_eq!(
        selecting("accelerator in (gpu)").0["allowedTopologies"],
        topology(ZONE, &[C])["allowedTopologies"]
    );
    assert_eq!(
        selecting("!accelerator").0["allowedTopologies"],
        topology(ZONE, &[A, B])["allowedTopologies"]
    );
    for (selector, said) in [
        ("accelerator=tpu", "no node group matches"),
        ("a b", "not a label selector"),
    ] {
        let (class, warnings) = selecting(selector);
        assert!(
            class["allowedTopologies"].is_null() && warnings[0].contains(said),
            "{warnings:?}"
        );
    }
}

#[test]
fn only_the_operator_changes_the_marker() {
    let fleet = fleet(&[]);
    let stored = admit(&fleet, &class("c"), None).0;
    let marked = |zones: &[&str]| {
        stored.clone().with(annotations(
            json!({MANAGED: json!({"key": ZONE, "zones": zones}).to_string()}),
        ))
    };
    assert_eq!(admit(&fleet, &marked(&[C]), Some(&stored)).0, stored);
    assert_eq!(
        admit_as(Writer::Operator, &fleet, &marked(&[C]), Some(&stored)).0,
        marked(&[C]).with(topology(ZONE, &[C]))
    );
    assert_eq!(
        admit_as(Writer::Operator, &fleet, &marked(&[]), Some(&stored)).0,
        class("c").with(annotations(json!({})))
    );
}

#[test]
fn an_author_can_take_the_list_over() {
    let fleet = fleet(&[]);
    let stored = admit(&fleet, &class("c"), None).0;
    let owned = json!({
        "metadata": {"managedFields": [{"manager": "me", "fieldsV1": {"f:allowedTopologies": {}}}]},
    });
    let applied = annotations(json!({
        "kubectl.kubernetes.io/last-applied-configuration": topology(ZONE, &[A, B]).to_string(),
    }));
    for takeover in [topology(ZONE, &[A]), owned, applied] {
        let written = stored.clone().with(takeover);
        assert_eq!(
            admit(&fleet, &written, Some(&stored)).0,
            written.with(annotations(json!({MANAGED: null})))
        );
    }
}
