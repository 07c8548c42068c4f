//! The chart, the CRD and the ServiceAccount's rights.

use std::collections::BTreeSet;

use crate::support::*;

fn render(values: &Value) -> Ran {
    run(
        tool("helm").args(["template", "volumeguard", "charts/volumeguard", "-n", "volumeguard", "-f", "-"]),
        &values.to_string(),
    )
}

fn everything() -> Value {
    let from = json!([{"ipBlock": {"cidr": "10.0.0.0/16"}}]);
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    json!({
        "image": {"digest": format!("sha256:{}", "a".repeat(64))}, "imagePullSecrets": [{"name": "pull"}],
        "serviceAccount": {"name": "own", "annotations": {"eks.amazonaws.com/role-arn": "arn"}},
        "certificates": {"mode": "cert-manager"}, "networkPolicy": {"enabled": true, "webhookFrom": from},
        "metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}, "podLabels": {"a": "b"}, "podAnnotations": {"a": "b"},
        "extraEnv": [{"name": "AWS_REGION", "value": "us-east-1"}], "extraArgs": ["--shutdown-delay=1s"], "bindAddress": "[::]",
    })
}

#[test]
fn the_generated_crds_are_current() {
    let crd = run(tool(BINARY).arg("crd"), "").ok().out;
    for file in ["crds/volumepolicies.yaml", "charts/volumeguard/crds/volumepolicies.yaml"] {
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(root().join(file), &crd).unwrap();
        }
        assert!(
            std::fs::read_to_string(root().join(file)).unwrap() == crd,
            "{file} is stale; run UPDATE=1 scripts/test"
        );
    }
}

#[test]
fn rendering_is_repeatable_and_bad_values_are_named() {
    run(tool("helm").args(["lint", "--strict", "charts/volumeguard"]), "").ok();
    let rendered = render(&everything()).ok().out;
    assert_eq!(render(&everything()).out, rendered);
    assert!(!rendered.contains("caBundle"));
    render(&json!({"replicaCont": 3})).fails_with("replicaCont");
    render(&json!({"certificates": {"mode": "magic"}})).fails_with("mode");
    render(&json!({"webhook": {"validate": false}, "policy": {"spec": {"denyErrors": true}}}))
        .fails_with("denyErrors needs");

    let objects = documents(&rendered);
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, format!("{:#}", of_kind("PrometheusRule")["spec"])).unwrap();
    assert!(
        run(tool("promtool").args(["check", "rules"]).arg(rules.path()), "")
            .ok()
            .out
            .contains("6 rules found")
    );
    assert!(serde_json::from_str::<Value>(text(&of_kind("ConfigMap")["data"]["volumeguard.json"])).unwrap()["panels"].is_array());
}

