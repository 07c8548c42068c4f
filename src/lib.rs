//! volumeguard keeps pods with EBS volumes from staying Pending.
//!
//! The product is the binary. `docs/architecture.md` explains the modules.

// The core: synchronous, no I/O, the time as an argument.
mod api;
mod capacity;
mod explain;
mod fix;
mod manifest;
mod mutate;
mod rules;
mod scenario;
mod snapshot;

// The shell around it.
mod cli;
mod controller;
mod migrate;
mod operator;
mod procedure;
mod rescue;
mod sources;
mod webhook;

#[cfg(test)]
mod fixtures;

pub use cli::main;
