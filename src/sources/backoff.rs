//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that double from under half a second up to `cap`, with jitter so that replicas do not
/// retry together.
pub(super) fn delays_up_to(cap: Duration) -> ExponentialBuilder {
    // Jitter adds up to as much again.
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250).min(cap / 2))
        .with_max_delay(cap / 2)
        .with_jitter()
}

/// The same delays for a loop that never ends, and starts over after each success.
pub struct Backoff {
    cap: Duration,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub fn up_to(cap: Duration) -> Self {
        Self {
            cap,
            delays: delays_up_to(cap).without_max_times().build(),
        }
    }

    pub fn reset(&mut self) {
        *self = Self::up_to(self.cap);
    }

    pub fn step(&mut self) -> Duration {
        self.delays.next().unwrap_or(self.cap)
    }
}
