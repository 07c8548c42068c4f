//! Who in the cluster uses a volume now, and who has since some moment.

use anyhow::{Context, anyhow};
use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::api::text;
use crate::snapshot::{self, Attachment, Key, Kind, Pod};
use crate::sources::cluster::{self, CallError, PAGE_DEADLINE, PAGE_SIZE, Raw, call, call_within};

/// A moment in the history of the two kinds, as their resource versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pods: String,
    attachments: String,
}

pub enum History {
    Unused,
    /// With the sign of use, in words.
    Used(String),
    /// The API server no longer has all of it.
    Forgotten,
}

pub struct Users {
    claim: Key,
    volume: String,
    pods: Api<Raw>,
    attachments: Api<Raw>,
}

impl Users {
    pub fn new(client: &Client, claim: Key, volume: &str) -> Self {
        let pods = cluster::resource(Kind::Pod, "v1");
        Self {
            pods: Api::namespaced_with(client.clone(), &claim.namespace, &pods),
            attachments: cluster::api(client, Kind::Attachment),
            volume: volume.to_owned(),
            claim,
        }
    }

    fn api(&self, kind: Kind) -> &Api<Raw> {
        if kind == Kind::Pod {
            &self.pods
        } else {
            &self.attachments
        }
    }

    /// How the object uses the volume, if it does. A pod that has finished does not.
    fn use_by(&self, kind: Kind, object: &Raw) -> anyhow::Result<Option<String>> {
        let (json, key) = (object.json.get().as_bytes(), &object.key);
        let unreadable = |error| anyhow!("cannot understand {} {key}: {error}", kind.name());
        if kind == Kind::Pod {
            let (_, pod) = snapshot::read::<Pod>(json).map_err(unreadable)?;
            let mounts_it = |pod: &Pod| {
                pod.mounts
                    .iter()
                    .any(|mount| mount.claim() == Some(&self.claim.name))
            };
            let node = pod.filter(mounts_it).and_then(|pod| pod.node);
            Ok(node.map(|node| format!("pod {key} uses the claim on node {}", text::cite(&node))))
        } else {
            let (_, attachment) = snapshot::read::<Attachment>(json).map_err(unreadable)?;
            let node = attachment
                .filter(|own| *own.volume == self.volume)
                .map(|own| own.node);
            Ok(node.map(|node| {
                format!(
                    "VolumeAttachment {key} has the volume attached to node {}",
                    text::cite(&node)
                )
            }))
        }
    }

    pub async fn now(&self) -> anyhow::Result<Option<String>> {
        // A pod gets its node before its volume is attached, so it is the fresher sign.
        let attachment = self.first_user(Kind::Attachment).await?;
        Ok(self.first_user(Kind::Pod).await?.or(attachment))
    }

    async fn first_user(&self, kind: Kind) -> anyhow::Result<Option<String>> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = call_within(PAGE_DEADLINE, self.api(kind).list(&params))
                .await
                .with_context(|| cannot("list", kind))?;
            for object in &page.items {
                if let Some(user) = self.use_by(kind, object)? {
                    return Ok(Some(user));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(None);
            }
        }
    }

    pub async fn cursor(&self) -> anyhow::Result<Cursor> {
        let version = async |kind: Kind| {
            let list = call(self.api(kind).list(&ListParams::default().limit(1)))
                .await
                .with_context(|| cannot("list", kind))?;
            list.metadata
                .resource_version
                .context("a list has no resource version")
        };
        Ok(Cursor {
            pods: version(Kind::Pod).await?,
            attachments: version(Kind::Attachment).await?,
        })
    }

    pub async fn since(&self, then: &Cursor, now: &Cursor) -> anyhow::Result<History> {
        let both = tokio::try_join!(
            self.replay(Kind::Pod, &then.pods, &now.pods),
            self.replay(Kind::Attachment, &then.attachments, &now.attachments)
        )?;
        Ok(match both {
            (used @ History::Used(_), _) | (_, used @ History::Used(_)) => used,
            (History::Unused, History::Unused) => History::Unused,
            _ => History::Forgotten,
        })
    }

    /// A watch first delivers what has happened since its version. Each of these lasts a second, so
    /// a long history takes several.
    async fn replay(&self, kind: Kind, then: &str, now: &str) -> anyhow::Result<History> {
        let mut version = then.to_owned();
        loop {
            let objects = match self.changes(kind, &version).await {
                Err(error) if error.is(410) => return Ok(History::Forgotten),
                other => other.with_context(|| cannot("watch", kind))?,
            };
            for object in &objects {
                if let Some(user) = self.use_by(kind, object)? {
                    return Ok(History::Used(user));
                }
            }
            let number = |version: &str| version.parse::<u128>().ok();
            match objects.last().and_then(ResourceExt::resource_version) {
                Some(last) if number(&last) < number(now) => version = last,
                _ => return Ok(History::Unused),
            }
        }
    }

    async fn changes(&self, kind: Kind, version: &str) -> Result<Vec<Raw>, CallError> {
        let params = WatchParams::default().timeout(1).disable_bookmarks();
        let changed = async |event: WatchEvent<Raw>| match event {
            WatchEvent::Added(object)
            | WatchEvent::Modified(object)
            | WatchEvent::Deleted(object) => Ok(Some(object)),
            WatchEvent::Bookmark(_) => Ok(None),
            WatchEvent::Error(status) => Err(kube::Error::Api(status)),
        };
        let all = async {
            let events = self.api(kind).watch(&params, version).await?;
            events.try_filter_map(changed).try_collect().await
        };
        call_within(PAGE_DEADLINE, all).await
    }
}

fn cannot(verb: &str, kind: Kind) -> String {
    format!("cannot {verb} {}", kind.api_names().plural)
}
