//! Whether a pod that runs could start again if its node went.

use super::Answer;
use crate::capacity::{Launch, NodeGroup, PodFit, Refusal, Source};
use crate::rules::{self, Context, Finding, Subject, Verdict};
use crate::snapshot::TableSet;
use crate::text::{self, Str};

pub fn comeback<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    launches: &[(&NodeGroup, Launch<'_>)],
    own: &[&Finding],
    around: &[&Finding],
) -> Answer {
    let node = cx.model.node_of(fit.pod);
    // The scheduler alone would also take a node that cannot mount the volume.
    let others = fit.open_nodes().and(&fit.lasting_nodes());
    let risk = own
        .iter()
        .find(|finding| finding.rule == rules::VOLUME_AT_RISK || finding.blocks_a_pod());
    let on_group = around
        .iter()
        .find(|finding| finding.subject == Subject::NodeGroup);
    let (verdict, reason) = if cx.fleet.lacks_essentials() || cx.workloads.lacks_essentials() {
        (Verdict::Unknown, "Some input could not be read.".to_owned())
    } else if !fit.demand.has_disk() {
        (
            Verdict::Unknown,
            "It has no EBS volume, so its placement is not judged.".to_owned(),
        )
    } else if let Some(risk) = risk {
        (Verdict::No, risk.message.clone())
    } else if cx.model.changed_placement(fit.pod).is_some() {
        (
            Verdict::Unknown,
            "Its StatefulSet's template has changed, so its successor will ask for other nodes."
                .to_owned(),
        )
    } else if !others.is_empty() {
        (
            Verdict::Yes,
            format!("It also fits {}.", cx.fleet.list(&others)),
        )
    } else if let Some(fault) = on_group {
        (Verdict::Unknown, fault.message.clone())
    } else {
        by_a_new_node(
            cx,
            fit,
            launches,
            node.and_then(|index| cx.fleet.group_of(index)),
        )
    };
    Answer { verdict, reason }
}

/// `home` is the group of the pod's node.
fn by_a_new_node<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    launches: &[(&NodeGroup, Launch<'_>)],
    home: Option<&NodeGroup>,
) -> (Verdict, String) {
    // Its node's place in the group, and its share of a limit, become free when that node goes.
    // That may not be enough once the limit has been lowered.
    let would_launch = |(group, launch): &&(&NodeGroup, Launch<'_>)| {
        let is_home = home.is_some_and(|home| home.name == group.name);
        match launch {
            Launch::Refused(_, Refusal::Limit(_)) => {
                is_home && group.limits.iter().all(|limit| limit.used <= limit.amount)
            }
            Launch::Refused(_, Refusal::AtGreatestSize(size)) => is_home && group.size() <= *size,
            other => matches!(other, Launch::Yes(_)),
        }
    };
    let groups: Vec<&Str> = launches
        .iter()
        .filter(would_launch)
        .map(|(group, _)| &group.name)
        .collect();
    if !groups.is_empty() {
        return (
            Verdict::Yes,
            format!("{} can launch another node for it.", text::list(groups)),
        );
    }
    let doubt = match launches.first() {
        Some((group, launch)) => Some(format!("A node of {} would fit {launch}.", group.name)),
        None if home.is_none_or(|home| home.source == Source::Nodes || !home.can_launch()) => {
            Some("Whether its own would be replaced in the same zone is not known.".to_owned())
        }
        None => cx.reach_in_doubt(&fit.demand),
    };
    match doubt {
        Some(doubt) => (Verdict::Unknown, format!("It fits no other node. {doubt}")),
        None => (
            Verdict::No,
            "It fits no other node, and no group would launch one.".to_owned(),
        ),
    }
}
