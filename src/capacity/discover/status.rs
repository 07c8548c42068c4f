//! cluster-autoscaler's status has the last word on which groups it scales, and on their state.

use crate::api::names;
use crate::capacity::{NodeGroup, Refusal, Scaler, Source};
use crate::snapshot::{Infrastructure, StatusGroup};

/// Returns the groups at zero that the status lists and no source knows.
pub fn apply<'a>(groups: &mut [NodeGroup], snapshot: &'a Infrastructure) -> Vec<&'a StatusGroup> {
    let lists = || {
        snapshot
            .autoscaler_status
            .iter()
            .filter_map(|status| status.groups.as_ref())
    };
    let mut is_listed = vec![false; groups.len()];
    let mut strangers = Vec::new();
    for listed in lists().flatten() {
        match find(groups, listed) {
            Some(index) => {
                is_listed[index] = true;
                update(&mut groups[index], listed);
            }
            None => strangers.push(listed),
        }
    }
    if speak_for_all(snapshot, lists().count()) {
        let unlisted = groups
            .iter_mut()
            .zip(is_listed)
            .filter(|(group, is_listed)| !is_listed && !group.is_pool());
        for (group, _) in unlisted {
            disown(group, !strangers.is_empty());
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
            !program.is_down
                && flags.last("write-status-configmap") != Some("false")
                && flags
                    .last("status-config-map-name")
                    .is_none_or(|name| name == names::AUTOSCALER_STATUS)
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

fn update(group: &mut NodeGroup, listed: &StatusGroup) {
    let health = &listed.health;
    group.scaler = Scaler::ClusterAutoscaler;
    group.scaling_doubt = None;
    if group.source == Source::Nodes {
        (group.min_size, group.max_size) = (health.min_size, Some(health.max_size));
    } else if health.max_size > 0 {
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
        _ if listed.is_unhealthy() => Some(Refusal::Unhealthy),
        code => code.cloned().map(Refusal::Backoff),
    };
    group.stalled = group.stalled.take().or(state);
}

/// The name of a static entry is the user's own, so it may stand for a listed group that nothing
/// else does.
fn disown(group: &mut NodeGroup, has_strangers: bool) {
    if group.source == Source::Static && has_strangers {
        group.scaling_doubt = Some("cluster-autoscaler's status lists no group of this name");
        return;
    }
    group.scaler = Scaler::None;
    if group.size() == 0 {
        group
            .halted
            .get_or_insert("it is at size zero, and cluster-autoscaler's status does not list it");
    }
}
