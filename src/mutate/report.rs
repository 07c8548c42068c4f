//! For each stored class and pool: which changes were made, which wait, and which were declined.

use super::gate::Gate;
use super::parameters::translate;
use super::startup_taints::{wanted, why_it_stays};
use super::{Writer, class, node_claim, taint_advice};
use crate::api::MutationState::{Applied, Declined, Waiting};
use crate::api::{Change, MAX_MESSAGE, Mutation, MutationState, ObjectRef, WebhookState, names};
use crate::aws::Driver;
use crate::groups::Fleet;
use crate::k8s::{Taint, Timestamp};
use crate::remedy::{Remedy, ShellCommand};
use crate::snapshot::{BindingMode, Class, Kind, ManagedTopology, Object, Pool};
use crate::text;

/// How a change stands, and the next step.
type Standing = (MutationState, Remedy);

/// Sorted so that what needs a person comes first.
pub fn report(fleet: &Fleet, webhook: WebhookState, now: Timestamp) -> Vec<Mutation> {
    let mut all = Vec::new();
    let mut add = |object: &ObjectRef, change: Change, standing: Option<Standing>| {
        all.extend(standing.map(|(state, words)| Mutation {
            object: object.clone(),
            change,
            state,
            message: words.within(MAX_MESSAGE),
        }));
    };
    for class in fleet.classes.iter() {
        let Some(driver) = class.mutable_driver() else {
            continue;
        };
        let object = class.meta.reference(Kind::Class.name());
        let gate = class::gate(class, None, Writer::User, fleet);
        add(
            &object,
            Change::Provisioner,
            of_provisioner(class, driver, &gate, fleet),
        );
        add(
            &object,
            Change::VolumeBindingMode,
            of_binding_mode(class, &gate, fleet),
        );
        add(
            &object,
            Change::AllowedTopologies,
            of_list(class, driver, &gate, fleet),
        );
    }
    for pool in fleet.pools() {
        let object = pool.meta.reference(pool.kind.kind().name());
        for taint in pool.injected() {
            let words = format!("Added {taint}. It is put back if an update drops it.");
            let applied = standing(Applied, words);
            add(&object, Change::StartupTaint, Some(applied));
        }
        for taint in wanted(pool, &pool.template, fleet) {
            add(
                &object,
                Change::StartupTaint,
                Some(of_missing_taint(pool, taint, fleet, webhook, now)),
            );
        }
    }
    all.sort_by(|a, b| (a.state, &a.object, a.change).cmp(&(b.state, &b.object, b.change)));
    all
}

fn standing(state: MutationState, words: impl AsRef<str>) -> Standing {
    (state, Remedy::new(words))
}

/// The standing of a change that the gate stops.
fn stopped(gate: &Gate, change: &str) -> Option<Standing> {
    match gate {
        Gate::Open | Gate::Asked => None,
        Gate::Warn => Some(standing(
            Waiting,
            format!("Warn mode. With spec.mode Enforce, volumeguard would {change}."),
        )),
        Gate::Managed(manager) => Some(standing(
            Declined,
            format!("{manager} manages it (skipManagers). In its source, {change}."),
        )),
        Gate::Closed(reason) => Some(standing(Declined, format!("Left alone, because {reason}."))),
    }
}

fn of_provisioner(
    class: &Object<Class>,
    driver: &'static Driver,
    gate: &Gate,
    fleet: &Fleet,
) -> Option<Standing> {
    if class.is_csi() {
        let in_tree = class
            .annotation(names::MIGRATED_FROM)
            .and(driver.in_tree_provisioner)?;
        let words = format!(
            "Rewritten from {in_tree}. `volumeguard fix --only-applied` makes the same change in \
             its manifest."
        );
        return Some(standing(Applied, words));
    }
    if !fleet.policy.storage_classes.rewrite_provisioner {
        return None;
    }
    if let Err(conflict) = translate(class, fleet.installation(driver).topology_key(), None) {
        let words = format!("Not rewritten: {conflict}. Create the class again with one of them.");
        return Some(standing(Declined, words));
    }
    // Enforce would not rewrite a stored class either.
    let stopped =
        stopped(gate, &format!("set provisioner to {driver}")).filter(|_| *gate != Gate::Warn);
    let migrate = Remedy::new("A stored class's provisioner cannot change. To re-create it");
    stopped.or(Some((
        Waiting,
        migrate.run(ShellCommand::migrate(class.name())),
    )))
}

