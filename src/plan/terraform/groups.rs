//! The AWS provider's `aws_eks_node_group` and `aws_autoscaling_group`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::launch::{Launch, instance_types};
use super::launch_templates::Templates;
use super::{Resource, has_unknown, is_empty};
use crate::api::names;
use crate::aws::Zone;
use crate::k8s::{Effect, Labels, Taint};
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

/// The other attributes that are read.
const READ: [&str; 16] = [
    "ami_type",
    "availability_zones",
    "capacity_type",
    "cluster_name",
    "desired_capacity",
    "instance_types",
    "launch_template",
    "mixed_instances_policy",
    "name",
    "node_group_name",
    "region",
    "release_version",
    "subnet_ids",
    "suspended_processes",
    "version",
    "vpc_zone_identifier",
];
/// A change to one of these needs new nodes.
const OF_NEW_NODES: [&str; 5] = [
    "ami_type",
    "launch_template",
    "mixed_instances_policy",
    "release_version",
    "version",
];
/// They change neither a node's labels and taints, nor its size, nor its zone.
const HARMLESS: [&str; 38] = [
    "arn",
    "capacity_rebalance",
    "default_cooldown",
    "default_instance_warmup",
    "disk_size",
    "enabled_metrics",
    "force_delete",
    "force_delete_warm_pool",
    "force_update_version",
    "health_check_grace_period",
    "health_check_type",
    "id",
    "ignore_failed_scaling_activities",
    "initial_lifecycle_hook",
    "instance_maintenance_policy",
    "instance_refresh",
    "load_balancers",
    "max_instance_lifetime",
    "metrics_granularity",
    "min_elb_capacity",
    "name_prefix",
    "node_group_name_prefix",
    "node_repair_config",
    "node_role_arn",
    "protect_from_scale_in",
    "remote_access",
    "resources",
    "service_linked_role_arn",
    "status",
    "tags",
    "tags_all",
    "target_group_arns",
    "termination_policies",
    "timeouts",
    "traffic_source",
    "update_config",
    "wait_for_capacity_timeout",
    "wait_for_elb_capacity",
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
    suspended_processes: Vec<Str>,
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
    /// An Auto Scaling group had a list of this name before version 5 of the provider.
    tags: Value,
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

pub(super) fn read(resource: &Resource, templates: &Templates<'_>) -> Result<GroupChange, String> {
    let (change, address) = (&resource.change, &resource.address);
    let mut unjudged = Vec::new();
    let planned = if change.is_idle() {
        change.before.clone()
    } else {
        planned(resource, &mut unjudged)
    };
    let launch = Launch::of(resource, &planned, templates, &mut unjudged);
    let before = group(resource, change.before.clone(), launch.old_stamp)?;
    let mut after = group(resource, planned, launch.new_stamp)?;
    if let Some(after) = &mut after {
        after.group.instance_type = launch.first_type;
        // The provider leaves the old zones in the plan when the subnets change.
        if !change.is_idle() && !after.subnets.is_empty() {
            after.group.zones.clear();
        }
    }
    let before = before.map(|mut own| {
        own.group.instance_type = instance_types(&change.before, &Value::Null)
            .into_iter()
            .next();
        own
    });
    let is_known = |name: &&str| {
        [&DESCRIPTIVE[..], &READ, &HARMLESS]
            .iter()
            .any(|all| all.contains(name))
    };
    unjudged.extend(
        change
            .attributes()
            .filter(|name| !is_known(name))
            .map(|name| format!("The {name} of {address} changes, which is not judged.")),
    );
    let is_recreated = change.does("delete") && change.does("create");
    let gets_new_nodes = change.attributes().any(|name| OF_NEW_NODES.contains(&name));
    let replaces_nodes =
        resource.kind == "aws_eks_node_group" || !is_empty(&change.after["instance_refresh"]);
    Ok(GroupChange {
        address: address.clone(),
        region: change.region(),
        is_rolled: is_recreated || (gets_new_nodes && replaces_nodes),
        unseen_labels: launch.unseen_labels,
        has_new_types: launch.has_new_types,
        is_recreated,
        before,
        after,
        unjudged,
    })
}

/// Its values after the apply, with the present ones in place of those that are not known.
fn planned(resource: &Resource, unjudged: &mut Vec<String>) -> Value {
    let change = &resource.change;
    let mut planned = change.after.clone();
    if let Some(attributes) = planned.as_object_mut() {
        for name in DESCRIPTIVE
            .into_iter()
            .filter(|name| has_unknown(&change.after_unknown[name]))
        {
            unjudged.push(format!(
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
    planned
}

fn group(
    resource: &Resource,
    mut values: Value,
    stamp: (Labels, Vec<Taint>),
) -> Result<Option<CloudGroup>, String> {
    if values.is_null() {
        return Ok(None);
    }
    drop_nulls(&mut values);
    let attributes: Attributes =
        serde_path_to_error::deserialize(values).map_err(|error| error.to_string())?;
    // A name that is made from a prefix is not known yet.
    let unnamed = Str::from(&resource.address);
    let mut cloud = if resource.kind == "aws_eks_node_group" {
        managed(attributes, unnamed)
    } else {
        self_managed(attributes, unnamed)
    };
    cloud.group.stamp = stamp;
    Ok(Some(cloud))
}

fn self_managed(attributes: Attributes, unnamed: Str) -> CloudGroup {
    let listed: Vec<Pair> = serde_json::from_value(attributes.tags).unwrap_or_default();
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
        is_launch_suspended: attributes
            .suspended_processes
            .iter()
            .any(|own| own == "Launch"),
        tags: attributes
            .tag
            .into_iter()
            .chain(listed)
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
    let of_eks = [
        (names::EKS_GROUP, Some(name.clone())),
        (names::EKS_CAPACITY_TYPE, attributes.capacity_type),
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
        tags: serde_json::from_value(attributes.tags).unwrap_or_default(),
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

pub(super) fn known_pairs(
    pairs: impl IntoIterator<Item = (&'static str, Option<Str>)>,
) -> impl Iterator<Item = (Str, Str)> {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?)))
}
