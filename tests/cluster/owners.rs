//! Findings reach the teams that own the volumes.

use crate::support::*;

fn in_namespace(name: &str) -> Value {
    json!({"metadata": {"namespace": name}})
}

/// In `shop`, a pod waits for a stranded volume. `lab` has three parked replicas with such volumes,
/// and an in-tree volume that works.
fn teams() -> Vec<Value> {
    let mut objects = vec![
        object("v1", "Namespace", "shop"),
        object("v1", "Namespace", "lab"),
        driver(),
        class("gp3").with(topology(ZONE, &[A])),
        in_tree("gp2", json!({})).with(topology(ZONE, &[C])),
        node("n1", A),
        csi_node("n1", 25),
        in_tree_volume("old", A),
        claim("old").with(in_namespace("lab")),
        stateful_set("db").with(in_namespace("lab")),
        volume("orders", C),
        claim("orders").with(in_namespace("shop")),
        pod("web-1", &["orders"])
            .with(in_namespace("shop"))
            .with(made_by("Deployment", "web")),
    ];
    for name in ["data-db-0", "data-db-1", "data-db-2"] {
        objects.extend([volume(name, C), claim(name).with(in_namespace("lab"))]);
    }
    objects
}

fn audit(flags: &[&str]) -> Ran {
    run(
        tool(BINARY).args(["audit", "-f", "-"]).args(flags),
        &json!({"kind": "List", "items": teams()}).to_string(),
    )
}

#[test]
fn the_table_leads_with_what_is_stuck_and_folds_the_rest() {
    let headings = |ran: &Ran| -> Vec<String> {
        let lines = ran
            .out
            .lines()
            .filter(|line| line.starts_with(char::is_uppercase));
        lines.map(str::to_owned).collect()
    };
    let short = audit(&[]);
    assert_eq!(
        headings(&short),
        [
            "ERROR  VolumeStranded  Claim shop/orders of Deployment web",
            "ERROR  TopologyWithoutCapacity  StorageClass gp2",
            "ERROR  VolumeStranded  Claim lab/data-db-0 of StatefulSet db",
            "INFO",
        ]
    );
    assert!(
        short
            .out
            .contains("The same holds for 2 more:\n    Claim lab/data-db-1 of StatefulSet db"),
        "{}",
        short.out
    );
    assert!(short.out.contains("InTreeVolume (1)") && !short.out.contains("None is needed"));
    let long = audit(&["--verbose"]);
    assert_eq!(headings(&long).len(), 7);
    assert!(
        long.out.contains("INFO  InTreeVolume  Claim lab/old"),
        "{}",
        long.out
    );
}

#[test]
fn a_namespace_shows_its_own_volumes_and_the_classes() {
    let report = audit(&["-n", "shop", "-o", "json"]).json();
    let names: Vec<&str> = items(&report["violations"])
        .iter()
        .map(|each| text(&each["object"]["name"]))
        .collect();
    assert_eq!(names, ["gp2", "pv-orders", "gp2"]);
}

#[test]
fn a_team_gets_an_event_on_its_claim_and_a_metric_until_it_opts_out() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.put_all(&teams());
    let operator = cluster.operator();
    let errors_in = |namespace: &str| {
        operator
            .metric(&format!(
                "namespace_violations{{namespace=\"{namespace}\",severity=\"error\""
            ))
            .abs()
            .to_string()
    };
    becomes(&["1", "3"], || ["shop", "lab"].map(errors_in));
    until("the Event, as kubectl shows it", || {
        cluster
            .sh("kubectl describe pvc orders -n shop", "")
            .out
            .contains("VolumeStranded")
    });
    let reasons = || -> Vec<Value> {
        cluster
            .list("v1", "Event")
            .iter()
            .map(|event| event["reason"].clone())
            .collect()
    };
    until("every Event", || {
        reasons()
            .iter()
            .filter(|reason| *reason == "VolumeStranded")
            .count()
            == 8
    });

    cluster.patch(&object("v1", "Namespace", "lab"), &ignored());
    becomes(&["1", "0"], || ["shop", "lab"].map(errors_in));
    operator.settle();
    assert!(!reasons().contains(&json!("InTreeVolume")));
}
