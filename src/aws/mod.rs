//! What is particular to AWS: its CSI drivers, regions and zones.

pub mod drivers;
mod zone;

pub use drivers::Driver;
pub use zone::{Zone, Zones, region_of};
