use super::*;
use crate::aws::Zone;

/// Group g is a static entry in zone b, with these further fields.
#[track_caller]
fn answers(fields: Value, more: &[Value], verdict: &str, words: &str) {
    let group = json!({"name": "g", "zones": [B], "maxSize": 5}).with(fields);
    let own = [autoscaler("v1.34.0"), policy(static_groups(json!([group])))];
    assert_answer(
        &answer_on_aws(&[&own, more].concat(), Vec::new()),
        verdict,
        words,
    );
}

fn member(name: &str, zone: &str) -> Value {
    node(name, zone).with(in_group("g"))
}

fn listing(groups: &Value) -> Value {
    autoscaler_status(&json!({"nodeGroups": groups}).to_string())
}

#[test]
fn nodes_that_differ_leave_it_to_chance() {
    let tainted = member("n2", B).with(spec(
        json!({"taints": [{"key": "x", "effect": "NoSchedule"}]}),
    ));
    answers(
        json!({}),
        &[member("n1", B), tainted],
        "Unknown",
        "any one of its nodes",
    );
}

#[test]
fn a_group_that_spans_zones_is_never_a_yes() {
    let wide = json!({"zones": [A, B]});
    answers(wide.clone(), &[], "Unknown", "cannot choose the zone");
    answers(
        wide.clone(),
        &[member("n1", B)],
        "Unknown",
        "cannot choose the zone",
    );
    answers(wide, &[member("n1", A)], "No", "models it in another");
}

#[test]
fn the_pods_of_daemon_sets_take_room_on_the_template() {
    let owner = json!({
        "metadata": {
            "ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": true}],
        },
    });
    let neighbour = requesting(&json!({"cpu": 2}))
        .with(json!({"metadata": {"name": "agent"}, "spec": {"volumes": null}}))
        .with(on("n1"));
    let own = [member("n1", B), requesting(&json!({"cpu": 15}))];
    answers(
        json!({}),
        &[&own[..], std::slice::from_ref(&neighbour)].concat(),
        "Yes",
        "",
    );
    answers(
        json!({}),
        &[&own[..], &[neighbour.with(owner)]].concat(),
        "No",
        "too little cpu",
    );
}

#[test]
fn a_large_pod_is_in_doubt_while_the_instance_type_is() {
    answers(
        json!({}),
        &[requesting(&json!({"cpu": 8}))],
        "Unknown",
        "enough cpu",
    );
}

#[test]
fn the_status_as_text_shows_backoff_and_ill_health() {
    let status = |whole: &str, own: &str, scale_up: &str| {
        [autoscaler_status(&format!(
            "Cluster-wide:\n  Health:      {whole} (ready=1)\n\nNodeGroups:\n  Name:        g\n  \
             Health:      {own} (ready=0 cloudProviderTarget=0 (minSize=0, maxSize=5))\n  \
             ScaleUp:     {scale_up} (ready=0)\n"
        ))]
    };
    answers(
        json!({}),
        &status("Healthy", "Healthy", "NoActivity"),
        "Yes",
        "",
    );
    answers(
        json!({}),
        &status("Healthy", "Healthy", "Backoff"),
        "No",
        "backoff",
    );
    answers(
        json!({}),
        &status("Healthy", "Unhealthy", "NoActivity"),
        "No",
        "it is unhealthy",
    );
    answers(
        json!({}),
        &status("Unhealthy", "Healthy", "NoActivity"),
        "No",
        "has stopped",
    );
}

#[test]
fn a_static_entry_may_be_listed_under_another_name() {
    let stranger =
        json!([{"name": "terraform-123", "health": {"cloudProviderTarget": 1, "maxSize": 3}}]);
    answers(
        json!({}),
        &[listing(&stranger)],
        "Unknown",
        "no group of this name",
    );
    answers(json!({}), &[listing(&json!([]))], "No", "does not list it");
}

#[test]
fn a_status_that_the_autoscaler_does_not_write_rules_nothing_out() {
    let silent = autoscaler_with("v1.34.0", &json!(["--write-status-configmap=false"]));
    answers(json!({}), &[silent, listing(&json!([]))], "Yes", "");
}

#[test]
fn a_group_whose_last_node_has_yet_to_join_is_in_doubt() {
    let full = json!([{"name": "g", "health": {"cloudProviderTarget": 1, "maxSize": 1}}]);
    answers(json!({}), &[listing(&full)], "Unknown", "has not joined");
}

