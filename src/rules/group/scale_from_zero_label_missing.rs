use std::collections::BTreeMap;

use crate::api::names;
use crate::groups::{NodeGroup, Source};
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::zero_gaps::shortfalls;
use crate::rules::{CONSUMER_KINDS, Check, Context, Findings, Rule, Subject};
use crate::text::{self, Str};

pub const RULE: Rule = Rule {
    name: "ScaleFromZeroLabelMissing",
    subject: Subject::NodeGroup,
    severity: "error at size zero, else warning",
    symptom: "A pod is Pending, and the right group stays at zero.",
    cause: "At zero, cluster-autoscaler tries the pod on a template node. That lacks a label \
            which the volume's affinity or the pod's selector needs, and no other group can take \
            the volume. The fault may show only after the autoscaler restarts, since it remembers \
            past nodes.",
    remedy: "Tag the Auto Scaling group with the label, or annotate the Cluster API group.",
    needs: CONSUMER_KINDS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let found = shortfalls(cx, |group, gap| {
        if gap.has_unseen_labels && gap.labels.is_empty() {
            findings.skip(format!(
                "The template of group {} depends on cluster-autoscaler's version or on tags that \
                 are not known.",
                group.name
            ));
        }
        !gap.labels.is_empty()
    });
    for shortfall in found {
        let (group, (severity, state)) = (shortfall.group, shortfall.severity(cx));
        let message = format!(
            "Group {} {state} size zero, where cluster-autoscaler's template lacks the label {}. \
             It will not scale up for claims {}.",
            group.name,
            text::list(shortfall.labels.keys().map(|key| text::cite(key))),
            text::list(&shortfall.affected.claims)
        );
        let mut keys = shortfall.labels.keys();
        let first = if group.zones.len() > 1
            && keys.any(|key| names::is_zone_key(key) || key == names::ZONE_ID)
        {
            "A label has one value, so first split the group by zone."
        } else {
            ""
        };
        let remedy = Remedy::new(first).then(declare(group, &shortfall.labels));
        let meta = cx.fleet.meta_of(group);
        findings.report_affecting(&shortfall.affected, &meta, severity, message, remedy);
    }
}

