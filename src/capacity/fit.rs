//! Whether one host takes a pod's placement and a volume's topology, as kube-scheduler decides it.

use std::fmt;

use super::NodeGroup;
use super::label_space::Fit;
use crate::api::{Driver, Effect, Requirement, Str, Taint, Zone, names, text};
use crate::snapshot::{
    Class, CsiNode, Key, Node, NodeIndex, NodeSelectorTerm, Object, Placement, Volume,
    VolumeTopology,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Horizon {
    /// What kube-scheduler would decide this second.
    Now,
    /// What will hold once nodes have booted, drained or recovered. Only disks count.
    Lasting,
}

/// A node, or the node that a group would launch in one zone.
#[derive(Clone, Copy)]
pub enum Host<'a> {
    Node {
        node: &'a Object<Node>,
        csi: Option<&'a CsiNode>,
        index: NodeIndex,
        horizon: Horizon,
    },
    Group {
        group: &'a NodeGroup,
        zone: &'a Zone,
    },
}

/// Why a host does not fit.
#[derive(Clone, Copy)]
pub enum Misfit<'a> {
    Label(&'a Requirement),
    OtherNode,
    Taint(&'a Taint),
    Cordoned,
    Volume(&'a Object<Volume>),
    ClassTopology(&'a Object<Class>),
    ClaimMissing(&'a Str),
    ClaimDeleting(&'a Key),
    ClaimUnbound(&'a Key),
    ClaimTied(&'a Key, &'a Str),
    NoFreeVolume(&'a Key),
    VolumeTaken(&'a Str),
    NoDriver(&'static Driver),
    AttachLimit {
        used: usize,
        wanted: usize,
        limit: usize,
    },
    Short(&'static str),
    SpreadKey(&'a Str),
    SpreadSkew(&'a Str),
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Label(wanted) => write!(f, "does not match {wanted}"),
            Self::OtherNode => write!(f, "is not the node that the pod names"),
            Self::Taint(taint) => write!(f, "taint {taint} is not tolerated"),
            Self::Cordoned => write!(f, "is cordoned"),
            Self::Volume(volume) => match volume.topology.zones() {
                Some(zones) => write!(
                    f,
                    "cannot reach volume {} in {}",
                    volume.name(),
                    text::list(zones)
                ),
                None => write!(
                    f,
                    "does not match the node affinity of volume {}",
                    volume.name()
                ),
            },
            Self::ClassTopology(class) => {
                write!(f, "is outside the topology of class {}", class.name())
            }
            Self::ClaimMissing(name) => {
                write!(f, "claim {} or its volume does not exist", text::cite(name))
            }
            Self::ClaimDeleting(claim) => write!(f, "claim {} is being deleted", claim.name),
            Self::ClaimUnbound(claim) => write!(f, "claim {} must be bound first", claim.name),
            Self::ClaimTied(claim, node) => {
                write!(
                    f,
                    "claim {} is tied to node {}",
                    claim.name,
                    text::cite(node)
                )
            }
            Self::NoFreeVolume(claim) => write!(f, "has no free volume for claim {}", claim.name),
            Self::VolumeTaken(name) => {
                write!(
                    f,
                    "{} is in use by another pod and cannot be shared",
                    text::cite(name)
                )
            }
            Self::NoDriver(driver) => write!(f, "does not run the {} driver", driver.title),
            Self::AttachLimit {
                used,
                wanted,
                limit,
            } => {
                write!(
                    f,
                    "uses {used} of {limit} attachment slots, and the pod needs {wanted}"
                )
            }
            Self::Short(resource) => write!(f, "has too little {resource} left"),
            Self::SpreadKey(key) => {
                write!(f, "lacks the spread constraint's label {}", text::cite(key))
            }
            Self::SpreadSkew(key) => write!(f, "would exceed maxSkew over {}", text::cite(key)),
        }
    }
}

static CORDON: Taint = Taint {
    key: Str::new_static(names::UNSCHEDULABLE_TAINT),
    value: Str::new_static(""),
    effect: Effect::NoSchedule,
};

impl<'a> Host<'a> {
    pub fn zone(self) -> Option<&'a Zone> {
        match self {
            Self::Node { node, .. } => node.zone.as_ref(),
            Self::Group { zone, .. } => Some(zone),
        }
    }

    pub(super) fn meets(self, wanted: &Requirement) -> Fit {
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

    pub(super) fn may_meet_all(self, wanted: &[Requirement]) -> bool {
        wanted
            .iter()
            .all(|requirement| self.meets(requirement) != Fit::No)
    }

    fn name(self) -> Option<&'a str> {
        match self {
            Self::Node { node, .. } => Some(node.name()),
            Self::Group { .. } => None,
        }
    }

    /// Node selector, required affinity and taints. `least` is how sure a group's labels must be.
    pub(super) fn takes(self, placement: &'a Placement, least: Fit) -> Result<(), Misfit<'a>> {
        self.is_selected(placement, least)?;
        self.is_tolerated(placement)
    }

    pub(super) fn is_selected(
        self,
        placement: &'a Placement,
        least: Fit,
    ) -> Result<(), Misfit<'a>> {
        let labels = |wanted: &'a [Requirement]| match wanted.iter().find(|r| self.meets(r) < least)
        {
            Some(unmet) => Err(Misfit::Label(unmet)),
            None => Ok(()),
        };
        let term = |term: &'a NodeSelectorTerm| {
            let is_empty = term.labels.is_empty() && term.fields.is_empty();
            if is_empty || !term.fields.iter().all(|field| field.accepts(self.name())) {
                return Err(Misfit::OtherNode);
            }
            labels(&term.labels)
        };
        if placement
            .pinned
            .as_deref()
            .is_some_and(|pinned| Some(pinned) != self.name())
        {
            return Err(Misfit::OtherNode);
        }
        labels(&placement.selector)?;
        match &placement.affinity {
            Some(terms) if !terms.iter().any(|t| term(t).is_ok()) => {
                terms.first().map_or(Err(Misfit::OtherNode), term)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_tolerated(self, placement: &'a Placement) -> Result<(), Misfit<'a>> {
        let (taints, is_now): (&'a [Taint], bool) = match self {
            Self::Node { node, horizon, .. } => (&node.taints, horizon == Horizon::Now),
            Self::Group { group, .. } => (&group.taints, false),
        };
        if matches!(self, Self::Node { node, .. } if node.cordoned)
            && is_now
            && CORDON.repels(&placement.tolerations)
        {
            return Err(Misfit::Cordoned);
        }
        match taints
            .iter()
            .find(|taint| taint.repels(&placement.tolerations) && (is_now || !taint.is_passing()))
        {
            Some(taint) => Err(Misfit::Taint(taint)),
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
        let translated = topology
            .translated
            .as_ref()
            .filter(|(driver, _)| is_migrated(driver));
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
        let keys = [
            names::ZONE,
            names::BETA_ZONE,
            names::REGION,
            names::BETA_REGION,
        ];
        topology.labels.iter().all(matches) || keys.iter().all(|key| node.labels.get(key).is_none())
    }
}
