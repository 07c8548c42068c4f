//! Namespaces, which are kept only if they have the ignore label.

use serde::de::IgnoredAny;

use crate::snapshot::object::{Facts, Meta, Wire};

#[derive(Debug, PartialEq)]
pub struct IgnoredNamespace;

impl Facts for IgnoredNamespace {
    type Wire = Wire<IgnoredAny>;

    fn from_wire(Wire { metadata, .. }: Self::Wire) -> (Meta, Option<Self>) {
        let meta = metadata.meta();
        let facts = meta.ignored.then_some(Self);
        (meta, facts)
    }
}
