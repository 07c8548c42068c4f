//! The verdict on a Pending pod in words: whether waiting will help. `explain` and `PodStuck` share
//! it.

use super::{Context, obstacles};
use crate::answer::Answer;

use crate::remedy::{self, Remedy};
use crate::scheduling::PodFit;
use crate::text;
use crate::verdict::{Doubt, Reason, Verdict, launching, verdict};

#[derive(Clone)]
pub struct Diagnosis {
    pub helps: Answer,
    pub reason: String,
    /// What to do, or where to look.
    pub remedy: Remedy,
    /// Its node has only just come, so the pod's own age says nothing.
    pub has_new_node: bool,
}

impl Diagnosis {
    pub fn new(helps: Answer, reason: impl Into<String>) -> Self {
        Self {
            helps,
            reason: reason.into(),
            remedy: Remedy::default(),
            has_new_node: false,
        }
    }
}

/// A violation on one of the pod's claims or volumes may know better.
pub fn diagnosis<'a>(cx: &Context<'a>, fit: &PodFit<'a, '_>) -> Diagnosis {
    let unknown = |reason: &str| Diagnosis::new(Answer::Unknown, reason);
    let verdict = verdict(fit);
    let mut diagnosis = match fit.pod.unscheduled.as_deref() {
        _ if matches!(verdict.doubt, Some(Doubt::UnreadInput)) => {
            unknown("Some input could not be read.")
        }
        None => unknown("The pod has a node, and nothing is known to keep its volumes from it."),
        Some(unscheduled) if unscheduled.gated => {
            unknown("Scheduling gates hold the pod back until their owner lifts them.")
        }
        Some(_) => describe(cx, fit, &verdict),
    };
    if diagnosis.helps != Answer::No {
        diagnosis.remedy = Remedy::new("See what its events say")
            .run(remedy::on_object("kubectl describe pod", &fit.pod.meta.key));
    }
    diagnosis
}

fn describe<'a>(cx: &Context<'a>, fit: &PodFit<'a, '_>, verdict: &Verdict<'a>) -> Diagnosis {
    let mut diagnosis = Diagnosis::new(verdict.answer(), "");
    diagnosis.has_new_node = match (&verdict.reason, &verdict.doubt) {
        (_, Some(Doubt::OfNode(_))) => false,
        (Reason::Fits(nodes), _) => fit.has_newer_node(nodes),
        (reason, doubt) => {
            matches!(reason, Reason::Booting) || matches!(doubt, Some(Doubt::AwaitsDriver))
        }
    };
    let (start, end) = match &verdict.reason {
        Reason::Fits(nodes) => {
            let fits = format!("It fits {}", cx.fleet.list(nodes));
            (fits, ", so the scheduler should place it.")
        }
        Reason::Booting => ("A node that will fit is still booting".to_owned(), "."),
        Reason::ScaleUp(_) => {
            let can = format!("{} can launch a node for it", text::list(launching(fit)));
            (can, ", if EC2 has one to give.")
        }
        Reason::MayScaleUp(group) => {
            let (name, launch) = (&group.name, text::join(fit.launch_of(group), ""));
            (format!("No node fits. {name} may launch one {launch}"), ".")
        }
        _ => {
            (diagnosis.reason, diagnosis.remedy) = describe_no(cx, fit, verdict);
            return diagnosis;
        }
    };
    diagnosis.reason = match &verdict.doubt {
        Some(Doubt::Unjudged(doubt)) => format!("{start}{end} But {doubt}."),
        Some(Doubt::OfNode(doubt)) => format!("{start}, but {doubt}."),
        Some(Doubt::NotPlaced) => {
            let message = fit.pod.unscheduled.iter().flat_map(|own| &own.message);
            let says = message.map(|own| format!(" The scheduler says {}.", text::quote(own)));
            let says = text::join(says, "");
            format!(
                "{start} by all that is judged here, yet it has no node, so the cause is something \
                 else.{says}"
            )
        }
        _ => start + end,
    };
    diagnosis
}

fn describe_no<'a>(
    cx: &Context<'a>,
    fit: &PodFit<'a, '_>,
    verdict: &Verdict<'a>,
) -> (String, Remedy) {
    if matches!(verdict.reason, Reason::Fargate) {
        let cause = "A Fargate profile has taken the pod, and Fargate cannot mount an EBS volume.";
        let remedy = "Change the Fargate profile's selectors, or the pod's namespace or labels, so \
                      that the pod runs on EC2 nodes, and then re-create the pod. On Fargate only \
                      EFS volumes can be used.";
        return (cause.to_owned(), Remedy::new(remedy));
    }
    let words = match &verdict.doubt {
        Some(Doubt::AwaitsDriver) => {
            "A new node will fit if the driver starts there and labels it."
        }
        Some(Doubt::MayPass(cause)) => cause,
        doubt => {
            let (causes, remedy) = obstacles::describe(cx, fit);
            let words = match doubt.as_ref().and_then(|doubt| doubt.of_groups(cx.fleet)) {
                Some(doubt) => format!("no known group will launch one.{causes} {doubt}"),
                None => format!("no group will launch one.{causes}"),
            };
            return (format!("No node fits, and {words}"), remedy);
        }
    };
    (words.to_owned(), Remedy::default())
}
