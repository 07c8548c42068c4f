//! The chart as Helm renders it.

use super::*;

pub fn render(values: &Value) -> Ran {
    run(
        tool("helm").args([
            "template",
            "volumeguard",
            "charts/volumeguard",
            "-n",
            "volumeguard",
            "-f",
            "-",
        ]),
        &values.to_string(),
    )
}

/// Values that switch every optional part on.
pub fn everything() -> Value {
    let from = json!([{"ipBlock": {"cidr": "10.0.0.0/16"}}]);
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    json!({
        "image": {"digest": format!("sha256:{}", "a".repeat(64))},
        "imagePullSecrets": [{"name": "pull"}],
        "serviceAccount": {"name": "own", "annotations": {"eks.amazonaws.com/role-arn": "arn"}},
        "certificates": {"mode": "cert-manager"},
        "networkPolicy": {"enabled": true, "webhookFrom": from},
        "metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on},
        "podLabels": {"a": "b"},
        "podAnnotations": {"a": "b"},
        "extraEnv": [{"name": "AWS_REGION", "value": "us-east-1"}],
        "extraArgs": ["--shutdown-delay=1s"],
        "bindAddress": "[::]",
    })
}
