//! Changes to workloads, and the ways in which a pod has its volumes.

use super::*;

fn placed(set: &str, placement: Value) -> Scenario {
    applying(&[dedicated_set(set).with(template(placement))])
}

#[test]
fn a_new_placement_strands_the_replicas_that_it_keeps_from_their_zones() {
    let in_zone_a = node_affinity(&json!([{"matchExpressions": [requirement(ZONE, "In", &[A])]}]));
    placed("kafka", in_zone_a.clone())
        .on(&with(&[]))
        .strands(&[KAFKA_1], "The new node selector, affinity or tolerations");
    placed("db", in_zone_a).on(&with(&[])).is_harmless();
    placed("kafka", json!({"tolerations": null}))
        .on(&with(&[]))
        .strands(&[KAFKA_0, KAFKA_1], "is not tolerated");
    placed("db", for_team("kafka")).on(&with(&[])).is_harmless();
}

#[test]
fn a_pool_and_its_workload_can_change_together() {
    let taints = dedicated("other");
    let pool = dedicated_pool("db", &[A]).with(template(json!({"taints": taints})));
    applying(&[
        pool,
        dedicated_set("db").with(template(json!({"tolerations": taints}))),
    ])
    .on(&with(&[]))
    .is_harmless();
}

#[test]
fn what_admission_added_to_a_pod_is_added_to_its_successor() {
    let bare = stateful_set("db");
    let state = with(std::slice::from_ref(&bare));
    let selecting = |selector: Value| {
        applying(&[bare
            .clone()
            .with(template(json!({"nodeSelector": selector})))])
        .on(&state)
    };
    selecting(json!({"kubernetes.io/os": "linux"})).is_harmless();
    let narrowed = dedicated_pool("db", &[B]);
    let both = applying(&[
        narrowed,
        bare.clone().with(template(
            json!({"nodeSelector": {"kubernetes.io/os": "linux"}}),
        )),
    ]);
    both.on(&state)
        .strands(&[DB_0], "pool db: has only us-east-1b");
}

#[test]
fn a_deployment_may_move_together_with_its_claim() {
    let web = |claim: &str, zone: &str| {
        deployment("web", &[claim]).with(template(json!({"nodeSelector": {ZONE: zone}})))
    };
    let state = with(&[
        web("old", A),
        volume("old", A),
        claim("old"),
        volume("new", B),
        claim("new"),
    ]);
    applying(&[web("old", B)])
        .on(&state)
        .strands(&["old"], "does not match");
    applying(&[web("new", A)])
        .on(&state)
        .strands(&["new"], "does not match");
    applying(&[web("new", B)]).on(&state).is_harmless();
}

#[test]
fn a_replica_without_a_pod_is_judged_by_its_template() {
    let state = with(&[volume("data-kafka-2", C), claim("data-kafka-2")]);
    applying(&[dedicated_pool("kafka", &[A, B])])
        .on(&state)
        .strands(&["data-kafka-2"], "has only");
}

#[test]
fn a_workload_that_is_deleted_with_its_pool_leaves_a_claim_that_any_node_serves() {
    deleting(Kind::NodePool, "db")
        .deleting(Kind::StatefulSet, "db")
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn an_ephemeral_volume_is_made_again_elsewhere() {
    let scratch = json!({
        "volumes": [
            {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("gp3")}}},
        ],
    });
    let state = with(&[
        node("c", C).with(in_pool("general")),
        csi_node("c", 25),
        volume("job-tmp", C),
        claim("job-tmp").with(made_by("Pod", "job")),
        pod("job", &[]).with(spec(scratch)).with(on("c")),
    ]);
    Scenario::default().without_zone(C).on(&state).is_harmless();
}

#[test]
fn a_manifest_of_a_bound_claim_leaves_it_bound() {
    let manifest = new_claim(DB_0, "gp3").with(json!({"status": null}));
    applying(&[manifest])
        .deleting(Kind::NodePool, "db")
        .on(&with(&[]))
        .strands(&[DB_0], "it is deleted");
}

