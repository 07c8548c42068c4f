//! The cases of stuck pods, stored in a real API server.

use crate::support::*;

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
    for case in cases_under("tests/cases/stuck") {
        let (policies, objects): (Vec<_>, Vec<_>) = documents(&case.text)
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
        wait(&case.file.display().to_string(), || {
            let violations = cluster.status()["violations"].clone();
            let is_met = outline(&violations) == outline(&audited["violations"])
                && case.unmet(&violations).is_empty();
            is_met
                .then_some(())
                .ok_or((case.unmet(&violations), violations))
        });
        for object in stored.iter().rev() {
            _ = cluster.try_patch(object, &json!({"metadata": {"finalizers": null}}));
            _ = cluster.request("DELETE", &Cluster::url(object), &Value::Null);
        }
    }
}
