//! The steps of a rescue, in order.

use anyhow::{anyhow, ensure};

use super::aws::Aws;
use super::journal::{Journal, Step};
use super::objects::TRIES;
use super::site::Site;
use super::volume::StoredVolume;
use crate::procedure::{Interrupts, Notice};

mod copy;
mod vigil;

/// A disk that is used again and again needs a person.
const MOST_RESTARTS: usize = 3;

pub struct Rescue<'a> {
    site: &'a Site,
    pub journal: Journal,
}

enum Stop {
    /// The copy may not have what the disk has, for this reason.
    Outdated(String),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl<'a> Rescue<'a> {
    pub fn new(site: &'a Site, journal: Journal) -> Self {
        Self { site, journal }
    }

    /// Records the rescue's start. The journal is this run's for as long as the result lives.
    pub fn begin(&self) -> anyhow::Result<std::fs::File> {
        let (file, earlier) = (&self.site.file, self.site.journal.as_ref());
        let lock = file.lock(earlier)?;
        if let Some(earlier) = earlier.filter(|earlier| earlier.id != self.journal.id) {
            file.archive(earlier)?;
        }
        self.save()?;
        Ok(lock)
    }

    /// Goes on from the journal's step. After a failure, the claim has a volume if that can be
    /// done.
    pub async fn carry_out(&mut self) -> anyhow::Result<()> {
        let Err(error) = self.advance(&mut Interrupts::catch()?).await else {
            return Ok(());
        };
        if matches!(self.journal.step, Step::Protect | Step::Swap)
            && let Err(cause) = self.put_back().await
        {
            return Err(anyhow!(
                "{error:#}. The claim may now be without its volume ({cause:#})"
            ));
        }
        Err(error)
    }

    async fn advance(&mut self, interrupts: &mut Interrupts) -> anyhow::Result<()> {
        let (mut restarts, mut repeats) = (0, 0);
        while self.journal.step < Step::Done {
            match self.take_step(interrupts).await {
                Ok(next) => {
                    repeats = if next == self.journal.step {
                        repeats + 1
                    } else {
                        0
                    };
                    ensure!(
                        repeats < TRIES,
                        "volume {} keeps changing",
                        self.journal.original.name()
                    );
                    self.journal.step = next;
                    self.save()?;
                }
                Err(Stop::Outdated(reason)) => {
                    self.journal.start_over();
                    self.save()?;
                    (self.site.tell)(
                        Notice::Warning,
                        &format!("{reason}, so the rescue starts over"),
                    );
                    restarts += 1;
                    ensure!(
                        restarts < MOST_RESTARTS,
                        "{restarts} copies in a row were outdated"
                    );
                }
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns the next step, which is the same one if the volume changed under it.
    async fn take_step(&mut self, interrupts: &mut Interrupts) -> Result<Step, Stop> {
        match self.journal.step {
            Step::Protect => Ok(interrupts.allow(self.protect()).await??),
            Step::Snapshot => interrupts.allow(self.take_snapshot()).await?,
            Step::Disk => interrupts.allow(self.make_disk()).await?,
            Step::Swap => {
                let stored = interrupts.allow(self.prepare_swap()).await??;
                // This takes a moment, and an interrupt waits for its end.
                self.swap(stored).await
            }
            _ => Ok(interrupts.allow(self.finish()).await??),
        }
    }

    fn save(&self) -> anyhow::Result<()> {
        self.site.file.save(&self.journal)
    }

    fn aws(&self) -> anyhow::Result<Aws> {
        Aws::in_region(&self.journal.region)
    }

    /// Gives the claim its old volume, unless it has one.
    async fn put_back(&self) -> anyhow::Result<StoredVolume> {
        let Journal { original, id, .. } = &self.journal;
        let has_volume = self
            .site
            .objects
            .volume()
            .await?
            .is_some_and(|stored| !stored.is_terminating());
        let stored = self.site.objects.fill(&original.protected(id)).await?;
        if !has_volume {
            self.site
                .say(&format!("Put volume {} back.", original.name()));
        }
        Ok(stored)
    }

    async fn protect(&mut self) -> anyhow::Result<Step> {
        let site = self.site;
        let stored = self.put_back().await?;
        self.check_is_old(&stored)?;
        // Whatever starts to use the disk after this moment shows in the history.
        let cursor = site.users.cursor().await?;
        site.check_unused_in_cluster().await?;
        let disk = self.aws()?.disk(&stored.disk_id()).await?;
        Site::check_detached(&disk)?;
        disk.check_copyable()?;

        self.journal.original = stored.released(&self.journal.original);
        self.save()?;
        if site
            .objects
            .patch(
                &stored,
                stored.announcement(&self.journal.id, &self.journal.route.to),
            )
            .await?
            .is_none()
        {
            return Ok(Step::Protect);
        }
        site.say(&format!(
            "Volume {} has the reclaim policy Retain.",
            stored.name()
        ));
        self.journal.copy.unused_until = Some(cursor);
        Ok(Step::Snapshot)
    }

    /// Returns the volume as it was before the last checks.
    async fn prepare_swap(&mut self) -> Result<Option<StoredVolume>, Stop> {
        let objects = &self.site.objects;
        let stored = objects.volume().await?;
        if stored
            .as_ref()
            .is_some_and(|stored| self.journal.is_on_new_disk(stored))
        {
            return Ok(stored);
        }
        self.check_new_disk().await?;
        if let Some(stored) = stored
            .as_ref()
            .filter(|stored| self.journal.is_on_old_disk(stored))
        {
            self.journal.original = stored.released(&self.journal.original);
            self.save()?;
            let id = &self.journal.id;
            objects
                .rehearse(stored, &self.journal.replacement().protected(id), id)
                .await?;
        }
        self.check_copy(stored.as_ref()).await?;
        objects.is_claim_bound().await?;
        self.check_nobody_came().await?;
        Ok(stored)
    }

    async fn swap(&self, stored: Option<StoredVolume>) -> Result<Step, Stop> {
        let (objects, id) = (&self.site.objects, &self.journal.id);
        match stored {
            Some(stored) if self.journal.is_on_new_disk(&stored) => return Ok(Step::Finish),
            Some(stored) if !stored.is_retained() => {
                objects.patch(&stored, stored.protection(id)).await?;
                return Ok(Step::Swap);
            }
            // An attach changes the volume, so this fails if one has begun since the checks.
            Some(stored) if !objects.remove(&stored).await? => return Ok(Step::Swap),
            _ => {}
        }
        // Nothing can be attached now, but a pod may just have been sent to the old zone.
        self.check_nobody_came().await?;
        let stored = objects
            .fill(&self.journal.replacement().protected(id))
            .await?;
        if !self.journal.is_on_new_disk(&stored) {
            return Err(anyhow!(
                "someone else has put volume {} back. Pause the tool that manages it",
                stored.name()
            )
            .into());
        }
        self.site.say(&format!(
            "Volume {} now has disk {} in {}.",
            stored.name(),
            stored.disk_id(),
            self.journal.route.to
        ));
        Ok(Step::Finish)
    }

    async fn finish(&self) -> anyhow::Result<Step> {
        self.site.say("Waiting for the claim to be bound.");
        self.site
            .objects
            .release(&self.journal.replacement(), &self.journal.id)
            .await?;
        Ok(Step::Done)
    }
}
