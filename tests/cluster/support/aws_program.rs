//! The AWS CLI takes over a second to start, and the tests of `rescue` call it hundreds of times.
//! So its code is loaded once, and a few processes take the calls in turn.

use std::process::Command;
use std::sync::LazyLock;

use super::cleaner::SharedServer;
use super::*;

/// Only a CLI that is installed as Python source has this, as conda-forge's is.
const INTERPRETER: &str = "aws-python";

static SERVER: LazyLock<SharedServer> = LazyLock::new(|| {
    let source = root().join("tests/cluster/support/aws_server.py");
    SharedServer::start(tool(INTERPRETER).arg(source), "listening on ")
});

impl Cluster {
    /// Gives the command an `aws` program that has the server at this address run its calls.
    pub fn use_aws_server(&self, command: &mut Command, address: &str) {
        let folder = self.path("bin");
        std::fs::create_dir_all(&folder).unwrap();
        let client = root().join("tests/cluster/support/aws_client");
        _ = std::os::unix::fs::symlink(client, folder.join("aws"));
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("AWS_SERVER", address);
    }

    /// The same for the loaded CLI. With any other build the command starts that each time.
    pub fn use_loaded_aws(&self, command: &mut Command) {
        if is_on_path(INTERPRETER) {
            self.use_aws_server(command, &SERVER.address);
        }
    }
}
