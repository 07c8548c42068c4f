//! The analysis behind `explain` and `zones`.

mod outlook;
mod pod;
mod related;
#[cfg(test)]
mod tests;
mod volume;
mod zones;

pub use pod::{Alike, Explanation, Verdict, explain};
pub use zones::{ZoneOverview, ZoneState, overview};
