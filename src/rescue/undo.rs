//! Giving a claim its old disk back, from any step of its rescue.

use anyhow::{anyhow, bail, ensure};

use super::aws::Aws;
use super::journal::{Journal, Step};
use super::objects::TRIES;
use super::site::Site;
use super::volume::StoredVolume;
use crate::procedure::Interrupts;

pub struct Undo<'a> {
    site: &'a Site,
    pub journal: Journal,
    /// The claim has had the new disk, so something may have written to it.
    pub leaves_writes: bool,
    /// The volume is another rescue's now, so only the journal is left to close.
    pub is_superseded: bool,
    pub warnings: Vec<String>,
}

impl Site {
    /// Whether the claim's volume stands, and has the new disk.
    pub async fn is_on_new_disk(&self, journal: &Journal) -> anyhow::Result<bool> {
        let stored = self.objects.volume().await?;
        Ok(
            stored
                .is_some_and(|stored| journal.is_on_new_disk(&stored) && !stored.is_terminating()),
        )
    }
}

impl<'a> Undo<'a> {
    /// Changes nothing. Until the claim has had the new disk, an undo needs no call to AWS.
    pub async fn plan(site: &'a Site, journal: Journal) -> anyhow::Result<Self> {
        site.objects.is_claim_bound().await?;
        let stored = site.objects.volume().await?;
        let mut undo = Self {
            site,
            leaves_writes: false,
            is_superseded: false,
            warnings: Vec::new(),
            journal,
        };
        match &stored {
            Some(stored) if undo.journal.is_on_new_disk(stored) => {
                undo.check_disks().await?;
                let id = &undo.journal.id;
                site.objects
                    .rehearse(stored, &undo.journal.original.protected(id), id)
                    .await?;
            }
            Some(stored) => {
                undo.is_superseded = !undo.journal.is_on_old_disk(stored)
                    || (stored.mark().is_some() && !stored.is_marked_by(&undo.journal.id));
                ensure!(
                    !undo.is_superseded || undo.journal.step != Step::Done,
                    "someone else has replaced volume {} since this rescue, or is about to",
                    stored.name()
                );
            }
            None if matches!(undo.journal.step, Step::Finish | Step::Done) => {
                undo.check_disks().await?
            }
            None => {
                undo.leaves_writes =
                    undo.journal.step == Step::Undo && undo.journal.copy.disk.is_some()
            }
        }
        Ok(undo)
    }

    /// The old disk must still be there, and both must be free.
    async fn check_disks(&mut self) -> anyhow::Result<()> {
        self.site.check_unused_in_cluster().await?;
        let (aws, old) = (
            Aws::in_region(&self.journal.region)?,
            self.journal.original.disk_id(),
        );
        let old = aws.disk(&old).await?;
        Site::check_detached(&old)?;
        old.check_state()?;
        self.leaves_writes = true;
        let Some(new) = &self.journal.copy.disk else {
            return Ok(());
        };
        match aws.disk(new).await {
            Ok(new) => {
                Site::check_detached(&new)?;
                if new.settings.size > old.settings.size {
                    self.warnings.push(format!(
                        "the claim has grown to {} GiB since, and the old disk has {} GiB",
                        new.settings.size, old.settings.size
                    ));
                }
            }
            // To lose the new disk is a good reason to go back.
            Err(error) if format!("{error:#}").contains("(InvalidVolume.NotFound)") => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub async fn carry_out(&mut self) -> anyhow::Result<()> {
        let site = self.site;
        let _lock = site.file.lock(site.journal.as_ref())?;
        if self.is_superseded {
            self.journal.step = Step::Undone;
            return site.file.save(&self.journal);
        }
        let mut interrupts = Interrupts::catch()?;
        let removed = self.remove_new_volume().await?;
        let (original, id) = (&self.journal.original, &self.journal.id);
        let put_back = async {
            if removed.is_some() {
                site.check_unused_in_cluster().await?;
            }
            site.objects.fill(&original.protected(id)).await
        };
        if let Err(error) = put_back.await {
            if let Some(new) = removed {
                site.objects
                    .fill(&new.protected(id))
                    .await
                    .map_err(|cause| {
                        anyhow!("{error:#}. The claim may now be without its volume ({cause:#})")
                    })?;
            }
            return Err(error);
        }
        site.say("Waiting for the claim to be bound.");
        interrupts
            .allow(site.objects.release(original, id))
            .await??;
        self.journal.step = Step::Undone;
        site.file.save(&self.journal)
    }

    /// Records that the undo has begun. Returns the volume for the new disk, if there was one.
    async fn remove_new_volume(&mut self) -> anyhow::Result<Option<StoredVolume>> {
        let site = self.site;
        for _ in 0..TRIES {
            let stored = site
                .objects
                .volume()
                .await?
                .filter(|stored| self.journal.is_on_new_disk(stored));
            if let Some(stored) = &stored {
                site.check_unused_in_cluster().await?;
                // Someone may have chosen another policy since the rescue.
                self.journal.original = self
                    .journal
                    .original
                    .with_reclaim_policy(&stored.reclaim_policy());
            }
            self.journal.step = Step::Undo;
            site.file.save(&self.journal)?;
            let Some(stored) = stored else {
                return Ok(None);
            };
            if let Some(protected) = site
                .objects
                .patch(&stored, stored.protection(&self.journal.id))
                .await?
                && site.objects.remove(&protected).await?
            {
                return Ok(Some(protected));
            }
        }
        bail!("volume {} keeps changing", self.journal.original.name())
    }
}
