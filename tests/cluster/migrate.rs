//! `volumeguard migrate`, with a failure at every step.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use crate::support::*;

fn original(name: &str) -> Value {
    in_tree(name, json!({"type": "gp2", "fsType": "ext4"}))
        .with(labels(json!({"team": "a"})))
        .with(json!({
            "allowVolumeExpansion": true,
            "reclaimPolicy": "Retain",
            "mountOptions": ["noatime"],
        }))
}

/// An object without what differs between two creations of it.
fn essence(object: Value) -> Value {
    object.with(json!({
        "metadata": {
            "uid": null,
            "resourceVersion": null,
            "creationTimestamp": null,
            "managedFields": null,
        },
    }))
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
    let of_gp2 = || {
        json!({
            "spec": {"storageClassName": "gp2"},
            "status": null,
            "metadata": {"annotations": null},
        })
    };
    let storage = [
        in_tree_volume("bound", A).with(of_gp2()),
        claim("bound").with(of_gp2()),
        new_claim("pending", "gp2"),
    ];
    cluster.put_all(&storage);
    let (_controllers, operator) = (cluster.start_part("controllers"), cluster.operator());
    becomes(&[A], || cluster.zones("gp2"));
    until("the real binder", || {
        storage[..2]
            .iter()
            .all(|object| cluster.get(object)["status"]["phase"] == "Bound")
    });
    let (before, storage_before) = (
        cluster.get(&manifest[0]),
        storage.each_ref().map(|object| cluster.get(object)),
    );

    let done = cluster.sh("volumeguard migrate sc/gp2", "y\n").ok();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
    let shown = format!(
        "{}\n--- stderr\n{}",
        done.out.rsplit_once("/gp2.").unwrap().0,
        done.err
    );
    insta::assert_snapshot!(
        "migrate",
        shown
            .replace(cluster.path("home").to_str().unwrap(), "STATE")
            .replace(&cluster.net, "NET")
    );
    let backup = std::fs::read_to_string(done.out.trim().rsplit(' ').next().unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&backup).unwrap(), before);

    Client::Helm.apply_again(&cluster, &manifest);
    cluster.change_policy(&static_groups(json!([{"name": "a", "zones": [A, B]}])));
    becomes(&[A, B], || cluster.zones("gp2"));
    operator.settle();
    assert_eq!(
        storage.each_ref().map(|object| cluster.get(object)),
        storage_before
    );
}

#[test]
fn without_a_yes_the_plan_is_shown_and_nothing_is_changed() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    Client::Helm.apply(&cluster, &[original("gp2")]).ok();
    let before = cluster.get(&class("gp2"));
    for answer in ["", "n\n"] {
        let declined = cluster
            .sh("volumeguard migrate storageclass gp2", answer)
            .fails_with("Helm manages this class");
        assert_eq!(declined.code, 1);
        assert!(
            declined.out.contains("+provisioner: ebs.csi.aws.com"),
            "{declined:?}"
        );
        assert_eq!(cluster.get(&before), before);
    }
}

#[test]
fn a_second_run_has_nothing_to_do() {
    let cluster = Cluster::start();
    cluster.put(&original("gp2"));
    cluster
        .sh("volumeguard migrate storageclass gp2 --yes", "")
        .ok();
    let said = cluster
        .sh("volumeguard migrate storageclass gp2", "")
        .ok()
        .out;
    assert!(said.contains("Nothing to do"), "{said}");
}

#[test]
fn a_class_that_does_not_exist_is_named() {
    Cluster::start()
        .sh("volumeguard migrate storageclass typo --yes", "")
        .fails_with("no class typo");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KilledBefore,
    KilledAfter,
    Refused,
    AnswerLost,
}

#[derive(Clone, Copy, Debug)]
struct Plan {
    fault: Fault,
    /// The write that has the fault. They are: dry run, delete, create, and then hand over; or
    /// restore and unmark.
    step: usize,
    refuses_replacement: bool,
}

const NO_STEP: usize = usize::MAX;

fn every_plan() -> Vec<Plan> {
    use Fault::*;
    let accepted = [0, 1, 2, 3].map(|step| (step, false));
    let refused = [3, 4, NO_STEP].map(|step| (step, true));
    let mut plans = Vec::new();
    for fault in [KilledBefore, KilledAfter, Refused, AnswerLost] {
        for (step, refuses_replacement) in accepted.into_iter().chain(refused) {
            plans.push(Plan {
                fault,
                step,
                refuses_replacement,
            });
        }
    }
    plans
}

/// Stands between the command and the API server, and carries out a plan.
#[derive(Default)]
struct Saboteur {
    plan: Mutex<Option<Plan>>,
    writes: AtomicUsize,
    /// The command's process id.
    victim: AtomicU32,
}

impl Saboteur {
    fn arm(&self, plan: Option<Plan>) {
        self.victim.store(0, SeqCst);
        self.writes.store(0, SeqCst);
        *self.plan.lock().unwrap() = plan;
    }