fn declare(group: &NodeGroup, lacking: &BTreeMap<Str, Str>) -> Remedy {
    let pair = |(key, value): (&Str, &Str)| format!("{key}={value}");
    if let Some((namespace, resource)) = &group.machine_group {
        let declared = group
            .declared
            .iter()
            .flat_map(|declared| declared.labels.iter())
            .map(|(key, value)| (key, value));
        let labels = text::join(declared.chain(lacking).map(pair), ",");
        let annotate = ShellCommand::new("kubectl annotate --overwrite")
            .arg(format!("{resource}.cluster.x-k8s.io"))
            .words("-n")
            .arg(namespace)
            .arg(&group.name)
            .arg(format!("{}={labels}", names::CAPI_LABELS));
        return Remedy::new("Declare the label").run(annotate);
    }
    let tags = lacking
        .iter()
        .map(|label| text::cite(&format!("{}{}", names::TEMPLATE_LABEL_TAG, pair(label))));
    let tags = text::join(tags, " and ");
    if group.source != Source::Aws {
        let labels = text::join(lacking.iter().map(|label| text::cite(&pair(label))), ", ");
        return Remedy::new(format!(
            "Tag the group's Auto Scaling group {tags}, and add {labels} to its labels in \
             spec.nodeGroups.static."
        ));
    }
    let tag = |(key, value): (&Str, &Str)| {
        serde_json::json!({
            "ResourceId": group.name,
            "ResourceType": "auto-scaling-group",
            "Key": format!("{}{key}", names::TEMPLATE_LABEL_TAG),
            "Value": value,
            "PropagateAtLaunch": false,
        })
    };
    let json: serde_json::Value = lacking.iter().map(tag).collect();
    Remedy::new(format!("Add the tag {tags}")).run(
        ShellCommand::new("aws autoscaling create-or-update-tags --tags").arg(json.to_string()),
    )
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    /// Group b has the volume's zone, and the volume names that zone by `key`.
    fn cluster_with(version: &str, key: &str, group_b: Value, more: &[Value]) -> Vec<Value> {
        let group_b = json!({"name": "b", "zones": [B]}).with(group_b);
        let groups = json!([{"name": "a", "zones": [A], "minSize": 1}, group_b]);
        let volume = [volume("data-db-0", B).with(pinned_to(key, B))];
        autoscaled(version, groups, &[&volume, more].concat())
    }

    fn node_of_b() -> [Value; 1] {
        [node("n2", B).with(in_group("b"))]
    }

    const DECLARED: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";

    #[test]
    fn an_old_autoscalers_template_lacks_the_drivers_key() {
        let objects = cluster_with("v1.27.3", EBS_ZONE, json!({}), &[]);
        let remedy = RULE.fires_in(&objects, "b", Error).remedy;
        let tag = format!("k8s.io/cluster-autoscaler/node-template/label/{EBS_ZONE}={B}");
        assert!(remedy.contains(&tag), "{remedy}");
    }

    #[test]
    fn the_template_has_the_beta_key_too() {
        RULE.is_quiet_in(&cluster_with("v1.34.0", BETA_ZONE, json!({}), &[]));
    }

    fn selecting(wanted: &Value) -> [Value; 2] {
        let [node] = node_of_b();
        [
            node.with(labels(wanted.clone())),
            stateful_set("db").with(template(json!({"nodeSelector": wanted}))),
        ]
    }

    #[test]
    fn it_lacks_a_label_that_only_the_live_nodes_have() {
        let objects = cluster_with(
            "v1.34.0",
            ZONE,
            json!({}),
            &selecting(&json!({"tier": "db"})),
        );
        let remedy = RULE.fires_in(&objects, "b", Warning).remedy;
        assert!(remedy.contains("node-template/label/tier=db"), "{remedy}");
    }

    #[test]
    fn it_lacks_eksctls_label_and_has_that_of_eks() {
        let of_eksctl = selecting(&json!({"alpha.eksctl.io/nodegroup-name": "b"}));
        RULE.fires_in(
            &cluster_with("v1.34.0", ZONE, json!({}), &of_eksctl),
            "b",
            Warning,
        );
        let of_eks = selecting(&json!({"eks.amazonaws.com/nodegroup": "b"}));
        RULE.is_quiet_in(&cluster_with("v1.34.0", ZONE, json!({}), &of_eks));
    }

    #[test]
    fn a_group_that_has_a_node_is_a_warning() {
        RULE.fires_in(
            &cluster_with("v1.27.3", EBS_ZONE, json!({}), &node_of_b()),
            "b",
            Warning,
        );
    }

    #[test]
    fn a_group_that_never_reaches_zero_needs_no_template() {
        RULE.is_quiet_in(&cluster_with(
            "v1.27.3",
            EBS_ZONE,
            json!({"minSize": 1}),
            &node_of_b(),
        ));
    }

    #[test]
    fn a_later_patch_release_has_the_drivers_key() {
        RULE.is_quiet_in(&cluster_with("v1.27.4", EBS_ZONE, json!({}), &[]));
    }

    #[test]
    fn a_declared_label_is_in_the_template() {
        RULE.is_quiet_in(&cluster_with(
            "v1.27.3",
            EBS_ZONE,
            json!({"labels": {EBS_ZONE: B}}),
            &[],
        ));
    }

    #[test]
    fn an_autoscaler_of_unknown_version_is_not_judged() {
        RULE.is_skipped_in(&cluster_with("latest", EBS_ZONE, json!({}), &[]));
    }

    #[test]
    fn a_group_that_spans_zones_does_not_hide_the_fault() {
        let groups =
            json!([{"name": "a", "zones": [A, B], "minSize": 1}, {"name": "b", "zones": [B]}]);
        let volume = volume("data-db-0", B).with(pinned_to(EBS_ZONE, B));
        RULE.fires_in(&autoscaled("v1.27.3", groups, &[volume]), "b", Error);
    }

    #[test]
    fn a_cluster_api_template_has_no_zone_label_at_all() {
        let objects = autoscaled("v1.34.0", json!([]), &[machine_deployment("md-b", Some(B))]);
        let remedy = RULE.fires_in(&objects, "md-b", Error).remedy;
        assert!(
            remedy.ends_with(&format!("-n default md-b {DECLARED}={ZONE}={B}")),
            "{remedy}"
        );
    }

    #[test]
    fn a_cluster_api_group_can_declare_the_label() {
        let declared = annotations(json!({DECLARED: format!("{ZONE}={B}")}));
        let machines = machine_deployment("md-b", Some(B)).with(declared);
        RULE.is_quiet_in(&autoscaled("v1.34.0", json!([]), &[machines]));
    }
}
