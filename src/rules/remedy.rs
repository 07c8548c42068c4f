//! The parts that several remedies share. A remedy's command comes last, so that it can be pasted whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::Context;
use crate::api::text::{self, quote};
use crate::api::{Str, Zones, names};
use crate::capacity::{Demand, Horizon, Host, Misfit, Need, Source, Usage};
use crate::snapshot::{Class, Key, Object, Topology};

pub const INSTALL_DRIVER: &str =
    "aws eks create-addon --addon-name aws-ebs-csi-driver --cluster-name CLUSTER";

/// `-n NAMESPACE NAME`
pub fn target(key: &Key) -> String {
    format!("-n {} {}", quote(&key.namespace), quote(&key.name))
}

pub fn merge_patch(target: &str, patch: &Value) -> String {
    format!("kubectl patch {target} --type merge -p {}", quote(&patch.to_string()))
}

pub fn set_topology(class: &Object<Class>, topology: &Topology) -> String {
    merge_patch(&format!("storageclass {}", quote(class.name())), &json!({"allowedTopologies": topology}))
}

/// The arguments that select the driver's pod on a node.
pub fn driver_pod(cx: &Context<'_>, node: &str) -> String {
    let driver =
        cx.fleet.snapshot.drivers().map(|(daemon_set, _)| daemon_set).min_by_key(|driver| &driver.meta.key);
    let labels = driver
        .map(|driver| text::join(driver.pod_labels.iter().map(|(key, value)| format!("{key}={value}")), ","));
    format!(
        "pod -n {} -l {} --field-selector {}",
        quote(driver.map_or("kube-system", |driver| driver.namespace())),
        quote(labels.as_deref().filter(|labels| !labels.is_empty()).unwrap_or("app=ebs-csi-node")),
        quote(&format!("spec.nodeName={node}"))
    )
}

/// How to get a node for a workload in one of `zones`.
pub fn add_capacity<'a>(cx: &Context<'a>, demand: &Demand<'a>, zones: &Zones) -> String {
    let anywhere = demand.only(|_| false);
    let in_zones = || {
        cx.fleet
            .groups
            .iter()
            .filter(|group| !group.is_foreign)
            .filter_map(|group| Some((group, group.zones.intersection(zones).next()?)))
    };
    let objection =
        |group, zone| anywhere.misfits(cx.fleet, Host::Group { group, zone }, Horizon::Lasting).next();
    // No new group can meet a requirement that names another zone, or a node.
    let unmeetable = in_zones().find_map(|(group, zone)| match objection(group, zone)? {
        Misfit::Label(wanted)
            if [names::ZONE, names::HOSTNAME].contains(&names::canonical_label(&wanted.key)) =>
        {
            Some(wanted)
        }
        _ => None,
    });
    if let Some(wanted) = unmeetable {
        return format!("Take {wanted} out of the workload's node selector or affinity");
    }
    if let Some((group, _)) =
        in_zones().find(|(group, zone)| group.halted.is_some() && objection(group, zone).is_none())
    {
        return format!("Let group {} launch nodes again: {}", group.name, group.halted.unwrap_or_default());
    }
    let (zones, elsewhere) = (text::list(zones), cx.model.reach(&anywhere));
    match elsewhere.groups.iter().map(|(group, _)| group).find(|group| !group.is_foreign) {
        Some(pool) if pool.source == Source::Karpenter => {
            format!(
                "Allow {zones} in the {} requirement of pool {}, with a subnet there in its node class",
                names::ZONE,
                pool.name
            )
        }
        Some(group) => format!(
            "Add a node group in {zones} with the labels and taints of {} (size zero will do)",
            group.name
        ),
        None => format!(
            "Add a node group in {zones} that the workload's node selector, affinity and tolerations accept"
        ),
    }
}

/// For each node position and number of slots to free, a command that moves enough pods off the node.
pub fn free_slots(cx: &Context<'_>, excess: &BTreeMap<usize, usize>) -> BTreeMap<usize, String> {
    let mut on_node: HashMap<usize, Vec<&Usage>> = HashMap::default();
    for usage in cx.model.usages().iter().filter(|_| !excess.is_empty()) {
        if let Some(position) =
            usage.node.filter(|position| excess.contains_key(position) && usage.demand.has_ebs())
        {
            on_node.entry(position).or_default().push(usage);
        }
    }
    let command = |(&position, &slots): (&usize, &usize)| {
        let mut usages = on_node.remove(&position).unwrap_or_default();
        // Pods that never started go first, then the newest.
        usages.sort_by_key(|usage| {
            (!usage.pod.is_some_and(|pod| pod.is_pending), Reverse(usage.owner.created()), &usage.owner.key)
        });
        let mut command = vec![format!("kubectl cordon {}", quote(cx.fleet.snapshot.nodes[position].name()))];
        // A slot is free only once the last pod that shares its volume has gone.
        let volumes = |usage: &Usage<'_>| -> Vec<Str> {
            let id = |need: &Need<'_>| match need {
                Need::Inline(id) => Some((*id).clone()),
                _ => need.claim().map(|claim| claim.meta.key.to_string().into()),
            };
            usage.demand.needs.iter().filter(|need| need.is_ebs()).filter_map(id).collect()
        };
        let mut users: HashMap<Str, usize> = HashMap::default();
        for volume in usages.iter().flat_map(|usage| volumes(usage)) {
            *users.entry(volume).or_default() += 1;
        }
        usages.sort_by_key(|usage| volumes(usage).iter().all(|volume| users[volume] > 1));
        let mut leaving: BTreeMap<&Str, Vec<_>> = BTreeMap::new();
        let mut freed = 0;
        for usage in usages {
            if freed < slots {
                for volume in volumes(usage) {
                    freed +=
                        usize::from(*users.entry(volume).and_modify(|count| *count -= 1).or_default() == 0);
                }
                leaving.entry(&usage.owner.key.namespace).or_default().push(quote(&usage.owner.key.name));
            }
        }
        command.extend(leaving.iter().map(|(namespace, pods)| {
            format!("kubectl delete pod -n {} {}", quote(namespace), pods.join(" "))
        }));
        (position, command.join(" && "))
    };
    excess.iter().map(command).collect()
}
