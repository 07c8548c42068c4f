//! A journal that another machine has overtaken, once the history has expired.

use super::scene::*;
use crate::support::*;

#[test]
fn a_copy_is_not_used_after_a_copy_of_its_journal_has_started_over() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.kill_before(&case, "--yes", DELETE);
    let second = scene.elsewhere(&case, "second");
    run_a_pod(&scene.cluster, &case);
    scene.kill_at(&case, &second, SNAPSHOT);

    let ran = scene.rescue_without_history(&case, "--yes").ok();
    scene.assert_copied_from_the_last_snapshot(&case, 3);
    assert!(ran.err.contains("another run has been at the volume"));
    scene.assert_rescued(&case, 2);
}

#[test]
fn a_copy_is_not_used_after_another_rescue_has_deleted_the_volume() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let second = scene.elsewhere(&case, "second");
    scene.kill_before(&case, "--yes", DELETE);
    run_a_pod(&scene.cluster, &case);
    scene.kill_at(&case, &second, LIFT);
    assert!(scene.cluster.get(&case.volume).is_null());

    scene.rescue_without_history(&case, "--yes").ok();
    scene.assert_copied_from_the_last_snapshot(&case, 3);
}

#[test]
fn the_old_disk_is_not_put_back_once_the_claim_has_moved_on() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let second = scene.elsewhere(&case, "second");
    scene.kill_before(&case, "--yes", DELETE);
    scene.rescue(&case, &second).ok();
    run_a_pod(&scene.cluster, &case);
    let current = scene.disk_of(&case);
    scene.kill_at(&case, &format!("{second} --zone {B}"), LIFT);

    for flags in ["--yes", "--undo --yes"] {
        let ran = scene.rescue_without_history(&case, flags);
        ran.fails_with(&format!("last had disk {current}"));
        assert!(scene.cluster.get(&case.volume).is_null());
    }
    scene.rescue(&case, &second).ok();
    scene.assert_copied_from_the_last_snapshot(&case, 3);
}

/// Refuses every write to a claim, as the role of the first release does.
fn kill_without_a_note(scene: &Scene, case: &Case, flags: &str) -> Ran {
    scene.steer(&mut scene.command(case, flags), "", |call, id| {
        if call.head.starts_with("PATCH /api/v1/namespaces/") {
            refuse(call);
        } else if LIFT.is(&call) {
            signal(id, "KILL");
            call.lose_the_answer().unwrap();
        } else {
            pass(call);
        }
    })
}

#[test]
fn without_the_right_to_the_claim_only_the_latest_journal_goes_on() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let second = scene.elsewhere(&case, "second");
    scene.kill_at(&case, "--yes", DISK);
    run_a_pod(&scene.cluster, &case);
    let killed = kill_without_a_note(&scene, &case, &second);
    assert!(killed.err.contains("you may not patch claim default/data"));

    scene
        .rescue_without_history(&case, "--yes")
        .fails_with("A later run has taken snapshot");
    let ran = scene.rescue_without_history(&case, &second).ok();
    assert!(ran.err.contains("has no note of its disk"), "{ran:#?}");
    scene.assert_copied_from_the_last_snapshot(&case, 3);
}

#[test]
fn a_stopped_undo_does_not_go_on_over_a_later_rescue() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let second = format!("{} --zone {B}", scene.elsewhere(&case, "second"));
    scene.rescue(&case, &format!("--yes --zone {A}")).ok();
    scene.kill_before(&case, "--undo --yes", PROTECT);
    scene.kill_at(&case, &second, LIFT);

    for flags in ["--yes", "--undo --yes"] {
        let ran = scene.rescue(&case, flags).fails_with("a later rescue");
        assert_eq!(to_delete(&ran), [""; 0]);
    }
    scene.rescue(&case, &second).ok();
    assert_eq!(scene.disk_of(&case), scene.moto.disks("data")[2]);
}

#[test]
fn without_a_note_a_later_snapshot_of_a_disk_that_the_journal_missed_stops_it() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.kill_at(&case, &format!("--yes --zone {A}"), DISK);
    let second = scene.elsewhere(&case, "second");
    scene.rescue(&case, &second).ok();
    kill_without_a_note(&scene, &case, &format!("{second} --zone {B}"));

    scene
        .rescue(&case, "--yes")
        .fails_with("A later run has taken snapshot");
    assert!(scene.cluster.get(&case.volume).is_null());
}

#[test]
fn a_note_vouches_for_no_volume_that_someone_else_has_deleted() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.kill_before(&case, "--yes", DELETE);
    run_a_pod(&scene.cluster, &case);
    scene.cluster.delete(&case.volume);
    scene
        .cluster
        .patch(&case.volume, &json!({"metadata": {"finalizers": null}}));

    scene.rescue_without_history(&case, "--yes").ok();
    scene.assert_copied_from_the_last_snapshot(&case, 2);
}
