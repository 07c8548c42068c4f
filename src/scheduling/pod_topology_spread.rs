//! Hard topology spread constraints, as the scheduler's PodTopologySpread plugin judges them.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::node_filter::NodeFilter;
use super::{Candidate, FilterFailure, Horizon, Memo, Model, PlacementKey, PodFit};
use crate::api::names;
use crate::aws::Zone;
use crate::k8s::Selector;
use crate::snapshot::{NodeIndex, NodeSet, Object, Pod, PodQuery, Spread};
use crate::text::Str;

/// For each of one pod's constraints, how its like are spread now.
pub struct TopologySpread<'a>(Vec<Rc<Domains<'a>>>);

pub(super) struct Domains<'a> {
    key: &'a Str,
    /// Those that have too many such pods for another.
    full: HashSet<&'a str>,
    /// Every node in those.
    skewed: NodeSet,
}

/// All that the domains of one constraint depend on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Question<'a> {
    constraint: &'a Spread,
    query: PodQuery<'a>,
    counts_itself: bool,
    /// Those of all of the pod's constraints. A node counts only if it has each.
    keys: Vec<&'a Str>,
    placement: PlacementKey,
    more_zones: Vec<&'a Zone>,
}

pub(super) type Spreads<'a> = Memo<Question<'a>, Rc<Domains<'a>>>;

impl<'a> TopologySpread<'a> {
    /// As if `zones` had nodes too.
    pub fn new(fit: &PodFit<'a, '_>, zones: &[&'a Zone]) -> Self {
        let (model, pod, all) = (fit.model, fit.pod, fit.spread());
        let domains = |constraint: &'a Spread| {
            let zones = if names::is_zone_key(&constraint.topology_key) {
                zones
            } else {
                &[]
            };
            let question = Question {
                constraint,
                query: constraint.query(pod),
                counts_itself: constraint.selects(pod, pod),
                keys: all.iter().map(|each| &each.topology_key).collect(),
                placement: model.filter.classes.of_placement(fit.required.placement),
                more_zones: zones.to_vec(),
            };
            let work_out = || Rc::new(Domains::new(fit, constraint, zones));
            // It does not count itself, so it shares its answer with no other.
            if pod.node.is_some() {
                return work_out();
            }
            model
                .spreads
                .get_large(question, |domains| domains.heap_bytes(), work_out)
        };
        Self(all.iter().map(domains).collect())
    }

    pub fn failure(&self, candidate: Candidate<'a>) -> Option<FilterFailure<'a>> {
        self.0.iter().find_map(|domains| domains.failure(candidate))
    }

    /// Those of the nodes that have no failure, and each failure that the others have.
    pub fn sift(
        &self,
        filter: &NodeFilter<'a>,
        mut nodes: NodeSet,
        horizon: Horizon,
    ) -> (NodeSet, Vec<FilterFailure<'a>>) {
        let mut failures = Vec::new();
        for domains in &self.0 {
            let labelled = nodes.clone().and(&filter.with_label(domains.key, horizon));
            failures.extend((labelled != nodes).then_some(FilterFailure::SpreadKey(domains.key)));
            nodes = labelled.clone().without(&domains.skewed);
            failures.extend((labelled != nodes).then_some(FilterFailure::SpreadSkew(domains.key)));
        }
        (nodes, failures)
    }
}

/// The nodes whose pods one of the pod's constraints counts.
pub fn counted_nodes(fit: &PodFit<'_, '_>, constraint: &Spread) -> NodeSet {
    let (filter, placement) = (&fit.model.filter, fit.required.placement);
    let mut nodes = filter.fleet.nodes.all();
    for each in fit.pod.spread() {
        nodes = nodes.and(&filter.with_label(&each.topology_key, Horizon::Now));
    }
    if constraint.honours_affinity() {
        nodes = nodes.and(&filter.selected(placement, Horizon::Now));
    }
    if constraint.honours_taints() {
        nodes = nodes.and(&filter.tolerated(placement, Horizon::Now));
    }
    nodes
}

/// How many of the pod's like each domain has, if it has any.
fn count_pods<'a>(
    model: &Model<'a>,
    pod: &'a Object<Pod>,
    constraint: &'a Spread,
    counted: &NodeSet,
) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::default();
    // The scheduler counts no pod for an empty selector.
    let selector = constraint.label_selector.as_ref();
    if constraint.match_label_keys.is_empty()
        && selector.is_none_or(|selector| *selector == Selector::default())
    {
        return counts;
    }
    let others = model.placed_pods().candidates(&constraint.query(pod));
    for other in others.iter() {
        if other.namespace() == pod.namespace()
            && other.name() != pod.name()
            && !other.meta.deleting
            && constraint.selects(pod, other)
            && let Some(index) = model
                .node_of(other)
                .filter(|&index| counted.contains(index))
            && let Some(domain) = model.fleet.nodes[index]
                .labels
                .get(&constraint.topology_key)
        {
            *counts.entry(domain.as_str()).or_default() += 1;
        }
    }
    counts
}

impl<'a> Domains<'a> {
    fn new(fit: &PodFit<'a, '_>, constraint: &'a Spread, zones: &[&'a Zone]) -> Self {
        let (model, pod) = (fit.model, fit.pod);
        let (filter, key) = (&model.filter, &constraint.topology_key);
        let counted = counted_nodes(fit, constraint);
        let counts = count_pods(model, pod, constraint, &counted);
        let is_bare = |(domain, nodes): (&&str, &Vec<NodeIndex>)| {
            !counts.contains_key(domain) && nodes.iter().any(|&index| counted.contains(index))
        };
        let has_bare_domain = zones
            .iter()
            .any(|zone| !counts.contains_key(zone.0.as_str()))
            || (!counts.is_empty() && filter.by_value(key).iter().any(is_bare));
        let least = counts
            .values()
            .copied()
            .min()
            .filter(|_| !has_bare_domain && counts.len() >= constraint.min_domains)
            .unwrap_or(0);
        // The most pods that a domain may hold before this one is added.
        let ceiling = least
            .saturating_add(constraint.max_skew)
            .saturating_sub(usize::from(constraint.selects(pod, pod)));
        let over = counts.into_iter().filter(|&(_, count)| count > ceiling);
        let full: HashSet<&str> = over.map(|(domain, _)| domain).collect();
        Self {
            key,
            skewed: filter.labelled(full.iter().map(|&domain| (key.as_str(), domain))),
            full,
        }
    }

    fn heap_bytes(&self) -> usize {
        self.skewed.heap_bytes() + self.full.capacity() * size_of::<&str>()
    }

    fn failure(&self, candidate: Candidate<'a>) -> Option<FilterFailure<'a>> {
        let key = self.key;
        if !candidate.may_have_label(key) {
            return Some(FilterFailure::SpreadKey(key));
        }
        let has_room = |domain: &str| !self.full.contains(domain);
        let fits = match candidate {
            Candidate::Node { node, .. } => {
                node.labels.get(key).is_none_or(|domain| has_room(domain))
            }
            Candidate::Group { zone, .. } if names::canonical_label(key) == names::ZONE => {
                has_room(zone.as_ref())
            }
            Candidate::Group { group, .. } => group
                .labels
                .values(key)
                .is_none_or(|mut values| values.any(|value| has_room(value))),
        };
        (!fits).then_some(FilterFailure::SpreadSkew(key))
    }
}
