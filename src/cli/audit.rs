//! `volumeguard audit`

use std::collections::BTreeMap;

use serde::Serialize;

use super::args::{AuditArgs, AuditFormat, ClusterArgs, FailOn};
use super::input::Input;
use super::terminal::{self, Page, Style};
use super::{FAILED, FOUND, sarif};
use crate::api::{Severity, Skipped, Summary, Timestamp, Violation, WebhookReach, text};
use crate::rules::{self, Context, Report};
use crate::sources::files::Loaded;
use crate::sources::operator;

pub async fn run(args: &AuditArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let input = Input::load(&args.input, cluster).await?;
    let now = Timestamp::now();
    let webhook = match input.fleet.snapshot.policy().filter(|_| args.input.files.is_empty()) {
        Some(policy) => {
            if let Some(time) = policy.status.last_heartbeat_time.filter(|_| policy.status.is_stale(now)) {
                terminal::complain(
                    "warning",
                    &format!("the VolumePolicy's status is stale: the operator last confirmed it at {time}"),
                );
            }
            operator::webhook_reach(cluster.config().await?.try_into()?, &policy.status, now).await
        }
        None => WebhookReach::Unknown,
    };
    let mut report =
        rules::evaluate(&Context { webhook, ..Context::new(&input.fleet, &input.workloads, now) });
    if let Some(namespace) = cluster.namespace.as_deref().filter(|_| !args.all_namespaces) {
        report
            .findings
            .retain(|finding| ["", namespace].contains(&finding.violation.object.namespace.as_str()));
    }
    report.problems.extend(input.files.errors.iter().cloned());
    match args.output {
        AuditFormat::Table => table(&report, &input.files).print()?,
        AuditFormat::Json => terminal::print_json(&json(&report, &input.files))?,
        AuditFormat::Sarif => terminal::print_json(&sarif::log(&report, &input.files))?,
    }
    let fails = |violation: &Violation| match args.fail_on {
        FailOn::Error => violation.severity == Severity::Error,
        FailOn::Warning => violation.severity <= Severity::Warning,
        FailOn::Never => false,
    };
    let code = if input.check() { u8::from(report.violations().any(fails)) * FOUND } else { FAILED };
    // The process ends here, and freeing a large snapshot piece by piece takes a while.
    std::mem::forget(input);
    Ok(code)
}

#[derive(Serialize)]
struct Located<'a> {
    #[serde(flatten)]
    violation: &'a Violation,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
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
    let violations = report.findings.iter().map(|finding| {
        let (file, line) = finding.origin.map(|origin| files.place(origin)).unzip();
        Located { violation: &finding.violation, file, line }
    });
    Json {
        violations: violations.collect(),
        summary: report.summary(),
        skipped: &report.skipped,
        unread: &report.problems,
    }
}

pub fn show_violation(page: &mut Page, violation: &Violation, place: Option<String>) {
    let severity = page.paint(violation.severity.into(), &violation.severity.word().to_uppercase());
    let object = text::printable(&violation.object.to_string());
    let fits = violation.severity.word().len() + violation.rule.len() + object.len() + 4 <= page.width;
    page.line(&format!(
        "{severity}  {}{}{object}",
        page.paint(Style::Bold, &violation.rule),
        if fits { "  " } else { "\n  " }
    ));
    if let Some(place) = place {
        page.line(&format!("  at {}", text::printable(&place)));
    }
    page.paragraph(2, &violation.message);
    page.remedy(2, "Remedy:", &violation.remedy);
}

fn table(report: &Report, files: &Loaded) -> Page {
    let mut page = Page::new();
    for finding in &report.findings {
        let place =
            finding.origin.map(|origin| files.place(origin)).map(|(file, line)| format!("{file}:{line}"));
        show_violation(&mut page, &finding.violation, place);
        page.line("");
    }
    let mut skipped: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for entry in &report.skipped {
        skipped.entry(&entry.reason).or_default().push(&entry.rule);
    }
    for (reason, rules) in skipped {
        page.line(&page.paint(Style::Cyan, "SKIPPED"));
        page.paragraph(2, &format!("{}: {reason}", rules.join(", ")));
        page.line("");
    }
    let Summary { errors, warnings, infos } = report.summary();
    let mut summary =
        format!("{}, {}, {infos} info", text::count(errors, "error"), text::count(warnings, "warning"));
    if !report.skipped.is_empty() {
        summary = format!("{summary}; {} skipped", text::count(report.skipped.len(), "rule"));
    }
    if !report.problems.is_empty() {
        summary.push_str("; some input could not be read");
    }
    page.line(&page.paint(Style::Bold, &summary));
    page
}
