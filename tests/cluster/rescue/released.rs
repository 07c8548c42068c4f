//! A rescue that the release with version 1 of the journal began.

use super::ec2::{TAG, elements};
use super::scene::*;
use crate::support::*;

/// The stored journal, for a copy that is ready to go in, and the mark and tags that go with it.
fn stopped_before_the_swap(scene: &Scene, name: &str) -> Case {
    let case = scene.stranded(name);
    let stored = std::fs::read_to_string(root().join("tests/stored/v1/rescue.json")).unwrap();
    let mut journal: Value = serde_json::from_str(&stored).unwrap();
    let id = format!("{:016x}", fastrand::u64(..));
    let mark = json!({"id": id, "reclaimPolicy": "Delete", "zone": B}).to_string();
    let finalizers = [PROVISIONER, "kubernetes.io/pv-protection"];
    let marked = scene.cluster.patch(
        &case.volume,
        &json!({
            "metadata": {"annotations": {TAG: mark}, "finalizers": finalizers},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
        }),
    );
    let make = |action: &str, resource: &str| {
        let tag = "TagSpecification.1.Tag";
        let answer = scene.moto.ec2(&format!(
            "{action}&TagSpecification.1.ResourceType={resource}&{tag}.1.Key=claim&\
             {tag}.1.Value={name}&{tag}.2.Key={TAG}&{tag}.2.Value={id}-1"
        ));
        elements(&answer, &format!("{resource}Id"))[0].to_owned()
    };
    let old = &case.disk;
    let snapshot = make(
        &format!("CreateSnapshot&VolumeId={old}&Description=volumeguard+rescue+of+{old}"),
        "snapshot",
    );
    let disk = make(
        &format!("CreateVolume&SnapshotId={snapshot}&AvailabilityZone={B}"),
        "volume",
    );
    let version = &marked["metadata"]["resourceVersion"];
    journal["original"] = case.volume.clone();
    let copy = json!({
        "unusedUntil": {"pods": version, "attachments": version},
        "snapshot": snapshot,
        "disk": disk,
        "settings": null,
    });
    let journal = journal.with(json!({"id": id, "step": "Swap", "copy": copy}));
    std::fs::create_dir_all(scene.here().join("rescue")).unwrap();
    std::fs::write(case.journal(&scene.here()), journal.to_string()).unwrap();
    case
}

#[test]
fn it_is_finished_with_its_own_copy_and_undone() {
    let scene = Scene::start();
    let case = stopped_before_the_swap(&scene, "data");
    let ran = scene.rescue(&case, "--yes").ok();
    scene.assert_rescued(&case, 1);
    assert_eq!(
        to_delete(&ran),
        [&case.disk, &scene.moto.snapshots("data")[0]]
    );
    scene.rescue(&case, "--undo --yes").ok();
    scene.assert_undone(&case);
}

#[test]
fn its_mark_vouches_for_no_copy_once_the_history_has_expired() {
    let scene = Scene::start();
    let case = stopped_before_the_swap(&scene, "data");
    scene.rescue_without_history(&case, "--yes").ok();
    scene.assert_rescued(&case, 2);
}

#[test]
fn it_is_finished_or_undone_from_the_middle_of_the_swap() {
    let scene = Scene::start();
    let [finished, undone] = ["finished", "undone"].map(|name| {
        let case = stopped_before_the_swap(&scene, name);
        scene.cluster.delete(&case.volume);
        let lift = json!({"metadata": {"finalizers": null}});
        scene.cluster.patch(&case.volume, &lift);
        case
    });
    scene.rescue(&finished, "--yes").ok();
    scene.assert_rescued(&finished, 1);
    scene.rescue(&undone, "--undo --yes").ok();
    scene.assert_undone(&undone);
}
