use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Severity, text};
use crate::snapshot::{Class, Object, Topology};

pub const RULE: Rule = Rule {
    name: "TopologyMissing",
    object: "StorageClass",
    severity: "warning",
    symptom: "A volume is made in a zone where no suitable node can be launched later.",
    cause: "The policy asks for a zone list on the class and it has none: volumeguard is in Warn mode or not \
        installed, or a tool in `skipManagers` owns the class.",
    remedy: "Let volumeguard enforce, or write `allowedTopologies` yourself.",
    needs: &[],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    let policy = &cx.fleet.policy.storage_classes;
    let should_have =
        policy.allowed_topologies && policy.selector.matches(&class.labels) && !cx.fleet.is_on_outposts;
    if !should_have
        || !class.topology.is_empty()
        || class.parameter_zones().is_some()
        || findings.skip_if(cx.groups_in_doubt())
    {
        return;
    }
    let zones = match cx.fleet.zones_to_list(class) {
        Ok(zones) if !zones.is_empty() => zones,
        Ok(_) => return findings.skip(format!("No node group can serve class {}.", class.name())),
        Err(error) => return findings.skip(format!("Class {}: {error}.", class.name())),
    };
    findings.report(
        &class.meta,
        Severity::Warning,
        format!(
            "Class {} has no allowedTopologies. Its node groups are in {}.",
            class.name(),
            text::list(&zones)
        ),
        format!(
            "In Enforce mode volumeguard adds the list and keeps it in step. To keep it yourself: {}",
            remedy::set_topology(class, &Topology::of(cx.fleet.topology_key(), &zones))
        ),
    );
}
