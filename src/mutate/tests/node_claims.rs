use super::*;
use crate::api::{MutationState, WebhookState};
use crate::snapshot::{AnyTable, State, Table};

/// The base cluster, whose running pool lacks the taint.
fn running(objects: &[Value]) -> Fleet {
    fleet(&[&[pool("general")], objects].concat())
}

fn new_claim() -> Value {
    node_claim("", "general").with(json!({"metadata": {"name": null, "generateName": "general-"}}))
}

fn launch(fleet: &Fleet, claim: &Value) -> (Value, Vec<String>) {
    applied(
        claim,
        mutate_node_claim(claim.to_string().as_bytes(), fleet, NOW).unwrap(),
    )
}

#[track_caller]
fn is_tainted(objects: &[Value], claim: &Value) -> bool {
    let stored = launch(&running(objects), claim).0;
    assert!(
        stored == *claim || stored["spec"]["startupTaints"] == json!([ebs_taint()]),
        "{stored}"
    );
    stored != *claim
}

fn requiring(key: &str, values: &[&str]) -> Value {
    json!({"requirements": [requirement(key, "In", values)]})
}

fn stuck_node() -> Value {
    node("n2", A).with(spec(json!({"taints": [ebs_taint()]})))
}

#[test]
fn a_new_claim_gets_the_taints_that_it_lacks_beside_its_own() {
    let own = json!({"key": "own", "effect": "NoSchedule"});
    let fleet = running(&[policy(policy_taints(json!([ebs_taint(), efs_taint()])))]);
    let stored = launch(
        &fleet,
        &new_claim().with(spec(json!({"startupTaints": [own]}))),
    )
    .0;
    assert_eq!(
        stored["spec"]["startupTaints"],
        json!([own, ebs_taint(), efs_taint()])
    );
    assert_eq!(
        stored["metadata"]["annotations"][INJECTED],
        format!("{TAINT}:NoExecute,efs.csi.aws.com/agent-not-ready:NoSchedule")
    );
    assert_eq!(launch(&fleet, &stored), (stored, vec![]));
}

#[test]
fn the_pools_opt_outs_apply_but_skip_managers_does_not() {
    assert!(is_tainted(
        &[pool("general").with(managed_by("Terraform"))],
        &new_claim().with(managed_by("Terraform"))
    ));
    for opt_out in [
        policy(json!({"mode": "Warn"})),
        policy(json!({"nodePools": {"taintNewNodes": false}})),
        policy(json!({"nodePools": {"selector": {"matchLabels": {"a": "b"}}}})),
        pool("general").with(ignored()),
    ] {
        assert!(
            !is_tainted(
                std::slice::from_ref(&opt_out),
                &new_claim().with(labels(json!({"a": "b"})))
            ),
            "{opt_out}"
        );
    }
    assert!(!is_tainted(&[], &new_claim().with(ignored())));
    assert!(!is_tainted(&[], &node_claim("c", "no-such-pool")));
}

#[test]
fn a_claim_is_judged_by_its_own_labels_requirements_and_taints() {
    let mixed = [pool("general").with(template(requiring(
        "kubernetes.io/os",
        &["linux", "windows"],
    )))];
    assert!(is_tainted(
        &mixed,
        &new_claim().with(spec(requiring("kubernetes.io/os", &["linux"])))
    ));
    assert!(!is_tainted(
        &mixed,
        &new_claim().with(spec(requiring("kubernetes.io/os", &["windows"])))
    ));

    let by_label = [driver().with(template(json!({"nodeSelector": {"disks": "ebs"}})))];
    assert!(is_tainted(
        &by_label,
        &new_claim().with(labels(json!({"disks": "ebs"})))
    ));
    assert!(!is_tainted(&by_label, &new_claim()));

    let picky = [driver().with(template(
        json!({"tolerations": [{"key": TAINT, "operator": "Exists"}]}),
    ))];
    assert!(is_tainted(&picky, &new_claim()));
    for fields in [
        json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
        json!({"taints": [ebs_taint()]}),
        json!({"startupTaints": [{"key": TAINT, "effect": "NoSchedule"}]}),
        json!({"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass"}}),
    ] {
        assert!(
            !is_tainted(&picky, &new_claim().with(spec(fields.clone()))),
            "{fields}"
        );
    }
}

#[test]
fn a_driver_that_can_lose_the_race_with_karpenter_gets_no_taint() {
    for (version, is_safe) in [
        ("v1.44.9-eksbuild.1", false),
        ("v1.45.0", true),
        ("latest", true),
    ] {
        assert_eq!(
            is_tainted(&[driver_of(version)], &new_claim()),
            is_safe,
            "{version}"
        );
    }
}

#[test]
fn require_driver_false_excuses_only_a_driver_that_is_still_to_come() {
    let lenient = || policy(json!({"nodePools": {"requireDriver": false}}));
    let first_boot = cluster(&[lenient(), pool("general")]).0;
    assert_ne!(launch(&first_boot, &new_claim()).0, new_claim());
    assert!(!is_tainted(
        &[lenient(), driver_of("v1.30.0")],
        &new_claim()
    ));
    assert!(!is_tainted(
        &[lenient()],
        &new_claim().with(spec(requiring("kubernetes.io/os", &["windows"])))
    ));
}

