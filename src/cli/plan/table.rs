//! A plan for a terminal.

use comfy_table::{Table, presets};

use super::{Outcome, columns};
use crate::cli::audit::{show_findings, skipped_by_reason, style_of};
use crate::cli::terminal::{BOLD, CYAN, GREEN, Page};
use crate::plan::StrandedAlike;
use crate::remedy::Remedy;
use crate::rules::VOLUME_STRANDED;

pub fn page(outcome: Outcome<'_>) -> Page {
    let (plan, mut page) = (outcome.plan, Page::new());
    for alike in &plan.stranded {
        show_stranded(&mut page, alike);
    }
    show_findings(&mut page, &plan.introduced, outcome.files);
    if !plan.resolved.is_empty() {
        page.line(&page.paint(GREEN, "RESOLVED"));
        for finding in &plan.resolved {
            page.paragraph(2, &format!("{} on {}", finding.rule, finding.object));
        }
        page.line("");
    }
    for skipped in skipped_by_reason(&plan.skipped) {
        page.line(&page.paint(CYAN, "NOT KNOWN"));
        page.paragraph(2, &skipped);
        page.line("");
    }
    page.line(&page.paint(BOLD, &outcome.verdict()));
    page.paragraph(0, &outcome.totals());
    page
}

fn show_stranded(page: &mut Page, alike: &StrandedAlike) {
    let severity = page.paint(
        style_of(alike.severity),
        &alike.severity.word().to_uppercase(),
    );
    page.line(&format!(
        "{severity}  {}  {}",
        page.paint(BOLD, VOLUME_STRANDED),
        alike.title()
    ));
    page.paragraph(2, &alike.cause);
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_row(["CLAIM", "WORKLOAD", "VOLUME"]);
    table.add_rows(alike.findings.iter().map(columns));
    for line in table.lines() {
        page.line(&format!("   {}", line.trim_end()));
    }
    page.remedy(2, &Remedy::new("Remedy:").then(alike.remedy.clone()));
    page.line("");
}
