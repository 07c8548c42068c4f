//! `aws_launch_template`: the instance type, and the labels and taints in the user data.

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde_json::Value;

use super::{Change, Resource, has_unknown};
use crate::k8s::{Labels, Taint};

/// They change neither a node's labels and taints nor how much it holds.
const HARMLESS: [&str; 25] = [
    "arn",
    "credit_specification",
    "default_version",
    "description",
    "disable_api_stop",
    "disable_api_termination",
    "ebs_optimized",
    "iam_instance_profile",
    "id",
    "image_id",
    "instance_initiated_shutdown_behavior",
    "key_name",
    "latest_version",
    "maintenance_options",
    "metadata_options",
    "monitoring",
    "name",
    "name_prefix",
    "private_dns_name_options",
    "region",
    "tag_specifications",
    "tags",
    "tags_all",
    "update_default_version",
    "vpc_security_group_ids",
];
const LABELS_FLAG: &str = "--node-labels";
const TAINTS_FLAG: &str = "--register-with-taints";

/// What a template's user data tells the kubelet.
#[derive(Default)]
pub(super) struct UserData {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The text without those, if it is text.
    rest: Option<String>,
}

impl UserData {
    pub fn of(template: &Value) -> Self {
        let bytes = BASE64_STANDARD.decode(template["user_data"].as_str().unwrap_or_default());
        let Some(mut rest) = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok()) else {
            return Self::default();
        };
        let mut take = |flag: &str| {
            let mut parts = rest.split(flag);
            let (mut kept, mut values) = (parts.next().unwrap_or_default().to_owned(), Vec::new());
            for part in parts {
                let part = part.trim_start_matches(['=', ' ', '"', '\'']);
                let (value, after) = part.split_at(
                    part.find([' ', '"', '\'', '\n', '\r', '\\'])
                        .unwrap_or(part.len()),
                );
                values.extend(
                    value
                        .split(',')
                        .map(str::to_owned)
                        .filter(|_| !value.contains('$')),
                );
                kept.extend([if value.contains('$') { flag } else { "" }, after]);
            }
            rest = kept;
            values
        };
        let (labels, taints) = (take(LABELS_FLAG), take(TAINTS_FLAG));
        let label = |pair: &String| {
            pair.split_once('=')
                .map(|(key, value)| (key.into(), value.into()))
        };
        Self {
            labels: labels.iter().filter_map(label).collect(),
            taints: taints.iter().filter_map(|own| Taint::parse(own)).collect(),
            rest: Some(rest),
        }
    }

    /// Whether it gives no other label or taint, as it might in another syntax.
    pub fn is_understood(&self) -> bool {
        let rest = self.rest.as_ref().map(|rest| rest.to_lowercase());
        rest.is_some_and(|rest| !rest.contains("label") && !rest.contains("taint"))
    }
}

/// The attributes of a template that change and are not read, as a sentence.
pub(super) fn unjudged(template: &Resource) -> Option<String> {
    let Change {
        before,
        after,
        after_unknown,
        ..
    } = &template.change;
    let disks = |own: &Value| {
        own["block_device_mappings"]
            .as_array()
            .map_or(1, |all| all.len().max(1))
    };
    let is_judged = |name: &&str| match *name {
        _ if HARMLESS.contains(name) => true,
        _ if has_unknown(&after_unknown[name]) && *name != "block_device_mappings" => false,
        "instance_type" => true,
        "block_device_mappings" => disks(before) == disks(after),
        "user_data" => UserData::of(after)
            .rest
            .is_some_and(|rest| UserData::of(before).rest == Some(rest)),
        _ => false,
    };
    let name = template.change.attributes().find(|name| !is_judged(name))?;
    Some(format!(
        "The {name} of {} changes, which is not judged.",
        template.address
    ))
}

/// How a group names its template.
#[derive(PartialEq)]
pub(super) struct Reference<'v> {
    id: &'v Value,
    name: &'v Value,
    pub version: &'v Value,
}

impl<'v> Reference<'v> {
    /// `None` for a group without one.
    pub fn of(group: &'v Value) -> Option<Self> {
        let own = &group["launch_template"][0];
        let of_policy = &group["mixed_instances_policy"][0]["launch_template"][0];
        let mixed = &of_policy["launch_template_specification"][0];
        match () {
            () if own.is_object() => Some(Self {
                id: &own["id"],
                name: &own["name"],
                version: &own["version"],
            }),
            () if mixed.is_object() => Some(Self {
                id: &mixed["launch_template_id"],
                name: &mixed["launch_template_name"],
                version: &mixed["version"],
            }),
            () => None,
        }
    }

    /// Whether the template's values in the plan are those of the version that it names.
    pub fn is_shown_by(&self, values: &Value) -> bool {
        let number = self
            .version
            .as_str()
            .and_then(|own| own.parse::<u64>().ok());
        number.is_none_or(|number| values["latest_version"] == number)
    }
}

/// The templates of a plan, by their ids, names and addresses.
pub(super) struct Templates<'p>(HashMap<String, &'p Resource>);

impl<'p> Templates<'p> {
    pub fn new(resources: &'p [Resource]) -> Self {
        let mut all = HashMap::default();
        for template in resources
            .iter()
            .filter(|own| own.kind == "aws_launch_template")
        {
            let Change { before, after, .. } = &template.change;
            let names = [&before["id"], &before["name"], &after["name"]]
                .into_iter()
                .filter_map(Value::as_str);
            all.extend(
                names
                    .map(str::to_owned)
                    .chain([template.address.clone()])
                    .map(|name| (name, template)),
            );
        }
        Self(all)
    }

    /// The id of a new template is not known yet. It is then the one beside the group, with the
    /// same name in the configuration.
    pub fn of(&self, group: &Resource, values: &Value) -> Option<&'p Resource> {
        let reference = Reference::of(values);
        let mut names = reference
            .iter()
            .flat_map(|own| [own.id, own.name])
            .filter_map(Value::as_str)
            .filter(|name| !name.is_empty())
            .peekable();
        if names.peek().is_some() {
            return names.find_map(|name| self.0.get(name).copied());
        }
        let beside = self.0.get(&group.address.replacen(
            &format!("{}.", group.kind),
            "aws_launch_template.",
            1,
        ))?;
        Some(*beside).filter(|own| own.change.does("create") && *values != group.change.before)
    }
}
