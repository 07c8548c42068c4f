//! The node that cluster-autoscaler tries a pod on. It has no CSINode, so an in-tree volume is
//! matched untranslated, and on AWS no attachment limit is counted.

use std::collections::{BTreeMap, BTreeSet};

use super::flags::overlooks;
use crate::answer::Answer;
use crate::api::names;
use crate::aws::{Zone, drivers, region_of};
use crate::groups::{Fleet, NodeGroup, Scaler, Source};
use crate::k8s::{Requirement, Taint, Version};
use crate::scheduling::{Candidate, PodRequirements, PodVolume};
use crate::snapshot::Node;
use crate::text::Str;

pub(super) struct Template<'a> {
    fleet: &'a Fleet,
    group: &'a NodeGroup,
    zone: &'a Zone,
    /// The node that it is a copy of. `None` at size zero.
    node: Option<&'a Node>,
}

/// A label of a template.
#[derive(Clone, Copy, PartialEq)]
enum Label<'a> {
    Is(&'a str),
    Absent,
    /// It has the value that the group's real node will have.
    Real,
    /// It depends on the autoscaler's version, or on tags that we cannot see.
    Unseen,
}

impl<'a> Template<'a> {
    pub fn of_node(fleet: &'a Fleet, group: &'a NodeGroup, zone: &'a Zone, node: &'a Node) -> Self {
        Self {
            node: Some(node),
            ..Self::at_zero(fleet, group, zone)
        }
    }

    pub fn at_zero(fleet: &'a Fleet, group: &'a NodeGroup, zone: &'a Zone) -> Self {
        Self {
            fleet,
            group,
            zone,
            node: None,
        }
    }

