//! Each file under `tests/cases` gets the verdict that its header gives.

use std::path::{Path, PathBuf};

use crate::support::*;

fn prose(violation: &Value) -> String {
    let parts = [
        &violation["object"]["name"],
        &violation["message"],
        &violation["remedy"],
    ];
    parts.map(text).join(" ").to_lowercase()
}

/// The lines of a case's header that its violations do not bear out.
pub fn unmet(case: &str, violations: &Value) -> Vec<String> {
    let serious = || {
        items(violations)
            .iter()
            .filter(|violation| violation["severity"] != "Info")
    };
    let has = |words: &[&str]| {
        items(violations).iter().any(|violation| {
            let own = [
                text(&violation["rule"]),
                text(&violation["object"]["name"]),
                &text(&violation["severity"]).to_lowercase(),
            ];
            words
                .iter()
                .zip(own)
                .all(|(word, own)| *word == "*" || *word == own)
        })
    };
    let says = |violation: &Value, words: &str| prose(violation).contains(&words.to_lowercase());
    let is_unmet = |line: &&str| match line.split(' ').collect::<Vec<_>>().as_slice() {
        ["#", "expect:", words @ ..] => !has(words),
        ["#", "reject:", "any", "warning"] => serious().count() > 0,
        ["#", "reject:", words @ ..] => has(words),
        ["#", "finding:", words @ ..] => {
            !serious().any(|violation| words.iter().all(|word| says(violation, word)))
        }
        ["#", "never:", words @ ..] => items(violations)
            .iter()
            .any(|violation| says(violation, &words.join(" "))),
        _ => false,
    };
    case.lines().filter(is_unmet).map(str::to_owned).collect()
}

/// The `waiting:` lines that `explain` does not bear out, each with its answer.
fn unmet_outlooks(case: &str, file: &Path) -> Vec<String> {
    let check = |line: &str| {
        let (pod, expected) = line.strip_prefix("# waiting: ")?.split_once(' ').unwrap();
        let (namespace, name) = pod.split_once('/').unwrap_or(("default", pod));
        let ran = run(
            tool(BINARY)
                .args(["explain", name, "-n", namespace, "-o", "json", "-f"])
                .arg(file),
            "",
        );
        let waiting = ran.ok().json()["waiting"].clone();
        let is_met = match expected.strip_prefix("not ") {
            Some(wrong) => waiting["helps"] != wrong,
            None => waiting["helps"] == expected,
        };
        (!is_met).then(|| format!("{line}, but {waiting}"))
    };
    case.lines().filter_map(check).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[test]
fn every_case_gets_its_verdict_from_its_file() {
    let files = files_under(&root().join("tests/cases"));
    assert!(!files.is_empty());
    let mut faults = Vec::new();
    for file in files {
        let case = std::fs::read_to_string(&file).unwrap();
        let report = run(
            tool(BINARY).args(["audit", "-o", "json", "-f"]).arg(&file),
            "",
        )
        .json();
        let lines = unmet(&case, &report["violations"])
            .into_iter()
            .chain(unmet_outlooks(&case, &file));
        faults.extend(lines.map(|line| format!("{}: {line}", file.display())));
    }
    assert_eq!(faults, [""; 0]);
}

/// Returns the objects as they were sent.
fn store(cluster: &Cluster, objects: &[Value]) -> Vec<Value> {
    let namespaces = objects
        .iter()
        .filter_map(|object| object["metadata"]["namespace"].as_str());
    for namespace in namespaces {
        cluster.put(&object("v1", "Namespace", namespace));
    }
    let put = |object: &Value| {
        let is_terminating = object["metadata"]["deletionTimestamp"].is_string();
        let finalizers = is_terminating.then_some(["example.com/hold"]);
        let manifest = object
            .clone()
            .with(json!({"metadata": {"deletionTimestamp": null, "finalizers": finalizers}}));
        cluster.put(&manifest);
        if is_terminating {
            cluster.delete(&manifest);
        }
        manifest
    };
    objects.iter().map(put).collect()
}

#[test]
fn every_stuck_case_gets_its_verdict_from_the_status() {
    let cluster = Cluster::with_chart(&["karpenter-v1"], &json!({}));
    let _operator = cluster.operator();
    for file in files_under(&root().join("tests/cases/stuck")) {
        let case = std::fs::read_to_string(&file).unwrap();
        let (policies, objects): (Vec<_>, Vec<_>) = documents(&case)
            .into_iter()
            .partition(|object| object["kind"] == "VolumePolicy");
        let groups = policies.first().map_or(json!([]), |policy| {
            policy["spec"]["nodeGroups"]["static"].clone()
        });
        // In Warn mode the objects are stored as they are. They are new, so they get no grace.
        cluster.change_policy(
            &static_groups(groups).with(json!({"mode": "Warn", "gracePeriod": "0s"})),
        );
        let stored = store(&cluster, &objects);

        let outline = |all: &Value| -> Vec<Value> {
            items(all)
                .iter()
                .map(|violation| {
                    json!([
                        violation["rule"],
                        violation["object"],
                        violation["severity"]
                    ])
                })
                .collect()
        };
        let audited = cluster.sh("volumeguard audit -o json", "").json();
        wait(&file.display().to_string(), || {
            let violations = cluster.status()["violations"].clone();
            let is_met = outline(&violations) == outline(&audited["violations"])
                && unmet(&case, &violations).is_empty();
            is_met
                .then_some(())
                .ok_or((unmet(&case, &violations), violations))
        });
        for object in stored.iter().rev() {
            _ = cluster.try_patch(object, &json!({"metadata": {"finalizers": null}}));
            _ = cluster.request("DELETE", &Cluster::url(object), &Value::Null);
        }
    }
}