#[test]
fn no_taint_keeps_the_network_off_a_node() {
    let with = |name: &str, fields: Value| daemon_set(name).with(template(fields));
    let cni_folder = json!([{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]);
    for (daemon_set, is_in_the_way) in [
        (daemon_set("aws-node"), true),
        (daemon_set("kube-proxy"), true),
        (
            with(
                "net",
                json!({
                    "containers": [{
                        "name": "c",
                        "image": "registry.example/cilium/cilium:v1.17.0",
                    }],
                }),
            ),
            true,
        ),
        (
            with(
                "home-made",
                json!({"hostNetwork": true, "volumes": cni_folder}),
            ),
            true,
        ),
        (
            with(
                "aws-node",
                json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}),
            ),
            true,
        ),
        (
            with(
                "aws-node",
                json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}),
            ),
            true,
        ),
        (
            with("aws-node", json!({"tolerations": [{"operator": "Exists"}]})),
            false,
        ),
        (
            with(
                "aws-node",
                json!({"nodeSelector": {"switched-off": "true"}}),
            ),
            false,
        ),
        (
            with("aws-node-termination-handler", json!({"hostNetwork": true})),
            false,
        ),
    ] {
        assert_eq!(
            is_tainted(std::slice::from_ref(&daemon_set), &new_claim()),
            !is_in_the_way,
            "{daemon_set}"
        );
    }
}

#[test]
fn no_claim_gets_a_taint_that_a_node_is_stuck_with() {
    assert!(!is_tainted(&[stuck_node()], &new_claim()));
    assert!(is_tainted(&[stuck_node().with(young())], &new_claim()));
    assert!(is_tainted(
        &[stuck_node().with(json!({"metadata": {"deletionTimestamp": NOW}}))],
        &new_claim()
    ));
}

#[test]
fn no_claim_gets_the_taint_while_a_safeguard_cannot_be_checked() {
    for kind in [Kind::Node, Kind::DaemonSet] {
        let mut snapshot = snapshot(&base_with(&[pool("general")]));
        snapshot
            .table_mut(kind)
            .unwrap()
            .set_state(State::Unavailable("overloaded".into()));
        assert_eq!(
            launch(&Fleet::new(snapshot.infrastructure), &new_claim()).0,
            new_claim(),
            "{kind:?}"
        );
    }
}

#[test]
fn the_status_says_how_a_pool_is_served() {
    use MutationState::{Applied, Declined, Waiting};
    for (objects, webhook, state, words) in [
        (vec![], WebhookState::Full, Applied, "on its NodeClaim"),
        (
            vec![pool("general").with(managed_by("Terraform"))],
            WebhookState::Full,
            Applied,
            "on its NodeClaim",
        ),
        (
            vec![],
            WebhookState::Unknown,
            Waiting,
            "not known to be reachable",
        ),
        (
            vec![],
            WebhookState::WithoutNodeClaims,
            Waiting,
            "not registered for NodeClaims",
        ),
        (
            vec![policy(json!({"mode": "Warn"}))],
            WebhookState::Full,
            Waiting,
            "Warn mode",
        ),
        (
            vec![stuck_node()],
            WebhookState::Full,
            Waiting,
            "node n2 is stuck",
        ),
        (
            vec![driver_of("v1.44.0")],
            WebhookState::Full,
            Declined,
            "driver is 1.44.0",
        ),
        (
            vec![daemon_set("kube-proxy")],
            WebhookState::Full,
            Declined,
            "kube-proxy",
        ),
    ] {
        let [entry] = &report(&running(&objects), webhook, NOW)[..] else {
            panic!("{objects:?}")
        };
        assert!(
            entry.state == state && entry.message.contains(words),
            "{entry:?}"
        );
    }
}

#[test]
fn a_driver_that_cannot_be_read_is_not_taken_for_one_that_is_still_to_come() {
    let objects = [
        policy(json!({"nodePools": {"requireDriver": false}})),
        pool("general"),
    ];
    let mut infrastructure = snapshot(&base_with(&objects)).infrastructure;
    infrastructure.daemon_sets = Table::default();
    infrastructure
        .daemon_sets
        .set_state(State::Failed("forbidden".into()));
    assert_eq!(
        launch(&Fleet::new(infrastructure), &new_claim()).0,
        new_claim()
    );
}

#[test]
fn a_pool_is_not_reported_as_served_while_its_claims_go_without() {
    let instance_type = "node.kubernetes.io/instance-type";
    let terms = json!([{"matchExpressions": [requirement(instance_type, "NotIn", &["a1.large"])]}]);
    let affinity = json!({
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
        },
    });
    let state = |types: &[&str]| {
        let newest = node_claim("c", "general").with(spec(requiring(instance_type, types)));
        let fleet = running(&[
            driver().with(template(json!({"affinity": affinity}))),
            newest,
        ]);
        let mutations = report(&fleet, WebhookState::Full, NOW);
        mutations
            .iter()
            .find(|mutation| mutation.object.name == "general")
            .unwrap()
            .state
    };
    assert_eq!(state(&["a1.large", "m5.large"]), MutationState::Declined);
    assert_eq!(state(&["m5.large"]), MutationState::Applied);
}

#[test]
fn a_driver_that_is_being_deleted_removes_no_taint() {
    let going = driver().with(json!({"metadata": {"deletionTimestamp": NOW}}));
    let successor = driver().with(json!({"metadata": {"name": "successor"}}));
    assert!(is_tainted(&[going.clone(), successor], &new_claim()));
    for is_required in [true, false] {
        let policy = policy(json!({"nodePools": {"requireDriver": is_required}}));
        assert!(!is_tainted(&[going.clone(), policy], &new_claim()));
    }
    let (stored, warnings) = admit(&fleet(&[going]), &pool("new"), None);
    assert_eq!(stored, pool("new"));
    assert!(warnings[0].contains("is being deleted"), "{warnings:?}");
}
