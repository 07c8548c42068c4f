//! From every source to one list of node groups, and what keeps that list from being complete.

mod declared;
pub mod karpenter;
mod nodes;
mod planned;
mod status;

use super::{NodeGroup, PassingTaints, Source};
use crate::api::{PolicySpec, names};
use crate::snapshot::{
    GroupId, Infrastructure, Kind, Object, Pool, State, StatusGroup, TableSet, Trust,
};
use crate::text;

/// A reason why some node group may be missing from the list.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub reason: &'static str,
    /// Names the missing piece and how to supply it.
    pub message: String,
}

impl Gap {
    const POOL_ZONES: &str = "PoolZonesUnknown";
    const PLANNED_ZONES: &str = "PlannedZonesUnknown";

    /// Whether a whole group may be missing, and not only some zones of a group that is known.
    pub fn hides_groups(&self) -> bool {
        ![Self::POOL_ZONES, Self::PLANNED_ZONES].contains(&self.reason)
    }
}

pub fn discover(
    snapshot: &Infrastructure,
    policy: &PolicySpec,
    passing: &PassingTaints,
) -> (Vec<NodeGroup>, Vec<Gap>) {
    let zone_ids = nodes::zone_ids(snapshot);
    let claims = karpenter::count_claims(snapshot);
    let mut groups = Vec::new();
    let mut zoneless = Vec::new();
    for pool in snapshot.pools() {
        let (mut group, zones_known) = karpenter::group(pool, snapshot, &zone_ids);
        if !zones_known {
            zoneless.push(pool);
        }
        group.target = claims
            .get(&(pool.kind, pool.name()))
            .copied()
            .unwrap_or_default();
        groups.push(group);
    }
    let wanted = policy.node_groups.aws.as_ref();
    if let Some(aws) = wanted.filter(|aws| snapshot.aws.settings.as_ref() == Some(aws)) {
        let listed = snapshot.aws.groups.iter();
        groups.extend(listed.map(|group| declared::from_aws(group, snapshot, &aws.cluster_name)));
    }
    groups.extend(planned::groups(snapshot));
    groups.extend(declared::from_cluster_api(snapshot));
    // Table order depends on history. Sorting makes every replica join nodes and overrides alike.
    groups.sort_by(|a, b| {
        (&a.name, a.source, &a.machine_group).cmp(&(&b.name, b.source, &b.machine_group))
    });
    declared::apply_static(&mut groups, policy);
    let has_source = groups.iter().any(|group| !group.is_pool());
    nodes::join(&mut groups, snapshot);
    let unseen = status::apply(&mut groups, snapshot);
    for group in &mut groups {
        finish(group, &zone_ids, passing);
    }
    groups.sort_by(|a, b| (&a.name, a.source).cmp(&(&b.name, b.source)));

    let mut gaps = unread(snapshot, policy);
    gaps.extend(planned::apply(&mut groups, &snapshot.planned));
    zoneless.retain(|pool| {
        !planned::speaks_for(&snapshot.planned, &GroupId::of_pool(pool.kind, pool.name()))
    });
    gaps.extend(pools_without_zones(zoneless, policy));
    gaps.extend(groups.iter().filter_map(machine_group_without_zones));
    gaps.extend(
        groups
            .iter()
            .filter_map(|group| group_with_variable(group, snapshot)),
    );
    gaps.extend(autoscaler_gap(snapshot, &unseen, has_source));
    (groups, gaps)
}

fn pools_without_zones(mut pools: Vec<&Object<Pool>>, policy: &PolicySpec) -> Vec<Gap> {
    let declared = &policy.node_groups.declared;
    pools.retain(|pool| declared.iter().all(|entry| entry.name != *pool.name()));
    pools.sort_by_key(|pool| pool.name());
    let gap = |pool: &Object<Pool>| Gap {
        reason: Gap::POOL_ZONES,
        message: format!(
            "{} {} names no zones and its node class {:?} shows no subnets. Mend the node class, \
             or add a {} requirement to the pool.",
            pool.kind.kind().name(),
            pool.name(),
            pool.template.node_class,
            names::ZONE
        ),
    };
    pools.into_iter().map(gap).collect()
}

/// Labels and taints matter to running pods, which a repository by itself does not have.
fn group_with_variable(group: &NodeGroup, snapshot: &Infrastructure) -> Option<Gap> {
    // A pool's subnets filter out a zone that it asks for and that is no zone yet.
    let asked = group.labels.values(names::ZONE).into_iter().flatten();
    let mut zones = group.zones.iter().map(|zone| &zone.0).chain(asked);
    let what = match zones.find(|zone| text::has_variable(zone)) {
        Some(zone) => format!("The zone {zone}"),
        None if !snapshot.nodes.is_empty() && group.has_variable_stamp() => {
            "A label or a taint".to_owned()
        }
        None => return None,
    };
    Some(Gap {
        reason: "VariableUnfilled",
        message: format!("{what} of group {} is filled in later.", group.name),
    })
}

