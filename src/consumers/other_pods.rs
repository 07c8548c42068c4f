//! The pods around a consumer, in eight bytes each: enough to tell whom they keep away, and where
//! they could go.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::snapshot::{LabelsAndTerms, Object, Placement, Pod, Resources, Shared};
use crate::text::Str;

/// What a pod asks of a node.
pub type Needs = (Shared<Placement>, Shared<Resources>);

/// Every pod, the consumers' too.
#[derive(Default)]
pub struct OtherPods {
    /// Each with a namespace.
    pub terms: IndexSet<(Str, Shared<LabelsAndTerms>), RandomState>,
    needs: IndexSet<Needs, RandomState>,
    /// `None` has the Pending ones.
    pub by_node: HashMap<Option<Shared<Str>>, Vec<PodEntry>>,
}

#[derive(Clone, Copy)]
pub struct PodEntry {
    terms: u32,
    needs: u32,
}

impl PodEntry {
    /// Its place in [`OtherPods::terms`].
    pub fn terms(self) -> usize {
        self.terms as usize
    }
}

const NONE: u32 = u32::MAX;

impl OtherPods {
    /// `is_indexed` says that it has an entry among the consumers, which stands for its successor.
    pub(super) fn add(&mut self, pod: &Object<Pod>, is_indexed: bool) {
        let number = |(place, _): (usize, bool)| u32::try_from(place).unwrap_or(NONE);
        let is_waiting = || pod.node.is_some() || pod.awaiting_node().is_some();
        let comes_back = !is_indexed && !pod.is_per_node && !pod.meta.deleting && is_waiting();
        let entry = PodEntry {
            terms: number(
                self.terms
                    .insert_full((pod.namespace().clone(), pod.terms.clone())),
            ),
            needs: if comes_back {
                number(
                    self.needs
                        .insert_full((pod.placement.clone(), pod.requests.clone())),
                )
            } else {
                NONE
            },
        };
        self.by_node
            .entry(pod.node.clone())
            .or_default()
            .push(entry);
    }

    /// `None` unless it would need another node, and is no consumer.
    pub fn needs(&self, entry: PodEntry) -> Option<&Needs> {
        self.needs.get_index(entry.needs as usize)
    }
}
