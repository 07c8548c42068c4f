//! A Karpenter pool as a node group.

use std::collections::BTreeMap;

use crate::api::{Requirement, Str, Zone, names};
use crate::capacity::{NodeGroup, Scaler, Source};
use crate::snapshot::{Capacity, LaunchSpec, Object, Pool, PoolKind};

pub type ZoneIds = BTreeMap<Zone, Str>;

/// The group, and whether its zones could be told.
pub fn group(pool: &Object<Pool>, snapshot: &Capacity, known_ids: &ZoneIds) -> (NodeGroup, bool) {
    let (mut group, zones_known) = launched_from(pool, &pool.template, snapshot, known_ids);
    if pool.replicas.is_some() {
        group.scaler = Scaler::None;
    }
    group.stalled = pool.stalled;
    group.halted = match () {
        () if pool.meta.deleting => Some("it is being deleted"),
        () if pool.limited_to_zero || pool.replicas == Some(0) => Some("it is limited to zero"),
        () => None,
    };
    let zones_known = zones_known || group.is_foreign || group.halted.is_some();
    (group, zones_known)
}

/// The nodes that a pool's template or one of its NodeClaims can give, and whether their zones could be told. The
/// zones are an upper bound: which instance types each zone offers is not visible from the cluster.
pub fn launched_from(
    pool: &Object<Pool>,
    launch: &LaunchSpec,
    snapshot: &Capacity,
    known_ids: &ZoneIds,
) -> (NodeGroup, bool) {
    let mut group = NodeGroup::new(pool.name().clone(), Source::Karpenter, Scaler::Karpenter);
    group.taints.clone_from(&launch.taints);
    group.is_foreign = !launch.is_aws;

    let own = [(pool.kind.label().into(), pool.name().clone())];
    for (key, value) in launch.labels.iter().chain(&own) {
        group.labels.narrow(&Requirement::one_of(key, [value.clone()]));
    }
    for requirement in &launch.requirements {
        group.labels.narrow(requirement);
    }
    let node_class = match pool.kind {
        PoolKind::NodePool => snapshot.node_classes.named(&launch.node_class),
        PoolKind::Provisioner => snapshot.node_templates.named(&launch.node_class),
    };
    let node_class = node_class.filter(|_| launch.is_aws);
    if node_class.is_some_and(|class| class.is_windows) {
        group.labels.set(names::OS, ["windows".into()]);
    } else if group.labels.values(names::OS).is_none() {
        let os = if group.labels.allows(names::OS, "linux") { "linux" } else { "windows" };
        group.labels.set(names::OS, [os.into()]);
    }

    let subnets = node_class.map_or(&[][..], |class| &class.subnets);
    group.zone_ids = known_ids.clone();
    group
        .zone_ids
        .extend(subnets.iter().filter_map(|subnet| Some((subnet.zone.clone(), subnet.zone_id.clone()?))));
    let by_id = || {
        let zone_of = |id: &Str| Some(group.zone_ids.iter().find(|(_, known)| *known == id)?.0.clone());
        group.labels.values(names::ZONE_ID)?.map(zone_of).collect::<Option<Vec<Zone>>>()
    };
    let candidates = if subnets.is_empty() {
        group.labels.values(names::ZONE).map(|zones| zones.cloned().map(Zone).collect()).or_else(by_id)
    } else {
        Some(subnets.iter().map(|subnet| subnet.zone.clone()).collect())
    };
    let zones_known = candidates.is_some();
    let allowed = |zone: &Zone| {
        group.labels.allows(names::ZONE, &zone.0)
            && group.zone_ids.get(zone).is_none_or(|id| group.labels.allows(names::ZONE_ID, id))
    };
    group.zones = candidates.into_iter().flatten().filter(allowed).collect();
    (group, zones_known)
}
