use std::cell::LazyCell;

use crate::api::{Severity, names};
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{CONSUMER_KINDS, Check, Context, Findings, Rule, Subject, Users};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "VolumeWithoutAffinity",
    subject: Subject::Object(Kind::Volume),
    severity: "warning",
    symptom: "A pod hangs in ContainerCreating with `InvalidVolume.ZoneMismatch`, on some starts \
              and not on others.",
    cause: "The volume was made by hand without node affinity, so the scheduler may send its pod \
            to any zone. That does no harm while the workload fits only one.",
    remedy: "Give the volume node affinity for the disk's zone.",
    needs: CONSUMER_KINDS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let users = LazyCell::new(|| Users::new(&cx.model));
    for consumer in cx.judged_consumers() {
        let volumes = consumer.required.disks();
        for volume in volumes.filter(|volume| volume.is_unanchored()) {
            let doubt = || cx.fleet.unknown_groups(consumer.required.drivers());
            if cx.eligible(&consumer.required).zones().len() == 1 && doubt().is_none() {
                continue;
            }
            let message = format!(
                "Volume {} has no node affinity, so its pod may be sent to a zone where the disk \
                 cannot attach.",
                volume.name()
            );
            let find_zone = ShellCommand::new("aws ec2 describe-volumes --query")
                .arg("Volumes[0].AvailabilityZone")
                .words("--volume-ids")
                .args(volume.disk.iter().map(|disk| &disk.id));
            let remedy = Remedy::new(format!(
                "Give it required node affinity on {} for the disk's zone. The field can be set \
                 only once.",
                names::ZONE
            ))
            .say("To find the zone")
            .run(find_zone);
            let affected = users.of_volume(volume.name());
            findings.report_affecting(&affected, &volume.meta, Severity::Warning, message, remedy);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn bare() -> Value {
        volume("c", A).with(spec(json!({"nodeAffinity": null})))
    }

    #[test]
    fn a_volume_whose_pod_may_go_anywhere_is_a_warning() {
        RULE.fires(&[bare(), claim("c"), pod("p", &["c"])], "pv-c", Warning);
    }

    #[test]
    fn a_zone_label_anchors_it_too() {
        RULE.is_quiet(&[bare().with(labels(json!({ZONE: A}))), claim("c")]);
    }

    #[test]
    fn a_workload_that_keeps_to_one_zone_needs_none() {
        RULE.is_quiet(&[
            bare(),
            claim("c"),
            pod("p", &["c"]).with(spec(json!({"nodeSelector": {ZONE: A}}))),
        ]);
    }

    #[test]
    fn a_file_system_has_no_zone() {
        RULE.is_quiet(&[
            bare().with(spec(json!({"csi": {"driver": "efs.csi.aws.com"}}))),
            claim("c"),
        ]);
    }
}
