//! What an object shows of whatever made it: an operator, Helm, Argo CD or Flux.

use super::object::{OwnerReference, WireMeta};
use crate::api::names;
use crate::k8s::Labels;
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owners {
    pub controller: Option<OwnerReference>,
    /// Its labels and annotations that are among [`names::OWNER_KEYS`].
    pub marks: Labels,
}

impl Owners {
    pub(super) fn of(metadata: &WireMeta) -> Self {
        let all = metadata.labels.iter().chain(metadata.annotations.0.iter());
        Self::new(metadata.controller(), all)
    }

    pub fn new<'a>(
        controller: Option<&OwnerReference>,
        labels: impl Iterator<Item = &'a (Str, Str)>,
    ) -> Self {
        let marks = labels.filter(|(key, _)| names::OWNER_KEYS.contains(&key.as_str()));
        Self {
            controller: controller.cloned(),
            marks: marks.cloned().collect(),
        }
    }
}
