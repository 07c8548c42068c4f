//! Opening a connection to the API server, directly or through a proxy.

use std::io;
use std::time::Duration;

use axum::http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use kube::Config;
use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use super::proxy::Proxy;

const PATIENCE: Duration = Duration::from_secs(5);
const SOCKS_PORT: u16 = 1080;

/// It is encrypted if the proxy is an https one. The server's own TLS goes on top.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
enum Way {
    Direct,
    Socks(Proxy),
    /// As in kubectl, an https proxy is trusted by the cluster's own authority.
    Tunnel(Proxy, Option<HttpsConnector<HttpConnector>>),
}

pub fn through(
    proxy: Option<Proxy>,
    config: &Config,
) -> kube::Result<BoxCloneSyncService<Uri, Stream, io::Error>> {
    let named = proxy
        .as_ref()
        .map(|proxy| format!("through the proxy {}: ", proxy.uri()))
        .unwrap_or_default();
    let way = match proxy {
        None => Way::Direct,
        Some(proxy) => match proxy.uri().scheme_str() {
            Some("http") => Way::Tunnel(proxy, None),
            Some("https") => {
                let mut config = config.clone();
                config.tls_server_name = None;
                Way::Tunnel(proxy, Some(config.rustls_https_connector()?))
            }
            _ => Way::Socks(proxy),
        },
    };
    Ok(BoxCloneSyncService::new(service_fn(move |server: Uri| {
        let (way, named) = (way.clone(), named.clone());
        async move {
            let opened = tokio::time::timeout(PATIENCE, way.open(server)).await;
            opened
                .unwrap_or_else(|_| Err("connecting timed out".into()))
                .map_err(|error| {
                    let cause = anyhow::Error::from_boxed(error);
                    io::Error::other(format!("{named}{}", cause.root_cause()))
                })
        }
    })))
}

impl Way {
    async fn open(self, server: Uri) -> Result<Stream, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        Ok(match self {
            Self::Direct => tcp.oneshot(server).await?.into(),
            Self::Socks(proxy) => {
                let (host, port) = (
                    proxy.uri().host().unwrap_or_default(),
                    proxy.uri().port_u16().unwrap_or(SOCKS_PORT),
                );
                let mut socks = SocksV5::new(format!("socks5://{host}:{port}").parse()?, tcp);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                socks.oneshot(server).await?.into()
            }
            Self::Tunnel(proxy, None) => tunnel(&proxy, tcp).oneshot(server).await?.into(),
            Self::Tunnel(proxy, Some(tls)) => tunnel(&proxy, tls).oneshot(server).await?,
        })
    }
}

fn tunnel<C>(proxy: &Proxy, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.uri().clone(), connector);
    match proxy.basic_auth() {
        Some(credentials) => tunnel.with_auth(credentials.clone()),
        None => tunnel,
    }
}
