//! `volumeguard rescue`

use anyhow::{Context, anyhow, ensure};

use super::FOUND;
use super::args::{CLAIM_NAMES, ClusterArgs, RescueArgs, object_name};
use super::dialogue::{confirm, for_same_cluster, tell};
use super::input::Input;
use super::terminal::{complain, print};
use crate::api::{ShellCommand, Zone};
use crate::rescue::{Journal, Proposal, Rescue, Site, Step, Undo};
use crate::snapshot::Half;

mod pages;

struct Run<'a> {
    args: &'a RescueArgs,
    cluster: &'a ClusterArgs,
    site: Site,
}

pub async fn run(args: &RescueArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let name = object_name(&args.claim, &CLAIM_NAMES)?;
    let site = Site::open(
        cluster.connect().await?,
        name,
        args.backup_dir.as_deref(),
        tell,
    )
    .await?;
    let run = Run {
        args,
        cluster,
        site,
    };
    let (claim, path) = (run.site.claim(), run.site.journal_path().display());
    match run.site.journal.clone() {
        None if args.undo => Err(anyhow!(
            "there is no rescue of claim {claim} to undo, since its journal {path} does not exist"
        )),
        Some(journal) if args.undo && journal.step == Step::Undone => print(&format!(
            "The rescue of claim {claim} is already undone. Nothing to do.\n"
        ))
        .map(|()| 0),
        Some(journal) if args.undo => run.undo(journal).await,
        // An undo that has not yet taken the new disk away is called off.
        Some(mut journal) if journal.step == Step::Undo => {
            ensure!(
                args.zone.is_none(),
                "the undo of a rescue of claim {claim} is unfinished; finish it with --undo"
            );
            if !run.site.is_on_new_disk(&journal).await? {
                return run.undo(journal).await;
            }
            journal.step = Step::Finish;
            run.resume(journal).await
        }
        Some(journal) if journal.step < Step::Done => run.resume(journal).await,
        _ => Box::pin(run.start()).await,
    }
}

impl Run<'_> {
    fn command_for(&self, claim: &str) -> ShellCommand {
        let command = ShellCommand::rescue(&self.site.claim().namespace, claim);
        for_same_cluster(command, self.cluster, self.args.backup_dir.as_deref())
    }

    fn command(&self) -> ShellCommand {
        self.command_for(&self.site.claim().name)
    }

    /// The exit code, unless the work is to go ahead.
    fn hesitate(&self, warnings: &[String]) -> anyhow::Result<Option<u8>> {
        for warning in warnings {
            complain("warning", warning);
        }
        if self.args.dry_run {
            print("\nThis was a dry run, so nothing was changed.\n")?;
            return Ok(Some(0));
        }
        if self.args.yes {
            print("\n")?;
        } else if !confirm()? {
            complain(
                "note",
                "nothing was changed; pass --yes to go ahead without being asked",
            );
            return Ok(Some(FOUND));
        }
        Ok(None)
    }

    async fn start(&self) -> anyhow::Result<u8> {
        let Input {
            fleet, workloads, ..
        } = Input::read(&[], &[], &self.args.aws, self.cluster).await?;
        for problem in fleet.problems().into_iter().chain(workloads.problems()) {
            complain("warning", &problem);
        }
        let asked = self.args.zone.as_deref().map(Zone::new);
        let proposal = Box::pin(self.site.propose(&fleet, &workloads, asked.as_ref())).await;
        drop((fleet, workloads));
        let plan = match proposal.context("nothing was changed")? {
            Proposal::Move(plan) => plan,
            Proposal::Stay(choices) => return pages::stay(self, &choices).print().map(|()| 0),
            Proposal::IsThere(zone) => {
                let claim = self.site.claim();
                return print(&format!(
                    "The disk of claim {claim} is already in {zone}. Nothing to do.\n"
                ))
                .map(|()| 0);
            }
        };
        pages::plan(self, &plan).print()?;
        if let Some(code) = self.hesitate(&plan.warnings)? {
            return Ok(code);
        }
        self.carry_out(plan.journal).await
    }

    async fn resume(&self, journal: Journal) -> anyhow::Result<u8> {
        let to = &journal.route.to;
        ensure!(
            self.args
                .zone
                .as_deref()
                .is_none_or(|zone| zone == to.as_ref()),
            "a rescue of claim {} to {to} is unfinished. Finish it without --zone, or take it \
             back with --undo",
            self.site.claim()
        );
        pages::resumption(self, &journal).print()?;
        match self.hesitate(&[])? {
            Some(code) => Ok(code),
            None => self.carry_out(journal).await,
        }
    }

    async fn carry_out(&self, journal: Journal) -> anyhow::Result<u8> {
        let mut rescue = Rescue::new(&self.site, journal);
        let _lock = rescue.begin().context("nothing was changed")?;
        Box::pin(rescue.carry_out()).await.map_err(|error| {
            anyhow!(
                "{error:#}. No disk was deleted. Run this to go on, or add --undo to go back: {}",
                self.command()
            )
        })?;
        pages::done(self, &rescue.journal).print().map(|()| 0)
    }

    async fn undo(&self, journal: Journal) -> anyhow::Result<u8> {
        let mut undo = Undo::plan(&self.site, journal)
            .await
            .context("nothing was changed")?;
        pages::undo(self, &undo).print()?;
        if let Some(code) = self.hesitate(&undo.warnings)? {
            return Ok(code);
        }
        undo.carry_out().await.map_err(|error| {
            anyhow!(
                "{error:#}. No disk was deleted. To go on, run: {}",
                self.command().words("--undo")
            )
        })?;
        pages::undone(self, &undo).print().map(|()| 0)
    }
}
