//! What the ServiceAccount may do.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn the_account_has_only_the_rights_that_it_needs() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let rights = |account: &str| {
        let line = format!(
            "kubectl create --validate=false -o json -f - --as \
             system:serviceaccount:volumeguard:{account}"
        );
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectRulesReview",
            "spec": {"namespace": "volumeguard"},
        });
        let mut rights = BTreeSet::new();
        for rule in items(&cluster.sh(&line, &review.to_string()).json()["status"]["resourceRules"])
        {
            let name = rule["resourceNames"][0].as_str().unwrap_or("*");
            assert!(items(&rule["resourceNames"]).len() <= 1);
            for resource in items(&rule["resources"]) {
                rights.extend(
                    items(&rule["verbs"])
                        .iter()
                        .map(|verb| format!("{} {} {name}", text(verb), text(resource))),
                );
            }
        }
        rights
    };
    let own: Vec<_> = rights("volumeguard")
        .difference(&rights("nobody"))
        .cloned()
        .collect();
    let (reads, writes): (Vec<_>, Vec<_>) = own.iter().partition(|right| {
        ["get ", "list ", "watch "]
            .iter()
            .any(|verb| right.starts_with(verb))
    });
    assert!(
        !reads
            .iter()
            .any(|right| ["secrets *", "configmaps *", "* *"]
                .iter()
                .any(|wide| right.ends_with(wide))),
        "{reads:?}"
    );
    assert_eq!(
        writes,
        [
            "create clusterreports volumeguard",
            "create events *",
            "create leases volumeguard",
            "create secrets volumeguard-tls",
            "create storageclasses volumeguard-probe",
            "patch clusterreports volumeguard",
            "patch mutatingwebhookconfigurations volumeguard",
            "patch secrets volumeguard-tls",
            "patch storageclasses *",
            "patch validatingwebhookconfigurations volumeguard",
            "patch volumepolicies/status default",
            "update leases volumeguard",
        ]
    );
}
