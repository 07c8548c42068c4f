use super::{Check, Context, Findings, Rule};
use crate::api::{Severity, Zones, names, text};
use crate::capacity::{Horizon, Host, Misfit, Spreading};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "SpreadUnsatisfiable",
    object: "Pod",
    severity: "error",
    symptom: "A pod is Pending with `didn't match pod topology spread constraints`, and the autoscaler logs \
        nothing of use.",
    cause: "A hard spread constraint names a label that no node has, or the volume ties the pod to a domain \
        that already has too many of its like.",
    remedy: "Correct the constraint's `topologyKey`, or make it `ScheduleAnyway`.",
    needs: &[Kind::Class, Kind::Node, Kind::Volume, Kind::Claim, Kind::Pod],
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    for usage in cx.model.usages().iter().filter(|usage| usage.demand.has_ebs()) {
        let Some(pod) = usage.waiting_pod().filter(|pod| cx.is_old(&pod.meta)) else { continue };
        if pod.awaiting_node().is_none_or(|unscheduled| unscheduled.spread.is_empty()) {
            continue;
        }
        let (reach, spreading) = (cx.model.reach(&usage.demand), Spreading::new(&cx.model, pod));
        let groups = reach
            .groups
            .iter()
            .flat_map(|(group, zones)| zones.iter().map(|zone| Host::Group { group, zone }));
        let nodes =
            (0..cx.fleet.snapshot.nodes.len()).map(|position| cx.fleet.node(position, Horizon::Lasting));
        let hosts = groups.chain(nodes.filter(|&node| usage.demand.fits(cx.fleet, node, Horizon::Lasting)));
        // `None` at the first host that meets every constraint.
        let Some(misfits) =
            hosts.map(|host| Some((host.zone(), spreading.misfit(host)?))).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let faults = misfits.iter().filter_map(|(_, misfit)| match misfit {
            Misfit::SpreadSkew(key) => Some((false, *key)),
            Misfit::SpreadKey(key) => Some((true, *key)),
            _ => None,
        });
        // With no host at all, the volume is at fault and not the constraint.
        let Some((lacks_label, key)) = faults.min() else { continue };
        if findings.skip_if(cx.groups_in_doubt()) {
            continue;
        }
        let zones: Zones = misfits.iter().filter_map(|(zone, _)| zone.cloned()).collect();
        let (why, edit) = if lacks_label {
            (
                "has that label",
                format!("correct topologyKey {key} to a label that nodes have, such as {}", names::ZONE),
            )
        } else {
            (
                "would keep the skew within maxSkew",
                format!(
                    "set whenUnsatisfiable to ScheduleAnyway, or raise maxSkew, on the constraint over {key}"
                ),
            )
        };
        findings.report(
            &pod.meta,
            Severity::Error,
            format!("Pod {} must spread over {key}, but no node or group in {}, where its volume can be, {why}.", pod.meta.key, text::list(zones)),
            format!("In the pod's template, {edit}. A pod's constraints are immutable, so then: kubectl delete pod {}", super::remedy::target(&pod.meta.key)),
        );
    }
}
