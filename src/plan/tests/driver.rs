//! Changes to the driver and to classes, and claims that no pod uses.

use super::*;

#[test]
fn a_driver_that_loses_a_toleration_is_what_the_remedy_names() {
    let tolerating = |tolerations: Value| {
        applying(&[driver().with(template(json!({"tolerations": tolerations})))]).on(&with(&[]))
    };
    let plan = tolerating(dedicated("kafka"));
    plan.strands(
        &[DB_0],
        "DaemonSet default/ebs-csi-node does not fit the nodes of pool db",
    );
    let remedy = plan.stranded[0].findings[0].to_violation().remedy;
    assert!(
        remedy.starts_with("Keep DaemonSet default/ebs-csi-node as before"),
        "{remedy}"
    );
    tolerating(json!([{"key": "dedicated", "operator": "Exists"}])).is_harmless();
    applying(&[driver_of("v1.65.0")])
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn without_its_daemon_set_or_its_controller_the_driver_serves_no_volume() {
    let (all, state) = ([DB_0, KAFKA_0, KAFKA_1], with(&[driver_controller()]));
    let stopped = driver_controller().with(spec(json!({"replicas": 0})));
    let misplaced = driver_controller().with(template(json!({"nodeSelector": {"team": "none"}})));
    for scenario in [
        between(&[driver()], &[]),
        between(&[driver_controller()], &[]),
        applying(&[stopped]),
        applying(&[misplaced]),
    ] {
        scenario
            .on(&state)
            .strands_some_of(&all, "does not run the driver");
    }
    let renamed = driver().with(json!({"metadata": {"name": "ebs"}}));
    between(&[driver()], &[renamed]).on(&state).is_harmless();
}

#[test]
fn a_new_startup_taint_that_is_not_the_drivers_is_named() {
    let with_taint = |taint: Value| {
        applying(&[dedicated_pool("db", &[A]).with(startup_taints(json!([taint])))]).on(&with(&[]))
    };
    with_taint(efs_taint()).cannot_know(&["startupTaints of pool db", DB_0]);
    with_taint(ebs_taint()).is_harmless();
}

#[test]
fn a_deleted_class_is_missed_by_the_templates_that_name_it() {
    let plan = deleting(Kind::Class, "gp3").on(&with(&[]));
    let found: Vec<_> = plan
        .all_introduced()
        .filter(|own| own.severity == Severity::Error)
        .map(|own| (own.rule, &*own.object.name))
        .collect();
    assert_eq!(
        found,
        [
            ("ClaimCannotProvision", "db"),
            ("ClaimCannotProvision", "kafka")
        ]
    );
    deleting(Kind::Class, "old")
        .on(&with(&[class("old")]))
        .is_harmless();
}

#[test]
fn an_idle_claim_is_judged_by_the_pods_of_claims_that_are_like_it() {
    let notebook =
        |name: &str| claim(name).with(labels(json!({"component": "singleuser-storage"})));
    let idle = [
        dedicated_pool("lab", &[A, B]),
        volume("claim-bo", B),
        notebook("claim-bo"),
    ];
    let mut running = replica("lab", 0, A, &in_pool("lab"))[..2].to_vec();
    running.extend([
        volume("claim-al", A),
        notebook("claim-al"),
        pod("jupyter-al", &["claim-al"])
            .with(spec(for_team("lab")))
            .with(on("lab-0")),
    ]);
    let narrowed = || applying(&[dedicated_pool("lab", &[A])]);
    narrowed()
        .on(&with(&[&idle[..], &running].concat()))
        .strands(&["claim-bo"], "pool lab");
    narrowed()
        .on(&with(&idle))
        .cannot_know(&["No pod or template shows", "claim-bo"]);
    applying(&[dedicated_pool("lab", &[B])])
        .on(&with(&idle))
        .is_harmless();
}
