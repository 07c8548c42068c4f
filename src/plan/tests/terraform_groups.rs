//! What a Terraform plan says of a group's size, launch template and region.

use super::groups::autoscaled;
use super::terraform::{change, document, kafka_b, managed, of_group, planned};
use super::*;

/// A self-managed group with the node of one replica.
fn workers() -> Value {
    json!({
        "name": "workers",
        "availability_zones": [B],
        "max_size": 5,
        "desired_capacity": 1,
        "tag": [
            {"key": "kubernetes.io/cluster/prod", "value": "owned"},
            {"key": "k8s.io/cluster-autoscaler/node-template/label/team", "value": "kafka"},
        ],
    })
}

#[test]
fn a_suspended_launch_or_another_mix_of_types_is_read() {
    let of_types = |name: &str| {
        let own = json!([{"launch_template": [{"override": [{"instance_type": name}]}]}]);
        workers().with(json!({
            "name": "kafka-b",
            "mixed_instances_policy": own,
            "instance_refresh": [{"strategy": "Rolling"}],
        }))
    };
    let mut state = autoscaled(&[]);
    let pod = state.pop().unwrap().with(spec(needing(json!({"cpu": 6}))));
    state.push(pod);
    let changed = |after: Value| {
        applying(&[document(&[change(
            "aws_autoscaling_group",
            &of_types("m5.4xlarge"),
            &after,
        )])])
        .on(&state)
    };
    changed(of_types("m6i.4xlarge")).is_harmless();
    changed(of_types("m5.large")).strands_some_of(&[KAFKA_1], "cpu");
    let suspended = |process: &str| {
        changed(of_types("m5.4xlarge").with(json!({"suspended_processes": [process]})))
    };
    suspended("AZRebalance").is_harmless();
    suspended("Launch").puts_at_risk(&[KAFKA_1], "aunch");
}

#[test]
fn the_tags_of_an_old_provider_count_as_its_tag_blocks() {
    let new = workers().with(json!({"name": "kafka-b"}));
    let old = new.clone().with(json!({"tag": [], "tags": new["tag"]}));
    planned(&[change("aws_autoscaling_group", &new, &old)]).is_harmless();
}

#[test]
fn a_launch_template_that_the_plan_does_not_show_is_named() {
    let at = |version: &str| {
        kafka_b().with(json!({"launch_template": [{"id": "lt-1", "version": version}]}))
    };
    planned(&[of_group(&at("1"), &at("2"))])
        .cannot_know(&["a version of one that the plan does not show", KAFKA_1]);
}

#[test]
fn an_attribute_that_is_not_read_is_named() {
    let with = |patch: Value| planned(&[of_group(&kafka_b(), &kafka_b().with(patch))]);
    with(json!({"warm_pool": [{"min_size": 1}]})).cannot_know(&["The warm_pool of", KAFKA_1]);
    with(json!({"tags": {"cost": "a"}, "disk_size": 50})).is_harmless();
}

#[test]
fn a_field_of_a_block_that_goes_from_null_to_empty_is_no_change() {
    let group = |state: Value| {
        let mut own = kafka_b();
        own["warm_pool"] = json!([{"pool_state": state}]);
        own
    };
    let updated = |state: &str| planned(&[of_group(&group(Value::Null), &group(state.into()))]);
    updated("").is_harmless();
    updated("Stopped").cannot_know(&["The warm_pool of"]);
}

#[test]
fn a_group_of_the_same_name_in_another_region_is_left_out() {
    let arn = "arn:aws:eks:eu-west-1:111122223333:nodegroup/prod/kafka-b/1";
    let theirs = managed("kafka-b", &["elsewhere"]).with(json!({"arn": arn}));
    planned(&[of_group(&theirs, &Value::Null)]).is_harmless();
}

#[test]
fn a_plan_of_fifty_thousand_resources_is_judged() {
    let record = change("aws_route53_record", &json!({"ttl": 1}), &json!({"ttl": 2}));
    let mut changes = vec![record; 50_000];
    changes.push(of_group(&kafka_b(), &Value::Null));
    planned(&changes).strands(&[KAFKA_1], "the plan destroys it");
}
