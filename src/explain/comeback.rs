//! Whether a pod that runs could start again if its node went.

use super::Answer;
use crate::api::{Str, text};
use crate::capacity::{Launch, NodeGroup, PodFit, Refusal, Source};
use crate::rules::{self, Context, Finding, Subject, Verdict};
use crate::snapshot::{Half, NodeIndex};

pub fn comeback<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    launches: &[(&NodeGroup, Launch<'_>)],
    own: &[&Finding],
    around: &[&Finding],
) -> Answer {
    let answer = |verdict: Verdict, reason: String| Answer { verdict, reason };
    if cx.fleet.lacks_essentials() || cx.workloads.lacks_essentials() {
        return answer(Verdict::Unknown, "Some input could not be read.".to_owned());
    }
    if !fit.demand.has_disk() {
        return answer(
            Verdict::Unknown,
            "It has no EBS volume, so its placement is not judged.".to_owned(),
        );
    }
    if let Some(risk) = own
        .iter()
        .find(|finding| finding.rule == rules::VOLUME_AT_RISK)
    {
        return answer(Verdict::No, risk.message.clone());
    }
    let (nodes, node) = (&cx.fleet.snapshot.nodes, cx.model.node_of(fit.pod));
    let home = node.and_then(|index| cx.fleet.group_of(index));
    // Its node's place in the group, and its share of a limit, become free when that node goes.
    let would_launch = |(group, launch): &&(&NodeGroup, Launch<'_>)| match launch {
        Launch::Refused(_, Refusal::Limit(_) | Refusal::AtGreatestSize(_)) => {
            home.is_some_and(|home| home.name == group.name)
        }
        other => matches!(other, Launch::Yes(_)),
    };
    let groups: Vec<&Str> = launches
        .iter()
        .filter(would_launch)
        .map(|(group, _)| &group.name)
        .collect();
    let has_room = |index: &NodeIndex| Some(*index) != node && fit.node_misfits(*index).is_empty();
    let mut others: Vec<&Str> = nodes
        .indexes()
        .filter(has_room)
        .map(|index| nodes[index].name())
        .collect();
    others.sort();
    let doubt = around
        .iter()
        .find(|finding| finding.subject == Subject::NodeGroup)
        .map(|finding| finding.message.clone());
    let open = launches
        .iter()
        .find(|(_, launch)| matches!(launch, Launch::Unknown(..) | Launch::Refused(..)));
    let home_is_unknown =
        home.is_none_or(|home| home.source == Source::Nodes || !home.can_launch());
    match (doubt, open) {
        _ if !others.is_empty() => answer(
            Verdict::Yes,
            format!("It also fits {}.", text::list(others)),
        ),
        (Some(doubt), _) => answer(Verdict::Unknown, doubt),
        _ if !groups.is_empty() => answer(
            Verdict::Yes,
            format!("{} can launch another node for it.", text::list(groups)),
        ),
        (None, Some((group, launch))) => answer(
            Verdict::Unknown,
            format!(
                "It fits no other node. A node of {} would fit {launch}.",
                group.name
            ),
        ),
        _ if home_is_unknown => answer(
            Verdict::Unknown,
            "It fits no other node, and whether its own would be replaced in the same zone is not \
             known."
                .to_owned(),
        ),
        _ => match cx.reach_in_doubt(&fit.demand) {
            Some(doubt) => answer(Verdict::Unknown, doubt),
            None => answer(
                Verdict::No,
                "It fits no other node, and no group would launch one.".to_owned(),
            ),
        },
    }
}
