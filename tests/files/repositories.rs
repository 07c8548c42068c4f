//! `audit` and `fix` on Git repositories as teams have them.

use crate::support::*;

struct Repository(tempfile::TempDir);

impl Repository {
    fn with(files: &[(&str, String)]) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        for (name, text) in [(".git/HEAD", String::new())].iter().chain(files) {
            let path = repository.0.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        repository
    }

    fn sh(&self, line: &str) -> Ran {
        let line = format!("volumeguard() {{ {BINARY} \"$@\"; }}; {line}");
        run(
            tool("bash")
                .current_dir(self.0.path())
                .args(["-o", "pipefail", "-c", &line]),
            "",
        )
    }

    /// Each Warning and Error, as its rule and its file.
    fn violations(&self, flags: &str) -> Vec<String> {
        let ran = self.sh(&format!("volumeguard audit -o json {flags}"));
        assert!(ran.code < 2 && ran.err.is_empty(), "{ran:#?}");
        let report = ran.json();
        let serious = items(&report["violations"])
            .iter()
            .filter(|each| each["severity"] != "Info");
        serious
            .map(|each| format!("{} {}", text(&each["rule"]), text(&each["file"])))
            .collect()
    }
}

fn yaml(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| serde_saphyr::to_string(object).unwrap())
        .collect::<Vec<_>>()
        .join("---\n")
}

fn broken_class() -> Value {
    class("fast").with(json!({"parameters": {"iops": "many"}}))
}

fn chart() -> Vec<(&'static str, String)> {
    let templated = yaml(&[broken_class()]).replace("fast", "{{ .Values.name }}");
    vec![
        (
            "charts/disks/Chart.yaml",
            "apiVersion: v2\nname: storage\nversion: 1.0.0\n".to_owned(),
        ),
        (
            "charts/disks/values.yaml",
            "name: fast\nkind: Deployment\n".to_owned(),
        ),
        ("charts/disks/envs/prod.yaml", String::new()),
        (
            "hack/cluster.yaml",
            "kind: ClusterConfig\nname: {{ .Name }} x\n".to_owned(),
        ),
        (
            "charts/disks/templates/class.yaml",
            format!("{{{{- if true }}}}\n{templated}{{{{- end }}}}\n"),
        ),
        (
            "charts/disks/charts/inner/Chart.yaml",
            "apiVersion: v2\nname: inner\nversion: 1.0.0\n".to_owned(),
        ),
        ("charts/disks/charts/inner/values.yaml", String::new()),
        (
            "apps/web/values-prod.yaml",
            "host: {{ .Values.domain }}\n".to_owned(),
        ),
    ]
}

#[test]
fn charts_are_passed_over_with_one_note_and_the_rest_is_judged() {
    let repository =
        Repository::with(&[chart(), vec![("base/values.yaml", yaml(&[broken_class()]))]].concat());
    assert_eq!(
        repository.violations("-f ."),
        ["InvalidClassParameter base/values.yaml"]
    );
    for line in [
        "audit -f . --fail-on never",
        "audit -f charts/disks/templates",
        "fix -f .",
    ] {
        let ran = repository.sh(&format!("volumeguard {line}")).ok();
        assert_eq!(
            format!("{}{}", ran.out, ran.err)
                .matches("Helm's templates")
                .count(),
            1,
            "{ran:#?}"
        );
    }
    repository
        .sh("volumeguard audit -f charts/disks/templates/class.yaml")
        .fails_with("unrendered template");
}

#[test]
fn sarif_points_at_the_template_of_helms_output() {
    require("helm");
    let ran = Repository::with(&chart())
        .sh("helm template charts/disks | volumeguard audit -f - -o sarif");
    let place = &ran.json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        place["artifactLocation"]["uri"],
        "charts/disks/templates/class.yaml"
    );
}

