//! Reviews and files that are far larger than real ones.

use std::time::Instant;

use crate::support::*;
use crate::{alternate, compare, peak_mib, timed};

fn with_taints(count: usize) -> Value {
    let keys = || (0..count).map(|index| format!("taint-{index}"));
    let taints: Value = keys()
        .map(|key| json!({"key": key, "effect": "NoSchedule"}))
        .collect();
    let marker: Vec<String> = keys().map(|key| format!("{key}:NoSchedule")).collect();
    let stored = pool("p")
        .with(startup_taints(taints))
        .with(annotations(json!({INJECTED: marker.join(",")})));
    review(&stored, Some(&stored))
}

fn with_zones(count: usize) -> Value {
    let zones: Vec<String> = (0..count).map(|index| format!("zone-{index}a")).collect();
    review(&in_tree("c", json!({"zones": zones.join(",")})), None)
}

/// An update whose upkeep holds the whole object against the stored one.
fn padded(padding: &Value) -> Value {
    let manifest = in_tree("c", json!({})).with(json!({"padding": padding}));
    let rewritten =
        json!({"provisioner": DRIVER, "metadata": {"annotations": {MIGRATED: IN_TREE}}});
    review(&manifest, Some(&manifest.clone().with(rewritten)))
}

pub fn reviews() {
    let cluster = crate::new_cluster(&json!({}));
    let operator = cluster.operator_with(|command| command.envs(crate::of_image()));
    let bundle = decode(&cluster.get(&tls_secret())["data"]["ca.crt"]);
    println!("| Review | Answer | ms on both routes | Peak MiB so far |");
    for (what, review, is_judged) in [
        ("An ordinary class", with_zones(3), true),
        ("2,400 taints", with_taints(2400), true),
        ("20,000 taints", with_taints(20_000), false),
        ("9,900 zones", with_zones(9900), true),
        ("50,000 zones", with_zones(50_000), false),
        (
            "7.4 MiB of numbers",
            padded(&json!(vec![0; 1_940_000])),
            false,
        ),
        (
            "7.4 MiB of text",
            padded(&json!("x".repeat(3_880_000))),
            true,
        ),
    ] {
        let review = review.to_string();
        let [[took]] = alternate(5, &[()], |()| {
            let mut tls = connect_tls(&operator.webhook, &bundle).unwrap();
            let started = Instant::now();
            for route in ["POST /mutate", "POST /validate"] {
                let (code, answer) = exchange(&mut tls, route, &[], &review).unwrap();
                let is_passed = answer.contains("neither changed nor checked");
                assert_eq!((code, is_passed), (200, !is_judged), "{answer:.500}");
            }
            [started.elapsed().as_secs_f64() * 1e3]
        });
        let answer = if is_judged {
            "Judged"
        } else {
            "Passed with a warning"
        };
        println!(
            "| {what} | {answer} | {took:.1} | {:.0} |",
            peak_mib(&operator.process)
        );
    }
}

pub fn files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.yaml");
    let (path, beside) = (
        path.to_str().unwrap(),
        format!("\n---\n{}\n", in_tree("c", json!({}))),
    );
    for (what, head, item, end) in [
        ("a list at the top", "", "- a\n", ""),
        ("a list under a key", "data:\n", "- a\n", ""),
        ("a list in brackets", "data: [", "a, ", "a]"),
    ] {
        let items = item.repeat((20 << 20) / item.len());
        std::fs::write(path, [head, &items, end, &beside].concat()).unwrap();
        let (ran, [seconds, peak]) = timed(&["audit", "--fail-on=never", "-f", path]);
        assert!(ran.ok().out.contains("InTreeStorageClass"));
        println!("audit of 20 MiB of YAML, {what}: {seconds:.1} s, {peak:.0} MiB");
    }
    let [many, few] = alternate(3, &[5000, 500], |&count| {
        let item = |index| {
            format!(
                "- apiVersion: storage.k8s.io/v1\n  kind: StorageClass\n  metadata:\n    name: \
                 c{index}\n  provisioner: {IN_TREE}\n  parameters:\n    fsType: ext4\n    zones: \
                 {A} # why\n"
            )
        };
        let items: String = (0..count).map(item).collect();
        std::fs::write(path, format!("apiVersion: v1\nkind: List\nitems:\n{items}")).unwrap();
        let (ran, figures) = timed(&["fix", "--write", "-f", path]);
        ran.ok();
        assert_eq!(
            std::fs::read_to_string(path)
                .unwrap()
                .matches(&format!("provisioner: {DRIVER}"))
                .count(),
            count
        );
        figures
    });
    compare(
        "fix of a List of 5,000 classes, against 500",
        many[0],
        few[0],
        "s",
    );
}
