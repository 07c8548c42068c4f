//! The zones of node classes whose subnets Karpenter has yet to look up.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cloud_groups::CloudChanges;
use crate::snapshot::{
    GroupId, Infrastructure, NodeClass, Object, Pool, Subnet, Table, UnsureZones,
};
use crate::text::Str;

pub(super) fn node_classes(snapshot: &Infrastructure) -> impl Iterator<Item = &Object<NodeClass>> {
    [
        &snapshot.node_classes,
        &snapshot.node_templates,
        &snapshot.auto_node_classes,
    ]
    .into_iter()
    .flat_map(Table::iter)
}

/// The subnets that the node classes show, by their ids.
pub(super) fn known(snapshot: &Infrastructure) -> BTreeMap<&str, &Subnet> {
    let subnets = node_classes(snapshot).flat_map(|class| &class.subnets);
    subnets.map(|subnet| (subnet.id.as_str(), subnet)).collect()
}

/// What a class's terms select, if the cluster shows that already.
fn look_up(class: &NodeClass, before: &Infrastructure) -> Option<Vec<Subnet>> {
    if class.subnet_terms.is_empty() {
        return None;
    }
    let is_twin = |other: &&Object<NodeClass>| {
        !other.subnets.is_empty() && other.has_all_terms_of(class) && class.has_all_terms_of(other)
    };
    if let Some(twin) = node_classes(before)
        .filter(is_twin)
        .min_by_key(|twin| twin.name())
    {
        return Some(twin.subnets.clone());
    }
    let known = known(before);
    class
        .subnet_ids()?
        .into_iter()
        .map(|id| known.get(id).copied().cloned())
        .collect()
}

/// Gives new and changed classes their subnets where those can be told, and otherwise notes that
/// the zones of their pools are not sure.
pub(super) fn resolve(before: &Infrastructure, after: &mut Infrastructure) {
    for (stored, classes) in [
        (&before.node_classes, &mut after.node_classes),
        (&before.node_templates, &mut after.node_templates),
        (&before.auto_node_classes, &mut after.auto_node_classes),
    ] {
        classes.retain_mut(|class| {
            let is_stale = stored
                .named(class.name())
                .map_or(class.subnets.is_empty(), |old| {
                    old.subnet_terms != class.subnet_terms
                });
            if let Some(subnets) = is_stale.then(|| look_up(class, before)).flatten() {
                class.facts.subnets = subnets;
            }
            true
        });
    }
    let unsure = after.pools().filter_map(|pool| {
        let id = GroupId::of_pool(pool.kind, pool.name());
        Some((id, doubt(pool, before, after)?))
    });
    let unsure: Vec<_> = unsure.collect();
    after.planned.unsure_zones.extend(unsure);
}

fn doubt(
    pool: &Object<Pool>,
    before: &Infrastructure,
    after: &Infrastructure,
) -> Option<UnsureZones> {
    let (name, pool_name) = (&pool.template.node_class, pool.name());
    let old_pool = before.pools_of(pool.kind).named(pool_name);
    let old = before.node_class_of(pool.kind, &pool.template);
    let new = after.node_class_of(pool.kind, &pool.template);
    let unsure = |reason: String, may_lose_any: bool| Some(UnsureZones::new(reason, may_lose_any));
    let has_same_class = old_pool.is_some_and(|old| {
        old.template.node_class == *name && old.template.driver == pool.template.driver
    });
    match (old, new) {
        (Some(old), Some(new))
            if !(new.has_all_terms_of(old) && old.has_all_terms_of(new))
                && look_up(new, before).is_none() =>
        {
            unsure(
                format!(
                    "The zones behind the new subnet selector of node class {name} cannot be \
                     known yet."
                ),
                !new.has_all_terms_of(old) || old.subnet_terms.is_empty(),
            )
        }
        (None, Some(new)) if new.subnets.is_empty() => unsure(
            format!(
                "The zones behind the subnet selector of the new node class {name} cannot be \
                 known yet."
            ),
            true,
        ),
        // Files that show no node class at all leave a pool to be judged by its requirements.
        _ if has_same_class || pool.template.driver.is_none() || known(before).is_empty() => None,
        (_, None) => unsure(
            format!("Pool {pool_name} names node class {name}, which does not exist."),
            true,
        ),
        (_, Some(new)) if new.subnets.is_empty() => unsure(
            format!("Pool {pool_name} names node class {name}, which shows no subnets."),
            true,
        ),
        _ => None,
    }
}

