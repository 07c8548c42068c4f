use super::{Check, Context, FIT, Findings, Rule, remedy};
use crate::api::text::{self, quote};
use crate::api::{Severity, Zones};
use crate::capacity::{Demand, Horizon, Host, Need, Usage};
use crate::snapshot::{Kind, Object, Volume};

pub const RULE: Rule = Rule {
    name: "VolumeStranded",
    object: "PersistentVolume",
    severity: "error; while not every node group is known, warning with a Pending pod and skipped without",
    symptom: "A pod is Pending with a volume node affinity conflict and no node comes, or a StatefulSet at \
        zero cannot come back.",
    cause: "No node, and no node that a group could launch, fits both the bound volume and its workload. A \
        claim that nothing uses is judged by its zone alone.",
    remedy: "Add a fitting node group in the volume's zone, or restore a snapshot of the volume in another \
        zone.",
    needs: FIT,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let doubt = cx.groups_in_doubt();
    for usage in cx.model.usages().iter().filter(|usage| !usage.owner.ignored && !cx.model.is_placed(usage)) {
        let bound = usage.demand.only(|need| need.ebs_volume().is_some());
        if bound.needs.is_empty() || !cx.model.reach(&bound).is_empty() {
            continue;
        }
        let severity = match &doubt {
            None => Severity::Error,
            Some(_) if usage.waiting_pod().is_some() && !cx.fleet.groups.is_empty() => Severity::Warning,
            Some(doubt) => {
                findings.skip(doubt.clone());
                continue;
            }
        };
        let alone = |volume: &Object<Volume>| {
            bound.only(|need| need.ebs_volume().is_some_and(|own| own.name() == volume.name()))
        };
        let volumes = || {
            bound
                .needs
                .iter()
                .filter(|need| !need.claim().is_some_and(|claim| claim.meta.ignored))
                .filter_map(Need::ebs_volume)
        };
        // Each may fit by itself, in zones that differ.
        let is_split = bound
            .needs
            .iter()
            .filter_map(Need::ebs_volume)
            .all(|volume| !cx.model.reach(&alone(volume)).is_empty());
        for volume in volumes().filter(|volume| is_split || cx.model.reach(&alone(volume)).is_empty()) {
            let (mut message, remedy) = if is_split {
                split(usage, &bound, volume)
            } else {
                stranded(cx, usage, &alone(volume), volume)
            };
            if doubt.is_some() {
                message.push_str(" Not every node group is known.");
            }
            findings.report(&volume.meta, severity, message, remedy);
        }
    }
}

fn zones(volume: &Volume) -> Zones {
    volume.topology.zones().unwrap_or_default()
}

fn snapshot(volume: &Volume) -> String {
    format!("aws ec2 create-snapshot --volume-id {}", quote(volume.ebs_id().map_or("", |id| id)))
}

fn split(usage: &Usage<'_>, bound: &Demand<'_>, volume: &Object<Volume>) -> (String, String) {
    let places = bound
        .needs
        .iter()
        .filter_map(Need::ebs_volume)
        .map(|v| format!("{} in {}", v.name(), text::list(zones(v))));
    (
        format!("{} needs volumes that no one node can reach: {}.", usage.describe(), text::list(places)),
        format!(
            "Restore a snapshot of this volume in the zone of the others, and bind the claim to that. First: {}",
            snapshot(volume)
        ),
    )
}

fn stranded<'a>(
    cx: &Context<'a>,
    usage: &Usage<'a>,
    demand: &Demand<'a>,
    volume: &Object<Volume>,
) -> (String, String) {
    let zones = zones(volume);
    let objections = cx.fleet.groups.iter().filter_map(|group| {
        let zone = group.zones.intersection(&zones).next()?;
        let misfit = demand.misfits(cx.fleet, Host::Group { group, zone }, Horizon::Lasting).next();
        Some(format!(
            "{}: {}",
            group.name,
            misfit.map(|misfit| misfit.to_string()).or(group.halted.map(str::to_owned))?
        ))
    });
    let objections = text::join(objections.take(3), "; ");
    let place = if zones.is_empty() { "a place".to_owned() } else { text::list(&zones) };
    let workload = usage.describe();
    let message = match (objections.is_empty(), usage.kind) {
        (true, Kind::Claim) => format!(
            "Volume {} is in {place}, where no node group can launch a node. No workload uses {workload} now.",
            volume.name()
        ),
        (true, _) => format!(
            "Volume {} is in {place}, where no node group can launch a node for {workload}.",
            volume.name()
        ),
        (false, _) => format!(
            "Volume {} is in {place}, where no node or group fits {workload} ({objections}).",
            volume.name()
        ),
    };
    let remedy = format!(
        "{}. Or restore a snapshot in a served zone, starting with: {}",
        remedy::add_capacity(cx, demand, &zones),
        snapshot(volume)
    );
    (message, remedy)
}
