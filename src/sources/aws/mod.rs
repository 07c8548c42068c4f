//! This cluster's Auto Scaling groups, with the labels and taints of its EKS managed groups.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_autoscaling::error::{ErrorMetadata, ProvideErrorMetadata};
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter, TagDescription};
use aws_sdk_eks::types::Nodegroup;
use tokio::sync::watch;

use super::{Backoff, Store};
use crate::api::{Aws, names};
use crate::aws::Zone;
use crate::groups::Fleet;
use crate::k8s::{Effect, Taint};
use crate::snapshot::{
    AwsGroups, Infrastructure, ManagedGroup, Meta, Object, Policy, ScalingGroup, State,
};
use crate::text::Str;

mod http;

/// A managed group's labels seldom change, and each costs a call.
const MANAGED_GROUP_POLLS: u32 = 10;

/// Polls AWS while the policy asks for it. Runs until dropped.
pub async fn poll(
    store: Arc<Store<Infrastructure>>,
    mut fleet: watch::Receiver<Arc<Fleet>>,
    interval: Duration,
) {
    loop {
        let settings = fleet.borrow_and_update().policy.node_groups.aws.clone();
        let poll_for_ever = async {
            let Some(settings) = &settings else {
                store
                    .edit(|half| std::mem::take(&mut half.aws) != AwsGroups::default())
                    .await;
                return std::future::pending().await;
            };
            let mut reader = Reader::new(settings, interval * MANAGED_GROUP_POLLS).await;
            let mut backoff = Backoff::up_to(interval * 4);
            loop {
                let listing = reader.list().await;
                let delay = if let State::Failed(error) = &listing.state {
                    tracing::warn!(%error, "cannot read AWS");
                    backoff.step().max(interval / 10)
                } else {
                    backoff.reset();
                    interval
                };
                store
                    .edit(|half| std::mem::replace(&mut half.aws, listing) != half.aws)
                    .await;
                tokio::time::sleep(delay).await;
            }
        };
        let differs = |fleet: &Arc<Fleet>| fleet.policy.node_groups.aws != settings;
        let is_changed = async { fleet.wait_for(differs).await.is_ok() };
        tokio::select! {
            () = poll_for_ever => {}
            is_changed = is_changed => if !is_changed { return },
        }
    }
}

/// Asks AWS once, if the policy says to. `named` takes the place of the policy's settings.
pub async fn add_groups(infrastructure: &mut Infrastructure, named: Option<Aws>) {
    if named.is_some() {
        let mut policy = infrastructure.policy().cloned().unwrap_or_else(|| Object {
            meta: Meta::named(names::POLICY_NAME.into()),
            facts: Policy::default(),
        });
        policy.facts.spec.node_groups.aws = named;
        infrastructure.policies.insert(policy);
    }
    let policy = infrastructure.policy();
    if let Some(settings) = policy.and_then(|policy| policy.spec.node_groups.aws.clone()) {
        let read = async { Reader::new(&settings, Duration::MAX).await.list().await };
        infrastructure.aws = Box::pin(read).await;
    }
}

pub struct Reader {
    settings: Aws,
    /// Why no call can be made, if so.
    obstacle: Option<String>,
    scaling: aws_sdk_autoscaling::Client,
    eks: aws_sdk_eks::Client,
    /// By Auto Scaling group. `None` for a managed group that is being deleted.
    managed: HashMap<Str, (Instant, Option<Nodegroup>)>,
    managed_lifetime: Duration,
    last: Vec<ScalingGroup>,
}

impl Reader {
    /// Uses the SDK's default chain of credentials, which has IRSA and Pod Identity.
    pub async fn new(settings: &Aws, managed_lifetime: Duration) -> Self {
        let http = http::client();
        let plain = |_| aws_smithy_http_client::Builder::new().build_http();
        let timeouts = TimeoutConfig::builder().operation_timeout(Duration::from_secs(20));
        let mut loader = aws_config::from_env()
            .http_client(http.clone().unwrap_or_else(plain))
            .retry_config(RetryConfig::standard().with_max_attempts(2))
            .timeout_config(timeouts.build());
        if let Some(region) = &settings.region {
            loader = loader.region(aws_config::Region::new(region.clone()));
        }
        let config = loader.load().await;
        Self {
            settings: settings.clone(),
            obstacle: http.err(),
            scaling: aws_sdk_autoscaling::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            managed: HashMap::new(),
            managed_lifetime,
            last: Vec::new(),
        }
    }

    /// After a failure, the groups of earlier listings stay beside those that this one reached.
    pub async fn list(&mut self) -> AwsGroups {
        let mut groups = Vec::new();
        let listed = self.list_groups(&mut groups).await;
        let described = self.add_managed_facts(&mut groups).await;
        if listed.is_err() {
            self.last
                .retain(|old| groups.iter().all(|new| new.name != old.name));
            groups.append(&mut self.last);
        }
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        self.last.clone_from(&groups);
        self.managed
            .retain(|name, _| groups.iter().any(|group| group.name == *name));
        let state = listed
            .and(described)
            .map_or_else(State::Failed, |()| State::Known);
        AwsGroups {
            settings: Some(self.settings.clone()),
            state,
            groups,
        }
    }

