//! Groups that cluster-autoscaler scales, and whole zones.

use super::*;

pub(super) fn status(groups: &[(&str, usize)]) -> Value {
    let group = |&(name, size): &(&str, usize)| {
        json!({
            "name": name,
            "health": {"cloudProviderTarget": size, "minSize": 0, "maxSize": 5},
        })
    };
    autoscaler_status(
        &json!({"nodeGroups": groups.iter().map(group).collect::<Value>()}).to_string(),
    )
}

/// Kafka runs on the managed groups `kafka-a` and `kafka-b`, which only their nodes show.
pub(super) fn autoscaled(more: &[Value]) -> Vec<Value> {
    let shared = vec![
        driver(),
        class("gp3"),
        dedicated_set("kafka"),
        autoscaler("v1.34.0"),
        status(&[("kafka-a", 1), ("kafka-b", 1)]),
    ];
    [
        shared,
        replica("kafka", 0, A, &in_group("kafka-a")),
        replica("kafka", 1, B, &in_group("kafka-b")),
        more.to_vec(),
    ]
    .concat()
}

fn without_both(scenario: Scenario) -> Scenario {
    scenario.without_group("kafka-a").without_group("kafka-b")
}

fn new_pool(zones: &[&str]) -> Value {
    dedicated_pool("kafka", zones).with(startup_taints(json!([ebs_taint()])))
}

#[test]
fn removing_groups_is_no_gap_even_if_none_is_left() {
    let plan = without_both(Scenario::default()).on(&autoscaled(&[]));
    plan.strands(&[KAFKA_0, KAFKA_1], "it is removed");
    let reasons: Vec<&str> = plan
        .skipped
        .iter()
        .map(|skipped| skipped.reason.as_str())
        .collect();
    assert_eq!(reasons, ["No node group can serve class gp3."]);
}

#[test]
fn a_declared_group_is_removed_with_its_entry_in_the_status() {
    let declared = policy(static_groups(
        json!([{"name": "kafka-b", "zones": [B], "labels": {"team": "kafka"}}]),
    ));
    Scenario::default()
        .without_group("kafka-b")
        .on(&autoscaled(&[declared]))
        .strands(&[KAFKA_1], "group kafka-b: it is removed");
}

#[test]
fn a_move_to_karpenter_strands_what_the_new_pool_does_not_cover() {
    let state = autoscaled(&[node_class("default", &[A, B, C])]);
    without_both(applying(&[new_pool(&[A, C])]))
        .on(&state)
        .strands(&[KAFKA_1], "pool kafka: has only us-east-1a, us-east-1c");
    without_both(applying(&[new_pool(&[A, B])]))
        .on(&state)
        .is_harmless();
}

#[test]
fn a_new_pool_may_have_the_name_of_the_group_that_it_replaces() {
    let successor = new_pool(&[B]).with(json!({"metadata": {"name": "kafka-b"}}));
    let state = autoscaled(&[node_class("default", &[A, B])]);
    applying(std::slice::from_ref(&successor))
        .without_group("kafka-b")
        .on(&state)
        .is_harmless();
    Scenario::default()
        .without_group("kafka-b")
        .on(&[state, vec![successor]].concat())
        .is_harmless();
}

#[test]
fn a_group_that_is_not_known_makes_an_error_a_warning() {
    let parked = [
        volume("data-kafka-2", B),
        claim("data-kafka-2"),
        status(&[("kafka-a", 1), ("kafka-b", 1), ("spare", 0)]),
    ];
    let plan = Scenario::default()
        .without_group("kafka-b")
        .on(&autoscaled(&parked));
    assert_eq!(
        (plan.claims(Severity::Error), plan.claims(Severity::Warning)),
        (vec![], vec![KAFKA_1])
    );
    assert!(plan.doubts().concat().contains("data-kafka-2"));
    let plan = Scenario::default()
        .without_group("kafka-b")
        .without_group("spare")
        .on(&autoscaled(&parked));
    plan.strands(&[KAFKA_1, "data-kafka-2"], "it is removed");
}

#[test]
fn a_group_that_is_declared_now_is_not_yet_in_the_autoscalers_status() {
    let group = json!({
        "name": "kafka-b2",
        "zones": [B],
        "labels": {"team": "kafka"},
        "taints": dedicated("kafka"),
    });
    applying(&[policy(static_groups(json!([group])))])
        .without_group("kafka-b")
        .on(&autoscaled(&[]))
        .is_harmless();
}

