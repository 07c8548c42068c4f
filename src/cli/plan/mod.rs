//! `volumeguard plan`

mod markdown;
mod table;

use serde::Serialize;
use serde_json::json;

use super::args::{ClusterArgs, PlanArgs, PlanFormat};
use super::audit::{Located, webhook_state};
use super::input::Input;
use super::terminal::complain;
use super::{FAILED, FOUND, sarif, terminal};
use crate::api::{Aws, Severity, Skipped, WebhookState};
use crate::aws::Zone;
use crate::k8s::Timestamp;
use crate::plan::{self, Deleted, Plan, Scenario};
use crate::rules::{self, Report};
use crate::snapshot::{Kind, Snapshot};
use crate::sources::files::Loaded;
use crate::text;

pub async fn run(args: &PlanArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let targets: Vec<Target<'_>> = args
        .change
        .delete
        .iter()
        .map(|word| Target::parse(word))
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
    let scenario = scenario(args, &targets, &mut input);
    let is_read = input.check();
    let mut unread = rules::problems(&input.fleet, &input.workloads);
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

/// What `--delete` names.
struct Target<'a> {
    /// One for each table that keeps facts of its kind.
    kinds: Vec<Kind>,
    namespace: Option<&'a str>,
    name: &'a str,
}

impl<'a> Target<'a> {
    fn parse(word: &'a str) -> anyhow::Result<Self> {
        let (kind, namespace, name) = match word.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !name.is_empty() => (kind, None, name),
            [kind, namespace, name] if !name.is_empty() => (kind, Some(namespace), name),
            _ => anyhow::bail!("--delete takes KIND/NAME, not {word:?}"),
        };
        let kinds: Vec<Kind> = Snapshot::kinds()
            .filter(|known| known.is_called(kind) && *known != Kind::Namespace)
            .collect();
        anyhow::ensure!(
            !kinds.is_empty(),
            "--delete {word}: {kind:?} is not a kind that volumeguard reads, such as nodepool, \
             ec2nodeclass, machinedeployment, node or storageclass"
        );
        Ok(Self {
            kinds,
            namespace,
            name,
        })
    }
}

fn scenario(args: &PlanArgs, targets: &[Target<'_>], input: &mut Input) -> Scenario {
    let mut scenario = input
        .files
        .read_change(&args.change.files, &input.namespace);
    for note in input.files.notes.iter().chain(&input.files.replacements) {
        complain("warning", note);
    }
    for Target {
        kinds,
        namespace,
        name,
    } in targets
    {
        let key = |kind: Kind| kind.key(namespace.unwrap_or(&input.namespace), name);
        scenario.deleted.extend(kinds.iter().map(|&kind| Deleted {
            kind,
            key: key(kind),
            must_exist: true,
        }));
    }
    scenario.unjudged.append(&mut input.files.unjudged);
    scenario.without_groups = args.change.without_group.iter().map(Into::into).collect();
    scenario.without_zones = args
        .change
        .without_zone
        .iter()
        .map(|zone| Zone::new(zone))
        .collect();
    if args.aws.aws_cluster.is_some() {
        keep_aws_settings(&mut scenario, input.fleet.policy.node_groups.aws.as_ref());
    }
    scenario
}

/// `--aws-cluster` overrides a policy among the manifests as it does the stored one.
fn keep_aws_settings(scenario: &mut Scenario, aws: Option<&Aws>) {
    for applied in scenario
        .applied
        .iter_mut()
        .filter(|applied| applied.kind == Kind::Policy)
    {
        let mut policy = serde_json::from_slice(&applied.json).unwrap_or_default();
        for aws in [None, aws] {
            json_patch::merge(&mut policy, &json!({"spec": {"nodeGroups": {"aws": aws}}}));
        }
        applied.json = policy.to_string().into_bytes();
    }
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
            self.plan
                .all_introduced()
                .filter(|finding| finding.severity == severity)
                .count()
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
    [
        claim.unwrap_or_default(),
        workload.unwrap_or("-".to_owned()),
        finding.object.name.to_string(),
    ]
    .map(text::printable)
}
