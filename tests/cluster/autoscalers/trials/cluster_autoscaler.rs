//! Trials for cluster-autoscaler.

use std::ops::Range;

use super::*;

pub const CLUSTER: &str = "prod";
const TAG: &str = "k8s.io/cluster-autoscaler";
const BOOTING: &str = "example.com/booting";
const MAINTENANCE: &str = "example.com/maintenance";

/// Trials that share one run of the autoscaler, and so its flags.
pub struct Batch {
    pub trials: Vec<Trial>,
    pub flags: Vec<String>,
    pub writes_status: bool,
}

/// After twenty batches of twenty, each batch is one trial under a limit on the whole cluster.
pub fn batch_seeds(first: u64) -> impl Iterator<Item = Range<u64>> {
    let shared = (0..20).map(move |batch| first + 20 * batch..first + 20 * (batch + 1));
    shared.chain((first + 400..first + 410).map(|seed| seed..seed + 1))
}

pub fn batch(seeds: Range<u64>) -> Batch {
    let mut dice = Trial::new(!seeds.start);
    let writes_status = dice.chance(70);
    let is_alone = seeds.end - seeds.start == 1;
    let trials: Vec<Trial> = seeds
        .map(|seed| trial(seed, writes_status && !is_alone))
        .collect();
    let startup = dice.pick(&["startup-taint", "ignore-taint"]);
    let mut flags: Vec<String> = [
        Some(format!(
            "--node-group-auto-discovery=asg:tag={TAG}/enabled,{TAG}/{CLUSTER}=owned"
        )),
        Some(format!("--write-status-configmap={writes_status}")),
        dice.chance(50).then(|| format!("--{startup}={TAINT}")),
        dice.chance(50).then(|| format!("--{startup}={BOOTING}")),
        dice.chance(50)
            .then(|| format!("--status-taint={MAINTENANCE}")),
        dice.chance(25)
            .then(|| "--expendable-pods-priority-cutoff=-200".to_owned()),
        is_alone.then(|| {
            dice.pick(&[
                "--max-nodes-total=1",
                "--max-nodes-total=3",
                "--cores-total=0:2",
                "--cores-total=0:500",
            ])
            .to_owned()
        }),
    ]
    .into_iter()
    .flatten()
    .collect();
    let named = trials
        .iter()
        .flat_map(|trial| &trial.groups)
        .filter(|group| group["foundBy"] == "name");
    flags.extend(named.map(|group| {
        format!(
            "--nodes=0:{}:{}",
            group["max"],
            group["name"].as_str().unwrap()
        )
    }));
    Batch {
        trials,
        flags,
        writes_status,
    }
}

impl Batch {
    pub fn shared_objects(&self, version: &str) -> Vec<Value> {
        let low =
            object("scheduling.k8s.io/v1", "PriorityClass", "low").with(json!({"value": -100}));
        vec![driver(), low, autoscaler_with(version, &json!(self.flags))]
    }
}

fn trial(seed: u64, shows_health: bool) -> Trial {
    let mut trial = Trial::new(seed);
    for _ in 0..trial.pick(&[1, 2, 2, 3]) {
        add_group(&mut trial, shows_health);
    }
    let first = trial.groups[0]["name"].clone();
    let selecting = |key: &str, value: &Value| json!({"nodeSelector": {key: value}});
    let tier = if trial.chance(25) {
        trial.wants_tier()
    } else {
        json!({})
    };
    let other = trial.maybe(
        16,
        &[
            selecting("kubernetes.io/arch", &json!("amd64")),
            selecting("kubernetes.io/os", &json!("linux")),
            selecting("beta.kubernetes.io/os", &json!("linux")),
            selecting(BETA_ZONE, &json!(A)),
            selecting("eks.amazonaws.com/nodegroup", &first),
            selecting("alpha.eksctl.io/nodegroup-name", &first),
            json!({"priorityClassName": "low", "priority": -100}),
        ],
    );
    let requests = json!({
        "cpu": trial.pick(&["100m", "100m", "100m", "100m", "1", "1", "3", "10"]),
        "memory": trial.pick(&["128Mi", "128Mi", "128Mi", "128Mi", "1Gi", "1Gi", "2Gi", "20Gi"]),
    });
    let storage = trial.chance(5).then_some("1Gi");
    trial.add_pod(
        tier.with(other.unwrap_or(json!({}))),
        &requests.with(json!({"ephemeral-storage": storage})),
    );
    trial
}

