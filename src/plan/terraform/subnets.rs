//! The subnets of a plan: their zones, and the tags that they gain and lose.

use serde::Deserialize;
use serde_json::Value;

use super::{Resource, has_unknown};
use crate::aws::Zone;
use crate::plan::Scenario;
use crate::plan::subnets::SubnetChange;
use crate::text::Str;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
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
    values: Option<StoredValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredValues {
    id: Value,
    availability_zone: Value,
}

pub(super) fn note_zones(state: &State, scenario: &mut Scenario) {
    note_subnets(&state.values.root_module, scenario);
}

/// Says whether the resource is a subnet, or a tag of one.
pub(super) fn read(resource: &Resource, scenario: &mut Scenario) -> bool {
    let (before, after) = (&resource.change.before, &resource.change.after);
    let is_of_subnet = |own: &Value| {
        own["resource_id"]
            .as_str()
            .is_some_and(|id| id.starts_with("subnet-"))
    };
    scenario.cloud.subnet_gains.extend(subnet_gain(resource));
    let change = match resource.kind.as_str() {
        "aws_subnet" => {
            note_subnet(&before["id"], &before["availability_zone"], scenario);
            subnet_change(resource)
        }
        "aws_ec2_tag" if is_of_subnet(before) || is_of_subnet(after) => tag_change(resource),
        _ => return false,
    };
    scenario.cloud.changed_subnets.extend(change);
    true
}

fn subnet_change(
    Resource {
        address, change, ..
    }: &Resource,
) -> Option<SubnetChange> {
    let id = change.before["id"].as_str().filter(|_| !change.is_idle())?;
    let tags = ["tags", "tags_all"]
        .into_iter()
        .filter(|name| change.after_unknown[name] != true);
    let tags = tags.map(|name| (change.before[name].as_object(), &change.after[name]));
    let lost: Vec<(&String, &Value)> = tags
        .flat_map(|(old, new)| {
            old.into_iter()
                .flatten()
                .filter(move |(key, value)| new[key] != **value)
                .map(move |(key, _)| (key, &new[key]))
        })
        .collect();
    let is_unknown = has_unknown(&change.after_unknown["tags"]);
    let unknown = change.before["tags"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|_| is_unknown)
        .map(|(key, _)| key);
    Some(SubnetChange {
        address: address.clone(),
        id: id.into(),
        is_destroyed: change.does("delete"),
        is_sure: change.does("delete")
            || (!is_unknown && lost.iter().all(|(_, new)| new.is_null())),
        lost_tags: lost
            .iter()
            .map(|&(key, _)| key)
            .chain(unknown)
            .cloned()
            .collect(),
    })
}

fn tag_change(
    Resource {
        address, change, ..
    }: &Resource,
) -> Option<SubnetChange> {
    let (before, after) = (&change.before, &change.after);
    let is_kept = ["resource_id", "key"]
        .iter()
        .all(|name| before[name] == after[name]);
    let (id, key) = (before["resource_id"].as_str()?, before["key"].as_str()?);
    (!is_kept || before["value"] != after["value"]).then(|| SubnetChange {
        address: address.clone(),
        id: id.into(),
        is_destroyed: false,
        is_sure: !is_kept,
        lost_tags: vec![key.to_owned()],
    })
}

/// The zone or the id of a subnet that is made or gets a tag, so that a selector may find it anew.
/// It is empty if that is not known.
fn subnet_gain(Resource { kind, change, .. }: &Resource) -> Option<Str> {
    let (old, new) = (&change.before, &change.after);
    let gains_tag = || {
        new["tags"]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, value)| old["tags"][key] != *value)
    };
    let place = match kind.as_str() {
        "aws_subnet" if change.does("create") || (!change.is_idle() && gains_tag()) => {
            &new["availability_zone"]
        }
        "aws_ec2_tag" if !new.is_null() => &new["resource_id"],
        _ => return None,
    };
    Some(place.as_str().unwrap_or_default().into())
}

/// The prior state has the data sources too.
fn note_subnets(module: &Module, scenario: &mut Scenario) {
    let subnets = module
        .resources
        .iter()
        .filter(|stored| stored.kind == "aws_subnet");
    for values in subnets.filter_map(|stored| stored.values.as_ref()) {
        note_subnet(&values.id, &values.availability_zone, scenario);
    }
    for child in &module.child_modules {
        note_subnets(child, scenario);
    }
}

fn note_subnet(id: &Value, zone: &Value, scenario: &mut Scenario) {
    if let Some((id, zone)) = id.as_str().zip(zone.as_str()) {
        scenario
            .cloud
            .subnet_zones
            .insert(id.into(), Zone::new(zone));
    }
}
