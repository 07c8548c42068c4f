//! Replicas and control planes that stop, hang and come back.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use k8s_openapi::jiff::Timestamp;

use crate::support::*;

/// Runs `disturbance` while classes are created without pause, and asserts that each was mutated.
pub fn under_continuous_applies(cluster: &Cluster, disturbance: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (stopped, applied) = (AtomicBool::new(false), AtomicUsize::new(0));
    let apply = || {
        let mut missed = Vec::new();
        while !stopped.load(SeqCst) && applied.load(SeqCst) < 20_000 {
            let class = in_tree(&format!("c{}", applied.fetch_add(1, SeqCst)), json!({}));
            let stored = cluster
                .request("POST", &Cluster::collection(&class), &class)
                .unwrap();
            missed
                .extend((stored["provisioner"] != DRIVER).then(|| stored["metadata"].to_string()));
            cluster.delete(&class);
            std::thread::sleep(std::time::Duration::from_millis(25));
        }
        missed
    };
    std::thread::scope(|scope| {
        let (writers, stop) = ([scope.spawn(apply), scope.spawn(apply)], Stop(&stopped));
        disturbance();
        let so_far = applied.load(SeqCst);
        until("some more applies", || applied.load(SeqCst) > so_far + 10);
        drop(stop);
        assert_eq!(
            writers.map(|writer| writer.join().unwrap()).concat(),
            [""; 0]
        );
        assert!(so_far > 20);
    });
}

pub fn two_replicas(cluster: &Cluster, flags: &[&str]) -> (ServiceProxy, [Operator; 2]) {
    let (proxy, replicas) = (
        ServiceProxy::start(cluster),
        [cluster.replica(0, flags), cluster.replica(1, flags)],
    );
    until("both replicas", || {
        replicas.iter().all(|replica| proxy.lists(&replica.webhook))
    });
    until("the webhook", || cluster.reaches_webhook());
    (proxy, replicas)
}

fn lease(cluster: &Cluster) -> Value {
    cluster.get(&in_release(
        "coordination.k8s.io/v1",
        "Lease",
        "volumeguard",
    ))["spec"]
        .clone()
}

/// The leader first.
fn by_role([a, b]: [Operator; 2]) -> [Operator; 2] {
    until("one leader", || a.is_leader() != b.is_leader());
    if a.is_leader() { [a, b] } else { [b, a] }
}

#[test]
fn a_rolling_restart_leaves_no_object_unmutated() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let (proxy, old) = two_replicas(&cluster, &[]);
    let mut new = Vec::new();
    under_continuous_applies(&cluster, || {
        for (mut old, number) in by_role(old).into_iter().zip(2..) {
            new.push(cluster.replica(number, &[]));
            until("the new replica", || {
                proxy.lists(&new.last().unwrap().webhook)
            });
            let holds = || {
                text(&lease(&cluster)["holderIdentity"])
                    .starts_with(old.webhook.trim_end_matches(":9443"))
            };
            old.process.signal("TERM");
            becomes(&503, || {
                http(&old.metrics, "GET /readyz", &[], "").unwrap().0
            });
            until("the Lease's release", || !holds());
            assert!(
                http(&old.metrics, "GET /healthz", &[], "").is_ok(),
                "released while it drains, not left to run out"
            );
            assert!(old.process.wait().success());
        }
    });
    until("a new leader", || new.iter().any(Operator::is_leader));
    assert_eq!(lease(&cluster)["leaseDurationSeconds"], 15);
}

