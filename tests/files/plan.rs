//! The formats and exit codes of `plan`.

use crate::support::*;

/// A folder with the present cluster in `state.json`, and these manifests in `change.yaml`.
fn checkout(manifests: &[Value]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let yaml: Vec<String> = manifests
        .iter()
        .map(|manifest| serde_saphyr::to_string(manifest).unwrap())
        .collect();
    std::fs::write(folder.path().join("change.yaml"), yaml.join("---\n")).unwrap();
    std::fs::write(
        folder.path().join("state.json"),
        json!({"kind": "List", "items": kafka_and_database()}).to_string(),
    )
    .unwrap();
    folder
}

fn plan(folder: &tempfile::TempDir, flags: &str) -> Ran {
    run(
        tool(BINARY)
            .current_dir(folder)
            .args(["plan", "--state", "state.json"])
            .args(flags.split_whitespace()),
        "",
    )
}

#[test]
fn each_format_names_the_claims_and_the_way_out() {
    let folder = checkout(&[
        class("far").with(topology(ZONE, &["us-east-1d"])),
        dedicated_pool("kafka", &[A]),
    ]);
    for format in ["table", "markdown", "json"] {
        let ran = plan(
            &folder,
            &format!("-f change.yaml --delete nodepools.karpenter.sh/db -o {format}"),
        );
        assert_eq!(ran.code, 1);
        insta::assert_snapshot!(format, ran.out);
    }
    let sarif = plan(&folder, "-f change.yaml -o sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "VolumeStranded");
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "change.yaml"}, "region": {"startLine": 13}})
    );
}

#[test]
fn a_lost_zone_gives_the_list_of_what_to_move() {
    insta::assert_snapshot!(
        "without_zone",
        plan(&checkout(&[]), "--without-zone us-east-1a").out
    );
}

#[test]
fn what_cannot_be_known_is_not_called_harmless() {
    let changed = node_class("default", &[])
        .with(json!({"status": null, "spec": {"subnetSelectorTerms": [{"tags": {"a": "b"}}]}}));
    insta::assert_snapshot!(
        "unknown",
        plan(&checkout(&[changed]), "-f change.yaml").ok().out
    );
}

#[test]
fn the_exit_code_follows_what_is_introduced() {
    let folder = checkout(&[class("wide").with(topology(ZONE, &[A, "us-east-1d"]))]);
    assert_strands(&plan(&folder, "--delete nodepool/general -o json"), &[]);
    for (flags, code) in [
        ("-f change.yaml", 0),
        ("-f change.yaml --fail-on warning", 1),
        ("--without-group db --fail-on never", 0),
    ] {
        assert_eq!(plan(&folder, flags).code, code, "{flags}");
    }
}

#[test]
fn unknown_fails_only_where_that_is_asked_for() {
    for (manifest, verdict, codes) in [
        (namespaced("v1", "ConfigMap", "settings"), "Safe", [0, 0]),
        (
            namespaced("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db"),
            "Unknown",
            [0, 1],
        ),
        (dedicated_pool("db", &[B]), "Unsafe", [1, 1]),
    ] {
        let folder = checkout(&[manifest]);
        let ran =
            ["", "--fail-on-unknown"].map(|flag| plan(&folder, &format!("-f change.yaml {flag}")));
        assert_eq!(ran.each_ref().map(|own| own.code), codes, "{verdict}");
        assert!(ran[0].out.starts_with(verdict));
        assert_eq!(ran[0].out.contains("strands no volume"), verdict == "Safe");
    }
}

#[test]
fn every_sarif_result_has_a_file() {
    let folder = checkout(&[]);
    for flags in [
        "--delete nodepool/db",
        "--without-zone us-east-1a",
        "--without-group kafka",
    ] {
        let sarif = plan(&folder, &format!("{flags} -o sarif")).json();
        let results = items(&sarif["runs"][0]["results"]);
        let has_file = |own: &Value| {
            own["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].is_string()
        };
        assert!(
            !results.is_empty() && results.iter().all(has_file),
            "{sarif}"
        );
    }
}

/// `tests/changes/cases.yaml` has the arguments and the right answers.
#[test]
fn each_change_from_a_public_report_gets_its_verdict() {
    let folder = root().join("tests/changes");
    let cases: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(folder.join("cases.yaml")).unwrap())
            .unwrap();
    assert!(items(&cases).len() >= 20);
    for case in items(&cases) {
        let mut command = tool(BINARY);
        command.current_dir(&folder).args(["plan", "-o", "json"]);
        let ours = run(command.args(text(&case["plan"]).split_whitespace()), "").json();
        let is_right = match text(&case["verdict"]).strip_prefix("not ") {
            Some(wrong) => ours["verdict"] != wrong && ours["verdict"].is_string(),
            None => ours["verdict"] == case["verdict"],
        };
        let said = items(&ours["introduced"])
            .iter()
            .chain(items(&ours["skipped"]));
        let said: Vec<String> = said.map(|own| own.to_string().to_lowercase()).collect();
        let is_named = |words: &Value| {
            said.iter()
                .any(|own| text(words).split(' ').all(|word| own.contains(word)))
        };
        let is_said = |phrase: &Value| said.iter().any(|own| own.contains(text(phrase)));
        assert!(
            is_right
                && items(&case["names"]).iter().all(is_named)
                && !items(&case["never"]).iter().any(is_said),
            "{case}: {ours:#}"
        );
    }
}

#[test]
fn bad_input_is_named_and_never_called_harmless() {
    let folder = checkout(&[]);
    std::fs::write(folder.path().join("plan.out"), b"PK\x03\x04\x14\x00").unwrap();
    for (flags, words) in [
        ("", "required arguments"),
        ("-f missing.yaml", "missing.yaml"),
        ("-f change.yaml", "change.yaml: it is empty"),
        ("-f plan.out", "show -json"),
        ("--delete db", "KIND/NAME"),
        ("--delete service/db", "\"service\" is not a kind"),
        ("--delete nodepool/dv", "no NodePool dv"),
        ("--delete sts/shop/db", "no StatefulSet shop/db"),
        ("--without-group dv", "the groups are db, general, kafka"),
        ("--without-zone us-east-1z", "zone us-east-1z"),
    ] {
        let ran = plan(&folder, flags).fails_with(words);
        assert!(
            ran.code == 2 && !ran.out.contains("strands no volume"),
            "{ran:?}"
        );
    }
}

#[test]
fn an_audit_of_files_says_that_it_leaves_the_cluster_out() {
    let audit = |flags: &[&str]| {
        run(
            tool(BINARY)
                .args(["audit", "-f", "examples/cluster.yaml"])
                .args(flags),
            "",
        )
        .ok()
        .err
    };
    assert!(
        audit(&["--context", "prod"]).contains("--context is ignored and the cluster is not read")
    );
    assert!(audit(&["--kubeconfig", "x"]).contains("volumeguard plan -f"));
    assert_eq!(audit(&[]), "");
}
