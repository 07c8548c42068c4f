use crate::api::{Severity, names};
use crate::aws::{Zone, Zones, region_of};
use crate::k8s::{Operator, Requirement};
use crate::remedy::Remedy;
use crate::rules::{Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Kind, Meta};
use crate::text;

pub const RULE: Rule = Rule {
    name: "RegionAsZone",
    subject: Subject::Several,
    severity: "error; warning if a real zone is named too",
    symptom: "No volume is made, no node is launched, or no pod is scheduled.",
    cause: "A class, a pool, a volume or a workload with volumes names a region, such as \
            us-east-1, \
         where a zone belongs. No node has such a zone.",
    remedy: "Name the zones, such as us-east-1a, or use the region's own label.",
    needs: &[],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let snapshot = &cx.fleet.snapshot;
    let classes = snapshot.classes.iter();
    for class in classes.filter(|class| class.driver().is_some()) {
        judge(Kind::Class, &class.meta, class.zones(), findings);
    }
    for pool in snapshot.pools() {
        let named = named_in(pool.template.requirements.iter());
        judge(pool.kind.kind(), &pool.meta, Some(named), findings);
    }
    for (kind, meta, template) in cx.workloads.templates() {
        let named = named_in(template.pod.placement.requirements());
        judge(kind, meta, Some(named), findings);
    }
    // A provisioner makes no such mistake.
    let volumes = cx.workloads.volumes.iter();
    for volume in volumes.filter(|volume| volume.disk.is_some() && volume.meta.uid.is_nil()) {
        let zones = volume.topology.zones();
        judge(Kind::Volume, &volume.meta, zones, findings);
    }
}

fn named_in<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> Zones {
    let on_zone =
        requirements.filter(|each| names::is_zone_key(&each.key) && each.operator == Operator::In);
    on_zone
        .flat_map(|each| each.values.iter().cloned().map(Zone))
        .collect()
}

/// Other clouds have zones such as `fr-par-1`.
fn is_region(zone: &Zone) -> bool {
    let has_direction = ["east-", "west-", "north-", "south-", "central-"]
        .iter()
        .any(|word| zone.0.contains(word));
    has_direction && region_of(zone) == Some(zone.as_ref())
}

fn judge(kind: Kind, meta: &Meta, zones: Option<Zones>, findings: &mut Findings) {
    let zones = zones.unwrap_or_default();
    let regions: Vec<&Zone> = zones.iter().filter(|zone| is_region(zone)).collect();
    let Some(first) = regions.first() else { return };
    findings.subject = Subject::Object(kind);
    let severity = if regions.len() == zones.len() {
        Severity::Error
    } else {
        Severity::Warning
    };
    let (object, regions) = (meta.reference(kind.name()), text::list(&regions));
    let message = format!("{object} gives the region {regions} as a zone.");
    let remedy = Remedy::new(format!("Name the zones, such as {first}a."));
    findings.report(meta, severity, message, remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    const REGION: &str = "us-east-1";

    #[test]
    fn it_fires_wherever_a_zone_is_named() {
        for object in [
            class("it").with(topology(EBS_ZONE, &[REGION])),
            in_tree("it", json!({"zones": REGION})),
            pool("it").with(in_zones(&["ap-southeast-2"])),
            stateful_set("it").with(template(json!({"nodeSelector": {ZONE: REGION}}))),
        ] {
            RULE.fires(&[object], "it", Error);
        }
        RULE.fires(&[volume("it", REGION)], "pv-it", Error);
        RULE.fires(
            &[class("it").with(topology(ZONE, &[A, REGION]))],
            "it",
            Warning,
        );
    }

    #[test]
    fn it_is_quiet_for_zones_of_any_form() {
        RULE.is_quiet(&[pool("it").with(in_zones(&[
            "us-east-1-bos-1a",
            "fr-par-1",
            "westus2-1",
            "us-east1-b",
        ]))]);
    }
}
