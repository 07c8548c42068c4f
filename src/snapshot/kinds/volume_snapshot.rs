//! VolumeSnapshots, as far as a claim can be made from one.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::k8s::Quantity;
use crate::snapshot::object::Wire;
use crate::snapshot::{Facts, Meta};

#[derive(Debug, PartialEq)]
pub struct VolumeSnapshot {
    pub is_ready: bool,
    /// Why it is not ready, if it has failed.
    pub error: Option<String>,
    /// The least size of a volume that is made from it.
    pub size: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotStatus {
    ready_to_use: bool,
    restore_size: Quantity,
    error: SnapshotError,
}

#[derive(Default, Deserialize)]
struct SnapshotError {
    message: Option<String>,
}

impl Facts for VolumeSnapshot {
    type Wire = Wire<IgnoredAny, SnapshotStatus>;

    fn from_wire(
        Wire {
            metadata, status, ..
        }: Self::Wire,
    ) -> (Meta, Option<Self>) {
        let snapshot = Self {
            is_ready: status.ready_to_use,
            error: status.error.message.filter(|_| !status.ready_to_use),
            size: status.restore_size,
        };
        (metadata.meta(), Some(snapshot))
    }

    fn inherit(&mut self, stored: Self) {
        *self = stored;
    }
}
