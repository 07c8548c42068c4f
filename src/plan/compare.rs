//! All that a change does: the volumes that it strands, and what the other rules find of it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::evacuation::Evacuation;
use super::forecast::{Forecast, foretell};
use super::settle::Cluster;
use super::stranded::StrandedAlike;
use super::{Rollout, Scenario, Tenants, evacuation, lost_zones, workloads};
use crate::api::{ObjectRef, Severity, Skipped, WebhookState};
use crate::capacity::{Fleet, Model};
use crate::k8s::Timestamp;
use crate::mutate;
use crate::rules::{self, Context, Finding, POD_STUCK, Report, VOLUME_AT_RISK, VOLUME_STRANDED};
use crate::snapshot::{Kind, Workloads};
use crate::text::{self, Str};

#[derive(Default)]
pub struct Plan {
    /// The volumes that the change strands, by cause.
    pub stranded: Vec<StrandedAlike>,
    /// How many volumes in the lost zones are stranded without the change too.
    pub stranded_already: usize,
    /// What the other rules will find and do not find now.
    pub introduced: Vec<Finding>,
    pub resolved: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// What could not be applied, and each name that matches nothing.
    pub faults: Vec<String>,
}

impl Plan {
    pub fn all_introduced(&self) -> impl Iterator<Item = &Finding> {
        self.stranded
            .iter()
            .flat_map(|alike| &alike.findings)
            .chain(&self.introduced)
    }

    fn skip(&mut self, reason: String) {
        self.skipped.push(Skipped {
            rule: VOLUME_STRANDED.into(),
            reason: text::printable(reason),
        });
    }
}

/// The workloads are changed in place, which spares a copy of the larger half.
pub fn plan(
    mut scenario: Scenario,
    before: Fleet,
    mut workloads: Workloads,
    webhook: WebhookState,
    now: Timestamp,
) -> Plan {
    let mut plan = Plan::default();
    let before = scenario
        .cloud
        .join(before, &mut scenario.unjudged, &mut plan.faults);
    keep_last_definitions(&mut scenario);
    pass_admission(&mut scenario, &before);
    let cx = Context {
        webhook,
        ..Context::new(&before, &workloads, now)
    };
    let (earlier, had) = (rules::evaluate(&cx), Tenants::new(&cx.model));
    let blindness = cx.blind_spot();
    let lost = &scenario.without_zones;
    plan.faults.extend(lost_zones::unknown(lost, &cx.model));
    plan.stranded_already = lost_zones::stranded_already(lost, &earlier, &workloads);
    scenario
        .unjudged
        .extend(lost_zones::unplaced_disks(lost, &cx.model));
    scenario
        .unjudged
        .extend(unread_operators(&scenario.foreign, &had));
    drop(cx);

    let settled = scenario.settle(&before);
    plan.faults.extend(settled.faults.iter().cloned());
    let rollouts = scenario.change_workloads(&before, &mut workloads, &mut plan.faults);
    let will_have = scenario
        .touches_workloads()
        .then(|| Rollout::carry_out(&rollouts, Tenants::new(&Model::new(&before, &workloads))));
    let will_have = will_have.as_ref().unwrap_or(&had);
    let asked_about =
        workloads::reschedule(&mut workloads, &rollouts, &before, settled.cluster(), now);
    let later = rules::evaluate(&Context {
        webhook,
        asked_about,
        ..Context::new(&settled.fleet, &workloads, now)
    });
    let precautions = evacuation::precautions(&settled.fleet, &workloads);
    // The violations of a lost zone take their place in memory.
    drop(workloads);

    let forecast = match blindness {
        Some(reason) => {
            plan.skip(reason);
            Forecast::default()
        }
        None => foretell(
            Cluster::as_it_is(&before),
            &had,
            settled.cluster(),
            will_have,
        ),
    };
    let evacuation = Evacuation::new(&settled.fleet, will_have, precautions);
    let alike = |stranding| StrandedAlike::of(stranding, &scenario, &settled.fleet, &evacuation);
    plan.stranded = forecast.strandings.iter().filter_map(alike).collect();
    for reason in forecast.unknowns().chain(scenario.unjudged.iter().cloned()) {
        plan.skip(reason);
    }
    compare(&mut plan, earlier, later, &forecast);
    plan
}

