use crate::api::{Severity, names};
use crate::aws::Zones;
use crate::capacity::{Demand, Horizon, Host, Misfit, Need, Spreading};
use crate::remedy::Remedy;
use crate::rules::{Affected, Check, Context, Findings, Rule, Subject, advice};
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
    for usage in cx
        .model
        .waiting_usages()
        .filter(|usage| usage.demand.has_disk())
    {
        let Some(pod) = usage.pod.filter(|pod| cx.is_due(&pod.meta)) else {
            continue;
        };
        if pod.spread().is_empty() {
            continue;
        }
        let Some((zones, misfits)) = misfits_everywhere(cx, pod, &usage.demand) else {
            continue;
        };
        let faults = misfits.iter().filter_map(|misfit| match misfit {
            Misfit::SpreadSkew(key) => Some((false, *key)),
            Misfit::SpreadKey(key) => Some((true, *key)),
            _ => None,
        });
        // With no host at all, the volume is at fault and not the constraint.
        let Some((lacks_label, key)) = faults.min() else {
            continue;
        };
        if findings.skip_if(cx.groups_in_doubt()) {
            return;
        }
        let (key, zones) = (text::cite(key), text::list(zones));
        let (why, edit) = if lacks_label {
            (
                "has that label",
                format!(
                    "correct topologyKey {key} to a label that nodes have, such as {}",
                    names::ZONE
                ),
            )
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
        let affected = Affected::of(usage, Need::is_disk);
        findings.report_affecting(&affected, &pod.meta, Severity::Error, message, remedy);
    }
}

/// If every host that the pod otherwise fits breaks one of its constraints: their zones, and how
/// each does.
fn misfits_everywhere<'a>(
    cx: &Context<'a>,
    pod: &'a Object<Pod>,
    demand: &Demand<'a>,
) -> Option<(Zones, Vec<Misfit<'a>>)> {
    let (reach, spreading) = (cx.model.reach(demand), Spreading::new(&cx.model, pod));
    let sieve = &cx.model.sieve;
    let nodes = sieve.fitting(demand, Horizon::Lasting);
    let (open, mut misfits) = spreading.sift(sieve, nodes.clone(), Horizon::Lasting);
    if !open.is_empty() {
        return None;
    }
    let mut zones = sieve.zones_of(&nodes);
    for &(group, ref fitting) in reach.groups() {
        for &zone in fitting {
            misfits.push(spreading.misfit(Host::Group { group, zone })?);
            zones.insert(zone.clone());
        }
    }
    Some((zones, misfits))
}
