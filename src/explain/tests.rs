use super::*;
use crate::api::Zone;
use crate::fixtures::*;
use crate::rules::Context;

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
        workloads.pods.get("default", "db").unwrap(),
        NOW,
    )
}

#[track_caller]
fn waiting_helps(more: &[Value], verdict: Verdict, because: &str) {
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
    waiting_helps(&[], Verdict::Yes, "p can launch a node");
}

#[test]
fn waiting_helps_when_a_node_fits() {
    waiting_helps(
        &[node("n1", B), csi_node("n1", 25)],
        Verdict::Yes,
        "It fits n1",
    );
}

#[test]
fn waiting_helps_while_a_node_boots() {
    let booting = node("n1", B)
        .with(young())
        .with(spec(json!({"taints": [ebs_taint()]})));
    waiting_helps(&[full_pool(), booting], Verdict::Yes, "still booting");
}

#[test]
fn waiting_does_not_help_when_the_pool_is_at_its_limits() {
    waiting_helps(&[full_pool()], Verdict::No, "no group will launch one");
}

#[test]
fn waiting_does_not_help_when_the_pool_is_not_ready() {
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    waiting_helps(
        &[pool("p").with(unready)],
        Verdict::No,
        "no group will launch one",
    );
}

#[test]
fn waiting_does_not_help_a_gated_pod() {
    let gated = pod("db", &["c"]).with(spec(json!({"schedulingGates": [{"name": "queue"}]})));
    waiting_helps(&[gated], Verdict::No, "Scheduling gates");
}

#[test]
fn the_outlook_is_unknown_while_a_group_is() {
    waiting_helps(
        &[full_pool(), unknown_pool()],
        Verdict::Unknown,
        "Not every node group is known",
    );
}

#[test]
fn affinity_to_other_pods_turns_a_yes_into_unknown() {
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": ZONE}]});
    let social = pod("db", &["c"]).with(spec(json!({"affinity": {"podAffinity": terms}})));
    waiting_helps(&[social], Verdict::Unknown, "not judged here");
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
        (Verdict::No, None)
    );
}

#[test]
fn another_pods_violation_is_left_out() {
    let others = [volume("far", C), claim("far"), pod("other", &["far"])];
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
fn a_class_that_does_not_exist_is_the_advice() {
    let advice = explained(&[new_claim("c", "typo")])
        .advice
        .unwrap()
        .to_string();
    assert!(advice.starts_with("Create the class"), "{advice}");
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

fn state_of(zone: &str, objects: &[Value]) -> ZoneState {
    let (fleet, workloads) = cluster(objects);
    overview(&Context::new(&fleet, &workloads, NOW))[&Zone::new(zone)].state
}

#[test]
fn a_zone_where_a_pool_can_launch_is_served() {
    assert_eq!(state_of(B, &base()), ZoneState::Served);
}

#[test]
fn a_zone_with_a_stranded_volume_says_so() {
    assert_eq!(
        state_of(C, &base_with(&[volume("c", C), claim("c")])),
        ZoneState::Stranded
    );
}

#[test]
fn a_zone_with_only_a_released_volume_has_no_group() {
    assert_eq!(
        state_of(C, &base_with(&[volume("c", C)])),
        ZoneState::NoGroup
    );
}

#[test]
fn such_a_zone_is_unknown_while_a_group_is() {
    let objects = base_with(&[volume("c", C), claim("c"), unknown_pool()]);
    assert_eq!(state_of(C, &objects), ZoneState::Unknown);
}

#[test]
fn a_zone_that_only_a_multi_zone_group_could_reach_is_blocked() {
    let groups = static_groups(json!([{"name": "a", "zones": [A, B], "minSize": 1}]));
    let objects = [
        policy(groups),
        driver(),
        autoscaler("v1.34.0"),
        node("n1", A).with(in_group("a")),
        volume("c", B),
        claim("c"),
    ];
    assert_eq!(state_of(B, &objects), ZoneState::Blocked);
}
