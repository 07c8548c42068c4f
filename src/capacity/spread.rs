//! Hard topology spread constraints, as the scheduler's PodTopologySpread plugin judges them.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::likeness::PlacementKey;
use super::{Horizon, Host, Memo, Misfit, Model, Sieve};
use crate::api::names;
use crate::aws::Zone;
use crate::k8s::Selector;
use crate::snapshot::{NodeIndex, NodeSet, Object, Pod, PodQuery, Spread};
use crate::text::Str;

/// For each of one pod's constraints, how its like are spread now.
pub struct Spreading<'a>(Vec<Rc<Domains<'a>>>);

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

impl<'a> Spreading<'a> {
    pub fn new(model: &Model<'a>, pod: &'a Object<Pod>) -> Self {
        Self::over(model, pod, &[])
    }

    /// As if these zones had nodes too.
    pub(super) fn over(model: &Model<'a>, pod: &'a Object<Pod>, zones: &[&'a Zone]) -> Self {
        let all = pod.spread();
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
                placement: model.sieve.likeness.of_placement(&pod.placement),
                more_zones: zones.to_vec(),
            };
            let work_out = || Rc::new(Domains::new(model, pod, constraint, zones));
            model
                .spreads
                .get_large(question, |domains| domains.heap_bytes(), work_out)
        };
        Self(all.iter().map(domains).collect())
    }

    pub fn misfit(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        self.0.iter().find_map(|domains| domains.misfit(host))
    }

    /// Those of the nodes that have no misfit, and each misfit that the others have.
    pub fn sift(
        &self,
        sieve: &Sieve<'a>,
        mut nodes: NodeSet,
        horizon: Horizon,
    ) -> (NodeSet, Vec<Misfit<'a>>) {
        let mut misfits = Vec::new();
        for domains in &self.0 {
            let labelled = nodes.clone().and(&sieve.with_label(domains.key, horizon));
            misfits.extend((labelled != nodes).then_some(Misfit::SpreadKey(domains.key)));
            nodes = labelled.clone().without(&domains.skewed);
            misfits.extend((labelled != nodes).then_some(Misfit::SpreadSkew(domains.key)));
        }
        (nodes, misfits)
    }
}

/// The nodes whose pods a constraint counts.
fn counted_nodes<'a>(sieve: &Sieve<'a>, pod: &'a Object<Pod>, constraint: &Spread) -> NodeSet {
    let mut nodes = sieve.fleet.snapshot.nodes.all();
    for each in pod.spread() {
        nodes = nodes.and(&sieve.with_label(&each.topology_key, Horizon::Now));
    }
    if constraint.honours_affinity() {
        nodes = nodes.and(&sieve.selected(&pod.placement, Horizon::Now));
    }
    if constraint.honours_taints() {
        nodes = nodes.and(&sieve.tolerated(&pod.placement, Horizon::Now));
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
    for other in model.pod_index.candidates(&constraint.query(pod)).iter() {
        if other.namespace() == pod.namespace()
            && !other.meta.deleting
            && constraint.selects(pod, other)
            && let Some(index) = model
                .node_of(other)
                .filter(|&index| counted.contains(index))
            && let Some(domain) = model.fleet.snapshot.nodes[index]
                .labels
                .get(&constraint.topology_key)
        {
            *counts.entry(domain.as_str()).or_default() += 1;
        }
    }
    counts
}

impl<'a> Domains<'a> {
    fn new(
        model: &Model<'a>,
        pod: &'a Object<Pod>,
        constraint: &'a Spread,
        zones: &[&'a Zone],
    ) -> Self {
        let (sieve, key) = (&model.sieve, &constraint.topology_key);
        let counted = counted_nodes(sieve, pod, constraint);
        let counts = count_pods(model, pod, constraint, &counted);
        let is_bare = |(domain, nodes): (&&str, &Vec<NodeIndex>)| {
            !counts.contains_key(domain) && nodes.iter().any(|&index| counted.contains(index))
        };
        let has_bare_domain = zones
            .iter()
            .any(|zone| !counts.contains_key(zone.0.as_str()))
            || (!counts.is_empty() && sieve.by_value(key).into_iter().flatten().any(is_bare));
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
            skewed: sieve.labelled(full.iter().map(|&domain| (key.as_str(), domain))),
            full,
        }
    }

    fn heap_bytes(&self) -> usize {
        self.skewed.heap_bytes() + self.full.capacity() * size_of::<&str>()
    }

    fn misfit(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let key = self.key;
        if !host.may_have_label(key) {
            return Some(Misfit::SpreadKey(key));
        }
        let has_room = |domain: &str| !self.full.contains(domain);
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
