//! Node groups, their discovery and their zones.
//!
//! [`Fleet`] is all that follows from the nodes, the pools and the policy.

mod coverage;
mod discover;
mod fleet;
mod group;
mod installation;
mod passing_taints;
mod pool_nodes;
mod zones;

pub use coverage::{Coverage, NewNodes};
pub use discover::Gap;
pub use fleet::Fleet;
pub use group::{NodeGroup, Scaler, Source};
pub use installation::may_run as driver_may_run;
pub use passing_taints::PassingTaints;
