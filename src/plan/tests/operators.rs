//! The resources of the four operators that are read.

use super::*;

/// One pod of a workload that an operator has made, with a volume in zone b.
fn running(kind: &str, workload: &str) -> Vec<Value> {
    let small = requirement("karpenter.k8s.aws/instance-cpu", "Lt", &["17"]);
    base_with(&[
        pool("general").with(template(json!({"requirements": [small]}))),
        node("n2", B).with(in_pool("general")),
        csi_node("n2", 25),
        volume("disk", B),
        claim("disk"),
        pod(&format!("{workload}-0"), &["disk"])
            .with(made_by(kind, workload))
            .with(on("n2")),
    ])
}

fn in_zone(zone: &str) -> Value {
    node_affinity(&json!([{"matchExpressions": [requirement(ZONE, "In", &[zone])]}]))
}

fn own(api_version: &str, kind: &str, fields: Value) -> Value {
    namespaced(api_version, kind, "it").with(spec(fields))
}

/// Each operator's resource for a pod in this zone and of this size, with the workload that it
/// gives.
fn resources(zone: &str, cpu: u32) -> [(Value, &'static str, &'static str); 4] {
    let (placement, size) = (
        in_zone(zone),
        json!({"resources": {"requests": {"cpu": cpu}}}),
    );
    let prometheus = json!({"storage": {"volumeClaimTemplate": {}}}).with(placement.clone());
    let postgres = json!({
        "instances": 1,
        "affinity": {"nodeAffinity": placement["affinity"]["nodeAffinity"]},
    });
    let kafka = json!({
        "replicas": 1,
        "storage": {"type": "persistent-claim"},
        "template": {"pod": placement},
    });
    let search = json!({
        "name": "data",
        "count": 1,
        "podTemplate": spec(needing(json!({"cpu": cpu})).with(placement)),
    });
    let of_cluster = labels(json!({"strimzi.io/cluster": "events"}));
    [
        (
            own(
                "monitoring.coreos.com/v1",
                "Prometheus",
                prometheus.with(size.clone()),
            ),
            "StatefulSet",
            "prometheus-it",
        ),
        (
            own(
                "postgresql.cnpg.io/v1",
                "Cluster",
                postgres.with(size.clone()),
            ),
            "Cluster",
            "it",
        ),
        (
            own(
                "kafka.strimzi.io/v1beta2",
                "KafkaNodePool",
                kafka.with(size),
            )
            .with(of_cluster),
            "StrimziPodSet",
            "events-it",
        ),
        (
            own(
                "elasticsearch.k8s.elastic.co/v1",
                "Elasticsearch",
                json!({"nodeSets": [search]}),
            ),
            "StatefulSet",
            "it-es-data",
        ),
    ]
}

#[test]
fn the_placement_and_the_size_in_each_operators_resource_are_judged() {
    for (resource, kind, workload) in resources(B, 4) {
        applying(&[resource])
            .on(&running(kind, workload))
            .is_harmless();
    }
    for (all, words) in [(resources(A, 4), "affinity"), (resources(B, 40), "cpu")] {
        for (resource, kind, workload) in all {
            applying(&[resource])
                .on(&running(kind, workload))
                .strands_some_of(&["disk"], words);
        }
    }
}

#[test]
fn a_field_that_is_not_read_is_named_when_it_changes() {
    let [(old, kind, workload), ..] = resources(B, 4);
    let changed = |fields: Value| {
        between(
            std::slice::from_ref(&old),
            &[old.clone().with(spec(fields))],
        )
        .on(&running(kind, workload))
    };
    changed(json!({"containers": [{"name": "side"}]}))
        .cannot_know(&["the containers of", "default/disk"]);
    changed(json!({"retention": "30d"})).is_harmless();
}

#[test]
fn the_pods_of_a_new_resource_need_a_node() {
    let state = running("StatefulSet", "other");
    for ((small, ..), (large, ..)) in resources(B, 4).into_iter().zip(resources(B, 40)) {
        applying(&[small]).on(&state).is_harmless();
        let plan = applying(&[large]).on(&state);
        assert!(plan.introduced[0].message.contains("will stay Pending"));
    }
}
