//! Clusters of any size, with objects as large as real ones.
//!
//! Each node has 30 pods, 10 of them with a volume. One volume in a hundred has lost its pod and
//! its zone.

use crate::support::*;

pub const NAMESPACES: usize = 100;
const ZONES: [&str; 3] = [A, B, C];
const GROUPS: usize = 30;

pub fn policy_spec() -> Value {
    let group = |index: usize| {
        json!({
            "name": format!("group-{index}"),
            "zones": [ZONES[index % 3]],
            "labels": {"tier": format!("tier-{}", index / 3)},
        })
    };
    static_groups((0..GROUPS).map(group).collect())
}

/// What the API server records of each field's owner.
pub fn with_managed_fields(object: Value) -> Value {
    fn fields(value: &Value) -> Value {
        match value {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (format!("f:{key}"), fields(value)))
                .collect(),
            Value::Array(list) => {
                let keyed = |item: &Value| {
                    Some((
                        format!("k:{{\"name\":{}}}", item.get("name").or(item.get("type"))?),
                        fields(item),
                    ))
                };
                list.iter()
                    .filter_map(keyed)
                    .collect::<serde_json::Map<_, _>>()
                    .into()
            }
            _ => json!({}),
        }
    }
    let entry = |manager: &str, part: Value| {
        json!({
            "manager": manager,
            "operation": "Update",
            "apiVersion": object["apiVersion"],
            "time": "2026-01-01T00:00:00Z",
            "fieldsType": "FieldsV1",
            "fieldsV1": fields(&part),
        })
    };
    let status = object
        .get("status")
        .map(|status| entry("kubelet", json!({"status": status})));
    let entries: Value = [entry(
        "controller",
        object.clone().with(json!({"status": null})),
    )]
    .into_iter()
    .chain(status)
    .collect();
    object.with(json!({"metadata": {"managedFields": entries}}))
}

/// The objects of one kind: a JSON text with `@NAME@` where they differ.
pub struct Series {
    pub sample: Value,
    pub count: usize,
    /// Text and placeholders in turn.
    pieces: Vec<String>,
    nodes: usize,
}

impl Series {
    fn new(sample: Value, count: usize, nodes: usize) -> Self {
        let identity = json!({
            "uid": "@UID@",
            "resourceVersion": "1",
            "creationTimestamp": "2026-01-01T00:00:00Z",
        });
        let mut sample = with_managed_fields(sample).with(json!({"metadata": identity}));
        sample.sort_all_objects();
        Self {
            pieces: sample.to_string().split('@').map(str::to_owned).collect(),
            sample,
            count,
            nodes,
        }
    }

    pub fn json(&self, index: usize) -> String {
        let (node, app) = (index % self.nodes, index / 25);
        let is_lost = index >= self.nodes * 10 - stranded(self.nodes);
        let fill = |name: &str| match name {
            "I" => index.to_string(),
            "UID" => format!("{index:08x}-1b2c-4d3e-8f4a-5b6c7d8e9f00"),
            "HEX" => format!("{index:017x}"),
            "APP" => app.to_string(),
            "NS" => format!("team-{}", app % NAMESPACES),
            "NODE" => format!(
                "ip-10-0-{}-{}.us-east-1.compute.internal",
                node / 250,
                node % 250
            ),
            "GROUP" => (node % GROUPS).to_string(),
            "TIER" => (node % GROUPS / 3).to_string(),
            "ZONE" => (if is_lost {
                "us-east-1d"
            } else {
                ZONES[node % 3]
            })
            .to_owned(),
            other => panic!("no placeholder {other}"),
        };
        self.pieces
            .iter()
            .enumerate()
            .map(|(at, piece)| {
                if at % 2 == 0 {
                    piece.clone()
                } else {
                    fill(piece)
                }
            })
            .collect()
    }
}

pub fn stranded(nodes: usize) -> usize {
    nodes / 10
}

