//! Where the pods are that a term of affinity or anti-affinity is about.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::pod_index::Avoiders;
use super::{Memo, Model};
use crate::snapshot::{NodeSet, Object, Pod, PodQuery, PodTerm};
use crate::text::Str;

/// The domains of one topology key that have such a pod.
pub(super) struct AffinityDomains<'a> {
    pub key: &'a Str,
    /// One pod for each domain. One that is terminating stands only for want of another.
    pub pods: BTreeMap<&'a str, &'a Object<Pod>>,
    /// Every node in those domains.
    pub nodes: NodeSet,
    /// The pods of some domain are all terminating.
    pub is_leaving_somewhere: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Who<'a> {
    /// By the number of their [`Avoiders`].
    Avoiding(usize),
    Avoided(&'a PodTerm, PodQuery<'a>),
    /// Those that meet all of these terms, by the domains of one key.
    Wanted(&'a [PodTerm], Vec<PodQuery<'a>>, &'a Str),
}

pub(super) type AffinityCache<'a> = Memo<Who<'a>, Rc<AffinityDomains<'a>>>;

/// Of two pods that are in the way, the one to name comes first.
pub(super) fn precedence(pod: &Object<Pod>) -> impl Ord + use<'_> {
    (pod.meta.deleting, &pod.meta.key)
}

impl<'a> AffinityDomains<'a> {
    /// Those whose anti-affinity selects the pod.
    pub fn avoiding(model: &Model<'a>, pod: &Object<Pod>, avoiders: &Avoiders<'a>) -> Rc<Self> {
        let key = &avoiders.term.topology_key;
        Self::of(model, pod, Who::Avoiding(avoiders.number), key, || {
            avoiders.pods.clone()
        })
    }

    pub fn avoided(model: &Model<'a>, pod: &'a Object<Pod>, term: &'a PodTerm) -> Rc<Self> {
        let members = || {
            let candidates = model.placed_pods().candidates(&term.query(pod));
            let all = candidates.iter().copied();
            all.filter(|other| term.selects(pod, other, false))
                .collect()
        };
        let who = Who::Avoided(term, term.query(pod));
        Self::of(model, pod, who, &term.topology_key, members)
    }

    /// `term` is one of the pod's affinity terms.
    pub fn wanted(model: &Model<'a>, pod: &'a Object<Pod>, term: &'a PodTerm) -> Rc<Self> {
        let (terms, key) = (pod.wanted_pods(), &term.topology_key);
        let members = || {
            let is_wanted =
                |other: &&Object<Pod>| terms.iter().all(|each| each.selects(pod, other, true));
            let candidates = model.placed_pods().candidates(&term.query(pod));
            candidates.iter().copied().filter(is_wanted).collect()
        };
        let queries = terms.iter().map(|each| each.query(pod)).collect();
        Self::of(model, pod, Who::Wanted(terms, queries, key), key, members)
    }

    /// A pod does not count itself, so one that has a node shares its answer with no other.
    fn of(
        model: &Model<'a>,
        pod: &Object<Pod>,
        who: Who<'a>,
        key: &'a Str,
        members: impl FnOnce() -> Vec<&'a Object<Pod>>,
    ) -> Rc<Self> {
        let work_out = || {
            let others = members()
                .into_iter()
                .filter(|other| other.meta.key != pod.meta.key);
            Rc::new(Self::new(model, key, others))
        };
        if pod.node.is_some() {
            return work_out();
        }
        model
            .affinities
            .get_large(who, |domains| domains.heap_bytes(), work_out)
    }

    fn new(
        model: &Model<'a>,
        key: &'a Str,
        members: impl Iterator<Item = &'a Object<Pod>>,
    ) -> Self {
        let mut pods: BTreeMap<&str, &Object<Pod>> = BTreeMap::new();
        for pod in members {
            let node = model.node_of(pod).map(|index| &model.fleet.nodes[index]);
            if let Some(domain) = node.and_then(|node| node.labels.get(key)) {
                let first = pods.entry(domain).or_insert(pod);
                *first = std::cmp::min_by_key(*first, pod, |pod| precedence(pod));
            }
        }
        Self {
            key,
            nodes: model
                .filter
                .labelled(pods.keys().map(|&domain| (key.as_str(), domain))),
            is_leaving_somewhere: pods.values().any(|pod| pod.meta.deleting),
            pods,
        }
    }

    fn heap_bytes(&self) -> usize {
        self.nodes.heap_bytes() + self.pods.len() * size_of::<(&str, &Object<Pod>)>()
    }
}
