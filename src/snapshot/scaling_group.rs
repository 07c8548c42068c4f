//! Auto Scaling groups, and what their tags tell cluster-autoscaler.

use std::collections::BTreeSet;

use super::Resources;
use crate::api::names;
use crate::aws::Zone;
use crate::k8s::{Labels, Taint};
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalingGroup {
    pub name: Str,
    /// In the order in which AWS lists them.
    pub zones: Vec<Zone>,
    pub min_size: usize,
    pub max_size: usize,
    pub desired: usize,
    pub tags: Labels,
    pub instances: Vec<Str>,
    /// The first of a mixed instances policy. A launch template's own type is not read.
    pub instance_type: Option<Str>,
    pub is_launch_suspended: bool,
    /// The labels and taints that its launch template gives, which only a Terraform plan shows.
    pub stamp: (Labels, Vec<Taint>),
    /// What EKS says of the managed node group that owns it.
    pub managed: Option<ManagedGroup>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagedGroup {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub instance_type: Option<Str>,
    pub is_windows: bool,
    /// Of these, cluster-autoscaler reads only the resource tags.
    pub tags: Labels,
}

fn under<'a>(tags: &'a Labels, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    tags.iter()
        .filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
}

impl ScalingGroup {
    fn tags_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        under(&self.tags, prefix)
    }

    /// The clusters that its tags name.
    pub fn clusters(&self) -> BTreeSet<&str> {
        if let Some(owner) = self.tags.get(names::EKS_CLUSTER_TAG) {
            return BTreeSet::from([owner.as_str()]);
        }
        let tagged = self
            .tags_under(names::CLUSTER_TAG_PREFIX)
            .chain(self.tags_under(names::AUTOSCALER_TAG_PREFIX));
        // `k8s.io/cluster-autoscaler/enabled` is on other clusters' groups too.
        tagged
            .map(|(key, _)| key)
            .filter(|key| *key != "enabled" && !key.contains('/'))
            .collect()
    }

    /// Whether it has one of the tags by which cluster-autoscaler usually discovers groups.
    pub fn has_usual_autoscaler_tag(&self, cluster: &str) -> bool {
        self.tags_under(names::AUTOSCALER_TAG_PREFIX)
            .any(|(key, _)| key == "enabled" || key == cluster)
    }

    /// The name of the EKS managed node group that owns it.
    pub fn managed_name(&self) -> Option<&Str> {
        self.tags.get(names::EKS_GROUP_TAG)
    }

    /// The labels that cluster-autoscaler is told of. The managed group's win over tags.
    pub fn labels(&self) -> Labels {
        let tagged = self
            .tags_under(names::TEMPLATE_LABEL_TAG)
            .map(|(key, value)| (key.into(), value.into()));
        let managed = self
            .managed
            .iter()
            .flat_map(|managed| managed.labels.iter().cloned());
        tagged.chain(managed).collect()
    }

    /// cluster-autoscaler, too, drops a tag whose value is not `value:Effect`.
    pub fn taints(&self) -> Vec<Taint> {
        let tagged = self
            .tags_under(names::TEMPLATE_TAINT_TAG)
            .filter_map(|(key, value)| Taint::parse(&format!("{key}={value}")));
        let managed = self
            .managed
            .iter()
            .flat_map(|managed| managed.taints.iter().cloned());
        tagged.chain(managed).collect()
    }

    /// The labels and taints that the group itself puts on its nodes.
    pub fn whole_stamp(&self) -> (Labels, Vec<Taint>) {
        let (managed, (labels, taints)) = (self.managed.iter(), &self.stamp);
        let all_labels = labels
            .iter()
            .chain(managed.clone().flat_map(|own| own.labels.iter()));
        let all_taints = taints.iter().chain(managed.flat_map(|own| &own.taints));
        (all_labels.cloned().collect(), all_taints.cloned().collect())
    }

    /// The amounts that override those of the instance type.
    pub fn resources(&self) -> Resources {
        let of_managed = self
            .managed
            .iter()
            .flat_map(|managed| under(&managed.tags, names::TEMPLATE_RESOURCE_TAG));
        Resources::parse(
            self.tags_under(names::TEMPLATE_RESOURCE_TAG)
                .chain(of_managed),
        )
    }
}
