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
