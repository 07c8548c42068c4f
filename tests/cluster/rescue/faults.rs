//! The command is killed, or refused, at each of its writes.

use super::scene::*;
use crate::support::*;

const WRITES: [Point; 7] = [PROTECT, SNAPSHOT, DISK, DELETE, LIFT, CREATE, RELEASE];
const WRITES_OF_UNDO: [Point; 5] = [PROTECT, DELETE, LIFT, CREATE, RELEASE];

/// Refuses the call at `point` for as long as the command runs.
#[track_caller]
fn refuse_at(scene: &Scene, case: &Case, flags: &str, point: Point) {
    let refuse_there = |call: Intercepted, _| {
        if point.is(&call) {
            refuse(call)
        } else {
            pass(call)
        }
    };
    let ran = scene.steer(&mut scene.command(case, flags), "", refuse_there);
    assert_eq!(ran.fails_with("No disk was deleted").code, 2);
}

/// Each run goes on from the last, and is stopped one write later.
fn reruns_finish(stop: fn(&Scene, &Case, &str, Point)) {
    let scene = Scene::start();
    let case = scene.stranded("data");
    for point in WRITES {
        stop(&scene, &case, "--yes", point);
    }
    scene.rescue(&case, "--yes").ok();
    scene.assert_rescued(&case, 1);
    assert_eq!(scene.moto.snapshots("data").len(), 1);

    for point in WRITES_OF_UNDO {
        stop(&scene, &case, "--undo --yes", point);
    }
    scene.rescue(&case, "--undo --yes").ok();
    scene.assert_undone(&case);
    assert_eq!(scene.moto.disks("data").len(), 2);
}

fn undo_takes_back(stop: fn(&Scene, &Case, &str, Point)) {
    let scene = Scene::start();
    for (index, point) in WRITES.into_iter().enumerate() {
        let case = scene.stranded(&format!("data-{index}"));
        stop(&scene, &case, "--yes", point);
        let was_changed = scene.cluster.get(&case.volume) != case.volume;
        scene.rescue(&case, "--undo --yes").ok();
        if was_changed {
            scene.assert_undone(&case);
        } else {
            assert_eq!(
                (point, scene.cluster.get(&case.volume)),
                (PROTECT, case.volume)
            );
        }
    }
}

#[test]
fn a_rerun_finishes_after_a_kill_at_each_write() {
    reruns_finish(Scene::kill_at);
}

#[test]
fn a_rerun_finishes_after_a_refusal_of_each_write() {
    reruns_finish(refuse_at);
}

#[test]
fn undo_takes_back_a_run_that_was_killed_at_any_write() {
    undo_takes_back(Scene::kill_at);
}

#[test]
fn undo_takes_back_a_run_that_was_refused_any_write() {
    undo_takes_back(refuse_at);
}

#[test]
fn a_failure_in_the_swap_leaves_the_claim_a_volume_and_an_interrupt_waits_for_it() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let snapshot_of = |state: &str, progress: &str| {
        let item = format!(
            "<snapshotId>snap-1</snapshotId><status>{state}</status><progress>{progress}</progress>"
        );
        format!("<Response><snapshotSet><item>{item}</item></snapshotSet></Response>")
    };
    // moto's snapshots are complete at once, so these answers are the test's own.
    let mut answers = vec![
        snapshot_of("error", ""),
        snapshot_of("pending", "40%"),
        "<Response><snapshotSet/></Response>".to_owned(),
    ];
    let slow_then_failing = |call: Intercepted, _| {
        if call.body.contains("Action=DescribeSnapshots") {
            call.answer(200, &answers.pop().unwrap()).unwrap()
        } else {
            pass(call)
        }
    };
    let ran = scene.steer(&mut scene.command(&case, "--yes"), "", slow_then_failing);
    assert!(
        ran.fails_with("snapshot snap-1 has failed")
            .out
            .contains("Snapshot snap-1: 40%\n")
    );

    scene
        .rescue_until(&case, "--yes", CREATE, |call, _| refuse(call))
        .fails_with("cannot create volume pv-data");
    assert_eq!(scene.disk_of(&case), case.disk);
    scene
        .rescue(&case, "--yes --zone us-east-1b")
        .fails_with("to us-east-1a is unfinished");

    let interrupt = |call: Intercepted, id| {
        scene
            .steer(&mut scene.command(&case, "--yes"), "", |call, _| pass(call))
            .fails_with("another rescue of this claim is running");
        signal(id, "INT");
        pass(call);
    };
    scene
        .rescue_until(&case, "--yes", DELETE, interrupt)
        .fails_with("interrupted");
    assert_ne!(scene.disk_of(&case), case.disk);

    // A volume whose claim has gone must not get the policy Delete back.
    scene.cluster.delete(&case.claim);
    scene
        .rescue(&case, "--yes")
        .fails_with("claim data is not in namespace default");
    becomes(&"Released", || {
        scene.cluster.get(&case.volume)["status"]["phase"].clone()
    });
    scene.assert_never_reclaimable(&case);
}

#[test]
fn another_account_and_another_machine_spoil_nothing() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    refuse_at(&scene, &case, "--yes", DELETE);
    let ran = scene.steer(&mut scene.command(&case, "--yes"), "", in_another_account);
    assert!(
        !ran.fails_with("They may be for another account")
            .err
            .contains("starts over")
    );

    let mut elsewhere = scene.command(&case, "--yes --backup-dir");
    elsewhere
        .arg(scene.cluster.path("elsewhere"))
        .env("AWS_CLI_ERROR_FORMAT", "json");
    scene.steer(&mut elsewhere, "", |call, _| pass(call)).ok();
    scene
        .rescue(&case, "--yes")
        .fails_with("someone else has replaced it");
    let closed = scene.rescue(&case, "--undo --yes").ok();
    assert!(
        closed
            .out
            .contains(&format!("--volume-id {} ", scene.moto.disks("data")[1]))
    );
    scene.assert_rescued(&case, 2);
}
