//! `allow-node-replacement` is consent to one roll.

use super::*;

fn two_taints() -> Fleet {
    fleet(&[policy(policy_taints(json!([ebs_taint(), efs_taint()])))])
}

/// The stored pool after each patch in turn, all under the default policy.
fn after(start: Value, patches: &[Value]) -> Value {
    patches.iter().fold(start, |old, patch| {
        admit(&fleet(&[]), &old.clone().with(patch.clone()), Some(&old)).0
    })
}

fn withdrawn() -> Value {
    annotations(json!({ALLOW: null}))
}

fn dropped() -> Value {
    startup_taints(Value::Null)
}

#[test]
fn a_second_taint_waits_for_a_second_consent() {
    let consented = after(pool("general"), &[replaceable()]);
    assert_eq!(consented, injected("general").with(replaceable()));
    for written in [consented.clone(), pool("general").with(replaceable())] {
        assert_eq!(
            admit(&two_taints(), &written, Some(&consented)).0,
            consented
        );
    }
    let again = admit(&two_taints(), &consented, Some(&injected("general"))).0;
    assert_eq!(*taints(&again), json!([ebs_taint(), efs_taint()]));
}

#[test]
fn consent_stands_until_the_pool_gets_its_first_taint() {
    let waiting = pool("general").with(replaceable());
    assert_eq!(
        *taints(&admit(&fleet(&[]), &waiting, Some(&waiting)).0),
        json!([ebs_taint()])
    );
}

#[test]
fn a_pool_that_is_created_again_brings_no_new_consent() {
    let survivor = node_claim("c", "general").with(spec(json!({"startupTaints": [ebs_taint()]})));
    let fleet = fleet(&[
        policy(policy_taints(json!([ebs_taint(), efs_taint()]))),
        survivor,
    ]);
    for manifest in [pool("general"), injected("general")] {
        assert_eq!(
            *taints(&admit(&fleet, &manifest.with(replaceable()), None).0),
            json!([ebs_taint()])
        );
    }
}

#[test]
fn the_consent_that_let_a_taint_in_does_not_let_it_go() {
    let stored = after(
        pool("general"),
        &[replaceable(), ignored(), dropped(), dropped()],
    );
    assert_eq!(*taints(&stored), json!([ebs_taint()]));
    assert!(taints(&after(stored, &[withdrawn(), replaceable(), dropped()])).is_null());
}

#[test]
fn new_consent_lets_a_taint_go_only_with_the_ignore_label_in_either_order() {
    for steps in [
        [ignored(), replaceable(), dropped()],
        [replaceable(), ignored(), dropped()],
    ] {
        assert!(taints(&after(injected("general"), &steps)).is_null());
    }
    assert_eq!(
        *taints(&after(injected("general"), &[replaceable(), dropped()])),
        json!([ebs_taint()])
    );
}

#[test]
fn the_consent_that_let_a_taint_go_does_not_let_it_back_in() {
    let unignored = labels(json!({"volumeguard.dev/ignore": null}));
    let stored = after(
        injected("general"),
        &[ignored(), replaceable(), dropped(), unignored, json!({})],
    );
    assert!(taints(&stored).is_null(), "{stored}");
}

#[test]
fn a_pool_that_is_created_again_brings_no_consent_to_drop_its_taint() {
    let survivor = node_claim("c", "general").with(spec(json!({"startupTaints": [ebs_taint()]})));
    let manifest = pool("general").with(replaceable()).with(ignored());
    let stored = admit(&fleet(&[survivor]), &manifest, None).0;
    assert_eq!(*taints(&stored), json!([ebs_taint()]));
    assert_eq!(
        *taints(&admit(&fleet(&[]), &manifest, Some(&stored)).0),
        json!([ebs_taint()])
    );
}

#[test]
fn consent_stays_used_when_the_taint_has_moved_into_the_manifest() {
    let unmarked = pool("general")
        .with(replaceable())
        .with(startup_taints(json!([ebs_taint()])));
    assert_eq!(admit(&two_taints(), &unmarked, Some(&unmarked)).0, unmarked);
}