    fn real_node(&self) -> Candidate<'a> {
        Candidate::Group {
            group: self.group,
            zone: self.zone,
        }
    }

    fn label(&self, key: &str) -> Label<'a> {
        let Some(node) = self.node else {
            return self.label_at_zero(key);
        };
        match node.labels.get(key) {
            _ if key == names::HOSTNAME => Label::Real,
            Some(value) => Label::Is(value),
            None => Label::Absent,
        }
    }

    fn label_at_zero(&self, key: &str) -> Label<'a> {
        const COPIED_TO_OLD_NAMES: [&str; 3] = [
            names::BETA_ZONE,
            names::BETA_REGION,
            "beta.kubernetes.io/instance-type",
        ];
        let declared = self.group.declared.as_ref();
        if COPIED_TO_OLD_NAMES.contains(&key) {
            match self.label_at_zero(names::canonical_label(key)) {
                Label::Absent => {}
                copied => return copied,
            }
        }
        if let Some(value) = declared.and_then(|declared| declared.labels.get(key)) {
            return Label::Is(value);
        }
        match self.generated(key) {
            Label::Absent if !declared.is_some_and(|declared| declared.is_complete) => {
                Label::Unseen
            }
            label => label,
        }
    }

    /// What the cloud provider gives its template unasked.
    fn generated(&self, key: &str) -> Label<'a> {
        let group = self.group;
        let (version, zone) = (
            self.fleet.autoscaler_version(),
            Label::Is(self.zone.as_ref()),
        );
        let instance_type = group
            .declared
            .as_ref()
            .and_then(|declared| declared.instance_type.as_deref());
        match key {
            names::OS => Label::Is("linux"),
            names::HOSTNAME | names::ARCH => Label::Real,
            // The Cluster API provider does not turn a failure domain into a label.
            _ if group.machine_group.is_some() => Label::Absent,
            names::INSTANCE_TYPE => instance_type.map_or(Label::Real, Label::Is),
            names::ZONE | names::REGION
                if version.is_some_and(|version| version < Version(1, 22, 0)) =>
            {
                Label::Absent
            }
            names::ZONE | names::BETA_ZONE => zone,
            names::REGION | names::BETA_REGION => Label::Real,
            _ if key == drivers::EBS.zone_key => match version.map(has_drivers_zone_key) {
                Some(true) => zone,
                Some(false) => Label::Absent,
                None => Label::Unseen,
            },
            // It asks EKS for these. Only a managed group's nodes have them.
            names::EKS_GROUP | names::EKS_CAPACITY_TYPE
                if group.alias.is_some() || group.source != Source::Aws =>
            {
                Label::Real
            }
            // kOps tags its groups with their names.
            names::KOPS_GROUP if group.source == Source::Static => Label::Unseen,
            _ => Label::Absent,
        }
    }

    fn meets(&self, wanted: &Requirement) -> Answer {
        self.accepts(wanted, self.label(&wanted.key))
    }

    fn accepts(&self, wanted: &Requirement, label: Label<'_>) -> Answer {
        match label {
            Label::Is(value) => wanted.accepts(Some(value)).into(),
            Label::Absent => wanted.accepts(None).into(),
            Label::Real => (self.real_node().meets(wanted) != Answer::No).into(),
            Label::Unseen if wanted.accepts(None) => Answer::Yes,
            Label::Unseen => Answer::Unknown,
        }
    }

    /// What it is not known to meet of one of the terms: of one that it meets, or else of the one
    /// that the real node meets and that it is nearest to.
    fn unmet_of(
        &self,
        terms: impl IntoIterator<Item = &'a [Requirement]>,
    ) -> Vec<(&'a Requirement, Answer)> {
        let judge = |term: &'a [Requirement]| {
            let all = term.iter().map(|wanted| (wanted, self.meets(wanted)));
            let unmet: Vec<_> = all.filter(|(_, met)| *met != Answer::Yes).collect();
            (
                !unmet.is_empty() && !self.real_node().may_meet_all(term),
                unmet,
            )
        };
        let judged = terms.into_iter().filter(|term| !term.is_empty()).map(judge);
        let nearest =
            judged.min_by_key(|(is_beside_the_point, unmet)| (*is_beside_the_point, unmet.len()));
        nearest.map(|(_, unmet)| unmet).unwrap_or_default()
    }

    /// The VolumeZone plugin holds a volume's labels against a node that has any such label.
    fn unmet_volume_labels(&self, labels: &'a [Requirement]) -> Vec<(&'a Requirement, Answer)> {
        let keys = names::VOLUME_LABELS;
        if keys.iter().all(|key| self.label(key) == Label::Absent) {
            return Vec::new();
        }
        let judge = |wanted: &'a Requirement| match self.label(&wanted.key) {
            Label::Absent => (
                wanted,
                self.accepts(wanted, self.label(names::canonical_label(&wanted.key))),
            ),
            label => (wanted, self.accepts(wanted, label)),
        };
        let judged = labels.iter().map(judge);
        judged.filter(|(_, met)| *met != Answer::Yes).collect()
    }

    /// The requirements of a pod and its volumes that it is not known to meet.
    pub fn unmet(&self, required: &PodRequirements<'a>) -> Vec<(&'a Requirement, Answer)> {
        let placement = &**required.placement;
        let mut unmet = self.unmet_of([&placement.selector[..]]);
        let terms = placement.affinity.iter().flatten();
        unmet.extend(self.unmet_of(terms.map(|term| &term.labels[..])));
        for pod_volume in required.volumes.iter().filter(|own| own.is_disk()) {
            match *pod_volume {
                PodVolume::Bound { volume, .. } => {
                    let terms = volume.topology.affinity.iter().flatten();
                    unmet.extend(self.unmet_of(terms.map(|term| &term.labels[..])));
                    unmet.extend(self.unmet_volume_labels(&volume.topology.labels));
                }
                PodVolume::Unbound {
                    class: Some(class), ..
                } => unmet.extend(self.unmet_of(class.topology.0.iter().map(Vec::as_slice))),
                _ => {}
            }
        }
        unmet
    }

    /// Its taints that the pod does not tolerate and that the autoscaler is not known to overlook.
    pub fn untolerated(
        &self,
        required: &PodRequirements<'a>,
    ) -> impl Iterator<Item = (&'a Taint, Answer)> + use<'a> {
        let taints: &[Taint] = match (self.node, &self.group.declared) {
            (Some(node), _) => &node.taints,
            (None, Some(declared)) => &declared.taints,
            (None, None) => &[],
        };
        let (fleet, tolerations) = (self.fleet, &required.placement.tolerations);
        let repelling = taints.iter().filter(move |taint| taint.repels(tolerations));
        repelling
            .map(move |taint| (taint, overlooks(fleet, taint)))
            .filter(|(_, overlooked)| *overlooked != Answer::Yes)
    }

    /// The value that a tag should give the label.
    fn real_value(&self, wanted: &Requirement) -> Option<Str> {
        let key = names::canonical_label(&wanted.key);
        let known =
            match key {
                names::ZONE => Some(self.zone.0.clone()),
                names::REGION => region_of(self.zone).map(Str::from),
                names::ZONE_ID => self.group.zone_ids.get(self.zone).cloned(),
                _ => self.group.labels.values(key).and_then(|mut values| {
                    values.find(|value| wanted.accepts(Some(value))).cloned()
                }),
            };
        known.or_else(|| wanted.values.first().cloned())
    }
}