#[test]
fn a_lost_zone_lists_its_claims_whatever_else_is_unknown() {
    let state = autoscaled(&[status(&[("kafka-a", 1), ("kafka-b", 1), ("spare", 0)])]);
    Scenario::default()
        .without_zone(B)
        .on(&state)
        .strands(&[KAFKA_1], "The zone is lost");
    Scenario::default()
        .without_zone(A)
        .on(&with(&[]))
        .strands(&[DB_0, KAFKA_0], "The zone is lost");
    Scenario::default()
        .without_zone(C)
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn a_lost_zone_may_hold_a_disk_whose_zone_is_not_recorded() {
    let state = with(&[volume(KAFKA_1, B).with(spec(json!({"nodeAffinity": null})))]);
    Scenario::default()
        .without_zone(B)
        .on(&state)
        .cannot_know(&["does not record the zone", "Pod default/kafka-1"]);
}

#[test]
fn a_name_that_matches_nothing_is_a_fault_and_the_rest_is_judged() {
    let scenario = deleting(Kind::NodePool, "db")
        .deleting(Kind::NodePool, "x")
        .deleting(Kind::StatefulSet, "y");
    let plan = scenario
        .without_group("z")
        .without_zone("us-east-1z")
        .on(&with(&[]));
    assert_eq!(plan.claims(Severity::Error), [DB_0]);
    let names = [
        "zone us-east-1z",
        "no NodePool x",
        "called z; the groups are db, general, kafka",
        "no StatefulSet default/y",
    ];
    assert_eq!(plan.faults.len(), names.len());
    assert!(
        plan.faults
            .iter()
            .zip(names)
            .all(|(fault, name)| fault.contains(name)),
        "{:#?}",
        plan.faults
    );
}

/// The database runs on the MachineDeployment `db`.
fn with_machines(group: &Value) -> Vec<Value> {
    let owner = annotations(json!({
        "cluster.x-k8s.io/cluster-name": "test",
        "cluster.x-k8s.io/cluster-namespace": "default",
        "cluster.x-k8s.io/owner-kind": "MachineSet",
        "cluster.x-k8s.io/owner-name": "db-x1",
    }));
    [
        vec![driver(), class("gp3"), dedicated_set("db"), group.clone()],
        replica("db", 0, A, &owner),
    ]
    .concat()
}

#[test]
fn a_cluster_api_group_strands_when_it_moves_or_goes() {
    let group = machine_deployment("db", Some(A)).with(spec(json!({"replicas": 1})));
    let state = with_machines(&group);
    let changed = |patch: Value| {
        applying(&[group
            .clone()
            .with(spec(json!({"replicas": null})))
            .with(patch)])
        .on(&state)
    };
    let max_size = |size: &str| {
        annotations(json!({"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": size}))
    };
    changed(template(json!({"failureDomain": B})))
        .strands(&[DB_0], "group db: has only us-east-1b");
    changed(template(json!({"taints": dedicated("other")}))).strands(&[DB_0], "is not tolerated");
    changed(max_size("0")).strands(&[DB_0], "greatest size is zero");
    changed(max_size("9")).is_harmless();
    deleting(Kind::MachineDeployment, "db")
        .on(&state)
        .strands(&[DB_0], "group db: it is deleted");
}

#[test]
fn a_group_at_zero_strands_only_if_no_autoscaler_scales_it() {
    let scaled = machine_deployment("db", Some(A));
    let fixed = scaled
        .clone()
        .with(json!({"metadata": {"annotations": null}}));
    let running = |group: &Value| with_machines(&group.clone().with(spec(json!({"replicas": 1}))));
    applying(std::slice::from_ref(&fixed))
        .on(&running(&fixed))
        .strands(&[DB_0], "scaled to zero");
    applying(std::slice::from_ref(&scaled))
        .on(&running(&scaled))
        .is_harmless();
}

#[test]
fn a_deleted_node_is_replaced_unless_it_is_in_no_group() {
    deleting(Kind::Node, "kafka-1")
        .on(&autoscaled(&[]))
        .is_harmless();
    deleting(Kind::Node, "kafka-1").on(&with(&[])).is_harmless();
    deleting(Kind::Node, "kafka-1")
        .on(&autoscaled(&replica("kafka", 1, B, &json!({}))))
        .strands(&[KAFKA_1], "it is removed");
}

#[test]
fn a_group_without_a_failure_domain_may_be_anywhere() {
    let group = machine_deployment("db", Some(A)).with(spec(json!({"replicas": 1})));
    applying(&[group.clone().with(template(json!({"failureDomain": null})))])
        .on(&with_machines(&group))
        .cannot_know(&["no failure domain", DB_0]);
}
