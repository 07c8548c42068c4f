//! `volumeguard plan`

mod markdown;
mod table;

use serde::Serialize;

use super::args::{ClusterArgs, PlanArgs, PlanFormat};
use super::audit::{Located, webhook_state};
use super::input::Input;
use super::terminal::{self, complain};
use super::{FAILED, FOUND, sarif};
use crate::api::{Severity, Skipped, WebhookState};
use crate::aws::Zone;
use crate::k8s::Timestamp;
use crate::plan::{self, Deletion, Plan, Scenario};
use crate::rules::{self, Report};
use crate::scheduling::Model;
use crate::snapshot::Doubts;
use crate::sources::files::Loaded;
use crate::text;

pub async fn run(args: &PlanArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let words = args.change.delete.iter();
    let deletions: Vec<Deletion<'_>> = words
        .map(|word| Deletion::parse(word))
        .collect::<Result<_, _>>()?;
    if let Some(flag) = cluster.choosing_flag().filter(|_| !args.state.is_empty()) {
        complain(
            "warning",
            &format!("the cluster is read from --state, so {flag} is ignored"),
        );
    }
    let mut input = Input::read(&args.state, &args.except.exclude, &args.aws, cluster).await?;
    let now = Timestamp::now();
    let webhook = if args.state.is_empty() {
        webhook_state(&input, cluster, now).await?
    } else {
        WebhookState::Unknown
    };
    let scenario = scenario(args, &deletions, &mut input);
    let is_read = input.check();
    let mut unread = Model::new(&input.fleet, &input.workloads).problems();
    let Input {
        fleet,
        workloads,
        files,
        ..
    } = input;
    let plan = plan::plan(scenario, fleet, workloads, webhook, now);
    for fault in &plan.faults {
        complain("error", fault);
    }
    unread.extend(files.errors.iter().chain(&plan.faults).cloned());
    let outcome = Outcome {
        plan: &plan,
        unread: &unread,
        files: &files,
    };
    match args.output {
        PlanFormat::Table => table::page(outcome).print()?,
        PlanFormat::Markdown => terminal::print(&markdown::text(outcome))?,
        PlanFormat::Json => terminal::print_json(&outcome.json())?,
        PlanFormat::Sarif => terminal::print_json(&sarif::log(&outcome.report(), &files))?,
    }
    let fails = plan
        .all_introduced()
        .any(|finding| args.fail_on.is_met_by(finding.severity));
    Ok(match (is_read && plan.faults.is_empty(), fails) {
        (false, _) => FAILED,
        (true, true) => FOUND,
        (true, false) => 0,
    })
}

fn scenario(args: &PlanArgs, deletions: &[Deletion<'_>], input: &mut Input) -> Scenario {
    let mut scenario = input
        .files
        .read_change(&args.change.files, &input.namespace);
    for note in input.files.notes.iter().chain(&input.files.replacements) {
        complain("warning", note);
    }
    scenario.delete(deletions, &input.namespace);
    scenario.unjudged.append(&mut input.files.unjudged);
    scenario.without_groups = args.change.without_group.iter().map(Into::into).collect();
    let zones = args.change.without_zone.iter();
    scenario.without_zones = zones.map(|zone| Zone::new(zone)).collect();
    if args.aws.aws_cluster.is_some() {
        scenario.keep_aws_settings(input.fleet.policy.node_groups.aws.as_ref());
    }
    scenario
}

/// What each output format shows.
#[derive(Clone, Copy)]
pub(super) struct Outcome<'a> {
    plan: &'a Plan,
    unread: &'a [String],
    files: &'a Loaded,
}

#[derive(Serialize)]
struct Json<'a> {
    introduced: Vec<Located<'a>>,
    resolved: Vec<Located<'a>>,
    skipped: &'a [Skipped],
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    unread: &'a [String],
}

impl<'a> Outcome<'a> {
    fn json(self) -> Json<'a> {
        let locate = |finding| Located::new(finding, self.files);
        Json {
            introduced: self.plan.all_introduced().map(locate).collect(),
            resolved: self.plan.resolved.iter().map(locate).collect(),
            skipped: &self.plan.skipped,
            unread: self.unread,
        }
    }

    fn report(self) -> Report {
        Report {
            findings: self.plan.all_introduced().cloned().collect(),
            skipped: self.plan.skipped.clone(),
            problems: self.unread.to_vec(),
        }
    }

    /// It says that no volume is stranded only if that is known.
    fn verdict(self) -> String {
        let count = |is_in_doubt: bool| {
            let findings = self.plan.stranded.iter().flat_map(|alike| &alike.findings);
            findings
                .filter(|finding| finding.is_in_doubt == is_in_doubt)
                .count()
        };
        let is_skipped = self
            .plan
            .skipped
            .iter()
            .any(|skipped| skipped.rule == rules::VOLUME_STRANDED);
        match (count(false), count(true)) {
            (0, 0) if is_skipped || !self.unread.is_empty() => {
                "Whether this change strands a volume is not known.".to_owned()
            }
            (0, 0) => "This change strands no volume.".to_owned(),
            (0, likely) => format!("This change may strand {}.", text::count(likely, "volume")),
            (sure, 0) => format!("This change strands {}.", text::count(sure, "volume")),
            (sure, likely) => format!(
                "This change strands {}, and may strand {likely} more.",
                text::count(sure, "volume")
            ),
        }
    }

    fn totals(self) -> String {
        let count = |severity: Severity| {
            let all = self.plan.all_introduced();
            all.filter(|finding| finding.severity == severity).count()
        };
        let already = match self.plan.stranded_already {
            0 => String::new(),
            count => format!(
                " `volumeguard audit` lists {count} more to move, which are stranded already."
            ),
        };
        let unread = if self.unread.is_empty() {
            ""
        } else {
            " Some input could not be read."
        };
        format!(
            "It brings in {}, {} and {} info, and resolves {}.{already}{unread}",
            text::count(count(Severity::Error), "error"),
            text::count(count(Severity::Warning), "warning"),
            count(Severity::Info),
            text::count(self.plan.resolved.len(), "violation"),
        )
    }
}

/// A stranded volume's claim, workload and own name.
fn columns(finding: &rules::Finding) -> [String; 3] {
    let claim = finding
        .claim
        .as_ref()
        .map(|claim| format!("{}/{}", claim.namespace, claim.name));
    let workload = finding
        .workload
        .as_ref()
        .map(|workload| format!("{}/{}", workload.kind, workload.name));
    let (claim, volume) = (claim.unwrap_or_default(), finding.object.name.to_string());
    [claim, workload.unwrap_or("-".to_owned()), volume].map(text::printable)
}
