//! How a command that changes the cluster asks, tells, and says how to run it again.

use std::io::IsTerminal;
use std::path::Path;

use super::args::ClusterArgs;
use super::terminal::{complain, print};
use crate::ops::Notice;
use crate::remedy::ShellCommand;
use crate::text;

pub fn confirm() -> anyhow::Result<bool> {
    print("\nGo ahead? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !std::io::stdin().is_terminal() {
        print("\n")?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Once an object is deleted, nothing may stop the command, not even a full disk under its output.
pub fn tell(notice: Notice, text: &str) {
    match notice {
        Notice::Progress => _ = print(&format!("{}\n", text::printable(text))),
        Notice::Note => complain("note", text),
        Notice::Warning => complain("warning", text),
    }
}

/// Adds every flag that says which cluster and which saved state are meant.
pub fn for_same_cluster(
    command: ShellCommand,
    cluster: &ClusterArgs,
    backup_dir: Option<&Path>,
) -> ShellCommand {
    let state = backup_dir.map(|path| ("--backup-dir", path.display().to_string()));
    command.flags(cluster.flags().chain(state))
}
