//! The state that `zones` gives each zone.

use super::*;

fn state_of(zone: &str, objects: &[Value]) -> ZoneState {
    let (fleet, workloads) = cluster(objects);
    overview(&Context::new(&fleet, &workloads, NOW))[&Zone::new(zone)].state
}

#[test]
fn a_zone_where_a_pool_can_launch_is_served() {
    assert_eq!(state_of(B, &base()), ZoneState::Served);
}

#[test]
fn a_zone_with_a_stranded_volume_says_so() {
    assert_eq!(
        state_of(C, &base_with(&[volume("c", C), claim("c")])),
        ZoneState::Stranded
    );
}

#[test]
fn a_zone_with_only_a_released_volume_has_no_group() {
    assert_eq!(
        state_of(C, &base_with(&[volume("c", C)])),
        ZoneState::NoGroup
    );
}

#[test]
fn such_a_zone_is_unknown_while_a_group_is() {
    let objects = base_with(&[volume("c", C), claim("c"), unknown_pool()]);
    assert_eq!(state_of(C, &objects), ZoneState::Unknown);
}

#[test]
fn a_zone_that_only_a_multi_zone_group_could_reach_is_blocked() {
    let groups = static_groups(json!([{"name": "a", "zones": [A, B], "minSize": 1}]));
    let objects = [
        policy(groups),
        driver(),
        autoscaler("v1.34.0"),
        node("n1", A).with(in_group("a")),
        volume("c", B),
        claim("c"),
    ];
    assert_eq!(state_of(B, &objects), ZoneState::Blocked);
}

#[test]
fn a_zone_whose_nodes_take_no_pod_has_no_free_slot() {
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    for (fault, state) in [
        (spec(json!({"unschedulable": true})), ZoneState::Cordoned),
        (unready, ZoneState::NotReady),
        (
            spec(json!({"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]})),
            ZoneState::Cordoned,
        ),
    ] {
        let (fleet, workloads) =
            cluster(&base_with(&[node("c", C).with(fault), csi_node("c", 25)]));
        let zones = overview(&Context::new(&fleet, &workloads, NOW));
        let of = |zone: &str| {
            (
                zones[&Zone::new(zone)].state,
                zones[&Zone::new(zone)].free_slots,
            )
        };
        assert_eq!([of(A), of(C)], [(ZoneState::Served, 25), (state, 0)]);
    }
}
