//! A stored object that is to be deleted and created again.

use kube::api::{DeleteParams, Preconditions};
use serde_json::Value;

use crate::api::names;

/// The object without what the API server sets.
pub fn manifest(stored: &Value) -> Value {
    let mut manifest = stored.clone();
    if let Some(fields) = manifest.as_object_mut() {
        fields.shift_remove("status");
    }
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        for field in [
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "generation",
            "managedFields",
            "selfLink",
        ] {
            metadata.shift_remove(field);
        }
    }
    manifest
}

/// Deletes the object only as it was read.
pub fn as_read(stored: &Value) -> DeleteParams {
    let field = |name: &str| stored["metadata"][name].as_str().map(str::to_owned);
    DeleteParams::default().preconditions(Preconditions {
        uid: field("uid"),
        resource_version: field("resourceVersion"),
    })
}

/// The tool that applies the object, if there is a sign of one.
pub fn owner(stored: &Value) -> Option<&'static str> {
    let metadata = &stored["metadata"];
    let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
    let has_key = |key: &&str| labels.get(key).or(annotations.get(key)).is_some();
    let has = |keys: &[&str]| keys.iter().any(has_key);
    let managed_by = |names: &[&str]| {
        let entries = metadata["managedFields"].as_array().into_iter().flatten();
        let managers = entries
            .map(|entry| &entry["manager"])
            .chain([&metadata["labels"][names::MANAGED_BY]]);
        managers.filter_map(Value::as_str).any(|manager| {
            names
                .iter()
                .any(|name| manager.to_lowercase().starts_with(name))
        })
    };
    let is_argo = has(&names::ARGO_TRACKING) || managed_by(&["argocd"]);
    let is_flux =
        has(&names::FLUX_TRACKING) || managed_by(&["kustomize-controller", "helm-controller"]);
    [
        ("Argo CD", is_argo),
        ("Flux", is_flux),
        ("Terraform", managed_by(&["terraform", "hashicorp"])),
        ("Helm", has(&[names::HELM_RELEASE]) || managed_by(&["helm"])),
    ]
    .into_iter()
    .find_map(|(tool, owns)| owns.then_some(tool))
}
