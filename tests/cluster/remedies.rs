//! Each violation goes away when its remedy is followed.

use crate::support::*;

/// Runs a violation's own commands, as a person would paste them.
#[track_caller]
pub fn run_commands(cluster: &Cluster, violation: &Value) {
    let commands = items(&violation["commands"]);
    assert!(!commands.is_empty(), "{violation}");
    for command in commands {
        cluster.sh(text(command), "y\n").ok();
    }
}

/// Does what a remedy says. Some need a new node group or a new node, which no command of ours can
/// give.
fn carry_out(cluster: &Cluster, violation: &Value) {
    let remedy = text(&violation["remedy"]);
    let add_group = |group: Value| {
        let mut groups =
            items(&cluster.get(&policy(json!({})))["spec"]["nodeGroups"]["static"]).to_vec();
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
            let free = json!({
                "claimRef": null,
                "csi": null,
                "storageClassName": "local",
                "local": {"path": "/disk"},
            });
            cluster.put(
                &volume("disk", A)
                    .with(spec(free))
                    .with(json!({"status": null})),
            );
        }
        ("PodBlockedByAttachLimit", _) => {
            says("raise the size of group workers to 2");
            cluster.put_all(&[node("n2", A).with(in_group("workers")), csi_node("n2", 25)]);
        }
        ("InTreeVolume", _) => {
            let container =
                json!({"name": "cluster-autoscaler", "image": "cluster-autoscaler:v1.34.0"});
            cluster.patch(
                &autoscaler("").with(json!({"metadata": {"namespace": "kube-system"}})),
                &template(json!({"containers": [container]})),
            );
        }
        _ => run_commands(cluster, violation),
    }
}

#[test]
fn every_case_gets_its_verdict_and_clears_with_its_remedy() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    let _operator = cluster.operator();
    let mut cases = cases_under("tests/cases");
    cases.retain(|case| case.file.parent().unwrap().ends_with("cases"));
    assert!(!cases.is_empty());
    for case in cases {
        let from_file = case.audit();
        assert_eq!(case.unmet(&from_file), [""; 0], "{}", case.file.display());
        check_in_cluster(&cluster, &case, &from_file);
    }
}

fn check_in_cluster(cluster: &Cluster, case: &CaseFile, from_file: &Value) {
    let (policies, objects): (Vec<_>, Vec<_>) = documents(&case.text)
        .into_iter()
        .partition(|object| object["kind"] == "VolumePolicy");
    let groups = policies.first().map_or(json!([]), |policy| {
        policy["spec"]["nodeGroups"]["static"].clone()
    });
    // In Warn mode the objects are stored as they are. The API server makes them new, so they get
    // no grace.
    cluster
        .change_policy(&static_groups(groups).with(json!({"mode": "Warn", "gracePeriod": "0s"})));
    cluster.put_all(&objects);
    let without_place =
        |violation: &Value| violation.clone().with(json!({"file": null, "line": null}));
    let expected: Value = items(from_file).iter().map(without_place).collect();
    let outline = |all: &Value| {
        items(all)
            .iter()
            .map(|v| v.clone().with(json!({"remedy": null, "commands": null})))
            .collect::<Value>()
    };
    becomes(&outline(&expected), || {
        outline(&cluster.status()["violations"])
    });

    let in_warn_mode = cluster.violations("StartupTaintMissing");
    cluster.change_policy(&json!({"mode": "Enforce"}));
    let lines = case.text.lines();
    for line in lines.filter_map(|line| line.strip_prefix("# expect: ")) {
        let is_it = |v: &&Value| {
            line == format!(
                "{} {} {}",
                text(&v["rule"]),
                text(&v["object"]["name"]),
                text(&v["severity"]).to_lowercase()
            )
        };
        let find = || {
            items(&cluster.status()["violations"])
                .iter()
                .find(is_it)
                .cloned()
        };
        if line.starts_with("StartupTaintMissing") {
            // Its remedy is to set the mode to Enforce.
            assert!(in_warn_mode.iter().any(|violation| {
                text(&violation["remedy"]).starts_with("Set spec.mode to Enforce")
            }));
            assert_eq!(find(), None);
            continue;
        }
        carry_out(
            cluster,
            &find().unwrap_or_else(|| panic!("{}: no {line}", case.file.display())),
        );
        becomes(&None, find);
    }
    for object in objects
        .iter()
        .chain(&[node("n2", A), csi_node("n2", 0), volume("disk", A)])
    {
        _ = cluster.request("DELETE", &Cluster::url(object), &Value::Null);
    }
}

