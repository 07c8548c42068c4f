//! Reaching AWS as the `aws` program does: through its proxy, and with its certificate bundle.

use std::time::Duration;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::{Connector, tls};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
    SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use axum::http::Uri;

use crate::sources::connect::proxy;

const CONNECT_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug)]
struct Routes {
    direct: Connector,
    /// By the name of the proxy's variable.
    proxied: Vec<(&'static str, Connector)>,
}

pub fn client() -> Result<SharedHttpClient, String> {
    let mut trusted = tls::TrustStore::default();
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        trusted = trusted.with_pem_certificate(
            bundle(path.as_ref())
                .map_err(|error| format!("cannot use AWS_CA_BUNDLE: {error:#}"))?,
        );
    }
    let context = tls::TlsContext::builder()
        .with_trust_store(trusted)
        .build()
        .map_err(|error| error.to_string())?;
    let connector = |proxy: ProxyConfig| {
        let settings = HttpConnectorSettings::builder().connect_timeout(CONNECT_PATIENCE);
        let ring = tls::rustls_provider::CryptoMode::Ring;
        Connector::builder()
            .connector_settings(settings.build())
            .proxy_config(proxy)
            .tls_provider(tls::Provider::Rustls(ring))
            .tls_context(context.clone())
            .build()
    };
    let mut proxied = Vec::new();
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        // Neither the SDK nor the `aws` program speaks SOCKS. Such a proxy is there for the
        // cluster.
        let Some(url) = proxy::variable(name).filter(|url| !url.starts_with("socks")) else {
            continue;
        };
        let url = if url.contains("://") {
            url
        } else {
            format!("http://{url}")
        };
        let proxy = ProxyConfig::all(url)
            .map_err(|_| format!("{name} is not the URL of an http or https proxy"))?;
        proxied.push((name, connector(proxy)));
    }
    let routes = SharedHttpConnector::new(Routes {
        direct: connector(ProxyConfig::disabled()),
        proxied,
    });
    Ok(http_client_fn(move |_, _| routes.clone()))
}

/// The SDK panics at a certificate that it cannot read.
fn bundle(path: &std::path::Path) -> anyhow::Result<Vec<u8>> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let (bytes, mut roots) = (std::fs::read(path)?, rustls::RootCertStore::empty());
    for certificate in CertificateDer::pem_slice_iter(&bytes) {
        roots.add(certificate?)?;
    }
    anyhow::ensure!(!roots.is_empty(), "it holds no certificate");
    Ok(bytes)
}

impl HttpConnector for Routes {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let server: Uri = request.uri().parse().unwrap_or_default();
        // A node and a pod get their credentials from link-local addresses, which no proxy can
        // reach.
        let host = server.host().unwrap_or_default();
        let is_direct = host.starts_with("169.254.")
            || host.starts_with("[fd00:ec2:")
            || proxy::is_exempt(&server, &proxy::variable);
        let proxied = self
            .proxied
            .iter()
            .find(|(name, _)| !is_direct && *name == proxy::variable_for(&server));
        proxied
            .map_or(&self.direct, |(_, connector)| connector)
            .call(request)
    }
}