/// A subnet that a Terraform plan destroys, replaces or gives other tags.
pub struct SubnetChange {
    pub address: String,
    pub id: Str,
    pub is_destroyed: bool,
    /// The keys of the tags that it loses, or that get another value.
    pub lost_tags: Vec<String>,
    /// No tag that it loses gets another value, which a selector might take too.
    pub is_sure: bool,
}

impl SubnetChange {
    fn surely_leaves(&self, class: &NodeClass) -> bool {
        let needs_one = |term: &Value| {
            self.lost_tags
                .iter()
                .any(|key| term.get("tags").unwrap_or(term).get(key).is_some())
        };
        self.is_destroyed || (self.is_sure && class.subnet_terms.iter().all(needs_one))
    }

    fn leaves(&self, class: &NodeClass) -> bool {
        let is_selected_by = |key: &String| {
            let mut subnet_terms = class.subnet_terms.iter();
            subnet_terms.any(|term| term.get("tags").unwrap_or(term).get(key).is_some())
        };
        class.subnets.iter().any(|subnet| subnet.id == self.id)
            && (self.is_destroyed || self.lost_tags.iter().any(is_selected_by))
    }
}

/// Takes subnets out of the node classes that will no longer find them, or may not.
pub(super) fn take_away(cloud: &CloudChanges, snapshot: &mut Infrastructure) {
    let (changes, mut unsure) = (&cloud.changed_subnets, Vec::new());
    let has_successor = |change: &SubnetChange| {
        let zone = cloud.subnet_zones.get(&change.id).map(|zone| &zone.0);
        cloud.subnet_gains.iter().any(|place| {
            let own = cloud.subnet_zones.get(place).map_or(place, |zone| &zone.0);
            own.is_empty() || own.starts_with("subnet-") || Some(own) == zone
        })
    };
    for pool in snapshot.pools() {
        let Some(class) = snapshot.node_class_of(pool.kind, &pool.template) else {
            continue;
        };
        let leaving: Vec<&SubnetChange> = changes
            .iter()
            .filter(|change| change.leaves(class))
            .collect();
        // A class without subnets would be taken for one that does not show them.
        let may_lose_any = leaving.len() >= class.subnets.len();
        let open = leaving
            .iter()
            .find(|change| may_lose_any || has_successor(change) || !change.surely_leaves(class));
        unsure.extend(open.map(|change| {
            let reason = format!(
                "Which subnets node class {} finds once {} has changed cannot be known.",
                class.name(),
                change.address
            );
            (
                GroupId::of_pool(pool.kind, pool.name()),
                UnsureZones::new(reason, may_lose_any),
            )
        }));
    }
    for (group, doubt) in unsure {
        let earlier = snapshot
            .planned
            .unsure_zones
            .entry(group)
            .or_insert(doubt.clone());
        earlier.may_lose_any |= doubt.may_lose_any;
    }
    for classes in [
        &mut snapshot.node_classes,
        &mut snapshot.node_templates,
        &mut snapshot.auto_node_classes,
    ] {
        classes.retain_mut(|class| {
            let stays = |subnet: &&Subnet| {
                !changes
                    .iter()
                    .any(|change| change.id == subnet.id && change.leaves(class))
            };
            let kept: Vec<Subnet> = class.subnets.iter().filter(stays).cloned().collect();
            if !kept.is_empty() {
                class.facts.subnets = kept;
            }
            true
        });
    }
}
