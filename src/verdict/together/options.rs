//! Where a displaced pod could go if it were the only one.

use std::rc::Rc;

use super::room::{Amounts, Size, Supply};
use crate::answer::Answer;
use crate::autoscaler::{NoScaleUp, Persistence, ScaleUp};
use crate::aws::Zone;
use crate::groups::{Fleet, NodeGroup, Scaler};
use crate::scheduling::{Candidate, Horizon, PodFit, Selection};
use crate::snapshot::NodeSet;
use crate::verdict::doubt;

pub(super) struct Options<'a> {
    pub wanted: Amounts,
    /// The nodes that its placement and its disks fit.
    pub nodes: NodeSet,
    /// Those of them that it can count on.
    pub sure_nodes: NodeSet,
    /// Those with limits come first, since it may take from them what another pod needs.
    pub offers: Vec<Offer<'a>>,
    /// The places of the groups whose new nodes are too small for it, whatever their limits.
    too_small: Vec<usize>,
    /// The one zone that its disks allow.
    pub zone: Option<Zone>,
    pub selection: Selection,
    /// No other group could turn out to take it.
    pub are_all_known: bool,
}

/// The new nodes of one group that would fit it.
pub(super) struct Offer<'a> {
    /// Its place in the fleet.
    pub place: usize,
    pub group: &'a NodeGroup,
    pub zones: Vec<&'a Zone>,
    pub scales_up: Answer,
    /// The pod takes whichever node the group gives, and not only one that is chosen for it.
    pub takes_any: bool,
    pub sizes: Rc<[Size]>,
}

impl<'a> Options<'a> {
    pub fn new(fit: &PodFit<'a, '_>, supply: &mut Supply<'a>) -> Self {
        let (fleet, required) = (fit.fleet, &fit.required);
        let zone = required.zones().filter(|zones| zones.len() == 1);
        let launches = fit.launches();
        let mut launches = launches.iter().peekable();
        let mut too_small = Vec::new();
        let mut offer = |(place, group): (usize, &'a NodeGroup)| {
            let launch = launches.next_if(|(own, _)| std::ptr::eq(*own, group));
            let scales_up = launch.map_or(Answer::No, |(_, launch)| scales_up(group, launch));
            let refusal = launch.and_then(|(_, launch)| launch.refusal());
            too_small.extend(matches!(refusal, Some(NoScaleUp::TooSmall(_))).then_some(place));
            if scales_up == Answer::No && !supply.added.contains_key(&place) {
                return None;
            }
            let fits = |zone: &&'a Zone| {
                required.fits(fleet, Candidate::Group { group, zone }, Horizon::Lasting)
            };
            let zones: Vec<&Zone> = group.zones.iter().filter(fits).collect();
            let first = Candidate::Group {
                group,
                zone: zones.first()?,
            };
            let takes_any = first.is_selected(required.placement, Answer::Yes).is_ok();
            Some(Offer {
                sizes: supply.sizes(fit, place),
                place,
                group,
                zones,
                scales_up,
                takes_any,
            })
        };
        let mut offers: Vec<Offer<'a>> = fleet
            .groups
            .iter()
            .enumerate()
            .filter_map(&mut offer)
            .collect();
        offers.sort_by_key(|offer| supply.limits_of[offer.place].is_empty());
        let key = fit.model.filter.classes.of_placement(required.placement);
        let nodes = fit.lasting_nodes();
        let open = nodes.clone().and(&fit.model.filter.schedulable());
        Self {
            wanted: supply.wanted(&fit.pod.requests, required.volumes.len()),
            sure_nodes: if required.has_disk() {
                open.and(&supply.zoned)
            } else {
                open
            },
            selection: key.selection,
            are_all_known: doubt::of_groups(fit).is_none_or(|doubt| doubt.is_of_chance()),
            nodes,
            offers,
            too_small,
            zone: zone.and_then(|mut zones| zones.pop_first()),
        }
    }

    pub fn offer(&self, place: usize) -> Option<&Offer<'a>> {
        self.offers.iter().find(|offer| offer.place == place)
    }

    /// The places of the groups that have a node for it, or may get one.
    pub fn groups(&self, fleet: &Fleet) -> impl Iterator<Item = usize> {
        let of_nodes = self
            .nodes
            .iter()
            .filter_map(|index| fleet.place_of_group(index));
        let all = self.offers.iter().map(|offer| offer.place).chain(of_nodes);
        all.filter(|place| !self.too_small.contains(place))
    }

    /// A group that would have room for it if AWS put a node in its zone.
    pub fn left_to_chance(&self, supply: &Supply<'_>) -> Option<&'a NodeGroup> {
        let is_open = |offer: &&Offer<'a>| {
            let added = supply.added.get(&offer.place);
            added.is_some_and(|added| added.anywhere + added.unzoned > 0)
                && !offer.group.is_pool()
                && offer.zones.len() < offer.group.zones.len()
        };
        self.offers.iter().find(is_open).map(|offer| offer.group)
    }
}

fn scales_up(group: &NodeGroup, launch: &ScaleUp<'_>) -> Answer {
    match launch {
        _ if group.scaler == Scaler::None && group.added_nodes > 0 => Answer::No,
        ScaleUp::Yes(_) if !group.may_lose_zones() => Answer::Yes,
        ScaleUp::Refused(_, refusal) if refusal.persistence() > Persistence::Passing => Answer::No,
        _ => Answer::Unknown,
    }
}
