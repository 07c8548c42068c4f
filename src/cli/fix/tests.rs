use proptest::prelude::*;

use super::*;
use crate::fixtures::*;

fn fixed(text: &str, pin_zones: bool) -> String {
    fix_text(text, &cluster(&base()).0, options(pin_zones)).unwrap().0
}

fn options(pin_zones: bool) -> FixOptions {
    FixOptions { scope: FixScope::Files, pin_zones }
}

const CLASS: &str = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: c}\n";
const POOL: &str = "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: p}\n";

#[test]
fn only_the_changed_lines_change() {
    let list = "allowedTopologies:\n  - matchLabelExpressions:\n      - key: topology.kubernetes.io/zone\n        values:\n          - a\n";
    let taint = "key: ebs.csi.aws.com/agent-not-ready";
    for (head, before, after) in [
        (
            CLASS,
            "provisioner: 'kubernetes.io/aws-ebs'  # old\n\nparameters:\n    # why\n    \"fsType\":   xfs # fast\n    iopsPerGB: '5'\n# end\n".to_owned(),
            "provisioner: 'ebs.csi.aws.com'  # old\n\nparameters:\n    # why\n    \"csi.storage.k8s.io/fstype\":   xfs # fast\n    iopsPerGB: '5'\n    allowAutoIOPSPerGBIncrease: \"true\"\n# end\n".to_owned(),
        ),
        (
            CLASS,
            "parameters:\n  zone: a # near the office\nprovisioner: kubernetes.io/aws-ebs\n".to_owned(),
            format!("# near the office\nprovisioner: ebs.csi.aws.com\n{list}"),
        ),
        (
            CLASS,
            "provisioner: kubernetes.io/aws-ebs\nparameters: {zone: a, type: gp2}".to_owned(),
            format!("provisioner: ebs.csi.aws.com\nparameters: {{type: gp2}}\n{}", list.trim_end()),
        ),
        (
            CLASS,
            "provisioner: kubernetes.io/aws-ebs\nparameters: {\n  type: gp2, # stays\n  zone: a # goes\n}\n".to_owned(),
            format!("provisioner: ebs.csi.aws.com\nparameters: {{\n  type: gp2, # stays\n  # goes\n}}\n{list}"),
        ),
        (
            POOL,
            "spec:\n  startupTaints: # none yet\n  weight: 1\n".to_owned(),
            format!("spec:\n  startupTaints: # none yet\n    - {taint}\n      effect: NoExecute\n  weight: 1\n"),
        ),
        (
            POOL,
            "spec:\n  startupTaints:\n  - key: é\n    effect: NoSchedule # mine\n  note: |\n    a\n\n".to_owned(),
            format!("spec:\n  startupTaints:\n  - key: é\n    effect: NoSchedule # mine\n  - {taint}\n    effect: NoExecute\n  note: |\n    a\n\n"),
        ),
        (
            POOL,
            "spec:\n  note: |\n    a\n\nother: 1\n".to_owned(),
            format!("spec:\n  note: |\n    a\n  startupTaints:\n    - {taint}\n      effect: NoExecute\n\nother: 1\n"),
        ),
        (POOL, "spec:\n  startupTaints: []\n".to_owned(), format!("spec:\n  startupTaints: [{{{taint}, effect: NoExecute}}]\n")),
    ] {
        let (before, after) = (format!("# top\n---\n{head}{before}"), format!("# top\n---\n{head}{after}"));
        assert_eq!(fixed(&before, false), after);
        assert_eq!(fixed(&before.replace('\n', "\r"), false), after.replace('\n', "\r"));
        assert_eq!(fixed(&before.replace('\n', "\r\n"), false), after.replace('\n', "\r\n"));
    }
}

#[test]
fn an_anchor_that_others_share_changes_for_the_class_alone() {
    let item = |provisioner: &str, parameters: &str| {
        format!(
            "- apiVersion: storage.k8s.io/v1\n  kind: StorageClass\n  metadata: {{name: c}}\n  provisioner: {provisioner}\n  parameters:{parameters}\n"
        )
    };
    let list = |items: [String; 4]| format!("apiVersion: v1\nkind: List\nitems:\n{}", items.concat());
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
            let entries = object.as_object().unwrap().iter().map(|(key, value)| layout.entry(key, value, ""));
            crate::api::text::join(entries, "\n\n").replace('\n', " # note\r\n")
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
    fn the_output_parses_to_the_mutated_object_and_a_second_fix_changes_nothing(object in manifests(), style in 0..6_usize, pin: bool) {
        let kind = mutate::mutable_kind(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()).unwrap();
        let mut expected = object.clone();
        json_patch::patch(&mut expected, &correct(kind, &object, &cluster(&base()).0, options(pin)).0).unwrap();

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
    let samples: Vec<_> =
        (0..6).flat_map(|style| objects.iter().map(move |object| written(object, style))).collect();
    let (mut rng, mut changed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..6000 {
        let text = String::from_utf8_lossy(&damage(samples[rng.usize(..samples.len())].as_bytes(), &mut rng))
            .into_owned();
        changed += usize::from(fix_text(&text, &fleet, options(true)).is_ok_and(|(fixed, _)| fixed != text));
    }
    assert!(changed > 600, "only {changed} reached the editor");
}
