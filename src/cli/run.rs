//! `volumeguard run`

use std::io::IsTerminal;

use anyhow::Context;
use tracing_subscriber::EnvFilter;

use super::args::{ClusterArgs, RunArgs, TextOrJson};
use crate::operator::webhook::certificate::CertificateSettings;
use crate::operator::{self, Settings};

pub async fn run(args: &RunArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    start_logging(args)?;
    let connection = cluster.connect().await?;
    let settings = Settings {
        webhook_addr: args.webhook_addr,
        metrics_addr: args.metrics_addr,
        aws_poll_interval: args.aws_poll_interval,
        lease_duration: args.lease_duration,
        watch_timeout: args.watch_timeout,
        shutdown_delay: args.shutdown_delay,
        certificate: CertificateSettings {
            mode: args.cert_mode,
            namespace: connection.namespace.clone(),
            name: args.name.clone(),
            secret: args
                .cert_secret
                .clone()
                .unwrap_or_else(|| format!("{}-tls", args.name)),
            lifetime: args.cert_lifetime,
        },
    };
    Box::pin(operator::run(connection.client.clone(), settings))
        .await
        .map(|()| 0)
}

fn start_logging(args: &RunArgs) -> anyhow::Result<()> {
    // kube logs each failed call. We log those that matter, with their context.
    let filter = EnvFilter::try_new(format!(
        "kube_client=off,kube_runtime=error,aws=warn,{}",
        args.log_level
    ));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter.context("--log-level is not a filter")?)
        .with_writer(std::io::stderr);
    match args.log_format {
        TextOrJson::Json => logs.json().flatten_event(true).init(),
        TextOrJson::Text => logs
            .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .init(),
    }
    Ok(())
}
