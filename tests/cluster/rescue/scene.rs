//! A cluster with nodes in zones a and b and disks in zone c. The command reaches AWS and the API
//! server through proxies, so that a test can step in at any call.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

pub const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub const ATTACHER: &str = "external-attacher/ebs-csi-aws-com";

/// A call, by words in its first line or its body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point(pub &'static str, pub &'static str);

pub const PROTECT: Point = Point("PATCH ", "reclaimPolicy");
pub const SNAPSHOT: Point = Point("POST ", "Action=CreateSnapshot");
pub const DISK: Point = Point("POST ", "Action=CreateVolume");
pub const DELETE: Point = Point("DELETE ", "");
pub const LIFT: Point = Point("PATCH ", r#""finalizers":null"#);
pub const CREATE: Point = Point("POST /api/v1/persistentvolumes", "");
pub const RELEASE: Point = Point("PATCH ", r#""volumeguard.dev/rescue":null"#);

impl Point {
    pub fn is(self, call: &Intercepted) -> bool {
        call.head.starts_with(self.0) && call.body.contains(self.1) && !is_dry_run(call)
    }
}

fn is_dry_run(call: &Intercepted) -> bool {
    call.head.contains("dryRun")
        || call.body.contains("dryRun")
        || call.body.contains("DryRun=true")
}

/// Answers as AWS or the API server does for want of a permission.
pub fn refuse(call: Intercepted) {
    let of_aws = "<Response><Errors><Error><Code>UnauthorizedOperation</Code>\
                  <Message>No</Message></Error></Errors></Response>";
    let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "No"});
    let body = if call.body.starts_with("Action=") {
        of_aws.to_owned()
    } else {
        status.to_string()
    };
    // Its caller may have been killed.
    _ = call.answer(403, &body);
}

pub fn pass(call: Intercepted) {
    std::thread::spawn(|| call.forward());
}

