mod classes;
mod consent;
mod fix;
mod node_claims;
mod pools;
mod properties;
mod stored;
mod zone_lists;

use super::*;
use crate::fixtures::*;

/// The object as the webhook leaves it, and its warnings.
fn admit_as(
    writer: Writer,
    fleet: &Fleet,
    object: &Value,
    old: Option<&Value>,
) -> (Value, Vec<String>) {
    let kind = mutable_kind(
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap(),
    )
    .unwrap();
    let old = old.map(Value::to_string);
    let outcome = mutate(
        kind,
        object.to_string().as_bytes(),
        old.as_deref().map(str::as_bytes),
        writer,
        fleet,
    )
    .unwrap();
    applied(object, outcome)
}

fn applied(object: &Value, outcome: Outcome) -> (Value, Vec<String>) {
    let mut patched = object.clone();
    json_patch::patch(&mut patched, outcome.patch.operations()).unwrap();
    (patched, outcome.warnings)
}

fn admit(fleet: &Fleet, object: &Value, old: Option<&Value>) -> (Value, Vec<String>) {
    admit_as(Writer::User, fleet, object, old)
}

fn fleet(objects: &[Value]) -> Fleet {
    cluster(&base_with(objects)).0
}

fn managed_by(manager: &str) -> Value {
    json!({"metadata": {"managedFields": [{"manager": manager}]}})
}

fn taints(pool: &Value) -> &Value {
    &pool["spec"]["template"]["spec"]["startupTaints"]
}

fn injected(name: &str) -> Value {
    pool(name)
        .with(startup_taints(json!([ebs_taint()])))
        .with(annotations(json!({INJECTED: format!("{TAINT}:NoExecute")})))
}

fn created(objects: &[Value], class: &Value) -> (Value, Vec<String>) {
    admit(&fleet(objects), class, None)
}
