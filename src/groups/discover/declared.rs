//! The groups that cluster-autoscaler scales: from AWS, from Cluster API, and from the policy.

use std::collections::BTreeSet;

use crate::api::{PolicySpec, StaticGroup, names};
use crate::autoscaler::{NoScaleUp, discovers};
use crate::aws::{Zone, architecture_of};
use crate::groups::group::Declared;
use crate::groups::{NodeGroup, Scaler, Source};
use crate::k8s::{Labels, Requirements};
use crate::snapshot::{Infrastructure, Kind, MachineGroup, Object, ScalingGroup};

pub fn from_aws(listed: &ScalingGroup, snapshot: &Infrastructure, cluster: &str) -> NodeGroup {
    // EKS tags every managed group for cluster-autoscaler, whether or not the cluster runs it.
    let is_scaled = snapshot.cluster_autoscalers().any(|(_, flags)| {
        discovers(flags, listed).unwrap_or_else(|| listed.has_usual_autoscaler_tag(cluster))
    });
    let scaler = if is_scaled {
        Scaler::ClusterAutoscaler
    } else {
        Scaler::None
    };
    let managed = listed.managed.as_ref();
    let declared = Declared {
        labels: listed.labels(),
        taints: listed.taints(),
        resources: listed.resources(),
        instance_type: listed
            .instance_type
            .clone()
            .or_else(|| managed?.instance_type.clone()),
        first_zone: listed.zones.first().cloned(),
        is_complete: managed.is_some() || listed.managed_name().is_none(),
    };
    let mut labels = Requirements::of(&declared.labels);
    for (key, value) in listed.stamp.0.iter() {
        labels.set(key, [value.clone()]);
    }
    let is_windows = managed.is_some_and(|managed| managed.is_windows);
    let architecture = declared.instance_type.as_deref().and_then(architecture_of);
    let implied = [
        (names::OS, is_windows.then_some("windows")),
        (names::ARCH, architecture),
    ];
    for (key, value) in implied {
        if let Some(value) = value.filter(|_| !labels.constrains(key)) {
            labels.set(key, [value.into()]);
        }
    }
    NodeGroup {
        zones: listed.zones.iter().cloned().collect(),
        labels,
        taints: [&declared.taints[..], &listed.stamp.1].concat(),
        declared: Some(declared),
        min_size: listed.min_size,
        max_size: Some(listed.max_size),
        target: listed.desired,
        stalled: listed
            .is_launch_suspended
            .then_some(NoScaleUp::LaunchSuspended),
        alias: listed.managed_name().cloned(),
        stamp: listed.whole_stamp(),
        ..NodeGroup::new(listed.name.clone(), Source::Aws, scaler)
    }
}

pub fn from_cluster_api(snapshot: &Infrastructure) -> Vec<NodeGroup> {
    // A management cluster also holds the groups of other clusters. Its nodes say which cluster it
    // is.
    let owners = snapshot
        .nodes_ever_seen()
        .filter_map(|node| node.cluster_api.as_ref());
    let clusters: BTreeSet<_> = owners
        .map(|owner| &owner.cluster)
        .filter(|name| !name.is_empty())
        .collect();
    // Cloud nodes that name no cluster were not made by Cluster API, so all of its groups are
    // another's.
    let nodes = || snapshot.nodes_ever_seen();
    if clusters.is_empty()
        && nodes().any(|node| !node.instance_id.is_empty())
        && nodes().all(|node| node.cluster_api.is_none())
    {
        return Vec::new();
    }
    let tables = [
        (Kind::MachineDeployment, &snapshot.machine_deployments),
        (Kind::MachinePool, &snapshot.machine_pools),
    ];
    let mut groups = Vec::new();
    for (kind, table) in tables {
        for object in table
            .iter()
            .filter(|object| clusters.is_empty() || clusters.contains(&object.cluster))
        {
            groups.push(from_machines(object, kind));
        }
    }
    groups
}

fn from_machines(object: &Object<MachineGroup>, kind: Kind) -> NodeGroup {
    let scaler = if object.bounds.is_some() {
        Scaler::ClusterAutoscaler
    } else {
        Scaler::None
    };
    let labelled =
        || names::zone_keys().filter_map(|key| object.labels.get(key).cloned().map(Zone));
    let target = object.replicas.unwrap_or_default();
    let is_sized = object.resources.milli_cpu > 0 && object.resources.memory > 0;
    NodeGroup {
        zones: if object.zones.is_empty() {
            labelled().collect()
        } else {
            object.zones.clone()
        },
        labels: Requirements::of(&object.node_labels),
        stamp: object.stamp.clone(),
        taints: object.taints.clone(),
        declared: Some(Declared {
            labels: object.labels.clone(),
            taints: object.taints.clone(),
            resources: object.resources.clone(),
            is_complete: true,
            ..Declared::default()
        }),
        min_size: object.bounds.map_or(0, |(min, _)| min),
        max_size: object.bounds.map(|(_, max)| max),
        target,
        halted: object.meta.deleting.then_some("it is being deleted"),
        scaling_doubt: (target == 0 && !is_sized && object.bounds.is_some()).then_some(
            "cluster-autoscaler scales it from zero only if its machine template reports cpu and \
             memory",
        ),
        machine_group: Some((object.namespace().clone(), kind.api_names().plural)),
        ..NodeGroup::new(object.name().clone(), Source::ClusterApi, scaler)
    }
}

pub fn apply_static(groups: &mut Vec<NodeGroup>, policy: &PolicySpec) {
    for entry in &policy.node_groups.declared {
        let same = |group: &NodeGroup| {
            group.name == entry.name || group.alias.as_ref() == Some(&entry.name)
        };
        let found = groups.iter().position(same).unwrap_or_else(|| {
            groups.push(NodeGroup::new(
                entry.name.clone(),
                Source::Static,
                Scaler::ClusterAutoscaler,
            ));
            groups.len() - 1
        });
        overwrite(&mut groups[found], entry);
    }
}

/// A pool stays Karpenter's, with its requirements. Of any other group only the ties to its nodes
/// remain.
fn overwrite(group: &mut NodeGroup, entry: &StaticGroup) {
    let labels: Labels = entry.labels.clone().into_iter().collect();
    if group.source == Source::Karpenter {
        for (key, value) in labels.iter() {
            group.labels.set(key, [value.clone()]);
        }
        group.taints.extend(entry.taints.iter().cloned());
    } else {
        group.scaler = Scaler::ClusterAutoscaler;
        group.labels = Requirements::of(&labels);
        group.taints.clone_from(&entry.taints);
    }
    group.source = Source::Static;
    let is_allowed =
        |zone: &&Zone| group.pool_kind.is_none() || group.labels.allows(names::ZONE, &zone.0);
    group.zones = entry.zones.iter().filter(is_allowed).cloned().collect();
    (group.scaling_doubt, group.has_unseen_zones) = (None, false);
    let known = group.declared.take().unwrap_or_default();
    group.declared = Some(Declared {
        labels,
        taints: entry.taints.clone(),
        first_zone: known
            .first_zone
            .clone()
            .filter(|zone| group.zones.contains(zone)),
        is_complete: true,
        ..known
    });
    (group.min_size, group.max_size) = (entry.min_size.unwrap_or_default(), entry.max_size);
}
