use std::collections::{BTreeMap, BTreeSet};

use crate::api::Severity;
use crate::aws::Zone;
use crate::groups::NodeGroup;
use crate::remedy::Remedy;
use crate::rules::{Affected, CONSUMER_KINDS, Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Kind, Object};
use crate::text::{self, Str};

pub const RULE: Rule = Rule {
    name: "MultiZoneNodeGroup",
    subject: Subject::NodeGroup,
    severity: "error if a volume's zone has no fitting node, else warning",
    symptom: "A pod is Pending, and cluster-autoscaler adds no node, or adds them in other zones.",
    cause: "A volume depends only on cluster-autoscaler groups that span zones. The autoscaler \
            models such a group in one zone, and AWS chooses where the next node goes.",
    remedy: "Use one group a zone.",
    needs: CONSUMER_KINDS,
    check: Check::Cluster(check),
};

/// The volumes that only groups which span zones can serve.
struct Dependents<'a> {
    group: &'a NodeGroup,
    volumes: BTreeSet<&'a Str>,
    zones: BTreeSet<&'a Zone>,
    affected: Affected<'a>,
}

fn check(cx: &Context<'_>, findings: &mut Findings) {
    if !cx.fleet.groups.iter().any(NodeGroup::cannot_choose_zone) {
        return;
    }
    let found = dependents(cx);
    if found.is_empty() || findings.skip_if(cx.fleet.unknown_groups([])) {
        return;
    }
    let nodes_are_known = cx.doubt(Kind::Node).is_none();
    for ((name, has_node), dependents) in found {
        let group = dependents.group;
        let (severity, state) = if has_node || !nodes_are_known {
            (
                Severity::Warning,
                "If the last node there goes, they are stranded",
            )
        } else {
            (Severity::Error, "It has no node there now")
        };
        let (spanned, zones, volumes) = (
            text::list(&group.zones),
            text::list(dependents.zones),
            text::list(dependents.volumes),
        );
        let message = format!(
            "Group {name} spans {spanned}, and cluster-autoscaler cannot choose the zone of its \
             next node. Volumes in {zones} depend on it: {volumes}. {state}."
        );
        let remedy = format!(
            "Add a single-zone group with the labels and taints of {name} in each of {zones} \
             (size zero will do), and run cluster-autoscaler with --balance-similar-node-groups."
        );
        let (meta, remedy) = (cx.fleet.meta_of(group), Remedy::new(remedy));
        findings.report_affecting(&dependents.affected, &meta, severity, message, remedy);
    }
}

/// By the group's name, and by whether the volumes have a node now.
fn dependents<'a>(cx: &Context<'a>) -> BTreeMap<(&'a Str, bool), Dependents<'a>> {
    let mut found = BTreeMap::new();
    for consumer in cx.judged_consumers() {
        let disks = consumer.required.disks();
        let volumes: Vec<&Str> = disks
            .filter(|volume| !volume.meta.ignored)
            .map(Object::name)
            .collect();
        if volumes.is_empty() {
            continue;
        }
        let eligible = cx.eligible(&consumer.required);
        let (groups, occupied) = (eligible.groups(), || eligible.occupied());
        if groups.is_empty()
            || !groups.iter().all(|(group, zones)| group.may_miss(zones))
            || !occupied().iter().all(|group| group.cannot_choose_zone())
        {
            continue;
        }
        let has_node = !eligible.occupied().is_empty() || cx.is_placed(consumer);
        for &(group, ref zones) in eligible.groups() {
            let none_yet = || Dependents {
                group,
                volumes: BTreeSet::new(),
                zones: BTreeSet::new(),
                affected: Affected::default(),
            };
            let dependents = found
                .entry((&group.name, has_node))
                .or_insert_with(none_yet);
            dependents.volumes.extend(&volumes);
            dependents.zones.extend(zones);
            dependents
                .affected
                .add(consumer, |own| own.bound_disk().is_some());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn wide() -> Value {
        json!({"name": "a", "zones": [A, B], "minSize": 1})
    }

    #[test]
    fn a_volume_without_a_node_in_its_zone_is_an_error() {
        RULE.fires_in(&autoscaled("v1.34.0", json!([wide()]), &[]), "a", Error);
    }

    #[test]
    fn a_volume_with_a_node_in_its_zone_is_a_warning() {
        let node = node("n2", B).with(in_group("a"));
        RULE.fires_in(
            &autoscaled("v1.34.0", json!([wide()]), &[node]),
            "a",
            Warning,
        );
    }

    #[test]
    fn a_single_zone_group_is_a_way_out() {
        let groups = json!([wide(), {"name": "b", "zones": [B]}]);
        RULE.is_quiet_in(&autoscaled("v1.34.0", groups, &[]));
    }

    #[test]
    fn a_karpenter_pool_is_a_way_out() {
        let karpenter = [pool("k"), node_class("default", &[A, B])];
        RULE.is_quiet_in(&autoscaled("v1.34.0", json!([wide()]), &karpenter));
    }
}
