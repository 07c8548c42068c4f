//! The Helm chart.

use std::collections::BTreeSet;

use crate::support::*;

fn render(values: &Value) -> Ran {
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

fn everything() -> Value {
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

#[test]
fn the_chart_passes_lint_and_renders_the_same_each_time() {
    run(
        tool("helm").args(["lint", "--strict", "charts/volumeguard"]),
        "",
    )
    .ok();
    let rendered = render(&everything()).ok().out;
    assert_eq!(render(&everything()).out, rendered);
    assert!(!rendered.contains("caBundle"));
}

#[test]
fn a_bad_value_is_named() {
    render(&json!({"replicaCont": 3})).fails_with("replicaCont");
    render(&json!({"certificates": {"mode": "magic"}})).fails_with("mode");
    render(&json!({"webhook": {"validate": false}, "policy": {"spec": {"denyErrors": true}}}))
        .fails_with("denyErrors needs");
}

fn rendered(kind: &str) -> Value {
    let objects = documents(&render(&everything()).ok().out);
    objects
        .into_iter()
        .find(|object| object["kind"] == kind)
        .unwrap()
}

#[test]
fn prometheus_accepts_every_alert() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, format!("{:#}", rendered("PrometheusRule")["spec"])).unwrap();
    let said = run(
        tool("promtool").args(["check", "rules"]).arg(rules.path()),
        "",
    )
    .ok()
    .out;
    let source =
        std::fs::read_to_string(root().join("charts/volumeguard/files/alerts.yaml")).unwrap();
    let alerts = source.matches("- alert:").count();
    assert!(
        alerts > 0 && said.contains(&format!(" {alerts} rules found")),
        "{said}"
    );
}

