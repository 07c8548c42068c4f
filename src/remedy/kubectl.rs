//! The parts that many kubectl commands have in common.

use serde_json::Value;

use super::ShellCommand;
use crate::snapshot::Key;

/// `WORDS -n NAMESPACE NAME`
pub fn on_object(words: &'static str, key: &Key) -> ShellCommand {
    ShellCommand::new(words)
        .words("-n")
        .arg(&key.namespace)
        .arg(&key.name)
}

/// Completes a `kubectl patch`.
pub fn merging(patch_command: ShellCommand, patch: &Value) -> ShellCommand {
    patch_command
        .words("--type merge -p")
        .arg(patch.to_string())
}
