//! Objects as large as real ones, with `@NAME@` where those of one kind differ.

use crate::support::*;

pub const CLAIM_NAME: &str = "data-database-@APP@-@I@";
const VOLUME_NAME: &str = "pvc-@UID@";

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

/// Without the fields that are only skipped, which would hide the cost of judging behind that of
/// reading.
pub fn lean(mut object: Value) -> Value {
    if let Some(containers) = object
        .pointer_mut("/spec/containers")
        .and_then(Value::as_array_mut)
    {
        for container in containers {
            *container = json!({"name": container["name"], "resources": container["resources"]});
        }
    }
    if let Some(status) = object.get_mut("status").and_then(Value::as_object_mut) {
        status.retain(|key, _| {
            ["phase", "allocatable", "attached", "subnets"].contains(&key.as_str())
        });
    }
    object.with(json!({"metadata": {"managedFields": null}}))
}

pub fn in_namespace() -> Value {
    json!({"metadata": {"namespace": "@NS@"}})
}

pub fn bound_claim() -> Value {
    claim(CLAIM_NAME)
        .with(in_namespace())
        .with(spec(json!({"volumeName": VOLUME_NAME})))
        .with(labels(json!({"app.kubernetes.io/name": "app-@APP@"})))
        .with(annotations(json!({
            "volume.kubernetes.io/selected-node": "@NODE@",
            "volume.kubernetes.io/storage-provisioner": DRIVER,
        })))
}

pub fn attached() -> Value {
    attachment("", "@NODE@").with(json!({
        "metadata": {"name": format!("csi-{}@HEX@", "a".repeat(47))},
        "spec": {"source": {"persistentVolumeName": VOLUME_NAME}},
        "status": {"attached": true, "attachmentMetadata": {"devicePath": "/dev/xvdaa"}},
    }))
}

/// A running pod with one claim.
pub fn replica_pod(name: &str, claim: &str) -> Value {
    let mut pod =
        realistic_pod(name).with(labels(json!({"statefulset.kubernetes.io/pod-name": name})));
    pod["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(mounts(&[claim])["volumes"][0].clone());
    pod
}

pub fn pending(pod: Value) -> Value {
    let refusal = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/5000 nodes are available: 5000 node(s) do not suit the pod. preemption: \
                    0/5000 nodes are available: 5000 Preemption is not helpful for scheduling.",
    });
    pod.with(json!({
        "spec": {"nodeName": null},
        "status": {"phase": "Pending", "conditions": [refusal], "containerStatuses": null},
    }))
}

pub fn realistic_set() -> Value {
    let pod = realistic_pod("")["spec"]
        .clone()
        .with(json!({"nodeName": null}));
    stateful_set("database-@I@").with(template(pod))
}

pub fn free_local_volume() -> Value {
    volume("local-@I@", "")
        .with(pinned_to("kubernetes.io/hostname", "@NODE@"))
        .with(json!({
            "spec": {
                "storageClassName": "local",
                "csi": null,
                "claimRef": null,
                "local": {"path": "/mnt/disks/@I@"},
            },
            "status": {"phase": "Available"},
        }))
}

pub fn realistic_volume(zone: &str) -> Value {
    let identity = "1767225600000-8081-ebs.csi.aws.com";
    volume("", zone).with(json!({
        "metadata": {
            "name": VOLUME_NAME,
            "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER},
        },
        "spec": {
            "claimRef": {"namespace": "@NS@", "name": CLAIM_NAME},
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

pub fn realistic_node() -> Value {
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

pub fn realistic_pod(name: &str) -> Value {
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
