//! A cluster whose volumes belong to two teams.

use super::*;

fn in_namespace(name: &str) -> Value {
    json!({"metadata": {"namespace": name}})
}

/// In `shop`, a pod waits for a stranded volume. `lab` has three parked replicas with such volumes,
/// and an in-tree volume that works.
pub fn teams() -> Vec<Value> {
    let mut objects = vec![
        object("v1", "Namespace", "shop"),
        object("v1", "Namespace", "lab"),
        driver(),
        class("gp3").with(topology(ZONE, &[A])),
        in_tree("gp2", json!({})).with(topology(ZONE, &[C])),
        node("n1", A),
        csi_node("n1", 25),
        in_tree_volume("old", A),
        claim("old").with(in_namespace("lab")),
        stateful_set("db").with(in_namespace("lab")),
        volume("orders", C),
        claim("orders").with(in_namespace("shop")),
        pod("web-1", &["orders"])
            .with(in_namespace("shop"))
            .with(made_by("Deployment", "web")),
    ];
    for name in ["data-db-0", "data-db-1", "data-db-2"] {
        objects.extend([volume(name, C), claim(name).with(in_namespace("lab"))]);
    }
    objects
}