pub fn cluster(nodes: usize) -> Vec<Series> {
    let (volumes, attached) = (nodes * 10, nodes * 10 - stranded(nodes));
    let in_namespace = || json!({"metadata": {"namespace": "@NS@"}});
    let (claim_name, volume_name) = ("data-database-@APP@-@I@", "pvc-@UID@");
    let volume = realistic_volume(volume_name, claim_name);
    let claim = claim(claim_name)
        .with(in_namespace())
        .with(spec(json!({"volumeName": volume_name})))
        .with(json!({
            "metadata": {
                "labels": {"app.kubernetes.io/name": "app-@APP@"},
                "annotations": {
                    "volume.kubernetes.io/selected-node": "@NODE@",
                    "volume.kubernetes.io/storage-provisioner": DRIVER,
                },
            },
        }));
    let attachment = attachment("", "@NODE@").with(json!({
        "metadata": {"name": format!("csi-{}@HEX@", "a".repeat(47))},
        "spec": {"source": {"persistentVolumeName": volume_name}},
        "status": {"attached": true, "attachmentMetadata": {"devicePath": "/dev/xvdaa"}},
    }));
    let mut stateful = realistic_pod("database-@APP@-@I@").with(labels(
        json!({"statefulset.kubernetes.io/pod-name": "database-@APP@-@I@"}),
    ));
    stateful["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(mounts(&[claim_name])["volumes"][0].clone());
    let pod_template =
        json!({"spec": realistic_pod("")["spec"].clone().with(json!({"nodeName": null}))});
    let set = stateful_set("database-@I@").with(spec(json!({"template": pod_template})));
    [
        (realistic_node(), nodes),
        (csi_node("@NODE@", 25), nodes),
        (volume, volumes),
        (claim, volumes),
        (attachment, attached),
        (set, volumes / 25),
        (stateful, attached),
        (
            realistic_pod("service-@APP@-7d9c5b6f4d-@I@"),
            nodes * 30 - attached,
        ),
    ]
    .map(|(sample, count)| Series::new(sample, count, nodes))
    .into()
}

/// The same cluster with its nodes in [`pools`], each with a NodeClaim.
pub fn cluster_of_pools(nodes: usize) -> Vec<Series> {
    let node = realistic_node()
        .with(labels(json!({"eks.amazonaws.com/nodegroup": null})))
        .with(in_pool("group-@GROUP@"));
    let of_pools = [node, node_claim("group-@GROUP@-@I@", "group-@GROUP@")]
        .map(|sample| Series::new(sample, nodes, nodes));
    of_pools
        .into_iter()
        .chain(cluster(nodes).into_iter().skip(1))
        .collect()
}

/// One for each tier and zone, all with one node class.
pub fn pools() -> Vec<Value> {
    let of_group = |index: usize| {
        let tier =
            json!({"template": {"metadata": {"labels": {"tier": format!("tier-{}", index / 3)}}}});
        pool(&format!("group-{index}"))
            .with(in_zones(&[ZONES[index % 3]]))
            .with(spec(tier))
            .with(startup_taints(json!([ebs_taint()])))
    };
    (0..GROUPS).map(of_group).collect()
}

fn realistic_volume(volume_name: &str, claim_name: &str) -> Value {
    let identity = "1767225600000-8081-ebs.csi.aws.com";
    volume("", "@ZONE@").with(json!({
        "metadata": {
            "name": volume_name,
            "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER},
        },
        "spec": {
            "claimRef": {"namespace": "@NS@", "name": claim_name},
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {
                "volumeHandle": "vol-@HEX@",
                "fsType": "ext4",
                "volumeAttributes": {
                    "storage.kubernetes.io/csiProvisionerIdentity": identity,
                },
            },
        },
    }))
}

fn conditions(names: &[&str]) -> Value {
    let condition = |name| {
        json!({
            "type": name,
            "status": "True",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
            "reason": "AsExpected",
        })
    };
    names.iter().map(condition).collect()
}

fn realistic_node() -> Value {
    let image = |index| {
        json!({
            "names": [
                format!(
                    "registry.example/team/image-{index}:v1.2.3-{}",
                    "0123456789abcdef".repeat(4),
                ),
                format!("registry.example/team/image-{index}:v1"),
            ],
            "sizeBytes": 123_456_789,
        })
    };
    node("@NODE@", "@ZONE@").with(in_group("group-@GROUP@")).with(json!({
        "metadata": {
            "labels": {
                "tier": "tier-@TIER@",
                BETA_ZONE: "@ZONE@",
                "topology.kubernetes.io/region": "us-east-1",
                "failure-domain.beta.kubernetes.io/region": "us-east-1",
                "kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "m6i.4xlarge",
                "beta.kubernetes.io/instance-type": "m6i.4xlarge",
                "eks.amazonaws.com/capacityType": "ON_DEMAND",
                "eks.amazonaws.com/nodegroup-image": "ami-0123456789abcdef0",
                "eks.amazonaws.com/sourceLaunchTemplateId": "lt-0123456789abcdef0",
                "k8s.io/cloud-provider-aws": "0123456789abcdef0123456789abcdef",
            },
            "annotations": {
                "csi.volume.kubernetes.io/nodeid": "{\"ebs.csi.aws.com\":\"i-@HEX@\"}",
                "node.alpha.kubernetes.io/ttl": "0",
            },
        },
        "spec": {"providerID": "aws:///@ZONE@/i-@HEX@"},
        "status": {
            "conditions": conditions(&["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"]),
            "addresses": [
                {"type": "InternalDNS", "address": "@NODE@"},
                {"type": "Hostname", "address": "@NODE@"},
            ],
            "images": (0..30).map(image).collect::<Value>(),
            "nodeInfo": {
                "kubeletVersion": "v1.34.1",
                "osImage": "Amazon Linux 2023",
                "containerRuntimeVersion": "containerd://2.1.4",
                "bootID": "@UID@",
            },
        },
    }))
}

fn container(name: &str) -> Value {
    let url = "https://service.team.svc.cluster.local";
    let variable = |n: usize| json!({"name": format!("SETTING_{n}"), "value": url});
    json!({
        "name": name,
        "image": format!("registry.example/team/{name}:v1.2.3"),
        "imagePullPolicy": "IfNotPresent",
        "env": (0..6).map(variable).collect::<Value>(),
        "ports": [{"name": name, "containerPort": 8080, "protocol": "TCP"}],
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"memory": "512Mi"},
        },
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"},
            "periodSeconds": 10,
            "failureThreshold": 3,
        },
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config", "readOnly": true}],
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    })
}

