//! A group at size zero, as cluster-autoscaler models it: a template node with few labels and no CSINode.

use std::collections::BTreeMap;

use super::group::region_of;
use super::{Demand, Fleet, Host, Need, NodeGroup, Scaler};
use crate::api::{Operator, Requirement, Str, Zone, names};
use crate::snapshot::Version;

/// Whether cluster-autoscaler would see that a fitting group fits, once the group has no node.
#[derive(Debug, PartialEq)]
pub enum Blindness {
    None,
    /// The labels that the template lacks, with their values.
    Lacks(BTreeMap<Str, Str>),
    /// It depends on the autoscaler's version, or on tags that we cannot see.
    Unknown,
}

pub fn blindness(fleet: &Fleet, group: &NodeGroup, zone: &Zone, demand: &Demand<'_>) -> Blindness {
    if group.scaler != Scaler::ClusterAutoscaler || (group.min_size > 0 && group.size() > 0) {
        return Blindness::None;
    }
    let version = fleet.autoscaler_version();
    let has = |key: &str| match &group.declared {
        Some(declared) if declared.get(key).is_some() => Some(true),
        // The Cluster API provider does not turn a failure domain into a label.
        Some(_) if group.machine_group.is_some() => Some(false),
        Some(_) => is_generated(key, version),
        None => is_generated(key, version).filter(|generated| *generated),
    };
    let host = Host::Group { group, zone };
    // Of the terms that a real node would meet, take the one that the template is nearest to.
    let nearest = |terms: Vec<&[Requirement]>| -> Vec<Str> {
        let keys = |term: &[Requirement]| -> Vec<Str> {
            let wanted = term.iter().filter(|r| matches!(r.operator, Operator::In | Operator::Exists));
            let topological =
                wanted.filter(|r| [names::ZONE, names::REGION].contains(&names::canonical_label(&r.key)));
            topological.map(|r| r.key.clone()).filter(|key| has(key) != Some(true)).collect()
        };
        terms
            .into_iter()
            .filter(|term| host.may_meet_all(term))
            .map(keys)
            .min_by_key(Vec::len)
            .unwrap_or_default()
    };

    let mut keys = Vec::new();
    for need in demand.needs.iter().filter(|need| need.is_ebs()) {
        match need {
            // Without a CSINode, an in-tree volume is matched untranslated.
            Need::Bound { volume, .. } => {
                keys.extend(nearest(
                    volume.topology.affinity.iter().flatten().map(|term| &term.labels[..]).collect(),
                ));
                let is_zoned = [names::ZONE, names::BETA_ZONE].iter().any(|key| has(key) == Some(true));
                let unmet = |key: &&Str| {
                    is_zoned && has(key) != Some(true) && has(names::canonical_label(key)) != Some(true)
                };
                keys.extend(volume.topology.labels.iter().map(|label| &label.key).filter(unmet).cloned());
            }
            Need::Unbound { class: Some(class), .. } => {
                keys.extend(nearest(class.topology.0.iter().map(Vec::as_slice).collect()))
            }
            _ => {}
        }
    }
    let value = |key: &str| match names::canonical_label(key) {
        names::REGION => region_of(zone).unwrap_or_default().into(),
        _ => zone.0.clone(),
    };
    let lacking: BTreeMap<_, _> =
        keys.iter().filter(|key| has(key).is_some()).map(|key| (key.clone(), value(key))).collect();
    match (lacking.is_empty(), keys.is_empty()) {
        (false, _) => Blindness::Lacks(lacking),
        (true, false) => Blindness::Unknown,
        (true, true) => Blindness::None,
    }
}

/// Whether the AWS provider gives its template this label unasked.
fn is_generated(key: &str, version: Option<Version>) -> Option<bool> {
    const STANDARD_SINCE: Version = Version(1, 22, 0);
    match key {
        // Every release for a supported Kubernetes has these.
        names::ZONE | names::REGION => Some(version.is_none_or(|version| version >= STANDARD_SINCE)),
        names::EBS_ZONE => version.map(|version| match version {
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
            is_generated(names::EBS_ZONE, Some(Version(1, minor, patch))),
            Some(generated),
            "1.{minor}.{patch}"
        );
    }
    assert_eq!(is_generated(names::EBS_ZONE, None), None);
}
