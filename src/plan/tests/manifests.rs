//! Each changed manifest is judged, is harmless for a reason, or is named.

use super::*;

fn release(name: &str, values: &Value) -> Value {
    namespaced("helm.toolkit.fluxcd.io/v2", "HelmRelease", name)
        .with(spec(json!({"interval": "1h", "values": values})))
}

/// Each StatefulSet is of the release of its name, and the driver is of `storage`.
fn released() -> Vec<Value> {
    let of = |name: &str| annotations(json!({"meta.helm.sh/release-name": name}));
    with(&[
        dedicated_set("db").with(of("db")),
        dedicated_set("kafka").with(of("kafka")),
        driver().with(of("storage")),
    ])
}

#[test]
fn what_is_only_in_the_base_is_deleted_unless_a_tool_is_told_to_keep_it() {
    let pool = dedicated_pool("db", &[A]);
    between(std::slice::from_ref(&pool), &[])
        .on(&with(&[]))
        .strands(&[DB_0], "it is deleted");
    let kept = pool.with(annotations(
        json!({"argocd.argoproj.io/sync-options": "Prune=false"}),
    ));
    between(&[kept], &[]).on(&with(&[])).is_harmless();
    between(&[dedicated_pool("never-applied", &[A])], &[])
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn what_is_equal_in_the_base_is_no_part_of_the_change() {
    let all = [release("db", &json!({"a": 1})), dedicated_pool("db", &[B])];
    between(&all, &all).on(&released()).is_harmless();
    let slower = all[0].clone().with(spec(json!({"interval": "2h"})));
    between(&all[..1], &[slower]).on(&released()).is_harmless();
}

#[test]
fn a_release_matters_only_if_it_may_own_a_volume_a_pool_or_the_driver() {
    let changed = |name: &str| {
        between(
            &[release(name, &json!({"a": 1}))],
            &[release(name, &json!({"a": 2}))],
        )
        .on(&released())
    };
    changed("db").cannot_know(&[
        "HelmRelease default/db may change",
        "us-east-1a, for default/data-db-0.",
    ]);
    changed("storage").cannot_know(&["ebs-csi-node", KAFKA_1]);
    changed("website").is_harmless();
    between(&[release("db", &json!({}))], &[])
        .on(&released())
        .cannot_know(&["is deleted", DB_0]);
}

#[test]
fn a_release_without_a_namespace_owns_only_what_is_marked_or_named_after_it() {
    let changed = |name: &str| {
        let own = |size: u32| {
            release(name, &json!({"broker": "kafka", "size": size}))
                .with(json!({"metadata": {"namespace": null}}))
        };
        between(&[own(1)], &[own(2)]).on(&with(&[]))
    };
    changed("kafka").cannot_know(&["may own StatefulSet default/kafka."]);
    changed("website").is_harmless();
}

#[test]
fn a_release_changes_with_the_values_that_it_refers_to() {
    let own = release("db", &json!({})).with(spec(
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}),
    ));
    let changed = |name: &str| {
        let with_values = |text: &str| {
            [
                own.clone(),
                namespaced("v1", "ConfigMap", name).with(json!({"data": {"values.yaml": text}})),
            ]
        };
        between(&with_values("a: 1"), &with_values("a: 2")).on(&released())
    };
    changed("values").cannot_know(&["ConfigMap values changes", DB_0]);
    changed("dashboards").is_harmless();
}

#[test]
fn an_application_owns_what_has_its_tracking_id() {
    let tracked = dedicated_set("db").with(annotations(
        json!({"argocd.argoproj.io/tracking-id": "db:apps/StatefulSet:default/db"}),
    ));
    let changed = |name: &str, namespace: &str| {
        let application = |revision: &str| {
            namespaced("argoproj.io/v1alpha1", "Application", name).with(spec(json!({
                "source": {"targetRevision": revision},
                "destination": {"namespace": namespace},
            })))
        };
        between(&[application("1")], &[application("2")]).on(&with(std::slice::from_ref(&tracked)))
    };
    changed("db", "default").cannot_know(&["Application default/db", DB_0]);
    changed("shop", "shop").is_harmless();
}

