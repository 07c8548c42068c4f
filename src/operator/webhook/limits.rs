//! What one client may take of the webhook: connections, memory and time.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use axum_server::accept::Accept;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// An update carries two objects, and the API server takes none over 3 MiB.
const MAX_BODY: usize = 8 << 20;
/// Bodies up to this size, which is every usual one, never wait for larger ones.
const SMALL_BODY: usize = 64 << 10;
/// The memory for all larger bodies together.
static LARGE_BODIES: Semaphore = Semaphore::const_new(3 * MAX_BODY);

/// Parsing takes memory for each value, and some checks hold one list against another. The largest
/// real classes and pools have a few thousand values, and a workload has its managed fields too.
pub const MAX_VALUES_IN_REVIEW: usize = 50_000;
pub const MAX_VALUES_IN_OBJECT: usize = 10_000;
const MAX_CONNECTIONS: usize = 512;
pub const MAX_HEADER_BYTES: usize = 32 << 10;
/// For a handshake, a first request or a body. The API server has given up by then.
pub const SLOW_CLIENT: Duration = Duration::from_secs(5);
/// Longer than the 90 s after which the API server closes an idle connection itself. If we closed
/// first, a review could be sent into the closing connection and fail open.
pub const IDLE_CONNECTION: Duration = Duration::from_secs(100);

pub type Rejection = (StatusCode, String);

/// Reads a body within the limits. The permit stands for its memory.
pub async fn read_body(body: Body) -> Result<(Bytes, Option<SemaphorePermit<'static>>), Rejection> {
    let too_large = || {
        let message = format!("the body is larger than {} MiB", MAX_BODY >> 20);
        (StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let length = body.size_hint().exact().map_or(MAX_BODY, |length| {
        usize::try_from(length).unwrap_or(usize::MAX)
    });
    let bytes = u32::try_from(length)
        .ok()
        .filter(|_| length <= MAX_BODY)
        .ok_or_else(too_large)?;
    let permit = (length > SMALL_BODY)
        .then(|| LARGE_BODIES.try_acquire_many(bytes))
        .transpose();
    let crowded = "too many large requests at once";
    let permit = permit.map_err(|_| (StatusCode::TOO_MANY_REQUESTS, crowded.to_owned()))?;
    match tokio::time::timeout(SLOW_CLIENT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(collected)) => Ok((collected.to_bytes(), permit)),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err((
            StatusCode::BAD_REQUEST,
            format!("cannot read the body: {error}"),
        )),
        Err(_) => Err((
            StatusCode::REQUEST_TIMEOUT,
            "the body came too slowly".to_owned(),
        )),
    }
}

/// Closes a connection at once when too many are open.
#[derive(Clone)]
pub struct ConnectionLimit(Arc<Semaphore>);

impl Default for ConnectionLimit {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_CONNECTIONS)))
    }
}

impl<S> Accept<TcpStream, S> for ConnectionLimit {
    type Stream = Counted;
    type Service = S;
    type Future = std::future::Ready<io::Result<(Counted, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let permit = self.0.clone().try_acquire_owned().map_err(io::Error::other);
        std::future::ready(stream.set_nodelay(true).and(permit).map(|permit| {
            (
                Counted {
                    stream,
                    _permit: permit,
                },
                service,
            )
        }))
    }
}

pub struct Counted {
    stream: TcpStream,
    _permit: OwnedSemaphorePermit,
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
