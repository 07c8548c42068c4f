use super::*;
use crate::fixtures::*;

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";

const ATTACHER: &str = "external-attacher/ebs-csi-aws-com";
const PROTECTION: &str = "kubernetes.io/pv-protection";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

fn stored(json: Value) -> StoredVolume {
    json.try_into().unwrap()
}

fn to_a(id: Option<&str>) -> ZoneChange {
    ZoneChange {
        from: Zone::new(C),
        to: Zone::new(A),
        to_zone_id: id.map(Str::from),
    }
}

fn with_terms(terms: &[Vec<Value>]) -> Value {
    let terms: Value = terms
        .iter()
        .map(|term| json!({"matchExpressions": term}))
        .collect();
    spec(json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}))
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

fn deletable() -> Value {
    volume("data", C)
        .with(spec(json!({"persistentVolumeReclaimPolicy": "Delete"})))
        .with(finalizers(&[PROTECTION, ATTACHER]))
}

#[test]
fn the_new_volume_differs_in_its_disk_and_its_zone_alone() {
    let volume_in = |zone: &str, disk: &str| {
        volume("data", zone)
            .with(pinned_to(EBS_ZONE, zone))
            .with(labels(
                json!({ZONE: zone, BETA_ZONE: zone, "rack": zone, "team": "shop"}),
            ))
            .with(annotations(json!({PROVISIONED_BY: DRIVER, "site": zone})))
            .with(finalizers(&[PROTECTION, "example.com/backup"]))
            .with(spec(json!({
                "claimRef": {"uid": "1"},
                "mountOptions": ["noatime"],
                "persistentVolumeReclaimPolicy": "Delete",
                "volumeAttributesClassName": "fast",
                "csi": {"volumeHandle": disk, "fsType": "xfs", "volumeAttributes": {"a": "b"}},
            })))
    };
    let old = volume_in(C, "vol-1")
        .with(json!({"metadata": {"uid": "2", "resourceVersion": "3"}}))
        .with(annotations(json!({names::LAST_APPLIED: "{}"})));
    assert_eq!(
        stored(old).moved("vol-2", &to_a(None)).json().clone(),
        volume_in(A, "vol-2").with(json!({"status": null}))
    );
}

#[test]
fn an_in_tree_volume_comes_out_as_csi() {
    let region = |key: &str| requirement(key, "In", &["us-east-1"]);
    let old = in_tree_volume("data", C)
        .with(with_terms(&[vec![
            requirement(BETA_ZONE, "In", &[C]),
            region(names::BETA_REGION),
        ]]))
        .with(annotations(
            json!({PROVISIONED_BY: IN_TREE, MIGRATED_TO: DRIVER}),
        ))
        .with(finalizers(&[PROTECTION, IN_TREE_FINALIZER, ATTACHER]))
        .with(spec(
            json!({"awsElasticBlockStore": {"fsType": "xfs", "partition": 2, "readOnly": true}}),
        ));
    let csi = json!({
        "volumeHandle": "vol-2",
        "fsType": "xfs",
        "readOnly": true,
        "volumeAttributes": {"partition": "2"},
    });
    let new = volume("data", A)
        .with(with_terms(&[vec![
            requirement(ZONE, "In", &[A]),
            region(names::REGION),
        ]]))
        .with(annotations(json!({PROVISIONED_BY: DRIVER})))
        .with(finalizers(&[PROTECTION]))
        .with(labels(json!({})))
        .with(json!({"spec": {"csi": csi}, "status": null}));
    assert_eq!(stored(old).moved("vol-2", &to_a(None)).json().clone(), new);
}

#[test]
fn a_volume_that_no_provisioner_made_is_not_given_to_one() {
    let new = stored(in_tree_volume("data", C)).moved("vol-2", &to_a(None));
    assert_eq!(new.json()["metadata"]["annotations"], json!({}));
    assert_eq!(
        new.json()["spec"]["csi"],
        json!({"driver": DRIVER, "volumeHandle": "vol-2"})
    );
}

#[test]
fn every_term_names_the_new_zone_and_no_other() {
    let is = |key: &str, value: &str| requirement(key, "In", &[value]);
    let moved = |old: Value, id: Option<&str>| {
        let new = stored(volume("data", C).with(old)).moved("vol-2", &to_a(id));
        spec(json!({"nodeAffinity": new.json()["spec"]["nodeAffinity"]}))
    };
    let plain = with_terms(&[vec![is(ZONE, A)]]);
    assert_eq!(moved(spec(json!({"nodeAffinity": null})), None), plain);
    assert_eq!(
        moved(
            with_terms(&[vec![is(ZONE, C)], vec![is(BETA_ZONE, C)]]),
            None
        ),
        plain
    );
    assert_eq!(
        moved(
            with_terms(&[vec![requirement(ZONE, "NotIn", &[A, B])]]),
            None
        ),
        plain
    );
    let by_id = || with_terms(&[vec![is(ZONE_ID, "use1-az3")]]);
    assert_eq!(moved(by_id(), None), plain);
    assert_eq!(
        moved(by_id(), Some("use1-az1")),
        with_terms(&[vec![is(ZONE_ID, "use1-az1"), is(ZONE, A)]])
    );
    assert_eq!(
        moved(with_terms(&[vec![is("os", "linux")]]), None),
        with_terms(&[vec![is("os", "linux"), is(ZONE, A)]])
    );
}

#[test]
fn a_zone_id_among_the_labels_is_changed_or_dropped() {
    let old = stored(volume("data", C).with(labels(json!({ZONE_ID: "use1-az3"}))));
    let labels = |id| old.moved("vol-2", &to_a(id)).json()["metadata"]["labels"].clone();
    assert_eq!(
        (labels(Some("use1-az1")), labels(None)),
        (json!({ZONE_ID: "use1-az1"}), json!({}))
    );
}

#[test]
fn protection_remembers_the_policy_however_often_it_is_given() {
    let original = stored(deletable());
    let protected = original.protected("one").protected("two");
    assert!(protected.is_retained() && protected.is_marked_by("two"));
    assert!(original.was_attached() && !protected.was_attached());
    assert_eq!(
        protected.released(&original).json().clone(),
        deletable().with(json!({"status": null, "metadata": {"annotations": {}}}))
    );
}

#[test]
fn a_mark_that_someone_has_spoilt_leaves_the_volume_retained() {
    let spoilt = stored(deletable())
        .protected("one")
        .patched(&annotations(json!({names::RESCUE: "?"})));
    assert_eq!(spoilt.reclaim_policy(), "Retain");
}

#[test]
fn what_is_no_volume_is_refused() {
    for json in [
        json!(null),
        json!([]),
        json!({"metadata": {"name": "pv"}}),
        deletable().with(json!({"metadata": {"labels": 1}})),
    ] {
        assert!(StoredVolume::try_from(json).is_err());
    }
}
