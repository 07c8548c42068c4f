//! The Auto Scaling groups and EKS managed groups of a Terraform plan, matched with the cluster's.

use std::collections::{BTreeMap, BTreeSet};

use super::subnets::{self, SubnetChange};
use crate::api::StaticGroup;
use crate::aws::Zone;
use crate::groups::{Fleet, NodeGroup};
use crate::k8s::Labels;
use crate::snapshot::{GroupId, Infrastructure, Origin, ScalingGroup, UnsureZones};
use crate::text::{self, Str};

#[derive(Default)]
pub struct CloudChanges {
    /// Every group of the plan, also those that do not change.
    pub groups: Vec<GroupChange>,
    /// The zones of the subnets that the plan shows, by their ids.
    pub subnet_zones: BTreeMap<Str, Zone>,
    pub changed_subnets: Vec<SubnetChange>,
    pub origin: Option<Origin>,
}

pub struct GroupChange {
    pub address: String,
    pub before: Option<CloudGroup>,
    pub after: Option<CloudGroup>,
}

#[derive(Clone, PartialEq)]
pub struct CloudGroup {
    /// Its zones are empty unless the plan lists them.
    pub group: ScalingGroup,
    /// `None` stands for ids that are known only after the apply.
    pub subnets: BTreeSet<Option<Str>>,
}

impl GroupChange {
    fn any(&self) -> Option<&ScalingGroup> {
        Some(&self.before.as_ref().or(self.after.as_ref())?.group)
    }

    /// The group that the cluster knows it as.
    fn find<'a>(&self, fleet: &'a Fleet) -> Option<&'a NodeGroup> {
        let own = &self.before.as_ref()?.group;
        let groups = || fleet.groups.iter().filter(|group| !group.is_pool());
        let is_alike = |group: &&NodeGroup| {
            own.managed_name() == Some(&group.name) || group.is_called(&own.name)
        };
        groups()
            .find(|group| group.name == own.name)
            .or_else(|| groups().find(is_alike))
    }
}

impl CloudChanges {
    /// Keeps only this cluster's groups, and returns the fleet with what the plan's prior state
    /// adds to it, such as a group at size zero.
    pub(super) fn join(
        &mut self,
        fleet: Fleet,
        unjudged: &mut Vec<String>,
        faults: &mut Vec<String>,
    ) -> Fleet {
        if self.groups.is_empty() {
            return fleet;
        }
        let cluster = self.cluster_name(&fleet).unwrap_or_else(|fault| {
            faults.push(fault);
            self.groups.clear();
            Str::default()
        });
        self.groups.retain(|change| {
            let owners = change.any().map(ScalingGroup::clusters).unwrap_or_default();
            let is_ours = owners.contains(cluster.as_str())
                || (owners.is_empty() && change.find(&fleet).is_some());
            if !is_ours && !owners.is_empty() && change.before != change.after {
                unjudged.push(format!(
                    "{} is not judged, since it is for cluster {} and not for {cluster}.",
                    change.address,
                    text::list(owners)
                ));
            }
            is_ours
        });
        let known = subnets::known(&fleet.snapshot);
        self.subnet_zones.extend(
            known
                .into_iter()
                .map(|(id, subnet)| (id.into(), subnet.zone.clone())),
        );
        let mut snapshot = fleet.snapshot.clone();
        snapshot.planned.cluster_name = cluster;
        for change in &self.groups {
            let found = change.find(&fleet);
            let is_listed = |group: &NodeGroup| {
                let mut groups = fleet.aws.groups.iter();
                groups.any(|listed| listed.name == group.name)
            };
            let Some(before) = change
                .before
                .as_ref()
                .filter(|_| !found.is_some_and(is_listed))
            else {
                continue;
            };
            let mut group = before.group.clone();
            match self.zones_of(before) {
                Some(zones) => group.zones = zones,
                None if found.is_some() => {}
                None => {
                    _ = snapshot.planned.unsure_zones.insert(
                        GroupId::of_group(&group.name),
                        unseen_subnets(change, false),
                    )
                }
            }
            snapshot.planned.scaling_groups.push(group);
        }
        Fleet::new(snapshot)
    }

    /// The policy's, or that of the groups which the cluster shows, or the plan's only one.
    fn cluster_name(&self, fleet: &Fleet) -> Result<Str, String> {
        if let Some(aws) = &fleet.policy.node_groups.aws {
            return Ok(aws.cluster_name.as_str().into());
        }
        let clusters = |must_be_known: bool| -> BTreeSet<&str> {
            let groups = self.groups.iter();
            let groups = groups.filter(|change| !must_be_known || change.find(fleet).is_some());
            groups
                .filter_map(GroupChange::any)
                .flat_map(ScalingGroup::clusters)
                .collect()
        };
        let candidates = Some(clusters(true))
            .filter(|known| !known.is_empty())
            .unwrap_or_else(|| clusters(false));
        if candidates.len() > 1 {
            return Err(format!(
                "the Terraform plan has groups of several clusters ({}); name this one with \
                 --aws-cluster",
                text::list(candidates)
            ));
        }
        Ok(candidates.first().copied().unwrap_or_default().into())
    }

