//! A managed zone list does no harm: it steers no volume wrong, never freezes, and yields to an
//! author.

use crate::support::*;

fn group(name: &str, zone: &str) -> Value {
    json!({"name": name, "zones": [zone]})
}

#[test]
fn installing_gives_an_immediate_class_no_zone_where_ordinary_pods_get_no_node() {
    let gpu = group("gpu", C)
        .with(json!({"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}));
    let cluster = Cluster::with_chart(
        &["karpenter-v1"],
        &static_groups(json!([group("a", A), gpu])),
    );
    let fixed_size = pool("static").with(spec(json!({"replicas": 1})));
    cluster.put_all(&[
        node_class("default", &[B]),
        fixed_size,
        class("at-once").with(immediate()),
        class("waits"),
    ]);
    let _operator = cluster.operator();
    becomes(&[A], || cluster.zones("at-once"));
    becomes(&[A, C], || cluster.zones("waits"));
}

#[test]
fn a_class_that_terraform_starts_to_write_loses_its_list() {
    let cluster = Cluster::with_chart(&[], &static_groups(json!([group("a", A)])));
    let _operator = cluster.operator();
    assert_eq!(zones_of(&cluster.put(&class("gp3"))), [A]);
    Client::Terraform
        .apply(
            &cluster,
            &[object("storage.k8s.io/v1", "StorageClass", "gp3").with(is_default())],
        )
        .ok();
    becomes(&[""; 0], || cluster.zones("gp3"));
    assert_eq!(
        cluster.get(&class("gp3"))["metadata"]["annotations"][MANAGED],
        Value::Null
    );
}

#[test]
fn a_list_that_is_pinned_as_it_is_stored_is_not_widened_under_any_client() {
    let cluster = Cluster::with_chart(&[], &static_groups(json!([group("a", A)])));
    let operator = cluster.operator();
    let pinned = CLIENTS.map(|client| {
        let manifest = class(&client.name());
        client.apply(&cluster, std::slice::from_ref(&manifest)).ok();
        let pinned = cluster
            .sh(
                "volumeguard fix -f - --write --pin-zones",
                &manifest.to_string(),
            )
            .ok()
            .json();
        client.apply(&cluster, std::slice::from_ref(&pinned)).ok();
        (client, pinned)
    });
    cluster.put_all(&[class("managed"), class("by-hand")]);
    Client::Replace
        .apply(&cluster, &[class("by-hand").with(topology(ZONE, &[A]))])
        .ok();

    cluster.change_policy(&static_groups(json!([group("a", A), group("b", B)])));
    becomes(&[A, B], || cluster.zones("managed"));
    operator.settle();
    assert_eq!(cluster.zones("by-hand"), [A]);
    for (client, manifest) in pinned {
        assert_eq!(cluster.zones(&client.name()), [A], "{client:?}");
        client.apply_again(&cluster, &[manifest]);
    }
}
