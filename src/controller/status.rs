//! The policy's status, from an evaluation. It holds no ages, so the same cluster gives the same status.

use std::collections::HashSet;

use super::probe::Reachability;
use crate::api::ConditionStatus::{False, True, Unknown};
use crate::api::{
    Condition, ConditionStatus, GroupStatus, PolicyStatus, Timestamp, Violation, WebhookReach, text,
};
use crate::capacity::Fleet;
use crate::mutate;
use crate::rules::{self, Report};

const MAX_ENTRIES: usize = 200;
const MAX_MESSAGE: usize = 1024;

type Verdict = (ConditionStatus, &'static str, String);

/// `generation` is that of the spec which was evaluated. The heartbeat is left as it is stored.
pub fn build(
    generation: i64,
    stored: &PolicyStatus,
    fleet: &Fleet,
    report: &Report,
    reachability: Option<&Reachability>,
    now: Timestamp,
) -> PolicyStatus {
    let condition = |name: &str, (status, reason, message): Verdict| Condition {
        name: name.to_owned(),
        status,
        reason: reason.to_owned(),
        message,
        last_transition_time: stored
            .condition(name)
            .filter(|stored| stored.status == status)
            .map_or_else(|| format!("{now:.0}"), |stored| stored.last_transition_time.clone()),
        observed_generation: generation,
    };
    let mut status = PolicyStatus {
        observed_generation: generation,
        last_heartbeat_time: stored.last_heartbeat_time,
        conditions: vec![
            condition("Ready", ready(fleet, report)),
            condition("Compliant", compliant(report)),
            condition(WebhookReach::CONDITION, reachable(reachability)),
            condition("NodeGroupsComplete", complete(fleet)),
        ],
        zones: fleet.zones.iter().take(MAX_ENTRIES).cloned().collect(),
        node_groups: (fleet.groups.iter().filter(|group| !group.is_foreign).take(MAX_ENTRIES))
            .map(|group| GroupStatus {
                name: group.name.clone(),
                source: group.source.name().to_owned(),
                zones: group.zones.iter().filter(|_| group.halted.is_none()).cloned().collect(),
                nodes: group.nodes.len(),
            })
            .collect(),
        mutations: mutate::report(
            fleet,
            reachability.map_or(WebhookReach::Unknown, Reachability::reach),
            now,
        )
        .into_iter()
        .take(MAX_ENTRIES)
        .collect(),
        summary: report.summary(),
        violations: worst(report).into_iter().cloned().collect(),
        skipped: report.skipped.clone(),
    };
    let messages = (status.conditions.iter_mut().map(|condition| &mut condition.message))
        .chain(status.mutations.iter_mut().map(|mutation| &mut mutation.message))
        .chain(
            status
                .violations
                .iter_mut()
                .flat_map(|violation| [&mut violation.message, &mut violation.remedy]),
        )
        .chain(status.skipped.iter_mut().map(|skipped| &mut skipped.reason));
    messages.for_each(|message| text::truncate(message, MAX_MESSAGE));
    status
}

/// The worst violations that fit in a list, with room kept for the worst of every rule.
pub fn worst(report: &Report) -> Vec<&Violation> {
    let mut unseen: HashSet<_> = report.violations().map(|violation| &violation.rule).collect();
    let mut spare = MAX_ENTRIES.saturating_sub(unseen.len());
    let mut take_spare = || spare.checked_sub(1).map(|left| spare = left).is_some();
    report.violations().filter(|violation| unseen.remove(&violation.rule) || take_spare()).collect()
}

fn ready(fleet: &Fleet, report: &Report) -> Verdict {
    if let Some(fault) = rules::unknown_rules(&fleet.policy) {
        (False, "UnknownRule", fault)
    } else if !report.problems.is_empty() {
        (False, "InputUnavailable", report.problems.join("; "))
    } else {
        (True, "Evaluated", "Every input is read.".to_owned())
    }
}

fn compliant(report: &Report) -> Verdict {
    let summary = report.summary();
    if summary.errors + summary.warnings > 0 {
        let counts = format!(
            "{} and {}",
            text::count(summary.errors, "error"),
            text::count(summary.warnings, "warning")
        );
        (False, "ViolationsFound", format!("{counts}; see status.violations."))
    } else if !report.problems.is_empty() {
        (
            Unknown,
            "InputUnavailable",
            format!("Nothing is wrong in what was read, but: {}", report.problems.join("; ")),
        )
    } else {
        (True, "NoViolations", "No errors and no warnings.".to_owned())
    }
}

fn reachable(reachability: Option<&Reachability>) -> Verdict {
    match reachability {
        Some(Reachability::Reached) => (True, "ProbeStamped", "The API server calls the webhook.".to_owned()),
        Some(Reachability::ReachedWithoutNodeClaims) => {
            let message = "The API server calls the webhook for classes and pools, but it is not registered for NodeClaims.";
            (True, WebhookReach::WITHOUT_NODE_CLAIMS, message.to_owned())
        }
        Some(Reachability::Bypassed) => {
            let message = "The API server admitted a class without the webhook, so nothing is mutated. Check that the \
                           MutatingWebhookConfiguration exists, and that security groups and network policies let the \
                           control plane reach the webhook's port on the nodes.";
            (False, "ProbeNotStamped", message.to_owned())
        }
        Some(Reachability::Unknown(cause)) => (Unknown, "ProbeFailed", format!("The probe failed: {cause}")),
        None => (Unknown, "NotProbed", "The webhook is not probed yet.".to_owned()),
    }
}

fn complete(fleet: &Fleet) -> Verdict {
    match fleet.gaps.first() {
        Some(first) => (False, first.reason, text::join(fleet.gaps.iter().map(|gap| &gap.message), " ")),
        None => (True, "AllKnown", "No source of node groups has a gap.".to_owned()),
    }
}
