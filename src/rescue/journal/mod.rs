//! The record of one claim's rescue.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ec2::Settings;
use super::users::Cursor;
use super::volume::{Route, StoredVolume};
use crate::api::{Remedy, ShellCommand, Str, names};
use crate::procedure::{safe_name, save_durably, state_folder};

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    version: u64,
    pub id: String,
    /// The one that is under way, or comes next.
    pub step: Step,
    pub region: String,
    pub route: Route,
    /// The pod's other claims, whose disks must go to the same zone.
    pub companions: Vec<Str>,
    /// The volume without this rescue's changes.
    pub original: StoredVolume,
    pub copy: DiskCopy,
    /// Those that were outdated before they could be used.
    pub abandoned: Vec<DiskCopy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    Protect,
    Snapshot,
    Disk,
    Swap,
    Finish,
    Done,
    Undo,
    Undone,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskCopy {
    /// The old disk is known to have been unused up to here.
    pub unused_until: Option<Cursor>,
    pub snapshot: Option<String>,
    pub disk: Option<String>,
    /// The old disk's, when the new one was made.
    pub settings: Option<Settings>,
}

impl Journal {
    pub fn new(volume: &StoredVolume, region: String, route: Route) -> Self {
        Self {
            version: VERSION,
            id: format!("{:016x}", fastrand::u64(..)),
            step: Step::Protect,
            region,
            route,
            companions: Vec::new(),
            original: volume.released(volume),
            copy: DiskCopy::default(),
            abandoned: Vec::new(),
        }
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let json: Value = serde_json::from_str(text)?;
        ensure!(
            json["version"] == VERSION,
            "it has format version {}, and this release reads version {VERSION}",
            json["version"]
        );
        let journal: Self = serde_path_to_error::deserialize(json)?;
        let copy = &journal.copy;
        let needs = |steps: std::ops::RangeInclusive<Step>, field: &Option<String>| {
            !steps.contains(&journal.step) || field.is_some()
        };
        ensure!(
            needs(Step::Disk..=Step::Done, &copy.snapshot),
            "it lacks copy.snapshot"
        );
        ensure!(
            needs(Step::Swap..=Step::Done, &copy.disk),
            "it lacks copy.disk"
        );
        ensure!(
            journal.original.disk().is_some(),
            "original is not an EBS volume"
        );
        Ok(journal)
    }

    /// The value of the tag on the snapshot and the disk of the present copy.
    pub fn tag(&self) -> String {
        format!("{}-{}", self.id, self.abandoned.len() + 1)
    }

    pub fn start_over(&mut self) {
        self.abandoned.push(std::mem::take(&mut self.copy));
        self.step = Step::Protect;
    }

    pub fn is_on_new_disk(&self, volume: &StoredVolume) -> bool {
        self.copy.disk.as_deref() == Some(volume.disk_id().as_str())
    }

    pub fn is_on_old_disk(&self, volume: &StoredVolume) -> bool {
        volume.disk_id() == self.original.disk_id()
    }

    /// The volume for the new disk, which a rehearsal does not have yet.
    pub fn replacement(&self) -> StoredVolume {
        let disk = self.copy.disk.as_deref().unwrap_or("vol-new");
        self.original.moved(disk, &self.route)
    }

    /// How to delete what the claim does not use, once the rescue is done or undone.
    pub fn leftovers(&self) -> Remedy {
        let copies = || self.abandoned.iter().chain([&self.copy]);
        let unused = if self.step == Step::Undone {
            self.copy.disk.clone()
        } else {
            Some(self.original.disk_id().into())
        };
        let disks = unused
            .iter()
            .chain(self.abandoned.iter().flat_map(|copy| &copy.disk));
        let snapshots = copies().flat_map(|copy| &copy.snapshot);
        let commands: Vec<ShellCommand> = disks
            .map(|id| ShellCommand::new("aws ec2 delete-volume --volume-id").arg(id))
            .chain(
                snapshots
                    .map(|id| ShellCommand::new("aws ec2 delete-snapshot --snapshot-id").arg(id)),
            )
            .map(|command| command.words("--region").arg(&self.region))
            .collect();
        let mut remedy = Remedy::default();
        if !commands.is_empty() {
            remedy = remedy.say(
                "These are kept, and AWS charges for them. Delete them once you are sure of the \
                 data",
            );
        }
        remedy = commands.into_iter().fold(remedy, Remedy::run);
        // A run that was stopped in the middle of a call has not recorded what that call made.
        if copies().any(|copy| copy.unused_until.is_some() && copy.disk.is_none()) {
            remedy = remedy.say(format!(
                "Any other snapshot or disk of this rescue has the tag {}, with a value that \
                 starts with {}.",
                names::RESCUE,
                self.id
            ));
        }
        remedy
    }
}

/// A claim's UID names it, so the file is found by whichever address the cluster is reached.
pub struct JournalFile {
    pub path: PathBuf,
}

impl JournalFile {
    pub fn new(root: Option<&Path>, claim_uid: &str) -> Self {
        let name = format!("{}.json", safe_name(claim_uid));
        Self {
            path: state_folder(root).join("rescue").join(name),
        }
    }

    pub fn read(&self) -> anyhow::Result<Option<Journal>> {
        let read = || match std::fs::read_to_string(&self.path) {
            Ok(text) => Journal::parse(&text).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        };
        read().with_context(|| format!("cannot read the journal {}", self.path.display()))
    }

    pub fn save(&self, journal: &Journal) -> anyhow::Result<()> {
        save_durably(&self.path, &serde_json::to_string_pretty(journal)?)
            .with_context(|| format!("cannot write the journal {}", self.path.display()))
    }

    /// Keeps other runs out for as long as the result lives. `known` is what this run has read.
    pub fn lock(&self, known: Option<&Journal>) -> anyhow::Result<File> {
        let open = || {
            std::fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            File::create(self.path.with_extension("lock"))
        };
        let path = self.path.display();
        let lock = open().with_context(|| format!("cannot write the journal {path}"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another rescue of this claim is running, with the journal {path}")
            }
            Err(TryLockError::Error(error)) => bail!("cannot lock the journal {path}: {error}"),
        }
        ensure!(
            self.read()?.as_ref() == known,
            "another run has changed the journal {path} meanwhile; run this again"
        );
        Ok(lock)
    }

    /// Keeps an earlier rescue's record under a name that no later run acts on.
    pub fn archive(&self, earlier: &Journal) -> anyhow::Result<()> {
        let path = self
            .path
            .with_extension(format!("{}.json", safe_name(&earlier.id)));
        Self { path }.save(earlier)
    }
}

#[cfg(test)]
mod tests;
