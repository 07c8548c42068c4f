//! Reads the JSON of a Terraform or OpenTofu plan, as `show -json PLAN_FILE` prints it.

mod families;
mod groups;
mod launch;
mod launch_templates;
mod manifests;
mod subnets;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::scenario::Scenario;
use super::unjudged::Unjudged;
use crate::snapshot::{Origin, ReadError};
use crate::text::Str;
use launch_templates::Templates;

pub use manifests::ManifestChange;

/// The fields of a plan, a state or a log that no Kubernetes object has.
const OWN_FIELDS: [&str; 16] = [
    "@level",
    "applyable",
    "checks",
    "complete",
    "configuration",
    "deferred_changes",
    "errored",
    "format_version",
    "output_changes",
    "planned_values",
    "prior_state",
    "relevant_attributes",
    "resource_changes",
    "resource_drift",
    "terraform_version",
    "variables",
];

#[derive(Deserialize)]
struct Output {
    #[serde(rename = "@level")]
    log_level: Option<IgnoredAny>,
    #[serde(default)]
    format_version: String,
    #[serde(default)]
    errored: bool,
    planned_values: Option<IgnoredAny>,
    resource_changes: Option<Vec<Kept>>,
    deferred_changes: Option<Vec<Deferred>>,
    #[serde(default)]
    prior_state: subnets::State,
}

#[derive(Deserialize)]
struct Deferred {
    resource_change: Kept,
}

/// Most resources are dropped as they are read, so that a plan of any size fits in memory.
#[derive(Deserialize)]
#[serde(from = "Resource")]
struct Kept(Option<Box<Resource>>);

impl From<Resource> for Kept {
    fn from(mut resource: Resource) -> Self {
        // What is only taken out of the state stays as it is.
        if resource.change.does("forget") && resource.change.does("create") {
            resource.change.before = Value::Null;
        }
        let is_read = [
            "aws_autoscaling_group",
            "aws_eks_node_group",
            "aws_launch_template",
            "aws_subnet",
        ]
        .contains(&&*resource.kind);
        let is_kept = resource.mode != "data"
            && resource.deposed.is_none()
            && (is_read || !resource.change.is_idle())
            && families::may_bear(&resource.kind);
        Self(is_kept.then(|| resource.into()))
    }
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

    fn region(&self) -> Option<Str> {
        let of_arn = || self.before["arn"].as_str()?.split(':').nth(3);
        let named = self.after["region"]
            .as_str()
            .or(self.before["region"].as_str());
        named.or_else(of_arn).map(Str::from)
    }

    fn verb(&self) -> &'static str {
        match () {
            () if self.after.is_null() => "is destroyed",
            () if self.before.is_null() => "is made",
            () => "changes",
        }
    }

    /// Those that get another value. What a replacement computes anew is taken to come out as it
    /// was.
    fn attributes(&self) -> impl Iterator<Item = &str> {
        let (old, new) = (self.before.as_object(), self.after.as_object());
        let all = old
            .zip(new)
            .into_iter()
            .flat_map(|(old, new)| old.keys().chain(new.keys()));
        let names: BTreeSet<&String> = all.collect();
        names
            .into_iter()
            .map(String::as_str)
            .filter(|&name| match &self.after_unknown[name] {
                Value::Bool(true) => !self.does("delete") || name == "user_data",
                _ => !is_same(&self.before[name], &self.after[name]),
            })
    }
}

/// Whether they differ at most in how they say that something is not set, at any depth.
fn is_same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(old, new))
        }
        (Value::Object(one), Value::Object(other)) => one
            .keys()
            .chain(other.keys())
            .all(|name| is_same(&old[name], &new[name])),
        _ => old == new || (is_empty(old) && is_empty(new)),
    }
}

/// A provider stores an attribute that is not set in any of these ways.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null() || *other == "" || *other == false || *other == 0,
    }
}

/// Whether a text that starts so is some output of Terraform's, in UTF-8 or UTF-16.
pub fn is_its_output(head: &[u8]) -> bool {
    let marks = head.iter().filter(|byte| byte.is_ascii_graphic()).take(40);
    let start: String = marks.map(|&byte| char::from(byte)).collect();
    let first = start
        .strip_prefix("{\"")
        .and_then(|rest| rest.split('"').next());
    first.is_some_and(|name| OWN_FIELDS.contains(&name))
}

