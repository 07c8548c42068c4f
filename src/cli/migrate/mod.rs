//! `volumeguard migrate storageclass`
//!
//! A class's provisioner is immutable, so the class is deleted and created again. Volumes and claims refer to it
//! only by name. Each step can be repeated, and the backup tells a later run that one was left out.

mod backup;
mod interrupt;
mod plan;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::FOUND;
use super::args::{ClusterArgs, MigrateArgs, object_name};
use super::terminal::{Page, complain, print};
use crate::api::names;
use crate::api::text::quote;
use crate::capacity::Fleet;
use crate::snapshot::Kind;
use crate::sources::cluster::{CallError, call};
use backup::Backup;
use interrupt::Interrupts;
use plan::{Plan, manifest};

struct Migration<'a> {
    api: Api<DynamicObject>,
    name: &'a str,
    backup: Backup,
}

pub async fn run(args: &MigrateArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let name =
        object_name(&args.class, &["storageclass", "storageclasses", "sc", "storageclass.storage.k8s.io"])?;
    let config = cluster.config().await?;
    let server = config.cluster_url.to_string();
    let backup = Backup::new(
        args.backup_dir.as_deref(),
        server.trim_start_matches("https://").trim_end_matches('/'),
        name,
    );
    let api = Api::all_with(Client::try_from(config)?, &ApiResource::erase::<StorageClass>(&()));
    let migration = Migration { api, name, backup };

    let fleet = Fleet::new(cluster.read([Kind::Class, Kind::CsiNode].into_iter()).await?.0.capacity);
    if let Some(problem) = crate::snapshot::AnyTable::problem(&fleet.snapshot.csi_nodes, Kind::CsiNode) {
        complain("warning", &format!("{problem}; taking {} for the driver's zone key", names::ZONE));
    }
    let (stored, pending) = (migration.stored().await?, migration.backup.pending()?);
    let is_rewritten = |class: &Value| class["provisioner"] == names::DRIVER;
    let (original, is_deleted) = match (stored, pending) {
        (None, None) => bail!("the cluster at {server} has no class {name}"),
        (Some(stored), None) if is_rewritten(&stored) => {
            return print(&format!("Class {name} already uses {}. Nothing to do.\n", names::DRIVER))
                .map(|()| 0);
        }
        (Some(stored), Some(original)) if is_rewritten(&stored) => {
            if args.dry_run {
                let note =
                    "an earlier run was stopped before it gave the class's fields back to their managers";
                return print(&format!("Class {name} already uses {}, but {note}.\n", names::DRIVER))
                    .map(|()| 0);
            }
            return migration.finish(&Plan::new(original, &fleet)?).await;
        }
        (None, Some(original)) => (original, true),
        // An earlier run put the original back, and was stopped before it took its opt-out label off.
        (Some(stored), Some(original))
            if !args.dry_run
                && is_opted_out(&stored)
                && !is_opted_out(&original)
                && uid(&stored) != uid(&original) =>
        {
            (migration.unmark(&Plan::new(original, &fleet)?).await?, false)
        }
        (Some(stored), _) => (stored, false),
    };
    let plan = Plan::new(original, &fleet)?;
    ensure!(
        is_deleted || !plan.is_held,
        "class {name} has finalizers or is being deleted, so it cannot be replaced at once"
    );
    migration.show(&plan, &server, is_deleted)?;
    if args.dry_run {
        return migration.rehearse(&plan, is_deleted).await;
    }
    if !args.yes && !confirm()? {
        complain("note", "nothing was changed; pass --yes to migrate without being asked");
        return Ok(FOUND);
    }
    let mut interrupts = Interrupts::catch()?;
    if !is_deleted {
        let prepared = tokio::select! {
            prepared = migration.prepare(&plan) => prepared,
            () = interrupts.next() => Err(anyhow::anyhow!("interrupted, so nothing was changed")),
        };
        if prepared.is_err() {
            // The class stands, so no later run may take the backup for unfinished work.
            _ = migration.backup.close();
        }
        prepared?;
    }
    let swap = async {
        if !is_deleted {
            migration.delete(&plan).await?;
        }
        migration.replace(&plan).await
    };
    interrupts.hold_off(swap, &migration.how_to_finish()).await
}