#[test]
fn what_is_excluded_is_not_read() {
    let repository = Repository::with(&[
        ("a/vendor/x/broken.yaml", "a: [".to_owned()),
        ("a/test-1.yaml", "a: [".to_owned()),
        ("a/class.yaml", yaml(&[broken_class()])),
    ]);
    for flags in [
        "--exclude vendor --exclude 'test-*'",
        "--exclude './a/vendor/' --exclude 'a/**/test-?.yaml'",
        "--exclude '**/vendor/**' --exclude '*-1.yaml'",
    ] {
        assert_eq!(
            repository.violations(&format!("-f . {flags}")),
            ["InvalidClassParameter a/class.yaml"]
        );
        repository.sh(&format!("volumeguard fix -f . {flags}")).ok();
    }
    repository
        .sh("volumeguard audit -f . --exclude a")
        .fails_with("leaves no file");
    repository
        .sh("volumeguard audit -f . --exclude '[a'")
        .fails_with("--exclude");
}

#[test]
fn a_pipe_in_a_folder_is_not_waited_for() {
    let repository = Repository::with(&[("class.yaml", yaml(&[class("gp3")]))]);
    let ran = repository
        .sh("mkfifo pipe.yaml && volumeguard audit -f .")
        .ok();
    assert!(
        ran.err.contains("pipe.yaml: it is not a regular file"),
        "{ran:#?}"
    );
}

fn pool_in(zones: &[&str]) -> String {
    yaml(&[pool("general")
        .with(in_zones(zones))
        .with(startup_taints(json!([ebs_taint()])))])
}

#[test]
fn every_definition_is_judged_with_its_own_environment() {
    let class_in = |zone: &str| class("fast").with(topology(ZONE, &[zone]));
    let repository = Repository::with(&[
        (
            "dev/class.yaml",
            yaml(&[broken_class().with(topology(ZONE, &[A]))]),
        ),
        ("dev/pool.yaml", pool_in(&[A])),
        ("prod/class.yaml", yaml(&[class_in(B)])),
        ("prod/pool.yaml", pool_in(&[B])),
        ("staging/class.yaml", yaml(&[class_in(A)])),
        ("staging/pool.yaml", pool_in(&[C])),
        ("twice.txt", yaml(&[broken_class(), class("fast")])),
    ]);
    assert_eq!(
        repository.violations("-f ."),
        [
            "InvalidClassParameter dev/class.yaml",
            "TopologyWithoutCapacity staging/class.yaml"
        ]
    );
    assert_eq!(
        repository.violations("-f - <twice.txt"),
        ["InvalidClassParameter (stdin)"]
    );
}

#[test]
fn a_variable_is_unknown_and_hides_no_other_fault() {
    let size = json!({"resources": {"requests": {"storage": "${SIZE}"}}});
    let set = stateful_set("db").with(spec(json!({
        "replicas": "${REPLICAS}",
        "volumeClaimTemplates": [{
            "metadata": {"name": "data"},
            "spec": claim_spec("${CLASS}").with(size),
        }],
    })));
    let with_variables = json!({
        "parameters": {"type": "$TYPE", "iops": "${IOPS}", "encrypted": "${ENCRYPT:=true}"},
    });
    let repository = Repository::with(&[
        (
            "pool.yaml",
            pool_in(&["ZONE"])
                .replace("values:", "values: [${ZONE}]")
                .replace("- ZONE", ""),
        ),
        (
            "fine.yaml",
            yaml(&[
                class("a")
                    .with(topology(ZONE, &[A]))
                    .with(with_variables.clone()),
                set,
            ]),
        ),
        ("extra.yaml", format!("{}${{EXTRA}}\n", yaml(&[class("c")]))),
        (
            "mode.yaml",
            yaml(&[
                class("b").with(json!({"allowedTopologies": "${LIST}"})),
                broken_class().with(json!({"volumeBindingMode": "${MODE}"})),
            ]),
        ),
        (
            "wrong.yaml",
            yaml(&[class("${NAME}")
                .with(with_variables)
                .with(json!({"parameters": {"throughput": "x"}}))]),
        ),
    ]);
    assert_eq!(
        repository.violations("-f ."),
        [
            "InvalidClassParameter wrong.yaml",
            "InvalidClassParameter mode.yaml"
        ]
    );
    let skipped = repository.sh("volumeguard audit -f . -o json").json()["skipped"].to_string();
    assert!(
        skipped.contains("StorageClass b at mode.yaml:1") && skipped.contains("The zone ${ZONE}"),
        "{skipped}"
    );
}

