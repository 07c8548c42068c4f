//! Keeps the Secret, the webhook configurations' `caBundle` and the served certificate in
//! agreement.
//!
//! Every replica does this, leader or not: each write has a precondition, so they converge.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::ServingCertificate;
use super::material::{Leaf, Material};
use crate::api::names;
use crate::sources::Backoff;
use crate::sources::cluster::call;

/// How long every API server gets to see a new `caBundle` before the certificate that needs it is
/// served.
const SETTLE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum CertificateMode {
    /// Issue and renew the certificate, and set caBundle
    SelfManaged,
    /// Read the Secret; cert-manager writes it and sets caBundle
    CertManager,
    /// Read the Secret, and set caBundle from its ca.crt
    Secret,
}

pub struct CertificateSettings {
    pub mode: CertificateMode,
    pub namespace: String,
    /// Of the Service and of both webhook configurations.
    pub name: String,
    pub secret: String,
    pub lifetime: Duration,
}

pub struct Keeper {
    settings: CertificateSettings,
    secrets: Api<Secret>,
    configurations: [Api<DynamicObject>; 2],
    served: Arc<ServingCertificate>,
    expiry: Gauge,
    /// A new certificate, and since when it is trusted.
    waiting: Option<(Vec<u8>, Instant)>,
}

impl Keeper {
    pub fn new(
        client: &Client,
        settings: CertificateSettings,
        served: Arc<ServingCertificate>,
        registry: &mut Registry,
    ) -> Self {
        let expiry = Gauge::default();
        registry.register_with_unit(
            "certificate_expiry_timestamp",
            "When the served certificate expires",
            Unit::Seconds,
            expiry.clone(),
        );
        let kinds = [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ];
        Self {
            secrets: Api::namespaced(client.clone(), &settings.namespace),
            configurations: kinds.map(|kind| Api::all_with(client.clone(), &kind)),
            settings,
            served,
            expiry,
            waiting: None,
        }
    }

