//! How a managed zone list follows the node groups. The leader writes the marker; the webhook
//! renders it.

use super::Writer;
use super::class::{first_list, gate, lacks_topology};
use super::gate::Gate;
use crate::aws::Zones;
use crate::groups::Fleet;
use crate::k8s::Timestamp;
use crate::snapshot::{BindingMode, Class, Doubts, Inputs, ManagedTopology, Object, Trust};

/// The marker that a stored class should be given now, if it needs a write. A marker without zones
/// removes the list. `incomplete_since` is when the node groups stopped being all known.
pub fn next_marker(
    class: &Object<Class>,
    fleet: &Fleet,
    incomplete_since: Option<Timestamp>,
    now: Timestamp,
) -> Option<ManagedTopology> {
    let driver = class.mutable_driver().filter(|_| !class.meta.deleting)?;
    let may_change = gate(class, None, Writer::Operator, fleet) == Gate::Open
        && fleet.policy.storage_classes.allowed_topologies;
    let Some(current) = class.managed() else {
        let adopt = may_change && lacks_topology(class) && !fleet.is_on_outposts;
        return first_list(class, driver, fleet).ok().filter(|_| adopt);
    };
    // A list that will not be kept in step must not exist.
    let wanted = fleet
        .zones_to_list(class)
        .ok()
        .filter(|_| !is_unwanted(class, fleet, incomplete_since, now));
    let Some(wanted) = wanted else {
        return Some(ManagedTopology::new(&current.key, Zones::new()));
    };

    // Growth goes on whatever the policy says: a stale list of our making would shut new groups
    // out.
    let mut next = current.clone();
    let is_immediate = class.binding_mode == BindingMode::Immediate;
    // While a source cannot be read, a group's taints may be among what is unseen.
    if !is_immediate || fleet.doubt(Inputs::Essential, Trust::Understood).is_none() {
        next.zones.extend(wanted.iter().cloned());
    }
    next.missing_since
        .retain(|zone, _| !wanted.contains(zone) && current.zones.contains(zone));
    let installation = fleet.installation(driver);
    if fleet.csi_nodes.is_whole() && installation.registered > 0 {
        next.key = installation.topology_key().into();
    }
    // Without a policy, the groups that it declared or had us read from AWS are unseen, not gone.
    if fleet.gaps.is_empty() && fleet.policy().is_some() {
        drop_tainted_zones(&mut next, class, fleet);
        note_losses(&mut next, &wanted, now);
        // A surplus zone strands an Immediate class's volumes, so that list shrinks whatever the
        // policy says. With no zone left at all, the last ones stay and a rule reports them.
        if (may_change || is_immediate) && !wanted.is_empty() {
            let is_gone = |since: &Timestamp| fleet.policy.has_outlasted_grace(*since, now);
            next.zones
                .retain(|zone| !next.missing_since.get(zone).is_some_and(is_gone));
        }
        next.missing_since
            .retain(|zone, _| next.zones.contains(zone));
    }
    (next != current || next.render() != class.topology).then_some(next)
}

fn is_unwanted(
    class: &Class,
    fleet: &Fleet,
    incomplete_since: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    // A list that omits an unseen group at zero keeps that group from ever scaling up. An Immediate
    // class needs its list more: without one it picks among the zones of today's nodes.
    let is_harmful = fleet.policy().is_some()
        && class.binding_mode != BindingMode::Immediate
        && incomplete_since.is_some_and(|since| fleet.policy.has_outlasted_grace(since, now));
    is_harmful || fleet.is_on_outposts || fleet.policy.skipped_manager(&class.managers).is_some()
}

/// A zone whose groups are all tainted is no passing state, so it gets no grace.
fn drop_tainted_zones(marker: &mut ManagedTopology, class: &Class, fleet: &Fleet) {
    if let (Ok(served), Ok(untainted)) = (fleet.zones_for(class), fleet.zones_to_wait_for(class)) {
        marker
            .zones
            .retain(|zone| untainted.contains(zone) || !served.contains(zone));
    }
}

fn note_losses(marker: &mut ManagedTopology, wanted: &Zones, now: Timestamp) {
    // Rounded up, so that the stamp is short and the grace is never cut.
    let stamp = Timestamp::from_second(now.as_second() + i64::from(now.subsec_nanosecond() > 0))
        .unwrap_or(now);
    for zone in marker.zones.difference(wanted) {
        marker.missing_since.entry(zone.clone()).or_insert(stamp);
    }
}
