//! The calls that read the claim, and that read and replace its volume.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::volume::StoredVolume;
use crate::api::names;
use crate::procedure::as_read;
use crate::snapshot::Key;
use crate::sources::cluster::{CallError, call};

/// How often a write is tried that meets a conflict, or whose answer is lost.
pub const TRIES: usize = 6;
const PAUSE: Duration = Duration::from_millis(250);
/// The controller manager looks at a lost claim again every 15 s.
const BINDING_PATIENCE: Duration = Duration::from_mins(2);

pub struct Objects {
    pub claim: Key,
    pub claim_uid: String,
    pub volume_name: String,
    claims: Api<PersistentVolumeClaim>,
    volumes: Api<DynamicObject>,
}

impl Objects {
    pub async fn of_claim(client: &Client, claim: Key) -> anyhow::Result<Self> {
        let claims: Api<PersistentVolumeClaim> = Api::namespaced(client.clone(), &claim.namespace);
        let stored = call(claims.get_opt(&claim.name))
            .await
            .with_context(|| format!("cannot read claim {claim}"))?
            .with_context(|| {
                format!(
                    "claim {} is not in namespace {}",
                    claim.name, claim.namespace
                )
            })?;
        let volume_name = stored
            .spec
            .and_then(|spec| spec.volume_name)
            .filter(|name| !name.is_empty())
            .with_context(|| {
                format!(
                    "claim {claim} has no volume, so there is no disk to rescue; `volumeguard \
                 explain` says why"
                )
            })?;
        Ok(Self {
            claim_uid: stored.metadata.uid.unwrap_or_default(),
            volumes: Api::all_with(client.clone(), &ApiResource::erase::<PersistentVolume>(&())),
            claim,
            volume_name,
            claims,
        })
    }

    /// Fails once the claim is gone or going, since its volume would then be released.
    pub async fn is_claim_bound(&self) -> anyhow::Result<bool> {
        let key = &self.claim;
        let stored = call(self.claims.get_opt(&key.name))
            .await
            .with_context(|| format!("cannot read claim {key}"))?;
        let stored = stored
            .filter(|claim| claim.metadata.uid.as_ref() == Some(&self.claim_uid))
            .with_context(|| format!("claim {key} has been deleted"))?;
        ensure!(
            stored.metadata.deletion_timestamp.is_none(),
            "claim {key} is being deleted"
        );
        Ok(stored
            .status
            .and_then(|status| status.phase)
            .is_some_and(|phase| phase == "Bound"))
    }

    pub async fn volume(&self) -> anyhow::Result<Option<StoredVolume>> {
        let name = &self.volume_name;
        let found = call(self.volumes.get_opt(name))
            .await
            .with_context(|| format!("cannot read volume {name}"))?;
        let Some(volume) = found else { return Ok(None) };
        let volume = StoredVolume::try_from(json!(volume))?;
        let Key {
            namespace,
            name: claim,
        } = &self.claim;
        ensure!(
            volume.is_reserved_for(namespace, claim, &self.claim_uid),
            "the claimRef of volume {name} does not name claim {}",
            self.claim
        );
        Ok(Some(volume))
    }

    async fn send_patch(&self, patch: Value, dry_run: bool) -> Result<Value, CallError> {
        let params = PatchParams {
            dry_run,
            ..PatchParams::apply(names::RESCUE_MANAGER)
        };
        call(
            self.volumes
                .patch(&self.volume_name, &params, &Patch::Merge(patch)),
        )
        .await
        .map(|volume| json!(volume))
    }

    async fn send_create(&self, volume: &StoredVolume, dry_run: bool) -> Result<(), CallError> {
        let volume =
            serde_json::from_value(volume.json().clone()).map_err(kube::Error::SerdeError)?;
        let params = PostParams {
            dry_run,
            field_manager: Some(names::RESCUE_MANAGER.to_owned()),
        };
        call(self.volumes.create(&params, &volume)).await.map(drop)
    }

    /// Changes the volume only as it was read. `None` if it has changed since.
    pub async fn patch(
        &self,
        stored: &StoredVolume,
        mut patch: Value,
    ) -> anyhow::Result<Option<StoredVolume>> {
        patch["metadata"]["resourceVersion"] = stored.json()["metadata"]["resourceVersion"].clone();
        match self.send_patch(patch, false).await {
            Ok(patched) => Ok(Some(patched.try_into()?)),
            Err(error) if error.is(409) || error.is(404) => Ok(None),
            Err(error) => Err(error).context(self.cannot("patch")),
        }
    }

