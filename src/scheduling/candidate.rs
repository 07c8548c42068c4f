//! Whether one candidate takes a pod's placement and a volume's topology, as kube-scheduler decides
//! it.

use super::FilterFailure;
use crate::answer::Answer;
use crate::api::names;
use crate::aws::{Driver, Zone};
use crate::groups::{NodeGroup, PassingTaints};
use crate::k8s::{Effect, Operator, Requirement, Taint};
use crate::snapshot::{
    CsiNode, Node, NodeIndex, NodeSelectorTerm, Object, Placement, VolumeTopology,
};
use crate::text::Str;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Horizon {
    /// What kube-scheduler would decide this second.
    Now,
    /// What will hold once nodes have booted, drained or recovered. Only disks count.
    Lasting,
}

/// A node, or the node that a group would launch in one zone.
#[derive(Clone, Copy)]
pub enum Candidate<'a> {
    Node {
        node: &'a Object<Node>,
        csi: Option<&'a CsiNode>,
        index: NodeIndex,
        horizon: Horizon,
        passing: &'a PassingTaints,
    },
    Group {
        group: &'a NodeGroup,
        zone: &'a Zone,
    },
}

pub(super) static CORDON: Taint = Taint {
    key: Str::new_static(names::UNSCHEDULABLE_TAINT),
    value: Str::new_static(""),
    effect: Effect::NoSchedule,
};

impl<'a> Candidate<'a> {
    pub fn zone(self) -> Option<&'a Zone> {
        match self {
            Self::Node { node, .. } => node.zone.as_ref(),
            Self::Group { zone, .. } => Some(zone),
        }
    }

    pub fn meets(self, wanted: &Requirement) -> Answer {
        match self {
            Self::Group { group, zone } => group.meets(zone, wanted),
            // The driver adds its own zone label only once it has started.
            Self::Node {
                node,
                horizon: Horizon::Lasting,
                ..
            } if Driver::is_zone_key(&wanted.key) => {
                wanted.accepts(node.zone.as_ref().map(AsRef::as_ref)).into()
            }
            Self::Node { node, .. } => wanted.matches(&node.labels).into(),
        }
    }

    pub fn may_meet_all(self, wanted: &[Requirement]) -> bool {
        wanted
            .iter()
            .all(|requirement| self.meets(requirement) != Answer::No)
    }

    pub fn may_have_label(self, key: &Str) -> bool {
        let exists = Requirement {
            key: key.clone(),
            operator: Operator::Exists,
            values: Vec::new(),
        };
        self.meets(&exists) != Answer::No
    }

    fn name(self) -> Option<&'a str> {
        match self {
            Self::Node { node, .. } => Some(node.name()),
            Self::Group { .. } => None,
        }
    }

    /// Node selector, required affinity and taints. `least` is how sure a group's labels must be.
    pub fn takes(self, placement: &'a Placement, least: Answer) -> Result<(), FilterFailure<'a>> {
        self.is_selected(placement, least)?;
        self.is_tolerated(placement)
    }

    pub fn is_selected(
        self,
        placement: &'a Placement,
        least: Answer,
    ) -> Result<(), FilterFailure<'a>> {
        let labels = |wanted: &'a [Requirement]| match wanted.iter().find(|r| self.meets(r) < least)
        {
            Some(unmet) => Err(FilterFailure::Label(unmet)),
            None => Ok(()),
        };
        let term = |term: &'a NodeSelectorTerm| {
            let is_empty = term.labels.is_empty() && term.fields.is_empty();
            if is_empty || !term.fields.iter().all(|field| field.accepts(self.name())) {
                return Err(FilterFailure::OtherNode);
            }
            labels(&term.labels)
        };
        if placement
            .pinned
            .as_deref()
            .is_some_and(|pinned| Some(pinned) != self.name())
        {
            return Err(FilterFailure::OtherNode);
        }
        labels(&placement.selector)?;
        match &placement.affinity {
            Some(terms) if !terms.iter().any(|t| term(t).is_ok()) => {
                terms.first().map_or(Err(FilterFailure::OtherNode), term)
            }
            _ => Ok(()),
        }
    }

    pub fn is_tolerated(self, placement: &'a Placement) -> Result<(), FilterFailure<'a>> {
        let (taints, is_now): (&'a [Taint], bool) = match self {
            Self::Node { node, horizon, .. } => (&node.taints, horizon == Horizon::Now),
            Self::Group { group, .. } => (&group.taints, false),
        };
        if matches!(self, Self::Node { node, .. } if node.cordoned)
            && is_now
            && CORDON.repels(&placement.tolerations)
        {
            return Err(FilterFailure::Cordoned);
        }
        let passes = |taint: &Taint| match self {
            Self::Node { passing, .. } => !is_now && passing.contains(taint),
            Self::Group { .. } => taint.is_passing(),
        };
        match taints
            .iter()
            .find(|taint| taint.repels(&placement.tolerations) && !passes(taint))
        {
            Some(taint) => Err(FilterFailure::Taint(taint)),
            None => Ok(()),
        }
    }

    /// The VolumeBinding plugin's check of a volume's node affinity.
    pub fn has_affinity(self, topology: &VolumeTopology) -> bool {
        let is_migrated = |driver: &Driver| match self {
            Self::Node { csi: Some(csi), .. } => csi.migrated.contains(&driver),
            Self::Node {
                csi: None, horizon, ..
            } => horizon == Horizon::Lasting,
            Self::Group { .. } => true,
        };
        let translated = topology.translated.as_ref();
        let translated = translated.filter(|(driver, _)| is_migrated(driver));
        let terms = translated
            .map(|(_, terms)| terms)
            .or(topology.affinity.as_ref());
        // The scheduler shows a volume's terms a node without a name, so their fields never count.
        let matches = |term: &NodeSelectorTerm| {
            !(term.labels.is_empty() && term.fields.is_empty()) && self.may_meet_all(&term.labels)
        };
        terms.is_none_or(|terms| terms.iter().any(matches))
    }

    /// The VolumeZone plugin's check of a volume's labels.
    pub(super) fn has_zone_labels(self, topology: &VolumeTopology) -> bool {
        let Self::Node { node, .. } = self else {
            return self.may_meet_all(&topology.labels);
        };
        let matches = |wanted: &Requirement| {
            let value = node
                .labels
                .get(&wanted.key)
                .or_else(|| node.labels.get(names::canonical_label(&wanted.key)));
            wanted.accepts(value.map(Str::as_str))
        };
        let keys = names::VOLUME_LABELS;
        topology.labels.iter().all(matches) || keys.iter().all(|key| node.labels.get(key).is_none())
    }
}