#[test]
fn a_killed_or_paused_leader_is_replaced_and_writes_nothing_stale() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let flags = ["--lease-duration=9s"];
    let (_proxy, replicas) = two_replicas(&cluster, &flags);
    let [killed, paused] = by_role(replicas);
    drop(killed);
    let last = lease(&cluster);
    cluster.put(&node("n1", A));
    becomes(&json!([A]), || cluster.status()["zones"].clone());
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    let gap = time(&lease(&cluster)["acquireTime"])
        .duration_since(time(&last["renewTime"]))
        .as_secs();
    assert!((9..14).contains(&gap), "the Lease stood empty for {gap} s");

    let token_of = |write: &Value| {
        write["user"]["extra"]["authentication.kubernetes.io/credential-id"][0].clone()
    };
    let token = token_of(
        cluster
            .writes()
            .iter()
            .rfind(|write| write["objectRef"]["subresource"] == "status")
            .unwrap(),
    );
    assert!(token.is_string());
    let successor = cluster.replica(2, &flags);
    paused.process.signal("STOP");
    // These reach the paused leader only when it resumes, and would each make it write.
    cluster.put_all(&[node("n2", B), class("gp3").with(immediate())]);
    becomes(&json!([A, B]), || cluster.status()["zones"].clone());
    cluster.put(&node("n3", C));
    becomes(&[A, B, C], || cluster.zones("gp3"));

    let resumed_at = cluster.writes().len();
    paused.process.signal("CONT");
    until("it to step down", || {
        paused.is_ready() && !paused.is_leader()
    });
    successor.settle();
    let landed = |write: &&Value| {
        token_of(write) == token && write["responseStatus"]["code"].as_u64() < Some(300)
    };
    assert_eq!(cluster.writes()[resumed_at..].iter().find(landed), None);
    assert_eq!(cluster.status()["zones"], json!([A, B, C]));
}

#[test]
fn the_operator_outlives_its_control_plane_and_narrows_nothing() {
    let mut cluster = Cluster::with_chart(&["karpenter-v1"], &json!({"gracePeriod": "2s"}));
    cluster.put_all(&[
        driver(),
        node_class("default", &[A, B]),
        pool("p"),
        node("n1", C),
        class("gp3"),
    ]);
    let operator = cluster.operator();
    becomes(&[A, B, C], || cluster.zones("gp3"));
    operator.settle();
    let before = cluster.get(&class("gp3"));

    cluster.restart(|| until("the leader to stop writing", || !operator.is_leader()));
    assert!(operator.is_ready());
    cluster.put(&deployment("web", &["c"]));
    cluster.put(&new_claim("c", "gp3"));
    becomes(&"RollingUpdateSharesVolume", || {
        cluster.status()["violations"][0]["rule"].clone()
    });
    operator.settle();
    assert_eq!(cluster.get(&before), before);
    assert_eq!(zones_of(&cluster.put(&class("after"))), [A, B, C]);
}

#[test]
fn an_expired_watch_is_listed_anew() {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[node("n1", A), node("n2", B)]);
    // Stands between the operator and the API server, and ends the first watch of nodes as too old.
    let (expire, expired) = std::sync::mpsc::channel();
    let expired = std::sync::Mutex::new(Some(expired));
    let (kubeconfig, _proxy) =
        cluster.intercepted(&cluster.kubeconfig_of("volumeguard"), move |request| {
            let is_watch = request.head.starts_with("GET /api/v1/nodes?")
                && request.head.contains("watch=true");
            let Some(expired) = expired.lock().unwrap().take_if(|_| is_watch) else {
                return request.forward();
            };
            _ = expired.recv();
            request.answer(
                200,
                &format!(
                    "{}\n",
                    json!({
                        "type": "ERROR",
                        "object": {"kind": "Status", "code": 410, "reason": "Expired"},
                    })
                ),
            )
        });
    let _operator = cluster.operator_with(|command| command.env("KUBECONFIG", kubeconfig));
    becomes(&json!([A, B]), || cluster.status()["zones"].clone());
    cluster.delete(&node("n2", B));
    cluster.put(&node("n3", C));
    expire.send(()).unwrap();
    becomes(&json!([A, C]), || cluster.status()["zones"].clone());
}

#[test]
fn a_blocked_webhook_is_noticed() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.put_all(&[node("n1", A), node("n3", C)]);
    // Not on the Service's address, as if a security group were in the way.
    let ip = format!("{}.200", cluster.net);
    let operator = cluster.spawn_operator(&ip, &mut cluster.operator_command(&ip));
    let class = cluster.put(&class("gp3"));
    cluster.condition("WebhookReachable", "False", "security groups");
    operator.settle();
    assert_eq!(
        cluster.get(&class),
        class,
        "no marker is stored that the webhook cannot render"
    );
    let _service = ServiceProxy::start(&cluster);
    cluster.condition("WebhookReachable", "True", "");
    becomes(&[A, C], || cluster.zones("gp3"));
}
