//! All that a change does: the volumes that it strands, and what the other rules find of it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::evacuation::Evacuation;
use super::forecast::{Certainty, Forecast, foretell};
use super::settle::Cluster;
use super::stranded::StrandedAlike;
use super::{Rollout, Scenario, lost_zones, workloads};
use crate::api::{ObjectRef, Severity, Skipped, WebhookState};
use crate::consumers::{CONSUMER_KINDS, ConsumerIndex};
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::mutate;
use crate::rules::{self, Context, Finding, POD_STUCK, Report, VOLUME_AT_RISK, VOLUME_STRANDED};
use crate::scheduling::Model;
use crate::snapshot::{Doubts, Inputs, Kind, Trust, Workloads};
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
    let (earlier, had) = (rules::evaluate(&cx), ConsumerIndex::new(&cx.model));
    let no_group = before
        .unknown_groups([])
        .filter(|_| before.groups.is_empty());
    let unread = cx.model.doubt(Inputs::Kinds(CONSUMER_KINDS), Trust::Listed);
    let blindness = unread.or(no_group);
    let lost = &scenario.without_zones;
    plan.faults.extend(lost_zones::unknown(lost, &cx.model));
    plan.stranded_already = lost_zones::stranded_already(lost, &earlier, &workloads);
    let unplaced = lost_zones::unplaced_disks(lost, &cx.model);
    let unread = unread_operators(&scenario.foreign, &had);
    scenario.unjudged.extend(unplaced.into_iter().chain(unread));
    drop(cx);

    let settled = scenario.settle(&before);
    plan.faults.extend(settled.faults.iter().cloned());
    let rollouts = scenario.change_workloads(&before, &mut workloads, &mut plan.faults);
    let will_have = scenario.touches_workloads().then(|| {
        let consumers = ConsumerIndex::new(&Model::new(&before, &workloads));
        Rollout::carry_out(&rollouts, consumers)
    });
    let will_have = will_have.as_ref().unwrap_or(&had);
    let after = settled.cluster();
    let asked_about = workloads::reschedule(&mut workloads, &rollouts, &before, after, now);
    let evacuation = Evacuation::new(&Model::new(&settled.fleet, &workloads).at(now));
    let later = rules::evaluate(&Context {
        webhook,
        asked_about,
        ..Context::new(&settled.fleet, &workloads, now)
    });

    // The violations of a lost zone take their place in memory.
    drop(workloads);

    let mut forecast = match blindness {
        Some(reason) => {
            plan.skip(reason);
            Forecast::default()
        }
        None => foretell(Cluster::as_it_is(&before), &had, after, will_have),
    };
    let strandings = &mut forecast.strandings;
    strandings.retain(|own| own.certainty != Certainty::LeftToPod);
    let alike = |stranding| StrandedAlike::of(stranding, &scenario, &settled.fleet, &evacuation);
    plan.stranded = forecast.strandings.iter().filter_map(alike).collect();
    for reason in forecast.unknowns().chain(scenario.unjudged.iter().cloned()) {
        plan.skip(reason);
    }
    compare(&mut plan, earlier, later, &forecast);
    plan
}

fn unread_operators(foreign: &BTreeSet<ObjectRef>, consumers: &ConsumerIndex) -> Option<String> {
    let workloads = consumers
        .all
        .iter()
        .filter_map(|consumer| consumer.workload.as_deref());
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
        let entry = |own: &Finding| ((own.rule, own.object.clone()), own.severity);
        report.findings.iter().map(entry).collect()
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
    let skipped = later.skipped.into_iter();
    plan.skipped
        .extend(skipped.filter(|own| !is_foretold(&own.rule)));
}
