//! EC2's disks and snapshots in moto, as a test sees and changes them.

use crate::support::*;

pub const TAG: &str = "volumeguard.dev/rescue";

/// The text of each element of this name.
pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&start)
        .skip(1)
        .map(|rest| rest.split(&end).next().unwrap())
        .collect()
}

impl Moto {
    #[track_caller]
    pub fn ec2(&self, action: &str) -> String {
        self.call(
            "ec2",
            "/",
            "x-www-form-urlencoded",
            &format!("Version=2016-11-15&Action={action}"),
        )
    }

    /// Its tag `claim` goes with it to every copy.
    pub fn add_disk(&self, claim: &str, zone: &str, settings: &str) -> String {
        let answer = self.ec2(&format!(
            "CreateVolume&AvailabilityZone={zone}&Size=20&{settings}&\
             TagSpecification.1.ResourceType=volume&\
             TagSpecification.1.Tag.1.Key=claim&TagSpecification.1.Tag.1.Value={claim}"
        ));
        elements(&answer, "volumeId")[0].to_owned()
    }

    fn ids(&self, action: &str, element: &str, claim: &str) -> Vec<String> {
        let answer = self.ec2(&format!(
            "{action}&Filter.1.Name=tag:claim&Filter.1.Value.1={claim}"
        ));
        elements(&answer, element)
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The oldest first.
    pub fn disks(&self, claim: &str) -> Vec<String> {
        let mut ids = self.ids("DescribeVolumes", "volumeId", claim);
        ids.dedup();
        ids
    }

    pub fn snapshots(&self, claim: &str) -> Vec<String> {
        self.ids("DescribeSnapshots", "snapshotId", claim)
    }

    pub fn of_disk(&self, id: &str, element: &str) -> String {
        elements(
            &self.ec2(&format!("DescribeVolumes&VolumeId.1={id}")),
            element,
        )[0]
        .to_owned()
    }

    /// Returns the action that detaches it.
    pub fn attach(&self, disk: &str) -> String {
        let zone = self.of_disk(disk, "availabilityZone");
        let launched = self.ec2(&format!(
            "RunInstances&ImageId=ami-1&MinCount=1&MaxCount=1&Placement.AvailabilityZone={zone}"
        ));
        let both = format!(
            "VolumeId={disk}&InstanceId={}&Device=/dev/sdf",
            elements(&launched, "instanceId")[0]
        );
        self.ec2(&format!("AttachVolume&{both}"));
        format!("DetachVolume&{both}")
    }
}
