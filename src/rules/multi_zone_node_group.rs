use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Context, FIT, Findings, NODE_GROUP, Rule};
use crate::api::{Severity, Str, Zone, text};
use crate::capacity::{Need, NodeGroup};
use crate::snapshot::{Kind, Object};

pub const RULE: Rule = Rule {
    name: "MultiZoneNodeGroup",
    object: NODE_GROUP,
    severity: "error if a volume's zone has no fitting node, else warning",
    symptom: "A pod is Pending, and cluster-autoscaler adds no node, or adds them in other zones.",
    cause: "A volume depends only on cluster-autoscaler groups that span zones. The autoscaler models such a \
        group in one zone, and AWS chooses where the next node goes.",
    remedy: "Use one group a zone.",
    needs: FIT,
    check: Check::Cluster(check),
};

#[derive(Default)]
struct Dependents<'a> {
    volumes: BTreeSet<&'a Str>,
    zones: BTreeSet<&'a Zone>,
}

fn check(cx: &Context<'_>, findings: &mut Findings) {
    if !cx.fleet.groups.iter().any(NodeGroup::is_unaimed) {
        return;
    }
    // By group, and by whether the volume has a node now.
    let mut found: BTreeMap<(&Str, bool), (&NodeGroup, Dependents)> = BTreeMap::new();
    for usage in cx.model.usages().iter().filter(|usage| !usage.owner.ignored) {
        let mut volumes =
            usage.demand.needs.iter().filter_map(Need::ebs_volume).filter(|v| !v.meta.ignored).peekable();
        if volumes.peek().is_none() {
            continue;
        }
        let reach = cx.model.reach(&usage.demand);
        let is_pinned =
            |(group, zones): &(&NodeGroup, Vec<&Zone>)| group.is_unaimed() && zones.len() < group.zones.len();
        if reach.groups.is_empty()
            || !reach.groups.iter().all(is_pinned)
            || !reach.occupied().iter().all(|group| group.is_unaimed())
        {
            continue;
        }
        let has_node = !reach.occupied().is_empty() || cx.model.is_placed(usage);
        let volumes: Vec<_> = volumes.map(Object::name).collect();
        for (group, zones) in &reach.groups {
            let (_, dependents) =
                found.entry((&group.name, has_node)).or_insert_with(|| (group, Dependents::default()));
            dependents.volumes.extend(&volumes);
            dependents.zones.extend(zones);
        }
    }
    if found.is_empty() || findings.skip_if(cx.groups_in_doubt()) {
        return;
    }
    let nodes_are_known = cx.doubt(Kind::Node).is_none();
    for ((name, has_node), (group, dependents)) in found {
        let (severity, state) = if has_node || !nodes_are_known {
            (Severity::Warning, "If the last node there goes, they are stranded")
        } else {
            (Severity::Error, "It has no node there now")
        };
        let zones = text::list(&dependents.zones);
        findings.report(
            &cx.fleet.meta_of(group),
            severity,
            format!(
                "Group {name} spans {}, and cluster-autoscaler cannot choose the zone of its next node. Volumes in {zones} \
                 depend on it: {}. {state}.",
                text::list(&group.zones),
                text::list(&dependents.volumes)
            ),
            format!(
                "Add a single-zone group with the labels and taints of {name} in each of {zones} (size zero will do), and \
                 run cluster-autoscaler with --balance-similar-node-groups."
            ),
        );
    }
}
