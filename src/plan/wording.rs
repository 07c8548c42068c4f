//! Why a change strands some volumes, and the way out.

use std::collections::BTreeSet;

use super::footing::{Footing, Hope};
use crate::aws::Zones;
use crate::capacity::{Demand, Fleet, NodeGroup, Reach};
use crate::remedy::Remedy;
use crate::snapshot::GroupId;
use crate::text;

const MOST_NAMED: usize = 3;

pub struct Words {
    /// One or two sentences.
    pub cause: String,
    pub remedy: Remedy,
    /// The groups that serve the volumes now.
    pub groups: Vec<GroupId>,
}

/// `earlier` is what the volume's user asked for before the change, if the volume was there.
/// `is_moved` says that it asks for other nodes afterwards.
pub(super) fn of<'a>(
    before: &'a Fleet,
    earlier: Option<&Reach<'a>>,
    is_moved: bool,
    after: &'a Fleet,
    footing: &Footing<'a>,
    zones: &Zones,
) -> Words {
    let serves = |group: &&'a NodeGroup| {
        earlier.is_some_and(|reach| reach.is_served_by(group) || reach.has_node_in(group))
    };
    let mut groups: Vec<GroupId> = before
        .groups
        .iter()
        .filter(serves)
        .map(NodeGroup::id)
        .collect();
    let place = place(zones);
    let (cause, remedy) = match footing.hope {
        _ if footing.is_lost => (
            "The zone is lost.".to_owned(),
            "Stop each workload, and move its disks to a zone with few of its replicas. A rescue \
             warns if that breaks its spread or anti-affinity"
                .to_owned(),
        ),
        Some(Hope::Zone(group)) => {
            groups = vec![group.id()];
            let unseen = || format!("The zones of {} are not known.", title(&group.id()));
            let reason = group
                .unsure_zones
                .as_ref()
                .map_or_else(unseen, |unsure| unsure.reason.clone());
            (
                reason,
                format!(
                    "Make sure that {} can have a node in {place}.",
                    title(&group.id())
                ),
            )
        }
        hope => {
            let hidden = if hope.is_some() {
                " Not every node group is known."
            } else {
                ""
            };
            let objections = objections(before, after, &footing.reach.demand, &groups, zones);
            let (cause, first) = outline(is_moved, groups.first(), &place);
            (
                format!("{cause}{objections}.{hidden}"),
                format!("{first} a node group in {place} that fits the workload."),
            )
        }
    };
    Words {
        cause,
        remedy: Remedy::new(remedy),
        groups,
    }
}

/// How the cause starts, and how the remedy does.
fn outline(is_moved: bool, serving: Option<&GroupId>, place: &str) -> (&'static str, String) {
    match serving {
        _ if is_moved => (
            "The new node selector, affinity or tolerations fit no node group there",
            "Keep the placement as it is, or first add".to_owned(),
        ),
        Some(group) => (
            "No node group will fit there",
            format!("Keep {} in {place} as it is, or first add", title(group)),
        ),
        None => ("No node group fits there", "Add".to_owned()),
    }
}

pub(super) fn place(zones: &Zones) -> String {
    if zones.is_empty() {
        "any zone".to_owned()
    } else {
        text::list(zones)
    }
}

fn title(group: &GroupId) -> String {
    format!(
        "{} {}",
        if group.pool.is_some() {
            "pool"
        } else {
            "group"
        },
        group.name
    )
}

/// What will be wrong with the groups that serve the volume now, and then with new ones, which may
/// be meant to take their place.
fn objections<'a>(
    before: &Fleet,
    after: &'a Fleet,
    demand: &Demand<'a>,
    serving: &[GroupId],
    zones: &Zones,
) -> String {
    let old: BTreeSet<GroupId> = before.groups.iter().map(NodeGroup::id).collect();
    let is_new = |group: &&NodeGroup| !old.contains(&group.id());
    let mut new: Vec<&NodeGroup> = after.groups.iter().filter(is_new).collect();
    new.sort_by_key(|group| group.zones.is_disjoint(zones));
    let objection = |id: &GroupId| {
        let group = after
            .groups
            .iter()
            .find(|group| group.name == id.name && group.id() == *id);
        let reason = group.map_or("it is removed".to_owned(), |group| {
            demand.objection(after, group)
        });
        format!("{}: {reason}", title(id))
    };
    let named = serving
        .iter()
        .take(MOST_NAMED)
        .cloned()
        .chain(new.into_iter().take(MOST_NAMED).map(NodeGroup::id));
    let all = text::join(named.map(|id| objection(&id)), "; ");
    if all.is_empty() {
        all
    } else {
        format!(" ({all})")
    }
}
