//! Reading what `plan` says.

use std::collections::BTreeSet;

use super::*;

/// The claims of the volumes that a list of violations calls stranded.
pub fn stranded_claims(violations: &Value) -> BTreeSet<&str> {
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
pub fn assert_strands(ran: &Ran, claims: &[&str]) {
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
