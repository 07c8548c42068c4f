//! What the reconciler and `audit` report, and where.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

/// The lines of a case's header that its violations do not bear out.
fn unmet(case: &str, violations: &Value) -> Vec<String> {
    let has = |words: &[&str]| {
        items(violations).iter().any(|violation| {
            let own = [
                text(&violation["rule"]),
                text(&violation["object"]["name"]),
                &text(&violation["severity"]).to_lowercase(),
            ];
            if words == ["any", "warning"] { own[2] != "info" } else { own.starts_with(words) }
        })
    };
    let is_unmet = |line: &&str| match line.split(' ').collect::<Vec<_>>().as_slice() {
        ["#", "expect:", words @ ..] => !has(words),
        ["#", "reject:", words @ ..] => has(words),
        _ => false,
    };
    case.lines().filter(is_unmet).map(str::to_owned).collect()
}

/// Does what a remedy says: its command if it ends in one, and any step that it gives in words.
fn carry_out(cluster: &Cluster, violation: &Value) {
    let remedy = text(&violation["remedy"]);
    let add_group = |group: Value| {
        let mut groups = items(&cluster.get(&policy(json!({})))["spec"]["nodeGroups"]["static"]).to_vec();
        groups.retain(|other| other["name"] != group["name"]);
        cluster.change_policy(&static_groups([groups, vec![group]].concat().into()));
    };
    let says = |words: &str| assert!(remedy.contains(words), "{remedy}");
    match (text(&violation["rule"]), text(&violation["object"]["name"])) {
        ("VolumeStranded", "pv-workspace") => {
            says("node group in us-east-1a with the labels and taints of gpu-b");
            add_group(json!({"name": "gpu-a", "zones": [A], "labels": {"accelerator": "gpu"}}));
        }
        ("VolumeStranded" | "MultiZoneNodeGroup", _) => {
            says("us-east-1b");
            add_group(json!({"name": "b", "zones": [B]}));
        }
        ("ScaleFromZeroLabelMissing", name) => {
            says(&format!("add {EBS_ZONE}={B} to its labels"));
            add_group(json!({"name": name, "zones": [B], "labels": {EBS_ZONE: B}}));
        }
        ("LocalVolumeCannotScale", _) => {
            let free = json!({"claimRef": null, "csi": null, "storageClassName": "local", "local": {"path": "/disk"}});
            cluster.put(&volume("disk", A).with(spec(free)).with(json!({"status": null})));
        }
        ("PodBlockedByAttachLimit", _) => {
            says("raise the size of group workers to 2");
            cluster.put_all(&[node("n2", A).with(in_group("workers")), csi_node("n2", 25)]);
        }
        ("InTreeVolume", _) => {
            let container = json!({"name": "cluster-autoscaler", "image": "cluster-autoscaler:v1.34.0"});
            cluster.patch(
                &autoscaler("").with(json!({"metadata": {"namespace": "kube-system"}})),
                &template(json!({"containers": [container]})),
            );
        }
        _ => {
            let start =
                ["kubectl ", "volumeguard migrate"].iter().filter_map(|program| remedy.find(program)).min();
            cluster.sh(&remedy[start.unwrap()..], "y\n").ok();
        }
    }
}

#[test]
fn every_case_gets_its_verdict_and_clears_with_its_remedy() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    let _operator = cluster.operator();
    let files: BTreeSet<_> =
        root().join("tests/cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 11);
    for file in files {
        let case = std::fs::read_to_string(&file).unwrap();
        let from_file = run(tool(BINARY).args(["audit", "-o", "json", "-f"]).arg(&file), "").json();
        assert_eq!(unmet(&case, &from_file["violations"]), [""; 0], "{}", file.display());
        check_in_cluster(&cluster, &file, &case, &from_file["violations"]);
    }
}

