//! Moving a claim's disk to another zone.
//!
//! A disk cannot leave its zone, so it is copied through a snapshot. A volume's disk and zone are
//! immutable, so the PersistentVolume is deleted and created again under its name, and the claim,
//! which is never touched, binds to it anew. Three things hold throughout:
//!
//! - A volume is deleted only while its reclaim policy is `Retain`, and gets its own policy back
//!   only while it is bound. So no disk can be reclaimed.
//! - A copy replaces the disk only if nothing has used the disk since before the snapshot began.
//! - Each step can be repeated, and the journal names it before it starts.

mod aws;
mod ec2;
mod journal;
mod objects;
mod plan;
mod site;
mod steps;
mod undo;
mod users;
mod volume;

pub use journal::{Journal, Step};
pub use plan::{Proposal, RescuePlan};
pub use site::Site;
pub use steps::Rescue;
pub use undo::Undo;
