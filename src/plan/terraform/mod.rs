//! Reads the JSON of a Terraform or OpenTofu plan, as `show -json PLAN_FILE` prints it.

mod groups;
mod manifests;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub use manifests::ManifestChange;

use super::Scenario;
use super::subnets::SubnetChange;
use crate::aws::{Zone, drivers};
use crate::manifest::field;
use crate::snapshot::{Origin, ReadError};

/// Resources that can change where a pod fits and that are not judged, each with the attributes
/// that matter. With none, all do.
const UNJUDGED: [(&str, &[&str]); 12] = [
    ("aws_eks_cluster", &["compute_config", "storage_config"]),
    (
        "aws_launch_template",
        &["user_data", "instance_type", "placement"],
    ),
    ("aws_eks_node_group", &["launch_template.0.id"]),
    (
        "aws_autoscaling_group",
        &["launch_template.0.id", "launch_configuration"],
    ),
    ("aws_autoscaling_group_tag", &[]),
    ("helm_release", &[]),
    ("kubernetes_stateful_set", &[]),
    ("kubernetes_deployment", &[]),
    ("kubernetes_daemon_set", &[]),
    ("kubernetes_daemonset", &[]),
    ("kubernetes_storage_class", &[]),
    ("kubernetes_node_taint", &[]),
];

#[derive(Deserialize)]
struct Document {
    format_version: String,
    #[serde(default)]
    errored: bool,
    planned_values: Option<IgnoredAny>,
    resource_changes: Option<Vec<Resource>>,
    #[serde(default)]
    prior_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    values: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<Stored>,
    child_modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    values: Value,
}

#[derive(Deserialize)]
struct Resource {
    address: String,
    #[serde(default)]
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    /// Set on an object that an earlier replacement has left behind.
    deposed: Option<String>,
    change: Change,
}

#[derive(Deserialize)]
struct Change {
    actions: Vec<String>,
    #[serde(default)]
    before: Value,
    #[serde(default)]
    after: Value,
    /// The shape of `after`, with `true` for each value that is known only after the apply.
    #[serde(default)]
    after_unknown: Value,
}

impl Change {
    /// `forget` takes a resource out of the state, and leaves it standing.
    fn is_idle(&self) -> bool {
        !["create", "update", "delete"]
            .iter()
            .any(|action| self.does(action))
    }

    fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own == action)
    }
}

/// Whether a document without a `kind` is some output of Terraform's.
pub fn is_its_output(json: &[u8]) -> bool {
    let has = |name: &str| field::<IgnoredAny>(json, name).is_some();
    has("@level")
        || (has("format_version") && (has("terraform_version") || has("resource_changes")))
}

/// Adds the plan's groups to the scenario, and returns the manifests that it applies or deletes.
pub fn read(
    json: &[u8],
    origin: Option<Origin>,
    scenario: &mut Scenario,
) -> Result<Vec<ManifestChange>, ReadError> {
    const ADVICE: &str =
        "save a plan with `plan -out FILE`, and pass the output of `show -json FILE`";
    if field::<IgnoredAny>(json, "@level").is_some() {
        return Err(ReadError::new(format!("this is Terraform's log; {ADVICE}")));
    }
    let document: Document =
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .map_err(|error| ReadError::new(format!("Terraform plan: {error}")))?;
    if document.planned_values.is_none() && document.resource_changes.is_none() {
        return Err(ReadError::new(format!(
            "this is a Terraform state and not a plan; {ADVICE}"
        )));
    }
    if !["0", "1"].contains(
        &document
            .format_version
            .split('.')
            .next()
            .unwrap_or_default(),
    ) {
        return Err(ReadError::new(format!(
            "Terraform plan: format_version {} is not known",
            document.format_version
        )));
    }
    if document.errored {
        return Err(ReadError::new(
            "the Terraform plan ended in an error, so it is not whole",
        ));
    }
    scenario.cloud.origin = origin;
    note_subnets(&document.prior_state.values.root_module, scenario);
    let mut manifests = Vec::new();
    let resources = document.resource_changes.unwrap_or_default();
    for resource in resources
        .iter()
        .filter(|resource| resource.mode != "data" && resource.deposed.is_none())
    {
        let in_context = |error: String| ReadError::new(format!("{}: {error}", resource.address));
        scenario.unjudged.extend(unjudged(resource));
        match resource.kind.as_str() {
            "aws_eks_node_group" | "aws_autoscaling_group" => {
                groups::read(resource, scenario).map_err(in_context)?
            }
            "aws_subnet" => {
                note_subnet(&resource.change.before, scenario);
                scenario
                    .cloud
                    .changed_subnets
                    .extend(subnet_change(resource, &resources));
            }
            _ if resource.change.is_idle() => {}
            "kubernetes_manifest" | "kubectl_manifest" => manifests
                .extend(manifests::read(resource, &mut scenario.unjudged).map_err(in_context)?),
            _ => {}
        }
    }
    Ok(manifests)
}

