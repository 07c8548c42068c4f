use super::{Check, Context, Findings, Rule};
use crate::api::{Severity, names};
use crate::capacity::{Horizon, Need};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "LocalVolumeCannotScale",
    object: "PersistentVolumeClaim",
    severity: "warning",
    symptom: "A pod is Pending with `didn't find available persistent volumes to bind`, and no node is added.",
    cause: "Local volumes appear only after their node does, and autoscalers add no node until a volume \
        exists.",
    remedy: "Add a node with local disks by hand, and keep spare ones, or use a provisioner that makes local \
        volumes on demand.",
    needs: &[Kind::Class, Kind::Node, Kind::Volume, Kind::Claim, Kind::Pod],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let nodes = 0..cx.fleet.snapshot.nodes.len();
    for usage in
        cx.model.usages().iter().filter(|usage| usage.waiting_pod().is_some() && !usage.owner.ignored)
    {
        for need in &usage.demand.needs {
            let Need::Unbound { claim, class: Some(class), offers } = need else { continue };
            if class.provisioner != names::NO_PROVISIONER {
                continue;
            }
            let anywhere = usage.demand.only(|_| false);
            let has_offer = |position| {
                let node = cx.fleet.node(position, Horizon::Lasting);
                offers.iter().any(|volume| node.has_affinity(&volume.topology))
                    && anywhere.fits(cx.fleet, node, Horizon::Lasting)
            };
            if !offers.is_empty() && (nodes.clone().any(has_offer) || findings.skip_if(cx.doubt(Kind::Node)))
            {
                continue;
            }
            findings.report(
                &claim.meta,
                Severity::Warning,
                format!(
                    "Pod {} waits for a volume of class {}, which has no provisioner and no free volume that fits. No \
                     autoscaler adds a node for that.",
                    usage.owner.key,
                    class.name()
                ),
                format!(
                    "Raise the minimum size of the group with local disks by one, so that a new node offers a \
                     PersistentVolume of class {}; or create such a volume on a node that has a spare disk.",
                    class.name()
                ),
            );
        }
    }
}
