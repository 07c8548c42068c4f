//! Every kind of workload ties its volumes to its placement, also while it has no pod.

use super::*;
use crate::consumers::LastPods;
use crate::scheduling::Model;

const STRANDED: &Rule = &volume::volume_stranded::RULE;

fn in_zone_a() -> Value {
    json!({"nodeSelector": {"karpenter.sh/nodepool": "only-a"}})
}

/// Claim `data-db-1` is in zone b, which only the general pool has.
fn with_claim_in_b(more: &[Value]) -> Vec<Value> {
    let pool = pool("only-a").with(template(
        json!({"requirements": [requirement(ZONE, "In", &[A])]}),
    ));
    [&[pool, volume("data-db-1", B), claim("data-db-1")], more].concat()
}

fn job(name: &str) -> Value {
    namespaced("batch/v1", "Job", name).with(template(in_zone_a().with(mounts(&["data-db-1"]))))
}

#[test]
fn a_cron_job_and_an_unfinished_job_count() {
    let nightly = cron_job("nightly", in_zone_a().with(mounts(&["data-db-1"])));
    for (workload, kind) in [(nightly, "CronJob"), (job("once"), "Job")] {
        let violation = STRANDED.fires(&with_claim_in_b(&[workload]), "pv-data-db-1", Error);
        assert_eq!(violation.workload.unwrap().kind, kind);
    }
}

#[test]
fn a_finished_job_does_not() {
    let done = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    STRANDED.is_quiet(&with_claim_in_b(&[job("once").with(done)]));
}

/// An operator's pod on n1, with a claim of its own.
fn member(claim_name: &str, placement: Value) -> [Value; 3] {
    let pod = pod(&format!("of-{claim_name}"), &[claim_name])
        .with(on("n1"))
        .with(made_by("Cluster", "db"));
    [
        volume(claim_name, A),
        claim(claim_name),
        pod.with(spec(placement)),
    ]
}

#[test]
fn a_sibling_by_name_stands_in_for_an_operators_pod() {
    let violation = STRANDED.fires(
        &with_claim_in_b(&member("data-db-0", in_zone_a())),
        "pv-data-db-1",
        Error,
    );
    assert_eq!(violation.workload.unwrap().kind, "Cluster");
    STRANDED.is_quiet(&with_claim_in_b(&member("data-other-0", in_zone_a())));
}

#[test]
fn so_does_one_of_the_same_owner() {
    let owned = ["data-db-1", "first"].map(|name| claim(name).with(made_by("Cluster", "db")));
    STRANDED.fires(
        &with_claim_in_b(&[&member("first", in_zone_a())[..], &owned].concat()),
        "pv-data-db-1",
        Error,
    );
}

#[test]
fn an_absent_members_volumes_must_meet_in_one_zone() {
    let with_log_in = |zone: &str| {
        let own = [
            ("db-1", A),
            ("db-1-wal", A),
            ("db-2", B),
            ("db-2-wal", zone),
            ("db-3", A),
        ];
        let first = pod("db-1", &["db-1", "db-1-wal"])
            .with(on("n1"))
            .with(made_by("Cluster", "db"));
        let stored = own
            .into_iter()
            .flat_map(|(name, zone)| [volume(name, zone), claim(name)]);
        let report = report_of(&base_with(&stored.chain([first]).collect::<Vec<_>>()));
        let stranded = report
            .findings
            .iter()
            .filter(|finding| finding.rule == STRANDED.name);
        stranded
            .map(|finding| finding.object.name.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(with_log_in(A), ["pv-db-2", "pv-db-2-wal"]);
    assert!(with_log_in(B).is_empty());
}

#[test]
fn siblings_that_each_have_their_own_place_do_not() {
    let pinned = member("data-db-0", json!({"nodeSelector": {ZONE: A}}));
    STRANDED.is_quiet(&with_claim_in_b(&pinned));
    let differing = [
        member("data-db-0", in_zone_a()),
        member("data-db-2", json!({})),
    ];
    STRANDED.is_quiet(&with_claim_in_b(&differing.concat()));
}

#[test]
fn the_last_pod_is_remembered_for_as_long_as_its_claim() {
    let rules_after = |claim_now: Value| {
        let pod = pod("db-1", &["data-db-1"])
            .with(made_by("Cluster", "db"))
            .with(spec(in_zone_a()));
        let (fleet, before) = cluster(&base_with(&with_claim_in_b(&[pod])));
        let last_pods = LastPods::after(&Model::new(&fleet, &before));
        let (_, after) = cluster(&base_with(&with_claim_in_b(&[claim_now])));
        let mut model = Model::new(&fleet, &after).at(NOW);
        model.last_pods = Some(&last_pods);
        let report = evaluate(&Context {
            model,
            ..Context::new(&fleet, &after, NOW)
        });
        report
            .findings
            .iter()
            .any(|finding| finding.rule == STRANDED.name)
    };
    assert!(rules_after(claim("data-db-1")));
    assert!(!rules_after(claim("data-db-1").with(
        json!({"metadata": {"uid": uuid::Uuid::max().to_string()}})
    )));
}

#[test]
fn a_spread_by_pod_index_counts_only_the_pods_of_that_index() {
    let indexed = |index: &str| labels(json!({"app": "db", "apps.kubernetes.io/pod-index": index}));
    let spread = json!([
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "labelSelector": {"matchLabels": {"app": "db"}},
            "matchLabelKeys": ["apps.kubernetes.io/pod-index"],
        },
    ]);
    let beside = |index: &str| {
        let waiting = pod("db-1", &["c"])
            .with(indexed("1"))
            .with(spec(json!({"topologySpreadConstraints": spread})));
        [
            node("n2", B),
            volume("c", A),
            claim("c"),
            waiting,
            pod("other", &[]).with(on("n1")).with(indexed(index)),
        ]
    };
    pod::spread_unsatisfiable::RULE.is_quiet(&beside("0"));
    pod::spread_unsatisfiable::RULE.fires(&beside("1"), "db-1", Error);
}

#[test]
fn a_selected_node_that_went_moments_ago_gets_grace() {
    let tied = new_claim("c", "gp3").with(annotations(
        json!({"volume.kubernetes.io/selected-node": "gone"}),
    ));
    claim::selected_node_gone::RULE.is_quiet(&[tied.clone(), pod("p", &["c"]).with(young())]);
    let (fleet, workloads) = cluster(&base_with(&[tied]));
    let gone_since = GoneSince::from([("gone".into(), NOW)]);
    let report = evaluate(&Context {
        gone_since: &gone_since,
        ..Context::new(&fleet, &workloads, NOW)
    });
    assert_eq!(violations(&report), []);
}
