//! The violations as an OpenReports ClusterReport, where that CRD is installed.

use std::time::{Duration, Instant};

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::reconciler::Latest;
use super::{Leader, events, status};
use crate::api::{Severity, names};
use crate::rules::{Finding, Report};
use crate::sources::cluster::{CallError, call};

/// How soon a report that someone deleted or edited is put right.
const RECHECK: Duration = Duration::from_secs(30);

pub async fn run(leader: &Leader, mut latest: watch::Receiver<Latest>) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "openreports.io",
        "v1alpha1",
        "ClusterReport",
    ));
    let api = Api::<DynamicObject>::all_with(leader.client.clone(), &resource);
    let mut crds = leader.crds.clone();
    let mut checked: Option<(Value, Instant)> = None;
    while latest.changed().await.is_ok() {
        let Some(wanted) = latest.borrow_and_update().as_deref().map(content) else {
            continue;
        };
        let is_current = checked
            .as_ref()
            .is_some_and(|(known, when)| *known == wanted && when.elapsed() < RECHECK);
        if is_current && !crds.has_changed().unwrap_or_default() {
            continue;
        }
        crds.mark_unchanged();
        let outcome = write(leader, &api, &wanted).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is(404)) {
            tracing::warn!(%error, "cannot write the ClusterReport");
        }
        // A CRD that has only just come answers 429 for a moment.
        checked = (!outcome.is_err_and(|error| error.is(429))).then(|| (wanted, Instant::now()));
    }
}

async fn write(leader: &Leader, api: &Api<DynamicObject>, wanted: &Value) -> Result<(), CallError> {
    // A list tells a missing CRD (404) from a missing report (empty).
    let stored =
        call(api.list(&ListParams::default().fields(&format!("metadata.name={}", names::MANAGER))))
            .await?;
    let is_same = |stored: &DynamicObject| {
        ["summary", "results"]
            .iter()
            .all(|field| stored.data[field] == wanted[field])
    };
    let Some(policy) = leader
        .fleet
        .borrow()
        .snapshot
        .policy()
        .map(|policy| policy.meta.uid)
    else {
        return Ok(());
    };
    if stored.items.iter().any(is_same) {
        return Ok(());
    }
    let mut report = wanted.clone();
    // Owned by the policy, so that it goes with it: the operator deletes nothing.
    let owner = json!({
        "apiVersion": format!("{}/v1alpha1", names::GROUP),
        "kind": "VolumePolicy",
        "name": names::POLICY_NAME,
        "uid": policy.to_string(),
    });
    report["metadata"] = json!({
        "name": names::MANAGER,
        "labels": {names::MANAGED_BY: names::MANAGER},
        "ownerReferences": [owner],
    });
    let (params, patch) = (PatchParams::apply(names::MANAGER), Patch::Apply(report));
    let params = params.force();
    let apply = api.patch(names::MANAGER, &params, &patch);
    leader.leadership.write(apply).await.map(drop)
}

fn content(report: &Report) -> Value {
    let result = |finding: &Finding| {
        let (result, severity) = match finding.severity {
            Severity::Error => ("fail", "high"),
            Severity::Warning => ("warn", "medium"),
            Severity::Info => ("warn", "info"),
        };
        let object = events::reference(&finding.object)
            .map_or_else(|| json!(finding.object), |reference| json!(reference));
        json!({
            "source": names::MANAGER,
            "policy": names::MANAGER,
            "rule": finding.rule,
            "result": result,
            "severity": severity,
            "message": finding.message,
            "properties": {"remedy": finding.remedy},
            "resources": [object],
        })
    };
    let skipped = report.skipped.iter().map(|skipped| {
        json!({
            "source": names::MANAGER,
            "policy": names::MANAGER,
            "rule": skipped.rule,
            "result": "skip",
            "message": skipped.reason,
        })
    });
    let summary = report.summary();
    json!({
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "summary": {
            "pass": 0,
            "fail": summary.errors,
            "warn": summary.warnings + summary.infos,
            "error": 0,
            "skip": report.skipped.len(),
        },
        "results": status::worst(report).into_iter().map(result).chain(skipped).collect::<Vec<_>>(),
    })
}
