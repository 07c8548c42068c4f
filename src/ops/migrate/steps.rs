//! The calls to the API server, in order.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::backup::Backup;
use super::plan::MigrationPlan;
use crate::api::names;
use crate::aws::Driver;
use crate::groups::Fleet;
use crate::ops::{Interrupts, Notice, as_read, manifest};
use crate::remedy::ShellCommand;
use crate::sources::cluster::{CallError, call};
use crate::sources::connect::Connection;

pub struct Migration<'a> {
    api: Api<DynamicObject>,
    pub name: &'a str,
    pub server: String,
    backup: Backup,
    /// The command that was run, which finishes the migration if it is run again.
    command: ShellCommand,
    tell: fn(Notice, &str),
}

pub enum Situation {
    /// The class has this CSI driver, and no migration of it is unfinished.
    Done(&'static Driver),
    /// An earlier run stored the replacement, and was stopped before its last step.
    Replaced(MigrationPlan),
    ToReplace(MigrationPlan),
}

/// Whether an earlier run put the original back, and was stopped before it took its opt-out label
/// off.
fn is_half_restored(stored: &Value, original: &Value) -> bool {
    is_opted_out(stored) && !is_opted_out(original) && uid(stored) != uid(original)
}

fn is_opted_out(class: &Value) -> bool {
    class["metadata"]["labels"][names::IGNORE] == "true"
}

fn uid(class: &Value) -> Option<String> {
    class["metadata"]["uid"].as_str().map(str::to_owned)
}

impl<'a> Migration<'a> {
    pub fn new(
        connection: &Connection,
        name: &'a str,
        backup_dir: Option<&Path>,
        command: ShellCommand,
        tell: fn(Notice, &str),
    ) -> Self {
        let server = connection.server.clone();
        let backup = Backup::new(
            backup_dir,
            server.trim_start_matches("https://").trim_end_matches('/'),
            name,
        );
        let api = Api::all_with(
            connection.client.clone(),
            &ApiResource::erase::<StorageClass>(&()),
        );
        Self {
            api,
            name,
            server,
            backup,
            command,
            tell,
        }
    }

    pub fn backup_path(&self) -> PathBuf {
        self.backup.path()
    }

    /// Finds out how far the migration has come, from the cluster and from any earlier run's
    /// backup.
    pub async fn situation(&self, fleet: &Fleet, is_dry_run: bool) -> anyhow::Result<Situation> {
        let (stored, pending) = (self.stored().await?, self.backup.pending()?);
        let driver = stored
            .as_ref()
            .and_then(|class| Driver::named(class["provisioner"].as_str()?));
        let plan = match (stored, pending, driver) {
            (None, None, _) => bail!("the cluster at {} has no class {}", self.server, self.name),
            (_, None, Some(driver)) => return Ok(Situation::Done(driver)),
            (_, Some(original), Some(_)) => {
                return Ok(Situation::Replaced(MigrationPlan::new(original, fleet)?));
            }
            (None, Some(original), _) => MigrationPlan {
                is_deleted: true,
                ..MigrationPlan::new(original, fleet)?
            },
            (Some(stored), Some(original), _)
                if !is_dry_run && is_half_restored(&stored, &original) =>
            {
                let restored = self.unmark(&MigrationPlan::new(original, fleet)?).await?;
                MigrationPlan::new(restored, fleet)?
            }
            (Some(stored), ..) => MigrationPlan::new(stored, fleet)?,
        };
        ensure!(
            plan.is_deleted || !plan.is_held,
            "class {} has finalizers or is being deleted, so it cannot be replaced at once",
            self.name
        );
        Ok(Situation::ToReplace(plan))
    }

    pub async fn carry_out(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        let mut interrupts = Interrupts::catch()?;
        if !plan.is_deleted {
            let prepared = tokio::select! {
                prepared = self.prepare(plan) => prepared,
                () = interrupts.next() => Err(anyhow!("interrupted, so nothing was changed")),
            };
            if prepared.is_err() {
                // The class stands, so no later run may take the backup for unfinished work.
                _ = self.backup.close();
            }
            prepared?;
        }
        let swap = async {
            if !plan.is_deleted {
                self.delete(plan).await?;
            }
            self.replace(plan).await
        };
        let two_interrupts = async {
            interrupts.next().await;
            let note =
                "finishing first, since the class may be deleted just now; interrupt again to stop";
            (self.tell)(Notice::Note, &format!("{note}. {}", self.how_to_finish()));
            interrupts.next().await;
        };
        tokio::select! {
            outcome = swap => outcome,
            () = two_interrupts => {
                let next = self.how_to_finish();
                bail!("interrupted, so the cluster may be without the class. {next}")
            }
        }
    }

    fn say(&self, progress: &str) {
        (self.tell)(Notice::Progress, progress);
    }

