use super::*;
use crate::aws::Zone;
use crate::k8s::SignedDuration;

/// The zones of the marker that the leader would write, and those marked as missing.
fn step(
    objects: &[Value],
    class: &Value,
    incomplete_for: Option<i64>,
    minutes: i64,
) -> Option<(Vec<String>, usize)> {
    let now = NOW + SignedDuration::from_mins(minutes);
    let since = incomplete_for.map(|minutes| now - SignedDuration::from_mins(minutes));
    let marker = next_marker(
        &parse(class.to_string().as_bytes()).unwrap(),
        &fleet(objects),
        since,
        now,
    )?;
    Some((
        marker.zones.iter().map(Zone::to_string).collect(),
        marker.missing_since.len(),
    ))
}

fn managed(zones: &[&str]) -> Value {
    let marker = json!({"key": ZONE, "zones": zones});
    class("c")
        .with(topology(ZONE, zones))
        .with(annotations(json!({MANAGED: marker.to_string()})))
}

fn losing_c() -> Value {
    let marker = json!({"key": ZONE, "zones": [A, B, C], "missingSince": {C: NOW}});
    managed(&[A, B, C]).with(annotations(json!({MANAGED: marker.to_string()})))
}

#[expect(
    clippy::unnecessary_wraps,
    reason = "it is compared with what `step` returns"
)]
fn list(zones: &[&str], missing: usize) -> Option<(Vec<String>, usize)> {
    Some((zones.iter().map(ToString::to_string).collect(), missing))
}

#[test]
fn a_class_without_a_list_gets_one() {
    assert_eq!(step(&[], &class("c"), None, 0), list(&[A, B], 0));
}

#[test]
fn an_authors_list_is_left_alone() {
    assert_eq!(
        step(&[], &class("c").with(topology(ZONE, &[C])), None, 60),
        None
    );
}

#[test]
fn a_list_that_is_in_step_needs_no_write() {
    assert_eq!(step(&[], &managed(&[A, B]), None, 0), None);
}

#[test]
fn a_list_grows_at_once() {
    assert_eq!(step(&[], &managed(&[A]), None, 0), list(&[A, B], 0));
}

#[test]
fn a_lost_zone_is_noted_and_goes_after_the_grace_period() {
    assert_eq!(
        step(&[], &managed(&[A, B, C]), None, 0),
        list(&[A, B, C], 1)
    );
    assert_eq!(step(&[], &losing_c(), None, 9), None);
    assert_eq!(step(&[], &losing_c(), None, 10), list(&[A, B], 0));
}

#[test]
fn a_lost_zone_that_comes_back_stays() {
    let back = [node_class("default", &[A, B, C])];
    assert_eq!(step(&back, &losing_c(), None, 10), list(&[A, B, C], 0));
}

#[test]
fn while_a_group_is_unknown_a_list_only_grows() {
    let unknown = [unknown_pool()];
    assert_eq!(step(&unknown, &class("c"), Some(0), 0), None);
    assert_eq!(step(&unknown, &managed(&[A]), Some(0), 0), list(&[A, B], 0));
    assert_eq!(step(&unknown, &losing_c(), Some(9), 60), None);
}

#[test]
fn a_group_that_stays_unknown_costs_only_a_waiting_class_its_list() {
    let unknown = [unknown_pool()];
    assert_eq!(step(&unknown, &losing_c(), Some(10), 60), list(&[], 0));
    assert_eq!(
        step(&unknown, &losing_c().with(immediate()), Some(10), 60),
        None
    );
}

#[test]
fn without_a_policy_no_zone_counts_as_lost() {
    let without_policy = cluster(&base()[1..]).0;
    let wide = parse(managed(&[A, B, C]).to_string().as_bytes()).unwrap();
    assert_eq!(next_marker(&wide, &without_policy, None, NOW), None);
}

#[test]
fn in_warn_mode_a_list_only_grows() {
    let warn = [policy(json!({"mode": "Warn"}))];
    assert_eq!(step(&warn, &class("c"), None, 0), None);
    assert_eq!(step(&warn, &managed(&[A]), None, 0), list(&[A, B], 0));
    assert_eq!(step(&warn, &losing_c(), None, 60), None);
}

#[test]
fn a_list_that_will_not_be_kept_in_step_is_removed() {
    let bad_selector = annotations(json!({"volumeguard.dev/node-groups": "a b"}));
    for patch in [
        managed_by("Terraform"),
        managed_by("Terraform").with(immediate()),
        bad_selector,
    ] {
        assert_eq!(
            step(&[], &managed(&[A]).with(patch.clone()), None, 0),
            list(&[], 0),
            "{patch}"
        );
    }
    let unknown = unknown_pool();
    assert_eq!(
        step(
            &[unknown, policy(json!({"mode": "Warn"}))],
            &managed(&[A]),
            Some(10),
            60
        ),
        list(&[], 0)
    );
}