/// The group's `typeFrom` says where its instance type stands, and only two of the three places
/// are ones that we can see.
fn add_group(trial: &mut Trial, shows_health: bool) {
    let name = format!("{}-g{}", trial.name, trial.groups.len());
    let zones = match trial.maybe(6, &[[A, B], [B, A]]) {
        Some(both) => both.to_vec(),
        None => vec![trial.zone()],
    };
    let state = trial
        .maybe(8, &["Backoff", "Unhealthy"])
        .filter(|_| shows_health)
        .unwrap_or("Healthy");
    let (nodes, max) = match state {
        "Unhealthy" => (4, 6),
        "Backoff" => (0, 3),
        _ if trial.chance(50) => (0, 3),
        _ => trial.pick(&[(1, 3), (1, 3), (1, 3), (2, 3), (1, 1), (0, 0)]),
    };
    let found_by = match trial.maybe(14, &["name", "nothing"]) {
        Some(way) if state == "Healthy" && max > 0 => way,
        _ => "tags",
    };
    let taints = [
        taint("team", "NoSchedule"),
        taint("team", "PreferNoSchedule"),
        taint(TAINT, "NoExecute"),
        taint(TAINT, "NoExecute"),
        taint(BOOTING, "NoSchedule"),
        taint(
            "startup-taint.cluster-autoscaler.kubernetes.io/gpu",
            "NoSchedule",
        ),
        taint(
            "status-taint.cluster-autoscaler.kubernetes.io/gpu",
            "NoSchedule",
        ),
    ];
    let group = json!({
        "name": name,
        "zones": zones,
        "desired": nodes,
        "max": max,
        "state": state,
        "foundBy": found_by,
        "type": trial.pick(&["m5.large", "m5.2xlarge", "m5.2xlarge", "m6g.4xlarge"]),
        "typeFrom": trial.pick(&["overrides", "overrides", "overrides", "eks", "eks", "launch"]),
        "labels": json!({"trial": trial.name, "group": name}).with(json!({
            "tier": trial.maybe(35, &["db", "db", "web"]),
        })),
        "taints": Vec::from_iter(trial.maybe(30, &taints)),
    });
    let tags = tags(trial, &group);
    let group = group.with(json!({"tags": tags}));
    for index in 0..nodes {
        add_node(trial, &group, zones[index % zones.len()]);
    }
    trial.groups.push(group);
}

fn tags(trial: &mut Trial, group: &Value) -> Value {
    let mut tags = json!({
        format!("kubernetes.io/cluster/{CLUSTER}"): "owned",
        format!("{TAG}/enabled"): "true",
    });
    if group["foundBy"] == "tags" {
        tags[format!("{TAG}/{CLUSTER}")] = "owned".into();
    }
    if trial.chance(30) {
        tags[format!("{TAG}/node-template/resources/ephemeral-storage")] = "20Gi".into();
    }
    if group["typeFrom"] == "eks" {
        return tags
            .with(json!({"eks:cluster-name": CLUSTER, "eks:nodegroup-name": group["name"]}));
    }
    for (key, value) in group["labels"].as_object().unwrap() {
        tags[format!("{TAG}/node-template/label/{key}")] = value.clone();
    }
    for taint in group["taints"].as_array().unwrap() {
        let [key, effect] = ["key", "effect"].map(|field| taint[field].as_str().unwrap());
        tags[format!("{TAG}/node-template/taint/{key}")] = format!("a:{effect}").into();
    }
    tags
}

/// It has lost its startup taints, and may have labels and taints that its group does not declare.
fn add_node(trial: &mut Trial, group: &Value, zone: &str) {
    let name = trial.fresh_name();
    let (cpu, memory, architecture) = match group["type"].as_str().unwrap() {
        "m5.large" => ("1930m", "7Gi", "amd64"),
        "m5.2xlarge" => ("7910m", "29Gi", "amd64"),
        _ => ("15890m", "58Gi", "arm64"),
    };
    let group_label = if group["typeFrom"] == "eks" {
        "eks.amazonaws.com/nodegroup"
    } else {
        "alpha.eksctl.io/nodegroup-name"
    };
    let own = json!({
        "kubernetes.io/arch": architecture,
        "beta.kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": "us-east-1",
        BETA_ZONE: zone,
        group_label: group["name"],
    });
    let untagged = trial
        .maybe(25, &[json!({"tier": "db"})])
        .unwrap_or(json!({}));
    let mut taints = group["taints"].as_array().unwrap().clone();
    taints.retain(|taint| taint["key"] == "team");
    taints.extend(trial.maybe(
        25,
        &[
            taint("dedicated", "NoSchedule"),
            taint(MAINTENANCE, "NoSchedule"),
            taint("NodeWithImpairedVolumes", "NoSchedule"),
        ],
    ));
    let cordoned = trial.chance(8);
    let mut node = node(&name, zone)
        .with(labels(untagged.with(group["labels"].clone()).with(own)))
        .with(spec(json!({
            "taints": taints,
            "unschedulable": cordoned,
            "providerID": format!("aws:///{zone}/i-{name}"),
        })));
    if group["state"] == "Unhealthy" {
        node["status"]["conditions"] = json!([
            {"type": "Ready", "status": "False", "lastTransitionTime": "2025-01-01T00:00:00Z"},
        ]);
    }
    let has_room = trial.chance(8) && group["state"] == "Healthy";
    trial.add_node(
        node,
        &json!({"cpu": cpu, "memory": memory, "pods": "110", "ephemeral-storage": "18Gi"}),
        has_room,
    );
}
