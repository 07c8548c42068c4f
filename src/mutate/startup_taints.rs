//! What pools and NodeClaims have in common: which startup taints they want, and which would never
//! come off.

use std::collections::BTreeSet;

use crate::aws::Driver;
use crate::groups::{Coverage, Fleet, NewNodes};
use crate::k8s::Taint;
use crate::snapshot::{LaunchSpec, Object, Pool};
use crate::text::{self, Str};

/// The policy's taints that a pool's template or NodeClaim lacks. Auto Mode has its own driver, and
/// other clouds have none.
pub fn wanted<'a>(
    pool: &Object<Pool>,
    launch: &'a LaunchSpec,
    fleet: &'a Fleet,
) -> impl Iterator<Item = &'a Taint> {
    let applies = launch.takes_startup_taints() && !pool.meta.deleting;
    let startup_taints = fleet.policy.node_pools.startup_taints.iter();
    startup_taints.filter(move |taint| applies && !launch.has_taint_key(&taint.key))
}

/// Why nothing would remove the taint from the pool's nodes.
pub fn why_it_stays(pool: &Object<Pool>, taint: &Taint, fleet: &Fleet) -> Option<String> {
    let nodes = NewNodes::new(fleet, pool, &pool.template);
    let remover = Driver::removing(&taint.key).filter(|_| fleet.policy.node_pools.require_driver);
    let of_driver =
        remover.and_then(|(driver, _)| driver_fault(nodes.coverage(driver, Some(taint))));
    of_driver.or_else(|| nodes.deadlock(taint))
}

/// As [`why_it_stays`], but DaemonSets that cannot be read are no reason.
pub fn is_known_to_stay(pool: &Object<Pool>, taint: &Taint, fleet: &Fleet) -> bool {
    fleet.daemon_sets.is_whole() && why_it_stays(pool, taint, fleet).is_some()
}

pub fn driver_fault(coverage: Coverage) -> Option<String> {
    match coverage {
        Coverage::Runs(_) => None,
        Coverage::KeepsTaint(reason) | Coverage::Lacking(reason) => Some(reason),
        Coverage::Unknown => Some("the driver's DaemonSets cannot be read".to_owned()),
    }
}

/// The value of the `injected-taints` marker.
pub fn marker_for<'a>(taints: impl IntoIterator<Item = &'a Taint>) -> Option<Str> {
    let ids: BTreeSet<String> = taints.into_iter().map(Taint::id).collect();
    (!ids.is_empty()).then(|| text::join(&ids, ",").into())
}

/// What a change to the template of a pool of this size costs.
pub fn replacement(size: Option<usize>) -> String {
    match size {
        Some(size) => format!("Karpenter would replace {}", text::count(size, "node")),
        None => "Karpenter would replace all of the pool's nodes, however many it has".to_owned(),
    }
}