fn machine_group_without_zones(group: &NodeGroup) -> Option<Gap> {
    let has_gap =
        group.source == Source::ClusterApi && group.zones.is_empty() && group.halted.is_none();
    has_gap.then(|| Gap {
        reason: "GroupZonesUnknown",
        message: format!(
            "Cluster API group {} has neither a failure domain nor nodes. Give it a failure \
             domain, or {}",
            group.name,
            static_advice([entry(&group.name, group.min_size, group.max_size)])
        ),
    })
}

fn finish(group: &mut NodeGroup, zone_ids: &karpenter::ZoneIds, passing: &PassingTaints) {
    if !group.is_pool() {
        group.taints.retain(|taint| !passing.contains(taint));
    }
    if !group.labels.constrains(names::OS) {
        group.labels.set(names::OS, ["linux".into()]);
    }
    if group.max_size == Some(0) {
        group.halted = Some("its greatest size is zero");
    }
    for zone in &group.zones {
        if let Some(id) = zone_ids.get(zone) {
            group
                .zone_ids
                .entry(zone.clone())
                .or_insert_with(|| id.clone());
        }
    }
}

fn unread(snapshot: &Infrastructure, policy: &PolicySpec) -> Vec<Gap> {
    let irrelevant = [Kind::Class, Kind::NodeClaim, Kind::Machine];
    let tables = snapshot
        .tables()
        .filter(|(kind, _)| !irrelevant.contains(kind) && !kind.is_supplementary());
    let mut gaps: Vec<_> = tables
        .filter_map(|(kind, table)| table.doubt(kind, Trust::Understood))
        .map(|problem| Gap {
            reason: "InputUnavailable",
            message: format!("Node groups may be hidden: {problem}."),
        })
        .collect();
    let problem = match &snapshot.aws.state {
        _ if policy.node_groups.aws.is_none() => None,
        State::Omitted => {
            Some("AWS is not asked when files are judged. Pass --aws-cluster to ask it.".to_owned())
        }
        _ if snapshot.aws.settings != policy.node_groups.aws => {
            Some("AWS has not answered yet.".to_owned())
        }
        State::Failed(cause) => Some(format!(
            "Cannot read AWS: {cause}. volumeguard needs autoscaling:DescribeAutoScalingGroups \
             and eks:DescribeNodegroup."
        )),
        _ => None,
    };
    gaps.extend(problem.map(|message| Gap {
        reason: "AWSUnavailable",
        message,
    }));
    gaps
}

fn autoscaler_gap(
    snapshot: &Infrastructure,
    unseen: &[&StatusGroup],
    has_source: bool,
) -> Option<Gap> {
    if !unseen.is_empty() {
        let entries = unseen
            .iter()
            .map(|g| entry(&g.name, g.health.min_size, Some(g.health.max_size)));
        return Some(Gap {
            reason: "GroupsAtZeroUnknown",
            message: format!(
                "cluster-autoscaler has {} at size zero in zones that it does not tell. Set \
                 spec.nodeGroups.aws, or {}",
                text::count(unseen.len(), "group"),
                static_advice(entries)
            ),
        });
    }
    let has_status = snapshot.statuses().any(|status| status.groups.is_some());
    (snapshot.cluster_autoscalers().next().is_some() && !has_status && !has_source).then(|| Gap {
        reason: "AutoscalerGroupsUnknown",
        message: format!(
            "cluster-autoscaler runs with no readable ConfigMap {}, so groups at size zero cannot \
             be seen. Set spec.nodeGroups.aws, or {}",
            names::AUTOSCALER_STATUS,
            static_advice([entry("NAME", 0, None)])
        ),
    })
}

fn entry(name: &str, min_size: usize, max_size: Option<usize>) -> String {
    let max_size = max_size
        .map(|size| format!(", maxSize: {size}"))
        .unwrap_or_default();
    format!(
        "{{name: {}, zones: [ZONE], minSize: {min_size}{max_size}}}",
        serde_json::json!(name)
    )
}

fn static_advice(entries: impl IntoIterator<Item = String>) -> String {
    format!(
        "fill in the zones and add to spec.nodeGroups.static: [{}]",
        text::join(entries, ", ")
    )
}
