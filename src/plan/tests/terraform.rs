//! Corners of Terraform's plans. The tests on a cluster use plans that OpenTofu has made.

use super::groups::{autoscaled, status};
use super::*;

pub(super) fn subnet(zone: &str) -> String {
    format!("subnet-{zone}")
}

pub(super) fn managed(name: &str, zones: &[&str]) -> Value {
    json!({
        "cluster_name": "prod",
        "node_group_name": name,
        "subnet_ids": zones.iter().map(|zone| subnet(zone)).collect::<Value>(),
        "labels": {"team": "kafka"},
        "taint": [{"key": "dedicated", "value": "kafka", "effect": "NO_SCHEDULE"}],
        "scaling_config": [{"min_size": 0, "max_size": 5, "desired_size": 1}],
        "tags": null,
    })
}

pub(super) fn change(kind: &str, before: &Value, after: &Value) -> Value {
    let action = match (before.is_null(), after.is_null()) {
        _ if before == after => "no-op",
        (true, _) => "create",
        (_, true) => "delete",
        _ => "update",
    };
    json!({
        "address": format!("{kind}.it"),
        "mode": "managed",
        "type": kind,
        "change": {"actions": [action], "before": before, "after": after},
    })
}

pub(super) fn of_group(before: &Value, after: &Value) -> Value {
    change("aws_eks_node_group", before, after)
}

pub(super) fn document(changes: &[Value]) -> Value {
    let stored = |zone: &str| {
        json!({
            "type": "aws_subnet",
            "values": {"id": subnet(zone), "availability_zone": zone},
        })
    };
    json!({
        "format_version": "1.2",
        "terraform_version": "1.11.5",
        "resource_changes": changes,
        "prior_state": {
            "values": {
                "root_module": {
                    "child_modules": [{"resources": [stored(A), stored(B), stored(C)]}],
                },
            },
        },
    })
}

pub(super) fn planned(changes: &[Value]) -> Plan {
    applying(&[document(changes)]).on(&autoscaled(&[]))
}

pub(super) fn kafka_b() -> Value {
    managed("kafka-b", &[B])
}

#[test]
fn the_nodes_of_a_managed_group_follow_its_labels_and_taints() {
    let changed = |patch: Value| planned(&[of_group(&kafka_b(), &kafka_b().with(patch))]);
    changed(json!({"labels": {"team": null}})).strands(&[KAFKA_1], "does not match team=kafka");
    changed(json!({"taint": [{"key": "x", "effect": "NO_EXECUTE"}]}))
        .strands(&[KAFKA_1], "taint x:NoExecute");
    changed(json!({"labels": {"cost": "high"}, "taint": []})).is_harmless();
}

#[test]
fn a_renamed_group_strands_only_pods_that_select_its_name() {
    let renamed = || {
        applying(&[document(&[of_group(
            &kafka_b(),
            &kafka_b().with(json!({"node_group_name": null})),
        )])])
    };
    renamed().on(&autoscaled(&[])).is_harmless();
    let mut state = autoscaled(&[]);
    state.last_mut().unwrap()["spec"]["nodeSelector"] =
        json!({"eks.amazonaws.com/nodegroup": "kafka-b"});
    renamed().on(&state).strands(
        &[KAFKA_1],
        "does not match eks.amazonaws.com/nodegroup=kafka-b",
    );
}

#[test]
fn a_group_at_zero_that_only_the_plan_shows_counts() {
    let spare = |zone| managed("spare", &[zone]).with(json!({"scaling_config": [{"max_size": 5}]}));
    let state = autoscaled(&[status(&[("kafka-a", 1), ("kafka-b", 1), ("spare", 0)])]);
    let beside = |spare: Value| {
        applying(&[document(&[
            of_group(&kafka_b(), &Value::Null),
            of_group(&spare, &spare),
        ])])
        .on(&state)
    };
    beside(spare(B)).is_harmless();
    beside(spare(C)).strands(&[KAFKA_1], "the plan destroys it");
    beside(spare("elsewhere")).cannot_know(&["subnets of aws_eks_node_group.it", KAFKA_1]);
}

