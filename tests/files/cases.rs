//! Each file under `tests/cases` gets the verdict that its header gives.

use crate::support::*;

#[test]
fn every_case_gets_its_verdict_from_its_file() {
    let cases = cases_under("tests/cases");
    assert!(!cases.is_empty());
    let mut faults = Vec::new();
    for case in cases {
        let of_audit = case.unmet(&case.audit()).into_iter().map(str::to_owned);
        let lines = of_audit.chain(case.unmet_by_explain());
        faults.extend(lines.map(|line| format!("{}: {line}", case.file.display())));
    }
    assert_eq!(faults, [""; 0]);
}

fn parse(header: &str) -> Result<CaseFile, String> {
    let text = format!("{header}\nkind: Pod\nmetadata: {{name: db-0}}\n");
    CaseFile::parse("case.yaml".into(), text)
}

#[test]
fn a_misspelt_header_line_is_named() {
    let among_good_ones = |line: &str| {
        parse(&format!(
            "# Two lines say\n# what it is about.\n{line}\n# reject: PodStuck db-0 error"
        ))
    };
    assert!(among_good_ones("# waiting: db-0 not Yes").is_ok());
    for line in [
        "# expct: PodStuck",
        "# Expect: PodStuck",
        "# expect PodStuck",
        "# expect:PodStuck",
        "#expect: PodStuck",
        "# expect:",
        "# reject: PodStuk",
        "# reject: PodStuck db",
        "# reject: PodStuck db-0 Error",
        "# reject: PodStuck db-0 error now",
        "# reject: any warnings",
        "# waiting: db-0 not yes",
        "# waiting: No",
        "# scheduler db-0 node affinity.",
    ] {
        let error = among_good_ones(line).err().unwrap_or_default();
        assert!(error.starts_with("case.yaml:3:"), "{line}: {error}");
    }
}

#[test]
fn a_case_needs_a_description_and_a_check() {
    for (header, words) in [
        ("# It checks nothing.", "it has no check"),
        ("# No full stop\n# expect: PodStuck", "comes first"),
        ("# expct: PodStuck.\n# expect: PodStuck", "not a check"),
    ] {
        let error = parse(header).err().unwrap_or_default();
        assert!(error.contains(words), "{header}: {error}");
    }
}

#[test]
fn each_kind_of_check_can_fail() {
    let violations = json!([{
        "rule": "PodStuck",
        "severity": "Error",
        "object": {"name": "db-0"},
        "message": "No node fits.",
    }]);
    for (met, unmet) in [
        ("expect: PodStuck db-0 error", "expect: PodStuck * warning"),
        ("reject: VolumeStranded", "reject: * db-0"),
        ("finding: fits node", "finding: fits zone"),
        ("never: fits node", "never: Node fits"),
        ("expect: *", "reject: any warning"),
    ] {
        let case = parse(&format!("# A pod.\n# {met}\n# {unmet}")).unwrap();
        assert_eq!(case.unmet(&violations), [format!("# {unmet}")]);
    }
}
