//! The random clusters that kube-scheduler is given.

use fastrand::Rng;

use crate::support::*;

pub const GPU: &str = "nvidia.com/gpu";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// A small random cluster. Its pod selects its nodes by a label, so that many can share one
/// scheduler.
pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    pub rng: Rng,
    pub stored: Vec<Value>,
    /// The volumes made so far, as a pod would mount them.
    pub mounts: Vec<Value>,
    pub new_claims: Vec<Value>,
    pub counts_attachments: bool,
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

    pub fn add_node(&mut self) {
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
        let disk = json!({
            "ephemeral-storage": self.pick(&["10Gi", "20Gi"]),
            GPU: self.pick(&["0", "1", "2"]),
        });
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
                .with(labels(json!({"role": self.pick(&["leader", "member"])})))
                .with(spec(self.neighbourliness(12)))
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

    /// A container that may want a host port or a GPU, and perhaps required affinity to other pods.
    fn neighbourliness(&mut self, percent: u8) -> Value {
        let mut term = || {
            let role = requirement("role", self.pick(&["In", "NotIn"]), &["leader"]);
            let namespaces = self.pick(&[None, None, None, Some(["default"]), Some(["other"])]);
            json!({
                "topologyKey": self.pick(&[HOSTNAME, HOSTNAME, ZONE, BETA_ZONE, "tier"]),
                "labelSelector": {"matchLabels": {"app": self.name}, "matchExpressions": [role]},
                "namespaces": namespaces,
                "namespaceSelector": self.chance(15).then(|| json!({})),
            })
        };
        let (wanted, avoided) = (json!([term()]), json!([term()]));
        let required =
            |terms: Value| json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
        let port = json!({
            "containerPort": 80,
            "hostPort": 80,
            "protocol": self.pick(&["TCP", "TCP", "UDP"]),
            "hostIP": self.pick(&["", "10.0.0.1", "10.0.0.2"]),
        });
        let resources = json!({
            "limits": self.chance(percent).then(|| json!({GPU: 1})),
            "requests": {
                "cpu": if self.chance(percent / 6) { "17" } else { "100m" },
                "ephemeral-storage": if self.chance(percent / 3) { "15Gi" } else { "0" },
            },
        });
        json!({
            "containers": [
                {
                    "name": "app",
                    "image": "app",
                    "resources": resources,
                    "ports": self.chance(3 * percent).then_some([port]),
                },
            ],
            "affinity": {
                "podAffinity": self.chance(percent).then(|| required(wanted)),
                "podAntiAffinity": self.chance(percent).then(|| required(avoided)),
            },
        })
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
        self.neighbourliness(15).with(json!({
            "schedulerName": self.chance(2).then_some("other"),
            "nodeSelector": {"trial": name},
            "affinity": {"nodeAffinity": self.chance(30).then_some(required)},
            "tolerations": self.chance(50).then(|| [&toleration[self.rng.usize(..3)]]),
            "topologySpreadConstraints": self.chance(15).then_some(spread),
            "volumes": volumes.into_iter().zip(0..).map(named).collect::<Value>(),
        }))
    }

    pub fn add_pod(&mut self) -> Value {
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
        let (fields, role) = (self.pod_spec(volumes), self.pick(&["leader", "member"]));
        let pod = self.add(
            &pod(&name, &[])
                .with(labels(json!({"app": name, "role": role})))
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
