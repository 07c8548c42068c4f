//! The built binary and the chart against a real control plane. Run these with `scripts/test`.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail by panicking")]

mod aws;
mod certificates;
mod chart;
mod classes;
mod commands;
mod faults;
mod groups;
mod limits;
mod migrate;
mod pools;
mod scheduler;
mod status;
mod support;
