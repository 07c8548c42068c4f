//! Node groups from each source, and when they are all known.

use crate::fixtures::*;
use crate::groups::Fleet;
use crate::text::join;

fn fleet(objects: &[Value]) -> Fleet {
    cluster(&[&[driver()], objects].concat()).0
}

/// The last letters of the zones, and the reasons of the gaps.
fn outline(objects: &[Value]) -> (String, String) {
    let fleet = fleet(objects);
    (
        fleet
            .zones
            .iter()
            .filter_map(|zone| zone.0.chars().last())
            .collect(),
        join(fleet.gaps.iter().map(|gap| gap.reason), ","),
    )
}

/// Checks the zones of a pool whose node class has subnets in zones a, b and c.
#[track_caller]
fn has_zones(patch: Value, zones: &str) {
    let objects = [node_class("default", &[A, B, C]), pool("p").with(patch)];
    assert_eq!(outline(&objects), (zones.into(), String::new()));
}

fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
    template(json!({"requirements": [requirement(key, operator, values)]}))
}

#[test]
fn a_pools_zones_are_its_requirements_within_its_subnets() {
    has_zones(json!({}), "abc");
    has_zones(requiring(ZONE, "In", &[A, "us-east-1z"]), "a");
    has_zones(requiring(ZONE, "Exists", &[]), "abc");
    has_zones(requiring(ZONE, "DoesNotExist", &[]), "");
}

#[test]
fn all_zone_keys_count_alike() {
    let both = [
        requirement(EBS_ZONE, "NotIn", &[A]),
        requirement(BETA_ZONE, "In", &[A, B]),
    ];
    has_zones(template(json!({"requirements": both})), "b");
}

#[test]
fn a_zone_id_stands_for_its_zone() {
    let (key, id) = ("topology.k8s.aws/zone-id", "id-us-east-1c");
    has_zones(requiring(key, "In", &[id]), "c");
    has_zones(requiring(key, "NotIn", &[id]), "ab");
}

#[test]
fn a_template_label_narrows_the_zones() {
    has_zones(
        spec(json!({"template": {"metadata": {"labels": {ZONE: B}}}})),
        "b",
    );
}

#[test]
fn a_requirement_on_the_instance_narrows_no_zone() {
    has_zones(
        requiring("karpenter.k8s.aws/instance-cpu", "Gte", &["4"]),
        "abc",
    );
}

#[test]
fn a_pool_where_the_driver_does_not_run_gives_no_zones() {
    has_zones(requiring("kubernetes.io/os", "In", &["windows"]), "");
}

#[test]
fn only_a_limit_of_no_cpu_or_no_nodes_halts_a_pool() {
    has_zones(spec(json!({"limits": {"cpu": "0"}})), "");
    has_zones(spec(json!({"limits": {"nodes": 0}})), "");
    has_zones(
        spec(json!({"limits": {"cpu": "500m", "nvidia.com/gpu": 0}})),
        "abc",
    );
}

#[test]
fn a_pool_that_is_being_deleted_gives_no_zones() {
    has_zones(json!({"metadata": {"deletionTimestamp": NOW}}), "");
}

#[test]
fn a_pool_of_auto_mode_or_another_cloud_gives_no_zones() {
    let azure = json!({"group": null, "apiVersion": "karpenter.azure.com/v1alpha2"});
    for reference in [json!({"group": "eks.amazonaws.com"}), azure] {
        has_zones(template(json!({"nodeClassRef": reference})), "");
    }
}

#[test]
fn a_pool_without_subnets_or_zones_is_a_gap() {
    assert_eq!(
        outline(&[pool("p")]),
        (String::new(), "PoolZonesUnknown".into())
    );
}

#[test]
fn a_zone_requirement_stands_in_for_subnets() {
    let pool = pool("p").with(requiring(ZONE, "In", &[B]));
    assert_eq!(outline(&[pool]), ("b".into(), String::new()));
}

#[test]
fn a_static_entry_stands_in_for_subnets() {
    let policy = policy(static_groups(json!([{"name": "p", "zones": [C]}])));
    assert_eq!(outline(&[pool("p"), policy]), ("c".into(), String::new()));
}

#[test]
fn a_selector_meets_a_pool_if_some_node_of_it_could() {
    let generation = "karpenter.k8s.aws/instance-generation";
    let requirements = json!([
        requirement(generation, "Gt", &["4"]),
        requirement("team", "NotIn", &["a"])
    ]);
    let fleet = fleet(&[
        node_class("default", &[A]),
        pool("p").with(template(json!({"requirements": requirements}))),
    ]);
    for (selector, fits) in [
        (format!("{generation}=5"), true),
        (format!("{generation}=4"), false),
        (format!("{generation}<6"), true),
        (format!("{generation}<5"), false),
        ("team=b".into(), true),
        ("team=a".into(), false),
        ("other=b".into(), false),
        (
            "kubernetes.io/arch=arm64,karpenter.sh/nodepool=p,topology.kubernetes.io/\
             region=us-east-1"
                .into(),
            true,
        ),
        ("karpenter.sh/nodepool=q".into(), false),
        ("eks.amazonaws.com/nodegroup=p".into(), false),
    ] {
        let class = class("c").with(annotations(
            json!({"volumeguard.dev/node-groups": selector}),
        ));
        let class = crate::mutate::parse(class.to_string().as_bytes()).unwrap();
        assert_eq!(
            !fleet.zones_for(&class).unwrap().is_empty(),
            fits,
            "{selector}"
        );
    }
}

