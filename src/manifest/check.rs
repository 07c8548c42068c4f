//! The faults of an input that would otherwise be misread, or passed over, in silence.

use serde_json::Value;

use super::{Manifest, field, item_kind};
use crate::api::PolicySpec;
use crate::aws::Driver;
use crate::mutate::mutable_kind;
use crate::snapshot::{Kind, ReadError, Snapshot};

pub fn check(manifest: &Manifest<'_>) -> Result<(), ReadError> {
    check_whole(manifest)?;
    check_type(manifest)?;
    if mutable_kind(manifest.api_version, manifest.kind).is_some() {
        check_rendered(manifest.json)?;
    }
    if Kind::Policy.is(manifest.api_version, manifest.kind) {
        check_policy_fields(manifest.json)?;
    }
    Ok(())
}

fn error(path: &[&str], message: &str) -> Result<(), ReadError> {
    Err(ReadError {
        path: path.iter().map(|&step| step.to_owned()).collect(),
        message: message.to_owned(),
    })
}

/// What the API server or kubectl leaves in a file in place of all the objects.
fn check_whole(manifest: &Manifest<'_>) -> Result<(), ReadError> {
    let Manifest {
        api_version,
        kind,
        json,
        ..
    } = *manifest;
    let value = |name: &str| field::<Value>(json, name).unwrap_or_default();
    if item_kind(kind).is_some()
        && value("metadata")["continue"]
            .as_str()
            .is_some_and(|token| !token.is_empty())
    {
        return error(
            &["metadata", "continue"],
            "this is only one page of a list; `kubectl get` fetches all pages",
        );
    }
    match (api_version, kind) {
        ("v1" | "meta.k8s.io/v1" | "", "Status") => {
            let message = value("message");
            let message = message.as_str().unwrap_or("no message");
            let words = format!("this is the API server's answer in place of objects: {message}");
            error(&[], &words)
        }
        ("meta.k8s.io/v1", _) => error(
            &[],
            "this holds no whole objects; use `kubectl get -o yaml`",
        ),
        // kubectl sorts a list's keys, so `kind: List` comes after the items. A Chart.yaml has a
        // name.
        ("v1", "" | "L" | "Li" | "Lis")
            if value("name").is_null() && value("metadata").is_null() =>
        {
            error(
                &[],
                "this starts like a list but does not end in `kind: List`, so it is cut short",
            )
        }
        _ => Ok(()),
    }
}

fn check_type(manifest: &Manifest<'_>) -> Result<(), ReadError> {
    let Manifest {
        api_version,
        kind,
        json,
        ..
    } = *manifest;
    if kind.is_empty() {
        let object: Value = serde_json::from_slice(json).unwrap_or_default();
        let is_named = |object: &Value| object["metadata"]["name"].is_string();
        let has_named_items = object["items"]
            .as_array()
            .is_some_and(|items| items.iter().any(is_named));
        let is_of_our_group = api_version.contains('/')
            && Snapshot::kinds().any(|known| known.is(api_version, known.name()));
        return if is_named(&object) || has_named_items || is_of_our_group {
            error(&[], "missing field `kind`")
        } else {
            Ok(())
        };
    }
    if api_version.is_empty() && Snapshot::kinds().any(|known| known.name() == kind) {
        return error(&[], "missing field `apiVersion`");
    }
    // A misspelt kind would be passed over as one that is not ours.
    let is_misspelt = |known: Kind| {
        let is_near = kind.eq_ignore_ascii_case(known.name())
            || !kind.chars().all(|c| c.is_ascii_alphanumeric());
        is_near && known.is(&api_version.to_lowercase(), known.name())
    };
    if api_version.contains('/')
        && !Snapshot::kinds().any(|known| known.is(api_version, kind))
        && Snapshot::kinds().any(is_misspelt)
    {
        return error(
            &["kind"],
            &format!("{api_version} has no such kind; check the spelling and letter case of both"),
        );
    }
    Ok(())
}

fn check_rendered(json: &[u8]) -> Result<(), ReadError> {
    let object: Value = serde_json::from_slice(json).unwrap_or_default();
    let is_template = |value: &Value| value.to_string().contains("{{");
    // Tags have placeholders of their own.
    let parameters = object["parameters"].as_object().into_iter().flatten();
    let is_tag =
        |key: &str| Driver::all().any(|driver| key.starts_with(driver.parameters.tag_prefix));
    let mut parameters = parameters.filter(|(key, _)| !is_tag(key));
    if let Some((key, _)) = parameters.find(|(_, value)| is_template(value)) {
        return error(&["parameters", key], super::UNRENDERED);
    }
    let fields: [&[&str]; 3] = [
        &["metadata", "name"],
        &["provisioner"],
        &["allowedTopologies"],
    ];
    match fields
        .into_iter()
        .find(|path| is_template(path.iter().fold(&object, |value, step| &value[step])))
    {
        Some(path) => error(path, super::UNRENDERED),
        None => Ok(()),
    }
}

fn check_policy_fields(json: &[u8]) -> Result<(), ReadError> {
    let mut unknown = None;
    let spec: Value = field(json, "spec").unwrap_or_default();
    let _: Result<PolicySpec, _> =
        serde_ignored::deserialize(spec, |path| _ = unknown.get_or_insert(path.to_string()));
    let Some(path) = unknown else { return Ok(()) };
    let path: Vec<&str> = ["spec"]
        .into_iter()
        .chain(path.split('.').filter(|step| *step != "?"))
        .collect();
    error(&path, "unknown field")
}
