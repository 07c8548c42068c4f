//! `/healthz`, `/readyz` and `/metrics`.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use super::Metrics;
use crate::groups::Fleet;
use crate::snapshot::{Doubts, Trust};

pub struct Health {
    registry: Registry,
    metrics: Arc<Metrics>,
    fleet: watch::Receiver<Arc<Fleet>>,
    /// Why the webhook cannot take requests, apart from its snapshot.
    obstacle: Box<dyn Fn() -> Option<&'static str> + Send + Sync>,
    /// Stays set: through an API server outage the webhook can still do upkeep, which needs no
    /// snapshot.
    has_synced: AtomicBool,
}

impl Health {
    pub fn new(
        registry: Registry,
        metrics: Arc<Metrics>,
        fleet: watch::Receiver<Arc<Fleet>>,
        obstacle: impl Fn() -> Option<&'static str> + Send + Sync + 'static,
    ) -> Self {
        Self {
            registry,
            metrics,
            fleet,
            obstacle: Box::new(obstacle),
            has_synced: AtomicBool::new(false),
        }
    }

    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics));
        let server = axum_server::from_tcp(listener)?
            .first_request_timeout(std::time::Duration::from_secs(5));
        server
            .http1_only()
            .serve(routes.with_state(Arc::new(self)).into_make_service())
            .await
    }
}

async fn ready(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let is_synced = health.fleet.borrow().snapshot.is(Trust::Synced);
    let has_synced = health.has_synced.fetch_or(is_synced, Ordering::Relaxed) || is_synced;
    match (health.obstacle)().or((!has_synced).then_some("the cluster is not read yet")) {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    health.metrics.observe_fleet(&health.fleet.borrow());
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &health.registry);
    let status = if encoded.is_ok() {
        StatusCode::OK
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    (status, [(header::CONTENT_TYPE, format)], text)
}
