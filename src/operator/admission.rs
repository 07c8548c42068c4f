//! The webhook has threads of its own, so that it never waits for a list to be parsed.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum_server::Handle;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::webhook::certificate::ServingCertificate;
use super::webhook::{self, Webhook};

const MAX_THREADS: usize = 4;
/// How long requests in flight get to finish. The API server waits no longer for one.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Admission {
    webhook: Arc<Webhook>,
    runtime: Runtime,
    handle: Handle<SocketAddr>,
    pub server: JoinHandle<io::Result<()>>,
}

impl Admission {
    pub fn start(
        webhook: Arc<Webhook>,
        listener: TcpListener,
        certificate: Arc<ServingCertificate>,
    ) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .thread_name("webhook")
            .enable_all()
            .build()?;
        let handle = Handle::new();
        let serve = webhook::serve(webhook.clone(), listener, certificate, handle.clone());
        let server = runtime.spawn(serve);
        Ok(Self {
            webhook,
            runtime,
            handle,
            server,
        })
    }

    /// Goes on answering for `delay`, while the API server learns that this replica is not ready.
    pub async fn stop_after(self, delay: Duration) {
        self.webhook.draining.store(true, Ordering::Relaxed);
        tokio::time::sleep(delay).await;
        self.handle.graceful_shutdown(Some(DRAIN));
        if !self.server.is_finished() {
            _ = self.server.await;
        }
        self.runtime.shutdown_background();
    }
}
