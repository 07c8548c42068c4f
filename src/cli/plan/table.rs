//! A plan for a terminal.

use comfy_table::{Table, presets};

use super::{CLAIM_COLUMNS, LOSS_COLUMNS, Outcome, cannot_fit, claim_rows, loss_row};
use crate::cli::audit::{place, show_finding, skipped_by_reason, style_of};
use crate::cli::terminal::{BOLD, CYAN, GREEN, Page};
use crate::plan::StrandedAlike;
use crate::remedy::Remedy;

pub fn page(outcome: Outcome<'_>) -> Page {
    let (plan, mut page) = (outcome.plan, Page::new());
    page.line(&page.paint(BOLD, &outcome.headline()));
    page.paragraph(0, &outcome.totals());
    if !plan.losses.is_empty() {
        heading(&mut page, BOLD, "BY WORKLOAD");
        show_table(&mut page, LOSS_COLUMNS, plan.losses.iter().map(loss_row));
        cannot_fit(&plan.losses).for_each(|reason| page.paragraph(2, &reason));
    }
    for alike in &plan.stranded {
        show_stranded(&mut page, alike);
    }
    for finding in &plan.introduced {
        page.line("");
        show_finding(&mut page, finding, place(finding, outcome.files));
    }
    for reason in outcome.unjudged() {
        heading(&mut page, CYAN, "NOT KNOWN");
        page.paragraph(2, &reason);
    }
    if !plan.resolved.is_empty() {
        heading(&mut page, GREEN, "RESOLVED");
        for finding in &plan.resolved {
            page.paragraph(2, &format!("{} on {}", finding.rule, finding.object));
        }
    }
    for skipped in skipped_by_reason(&plan.skipped) {
        heading(&mut page, CYAN, "SKIPPED");
        page.paragraph(2, &skipped);
    }
    page
}

fn heading(page: &mut Page, style: anstyle::Style, words: &str) {
    page.line("");
    page.line(&page.paint(style, words));
}

fn show_table<const N: usize>(
    page: &mut Page,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_row(columns.map(str::to_uppercase));
    table.add_rows(rows);
    for line in table.lines() {
        page.line(&format!("   {}", line.trim_end()));
    }
}

fn show_stranded(page: &mut Page, alike: &StrandedAlike) {
    let severity = page.paint(
        style_of(alike.severity),
        &alike.severity.word().to_uppercase(),
    );
    page.line("");
    page.line(&format!(
        "{severity}  {}  {}",
        page.paint(BOLD, alike.rule),
        alike.title()
    ));
    page.paragraph(2, &alike.cause);
    show_table(page, CLAIM_COLUMNS, claim_rows(alike));
    page.remedy(2, &Remedy::new("Remedy:").then(alike.remedy.clone()));
}