fn passes_promtool(test: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let (rules, tests) = (
        rendered("PrometheusRule")["spec"].clone(),
        json!({"rule_files": ["rules.json"], "tests": [test]}),
    );
    for (name, content) in [("rules.json", rules), ("test.json", tests)] {
        std::fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    run(
        tool("promtool")
            .current_dir(folder.path())
            .args(["test", "rules", "test.json"]),
        "",
    )
    .ok();
}

#[test]
fn one_clusters_health_hides_no_others_alert() {
    let series = [
        (r#"leader{cluster="well"}"#, "1x60"),
        (r#"leader{cluster="gone"}"#, "1x5"),
        (
            r#"condition{cluster="well",type="NodeGroupsComplete"}"#,
            "1x60",
        ),
        (
            r#"condition{cluster="ill",type="NodeGroupsComplete"}"#,
            "0x60",
        ),
        (
            r#"condition{cluster="well",type="WebhookReachable"}"#,
            "1x60",
        ),
        (
            r#"condition{cluster="ill",type="WebhookReachable"}"#,
            "0x60",
        ),
        (
            r#"namespace_violations{cluster="ill",namespace="shop",severity="error"}"#,
            "1x60",
        ),
        (
            r#"violations{cluster="ill",rule="PodStuck",severity="error"}"#,
            "1x60",
        ),
    ];
    let firing = [
        r#"{alertname="VolumeguardNoLeader",cluster="gone"}"#,
        r#"{alertname="VolumeguardNodeGroupsIncomplete",cluster="ill"}"#,
        r#"{alertname="VolumeguardWebhookUnreachable",cluster="ill"}"#,
        r#"{alertname="VolumeguardErrors",cluster="ill"}"#,
        r#"{alertname="VolumeguardNamespaceErrors",cluster="ill",namespace="shop"}"#,
    ];
    let input = |(name, values)| json!({"series": format!("volumeguard_{name}"), "values": values});
    let test = json!({
        "interval": "1m",
        "input_series": series.map(input),
        "promql_expr_test": [{
            "expr": r#"count by (alertname, cluster, namespace) (ALERTS{alertstate="firing"})"#,
            "eval_time": "50m",
            "exp_samples": firing.map(|labels| json!({"labels": labels, "value": 1})),
        }],
    });
    passes_promtool(&test);
}

#[test]
fn each_panel_has_a_valid_query_that_keeps_clusters_apart() {
    let dashboard = &rendered("ConfigMap")["data"]["volumeguard.json"];
    let dashboard: Value = serde_json::from_str(text(dashboard)).unwrap();
    let queries: Vec<&str> = items(&dashboard["panels"])
        .iter()
        .map(|panel| text(&panel["targets"][0]["expr"]))
        .collect();
    assert!(!queries.is_empty());
    for query in &queries {
        assert!(
            query.contains("by (cluster") && query.contains("cluster=~\"$cluster\""),
            "{query}"
        );
    }
    let rule =
        |query: &&str| json!({"record": "panel", "expr": query.replace("$__rate_interval", "5m")});
    let (file, rules) = (
        tempfile::NamedTempFile::new().unwrap(),
        queries.iter().map(rule).collect::<Value>(),
    );
    std::fs::write(
        &file,
        json!({"groups": [{"name": "panels", "rules": rules}]}).to_string(),
    )
    .unwrap();
    run(
        tool("promtool").args(["check", "rules"]).arg(file.path()),
        "",
    )
    .ok();
}

#[test]
fn the_api_server_accepts_the_chart_in_every_mode() {
    let cluster = Cluster::with_chart(&["add-ons"], &json!({}));
    cluster
        .sh(
            "kubectl label namespace volumeguard pod-security.kubernetes.io/warn=restricted",
            "",
        )
        .ok();
    let issuer = json!({
        "certificates": {
            "mode": "cert-manager",
            "certManager": {"issuerRef": {"name": "corp", "kind": "ClusterIssuer"}},
        },
    });
    let bare = json!({
        "certificates": {"mode": "secret", "secretName": "own"},
        "webhook": {"validate": false},
        "policy": {"create": false},
        "taintGuard": {"keep": false},
        "podDisruptionBudget": {"enabled": false},
        "serviceAccount": {"create": false},
        "topologySpreadConstraints": [],
        "tolerations": [],
        "priorityClassName": "",
        "affinity": {"nodeAffinity": {}},
    });
    for (values, is_restricted) in [
        (json!({}), true),
        (everything(), true),
        (issuer, true),
        (bare, true),
        (
            json!({"hostNetwork": true, "webhook": {"port": 10260}}),
            false,
        ),
    ] {
        let line = "kubectl apply --server-side --force-conflicts --field-manager helm \
                    --dry-run=server --validate=strict -f -";
        let said = cluster.sh(line, &render(&values).ok().out).ok().err;
        assert_eq!(!said.contains("PodSecurity"), is_restricted, "{said}");
    }
}

#[test]
fn the_operator_runs_with_the_deployments_own_arguments_and_environment() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let ip = cluster.service_ip();
    cluster.chart("upgrade", &json!({"bindAddress": ip})).ok();
    let container = cluster.get(&in_release("apps/v1", "Deployment", "volumeguard"))["spec"]
        ["template"]["spec"]["containers"][0]
        .clone();
    let mut command = cluster.tool(BINARY);
    command
        .args(items(&container["args"]).iter().map(text))
        .env("KUBECONFIG", cluster.kubeconfig_of("volumeguard"));
    command.envs(items(&container["env"]).iter().map(|variable| {
        (
            text(&variable["name"]),
            variable["value"].as_str().unwrap_or("the-pod"),
        )
    }));
    let operator = cluster.spawn_operator(&ip, &mut command);
    cluster.condition("WebhookReachable", "True", "");
    for probe in ["readinessProbe", "livenessProbe"] {
        becomes(&200, || {
            http(
                &operator.metrics,
                &format!("GET {}", text(&container[probe]["httpGet"]["path"])),
                &[],
                "",
            )
            .unwrap()
            .0
        });
    }
    let first_line: Value =
        serde_json::from_str(operator.process.log().lines().next().unwrap()).unwrap();
    assert!(text(&first_line["identity"]).starts_with("the-pod_"));
    every_metric_that_the_chart_uses_exists(&operator);
}

fn ca_bundle(cluster: &Cluster) -> Value {
    cluster.get(&webhook_configuration("Mutating"))["webhooks"][0]["clientConfig"]["caBundle"]
        .clone()
}

#[test]
fn an_upgrade_and_a_rollback_keep_the_ca_bundle() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let operator = cluster.operator();
    let trusted = ca_bundle(&cluster);
    operator.process.signal("STOP");
    let notes = cluster
        .chart(
            "upgrade",
            &json!({"webhook": {"timeoutSeconds": 2}, "policy": {"spec": {"mode": "Warn"}}}),
        )
        .ok()
        .out;
    assert_eq!(cluster.get(&policy(json!({})))["spec"]["mode"], "Warn");
    cluster
        .sh("helm rollback volumeguard -n volumeguard", "")
        .ok();
    assert_eq!(
        (
            ca_bundle(&cluster),
            &cluster.get(&policy(json!({})))["spec"]["mode"]
        ),
        (trusted, &json!("Enforce"))
    );
    operator.process.signal("CONT");
    for command in notes.lines().filter(|line| line.starts_with("  kubectl")) {
        cluster.sh(command, "").ok();
    }
}

#[test]
fn an_uninstall_leaves_the_guard_and_a_secret_that_is_used_again() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.operator().stop();
    let trusted = ca_bundle(&cluster);
    cluster
        .sh("helm uninstall volumeguard -n volumeguard", "")
        .ok();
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
    assert_eq!(ca_bundle(&cluster), trusted);
}

fn every_metric_that_the_chart_uses_exists(operator: &Operator) {
    let used = ["alerts.yaml", "dashboard.json"]
        .map(|file| {
            std::fs::read_to_string(root().join("charts/volumeguard/files").join(file)).unwrap()
        })
        .concat();
    let page = http(&operator.metrics, "GET /metrics", &[], "").unwrap().1;
    let samples: BTreeSet<_> = page
        .lines()
        .filter_map(|line| line.split(['{', ' ']).next())
        .collect();
    for name in used
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("volumeguard_"))
    {
        assert!(samples.contains(name), "no metric {name}");
    }
}
