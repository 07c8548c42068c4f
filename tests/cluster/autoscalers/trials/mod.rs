//! Seeded random clusters, each with one Pending pod or with one change, and the test of whether we
//! agree with what the real programs did. The comparison with them and its replay share this.

pub mod changes;
pub mod cluster_autoscaler;
pub mod karpenter;
mod record;
mod volumes;

pub use record::{Forecasts, Outcome, Tally, read_record, record_line};

use super::*;

/// A zone where no instance can be had.
const D: &str = "us-east-1d";

/// Its pod selects its groups and nodes by a label, so that many can share one cluster.
pub struct Trial {
    pub seed: u64,
    /// That of its pod, and the start of every other name.
    pub name: String,
    /// With the status that their controllers would write. The pod comes last.
    pub objects: Vec<Value>,
    /// Auto Scaling groups, for cluster-autoscaler.
    pub groups: Vec<Value>,
    /// The manifests of a change. Those that it deletes have a `deletionTimestamp`.
    pub change: Vec<Value>,
    /// Where the pod could run, as far as its volumes go.
    usable_zones: Vec<&'static str>,
    rng: fastrand::Rng,
}

impl Trial {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            name: format!("t{seed}"),
            objects: Vec::new(),
            groups: Vec::new(),
            change: Vec::new(),
            usable_zones: vec![A, B, C, D],
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn pod(&self) -> &Value {
        self.objects.last().unwrap()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[usize::from(self.rng.u8(..u8::try_from(options.len()).unwrap()))].clone()
    }

    fn pick_of<T: Clone>(&mut self, options: impl Iterator<Item = T>) -> T {
        self.pick(&options.collect::<Vec<_>>())
    }

    /// One of the options, or nothing.
    fn maybe<T: Clone>(&mut self, percent: u8, options: &[T]) -> Option<T> {
        self.chance(percent).then(|| self.pick(options))
    }

    fn zone(&mut self) -> &'static str {
        self.pick(&[A, A, A, A, A, A, B, C])
    }

    fn fresh_name(&self) -> String {
        format!("{}-{}", self.name, self.objects.len())
    }

    /// A Ready node of this size, on which a pod leaves no cpu unless `has_room`.
    fn add_node(&mut self, node: Value, size: &Value, has_room: bool) {
        let name = node["metadata"]["name"].as_str().unwrap().to_owned();
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "lastTransitionTime": "2025-01-01T00:00:00Z",
        });
        let status = json!({
            "allocatable": size,
            "capacity": size,
            "conditions": node["status"]["conditions"].as_array().unwrap_or(&vec![ready]),
        });
        self.objects.push(
            node.with(labels(json!({"trial": self.name})))
                .with(json!({"status": status})),
        );
        self.objects.push(csi_node(&name, 25));
        if !has_room {
            let filler = pod(&format!("{name}-filler"), &[]).with(on(&name));
            self.objects
                .push(filler.with(spec(requesting(&json!({"cpu": size["cpu"]})))));
        }
    }

    /// Adds the pod with its volumes. `placement` is a part of its spec.
    fn add_pod(&mut self, placement: Value, requests: &Value) {
        let claims = self.add_claims();
        // Karpenter launches a node even for a pod whose selector and affinity contradict each
        // other.
        let affinity = placement["affinity"].to_string();
        if placement["nodeSelector"]["tier"] == "db"
            && affinity.contains(&requirement("tier", "NotIn", &["db"]).to_string())
        {
            self.usable_zones.clear();
        }
        let claims: Vec<&str> = claims.iter().map(String::as_str).collect();
        let tolerations = self.maybe(
            30,
            &[
                json!([{"key": "team", "operator": "Exists"}]),
                json!([{"key": "team", "value": "b"}]),
                json!([{"operator": "Exists"}]),
            ],
        );
        let fields = json!({"nodeSelector": {"trial": self.name}, "tolerations": tolerations});
        self.objects.push(
            pod(&self.name, &claims).with(spec(fields.with(placement).with(requesting(requests)))),
        );
    }

    /// A pod's demand for the label `tier`, as a node selector or as node affinity.
    fn wants_tier(&mut self) -> Value {
        let term = |operator: &str, values: &[&str]| {
            json!({
                "matchExpressions": [requirement("tier", operator, values)],
            })
        };
        self.pick(&[
            json!({"nodeSelector": {"tier": "db"}}),
            json!({"nodeSelector": {"tier": "db"}}),
            node_affinity(&json!([term("In", &["db", "cache"])])),
            node_affinity(&json!([term("NotIn", &["db"])])),
            node_affinity(&json!([term("Exists", &[])])),
            node_affinity(&json!([term("DoesNotExist", &[])])),
            node_affinity(&json!([term("In", &["cache"]), term("In", &["db"])])),
            node_affinity(&json!([term("NotIn", &["db"])]))
                .with(json!({"nodeSelector": {"tier": "db"}})),
        ])
    }
}

fn requesting(amounts: &Value) -> Value {
    let limits = amounts
        .get("nvidia.com/gpu")
        .map(|count| json!({"nvidia.com/gpu": count}));
    json!({
        "containers": [
            {"name": "app", "image": "app", "resources": {"requests": amounts, "limits": limits}},
        ],
    })
}

fn taint(key: &str, effect: &str) -> Value {
    json!({"key": key, "value": "a", "effect": effect})
}
