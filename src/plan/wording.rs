//! Why a change strands some volumes, and the way out.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::verdicts::Troubled;
use crate::aws::Zones;
use crate::consumers::ConsumerIndex;
use crate::groups::{Fleet, NodeGroup};
use crate::remedy::Remedy;
use crate::rules::remedy_for_pod;
use crate::scheduling::{Model, PodFit};
use crate::snapshot::GroupId;
use crate::text;
use crate::verdict::{self, Doubt};

const MOST_NAMED: usize = 3;

pub struct Words {
    /// One or two sentences.
    pub cause: String,
    pub remedy: Remedy,
    /// The groups that serve the volumes now.
    pub groups: Vec<GroupId>,
}

/// `model` and `had` are from before the change, and `fit` is from after it.
pub(super) fn of<'a>(
    model: &Model<'a>,
    had: &'a ConsumerIndex,
    own: &Troubled<'a>,
    fit: &PodFit<'a, '_>,
) -> Words {
    let (before, doubt, zones) = (model.fleet, &own.shared.doubt, &own.disk.sample.zones);
    let holder = had.holder_of(own.disk);
    let is_moved = holder.is_some_and(|(holder, _)| holder.placement != own.consumer.placement);
    let required = holder.map(|(holder, disk)| holder.requirements(std::slice::from_ref(disk)));
    let earlier = required.map(|required| model.eligible(&required));
    // Looking at the nodes costs most, and adds little where a group could launch one.
    let serves = |group: &&'a NodeGroup| {
        earlier.iter().any(|own| {
            let has_only_nodes = own.groups().is_empty() || !group.can_launch();
            own.is_served_by(group) || (has_only_nodes && own.has_node_in(group))
        })
    };
    let groups = before.groups.iter();
    let mut groups: Vec<GroupId> = groups.filter(serves).map(NodeGroup::id).collect();
    // The one to keep is one that the change takes away.
    let later = fit.model.eligible(&fit.required);
    groups.sort_by_cached_key(|id| later.serving().any(|group| group.id() == *id));
    let place = place(zones);
    let (cause, remedy) = match doubt {
        _ if fit.required.is_in_lost_zone(fit.fleet) => (
            "The zone is lost.".to_owned(),
            "Stop each workload, and move its disks to a zone where it can run".to_owned(),
        ),
        Some(Doubt::UnknownZones(group)) => {
            groups = vec![group.id()];
            let unseen = || format!("The zones of {} are not known.", title(&group.id()));
            let unsure_zones = group.unsure_zones.as_ref();
            let reason = unsure_zones.map_or_else(unseen, |unsure| unsure.reason.clone());
            let group = title(&group.id());
            let remedy = format!("Make sure that {group} can have a node in {place}.");
            (reason, remedy)
        }
        _ => {
            let caveat = match doubt {
                Some(Doubt::Unjudged(doubt)) => format!(" A node has room, but {doubt}."),
                Some(_) => " Not every node group is known.".to_owned(),
                None => String::new(),
            };
            let objections = objections(before, fit, &groups, zones);
            let (cause, first) = outline(is_moved, groups.first(), &place);
            match remedy_for_pod(fit) {
                Some(remedy) => {
                    let cause = format!("No group will launch a node there{objections}.{caveat}");
                    return Words {
                        cause,
                        remedy,
                        groups,
                    };
                }
                None => (
                    format!("{cause}{objections}.{caveat}"),
                    format!("{first} a node group in {place} that fits the workload."),
                ),
            }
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
    let kind = group.pool.map_or("group", |_| "pool");
    format!("{kind} {}", group.name)
}

/// What will be wrong with the groups that serve the volume now, and then with new ones, which may
/// be meant to take their place.
fn objections(before: &Fleet, fit: &PodFit<'_, '_>, serving: &[GroupId], zones: &Zones) -> String {
    let after = fit.fleet;
    let old: BTreeSet<GroupId> = before.groups.iter().map(NodeGroup::id).collect();
    let is_new = |group: &&NodeGroup| !old.contains(&group.id());
    let mut new: Vec<&NodeGroup> = after.groups.iter().filter(is_new).collect();
    new.sort_by_key(|group| group.zones.is_disjoint(zones));
    let objection = |id: &GroupId| {
        let mut groups = after.groups.iter();
        let group = groups.find(|group| group.name == id.name && group.id() == *id);
        let reason = group.map_or("it is removed".to_owned(), |group| {
            verdict::objection(fit, group)
        });
        format!("{}: {reason}", title(id))
    };
    let launches = fit.launches();
    let refusing = launches.iter().map(|(group, _)| group.id());
    let named: IndexSet<GroupId> = serving
        .iter()
        .take(MOST_NAMED)
        .cloned()
        .chain(refusing.take(MOST_NAMED))
        .chain(new.into_iter().take(MOST_NAMED).map(NodeGroup::id))
        .collect();
    let all = text::join(named.iter().map(objection), "; ");
    if all.is_empty() {
        all
    } else {
        format!(" ({all})")
    }
}
