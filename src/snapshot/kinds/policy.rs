//! The stored VolumePolicy.

use serde_json::Value;

use crate::api::{PolicySpec, PolicyStatus};
use crate::snapshot::object::Wire;
use crate::snapshot::{Facts, Meta};
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub spec: PolicySpec,
    pub status: std::sync::Arc<PolicyStatus>,
    pub generation: i64,
    pub resource_version: Str,
}

impl Facts for Policy {
    type Wire = Wire<PolicySpec, Value>;

    fn from_wire(wire: Self::Wire) -> (Meta, Option<Self>) {
        let (metadata, spec, status) = (wire.metadata, wire.spec, wire.status);
        // Status is output only: one that does not parse is written anew.
        let status = serde_json::from_value(status).unwrap_or_default();
        let meta = metadata.meta();
        (
            meta,
            Some(Self {
                spec,
                status,
                generation: metadata.generation,
                resource_version: metadata.resource_version,
            }),
        )
    }

    fn inherit(&mut self, stored: Self) {
        self.status = stored.status;
    }
}
