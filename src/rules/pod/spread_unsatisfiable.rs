use crate::api::{Severity, names};
use crate::aws::Zones;
use crate::remedy::Remedy;
use crate::rules::{Affected, Check, Context, Findings, Rule, Subject, advice};
use crate::scheduling::{Candidate, FilterFailure, Horizon, PodFit, PodRequirements, PodVolume};
use crate::snapshot::{Kind, Object, Pod};
use crate::text;

pub const RULE: Rule = Rule {
    name: "SpreadUnsatisfiable",
    subject: Subject::Object(Kind::Pod),
    severity: "error",
    symptom: "A pod is Pending with `didn't match pod topology spread constraints`, and the \
              autoscaler logs nothing of use.",
    cause: "A hard spread constraint names a label that no node has, or the volume ties the pod \
            to a domain that already has too many of its like.",
    remedy: "Correct the constraint's `topologyKey`, or make it `ScheduleAnyway`.",
    needs: &[
        Kind::Class,
        Kind::Node,
        Kind::Volume,
        Kind::Claim,
        Kind::Pod,
    ],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for consumer in cx.waiting_consumers().filter(|own| own.required.has_disk()) {
        let Some(pod) = consumer.pod.filter(|pod| cx.is_due(&pod.meta)) else {
            continue;
        };
        if pod.spread().is_empty() {
            continue;
        }
        let Some((zones, failures)) = failures_everywhere(cx, pod, &consumer.required) else {
            continue;
        };
        let faults = failures.iter().filter_map(|failure| match failure {
            FilterFailure::SpreadSkew(key) => Some((false, *key)),
            FilterFailure::SpreadKey(key) => Some((true, *key)),
            _ => None,
        });
        // With no candidate at all, the volume is at fault and not the constraint.
        let Some((lacks_label, key)) = faults.min() else {
            continue;
        };
        if findings.skip_if(cx.fleet.unknown_groups([])) {
            return;
        }
        let (key, zones) = (text::cite(key), text::list(zones));
        let (why, edit) = if lacks_label {
            let zone = names::ZONE;
            let edit =
                format!("correct topologyKey {key} to a label that nodes have, such as {zone}");
            ("has that label", edit)
        } else {
            (
                "would keep the skew within maxSkew",
                format!(
                    "set whenUnsatisfiable to ScheduleAnyway, or raise maxSkew, on the constraint \
                     over {key}"
                ),
            )
        };
        let message = format!(
            "Pod {} must spread over {key}, but no node or group in {zones}, where its volume can \
             be, {why}.",
            pod.meta.key
        );
        let recreate = advice::delete_pod(cx, "A pod's constraints are immutable, so then", pod);
        let remedy = Remedy::new(format!("In the pod's template, {edit}.")).then(recreate);
        let affected = Affected::of(consumer, PodVolume::is_disk);
        findings.report_affecting(&affected, &pod.meta, Severity::Error, message, remedy);
    }
}

/// If every candidate that the pod otherwise fits breaks one of its constraints: their zones, and
/// how each does.
fn failures_everywhere<'a>(
    cx: &Context<'a>,
    pod: &'a Object<Pod>,
    required: &PodRequirements<'a>,
) -> Option<(Zones, Vec<FilterFailure<'a>>)> {
    let fit = PodFit::new(cx, pod);
    let (eligible, skew) = (cx.eligible(required), fit.skew());
    let filter = &cx.filter;
    let nodes = filter.fitting(required, Horizon::Lasting);
    let (open, mut failures) = skew.sift(filter, nodes.clone(), Horizon::Lasting);
    if !open.is_empty() {
        return None;
    }
    let mut zones = filter.zones_of(&nodes);
    for &(group, ref fitting) in eligible.groups() {
        for &zone in fitting {
            failures.push(skew.failure(Candidate::Group { group, zone })?);
            zones.insert(zone.clone());
        }
    }
    Some((zones, failures))
}
