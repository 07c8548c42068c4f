//! What is refused before anything changes.

use super::scene::*;
use crate::support::*;

#[test]
fn a_disk_in_use_and_a_zone_that_is_no_better_are_refused() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    let refused = |flags: &str, words: &str| {
        assert_eq!(scene.rescue(&case, flags).fails_with(words).code, 2);
        scene.assert_untouched(&case);
    };
    refused("--undo --yes", "no rescue of claim default/data to undo");
    refused(
        "--yes --zone eu-west-1a",
        "is not a zone of the volume's region, us-east-1",
    );
    refused(
        "--yes --zone us-east-1d",
        "would be stranded in us-east-1d too",
    );

    let detach = scene.moto.attach(&case.disk);
    refused("--yes", "is attached to instance i-");
    scene.moto.ec2(&detach);
    for (user, words) in [
        (
            attachment("data", "gone"),
            "VolumeAttachment va-data has the volume attached to node gone",
        ),
        (
            pod("app", &["data"]).with(on("gone")),
            "pod default/app uses the claim on node gone",
        ),
    ] {
        scene.cluster.put(&user);
        refused("--yes", words);
        scene.cluster.delete(&user);
    }
}

#[test]
fn nothing_is_changed_without_aws_in_the_right_account_or_without_consent() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    for (variable, value, words) in [
        ("PATH", "/nonexistent", "the aws program is not on PATH"),
        (
            "AWS_REGION",
            "eu-west-1",
            "in region us-east-1, but AWS_REGION is eu-west-1",
        ),
    ] {
        let mut command = scene.command(&case, "--yes");
        scene
            .steer(command.env(variable, value), "", |call, _| pass(call))
            .fails_with(words);
    }
    scene
        .steer(&mut scene.command(&case, "--yes"), "", in_another_account)
        .fails_with("They may be for another account");
    assert_eq!(
        scene
            .steer(&mut scene.command(&case, ""), "n\n", |call, _| pass(call))
            .code,
        1
    );
    scene.assert_untouched(&case);
}

#[test]
fn a_missing_permission_is_named_before_any_change() {
    let scene = Scene::start();
    let case = scene.stranded("data");
    for (call_words, words) in [
        ("Action=DescribeVolumes", "needs ec2:DescribeVolumes"),
        ("Action=DescribeSnapshots", "needs ec2:DescribeSnapshots"),
        ("Action=CreateSnapshot", "needs ec2:CreateSnapshot"),
        ("Action=CreateVolume", "needs ec2:CreateVolume"),
        (
            "PATCH /api/v1/persistentvolumes",
            "cannot patch volume pv-data",
        ),
        (
            "DELETE /api/v1/persistentvolumes",
            "cannot delete volume pv-data",
        ),
        (
            "POST /api/v1/persistentvolumes",
            "cannot create volume pv-data",
        ),
        ("pods?&watch=true", "cannot watch pods"),
    ] {
        let without_it = |call: Intercepted, _| {
            if call.head.contains(call_words) || call.body.contains(call_words) {
                refuse(call)
            } else {
                pass(call)
            }
        };
        scene
            .steer(&mut scene.command(&case, "--yes"), "", without_it)
            .fails_with(words);
        scene.assert_untouched(&case);
    }
}