#[test]
fn the_opt_outs_of_the_rule_apply() {
    let rule = |settings: Value| policy(json!({"rules": {"VolumeStranded": settings}}));
    for opt_out in [
        claim(DB_0).with(ignored()),
        volume(DB_0, A).with(ignored()),
        rule(json!({"enabled": false})),
        rule(json!({"exclude": ["pv-data-db-0"]})),
    ] {
        assert!(
            deleting(Kind::NodePool, "db")
                .on(&with(&[opt_out]))
                .stranded
                .is_empty()
        );
    }
    let plan = deleting(Kind::NodePool, "db").on(&with(&[rule(json!({"severity": "Warning"}))]));
    assert_eq!(plan.claims(Severity::Warning), [DB_0]);
}

#[test]
fn a_cron_job_is_judged_while_one_of_its_jobs_runs() {
    let job = |zone: &str| {
        cron_job(
            "report",
            mounts(&["out"]).with(json!({"nodeSelector": {ZONE: zone}})),
        )
    };
    let running = pod("report-1", &["out"]).with(made_by("Job", "report-1"));
    applying(&[job(B)])
        .on(&with(&[job(A), volume("out", A), claim("out"), running]))
        .strands(&["out"], "does not match");
}

#[test]
fn an_unknown_operators_manifest_is_named_as_not_read() {
    let state = with(&[
        volume("pg", A),
        claim("pg"),
        pod("pg-1", &["pg"]).with(made_by("Cluster", "pg")),
    ]);
    let cluster = |name: &str| namespaced("example.com/v1", "Cluster", name);
    applying(&[cluster("pg")])
        .on(&state)
        .cannot_know(&["Cluster default/pg may change", "default/pg."]);
    let other = || applying(&[cluster("other")]);
    other()
        .on(&state)
        .cannot_know(&["may own StatefulSet default/db, StatefulSet default/kafka."]);
    other()
        .on(&base_with(&state[state.len() - 3..]))
        .is_harmless();
    applying(&[object("eksctl.io/v1alpha5", "ClusterConfig", "prod")])
        .on(&state)
        .cannot_know(&["ClusterConfig prod"]);
}

#[test]
fn a_claims_name_and_its_namespaces_label_opt_out_too() {
    let excluded = policy(json!({"rules": {"VolumeStranded": {"exclude": ["default/data-db-*"]}}}));
    for opt_out in [
        excluded,
        object("v1", "Namespace", "default").with(ignored()),
    ] {
        deleting(Kind::NodePool, "db")
            .on(&with(&[opt_out]))
            .strands(&[], "");
    }
}

#[test]
fn a_variable_in_a_templates_requests_is_a_doubt_and_hides_nothing_else() {
    let unfilled =
        json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "${CPU}"}}}]});
    let set = dedicated_set("db").with(template(unfilled)).with(spec(
        json!({"template": {"metadata": {"labels": "${LABELS}"}}}),
    ));
    applying(std::slice::from_ref(&set))
        .on(&with(&[]))
        .cannot_know(&["a variable", DB_0]);
    let moved = set.with(template(json!({"nodeSelector": {"team": "none"}})));
    assert_eq!(
        applying(&[moved]).on(&with(&[])).claims(Severity::Error),
        [DB_0]
    );
}

#[test]
fn a_workload_at_zero_that_is_left_to_fixed_nodes_with_its_anti_affinity_is_in_doubt() {
    let apart = pod_affinity("podAntiAffinity", "db", "kubernetes.io/hostname");
    let state = base_with(&[
        node("fixed", A),
        csi_node("fixed", 25),
        stateful_set("db").with(template(apart)),
        volume(DB_0, A),
        claim(DB_0),
    ]);
    deleting(Kind::NodePool, "general")
        .on(&state)
        .cannot_know(&["may keep it off the nodes that exist"]);
}

#[test]
fn a_claim_that_is_missing_or_that_replicas_share_is_named() {
    let state = with(&[
        volume("wiki", A),
        claim("wiki"),
        deployment("wiki", &["wiki"]),
    ]);
    let changed = |new: Value| applying(&[new]).on(&state);
    changed(deployment("wiki", &["wikki"])).cannot_know(&["mounts claim wikki"]);
    changed(deployment("wiki", &["wiki"]).with(spec(json!({"replicas": 2}))))
        .cannot_know(&["share a volume", "default/wiki."]);
    let job = |selector: Value| {
        namespaced("batch/v1", "Job", "backup").with(template(
            mounts(&["wiki"]).with(json!({"nodeSelector": selector})),
        ))
    };
    changed(job(json!({"team": "none"}))).strands_some_of(&["wiki"], "node");
    changed(job(json!({}))).is_harmless();
}