/// Answers a watch as the API server does once its history has expired.
pub fn without_history(call: Intercepted, _: u32) {
    let expired =
        json!({"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410}});
    if call.head.contains("watch=true") {
        _ = call.answer(200, &format!("{expired}\n"));
    } else {
        pass(call);
    }
}

/// The disks and snapshots that a run has said to delete.
pub fn to_delete(ran: &Ran) -> Vec<&str> {
    let commands = ran.out.lines().map(str::trim);
    commands
        .filter(|line| line.starts_with("aws ec2 delete-"))
        .map(|line| line.split(' ').nth(4).unwrap())
        .collect()
}

pub fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The controllers that bind and protect volumes, and that make a StatefulSet's pods.
pub fn start_controllers(cluster: &Cluster, others: &[&str]) -> Process {
    let own = [
        "persistentvolume-protection-controller",
        "statefulset-controller",
    ];
    let flags = [
        format!("--controllers={}", [&own, others].concat().join(",")),
        "--pvclaimbinder-sync-period=1s".to_owned(),
    ];
    cluster.start_part_with("controllers", &flags)
}

/// What a pod's run leaves behind: some history, and the attacher's finalizer.
pub fn run_a_pod(cluster: &Cluster, case: &Case) {
    let app = pod(&format!("{}-app", case.name), &[&case.name]).with(on("gone"));
    cluster.put(&app);
    wait("the attacher's write", || {
        let stored = cluster.get(&case.volume)["metadata"].take();
        let mut finalizers = items(&stored["finalizers"]).to_vec();
        finalizers.retain(|name| name != ATTACHER);
        finalizers.push(ATTACHER.into());
        let patch = json!({"finalizers": finalizers, "resourceVersion": stored["resourceVersion"]});
        cluster.try_patch(&case.volume, &json!({"metadata": patch}))
    });
    cluster.delete(&app);
}

pub fn in_another_account(mut call: Intercepted, _: u32) {
    call.head = call
        .head
        .replacen("\r\n", "\r\nx-moto-account-id: 111111111111\r\n", 1);
    pass(call);
}

pub struct Scene {
    calls: Receiver<Intercepted>,
    /// The actions that AWS has been asked for.
    pub actions: Arc<Mutex<Vec<String>>>,
    kubeconfig: PathBuf,
    /// Whether each call starts the `aws` program anew, as it does for a user.
    pub starts_aws: bool,
    aws: Listener,
    _proxies: (Process, Listener),
    parts: Vec<Process>,
    pub moto: Moto,
    pub cluster: Cluster,
}

/// A bound claim, as it was before any rescue.
pub struct Case {
    pub name: String,
    pub disk: String,
    pub volume: Value,
    pub claim: Value,
}

impl Case {
    pub fn bind(cluster: &Cluster, name: &str, zone: &str, disk: &str, patch: Value) -> Self {
        let mut volume = volume(name, zone)
            .with(annotations(
                json!({"pv.kubernetes.io/provisioned-by": DRIVER}),
            ))
            .with(json!({"metadata": {"finalizers": [PROVISIONER, ATTACHER]}, "status": null}))
            .with(spec(
                json!({"persistentVolumeReclaimPolicy": "Delete", "csi": {"volumeHandle": disk}}),
            ))
            .with(patch);
        if volume["spec"]["awsElasticBlockStore"].is_object() {
            volume["spec"]["csi"] = Value::Null;
        }
        let claim = new_claim(name, text(&volume["spec"]["storageClassName"]))
            .with(json!({"status": null}));
        cluster
            .request("POST", &Cluster::collection(&volume), &volume)
            .unwrap();
        cluster.put(&claim);
        becomes(&"Bound", || cluster.get(&claim)["status"]["phase"].clone());
        until("the volume's protection", || {
            items(&cluster.get(&volume)["metadata"]["finalizers"])
                .contains(&json!("kubernetes.io/pv-protection"))
        });
        Self {
            name: name.to_owned(),
            disk: disk.to_owned(),
            volume: cluster.get(&volume),
            claim: cluster.get(&claim),
        }
    }

    /// Under the folder that `--backup-dir` names.
    pub fn journal(&self, root: &Path) -> PathBuf {
        root.join(format!(
            "rescue/{}.json",
            text(&self.claim["metadata"]["uid"])
        ))
    }

    pub fn copy_journal(&self, from: &Path, to: &Path) {
        std::fs::create_dir_all(to.join("rescue")).unwrap();
        std::fs::copy(self.journal(from), self.journal(to)).unwrap();
    }
}

fn hand_over(calls: &Sender<Intercepted>, call: Intercepted) -> std::io::Result<()> {
    calls.send(call).map_err(std::io::Error::other)
}

impl Scene {
    pub fn start() -> Self {
        Self::start_as(|cluster| cluster.path("kubeconfig"))
    }

    /// `user` gives the kubeconfig with whose rights the command runs.
    pub fn start_as(user: impl FnOnce(&Cluster) -> PathBuf) -> Self {
        require("aws");
        let cluster = Cluster::start();
        let parts = vec![
            cluster.start_part("scheduler"),
            start_controllers(&cluster, &[]),
        ];
        let moto = Moto::start();
        cluster.put_all(&[driver(), class("gp3")]);
        for (name, zone) in [("a", A), ("b", B)] {
            cluster.put_all(&[node(name, zone).with(in_group(name)), csi_node(name, 25)]);
        }
        let ((sender, calls), actions) = (channel(), Arc::<Mutex<Vec<String>>>::default());
        let (from_aws, asked) = (sender.clone(), actions.clone());
        let aws = intercept(&moto.address, move |call| {
            let action = call.body.split(['=', '&']).nth(1).unwrap();
            asked.lock().unwrap().push(action.to_owned());
            hand_over(&from_aws, call)
        });
        let (kubeconfig, proxies) =
            cluster.intercepted(&user(&cluster), move |call| hand_over(&sender, call));
        Self {
            calls,
            actions,
            kubeconfig,
            starts_aws: false,
            aws,
            _proxies: proxies,
            parts,
            moto,
            cluster,
        }
    }

    pub fn with_garbage_collector(mut self) -> Self {
        self.parts.pop();
        let controllers = start_controllers(&self.cluster, &["garbage-collector-controller"]);
        self.parts.push(controllers);
        self
    }

    pub fn stranded(&self, name: &str) -> Case {
        self.bound(name, C, "VolumeType=gp3", |_| json!({}))
    }

    /// A volume as the provisioner and the attacher leave it. `patch` is given the disk's id.
    pub fn bound(
        &self,
        name: &str,
        zone: &str,
        settings: &str,
        patch: impl Fn(&str) -> Value,
    ) -> Case {
        let disk = self.moto.add_disk(name, zone, settings);
        Case::bind(&self.cluster, name, zone, &disk, patch(&disk))
    }

    pub fn command(&self, case: &Case, flags: &str) -> Command {
        let mut command = self.cluster.tool(BINARY);
        command
            .args(["rescue", &format!("pvc/{}", case.name)])
            .args(flags.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig)
            .env("AWS_ENDPOINT_URL", format!("http://{}", self.aws.address));
        if !self.starts_aws {
            self.cluster.use_loaded_aws(&mut command);
        }
        command
    }

    /// Runs the command to its end. `decide` gets each call that it makes, and its process id.
    pub fn steer(
        &self,
        command: &mut Command,
        input: &str,
        mut decide: impl FnMut(Intercepted, u32),
    ) -> Ran {
        let child = start_with_input(command, input);
        let id = child.id();
        let ending = std::thread::spawn(|| Ran::from(child.wait_with_output().unwrap()));
        while !ending.is_finished() {
            if let Ok(call) = self.calls.recv_timeout(Duration::from_millis(20)) {
                decide(call, id);
            }
        }
        ending.join().unwrap()
    }

    pub fn rescue(&self, case: &Case, flags: &str) -> Ran {
        self.steer(&mut self.command(case, flags), "", |call, _| pass(call))
    }

    /// Leaves the first call at `point` to `step_in`, and fails unless the command makes one.
    #[track_caller]
    pub fn rescue_until(
        &self,
        case: &Case,
        flags: &str,
        point: Point,
        step_in: impl FnOnce(Intercepted, u32),
    ) -> Ran {
        let mut step_in = Some(step_in);
        let ran = self.steer(&mut self.command(case, flags), "", |call, id| match step_in
            .take_if(|_| point.is(&call))
        {
            Some(step_in) => step_in(call, id),
            None => pass(call),
        });
        assert!(step_in.is_none(), "no call at {point:?} in {ran:#?}");
        ran
    }

    /// The server acts on the call, and the command never hears of it.
    #[track_caller]
    pub fn kill_at(&self, case: &Case, flags: &str, point: Point) {
        self.rescue_until(case, flags, point, |call, id| {
            signal(id, "KILL");
            call.lose_the_answer().unwrap();
            if call.body.starts_with("Action=") {
                // Its `aws` program lives on, and would try again.
                refuse(call);
            }
        });
    }

    /// Where the journals are without `--backup-dir`.
    pub fn here(&self) -> PathBuf {
        self.cluster.path("home/volumeguard")
    }

    /// The flags for a run on another machine, which gets a copy of the journal if there is one.
    pub fn elsewhere(&self, case: &Case, machine: &str) -> String {
        let root = self.cluster.path(machine);
        if case.journal(&self.here()).exists() {
            case.copy_journal(&self.here(), &root);
        }
        format!("--yes --backup-dir {}", root.display())
    }

    /// The call at `point` never arrives.
    #[track_caller]
    pub fn kill_before(&self, case: &Case, flags: &str, point: Point) {
        self.rescue_until(case, flags, point, |call, id| {
            signal(id, "KILL");
            refuse(call);
        });
    }

    pub fn rescue_without_history(&self, case: &Case, flags: &str) -> Ran {
        self.steer(&mut self.command(case, flags), "", without_history)
    }

    #[track_caller]
    pub fn assert_copied_from_the_last_snapshot(&self, case: &Case, snapshots: usize) {
        let all = self.moto.snapshots(&case.name);
        assert_eq!(all.len(), snapshots);
        let source = self.moto.of_disk(&self.disk_of(case), "snapshotId");
        assert_eq!(source, all[snapshots - 1]);
    }

    pub fn disk_of(&self, case: &Case) -> String {
        let spec = &self.cluster.get(&case.volume)["spec"];
        let id = spec["csi"]["volumeHandle"]
            .as_str()
            .unwrap_or(text(&spec["awsElasticBlockStore"]["volumeID"]));
        id.rsplit('/').next().unwrap().to_owned()
    }

    #[track_caller]
    pub fn assert_untouched(&self, case: &Case) {
        assert_eq!(self.cluster.get(&case.volume), case.volume);
        assert_eq!(
            (
                self.moto.disks(&case.name),
                self.moto.snapshots(&case.name).len()
            ),
            (vec![case.disk.clone()], 0)
        );
        assert!(!self.cluster.path("home/volumeguard").exists());
    }

    /// The claim is bound to the newest of so many copies, and the old disk is kept.
    #[track_caller]
    pub fn assert_rescued(&self, case: &Case, copies: usize) {
        let disks = self.moto.disks(&case.name);
        assert_eq!((disks.len(), &disks[0]), (1 + copies, &case.disk));
        assert_eq!(self.disk_of(case), disks[copies]);
        self.assert_settled(case);
    }

    #[track_caller]
    pub fn assert_undone(&self, case: &Case) {
        let stored = self.cluster.get(&case.volume);
        assert_eq!(stored["spec"], case.volume["spec"]);
        assert_eq!(
            stored["metadata"]["annotations"],
            case.volume["metadata"]["annotations"]
        );
        assert_eq!(self.moto.disks(&case.name)[0], case.disk);
        self.assert_settled(case);
    }

    #[track_caller]
    fn assert_settled(&self, case: &Case) {
        let (volume, claim) = (
            self.cluster.get(&case.volume),
            self.cluster.get(&case.claim),
        );
        assert_eq!(
            (&volume["status"]["phase"], &claim["status"]["phase"]),
            (&json!("Bound"), &json!("Bound"))
        );
        assert_eq!(
            (&claim["metadata"]["uid"], &claim["spec"]),
            (&case.claim["metadata"]["uid"], &case.claim["spec"])
        );
        assert_eq!(volume["spec"]["persistentVolumeReclaimPolicy"], "Delete");
        assert!(
            volume["metadata"]["deletionTimestamp"].is_null()
                && volume["metadata"]["annotations"]
                    .get(super::ec2::TAG)
                    .is_none()
        );
        assert_eq!(
            claim["metadata"]["annotations"],
            case.claim["metadata"]["annotations"]
        );
        self.assert_never_reclaimable(case);
    }

    /// external-provisioner deletes a disk whose volume is Released under the policy Delete. Its
    /// finalizer only delays the volume's own deletion until then. So every form that the volume
    /// has had under that policy must have been bound, and not on its way out.
    #[track_caller]
    pub fn assert_never_reclaimable(&self, case: &Case) {
        let metadata = &case.volume["metadata"];
        let url = format!(
            "/api/v1/persistentvolumes?watch=1&timeoutSeconds=1&\
             fieldSelector=metadata.name={}&resourceVersion={}",
            text(&metadata["name"]),
            text(&metadata["resourceVersion"])
        );
        let history = self.cluster.request("GET", &url, &Value::Null).unwrap();
        let history = history.as_str().map_or(history.to_string(), str::to_owned);
        let events: Vec<Value> = history
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(
            events.last().unwrap()["object"],
            self.cluster.get(&case.volume)
        );
        for event in events {
            let volume = &event["object"];
            let is_safe = volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
                || (event["type"] == "MODIFIED"
                    && volume["status"]["phase"] == "Bound"
                    && volume["metadata"]["deletionTimestamp"].is_null());
            assert!(is_safe, "{event:#}");
        }
    }
}