/// The keys of a node's labels that decide whether a template of it takes the requirements.
pub(super) fn keys_read<'a>(required: &PodRequirements<'a>) -> BTreeSet<&'a str> {
    let mut wanted: Vec<&Requirement> = required.placement.requirements().collect();
    for pod_volume in required.volumes.iter().filter(|own| own.is_disk()) {
        match *pod_volume {
            PodVolume::Bound { volume, .. } => {
                let terms = volume.topology.affinity.iter().flatten();
                wanted.extend(terms.flat_map(|term| &term.labels));
            }
            PodVolume::Unbound {
                class: Some(class), ..
            } => wanted.extend(class.topology.expressions()),
            _ => {}
        }
    }
    let keys = wanted.into_iter().map(|wanted| wanted.key.as_str());
    keys.filter(|&key| key != names::HOSTNAME)
        .chain(names::VOLUME_LABELS)
        .chain([names::INSTANCE_TYPE])
        .collect()
}

fn has_drivers_zone_key(version: Version) -> bool {
    match version {
        Version(1, 26, patch) => patch >= 5,
        Version(1, 27, patch) => patch >= 4,
        later => later >= Version(1, 28, 1),
    }
}

/// What would hide from cluster-autoscaler that a group's node fits, once the group has no node.
#[derive(Debug, Default, PartialEq)]
pub struct ZeroGap<'a> {
    /// The labels that the template lacks, with their values.
    pub labels: BTreeMap<Str, Str>,
    /// Startup taints that it takes for permanent.
    pub taints: Vec<&'a Taint>,
    pub has_unseen_labels: bool,
    pub has_unseen_flags: bool,
}

pub fn gap_at_zero<'a>(
    fleet: &'a Fleet,
    group: &'a NodeGroup,
    zone: &'a Zone,
    required: &PodRequirements<'a>,
) -> ZeroGap<'a> {
    let mut gap = ZeroGap::default();
    if group.scaler != Scaler::ClusterAutoscaler || (group.min_size > 0 && group.size() > 0) {
        return gap;
    }
    let template = Template::at_zero(fleet, group, zone);
    for (wanted, met) in template.unmet(required) {
        match template.real_value(wanted).filter(|_| met == Answer::No) {
            Some(value) => _ = gap.labels.insert(wanted.key.clone(), value),
            None => gap.has_unseen_labels = true,
        }
    }
    for (taint, overlooked) in template.untolerated(required) {
        match overlooked {
            Answer::No => gap.taints.push(taint),
            _ => gap.has_unseen_flags = true,
        }
    }
    gap
}

#[test]
fn the_drivers_label_came_in_patch_releases() {
    for (minor, patch, generated) in [
        (25, 9, false),
        (26, 4, false),
        (26, 5, true),
        (27, 3, false),
        (27, 4, true),
        (28, 0, false),
        (28, 1, true),
        (29, 0, true),
    ] {
        assert_eq!(
            has_drivers_zone_key(Version(1, minor, patch)),
            generated,
            "1.{minor}.{patch}"
        );
    }
}
