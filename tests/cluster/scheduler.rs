//! Our model of fit against the real kube-scheduler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::support::*;

/// The node that the scheduler chose for a pod, or its message if it found none. With a new claim
/// it notes its choice on the claim, and then waits for a provisioner.
pub fn decision(cluster: &Cluster, pod: &Value, new_claims: &[Value]) -> Result<String, String> {
    wait("the scheduler", || {
        let pod = cluster.get(pod);
        let noted = new_claims.iter().map(|claim| {
            cluster.get(claim)["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]
                .clone()
        });
        let node = [pod["spec"]["nodeName"].clone()]
            .into_iter()
            .chain(noted)
            .find(Value::is_string);
        let refusal = items(&pod["status"]["conditions"])
            .iter()
            .find(|condition| condition["status"] == "False");
        match (node, refusal) {
            (Some(node), _) => Ok(Ok(text(&node).to_owned())),
            (None, Some(refusal)) => Ok(Err(text(&refusal["message"]).to_owned())),
            (None, None) => Err(pod),
        }
    })
}

#[test]
fn a_class_for_gpu_groups_keeps_a_new_claim_out_of_the_zone_without_them() {
    let groups = json!([
        {"name": "general", "zones": [A, B]},
        {"name": "gpu", "zones": [B], "labels": {"accelerator": "gpu"}},
    ]);
    let cluster = Cluster::with_chart(&[], &static_groups(groups));
    let _operator = cluster.operator();
    let gpu = class("gpu").with(annotations(
        json!({"volumeguard.dev/node-groups": "accelerator=gpu"}),
    ));
    cluster.put_all(&[
        gpu,
        class("any"),
        node("n1", A).with(in_group("general")),
        csi_node("n1", 25),
    ]);
    for name in ["gpu", "any"] {
        cluster.put_all(&[new_claim(name, name), pod(name, &[name])]);
    }
    let _scheduler = cluster.start_part("scheduler");
    let decided = |name| decision(&cluster, &pod(name, &[]), &[new_claim(name, name)]);
    assert_eq!(decided("any"), Ok("n1".to_owned()));
    assert!(
        decided("gpu")
            .unwrap_err()
            .contains("didn't find available persistent volumes to bind")
    );
}

/// A small random cluster. Its pod selects its nodes by a label, so that many can share one
/// scheduler.
struct Trial<'a> {
    cluster: &'a Cluster,
    name: String,
    rng: Rng,
    stored: Vec<Value>,
    /// The volumes made so far, as a pod would mount them.
    mounts: Vec<Value>,
    new_claims: Vec<Value>,
    counts_attachments: bool,
}

