//! `explain` for a Pending pod.

mod subjects;
mod zones;

use super::*;
use crate::answer::Answer;
use crate::aws::Zone;
use crate::fixtures::*;
use crate::groups::Fleet;
use crate::rules::Context;
use crate::snapshot::Workloads;

/// Pod db needs a volume in zone b, where pool p can launch a node and none runs.
fn explained(more: &[Value]) -> Explanation {
    let own = [
        driver(),
        class("gp3"),
        node_class("default", &[A, B]),
        pool("p"),
        volume("c", B),
        claim("c"),
        pod("db", &["c"]),
    ];
    let (fleet, workloads) = cluster(&[&own, more].concat());
    explain(
        &fleet,
        &workloads,
        Subject::Pod(workloads.pods.get("default", "db").unwrap()),
        NOW,
    )
}

#[track_caller]
fn waiting_helps(more: &[Value], verdict: Answer, because: &str) {
    let waiting = explained(more).waiting;
    assert_eq!(waiting.helps, verdict, "{}", waiting.reason);
    assert!(waiting.reason.contains(because), "{}", waiting.reason);
}

fn full_pool() -> Value {
    pool("p").with(json!({"spec": {"limits": {"cpu": 16}}, "status": {"resources": {"cpu": "16"}}}))
}

fn cordoned(name: &str) -> Value {
    node(name, B).with(spec(json!({"unschedulable": true})))
}

#[test]
fn waiting_helps_when_a_pool_can_launch_a_node() {
    waiting_helps(&[], Answer::Yes, "p can launch a node");
}

#[test]
fn waiting_helps_when_a_node_fits() {
    waiting_helps(
        &[
            node("n1", B),
            csi_node("n1", 25),
            pod("db", &["c"]).with(young()),
        ],
        Answer::Yes,
        "It fits n1",
    );
}

#[test]
fn a_node_that_fits_is_no_evidence_once_the_pod_is_old_or_was_refused() {
    waiting_helps(
        &[node("n1", B)],
        Answer::Unknown,
        "the cause is something else",
    );
    let refusal = json!({"type": "PodScheduled", "status": "False", "message": "no"});
    let refused = pod("db", &["c"])
        .with(young())
        .with(json!({"status": {"conditions": [refusal]}}));
    waiting_helps(
        &[node("n1", B), refused],
        Answer::Unknown,
        "The scheduler says \"no\"",
    );
}

#[test]
fn a_node_that_has_just_come_is() {
    waiting_helps(&[node("n1", B).with(young())], Answer::Yes, "It fits n1");
}

#[test]
fn a_node_without_the_driver_is_not() {
    let new_pod = pod("db", &["c"]).with(young());
    waiting_helps(
        &[auto_node("n1", B), new_pod],
        Answer::Unknown,
        "does not run the driver ebs.csi.aws.com",
    );
}

#[test]
fn a_new_pod_that_cannot_start_gets_its_violation_at_once() {
    let explanation = explained(&[full_pool(), pod("db", &["c"]).with(young())]);
    assert_eq!(
        (explanation.waiting.helps, explanation.violations[0].rule),
        (Answer::No, "PodStuck")
    );
}

#[test]
fn a_claim_that_will_get_no_volume_turns_a_fitting_node_into_no() {
    let shared = new_claim("c", "gp3")
        .with(young())
        .with(spec(json!({"accessModes": ["ReadWriteMany"]})));
    waiting_helps(
        &[node("n1", B), shared, pod("db", &["c"]).with(young())],
        Answer::No,
        "ReadWriteMany",
    );
}

#[test]
fn a_terminating_neighbour_will_make_way() {
    let leaving = pod("old", &[])
        .with(on("n1"))
        .with(labels(json!({"app": "db"})))
        .with(json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}));
    let new_pod =
        pod("db", &["c"])
            .with(young())
            .with(spec(pod_affinity("podAntiAffinity", "db", ZONE)));
    waiting_helps(
        &[node("n1", B), leaving, new_pod],
        Answer::Unknown,
        "terminating",
    );
}

#[test]
fn waiting_helps_while_a_node_boots() {
    let booting = node("n1", B)
        .with(young())
        .with(spec(json!({"taints": [ebs_taint()]})));
    waiting_helps(&[full_pool(), booting], Answer::Yes, "still booting");
}

#[test]
fn waiting_does_not_help_when_the_pool_is_at_its_limits() {
    waiting_helps(&[full_pool()], Answer::No, "no group will launch one");
}

#[test]
fn waiting_does_not_help_when_the_pool_is_not_ready() {
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    waiting_helps(
        &[pool("p").with(unready)],
        Answer::No,
        "no group will launch one",
    );
}

#[test]
fn a_gated_pod_waits_for_something_that_we_cannot_see() {
    let gated = pod("db", &["c"]).with(spec(json!({"schedulingGates": [{"name": "queue"}]})));
    waiting_helps(&[gated], Answer::Unknown, "Scheduling gates");
}

#[test]
fn the_outlook_is_unknown_while_a_group_is() {
    waiting_helps(
        &[full_pool(), unknown_pool()],
        Answer::Unknown,
        "Not every node group is known",
    );
}

#[test]
fn what_is_not_judged_turns_a_yes_into_unknown() {
    let term = json!({
        "topologyKey": ZONE,
        "labelSelector": {},
        "namespaceSelector": {"matchLabels": {"team": "a"}},
    });
    let by_namespace =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    for (fields, words) in [
        (json!({"affinity": by_namespace}), "selects namespaces"),
        (json!({"schedulerName": "volcano"}), "scheduler volcano"),
        (
            json!({"resourceClaims": [{"name": "gpu"}]}),
            "resource claims",
        ),
    ] {
        waiting_helps(
            &[pod("db", &["c"]).with(spec(fields))],
            Answer::Unknown,
            words,
        );
    }
}

#[test]
fn a_stranded_volume_is_the_cause_and_needs_no_other_advice() {
    let explanation = explained(&[volume("c", C)]);
    let rules: Vec<_> = explanation
        .violations
        .iter()
        .map(|finding| finding.rule)
        .collect();
    assert_eq!(rules, ["VolumeStranded"]);
    assert_eq!(
        (explanation.waiting.helps, explanation.advice),
        (Answer::No, None)
    );
}

#[test]
fn another_pods_violation_is_left_out() {
    let others = [
        volume("far", C),
        claim("far"),
        pod("other", &["far"]),
        pod("db", &["c"]).with(young()),
    ];
    assert!(explained(&others).violations.is_empty());
}

#[test]
fn a_node_that_is_only_cordoned_is_the_advice() {
    let new_pod = pod("db", &["c"]).with(young());
    let advice = explained(&[full_pool(), cordoned("n1"), new_pod])
        .advice
        .unwrap();
    assert_eq!(advice.commands(), ["kubectl uncordon n1"]);
}

#[test]
fn a_claim_that_does_not_exist_is_the_advice() {
    let advice = explained(&[pod("db", &["typo"])])
        .advice
        .unwrap()
        .to_string();
    assert!(advice.starts_with("Create claim typo"), "{advice}");
}

#[test]
fn nodes_with_the_same_reasons_are_listed_together() {
    let nodes = explained(&[cordoned("n2"), cordoned("n1"), node("n3", B)]).nodes;
    let outline: Vec<_> = nodes
        .iter()
        .map(|alike| (alike.fits, alike.names.join(" ")))
        .collect();
    assert_eq!(
        outline,
        [(true, "n3".to_owned()), (false, "n1 n2".to_owned())]
    );
}
