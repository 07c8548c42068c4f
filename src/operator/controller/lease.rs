//! Leader election on a Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::names;
use crate::k8s::Timestamp;
use crate::sources::cluster::{CallError, call_within};

const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(3);

/// Until when this replica may write. The monotonic clock runs on while the process is paused.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Instant>>);

impl Leadership {
    fn remaining(&self) -> Option<Duration> {
        self.0
            .borrow()
            .and_then(|end| end.checked_duration_since(Instant::now()))
    }

    pub(super) async fn begins(&mut self) {
        while self.remaining().is_none() {
            self.changed().await;
        }
    }

    pub(super) async fn ends(&mut self) {
        while let Some(remaining) = self.remaining() {
            _ = tokio::time::timeout(remaining, self.changed()).await;
        }
    }

    async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Every write of the leader goes through here. It is not sent after the leadership, and is cut
    /// off at its end.
    pub(super) async fn write<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, CallError> {
        call_within(self.remaining().ok_or(CallError::TimedOut)?, request).await
    }
}

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// Others take over once the Lease has not changed for this long.
    duration: Duration,
    leadership: watch::Sender<Option<Instant>>,
    /// The Lease as last seen, and since when it has looked so. Only our own clock is trusted.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(
        client: Client,
        namespace: &str,
        name: &str,
        identity: &str,
        duration: Duration,
    ) -> (Self, Leadership) {
        let (leadership, receiver) = watch::channel(None);
        let api = Api::namespaced(client, namespace);
        (
            Self {
                api,
                name: name.to_owned(),
                identity: identity.to_owned(),
                // A Lease holds whole seconds.
                duration: Duration::from_secs(duration.as_secs()),
                leadership,
                seen: None,
            },
            Leadership(receiver),
        )
    }

    /// Runs until dropped.
    pub async fn run(&mut self) {
        // The leader stops writing well before others take over, and has several tries to renew.
        let leadership = self.duration * 2 / 3;
        loop {
            let started = Instant::now();
            let mut pause = POLL_EVERY;
            match self.try_to_hold().await {
                Ok(true) => {
                    self.leadership.send_replace(Some(started + leadership));
                    pause = RENEW_EVERY.min(leadership / 5);
                }
                Ok(false) => _ = self.leadership.send_replace(None),
                Err(error) if error.is(409) => {}
                Err(error) => tracing::warn!(%error, "cannot read or renew the Lease"),
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn try_to_hold(&mut self) -> Result<bool, CallError> {
        let found = call_within(CALL_DEADLINE, self.api.get_opt(&self.name)).await?;
        // A deleted Lease does not end its holder's leadership, so the last one seen still counts.
        let spec = match &found {
            Some(lease) => lease.spec.clone().unwrap_or_default(),
            None => self
                .seen
                .as_ref()
                .map(|(spec, _)| spec.clone())
                .unwrap_or_default(),
        };
        let since = self
            .seen
            .take()
            .filter(|(seen, _)| *seen == spec)
            .map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((spec.clone(), since));
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.identity;
        let duration = spec
            .lease_duration_seconds
            .and_then(|seconds| seconds.try_into().ok())
            .map_or(self.duration, Duration::from_secs);
        if !is_ours && !holder.is_empty() && since.elapsed() < duration {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let next = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            acquire_time: if is_ours {
                spec.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            ..LeaseSpec::default()
        };
        let mut metadata = found.map(|lease| lease.metadata).unwrap_or_default();
        metadata.name = Some(self.name.clone());
        // `audit` finds the Lease by this label.
        metadata
            .labels
            .get_or_insert_default()
            .insert(names::MANAGED_BY.to_owned(), names::MANAGER.to_owned());
        self.put(Lease {
            metadata,
            spec: Some(next),
        })
        .await
        .map(|()| true)
    }

    /// A PUT also creates a Lease, and unlike a POST it lets RBAC restrict that to one name.
    /// Without a resource version it fails on a Lease that exists.
    async fn put(&self, lease: Lease) -> Result<(), CallError> {
        let params = PostParams::default();
        let replace = self.api.replace(&self.name, &params, &lease);
        call_within(CALL_DEADLINE, replace).await.map(drop)
    }

    /// Hands the Lease over at once. The leader's work must have stopped.
    pub async fn release(self) {
        self.leadership.send_replace(None);
        let release = async {
            let mut lease = call_within(CALL_DEADLINE, self.api.get(&self.name)).await?;
            match lease.spec.as_mut().and_then(|spec| {
                spec.holder_identity
                    .take_if(|holder| *holder == self.identity)
            }) {
                Some(_) => self.put(lease).await,
                None => Ok(()),
            }
        };
        if let Err(error) = release.await {
            tracing::warn!(%error, "cannot release the Lease; it will run out");
        }
    }
}