#[test]
fn an_immediate_list_shrinks_whatever_the_policy_says() {
    assert_eq!(
        step(
            &[policy(json!({"mode": "Warn"}))],
            &losing_c().with(immediate()),
            None,
            60
        ),
        list(&[A, B], 0)
    );
    assert_eq!(
        step(&[], &losing_c().with(immediate()).with(ignored()), None, 60),
        list(&[A, B], 0)
    );
}

#[test]
fn a_class_gets_no_new_change_while_it_is_being_migrated() {
    let migrating = class("c")
        .with(immediate())
        .with(managed_by("volumeguard-migrate"));
    let waits = [policy(
        json!({"storageClasses": {"waitForFirstConsumer": true}}),
    )];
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
        vec![
            node_class("c", &[C]),
            in_c().with(template(json!({"taints": [efs_taint()]}))),
        ],
        vec![node("n2", C).with(spec(gpu_taints()))],
        vec![
            untold,
            node("n2", C).with(in_group("gpu")).with(spec(gpu_taints())),
        ],
    ] {
        let listed =
            |class: Value| created(&only_tainted_in_c, &class).0["allowedTopologies"].clone();
        assert_eq!(
            listed(class("c").with(immediate())),
            topology(ZONE, &[A, B])["allowedTopologies"],
            "{only_tainted_in_c:?}"
        );
        assert_eq!(
            listed(class("c")),
            topology(ZONE, &[A, B, C])["allowedTopologies"]
        );
        assert_eq!(
            step(
                &only_tainted_in_c,
                &managed(&[A, B, C]).with(immediate()),
                None,
                0
            ),
            list(&[A, B], 0)
        );
    }
}

#[test]
fn a_passing_or_soft_taint_costs_an_immediate_class_no_zone() {
    for taint in [
        ebs_taint(),
        json!({"key": "spot", "effect": "PreferNoSchedule"}),
    ] {
        let objects = [node("n2", C).with(spec(json!({"taints": [taint]})))];
        assert_eq!(
            step(&objects, &class("c").with(immediate()), None, 0),
            list(&[A, B, C], 0)
        );
    }
}

#[test]
fn an_immediate_class_that_selects_tainted_groups_gets_their_zones() {
    let selecting = annotations(json!({"volumeguard.dev/node-groups": "accelerator=gpu"}));
    assert_eq!(
        step(
            &[gpu_group()],
            &class("c").with(immediate()).with(selecting),
            None,
            0
        ),
        list(&[C], 0)
    );
}

#[test]
fn a_static_pool_gives_only_the_zones_of_its_nodes() {
    let fixed_size = pool("general").with(spec(json!({"replicas": 1})));
    assert_eq!(step(&[fixed_size], &class("c"), None, 0), list(&[A], 0));
}

#[test]
fn an_author_can_pin_the_very_list_that_is_stored() {
    let stored =
        managed(&[A, B]).with(json!({"metadata": {"uid": "32589c04-48df-4178-93f6-072058f6272e"}}));
    let unmarked = annotations(json!({MANAGED: null}));
    let replaced = class("c").with(topology(ZONE, &[A, B]));
    assert_eq!(admit(&fleet(&[]), &replaced, Some(&stored)).0, replaced);
    let annotated = stored.clone().with(annotations(json!({PINNED: "true"})));
    assert_eq!(
        admit(&fleet(&[]), &annotated, Some(&stored)).0,
        annotated.with(unmarked.clone())
    );
    assert_eq!(
        admit(&fleet(&[]), &stored.clone().with(unmarked), Some(&stored)).0,
        stored,
        "a lost marker is no pin"
    );
}

/// Zone c has only a cordoned node, or only a pool that is not Ready.
fn closed_for_now_in_c() -> [Vec<Value>; 2] {
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let in_c = pool("special").with(template(json!({"nodeClassRef": {"name": "c"}})));
    [
        vec![node("n2", C).with(spec(json!({"unschedulable": true})))],
        vec![node_class("c", &[C]), in_c.with(unready)],
    ]
}

#[test]
fn an_immediate_class_gains_no_zone_where_no_node_is_to_be_had_now() {
    for objects in closed_for_now_in_c() {
        assert_eq!(
            step(&objects, &class("c").with(immediate()), None, 0),
            list(&[A, B], 0)
        );
    }
}

#[test]
fn an_immediate_class_loses_such_a_zone_only_after_the_grace_period() {
    for objects in closed_for_now_in_c() {
        let class = losing_c().with(immediate());
        assert_eq!(step(&objects, &class, None, 0), None);
        assert_eq!(step(&objects, &class, None, 60), list(&[A, B], 0));
    }
}
