//! Starting programs, and making sure that they end.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_volumeguard");

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn temporary_folder() -> tempfile::TempDir {
    tempfile::TempDir::with_prefix("volumeguard-test.").unwrap()
}

/// A command that can reach no cluster and no AWS account but those that a test gives it.
pub fn tool(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars().filter(|(name, _)| {
        ["AWS_", "KUBE", "HELM_", "TF_", "RUST_LOG", "NO_COLOR"]
            .iter()
            .any(|p| name.starts_with(p))
            || name.to_uppercase().ends_with("_PROXY")
    }) {
        command.env_remove(name);
    }
    command.current_dir(root()).envs([
        ("KUBECONFIG", "/nonexistent"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/nonexistent"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/nonexistent"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
    ]);
    command
}

pub fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

pub fn require(program: &str) {
    assert!(
        is_on_path(program),
        "{program} is not on PATH. Run scripts/test, which installs it"
    );
}

fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| {
        panic!("cannot start {command:?}: {error}. Run scripts/test, which installs the tools")
    })
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }

    /// Asserts a failure with these words.
    #[track_caller]
    pub fn fails_with(self, words: &str) -> Self {
        assert!(
            self.code != 0 && self.err.contains(words),
            "no {words:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// Runs a command to its end, with `input` on standard input.
pub fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = spawn_piped(command);
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    Ran::from(output)
}

/// Starts a command whose input is short enough for a pipe.
pub fn start_with_input(command: &mut Command, input: &str) -> Child {
    let mut child = spawn_piped(command);
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child
}

fn spawn_piped(command: &mut Command) -> Child {
    spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: lossy(&output.stdout),
            err: lossy(&output.stderr),
        }
    }
}

/// A background process. It is killed when dropped, and shows the end of its log if the test has
/// failed.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        Self {
            child: spawn(
                command
                    .stdin(Stdio::null())
                    .stdout(file.try_clone().unwrap())
                    .stderr(file),
            ),
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        signal(self.id(), name);
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::wait("the process to end", || {
            self.child.try_wait().unwrap().ok_or(())
        })
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The most memory that it has had resident.
    pub fn peak_kib(&self) -> u32 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}

pub fn signal(id: u32, name: &str) {
    run(
        Command::new("bash").args(["-c", &format!("kill -{name} {id}")]),
        "",
    )
    .ok();
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let shown = if self.log.to_string_lossy().contains("operator") {
                8
            } else {
                1
            };
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(shown)..].join("\n")
            );
        }
    }
}