fn of_binding_mode(class: &Class, gate: &Gate, fleet: &Fleet) -> Option<Standing> {
    if class.annotation(names::BINDING_MODE).is_some() {
        return Some(standing(
            Applied,
            "Changed from Immediate to WaitForFirstConsumer.",
        ));
    }
    if !fleet.policy.storage_classes.wait_for_first_consumer
        || class.binding_mode != BindingMode::Immediate
    {
        return None;
    }
    let words = "A stored class's binding mode cannot change. Delete the class and apply it again.";
    stopped(gate, "set volumeBindingMode to WaitForFirstConsumer")
        .or(Some(standing(Waiting, words)))
}

fn of_list(class: &Class, driver: &'static Driver, gate: &Gate, fleet: &Fleet) -> Option<Standing> {
    if let Some(marker) = class.managed() {
        return Some(of_managed_list(class, &marker, fleet));
    }
    if !class::lacks_topology(class) || !fleet.policy.storage_classes.allowed_topologies {
        return None;
    }
    if fleet.is_on_outposts {
        return Some(standing(
            Declined,
            "On Outposts a zone list would send volumes to the parent region.",
        ));
    }
    let (change, words) = match class::first_list(class, driver, fleet) {
        Err(reason) => (
            "set allowedTopologies".to_owned(),
            format!("No list yet: {reason}."),
        ),
        Ok(list) => (
            format!("set allowedTopologies to {}", text::list(&list.zones)),
            "The list is added through the webhook; see the WebhookReachable condition.".to_owned(),
        ),
    };
    stopped(gate, &change).or(Some(standing(Waiting, words)))
}

fn of_managed_list(class: &Class, marker: &ManagedTopology, fleet: &Fleet) -> Standing {
    let manager = fleet.policy.skipped_manager(&class.managers);
    let cause = manager.map(|manager| format!("{manager} manages the class now (skipManagers)"));
    if let Some(cause) = cause.or(fleet.zones_for(class).err()) {
        return standing(
            Waiting,
            format!("The list is being removed, as it cannot be kept in step: {cause}."),
        );
    }
    let kept = Remedy::new(format!("Kept in step: {}.", text::list(&marker.zones)));
    if marker.missing_since.is_empty() {
        return (Applied, kept);
    }
    let lost = text::list(marker.missing_since.keys());
    (
        Applied,
        kept.say(format!("No node group is left in {lost}.")),
    )
}

fn of_missing_taint(
    pool: &Object<Pool>,
    taint: &Taint,
    fleet: &Fleet,
    webhook: WebhookState,
    now: Timestamp,
) -> Standing {
    if let Gate::Closed(reason) = node_claim::gate(pool, fleet) {
        return standing(Declined, format!("Left alone, because {reason}."));
    }
    if let Some(reason) = why_it_stays(pool, taint, fleet) {
        return standing(Declined, format!("Nothing would remove {taint}: {reason}."));
    }
    let Some(advice) = taint_advice(pool, taint, fleet, webhook, now) else {
        let words = format!(
            "Each new node gets {taint} on its NodeClaim. The pool is not changed, so no node is \
             replaced."
        );
        return standing(Applied, words);
    };
    let words = format!(
        "New nodes do not get {taint}, because {}. {}",
        advice.reason, advice.cost
    );
    let lead = if advice.remedy.commands().is_empty() {
        ""
    } else {
        "To add it now"
    };
    (
        advice.state,
        Remedy::new(words).say(lead).then(advice.remedy),
    )
}
