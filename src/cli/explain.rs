//! `volumeguard explain`

use super::FAILED;
use super::args::{CLAIM_NAMES, ClusterArgs, ExplainArgs, TextOrJson, object_name};
use super::audit::show_finding;
use super::input::Input;
use super::terminal::{self, GREEN, Page, RED};
use crate::answer::Answer;
use crate::explain::{Alike, Conclusion, Explanation, Subject, explain};
use crate::k8s::Timestamp;
use crate::snapshot::{Object, Table};
use crate::text;

const POD: [&str; 3] = ["pod", "pods", "po"];
const STATEFUL_SET: [&str; 5] = [
    "statefulset",
    "statefulsets",
    "sts",
    "statefulset.apps",
    "statefulsets.apps",
];

pub async fn run(args: &ExplainArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let words = &args.object;
    let name = object_name(words, &[&POD[..], &CLAIM_NAMES, &STATEFUL_SET].concat());
    let (expected, given) = ("pod/NAME, pvc/NAME or statefulset/NAME", words.join(" "));
    let name = name.map_err(|_| anyhow::anyhow!("expected {expected}, not {given:?}"))?;
    let has_kind = words[0] != name || words.len() > 1;
    let kind = words[0].split('/').next().filter(|_| has_kind);
    let kind = kind.unwrap_or(POD[0]).to_ascii_lowercase();
    let input = Input::load(&args.input, cluster).await?;
    let workloads = &input.workloads;
    let subject = if CLAIM_NAMES.contains(&kind.as_str()) {
        Subject::Claim(find(&input, &workloads.claims, "claim", name, "")?)
    } else if STATEFUL_SET.contains(&kind.as_str()) {
        let (sets, or_else) = (&workloads.stateful_sets, ", or has no volume");
        Subject::StatefulSet(find(&input, sets, "StatefulSet", name, or_else)?)
    } else {
        let or_else = ", or has finished";
        Subject::Pod(find(&input, &workloads.pods, "pod", name, or_else)?)
    };
    let explanation = explain(&input.fleet, workloads, subject, Timestamp::now());
    match args.output {
        TextOrJson::Json => terminal::print_json(&explanation)?,
        TextOrJson::Text => show(&explanation).print()?,
    }
    Ok(if input.check() { 0 } else { FAILED })
}

fn find<'a, T>(
    input: &Input,
    table: &'a Table<T>,
    noun: &str,
    name: &str,
    or_else: &str,
) -> anyhow::Result<&'a Object<T>> {
    table.get(&input.namespace, name).ok_or_else(|| {
        input.check();
        let elsewhere = table
            .iter()
            .filter(|object| object.name() == name)
            .map(Object::namespace)
            .min();
        let hint = elsewhere
            .map(|namespace| format!("; try -n {namespace}"))
            .unwrap_or_default();
        anyhow::anyhow!(
            "{noun} {name} is not in namespace {}{or_else}{hint}",
            input.namespace
        )
    })
}

fn word(verdict: Answer) -> &'static str {
    match verdict {
        Answer::Yes => "Yes",
        Answer::No => "No",
        Answer::Unknown => "Unknown",
    }
}

/// The verdict, the cause and the fix, and then the detail.
pub fn show(explanation: &Explanation) -> Page {
    let mut page = Page::new();
    let node = explanation.node.as_ref();
    let state = node.map_or("has no node".to_owned(), |node| {
        format!("is on node {node}")
    });
    let object = &explanation.object;
    page.heading(&match &explanation.pod {
        Some(pod) if pod == object => format!("{pod} {state}"),
        Some(pod) => format!("{object}: {pod} {state}"),
        None => format!("{object} has no pod"),
    });
    page.heading(match (&explanation.pod, &explanation.comes_back) {
        (None, _) => "Could a pod start?",
        (Some(_), Some(_)) => "Could it come back if its node went?",
        (Some(_), None) => "Will waiting help?",
    });
    let Conclusion { verdict, reason } = explanation.answer();
    page.paragraph(2, &format!("{}. {reason}", word(verdict)));
    show_fixes(&mut page, explanation, &reason);
    if explanation.replicas.len() > 1 {
        page.heading("Replicas");
        for replica in &explanation.replicas {
            page.paragraph(
                2,
                &format!("{}: {}", replica.name, word(replica.answer.verdict)),
            );
        }
    }
    show_detail(&mut page, explanation);
    page
}

/// A violation whose message is the cause above is not said again.
fn show_fixes(page: &mut Page, explanation: &Explanation, cause: &str) {
    let (said, others): (Vec<_>, Vec<_>) = explanation
        .violations
        .iter()
        .partition(|violation| violation.message.ends_with(cause));
    if let Some(violation) = said.first() {
        page.heading(&format!("Fix ({})", violation.rule));
        page.remedy(2, &violation.remedy);
    } else if let Some(advice) = &explanation.advice {
        page.heading("Fix");
        page.remedy(2, advice);
    }
    for (index, violation) in others.into_iter().enumerate() {
        match index {
            0 if said.is_empty() && explanation.advice.is_none() => page.heading("Fix"),
            0 => page.heading("Also"),
            _ => page.line(""),
        }
        show_finding(page, violation, None);
    }
}

fn show_detail(page: &mut Page, explanation: &Explanation) {
    page.heading("Volumes");
    for volume in &explanation.volumes {
        page.paragraph(2, &volume.description);
    }
    if explanation.volumes.is_empty() {
        page.paragraph(2, "It has no claim and no inline EBS volume.");
    }
    if explanation.node.is_none() {
        show_hosts(page, "Nodes", &explanation.nodes);
        show_hosts(page, "Node groups", &explanation.node_groups);
    }
    if let Some(message) = &explanation.scheduler_message {
        page.heading("The scheduler says");
        page.paragraph(2, message);
    }
}

fn show_hosts(page: &mut Page, heading: &str, hosts: &[Alike]) {
    page.heading(heading);
    if hosts.is_empty() {
        page.paragraph(2, "None is known.");
    }
    for alike in hosts {
        let (style, verb) = match (alike.fits, alike.names.len()) {
            (true, 1) => (GREEN, "fits"),
            (true, _) => (GREEN, "fit"),
            (false, 1) => (RED, "does not fit"),
            (false, _) => (RED, "do not fit"),
        };
        page.line(&format!(
            "  {}",
            page.paint(style, &format!("{} {verb}", alike.names.len()))
        ));
        page.paragraph(4, &text::list(&alike.names));
        for reason in &alike.reasons {
            page.paragraph(6, &format!("- {reason}"));
        }
    }
}