#[test]
fn a_kind_that_bears_on_pods_that_it_does_not_own_is_named() {
    let quota = |namespace: &str| {
        namespaced("v1", "LimitRange", "most").with(json!({"metadata": {"namespace": namespace}}))
    };
    applying(&[quota("default")])
        .on(&with(&[]))
        .cannot_know(&["LimitRange default/most", DB_0]);
    applying(&[quota("shop"), namespaced("v1", "Service", "db")])
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn a_file_that_is_passed_over_is_named_if_it_changes() {
    let pool = pool("general").to_string();
    let tree = |template: &'static str| {
        [
            ("pool.json", pool.as_str()),
            ("chart/Chart.yaml", "apiVersion: v2\nname: pools\n"),
            ("chart/templates/pool.yaml", template),
        ]
    };
    let (old, new) = (tree("kind: {{ .Values.a }}"), tree("kind: {{ .Values.b }}"));
    between_trees(&old, &new)
        .on(&with(&[]))
        .cannot_know(&["Helm's templates", "chart", DB_0]);
    between_trees(&old, &old[..1])
        .on(&with(&[]))
        .cannot_know(&["Helm's templates"]);
    between_trees(&old, &old).on(&with(&[])).is_harmless();
}

#[test]
fn what_a_kustomization_patches_is_not_taken_as_it_stands() {
    let pool = dedicated_pool("db", &[A]).to_string();
    let tree = |text: &'static str| [("pool.json", pool.as_str()), ("kustomization.yaml", text)];
    let patched = "resources: [pool.json]\npatches: [{target: {kind: NodePool}, patch: '[]'}]\n";
    between_trees(&tree("resources: [pool.json]\n"), &tree(patched))
        .on(&with(&[]))
        .cannot_know(&["NodePool db", DB_0]);
    between_trees(&tree(patched), &tree(patched))
        .on(&with(&[]))
        .is_harmless();
}

#[test]
fn a_changed_patch_file_puts_its_target_in_doubt_and_nothing_else() {
    let (pool, set) = (
        dedicated_pool("db", &[A]).to_string(),
        dedicated_set("kafka").to_string(),
    );
    let changed = |target: &str| {
        let build = format!(
            "resources: [pool.json, set.json]\npatches: [{{path: p.yaml, target: \
     {target}}}]"
        );
        let tree = |patch: &'static str| {
            [
                ("pool.json", &*pool),
                ("set.json", &*set),
                ("kustomization.yaml", &*build),
                ("p.yaml", patch),
            ]
        };
        between_trees(
            &tree("- {op: remove, path: /a}"),
            &tree("- {op: remove, path: /b}"),
        )
        .on(&with(&[]))
    };
    changed("{kind: NodePool}").cannot_know(&["NodePool db", "for default/data-db-0."]);
    changed("{kind: Service, name: db}").is_harmless();
}

#[test]
fn a_generated_config_map_matters_only_to_what_takes_values_from_it() {
    let own = release("db", &json!({})).with(spec(
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}),
    ));
    let all = format!("{own}\n{}", dedicated_set("kafka"));
    let changed = |name: &str| {
        let [old, new] = [1, 2].map(|value| {
            format!(
                "resources: [all.json]\nconfigMapGenerator: [{{name: {name}, literals: \
     [a={value}]}}]"
            )
        });
        let tree = |build| [("all.json", &*all), ("kustomization.yaml", build)];
        between_trees(&tree(&*old), &tree(&*new)).on(&released())
    };
    changed("values").cannot_know(&["Its values in values may change", "for default/data-db-0."]);
    changed("settings").is_harmless();
}

#[test]
fn an_application_changes_with_its_files_of_values() {
    let source = json!({"chart": "db", "helm": {"valueFiles": ["$values/db/prod.yaml"]}});
    let application = namespaced("argoproj.io/v1alpha1", "Application", "db")
        .with(spec(json!({"sources": [source]})))
        .to_string();
    let changed = |file: &str| {
        let tree = |values: &'static str| [("app.json", &*application), (file, values)];
        between_trees(&tree("size: 1"), &tree("size: 2")).on(&released())
    };
    changed("db/prod.yaml").cannot_know(&["Its values in db/prod.yaml may change", DB_0]);
    changed("web/prod.yaml").is_harmless();
}

#[test]
fn a_file_is_held_against_its_own_twin_unless_it_has_moved() {
    let pool = pool("general").to_string();
    let tree = |files: &[(&'static str, &'static str)]| [&[("pool.json", &*pool)], files].concat();
    let changed = |old: &[_], new: &[_]| between_trees(&tree(old), &tree(new)).on(&with(&[]));
    let (dev, prod, moved) = ("dev/values.yaml", "prod/values.yaml", "live/values.yaml");
    let both = [(dev, "a: 1"), (prod, "a: 2")];
    changed(&both, &[(dev, "a: 2"), (prod, "a: 1")]).cannot_know(&["prod"]);
    changed(&[(dev, "a: 1"), (prod, "a: 1")], &both[..1]).cannot_know(&["prod"]);
    changed(&both, &[(dev, "a: 1"), (moved, "a: 2")]).is_harmless();
}