    /// Runs until dropped. The watches only say when to look; each step reads afresh.
    pub async fn run(mut self) {
        let named = |name: &str| {
            watcher::Config::default()
                .fields(&format!("metadata.name={name}"))
                .timeout(60)
        };
        let secret = watcher(self.secrets.clone(), named(&self.settings.secret))
            .default_backoff()
            .map(drop)
            .boxed();
        let configurations = self.configurations.clone().map(|api| {
            let changes = watcher(api, named(&self.settings.name));
            changes.default_backoff().map(drop).boxed()
        });
        let mut changes = futures::stream::select_all(configurations.into_iter().chain([secret]))
            .ready_chunks(16);
        let mut backoff = Backoff::up_to(Duration::from_secs(5));
        loop {
            let delay = match self.step().await {
                Ok(delay) => {
                    backoff.reset();
                    delay
                }
                Err(error) => {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "cannot bring the certificate up to date; trying again"
                    );
                    backoff.step()
                }
            };
            _ = tokio::time::timeout(delay, changes.next()).await;
        }
    }

    /// Returns how long to wait if nothing changes.
    async fn step(&mut self) -> anyhow::Result<Duration> {
        // Configurations first: their resource versions then refuse a bundle from a Secret that has
        // since changed.
        let mut configurations = Vec::new();
        for api in self
            .configurations
            .iter()
            .filter(|_| self.settings.mode != CertificateMode::CertManager)
        {
            let found = call(api.get_opt(&self.settings.name))
                .await
                .context("cannot read the webhook configuration")?;
            configurations.extend(found.map(|found| (api, found)));
        }
        let name = &self.settings.secret;
        let secret = call(self.secrets.get_opt(name))
            .await
            .with_context(|| format!("cannot read Secret {name}"))?;
        let entry = |key: &str| {
            let bytes = secret.as_ref().and_then(|own| own.data.as_ref()?.get(key));
            bytes.map(|bytes| bytes.0.clone()).unwrap_or_default()
        };
        let material = Material {
            chain: entry("tls.crt"),
            key: entry("tls.key"),
            bundle: entry("ca.crt"),
        };

        if self.settings.mode == CertificateMode::SelfManaged {
            let trusted: Vec<u8> = configurations
                .iter()
                .flat_map(|(_, found)| bundles(found))
                .flatten()
                .collect();
            let host = format!("{}.{}.svc", self.settings.name, self.settings.namespace);
            if let Some(next) = material.next(
                &host,
                &trusted,
                self.settings.lifetime,
                OffsetDateTime::now_utc(),
            )? {
                self.store(secret.as_ref(), next).await?;
                return Ok(Duration::from_millis(50));
            }
        }
        anyhow::ensure!(secret.is_some(), "Secret {name} does not exist");
        let leaf = material.leaf().with_context(|| format!("Secret {name}"))?;
        for (api, found) in configurations
            .iter()
            .filter(|_| !material.bundle.is_empty())
        {
            publish(api, found, &material.bundle).await?;
        }
        Ok(self
            .serve(leaf, material.chain)
            .unwrap_or((self.settings.lifetime / 20).min(Duration::from_mins(1))))
    }

    async fn store(&self, old: Option<&Secret>, next: Material) -> anyhow::Result<()> {
        let name = &self.settings.secret;
        let data = json!({
            "tls.crt": ByteString(next.chain),
            "tls.key": ByteString(next.key),
            "ca.crt": ByteString(next.bundle),
        });
        let (manager, patch) = match old {
            Some(old) => (
                names::MANAGER.to_owned(),
                Patch::Merge(json!({
                    "metadata": {"resourceVersion": old.metadata.resource_version},
                    "data": data,
                })),
            ),
            // Unlike a POST, an apply lets RBAC restrict creation to one name. Under a manager of
            // its own, the slower of two replicas gets a conflict and does not overwrite the first.
            None => (
                format!("{}-{:08x}", names::MANAGER, fastrand::u32(..)),
                Patch::Apply(json!({
                    "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "data": data,
                    "metadata": {"name": name, "labels": {names::MANAGED_BY: names::MANAGER}},
                })),
            ),
        };
        let params = PatchParams::apply(&manager);
        match call(self.secrets.patch(name, &params, &patch)).await {
            Ok(_) => tracing::info!(secret = name, "stored the certificate"),
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot write Secret {name}")),
        }
        Ok(())
    }

    /// Serves the leaf, or returns how long it must still wait.
    fn serve(&mut self, leaf: Leaf, chain: Vec<u8>) -> Option<Duration> {
        let current = self.served.get();
        if current
            .as_ref()
            .is_some_and(|current| current.cert == leaf.key.cert)
        {
            return None;
        }
        let since = self
            .waiting
            .take()
            .filter(|(waiting, _)| *waiting == chain)
            .map_or_else(Instant::now, |(_, since)| since);
        // Another's Secret names only its new CA, so the old certificate is of no use once that is
        // published.
        let has_overlap = self.settings.mode == CertificateMode::SelfManaged
            && self.expiry.get() > OffsetDateTime::now_utc().unix_timestamp();
        if let Some(left) = SETTLE.checked_sub(since.elapsed()).filter(|_| has_overlap) {
            self.waiting = Some((chain, since));
            return Some(left);
        }
        tracing::info!(expires = %leaf.expires, "serving a new certificate");
        self.expiry.set(leaf.expires.unix_timestamp());
        self.served.set(leaf.key);
        None
    }
}

/// The `caBundle` of each webhook in a configuration.
fn bundles(configuration: &DynamicObject) -> impl Iterator<Item = Vec<u8>> {
    let bundle = |webhook: &Value| {
        serde_json::from_value::<ByteString>(webhook["clientConfig"]["caBundle"].clone())
            .unwrap_or_default()
            .0
    };
    let webhooks = configuration.data["webhooks"].as_array();
    webhooks.into_iter().flatten().map(bundle)
}

/// A JSON patch, so that the chart never owns the field and an upgrade leaves it alone.
async fn publish(
    api: &Api<DynamicObject>,
    configuration: &DynamicObject,
    bundle: &[u8],
) -> anyhow::Result<()> {
    let stale = bundles(configuration)
        .enumerate()
        .filter(|(_, own)| own != bundle);
    let set = |(index, _)| {
        json!({
            "op": "add",
            "path": format!("/webhooks/{index}/clientConfig/caBundle"),
            "value": ByteString(bundle.to_vec()),
        })
    };
    let mut operations: Vec<_> = stale.map(set).collect();
    if operations.is_empty() {
        return Ok(());
    }
    operations.push(json!({
        "op": "replace",
        "path": "/metadata/resourceVersion",
        "value": configuration.metadata.resource_version,
    }));
    let patch = Patch::<()>::Json(serde_json::from_value(operations.into())?);
    let name = configuration.metadata.name.as_deref().unwrap_or_default();
    call(api.patch(name, &PatchParams::apply(names::MANAGER), &patch))
        .await
        .context("cannot set caBundle")?;
    tracing::info!(name, "set caBundle");
    Ok(())
}
