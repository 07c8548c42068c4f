//! What ten times the change costs `plan`, and ten times the environments `audit`.

use std::path::Path;

use crate::commands::{Dump, tally};
use crate::generate::{self, Series};
use crate::samples::realistic_set;
use crate::support::*;
use crate::{alternate, compare, shapes, timed};

const ROUNDS: usize = 3;

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    changed_workloads(folder.path());
    environments(folder.path());
}

/// Every StatefulSet of the calm cluster gets a new template, so that all its pods are replaced.
fn changed_workloads(folder: &Path) {
    let dumps = [5000, 500].map(|nodes| {
        let mut scene = shapes::calm(nodes);
        // Each set is in the namespace of its pods.
        let set = realistic_set().with(json!({"metadata": {"namespace": "@TEAM@"}}));
        let sets = scene
            .series
            .iter_mut()
            .find(|own| own.sample["kind"] == "StatefulSet")
            .unwrap();
        *sets = Series::new(set, sets.indexes.clone(), nodes);
        scene.series = scene.series.into_iter().map(Series::lean).collect();
        (
            nodes,
            Dump::write(folder.join(format!("{nodes}.json")), scene),
        )
    });
    let path = folder.join("change.json");
    for (what, patch, strands) in [
        (
            "a toleration",
            json!({"tolerations": dedicated("x")}),
            false,
        ),
        (
            "a selector of no node",
            json!({"nodeSelector": {"tier": "none"}}),
            true,
        ),
    ] {
        let [many, few] = alternate(ROUNDS, &dumps, |(nodes, dump)| {
            write_sets(dump, &patch, &path);
            let [state, change] = [&dump.path, &path].map(|own| own.to_str().unwrap());
            let (ran, figures) = timed(&[
                "plan",
                "--fail-on=never",
                "-o=json",
                "--state",
                state,
                "-f",
                change,
            ]);
            let plan = ran.ok().json();
            let stranded = tally(&plan["introduced"]).remove(&("VolumeStranded", "Error"));
            assert_eq!(stranded, strands.then(|| generate::in_use(*nodes).len()));
            assert_eq!(
                plan["verdict"],
                if strands { "Unsafe" } else { "Safe" },
                "{}",
                plan["skipped"]
            );
            figures
        });
        compare(
            &format!("plan, {what} for 2,000 sets against 200"),
            many[0],
            few[0],
            "s",
        );
        println!("  peak {:.0} MiB", many[1]);
    }
}

fn write_sets(dump: &Dump, patch: &Value, path: &Path) {
    let sets = dump
        .scene
        .series
        .iter()
        .find(|own| own.sample["kind"] == "StatefulSet");
    let changed = |set: String| {
        serde_json::from_str::<Value>(&set)
            .unwrap()
            .with(template(patch.clone()))
            .to_string()
    };
    let manifests: Vec<String> = sets.unwrap().all().map(changed).collect();
    std::fs::write(path, manifests.join("\n")).unwrap();
}

/// Each has a class, a pool and a node class of the same names, and ten StatefulSets.
fn environments(folder: &Path) {
    let repositories = [1000, 100].map(|count| {
        let root = folder.join(format!("repository-{count}"));
        for number in 0..count {
            let own = root.join(format!("environment-{number}"));
            let zone = generate::ZONES[number % 3];
            let of_nodes = [
                node_class("default", &[zone]),
                pool("general").with(in_zones(&[zone])),
                in_tree("gp3", json!({})).with(topology(ZONE, &[zone])),
            ];
            let sets =
                (0..10).map(|set| stateful_set(&format!("app-{}-{set}", number * (set % 2))));
            std::fs::create_dir_all(&own).unwrap();
            for (name, objects) in [("nodes", of_nodes.to_vec()), ("apps", sets.collect())] {
                let list = json!({"kind": "List", "items": objects});
                std::fs::write(own.join(format!("{name}.json")), list.to_string()).unwrap();
            }
        }
        (count, root)
    });
    let [many, few] = alternate(ROUNDS, &repositories, |(count, root)| {
        let (ran, figures) = timed(&[
            "audit",
            "--fail-on=never",
            "-o=json",
            "-f",
            root.to_str().unwrap(),
        ]);
        let report = ran.ok().json();
        let in_tree = items(&report["violations"])
            .iter()
            .filter(|own| own["rule"] == "InTreeStorageClass");
        assert_eq!(in_tree.count(), *count);
        figures
    });
    compare(
        "audit, 1,000 environments against 100",
        many[0],
        few[0],
        "s",
    );
}