#[test]
fn a_group_at_zero_in_the_autoscalers_status_must_be_known_to_some_source() {
    const SPARE: &str = "eks-spare-6ec5a1f2-0b7c-41d4-9c3e-1a2b3c4d5e6f";
    let yaml = format!(
        "time: 2026-01-01 00:00:00.0 +0000 UTC\nautoscalerStatus: Running\nnodeGroups:\n- name: \
         web\n  health:\n    cloudProviderTarget: 1\n    minSize: 1\n    maxSize: 3\n- name: \
         {SPARE}\n  health:\n    status: Healthy\n    cloudProviderTarget: 0\n    minSize: 0\n    \
         maxSize: 7\n"
    );
    let text = format!(
        "Cluster-autoscaler status at 2026-01-01:\nCluster-wide:\n  Health:      Healthy \
         (ready=1)\n\nNodeGroups:\n  Name:        web\n  Health:      Healthy (ready=1 \
         cloudProviderTarget=1 (minSize=1, maxSize=3))\n\n  Name:        {SPARE}\n  Health:      \
         Healthy (ready=0 cloudProviderTarget=0 (minSize=0, maxSize=7))\n"
    );
    let running = [autoscaler("v1.34.0"), node("n1", A).with(in_group("web"))];
    for status in [yaml, text] {
        let objects = [&running[..], &[autoscaler_status(&status)]].concat();
        let message = &fleet(&objects).gaps[0].message;
        assert!(
            message.ends_with(&format!(
                "[{{name: \"{SPARE}\", zones: [ZONE], minSize: 0, maxSize: 7}}]"
            )),
            "{message}"
        );
        for name in [SPARE, "spare"] {
            let declared = policy(static_groups(json!([{"name": name, "zones": [B]}])));
            assert_eq!(
                outline(&[&objects[..], &[declared]].concat()),
                ("ab".into(), String::new())
            );
        }
    }
    assert_eq!(outline(&running).1, "AutoscalerGroupsUnknown");
    assert_eq!(
        outline(
            &[
                &running[..],
                &[autoscaler_status("autoscalerStatus: Initializing")]
            ]
            .concat()
        )
        .1,
        "AutoscalerGroupsUnknown"
    );
    assert_eq!(outline(&running[1..]).1, "");
    let overridden = [
        pool("p"),
        policy(static_groups(json!([{"name": "p", "zones": [A]}]))),
    ];
    assert_eq!(
        outline(&[running, overridden].concat()).1,
        "AutoscalerGroupsUnknown"
    );
}

#[test]
fn cluster_api_groups_have_their_failure_domains_or_their_nodes_zones() {
    let owned = |cluster: &str| {
        node("n1", C).with(annotations(json!({
            "cluster.x-k8s.io/owner-kind": "MachineSet",
            "cluster.x-k8s.io/owner-name": "md-x7k2p",
            "cluster.x-k8s.io/cluster-name": cluster,
            "cluster.x-k8s.io/cluster-namespace": "default",
        })))
    };
    let machine_pool = machine_deployment("mp", None)
        .with(json!({"kind": "MachinePool", "spec": {"failureDomains": [A, B]}}));
    assert_eq!(outline(&[machine_pool]), ("ab".into(), String::new()));
    assert_eq!(
        outline(&[machine_deployment("md", None)]),
        (String::new(), "GroupZonesUnknown".into())
    );
    assert_eq!(
        outline(&[machine_deployment("md", None), owned("test")]),
        ("c".into(), String::new())
    );
    assert_eq!(
        outline(&[
            machine_deployment("elsewhere", Some(A)),
            owned("management")
        ]),
        ("c".into(), String::new())
    );
}

#[test]
fn other_nodes_are_grouped_by_their_labels_or_else_by_zone() {
    let kops = labels(json!({"kops.k8s.io/instancegroup": "kops"}));
    let fleet = fleet(&[
        node("1", A).with(in_group("eks")),
        node("2", B).with(in_group("eks")),
        node("3", A).with(kops),
        node("4", C),
        node("5", C),
    ]);
    let groups = fleet
        .groups
        .iter()
        .map(|group| format!("{}:{}:{}", group.name, group.zones.len(), group.nodes.len()));
    assert_eq!(join(groups, " "), "eks:2:2 kops:1:1 nodes-us-east-1c:1:2");
}

#[test]
fn a_cluster_that_cluster_api_did_not_make_takes_none_of_its_groups() {
    let own = node("n1", A).with(spec(json!({"providerID": "aws:///us-east-1a/i-1"})));
    assert_eq!(
        outline(&[
            own,
            machine_deployment("theirs", Some(B)),
            machine_deployment("zoneless", None)
        ]),
        ("a".into(), String::new())
    );
}

#[test]
fn a_group_at_zero_may_have_the_label_that_the_driver_selects() {
    let picky = driver().with(template(json!({"nodeSelector": {"role": "worker"}})));
    let groups = json!([
        {"name": "unsaid", "zones": [A]},
        {"name": "other", "zones": [B], "labels": {"role": "edge"}},
    ]);
    assert_eq!(outline(&[picky, policy(static_groups(groups))]).0, "a");
}
