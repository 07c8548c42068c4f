use super::*;
use crate::fixtures::*;
use crate::groups::Fleet;
use crate::rules::{Context, evaluate};

fn load(bytes: &[u8]) -> Loaded {
    let mut loaded = Loaded::default();
    loaded.read(Path::new("f"), bytes, "default", &|| {});
    loaded.close();
    loaded
}

/// Each class's name and line.
#[track_caller]
fn classes_in(bytes: impl AsRef<[u8]>) -> Vec<(String, u32)> {
    let loaded = load(bytes.as_ref());
    assert_eq!(loaded.errors, [""; 0]);
    loaded
        .snapshot
        .infrastructure
        .classes
        .iter()
        .map(|class| {
            (
                class.name().to_string(),
                class.meta.origin.unwrap().line.get(),
            )
        })
        .collect()
}

const CLASS: &str = "apiVersion: storage.k8s.io/v1beta1\nkind: StorageClass\nmetadata:\n  name: \
                     é\n  labels:\nprovisioner: x\n";

#[test]
fn yaml_is_read_in_the_forms_that_people_save() {
    let at = |line| [("é".to_owned(), line)];
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    assert_eq!(
        classes_in(format!(
            "---\n# empty\n---\n--- # Source: x\n{CLASS}...\n---\n"
        )),
        at(5)
    );
    assert_eq!(classes_in(format!("%YAML 1.1\n---\n{CLASS}")), at(3));
    assert_eq!(
        classes_in(format!(
            "- a list\n---\nplain\n---\nkind: 3\nref: !Ref x\n---\nkind: Service\n---\n{CLASS}"
        )),
        at(10)
    );
    assert_eq!(
        classes_in(format!("\u{feff}{}", CLASS.replace('\n', "\r\n"))),
        at(1)
    );
    assert_eq!(classes_in(format!("a: 1\n---\n\u{feff}{CLASS}")), at(3));
    assert_eq!(
        classes_in(utf16(&format!("\u{feff}{CLASS}"), u16::to_le_bytes)),
        at(1)
    );
    assert_eq!(classes_in(utf16(CLASS, u16::to_be_bytes)), at(1));
    assert_eq!(
        classes_in(format!(
            "apiVersion: v1\nitems:\n- {{kind: Secret}}\n- {}\nkind: List\n",
            CLASS.replace('\n', "\n  ")
        )),
        at(4)
    );
    assert_eq!(
        classes_in(
            "x: &m {name: é}\nmetadata: {<<: *m}\nprovisioner: x\nkind: StorageClass\napiVersion: \
             storage.k8s.io/v1"
        ),
        at(1)
    );
}

#[test]
fn json_is_read_as_objects_lists_and_streams() {
    let untyped = class("b").with(json!({"apiVersion": null, "kind": null}));
    let (a, b) = (class("a"), class("b"));
    for text in [
        format!("{a}\n{b}"),
        format!("[{a},\n{b}]"),
        format!("{{\"apiVersion\":\"v1\",\"items\":[{a},\n{b}],\"kind\":\"List\"}}"),
        format!(
            "{{\"kind\":\"StorageClassList\",\"apiVersion\":\"storage.k8s.io/v1\",\
             \"items\":[{a},\n{untyped}]}}"
        ),
        format!(
            "{{\"items\":[{a},\n{untyped}],\"kind\":\"StorageClassList\",\"apiVersion\":\"storage.\
             k8s.io/v1\"}}"
        ),
        format!("{{\"items\":[{a},\n{{\"kind\":\"List\",\"items\":[{b}]}}],\"kind\":\"List\"}}"),
    ] {
        assert_eq!(
            classes_in(&text),
            [("a".to_owned(), 1), ("b".to_owned(), 2)],
            "{text}"
        );
    }
    assert_eq!(
        classes_in(
            "{\"kind\": StorageClass, apiVersion: storage.k8s.io/v1, metadata: {name: a}, \
             provisioner: x}"
        )
        .len(),
        1
    );
    // Larger than the buffer, with escapes across its edges.
    let items: Value = (0..3000)
        .map(|index| {
            class(&format!("c{index}")).with(annotations(json!({"a": "\\\"}".repeat(index % 50)})))
        })
        .collect();
    let text = format!("{:#}", json!({"items": items, "kind": "List"}));
    let last = classes_in(&text).pop().unwrap();
    assert_eq!(
        (
            last.0.as_str(),
            text.lines().nth(last.1 as usize + 3).unwrap().trim()
        ),
        ("c2999", "\"name\": \"c2999\",")
    );
}

#[track_caller]
fn has_fault(text: &str, fault: &str) {
    let errors = load(text.as_bytes()).errors;
    assert!(
        errors.len() == 1 && errors[0].contains(fault),
        "{errors:?} lacks {fault:?}"
    );
}

