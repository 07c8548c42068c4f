//! The disk is used after its snapshot began.

use std::io::Write;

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
    scene.assert_copied_from_the_last_snapshot(&case, 3);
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
    scene.assert_copied_from_the_last_snapshot(&case, 4);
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
        scene.assert_copied_from_the_last_snapshot(&case, snapshots);
    }
}

#[test]
fn a_watch_that_is_cut_or_silent_proves_nothing() {
    let scene = Scene::start();
    let never_attached = |_: &str| json!({"metadata": {"finalizers": [PROVISIONER]}});
    for name in ["cut", "silent"] {
        let case = scene.bound(name, C, "VolumeType=gp3", never_attached);
        scene.kill_before(&case, "--yes", DELETE);
        come_and_go(&scene, &pod("app", &[name]).with(on("gone")));
        let (mut is_broken, mut held) = (true, Vec::new());
        let ran = scene.steer(&mut scene.command(&case, "--yes"), "", |mut call, _| {
            is_broken &= !PROTECT.is(&call);
            if !(is_broken && call.head.contains("/pods?") && call.head.contains("watch=true")) {
                pass(call);
            } else if name == "cut" {
                call.answer(200, "").unwrap();
            } else {
                call.client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                held.push(call);
            }
        });
        assert!(
            ran.ok()
                .err
                .contains("no longer shows whether the disk was used")
        );
        scene.assert_copied_from_the_last_snapshot(&case, 2);
    }
}

#[test]
fn other_pods_that_come_and_go_cost_no_copy() {
    let scene = Scene::start();
    let never_attached = |_: &str| json!({"metadata": {"finalizers": [PROVISIONER]}});
    let case = scene.bound("data", C, "VolumeType=gp3", never_attached);
    scene.cluster.put(&object("v1", "Namespace", "other"));
    // A watch of the claim's namespace cannot show that it has come so far.
    let elsewhere = json!({"metadata": {"namespace": "other"}});
    let stranger = pod("app", &["data"]).with(on("gone")).with(elsewhere);
    let ran = scene.rescue_until(&case, "--yes", DISK, |call, _| {
        come_and_go(&scene, &stranger);
        pass(call);
    });
    assert_eq!(ran.ok().err, "");
    scene.assert_copied_from_the_last_snapshot(&case, 1);
}
