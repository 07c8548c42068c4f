//! A forecast's volumes as violations.

use super::evacuation::Evacuation;
use super::forecast::{Certainty, Stranded, Stranding};
use super::{Applied, Scenario, wording};
use crate::api::{ClaimRef, Severity};
use crate::aws::Zones;
use crate::groups::Fleet;
use crate::remedy::Remedy;
use crate::rules::{Finding, Subject, VOLUME_STRANDED};
use crate::snapshot::{GroupId, Kind, Origin};
use crate::text::{self, Str};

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
        evacuation: &Evacuation,
    ) -> Option<Self> {
        let (zones, severity) = (&stranding.zones, stranding.severity?);
        let (cause, remedy) = (&stranding.words.cause, &stranding.words.remedy);
        let place = Some(zones).filter(|zones| !zones.is_empty());
        let place = place
            .map(|zones| format!(" in {}", text::list(zones)))
            .unwrap_or_default();
        let verb = if stranding.certainty == Certainty::Likely {
            "may strand"
        } else {
            "strands"
        };
        let mut groups = stranding.words.groups.iter();
        let of_groups = groups.find_map(|group| origin_of(group, scenario, after));
        let finding = |stranded: &Stranded<'_>| {
            let (volume, claim, workload) = (stranded.volume, stranded.claim, stranded.workload);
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
                message: text::shrunk(text::printable(format!(
                    "This change {verb} volume {volume} of claim {claim}{place}. {user} {cause}"
                ))),
                remedy: evacuation
                    .remedy(remedy, zones, std::slice::from_ref(stranded))
                    .shrunk(),
                claim: Some(ClaimRef {
                    namespace: claim.namespace.clone(),
                    name: claim.name.clone(),
                }),
                workload: workload.cloned(),
                is_in_doubt: stranding.certainty == Certainty::Likely,
                uid: uuid::Uuid::nil(),
                claim_uid: uuid::Uuid::nil(),
                origin: of_groups.or_else(|| scenario.applied.iter().find(is_its_workload)?.origin),
            }
        };
        Some(Self {
            severity,
            zones: zones.clone(),
            cause: cause.clone(),
            remedy: evacuation.remedy(remedy, zones, &stranding.volumes),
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
        .pools()
        .find(|pool| group.pool == Some(pool.kind) && *pool.name() == group.name);
    let named = |name: &Str| {
        let mut all = scenario.applied.iter();
        all.find(|applied| Scenario::shapes_groups(applied.kind) && applied.key.name == *name)
    };
    let applied = named(&group.name).or_else(|| named(&pool?.template.node_class));
    applied.map_or(scenario.cloud.origin, |applied| applied.origin)
}
