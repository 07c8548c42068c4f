//! The Auto Scaling groups and EKS managed groups of a Terraform plan, matched with the cluster's.

use std::collections::{BTreeMap, BTreeSet};

use super::subnets::{self, SubnetChange};
use super::unjudged::{Scope, Unjudged};
use crate::api::StaticGroup;
use crate::aws::{Driver, Zone, region_of};
use crate::groups::{Fleet, NodeGroup};
use crate::k8s::Labels;
use crate::snapshot::{GroupId, Infrastructure, Origin, ScalingGroup, Unsure, UnsureZones};
use crate::text::{self, Str};

#[derive(Default)]
pub struct CloudChanges {
    /// Every group of the plan, also those that do not change.
    pub groups: Vec<GroupChange>,
    /// The zones of the subnets that the plan shows, by their ids.
    pub subnet_zones: BTreeMap<Str, Zone>,
    pub changed_subnets: Vec<SubnetChange>,
    /// The zones or the ids of the subnets that a selector may find anew.
    pub subnet_gains: Vec<Str>,
    pub removed_add_ons: Vec<RemovedAddOn>,
    pub origin: Option<Origin>,
}

pub struct GroupChange {
    pub address: String,
    pub before: Option<CloudGroup>,
    pub after: Option<CloudGroup>,
    pub region: Option<Str>,
    /// It is destroyed and made again.
    pub is_recreated: bool,
    /// AWS replaces its nodes.
    pub is_rolled: bool,
    /// Set if its nodes may get labels that the plan does not show, and true if taints too.
    pub unseen_labels: Option<bool>,
    /// It gets a new list of several instance types, of which AWS chooses.
    pub has_new_types: bool,
    /// A sentence for each part of its change that is not judged.
    pub unjudged: Vec<String>,
}

pub struct RemovedAddOn {
    pub driver: &'static Driver,
    pub region: Option<Str>,
    pub cluster: Option<Str>,
}

#[derive(Clone, PartialEq)]
pub struct CloudGroup {
    /// Its zones are empty unless the plan lists them.
    pub group: ScalingGroup,
    /// `None` stands for ids that are known only after the apply.
    pub subnets: BTreeSet<Option<Str>>,
}

impl GroupChange {
    /// `found` is the cluster's group that it changes.
    fn doubts(&self, found: Option<&NodeGroup>) -> Vec<Unjudged> {
        let scope = || match &self.before {
            Some(own) => Scope::Groups(
                found
                    .map(NodeGroup::id)
                    .into_iter()
                    .chain([GroupId::of_group(&own.group.name)])
                    .collect(),
            ),
            None => Scope::All,
        };
        let of_types = found.filter(|_| self.has_new_types).map(|group| {
            let reason = format!(
                "AWS chooses among the new instance types of {}, and some pods select \
     theirs.",
                self.address
            );
            Unjudged::new(reason, Scope::ChoosingTypes(group.id()))
        });
        let own = self
            .unjudged
            .iter()
            .map(|reason| Unjudged::new(reason.clone(), scope()));
        own.chain(of_types).collect()
    }