    /// A cluster's groups carry one of several tags. Filters are ANDed, but the values of one are
    /// ORed.
    async fn list_groups(&self, groups: &mut Vec<ScalingGroup>) -> Result<(), String> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        let cluster = &self.settings.cluster_name;
        let tagged = Filter::builder()
            .name("tag-key")
            .values(names::EKS_CLUSTER_TAG)
            .values(format!("{}{cluster}", names::CLUSTER_TAG_PREFIX))
            .values(format!("{}{cluster}", names::AUTOSCALER_TAG_PREFIX));
        let mut pages = self
            .scaling
            .describe_auto_scaling_groups()
            .filters(tagged.build())
            .max_records(100)
            .into_paginator()
            .send();
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| describe("DescribeAutoScalingGroups", error))?;
            groups.extend(
                page.auto_scaling_groups()
                    .iter()
                    .filter_map(|group| convert(group, &self.settings.cluster_name)),
            );
        }
        Ok(())
    }

    async fn add_managed_facts(&mut self, groups: &mut [ScalingGroup]) -> Result<(), String> {
        let mut outcome = Ok(());
        for group in groups {
            let Some(name) = group.managed_name() else {
                continue;
            };
            let is_fresh = self
                .managed
                .get(&group.name)
                .is_some_and(|(read, _)| read.elapsed() < self.managed_lifetime);
            if !is_fresh && outcome.is_ok() {
                let request = self
                    .eks
                    .describe_nodegroup()
                    .cluster_name(&self.settings.cluster_name)
                    .nodegroup_name(name.as_str());
                match request.send().await {
                    Ok(found) => {
                        _ = self
                            .managed
                            .insert(group.name.clone(), (Instant::now(), found.nodegroup))
                    }
                    Err(error) if error.code() == Some("ResourceNotFoundException") => {
                        self.managed
                            .insert(group.name.clone(), (Instant::now(), None));
                    }
                    Err(error) => outcome = Err(describe("DescribeNodegroup", error)),
                }
            }
            if let Some((_, Some(managed))) = self.managed.get(&group.name) {
                group.managed = Some(convert_managed(managed));
            }
        }
        outcome
    }
}

/// Without request ids, so that the same failure gives the same status.
fn describe(
    call: &str,
    error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
) -> String {
    if let Some(code) = error.code() {
        return format!(
            "{call}: {code}: {}",
            error.message().unwrap_or("no message")
        );
    }
    // As when STS refuses the credentials: the code is further down the chain.
    let cause =
        |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<ErrorMetadata>() {
            Some(found) => {
                format!(
                    "{}: {}",
                    found.code().unwrap_or_default(),
                    found.message().unwrap_or_default()
                )
            }
            None => cause.to_string(),
        };
    format!(
        "{call}: {}",
        crate::text::join(anyhow::Error::from(error).chain().map(cause), ": ")
    )
}

fn convert(group: &AutoScalingGroup, cluster: &str) -> Option<ScalingGroup> {
    let size = |size: Option<i32>| {
        size.and_then(|size| size.try_into().ok())
            .unwrap_or_default()
    };
    let tag =
        |tag: &TagDescription| Some((tag.key()?.into(), tag.value().unwrap_or_default().into()));
    let first_type = || {
        let template = group.mixed_instances_policy()?.launch_template()?;
        template.overrides().first()?.instance_type()
    };
    let converted = ScalingGroup {
        stamp: Default::default(),
        name: group.auto_scaling_group_name().unwrap_or_default().into(),
        zones: group
            .availability_zones()
            .iter()
            .map(|zone| Zone::new(zone))
            .collect(),
        min_size: size(group.min_size()),
        max_size: size(group.max_size()),
        desired: size(group.desired_capacity()),
        tags: group.tags().iter().filter_map(tag).collect(),
        instances: group
            .instances()
            .iter()
            .filter_map(|instance| instance.instance_id())
            .map(Str::from)
            .collect(),
        instance_type: first_type().map(Str::from),
        is_launch_suspended: group
            .suspended_processes()
            .iter()
            .any(|process| process.process_name() == Some("Launch")),
        managed: None,
    };
    // A group has a status only while it is being deleted.
    (converted.clusters().contains(cluster) && group.status().is_none_or(str::is_empty))
        .then_some(converted)
}

fn convert_managed(managed: &Nodegroup) -> ManagedGroup {
    let taint = |taint: &aws_sdk_eks::types::Taint| {
        let effect = Effect::of_eks(taint.effect()?.as_str());
        Some(Taint {
            key: taint.key()?.into(),
            value: taint.value().unwrap_or_default().into(),
            effect,
        })
    };
    let capacity_type = managed
        .capacity_type()
        .map(|kind| (names::EKS_CAPACITY_TYPE.into(), kind.as_str().into()));
    let labels = managed
        .labels()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.into(), value.into()));
    ManagedGroup {
        labels: capacity_type.into_iter().chain(labels).collect(),
        taints: managed.taints().iter().filter_map(taint).collect(),
        instance_type: managed.instance_types().first().map(Str::from),
        tags: managed
            .tags()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        is_windows: managed
            .ami_type()
            .is_some_and(|ami| ami.as_str().starts_with("WINDOWS")),
    }
}