#[test]
fn a_base_is_left_alone_while_a_patch_needs_it_in_tree() {
    let patch = object("storage.k8s.io/v1", "StorageClass", "merged")
        .with(json!({"parameters": {"fsType": "xfs"}}));
    let harmless = object("storage.k8s.io/v1", "StorageClass", "free")
        .with(json!({"parameters": {"type": "gp3"}}));
    let inline = json!({
        "target": {"kind": "StorageClass", "name": "pointed"},
        "patch": "- {op: replace, path: /parameters/fsType, value: xfs}",
    });
    let classes =
        ["merged", "pointed", "free"].map(|name| in_tree(name, json!({"fsType": "ext4"})));
    let repository = Repository::with(&[
        (
            "base/kustomization.yaml",
            "resources: [classes.yaml]".to_owned(),
        ),
        ("base/classes.yaml", yaml(&classes)),
        (
            "overlays/prod/kustomization.yaml",
            yaml(&[
                json!({"resources": ["../../base"], "patches": [{"path": "patch.yaml"}, inline]}),
            ]),
        ),
        ("overlays/prod/patch.yaml", yaml(&[patch, harmless])),
    ]);
    assert_eq!(repository.sh("volumeguard fix -f base --check").code, 1);
    let ran = repository.sh("volumeguard fix -f base --write").ok();
    for note in [
        "merged: left alone, since a Kustomize patch in overlays/prod/patch.yaml",
        "pointed: left alone, since a Kustomize patch in overlays/prod/kustomization.yaml",
    ] {
        assert!(ran.err.contains(note), "{ran:#?}");
    }
    repository.sh("volumeguard fix -f . --check").ok();

    require("kubectl");
    let built = documents(&repository.sh("kubectl kustomize overlays/prod").ok().out);
    let outline: Vec<Value> = built
        .iter()
        .map(|class| json!([class["provisioner"], class["parameters"]]))
        .collect();
    let held = json!([IN_TREE, {"fsType": "xfs"}]);
    assert_eq!(
        outline,
        [
            json!([DRIVER, {"csi.storage.k8s.io/fstype": "ext4", "type": "gp3"}]),
            held.clone(),
            held
        ]
    );
}

#[test]
fn environments_may_be_the_last_folders() {
    let class_in = |zone: &str| yaml(&[class("fast").with(topology(ZONE, &[zone]))]);
    let repository = Repository::with(&[
        ("karpenter/dev/pool.yaml", pool_in(&[A])),
        ("karpenter/prod/pool.yaml", pool_in(&[B])),
        ("storage/dev/class.yaml", class_in(A)),
        ("storage/prod/class.yaml", class_in(B)),
    ]);
    assert_eq!(repository.violations("-f ."), [""; 0]);
}

#[test]
fn every_form_of_patch_holds_its_base_back_and_none_is_judged_as_an_object() {
    let target = json!({"kind": "StorageClass", "name": "x-gp"});
    let transformer =
        json!({"target": target, "patch": "- {op: add, path: /parameters/fsType, value: xfs}"});
    let replacement =
        json!([{"targets": [{"select": target, "fieldPaths": ["parameters.fsType"]}]}]);
    let repeated =
        object("storage.k8s.io/v1", "StorageClass", "gp").with(json!({"provisioner": IN_TREE}));
    for (overlay, other) in [
        (json!({"transformers": ["other.yaml"]}), transformer),
        (
            json!({"replacements": [{"path": "other.yaml"}]}),
            replacement,
        ),
        (json!({"patchesStrategicMerge": ["other.yaml"]}), repeated),
    ] {
        let repository = Repository::with(&[
            (
                "base/kustomization.yaml",
                "{resources: [class.yaml], namePrefix: x-}".to_owned(),
            ),
            (
                "base/class.yaml",
                yaml(&[in_tree("gp", json!({"fsType": "ext4"}))]),
            ),
            (
                "prod/kustomization.yaml",
                yaml(&[overlay.with(json!({"resources": ["../base"]}))]),
            ),
            ("prod/other.yaml", yaml(&[other])),
        ]);
        assert!(
            repository
                .sh("volumeguard fix -f . --check")
                .ok()
                .err
                .contains("gp: left alone")
        );
        assert_eq!(repository.violations("-f ."), [""; 0]);
    }
}
