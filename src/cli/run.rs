//! `volumeguard run`: wires the operator together, and takes it down in order.

use std::io::IsTerminal;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing_subscriber::EnvFilter;

use super::args::{ClusterArgs, RunArgs, TextOrJson};
use crate::capacity::Fleet;
use crate::controller::{Election, Health, Leader, Metrics};
use crate::snapshot::Capacity;
use crate::sources::{self, Store};
use crate::webhook::certificate::{Keeper, Served, Settings};
use crate::webhook::{self, Webhook};

/// How long requests in flight get to finish. The API server waits no longer for one.
const DRAIN: Duration = Duration::from_secs(5);

pub async fn run(args: &RunArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    start_logging(args)?;
    let stop = stop_signal()?;
    let config = cluster.config().await?;
    let namespace = config.default_namespace.clone();
    let client = Client::try_from(config)?;
    let host = std::env::var("POD_NAME")
        .or_else(|_| std::env::var("HOSTNAME"))
        .unwrap_or_else(|_| args.name.clone());
    let identity = format!("{host}_{:08x}", fastrand::u32(..));
    let (webhook_listener, health_listener) = (listen(args.webhook_addr)?, listen(args.metrics_addr)?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace, webhook = %args.webhook_addr, "starting");

    let mut registry = Registry::with_prefix("volumeguard");
    let (publish, fleet) = watch::channel(Arc::new(Fleet::new(Capacity::default())));
    let (announce_crds, crds) = watch::channel(());
    let (capacity, certificate) = (Arc::new(Store::default()), Arc::new(Served::default()));
    let webhook = Arc::new(Webhook::new(fleet.clone(), &mut registry));
    let metrics = Arc::new(Metrics::new(&mut registry));
    let settings = Settings {
        mode: args.cert_mode,
        namespace: namespace.clone(),
        name: args.name.clone(),
        secret: args.cert_secret.clone().unwrap_or_else(|| format!("{}-tls", args.name)),
        lifetime: args.cert_lifetime,
    };

    // None of these ends by itself. If one does, the process exits and Kubernetes starts another.
    let mut tasks = JoinSet::new();
    tasks.spawn(Keeper::new(&client, settings, certificate.clone(), &mut registry).run());
    tasks.spawn(sources::crd_changes(client.clone(), announce_crds));
    tasks.spawn(sources::watch_all::<Capacity>(client.clone(), capacity.clone(), crds.clone()));
    tasks.spawn(sources::aws::poll(capacity.clone(), fleet.clone(), args.aws_poll_interval));
    tasks.spawn(sources::publish_fleet(capacity, publish));

    let health = Health::new(registry, metrics.clone(), fleet.clone(), {
        let (webhook, certificate) = (webhook.clone(), certificate.clone());
        move || {
            let is_draining = webhook.draining.load(Ordering::Relaxed);
            is_draining
                .then_some("shutting down")
                .or(certificate.get().is_none().then_some("no certificate yet"))
        }
    });
    tasks.spawn(async { _ = health.serve(health_listener).await });
    // Admission has threads of its own, so that it never waits for a list to be parsed.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    let admission = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("webhook")
        .enable_all()
        .build()?;
    let handle = axum_server::Handle::new();
    let mut server =
        admission.spawn(webhook::serve(webhook.clone(), webhook_listener, certificate, handle.clone()));

    let (mut election, term) = Election::new(client.clone(), &namespace, &args.name, &identity);
    let outcome = tokio::select! {
        () = stop => Ok(0),
        () = election.run() => Err(anyhow::anyhow!("the election ended")),
        () = Leader { client, term, fleet, crds, metrics: metrics.clone(), identity, name: args.name.clone() }.run() => Err(anyhow::anyhow!("the controller ended")),
        ended = tasks.join_next() => Err(anyhow::anyhow!("a background task ended: {ended:?}")),
        ended = &mut server => Err(anyhow::anyhow!("the webhook ended: {ended:?}")),
    };

    tracing::info!("shutting down");
    metrics.stop_leading();
    webhook.draining.store(true, Ordering::Relaxed);
    tokio::join!(election.release(), tokio::time::sleep(args.shutdown_delay));
    handle.graceful_shutdown(Some(DRAIN));
    if !server.is_finished() {
        _ = server.await;
    }
    admission.shutdown_background();
    outcome
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn start_logging(args: &RunArgs) -> anyhow::Result<()> {
    // kube logs each failed call. We log those that matter, with their context.
    let filter =
        EnvFilter::try_new(format!("kube_client=off,kube_runtime=error,aws=warn,{}", args.log_level));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter.context("--log-level is not a filter")?)
        .with_writer(std::io::stderr);
    match args.log_format {
        TextOrJson::Json => logs.json().flatten_event(true).init(),
        TextOrJson::Text => {
            logs.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
    }
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
