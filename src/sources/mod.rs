//! Watches, AWS and files, each filling a snapshot.

pub mod aws;
pub mod cluster;
pub mod files;
pub mod operator;
mod store;
mod watch;

pub use store::{Store, publish_fleet};
pub use watch::{crd_changes, watch_all};

use std::time::Duration;

/// Doubles from half a second up to a cap, with jitter so that replicas do not retry together.
pub struct Backoff {
    next: Duration,
    cap: Duration,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);

    pub fn up_to(cap: Duration) -> Self {
        Self { next: Self::FIRST, cap }
    }

    pub fn reset(&mut self) {
        self.next = Self::FIRST;
    }

    pub fn step(&mut self) -> Duration {
        let delay = self.next.min(self.cap);
        self.next = delay * 2;
        delay.mul_f64(0.8 + fastrand::f64() * 0.2)
    }
}
