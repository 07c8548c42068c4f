use super::{Check, Context, Findings, Rule};
use crate::api::{Severity, names};
use crate::snapshot::{Kind, Version, VolumeSource};

pub const RULE: Rule = Rule {
    name: "InTreeVolume",
    object: "PersistentVolume",
    severity: "info; warning if cluster-autoscaler is older than 1.23",
    symptom: "Pods are Pending with `exceed max volume count`, and cluster-autoscaler adds no node.",
    cause: "The volume has an `awsElasticBlockStore` source. The scheduler counts it against the CSI limit, \
        but older autoscalers do not, so they believe that the pod fits.",
    remedy: "Upgrade cluster-autoscaler. To be rid of the in-tree source, re-create the PersistentVolume for \
        the same EBS volume.",
    needs: &[Kind::Volume],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let too_old = cx.fleet.autoscaler_version().filter(|version| *version < Version(1, 23, 0));
    for volume in cx.workloads.volumes.iter() {
        let VolumeSource::InTree(id) = &volume.source else { continue };
        let (severity, message, remedy) = match too_old {
            Some(version) => (
                Severity::Warning,
                format!(
                    "cluster-autoscaler {version} does not count in-tree volume {}, so it adds no node when slots run out.",
                    volume.name()
                ),
                "Upgrade cluster-autoscaler to 1.23 or later; use the minor version of the cluster."
                    .to_owned(),
            ),
            None => (
                Severity::Info,
                format!("Volume {} is in-tree and works through CSI migration.", volume.name()),
                format!(
                    "None is needed. To convert it, set reclaim policy Retain and re-create it with csi: {{driver: {}, volumeHandle: {id}}}.",
                    names::DRIVER
                ),
            ),
        };
        findings.report(&volume.meta, severity, message, remedy);
    }
}
