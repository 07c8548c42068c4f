//! The AWS provider's `aws_eks_node_group` and `aws_autoscaling_group`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{Resource, has_unknown};
use crate::api::names;
use crate::aws::Zone;
use crate::k8s::{Effect, Labels, Taint};
use crate::plan::Scenario;
use crate::plan::cloud_groups::{CloudGroup, GroupChange};
use crate::snapshot::{ManagedGroup, ScalingGroup, drop_nulls};
use crate::text::Str;

/// If one of these is known only after the apply, it is judged as it is now.
const DESCRIPTIVE: [&str; 6] = [
    "labels",
    "taint",
    "tag",
    "scaling_config",
    "min_size",
    "max_size",
];

/// The attributes of both resources.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    // An Auto Scaling group's.
    name: Option<Str>,
    availability_zones: Vec<Option<Zone>>,
    vpc_zone_identifier: BTreeSet<Option<Str>>,
    min_size: usize,
    max_size: usize,
    desired_capacity: Option<usize>,
    tag: Vec<Pair>,
    // A managed group's.
    cluster_name: Option<Str>,
    node_group_name: Option<Str>,
    subnet_ids: BTreeSet<Option<Str>>,
    scaling_config: Vec<Scaling>,
    labels: BTreeMap<Str, Str>,
    taint: Vec<Pair>,
    instance_types: Vec<Option<Str>>,
    capacity_type: Option<Str>,
    ami_type: Str,
    tags: BTreeMap<Str, Str>,
    resources: Vec<Resources>,
}

/// A tag or a taint.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Pair {
    key: Str,
    value: Str,
    effect: Str,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_field_names, reason = "the provider's names")]
struct Scaling {
    min_size: usize,
    max_size: usize,
    desired_size: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    autoscaling_groups: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: Str,
}

pub(super) fn read(resource: &Resource, scenario: &mut Scenario) -> Result<(), String> {
    let change = &resource.change;
    let before = group(resource, change.before.clone())?;
    let mut planned = change.after.clone();
    if let Some(attributes) = planned.as_object_mut() {
        for name in DESCRIPTIVE
            .into_iter()
            .filter(|name| has_unknown(&change.after_unknown[name]))
        {
            scenario.unjudged.push(format!(
                "The {name} of {} is known only after the apply, and is not judged.",
                resource.address
            ));
            if !change.before.is_null() {
                attributes.insert(name.to_owned(), change.before[name].clone());
            }
        }
        for name in ["subnet_ids", "vpc_zone_identifier"]
            .into_iter()
            .filter(|name| change.after_unknown[name] == true)
        {
            attributes.insert(name.to_owned(), [Value::Null].into());
        }
        // What is not set is computed anew for a replacement, and comes out as it was.
        for name in [
            "cluster_name",
            "capacity_type",
            "instance_types",
            "ami_type",
            "desired_capacity",
        ] {
            if change.after_unknown[name] == true {
                attributes.insert(name.to_owned(), change.before[name].clone());
            }
        }
    }
    note_lost_type(resource, &planned, scenario);
    let mut after = if change.is_idle() {
        before.clone()
    } else {
        group(resource, planned)?
    };
    // The provider leaves the old zones in the plan when the subnets change.
    if let Some(after) = after
        .as_mut()
        .filter(|after| !change.is_idle() && !after.subnets.is_empty())
    {
        after.group.zones.clear();
    }
    scenario.cloud.groups.push(GroupChange {
        address: resource.address.clone(),
        before,
        after,
    });
    Ok(())
}

