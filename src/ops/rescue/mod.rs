//! Moving a claim's disk to another zone.
//!
//! A disk cannot leave its zone, so it is copied through a snapshot. A volume's disk and zone are
//! immutable, so the PersistentVolume is deleted and created again under its name, and the claim,
//! whose spec is never touched, binds to it anew. Four things hold throughout:
//!
//! - A volume is deleted only while its reclaim policy is `Retain`, and gets its own policy back
//!   only while it is bound. So no disk can be reclaimed.
//! - A copy replaces the disk only if nothing has used the disk since before the snapshot began.
//! - The cluster says which disk is current, since a journal may be stale, copied or lost. The
//!   volume's mark names the latest attempt, and the claim has a note of it while the volume is
//!   deleted.
//! - Each step can be repeated, and the journal names it before it starts.

mod aws;
mod claim;
mod closing;
mod ec2;
mod journal;
mod leftovers;
mod objects;
mod plan;
mod steps;
mod target;
mod undo;
mod users;
mod volume;

pub use aws::{DISK_NOT_FOUND, has_code};
pub use closing::Unclaimed;
pub use journal::{Journal, Step};
pub use leftovers::{LeftoverQuery, Leftovers};
pub use plan::{Proposal, RescuePlan};
pub use steps::Rescue;
pub use target::Target;
pub use undo::Undo;
pub use volume::StoredVolume;

/// The way out where no journal can say which disk the claim should have.
pub const BY_HAND: &str = "To bind a disk by hand, keep the claim. Give its PersistentVolume, if \
    that exists, the reclaim policy Retain, then delete it and lift its finalizers. Create it \
    under the same name, with Retain, the claim's claimRef, and the disk's id and zone.";
