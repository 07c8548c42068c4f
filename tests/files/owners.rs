//! `audit` shows a team what bears on its volumes.

use crate::support::*;

fn audit(flags: &[&str]) -> Ran {
    run(
        tool(BINARY).args(["audit", "-f", "-"]).args(flags),
        &json!({"kind": "List", "items": teams()}).to_string(),
    )
}

#[test]
fn the_table_leads_with_what_is_stuck_and_folds_the_rest() {
    let headings = |ran: &Ran| -> Vec<String> {
        let lines = ran
            .out
            .lines()
            .filter(|line| line.starts_with(char::is_uppercase));
        lines.map(str::to_owned).collect()
    };
    let short = audit(&[]);
    assert_eq!(
        headings(&short),
        [
            "ERROR  VolumeStranded  Claim shop/orders of Deployment web",
            "ERROR  TopologyWithoutCapacity  StorageClass gp2",
            "ERROR  VolumeStranded  Claim lab/data-db-0 of StatefulSet db",
            "INFO",
        ]
    );
    assert!(
        short
            .out
            .contains("The same holds for 2 more:\n    Claim lab/data-db-1 of StatefulSet db"),
        "{}",
        short.out
    );
    assert!(short.out.contains("InTreeVolume (1)") && !short.out.contains("None is needed"));
    let long = audit(&["--verbose"]);
    assert_eq!(headings(&long).len(), 7);
    assert!(
        long.out.contains("INFO  InTreeVolume  Claim lab/old"),
        "{}",
        long.out
    );
}

#[test]
fn a_namespace_shows_its_own_volumes_and_the_classes() {
    let report = audit(&["-n", "shop", "-o", "json"]).json();
    let names: Vec<&str> = items(&report["violations"])
        .iter()
        .map(|each| text(&each["object"]["name"]))
        .collect();
    assert_eq!(names, ["gp2", "pv-orders", "gp2"]);
}
