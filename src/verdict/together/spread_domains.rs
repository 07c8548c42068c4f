//! The nodes and the zones over which a spread is counted.

use std::collections::BTreeSet;

use crate::answer::Answer;
use crate::api::names;
use crate::aws::Zone;
use crate::consumers::BoundVolume;
use crate::groups::NodeGroup;
use crate::k8s::Requirement;
use crate::scheduling::{Candidate, Model, PodFit, When, counted_nodes};
use crate::snapshot::{NodeSet, Object, Placement, Pod, Shared, Spread};

pub(super) struct SpreadDomains<'a> {
    /// Only their pods count.
    pub nodes: NodeSet,
    /// Their values, unless the key is the host name.
    pub values: Vec<&'a str>,
    /// The zones that count once a node has come there.
    pub selected_zones: Vec<&'a str>,
    /// Karpenter counts those of all its pools from the start.
    pub pool_zones: Vec<&'a str>,
}

impl<'a> SpreadDomains<'a> {
    pub fn new(
        model: &Model<'a>,
        pod: &'a Object<Pod>,
        placement: &'a Shared<Placement>,
        constraint: &'a Spread,
    ) -> Self {
        let fit = PodFit::with(
            model,
            pod,
            BoundVolume::requirements(placement, &[]),
            When::Settled,
        );
        let (key, nodes) = (&constraint.topology_key, counted_nodes(&fit, constraint));
        let zones_of = |is_counted: &dyn Fn(&'a NodeGroup, &'a Zone) -> bool| {
            let groups = model
                .fleet
                .groups
                .iter()
                .filter(|group| group.halted.is_none() && names::is_zone_key(key));
            let all = groups.flat_map(|group| {
                group
                    .zones
                    .iter()
                    .filter(move |zone| is_counted(group, zone))
            });
            let zones: BTreeSet<&str> = all.map(Zone::as_ref).collect();
            zones.into_iter().collect()
        };
        let is_selected = |group, zone| {
            !constraint.honours_affinity()
                || Candidate::Group { group, zone }
                    .is_selected(placement, Answer::Unknown)
                    .is_ok()
        };
        let is_allowed = |group: &NodeGroup, zone: &Zone| {
            let accepts = |term: &[Requirement]| {
                term.iter()
                    .all(|own| !names::is_zone_key(&own.key) || own.accepts(Some(zone.as_ref())))
            };
            let affinity = placement.affinity.as_ref();
            group.is_pool()
                && accepts(&placement.selector)
                && affinity.is_none_or(|terms| terms.iter().any(|term| accepts(&term.labels)))
        };
        let values = (key != names::HOSTNAME).then(|| model.filter.values_of(key, &nodes));
        Self {
            values: values.into_iter().flatten().flatten().collect(),
            selected_zones: zones_of(&is_selected),
            pool_zones: zones_of(&is_allowed),
            nodes,
        }
    }
}
