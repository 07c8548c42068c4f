use super::*;
use crate::api::{SignedDuration, Zone};

fn created(objects: &[Value], class: &Value) -> (Value, Vec<String>) {
    admit(&fleet(objects), class, None)
}

#[test]
fn parameters_are_translated_as_csi_migration_translates_them() {
    for (before, after) in [
        (
            json!({"FSTYPE": "xfs", "other": "Kept"}),
            json!({"csi.storage.k8s.io/fstype": "xfs", "other": "Kept"}),
        ),
        (json!({"iopspergb": "10"}), json!({"iopspergb": "10", "allowAutoIOPSPerGBIncrease": "true"})),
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
        &in_tree("c", json!({"zones": " us-east-1c, us-east-1a,,us-east-1c", "encrypted": "True"})),
    );
    assert_eq!(class["allowedTopologies"], topology(ZONE, &[C, A])["allowedTopologies"]);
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
    let class = in_tree("c", json!({})).with(json!({"allowedTopologies": [term(BETA_ZONE), term(ZONE)]}));
    assert_eq!(created(&[], &class).0["allowedTopologies"], json!([term(ZONE)]));
    let old_driver =
        [csi_node("n2", 25).with(spec(json!({"drivers": [{"name": DRIVER, "topologyKeys": [EBS_ZONE]}]})))];
    let stored = created(&old_driver, &class).0;
    assert_eq!(stored["allowedTopologies"], json!([term(EBS_ZONE)]));
    // The stored key stays when the driver is upgraded.
    assert_eq!(admit(&fleet(&[]), &class, Some(&stored)).0, stored);
}

#[test]
fn each_opt_out_stops_new_changes_and_only_some_say_so() {
    let plain = in_tree("c", json!({}));
    for (objects, class, said) in [
        (vec![policy(json!({"mode": "Warn"}))], plain.clone(), "Warn mode: Enforce would set provisioner"),
        (vec![], plain.clone().with(managed_by("HashiCorp")), "HashiCorp manages"),
        (vec![], plain.clone().with(ignored()), ""),
        (
            vec![policy(json!({"storageClasses": {"selector": {"matchLabels": {"a": "b"}}}}))],
            plain.clone(),
            "",
        ),
        (
            vec![policy(
                json!({"storageClasses": {"rewriteProvisioner": false, "allowedTopologies": false}}),
            )],
            plain.clone(),
            "",
        ),
    ] {
        let (stored, warnings) = created(&objects, &class);
        assert_eq!(stored, class);
        assert_eq!(warnings.is_empty(), said.is_empty());
        assert!(warnings.concat().contains(said), "{warnings:?}");
    }
    assert_eq!(admit(&cluster(&base()[1..]).0, &plain, None), (plain, vec![]), "without a policy");
}

#[test]
fn a_list_takes_its_zones_from_the_groups_that_the_annotation_selects() {
    let groups =
        [policy(static_groups(json!([{"name": "gpu", "zones": [C], "labels": {"accelerator": "gpu"}}])))];
    let selecting = |selector: &str| {
        created(&groups, &class("c").with(annotations(json!({"volumeguard.dev/node-groups": selector}))))
    };
    assert_eq!(
        selecting("accelerator in (gpu)").0["allowedTopologies"],
        topology(ZONE, &[C])["allowedTopologies"]
    );
    assert_eq!(
        selecting("!accelerator").0["allowedTopologies"],
        topology(ZONE, &[A, B])["allowedTopologies"]
    );
    for (selector, said) in [("accelerator=tpu", "no node group matches"), ("a b", "not a label selector")] {
        let (class, warnings) = selecting(selector);
        assert!(class["allowedTopologies"].is_null() && warnings[0].contains(said), "{warnings:?}");
    }
}

