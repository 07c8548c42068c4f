//! Advice that would delete a claim comes after the command that keeps it.

use crate::rules::testing::*;

const KEEP_CLAIMS: &str = "kubectl patch statefulset -n default db --type merge";
const KEEP_DISK: &str = "kubectl patch pv pv-c0 --type merge";

/// Those of the rule's only violation, without their patches.
#[track_caller]
fn commands(rule: &str, objects: &[Value]) -> Vec<String> {
    let report = report_of(&base_with(objects));
    let found: Vec<_> = report.findings.iter().filter(|f| f.rule == rule).collect();
    assert_eq!(found.len(), 1);
    let commands = found[0].to_violation().commands;
    let heads = commands.iter().filter_map(|own| own.split(" -p ").next());
    heads.map(str::to_owned).collect()
}

#[test]
fn a_claim_that_would_go_with_its_pod_is_kept_first() {
    let owned = |kind: &str, name: &str| {
        let claim = claim("c0").with(made_by(kind, name));
        commands("AttachLimitNear", &[loaded(1, 1), vec![claim]].concat())
    };
    let delete = "kubectl cordon n1 && kubectl delete pod -n default c0";
    assert_eq!(owned("Pod", "c0"), [KEEP_DISK, delete]);
    assert_eq!(owned("Pod", "another"), [delete]);
    assert_eq!(owned("Cluster", "c0"), [delete]);
}

#[test]
fn a_set_that_deletes_claims_is_changed_before_its_pod_is_stopped() {
    for (when_scaled, expected) in [("Delete", &[KEEP_CLAIMS][..]), ("Retain", &[])] {
        let retention = json!({"whenScaled": when_scaled});
        let only_one = spec(json!({"accessModes": ["ReadWriteOncePod"]}));
        let objects = [
            stateful_set("db").with(spec(
                json!({"persistentVolumeClaimRetentionPolicy": retention}),
            )),
            volume("data-db-0", A).with(only_one.clone()),
            claim("data-db-0").with(only_one),
            pod("db-0", &["data-db-0"]).with(on("n1")),
            pod("backup", &["data-db-0"]),
        ];
        assert_eq!(commands("PodStuck", &objects), expected);
    }
}
