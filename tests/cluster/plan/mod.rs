//! Changes that strand a volume: `plan`, and the same check at admission.

mod admission;
mod output;
mod random;
mod terraform;
mod world;

use std::collections::BTreeSet;

use crate::support::*;

/// The claims of the volumes that a list of violations calls stranded.
fn stranded_claims(violations: &Value) -> BTreeSet<&str> {
    let stranded = items(violations)
        .iter()
        .filter(|violation| violation["rule"] == "VolumeStranded");
    stranded
        .inspect(|violation| assert_eq!(violation["severity"], "Error"))
        .map(|violation| text(&violation["claim"]["name"]))
        .collect()
}

/// Asserts that a run of `plan -o json` strands just these claims, and leaves no doubt.
#[track_caller]
fn assert_strands(ran: &Ran, claims: &[&str]) {
    let plan = ran.json();
    let is_in_doubt = items(&plan["skipped"])
        .iter()
        .any(|skipped| skipped["rule"] == "VolumeStranded");
    assert_eq!(
        (
            Vec::from_iter(stranded_claims(&plan["introduced"])),
            ran.code,
            is_in_doubt
        ),
        (claims.to_vec(), i32::from(!claims.is_empty()), false),
        "{}{}",
        ran.out,
        ran.err
    );
}

fn with_crds(names: &[&str]) -> Cluster {
    let cluster = Cluster::start();
    for name in names {
        cluster.install_crds(&root().join(format!("tests/crds/{name}.yaml")));
    }
    cluster
}
