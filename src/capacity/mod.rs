//! Node groups and their zones; whether a volume or pod fits a node or a group; attach counts.
//!
//! [`Fleet`] is what follows from the infrastructure half of the snapshot. [`Model`] adds the
//! workloads.

mod coverage;
mod demand;
mod discover;
mod fit;
mod fleet;
mod from_zero;
mod group;
mod installation;
mod label_space;
mod model;
mod pool_nodes;
mod slots;
mod spread;
#[cfg(test)]
mod tests;
mod usage;
mod zones;

pub use coverage::{Coverage, NewNodes};
pub use demand::{Demand, DemandKey, Need};
pub use fit::{Horizon, Host, Misfit};
pub use fleet::Fleet;
pub use from_zero::{TemplateLabels, template_labels};
pub use group::{NodeGroup, Scaler, Source};
pub use model::{Model, Reach};
pub use slots::Slot;
pub use spread::Spreading;
pub use usage::Usage;
