//! Startup taints for Karpenter pools.
//!
//! `startupTaints` is part of Karpenter's drift hash: adding or dropping one replaces every node of the pool.

use std::collections::BTreeSet;

use super::gate::Gate;
use super::patch::Patch;
use super::{Outcome, Writer};
use crate::api::text::{self, quote};
use crate::api::{Taint, names};
use crate::capacity::{Coverage, Fleet};
use crate::snapshot::{Object, Pool};

pub fn gate(pool: &Pool, old: Option<&Pool>, writer: Writer, fleet: &Fleet) -> Gate {
    let managers = pool.managers.iter().chain(old.into_iter().flat_map(|old| &old.managers));
    Gate::new(fleet, writer, &fleet.policy.node_pools.selector, &pool.labels, managers)
}

pub fn mutate(pool: &Object<Pool>, old: Option<&Object<Pool>>, writer: Writer, fleet: &Fleet) -> Outcome {
    if !pool.has_template {
        return Outcome::default();
    }
    let mut taints = pool.startup_taints().to_vec();
    // Ours from a first invocation, or from a copy of a pool.
    let mut injected: BTreeSet<String> = pool.injected().map(Taint::id).collect();
    let may_drop = pool.meta.ignored && pool.allows_replacement();
    for taint in old.iter().flat_map(|old| old.injected()) {
        if !has_key(pool, taint) && !may_drop {
            taints.push(taint.clone());
        }
        if taints.iter().any(|kept| kept.id() == taint.id()) {
            injected.insert(taint.id());
        }
    }

    let gate = gate(pool, old.map(|old| &old.facts), writer, fleet);
    let rolls_anyway = old.is_some_and(|old| changes_hash(old, pool, &taints));
    // The request's status may be stale or absent, so the stored one counts too.
    let size =
        fleet.pool_size(pool).zip(old.map_or(Some(0), |old| fleet.pool_size(old))).map(|(a, b)| a.max(b));
    let is_fix = matches!(writer, Writer::Fix { .. });
    let mut warnings = Vec::new();
    for taint in wanted(pool, fleet)
        .filter(|taint| !taints.iter().any(|kept| kept.key == taint.key))
        .collect::<Vec<_>>()
    {
        let change = format!("set startup taint {}", taint.key);
        let obstacle = match driver_obstacle(pool, taint, fleet) {
            None if !(size == Some(0) || rolls_anyway || pool.allows_replacement() || is_fix) => {
                Some(format!(
                    "{}. To allow that, annotate the pool {}=true",
                    replacement(size),
                    names::ALLOW_NODE_REPLACEMENT
                ))
            }
            obstacle => obstacle,
        };
        if let Some(obstacle) = obstacle {
            gate.decline(format!("did not {change}: {obstacle}"), &mut warnings);
        } else if gate.allows(&change, &mut warnings) {
            injected.insert(taint.id());
            taints.push(taint.clone());
        }
    }

    let mut patch = Patch::default();
    let path = [pool.kind.template_path(), &["startupTaints"]].concat();
    match &pool.startup_taints {
        None if !taints.is_empty() => patch.set(&path, &taints),
        _ => taints[pool.startup_taints().len()..]
            .iter()
            .for_each(|taint| patch.set(&[&path[..], &["-"]].concat(), taint)),
    }
    if !is_fix {
        let marker = (!injected.is_empty()).then(|| text::join(&injected, ",").into());
        patch.markers(pool.annotations.as_ref(), &[(names::INJECTED_TAINTS, marker)]);
    }
    Outcome { patch, warnings }
}

/// A key that stands twice, in either list and with any effect, makes the pool launch nothing.
fn has_key(pool: &Pool, taint: &Taint) -> bool {
    pool.has_startup_taint(&taint.key) || pool.has_lasting_taint(&taint.key)
}

/// The policy's taints that the pool lacks. Auto Mode has its own driver, and other clouds have none.
pub fn wanted<'a>(pool: &'a Object<Pool>, fleet: &'a Fleet) -> impl Iterator<Item = &'a Taint> {
    let taints = fleet.policy.node_pools.startup_taints.iter();
    taints.filter(|taint| pool.is_aws && !pool.meta.deleting && !has_key(pool, taint))
}

/// Why nothing would remove the taint from the pool's nodes.
pub fn driver_obstacle(pool: &Object<Pool>, taint: &Taint, fleet: &Fleet) -> Option<String> {
    if taint.key != names::STARTUP_TAINT || !fleet.policy.node_pools.require_driver {
        return None;
    }
    match fleet.coverage(pool, Some(taint)) {
        Coverage::Runs => None,
        Coverage::KeepsTaint(reason) | Coverage::Lacking(reason) => Some(reason),
        Coverage::Unknown => Some("the driver's DaemonSets cannot be read".to_owned()),
    }
}

/// Whether the update surely changes the hash, with `startup_taints` as upkeep leaves them.
fn changes_hash(old: &Pool, new: &Pool, startup_taints: &[Taint]) -> bool {
    let differ = |a: &[Taint], b: &[Taint]| a.iter().collect::<BTreeSet<_>>() != b.iter().collect();
    old.hashed != new.hashed
        || differ(&old.taints, &new.taints)
        || differ(old.startup_taints(), startup_taints)
}

fn replacement(size: Option<usize>) -> String {
    match size {
        Some(size) => format!("Karpenter would replace {}", text::count(size, "node")),
        None => "its nodes cannot be counted, and Karpenter would replace them all".to_owned(),
    }
}

/// What adding a startup taint to a stored pool costs, and the step that adds it.
pub fn taint_advice(pool: &Object<Pool>, taint: &Taint, fleet: &Fleet) -> (String, String) {
    let size = fleet.pool_size(pool);
    let cost = match size {
        Some(0) => "The pool has no nodes, so adding it replaces none.".to_owned(),
        _ => format!("If it is added, {}.", replacement(size)),
    };
    let target = format!("{} {}", pool.kind.resource(), quote(pool.name()));
    let is_injected = gate(pool, None, Writer::User, fleet) == Gate::Open
        && fleet.policy.node_pools.startup_taints.contains(taint);
    let opt_in = format!("kubectl annotate --overwrite {target} {}=true", names::ALLOW_NODE_REPLACEMENT);
    let step = if is_injected && !pool.allows_replacement() {
        opt_in
    } else if is_injected {
        // The annotation is there already, and any write of the pool will do.
        format!("kubectl annotate {target} {}- && {opt_in}", names::ALLOW_NODE_REPLACEMENT)
    } else {
        format!(
            "Add {{key: {}, effect: {}}} to {}.startupTaints in the pool's manifest. Where volumeguard enforces \
             changes to the pool, this does it: {opt_in}",
            taint.key,
            taint.effect.as_str(),
            pool.kind.template_path().join(".")
        )
    };
    (cost, step)
}
