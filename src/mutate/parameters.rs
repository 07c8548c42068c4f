//! From an in-tree class to the CSI class that makes the same volumes.
//!
//! The model is the class as it behaves today under CSI migration, not the original plugin.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::names;
use crate::aws::Driver;
use crate::k8s::Requirement;
use crate::snapshot::{Class, Topology};
use crate::text::Str;

pub struct Translated {
    pub parameters: BTreeMap<Str, Str>,
    pub topology: Topology,
}

/// `key` is the zone key that the driver reports. `stored` is the topology of an earlier rewrite,
/// which an apply sends along with the parameters that it was made from. The error names a
/// conflict.
pub fn translate(
    class: &Class,
    key: &str,
    stored: Option<&Topology>,
) -> Result<Translated, String> {
    let spelled = |name: &str| {
        let all = class.all_parameters();
        all.filter(|(key, _)| key.eq_ignore_ascii_case(name))
            .collect::<Vec<_>>()
    };
    let zone_parameters = [spelled("zone"), spelled("zones")].concat();
    let topology = match (zone_parameters.as_slice(), class.parameter_zones()) {
        ([(first, _), (second, _), ..], _) => {
            return Err(format!("parameters {first} and {second} conflict"));
        }
        ([(name, _)], _) if !class.topology.is_empty() && Some(&class.topology) != stored => {
            return Err(format!("parameter {name} conflicts with allowedTopologies"));
        }
        ([(name, value)], _) if crate::text::has_variable(value) => {
            return Err(format!(
                "parameter {name} has a variable, which may stand for several zones"
            ));
        }
        ([_], Some(zones)) if !zones.is_empty() => Topology::of(key, &zones),
        ([(name, _)], _) => return Err(format!("parameter {name} names no zone")),
        ([], _) => {
            with_reported_key(&class.topology, key).ok_or("allowedTopologies allows no zone")?
        }
    };

    let mut parameters = class.parameters.clone().unwrap_or_default();
    let filesystems = spelled("fsType");
    let dropped = || zone_parameters.iter().chain(&filesystems);
    parameters.retain(|key, _| dropped().all(|(own, _)| *own != key));
    if let Some((_, filesystem)) = filesystems.first() {
        parameters.insert(names::CSI_FSTYPE.into(), (*filesystem).clone());
    }
    if class.parameter("iopsPerGB").is_some() && class.parameter(names::AUTO_IOPS).is_none() {
        parameters.insert(names::AUTO_IOPS.into(), "true".into());
    }
    Ok(Translated {
        parameters,
        topology,
    })
}

/// The key that an earlier rewrite chose.
pub fn stored_key(stored: &Topology, driver: &Driver) -> &'static str {
    if stored.uses(driver.zone_key) && !stored.uses(names::ZONE) {
        driver.zone_key
    } else {
        names::ZONE
    }
}

/// CSI migration maps zone keys to the driver's on every provision. After the rewrite nothing does,
/// so it is done here, once. The API server refuses the repeated keys and terms that this can
/// cause.
fn with_reported_key(topology: &Topology, key: &str) -> Option<Topology> {
    let mut terms: Vec<Vec<Requirement>> = Vec::new();
    let mut seen = BTreeSet::new();
    for term in &topology.0 {
        let mut mapped: Vec<Requirement> = Vec::new();
        for mut expression in term.iter().cloned() {
            if [names::BETA_ZONE, names::ZONE].contains(&expression.key.as_str()) {
                expression.key = key.into();
            }
            match mapped
                .iter_mut()
                .find(|earlier| earlier.key == expression.key)
            {
                Some(earlier) => earlier
                    .values
                    .retain(|value| expression.values.contains(value)),
                None => mapped.push(expression),
            }
        }
        if mapped
            .iter()
            .all(|expression| !expression.values.is_empty())
            && seen.insert(pairs(&mapped))
        {
            terms.push(mapped);
        }
    }
    (topology.is_empty() || !terms.is_empty()).then_some(Topology(terms))
}

/// Two terms with the same keys and values are the same, in whatever order.
fn pairs(term: &[Requirement]) -> BTreeSet<(Str, Str)> {
    term.iter()
        .flat_map(|e| e.values.iter().map(|value| (e.key.clone(), value.clone())))
        .collect()
}
