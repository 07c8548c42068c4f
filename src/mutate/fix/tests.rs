use proptest::prelude::*;

use super::{FixScope, *};
use crate::fixtures::*;
use crate::manifest::render;

fn fixed(text: &str, pin_zones: bool) -> String {
    fixer(&cluster(&base()).0, pin_zones)
        .fix_text(text)
        .unwrap()
        .0
}

fn options(pin_zones: bool) -> FixOptions {
    FixOptions {
        scope: FixScope::Files,
        pin_zones,
    }
}

const CLASS: &str = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: c}\n";
const POOL: &str = "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: p}\n";

/// Checks the fix of an object that starts with `head`, with each kind of line end.
#[track_caller]
fn is_fixed_to(head: &str, before: &str, after: &str) {
    for line_end in ["\n", "\r", "\r\n"] {
        let file = |body: &str| format!("# top\n---\n{head}{body}").replace('\n', line_end);
        assert_eq!(fixed(&file(before), false), file(after));
    }
}

#[test]
fn quotes_spacing_and_comments_stay() {
    let before = "\
provisioner: 'kubernetes.io/aws-ebs'  # old

parameters:
    # why
    \"fsType\":   xfs # fast
    iopsPerGB: '5'
# end
";
    let after = "\
provisioner: 'ebs.csi.aws.com'  # old

parameters:
    # why
    \"csi.storage.k8s.io/fstype\":   xfs # fast
    iopsPerGB: '5'
    allowAutoIOPSPerGBIncrease: \"true\"
# end
";
    is_fixed_to(CLASS, before, after);
}

#[test]
fn the_comment_of_a_removed_entry_goes_to_its_successor() {
    let before = "\
parameters:
  zone: a # near the office
provisioner: kubernetes.io/aws-ebs
";
    let after = "\
provisioner: ebs.csi.aws.com
allowedTopologies: # near the office
  - matchLabelExpressions:
      - key: topology.kubernetes.io/zone
        values:
          - a
";
    is_fixed_to(CLASS, before, after);
}

#[test]
fn a_file_without_a_last_line_end_gets_none() {
    let before = "\
provisioner: kubernetes.io/aws-ebs
parameters: {zone: a, type: gp2}";
    let after = "\
provisioner: ebs.csi.aws.com
parameters: {type: gp2}
allowedTopologies:
  - matchLabelExpressions:
      - key: topology.kubernetes.io/zone
        values:
          - a";
    is_fixed_to(CLASS, before, after);
}

#[test]
fn comments_in_a_flow_map_stay() {
    let before = "\
provisioner: kubernetes.io/aws-ebs
parameters: {
  type: gp2, # stays
  zone: a # goes
}
";
    let after = "\
provisioner: ebs.csi.aws.com
parameters: {
  type: gp2, # stays
  # goes
}
allowedTopologies:
  - matchLabelExpressions:
      - key: topology.kubernetes.io/zone
        values:
          - a
";
    is_fixed_to(CLASS, before, after);
}

#[test]
fn a_key_without_a_value_gets_a_block() {
    let before = "\
spec:
  startupTaints: # none yet
  weight: 1
";
    let after = "\
spec:
  startupTaints: # none yet
    - key: ebs.csi.aws.com/agent-not-ready
      effect: NoExecute
  weight: 1
";
    is_fixed_to(POOL, before, after);
}

#[test]
fn a_new_item_is_indented_as_the_others_are() {
    let before = "\
spec:
  startupTaints:
  - key: é
    effect: NoSchedule # mine
  note: |
    a

";
    let after = "\
spec:
  startupTaints:
  - key: é
    effect: NoSchedule # mine
  - key: ebs.csi.aws.com/agent-not-ready
    effect: NoExecute
  note: |
    a

";
    is_fixed_to(POOL, before, after);
}

#[test]
fn a_new_entry_follows_a_block_scalar() {
    let before = "\
spec:
  note: |
    a

other: 1
";
    let after = "\
spec:
  note: |
    a
  startupTaints:
    - key: ebs.csi.aws.com/agent-not-ready
      effect: NoExecute

other: 1
";
    is_fixed_to(POOL, before, after);
}

#[test]
fn a_flow_list_stays_one() {
    let before = "\
spec:
  startupTaints: []
";
    let after = "\
spec:
  startupTaints: [{key: ebs.csi.aws.com/agent-not-ready, effect: NoExecute}]
";
    is_fixed_to(POOL, before, after);
}

#[test]
fn an_anchor_that_others_share_changes_for_the_class_alone() {
    let item = |provisioner: &str, parameters: &str| {
        format!(
            "- apiVersion: storage.k8s.io/v1\n  kind: StorageClass\n  metadata: {{name: c}}\n  \
             provisioner: {provisioner}\n  parameters:{parameters}\n"
        )
    };
    let list =
        |items: [String; 4]| format!("apiVersion: v1\nkind: List\nitems:\n{}", items.concat());
    let before = list([
        item(IN_TREE, " &shared\n    fsType: xfs"),
        item(IN_TREE, " *shared"),
        item(IN_TREE, "\n    <<: *shared\n    type: io1"),
        item("other", " *shared"),
    ]);
    let after = list([
        item(DRIVER, " &shared\n    csi.storage.k8s.io/fstype: xfs"),
        item(DRIVER, " *shared"),
        item(DRIVER, "\n    <<: *shared\n    type: io1"),
        item("other", " {fsType: xfs}"),
    ]);
    assert_eq!(fixed(&before, false), after);
}

