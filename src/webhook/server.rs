//! `POST /mutate` and `POST /validate` over TLS.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use axum::body::Body;
use axum::extract::Request;
use axum::handler::HandlerWithoutStateExt;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum_server::Handle;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use tokio::sync::watch;

use super::certificate::{Served, provider};
use super::limits::{self, ConnectionLimit};
use super::review::{self, Route, Verdict};
use crate::api::Timestamp;
use crate::capacity::Fleet;

const ROUTES: [&str; 2] = ["mutate", "validate"];
const VERDICTS: [&str; 5] = ["unchanged", "patched", "denied", "not_understood", "refused"];

pub struct Webhook {
    fleet: watch::Receiver<Arc<Fleet>>,
    /// Set on shutdown. Answers then close their connection, so that the API server moves to another replica
    /// before this one stops listening.
    pub draining: AtomicBool,
    /// By [`Route`] and [`Verdict`], looked up once.
    requests: [[Counter; 5]; 2],
    latency: [Histogram; 2],
}

impl Webhook {
    pub fn new(fleet: watch::Receiver<Arc<Fleet>>, registry: &mut Registry) -> Self {
        let requests = Family::<[(&str, &str); 2], Counter>::default();
        let latency = Family::<[(&str, &str); 1], Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(25e-6, 4.0, 9))
        });
        registry.register("admission_requests", "Admission reviews by route and outcome", requests.clone());
        registry.register_with_unit(
            "admission_duration",
            "Time to answer a review",
            Unit::Seconds,
            latency.clone(),
        );
        Self {
            fleet,
            draining: AtomicBool::new(false),
            requests: ROUTES.map(|route| {
                VERDICTS
                    .map(|verdict| requests.get_or_create(&[("route", route), ("outcome", verdict)]).clone())
            }),
            latency: ROUTES.map(|route| latency.get_or_create(&[("route", route)]).clone()),
        }
    }

    async fn handle(&self, route: Route, body: Body) -> Response {
        let started = Instant::now();
        let answer = limits::read_body(body).await.and_then(|(body, _memory)| {
            let fleet = self.fleet.borrow().clone();
            review::answer(route, &body, &fleet, Timestamp::now())
                .map_err(|reason| (StatusCode::BAD_REQUEST, reason))
        });
        let (verdict, mut response) = match answer {
            Ok((verdict, json)) => {
                let mut response = Response::new(json.into());
                response
                    .headers_mut()
                    .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                (verdict, response)
            }
            Err(refusal) => (Verdict::Refused, refusal.into_response()),
        };
        if self.draining.load(Ordering::Relaxed) {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.requests[route as usize][verdict as usize].inc();
        self.latency[route as usize].observe(started.elapsed().as_secs_f64());
        response
    }
}

/// Serves until the handle says to stop.
pub async fn serve(
    webhook: Arc<Webhook>,
    listener: TcpListener,
    certificate: Arc<Served>,
    handle: Handle<SocketAddr>,
) -> std::io::Result<()> {
    // Two fixed paths need no Router, which allocates on every request.
    let app = move |request: Request| async move {
        match (request.method() == Method::POST, request.uri().path()) {
            (true, "/mutate") => webhook.handle(Route::Mutate, request.into_body()).await,
            (true, "/validate") => webhook.handle(Route::Validate, request.into_body()).await,
            (false, "/mutate" | "/validate") => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    };

    let tls = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut tls = tls.map_err(std::io::Error::other)?.with_no_client_auth().with_cert_resolver(certificate);
    // The API server speaks HTTP/1.1 to a Service, so that its requests spread over the replicas.
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls)))
        .handshake_timeout(limits::SLOW_CLIENT)
        .acceptor(ConnectionLimit::default());
    let mut server = axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .http1_only()
        .first_request_timeout(limits::SLOW_CLIENT)
        .handle(handle);
    server
        .http_builder()
        .http1()
        .timer(hyper_util::rt::TokioTimer::new())
        .header_read_timeout(limits::IDLE_CONNECTION)
        .max_buf_size(limits::MAX_HEADER_BYTES)
        .writev(false);
    server.serve(app.into_make_service()).await
}
