//! The groups where a pod fits for good. Thousands of pods share a few of these.

use std::cell::OnceCell;
use std::rc::Rc;

use super::node_filter::NodeFilter;
use super::{Candidate, Horizon, PodRequirements};
use crate::aws::{Zone, Zones};
use crate::groups::{NodeGroup, Source};
use crate::snapshot::NodeIndex;

pub struct EligibleGroups<'a> {
    filter: Rc<NodeFilter<'a>>,
    pub required: PodRequirements<'a>,
    groups: OnceCell<Vec<(&'a NodeGroup, Vec<&'a Zone>)>>,
    occupied: OnceCell<Vec<&'a NodeGroup>>,
}

impl<'a> EligibleGroups<'a> {
    pub fn new(filter: &Rc<NodeFilter<'a>>, required: PodRequirements<'a>) -> Self {
        Self {
            filter: filter.clone(),
            required,
            groups: OnceCell::new(),
            occupied: OnceCell::new(),
        }
    }

    fn fitting_zones(&self, group: &'a NodeGroup) -> impl Iterator<Item = &'a Zone> {
        group.zones.iter().filter(move |zone| {
            let candidate = Candidate::Group { group, zone };
            self.required
                .fits(self.filter.fleet, candidate, Horizon::Lasting)
        })
    }

    /// The groups that can launch a fitting node, each with the zones where.
    pub fn groups(&self) -> &[(&'a NodeGroup, Vec<&'a Zone>)] {
        self.groups.get_or_init(|| {
            let selected = self.filter.selected_groups(self.required.placement);
            selected
                .iter()
                .copied()
                .filter(|group| group.can_launch())
                .map(|group| (group, self.fitting_zones(group).collect::<Vec<_>>()))
                .filter(|(_, zones)| !zones.is_empty())
                .collect()
        })
    }

    /// The groups that have a fitting node now.
    pub fn occupied(&self) -> &[&'a NodeGroup] {
        self.occupied.get_or_init(|| {
            let fleet = self.filter.fleet;
            let fitting = self.filter.fitting(&self.required, Horizon::Lasting);
            if fitting.is_empty() {
                return Vec::new();
            }
            let mut disks = self.required.disks();
            let zones = disks.find_map(|volume| volume.topology.zones());
            let is_elsewhere =
                |zone: &Zone| zones.as_ref().is_some_and(|zones| !zones.contains(zone));
            let fits = |&index: &NodeIndex| {
                fitting.contains(index)
                    && !fleet.nodes[index].zone.as_ref().is_some_and(is_elsewhere)
            };
            fleet
                .groups
                .iter()
                .filter(|group| group.nodes.iter().any(fits))
                .collect()
        })
    }

    pub fn has_node_in(&self, group: &NodeGroup) -> bool {
        self.occupied().iter().any(|own| std::ptr::eq(*own, group))
    }

    /// Whether the group will have a fitting node once the nodes that it has now are gone. A group
    /// that is known only by its nodes is taken to replace them with their like.
    pub fn is_served_by(&self, group: &'a NodeGroup) -> bool {
        let next_node_fits = group.halted.is_none() && self.fitting_zones(group).next().is_some();
        (next_node_fits && group.can_launch())
            || ((next_node_fits || group.source == Source::Nodes) && self.has_node_in(group))
    }

    /// Each group for which that holds, and some twice.
    pub fn serving(&self) -> impl Iterator<Item = &'a NodeGroup> {
        let launching = self.groups().iter().map(|&(group, _)| group);
        let occupied = std::iter::once_with(|| self.occupied()).flatten().copied();
        launching.chain(occupied.filter(|group| self.is_served_by(group)))
    }

    /// Where a fitting node exists or can be launched.
    pub fn zones(&self) -> Zones {
        let groups = self.groups().iter();
        let launchable = groups.flat_map(|(_, zones)| zones.iter().copied());
        let fixed = self.occupied().iter().filter(|group| !group.can_launch());
        let mut zones = Zones::new();
        zones.extend(
            launchable
                .chain(fixed.flat_map(|group| &group.zones))
                .cloned(),
        );
        zones
    }

    pub fn is_empty(&self) -> bool {
        self.groups().is_empty() && self.occupied().is_empty()
    }
}