#[test]
fn only_the_operator_changes_the_marker_and_an_author_can_take_the_list_over() {
    let fleet = fleet(&[]);
    let stored = admit(&fleet, &class("c"), None).0;
    let marked = |zones: &[&str]| {
        stored.clone().with(annotations(json!({MANAGED: json!({"key": ZONE, "zones": zones}).to_string()})))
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

    let owned =
        json!({"metadata": {"managedFields": [{"manager": "me", "fieldsV1": {"f:allowedTopologies": {}}}]}});
    let applied = annotations(
        json!({"kubectl.kubernetes.io/last-applied-configuration": topology(ZONE, &[A, B]).to_string()}),
    );
    for takeover in [topology(ZONE, &[A]), owned, applied] {
        let written = stored.clone().with(takeover);
        assert_eq!(
            admit(&fleet, &written, Some(&stored)).0,
            written.with(annotations(json!({MANAGED: null})))
        );
    }
}

/// The zones of the marker that the leader would write, and those marked as missing.
fn step(
    objects: &[Value],
    class: &Value,
    incomplete_for: Option<i64>,
    minutes: i64,
) -> Option<(Vec<String>, usize)> {
    let now = NOW + SignedDuration::from_mins(minutes);
    let since = incomplete_for.map(|minutes| now - SignedDuration::from_mins(minutes));
    let marker = next_marker(&parse(class.to_string().as_bytes()).unwrap(), &fleet(objects), since, now)?;
    Some((marker.zones.iter().map(Zone::to_string).collect(), marker.missing_since.len()))
}

fn managed(zones: &[&str]) -> Value {
    let marker = json!({"key": ZONE, "zones": zones});
    class("c").with(topology(ZONE, zones)).with(annotations(json!({MANAGED: marker.to_string()})))
}

fn losing_c() -> Value {
    let marker = json!({"key": ZONE, "zones": [A, B, C], "missingSince": {C: NOW}});
    managed(&[A, B, C]).with(annotations(json!({MANAGED: marker.to_string()})))
}

#[expect(clippy::unnecessary_wraps, reason = "it is compared with what `step` returns")]
fn list(zones: &[&str], missing: usize) -> Option<(Vec<String>, usize)> {
    Some((zones.iter().map(ToString::to_string).collect(), missing))
}

#[test]
fn a_managed_list_grows_at_once_and_shrinks_only_when_that_is_sure() {
    let (narrow, lost) = (managed(&[A]), losing_c());
    let unknown = [pool("unknown").with(template(json!({"nodeClassRef": {"name": "missing"}})))];
    let warn = [policy(json!({"mode": "Warn"}))];

    assert_eq!(step(&[], &class("c"), None, 0), list(&[A, B], 0));
    assert_eq!(step(&[], &narrow, None, 0), list(&[A, B], 0));
    assert_eq!(step(&[], &managed(&[A, B]), None, 0), None);
    assert_eq!(step(&[], &managed(&[A, B, C]), None, 0), list(&[A, B, C], 1));
    assert_eq!(step(&[], &lost, None, 9), None);
    assert_eq!(step(&[], &lost, None, 10), list(&[A, B], 0));
    assert_eq!(step(&[node_class("default", &[A, B, C])], &lost, None, 10), list(&[A, B, C], 0));

    assert_eq!(step(&unknown, &class("c"), Some(0), 0), None);
    assert_eq!(step(&unknown, &narrow, Some(0), 0), list(&[A, B], 0));
    assert_eq!(step(&unknown, &lost, Some(9), 60), None);
    assert_eq!(step(&unknown, &lost, Some(10), 60), list(&[], 0));
    assert_eq!(step(&unknown, &lost.clone().with(immediate()), Some(10), 60), None);

    let without_policy = cluster(&base()[1..]).0;
    let wide = parse(managed(&[A, B, C]).to_string().as_bytes()).unwrap();
    assert_eq!(next_marker(&wide, &without_policy, None, NOW), None);

    assert_eq!(step(&warn, &class("c"), None, 0), None);
    assert_eq!(step(&warn, &narrow, None, 0), list(&[A, B], 0));
    assert_eq!(step(&warn, &lost, None, 60), None);
    assert_eq!(step(&[], &class("c").with(topology(ZONE, &[C])), None, 60), None);
}

#[test]
fn a_list_that_will_not_be_kept_in_step_is_removed() {
    let bad_selector = annotations(json!({"volumeguard.dev/node-groups": "a b"}));
    for patch in [managed_by("Terraform"), managed_by("Terraform").with(immediate()), bad_selector] {
        assert_eq!(step(&[], &managed(&[A]).with(patch.clone()), None, 0), list(&[], 0), "{patch}");
    }
    let unknown = pool("unknown").with(template(json!({"nodeClassRef": {"name": "missing"}})));
    assert_eq!(step(&[unknown, policy(json!({"mode": "Warn"}))], &managed(&[A]), Some(10), 60), list(&[], 0));
}

#[test]
fn an_immediate_list_shrinks_whatever_the_policy_says() {
    assert_eq!(
        step(&[policy(json!({"mode": "Warn"}))], &losing_c().with(immediate()), None, 60),
        list(&[A, B], 0)
    );
    assert_eq!(step(&[], &losing_c().with(immediate()).with(ignored()), None, 60), list(&[A, B], 0));
}

#[test]
fn a_class_gets_no_new_change_while_it_is_being_migrated() {
    let migrating = class("c").with(immediate()).with(managed_by("volumeguard-migrate"));
    let waits = [policy(json!({"storageClasses": {"waitForFirstConsumer": true}}))];
    assert_eq!(created(&waits, &migrating), (migrating.clone(), vec![]));
    assert_eq!(step(&[], &migrating, None, 0), None);
}

fn gpu_taints() -> Value {
    json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
}

fn gpu_group() -> Value {
    policy(static_groups(json!([
        json!({"name": "gpu", "zones": [C], "labels": {"accelerator": "gpu"}}).with(gpu_taints())
    ])))
}

#[test]
fn an_immediate_class_lists_only_zones_where_a_pod_without_tolerations_gets_a_node() {
    let in_c = || pool("special").with(template(json!({"nodeClassRef": {"name": "c"}})));
    let untold = policy(static_groups(json!([{"name": "gpu", "zones": [C]}])));
    for only_tainted_in_c in [
        vec![gpu_group()],
        vec![node_class("c", &[C]), in_c().with(template(gpu_taints()))],
        vec![node_class("c", &[C]), in_c().with(template(json!({"taints": [efs_taint()]})))],
        vec![node("n2", C).with(spec(gpu_taints()))],
        vec![untold, node("n2", C).with(in_group("gpu")).with(spec(gpu_taints()))],
    ] {
        let listed = |class: Value| created(&only_tainted_in_c, &class).0["allowedTopologies"].clone();
        assert_eq!(
            listed(class("c").with(immediate())),
            topology(ZONE, &[A, B])["allowedTopologies"],
            "{only_tainted_in_c:?}"
        );
        assert_eq!(listed(class("c")), topology(ZONE, &[A, B, C])["allowedTopologies"]);
        assert_eq!(
            step(&only_tainted_in_c, &managed(&[A, B, C]).with(immediate()), None, 0),
            list(&[A, B], 0)
        );
    }
}

#[test]
fn a_passing_or_soft_taint_costs_an_immediate_class_no_zone() {
    for taint in [ebs_taint(), json!({"key": "spot", "effect": "PreferNoSchedule"})] {
        let objects = [node("n2", C).with(spec(json!({"taints": [taint]})))];
        assert_eq!(step(&objects, &class("c").with(immediate()), None, 0), list(&[A, B, C], 0));
    }
}

#[test]
fn an_immediate_class_that_selects_tainted_groups_gets_their_zones() {
    let selecting = annotations(json!({"volumeguard.dev/node-groups": "accelerator=gpu"}));
    assert_eq!(step(&[gpu_group()], &class("c").with(immediate()).with(selecting), None, 0), list(&[C], 0));
}

#[test]
fn a_static_pool_gives_only_the_zones_of_its_nodes() {
    let fixed_size = pool("general").with(spec(json!({"replicas": 1})));
    assert_eq!(step(&[fixed_size], &class("c"), None, 0), list(&[A], 0));
}

#[test]
fn an_author_can_pin_the_very_list_that_is_stored() {
    let stored = managed(&[A, B]).with(json!({"metadata": {"uid": "32589c04-48df-4178-93f6-072058f6272e"}}));
    let unmarked = annotations(json!({MANAGED: null}));
    let replaced = class("c").with(topology(ZONE, &[A, B]));
    assert_eq!(admit(&fleet(&[]), &replaced, Some(&stored)).0, replaced);
    let annotated = stored.clone().with(annotations(json!({PINNED: "true"})));
    assert_eq!(admit(&fleet(&[]), &annotated, Some(&stored)).0, annotated.with(unmarked.clone()));
    assert_eq!(
        admit(&fleet(&[]), &stored.clone().with(unmarked), Some(&stored)).0,
        stored,
        "a lost marker is no pin"
    );
}
