//! Whether waiting will help a Pending pod. `explain` and `PodStuck` share this verdict. Yes needs
//! evidence, so anything that the pod asks for and that is not judged makes it Unknown.

use serde::Serialize;

use super::{Context, obstacles};
use crate::api::names;
use crate::capacity::{Launch, Misfit, Need, NodeGroup, PodFit};
use crate::remedy::{self, Remedy};
use crate::snapshot::{BindingMode, NodeIndex, NodeSet, TableSet, Unscheduled};
use crate::text::{self, Str};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Yes,
    No,
    Unknown,
}

#[derive(Clone)]
pub struct Outlook {
    pub helps: Verdict,
    pub reason: String,
    /// What to do, or where to look.
    pub remedy: Remedy,
    /// Its node has only just come, so the pod's own age says nothing.
    pub has_new_node: bool,
}

impl Outlook {
    pub fn new(helps: Verdict, reason: impl Into<String>) -> Self {
        Self {
            helps,
            reason: reason.into(),
            remedy: Remedy::default(),
            has_new_node: false,
        }
    }

    fn unknown(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, reason)
    }

    fn of_new_node(reason: impl Into<String>) -> Self {
        Self {
            has_new_node: true,
            ..Self::new(Verdict::Yes, reason)
        }
    }
}

/// As the model of fit has it. A violation on one of the pod's claims or volumes may know better.
pub fn outlook<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    launches: &[(&'a NodeGroup, Launch<'a>)],
) -> Outlook {
    let mut outlook = match fit.pod.unscheduled.as_deref() {
        _ if cx.fleet.lacks_essentials() || cx.workloads.lacks_essentials() => {
            Outlook::unknown("Some input could not be read.")
        }
        None => Outlook::unknown(
            "The pod has a node, and nothing is known to keep its volumes from it.",
        ),
        Some(unscheduled) if unscheduled.gated => {
            Outlook::unknown("Scheduling gates hold the pod back until their owner lifts them.")
        }
        Some(unscheduled) if is_for_fargate(fit, unscheduled) => Outlook {
            remedy: Remedy::new(
                "Change the Fargate profile's selectors, or the pod's namespace or labels, so \
                 that the pod runs on EC2 nodes, and then re-create the pod. On Fargate only EFS \
                 volumes can be used.",
            ),
            ..Outlook::new(
                Verdict::No,
                "A Fargate profile has taken the pod, and Fargate cannot mount an EBS volume.",
            )
        },
        Some(unscheduled) => {
            let outlook = for_a_node(cx, fit, unscheduled, launches);
            match unjudged(cx, fit, unscheduled).filter(|_| outlook.helps == Verdict::Yes) {
                Some(doubt) => Outlook {
                    helps: Verdict::Unknown,
                    reason: format!("{} But {doubt}.", outlook.reason),
                    ..outlook
                },
                None => outlook,
            }
        }
    };
    if outlook.helps != Verdict::No {
        outlook.remedy = Remedy::new("See what its events say")
            .run(remedy::on_object("kubectl describe pod", &fit.pod.meta.key));
    }
    outlook
}

fn is_for_fargate(fit: &PodFit<'_, '_>, unscheduled: &Unscheduled) -> bool {
    fit.demand.has_disk()
        && unscheduled.other_scheduler.as_deref() == Some(names::FARGATE_SCHEDULER)
}