#[test]
fn a_value_of_the_wrong_type_is_named_with_its_line() {
    has_fault(
        &format!("{CLASS}parameters:\n  encrypted: true\n"),
        "f:8: StorageClass é: parameters.encrypted: invalid type: boolean `true`, expected a \
         string; put the value in quotes",
    );
    has_fault(
        &format!("{CLASS}parameters: {{encrypted: yes}}\n"),
        "f:7: StorageClass é: parameters.encrypted: invalid type: boolean",
    );
    let in_json = class("c").with(json!({"parameters": {"iops": 3000}}));
    has_fault(
        &format!("{in_json:#}"),
        "f:10: StorageClass c: parameters.iops: invalid type: integer",
    );
}

#[test]
fn an_unrendered_template_is_named_as_one() {
    has_fault(
        &format!("{CLASS}parameters:\n  type: {{{{ .Values.type }}}}\n"),
        "f:8: this is an unrendered template",
    );
    has_fault(
        &format!("{{{{- if .Values.enabled }}}}\n{CLASS}{{{{- end }}}}\n"),
        "f:1: this is an unrendered template",
    );
    has_fault(
        &CLASS.replace(": x", ": \"{{ .Values.p }}\""),
        "f:6: StorageClass é: provisioner: this is an unrendered template",
    );
}

#[test]
fn a_misspelling_is_named_with_its_line() {
    has_fault(
        &CLASS.replace("apiVersion", "apiversion"),
        "f:1: StorageClass é: missing field `apiVersion`",
    );
    has_fault(
        &CLASS.replace("StorageClass", "storageclass"),
        "f:2: storageclass é: kind: storage.k8s.io/v1beta1 has no such kind",
    );
    has_fault(
        &CLASS.replace("name:", "nmae:"),
        "f:3: StorageClass: metadata: missing field `name`",
    );
    has_fault(
        &format!("{:#}", policy(json!({"nodeGroups": {"statics": []}}))),
        "f:9: VolumePolicy default: spec.nodeGroups.statics: unknown field",
    );
}

#[test]
fn broken_syntax_is_a_fault() {
    has_fault(&format!("{CLASS}a: [1\nb: 2\n"), "not valid YAML");
    has_fault(
        &format!("{{\"items\":[{},\n{{\"kind\":\"Pod\"", class("c")),
        "f:2: the JSON value that starts here is cut short",
    );
}

#[test]
fn deep_nesting_is_refused() {
    let in_a_list = format!("{{\"items\":[{{}},{}", "{\"a\":".repeat(100_000));
    for text in ["[".repeat(100_000), "- ".repeat(100_000), in_a_list] {
        has_fault(&text, "nesting is deeper than the limit of 100");
    }
}

#[test]
fn aliases_that_expand_without_bound_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = (1..12)
        .map(level)
        .fold("a0: &a0 [x]\n".to_owned(), |text, line| text + &line);
    has_fault(&laughs, "aliases expand to more than the limit of 32 MiB");
}

#[test]
fn what_is_not_text_is_refused() {
    has_fault("\0\0\0\0", "f:1: this is not text");
    assert_eq!(
        load(b"a: 1\nb: \xe9\n").errors,
        ["f:2: this line is not valid UTF-8; save the file as UTF-8"]
    );
}

#[test]
fn broken_utf_16_is_named_with_its_line() {
    let half_a_pair = b"\xff\xfea\0\n\0\0\xd8b\0";
    assert_eq!(
        load(half_a_pair).errors,
        ["f:2: this line is not valid UTF-16; save the file as UTF-8"]
    );
}

#[test]
fn the_document_after_a_broken_one_is_still_read() {
    let loaded = load(format!("a: [\n---\n{CLASS}").as_bytes());
    assert_eq!(loaded.errors.len(), 1);
    assert_eq!(loaded.snapshot.infrastructure.classes.len(), 1);
}

