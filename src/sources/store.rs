//! A half of the snapshot that sources fill while others read it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify, OwnedMutexGuard, watch};

use crate::capacity::Fleet;
use crate::snapshot::Infrastructure;

#[derive(Default)]
pub struct Store<H> {
    half: Arc<Mutex<H>>,
    changed: Notify,
}

impl<H> Store<H> {
    /// Runs an edit, which says whether any fact changed.
    pub async fn edit(&self, edit: impl FnOnce(&mut H) -> bool) {
        if edit(&mut *self.half.lock().await) {
            self.changed.notify_one();
        }
    }

    /// Holds the watches back while the guard lives. That spares a copy of a large half.
    pub async fn hold(&self) -> OwnedMutexGuard<H> {
        self.half.clone().lock_owned().await
    }

    /// Returns once there has been a change since it last returned. For one reader.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

/// Turns each change of the infrastructure into a new [`Fleet`]. Readers take the latest and never
/// wait for this.
pub async fn publish_fleet(store: Arc<Store<Infrastructure>>, fleet: watch::Sender<Arc<Fleet>>) {
    loop {
        store.changed().await;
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
