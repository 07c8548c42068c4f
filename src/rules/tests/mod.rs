//! Each rule where it fires, and the near misses where it must not.

mod classes_and_pools;
mod nodes_and_volumes;
mod reference;

use super::*;
use crate::api::Severity::{self, Error, Info, Warning};
use crate::capacity::Fleet;
use crate::fixtures::*;
use crate::snapshot::{Snapshot, State};

fn report_of(objects: &[Value]) -> Report {
    let (fleet, workloads) = cluster(objects);
    evaluate(&Context::new(&fleet, &workloads, NOW))
}

/// The rule's only violation in a cluster, which must be on this object with this severity.
#[track_caller]
fn fires_in(objects: &[Value], rule: &str, name: &str, severity: Severity) -> crate::api::Violation {
    let report = report_of(objects);
    let found: Vec<_> = report.violations().filter(|violation| violation.rule == rule).collect();
    assert_eq!(
        found.iter().map(|v| (v.object.name.as_str(), v.severity)).collect::<Vec<_>>(),
        [(name, severity)],
        "{:?}",
        report.skipped
    );
    found[0].clone()
}

#[track_caller]
fn quiet_in(objects: &[Value], rule: &str) {
    let report = report_of(objects);
    assert!(RULES.iter().any(|known| known.name == rule));
    assert_eq!(report.violations().find(|violation| violation.rule == rule), None);
    assert_eq!(report.skipped.iter().find(|skipped| skipped.rule == rule), None);
}

#[track_caller]
fn skipped_in(objects: &[Value], rule: &str) {
    let report = report_of(objects);
    assert_eq!(report.violations().find(|violation| violation.rule == rule), None);
    assert!(report.skipped.iter().any(|skipped| skipped.rule == rule));
}

#[track_caller]
fn fires(objects: &[Value], rule: &str, name: &str, severity: Severity) -> crate::api::Violation {
    fires_in(&base_with(objects), rule, name, severity)
}

#[track_caller]
fn quiet(objects: &[Value], rule: &str) {
    quiet_in(&base_with(objects), rule);
}

/// A pool whose zones cannot be told, which leaves the node groups incomplete.
fn unknown_pool() -> Value {
    pool("unknown").with(template(json!({"nodeClassRef": {"name": "missing"}})))
}

#[test]
fn a_healthy_cluster_with_every_kind_of_node_has_no_warning() {
    let compute = |kind: &str| labels(json!({"eks.amazonaws.com/compute-type": kind}));
    let auto_class = template(json!({"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass"}}));
    let report = report_of(&base_with(&[
        node("booting", B)
            .with(young())
            .with(labels(json!({EBS_ZONE: null})))
            .with(spec(json!({"taints": [ebs_taint()]}))),
        node("fargate", C).with(compute("fargate")),
        node("windows", A).with(labels(json!({"kubernetes.io/os": "windows"}))),
        node("auto", C).with(compute("auto")).with(labels(json!({"karpenter.sh/nodepool": "auto"}))),
        pool("auto").with(auto_class),
        class("auto").with(json!({"provisioner": "ebs.csi.eks.amazonaws.com"})).with(immediate()),
        csi_node("n1", 2),
        volume("shared", A),
        claim("shared"),
        pod("reader", &["shared"]).with(on("n1")),
        pod("writer", &["shared"]).with(on("n1")),
        attachment("shared", "n1"),
        volume("job", A),
        claim("job"),
        pod("done", &["job"]).with(on("n1")).with(json!({"status": {"phase": "Succeeded"}})),
        stateful_set("db"),
        volume("data-db-0", B),
        claim("data-db-0"),
        new_claim("fresh", "gp3").with(young()),
        pod("fresh", &["fresh"]).with(young()),
        volume("released", C).with(json!({"status": {"phase": "Released"}})),
        in_tree("gp2", json!({"type": "gp2"})).with(topology(ZONE, &[A, B])),
    ]));
    assert_eq!(
        report.violations().map(|v| (v.rule.as_str(), v.severity)).collect::<Vec<_>>(),
        [("InTreeStorageClass", Info)]
    );
    assert_eq!((report.skipped, report.problems), (vec![], vec![]));
}

#[test]
fn the_policy_can_switch_off_regrade_and_exclude_and_so_can_a_label() {
    let rule = "RollingUpdateSharesVolume";
    let with = |settings: Value| {
        [policy(json!({"rules": {rule: settings}})), volume("c", A), claim("c"), deployment("web", &["c"])]
    };
    fires(&with(json!({"severity": "Error"})), rule, "web", Error);
    fires(&with(json!({"exclude": ["other/web", "we"]})), rule, "web", Warning);
    quiet(&with(json!({"enabled": false})), rule);
    quiet(&with(json!({"exclude": ["default/web"]})), rule);
    quiet(&with(json!({"exclude": ["web"]})), rule);
    quiet(&[volume("c", A), claim("c"), deployment("web", &["c"]).with(ignored())], rule);
}

#[test]
fn an_input_that_cannot_be_read_is_never_taken_for_empty() {
    let objects =
        base_with(&[volume("c", A), claim("c"), pod("p", &["c"]).with(on("n1")), attachment("c", "n1")]);
    for kind in Snapshot::kinds() {
        let mut snapshot = snapshot(&objects);
        let table = snapshot.table_mut(kind).unwrap();
        table.set_state(State::Absent);
        table.set_state(State::Failed("forbidden".into()));
        let fleet = Fleet::new(snapshot.capacity);
        let report = evaluate(&Context::new(&fleet, &snapshot.workloads, NOW));
        assert_eq!(report.violations().next(), None, "{kind:?}");
        assert_eq!(report.problems, [format!("cannot read {}: forbidden", kind.served().plural)]);
    }
}

#[test]
fn the_report_does_not_depend_on_the_order_of_objects() {
    let mut objects = base_with(&[csi_node("n1", 1)]);
    objects.remove(5);
    for name in ["a", "b", "c"] {
        objects.extend([
            volume(name, A),
            claim(name),
            pod(name, &[name]).with(on("n1")),
            pod(&format!("{name}-far"), &["far"]),
        ]);
        objects.push(class(name).with(is_default()));
    }
    objects.extend([volume("far", C), claim("far")]);
    let expected: Vec<_> = report_of(&objects).violations().cloned().collect();
    assert!(expected.len() >= 8);
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        assert_eq!(report_of(&objects).violations().cloned().collect::<Vec<_>>(), expected);
    }
}
