//! Hard topology spread constraints, as the scheduler's PodTopologySpread plugin judges them.

use foldhash::HashMap;

use super::label_space::Fit;
use super::{Horizon, Host, Misfit, Model};
use crate::api::{Operator, Requirement, Str, Zone, names};
use crate::snapshot::{NodeIndex, Object, Pod, Spread};

/// For each of one pod's constraints, how its like are spread now.
pub struct Spreading<'a>(Vec<Domains<'a>>);

struct Domains<'a> {
    constraint: &'a Spread,
    counts: HashMap<&'a str, usize>,
    /// The most pods that a domain may hold before this one is added.
    ceiling: usize,
}

impl<'a> Spreading<'a> {
    pub fn new(model: &Model<'a>, pod: &'a Object<Pod>) -> Self {
        Self::over(model, pod, &[])
    }

    /// As if these zones had nodes too.
    pub(super) fn over(model: &Model<'a>, pod: &'a Object<Pod>, zones: &[&'a Zone]) -> Self {
        let constraints = pod
            .unscheduled
            .as_ref()
            .map_or(&[][..], |unscheduled| &unscheduled.spread);
        Self(
            constraints
                .iter()
                .map(|constraint| Domains::new(model, pod, constraint, constraints, zones))
                .collect(),
        )
    }

    pub fn misfit(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        self.0.iter().find_map(|domains| domains.misfit(host))
    }
}

impl<'a> Domains<'a> {
    fn new(
        model: &Model<'a>,
        pod: &'a Object<Pod>,
        constraint: &'a Spread,
        all: &[Spread],
        zones: &[&'a Zone],
    ) -> Self {
        let nodes = &model.fleet.snapshot.nodes;
        let domain_of = |index: NodeIndex| {
            let (host, labels) = (model.fleet.node(index, Horizon::Now), &nodes[index].labels);
            let counts = all
                .iter()
                .all(|other| labels.get(&other.topology_key).is_some())
                && (!constraint.honours_affinity()
                    || host.is_selected(&pod.placement, Fit::Yes).is_ok())
                && (!constraint.honours_taints() || host.is_tolerated(&pod.placement).is_ok());
            labels
                .get(&constraint.topology_key)
                .filter(|_| counts)
                .map(Str::as_str)
        };
        let selects = |other: &Pod| constraint.selects(pod, other);
        // The scheduler counts no pod for an empty selector.
        let counts_pods = !constraint.match_label_keys.is_empty()
            || constraint
                .label_selector
                .as_ref()
                .is_some_and(|selector| *selector != crate::api::Selector::default());
        let mut counts: HashMap<_, usize> = nodes
            .indexes()
            .filter_map(domain_of)
            .chain(
                zones
                    .iter()
                    .filter(|_| names::is_zone_key(&constraint.topology_key))
                    .map(|zone| zone.0.as_str()),
            )
            .map(|domain| (domain, 0))
            .collect();
        for other in model
            .pods_in(pod.namespace())
            .iter()
            .filter(|other| counts_pods && !other.meta.deleting && selects(other))
        {
            if let Some(domain) = model.node_of(other).and_then(domain_of) {
                *counts.entry(domain).or_default() += 1;
            }
        }
        let least = counts
            .values()
            .copied()
            .min()
            .filter(|_| counts.len() >= constraint.min_domains)
            .unwrap_or(0);
        let ceiling = least
            .saturating_add(constraint.max_skew)
            .saturating_sub(usize::from(selects(pod)));
        Self {
            constraint,
            counts,
            ceiling,
        }
    }

    fn misfit(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let key = &self.constraint.topology_key;
        if host.meets(&Requirement {
            key: key.clone(),
            operator: Operator::Exists,
            values: Vec::new(),
        }) == Fit::No
        {
            return Some(Misfit::SpreadKey(key));
        }
        let has_room = |domain: &str| {
            self.counts
                .get(domain)
                .is_none_or(|&count| count <= self.ceiling)
        };
        let fits = match host {
            Host::Node { node, .. } => node.labels.get(key).is_none_or(|domain| has_room(domain)),
            Host::Group { zone, .. } if names::canonical_label(key) == names::ZONE => {
                has_room(zone.as_ref())
            }
            Host::Group { group, .. } => group
                .labels
                .values(key)
                .is_none_or(|mut values| values.any(|value| has_room(value))),
        };
        (!fits).then_some(Misfit::SpreadSkew(key))
    }
}