#[test]
fn the_policys_entry_does_not_hide_a_change_to_its_group() {
    let entry = json!({
        "name": "kafka-b",
        "zones": [B],
        "labels": {"team": "kafka"},
        "taints": dedicated("kafka"),
    });
    let state = autoscaled(&[policy(static_groups(json!([entry])))]);
    let changed = |after: Value| applying(&[document(&[of_group(&kafka_b(), &after)])]).on(&state);
    changed(managed("kafka-b", &[C])).strands(&[KAFKA_1], "has only us-east-1c");
    changed(kafka_b().with(json!({"labels": {"team": "x"}})))
        .strands(&[KAFKA_1], "does not match team=kafka");
    changed(kafka_b().with(json!({"node_group_name": "next"}))).is_harmless();
}

#[test]
fn subnets_that_the_plan_does_not_show_are_unknown_unless_they_are_only_added() {
    planned(&[of_group(&kafka_b(), &managed("kafka-b", &["elsewhere"]))])
        .cannot_know(&["must remain in us-east-1b", KAFKA_1]);
    planned(&[of_group(&kafka_b(), &managed("kafka-b", &[B, "elsewhere"]))]).is_harmless();
}

#[test]
fn the_groups_of_another_cluster_are_left_out() {
    let theirs = |name: &str| managed(name, &[B]).with(json!({"cluster_name": "staging"}));
    let plan = planned(&[
        of_group(&kafka_b(), &Value::Null),
        of_group(&theirs("other"), &theirs("other")),
    ]);
    plan.strands(&[KAFKA_1], "the plan destroys it");
    let plan = planned(&[
        of_group(&kafka_b(), &kafka_b()),
        of_group(&theirs("kafka-b"), &Value::Null),
    ]);
    assert!(
        plan.stranded.is_empty() && plan.faults[0].contains("several clusters (prod, staging)")
    );
    planned(&[change(
        "aws_autoscaling_group",
        &json!({"name": "bastion", "max_size": 1}),
        &Value::Null,
    )])
    .is_harmless();
}

#[test]
fn a_group_whose_nodes_cannot_be_told_is_not_taken_to_have_none() {
    let group = json!({
        "name": "workers",
        "availability_zones": [B],
        "max_size": 5,
        "desired_capacity": 1,
        "tag": [{"key": "kubernetes.io/cluster/prod", "value": "owned"}],
    });
    let state = [
        vec![driver(), class("gp3")],
        replica("kafka", 1, B, &json!({})),
    ]
    .concat();
    let plan = applying(&[document(&[change(
        "aws_autoscaling_group",
        &group,
        &Value::Null,
    )])])
    .on(&state);
    plan.cannot_know(&["nodes of group workers cannot be told", KAFKA_1]);
}

#[test]
fn a_kubectl_manifest_is_applied_or_deleted() {
    let body = |zones: &[&str]| {
        json!({
            "yaml_body": serde_saphyr::to_string(&dedicated_pool("kafka", zones)).unwrap(),
        })
    };
    let changed = |after: Value| {
        applying(&[document(&[change(
            "kubectl_manifest",
            &body(&[A, B, C]),
            &after,
        )])])
        .on(&with(&[]))
    };
    changed(body(&[A, B])).is_harmless();
    changed(body(&[A])).strands(&[KAFKA_1], "has only");
    changed(Value::Null).strands(&[KAFKA_0, KAFKA_1], "it is deleted");
    changed(json!({"wait": true}))
        .cannot_know(&["kubectl_manifest.it is known only after the apply"]);
}

#[test]
fn what_is_not_read_is_named() {
    planned(&[change("helm_release", &json!({"a": 1}), &json!({"a": 2}))])
        .cannot_know(&["helm_release.it may change", KAFKA_1]);
    planned(&[
        change("helm_release", &json!({}), &json!({})),
        change("aws_iam_role", &json!({}), &Value::Null),
    ])
    .is_harmless();
    let forgotten =
        of_group(&kafka_b(), &Value::Null).with(json!({"change": {"actions": ["forget"]}}));
    planned(&[forgotten]).is_harmless();
}

#[test]
fn what_is_no_whole_plan_is_refused() {
    for (document, words) in [
        (
            json!({"format_version": "1.0", "terraform_version": "1", "values": {}}),
            "a Terraform state",
        ),
        (
            json!({"@level": "info", "type": "version"}),
            "Terraform's log",
        ),
        (
            document(&[]).with(json!({"errored": true})),
            "ended in an error",
        ),
        (
            document(&[]).with(json!({"format_version": "2.0"})),
            "format_version 2.0",
        ),
        (document(&[json!({"address": "a"})]), "resource_changes[0]"),
        (
            document(&[of_group(
                &kafka_b().with(json!({"labels": 1})),
                &Value::Null,
            )]),
            "aws_eks_node_group.it: labels",
        ),
    ] {
        let errors = read(&[document]).1;
        assert!(
            errors.len() == 1 && errors[0].contains("change.json") && errors[0].contains(words),
            "{errors:?}"
        );
    }
}