/// Adds each plan of a stream to the scenario, and returns the manifests that they change. Says
/// `None` of a text that turns out to be no output of Terraform's.
pub fn read(
    reader: impl Read,
    origin: Origin,
    scenario: &mut Scenario,
) -> Result<Option<Vec<ManifestChange>>, ReadError> {
    const ADVICE: &str =
        "save a plan with `plan -out FILE`, and pass the output of `show -json FILE`";
    let (mut reader, mut manifests) = (BufReader::with_capacity(1 << 16, reader), Vec::new());
    loop {
        let output: Output = serde_path_to_error::deserialize(
            &mut serde_json::Deserializer::from_reader(&mut reader),
        )
        .map_err(|error| ReadError::new(format!("Terraform plan: {error}")))?;
        let fault = match output.format_version.split('.').next().unwrap_or_default() {
            _ if output.log_level.is_some() => format!("this is Terraform's log; {ADVICE}"),
            "" => return Ok(None),
            _ if output.planned_values.is_none() && output.resource_changes.is_none() => {
                format!("this is a Terraform state and not a plan; {ADVICE}")
            }
            _ if output.errored => {
                "the Terraform plan ended in an error, so it is not whole".to_owned()
            }
            "0" | "1" => String::new(),
            _ => format!(
                "Terraform plan: format_version {} is not known",
                output.format_version
            ),
        };
        if !fault.is_empty() {
            return Err(ReadError::new(fault));
        }
        scenario.cloud.origin = Some(origin);
        manifests.extend(add(output, scenario)?);
        if !has_more(&mut reader).map_err(ReadError::new)? {
            return Ok(Some(manifests));
        }
    }
}

fn has_more(reader: &mut impl BufRead) -> std::io::Result<bool> {
    while let Some(byte) = reader.fill_buf()?.first() {
        if !byte.is_ascii_whitespace() {
            return Ok(true);
        }
        reader.consume(1);
    }
    Ok(false)
}

fn add(output: Output, scenario: &mut Scenario) -> Result<Vec<ManifestChange>, ReadError> {
    subnets::note_zones(&output.prior_state, scenario);
    for deferred in output
        .deferred_changes
        .into_iter()
        .flatten()
        .filter_map(|own| own.resource_change.0)
    {
        let reason = format!(
            "The change to {} is deferred, so the plan does not show it whole.",
            deferred.address
        );
        scenario.unjudged.push(Unjudged::of_all(reason));
    }
    let resources: Vec<Resource> = output
        .resource_changes
        .into_iter()
        .flatten()
        .filter_map(|own| Some(*own.0?))
        .collect();
    let (templates, mut manifests, mut used) =
        (Templates::new(&resources), Vec::new(), HashSet::default());
    for resource in &resources {
        let in_context = |error: String| ReadError::new(format!("{}: {error}", resource.address));
        let Change { before, after, .. } = &resource.change;
        match resource.kind.as_str() {
            "aws_eks_node_group" | "aws_autoscaling_group" => {
                used.extend(
                    [before, after]
                        .into_iter()
                        .filter_map(|own| Some(&templates.of(resource, own)?.address)),
                );
                scenario
                    .cloud
                    .groups
                    .push(groups::read(resource, &templates).map_err(in_context)?);
            }
            "aws_launch_template" => {}
            "kubernetes_manifest" | "kubectl_manifest" => manifests
                .extend(manifests::read(resource, &mut scenario.unjudged).map_err(in_context)?),
            _ if subnets::read(resource, scenario) => {}
            _ => families::account(resource, scenario),
        }
    }
    // Its group may be in another configuration.
    let unused = resources
        .iter()
        .filter(|own| own.kind == "aws_launch_template" && !used.contains(&own.address));
    scenario
        .unjudged
        .extend(unused.filter_map(of_unused_template).map(Unjudged::of_all));
    note_other_driver(&resources, scenario);
    Ok(manifests)
}

fn of_unused_template(template: &Resource) -> Option<String> {
    launch_templates::unjudged(template).or_else(|| {
        let (address, mut names) = (&template.address, template.change.attributes());
        let name = names.find(|name| ["instance_type", "user_data"].contains(name))?;
        Some(format!(
            "The {name} of {address} changes, and the plan does not show its group."
        ))
    })
}

/// A plan may destroy the driver's add-on and install the driver in another way.
fn note_other_driver(resources: &[Resource], scenario: &mut Scenario) {
    let installs_driver = |Resource {
                               address,
                               kind,
                               change,
                               ..
                           }: &&Resource| {
        change.before.is_null()
            && !kind.starts_with("aws_iam_")
            && format!("{address} {}", change.after).contains("ebs-csi")
    };
    if !scenario.cloud.removed_add_ons.is_empty()
        && let Some(other) = resources.iter().find(installs_driver)
    {
        scenario.cloud.removed_add_ons.clear();
        scenario.unjudged.push(Unjudged::of_all(format!(
            "The driver's add-on is destroyed, and whether {} stands in for it is not judged.",
            other.address
        )));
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
