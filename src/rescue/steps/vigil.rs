//! Whether the copy still has all that the old disk has.

use anyhow::{anyhow, ensure};

use super::{Rescue, Stop};
use crate::rescue::ec2::EbsDisk;
use crate::rescue::users::History;
use crate::rescue::volume::StoredVolume;

fn used(sign: &str) -> Stop {
    Stop::Outdated(format!(
        "the disk was used after its snapshot began ({sign})"
    ))
}

impl Rescue<'_> {
    pub(super) fn check_is_old(&self, stored: &StoredVolume) -> anyhow::Result<()> {
        ensure!(
            self.journal.is_on_old_disk(stored),
            "volume {} no longer has disk {}, so someone else has replaced it",
            stored.name(),
            self.journal.original.disk_id()
        );
        Ok(())
    }

    /// Looks for every sign of use but those that only a list of the cluster shows. Returns the old
    /// disk.
    pub(super) async fn check_copy(
        &mut self,
        stored: Option<&StoredVolume>,
    ) -> Result<EbsDisk, Stop> {
        if let Some(stored) = stored {
            self.check_volume(stored)?;
        }
        let disk = self.aws()?.disk(&self.journal.original.disk_id()).await?;
        if let Some(user) = disk.user() {
            return Err(used(&user));
        }
        if self
            .journal
            .copy
            .settings
            .as_ref()
            .is_some_and(|then| *then != disk.settings)
        {
            return Err(Stop::Outdated(format!(
                "the disk has been changed to {}",
                disk.settings
            )));
        }
        self.check_history().await?;
        Ok(disk)
    }

    fn check_volume(&self, stored: &StoredVolume) -> Result<(), Stop> {
        self.check_is_old(stored)?;
        match stored.mark() {
            Some(mark) if mark.id != self.journal.id => {
                Err(anyhow!("another rescue has taken volume {} over", stored.name()).into())
            }
            None => Err(Stop::Outdated(
                "the volume has lost the mark of this rescue".to_owned(),
            )),
            Some(_) if stored.was_attached() => {
                Err(used("the volume has the attacher's finalizer again"))
            }
            Some(_) => Ok(()),
        }
    }

    async fn check_history(&mut self) -> Result<(), Stop> {
        let users = &self.site.users;
        let now = users.cursor().await?;
        let history = match &self.journal.copy.unused_until {
            Some(then) => users.since(then, &now).await?,
            None => History::Forgotten,
        };
        match history {
            History::Used(sign) => return Err(used(&sign)),
            // The finalizer's absence is evidence only where the attacher is known to set it.
            History::Forgotten if !self.journal.original.was_attached() => {
                return Err(Stop::Outdated(
                    "the API server no longer shows whether the disk was used after its snapshot \
                     began"
                        .to_owned(),
                ));
            }
            History::Forgotten | History::Unused => {}
        }
        self.journal.copy.unused_until = Some(now);
        Ok(self.save()?)
    }

    pub(super) async fn check_nobody_came(&self) -> Result<(), Stop> {
        self.site
            .users
            .now()
            .await?
            .map_or(Ok(()), |user| Err(used(&user)))
    }
}
