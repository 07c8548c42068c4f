//! cluster-autoscaler's status has the last word on which groups it scales, and on their state.

use crate::api::names;
use crate::autoscaler::NoScaleUp;
use crate::groups::group::is_named_after;
use crate::groups::{NodeGroup, Scaler, Source};
use crate::snapshot::{Flags, Infrastructure, StatusGroup};

/// Returns the groups at zero that the status lists and no source knows.
pub fn apply<'a>(groups: &mut [NodeGroup], snapshot: &'a Infrastructure) -> Vec<&'a StatusGroup> {
    let lists = || {
        snapshot
            .statuses()
            .filter_map(|status| status.groups.as_ref())
    };
    let planned = &snapshot.planned;
    let is_removed = |listed: &StatusGroup| {
        let mut removed = planned.removed_groups.keys();
        removed.any(|group| group.pool.is_none() && is_named_after(&listed.name, &group.name))
    };
    let mut is_listed = vec![false; groups.len()];
    let mut strangers = Vec::new();
    for listed in lists().flatten() {
        match find(groups, listed) {
            Some(index) => {
                is_listed[index] = true;
                let is_resized = planned.newer_than_status.contains(&groups[index].id());
                update(&mut groups[index], listed, is_resized);
            }
            None if is_removed(listed) => {}
            None => strangers.push(listed),
        }
    }
    let is_only_nodes =
        |(group, is_listed): (&NodeGroup, &bool)| *is_listed && group.source == Source::Nodes;
    let has_unclaimed = !strangers.is_empty() || groups.iter().zip(&is_listed).any(is_only_nodes);
    let has_untied_nodes = strangers
        .iter()
        .any(|listed| listed.health.cloud_provider_target > 0);
    let is_final = speak_for_all(snapshot, lists().count());
    for (group, _) in groups
        .iter_mut()
        .zip(is_listed)
        .filter(|(group, is_listed)| !is_listed && !group.is_pool())
    {
        match group.source {
            _ if group.scaler == Scaler::ClusterAutoscaler
                && planned.newer_than_status.contains(&group.id()) => {}
            Source::Nodes if has_untied_nodes => {
                group.scaling_doubt = Some(
                    "only if it is one of the groups in cluster-autoscaler's status, whose nodes \
                     are not known",
                )
            }
            // Its name is the user's own, so it may stand for a group that no other source knows.
            Source::Static if is_final && has_unclaimed => {
                group.scaling_doubt =
                    Some("cluster-autoscaler's status lists no group of this name")
            }
            _ if is_final => disown(group),
            Source::Static if is_left_out_of_flags(group, snapshot) => {
                group.scaling_doubt = Some("no --nodes flag of cluster-autoscaler has this name")
            }
            _ => {}
        }
    }
    strangers
        .retain(|listed| listed.health.cloud_provider_target == 0 && listed.health.max_size > 0);
    strangers.sort_by_key(|listed| &listed.name);
    strangers
}

/// Whether each autoscaler that runs writes one of the statuses. A status without its Deployment
/// may have been left behind.
fn speak_for_all(snapshot: &Infrastructure, statuses: usize) -> bool {
    let programs = || snapshot.cluster_autoscalers();
    (1..=statuses).contains(&programs().count())
        && programs().all(|(program, flags)| {
            let name = flags.last("status-config-map-name");
            !program.is_down
                && flags.last("write-status-configmap") != Some("false")
                && name.is_none_or(|name| name == names::AUTOSCALER_STATUS)
        })
}

fn find(groups: &[NodeGroup], listed: &StatusGroup) -> Option<usize> {
    let position = |is_meant: &dyn Fn(&NodeGroup) -> bool| {
        groups
            .iter()
            .position(|group| group.source != Source::Karpenter && is_meant(group))
    };
    let found = position(&|group| group.name == listed.name)
        .or_else(|| position(&|group| group.is_called(&listed.name)))?;
    // A Gardener pool is one group a zone under one label, so its nodes cannot speak for a part at
    // zero.
    let is_part = groups[found].source == Source::Nodes && listed.name.contains("shoot--");
    (!is_part).then_some(found)
}

fn update(group: &mut NodeGroup, listed: &StatusGroup, is_resized: bool) {
    let health = &listed.health;
    group.scaler = Scaler::ClusterAutoscaler;
    group.scaling_doubt = None;
    if group.source == Source::Nodes {
        (group.min_size, group.max_size) = (health.min_size, Some(health.max_size));
    } else if health.max_size > 0 && !is_resized {
        // `--nodes` can give it other bounds than the group's own.
        group.max_size = Some(
            group
                .max_size
                .map_or(health.max_size, |own| own.min(health.max_size)),
        );
    }
    if matches!(group.source, Source::Nodes | Source::Static) {
        group.target = health.cloud_provider_target;
    }
    let state = match listed.backoff() {
        _ if listed.is_unhealthy() => Some(NoScaleUp::Unhealthy),
        code => code.cloned().map(NoScaleUp::Backoff),
    };
    group.stalled = group.stalled.take().or(state);
}

fn is_left_out_of_flags(group: &NodeGroup, snapshot: &Infrastructure) -> bool {
    let leaves_out = |flags: &Flags| {
        let mut named = flags
            .all("nodes")
            .filter_map(|spec| spec.splitn(3, ':').nth(2));
        flags.last("nodes").is_some()
            && flags.last("node-group-auto-discovery").is_none()
            && !named.any(|name| group.is_called(name))
    };
    let mut programs = snapshot.cluster_autoscalers().peekable();
    programs.peek().is_some() && programs.all(|(_, flags)| leaves_out(flags))
}

fn disown(group: &mut NodeGroup) {
    group.scaling_doubt = None;
    group.scaler = Scaler::None;
    if group.size() == 0 {
        group
            .halted
            .get_or_insert("it is at size zero, and cluster-autoscaler's status does not list it");
    }
}
