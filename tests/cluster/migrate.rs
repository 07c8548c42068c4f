//! `volumeguard migrate`, with a failure at every step.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use crate::support::*;

fn original(name: &str) -> Value {
    in_tree(name, json!({"type": "gp2", "fsType": "ext4"}))
        .with(labels(json!({"team": "a"})))
        .with(json!({"allowVolumeExpansion": true, "reclaimPolicy": "Retain", "mountOptions": ["noatime"]}))
}

/// An object without what differs between two creations of it.
fn essence(object: Value) -> Value {
    object.with(json!({"metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null}}))
}

fn migrated(before: &Value) -> Value {
    let parameters = json!({"fsType": null, "csi.storage.k8s.io/fstype": "ext4"});
    essence(before.clone())
        .with(json!({"provisioner": DRIVER, "parameters": parameters}))
        .with(annotations(json!({MIGRATED: IN_TREE})))
}

#[test]
fn a_class_is_migrated_whole_and_its_claims_and_its_owner_go_on() {
    let cluster = Cluster::with_chart(&[], &static_groups(json!([{"name": "a", "zones": [A]}])));
    let manifest = [original("gp2").with(is_default())];
    Client::Helm.apply(&cluster, &manifest).ok();
    let of_gp2 =
        || json!({"spec": {"storageClassName": "gp2"}, "status": null, "metadata": {"annotations": null}});
    let storage = [
        in_tree_volume("bound", A).with(of_gp2()),
        claim("bound").with(of_gp2()),
        new_claim("pending", "gp2"),
    ];
    cluster.put_all(&storage);
    let (_controllers, operator) = (cluster.start_part("controllers"), cluster.operator());
    becomes(&[A], || cluster.zones("gp2"));
    until("the real binder", || {
        storage[..2].iter().all(|object| cluster.get(object)["status"]["phase"] == "Bound")
    });
    let (before, storage_before) =
        (cluster.get(&manifest[0]), storage.each_ref().map(|object| cluster.get(object)));

    for answer in ["", "n\n"] {
        let declined =
            cluster.sh("volumeguard migrate storageclass gp2", answer).fails_with("Helm manages this class");
        assert!(declined.code == 1 && declined.out.contains("+provisioner: ebs.csi.aws.com"), "{declined:?}");
        assert_eq!(cluster.get(&before), before);
    }
    let done = cluster.sh("volumeguard migrate sc/gp2", "y\n").ok();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
    let shown = format!("{}\n--- stderr\n{}", done.out.rsplit_once("/gp2.").unwrap().0, done.err);
    insta::assert_snapshot!(
        "migrate",
        shown.replace(cluster.path("home").to_str().unwrap(), "STATE").replace(&cluster.net, "NET")
    );
    let backup = std::fs::read_to_string(done.out.trim().rsplit(' ').next().unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&backup).unwrap(), before);
    assert!(cluster.sh("volumeguard migrate storageclass gp2", "").ok().out.contains("Nothing to do"));
    cluster.sh("volumeguard migrate storageclass typo --yes", "").fails_with("no class typo");

    Client::Helm.apply_again(&cluster, &manifest);
    cluster.change_policy(&static_groups(json!([{"name": "a", "zones": [A, B]}])));
    becomes(&[A, B], || cluster.zones("gp2"));
    operator.settle();
    assert_eq!(storage.each_ref().map(|object| cluster.get(object)), storage_before);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KilledBefore,
    KilledAfter,
    Refused,
    AnswerLost,
}

#[test]
fn no_failure_at_any_step_loses_the_class() {
    let cluster = Cluster::with_chart(&[], &json!({"storageClasses": {"allowedTopologies": false}}));
    // The plan is: fail the write of this number, and refuse the replacement or not.
    let (plan, writes, victim) =
        (Arc::new(Mutex::new(None)), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicU32::new(0)));
    let (kubeconfig, _proxy) = cluster.intercepted(&cluster.path("kubeconfig"), {
        let (plan, writes, victim) = (plan.clone(), writes.clone(), victim.clone());
        move |request| {
            let Some((fault, step, refuses_csi)) =
                plan.lock().unwrap().filter(|_| !request.head.starts_with("GET"))
            else {
                return request.forward();
            };
            let refusal = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "injected"})
                .to_string();
            let is_create = request.head.starts_with("POST")
                && !request.head.contains("dryRun")
                && request.body.contains(DRIVER);
            let is_step = writes.fetch_add(1, SeqCst) == step;
            if (refuses_csi && is_create) || (is_step && fault == Fault::Refused) {
                return request.answer(403, &refusal);
            } else if !is_step {
                return request.forward();
            }
            if fault != Fault::KilledBefore {
                request.lose_the_answer()?;
            }
            if fault != Fault::AnswerLost {
                signal(
                    wait("its id", || Some(victim.swap(0, SeqCst)).filter(|&id| id > 0).ok_or(())),
                    "KILL",
                );
            }
            Ok(())
        }
    });

    // The writes are: dry run, delete, create, and then hand over; or restore and unmark.
    let faults = [Fault::KilledBefore, Fault::KilledAfter, Fault::Refused, Fault::AnswerLost];
    let steps = [(0, false), (1, false), (2, false), (3, false), (3, true), (4, true), (usize::MAX, true)];
    let plans: Vec<_> = faults
        .iter()
        .flat_map(|&fault| steps.map(|(step, refuses_csi)| (fault, step, refuses_csi)))
        .collect();
    let stored: Vec<_> = (0..plans.len()).map(|index| cluster.put(&original(&format!("c{index}")))).collect();
    // The webhook would rewrite an original that is being restored.
    let _operator = cluster.operator();
    for (this, before) in plans.into_iter().zip(stored) {
        let migrate = || {
            let mut command = cluster.tool(BINARY);
            command
                .args(["migrate", "storageclass", text(&before["metadata"]["name"]), "--yes", "--kubeconfig"])
                .arg(&kubeconfig);
            command
        };
        victim.store(0, SeqCst);
        writes.store(0, SeqCst);
        *plan.lock().unwrap() = Some(this);
        let mut first = Process::start(&mut migrate(), cluster.path("migrate.log"));
        victim.store(first.id(), SeqCst);
        let (exit, after) = (first.wait(), cluster.get(&before));
        assert!(writes.load(SeqCst) > this.1.min(4), "{this:?} was never reached");
        match this {
            (_, usize::MAX, _) | (Fault::Refused, 0..=2, _) => {
                assert_eq!((exit.code(), essence(after)), (Some(2), essence(before.clone())), "{this:?}")
            }
            (Fault::AnswerLost, ..) => assert!(after.is_object(), "{this:?}"),
            _ => assert!(!exit.success(), "{this:?}"),
        }

        *plan.lock().unwrap() = None;
        run(&mut migrate(), "").ok();
        assert_eq!(essence(cluster.get(&before)), migrated(&before), "{this:?}");
    }
}