impl Trial<'_> {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn zone(&mut self) -> &'static str {
        self.pick(&[A, A, A, B])
    }

    fn add(&mut self, object: &Value) -> Value {
        let status = if object["kind"] == "Node" || object["kind"] == "PersistentVolumeClaim" {
            json!({})
        } else {
            json!({"status": null})
        };
        self.stored
            .push(self.cluster.put(&object.clone().with(status)));
        self.stored.last().unwrap().clone()
    }

    fn fresh_name(&self) -> String {
        format!("{}-{}", self.name, self.stored.len())
    }

    fn bound_claim(&mut self, name: &str, owner: Value) {
        let (zone, key) = (self.zone(), self.pick(&[ZONE, ZONE, EBS_ZONE, BETA_ZONE]));
        let volume = match self.rng.u8(..8) {
            0..4 => volume(name, zone).with(pinned_to(key, zone)),
            4 | 5 => in_tree_volume(name, zone).with(pinned_to(key, zone)),
            6 => in_tree_volume(name, zone)
                .with(spec(json!({"nodeAffinity": null})))
                .with(labels(json!({self.pick(&[ZONE, BETA_ZONE]): zone}))),
            _ => volume(name, zone).with(spec(
                json!({"nodeAffinity": null, "csi": {"driver": "efs.csi.aws.com"}}),
            )),
        };
        self.add(&volume);
        self.add(&claim(name).with(json!({"status": null})).with(owner));
    }

    fn mount(&mut self) -> Value {
        let name = self.fresh_name();
        let mount = match self.rng.u8(..10) {
            0 | 1 if !self.mounts.is_empty() => {
                return self.mounts[self.rng.usize(..self.mounts.len())].clone();
            }
            2 => {
                json!({"awsElasticBlockStore": {"volumeID": format!("vol-{:x}", self.rng.u64(..))}})
            }
            _ => {
                self.bound_claim(&name, json!({}));
                json!({"persistentVolumeClaim": {"claimName": name}})
            }
        };
        self.mounts.push(mount.clone());
        mount
    }

    fn add_node(&mut self) {
        let (name, zone) = (self.fresh_name(), self.zone());
        let own = json!({
            "trial": self.name, "tier": self.pick(&["1", "2", "2"]),
            BETA_ZONE: self.chance(50).then_some(zone), EBS_ZONE: self.chance(85).then_some(zone),
        });
        let taints = self.chance(25).then(|| {
            json!([{
                "key": "team",
                "value": "a",
                "effect": self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]),
            }])
        });
        let cordoned = self.chance(5);
        let disk = json!({"ephemeral-storage": self.pick(&["10Gi", "20Gi"])});
        self.add(
            &node(&name, zone)
                .with(labels(own))
                .with(json!({"status": {"allocatable": disk, "capacity": disk}}))
                .with(spec(json!({"taints": taints, "unschedulable": cordoned}))),
        );
        let csi = csi_node(&name, self.rng.usize(1..4));
        match self.rng.u8(..10) {
            0 => {}
            1 => _ = self.add(&csi.with(json!({"metadata": {"annotations": null}}))),
            _ => _ = self.add(&csi),
        }
        for _ in 0..self.rng.usize(..3) {
            let (pod, mount) = (
                pod(&self.fresh_name(), &[]).with(labels(json!({"app": self.name}))),
                self.mount(),
            );
            let pod = pod
                .with(on(&name))
                .with(spec(json!({"volumes": [mount.with(json!({"name": "v"}))]})));
            self.add(&pod);
            if self.chance(15) {
                self.stored.pop();
                self.stored.push(
                    self.cluster
                        .put(&pod.with(json!({"status": {"phase": "Succeeded"}}))),
                );
            }
        }
        if self.counts_attachments && self.chance(30) {
            self.add_attachment(&name);
        }
    }

    fn add_attachment(&mut self, node: &str) {
        let mount = self.mount();
        let claim = mount["persistentVolumeClaim"]["claimName"]
            .as_str()
            .unwrap_or("none");
        let is_its_volume = |object: &&Value| object["metadata"]["name"] == format!("pv-{claim}");
        let attacher = self
            .stored
            .iter()
            .find(is_its_volume)
            .and_then(|volume| volume["spec"]["csi"]["driver"].as_str())
            .unwrap_or(DRIVER);
        self.add(
            &attachment(claim, node)
                .with(spec(json!({"attacher": attacher})))
                .with(json!({"metadata": {"name": self.fresh_name()}})),
        );
    }

    fn pod_spec(&mut self, volumes: Vec<Value>) -> Value {
        let name = self.name.clone();
        let (operator, values) = self.pick(&[
            ("In", &["2"][..]),
            ("NotIn", &["2"]),
            ("Gt", &["1"]),
            ("Lt", &["3"]),
            ("Exists", &[]),
        ]);
        let terms = json!({
            "nodeSelectorTerms": [{"matchExpressions": [requirement("tier", operator, values)]}],
        });
        let toleration = [
            json!({"operator": "Exists"}),
            json!({"key": "team", "value": "a", "effect": "NoSchedule"}),
            json!({"key": "team", "value": "b"}),
        ];
        let spread = json!([{
            "maxSkew": 1,
            "topologyKey": self.pick(&[ZONE, BETA_ZONE, "kubernetes.io/hostname"]),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": name}},
        }]);
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
        let named = |(volume, n): (Value, usize)| volume.with(json!({"name": format!("v{n}")}));
        json!({
            "nodeSelector": {"trial": name},
            "affinity": self.chance(30).then(|| json!({"nodeAffinity": required})),
            "tolerations": self.chance(50).then(|| [&toleration[self.rng.usize(..3)]]),
            "topologySpreadConstraints": self.chance(15).then_some(spread),
            "containers": [{
                "name": "app",
                "image": "app",
                "resources": {"requests": {
                    "cpu": if self.chance(3) { "17" } else { "100m" },
                    "ephemeral-storage": if self.chance(10) { "15Gi" } else { "0" },
                }},
            }],
            "volumes": volumes.into_iter().zip(0..).map(named).collect::<Value>(),
        })
    }

    fn add_pod(&mut self) -> Value {
        let mut volumes = Vec::new();
        for _ in 0..self.rng.usize(1..3) {
            let mount = self.mount();
            volumes.extend(Some(mount).filter(|mount| !volumes.contains(mount)));
        }
        let (name, class) = (
            self.name.clone(),
            self.pick(&["any", "any", "zone-a", "zone-b", "in-tree", "at-once"]),
        );
        match self.rng.u8(..5) {
            0 => {
                let claim = self.add(&new_claim(&format!("{name}-new"), class));
                volumes[0] =
                    json!({"persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}});
                self.new_claims.push(claim);
            }
            1 => {
                volumes[0] =
                    json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(class)}}})
            }
            _ => {}
        }
        let is_ephemeral = volumes[0]["ephemeral"].is_object();
        let fields = self.pod_spec(volumes);
        let pod = self.add(
            &pod(&name, &[])
                .with(labels(json!({"app": name})))
                .with(spec(fields)),
        );
        if is_ephemeral {
            let owner = json!({
                "metadata": {
                    "ownerReferences": [{
                        "apiVersion": "v1",
                        "kind": "Pod",
                        "name": name,
                        "uid": pod["metadata"]["uid"],
                        "controller": true,
                    }],
                },
            });
            if self.chance(50) {
                self.bound_claim(&format!("{name}-v0"), owner);
            } else {
                let claim = self.add(&new_claim(&format!("{name}-v0"), class).with(owner));
                self.new_claims.push(claim);
            }
        }
        pod
    }
}

