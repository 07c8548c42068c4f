//! Startup taints on the new NodeClaims of a pool whose template lacks them.
//!
//! Karpenter detects drift by comparing a hash annotation on the NodeClaim with the one on its
//! pool, never their specs, and it reads a node's startup taints from the NodeClaim. So this
//! protects a new node and replaces none.

use std::fmt;

use super::gate::Gate;
use super::patch::Patch;
use super::startup_taints::{driver_fault, marker_for, wanted};
use super::{Outcome, Writer};
use crate::api::names;
use crate::aws::Driver;
use crate::groups::{Coverage, Fleet, NewNodes};
use crate::k8s::{Taint, Timestamp, Version};
use crate::snapshot::{AnyTable, LaunchSpec, NewNodeClaim, Object, Pool, PoolKind, State};
use crate::text::Str;

/// Why a NodeClaim does not get a taint, the policy's mode aside.
#[derive(Debug, PartialEq)]
pub enum SkipReason {
    /// The user has opted out, or the pool has no NodeClaims, in the way given.
    NotAsked(&'static str),
    /// Nothing would remove the taint, for this reason.
    WouldStay(String),
    OldDriver {
        driver: &'static Driver,
        version: Version,
        needed: String,
    },
    StuckNode(Str),
    NodesUnread,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAsked(reason) => f.write_str(reason),
            Self::WouldStay(reason) => f.write_str(reason),
            Self::OldDriver {
                driver,
                version,
                needed,
            } => write!(
                f,
                "the {} driver is {version}, and before {needed} it can lose a race with \
                 Karpenter and leave the taint on",
                driver.title
            ),
            Self::StuckNode(node) => write!(f, "node {node} is stuck with the taint"),
            Self::NodesUnread => {
                f.write_str("the nodes cannot be read, so one may be stuck with the taint")
            }
        }
    }
}

/// `skipManagers` does not apply, since no manager of the pool ever sees its NodeClaims.
pub fn gate(pool: &Pool, fleet: &Fleet) -> Gate {
    let selector = &fleet.policy.node_pools.selector;
    Gate::new(fleet, Writer::User, selector, &pool.labels, [].iter())
}

pub fn mutate(claim: &Object<NewNodeClaim>, fleet: &Fleet, now: Timestamp) -> Outcome {
    let pool = claim
        .launch
        .labels
        .get(names::NODE_POOL)
        .and_then(|name| fleet.node_pools.named(name));
    let Some(pool) = pool.filter(|_| claim.has_spec) else {
        return Outcome::default();
    };
    let gate = gate(pool, fleet);
    let (mut added, mut warnings) = (Vec::new(), Vec::new());
    for taint in wanted(pool, &claim.launch, fleet) {
        let change = format!("set startup taint {}", taint.key);
        match skip_reason(pool, &claim.launch, taint, fleet, now) {
            Some(SkipReason::NotAsked(_)) => {}
            Some(skip_reason) => {
                gate.decline(format!("did not {change}: {skip_reason}"), &mut warnings)
            }
            None => added.extend(gate.allows(&change, &mut warnings).then_some(taint)),
        }
    }
    let mut patch = Patch::default();
    if !added.is_empty() {
        patch.append_taints(&["spec"], &claim.launch, &added);
        // The marker tells these taints from the template's, should the pool be created again.
        patch.markers(
            claim.annotations.as_ref(),
            &[(names::INJECTED_TAINTS, marker_for(added))],
        );
    }
    Outcome { patch, warnings }
}

/// `launch` is a NodeClaim's spec, or the pool's template for the NodeClaims to come.
pub fn skip_reason(
    pool: &Object<Pool>,
    launch: &LaunchSpec,
    taint: &Taint,
    fleet: &Fleet,
    now: Timestamp,
) -> Option<SkipReason> {
    if let Some(reason) = why_not_asked(pool, launch, taint, fleet) {
        return Some(SkipReason::NotAsked(reason));
    }
    let nodes = NewNodes::new(fleet, pool, launch);
    let stuck = || fleet.node_stuck_with(taint, now).cloned();
    driver_skip_reason(&nodes, taint, fleet)
        .or_else(|| nodes.deadlock(taint).map(SkipReason::WouldStay))
        .or_else(|| stuck().map(SkipReason::StuckNode))
        .or_else(|| (!is_read(&fleet.nodes)).then_some(SkipReason::NodesUnread))
}

fn is_read(table: &impl AnyTable) -> bool {
    matches!(table.state(), State::Known | State::Omitted)
}

fn driver_skip_reason(nodes: &NewNodes<'_>, taint: &Taint, fleet: &Fleet) -> Option<SkipReason> {
    let (driver, terms) = Driver::removing(&taint.key)?;
    // `requireDriver: false` is for a driver that is still to come. It is often left set once the
    // driver is there.
    let is_absent = is_read(&fleet.daemon_sets) && !fleet.has_plugin(driver);
    if is_absent && !fleet.policy.node_pools.require_driver {
        return None;
    }
    match nodes.coverage(driver, Some(taint)) {
        Coverage::Runs(Some(version)) if version < terms.reliable_since => {
            Some(SkipReason::OldDriver {
                driver,
                version,
                needed: terms.reliable_since.without_patch(),
            })
        }
        coverage => driver_fault(coverage).map(SkipReason::WouldStay),
    }
}

fn why_not_asked(
    pool: &Pool,
    launch: &LaunchSpec,
    taint: &Taint,
    fleet: &Fleet,
) -> Option<&'static str> {
    let policy = &fleet.policy.node_pools;
    if pool.kind == PoolKind::Provisioner {
        Some("a Provisioner has no NodeClaims")
    } else if !policy.taint_new_nodes {
        Some("spec.nodePools.taintNewNodes is false")
    } else if !policy.startup_taints.contains(taint) {
        Some("spec.nodePools.startupTaints does not list it")
    } else if launch.labels.is_true(names::IGNORE) {
        Some("they have the ignore label")
    } else {
        None
    }
}
