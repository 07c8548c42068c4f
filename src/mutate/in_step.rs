//! How a managed zone list follows the node groups. The leader writes the marker; the webhook renders it.

use super::Writer;
use super::class::{first_list, gate, lacks_topology};
use super::gate::Gate;
use crate::api::{Timestamp, Zones};
use crate::capacity::Fleet;
use crate::snapshot::{BindingMode, Class, ManagedTopology, Object};

/// The marker that a stored class should be given now, if it needs a write. A marker without zones removes
/// the list. `incomplete_since` is when the node groups stopped being all known.
pub fn next_marker(
    class: &Object<Class>,
    fleet: &Fleet,
    incomplete_since: Option<Timestamp>,
    now: Timestamp,
) -> Option<ManagedTopology> {
    let is_skipped = class.managers.iter().any(|manager| fleet.policy.skip_managers.contains(manager));
    if !class.is_ebs() || class.meta.deleting || is_skipped {
        return None;
    }
    let may_change = gate(class, None, Writer::Operator, fleet) == Gate::Open
        && fleet.policy.storage_classes.allowed_topologies;
    let Some(current) = class.managed() else {
        let adopt = may_change && lacks_topology(class) && !fleet.is_on_outposts;
        return first_list(class, fleet).ok().filter(|_| adopt);
    };

    let has_outlasted = |since: Timestamp| now.duration_since(since) >= fleet.policy.grace_period.length;
    // A list that omits an unseen group at zero keeps that group from ever scaling up. An Immediate class
    // needs its list more: without one it picks among the zones of today's nodes.
    let is_harmful = class.binding_mode == BindingMode::WaitForFirstConsumer
        && incomplete_since.is_some_and(has_outlasted);
    if may_change && (is_harmful || fleet.is_on_outposts) {
        return Some(ManagedTopology::new(&current.key, Zones::new()));
    }

    // Growth goes on whatever the policy says: a stale list of our making would shut new groups out.
    let served = fleet.zones_for(class).ok()?;
    let mut next = current.clone();
    next.zones.extend(served.iter().cloned());
    next.missing_since.retain(|zone, _| !served.contains(zone) && current.zones.contains(zone));
    if fleet.snapshot.csi_nodes.is_whole() && fleet.registered > 0 {
        next.key = fleet.topology_key().into();
    }
    // Without a policy, the groups that it declared or had us read from AWS are unseen, not gone.
    if fleet.is_complete() && fleet.snapshot.policy().is_some() {
        // Rounded up, so that the stamp is short and the grace is never cut.
        let stamp =
            Timestamp::from_second(now.as_second() + i64::from(now.subsec_nanosecond() > 0)).unwrap_or(now);
        for zone in next.zones.difference(&served) {
            next.missing_since.entry(zone.clone()).or_insert(stamp);
        }
        // Never an empty list: with no zone left, the last ones stay and a rule reports them.
        if may_change && !served.is_empty() {
            next.zones.retain(|zone| !next.missing_since.get(zone).copied().is_some_and(has_outlasted));
            next.missing_since.retain(|zone, _| next.zones.contains(zone));
        }
    }
    (next != current || next.render() != class.topology).then_some(next)
}
