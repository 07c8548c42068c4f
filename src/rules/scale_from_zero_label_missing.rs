use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Context, FIT, Findings, NODE_GROUP, Rule};
use crate::api::text::{self, quote};
use crate::api::{Labels, Severity, Str, names};
use crate::capacity::{Blindness, Need, NodeGroup, Scaler, Source, blindness};
use crate::snapshot::{Key, Kind};

pub const RULE: Rule = Rule {
    name: "ScaleFromZeroLabelMissing",
    object: NODE_GROUP,
    severity: "error at size zero, else warning",
    symptom: "A pod is Pending with a volume node affinity conflict, and the right group stays at zero.",
    cause: "At zero, cluster-autoscaler tries the pod on a template node. That lacks a label which the \
        volume's affinity needs, and no other group can take the volume. The fault may show only after \
        the autoscaler restarts, since it remembers past nodes.",
    remedy: "Tag the Auto Scaling group with the label, or annotate the Cluster API group.",
    needs: FIT,
    check: Check::Cluster(check),
};

type Lacking = BTreeMap<Str, Str>;

fn check(cx: &Context<'_>, findings: &mut Findings) {
    if !cx.fleet.groups.iter().any(|group| group.scaler == Scaler::ClusterAutoscaler) {
        return;
    }
    let mut verdicts = foldhash::HashMap::default();
    let mut found: BTreeMap<&Str, (&NodeGroup, Lacking, BTreeSet<&Key>)> = BTreeMap::new();
    for usage in cx.model.usages().iter().filter(|usage| usage.demand.has_ebs() && !usage.owner.ignored) {
        // A claim that is neither bound nor used waits for nothing.
        if usage.kind == Kind::Claim && usage.demand.needs.iter().all(|need| need.ebs_volume().is_none()) {
            continue;
        }
        let reach = cx.model.reach(&usage.demand);
        let blind = verdicts.entry(std::rc::Rc::as_ptr(&reach)).or_insert_with(|| {
            let all = reach
                .groups
                .iter()
                .map(|(group, zones)| (*group, blindness(cx.fleet, group, zones[0], &usage.demand)));
            let mut all: Vec<_> = all.collect();
            // A group that spans zones is no way out for a volume that needs one of them.
            let has_way = |((group, blindness), (_, zones)): (&(&NodeGroup, Blindness), &(_, Vec<_>))| {
                *blindness == Blindness::None
                    && (group.scaler != Scaler::None || group.size() > 0)
                    && !(group.is_unaimed() && zones.len() < group.zones.len())
            };
            if all.iter().zip(&reach.groups).any(has_way) {
                all.clear();
            }
            all
        });
        for (group, blindness) in blind.iter() {
            match blindness {
                Blindness::None => {}
                Blindness::Unknown => findings.skip(format!(
                    "The template of group {} depends on cluster-autoscaler's version or on tags that are not known.",
                    group.name
                )),
                Blindness::Lacks(labels) => {
                    let (_, lacking, claims) = found.entry(&group.name).or_insert_with(|| (group, Lacking::new(), BTreeSet::new()));
                    for (key, value) in labels {
                        lacking.entry(key.clone()).and_modify(|own| *own = value.min(own).clone()).or_insert_with(|| value.clone());
                    }
                    claims.extend(usage.demand.needs.iter().filter(|need| need.is_ebs()).filter_map(Need::claim).map(|claim| &claim.meta.key));
                }
            }
        }
    }
    for (name, (group, lacking, claims)) in found {
        let is_at_zero = group.size() == 0 && cx.doubt(Kind::Node).is_none_or(|_| group.min_size == 0);
        let (severity, state) =
            if is_at_zero { (Severity::Error, "is at") } else { (Severity::Warning, "can reach") };
        findings.report(
            &cx.fleet.meta_of(group),
            severity,
            format!(
                "Group {name} {state} size zero, where cluster-autoscaler's template lacks the label {}. It will not scale \
                 up for claims {}.",
                text::list(lacking.keys()),
                text::list(claims)
            ),
            remedy(group, &lacking),
        );
    }
}

fn remedy(group: &NodeGroup, lacking: &Lacking) -> String {
    let pairs = |labels: &mut dyn Iterator<Item = (&Str, &Str)>, separator| {
        text::join(labels.map(|(key, value)| format!("{key}={value}")), separator)
    };
    let split =
        if group.zones.len() > 1 { "A label has one value, so first split the group by zone. " } else { "" };
    if let Some((namespace, resource)) = &group.machine_group {
        let declared = group.declared.iter().flat_map(Labels::iter).map(|(key, value)| (key, value));
        let annotation = format!("{}={}", names::CAPI_LABELS, pairs(&mut declared.chain(lacking), ","));
        return format!(
            "{split}Declare the label: kubectl annotate --overwrite {resource}.cluster.x-k8s.io -n {} {} {}",
            quote(namespace),
            quote(&group.name),
            quote(&annotation)
        );
    }
    let tags = text::join(
        lacking.iter().map(|(key, value)| format!("{}{key}={value}", names::TEMPLATE_LABEL_TAG)),
        " and ",
    );
    if group.source != Source::Aws {
        let labels = pairs(&mut lacking.iter(), ", ");
        return format!(
            "{split}Tag the group's Auto Scaling group {tags}, and add {labels} to its labels in spec.nodeGroups.static."
        );
    }
    let tag = |(key, value): (&Str, &Str)| {
        serde_json::json!({"ResourceId": group.name, "ResourceType": "auto-scaling-group",
            "Key": format!("{}{key}", names::TEMPLATE_LABEL_TAG), "Value": value, "PropagateAtLaunch": false})
    };
    let json: serde_json::Value = lacking.iter().map(tag).collect();
    format!(
        "{split}Add the tag {tags}: aws autoscaling create-or-update-tags --tags {}",
        quote(&json.to_string())
    )
}
