use std::collections::BTreeMap;

use super::{Check, Context, Findings, Rule, remedy};
use crate::api::Severity;
use crate::api::text::quote;
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "StaleAttachment",
    object: "VolumeAttachment",
    severity: "warning once its node has been seen gone for the grace period, or when a pod waits for its \
        volume; info until then",
    symptom: "A pod hangs with a Multi-Attach error although the old pod and its node are gone.",
    cause: "The VolumeAttachment outlived its node, so Kubernetes still takes the volume for attached.",
    remedy: "Check that the instance is terminated, then remove the attachment.",
    needs: &[Kind::Node, Kind::Attachment, Kind::Volume, Kind::Claim, Kind::Pod],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let stale: Vec<_> = cx
        .workloads
        .attachments
        .iter()
        .filter(|a| cx.fleet.snapshot.nodes.named(&a.node).is_none())
        .collect();
    if stale.is_empty() || findings.skip_if(cx.doubt(Kind::Node)) {
        return;
    }
    let mut waiting = BTreeMap::new();
    for usage in cx
        .model
        .usages()
        .iter()
        .filter(|usage| usage.pod.is_some_and(|pod| pod.is_pending && !pod.meta.deleting))
    {
        for volume in usage.demand.needs.iter().filter_map(crate::capacity::Need::ebs_volume) {
            let first = waiting.entry(volume.name()).or_insert(&usage.owner.key);
            *first = (*first).min(&usage.owner.key);
        }
    }
    for attachment in stale {
        let pod = waiting.get(&attachment.volume);
        let since = cx.gone_since.get(&*attachment.node).copied().unwrap_or(cx.now);
        let severity =
            if pod.is_some() || cx.has_outlasted_grace(since) { Severity::Warning } else { Severity::Info };
        let waits = pod.map(|pod| format!(" Pod {pod} waits for it.")).unwrap_or_default();
        let volume = if attachment.volume.is_empty() {
            "An inline volume".to_owned()
        } else {
            format!("Volume {}", attachment.volume)
        };
        let target = format!("volumeattachment {}", quote(attachment.name()));
        findings.report(
            &attachment.meta,
            severity,
            format!("{volume} is still recorded as attached to node {}, which is gone.{waits}", attachment.node),
            format!(
                "Once you are sure that the instance is terminated: {} && kubectl delete {target} --ignore-not-found",
                remedy::merge_patch(&target, &serde_json::json!({"metadata": {"finalizers": null}}))
            ),
        );
    }
}