    fn handle(&self, request: Intercepted) -> std::io::Result<()> {
        let plan = *self.plan.lock().unwrap();
        let Some(plan) = plan.filter(|_| !request.head.starts_with("GET")) else {
            return request.forward();
        };
        let is_replacement = request.head.starts_with("POST")
            && !request.head.contains("dryRun")
            && request.body.contains(DRIVER);
        let is_step = self.writes.fetch_add(1, SeqCst) == plan.step;
        if (plan.refuses_replacement && is_replacement) || (is_step && plan.fault == Fault::Refused)
        {
            let refusal =
                json!({"kind": "Status", "status": "Failure", "code": 403, "message": "injected"});
            return request.answer(403, &refusal.to_string());
        } else if !is_step {
            return request.forward();
        }
        if plan.fault != Fault::KilledBefore {
            request.lose_the_answer()?;
        }
        if plan.fault != Fault::AnswerLost {
            until("its id", || self.victim.load(SeqCst) > 0);
            signal(self.victim.swap(0, SeqCst), "KILL");
        }
        Ok(())
    }
}

#[test]
fn no_failure_at_any_step_loses_the_class() {
    let policy = json!({"storageClasses": {"allowedTopologies": false}});
    let cluster = Cluster::with_chart(&[], &policy);
    let saboteur = Arc::new(Saboteur::default());
    let (kubeconfig, _proxy) = cluster.intercepted(&cluster.path("kubeconfig"), {
        let saboteur = saboteur.clone();
        move |request| saboteur.handle(request)
    });
    let plans = every_plan();
    let stored: Vec<_> = (0..plans.len())
        .map(|index| cluster.put(&original(&format!("c{index}"))))
        .collect();
    // The webhook would rewrite an original that is being restored.
    let _operator = cluster.operator();
    for (plan, before) in plans.into_iter().zip(stored) {
        let migrate = || {
            let (mut command, name) = (cluster.tool(BINARY), text(&before["metadata"]["name"]));
            command
                .args(["migrate", "storageclass", name, "--yes", "--kubeconfig"])
                .arg(&kubeconfig);
            command
        };
        saboteur.arm(Some(plan));
        let mut first = Process::start(&mut migrate(), cluster.path("migrate.log"));
        saboteur.victim.store(first.id(), SeqCst);
        let (exit, after) = (first.wait(), cluster.get(&before));
        let writes = saboteur.writes.load(SeqCst);
        assert!(writes > plan.step.min(4), "{plan:?} was never reached");
        match (plan.fault, plan.step) {
            (_, NO_STEP) | (Fault::Refused, 0..=2) => {
                assert_eq!(exit.code(), Some(2), "{plan:?}");
                assert_eq!(essence(after), essence(before.clone()), "{plan:?}");
            }
            (Fault::AnswerLost, _) => assert!(after.is_object(), "{plan:?}"),
            _ => assert!(!exit.success(), "{plan:?}"),
        }

        saboteur.arm(None);
        run(&mut migrate(), "").ok();
        assert_eq!(essence(cluster.get(&before)), migrated(&before), "{plan:?}");
    }
}

#[test]
fn another_webhooks_conflict_is_not_taken_for_the_name_being_taken() {
    let cluster = Cluster::start();
    let before = cluster.put(&original("gp2"));
    let _webhook = refusing_webhook(
        &cluster,
        &json!({"code": 409, "reason": "AlreadyExists", "message": "frozen"}),
    );
    for flags in ["--yes", "--dry-run"] {
        cluster
            .sh(&format!("volumeguard migrate storageclass gp2 {flags}"), "")
            .fails_with("frozen");
        assert_eq!(cluster.get(&before), before);
    }
}

#[test]
fn a_dry_run_shows_the_plan_and_changes_and_saves_nothing() {
    let cluster = Cluster::start();
    let before = cluster.put(&original("gp2"));
    let backups = cluster.path("backups");
    let line = format!(
        "volumeguard migrate storageclass gp2 --dry-run --yes --backup-dir {}",
        backups.display()
    );
    let said = cluster.sh(&line, "").ok().out;
    assert!(
        said.contains("+provisioner: ebs.csi.aws.com") && said.contains("passed its dry run"),
        "{said}"
    );
    assert_eq!((cluster.get(&before), backups.exists()), (before, false));
}

/// Starts a migration, and holds its create back until the sender is dropped. The class is deleted
/// by then.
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
    command
        .args(["migrate", "storageclass", "gp2", "--yes", "--kubeconfig"])
        .arg(kubeconfig);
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
    let command = last.split_once("To finish, run: ").unwrap().1;
    assert!(last.contains("may be without the class"), "{log}");
    assert!(
        command.starts_with("volumeguard migrate storageclass gp2 --kubeconfig /"),
        "{log}"
    );
}

#[test]
fn terraforms_class_gets_nothing_but_its_new_provisioner() {
    let policy = static_groups(json!([{"name": "a", "zones": [A]}]))
        .with(json!({"storageClasses": {"waitForFirstConsumer": true}}));
    let cluster = Cluster::with_chart(&[], &policy);
    let operator = cluster.operator();
    Client::Terraform
        .apply(&cluster, &[original("gp2").with(immediate())])
        .ok();
    let before = cluster.get(&class("gp2"));
    cluster
        .sh("volumeguard migrate storageclass gp2 --yes", "")
        .ok();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
    operator.settle();
    assert_eq!(essence(cluster.get(&before)), migrated(&before));
}
