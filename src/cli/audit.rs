//! `volumeguard audit`

use std::collections::BTreeMap;

use serde::Serialize;

use super::args::{AuditArgs, AuditFormat, ClusterArgs};
use super::input::Input;
use super::terminal::{self, BOLD, CYAN, Page, RED, YELLOW};
use super::{FAILED, FOUND, sarif};
use crate::api::{Remedy, Severity, Skipped, Summary, Timestamp, WebhookState, text};
use crate::rules::{self, Context, Finding, Report};
use crate::sources::files::Loaded;
use crate::sources::operator_state;

pub async fn run(args: &AuditArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let input = Input::load(&args.input, cluster).await?;
    let now = Timestamp::now();
    let webhook = if args.input.files.is_empty() {
        webhook_state(&input, cluster, now).await?
    } else {
        WebhookState::Unknown
    };
    let mut report = rules::evaluate(&Context {
        webhook,
        ..Context::new(&input.fleet, &input.workloads, now)
    });
    if let Some(namespace) = cluster
        .namespace
        .as_deref()
        .filter(|_| !args.all_namespaces)
    {
        report
            .findings
            .retain(|finding| ["", namespace].contains(&finding.object.namespace.as_str()));
    }
    report.problems.extend(input.files.errors.iter().cloned());
    match args.output {
        AuditFormat::Table => table(&report, &input.files).print()?,
        AuditFormat::Json => terminal::print_json(&json(&report, &input.files))?,
        AuditFormat::Sarif => terminal::print_json(&sarif::log(&report, &input.files))?,
    }
    let fails = |finding: &Finding| args.fail_on.is_met_by(finding.severity);
    Ok(match (input.check(), report.findings.iter().any(fails)) {
        (false, _) => FAILED,
        (true, true) => FOUND,
        (true, false) => 0,
    })
}

pub async fn webhook_state(
    input: &Input,
    cluster: &ClusterArgs,
    now: Timestamp,
) -> anyhow::Result<WebhookState> {
    let Some(policy) = input.fleet.snapshot.policy() else {
        return Ok(WebhookState::Unknown);
    };
    if let Some(time) = policy
        .status
        .last_heartbeat_time
        .filter(|_| policy.status.is_stale(now))
    {
        let stale =
            format!("the VolumePolicy's status is stale: the operator last confirmed it at {time}");
        terminal::complain("warning", &stale);
    }
    let client = cluster.config().await?.try_into()?;
    Ok(operator_state::webhook_state(client, &policy.status, now).await)
}

#[derive(Serialize)]
pub struct Located<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

impl<'a> Located<'a> {
    pub fn new(finding: &'a Finding, files: &Loaded) -> Self {
        let (file, line) = finding.origin.map(|origin| files.place(origin)).unzip();
        Self {
            finding,
            file,
            line,
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    violations: Vec<Located<'a>>,
    summary: Summary,
    skipped: &'a [Skipped],
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    unread: &'a [String],
}

fn json<'a>(report: &'a Report, files: &Loaded) -> Json<'a> {
    Json {
        violations: report
            .findings
            .iter()
            .map(|finding| Located::new(finding, files))
            .collect(),
        summary: report.summary(),
        skipped: &report.skipped,
        unread: &report.problems,
    }
}

pub fn style_of(severity: Severity) -> anstyle::Style {
    match severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Info => CYAN,
    }
}

pub fn show_finding(page: &mut Page, finding: &Finding, place: Option<String>) {
    let style = style_of(finding.severity);
    let (severity, object) = (
        finding.severity.word().to_uppercase(),
        text::printable(finding.object.to_string()),
    );
    let fits = severity.len() + finding.rule.len() + object.len() + 4 <= page.width;
    let (severity, rule) = (page.paint(style, &severity), page.paint(BOLD, finding.rule));
    page.line(&format!(
        "{severity}  {rule}{}{object}",
        if fits { "  " } else { "\n  " }
    ));
    if let Some(place) = place {
        page.line(&format!("  at {}", text::printable(place)));
    }
    page.paragraph(2, &finding.message);
    page.remedy(2, &Remedy::new("Remedy:").then(finding.remedy.clone()));
}

pub fn show_findings(page: &mut Page, findings: &[Finding], files: &Loaded) {
    for finding in findings {
        let place = finding.origin.map(|origin| files.place(origin));
        show_finding(
            page,
            finding,
            place.map(|(file, line)| format!("{file}:{line}")),
        );
        page.line("");
    }
}

/// Each reason once, after the rules that were skipped for it.
pub fn skipped_by_reason(skipped: &[Skipped]) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for entry in skipped {
        by_reason
            .entry(&entry.reason)
            .or_default()
            .push(&entry.rule);
    }
    by_reason
        .into_iter()
        .map(|(reason, rules)| format!("{}: {reason}", rules.join(", ")))
        .collect()
}

pub fn table(report: &Report, files: &Loaded) -> Page {
    let mut page = Page::new();
    show_findings(&mut page, &report.findings, files);
    for skipped in skipped_by_reason(&report.skipped) {
        page.line(&page.paint(CYAN, "SKIPPED"));
        page.paragraph(2, &skipped);
        page.line("");
    }
    let Summary {
        errors,
        warnings,
        infos,
    } = report.summary();
    let mut summary = format!(
        "{}, {}, {infos} info",
        text::count(errors, "error"),
        text::count(warnings, "warning")
    );
    if !report.skipped.is_empty() {
        summary = format!(
            "{summary}; {} skipped",
            text::count(report.skipped.len(), "rule")
        );
    }
    if !report.problems.is_empty() {
        summary.push_str("; some input could not be read");
    }
    page.line(&page.paint(BOLD, &summary));
    page
}