fn is_opted_out(class: &Value) -> bool {
    class["metadata"]["labels"][names::IGNORE] == "true"
}

fn uid(class: &Value) -> Option<String> {
    class["metadata"]["uid"].as_str().map(str::to_owned)
}

/// Deletes the class only as it was read.
fn delete_params(plan: &Plan) -> DeleteParams {
    let resource_version = plan.original["metadata"]["resourceVersion"].as_str().map(str::to_owned);
    DeleteParams::default().preconditions(Preconditions { uid: uid(&plan.original), resource_version })
}

fn confirm() -> anyhow::Result<bool> {
    print("\nGo ahead? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !std::io::stdin().is_terminal() {
        print("\n")?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Once the class is deleted, nothing may stop the command, not even a full disk under its output.
fn say(progress: &str) {
    _ = print(&format!("{progress}\n"));
}

impl Migration<'_> {
    async fn stored(&self) -> anyhow::Result<Option<Value>> {
        let found = call(self.api.get_opt(self.name))
            .await
            .with_context(|| format!("cannot read class {}", self.name))?;
        Ok(found.map(|class| json!(class)))
    }

    async fn create(&self, class: &Value, dry_run: bool) -> Result<(), CallError> {
        let class = serde_json::from_value(class.clone()).map_err(kube::Error::SerdeError)?;
        let params = PostParams { dry_run, field_manager: Some(names::MIGRATE_MANAGER.to_owned()) };
        call(self.api.create(&params, &class)).await.map(drop)
    }

    async fn patch(&self, patch: Value) -> Result<Value, CallError> {
        call(self.api.patch(self.name, &PatchParams::apply(names::MANAGER), &Patch::Merge(patch)))
            .await
            .map(|class| json!(class))
    }

    fn show(&self, plan: &Plan, server: &str, is_deleted: bool) -> anyhow::Result<()> {
        let readable = |class: &Value| {
            let mut class = manifest(class);
            if let Some(annotations) = class["metadata"].get_mut("annotations").and_then(Value::as_object_mut)
            {
                annotations.shift_remove(names::LAST_APPLIED);
            }
            class.sort_all_objects();
            serde_saphyr::to_string(&class)
        };
        let mut page = Page::new();
        page.heading(&format!("Class {} at {server}", self.name));
        page.diff(self.name, &readable(&plan.original)?, &readable(&plan.replacement)?);
        page.heading("Plan");
        let path = self.backup.path();
        if is_deleted {
            page.paragraph(
                2,
                &format!(
                    "An earlier run deleted the class and was stopped. Create it from {}",
                    path.display()
                ),
            );
        } else {
            page.paragraph(2, &format!("1. Save the original to {}", path.display()));
            page.paragraph(2, "2. Check the replacement with a dry run.");
            page.paragraph(2, "3. Delete the class and create the replacement, or else the original.");
        }
        page.paragraph(2, "No volume or claim is touched.");
        page.print()?;
        for warning in &plan.warnings {
            complain("warning", warning);
        }
        Ok(())
    }

    fn how_to_finish(&self) -> String {
        format!(
            "The original is saved in {}. To finish, run: volumeguard migrate storageclass {}",
            self.backup.path().display(),
            quote(self.name)
        )
    }

    /// `--dry-run`
    async fn rehearse(&self, plan: &Plan, is_deleted: bool) -> anyhow::Result<u8> {
        self.check_replacement(plan).await?;
        if !is_deleted {
            let params = delete_params(plan).dry_run();
            call(self.api.delete(self.name, &params)).await.context("the deletion failed its dry run")?;
        }
        print("This was a dry run, so nothing was changed.\n").map(|()| 0)
    }

    async fn prepare(&self, plan: &Plan) -> anyhow::Result<()> {
        self.backup.save(&plan.original)?;
        say("Saved the original.");
        self.check_replacement(plan).await
    }

    async fn check_replacement(&self, plan: &Plan) -> anyhow::Result<()> {
        // Rights, admission and validation all come before the name is found to be taken. A webhook may refuse with
        // any code and reason, 409 and AlreadyExists too, but the API server puts the webhook's name in that message.
        let taken = format!("storageclasses.storage.k8s.io {:?} already exists", self.name);
        match self.create(&plan.replacement, true).await {
            Ok(()) => {}
            Err(CallError::Refused { code: 409, message }) if message == taken => {}
            Err(error) => bail!("the replacement failed its dry run, so nothing was changed: {error}"),
        }
        say("The replacement passed its dry run.");
        Ok(())
    }

    async fn delete(&self, plan: &Plan) -> anyhow::Result<()> {
        match call(self.api.delete(self.name, &delete_params(plan))).await {
            Ok(_) => {}
            Err(error @ CallError::Refused { code: 400..500, .. }) => {
                self.backup.close()?;
                let hint =
                    if error.is(409) { ". If the class changed meanwhile, run this again" } else { "" };
                bail!("cannot delete the class, so nothing was changed: {error}{hint}");
            }
            // The answer was lost, perhaps after the deletion. The next step finds out.
            Err(error) => complain("warning", &format!("the deletion was not confirmed: {error}")),
        }
        Ok(())
    }

    /// Creates a class until the API server has one of its name, or refuses. Returns what is stored.
    async fn create_firmly(&self, class: &Value) -> anyhow::Result<Value> {
        let mut tries = 0..4;
        loop {
            let created = self.create(class, false).await;
            match (self.stored().await, created) {
                (Ok(Some(stored)), _) => return Ok(stored),
                (_, Err(error @ CallError::Refused { code: 400..=408 | 422, .. })) => {
                    return Err(error.into());
                }
                _ if tries.next().is_some() => tokio::time::sleep(Duration::from_millis(500)).await,
                (Err(error), _) => return Err(error),
                (Ok(None), created) => {
                    return Err(created
                        .err()
                        .map_or_else(|| anyhow::anyhow!("it was deleted again"), Into::into));
                }
            }
        }
    }

    async fn replace(&self, plan: &Plan) -> anyhow::Result<u8> {
        let refusal = match self.create_firmly(&plan.replacement).await {
            Ok(stored) if stored["provisioner"] == names::DRIVER => return self.finish(plan).await,
            Ok(_) => bail!(
                "class {} is still in-tree: it was not deleted, or its owner put it back. Run this again",
                self.name
            ),
            Err(refusal) => refusal,
        };
        // The webhook would rewrite the original as it is created. The label keeps it off.
        let mut original = manifest(&plan.original);
        original["metadata"]["labels"][names::IGNORE] = "true".into();
        let restore = async {
            self.create_firmly(&original).await?;
            self.unmark(plan).await
        };
        if let Err(error) = restore.await {
            bail!(
                "cannot create the replacement ({refusal:#}), nor restore the original ({error:#}). {}",
                self.how_to_finish()
            );
        }
        self.backup.close()?;
        bail!("cannot create the replacement, so the original was restored: {refusal:#}")
    }

    /// Makes a restored class what the original was.
    async fn unmark(&self, plan: &Plan) -> anyhow::Result<Value> {
        let mut patch = plan.handover();
        patch["metadata"]["labels"] =
            json!({names::IGNORE: plan.original["metadata"]["labels"][names::IGNORE]});
        self.patch(patch)
            .await
            .with_context(|| format!("cannot take the label {} off the restored class", names::IGNORE))
    }

    async fn finish(&self, plan: &Plan) -> anyhow::Result<u8> {
        say(&format!("Class {} now uses {}.", self.name, names::DRIVER));
        self.patch(plan.handover())
            .await
            .context("cannot give the class's fields back to their managers; run this again")?;
        say(&format!("The original is in {}", self.backup.close()?.display()));
        Ok(0)
    }
}
