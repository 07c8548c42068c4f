//! Remedies that have to work out a number, a zone or a name.

use super::*;

#[track_caller]
fn has(violation: &Violation, words: &str) {
    assert!(violation.remedy.contains(words), "{}", violation.remedy);
}

#[test]
fn reserved_slots_are_given_as_a_total() {
    let refused = attachment("c0", "n1")
        .with(json!({"status": {"attachError": {"message": "AttachmentLimitExceeded"}}}));
    let with_flag = |flag: &str| {
        let driver = driver().with(template(
            json!({"containers": [plugin("v1.64.0").with(json!({"args": ["node", flag]}))]}),
        ));
        node::attach_limit_exceeded::RULE.fires(
            &[loaded(5, 6), vec![refused.clone(), driver]].concat(),
            "n1",
            Error,
        )
    };
    has(
        &with_flag("--v=2"),
        "reservedVolumeAttachments in the driver's chart to 3, plus one",
    );
    has(
        &with_flag("--reserved-volume-attachments=4"),
        "to 6, from 4",
    );
    has(
        &with_flag("--volume-attach-limit=6"),
        "volumeAttachLimit in the driver's chart to 4",
    );
}

#[test]
fn the_driver_is_installed_with_its_role() {
    let violation = class::driver_missing::RULE.fires_in(
        &[node("n1", A), class("gp3").with(is_default())],
        "gp3",
        Error,
    );
    assert!(
        violation.commands[0].contains("--service-account-role-arn"),
        "{violation:?}"
    );
}

#[test]
fn volumes_in_several_zones_all_move_to_one() {
    let mut objects = vec![pod("p", &["a", "b1", "b2"])];
    for (name, zone) in [("a", A), ("b1", B), ("b2", B)] {
        objects.extend([volume(name, zone), claim(name)]);
    }
    let found = violations(&report_of(&base_with(&objects)));
    assert_eq!(
        found[0].commands,
        ["volumeguard rescue pvc/a -n default --zone us-east-1b"]
    );
    has(
        &found[1],
        "Leave this volume in us-east-1b, and move pv-a there",
    );
    assert_eq!((found.len(), found[1].commands.len()), (3, 0));
}

#[test]
fn the_pool_that_the_workload_uses_is_named_first() {
    let only_a = |name: &str| {
        pool(name).with(template(
            json!({"requirements": [requirement(ZONE, "In", &[A])]}),
        ))
    };
    let objects = [
        only_a("another"),
        only_a("general"),
        pool("gpu").with(template(
            json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
        )),
        stateful_set("db"),
        volume("data-db-0", A),
        claim("data-db-0"),
        pod("db-0", &["data-db-0"])
            .with(on("n1"))
            .with(made_by("StatefulSet", "db")),
        volume("data-db-1", B),
        claim("data-db-1"),
    ];
    let violation = volume::volume_stranded::RULE.fires(&objects, "pv-data-db-1", Error);
    has(&violation, "In pool general, allow us-east-1b");
    assert!(
        violation
            .message
            .contains("(general: has only us-east-1a; gpu: taint"),
        "{}",
        violation.message
    );
}

#[test]
fn a_driver_is_known_by_its_image_and_may_be_split_by_any_label() {
    let of_family = |name: &str, operator: &str| {
        let term = json!({
            "matchExpressions": [
                requirement("karpenter.k8s.aws/instance-family", operator, &["d3"]),
            ],
        });
        let container = plugin("v1.64.0").with(json!({"name": "csi-driver"}));
        driver()
            .with(json!({"metadata": {"name": name}}))
            .with(template(
                node_affinity(&json!([term])).with(json!({"containers": [container]})),
            ))
    };
    let dense = of_family("ebs-csi-node", "In");
    pool::driver_cannot_run::RULE.is_quiet(&[dense.clone(), of_family("rest", "NotIn")]);
    pool::driver_cannot_run::RULE.fires(&[dense], "general", Error);
}