    fn zones_of(&self, cloud: &CloudGroup) -> Option<Vec<Zone>> {
        if !cloud.group.zones.is_empty() {
            return Some(cloud.group.zones.clone());
        }
        let zones: Option<BTreeSet<&Zone>> = cloud
            .subnets
            .iter()
            .map(|id| self.subnet_zones.get(id.as_ref()?))
            .collect();
        let zones = zones.filter(|zones| !zones.is_empty())?;
        Some(zones.into_iter().cloned().collect())
    }

    /// `before` is the fleet that [`Self::join`] gave.
    pub(super) fn apply(&self, before: &Fleet, snapshot: &mut Infrastructure) {
        let groups = self.groups.iter();
        for change in groups.filter(|change| change.before != change.after) {
            match (change.find(before), &change.before, &change.after) {
                (Some(found), _, None) => {
                    _ = snapshot
                        .planned
                        .removed_groups
                        .insert(found.id(), "the plan destroys it")
                }
                (Some(found), Some(old), Some(new)) => {
                    self.update(found, change, [old, new], snapshot)
                }
                (_, _, Some(new)) => {
                    let id = GroupId::of_group(&new.group.name);
                    let zones = self.zones_of(new);
                    if zones.is_none() {
                        snapshot
                            .planned
                            .unsure_zones
                            .insert(id.clone(), unseen_subnets(change, true));
                    }
                    snapshot.planned.scaling_groups.push(ScalingGroup {
                        zones: zones.unwrap_or_default(),
                        ..new.group.clone()
                    });
                    snapshot.planned.newer_than_status.insert(id);
                }
                (None, _, None) => {}
            }
        }
    }

    /// A group that is replaced keeps its place on the list, since its nodes are replaced by their
    /// like.
    fn update(
        &self,
        found: &NodeGroup,
        change: &GroupChange,
        [old, new]: [&CloudGroup; 2],
        snapshot: &mut Infrastructure,
    ) {
        let is_moved = new.subnets != old.subnets
            || (new.subnets.is_empty() && new.group.zones != old.group.zones);
        let zones = is_moved.then(|| self.zones_of(new)).flatten();
        if is_moved && zones.is_none() {
            let may_lose_any = old.subnets.is_empty() || !old.subnets.is_subset(&new.subnets);
            snapshot
                .planned
                .unsure_zones
                .insert(found.id(), unseen_subnets(change, may_lose_any));
        }
        let (old, new) = (&old.group, &new.group);
        if old.max_size != new.max_size {
            snapshot.planned.newer_than_status.insert(found.id());
        }
        let groups = snapshot.aws.groups.iter_mut();
        let mut listed = groups.chain(&mut snapshot.planned.scaling_groups);
        if let Some(group) = listed.find(|group| group.name == found.name) {
            group.tags = group.tags.patched(&old.tags, &new.tags);
            if let Some(zones) = &zones {
                group.zones.clone_from(zones);
            }
            (group.min_size, group.max_size) = (new.min_size, new.max_size);
            if old.desired != new.desired {
                group.desired = new.desired;
            }
            if new.managed.is_some() {
                group.managed.clone_from(&new.managed);
            }
        }
        snapshot.policies.retain_mut(|policy| {
            let mut entries = policy.facts.spec.node_groups.declared.iter_mut();
            if let Some(entry) = entries
                .find(|entry| entry.name == found.name || found.alias.as_ref() == Some(&entry.name))
            {
                follow(entry, old, new, zones.as_deref());
            }
            true
        });
    }
}

fn unseen_subnets(change: &GroupChange, may_lose_any: bool) -> UnsureZones {
    let reason = format!(
        "The zones behind the subnets of {} cannot be known from the plan.",
        change.address
    );
    UnsureZones {
        reason,
        may_lose_any,
    }
}

/// An entry of the policy describes a group. The plan changes the group whatever the entry says.
fn follow(entry: &mut StaticGroup, old: &ScalingGroup, new: &ScalingGroup, zones: Option<&[Zone]>) {
    if let Some(name) = new
        .managed_name()
        .filter(|_| old.managed_name() == Some(&entry.name))
    {
        entry.name = name.clone();
    }
    if let Some(zones) = zones {
        entry.zones = zones.to_vec();
    }
    let labels: Labels = std::mem::take(&mut entry.labels).into_iter().collect();
    let labels = labels.patched(&old.labels(), &new.labels());
    entry.labels = labels.iter().cloned().collect();
    let (old_taints, new_taints) = (old.taints(), new.taints());
    entry
        .taints
        .retain(|taint| !old_taints.contains(taint) || new_taints.contains(taint));
    entry.taints.extend(
        new_taints
            .into_iter()
            .filter(|taint| !old_taints.contains(taint)),
    );
    if (old.min_size, old.max_size) != (new.min_size, new.max_size) {
        (entry.min_size, entry.max_size) = (Some(new.min_size), Some(new.max_size));
    }
}