fn realistic_pod(name: &str) -> Value {
    let state = |name: &str| {
        json!({
            "name": name,
            "ready": true,
            "restartCount": 0,
            "image": format!("registry.example/team/{name}:v1.2.3"),
            "imageID": "0123456789abcdef".repeat(6),
            "containerID": format!("containerd://{}@HEX@", "a".repeat(47)),
            "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}},
        })
    };
    let toleration = |key: &str| {
        json!({
            "key": format!("node.kubernetes.io/{key}"),
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        })
    };
    pod(name, &[]).with(on("@NODE@")).with(json!({
        "metadata": {
            "namespace": "@NS@",
            "labels": {
                "app.kubernetes.io/name": "app-@APP@",
                "app.kubernetes.io/instance": "release-@APP@",
                "pod-template-hash": "7d9c5b6f4d",
            },
            "annotations": {
                "checksum/config": "0123456789abcdef".repeat(4),
                "prometheus.io/scrape": "true",
            },
            "ownerReferences": [{
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "name": "app-@APP@",
                "uid": "@UID@",
                "controller": true,
            }],
        },
        "spec": {
            "containers": [container("app"), container("proxy")],
            "nodeSelector": {"tier": "tier-@TIER@"},
            "tolerations": [toleration("not-ready"), toleration("unreachable")],
            "volumes": [{"name": "config", "configMap": {"name": "app-@APP@", "defaultMode": 420}}],
        },
        "status": {
            "conditions": conditions(&["Initialized", "Ready", "ContainersReady", "PodScheduled"]),
            "containerStatuses": [state("app"), state("proxy")],
            "qosClass": "Burstable",
        },
    }))
}

/// The objects that do not grow with the cluster.
pub fn fixed() -> [Value; 3] {
    [
        driver(),
        autoscaler("v1.34.0"),
        class("gp3").with(topology(ZONE, &ZONES)),
    ]
}
