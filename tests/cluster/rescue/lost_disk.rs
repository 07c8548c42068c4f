//! The old disk is lost before a rescue or its undo has ended.

use super::scene::*;

fn lose(scene: &Scene, case: &Case) {
    scene
        .moto
        .ec2(&format!("DeleteVolume&VolumeId={}", case.disk));
}

/// The undo names the copy as one to keep, and the rescue goes on with it.
#[track_caller]
fn only_the_copy_is_left(scene: &Scene, case: &Case) {
    let (copy, before) = (
        &scene.moto.disks(&case.name)[0],
        scene.cluster.get(&case.volume),
    );
    let refused = scene.rescue(case, "--undo --yes");
    let refused = refused.fails_with("an undo needs the old disk");
    let said = words(&refused.out);
    assert!(
        said.contains(copy) && said.contains("Delete none"),
        "{said}"
    );
    assert_eq!(to_delete(&refused), [""; 0]);
    assert_eq!(scene.cluster.get(&case.volume)["spec"], before["spec"]);

    let finished = scene.rescue(case, "--yes").ok();
    assert_eq!(scene.disk_of(case), *copy);
    assert_eq!(to_delete(&finished), scene.moto.snapshots(&case.name));
    assert!(!finished.out.contains("--undo"), "{finished:#?}");
    scene.assert_never_reclaimable(case);
}

#[test]
fn during_a_rescue() {
    let scene = Scene::start();
    let [recorded, unrecorded] = ["recorded", "unrecorded"].map(|name| scene.stranded(name));
    scene.kill_before(&recorded, "--yes", DELETE);
    scene.kill_at(&unrecorded, "--yes", DISK);
    for case in [recorded, unrecorded] {
        lose(&scene, &case);
        only_the_copy_is_left(&scene, &case);
    }
}

#[test]
fn before_any_disk_is_made() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.kill_at(&case, "--yes", SNAPSHOT);
    lose(&scene, &case);
    let ran = scene
        .rescue(&case, "--yes")
        .fails_with("No disk was deleted");
    let (said, snapshot) = (words(&ran.out), &scene.moto.snapshots("data")[0]);
    assert!(
        said.contains(snapshot) && said.contains("To bind a disk by hand"),
        "{said}"
    );
    assert_eq!(to_delete(&ran), [""; 0]);
}

#[test]
fn during_an_undo_that_was_stopped() {
    let scene = Scene::start();
    for (name, point) in [("absent", LIFT), ("back", CREATE)] {
        let case = scene.stranded(name);
        scene.rescue(&case, "--yes").ok();
        scene.kill_at(&case, "--undo --yes", point);
        lose(&scene, &case);
        only_the_copy_is_left(&scene, &case);
    }
}

#[test]
fn during_an_undo_that_is_running() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    scene.rescue(&case, "--yes").ok();
    let ran = scene.rescue_until(&case, "--undo --yes", DELETE, |call, _| {
        lose(&scene, &case);
        pass(call);
    });
    assert_eq!(to_delete(&ran.fails_with("needs the old disk")), [""; 0]);
    only_the_copy_is_left(&scene, &case);
}
