//! Runs the class and pool rules on an object that is about to be stored.

use std::sync::LazyLock;

use crate::api::{Severity, WebhookState};
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::rules::{self, Context, Finding};
use crate::snapshot::{Kind, ReadError, Workloads};
use crate::{mutate, text};

/// An evaluation may hold the workloads for longer than a review can wait.
static UNKNOWN: LazyLock<Workloads> = LazyLock::new(Workloads::default);

pub enum Judgement {
    Warn(Vec<String>),
    Deny(String),
}

pub fn validate(
    kind: Kind,
    object: &[u8],
    old: Option<&[u8]>,
    fleet: &Fleet,
    now: Timestamp,
) -> Result<Judgement, ReadError> {
    // This call shows that the webhook is reached. Only the leader knows whether that goes for
    // NodeClaims too.
    let webhook = match fleet.policy().map(|policy| policy.status.webhook()) {
        Some(WebhookState::WithoutNodeClaims) => WebhookState::WithoutNodeClaims,
        _ => WebhookState::Full,
    };
    let cx = Context {
        webhook,
        ..Context::new(fleet, &UNKNOWN, now)
    };
    let findings = judge(&cx, kind, object)?;
    if fleet.policy.deny_errors {
        let earlier = old
            .map(|old| judge(&cx, kind, old))
            .transpose()?
            .unwrap_or_default();
        let is_new = |error: &&Finding| errors(&earlier).all(|known| known.rule != error.rule);
        let reasons: Vec<String> = errors(&findings)
            .filter(is_new)
            .map(|error| format!("{}: {} {}", error.rule, error.message, error.remedy))
            .collect();
        if !reasons.is_empty() {
            let reasons = text::join(reasons, "\n");
            return Ok(Judgement::Deny(format!(
                "the VolumePolicy has denyErrors set. {reasons}"
            )));
        }
    }
    let shown = findings
        .iter()
        .filter(|finding| finding.severity != Severity::Info);
    Ok(Judgement::Warn(
        shown
            .map(|finding| format!("{}: {}", finding.rule, finding.message))
            .collect(),
    ))
}

fn judge(cx: &Context<'_>, kind: Kind, json: &[u8]) -> Result<Vec<Finding>, ReadError> {
    let report = match kind {
        Kind::Class => rules::judge_class(cx, &mutate::parse(json)?),
        _ => rules::judge_pool(cx, &mutate::parse(json)?),
    };
    Ok(report.findings)
}

fn errors(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
}
