//! The disks and snapshots of EC2. Nothing here deletes, attaches or changes one.

use std::fmt;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::aws::{Aws, Call};
use crate::api::{Zone, names, text};

const MOST_TAGS: usize = 50;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct EbsDisk {
    pub volume_id: String,
    pub availability_zone: Zone,
    pub state: String,
    #[serde(flatten)]
    pub settings: Settings,
    snapshot_id: Option<String>,
    outpost_arn: Option<String>,
    #[serde(default)]
    attachments: Vec<DiskAttachment>,
    #[serde(default)]
    tags: Vec<Tag>,
}

/// What a copy takes over, apart from the tags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Settings {
    volume_type: String,
    pub size: u64,
    iops: Option<u64>,
    throughput: Option<u64>,
    #[serde(default)]
    encrypted: bool,
    kms_key_id: Option<String>,
    #[serde(default)]
    multi_attach_enabled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DiskAttachment {
    /// It has none when AWS manages the instance.
    instance_id: Option<String>,
    state: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct EbsSnapshot {
    pub snapshot_id: String,
    pub state: String,
    pub state_message: Option<String>,
    pub progress: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Disks {
    volumes: Vec<EbsDisk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Snapshots {
    snapshots: Vec<EbsSnapshot>,
}

impl Settings {
    /// EC2 reports IOPS for the other types too, and refuses to be given them.
    fn chosen_iops(&self) -> Option<u64> {
        let is_fixed = ["gp2", "st1", "sc1", "standard"].contains(&self.volume_type.as_str());
        self.iops.filter(|_| !is_fixed)
    }

    fn chosen_throughput(&self) -> Option<u64> {
        self.throughput
            .filter(|_| self.volume_type.starts_with("gp3"))
    }

    fn arguments(&self) -> Vec<String> {
        let with_value = [
            ("--volume-type", Some(self.volume_type.clone())),
            ("--size", Some(self.size.to_string())),
            ("--iops", self.chosen_iops().map(|iops| iops.to_string())),
            (
                "--throughput",
                self.chosen_throughput().map(|speed| speed.to_string()),
            ),
            (
                "--kms-key-id",
                self.kms_key_id.clone().filter(|_| self.encrypted),
            ),
        ];
        let switches = [
            ("--encrypted", self.encrypted),
            ("--multi-attach-enabled", self.multi_attach_enabled),
        ];
        let with_value = with_value
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let switches = switches
            .into_iter()
            .filter(|&(_, is_on)| is_on)
            .map(|(flag, _)| flag.to_owned());
        with_value.flatten().chain(switches).collect()
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.kms_key_id.as_deref().unwrap_or("the default key");
        let parts = [
            Some(format!("{}, {} GiB", self.volume_type, self.size)),
            self.chosen_iops().map(|iops| format!("{iops} IOPS")),
            self.chosen_throughput()
                .map(|speed| format!("{speed} MiB/s")),
            self.multi_attach_enabled.then(|| "Multi-Attach".to_owned()),
            self.encrypted.then(|| format!("encrypted with {key}")),
        ];
        f.write_str(&text::join(parts.into_iter().flatten(), ", "))
    }
}

impl EbsDisk {
    /// Why it is not free, if so.
    pub fn user(&self) -> Option<String> {
        let (id, state) = (&self.volume_id, &self.state);
        let attachment = self
            .attachments
            .iter()
            .find(|attachment| attachment.state != "detached");
        match attachment {
            Some(DiskAttachment {
                instance_id: Some(instance),
                ..
            }) => Some(format!("disk {id} is attached to instance {instance}")),
            _ if attachment.is_some() || state == "in-use" => {
                Some(format!("disk {id} is attached to an instance"))
            }
            _ => None,
        }
    }

    pub fn check_state(&self) -> anyhow::Result<()> {
        ensure!(
            self.state == "available",
            "disk {} is in the state {}",
            self.volume_id,
            self.state
        );
        Ok(())
    }

    pub fn check_copyable(&self) -> anyhow::Result<()> {
        let id = &self.volume_id;
        ensure!(
            self.outpost_arn.is_none(),
            "disk {id} is on an Outpost, which a rescue does not support"
        );
        ensure!(
            self.copied_tags().count() < MOST_TAGS,
            "disk {id} has {MOST_TAGS} tags, the most that EC2 allows. Remove one, since its \
             copy needs the tag {} too",
            names::RESCUE
        );
        self.check_state()
    }

    /// Only AWS may set its own, and an earlier rescue's does not hold for the copy.
    fn copied_tags(&self) -> impl Iterator<Item = &Tag> {
        self.tags
            .iter()
            .filter(|tag| !tag.key.starts_with("aws:") && tag.key != names::RESCUE)
    }

    fn tagging(&self, resource: &str, mark: &str) -> [String; 2] {
        let own = Tag {
            key: names::RESCUE.to_owned(),
            value: mark.to_owned(),
        };
        let tags: Vec<&Tag> = self.copied_tags().chain([&own]).collect();
        [
            "--tag-specifications".to_owned(),
            json!([{"ResourceType": resource, "Tags": tags}]).to_string(),
        ]
    }

    /// `mark` is the value of the tag by which a later run finds the snapshot.
    pub fn snapshot_call(&self, mark: &str) -> Call {
        let description = format!("volumeguard rescue of {}", self.volume_id);
        let arguments = [
            "--volume-id",
            &self.volume_id,
            "--description",
            &description,
        ];
        Call {
            operation: "create-snapshot",
            permissions: "ec2:CreateSnapshot and ec2:CreateTags",
            arguments: arguments
                .map(str::to_owned)
                .into_iter()
                .chain(self.tagging("snapshot", mark))
                .collect(),
        }
    }

    /// A rehearsal has no snapshot yet.
    pub fn copy_call(&self, mark: &str, zone: &Zone, snapshot: Option<&str>) -> Call {
        let mut arguments = vec!["--availability-zone".to_owned(), zone.to_string()];
        if let Some(snapshot) = snapshot {
            arguments
                .extend(["--snapshot-id", snapshot, "--client-token", mark].map(str::to_owned));
        }
        arguments.extend(self.settings.arguments());
        arguments.extend(self.tagging("volume", mark));
        Call {
            operation: "create-volume",
            permissions: "ec2:CreateVolume and ec2:CreateTags",
            arguments,
        }
    }
}

fn describe_volumes(flag: &str, value: String) -> Call {
    Call {
        operation: "describe-volumes",
        permissions: "ec2:DescribeVolumes",
        arguments: vec![flag.to_owned(), value],
    }
}

fn has_mark(mark: &str) -> serde_json::Value {
    json!({"Name": format!("tag:{}", names::RESCUE), "Values": [mark]})
}

impl Aws {
    pub async fn disk(&self, id: &str) -> anyhow::Result<EbsDisk> {
        // The id comes from an object, and must not become a flag or a file's name.
        let is_id = id
            .strip_prefix("vol-")
            .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()));
        ensure!(is_id, "{id:?} is not the id of an EBS disk");
        let read = async {
            let found: Disks = self
                .call(&describe_volumes("--volume-ids", id.to_owned()))
                .await?;
            found
                .volumes
                .into_iter()
                .find(|disk| disk.volume_id == id)
                .context("EC2 does not list it")
        };
        read.await.with_context(|| format!("cannot read disk {id}"))
    }

    /// A backup tool may copy a disk's tags to its snapshots, so the tag alone is not enough.
    pub async fn snapshots_of(&self, disk: &str, mark: &str) -> anyhow::Result<Vec<EbsSnapshot>> {
        let filters = json!([has_mark(mark), {"Name": "volume-id", "Values": [disk]}]);
        let call = Call {
            operation: "describe-snapshots",
            permissions: "ec2:DescribeSnapshots",
            arguments: vec!["--filters".to_owned(), filters.to_string()],
        };
        Ok(self.call::<Snapshots>(&call).await?.snapshots)
    }

    pub async fn disks_from(&self, snapshot: &str, mark: &str) -> anyhow::Result<Vec<EbsDisk>> {
        let call = describe_volumes("--filters", json!([has_mark(mark)]).to_string());
        let mut disks = self.call::<Disks>(&call).await?.volumes;
        disks.retain(|disk| disk.snapshot_id.as_deref() == Some(snapshot));
        Ok(disks)
    }
}

#[cfg(test)]
mod tests;
