//! A group at size zero, as cluster-autoscaler models it: a template node with few labels and no
//! CSINode.

use std::collections::BTreeMap;

use super::group::region_of;
use super::{Demand, Fleet, Host, Need, NodeGroup, Scaler};
use crate::api::{Operator, Requirement, Str, Version, Zone, drivers, names};

/// Whether cluster-autoscaler would see that a fitting group fits, once the group has no node.
#[derive(Debug, PartialEq)]
pub enum TemplateLabels {
    Complete,
    /// The labels that the template lacks, with their values.
    Missing(BTreeMap<Str, Str>),
    /// It depends on the autoscaler's version, or on tags that we cannot see.
    Unknown,
}

pub fn template_labels(
    fleet: &Fleet,
    group: &NodeGroup,
    zone: &Zone,
    demand: &Demand<'_>,
) -> TemplateLabels {
    if group.scaler != Scaler::ClusterAutoscaler || (group.min_size > 0 && group.size() > 0) {
        return TemplateLabels::Complete;
    }
    let version = fleet.autoscaler_version();
    let has = |key: &str| match &group.declared {
        Some(declared) if declared.get(key).is_some() => Some(true),
        // The Cluster API provider does not turn a failure domain into a label.
        Some(_) if group.machine_group.is_some() => Some(false),
        Some(_) => is_generated(key, version),
        None => is_generated(key, version).filter(|generated| *generated),
    };
    let needs = demand.needs.iter().filter(|need| need.is_disk());
    let keys: Vec<Str> = needs
        .flat_map(|need| doubtful_keys(need, Host::Group { group, zone }, &has))
        .collect();
    let value = |key: &str| match names::canonical_label(key) {
        names::REGION => region_of(zone).unwrap_or_default().into(),
        _ => zone.0.clone(),
    };
    let lacking: BTreeMap<_, _> = keys
        .iter()
        .filter(|key| has(key).is_some())
        .map(|key| (key.clone(), value(key)))
        .collect();
    match (lacking.is_empty(), keys.is_empty()) {
        (false, _) => TemplateLabels::Missing(lacking),
        (true, false) => TemplateLabels::Unknown,
        (true, true) => TemplateLabels::Complete,
    }
}

/// The topology labels that a volume needs and that the template is not known to have.
fn doubtful_keys(need: &Need<'_>, host: Host<'_>, has: &impl Fn(&str) -> Option<bool>) -> Vec<Str> {
    let is_had = |key: &str| has(key) == Some(true);
    let lacking_in = |term: &[Requirement]| -> Vec<Str> {
        let wanted = term
            .iter()
            .filter(|r| matches!(r.operator, Operator::In | Operator::Exists));
        let topological = wanted
            .filter(|r| [names::ZONE, names::REGION].contains(&names::canonical_label(&r.key)));
        topological
            .map(|r| r.key.clone())
            .filter(|key| !is_had(key))
            .collect()
    };
    // Of the terms that a real node would meet, take the one that the template is nearest to.
    let nearest = |terms: Vec<&[Requirement]>| -> Vec<Str> {
        let met = terms.into_iter().filter(|term| host.may_meet_all(term));
        met.map(lacking_in).min_by_key(Vec::len).unwrap_or_default()
    };
    match need {
        // Without a CSINode, an in-tree volume is matched untranslated.
        Need::Bound { volume, .. } => {
            let terms = volume.topology.affinity.iter().flatten();
            let mut keys = nearest(terms.map(|term| &term.labels[..]).collect());
            if is_had(names::ZONE) || is_had(names::BETA_ZONE) {
                let labels = volume.topology.labels.iter().map(|label| label.key.clone());
                keys.extend(
                    labels.filter(|key| !is_had(key) && !is_had(names::canonical_label(key))),
                );
            }
            keys
        }
        Need::Unbound {
            class: Some(class), ..
        } => nearest(class.topology.0.iter().map(Vec::as_slice).collect()),
        _ => Vec::new(),
    }
}

/// Whether the AWS provider gives its template this label unasked.
fn is_generated(key: &str, version: Option<Version>) -> Option<bool> {
    const STANDARD_SINCE: Version = Version(1, 22, 0);
    match key {
        // Every release for a supported Kubernetes has these.
        names::ZONE | names::REGION => {
            Some(version.is_none_or(|version| version >= STANDARD_SINCE))
        }
        _ if key == drivers::EBS.zone_key => version.map(|version| match version {
            Version(1, 26, patch) => patch >= 5,
            Version(1, 27, patch) => patch >= 4,
            later => later >= Version(1, 28, 1),
        }),
        _ => version.map(|version| version < STANDARD_SINCE),
    }
}

#[test]
fn the_drivers_label_came_in_patch_releases() {
    for (minor, patch, generated) in [
        (25, 9, false),
        (26, 4, false),
        (26, 5, true),
        (27, 3, false),
        (27, 4, true),
        (28, 0, false),
        (28, 1, true),
        (29, 0, true),
    ] {
        assert_eq!(
            is_generated(drivers::EBS.zone_key, Some(Version(1, minor, patch))),
            Some(generated),
            "1.{minor}.{patch}"
        );
    }
    assert_eq!(is_generated(drivers::EBS.zone_key, None), None);
}
