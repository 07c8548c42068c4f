//! The disk is used after its snapshot began.

use super::scene::*;
use crate::support::*;

fn come_and_go(scene: &Scene, object: &Value) {
    scene.cluster.put(object);
    scene.cluster.delete(object);
}

fn set_finalizers(scene: &Scene, case: &Case, names: &[&str]) {
    scene
        .cluster
        .patch(&case.volume, &json!({"metadata": {"finalizers": names}}));
}

#[track_caller]
fn assert_copied_from_the_last_snapshot(scene: &Scene, case: &Case, snapshots: usize) {
    let all = scene.moto.snapshots(&case.name);
    assert_eq!(all.len(), snapshots);
    assert_eq!(
        scene.moto.of_disk(&scene.disk_of(case), "snapshotId"),
        all[snapshots - 1]
    );
}

#[test]
fn a_use_that_is_over_makes_it_start_over() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let mut signs = vec![SNAPSHOT, DELETE];
    let ran = scene.steer(&mut scene.command(&case, "--yes"), "", |call, _| {
        match signs.pop_if(|point| point.is(&call)) {
            // After the last check, the attacher gets in first.
            Some(DELETE) => set_finalizers(&scene, &case, &[PROVISIONER, ATTACHER]),
            Some(_) => come_and_go(&scene, &pod("app", &["data"]).with(on("gone"))),
            None => {}
        }
        pass(call);
    });
    let ran = ran.ok();
    assert!(
        ran.err.contains("attacher's finalizer") && ran.err.contains("pod default/app"),
        "{ran:#?}"
    );
    scene.assert_rescued(&case, 2);
    assert_copied_from_the_last_snapshot(&scene, &case, 3);
}

#[test]
fn a_use_between_two_runs_is_not_forgotten() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.kill_at(&case, "--yes", SNAPSHOT);
    let detach = scene.moto.attach(&case.disk);
    scene
        .rescue(&case, "--yes")
        .fails_with("is attached to instance");
    scene.moto.ec2(&detach);

    scene.kill_at(&case, "--yes", SNAPSHOT);
    come_and_go(&scene, &attachment("data", "gone"));
    // The pod is sent to the old zone while the volume is being deleted.
    let late = pod("app", &["data"]).with(on("gone"));
    let ran = scene.rescue_until(&case, "--yes", LIFT, |call, _| {
        scene.cluster.put(&late);
        pass(call);
    });
    ran.fails_with("VolumeAttachment va-data")
        .fails_with("the disk is in use: pod default/app");
    assert_eq!(scene.disk_of(&case), case.disk);

    scene.cluster.delete(&late);
    scene.rescue(&case, "--yes").ok();
    scene.assert_rescued(&case, 2);
    assert_copied_from_the_last_snapshot(&scene, &case, 4);
}

#[test]
fn without_the_history_only_the_attachers_finalizer_vouches_for_a_copy() {
    let scene = Scene::start();
    let expired =
        json!({"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410}});
    let never_attached = |_: &str| json!({"metadata": {"finalizers": [PROVISIONER]}});
    for (case, snapshots) in [
        (scene.stranded("vouched"), 1),
        (
            scene.bound("unvouched", C, "VolumeType=gp3", never_attached),
            2,
        ),
    ] {
        scene.kill_at(&case, "--yes", SNAPSHOT);
        let mut once = Some(());
        let forget =
            |call: Intercepted, _| match once.take_if(|()| call.head.contains("watch=true")) {
                Some(()) => call.answer(200, &format!("{expired}\n")).unwrap(),
                None => pass(call),
            };
        scene
            .steer(&mut scene.command(&case, "--yes"), "", forget)
            .ok();
        scene.assert_rescued(&case, 1);
        assert_copied_from_the_last_snapshot(&scene, &case, snapshots);
    }
}