    fn is_changed(&self) -> bool {
        self.before != self.after || self.is_rolled
    }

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

/// Whatever does not say its region is taken to be in the cluster's.
fn is_in_region(fleet: &Fleet, region: Option<&str>) -> bool {
    let zones = fleet.groups.iter().flat_map(|group| &group.zones);
    let mut known = zones.filter_map(region_of).peekable();
    known.peek().is_none() || region.is_none_or(|region| known.any(|own| own == region))
}

impl CloudChanges {
    /// Keeps only this cluster's groups, and returns the fleet with what the plan's prior state
    /// adds to it, such as a group at size zero.
    pub(super) fn join(
        &mut self,
        fleet: Fleet,
        unjudged: &mut Vec<Unjudged>,
        faults: &mut Vec<String>,
    ) -> Fleet {
        let known = subnets::known(&fleet.snapshot).into_iter();
        self.subnet_zones
            .extend(known.map(|(id, subnet)| (id.into(), subnet.zone.clone())));
        let named = fleet
            .policy
            .node_groups
            .aws
            .as_ref()
            .map(|aws| aws.cluster_name.as_str());
        self.removed_add_ons.retain(|own| {
            is_in_region(&fleet, own.region.as_deref())
                && named
                    .zip(own.cluster.as_deref())
                    .is_none_or(|(ours, its)| ours == its)
        });
        if self.groups.is_empty() {
            return fleet;
        }
        let cluster = self.keep_own_groups(&fleet, unjudged, faults);
        let mut snapshot = fleet.snapshot.clone();
        snapshot.planned.cluster_name = cluster;
        for change in &self.groups {
            let found = change.find(&fleet);
            unjudged.extend(change.doubts(found));
            let Some(before) = &change.before else {
                continue;
            };
            if let Some(listed) = found.and_then(|found| {
                snapshot
                    .aws
                    .groups
                    .iter_mut()
                    .find(|own| own.name == found.name)
            }) {
                listed.stamp.clone_from(&before.group.stamp);
                continue;
            }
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

    /// Returns the cluster's name.
    fn keep_own_groups(
        &mut self,
        fleet: &Fleet,
        unjudged: &mut Vec<Unjudged>,
        faults: &mut Vec<String>,
    ) -> Str {
        let mut groups = std::mem::take(&mut self.groups);
        groups.retain(|change| {
            let mut zones = change
                .before
                .iter()
                .chain(&change.after)
                .filter_map(|own| self.zones_of(own))
                .flatten();
            let of_zones = zones.find_map(|zone| region_of(&zone).map(Str::from));
            is_in_region(fleet, change.region.as_deref().or(of_zones.as_deref()))
        });
        self.groups = groups;
        let cluster = self.cluster_name(fleet).unwrap_or_else(|fault| {
            faults.push(fault);
            self.groups.clear();
            Str::default()
        });
        self.groups.retain(|change| {
            let owners = change.any().map(ScalingGroup::clusters).unwrap_or_default();
            let is_found = change.find(fleet).is_some();
            let is_ours = owners.contains(cluster.as_str()) || (owners.is_empty() && is_found);
            if !is_ours && is_found && change.is_changed() {
                let (address, owners) = (&change.address, text::list(owners));
                let reason = format!(
                    "{address} has the name of one of this cluster's groups, and is not judged, \
                     since it is for cluster {owners} and not for {cluster}."
                );
                unjudged.push(Unjudged::of_all(reason));
            }
            is_ours
        });
        cluster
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
        for change in groups.filter(|change| change.is_changed()) {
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
                    } else if let Some(may_lose_any) = change.unseen_labels {
                        let reason = format!(
                            "The plan does not show all labels and taints of the nodes of {}, \
                             which its user data may set.",
                            change.address
                        );
                        snapshot.planned.unsure_zones.insert(
                            id.clone(),
                            UnsureZones {
                                reason,
                                may_lose_any,
                                what: Unsure::Labels,
                            },
                        );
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
            let may_lose_any = old.subnets.is_empty()
                || !old.subnets.is_subset(&new.subnets)
                || (change.is_rolled && new.group.desired < new.subnets.len());
            snapshot
                .planned
                .unsure_zones
                .insert(found.id(), unseen_subnets(change, may_lose_any));
        }
        snapshot
            .planned
            .rolled_groups
            .extend(change.is_rolled.then(|| found.id()));
        snapshot
            .planned
            .recreated_groups
            .extend(change.is_recreated.then(|| found.id()));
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
            if old.desired != new.desired || change.is_recreated {
                group.desired = new.desired;
            }
            if old.is_launch_suspended != new.is_launch_suspended {
                group.is_launch_suspended = new.is_launch_suspended;
            }
            if old.instance_type != new.instance_type {
                group.instance_type.clone_from(&new.instance_type);
            }
            group.stamp.clone_from(&new.stamp);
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
    UnsureZones::new(reason, may_lose_any)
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
