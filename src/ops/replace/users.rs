//! Who in the cluster uses a volume now, and who has since some moment.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::snapshot::{self, Attachment, Key, Kind, Pod};
use crate::sources::cluster::{self, CallError, Raw, call};
use crate::text;

/// A proxy may hold back even the end of a watch.
const WATCH_DEADLINE: Duration = Duration::from_secs(8);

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
    /// The API server no longer has all of it, or a watch did not deliver it to its end.
    Unknown,
}

pub struct Users {
    claim: Key,
    volume: String,
    pods: Api<Raw>,
    all_pods: Api<Raw>,
    attachments: Api<Raw>,
}

impl Users {
    pub fn new(client: &Client, claim: Key, volume: &str) -> Self {
        let pods = cluster::resource(Kind::Pod, "v1");
        Self {
            pods: Api::namespaced_with(client.clone(), &claim.namespace, &pods),
            all_pods: cluster::api(client, Kind::Pod),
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
        if kind == Kind::Pod && key.namespace != self.claim.namespace {
            Ok(None)
        } else if kind == Kind::Pod {
            let (_, pod) = snapshot::read::<Pod>(json).map_err(unreadable)?;
            let node = pod
                .filter(|pod| pod.mounts_claim(&self.claim.name))
                .and_then(|pod| pod.node);
            Ok(node.map(|node| format!("pod {key} uses the claim on node {}", text::cite(&node))))
        } else {
            let (_, attachment) = snapshot::read::<Attachment>(json).map_err(unreadable)?;
            let node = attachment
                .filter(|own| *own.volume == self.volume)
                .map(|own| own.node);
            let node = node.map(|node| text::cite(&node));
            Ok(node.map(|node| {
                format!("VolumeAttachment {key} has the volume attached to node {node}")
            }))
        }
    }

    pub async fn now(&self) -> anyhow::Result<Option<String>> {
        // A pod gets its node before its volume is attached, so it is the fresher sign.
        let attachment = self.first_user(Kind::Attachment).await?;
        Ok(self.first_user(Kind::Pod).await?.or(attachment))
    }

    async fn first_user(&self, kind: Kind) -> anyhow::Result<Option<String>> {
        let mut objects = pin!(cluster::each_object(self.api(kind), None, 0));
        while let Some(object) = objects.try_next().await.context(cannot("list", kind))? {
            if let Some(user) = self.use_by(kind, &object)? {
                return Ok(Some(user));
            }
        }
        Ok(None)
    }

    /// The versions are those of the API server's watch cache. etcd's own may be later than any
    /// that a watch of the kind will ever reach.
    pub async fn cursor(&self) -> anyhow::Result<Cursor> {
        let version = async |kind: Kind| {
            let nothing = ListParams::default().match_any().fields("metadata.name=-");
            let list = call(self.api(kind).list(&nothing))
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
            _ => History::Unknown,
        })
    }

    /// A watch first delivers what has happened since its version. One that is cut ends like any
    /// other, so only an event or a bookmark at `now` shows that nothing is missing.
    async fn replay(&self, kind: Kind, then: &str, now: &str) -> anyhow::Result<History> {
        let mut version = then.to_owned();
        if let Some(history) = self.follow(kind, self.api(kind), &mut version, now).await? {
            return Ok(history);
        }
        // No bookmark comes while the latest event is one that the watch has left out. So the
        // second try leaves out none, if the user may watch every namespace.
        let whole = if kind == Kind::Pod {
            &self.all_pods
        } else {
            &self.attachments
        };
        let again = self.follow(kind, whole, &mut version, now).await;
        Ok(again.ok().flatten().unwrap_or(History::Unknown))
    }

    /// `None` once a watch brings the history no further.
    async fn follow(
        &self,
        kind: Kind,
        api: &Api<Raw>,
        version: &mut String,
        now: &str,
    ) -> anyhow::Result<Option<History>> {
        loop {
            let before = version.clone();
            let watch = self.watch(kind, api, version, now);
            match tokio::time::timeout(WATCH_DEADLINE, watch).await {
                Ok(ended @ (Ok(Some(_)) | Err(_))) => return ended,
                _ if has_reached(version, now) => return Ok(Some(History::Unused)),
                _ if *version == before => return Ok(None),
                _ => {}
            }
        }
    }

    /// Moves `version` on with each event. `None` if the watch ends without a verdict.
    async fn watch(
        &self,
        kind: Kind,
        api: &Api<Raw>,
        version: &mut String,
        now: &str,
    ) -> anyhow::Result<Option<History>> {
        // The API server sends a bookmark about two seconds before a watch's end.
        let seconds = if has_reached(version, now) { 1 } else { 4 };
        let params = WatchParams::default().timeout(seconds);
        let failed = |error: kube::Error| match CallError::from(error) {
            error if error.is(410) => Ok(Some(History::Unknown)),
            error if error.is_lasting() => Err(error).context(cannot("watch", kind)),
            _ => Ok(None),
        };
        let mut events = match api.watch(&params, version).await {
            Ok(events) => Box::pin(events),
            Err(error) => return failed(error),
        };
        while let Some(event) = events.next().await {
            let reached = match event {
                Ok(
                    WatchEvent::Added(object)
                    | WatchEvent::Modified(object)
                    | WatchEvent::Deleted(object),
                ) => match self.use_by(kind, &object)? {
                    Some(user) => return Ok(Some(History::Used(user))),
                    None => object.resource_version(),
                },
                Ok(WatchEvent::Bookmark(bookmark)) => Some(bookmark.metadata.resource_version),
                Ok(WatchEvent::Error(status)) => return failed(kube::Error::Api(status)),
                Err(error) => return failed(error),
            };
            *version = reached.unwrap_or_else(|| version.clone());
            if has_reached(version, now) {
                return Ok(Some(History::Unused));
            }
        }
        Ok(None)
    }
}

fn has_reached(version: &str, wanted: &str) -> bool {
    let [version, wanted] = [version, wanted].map(|version| version.parse::<u128>().ok());
    version
        .zip(wanted)
        .is_some_and(|(own, wanted)| own >= wanted)
}

fn cannot(verb: &str, kind: Kind) -> String {
    format!("cannot {verb} {}", kind.api_names().plural)
}
