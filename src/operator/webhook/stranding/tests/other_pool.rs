//! A pool is deleted, and the only other one matches but may not launch a node.

use super::{assert_says, judge, outcome, write};
use crate::consumers::{ConsumerCache, LastPods};
use crate::fixtures::*;

fn deletion() -> Value {
    let general = pool("general");
    review(&general, Some(&general))
        .with(json!({"request": {"operation": "DELETE", "object": null}}))
}

fn state(other: Value, more: &[Value]) -> Vec<Value> {
    let deny = policy(json!({"strandingChanges": "Deny"}));
    let own = [
        deny,
        pool("other").with(other),
        volume("data", A),
        claim("data"),
    ];
    base_with(&[&own, more].concat())
}

fn large() -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "8"}}}]})
}

fn beside(other: Value, consumer: Value) -> (bool, String) {
    judge(&deletion(), snapshot(&state(other, &[consumer])))
}

fn running() -> Value {
    pod("db", &["data"]).with(spec(large())).with(on("n1"))
}

fn parked() -> Value {
    deployment("db", &["data"]).with(template(large()))
}

#[test]
fn a_pool_that_can_launch_is_enough() {
    assert_eq!(beside(json!({}), running()), (true, String::new()));
}

#[test]
fn one_that_is_too_small_or_has_no_node_class_is_not() {
    let small = [requirement(
        "node.kubernetes.io/instance-type",
        "In",
        &["m5.large"],
    )];
    let classless = template(
        json!({"nodeClassRef": {"name": "gone"}, "requirements": [requirement(ZONE, "In", &[A])]}),
    );
    for consumer in [running(), parked()] {
        let said = beside(template(json!({"requirements": small})), consumer.clone());
        assert_says(said, false, "pool other: its nodes have too little cpu");
        assert_says(
            beside(classless.clone(), consumer),
            false,
            "Create node class gone",
        );
    }
}

#[test]
fn one_at_its_limit_names_it_a_pod_that_would_be_left_waiting() {
    let full =
        || json!({"spec": {"limits": {"cpu": "16"}}, "status": {"resources": {"cpu": "16"}}});
    assert_says(beside(full(), running()), false, "has used up its limits");
    assert_says(beside(full(), parked()), true, "has used up its limits");
}

#[test]
fn one_that_is_not_ready_is_warned_of() {
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    assert_says(
        beside(not_ready, running()),
        true,
        "pool other: the pool is not Ready",
    );
}

#[test]
fn an_operators_last_pod_counts_at_admission() {
    let own_pool = spec(json!({"nodeSelector": {"karpenter.sh/nodepool": "general"}}));
    let last = running().with(made_by("Cluster", "db")).with(own_pool);
    let (fleet, before) = cluster(&state(json!({}), &[last]));
    let (_, after) = cluster(&state(json!({}), &[]));
    let judged = |last_pods: &LastPods| {
        let cache = ConsumerCache::new(&fleet, &after, last_pods);
        outcome(write(&deletion(), &fleet).unwrap().judge(&fleet, &cache))
    };
    let earlier = ConsumerCache::new(&fleet, &before, &LastPods::default());
    assert_says(judged(&earlier.last_pods), false, "default/data");
    assert_eq!(judged(&LastPods::default()), (true, String::new()));
}
