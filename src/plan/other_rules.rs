//! What the other rules find after a change and did not before it, and the other way round. The
//! forecast speaks for the two rules about stranded volumes.

use foldhash::{HashMap, HashSet};

use super::compare::Plan;
use super::forecast::Forecast;
use super::scenario::Scenario;
use super::stranding::{Certainty, Stranding};
use crate::api::{ObjectRef, Severity, Skipped};
use crate::rules::{Finding, POD_STUCK, Report, VOLUME_AT_RISK, VOLUME_STRANDED};
use crate::text::{self, Str};

fn is_foretold(rule: &str) -> bool {
    [VOLUME_STRANDED, VOLUME_AT_RISK].contains(&rule)
}

fn key(finding: &Finding) -> (&'static str, ObjectRef) {
    (finding.rule, finding.object.clone())
}

fn severities(findings: &[Finding]) -> HashMap<(&'static str, ObjectRef), Severity> {
    findings
        .iter()
        .map(|own| (key(own), own.severity))
        .collect()
}

impl Plan {
    pub(super) fn add_findings(
        &mut self,
        earlier: Vec<Finding>,
        later: Report,
        forecast: &Forecast<'_>,
    ) {
        let [had, will_have, found] =
            [&earlier, &later.findings, &self.introduced].map(|own| severities(own));
        let mut by_claim: HashMap<(&str, &str), &Stranding<'_>> = HashMap::default();
        for stranding in &forecast.strandings {
            let claims = stranding.volumes.iter().map(|own| &own.disk.claim);
            by_claim.extend(claims.map(|own| ((&*own.namespace, &*own.name), stranding)));
        }
        let stranding_of = |finding: &Finding| {
            let claim = finding.claim.as_ref()?;
            by_claim.get(&(&*claim.namespace, &*claim.name)).copied()
        };
        let unserved: HashSet<&Str> = forecast.unserved.iter().map(|&name| &**name).collect();
        let is_skipped = |rule: &str| later.skipped.iter().any(|skipped| skipped.rule == rule);
        let is_resolved = |finding: &Finding| {
            let is_unserved = is_foretold(finding.rule) && unserved.contains(&finding.object.name);
            !will_have.contains_key(&key(finding))
                && !is_skipped(finding.rule)
                && stranding_of(finding).is_none()
                && !is_unserved
        };
        self.resolved = earlier.into_iter().filter(is_resolved).collect();
        let is_introduced = |finding: &Finding| {
            // That a pod has been Pending for long is no change's doing.
            let is_of_age = finding.rule == POD_STUCK && finding.severity != Severity::Error;
            let is_worse = had
                .get(&key(finding))
                .is_none_or(|&earlier| finding.severity < earlier);
            is_worse
                && !is_foretold(finding.rule)
                && !is_of_age
                && !found.contains_key(&key(finding))
        };
        for mut finding in later.findings.into_iter().filter(is_introduced) {
            match stranding_of(&finding).filter(|_| finding.rule == POD_STUCK) {
                // The rule takes it for known which nodes remain, and where.
                Some(stranding) if stranding.certainty == Certainty::AtRisk => {}
                Some(Stranding {
                    severity: Some(Severity::Error),
                    words,
                    ..
                }) => {
                    let message = format!("{} will be stuck. {}", finding.object, words.cause);
                    finding.message = text::printable(message);
                    finding.remedy = words.remedy.clone();
                    self.stuck.push(finding);
                }
                _ => self.introduced.push(finding),
            }
        }
    }

    pub(super) fn add_skipped(
        &mut self,
        earlier: &[Skipped],
        later: &[Skipped],
        scenario: &Scenario,
    ) {
        // Whether the displaced pods get a node is judged for all of them together.
        let is_told = |own: &Skipped| {
            is_foretold(&own.rule) || (own.rule == POD_STUCK && !earlier.contains(own))
        };
        for skipped in later.iter().filter(|own| !is_told(own)).cloned() {
            if scenario.changes_subject_of(&skipped.rule) {
                self.unjudged.push(skipped);
            } else {
                self.skipped.push(skipped);
            }
        }
    }
}
