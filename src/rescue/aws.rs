//! Running the user's `aws` program, which knows their profile, their login and their proxy.

use std::io::ErrorKind;
use std::process::Stdio;

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use tokio::process::Command;

use crate::api::text;

pub struct Aws {
    pub region: String,
}

/// One EC2 operation.
pub struct Call {
    /// As the program spells it.
    pub operation: &'static str,
    /// What IAM must allow for it.
    pub permissions: &'static str,
    pub arguments: Vec<String>,
}

impl Aws {
    /// A region in the environment is a statement of intent, so another one is not overruled.
    pub fn in_region(region: &str) -> anyhow::Result<Self> {
        let chosen = ["AWS_REGION", "AWS_DEFAULT_REGION"]
            .into_iter()
            .find_map(|name| {
                Some((
                    name,
                    std::env::var(name).ok().filter(|value| !value.is_empty())?,
                ))
            });
        if let Some((name, chosen)) = chosen {
            ensure!(
                chosen == region,
                "the volume is in region {region}, but {name} is {chosen}. Set it to {region}, \
                 and check that your credentials are those of the cluster's account"
            );
        }
        Ok(Self {
            region: region.to_owned(),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, call: &Call) -> anyhow::Result<T> {
        match self.run(call, &[]).await? {
            Ok(output) => serde_json::from_slice(&output).with_context(|| {
                format!(
                    "cannot understand the answer of `aws ec2 {}`",
                    call.operation
                )
            }),
            Err(complaint) => Err(self.explain(call, &complaint)),
        }
    }

    /// Has EC2 check the permissions, and do nothing.
    pub async fn rehearse(&self, call: &Call) -> anyhow::Result<()> {
        match self.run(call, &["--dry-run"]).await? {
            Err(complaint) if !complaint.contains("(DryRunOperation)") => {
                Err(self.explain(call, &complaint))
            }
            _ => Ok(()),
        }
    }

    /// The program's output, or else its complaint.
    async fn run(&self, call: &Call, flags: &[&str]) -> anyhow::Result<Result<Vec<u8>, String>> {
        let mut command = Command::new("aws");
        command
            .args(["ec2", call.operation])
            .args(&call.arguments)
            .args(flags)
            .args(["--region", &self.region, "--output", "json"])
            .envs([
                ("AWS_PAGER", ""),
                ("AWS_CLI_AUTO_PROMPT", "off"),
                ("AWS_CLI_ERROR_FORMAT", "legacy"),
            ])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = match command.output().await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "the aws program is not on PATH. Install the AWS CLI, through which a rescue \
                     calls EC2"
                )
            }
            other => other.context("cannot run the aws program")?,
        };
        if output.status.success() {
            return Ok(Ok(output.stdout));
        }
        let complaint = text::join(
            String::from_utf8_lossy(&output.stderr).split_whitespace(),
            " ",
        );
        Ok(Err(if complaint.is_empty() {
            output.status.to_string()
        } else {
            complaint
        }))
    }

    fn explain(&self, call: &Call, complaint: &str) -> anyhow::Error {
        let has_code = |codes: &[&str]| {
            codes
                .iter()
                .any(|code| complaint.contains(&format!("({code}")))
        };
        // The rest is a long token that only another call can read.
        let said = text::quote(
            complaint
                .split(" Encoded authorization")
                .next()
                .unwrap_or_default(),
        );
        if has_code(&["UnauthorizedOperation", "AccessDenied"]) {
            anyhow!(
                "your AWS identity lacks a permission. It needs {}: {said}",
                call.permissions
            )
        } else if has_code(&["InvalidVolume.NotFound"]) {
            anyhow!(
                "the disk is not in region {} of the account that your credentials are for, \
                 which `aws sts get-caller-identity` shows. They may be for another account, or \
                 the disk may have been deleted: {said}",
                self.region
            )
        } else {
            anyhow!("`aws ec2 {}` failed: {said}", call.operation)
        }
    }
}