#[test]
fn the_release_survives_its_whole_life_and_every_mode_is_accepted() {
    let cluster = Cluster::with_chart(&["add-ons"], &json!({}));
    cluster.sh("kubectl label namespace volumeguard pod-security.kubernetes.io/warn=restricted", "").ok();
    let issuer = json!({"certificates": {"mode": "cert-manager", "certManager": {"issuerRef": {"name": "corp", "kind": "ClusterIssuer"}}}});
    let bare = json!({
        "certificates": {"mode": "secret", "secretName": "own"}, "webhook": {"validate": false}, "policy": {"create": false},
        "taintGuard": {"keep": false}, "podDisruptionBudget": {"enabled": false}, "serviceAccount": {"create": false},
        "topologySpreadConstraints": [], "tolerations": [], "priorityClassName": "", "affinity": {"nodeAffinity": {}},
    });
    for (values, is_restricted) in [
        (json!({}), true),
        (everything(), true),
        (issuer, true),
        (bare, true),
        (json!({"hostNetwork": true, "webhook": {"port": 10260}}), false),
    ] {
        let line = "kubectl apply --server-side --force-conflicts --field-manager helm --dry-run=server --validate=strict -f -";
        let said = cluster.sh(line, &render(&values).ok().out).ok().err;
        assert_eq!(!said.contains("PodSecurity"), is_restricted, "{said}");
    }

    // The Deployment's own arguments and environment.
    let ip = cluster.service_ip();
    cluster.chart("upgrade", &json!({"bindAddress": ip})).ok();
    let container = cluster.get(&in_release("apps/v1", "Deployment", "volumeguard"))["spec"]["template"]["spec"]["containers"][0].clone();
    let mut command = cluster.tool(BINARY);
    command
        .args(items(&container["args"]).iter().map(text))
        .env("KUBECONFIG", cluster.kubeconfig_of("volumeguard"));
    command.envs(
        items(&container["env"])
            .iter()
            .map(|variable| (text(&variable["name"]), variable["value"].as_str().unwrap_or("the-pod"))),
    );
    let operator = cluster.spawn_operator(&ip, &mut command);
    cluster.condition("WebhookReachable", "True", "");
    for probe in ["readinessProbe", "livenessProbe"] {
        becomes(&200, || {
            http(&operator.metrics, &format!("GET {}", text(&container[probe]["httpGet"]["path"])), &[], "")
                .unwrap()
                .0
        });
    }
    let first_line: Value = serde_json::from_str(operator.process.log().lines().next().unwrap()).unwrap();
    assert!(text(&first_line["identity"]).starts_with("the-pod_"));
    every_metric_that_the_chart_uses_exists(&operator);

    let bundle =
        || cluster.get(&webhook_configuration("Mutating"))["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let trusted = bundle();
    operator.process.signal("STOP");
    let notes = cluster
        .chart("upgrade", &json!({"webhook": {"timeoutSeconds": 2}, "policy": {"spec": {"mode": "Warn"}}}))
        .ok()
        .out;
    assert_eq!(cluster.get(&policy(json!({})))["spec"]["mode"], "Warn");
    cluster.sh("helm rollback volumeguard -n volumeguard", "").ok();
    assert_eq!(
        (bundle(), &cluster.get(&policy(json!({})))["spec"]["mode"]),
        (trusted.clone(), &json!("Enforce"))
    );
    operator.process.signal("CONT");
    for command in notes.lines().filter(|line| line.starts_with("  kubectl")) {
        cluster.sh(command, "").ok();
    }
    operator.stop();

    cluster.sh("helm uninstall volumeguard -n volumeguard", "").ok();
    assert!(cluster.get(&webhook_configuration("Mutating")).is_null());
    assert!(
        cluster
            .get(&object(
                "admissionregistration.k8s.io/v1",
                "ValidatingAdmissionPolicyBinding",
                "volumeguard"
            ))
            .is_object()
    );
    cluster.chart("install", &json!({})).ok();
    let _operator = cluster.operator();
    assert_eq!(bundle(), trusted, "the Secret is used again");
}

fn every_metric_that_the_chart_uses_exists(operator: &Operator) {
    let used = ["alerts.yaml", "dashboard.json"]
        .map(|file| std::fs::read_to_string(root().join("charts/volumeguard/files").join(file)).unwrap())
        .concat();
    let page = http(&operator.metrics, "GET /metrics", &[], "").unwrap().1;
    let samples: BTreeSet<_> = page.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    for name in used
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("volumeguard_"))
    {
        assert!(samples.contains(name), "no metric {name}");
    }
}