#[test]
fn a_group_with_fewer_nodes_than_zones_may_have_none_in_a_volumes_zone() {
    let wide = |most: usize| {
        managed("kafka-b", &[A, B, C])
            .with(json!({"scaling_config": [{"max_size": most, "desired_size": 1}]}))
    };
    planned(&[of_group(&wide(5), &wide(1))]).puts_at_risk(&[KAFKA_1], "fewer nodes than zones");
    planned(&[of_group(&wide(5), &wide(3))]).is_harmless();
}

#[test]
fn another_instance_type_reaches_the_nodes() {
    const TYPE: &str = "node.kubernetes.io/instance-type";
    let of_type = |types: &[&str]| kafka_b().with(json!({"instance_types": types}));
    let changed = |types: &[&str], pod_spec: Value| {
        let mut state = autoscaled(&replica(
            "kafka",
            1,
            B,
            &in_group("kafka-b").with(labels(json!({TYPE: "m5.2xlarge"}))),
        ));
        let pod = state.pop().unwrap().with(spec(pod_spec));
        state.push(pod);
        applying(&[document(&[of_group(
            &of_type(&["m5.2xlarge"]),
            &of_type(types),
        )])])
        .on(&state)
    };
    let selecting = || json!({"nodeSelector": {TYPE: "m5.2xlarge"}});
    let large = || json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": 6}}}]});
    changed(&["m6i.2xlarge"], selecting()).strands(&[KAFKA_1], "instance-type=m5.2xlarge");
    changed(&["m6i.2xlarge"], large()).is_harmless();
    changed(&["m6i.large"], large()).strands(&[KAFKA_1], "cpu");
    let without_its_type = changed(&["m6i.2xlarge", "m7i.2xlarge"], selecting());
    assert_eq!(without_its_type.claims(Severity::Error), [KAFKA_1]);
    changed(&["m6i.2xlarge", "m5.2xlarge"], selecting())
        .cannot_know(&["AWS chooses among", KAFKA_1]);
    changed(&["m6i.2xlarge", "m5.2xlarge"], large()).is_harmless();
    changed(&["m5.2xlarge", "m5.large"], large()).cannot_know(&["a smaller instance type"]);
}

#[test]
fn a_node_class_loses_a_subnet_that_is_destroyed_or_no_longer_has_its_tag() {
    let stored =
        json!({"id": subnet(B), "availability_zone": B, "tags": {"cluster": "test", "cost": "a"}});
    let changed = |changes: &[Value]| applying(&[document(changes)]).on(&with(&[]));
    let of_subnet = |after: &Value| change("aws_subnet", &stored, after);
    let retagged = |tags: Value| changed(&[of_subnet(&stored.clone().with(json!({"tags": tags})))]);
    changed(&[of_subnet(&Value::Null)]).strands(&[KAFKA_1], "has only us-east-1a, us-east-1c");
    changed(&[
        of_subnet(&Value::Null),
        change("aws_subnet", &Value::Null, &json!({"availability_zone": B})),
    ])
    .cannot_know(&[KAFKA_1]);
    retagged(json!({"cluster": null})).strands(&[KAFKA_1], "has only us-east-1a, us-east-1c");
    retagged(json!({"cluster": "other"})).cannot_know(&["once aws_subnet.it has changed", KAFKA_1]);
    retagged(json!({"cost": "b"})).is_harmless();
}

#[test]
fn of_some_resources_only_a_few_attributes_matter() {
    let updated = |kind: &str, attribute: &str| {
        planned(&[change(
            kind,
            &json!({attribute: "a"}),
            &json!({attribute: "b"}),
        )])
    };
    updated("aws_launch_template", "user_data")
        .cannot_know(&["user_data of aws_launch_template.it"]);
    updated("aws_launch_template", "image_id").is_harmless();
    updated("aws_eks_cluster", "compute_config").cannot_know(&["compute_config"]);
    updated("aws_eks_cluster", "version").is_harmless();
    planned(&[change(
        "aws_eks_addon",
        &json!({"addon_name": "aws-ebs-csi-driver"}),
        &Value::Null,
    )])
    .strands(&[KAFKA_0, KAFKA_1], "does not run the driver");
}
