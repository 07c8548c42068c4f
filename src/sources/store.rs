//! A half of the snapshot that sources fill while others read it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use super::Worker;
use crate::consumers::ConsumerCache;
use crate::groups::Fleet;
use crate::snapshot::{Infrastructure, Workloads};

#[derive(Default)]
pub struct Store<H> {
    tables: Arc<Mutex<H>>,
    changed: watch::Sender<()>,
}

impl<H> Store<H> {
    /// Runs an edit, which says whether any fact changed.
    pub async fn edit(&self, edit: impl FnOnce(&mut H) -> bool) {
        if edit(&mut *self.tables.lock().await) {
            self.changed.send_replace(());
        }
    }

    /// Holds the watches back while the guard lives. That spares a copy of a large half.
    pub async fn hold(&self) -> OwnedMutexGuard<H> {
        self.tables.clone().lock_owned().await
    }

    /// Signals each change, starting as if there had just been one.
    pub fn changes(&self) -> watch::Receiver<()> {
        let mut changes = self.changed.subscribe();
        changes.mark_changed();
        changes
    }
}

/// Turns each change of the infrastructure into a new [`Fleet`]. Readers take the latest and never
/// wait for this.
pub async fn publish_fleet(store: Arc<Store<Infrastructure>>, fleet: watch::Sender<Arc<Fleet>>) {
    let mut changes = store.changes();
    while changes.changed().await.is_ok() {
        let started = Instant::now();
        let snapshot = store.hold().await.clone();
        match tokio::task::spawn_blocking(|| Fleet::new(snapshot)).await {
            Ok(next) => _ = fleet.send_replace(Arc::new(next)),
            Err(error) => tracing::error!(%error, "cannot work out the node groups"),
        }
        // Under churn this takes at most a tenth of a core.
        tokio::time::sleep(
            (started.elapsed() * 9).clamp(Duration::from_millis(10), Duration::from_secs(1)),
        )
        .await;
    }
}

/// The same for who uses which volume. That also depends on the nodes.
pub async fn publish_consumers(
    store: Arc<Store<Workloads>>,
    mut fleets: watch::Receiver<Arc<Fleet>>,
    cache: watch::Sender<Arc<ConsumerCache>>,
    worker: Worker,
) {
    let mut changes = store.changes();
    loop {
        tokio::select! {
            _ = changes.changed() => {}
            Ok(()) = fleets.changed() => {}
        }
        let workloads = store.hold().await;
        changes.mark_unchanged();
        let (fleet, started) = (fleets.borrow_and_update().clone(), Instant::now());
        let last_pods = cache.borrow().last_pods.clone();
        match worker
            .run(move || ConsumerCache::new(&fleet, &workloads, &last_pods))
            .await
        {
            Ok(next) => _ = cache.send_replace(Arc::new(next)),
            Err(error) => tracing::error!(%error, "cannot work out who uses which volume"),
        }
        tokio::time::sleep((started.elapsed() * 9).max(Duration::from_millis(10))).await;
    }
}