/// Stores the objects as they are beside a healthy node, and runs the commands of the rule's first
/// violation.
#[track_caller]
fn clears_by_its_commands(rule: &str, objects: &[Value]) {
    let groups = json!([{"name": "a", "zones": [A]}, {"name": "b", "zones": [B]}]);
    let policy = static_groups(groups).with(json!({"mode": "Warn", "gracePeriod": "0s"}));
    let cluster = Cluster::with_chart(&["karpenter-v1", "cluster-api"], &policy);
    cluster.put_all(
        &[
            &[driver(), node("n1", A), csi_node("n1", 25), class("gp3")],
            objects,
        ]
        .concat(),
    );
    let violations = |of_rule: bool| {
        let report = cluster
            .sh("volumeguard audit -o json --fail-on never", "")
            .ok()
            .json();
        let all = items(&report["violations"])
            .iter()
            .filter(|violation| (violation["rule"] == rule) == of_rule);
        all.cloned().collect::<Vec<_>>()
    };
    let errors = || {
        violations(false)
            .iter()
            .filter(|other| other["severity"] == "Error")
            .count()
    };
    let errors_before = errors();
    run_commands(&cluster, &violations(true)[0]);
    assert_eq!(violations(true), [Value::Null; 0]);
    assert!(
        errors() <= errors_before,
        "the remedy brought another error"
    );
}

#[test]
fn an_immediate_class_is_created_again_as_one_that_waits() {
    clears_by_its_commands("ImmediateBinding", &[class("c").with(immediate())]);
}

#[test]
fn a_class_gets_the_list_that_it_lacks() {
    clears_by_its_commands("TopologyMissing", &[]);
}

#[test]
fn a_zone_without_capacity_is_taken_off_a_list() {
    clears_by_its_commands(
        "TopologyWithoutCapacity",
        &[class("c").with(topology(ZONE, &[A, C]))],
    );
}

#[test]
fn an_unsupported_key_is_replaced() {
    clears_by_its_commands(
        "TopologyKeyUnsupported",
        &[class("c").with(topology(BETA_ZONE, &[A]))],
    );
}

#[test]
fn all_defaults_but_one_are_unmarked() {
    clears_by_its_commands(
        "SeveralDefaultClasses",
        &[class("a").with(is_default()), class("b").with(is_default())],
    );
}

#[test]
fn a_class_with_an_invalid_parameter_is_deleted() {
    clears_by_its_commands(
        "InvalidClassParameter",
        &[class("c").with(json!({"parameters": {"type": "gp9"}}))],
    );
}

#[test]
fn a_class_is_made_the_default() {
    clears_by_its_commands(
        "NoDefaultClass",
        &[new_claim("c", "").with(spec(json!({"storageClassName": null})))],
    );
}

#[test]
fn a_claim_is_untied_from_its_deleted_node() {
    let tied = json!({"volume.kubernetes.io/selected-node": "gone"});
    clears_by_its_commands(
        "SelectedNodeGone",
        &[new_claim("c", "gp3").with(annotations(tied))],
    );
}

#[test]
fn a_stuck_taint_is_removed() {
    clears_by_its_commands(
        "StartupTaintStuck",
        &[
            node("n2", A).with(spec(json!({"taints": [ebs_taint()]}))),
            csi_node("n2", 25),
        ],
    );
}

#[test]
fn a_stale_attachment_is_removed_despite_its_finalizer() {
    let held = json!({"metadata": {"finalizers": ["external-attacher/ebs-csi-aws-com"]}});
    clears_by_its_commands("StaleAttachment", &[attachment("c", "gone").with(held)]);
}

#[test]
fn a_class_is_widened_to_where_its_pod_fits() {
    clears_by_its_commands(
        "ClaimCannotProvision",
        &[
            class("c").with(topology(ZONE, &[A])),
            new_claim("c", "c"),
            pod("p", &["c"]).with(spec(json!({"nodeSelector": {ZONE: B}}))),
        ],
    );
}

#[test]
fn a_pool_without_a_driver_is_opted_out() {
    let windows = json!({"requirements": [requirement("kubernetes.io/os", "In", &["windows"])]});
    clears_by_its_commands(
        "DriverCannotRun",
        &[
            node_class("default", &[A]),
            pool("windows").with(template(windows)),
        ],
    );
}

#[test]
fn a_cluster_api_group_declares_its_zone() {
    clears_by_its_commands(
        "ScaleFromZeroLabelMissing",
        &[
            autoscaler("v1.34.0"),
            machine_deployment("md", Some(C)),
            volume("c", C),
            claim("c"),
        ],
    );
}