#[test]
fn the_schema_refuses_a_bad_policy_by_field_and_the_account_has_only_its_rights() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let defaults = json!({
        "mode": "Enforce", "denyErrors": false, "gracePeriod": "10m", "skipManagers": ["Terraform", "HashiCorp"], "rules": {},
        "storageClasses": {"selector": {}, "rewriteProvisioner": true, "allowedTopologies": true, "waitForFirstConsumer": false},
        "nodePools": {"selector": {}, "startupTaints": [ebs_taint()], "requireDriver": true, "taintNewNodes": true}, "nodeGroups": {"static": []},
    });
    cluster.delete(&policy(json!({})));
    assert_eq!(cluster.put(&policy(Value::Null))["spec"], defaults);
    let group = |fields: Value| static_groups(json!([json!({"name": "a", "zones": [A]}).with(fields)]));
    for (spec, field) in [
        (json!({"mode": "Audit"}), "spec.mode"),
        (json!({"gracePeriod": "10 minutes"}), "spec.gracePeriod"),
        (json!({"gracePeriod": "-1m"}), "spec.gracePeriod"),
        (json!({"gracePeriod": "1d"}), "spec.gracePeriod"),
        (
            json!({"nodePools": {"startupTaints": [{"key": "a", "effect": "Never"}]}}),
            "spec.nodePools.startupTaints[0].effect",
        ),
        (
            json!({"nodePools": {"startupTaints": [{"key": "a,b", "effect": "NoExecute"}]}}),
            "spec.nodePools.startupTaints[0].key",
        ),
        (json!({"nodePools": {"startupTaints": [ebs_taint(), ebs_taint()]}}), "spec.nodePools.startupTaints"),
        (
            json!({"storageClasses": {"selector": {"matchExpressions": [requirement("a", "In", &[])]}}}),
            "matchExpressions[0]",
        ),
        (
            json!({"storageClasses": {"selector": {"matchExpressions": [requirement("a", "Gt", &["1"])]}}}),
            "matchExpressions[0].operator",
        ),
        (group(json!({"zones": []})), "spec.nodeGroups.static[0].zones"),
        (group(json!({"zones": ["us-east-1a,us-east-1b"]})), "spec.nodeGroups.static[0].zones[0]"),
        (group(json!({"minSize": 3, "maxSize": 2})), "minSize must not exceed maxSize"),
        (group(json!({"minSize": -1})), "spec.nodeGroups.static[0].minSize"),
        (
            static_groups(json!([{"name": "a", "zones": [A]}, {"name": "a", "zones": [B]}])),
            "spec.nodeGroups.static[1]",
        ),
        (json!({"nodeGroups": {"aws": {}}}), "spec.nodeGroups.aws.clusterName"),
        (json!({"rules": {"TopologyMissing": {"severity": "Fatal"}}}), "severity"),
    ] {
        let error = cluster.try_patch(&policy(json!({})), &json!({"spec": spec})).unwrap_err();
        assert!(error.contains(field), "{error}");
    }
    let second = policy(json!({})).with(json!({"metadata": {"name": "second"}}));
    assert!(
        cluster
            .request("POST", &Cluster::collection(&second), &second)
            .unwrap_err()
            .contains("a cluster has one policy")
    );

    let rights = |account: &str| {
        let line = format!(
            "kubectl create --validate=false -o json -f - --as system:serviceaccount:volumeguard:{account}"
        );
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": "volumeguard"}});
        let mut rights = BTreeSet::new();
        for rule in items(&cluster.sh(&line, &review.to_string()).json()["status"]["resourceRules"]) {
            let name = rule["resourceNames"][0].as_str().unwrap_or("*");
            assert!(items(&rule["resourceNames"]).len() <= 1);
            for resource in items(&rule["resources"]) {
                rights.extend(
                    items(&rule["verbs"])
                        .iter()
                        .map(|verb| format!("{} {} {name}", text(verb), text(resource))),
                );
            }
        }
        rights
    };
    let own: Vec<_> = rights("volumeguard").difference(&rights("nobody")).cloned().collect();
    let (reads, writes): (Vec<_>, Vec<_>) =
        own.iter().partition(|right| ["get ", "list ", "watch "].iter().any(|verb| right.starts_with(verb)));
    assert!(
        !reads
            .iter()
            .any(|right| ["secrets *", "configmaps *", "* *"].iter().any(|wide| right.ends_with(wide))),
        "{reads:?}"
    );
    assert_eq!(
        writes,
        [
            "create clusterreports volumeguard",
            "create events *",
            "create leases volumeguard",
            "create secrets volumeguard-tls",
            "create storageclasses volumeguard-probe",
            "patch clusterreports volumeguard",
            "patch mutatingwebhookconfigurations volumeguard",
            "patch secrets volumeguard-tls",
            "patch storageclasses *",
            "patch validatingwebhookconfigurations volumeguard",
            "patch volumepolicies/status default",
            "update leases volumeguard",
        ]
    );
}