fn check_in_cluster(cluster: &Cluster, file: &Path, case: &str, from_file: &Value) {
    let (policies, objects): (Vec<_>, Vec<_>) =
        documents(case).into_iter().partition(|object| object["kind"] == "VolumePolicy");
    let groups = policies.first().map_or(json!([]), |policy| policy["spec"]["nodeGroups"]["static"].clone());
    // In Warn mode the objects are stored as they are. The API server makes them new, so they get no grace.
    cluster.change_policy(&static_groups(groups).with(json!({"mode": "Warn", "gracePeriod": "0s"})));
    cluster.put_all(&objects);
    let without_place = |violation: &Value| violation.clone().with(json!({"file": null, "line": null}));
    let expected: Value = items(from_file).iter().map(without_place).collect();
    let outline =
        |all: &Value| items(all).iter().map(|v| v.clone().with(json!({"remedy": null}))).collect::<Value>();
    becomes(&outline(&expected), || outline(&cluster.status()["violations"]));

    let in_warn_mode = cluster.violations("StartupTaintMissing");
    cluster.change_policy(&json!({"mode": "Enforce"}));
    for line in case.lines().filter_map(|line| line.strip_prefix("# expect: ")) {
        let is_it = |v: &&Value| {
            line == format!(
                "{} {} {}",
                text(&v["rule"]),
                text(&v["object"]["name"]),
                text(&v["severity"]).to_lowercase()
            )
        };
        let find = || items(&cluster.status()["violations"]).iter().find(is_it).cloned();
        if line.starts_with("StartupTaintMissing") {
            // Its remedy is to set the mode to Enforce.
            assert!(
                in_warn_mode
                    .iter()
                    .any(|violation| text(&violation["remedy"]).starts_with("Set spec.mode to Enforce"))
            );
            assert_eq!(find(), None);
            continue;
        }
        carry_out(cluster, &find().unwrap_or_else(|| panic!("{}: no {line}", file.display())));
        becomes(&None, find);
    }
    for object in objects.iter().chain(&[node("n2", A), csi_node("n2", 0), volume("disk", A)]) {
        _ = cluster.request("DELETE", &Cluster::url(object), &Value::Null);
    }
}

#[test]
fn a_violation_is_announced_once_where_people_look() {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s", "rules": {"Typo": {}}}));
    let operator = cluster.operator();
    cluster.condition("Ready", "False", "no known rule: Typo");
    let tied =
        new_claim("tied", "gp3").with(annotations(json!({"volume.kubernetes.io/selected-node": "gone"})));
    let stuck = node("n1", A).with(spec(json!({"taints": [ebs_taint()]})));
    let classless = new_claim("classless", "").with(spec(json!({"storageClassName": null})));
    let beta = class("beta").with(topology(BETA_ZONE, &[A]));
    cluster.put_all(&[
        driver(),
        stuck,
        csi_node("n1", 25),
        class("gp3"),
        beta,
        tied.clone(),
        classless,
        attachment("c", "gone"),
    ]);
    let rules = [
        "NoDefaultClass",
        "SelectedNodeGone",
        "StartupTaintStuck",
        "TopologyKeyUnsupported",
        "StaleAttachment",
    ];
    let reported = || {
        items(&cluster.status()["violations"])
            .iter()
            .map(|violation| text(&violation["rule"]).to_owned())
            .collect::<Vec<_>>()
    };
    becomes(&rules, reported);
    cluster.condition("Compliant", "False", "4 errors and 1 warning");
    assert!(operator.metric("violations{rule=\"SelectedNodeGone\",severity=\"error\"}") > 0.0);

    let events =
        || cluster.list("v1", "Event").iter().filter(|event| event["reason"] == "SelectedNodeGone").count();
    becomes(&1, events);
    assert!(cluster.sh("kubectl describe pvc tied", "").out.contains("tied to node gone"));
    cluster.install_crds(
        &std::env::var_os("OPENREPORTS_CRD").map_or(root().join("tests/crds/openreports.yaml"), Into::into),
    );
    let report = || cluster.get(&object("openreports.io/v1alpha1", "ClusterReport", "volumeguard"));
    becomes(&json!({"pass": 0, "fail": 4, "warn": 1, "error": 0, "skip": 0}), || report()["summary"].clone());
    assert_eq!(
        report()["results"][1]["resources"][0],
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "default", "name": "tied"})
    );
    operator.stop();
    cluster.operator().settle();
    assert_eq!(events(), 1);

    for violation in items(&cluster.status()["violations"]) {
        carry_out(&cluster, violation);
    }
    let operator = cluster.operator();
    cluster.condition("Compliant", "True", "");
    becomes(&json!([]), || report()["results"].clone());
    operator.settle();
    cluster.put(&tied);
    becomes(&2, events);
}

