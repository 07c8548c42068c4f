//! Node groups and their zones; whether a volume or pod fits a node or a group; attach counts.
//!
//! [`Fleet`] is what follows from the infrastructure half of the snapshot. [`Model`] adds the
//! workloads.

mod company;
mod coverage;
mod demand;
mod discover;
mod fit;
mod fleet;
mod group;
mod installation;
mod label_space;
mod launch;
mod likeness;
mod memo;
mod misfit;
mod model;
mod neighbours;
mod offers;
mod passing_taints;
mod pod_fit;
mod pod_index;
mod pool_nodes;
mod reach;
mod room;
mod sieve;
mod slots;
mod spread;
mod stand_ins;
#[cfg(test)]
mod tests;
mod usage;
mod zones;

pub use coverage::{Coverage, NewNodes};
pub use demand::{Demand, Need};
pub use discover::Gap;
pub use fit::{Horizon, Host};
pub use fleet::Fleet;
pub use group::{NodeGroup, Scaler, Source};
pub use launch::{Launch, Refusal, ZeroGap, gap_at_zero};
pub use likeness::{DemandKey, PlacementKey, Tolerance};
pub use memo::Memo;
pub use misfit::Misfit;
pub use model::Model;
pub use pod_fit::PodFit;
pub use reach::Reach;
pub use sieve::Sieve;
pub use slots::Slot;
pub use spread::Spreading;
pub use stand_ins::LastPods;
pub use usage::Usage;
