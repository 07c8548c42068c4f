//! The claim that a command is about, and all that leads to it.

use std::path::Path;

use anyhow::bail;
use kube::Client;

use super::ec2::EbsDisk;
use super::journal::{Journal, JournalFile};
use super::objects::Objects;
use super::users::Users;
use crate::procedure::Notice;
use crate::snapshot::Key;
use crate::sources::connect::Connection;

pub struct Site {
    pub server: String,
    /// As it was when the command started.
    pub journal: Option<Journal>,
    pub(super) client: Client,
    pub(super) objects: Objects,
    pub(super) users: Users,
    pub(super) file: JournalFile,
    pub(super) tell: fn(Notice, &str),
}

impl Site {
    pub async fn open(
        connection: &Connection,
        claim: &str,
        backup_dir: Option<&Path>,
        tell: fn(Notice, &str),
    ) -> anyhow::Result<Self> {
        let Connection {
            client,
            server,
            namespace,
        } = connection.clone();
        let key = Key {
            namespace: namespace.into(),
            name: claim.into(),
        };

        let objects = Objects::of_claim(&client, key.clone()).await?;
        let file = JournalFile::new(backup_dir, &objects.claim_uid);
        Ok(Self {
            server,
            journal: file.read()?,
            users: Users::new(&client, key, &objects.volume_name),
            client,
            objects,
            file,
            tell,
        })
    }

    pub fn claim(&self) -> &Key {
        &self.objects.claim
    }

    pub fn journal_path(&self) -> &Path {
        &self.file.path
    }

    pub(super) fn say(&self, progress: &str) {
        (self.tell)(Notice::Progress, progress);
    }

    pub(super) async fn check_unused_in_cluster(&self) -> anyhow::Result<()> {
        refuse(self.users.now().await?)
    }

    pub(super) fn check_detached(disk: &EbsDisk) -> anyhow::Result<()> {
        refuse(disk.user())
    }
}

fn refuse(user: Option<String>) -> anyhow::Result<()> {
    match user {
        Some(user) => bail!(
            "the disk is in use: {user}. A rescue never stops a workload, so stop it yourself \
             and wait until the disk is detached"
        ),
        None => Ok(()),
    }
}
