use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Severity, names, text};
use crate::snapshot::{BindingMode, Class, Kind, Object, Topology};

pub const RULE: Rule = Rule {
    name: "TopologyKeyUnsupported",
    object: "StorageClass",
    severity: "error",
    symptom: "Provisioning fails with `not in requisite`, and is retried for good.",
    cause: "A CSI class restricts its topology by a key that the driver does not report. Only in-tree \
        classes have their keys translated.",
    remedy: "Use the zone key that the driver reports.",
    needs: &[Kind::CsiNode],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    let fleet = cx.fleet;
    let is_reported = |key: &str| match key {
        names::ZONE => fleet.topology_key() == names::ZONE,
        // The driver understands a zone id in a request, but no node reports one.
        names::ZONE_ID if class.binding_mode == BindingMode::Immediate => true,
        _ if fleet.registered > 0 => fleet.reported_keys.contains_key(key),
        _ => key == names::OS || key == names::EBS_ZONE || names::OUTPOST_KEYS.contains(&key),
    };
    let keys: std::collections::BTreeSet<_> =
        class.topology.expressions().map(|e| &e.key).filter(|key| !is_reported(key)).collect();
    if !class.is_csi() || keys.is_empty() {
        return;
    }
    let zones = class.zones().unwrap_or_else(|| fleet.zones.clone());
    let mended =
        if zones.is_empty() { Topology::default() } else { Topology::of(fleet.topology_key(), &zones) };
    findings.report(
        &class.meta,
        Severity::Error,
        format!(
            "Class {} restricts its topology by {}, which the driver does not report.",
            class.name(),
            text::list(keys)
        ),
        format!(
            "Use {}, here and in its manifest: {}",
            fleet.topology_key(),
            remedy::set_topology(class, &mended)
        ),
    );
}