fn note_lost_type(resource: &Resource, planned: &Value, scenario: &mut Scenario) {
    let types = |values: &Value| {
        values["instance_types"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let (old, new) = (types(&resource.change.before), types(planned));
    if new.len() > 1 && old.iter().any(|old| !new.contains(old)) {
        scenario.unjudged.push(format!(
            "{} loses an instance type, and a choice among several is not judged.",
            resource.address
        ));
    }
}

fn group(resource: &Resource, mut values: Value) -> Result<Option<CloudGroup>, String> {
    if values.is_null() {
        return Ok(None);
    }
    drop_nulls(&mut values);
    let attributes: Attributes =
        serde_path_to_error::deserialize(values).map_err(|error| error.to_string())?;
    // A name that is made from a prefix is not known yet.
    let unnamed = Str::from(&resource.address);
    Ok(Some(if resource.kind == "aws_eks_node_group" {
        managed(attributes, unnamed)
    } else {
        self_managed(attributes, unnamed)
    }))
}

fn self_managed(attributes: Attributes, unnamed: Str) -> CloudGroup {
    let group = ScalingGroup {
        name: attributes.name.unwrap_or(unnamed),
        zones: attributes
            .availability_zones
            .into_iter()
            .collect::<Option<_>>()
            .unwrap_or_default(),
        min_size: attributes.min_size,
        max_size: attributes.max_size,
        desired: attributes.desired_capacity.unwrap_or(attributes.min_size),
        tags: attributes
            .tag
            .into_iter()
            .map(|tag| (tag.key, tag.value))
            .collect(),
        ..ScalingGroup::default()
    };
    CloudGroup {
        group,
        subnets: attributes.vpc_zone_identifier,
    }
}

fn managed(attributes: Attributes, unnamed: Str) -> CloudGroup {
    let name = attributes.node_group_name.unwrap_or(unnamed);
    let scaling = attributes
        .scaling_config
        .first()
        .copied()
        .unwrap_or_default();
    let only_type = attributes
        .instance_types
        .first()
        .filter(|_| attributes.instance_types.len() == 1)
        .cloned()
        .flatten();
    let of_eks = [
        (names::EKS_GROUP, Some(name.clone())),
        (names::EKS_CAPACITY_TYPE, attributes.capacity_type),
        (names::INSTANCE_TYPE, only_type),
    ];
    let taint = |Pair { key, value, effect }: Pair| Taint {
        key,
        value,
        effect: Effect::of_eks(&effect),
    };
    let managed = ManagedGroup {
        labels: known_pairs(of_eks).chain(attributes.labels).collect(),
        taints: attributes.taint.into_iter().map(taint).collect(),
        instance_type: attributes.instance_types.into_iter().next().flatten(),
        is_windows: attributes.ami_type.starts_with("WINDOWS"),
        tags: attributes.tags.into_iter().collect(),
    };
    let mut scaling_groups = attributes
        .resources
        .into_iter()
        .flat_map(|resources| resources.autoscaling_groups);
    let group = ScalingGroup {
        tags: tags_of_eks(&name, attributes.cluster_name.as_ref()),
        name: scaling_groups.next().map_or(name, |group| group.name),
        min_size: scaling.min_size,
        max_size: scaling.max_size,
        desired: scaling.desired_size,
        managed: Some(managed),
        ..ScalingGroup::default()
    };
    CloudGroup {
        group,
        subnets: attributes.subnet_ids,
    }
}

/// What EKS puts on the Auto Scaling group that it makes.
fn tags_of_eks(group: &Str, cluster: Option<&Str>) -> Labels {
    let for_autoscaler = |name: &str, value: &str| {
        let key = format!("{}{name}", names::AUTOSCALER_TAG_PREFIX);
        (Str::from(key), Str::from(value))
    };
    let discovery = cluster
        .iter()
        .map(|cluster| for_autoscaler(cluster, "owned"))
        .chain([for_autoscaler("enabled", "true")]);
    let own = [
        (names::EKS_GROUP_TAG, Some(group.clone())),
        (names::EKS_CLUSTER_TAG, cluster.cloned()),
    ];
    known_pairs(own).chain(discovery).collect()
}

fn known_pairs(
    pairs: impl IntoIterator<Item = (&'static str, Option<Str>)>,
) -> impl Iterator<Item = (Str, Str)> {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?)))
}
