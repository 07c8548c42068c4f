use super::{Check, Context, Findings, Rule, remedy};
use crate::api::{Severity, Zone, Zones, text};
use crate::snapshot::{BindingMode, Class, Object, Topology};

pub const RULE: Rule = Rule {
    name: "TopologyWithoutCapacity",
    object: "StorageClass",
    severity: "error if the class is Immediate or none of its zones is served, else warning",
    symptom: "Some or all new claims of the class never get a running pod.",
    cause: "The class allows a zone where no node exists and no group can launch one. A zone of a managed \
        list is left alone during its grace period.",
    remedy: "Take the zone off the list, or add a node group there.",
    needs: &[],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    let Some(allowed) = class.zones() else { return };
    let served = cx.fleet.zones_for(class).unwrap_or_else(|_| cx.fleet.zones.clone());
    let marker = class.managed();
    // The leader stamps a lost zone, and drops it within moments of the grace period's end.
    let is_leaving = |zone: &Zone| {
        marker.as_ref().is_some_and(|marker| {
            !marker.missing_since.get(zone).is_some_and(|since| cx.has_outlasted_grace(*since))
        })
    };
    let bare: Zones = allowed.difference(&served).filter(|zone| !is_leaving(zone)).cloned().collect();
    if bare.is_empty() || findings.skip_if(cx.groups_in_doubt()) {
        return;
    }
    let kept: Zones = allowed.difference(&bare).cloned().collect();
    let is_fatal = class.binding_mode == BindingMode::Immediate || allowed.is_disjoint(&served);
    let (bare, better) = (text::list(&bare), if kept.is_empty() { &served } else { &kept });
    let remedy = if better.is_empty() {
        format!("Add a node group in {bare}.")
    } else if class.parameter_zones().is_some() {
        format!("Add a node group in {bare}, or re-create the class with zones: {}", text::join(better, ","))
    } else {
        let list = Topology::of(cx.fleet.topology_key(), better);
        format!(
            "Add a node group in {bare}, or change the list here and in its manifest: {}",
            remedy::set_topology(class, &list)
        )
    };
    findings.report(
        &class.meta,
        if is_fatal { Severity::Error } else { Severity::Warning },
        format!(
            "Class {} allows {bare}, where no node group can launch a node for it. Served zones: {}.",
            class.name(),
            text::list(&served)
        ),
        remedy,
    );
}
