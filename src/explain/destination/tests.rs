use super::*;
use crate::explain::{Subject, explain};
use crate::fixtures::*;
use crate::snapshot::Kind;

const D: &str = "us-east-1d";

/// For the claim `data-db-0`, whose disk is in `home`. The pool has zones a and b, and a node in a.
fn judged(home: &str, more: &[Value], asked: Option<&str>) -> Choices {
    let own = [
        volume("data-db-0", home),
        claim("data-db-0"),
        stateful_set("db"),
    ];
    let objects = base_with(&[&own, more].concat());
    let (fleet, workloads) = cluster(&objects);
    let claim = Kind::Claim.key("default", "data-db-0");
    let asked = asked.map(Zone::new);
    destinations(
        &fleet,
        &workloads,
        &claim,
        &Zone::new(home),
        asked.as_ref(),
        NOW,
    )
    .unwrap()
}

fn best(more: &[Value]) -> Option<String> {
    judged(C, more, None)
        .best()
        .map(|best| best.zone.to_string())
}

fn replica_pod(ordinal: usize, pod_spec: &Value) -> Value {
    pod(&format!("db-{ordinal}"), &[&format!("data-db-{ordinal}")])
        .with(labels(json!({"app": "db"})))
        .with(made_by("StatefulSet", "db"))
        .with(spec(pod_spec.clone()))
}

fn spread() -> Value {
    let constraint = json!({
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "db"}},
    });
    json!({"topologySpreadConstraints": [constraint]})
}

fn node_in_b() -> [Value; 2] {
    [node("n2", B).with(in_pool("general")), csi_node("n2", 25)]
}

#[test]
fn a_zone_with_a_node_comes_first_and_capacity_before_that() {
    let choices = judged(C, &[], None);
    let reasons: Vec<(&str, &str)> = choices
        .others
        .iter()
        .map(|each| (each.zone.as_ref(), each.reason.as_str()))
        .collect();
    assert_eq!(
        reasons,
        [
            (A, "It fits n1."),
            (
                B,
                "general can launch a node for it, if EC2 has one to give."
            )
        ]
    );
    assert!(!choices.should_stay());
    assert!(
        choices
            .without_moving
            .unwrap()
            .to_string()
            .starts_with("In pool general, allow us-east-1c")
    );
}

#[test]
fn a_disk_that_a_node_can_come_to_stays() {
    assert!(judged(B, &[], None).should_stay());
}

#[test]
fn the_workloads_selector_and_requests_count() {
    assert_eq!(
        best(&[replica_pod(0, &json!({"nodeSelector": {ZONE: B}}))]).unwrap(),
        B
    );
    assert_eq!(
        best(&[replica_pod(0, &json!({"nodeSelector": {ZONE: C}}))]),
        None
    );
    let large = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": 20}}}]});
    let choices = judged(C, &[stateful_set("db").with(template(large))], None);
    assert!(
        choices
            .others
            .iter()
            .all(|each| !each.reason.starts_with("It fits"))
    );
}

#[test]
fn spread_and_anti_affinity_are_kept_whether_or_not_the_replicas_run() {
    for rule in [spread(), pod_affinity("podAntiAffinity", "db", ZONE)] {
        let parked = vec![
            stateful_set("db").with(template(rule.clone())),
            volume("data-db-1", A),
            claim("data-db-1"),
        ];
        assert_eq!(best(&parked).unwrap(), B, "{rule}");
        let pods = vec![replica_pod(0, &rule), replica_pod(1, &rule).with(on("n1"))];
        assert_eq!(best(&[parked, pods].concat()).unwrap(), B, "{rule}");
    }
}

#[test]
fn no_zone_is_picked_where_each_has_a_replica_that_it_avoids() {
    let set = stateful_set("db").with(template(pod_affinity("podAntiAffinity", "db", ZONE)));
    let choices = judged(
        C,
        &[
            set,
            volume("data-db-1", A),
            claim("data-db-1"),
            volume("data-db-2", B),
            claim("data-db-2"),
        ],
        None,
    );
    assert!(choices.best().is_none() && choices.without_moving.is_some());
    assert!(
        choices
            .others
            .iter()
            .all(|each| each.reason.contains("anti-affinity") && !each.is_ruled_out)
    );
}

#[test]
fn another_workloads_anti_affinity_counts() {
    let other = pod("cache", &[])
        .with(spec(pod_affinity("podAntiAffinity", "db", ZONE)))
        .with(on("n1"));
    assert_eq!(best(&[other]).unwrap(), B);
}

#[test]
fn of_equal_zones_it_takes_the_one_with_the_fewest_replicas() {
    assert_eq!(best(&node_in_b()).unwrap(), A);
    assert_eq!(
        best(&[node_in_b(), [volume("data-db-1", A), claim("data-db-1")]].concat()).unwrap(),
        B
    );
}

