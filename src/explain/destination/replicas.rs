//! Where a workload's other replicas are bound to run. The scheduler counts only those that have a
//! node now, but each of the others will come back to the zone of its volumes.

use std::collections::BTreeMap;

use crate::api::names;
use crate::aws::{Zone, Zones};
use crate::capacity::{Model, Need, Usage};
use crate::snapshot::{Kind, Object, Pod, Volume};

pub struct Replicas<'a> {
    pod: &'a Object<Pod>,
    /// An operator makes the pod, and what it asks of other pods shows only then.
    is_unseen: bool,
    counts: BTreeMap<Zone, usize>,
    /// Where the workload can have a node.
    served: Zones,
}

impl<'a> Replicas<'a> {
    pub fn of<'m>(model: &Model<'m>, usage: &Usage<'m>, pod: &'a Object<Pod>) -> Self {
        let workload = usage.workload();
        let is_sibling = |other: &&Usage<'_>| {
            workload.is_some()
                && !std::ptr::eq(*other, usage)
                && other.owner.key.namespace == usage.owner.key.namespace
                && other.workload() == workload
        };
        let mut counts = BTreeMap::new();
        for other in model.usages().iter().filter(is_sibling) {
            for zone in zones_of(other) {
                *counts.entry(zone).or_default() += 1;
            }
        }
        Self {
            is_unseen: usage.kind == Kind::Claim,
            pod,
            counts,
            served: model.reach(&usage.demand.only(|_| false)).zones(),
        }
    }

    pub fn count_in(&self, zone: &Zone) -> usize {
        self.counts.get(zone).copied().unwrap_or_default()
    }

    pub fn doubt(&self, zone: &Zone) -> Option<String> {
        (self.is_unseen && self.count_in(zone) > 0)
            .then(|| "its pod may have to avoid the other replicas there".to_owned())
    }

    /// Why not all of the replicas could run with this one in the zone, if so.
    pub fn objection(&self, zone: &Zone) -> Option<String> {
        let (pod, count) = (self.pod, self.count_in(zone));
        let mut avoided = pod.avoided_pods().iter();
        if count > 0
            && avoided
                .any(|term| names::is_zone_key(&term.topology_key) && term.selects(pod, pod, false))
        {
            return Some(
                "Another replica has its volume there, and their anti-affinity allows one in a \
                 zone."
                    .to_owned(),
            );
        }
        let least = self.served.iter().map(|zone| self.count_in(zone)).min()?;
        pod.spread()
            .iter()
            .any(|own| {
                names::is_zone_key(&own.topology_key)
                    && own.selects(pod, pod)
                    && count + 1 > least.saturating_add(own.max_skew)
            })
            .then(|| {
                "Too many of the other replicas have their volumes there for the spread over zones."
                    .to_owned()
            })
    }
}

/// Where its disks are, or are being moved to. Between the rescues of two disks, that is two zones.
fn zones_of(usage: &Usage<'_>) -> Zones {
    let zone_of = |volume: &Object<Volume>| match &volume.moving_to {
        Some(zone) => Some(Zone::clone(zone)),
        None => volume
            .topology
            .zones()
            .filter(|zones| zones.len() == 1)?
            .pop_first(),
    };
    usage
        .demand
        .needs
        .iter()
        .filter_map(Need::bound_disk)
        .filter_map(zone_of)
        .collect()
}