fn for_a_node<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    unscheduled: &Unscheduled,
    launches: &[(&'a NodeGroup, Launch<'a>)],
) -> Outlook {
    let nodes = &cx.fleet.snapshot.nodes;
    let fitting = fit.open_nodes();
    let booting = || {
        fit.fitting_once_booted(cx.young_nodes().clone())
            .into_members()
    };
    let is_tainted = |index: NodeIndex| {
        nodes[index]
            .taints
            .iter()
            .any(|taint| taint.repels(&fit.pod.placement.tolerations))
    };
    let lacks_driver = |index: NodeIndex| {
        let mut drivers = fit.demand.needs.iter().filter_map(Need::driver);
        drivers.any(|driver| !cx.fleet.is_registered(index, driver))
    };
    if !fitting.is_empty() {
        with_fitting_nodes(cx, fit, unscheduled, &fitting)
    } else if booting().any(is_tainted) {
        Outlook::of_new_node("A node that will fit is still booting.")
    } else if let Some(outlook) = for_a_launch(fit, launches) {
        outlook
    } else if booting().any(lacks_driver) {
        Outlook {
            helps: Verdict::Unknown,
            ..Outlook::of_new_node("A new node will fit if the driver starts there and labels it.")
        }
    } else if let Some(reason) = passing_cause(cx, fit, unscheduled) {
        Outlook::unknown(reason)
    } else {
        let (causes, remedy) = obstacles::describe(cx, fit, launches);
        match cx.reach_in_doubt(&fit.demand) {
            Some(doubt) => Outlook::unknown(format!(
                "No node fits, and no known group will launch one.{causes} {doubt}"
            )),
            None => Outlook {
                remedy,
                ..Outlook::new(
                    Verdict::No,
                    format!("No node fits, and no group will launch one.{causes}"),
                )
            },
        }
    }
}

fn with_fitting_nodes<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    unscheduled: &Unscheduled,
    fitting: &NodeSet,
) -> Outlook {
    let nodes = &cx.fleet.snapshot.nodes;
    let fits = format!("It fits {}", cx.fleet.list(fitting));
    let drivers = fit.demand.needs.iter().filter_map(Need::driver);
    let without_driver = drivers.filter_map(|driver| {
        let index = fitting
            .clone()
            .without(&cx.model.sieve.running(driver))
            .first()?;
        Some((nodes[index].name(), driver))
    });
    let says = unscheduled
        .message
        .as_deref()
        .map(|message| format!(" The scheduler says {}.", text::quote(message)))
        .unwrap_or_default();
    let came_later = |index: NodeIndex| nodes[index].meta.created() > fit.pod.meta.created();
    if let Some((node, driver)) = without_driver.min_by_key(|(node, _)| *node) {
        Outlook::unknown(format!(
            "{fits}, but the scheduler may choose {node}, which does not run the driver {driver}."
        ))
    } else if fitting.clone().and(cx.young_nodes()).iter().any(came_later) {
        Outlook::of_new_node(format!("{fits}, so the scheduler should place it."))
    } else if unscheduled.was_refused || cx.is_old(&fit.pod.meta) {
        Outlook::unknown(format!(
            "{fits} by all that is judged here, yet it has no node, so the cause is something \
             else.{says}"
        ))
    } else {
        Outlook::new(
            Verdict::Yes,
            format!("{fits}, so the scheduler should place it."),
        )
    }
}

