//! Nodes join the groups that other sources gave, and the rest make groups of their own.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::karpenter::ZoneIds;
use crate::api::names;
use crate::groups::{NodeGroup, Scaler, Source};
use crate::k8s::Taint;
use crate::snapshot::{Infrastructure, Node, PoolKind};
use crate::text::Str;

pub fn zone_ids(snapshot: &Infrastructure) -> ZoneIds {
    let id = |node: &Node| Some((node.zone.clone()?, node.labels.get(names::ZONE_ID)?.clone()));
    snapshot
        .nodes_ever_seen()
        .filter_map(|node| id(node))
        .collect()
}

/// How a node says which group it is in.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Tie<'a> {
    Pool(PoolKind, &'a Str),
    Instance(&'a Str),
    Machine { namespace: &'a Str, name: &'a Str },
    Label(&'a Str),
    Zone(&'a str),
}

impl Tie<'_> {
    fn leads_to(&self, group: &NodeGroup) -> bool {
        let is_pool = group.is_pool();
        match *self {
            Self::Pool(kind, name) => {
                group.name == *name
                    && group
                        .pool_kind
                        .map_or(group.source == Source::Static, |own| own == kind)
            }
            Self::Instance(name) => group.name == *name && !is_pool,
            Self::Machine { namespace, name } => {
                let machines = group.machine_group.as_ref();
                group.name == *name
                    && !is_pool
                    && machines.is_none_or(|(own, _)| own == namespace || namespace.is_empty())
            }
            Self::Label(name) => !is_pool && group.is_called(name),
            Self::Zone(_) => false,
        }
    }

    fn name(&self) -> Str {
        match *self {
            Self::Pool(_, name)
            | Self::Instance(name)
            | Self::Machine { name, .. }
            | Self::Label(name) => name.clone(),
            Self::Zone(zone) => format!("nodes-{zone}").into(),
        }
    }
}

pub fn join(groups: &mut Vec<NodeGroup>, snapshot: &Infrastructure) {
    let listed = snapshot.aws.groups.iter();
    let instances: HashMap<&Str, &Str> = listed
        .flat_map(|group| group.instances.iter().map(|id| (id, &group.name)))
        .collect();
    let mut found: HashMap<Tie, usize> = HashMap::default();
    let sourced = groups.len();
    for (index, node) in snapshot.nodes.indexed() {
        let label = |keys: &[&str]| keys.iter().find_map(|key| node.labels.get(key));
        let cluster_api = node.cluster_api.as_ref();
        let owner = cluster_api.filter(|owner| !owner.group.is_empty());
        let of_pool = |kind: PoolKind| Some(Tie::Pool(kind, node.labels.get(kind.label())?));
        let tie = of_pool(PoolKind::NodePool)
            .or_else(|| of_pool(PoolKind::Provisioner))
            .or_else(|| {
                owner.map(|owner| Tie::Machine {
                    namespace: &owner.namespace,
                    name: &owner.group,
                })
            })
            .or_else(|| {
                instances
                    .get(&node.instance_id)
                    .map(|name| Tie::Instance(name))
            })
            .or_else(|| label(&names::GROUP_LABELS).map(Tie::Label));
        if tie.is_none() && node.is_foreign() {
            continue;
        }
        let tie = tie.unwrap_or(Tie::Zone(
            node.zone.as_ref().map_or("without-zone", AsRef::as_ref),
        ));
        let place = *found.entry(tie.clone()).or_insert_with(|| {
            let name = tie.name();
            let candidates = groups[..sourced]
                .iter()
                .enumerate()
                .filter(|(_, group)| tie.leads_to(group));
            let best = candidates
                .min_by_key(|(_, group)| group.name != name)
                .map(|(place, _)| place);
            best.unwrap_or_else(|| {
                groups.push(NodeGroup::new(name, Source::Nodes, Scaler::None));
                groups.len() - 1
            })
        });
        groups[place].nodes.push(index);
    }
    for group in groups.iter_mut().filter(|group| !group.is_pool()) {
        learn_from_nodes(group, snapshot);
    }
}

/// cluster-autoscaler models a group on its live nodes, so what they all share holds for the next
/// one.
fn learn_from_nodes(group: &mut NodeGroup, snapshot: &Infrastructure) {
    let nodes = group.nodes.iter();
    let nodes: Vec<&Node> = nodes.map(|&index| &snapshot.nodes[index].facts).collect();
    let Some(first) = nodes.first() else { return };
    for (key, sample) in first.labels.iter() {
        if group.labels.constrains(key)
            || key == names::HOSTNAME
            || names::canonical_label(key) != key
        {
            continue;
        }
        let mut values = BTreeSet::from([sample]);
        let on_all = nodes.iter().all(|node| {
            let value = node.labels.get(key);
            values.extend(value);
            value.is_some()
        });
        if on_all {
            group.labels.set(key, values.into_iter().cloned());
        }
    }
    if group.source == Source::Nodes || group.zones.is_empty() {
        group
            .zones
            .extend(nodes.iter().filter_map(|node| node.zone.clone()));
    }
    // A node that is being drained may have taints of its own.
    let typical: Vec<&Node> = nodes
        .iter()
        .copied()
        .filter(|node| group.source == Source::Nodes || !node.cordoned)
        .collect();
    let is_shared = |taint: &&Taint| typical.iter().all(|node| node.taints.contains(taint));
    let of_first = typical
        .first()
        .into_iter()
        .flat_map(|node| node.taints.iter());
    group.taints.extend(of_first.filter(is_shared).cloned());
    group.taints.sort();
    group.taints.dedup();
    if group.source == Source::Nodes {
        group.is_foreign = nodes.iter().all(|node| node.is_foreign());
        group.built_in_driver = first
            .built_in_driver()
            .filter(|_| nodes.iter().all(|node| node.built_in_driver().is_some()));
    }
}
