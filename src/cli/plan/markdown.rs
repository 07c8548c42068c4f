//! A plan as a comment on a pull request.

use super::{CLAIM_COLUMNS, LOSS_COLUMNS, Outcome, cannot_fit, claim_rows, loss_row};
use crate::cli::audit::skipped_by_reason;
use crate::plan::StrandedAlike;
use crate::remedy::Remedy;
use crate::rules::Finding;
use crate::text;

/// GitHub takes no comment over 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 50;

pub fn text(outcome: Outcome<'_>) -> String {
    let plan = outcome.plan;
    let mut blocks = vec![
        format!("## volumeguard: {}", outcome.headline()),
        outcome.totals(),
    ];
    blocks.extend(list("Could not be read", outcome.unread.iter().cloned()));
    if !plan.losses.is_empty() {
        blocks.push(format!(
            "### By workload\n\n{}",
            table(LOSS_COLUMNS, plan.losses.iter().map(loss_row))
        ));
        blocks.extend(cannot_fit(&plan.losses).map(|reason| escaped(&reason)));
    }
    blocks.extend(plan.stranded.iter().map(stranded));
    blocks.extend(list("Not known", outcome.unjudged()));
    blocks.extend(plan.introduced.iter().map(introduced));
    let title = |finding: &Finding| format!("{} on {}", finding.rule, finding.object);
    blocks.extend(list("Resolved", plan.resolved.iter().map(title)));
    blocks.extend(list(
        "Skipped",
        skipped_by_reason(&plan.skipped).into_iter(),
    ));
    let mut page = String::new();
    for block in blocks {
        if page.len() + block.len() > MOST_BYTES {
            return page + "The rest is left out. `volumeguard plan` prints all of it.\n";
        }
        page = page + &block + "\n\n";
    }
    page.trim_end().to_owned() + "\n"
}

/// Text from an object must not become a link, an image, a mention or a table cell.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text::printable(text).chars() {
        if "\\`*_[]<>|&~#$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
        if character == '@' {
            escaped.push_str("<!-- -->");
        }
    }
    escaped
}

fn with_rest(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().saturating_sub(MOST_ROWS);
    let shown = text::join(lines.take(MOST_ROWS), "\n");
    if more == 0 {
        shown
    } else {
        format!("{shown}\n\nAnd {more} more.")
    }
}

fn list(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    (items.len() > 0).then(|| {
        format!(
            "### {heading}\n\n{}",
            with_rest(items.map(|item| format!("- {}", escaped(&item))))
        )
    })
}

fn remedy(remedy: &Remedy) -> String {
    let mut passages = Vec::new();
    for (words, command) in remedy.passages() {
        passages.push(escaped(&words));
        // A command is one line that starts with a program's name, so it cannot close the block.
        passages.extend(command.map(|command| format!("```sh\n{command}\n```")));
    }
    format!("**Remedy:** {}", passages.join("\n\n"))
}

fn table<const N: usize>(
    columns: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    let row = |cells: [String; N]| format!("| {} |", cells.map(|cell| escaped(&cell)).join(" | "));
    format!(
        "| {} |\n{}|\n{}",
        columns.join(" | "),
        "|---".repeat(N),
        with_rest(rows.map(row))
    )
}

fn stranded(alike: &StrandedAlike) -> String {
    format!(
        "### {} ({}): {}\n\n{}\n\n{}\n\n{}",
        alike.rule,
        alike.severity.word(),
        escaped(&alike.title()),
        escaped(&alike.cause),
        table(CLAIM_COLUMNS, claim_rows(alike)),
        remedy(&alike.remedy)
    )
}

fn introduced(finding: &Finding) -> String {
    format!(
        "### {} ({}): {}\n\n{}\n\n{}",
        finding.rule,
        finding.severity.word(),
        escaped(&finding.object.to_string()),
        escaped(&finding.message),
        remedy(&finding.remedy)
    )
}
