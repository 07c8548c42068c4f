//! Keeps a half of the snapshot in step with the API server.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, PartialObjectMeta, WatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::sync::watch;

use super::cluster::{self, CallError, PAGE_DEADLINE, PAGE_SIZE, Raw};
use super::{Backoff, Store};
use crate::snapshot::{AnyTable, Half, Kind, State};

/// Watches are renewed this often, which also bounds how long a dead connection or a revoked right goes unseen.
const WATCH_SECONDS: u32 = 60;

/// Signals whenever a CRD comes, changes or goes. Runs until dropped.
pub async fn crd_changes(client: Client, changed: watch::Sender<()>) {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client);
    let mut events =
        watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).default_backoff().boxed();
    while let Some(event) = events.next().await {
        if let Ok(watcher::Event::Apply(_) | watcher::Event::Delete(_) | watcher::Event::InitDone) = event {
            changed.send_replace(());
        }
    }
}

/// Watches every kind of a half. Runs until dropped.
pub async fn watch_all<H: Half>(client: Client, store: Arc<Store<H>>, crds: watch::Receiver<()>) {
    let mut tasks = tokio::task::JoinSet::new();
    for &kind in H::KINDS {
        tasks.spawn(Follower { client: client.clone(), store: store.clone(), kind }.run(crds.clone()));
    }
    tasks.join_all().await;
}

struct Follower<H> {
    client: Client,
    store: Arc<Store<H>>,
    kind: Kind,
}

/// Why following a kind ended.
enum End {
    Absent,
    /// The resource version is too old. What we have is still good while a new list is read.
    Expired,
    List(CallError),
    Watch(CallError),
}

impl<H: Half> Follower<H> {
    async fn edit(&self, edit: impl FnOnce(&mut dyn AnyTable) -> bool) {
        self.store.edit(|half| half.table_mut(self.kind).is_some_and(edit)).await;
    }

    async fn run(self, mut crds: watch::Receiver<()>) {
        let (mut retry, mut recheck) =
            (Backoff::up_to(Duration::from_secs(5)), Backoff::up_to(Duration::from_secs(30)));
        let (mut was_refused, mut watch_failed, mut was_served) = (false, false, false);
        loop {
            crds.mark_unchanged();
            let started = tokio::time::Instant::now();
            let end = self.follow(watch_failed).await;
            if started.elapsed() > Duration::from_secs(15) && matches!(end, End::Watch(_) | End::Expired) {
                retry.reset();
                was_refused = false;
            }
            watch_failed = matches!(end, End::Watch(_));
            was_served |= matches!(end, End::Watch(_) | End::Expired);
            match end {
                // A starting API server may not know its CRDs yet, so one miss does not empty a table.
                End::Absent if std::mem::take(&mut was_served) => {
                    recheck.reset();
                    self.edit(|table| table.set_state(State::Unsynced)).await;
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                End::Expired => tokio::time::sleep(retry.step()).await,
                End::Absent => {
                    was_refused = false;
                    self.edit(|table| table.set_state(State::Absent)).await;
                    // Discovery lags a new CRD a little, so the first checks after a change come quickly.
                    if let Ok(Ok(())) = tokio::time::timeout(recheck.step(), crds.changed()).await {
                        recheck.reset();
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
                End::List(error) | End::Watch(error) => {
                    tracing::warn!(kind = self.kind.name(), %error, "cannot watch; trying again");
                    // A starting API server refuses for a moment, so only a second refusal counts as its answer.
                    let is_refused = !matches!(error, CallError::Unreachable(_));
                    let state = if is_refused && was_refused {
                        State::Failed(error.to_string())
                    } else {
                        State::Unsynced
                    };
                    if is_refused && !was_refused {
                        retry.reset();
                    }
                    was_refused = is_refused;
                    self.edit(|table| table.set_state(state)).await;
                    tokio::time::sleep(retry.step()).await;
                }
            }
        }
    }

    /// kube's watcher resumes after an error without a sign, so any error ends this, and a new list says when
    /// the table is good again.
    async fn follow(&self, watch_failed: bool) -> End {
        let api = match cluster::discover(&self.client, self.kind).await {
            Ok(Some(api)) => api,
            Ok(None) => return End::Absent,
            Err(error) => return End::List(error),
        };
        let field_selector = self.kind.field_selector();
        // If only the watch is forbidden, a list would pass for good data until the watch failed again.
        if watch_failed {
            let params = WatchParams { field_selector: field_selector.clone(), ..WatchParams::default() };
            if let Err(error) = cluster::call(api.watch(&params, "0")).await {
                return End::Watch(error);
            }
        }
        let sample =
            ListParams { field_selector: field_selector.clone(), limit: Some(1), ..ListParams::default() };
        let config = watcher::Config { field_selector, ..watcher::Config::default() };
        let mut events = watcher(api.clone(), config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS)).boxed();
        let apply =
            |table: &mut dyn AnyTable, object: &Raw| table.apply(&object.key, object.json.get().as_bytes());
        let mut is_listing = true;
        loop {
            let event = match tokio::time::timeout(PAGE_DEADLINE, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(error))) => return classify(error),
                Ok(None) => return End::Expired,
                Err(_) if is_listing => return End::List(CallError::TimedOut),
                // The watcher retries a server that hangs in silence, and that looks just like a quiet cluster.
                Err(_) => match cluster::call_within(PAGE_DEADLINE, api.list(&sample)).await {
                    Ok(_) => continue,
                    Err(error) => return End::Watch(error),
                },
            };
            is_listing = matches!(event, watcher::Event::Init | watcher::Event::InitApply(_));
            self.edit(|table| match &event {
                watcher::Event::Init => {
                    table.begin_list();
                    false
                }
                watcher::Event::InitApply(object) => {
                    apply(table, object);
                    false
                }
                watcher::Event::InitDone => {
                    table.end_list();
                    table.set_state(State::Known);
                    true
                }
                watcher::Event::Apply(object) => apply(table, object),
                watcher::Event::Delete(object) => table.remove(&object.key),
            })
            .await;
        }
    }
}

fn classify(error: watcher::Error) -> End {
    match error {
        watcher::Error::NoResourceVersion => End::Expired,
        watcher::Error::WatchError(status) if status.code == 410 => End::Expired,
        watcher::Error::WatchError(status) => End::Watch(kube::Error::Api(status).into()),
        watcher::Error::InitialListFailed(error) => End::List(error.into()),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            End::Watch(error.into())
        }
    }
}