#[test]
fn another_webhooks_conflict_is_not_taken_for_the_name_being_taken() {
    let cluster = Cluster::start();
    let before = cluster.put(&original("gp2"));
    let _webhook =
        refusing_webhook(&cluster, &json!({"code": 409, "reason": "AlreadyExists", "message": "frozen"}));
    for flags in ["--yes", "--dry-run"] {
        cluster.sh(&format!("volumeguard migrate storageclass gp2 {flags}"), "").fails_with("frozen");
        assert_eq!(cluster.get(&before), before);
    }
}

#[test]
fn a_dry_run_shows_the_plan_and_changes_and_saves_nothing() {
    let cluster = Cluster::start();
    let before = cluster.put(&original("gp2"));
    let backups = cluster.path("backups");
    let line =
        format!("volumeguard migrate storageclass gp2 --dry-run --yes --backup-dir {}", backups.display());
    let said = cluster.sh(&line, "").ok().out;
    assert!(said.contains("+provisioner: ebs.csi.aws.com") && said.contains("passed its dry run"), "{said}");
    assert_eq!((cluster.get(&before), backups.exists()), (before, false));
}

/// Starts a migration, and holds its create back until the sender is dropped. The class is deleted by then.
fn held_at_the_create(cluster: &Cluster) -> (Process, mpsc::Sender<()>, impl Sized) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let (kubeconfig, proxy) = cluster.intercepted(&cluster.path("kubeconfig"), move |request| {
        if request.head.starts_with("POST") && !request.head.contains("dryRun") {
            _ = released.lock().unwrap().recv();
        }
        request.forward()
    });
    let mut command = cluster.tool(BINARY);
    command.args(["migrate", "storageclass", "gp2", "--yes", "--kubeconfig"]).arg(kubeconfig);
    let process = Process::start(&mut command, cluster.path("migrate.log"));
    until("the deletion", || cluster.get(&class("gp2")).is_null());
    (process, release, proxy)
}

#[test]
fn an_interrupt_during_the_create_lets_it_finish() {
    for signal in ["INT", "TERM", "HUP"] {
        let cluster = Cluster::start();
        let before = cluster.put(&original("gp2"));
        let (mut process, release, _proxy) = held_at_the_create(&cluster);
        process.signal(signal);
        until("its word", || process.log().contains("finishing first"));
        drop(release);
        assert!(process.wait().success());
        assert_eq!(essence(cluster.get(&before)), migrated(&before));
    }
}

#[test]
fn a_second_interrupt_stops_it_and_says_how_to_finish() {
    let cluster = Cluster::start();
    cluster.put(&original("gp2"));
    let (mut process, _release, _proxy) = held_at_the_create(&cluster);
    process.signal("INT");
    until("its word", || process.log().contains("finishing first"));
    process.signal("INT");
    assert_eq!(process.wait().code(), Some(2));
    let log = process.log();
    let last = log.lines().last().unwrap();
    assert!(
        last.contains("may be without the class") && last.ends_with("volumeguard migrate storageclass gp2"),
        "{log}"
    );
}

#[test]
fn terraforms_class_gets_nothing_but_its_new_provisioner() {
    let policy = static_groups(json!([{"name": "a", "zones": [A]}]))
        .with(json!({"storageClasses": {"waitForFirstConsumer": true}}));
    let cluster = Cluster::with_chart(&[], &policy);
    let operator = cluster.operator();
    Client::Terraform.apply(&cluster, &[original("gp2").with(immediate())]).ok();
    let before = cluster.get(&class("gp2"));
    cluster.sh("volumeguard migrate storageclass gp2 --yes", "").ok();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
    operator.settle();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
}
