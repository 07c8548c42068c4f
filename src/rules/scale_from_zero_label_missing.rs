use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Affected, Check, Context, FIT, Findings, Rule, Subject};
use crate::api::{Labels, Remedy, Severity, ShellCommand, Str, names, text};
use crate::capacity::{
    Demand, DemandKey, Need, NodeGroup, Scaler, Source, TemplateLabels, Usage, template_labels,
};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "ScaleFromZeroLabelMissing",
    subject: Subject::NodeGroup,
    severity: "error at size zero, else warning",
    symptom: "A pod is Pending with a volume node affinity conflict, and the right group stays at \
              zero.",
    cause: "At zero, cluster-autoscaler tries the pod on a template node. That lacks a label \
            which the volume's affinity needs, and no other group can take the volume. The fault \
            may show only after the autoscaler restarts, since it remembers past nodes.",
    remedy: "Tag the Auto Scaling group with the label, or annotate the Cluster API group.",
    needs: FIT,
    check: Check::Cluster(check),
};

/// The labels that a group's template lacks, and the claims that need them.
struct Shortfall<'a> {
    group: &'a NodeGroup,
    labels: BTreeMap<Str, Str>,
    affected: Affected<'a>,
}

fn check(cx: &Context<'_>, findings: &mut Findings) {
    if !cx
        .fleet
        .groups
        .iter()
        .any(|group| group.scaler == Scaler::ClusterAutoscaler)
    {
        return;
    }
    for Shortfall {
        group,
        labels,
        affected,
    } in shortfalls(cx, findings).into_values()
    {
        let is_at_zero =
            group.size() == 0 && (cx.doubt(Kind::Node).is_none() || group.min_size == 0);
        let (severity, state) = if is_at_zero {
            (Severity::Error, "is at")
        } else {
            (Severity::Warning, "can reach")
        };
        let message = format!(
            "Group {} {state} size zero, where cluster-autoscaler's template lacks the label {}. \
             It will not scale up for claims {}.",
            group.name,
            text::list(labels.keys()),
            text::list(&affected.claims)
        );
        let first = if group.zones.len() > 1 {
            "A label has one value, so first split the group by zone."
        } else {
            ""
        };
        findings.report_affecting(
            &affected,
            &cx.fleet.meta_of(group),
            severity,
            message,
            Remedy::new(first).then(declare(group, &labels)),
        );
    }
}

/// By the group's name.
fn shortfalls<'a>(cx: &Context<'a>, findings: &mut Findings) -> BTreeMap<&'a Str, Shortfall<'a>> {
    let mut judged: HashMap<DemandKey<'a>, Vec<(&NodeGroup, TemplateLabels)>> = HashMap::default();
    let mut found = BTreeMap::new();
    for usage in cx
        .model
        .usages()
        .iter()
        .filter(|usage| usage.demand.has_disk() && !usage.owner.ignored)
    {
        let demand = &usage.demand;
        // A claim that is neither bound nor used waits for nothing.
        if usage.kind == Kind::Claim && demand.needs.iter().all(|need| need.bound_disk().is_none())
        {
            continue;
        }
        for &(group, ref template) in &*judged
            .entry(demand.key())
            .or_insert_with(|| templates_in_the_way(cx, demand))
        {
            match template {
                TemplateLabels::Complete => {}
                TemplateLabels::Unknown => findings.skip(format!(
                    "The template of group {} depends on cluster-autoscaler's version or on tags \
                     that are not known.",
                    group.name
                )),
                TemplateLabels::Missing(labels) => {
                    let none_yet = || Shortfall {
                        group,
                        labels: BTreeMap::new(),
                        affected: Affected::default(),
                    };
                    found
                        .entry(&group.name)
                        .or_insert_with(none_yet)
                        .add(labels, usage);
                }
            }
        }
    }
    found
}

impl<'a> Shortfall<'a> {
    fn add(&mut self, labels: &BTreeMap<Str, Str>, usage: &Usage<'a>) {
        for (key, value) in labels {
            // Of several values, the same one whatever order the pods are in.
            let least = self
                .labels
                .get(key)
                .map_or(value, |known| known.min(value))
                .clone();
            self.labels.insert(key.clone(), least);
        }
        self.affected.add(usage, Need::is_disk);
    }
}

/// The template of each group that fits, or none if one of the groups is sure to serve the demand.
fn templates_in_the_way<'a>(
    cx: &Context<'a>,
    demand: &Demand<'a>,
) -> Vec<(&'a NodeGroup, TemplateLabels)> {
    let mut templates = Vec::new();
    for &(group, ref zones) in &cx.model.reach(demand).groups {
        let template = template_labels(cx.fleet, group, zones[0], demand);
        let can_grow = group.scaler != Scaler::None || group.size() > 0;
        if template == TemplateLabels::Complete && can_grow && !group.may_miss(zones) {
            return Vec::new();
        }
        templates.push((group, template));
    }
    templates
}

fn declare(group: &NodeGroup, lacking: &BTreeMap<Str, Str>) -> Remedy {
    let pair = |(key, value): (&Str, &Str)| format!("{key}={value}");
    if let Some((namespace, resource)) = &group.machine_group {
        let declared = group
            .declared
            .iter()
            .flat_map(Labels::iter)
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
        .map(|label| format!("{}{}", names::TEMPLATE_LABEL_TAG, pair(label)));
    let tags = text::join(tags, " and ");
    if group.source != Source::Aws {
        let labels = text::join(lacking.iter().map(pair), ", ");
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
    fn a_new_autoscalers_template_lacks_the_beta_key() {
        RULE.fires_in(
            &cluster_with("v1.34.0", BETA_ZONE, json!({}), &[]),
            "b",
            Error,
        );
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
