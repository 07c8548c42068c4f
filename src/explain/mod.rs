//! The analysis behind `explain` and `zones`.

mod comeback;
mod pod;
mod subject;
#[cfg(test)]
mod tests;
mod volume;
mod zones;

pub use pod::{Alike, Answer, Explanation};
pub use subject::{Subject, explain};
pub use zones::{ZoneOverview, ZoneState, overview};