fn unread_operators(foreign: &BTreeSet<ObjectRef>, tenants: &Tenants) -> Option<String> {
    let workloads = tenants
        .all
        .iter()
        .filter_map(|tenant| tenant.workload.as_deref());
    let unread: BTreeSet<&ObjectRef> = workloads
        .filter(|workload| foreign.contains(workload))
        .collect();
    (!unread.is_empty()).then(|| {
        format!(
            "An operator's manifest is not read, so the pods of {} are judged as they are now.",
            text::list(unread)
        )
    })
}

fn keep_last_definitions(scenario: &mut Scenario) {
    let mut seen = HashSet::default();
    scenario.applied.reverse();
    scenario
        .applied
        .retain(|applied| seen.insert((applied.kind, applied.key.clone())));
    scenario.applied.reverse();
}

/// Without this, a manifest that relies on the webhook would seem to undo the webhook's work.
fn pass_admission(scenario: &mut Scenario, fleet: &Fleet) {
    let mutable = [Kind::Class, Kind::NodePool, Kind::Provisioner];
    for applied in scenario
        .applied
        .iter_mut()
        .filter(|applied| mutable.contains(&applied.kind))
    {
        // One that cannot be read is named when it is stored.
        if let Ok(json) = mutate::as_admitted(applied.kind, &applied.json, fleet) {
            applied.json = json;
        }
    }
}

/// The forecast speaks for the two rules about stranded volumes.
fn compare(plan: &mut Plan, earlier: Report, later: Report, forecast: &Forecast<'_>) {
    let is_foretold = |rule: &str| [VOLUME_STRANDED, VOLUME_AT_RISK].contains(&rule);
    let severities = |report: &Report| -> HashMap<(&'static str, ObjectRef), Severity> {
        report
            .findings
            .iter()
            .map(|finding| ((finding.rule, finding.object.clone()), finding.severity))
            .collect()
    };
    let (had, will_have) = (severities(&earlier), severities(&later));
    let stranded_claims: HashSet<(&Str, &Str)> = forecast
        .strandings
        .iter()
        .flat_map(|stranding| &stranding.volumes)
        .map(|stranded| (&stranded.claim.namespace, &stranded.claim.name))
        .collect();
    let unserved: HashSet<&Str> = forecast.unserved.iter().map(|&name| &**name).collect();
    let is_skipped = |rule: &str| later.skipped.iter().any(|skipped| skipped.rule == rule);
    let is_resolved = |finding: &Finding| {
        let is_overtaken = finding
            .claim
            .as_ref()
            .is_some_and(|claim| stranded_claims.contains(&(&claim.namespace, &claim.name)));
        let is_unserved = is_foretold(finding.rule) && unserved.contains(&finding.object.name);
        !will_have.contains_key(&(finding.rule, finding.object.clone()))
            && !is_skipped(finding.rule)
            && !is_overtaken
            && !is_unserved
    };
    plan.resolved = earlier.findings.into_iter().filter(is_resolved).collect();
    let is_introduced = |finding: &Finding| {
        // That a pod has been Pending for long is no change's doing.
        let is_of_age = finding.rule == POD_STUCK && finding.severity != Severity::Error;
        !is_foretold(finding.rule)
            && !is_of_age
            && had
                .get(&(finding.rule, finding.object.clone()))
                .is_none_or(|&earlier| finding.severity < earlier)
    };
    plan.introduced = later.findings.into_iter().filter(is_introduced).collect();
    plan.skipped.extend(
        later
            .skipped
            .into_iter()
            .filter(|skipped| !is_foretold(&skipped.rule)),
    );
}
