//! The pods that terms can tell apart.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Displaced;
use crate::api::names;
use crate::consumers::{IndexedConsumer, OtherPods};
use crate::snapshot::{LabelsAndTerms, Object, Pod, Shared};
use crate::text::Str;

/// One pod for each namespace, labels and terms that there are.
pub(super) struct Samples<'a> {
    keys: IndexSet<(&'a Str, &'a Shared<LabelsAndTerms>), RandomState>,
    pub pods: Vec<Object<Pod>>,
}

impl<'a> Samples<'a> {
    pub fn new(others: &'a OtherPods, displaced: &[Displaced<'a>]) -> Self {
        let present = others
            .terms
            .iter()
            .map(|(namespace, terms)| (namespace, terms));
        let keys: IndexSet<_, _> = present
            .chain(displaced.iter().map(|pod| (pod.namespace, pod.terms)))
            .collect();
        let none = Shared::default();
        let pods = keys
            .iter()
            .map(|(namespace, terms)| Object::like(namespace, terms, &none));
        Self {
            pods: pods.collect(),
            keys,
        }
    }

    pub fn of(&self, consumer: &'a IndexedConsumer) -> Option<usize> {
        self.number(consumer.namespace(), &consumer.terms)
    }

    /// Whether its affinity reads labels that the samples lack.
    pub fn is_in_doubt(&self, sample: usize) -> bool {
        let pod = &self.pods[sample];
        pod.wanted_pods()
            .iter()
            .chain(pod.avoided_pods())
            .any(|term| {
                term.needs_namespace_labels()
                    || term
                        .keys()
                        .any(|key| names::PER_POD_LABELS.contains(&key.as_str()))
            })
    }

    pub fn number(&self, namespace: &'a Str, terms: &'a Shared<LabelsAndTerms>) -> Option<usize> {
        self.keys.get_index_of(&(namespace, terms))
    }
}
