//! The pods that a change displaces compete for what remains. `replay.rs` holds the same against
//! the real programs.

use super::*;

const HOSTNAME: &str = "kubernetes.io/hostname";
const ALL: [&str; 3] = ["data-db-0", "data-db-1", "data-db-2"];

fn db(pod_spec: &Value) -> Value {
    dedicated_set("db")
        .with(spec(json!({"replicas": 3})))
        .with(template(pod_spec.clone()))
}

/// Three replicas in these zones, each on a node of pool `db` with 16 cpus.
fn running(zones: [&str; 3], pod_spec: &Value, more: &[Value]) -> Vec<Value> {
    let mut all = vec![
        driver(),
        class("gp3"),
        node_class("default", &[A, B, C]),
        dedicated_pool("db", &[A, B, C]),
        db(pod_spec),
    ];
    for (ordinal, zone) in zones.into_iter().enumerate() {
        all.extend(replica("db", ordinal, zone, &in_pool("db")));
        let pod = all.pop().unwrap().with(spec(pod_spec.clone()));
        all.push(pod.with(labels(json!({"app": "db"}))));
    }
    [&all, more].concat()
}

/// A pool like `db`, of nodes with 16 cpus.
fn next(cpus: u32) -> Value {
    let types = requirement("node.kubernetes.io/instance-type", "In", &["m5.4xlarge"]);
    dedicated_pool("db", &[])
        .with(json!({"metadata": {"name": "next"}}))
        .with(template(json!({"requirements": [types]})))
        .with(spec(json!({"limits": {"cpu": cpus}})))
}

fn moved(zones: [&str; 3], pod_spec: &Value, more: &[Value]) -> Plan {
    deleting(Kind::NodePool, "db").on(&running(zones, pod_spec, more))
}

#[test]
fn pods_that_each_fit_may_exceed_a_limit_together() {
    let large = needing(json!({"cpu": 12}));
    let plan = moved([A, A, A], &large, &[next(32)]);
    plan.strands_some_of(&ALL, "room for at most 2 (pool next: its limit is 32 cpu");
    assert!(
        plan.stranded[0].findings[0]
            .to_violation()
            .remedy
            .contains("Raise the limits of pool next")
    );
    moved([A, A, A], &large, &[next(48)]).is_harmless();
}

#[test]
fn each_zone_and_each_pod_that_keeps_apart_needs_a_node_of_its_own() {
    let small = needing(json!({"cpu": 1}));
    moved([A, A, A], &small, &[next(16)]).is_harmless();
    moved([A, B, C], &small, &[next(32)]).strands_some_of(&ALL, "3 new nodes");
    let apart = small.with(pod_affinity("podAntiAffinity", "db", HOSTNAME));
    moved([A, A, A], &apart, &[next(32)]).strands_some_of(&ALL, "anti-affinity");
    moved([A, A, A], &apart, &[next(48)]).is_harmless();
}

#[test]
fn pods_without_volumes_take_room_too() {
    let stateless = |ordinal: usize| {
        let own = pod(&format!("web-{ordinal}"), &[])
            .with(spec(for_team("db").with(needing(json!({"cpu": 9})))));
        own.with(made_by("ReplicaSet", "web"))
            .with(on(&format!("db-{ordinal}")))
    };
    let beside = |cpus: u32| {
        moved(
            [A, A, A],
            &needing(json!({"cpu": 4})),
            &[next(cpus), stateless(0), stateless(1)],
        )
    };
    beside(16).puts_at_risk(&ALL, "With the other pods that move");
    beside(64).is_harmless();
}

#[test]
fn the_slots_of_the_nodes_that_stay_are_counted() {
    let fixed = |slots: usize| {
        [
            node("fixed", A).with(labels(json!({"team": "db"}))),
            csi_node("fixed", slots),
        ]
    };
    moved([A, A, A], &json!({}), &fixed(2)).strands_some_of(&ALL, "room for at most 2");
    moved([A, A, A], &json!({}), &fixed(3)).is_harmless();
}

#[test]
fn a_new_term_over_zones_is_held_against_where_the_volumes_are() {
    let spread = json!({"topologySpreadConstraints": [{
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "db"}},
    }]});
    let changed = |zones, term: &Value| applying(&[db(term)]).on(&running(zones, &json!({}), &[]));
    let apart = pod_affinity("podAntiAffinity", "db", ZONE);
    changed([A, B, C], &apart).is_harmless();
    changed([A, A, B], &apart).strands_some_of(&ALL[..2], "nti-affinity");
    changed([A, B, C], &spread).is_harmless();
    let in_c = [
        node("spare", C).with(labels(json!({"team": "db"}))),
        csi_node("spare", 25),
    ];
    applying(&[db(&spread)])
        .on(&running([A, A, B], &json!({}), &in_c))
        .strands_some_of(&ALL[..2], "spread");
}

#[test]
fn requests_that_no_node_can_hold_strand_every_replica() {
    let grown = |cpu: u32| {
        let state = running(
            [A, B, C],
            &json!({}),
            &[next(400).with(json!({"metadata": {"name": "db"}}))],
        );
        applying(&[db(&needing(json!({"cpu": cpu})))]).on(&state)
    };
    grown(12).is_harmless();
    let plan = grown(20);
    plan.strands_some_of(&ALL[..], "cpu");
    assert!(
        plan.stranded[0].findings[0]
            .to_violation()
            .remedy
            .starts_with("Keep the size of StatefulSet default/db")
    );
}

#[test]
fn a_new_replica_needs_a_place_too() {
    let apart = pod_affinity("podAntiAffinity", "db", ZONE);
    let four = db(&apart).with(spec(json!({"replicas": 4})));
    let plan = applying(&[four]).on(&running([A, B, C], &apart, &[]));
    assert!(
        plan.introduced[0]
            .message
            .starts_with("A new replica of StatefulSet default/db will stay Pending")
    );
    let four = db(&json!({})).with(spec(json!({"replicas": 4})));
    applying(&[four])
        .on(&running([A, B, C], &json!({}), &[]))
        .is_harmless();
}

#[test]
fn what_daemon_sets_take_of_a_node_is_not_there_for_the_pods() {
    let (large, agent) = (needing(json!({"cpu": 12})), |cpu: u32| {
        needing(json!({"cpu": cpu})).with(json!({"tolerations": dedicated("db")}))
    });
    let grown = |cpu: u32| {
        applying(&[daemon_set("agent").with(template(agent(cpu)))]).on(&running(
            [A, B, C],
            &large,
            &[],
        ))
    };
    grown(2).is_harmless();
    grown(5).cannot_know(&["DaemonSet default/agent asks for more", ALL[0]]);
    let beside = |cpu: u32| {
        let own = pod("agent-0", &[])
            .with(spec(agent(cpu)))
            .with(made_by("DaemonSet", "agent"));
        moved([A, B, C], &large, &[next(400), own.with(on("db-0"))])
    };
    beside(2).is_harmless();
    beside(4).cannot_know(&["No sure place"]);
}
