//! A cluster with running StatefulSets on dedicated groups, for tests of changes to it.

use serde_json::{Value, json};

use super::objects::{
    A, B, C, With, ZONE, claim, class, csi_node, driver, labels, made_by, node, node_class, on,
    pod, pool, requirement, spec, stateful_set, template, volume,
};

pub const INSIST: &str = "volumeguard.dev/allow-stranding";

pub fn in_zones(zones: &[&str]) -> Value {
    template(json!({"requirements": [requirement(ZONE, "In", zones)]}))
}

pub fn dedicated(team: &str) -> Value {
    json!([{"key": "dedicated", "value": team, "effect": "NoSchedule"}])
}

/// A pool whose nodes have the label and the taint of its name.
pub fn dedicated_pool(name: &str, zones: &[&str]) -> Value {
    pool(name).with(in_zones(zones)).with(spec(json!({
        "template": {"metadata": {"labels": {"team": name}}, "spec": {"taints": dedicated(name)}},
    })))
}

/// Part of the spec of a pod that belongs on such nodes.
pub fn for_team(team: &str) -> Value {
    json!({"nodeSelector": {"team": team}, "tolerations": dedicated(team)})
}

/// Replica `ordinal` of the StatefulSet `set`, running on a node of its own that has `tie` among
/// its metadata.
pub fn replica(set: &str, ordinal: usize, zone: &str, tie: &Value) -> Vec<Value> {
    let (name, claim_name) = (format!("{set}-{ordinal}"), format!("data-{set}-{ordinal}"));
    vec![
        node(&name, zone)
            .with(labels(json!({"team": set})))
            .with(tie.clone())
            .with(spec(json!({"taints": dedicated(set)}))),
        csi_node(&name, 25),
        volume(&claim_name, zone),
        claim(&claim_name),
        pod(&name, &[&claim_name])
            .with(spec(for_team(set)))
            .with(made_by("StatefulSet", set))
            .with(on(&name)),
    ]
}

pub fn dedicated_set(name: &str) -> Value {
    stateful_set(name).with(template(for_team(name)))
}

pub fn in_pool(name: &str) -> Value {
    labels(json!({"karpenter.sh/nodepool": name}))
}

/// Kafka runs in zones a and b, on a pool that also has zone c. The database runs in zone a.
pub fn kafka_and_database() -> Vec<Value> {
    let shared = vec![
        driver(),
        class("gp3"),
        node_class("default", &[A, B, C]),
        pool("general"),
        dedicated_pool("kafka", &[A, B, C]),
        dedicated_pool("db", &[A]),
        dedicated_set("kafka"),
        dedicated_set("db"),
    ];
    [
        shared,
        replica("kafka", 0, A, &in_pool("kafka")),
        replica("kafka", 1, B, &in_pool("kafka")),
        replica("db", 0, A, &in_pool("db")),
    ]
    .concat()
}
