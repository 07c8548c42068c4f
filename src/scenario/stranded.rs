//! A forecast's volumes as violations.

use super::forecast::{Certainty, Stranded, Stranding};
use super::wording::{self, Words};
use super::{Applied, Scenario};
use crate::api::{ClaimRef, Remedy, Severity, Str, Zones, text};
use crate::capacity::Fleet;
use crate::rules::{Finding, Subject, VOLUME_STRANDED};
use crate::snapshot::{GroupId, Kind, Origin};

/// The volumes that a change strands for one cause.
pub struct StrandedAlike {
    pub severity: Severity,
    pub zones: Zones,
    pub cause: String,
    pub remedy: Remedy,
    /// One for each volume.
    pub findings: Vec<Finding>,
}

impl StrandedAlike {
    /// `None` where nothing is reported but that it cannot be known.
    pub(super) fn of(
        stranding: &Stranding<'_>,
        scenario: &Scenario,
        after: &Fleet,
    ) -> Option<Self> {
        let (zones, severity) = (&stranding.zones, stranding.severity?);
        let Words {
            cause,
            remedy,
            groups,
        } = &stranding.words;
        let place = if zones.is_empty() {
            String::new()
        } else {
            format!(" in {}", text::list(zones))
        };
        let verb = if stranding.certainty == Certainty::Likely {
            "may strand"
        } else {
            "strands"
        };
        let of_groups = groups
            .iter()
            .find_map(|group| origin_of(group, scenario, after));
        let finding = |&Stranded {
                           volume,
                           claim,
                           workload,
                       }: &Stranded<'_>| {
            let user = workload.map_or("No workload uses it now.".to_owned(), |workload| {
                format!("{workload} uses it.")
            });
            let is_its_workload =
                |applied: &&Applied| workload == Some(&applied.key.reference(applied.kind.name()));
            Finding {
                rule: VOLUME_STRANDED,
                severity,
                subject: Subject::Object(Kind::Volume),
                object: Kind::Volume.key("", volume).reference(Kind::Volume.name()),
                message: text::printable(format!(
                    "This change {verb} volume {volume} of claim {claim}{place}. {user} {cause}"
                )),
                remedy: remedy.clone(),
                claim: Some(ClaimRef {
                    namespace: claim.namespace.clone(),
                    name: claim.name.clone(),
                }),
                workload: workload.cloned(),
                is_in_doubt: stranding.certainty == Certainty::Likely,
                uid: uuid::Uuid::nil(),
                origin: of_groups.or_else(|| scenario.applied.iter().find(is_its_workload)?.origin),
            }
        };
        Some(Self {
            severity,
            zones: zones.clone(),
            cause: cause.clone(),
            remedy: remedy.clone(),
            findings: stranding.volumes.iter().map(finding).collect(),
        })
    }

    pub fn title(&self) -> String {
        let volumes = text::count(self.findings.len(), "volume");
        text::printable(format!("{volumes} in {}", wording::place(&self.zones)))
    }
}

/// Where the change touches a group or its node class.
fn origin_of(group: &GroupId, scenario: &Scenario, after: &Fleet) -> Option<Origin> {
    let pool = after
        .snapshot
        .pools()
        .find(|pool| group.pool == Some(pool.kind) && *pool.name() == group.name);
    let named = |name: &Str| {
        scenario
            .applied
            .iter()
            .find(|applied| Scenario::shapes_groups(applied.kind) && applied.key.name == *name)
    };
    let applied = named(&group.name).or_else(|| named(&pool?.template.node_class));
    applied.map_or(scenario.cloud.origin, |applied| applied.origin)
}
