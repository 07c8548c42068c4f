//! Our model of fit against the real kube-scheduler.

mod trial;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::support::*;
use trial::{GPU, Trial};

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
#[ignore = "takes a minute; .ci/extended runs it"]
fn our_verdict_is_the_schedulers_on_random_clusters() {
    const TRIALS: u64 = 480;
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
    let is_for_another = |pod: &Value| pod["spec"]["schedulerName"] == "other";
    let (mut placed, mut with_a_choice) = (0, 0);
    let (mut refusals, mut disagreements) = (Vec::new(), Vec::new());
    for (pod, new_claims, ours) in trials.iter().filter(|(pod, ..)| !is_for_another(pod)) {
        let name = text(&pod["metadata"]["name"]);
        let theirs = decision(cluster, pod, new_claims);
        let fitting = scheduler.fitting_nodes(pod);
        // No group here can launch a node.
        let is_borne_out = match text(&ours["waiting"]["helps"]) {
            "Yes" => theirs.is_ok(),
            "No" => names_pod_or_volume(&ours["violations"], name),
            _ => true,
        };
        if ours["fittingNodes"] != json!(fitting)
            || theirs.is_ok() == fitting.is_empty()
            || !is_borne_out
        {
            disagreements.push(format!(
                "{name}: {fitting:?} and {theirs:?}, but {} and {} for {}",
                ours["waiting"], ours["nodes"], ours["volumes"]
            ));
        }
        placed += usize::from(theirs.is_ok());
        with_a_choice += usize::from(fitting.len() > 1);
        refusals.extend(theirs.err());
    }
    assert_eq!(disagreements, [""; 0]);
    for (pod, _, ours) in trials.iter().filter(|(pod, ..)| is_for_another(pod)) {
        assert!(
            cluster.get(pod)["spec"]["nodeName"].is_null() && ours["waiting"]["helps"] != "Yes"
        );
    }
    let all = trials.len();
    assert!(
        (all / 4..all * 3 / 4).contains(&placed) && with_a_choice >= all / 40,
        "{placed} placed, {with_a_choice} with a choice of nodes"
    );
    for (words, least) in [
        ("max volume count", all / 20),
        ("pod affinity rules", 3),
        ("pod anti-affinity rules", 3),
        ("existing pods anti-affinity", 3),
        ("free ports", 3),
        (GPU, 3),
    ] {
        let count = refusals
            .iter()
            .filter(|message| message.contains(words))
            .count();
        assert!(count >= least, "only {count} refused for {words:?}");
    }
}
