//! For each stored class and pool: which changes were made, which wait, and which were declined.

use super::gate::Gate;
use super::parameters::translate;
use super::startup_taints::{wanted, why_it_stays};
use super::{Writer, class, node_claim, taint_advice};
use crate::api::MutationState::{Applied, Declined, Waiting};
use crate::api::text::{self, quote};
use crate::api::{Change, Mutation, MutationState, Taint, Timestamp, WebhookReach, names};
use crate::capacity::Fleet;
use crate::snapshot::{BindingMode, Class, Kind, Object, Pool};

type Entry = (Change, MutationState, String);

/// Sorted so that what needs a person comes first.
pub fn report(fleet: &Fleet, webhook: WebhookReach, now: Timestamp) -> Vec<Mutation> {
    let classes = fleet.snapshot.classes.iter().filter(|class| class.is_ebs());
    let classes = classes.map(|class| (class.meta.reference(Kind::Class.name()), of_class(class, fleet)));
    let pools = fleet
        .snapshot
        .pools()
        .map(|pool| (pool.meta.reference(pool.kind.kind().name()), of_pool(pool, fleet, webhook, now)));
    let mut all = Vec::new();
    for (object, entries) in classes.chain(pools) {
        all.extend(entries.into_iter().map(|(change, state, message)| Mutation {
            object: object.clone(),
            change,
            state,
            message,
        }));
    }
    all.sort_by(|a, b| (a.state, &a.object, a.change).cmp(&(b.state, &b.object, b.change)));
    all
}

/// The state of a change that the gate stops.
fn stopped(gate: &Gate, change: &str) -> Option<(MutationState, String)> {
    match gate {
        Gate::Open | Gate::Asked => None,
        Gate::Warn => {
            Some((Waiting, format!("Warn mode. With spec.mode Enforce, volumeguard would {change}.")))
        }
        Gate::Managed(manager) => {
            Some((Declined, format!("{manager} manages it (skipManagers). In its source, {change}.")))
        }
        Gate::Closed(reason) => Some((Declined, format!("Left alone, because {reason}."))),
    }
}

fn of_class(class: &Object<Class>, fleet: &Fleet) -> Vec<Entry> {
    let policy = &fleet.policy.storage_classes;
    let gate = class::gate(class, None, Writer::User, fleet);
    let mut entries = Vec::new();
    let mut push = |change, (state, message): (MutationState, String)| entries.push((change, state, message));

    if class.is_csi() && class.annotation(names::MIGRATED_FROM).is_some() {
        let message = format!(
            "Rewritten from {}. `volumeguard fix --only-applied` makes the same change in its manifest.",
            names::IN_TREE
        );
        push(Change::Provisioner, (Applied, message));
    } else if class.is_in_tree() && policy.rewrite_provisioner {
        let migrate = format!("volumeguard migrate storageclass {}", quote(class.name()));
        let entry = match translate(class, fleet.topology_key(), None) {
            Err(conflict) => {
                (Declined, format!("Not rewritten: {conflict}. Create the class again with one of them."))
            }
            Ok(_) => stopped(&gate, &format!("set provisioner to {}", names::DRIVER))
                .filter(|_| gate != Gate::Warn)
                .unwrap_or_else(|| {
                    (
                        Waiting,
                        format!("A stored class's provisioner cannot change. To re-create it: {migrate}"),
                    )
                }),
        };
        push(Change::Provisioner, entry);
    }

    if class.annotation(names::BINDING_MODE).is_some() {
        push(
            Change::VolumeBindingMode,
            (Applied, "Changed from Immediate to WaitForFirstConsumer.".to_owned()),
        );
    } else if policy.wait_for_first_consumer && class.binding_mode == BindingMode::Immediate {
        let waiting = (
            Waiting,
            "A stored class's binding mode cannot change. Delete the class and apply it again.".to_owned(),
        );
        push(
            Change::VolumeBindingMode,
            stopped(&gate, "set volumeBindingMode to WaitForFirstConsumer").unwrap_or(waiting),
        );
    }

    if let Some(marker) = class.managed() {
        let leaving = (!marker.missing_since.is_empty())
            .then(|| format!(" No node group is left in {}.", text::list(marker.missing_since.keys())));
        let message = format!("Kept in step: {}.{}", text::list(&marker.zones), leaving.unwrap_or_default());
        let cause = fleet.policy.skipped_manager(&class.managers);
        let cause = cause.map(|manager| format!("{manager} manages the class now (skipManagers)"));
        let removal = cause.or(fleet.zones_for(class).err()).map(|cause| {
            (Waiting, format!("The list is being removed, as it cannot be kept in step: {cause}."))
        });
        push(Change::AllowedTopologies, removal.unwrap_or((Applied, message)));
    } else if class::lacks_topology(class) && policy.allowed_topologies {
        let entry = match class::first_list(class, fleet) {
            _ if fleet.is_on_outposts => {
                (Declined, "On Outposts a zone list would send volumes to the parent region.".to_owned())
            }
            Err(reason) => stopped(&gate, "set allowedTopologies")
                .unwrap_or((Waiting, format!("No list yet: {reason}."))),
            Ok(list) => stopped(&gate, &format!("set allowedTopologies to {}", text::list(&list.zones)))
                .unwrap_or((
                    Waiting,
                    "The list is added through the webhook; see the WebhookReachable condition.".to_owned(),
                )),
        };
        push(Change::AllowedTopologies, entry);
    }
    entries
}

fn of_pool(pool: &Object<Pool>, fleet: &Fleet, webhook: WebhookReach, now: Timestamp) -> Vec<Entry> {
    let applied = pool
        .injected()
        .map(|taint| (Applied, format!("Added {taint}. It is put back if an update drops it.")));
    let missing =
        wanted(pool, &pool.template, fleet).map(|taint| of_missing_taint(pool, taint, fleet, webhook, now));
    applied.chain(missing).map(|(state, message)| (Change::StartupTaint, state, message)).collect()
}

fn of_missing_taint(
    pool: &Object<Pool>,
    taint: &Taint,
    fleet: &Fleet,
    webhook: WebhookReach,
    now: Timestamp,
) -> (MutationState, String) {
    if let Gate::Closed(reason) = node_claim::gate(pool, fleet) {
        return (Declined, format!("Left alone, because {reason}."));
    }
    if let Some(reason) = why_it_stays(pool, taint, fleet) {
        return (Declined, format!("Nothing would remove {taint}: {reason}."));
    }
    match taint_advice(pool, taint, fleet, webhook, now) {
        None => (
            Applied,
            format!(
                "Each new node gets {taint} on its NodeClaim. The pool is not changed, so no node is replaced."
            ),
        ),
        Some(advice) => (
            advice.state,
            format!(
                "New nodes do not get {taint}, because {}. {} {}",
                advice.reason, advice.cost, advice.step
            ),
        ),
    }
}