fn unjudged(
    Resource {
        address,
        kind,
        change,
        ..
    }: &Resource,
) -> Option<String> {
    if change.is_idle() {
        return None;
    }
    if change.after.is_null() && change.before["addon_name"] == drivers::EBS.add_on {
        return Some(format!(
            "{address} is destroyed, and without the driver no EBS volume can be attached."
        ));
    }
    let (_, attributes) = UNJUDGED
        .iter()
        .find(|(known, _)| *known == kind.trim_end_matches("_v1"))?;
    if attributes.is_empty() {
        return Some(format!(
            "{address} changes, and resources of its type are not judged."
        ));
    }
    let differs = |attribute: &&&str| {
        let pointer = format!("/{}", attribute.replace('.', "/"));
        change.before.pointer(&pointer) != change.after.pointer(&pointer)
    };
    let attribute = attributes
        .iter()
        .find(differs)
        .filter(|_| !change.before.is_null() && !change.after.is_null())?;
    Some(format!(
        "The {attribute} of {address} changes, which is not judged."
    ))
}

fn subnet_change(
    Resource {
        address, change, ..
    }: &Resource,
    all: &[Resource],
) -> Option<SubnetChange> {
    let id = change.before["id"].as_str().filter(|_| !change.is_idle())?;
    let tags =
        ["tags", "tags_all"].map(|name| (change.before[name].as_object(), &change.after[name]));
    let lost = tags.into_iter().flat_map(|(old, new)| {
        old.into_iter()
            .flatten()
            .filter(move |(key, value)| new[key] != **value)
    });
    let is_successor = |other: &Resource| {
        let zone = &other.change.after["availability_zone"];
        other.kind == "aws_subnet"
            && other.change.does("create")
            && (zone.is_null() || *zone == change.before["availability_zone"])
    };
    Some(SubnetChange {
        address: address.clone(),
        id: id.into(),
        is_destroyed: change.does("delete"),
        lost_tags: lost.map(|(key, _)| key.clone()).collect(),
        has_successor: all.iter().any(is_successor),
    })
}

/// The prior state has the data sources too.
fn note_subnets(module: &Module, scenario: &mut Scenario) {
    let resources = module.resources.iter();
    for stored in resources.filter(|stored| stored.kind == "aws_subnet") {
        note_subnet(&stored.values, scenario);
    }
    for child in &module.child_modules {
        note_subnets(child, scenario);
    }
}

fn note_subnet(subnet: &Value, scenario: &mut Scenario) {
    if let (Some(id), Some(zone)) = (subnet["id"].as_str(), subnet["availability_zone"].as_str()) {
        scenario
            .cloud
            .subnet_zones
            .insert(id.into(), Zone::new(zone));
    }
}

/// Whether any part of a value is known only after the apply.
fn has_unknown(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Object(fields) => fields.values().any(has_unknown),
        mark => *mark == true,
    }
}