/// An object as block YAML with comments, as flow YAML, or as JSON in three layouts.
fn written(object: &Value, style: usize) -> String {
    match style {
        0 => serde_saphyr::to_string(object).unwrap(),
        1 => {
            let layout = render::Layout::of("a:\n    b:\n    - c\n");
            let entries = object
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| layout.entry(key, value, ""));
            crate::text::join(entries, "\n\n").replace('\n', " # note\r\n")
        }
        2 => render::flow(object, false),
        3 => object.to_string(),
        4 => format!("{object:#}\n").replace("  ", "\t"),
        _ => format!("{object:#}\n{object:#}"),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_output_parses_to_the_mutated_object_and_a_second_fix_changes_nothing(
        object in manifests(),
        style in 0..6_usize,
        pin: bool,
    ) {
        let field = |name: &str| object[name].as_str().unwrap();
        let kind = mutate::mutable_kind(field("apiVersion"), field("kind")).unwrap();
        let patch = fixer(&cluster(&base()).0, pin).correct(kind, "c", &object).0;
        let mut expected = object.clone();
        json_patch::patch(&mut expected, &patch).unwrap();

        let before = written(&object, style);
        let after = fixed(&before, pin);
        // Read by other parsers than the one that the editor uses.
        let parsed: Value = match style {
            0..=2 => serde_saphyr::from_str(&after).unwrap(),
            _ => serde_json::Deserializer::from_str(&after).into_iter().last().unwrap().unwrap(),
        };
        prop_assert_eq!(parsed, expected);
        prop_assert_eq!(after.matches("# note").count(), before.matches("# note").count());
        prop_assert_eq!(fixed(&after, pin), after);
    }
}

#[test]
fn damaged_manifests_never_cause_a_panic() {
    let (fleet, _) = cluster(&base());
    let objects = [
        in_tree("é", json!({"zones": "a,b", "fsType": "xfs"})),
        pool("p").with(startup_taints(json!([{"key": "é", "effect": "NoExecute"}]))),
    ];
    let samples: Vec<_> = (0..6)
        .flat_map(|style| objects.iter().map(move |object| written(object, style)))
        .collect();
    let (mut rng, mut changed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..6000 {
        let text = String::from_utf8_lossy(&damage(
            samples[rng.usize(..samples.len())].as_bytes(),
            &mut rng,
        ))
        .into_owned();
        changed += usize::from(
            fixer(&fleet, true)
                .fix_text(&text)
                .is_ok_and(|(fixed, _)| fixed != text),
        );
    }
    assert!(changed > 600, "only {changed} reached the editor");
}

fn fixer(fleet: &Fleet, pin_zones: bool) -> Fixer<'_> {
    Fixer {
        fleet,
        options: options(pin_zones),
        patches: &|_| Vec::new(),
    }
}

const REWRITTEN: &str = "provisioner: ebs.csi.aws.com\n";
const OLD: &str = "provisioner: kubernetes.io/aws-ebs\n";
const LIST: &str = "  - matchLabelExpressions:
      - key: topology.kubernetes.io/zone
        values:
          - a
";

#[test]
fn the_comments_of_a_zone_parameter_go_to_the_zone_list() {
    let zone = "  # the licence is for one zone\n  zone: a  # see the contract\n";
    let list =
        format!("# the licence is for one zone\nallowedTopologies:  # see the contract\n{LIST}");
    is_fixed_to(
        CLASS,
        &format!("{OLD}parameters:\n{zone}  type: gp2 # cheap\n"),
        &format!("{REWRITTEN}parameters:\n  type: gp2 # cheap\n{list}"),
    );
    is_fixed_to(
        CLASS,
        &format!("{OLD}parameters:\n{zone}"),
        &format!("{REWRITTEN}{list}"),
    );
}

#[test]
fn no_comment_in_a_flow_map_is_lost() {
    for parameters in [
        "{zone: a, # one\n  type: gp2} # two",
        "{type: gp2, # one\n  zone: a} # two",
        "{type: gp2, zone: a, # one\n  encrypted: 'true'} # two",
        "{zone: a # one\n  } # two",
    ] {
        let after = fixed(&format!("{CLASS}{OLD}parameters: {parameters}\n"), false);
        assert!(
            after.contains("# one")
                && after.contains("# two")
                && after.contains("allowedTopologies"),
            "{after}"
        );
    }
}

#[test]
fn a_document_may_end_in_any_block_scalar() {
    for note in [
        "note: |+\n  text\n\n\n",
        "note: >+\n  text\n\n",
        "note: |\n  text",
    ] {
        is_fixed_to(
            CLASS,
            &format!("{OLD}parameters: {{zone: a}}\n{note}"),
            &format!("{REWRITTEN}allowedTopologies:\n{LIST}{note}"),
        );
    }
}

#[test]
fn a_variable_stays_as_it_is_written() {
    is_fixed_to(
        CLASS,
        &format!("{OLD}parameters: {{fsType: ${{FS:=xfs}}}}\n"),
        &format!("{REWRITTEN}parameters: {{csi.storage.k8s.io/fstype: ${{FS:=xfs}}}}\n"),
    );
    let zones = format!("{OLD}parameters:\n  zones: ${{ZONES}}\n");
    is_fixed_to(CLASS, &zones, &zones);
}

#[test]
fn a_blank_line_after_a_removed_entry_joins_no_scalar() {
    let kept = "parameters:\n  type: |+\n    gp3\n\n";
    let after = fixed(&format!("{CLASS}{OLD}{kept}  zone: a\n\n"), false);
    assert_eq!(
        after,
        format!("{CLASS}{REWRITTEN}allowedTopologies:\n{LIST}{kept}")
    );
}
