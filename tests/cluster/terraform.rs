//! Classes and pools that real OpenTofu applies while the operator enforces.

use crate::support::*;

#[test]
fn a_second_plan_is_empty() {
    require("tofu");
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    cluster.put_all(&[driver(), node_class("default", &[A, B]), pool("general")]);
    let operator = cluster.operator();
    becomes(&json!([A, B]), || cluster.status()["zones"].clone());
    let configuration = json!({
        "terraform": {
            "required_providers": {
                "kubernetes": {
                    "source": "registry.terraform.io/hashicorp/kubernetes",
                    "version": "3.1.0",
                },
            },
        },
        "resource": {
            "kubernetes_storage_class_v1": {
                "typed": {
                    "metadata": {"name": "typed"},
                    "storage_provisioner": IN_TREE,
                    "parameters": {"fsType": "xfs"},
                },
            },
            "kubernetes_manifest": {
                "class": {"manifest": class("manifest")},
                "pool": {"manifest": pool("db").with(in_zones(&[A]))},
            },
        },
    });
    let tofu = |line: &str, input: &str| {
        let folder = cluster.path("tofu").display().to_string();
        cluster.sh(
            &format!(
                "export KUBE_CONFIG_PATH=$KUBECONFIG; mkdir -p {folder} && cd {folder} && {line}"
            ),
            input,
        )
    };
    tofu(
        "cat >main.tf.json && tofu init && tofu apply -auto-approve",
        &configuration.to_string(),
    )
    .ok();
    // The same class from anyone else is changed, so the operator is at work.
    assert_eq!(zones_of(&cluster.put(&class("other"))), [A, B]);
    operator.settle();
    tofu("tofu plan -detailed-exitcode", "").ok();
}