#[test]
fn the_disk_goes_to_the_pods_other_disk_or_takes_it_along() {
    let with_log = |home: &str, zone: &str| {
        judged(
            home,
            &[
                pod("db-0", &["data-db-0", "log"]),
                volume("log", zone),
                claim("log"),
            ],
            None,
        )
    };
    let outcome = |choices: Choices| {
        let best = choices.best().unwrap();
        (
            best.zone.to_string(),
            best.companions.len(),
            choices.without_moving.is_some(),
        )
    };
    assert_eq!(outcome(with_log(C, B)), (B.to_owned(), 0, false));
    assert_eq!(outcome(with_log(C, C)), (A.to_owned(), 1, true));
    assert!(!with_log(A, B).should_stay());
    let choices = with_log(A, C);
    assert!(choices.should_stay() && choices.home.companions == ["log"]);
}

#[test]
fn a_zone_is_ruled_out_only_while_every_group_is_known() {
    let asked = |more: &[Value]| {
        judged(C, more, Some(D))
            .others
            .into_iter()
            .find(|each| each.zone.as_ref() == D)
            .unwrap()
    };
    assert!(asked(&[]).is_ruled_out);
    let doubtful = asked(&[unknown_pool()]);
    assert!(!doubtful.is_ruled_out && doubtful.reason.contains("Not every node group is known"));
}

#[test]
fn what_is_not_judged_gets_no_yes() {
    let choices = judged(
        C,
        &[replica_pod(0, &json!({"schedulerName": "volcano"}))],
        None,
    );
    assert_eq!(choices.best().unwrap().verdict, Answer::Unknown);
}

#[test]
fn an_auto_mode_disk_goes_only_where_auto_mode_has_nodes() {
    let auto = [
        auto_volume("data-db-0", C),
        auto_node("auto", B),
        auto_csi_node("auto", 25),
    ];
    assert_eq!(best(&auto).unwrap(), B);
}

#[test]
fn a_disk_stays_where_its_pod_may_be_able_to_run() {
    assert!(
        judged(
            A,
            &[replica_pod(0, &json!({"schedulerName": "stork"}))],
            None
        )
        .should_stay()
    );
}

#[test]
fn a_replica_counts_where_it_is_going() {
    let set = stateful_set("db").with(template(pod_affinity("podAntiAffinity", "db", ZONE)));
    let mark = json!({"id": "1", "reclaimPolicy": "Delete", "zone": A}).to_string();
    let moving = volume("data-db-1", C).with(annotations(json!({"volumeguard.dev/rescue": mark})));
    assert_eq!(best(&[set.clone(), moving, claim("data-db-1")]).unwrap(), B);
    let half_moved = pod("db-1", &["data-db-1", "wal"]).with(made_by("StatefulSet", "db"));
    assert_eq!(
        best(&[
            set,
            half_moved,
            volume("data-db-1", A),
            claim("data-db-1"),
            volume("wal", C),
            claim("wal")
        ])
        .unwrap(),
        B
    );
}

#[test]
fn the_zone_suits_every_workload_that_uses_the_claim() {
    let set = stateful_set("db").with(template(json!({"nodeSelector": {ZONE: B}})));
    assert_eq!(
        best(&[set, cron_job("backup", mounts(&["data-db-0"]))]).unwrap(),
        B
    );
}

#[test]
fn an_operators_absent_pod_is_kept_from_its_siblings() {
    let unrelated = stateful_set("db").with(spec(json!({"volumeClaimTemplates": null})));
    let sibling = pod("db-1", &["data-db-1"])
        .with(made_by("Cluster", "db"))
        .with(on("n1"));
    let no_set = unrelated.with(template(mounts(&["other"])));
    assert_eq!(
        best(&[no_set, sibling, volume("data-db-1", A), claim("data-db-1")]).unwrap(),
        B
    );
}

#[test]
fn a_dead_node_is_no_reason_to_stay() {
    let dead = node("dead", C)
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    assert!(!judged(C, &[dead, csi_node("dead", 25)], None).should_stay());
}

#[test]
fn neither_does_explain_count_it_for_a_pod_that_tolerates_everything() {
    let dead = node("dead", C)
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let tolerant = replica_pod(0, &json!({"tolerations": [{"operator": "Exists"}]})).with(young());
    let explained = |more: &[Value]| {
        let own = [
            dead.clone(),
            csi_node("dead", 25),
            volume("data-db-0", C),
            claim("data-db-0"),
        ];
        let (fleet, workloads) = cluster(&base_with(&[&own, more].concat()));
        let subject = Subject::Pod(workloads.pods.get("default", "db-0").unwrap());
        explain(&fleet, &workloads, subject, NOW).answer()
    };
    let pending = explained(std::slice::from_ref(&tolerant));
    assert_eq!(pending.verdict, Answer::Unknown);
    assert!(
        pending
            .reason
            .ends_with("may choose dead, which is not Ready."),
        "{}",
        pending.reason
    );
    let running = explained(&[
        node("own", C),
        csi_node("own", 25),
        tolerant.with(on("own")),
    ]);
    assert!(
        running.reason.starts_with("It fits no other node."),
        "{}",
        running.reason
    );
}
