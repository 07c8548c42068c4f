//! Re-creating a stored in-tree StorageClass as a CSI class.
//!
//! A class's provisioner is immutable, so the class is deleted and created again. Volumes and
//! claims refer to it only by name. Each step can be repeated, and the backup tells a later run
//! that one was left out.

mod backup;
mod plan;
mod steps;

pub use plan::MigrationPlan;
pub use steps::{Migration, Situation};