#[test]
fn damaged_clusters_never_cause_a_panic() {
    let mut samples = vec![format!("{:#}", json!({"kind": "List", "items": base()})).into_bytes()];
    for file in
        Loaded::default().expand(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")])
    {
        samples.push(std::fs::read(file).unwrap());
    }
    let (mut rng, mut refused, mut violations) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..1500 {
        let loaded = load(&damage(&samples[rng.usize(..samples.len())], &mut rng));
        refused += usize::from(!loaded.errors.is_empty());
        violations += evaluate(&Context::new(
            &Fleet::new(loaded.snapshot.infrastructure),
            &loaded.snapshot.workloads,
            NOW,
        ))
        .findings
        .len();
    }
    assert!(
        refused > 300 && violations > 300,
        "{refused} refused, {violations} violations"
    );
}

#[test]
fn a_dump_that_is_cut_short_anywhere_is_refused() {
    let mut list =
        json!({"apiVersion": "v1", "items": [class("a"), volume("v", C)], "kind": "List"});
    list.sort_all_objects();
    for dump in [serde_saphyr::to_string(&list).unwrap(), format!("{list:#}")] {
        let whole = dump.trim_end();
        assert_eq!(load(whole.as_bytes()).errors, [""; 0]);
        for length in 0..whole.len() {
            assert!(
                !load(&whole.as_bytes()[..length]).errors.is_empty(),
                "{}",
                &whole[..length]
            );
        }
    }
}

#[test]
fn what_stands_in_place_of_the_objects_is_refused() {
    let page = json!({
        "apiVersion": "v1",
        "kind": "PodList",
        "metadata": {"continue": "token"},
        "items": [pod("p", &[])],
    });
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "code": 403, "message": "pods is forbidden"});
    let (kindless, bare) = (
        json!({"kind": null}),
        json!({"kind": null, "apiVersion": null}),
    );
    let in_list =
        |item: Value| json!({"apiVersion": "v1", "kind": "List", "items": [class("c"), item]});
    for (document, error) in [
        (page.clone(), "only one page"),
        (in_list(page), "only one page"),
        (status.clone(), "pods is forbidden"),
        (in_list(status), "pods is forbidden"),
        (
            json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "rows": []}),
            "no whole objects",
        ),
        (
            volume("v", C).with(kindless.clone()),
            "pv-v: missing field `kind`",
        ),
        (
            volume("v", C).with(bare.clone()),
            "pv-v: missing field `kind`",
        ),
        (
            in_list(volume("v", C).with(bare.clone())),
            "pv-v: missing field `kind`",
        ),
        (
            json!({"items": [volume("v", C).with(bare)]}),
            "missing field `kind`",
        ),
        (
            class("c").with(kindless).with(json!({"metadata": null})),
            "missing field `kind`",
        ),
    ] {
        for text in [
            document.to_string(),
            serde_saphyr::to_string(&document).unwrap(),
        ] {
            let errors = load(text.as_bytes()).errors;
            assert!(
                errors.len() == 1 && errors[0].contains(error),
                "{errors:?} lacks {error:?} for {text}"
            );
        }
    }
}

#[test]
fn an_empty_list_and_yaml_that_is_not_kubernetes_are_no_fault() {
    assert_eq!(
        classes_in("apiVersion: v1\nitems: []\nkind: List\nmetadata: {continue: ''}\n"),
        []
    );
    assert_eq!(
        classes_in(r#"{"apiVersion": "v1", "items": [], "kind": "List"}"#),
        []
    );
    for other in [
        "apiVersion: v1\nname: chart\nversion: 1.0.0\n",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nresources: [a.yaml]\n",
        "items: [milk]\nmetadata: {labels: {}}\n",
    ] {
        assert_eq!(classes_in(format!("{other}---\n{CLASS}")).len(), 1);
    }
}

#[test]
fn a_long_list_is_never_held_whole() {
    let items = "- a\n".repeat(manifest::MAX_VALUES + 1);
    let beside_a_class = |text: String| load(format!("{text}---\n{CLASS}").as_bytes());
    let outline = |loaded: Loaded| {
        assert_eq!(loaded.snapshot.infrastructure.classes.len(), 1);
        (loaded.errors.join(""), loaded.unjudged.join(""))
    };
    let (errors, unjudged) = outline(beside_a_class(items.clone()));
    assert_eq!((errors.as_str(), unjudged.as_str()), ("", ""));
    let (errors, unjudged) = outline(beside_a_class(format!("data:\n{items}")));
    assert!(errors.is_empty() && unjudged.contains("too large to read"));
    let (errors, _) = outline(beside_a_class(format!("{CLASS}mountOptions:\n{items}")));
    assert!(
        errors.starts_with("f:") && errors.ends_with("limit of 250000 values"),
        "{errors}"
    );

    let numbers = format!("[{}0]", "0,".repeat(2 << 20));
    let json = class("c")
        .with(json!({"padding": "?"}))
        .to_string()
        .replace("\"?\"", &numbers);
    assert_eq!(
        load(json.as_bytes()).errors,
        ["f:1: an object has more than the limit of 250000 values"]
    );
}

#[test]
fn each_item_of_a_list_has_the_limit_on_values_to_itself() {
    let options = vec!["a"; manifest::MAX_VALUES / 2].join(",");
    let item = |name: &str| {
        format!("- metadata:\n    name: {name}\n  provisioner: x\n  mountOptions: [{options}]\n")
    };
    let items = ["a", "b", "c"].map(item).concat();
    let list = format!("apiVersion: storage.k8s.io/v1\nkind: StorageClassList\nitems:\n{items}");
    assert_eq!(classes_in(list).len(), 3);
}
