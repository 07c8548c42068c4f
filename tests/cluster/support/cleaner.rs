//! Ending the servers that tests share. A test program drops nothing that is in a static.

use std::path::Path;
use std::process::{Child, Stdio};

use super::*;

/// Kills some processes and removes their folder once this program has ended, however it ends.
/// Dropping it calls that off.
pub struct Cleaner(Child);

impl Cleaner {
    pub fn start(dir: &Path, processes: &[Process]) -> Self {
        let script = r#"trap '' INT TERM; read -r _; kill -KILL "$@"; rm -rf "$0""#;
        let child = tool("bash")
            .args(["-c", script])
            .arg(dir)
            .args(processes.iter().map(|each| each.id().to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(child.unwrap())
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A server for more than one test, on a free port.
pub struct SharedServer {
    pub address: String,
    _cleaner: Cleaner,
    _process: [Process; 1],
    pub dir: tempfile::TempDir,
}

impl SharedServer {
    /// The server must write its address at the end of a line that has `announcement`.
    pub fn start(command: &mut std::process::Command, announcement: &str) -> Self {
        let dir = temporary_folder();
        let process = [Process::start(command, dir.path().join("server.log"))];
        let cleaner = Cleaner::start(dir.path(), &process);
        let address = wait("the server's address", || {
            let log = process[0].log();
            let line = log
                .split_once(announcement)
                .and_then(|(_, rest)| rest.split_once('\n'));
            line.map(|(address, _)| address.to_owned()).ok_or(log)
        });
        Self {
            address,
            _cleaner: cleaner,
            _process: process,
            dir,
        }
    }
}