    async fn stored(&self) -> anyhow::Result<Option<Value>> {
        let found = call(self.api.get_opt(self.name))
            .await
            .with_context(|| format!("cannot read class {}", self.name))?;
        Ok(found.map(|class| json!(class)))
    }

    async fn create(&self, class: &Value, dry_run: bool) -> Result<(), CallError> {
        let class = serde_json::from_value(class.clone()).map_err(kube::Error::SerdeError)?;
        let params = PostParams {
            dry_run,
            field_manager: Some(names::MIGRATE_MANAGER.to_owned()),
        };
        call(self.api.create(&params, &class)).await.map(drop)
    }

    async fn patch(&self, patch: Value) -> Result<Value, CallError> {
        call(self.api.patch(
            self.name,
            &PatchParams::apply(names::MANAGER),
            &Patch::Merge(patch),
        ))
        .await
        .map(|class| json!(class))
    }

    fn how_to_finish(&self) -> String {
        format!(
            "The original is saved in {}. To finish, run: {}",
            self.backup.path().display(),
            self.command
        )
    }

    /// Has the API server check each write, and makes none.
    pub async fn rehearse(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        self.check_replacement(plan).await?;
        if !plan.is_deleted {
            let params = as_read(&plan.original).dry_run();
            call(self.api.delete(self.name, &params))
                .await
                .context("the deletion failed its dry run")?;
        }
        Ok(())
    }

    async fn prepare(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        self.backup.save(&plan.original)?;
        self.say("Saved the original.");
        self.check_replacement(plan).await
    }

    async fn check_replacement(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        match self.create(&plan.replacement, true).await {
            Ok(()) => {}
            Err(error) if error.is_name_taken("storageclasses.storage.k8s.io", self.name) => {}
            Err(error) => {
                bail!("the replacement failed its dry run, so nothing was changed: {error}")
            }
        }
        self.say("The replacement passed its dry run.");
        Ok(())
    }

    async fn delete(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        match call(self.api.delete(self.name, &as_read(&plan.original))).await {
            Ok(_) => {}
            Err(error @ CallError::Refused { code: 400..500, .. }) => {
                self.backup.close()?;
                let hint = if error.is(409) {
                    ". If the class changed meanwhile, run this again"
                } else {
                    ""
                };
                bail!("cannot delete the class, so nothing was changed: {error}{hint}");
            }
            // The answer was lost, perhaps after the deletion. The next step finds out.
            Err(error) => (self.tell)(
                Notice::Warning,
                &format!("the deletion was not confirmed: {error}"),
            ),
        }
        Ok(())
    }

    /// Creates a class until the API server has one of its name, or refuses. Returns what is
    /// stored.
    async fn create_firmly(&self, class: &Value) -> anyhow::Result<Value> {
        let mut tries = 0..4;
        loop {
            let created = self.create(class, false).await;
            match (self.stored().await, created) {
                (Ok(Some(stored)), _) => return Ok(stored),
                (
                    _,
                    Err(
                        error @ CallError::Refused {
                            code: 400..=408 | 422,
                            ..
                        },
                    ),
                ) => {
                    return Err(error.into());
                }
                _ if tries.next().is_some() => tokio::time::sleep(Duration::from_millis(500)).await,
                (Err(error), _) => return Err(error),
                (Ok(None), created) => {
                    return Err(created
                        .err()
                        .map_or_else(|| anyhow!("it was deleted again"), Into::into));
                }
            }
        }
    }

    async fn replace(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        let refusal = match self.create_firmly(&plan.replacement).await {
            Ok(stored) if stored["provisioner"] == plan.driver.name => {
                return self.finish(plan).await;
            }
            Ok(_) => bail!(
                "class {} is still in-tree: it was not deleted, or its owner put it back. Run \
                 this again",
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
                "cannot create the replacement ({refusal:#}), nor restore the original \
                 ({error:#}). {}",
                self.how_to_finish()
            );
        }
        self.backup.close()?;
        bail!("cannot create the replacement, so the original was restored: {refusal:#}")
    }

    /// Makes a restored class what the original was.
    async fn unmark(&self, plan: &MigrationPlan) -> anyhow::Result<Value> {
        let mut patch = plan.handover();
        patch["metadata"]["labels"] =
            json!({names::IGNORE: plan.original["metadata"]["labels"][names::IGNORE]});
        let label = names::IGNORE;
        let failed = || format!("cannot take the label {label} off the restored class");
        self.patch(patch).await.with_context(failed)
    }

    /// The last step, once the replacement is stored.
    pub async fn finish(&self, plan: &MigrationPlan) -> anyhow::Result<()> {
        self.say(&format!("Class {} now uses {}.", self.name, plan.driver));
        self.patch(plan.handover())
            .await
            .context("cannot give the class's fields back to their managers; run this again")?;
        self.say(&format!(
            "The original is in {}",
            self.backup.close()?.display()
        ));
        Ok(())
    }
}
