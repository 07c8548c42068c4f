//! Claims that nothing uses now. Any group in their zone may be the one that their pods need.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::aws::Zone;
use crate::groups::{Fleet, NodeGroup};
use crate::snapshot::GroupId;
use crate::text::Str;

/// For each zone, a group that the change takes from it and that no other stands in for.
pub(super) fn lost_groups<'a>(
    before: &'a Fleet,
    after: &'a Fleet,
) -> BTreeMap<&'a Zone, &'a NodeGroup> {
    let serves = |group: &NodeGroup| {
        group.halted.is_none() && (group.can_launch() || !group.nodes.is_empty())
    };
    let mut lost = BTreeMap::new();
    let present: HashMap<GroupId, &NodeGroup> = after
        .groups
        .iter()
        .map(|group| (group.id(), group))
        .collect();
    for old in before
        .groups
        .iter()
        .filter(|group| serves(group) && !group.is_foreign)
    {
        for zone in &old.zones {
            let stands_in = |new: &&NodeGroup| {
                serves(new)
                    && new.zones.contains(zone)
                    && !new.may_lose_zones()
                    && takes_the_pods_of(new, old)
            };
            let itself = present.get(&old.id()).copied();
            if !itself
                .into_iter()
                .chain(&after.groups)
                .any(|new| stands_in(&new))
            {
                lost.entry(zone).or_insert(old);
            }
        }
    }
    lost
}

/// Whether it has the labels that the other's owner chose, and no further taint.
fn takes_the_pods_of(new: &NodeGroup, old: &NodeGroup) -> bool {
    const OF_THE_PLATFORM: [&str; 6] = [
        "kubernetes.io",
        "k8s.io",
        "amazonaws.com",
        "aws.com",
        "k8s.aws",
        "karpenter.sh",
    ];
    let is_chosen = |key: &&Str| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        !OF_THE_PLATFORM.iter().any(|own| domain.ends_with(own)) && !domain.ends_with("eksctl.io")
    };
    let has_label = |key: &Str| {
        let mut values = old.labels.values(key).into_iter().flatten();
        new.labels.constrains(key) && values.all(|value| new.labels.allows(key, value))
    };
    new.taints
        .iter()
        .all(|taint| !taint.repels(&[]) || old.taints.contains(taint))
        && old.labels.keys().filter(is_chosen).all(has_label)
}
