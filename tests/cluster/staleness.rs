//! An API server that is only half there, and a status that nobody writes any more.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};

use crate::support::*;

/// The operator, with a proxy between it and the API server.
fn operator_behind(
    cluster: &Cluster,
    flags: &[&str],
    decide: impl Fn(Intercepted) -> std::io::Result<()> + Send + Sync + 'static,
) -> (Operator, impl Sized) {
    let (kubeconfig, proxy) = cluster.intercepted(&cluster.kubeconfig_of("volumeguard"), decide);
    (
        cluster.operator_with(|command| command.args(flags).env("KUBECONFIG", kubeconfig)),
        proxy,
    )
}

#[test]
fn stalled_watches_turn_the_status_and_it_recovers_with_them() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.put_all(&[driver(), node("n1", A), csi_node("n1", 25)]);
    let is_stalled = Arc::new(AtomicBool::new(false));
    let _running = operator_behind(&cluster, &["--watch-timeout=4s"], {
        let is_stalled = is_stalled.clone();
        move |mut request| {
            if !request.head.contains("watch=true") {
                return request.forward();
            }
            let (mut server, mut buffer) = (request.send_on()?, [0; 4096]);
            loop {
                match server.read(&mut buffer)? {
                    // Nothing more comes, not even the end.
                    _ if is_stalled.load(SeqCst) => {
                        return request.client.read(&mut buffer).map(drop);
                    }
                    0 => return Ok(()),
                    length => request.client.write_all(&buffer[..length])?,
                }
            }
        }
    });
    cluster.condition("Compliant", "True", "");

    is_stalled.store(true, SeqCst);
    cluster.put_all(&[volume("db", C), claim("db")]);
    // The operator's copy of the policy is now out of date too.
    cluster.patch(&policy(json!({})), &labels(json!({"touched": "yes"})));
    wait("the status to turn", || {
        let compliant = cluster.status()["conditions"][1].clone();
        (compliant["status"] != "True")
            .then_some(())
            .ok_or(compliant)
    });
    cluster.condition("Ready", "False", "watches deliver no events");

    is_stalled.store(false, SeqCst);
    becomes(&1, || cluster.violations("VolumeStranded").len());
    cluster.condition("Ready", "True", "");
}

#[test]
fn an_overloaded_api_server_or_a_crd_that_is_going_costs_no_class_its_list() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[node_class("default", &[A, B]), pool("p"), class("gp3")]);
    let before = {
        let _operator = cluster.operator();
        becomes(&[A, B], || cluster.zones("gp3"));
        cluster.get(&class("gp3"))
    };
    let (code, failures) = (Arc::new(AtomicU16::new(429)), Arc::new(AtomicUsize::new(0)));
    let _running = operator_behind(&cluster, &[], {
        let (code, failures) = (code.clone(), failures.clone());
        move |request| match code.load(SeqCst) {
            code if code > 0 && request.head.contains("/nodepools?") => {
                failures.fetch_add(1, SeqCst);
                request.answer(
                    code,
                    &json!({"kind": "Status", "code": code, "message": "not now"}).to_string(),
                )
            }
            _ => request.forward(),
        }
    });
    for next in [429, 500, 504, 404] {
        code.store(next, SeqCst);
        let so_far = failures.load(SeqCst);
        until("two failures", || failures.load(SeqCst) >= so_far + 2);
    }
    cluster.condition("Compliant", "Unknown", "cannot read nodepools: not now");
    code.store(0, SeqCst);
    cluster.condition("Ready", "True", "");
    assert_eq!(cluster.get(&before), before);
}

#[test]
fn a_status_that_the_operator_may_no_longer_write_can_be_told_to_be_stale() {
    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    let cluster = Cluster::with_chart(&[], &json!({}));
    let operator = cluster.operator();
    cluster.condition("Compliant", "True", "");
    let let_time_pass = || {
        let url = format!("{}/status", Cluster::url(&policy(json!({}))));
        cluster
            .request(
                "MERGE",
                &url,
                &json!({"status": {"lastHeartbeatTime": LONG_AGO}}),
            )
            .unwrap();
    };
    let heartbeat = || text(&cluster.status()["lastHeartbeatTime"]).to_owned();
    let_time_pass();
    until("a new heartbeat", || heartbeat().as_str() > LONG_AGO);
    assert_eq!(cluster.sh("volumeguard audit", "").ok().err, "");

    cluster.revoke("volumepolicies/status", "patch");
    until("a refused write", || {
        let_time_pass();
        operator.process.log().contains("cannot write the status")
    });
    operator.settle();
    assert_eq!(heartbeat(), LONG_AGO);
    assert!(
        cluster
            .sh("kubectl get volumepolicy", "")
            .ok()
            .out
            .contains("HEARTBEAT")
    );
    assert!(
        cluster
            .sh("volumeguard audit", "")
            .ok()
            .err
            .contains("status is stale")
    );
    assert!((operator.metric("status_heartbeat_timestamp_seconds ") - 1_577_836_800.0).abs() < 1.0);
}
