//! A rescue that loses its claim or its journal, or that EC2 keeps waiting.

use std::time::{Duration, Instant};

use super::ec2::TAG;
use super::scene::*;
use crate::support::*;

#[track_caller]
fn assert_unmarked(scene: &Scene, case: &Case, policy: &str) {
    let stored = scene.cluster.get(&case.volume);
    assert_eq!(stored["metadata"]["annotations"][TAG], Value::Null);
    assert_eq!(stored["spec"]["persistentVolumeReclaimPolicy"], policy);
}

#[test]
fn a_deleted_claims_rescue_lists_what_is_left_and_can_be_closed() {
    let scene = Scene::start();
    for name in ["gone", "created-again"] {
        let case = scene.stranded(name);
        let stopped = scene.rescue_until(&case, "--yes", DISK, |call, _| {
            scene.cluster.delete(&case.claim);
            if name != "gone" {
                scene.cluster.put(&new_claim(name, "gp3"));
            }
            pass(call);
        });
        let close = format!("run: volumeguard rescue pvc/{name} -n default --undo\n");
        stopped.fails_with(&close);
        let left = [scene.moto.disks(name), scene.moto.snapshots(name)].concat();
        assert_eq!(left.len(), 3);

        let listed = scene.rescue(&case, "--yes").fails_with(&close);
        for ran in [listed, scene.rescue(&case, "--undo --yes").ok()] {
            assert!(left.iter().all(|id| ran.out.contains(id)), "{ran:#?}");
            assert_eq!(to_delete(&ran), [""; 0]);
        }
        assert_unmarked(&scene, &case, "Retain");
        scene.assert_never_reclaimable(&case);
    }
}

#[test]
fn a_rescue_whose_journal_is_lost_can_be_ended() {
    let scene = Scene::start();
    let stop_and_lose = |name: &str, point: Point| {
        let case = scene.stranded(name);
        scene.kill_at(&case, "--yes", point);
        std::fs::remove_file(case.journal(&scene.here())).unwrap();
        case
    };
    let unmoved = stop_and_lose("unmoved", SNAPSHOT);
    let ran = scene.rescue(&unmoved, "--undo --yes").ok();
    assert_eq!(to_delete(&ran), scene.moto.snapshots("unmoved"));
    assert_unmarked(&scene, &unmoved, "Delete");

    let moved = stop_and_lose("moved", CREATE);
    becomes(&"Bound", || {
        scene.cluster.get(&moved.claim)["status"]["phase"].clone()
    });
    scene
        .rescue(&moved, "--undo --yes")
        .fails_with("An undo needs its journal");
    assert_eq!(scene.rescue(&moved, "").code, 1, "it asks first");
    let ran = scene.rescue(&moved, "--yes").ok();
    assert_eq!(
        to_delete(&ran),
        [&moved.disk, &scene.moto.snapshots("moved")[0]]
    );
    scene.assert_rescued(&moved, 1);
}

#[test]
fn an_undo_keeps_what_was_edited_since_the_rescue() {
    let scene = Scene::start();
    let case = scene.bound("data", C, "VolumeType=gp3", |_| {
        labels(json!({ZONE: C, "tier": "old"}))
    });
    scene.rescue(&case, "--yes").ok();
    let edits = labels(json!({"team": "shop", "tier": null}))
        .with(annotations(json!({"backup": "daily"})))
        .with(spec(json!({"mountOptions": ["noatime"]})));
    let grown = spec(json!({"capacity": {"storage": "50Gi"}}));
    scene
        .cluster
        .patch(&case.volume, &edits.clone().with(grown));
    scene.kill_at(&case, "--undo --yes", LIFT);
    scene.rescue(&case, "--undo --yes").ok();

    let (stored, expected) = (scene.cluster.get(&case.volume), case.volume.with(edits));
    assert_eq!(stored["spec"], expected["spec"]);
    assert_eq!(
        stored["metadata"]["labels"],
        json!({ZONE: C, "team": "shop"})
    );
    assert_eq!(
        stored["metadata"]["annotations"],
        expected["metadata"]["annotations"]
    );
}

#[test]
fn snapshot_limits_and_a_disk_that_is_listed_late_are_waited_for() {
    /// The `aws` program and a pause come on top of this.
    const LATE: Duration = Duration::from_secs(31);
    let scene = Scene::start();
    let case = scene.stranded("data");
    let mut limits = vec![
        "ConcurrentSnapshotLimitExceeded",
        "SnapshotCreationPerVolumeRateExceeded",
    ];
    let (mut made, mut is_listed) = (None::<Instant>, false);
    let ran = scene.steer(&mut scene.command(&case, "--yes"), "", |call, _| {
        if let Some(code) = limits.pop_if(|_| SNAPSHOT.is(&call)) {
            let error = format!("<Error><Code>{code}</Code><Message>No</Message></Error>");
            return call
                .answer(
                    400,
                    &format!("<Response><Errors>{error}</Errors></Response>"),
                )
                .unwrap();
        }
        if let Some(made) = made.filter(|_| !is_listed) {
            is_listed = made.elapsed() > LATE;
            return call
                .answer(200, "<Response><volumeSet/></Response>")
                .unwrap();
        }
        if DISK.is(&call) {
            // moto's disks are available at once.
            let (_, answer) = read_response(call.send_on().unwrap()).unwrap();
            made = Some(Instant::now());
            return call
                .answer(200, &answer.replace("available", "creating"))
                .unwrap();
        }
        pass(call);
    });
    assert_eq!(ran.ok().err, "");
    assert!(limits.is_empty() && is_listed);
    scene.assert_rescued(&case, 1);
}

#[test]
fn a_pod_that_waits_for_its_whole_disk_is_foretold_and_the_rate_is_kept() {
    let scene = Scene::start();
    let blocking = json!({"csi": {"volumeAttributes": {"blockattachuntilinitialized": "true"}}});
    let case = scene.bound("data", C, "VolumeType=gp3", |_| spec(blocking.clone()));
    let mut request = String::new();
    let ran = scene.steer(&mut scene.command(&case, "--yes"), "", |call, _| {
        if DISK.is(&call) {
            request.clone_from(&call.body);
        }
        if !call.body.contains("VolumeId.1=") {
            return pass(call);
        }
        // moto keeps no rate.
        let (_, answer) = read_response(call.send_on().unwrap()).unwrap();
        let rate = "<volumeInitializationRate>100</volumeInitializationRate><size>";
        call.answer(200, &answer.replace("<size>", rate)).unwrap();
    });
    let said = ran.ok().err;
    assert!(
        said.contains("blockAttachUntilInitialized") && said.contains("up to 4 minutes"),
        "{said}"
    );
    assert!(
        request.contains("VolumeInitializationRate=100"),
        "{request}"
    );
}