/// `None` if every group is known to launch no node.
fn for_a_launch(fit: &PodFit<'_, '_>, launches: &[(&NodeGroup, Launch<'_>)]) -> Option<Outlook> {
    let launching = launches
        .iter()
        .filter(|(_, launch)| matches!(launch, Launch::Yes(_)));
    let launching: Vec<&Str> = launching.map(|(group, _)| &group.name).collect();
    if launching.is_empty() {
        let (group, launch) = launches
            .iter()
            .find(|(_, launch)| matches!(launch, Launch::Unknown(..)))?;
        return Some(Outlook::unknown(format!(
            "No node fits. {} may launch one {launch}.",
            group.name
        )));
    }
    let can = format!("{} can launch a node for it", text::list(launching));
    Some(if fit.demand.needs.iter().any(Need::awaits_local_volume) {
        Outlook::unknown(format!("{can}, but that node may offer no local volume."))
    } else {
        Outlook::new(Verdict::Yes, format!("{can}, if EC2 has one to give."))
    })
}

/// Why no node fits now, if that may pass by itself.
fn passing_cause<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    unscheduled: &Unscheduled,
) -> Option<String> {
    if let Some(node) = &unscheduled.nominated_node {
        return Some(format!(
            "The scheduler is evicting other pods from {} for it.",
            text::cite(node)
        ));
    }
    let is_young = !cx.is_old(&fit.pod.meta);
    let of_claim = |need: &Need<'a>| match need {
        Need::Unbound {
            claim,
            class,
            offers,
        } if !offers.is_empty()
            && class.is_none_or(|class| class.binding_mode == BindingMode::Immediate) =>
        {
            Some(format!(
                "Claim {} has yet to be bound to a free volume that suits it.",
                claim.name()
            ))
        }
        Need::Unbound {
            claim,
            class: Some(class),
            ..
        } => {
            let selected = claim.unbound.as_ref()?.selected_node.as_ref();
            let is_being_made =
                class.binding_mode == BindingMode::Immediate && !cx.is_old(&claim.meta);
            match selected.filter(|node| cx.fleet.snapshot.nodes.named(node).is_none()) {
                Some(node) => Some(format!(
                    "Claim {} is tied to node {}, which is gone. The provisioner usually releases \
                     it.",
                    claim.name(),
                    text::cite(node)
                )),
                None => is_being_made.then(|| "A new claim's volume is not made yet.".to_owned()),
            }
        }
        _ => None,
    };
    let leaving = |index: NodeIndex| match fit.node_misfits(index)[..] {
        [Misfit::AntiAffinity(_, other) | Misfit::PortTaken(_, other)] if other.meta.deleting => {
            Some(&other.meta.key)
        }
        _ => None,
    };
    fit.demand.needs.iter().find_map(of_claim).or_else(|| {
        if !is_young || !fit.neighbourhood().may_wait_for_a_pod() {
            return None;
        }
        let other = fit.suitable_nodes().iter().filter_map(leaving).min()?;
        Some(format!(
            "Only pod {other} is in its way, and that is terminating."
        ))
    })
}

/// Something that the pod asks for and that nothing here judges.
pub fn unjudged(
    cx: &Context<'_>,
    fit: &PodFit<'_, '_>,
    unscheduled: &Unscheduled,
) -> Option<String> {
    /// Refusals of the scheduler's that the model has no counterpart for.
    const FOREIGN_REASONS: [&str; 3] = [
        "not have enough free storage",
        "cannot allocate all claims",
        "running PreBind plugin",
    ];
    if let Some(scheduler) = &unscheduled.other_scheduler {
        return Some(format!(
            "it is for the scheduler {}, whose own conditions are not judged here",
            text::cite(scheduler)
        ));
    }
    if unscheduled.has_resource_claims {
        return Some("it has resource claims, which are not judged here".to_owned());
    }
    if fit.neighbourhood().is_in_doubt {
        return Some(
            "affinity between pods selects namespaces by their labels, which is not judged here"
                .to_owned(),
        );
    }
    let of_volume = |need: &Need<'_>| match need {
        Need::Unbound { claim, offers, .. } if offers.is_empty() && !need.is_disk() => {
            Some(format!(
                "claim {} waits for a provisioner that is not judged here",
                claim.name()
            ))
        }
        Need::Unbound { claim, .. } => {
            let event = cx.model.last_failure(claim)?;
            Some(format!(
                "a try to make the volume of claim {} has failed with {}",
                claim.name(),
                text::quote(&event.message)
            ))
        }
        Need::Bound { volume, .. } if volume.is_unanchored() && cx.fleet.zones.len() > 1 => {
            Some(format!(
                "volume {} has no node affinity, so the node may be in the wrong zone",
                volume.name()
            ))
        }
        _ => None,
    };
    let message = unscheduled.message.as_deref().filter(|message| {
        FOREIGN_REASONS
            .iter()
            .any(|reason| message.contains(reason))
    });
    fit.demand
        .needs
        .iter()
        .find_map(of_volume)
        .or_else(|| Some(format!("the scheduler says {}", text::quote(message?))))
}
