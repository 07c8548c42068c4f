use crate::api::Severity;
use crate::aws::Driver;
use crate::remedy::Remedy;
use crate::rules::{Check, Context, Findings, Rule, Subject, advice};
use crate::snapshot::{Class, Kind, Object, Topology};
use crate::text;

pub const RULE: Rule = Rule {
    name: "TopologyMissing",
    subject: Subject::Object(Kind::Class),
    severity: "warning",
    symptom: "A volume is made in a zone where no suitable node can be launched later.",
    cause: "The policy asks for a zone list on the class and it has none: volumeguard is in Warn \
            mode or not installed, or a tool in `skipManagers` owns the class.",
    remedy: "Let volumeguard enforce, or write `allowedTopologies` yourself.",
    needs: &[],
    check: Check::Class(check),
};

fn check(
    cx: &Context<'_>,
    class: &Object<Class>,
    driver: &'static Driver,
    findings: &mut Findings,
) {
    let policy = &cx.fleet.policy.storage_classes;
    let should_have = policy.allowed_topologies
        && policy.selector.matches(&class.labels)
        && !cx.fleet.is_on_outposts
        && !driver.is_built_in();
    if !should_have
        || !class.topology.is_empty()
        || class.parameter_zones().is_some()
        || findings.skip_if(cx.fleet.unknown_groups([]))
    {
        return;
    }
    let zones = match cx.fleet.zones_to_list(class) {
        Ok(zones) if !zones.is_empty() => zones,
        Ok(_) => return findings.skip(format!("No node group can serve class {}.", class.name())),
        Err(error) => return findings.skip(format!("Class {}: {error}.", class.name())),
    };
    let list = Topology::of(cx.fleet.installation(driver).topology_key(), &zones);
    let message = format!(
        "Class {} has no allowedTopologies. Its node groups are in {}.",
        class.name(),
        text::list(&zones)
    );
    let remedy = Remedy::new("In Enforce mode volumeguard adds the list and keeps it in step.")
        .say("To keep it yourself")
        .run(advice::set_topology(class, &list));
    findings.report(&class.meta, Severity::Warning, message, remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    #[test]
    fn a_class_without_a_list_is_a_warning() {
        RULE.fires(&[class("c")], "c", Warning);
    }

    #[test]
    fn a_zones_parameter_is_a_list() {
        RULE.is_quiet(&[in_tree("c", json!({"zones": A}))]);
    }

    #[test]
    fn the_policy_may_ask_for_none() {
        let policy = policy(json!({"storageClasses": {"allowedTopologies": false}}));
        RULE.is_quiet(&[class("c"), policy]);
    }

    #[test]
    fn a_cluster_on_outposts_needs_none() {
        let outpost = labels(json!({"topology.ebs.csi.aws.com/outpost-id": "op-1"}));
        RULE.is_quiet(&[class("c"), node("n2", A).with(outpost)]);
    }

    #[test]
    fn it_is_not_judged_while_a_group_is_unknown() {
        RULE.is_skipped(&[class("c"), unknown_pool()]);
    }
}
