//! The Kubernetes provider's `kubernetes_manifest`, and the kubectl provider's `kubectl_manifest`.

use serde_json::{Value, json};

use super::{Resource, has_unknown};
use crate::manifest::yaml;
use crate::plan::is_harmless;
use crate::plan::unjudged::Unjudged;
use crate::snapshot::{Kind, Snapshot, drop_nulls};

/// An object before and after, with null for none.
pub struct ManifestChange {
    pub address: String,
    pub old: Value,
    pub new: Value,
}

pub(super) fn read(
    resource: &Resource,
    unjudged: &mut Vec<Unjudged>,
) -> Result<Option<ManifestChange>, String> {
    let change = &resource.change;
    let (before, after) = (object(&change.before)?, object(&change.after)?);
    let marks = &change.after_unknown;
    let is_partly_known = match &after {
        Some(object) => {
            matters(object)
                && (has_unknown(&marks["manifest"]["spec"])
                    || marks["manifest"]["metadata"]["name"] == true)
        }
        None => !change.after.is_null() && !before.as_ref().is_some_and(is_harmless),
    };
    if is_partly_known {
        unjudged.push(Unjudged::of_all(format!(
            "The manifest of {} is known only after the apply, and is not judged.",
            resource.address
        )));
        return Ok(None);
    }
    let identity = |object: &Value| {
        let metadata = &object["metadata"];
        [&object["kind"], &metadata["namespace"], &metadata["name"]].map(Value::clone)
    };
    let is_left = |before: &Value| {
        change.before["apply_only"] == true
            && after
                .as_ref()
                .is_none_or(|after| identity(after) != identity(before))
    };
    let old = before.filter(|before| !is_left(before)).unwrap_or_default();
    Ok(Some(ManifestChange {
        address: resource.address.clone(),
        old,
        new: after.unwrap_or_default(),
    }))
}

/// Whether an unknown value in it could hide where a pod fits. In a node class it can only make the
/// subnet selector a new one, whose zones count as unknown anyway.
fn matters(object: &Value) -> bool {
    let text = |name: &str| object[name].as_str().unwrap_or_default();
    let mut kinds = Snapshot::kinds()
        .filter(|kind| ![Kind::NodeClass, Kind::NodeTemplate, Kind::AutoNodeClass].contains(kind));
    let is_read = Snapshot::kinds().any(|kind| kind.is(text("apiVersion"), text("kind")));
    !is_harmless(object)
        && (!is_read || kinds.any(|kind| kind.is(text("apiVersion"), text("kind"))))
}

fn object(values: &Value) -> Result<Option<Value>, String> {
    let mut object = match values["yaml_body"].as_str() {
        Some(text) => {
            let roots = yaml::parse(text, 1)
                .map_err(|fault| format!("yaml_body, line {}: {}", fault.line, fault.message))?;
            roots.first().map(yaml::Element::value).unwrap_or_default()
        }
        None => values["manifest"].clone(),
    };
    drop_nulls(&mut object);
    if !object["metadata"].is_object() {
        return Ok(None);
    }
    if let Some(namespace) = values["override_namespace"]
        .as_str()
        .filter(|name| !name.is_empty())
    {
        object["metadata"]["namespace"] = namespace.into();
    }
    // The webhook leaves alone what this manager writes.
    if values["yaml_body"].is_null() {
        let manager = values["field_manager"][0]["name"]
            .as_str()
            .unwrap_or("Terraform");
        object["metadata"]["managedFields"] = json!([{"manager": manager}]);
    }
    Ok(Some(object))
}
