use proptest::prelude::*;

use super::*;

fn policies() -> impl Strategy<Value = Vec<Value>> {
    (any::<[bool; 4]>(), any::<bool>()).prop_map(|([rewrite, list, wait, enforce], old_driver)| {
        let classes = json!({
            "rewriteProvisioner": rewrite,
            "allowedTopologies": list,
            "waitForFirstConsumer": wait,
        });
        let efs = json!({"key": "efs.csi.aws.com/agent-not-ready", "effect": "NoSchedule"});
        let mode = if enforce || wait { "Enforce" } else { "Warn" };
        let keys = if old_driver {
            json!([EBS_ZONE])
        } else {
            json!([EBS_ZONE, ZONE])
        };
        vec![
            policy(json!({
                "mode": mode,
                "storageClasses": classes,
                "nodePools": {"startupTaints": [efs, ebs_taint()]},
            })),
            csi_node("n1", 25).with(spec(json!({
                "drivers": [{"name": DRIVER, "topologyKeys": keys}],
            }))),
        ]
    })
}

fn zones(class: &Value) -> Option<crate::aws::Zones> {
    parse::<crate::snapshot::Class>(class.to_string().as_bytes())
        .unwrap()
        .zones()
}

/// What is left of an object without the fields that volumeguard may change.
fn unrelated(object: &Value) -> Value {
    let markers = json!({
        MIGRATED: null,
        MANAGED: null,
        INJECTED: null,
        "volumeguard.dev/binding-mode": null,
    });
    let class = json!({
        "provisioner": null,
        "parameters": null,
        "allowedTopologies": null,
        "volumeBindingMode": null,
    });
    object
        .clone()
        .with(class)
        .with(annotations(markers))
        .with(startup_taints(Value::Null))
        .with(spec(json!({"startupTaints": null})))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_second_mutation_is_empty_and_unrelated_fields_never_change(
        objects in policies(),
        object in manifests(),
    ) {
        let fleet = fleet(&objects);
        let stored = admit(&fleet, &object, None).0;
        prop_assert_eq!(&admit(&fleet, &stored, None).0, &stored, "reinvoked");
        prop_assert_eq!(&admit(&fleet, &stored, Some(&stored)).0, &stored, "updated");
        prop_assert_eq!(unrelated(&stored), unrelated(&object));
    }

    #[test]
    fn the_manifest_applies_again_whatever_has_become_of_the_policy(
        objects in policies(),
        object in manifests(),
    ) {
        let stored = admit(&fleet(&objects), &object, None).0;
        let without_cluster = Fleet::new(crate::snapshot::Infrastructure::default());
        let merged = stored.clone().with(object.clone());
        for written in [&object, &merged] {
            let (again, warnings) = admit(&without_cluster, written, Some(&stored));
            prop_assert_eq!((&again, warnings), (&stored, vec![]));
        }
    }

    #[test]
    fn an_authors_zones_never_change_and_parameters_survive(
        objects in policies(),
        class in classes(),
    ) {
        let stored = admit(&fleet(&objects), &class, None).0;
        if zones(&class).is_some() {
            prop_assert_eq!(zones(&stored), zones(&class));
            prop_assert!(stored["metadata"]["annotations"][MANAGED].is_null());
        }
        let is_rewritten = stored["provisioner"] != class["provisioner"];
        for (key, value) in class["parameters"].as_object().into_iter().flatten() {
            match key.to_lowercase().as_str() {
                "zone" | "zones" if is_rewritten => {
                    prop_assert!(stored["parameters"][key].is_null());
                }
                "fstype" if is_rewritten => {
                    prop_assert_eq!(&stored["parameters"]["csi.storage.k8s.io/fstype"], value);
                    prop_assert!(stored["parameters"][key].is_null());
                }
                _ => prop_assert_eq!(&stored["parameters"][key], value),
            }
        }
        prop_assert_eq!(&stored["parameters"]["type"], &class["parameters"]["type"]);
    }
}