/// kube-scheduler with an extender, to which it sends every node that has passed its filters.
struct ObservedScheduler {
    fitting: Arc<Mutex<HashMap<String, Vec<String>>>>,
    _parts: (Listener, Process),
}

impl ObservedScheduler {
    fn start(cluster: &Cluster) -> Self {
        let fitting: Arc<Mutex<HashMap<String, Vec<String>>>> = Arc::default();
        let noted = fitting.clone();
        let extender = intercept("", move |request| {
            let asked: Value = serde_json::from_str(&request.body).unwrap();
            let mut nodes: Vec<String> =
                serde_json::from_value(asked["NodeNames"].clone()).unwrap();
            nodes.sort();
            let pod = text(&asked["Pod"]["metadata"]["name"]).to_owned();
            noted.lock().unwrap().entry(pod).or_insert(nodes);
            request.answer(200, &json!({"NodeNames": asked["NodeNames"]}).to_string())
        });
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": cluster.path("kubeconfig")},
            "percentageOfNodesToScore": 100,
            "extenders": [
                {
                    "urlPrefix": format!("http://{}", extender.address),
                    "filterVerb": "filter",
                    "nodeCacheCapable": true,
                    "httpTimeout": "60s",
                },
            ],
        });
        let path = cluster.path("scheduler.json");
        std::fs::write(&path, config.to_string()).unwrap();
        let process =
            cluster.start_part_with("scheduler", &[format!("--config={}", path.display())]);
        Self {
            fitting,
            _parts: (extender, process),
        }
    }

    /// For a pod that it has decided on.
    fn fitting_nodes(&self, pod: &Value) -> Vec<String> {
        let fitting = self.fitting.lock().unwrap();
        fitting
            .get(text(&pod["metadata"]["name"]))
            .cloned()
            .unwrap_or_default()
    }
}

#[test]
fn our_verdict_is_the_schedulers_on_random_clusters() {
    const TRIALS: u64 = 320;
    let cluster = Cluster::start();
    let classes = [
        class("any"),
        class("zone-a").with(topology(ZONE, &[A])),
        class("zone-b").with(topology(EBS_ZONE, &[B])),
        in_tree("in-tree", json!({})).with(topology(BETA_ZONE, &[A])),
        class("at-once").with(immediate()),
    ];
    let classes = classes.map(|class| cluster.put(&class));
    // The scheduler counts attachments that no pod uses since 1.32. We always do: the slot is taken
    // either way.
    let counts_attachments =
        text(&cluster.request("GET", "/version", &Value::Null).unwrap()["minor"]) >= "32";
    let first_seed: u64 = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());

    let trial = |seed: u64| {
        let (name, rng, stored) = (format!("t{seed}"), Rng::with_seed(seed), classes.to_vec());
        let mut trial = Trial {
            cluster: &cluster,
            name,
            rng,
            stored,
            mounts: vec![],
            new_claims: vec![],
            counts_attachments,
        };
        (0..trial.rng.usize(1..4)).for_each(|_| trial.add_node());
        let pod = trial.add_pod();
        let dump = json!({"kind": "List", "items": trial.stored}).to_string();
        let ours = run(
            tool(BINARY).args(["explain", &trial.name, "-f", "-", "-o", "json"]),
            &dump,
        )
        .ok()
        .json();
        (pod, trial.new_claims, ours)
    };
    let trials: Vec<_> = (first_seed..first_seed + TRIALS).map(trial).collect();

    // Started last, so that its caches hold every object before its first decision.
    let scheduler = ObservedScheduler::start(&cluster);
    assert_agreement(&cluster, &scheduler, &trials);
}

/// Each trial is its pod, its new claims and our explanation.
fn assert_agreement(
    cluster: &Cluster,
    scheduler: &ObservedScheduler,
    trials: &[(Value, Vec<Value>, Value)],
) {
    let (mut placed, mut with_a_choice, mut full, mut disagreements) = (0, 0, 0, Vec::new());
    for (pod, new_claims, ours) in trials {
        let theirs = decision(cluster, pod, new_claims);
        let fitting = scheduler.fitting_nodes(pod);
        if ours["fittingNodes"] != json!(fitting) || theirs.is_ok() == fitting.is_empty() {
            disagreements.push(format!(
                "{}: {fitting:?} and {theirs:?}, but {} for {}",
                pod["metadata"]["name"], ours["nodes"], ours["volumes"]
            ));
        }
        placed += usize::from(theirs.is_ok());
        with_a_choice += usize::from(fitting.len() > 1);
        full += usize::from(theirs.is_err_and(|message| message.contains("max volume count")));
    }
    assert_eq!(disagreements, [""; 0]);
    let all = trials.len();
    assert!(
        (all / 4..all * 3 / 4).contains(&placed) && full >= all / 20 && with_a_choice >= all / 20,
        "{placed} placed, {with_a_choice} with a choice of nodes, {full} refused for slots"
    );
}
