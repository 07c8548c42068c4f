//! Findings reach the teams that own the volumes.

use crate::support::*;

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
