//! Runs of the command for one claim, each of which may be killed at one of its writes.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::ec2::{Ec2, is_write};
use crate::rescue::scene::{Case, is_dry_run, without_history};
use crate::support::*;

#[derive(Clone, Copy, Debug, Default)]
pub struct Mishaps {
    /// After so many writes, and with or without the next one having arrived.
    pub kill: Option<(usize, bool)>,
    pub has_no_history: bool,
}

#[derive(Default)]
pub struct Shared {
    pub ec2: Ec2,
    mishaps: Mishaps,
    process: u32,
}

impl Shared {
    /// Whether the write is to arrive.
    fn count_write(&mut self) -> bool {
        match self.mishaps.kill.take() {
            Some((0, arrives)) => {
                signal(self.process, "KILL");
                return arrives;
            }
            Some((writes, arrives)) => self.mishaps.kill = Some((writes - 1, arrives)),
            None => {}
        }
        true
    }
}

pub struct Machines<'a> {
    cluster: &'a Cluster,
    shared: Arc<Mutex<Shared>>,
    kubeconfig: PathBuf,
    aws: Listener,
    _api: Listener,
}

impl<'a> Machines<'a> {
    /// `upstream` is the API server's address for plain HTTP.
    pub fn start(cluster: &'a Cluster, upstream: &str) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let (for_api, for_aws) = (shared.clone(), shared.clone());
        let api = intercept(upstream, move |call| {
            let mut shared = for_api.lock().unwrap();
            if !call.head.starts_with("GET") && !is_dry_run(&call) {
                // The lock keeps the test waiting until a killed run's last write is stored.
                let arrives = shared.count_write();
                return if arrives { call.forward() } else { Ok(()) };
            }
            if shared.mishaps.has_no_history {
                without_history(call, 0);
                return Ok(());
            }
            drop(shared);
            call.forward()
        });
        let aws = Listener::start("127.0.0.1:0", move |mut client| {
            let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
            let [arguments, _environment]: [Vec<_>; 2] = std::array::from_fn(|_| {
                lines.by_ref().take_while(|line| !line.is_empty()).collect()
            });
            let mut shared = for_aws.lock().unwrap();
            if arguments.len() < 2 || (is_write(&arguments) && !shared.count_write()) {
                return Ok(());
            }
            match shared.ec2.call(&arguments) {
                Ok(output) => writeln!(client, "0\n{output}"),
                Err(code) => writeln!(client, "254\nAn error occurred ({code}) when calling"),
            }
        });
        let server = json!({"server": format!("http://{}", api.address)});
        Self {
            kubeconfig: cluster.kubeconfig_with(|config| config["clusters"][0]["cluster"] = server),
            cluster,
            shared,
            aws,
            _api: api,
        }
    }

    pub fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    /// `machine` is the folder with the journal.
    pub fn rescue(&self, case: &Case, machine: &Path, flags: &str, mishaps: Mishaps) -> Ran {
        let mut command = self.cluster.tool(BINARY);
        command
            .args(["rescue", &case.name, "--yes", "--backup-dir"])
            .arg(machine)
            .args(flags.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig);
        self.cluster.use_aws_server(&mut command, &self.aws.address);
        let mut shared = self.shared();
        let child = start_with_input(&mut command, "");
        (shared.mishaps, shared.process) = (mishaps, child.id());
        drop(shared);
        let ran = Ran::from(child.wait_with_output().unwrap());
        self.shared().mishaps = Mishaps::default();
        ran
    }
}
