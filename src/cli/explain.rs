//! `volumeguard explain`

use super::FAILED;
use super::args::{ClusterArgs, ExplainArgs, TextOrJson, object_name};
use super::audit::show_finding;
use super::input::Input;
use super::terminal::{self, GREEN, Page, RED};
use crate::api::{Timestamp, text};
use crate::explain::{Alike, Explanation, Verdict, explain};

pub async fn run(args: &ExplainArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let name = object_name(&args.pod, &["pod", "pods", "po"])?;
    let input = Input::load(&args.input, cluster).await?;
    let pods = &input.workloads.pods;
    let Some(pod) = pods.get(&input.namespace, name) else {
        input.check();
        let mut elsewhere: Vec<_> = pods
            .iter()
            .filter(|pod| pod.name() == name)
            .map(|pod| pod.namespace().as_str())
            .collect();
        elsewhere.sort_unstable();
        let hint = elsewhere
            .first()
            .map(|namespace| format!("; try -n {namespace}"))
            .unwrap_or_default();
        anyhow::bail!(
            "pod {name} is not in namespace {}, or has finished{hint}",
            input.namespace
        );
    };
    let explanation = explain(&input.fleet, &input.workloads, pod, Timestamp::now());
    match args.output {
        TextOrJson::Json => terminal::print_json(&explanation)?,
        TextOrJson::Text => show(&explanation).print()?,
    }
    Ok(if input.check() { 0 } else { FAILED })
}

pub fn show(explanation: &Explanation) -> Page {
    let mut page = Page::new();
    let state = explanation
        .node
        .as_ref()
        .map_or("has no node".to_owned(), |node| {
            format!("is on node {node}")
        });
    page.heading(&format!("{} {state}", explanation.pod));

    page.heading("Volumes");
    for volume in &explanation.volumes {
        page.paragraph(2, &volume.description);
    }
    if explanation.volumes.is_empty() {
        page.paragraph(2, "It has no claim and no inline EBS volume.");
    }
    if explanation.node.is_none() {
        show_hosts(&mut page, "Nodes", &explanation.nodes);
        show_hosts(&mut page, "Node groups", &explanation.node_groups);
    }
    if let Some(message) = &explanation.scheduler_message {
        page.heading("The scheduler says");
        page.paragraph(2, message);
    }

    page.heading("Will waiting help?");
    let word = match explanation.waiting.helps {
        Verdict::Yes => "Yes",
        Verdict::No => "No",
        Verdict::Unknown => "Unknown",
    };
    page.paragraph(2, &format!("{word}. {}", explanation.waiting.reason));
    if !explanation.violations.is_empty() {
        page.heading("Fix");
    }
    for (index, violation) in explanation.violations.iter().enumerate() {
        if index > 0 {
            page.line("");
        }
        show_finding(&mut page, violation, None);
    }
    if let Some(advice) = &explanation.advice {
        page.heading("Fix");
        page.remedy(2, advice);
    }
    page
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