    /// Has the API server check each write of a replacement, and makes none.
    pub async fn rehearse(
        &self,
        stored: &StoredVolume,
        replacement: &StoredVolume,
        id: &str,
    ) -> anyhow::Result<()> {
        let failed = |verb: &str| format!("{}, as a dry run shows", self.cannot(verb));
        let mut patch = stored.protection(id);
        patch["metadata"]["finalizers"] = Value::Null;
        self.send_patch(patch, true)
            .await
            .with_context(|| failed("patch"))?;
        let params = kube::api::DeleteParams::default().dry_run();
        call(self.volumes.delete(&self.volume_name, &params))
            .await
            .with_context(|| failed("delete"))?;
        match self.send_create(replacement, true).await {
            Err(error) if !error.is_name_taken("persistentvolumes", &self.volume_name) => {
                Err(error).context(failed("create"))
            }
            _ => Ok(()),
        }
    }

    /// Deletes the volume, and says whether it did. It does not if the volume has changed since it
    /// was read.
    pub async fn remove(&self, stored: &StoredVolume) -> anyhow::Result<bool> {
        if !stored.is_terminating() {
            ensure!(
                stored.is_retained(),
                "volume {} lost its reclaim policy Retain",
                self.volume_name
            );
            match call(
                self.volumes
                    .delete(&self.volume_name, &as_read(stored.json())),
            )
            .await
            {
                Err(error) if error.is(409) => return Ok(false),
                Err(error @ CallError::Refused { code: 400..500, .. }) => {
                    return Err(error).context(self.cannot("delete"));
                }
                // An answer may be lost after the deletion. What is stored shows it.
                _ => {}
            }
        }
        for _ in 0..TRIES {
            let Some(now) = self
                .volume()
                .await?
                .filter(|now| now.is_same_object(stored))
            else {
                return Ok(true);
            };
            if !now.is_terminating() {
                return Ok(false);
            }
            // Kubernetes keeps its own finalizer for as long as the claim exists.
            let patch = if now.is_retained() {
                json!({"metadata": {"finalizers": null}})
            } else {
                json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
            };
            self.patch(&now, patch).await?;
        }
        bail!(
            "volume {} does not go, although its finalizers are lifted",
            self.volume_name
        )
    }

    /// Creates the volume unless one stands, and returns that which stands then. One that is
    /// terminating can never be attached again, so it is removed first.
    pub async fn fill(&self, volume: &StoredVolume) -> anyhow::Result<StoredVolume> {
        let mut failure = CallError::TimedOut;
        for _ in 0..TRIES {
            match self.volume().await? {
                Some(stored) if stored.is_terminating() => _ = self.remove(&stored).await?,
                Some(stored) => return Ok(stored),
                None => match self.send_create(volume, false).await {
                    Ok(()) => {}
                    Err(error) if error.is_lasting() && !error.is(409) => {
                        return Err(error).context(self.cannot("create"));
                    }
                    Err(error) => {
                        failure = error;
                        sleep(PAUSE).await;
                    }
                },
            }
        }
        Err(failure).context(self.cannot("create"))
    }

    /// Waits until the claim is bound to a volume for this disk, and then gives that its own
    /// reclaim policy back.
    pub async fn release(&self, wanted: &StoredVolume, id: &str) -> anyhow::Result<()> {
        let deadline = Instant::now() + BINDING_PATIENCE;
        while Instant::now() < deadline {
            let stored = self.fill(&wanted.protected(id)).await?;
            ensure!(
                stored.disk_id() == wanted.disk_id(),
                "volume {} has disk {} in place of {}, so someone else has replaced it",
                self.volume_name,
                stored.disk_id(),
                wanted.disk_id()
            );
            if self.is_claim_bound().await?
                && stored.is_bound()
                && (!stored.is_marked_by(id)
                    || self.patch(&stored, stored.release(wanted)).await?.is_some())
            {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
        bail!(
            "claim {} is not bound yet; the controller manager does that",
            self.claim
        )
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} volume {}", self.volume_name)
    }
}