#[test]
fn what_cannot_be_read_is_never_reported_as_clean() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    cluster.put_all(
        &manifests("tests/cases/healthy.yaml")
            .into_iter()
            .filter(|object| object["kind"] == "Node")
            .collect::<Vec<_>>(),
    );
    // Read access to the built-in kinds is enough: a CRD that is absent needs no right.
    let rule = |group: &str| json!({"apiGroups": [group], "resources": ["*"], "verbs": ["list"]});
    let rbac = |kind: &str| object("rbac.authorization.k8s.io/v1", kind, "reader");
    cluster.put_all(&[
        in_release("v1", "ServiceAccount", "reader"),
        rbac("ClusterRole")
            .with(json!({"rules": (["", "apps", "storage.k8s.io", "volumeguard.dev"].map(rule))})),
        rbac("ClusterRoleBinding").with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "volumeguard", "name": "reader"}],
        })),
    ]);
    let audit = |account: &str| {
        cluster.sh(
            &format!(
                "volumeguard audit -o json --fail-on never --kubeconfig {}",
                cluster.kubeconfig_of(account).display()
            ),
            "",
        )
    };
    becomes(&0, || audit("reader").code);

    let role = cluster.revoke("persistentvolumes", "list");
    becomes(&2, || audit("volumeguard").code);
    let refused =
        audit("volumeguard").fails_with("cannot read persistentvolumes: persistentvolumes is forbidden");
    assert!(items(&refused.json()["skipped"]).iter().any(|skipped| skipped["rule"] == "VolumeStranded"));
    let _operator = cluster.operator();
    until("a status", || cluster.status().is_object());
    assert_eq!(cluster.status()["conditions"][1]["status"], "Unknown");
    cluster.condition("Compliant", "Unknown", "persistentvolumes is forbidden");
    cluster.patch(&role, &role);
    cluster.condition("Compliant", "True", "");

    cluster.sh("volumeguard audit --context nowhere", "").fails_with("nowhere");
}

#[test]
fn five_thousand_violations_fit_the_status_and_hide_no_rule() {
    let cluster = Cluster::with_chart(&[], &json!({"gracePeriod": "0s"}));
    cluster.put_all(&[
        driver(),
        node("n1", A),
        in_tree("gp2", json!({})),
        in_tree_volume("old", A),
        attachment("c", "gone"),
    ]);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let cluster = &cluster;
            scope.spawn(move || {
                for index in 0..1250 {
                    let claim = new_claim(&format!("c-{thread}-{index}"), "")
                        .with(spec(json!({"storageClassName": null})));
                    cluster.request("POST", &Cluster::collection(&claim), &claim).unwrap();
                }
            });
        }
    });
    let _operator = cluster.operator();
    becomes(&json!({"errors": 5000, "warnings": 1, "infos": 2}), || cluster.status()["summary"].clone());
    let status = cluster.status();
    let violations = items(&status["violations"]);
    assert_eq!(violations.len(), 200);
    let last: Vec<_> = violations[196..].iter().map(|violation| text(&violation["rule"])).collect();
    assert_eq!(last, ["NoDefaultClass", "StaleAttachment", "InTreeStorageClass", "InTreeVolume"]);

    // A message that would be longer than its cap.
    let parameters: serde_json::Map<_, _> =
        (0..100).map(|index| (format!("unknown{index}"), json!("x"))).collect();
    cluster.put(&class("wordy").with(json!({"parameters": parameters})));
    becomes(&Some(1024), || {
        items(&cluster.status()["violations"]).iter().map(|violation| text(&violation["message"]).len()).max()
    });
}
