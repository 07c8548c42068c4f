//! The workloads that only groups at size zero can serve, and what would keep cluster-autoscaler
//! from seeing that they do.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{Affected, Context};
use crate::api::Severity;
use crate::autoscaler::{ZeroGap, gap_at_zero};
use crate::groups::{NodeGroup, Scaler};
use crate::k8s::Taint;
use crate::scheduling::{Horizon, PodRequirements, PodVolume, RequirementsKey};
use crate::snapshot::Kind;
use crate::text::Str;

/// What one group's template lacks for all of those workloads.
pub struct Shortfall<'a> {
    pub group: &'a NodeGroup,
    pub labels: BTreeMap<Str, Str>,
    pub taints: BTreeSet<&'a Taint>,
    pub affected: Affected<'a>,
}

impl Shortfall<'_> {
    /// With the words that go before "size zero".
    pub fn severity(&self, cx: &Context<'_>) -> (Severity, &'static str) {
        let group = self.group;
        if group.size() == 0 && (cx.doubt(Kind::Node).is_none() || group.min_size == 0) {
            (Severity::Error, "is at")
        } else {
            (Severity::Warning, "can reach")
        }
    }
}

/// Gathers the gaps that `is_wanted` picks. It is shown every gap, in no set order.
pub fn shortfalls<'a>(
    cx: &Context<'a>,
    mut is_wanted: impl FnMut(&NodeGroup, &ZeroGap<'a>) -> bool,
) -> Vec<Shortfall<'a>> {
    let mut groups = cx.fleet.groups.iter();
    if groups.all(|group| group.scaler != Scaler::ClusterAutoscaler) {
        return Vec::new();
    }
    let mut judged: HashMap<RequirementsKey, Vec<(&NodeGroup, ZeroGap)>> = HashMap::default();
    let mut found = BTreeMap::new();
    for consumer in cx.consumers() {
        let required = &consumer.required;
        // A claim that is neither bound nor used waits for nothing.
        let is_idle = consumer.kind == Kind::Claim
            && required
                .volumes
                .iter()
                .all(|own| own.bound_disk().is_none());
        if is_idle || consumer.owner.ignored || !required.has_disk() {
            continue;
        }
        let gaps = judged
            .entry(cx.filter.classes.of_pod(required, Horizon::Lasting))
            .or_insert_with(|| gaps_in_the_way(cx, required));
        for (group, gap) in gaps.iter().filter(|(group, gap)| is_wanted(group, gap)) {
            let shortfall = found.entry(&group.name).or_insert_with(|| Shortfall {
                group,
                labels: BTreeMap::new(),
                taints: BTreeSet::new(),
                affected: Affected::default(),
            });
            for (key, value) in &gap.labels {
                // Of several values, the same one whatever order the pods are in.
                let least = shortfall
                    .labels
                    .get(key)
                    .map_or(value, |known| known.min(value))
                    .clone();
                shortfall.labels.insert(key.clone(), least);
            }
            shortfall.taints.extend(&gap.taints);
            shortfall.affected.add(consumer, PodVolume::is_disk);
        }
    }
    found.into_values().collect()
}

/// The gap of each group that fits, or none if one of the groups is sure to serve the requirements.
fn gaps_in_the_way<'a>(
    cx: &Context<'a>,
    required: &PodRequirements<'a>,
) -> Vec<(&'a NodeGroup, ZeroGap<'a>)> {
    let mut gaps = Vec::new();
    for &(group, ref zones) in cx.eligible(required).groups() {
        let gap = gap_at_zero(cx.fleet, group, zones[0], required);
        let can_grow = group.scaler != Scaler::None || group.size() > 0;
        if gap == ZeroGap::default() && can_grow && !group.may_miss(zones) {
            return Vec::new();
        }
        gaps.push((group, gap));
    }
    gaps
}
