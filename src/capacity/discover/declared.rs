//! The groups that cluster-autoscaler scales: from AWS, from Cluster API, and from the policy.

use std::collections::BTreeSet;

use crate::api::{Labels, PolicySpec, StaticGroup, Zone, names};
use crate::capacity::label_space::LabelSpace;
use crate::capacity::{NodeGroup, Scaler, Source};
use crate::snapshot::{Infrastructure, Kind, ScalingGroup};

pub fn from_aws(listed: &ScalingGroup, snapshot: &Infrastructure) -> NodeGroup {
    // EKS tags every managed group for cluster-autoscaler, whether or not the cluster runs it.
    let scaled = listed.is_tagged_for_autoscaler && !snapshot.autoscalers.is_empty();
    let scaler = if scaled {
        Scaler::ClusterAutoscaler
    } else {
        Scaler::None
    };
    NodeGroup {
        zones: listed.zones.clone(),
        labels: LabelSpace::of(&listed.labels),
        taints: listed.taints.clone(),
        declared: Some(listed.labels.clone()),
        min_size: listed.min_size,
        max_size: Some(listed.max_size),
        target: listed.desired,
        alias: listed.managed_group.clone(),
        ..NodeGroup::new(listed.name.clone(), Source::Aws, scaler)
    }
}

pub fn from_cluster_api(snapshot: &Infrastructure) -> Vec<NodeGroup> {
    // A management cluster also holds the groups of other clusters. Its nodes say which cluster it
    // is.
    let owners = snapshot
        .nodes
        .iter()
        .filter_map(|node| node.cluster_api.as_ref());
    let clusters: BTreeSet<_> = owners
        .map(|owner| &owner.cluster)
        .filter(|name| !name.is_empty())
        .collect();
    // Cloud nodes that name no cluster were not made by Cluster API, so all of its groups are
    // another's.
    if clusters.is_empty()
        && snapshot
            .nodes
            .iter()
            .any(|node| !node.instance_id.is_empty())
        && snapshot.nodes.iter().all(|node| node.cluster_api.is_none())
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
            let scaler = if object.bounds.is_some() {
                Scaler::ClusterAutoscaler
            } else {
                Scaler::None
            };
            let labelled = || {
                names::zone_keys()
                    .filter_map(|key| object.labels.get(key))
                    .cloned()
                    .map(Zone)
            };
            groups.push(NodeGroup {
                zones: if object.zones.is_empty() {
                    labelled().collect()
                } else {
                    object.zones.clone()
                },
                labels: LabelSpace::of(&object.labels),
                taints: object.taints.clone(),
                declared: Some(object.labels.clone()),
                min_size: object.bounds.map_or(0, |(min, _)| min),
                max_size: object.bounds.map(|(_, max)| max),
                target: object.replicas.unwrap_or_default(),
                halted: object.meta.deleting.then_some("it is being deleted"),
                machine_group: Some((object.namespace().clone(), kind.api_names().plural)),
                ..NodeGroup::new(object.name().clone(), Source::ClusterApi, scaler)
            });
        }
    }
    groups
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
        group.labels = LabelSpace::of(&labels);
        group.taints.clone_from(&entry.taints);
    }
    group.source = Source::Static;
    group.zones = entry.zones.iter().cloned().collect();
    group.declared = Some(labels);
    (group.min_size, group.max_size) = (entry.min_size.unwrap_or_default(), entry.max_size);
}