#[test]
fn a_group_with_launch_suspended_gets_no_node() {
    let group = ScalingGroup {
        name: "g".into(),
        zones: vec![Zone::new(B)],
        max_size: 5,
        tags: [("k8s.io/cluster-autoscaler/prod".into(), "owned".into())]
            .into_iter()
            .collect(),
        ..ScalingGroup::default()
    };
    let answer = |group: ScalingGroup| answer_on_aws(&[autoscaler("v1.34.0")], vec![group]);
    assert_answer(&answer(group.clone()), "Yes", "");
    assert_answer(
        &answer(ScalingGroup {
            is_launch_suspended: true,
            ..group
        }),
        "No",
        "Launch process is suspended",
    );
}

fn machines(fields: Value, more: &[Value]) -> String {
    let zone = annotations(
        json!({"capacity.cluster-autoscaler.kubernetes.io/labels": format!("{ZONE}={B}")}),
    );
    let own = [
        autoscaler("v1.36.1"),
        machine_deployment("g", Some(B)).with(zone).with(fields),
    ];
    answer_on_aws(&[&own, more].concat(), Vec::new())
}

#[test]
fn a_cluster_api_group_at_zero_needs_a_known_size_or_a_place_in_the_status() {
    let size = annotations(json!({
        "capacity.cluster-autoscaler.kubernetes.io/cpu": "4",
        "capacity.cluster-autoscaler.kubernetes.io/memory": "16G",
    }));
    let listed =
        listing(&json!([{"name": "MachineDeployment/default/g", "health": {"maxSize": 5}}]));
    assert_answer(
        &machines(json!({}), &[]),
        "Unknown",
        "reports cpu and memory",
    );
    assert_answer(&machines(json!({}), &[listed]), "Yes", "");
    assert_answer(&machines(size.clone(), &[]), "Yes", "");
    assert_answer(
        &machines(size, &[requesting(&json!({"cpu": 5}))]),
        "No",
        "too little cpu",
    );
}

#[test]
fn the_taints_in_a_cluster_api_spec_count() {
    let taints = template(
        json!({"taints": [{"key": "gpu", "effect": "NoSchedule", "propagation": "Always"}]}),
    );
    assert_answer(&machines(taints, &[]), "No", "taint gpu:NoSchedule");
}

#[test]
fn a_cordoned_nodes_taint_is_not_the_groups() {
    let draining = spec(
        json!({"unschedulable": true, "taints": [{"key": "maintenance", "effect": "NoSchedule"}]}),
    );
    answers(json!({}), &[member("n1", B).with(draining)], "Yes", "");
}

#[test]
fn a_static_entry_may_stand_for_a_listed_group_that_only_its_nodes_show() {
    let listed =
        listing(&json!([{"name": "other", "health": {"cloudProviderTarget": 1, "maxSize": 3}}]));
    answers(
        json!({}),
        &[node("n1", A).with(in_group("other")), listed],
        "Unknown",
        "no group of this name",
    );
}

#[test]
fn nodes_without_a_known_group_may_be_those_of_a_listed_one() {
    let listed = listing(
        &json!([{"name": "terraform-123", "health": {"cloudProviderTarget": 1, "maxSize": 3}}]),
    );
    let answer = answer_on_aws(
        &[autoscaler("v1.34.0"), member("n1", B), listed],
        Vec::new(),
    );
    assert_answer(&answer, "Unknown", "whose nodes are not known");
}

#[test]
fn an_autoscaler_that_is_stopped_or_given_other_groups_is_no_yes() {
    answers(
        json!({}),
        &[autoscaler("v1.34.0").with(spec(json!({"replicas": 0})))],
        "No",
        "no ready replica",
    );
    answers(
        json!({}),
        &[autoscaler_with("v1.34.0", &json!(["--nodes=1:9:other"]))],
        "Unknown",
        "no --nodes flag",
    );
}

#[test]
fn a_status_that_was_left_in_another_namespace_is_not_believed() {
    let status =
        |state: &str| listing(&json!([{"name": "g", "health": {"status": state, "maxSize": 5}}]));
    let old = status("Unhealthy").with(json!({"metadata": {"namespace": "old"}}));
    answers(json!({}), &[old, status("Healthy")], "Yes", "");
}

#[test]
fn a_label_gives_the_instance_type() {
    let small = json!({"labels": {"node.kubernetes.io/instance-type": "m5.large"}});
    answers(
        small,
        &[requesting(&json!({"cpu": 2}))],
        "No",
        "too little cpu",
    );
}

#[test]
fn a_machine_templates_labels_are_not_on_the_autoscalers_template() {
    let role = json!({"node-role.kubernetes.io/db": ""});
    let labelled = spec(json!({"template": {"metadata": {"labels": role}}}));
    assert_answer(
        &machines(labelled, &[db(json!({"nodeSelector": role}))]),
        "No",
        "template lacks node-role",
    );
}
