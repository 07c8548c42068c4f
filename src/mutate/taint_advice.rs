//! For a stored pool that lacks a startup taint: whether its new nodes get it, and if not, what to do.

use super::gate::Gate;
use super::node_claim::{self, FIRST_SAFE_DRIVER, Obstacle};
use super::startup_taints::replacement;
use super::{Writer, pool};
use crate::api::text::quote;
use crate::api::{MutationState, Taint, Timestamp, WebhookReach, names};
use crate::capacity::Fleet;
use crate::snapshot::{Object, Pool};

pub struct TaintAdvice {
    pub state: MutationState,
    /// Why new nodes do not get the taint, as a clause.
    pub reason: String,
    /// What putting it in the template costs, as a sentence.
    pub cost: String,
    pub step: String,
}

/// `None` if the pool's new nodes get the taint on their NodeClaims.
pub fn taint_advice(
    pool: &Object<Pool>,
    taint: &Taint,
    fleet: &Fleet,
    webhook: WebhookReach,
    now: Timestamp,
) -> Option<TaintAdvice> {
    use MutationState::{Declined, Waiting};
    let or_edit = |step: &str| format!("{step} Or, if its nodes may be replaced, add {}", place(pool, taint));
    let in_template =
        || if may_opt_in(pool, taint, fleet, webhook) { opt_in(pool) } else { edit(pool, taint) };
    let obstacle = node_claim::obstacle(pool, &pool.template, taint, fleet, now);
    let (state, reason, step) = match (obstacle, webhook, node_claim::gate(pool, fleet)) {
        (Some(Obstacle::NotAsked(reason)), ..) => {
            let state = if may_opt_in(pool, taint, fleet, webhook) { Waiting } else { Declined };
            (state, reason.to_owned(), in_template())
        }
        (Some(Obstacle::WouldStay(reason)), ..) => (Declined, reason, "Mend that first.".to_owned()),
        (Some(old @ Obstacle::OldDriver(_)), ..) => (
            Declined,
            old.to_string(),
            format!("Upgrade the EBS driver to {FIRST_SAFE_DRIVER} or later. volumeguard then gives each new node the taint, and leaves the pool as it is."),
        ),
        (_, WebhookReach::Unknown, _) => (
            Waiting,
            "the webhook is not known to be reachable".to_owned(),
            or_edit("Run volumeguard in the cluster, with WebhookReachable True. It gives each new node the taint, and leaves the pool as it is."),
        ),
        (_, WebhookReach::WithoutNodeClaims, _) => (
            Waiting,
            "the webhook is not registered for NodeClaims".to_owned(),
            or_edit("Upgrade volumeguard's chart, with webhook.nodeClaims true."),
        ),
        (_, _, Gate::Closed(reason)) => (Declined, reason.to_owned(), edit(pool, taint)),
        (_, _, Gate::Warn) => (
            Waiting,
            "the policy is in Warn mode".to_owned(),
            "Set spec.mode to Enforce. volumeguard then gives each new node the taint, and leaves the pool as it is.".to_owned(),
        ),
        (Some(stuck @ Obstacle::StuckNode(_)), ..) => (
            Waiting,
            stuck.to_string(),
            format!("New nodes get the taint again once no node is stuck with it. For now, {stuck}."),
        ),
        (Some(unread @ Obstacle::NodesUnread), ..) => (Waiting, unread.to_string(), "See the Ready condition.".to_owned()),
        (None, ..) => return None,
    };
    let cost = match fleet.pool_size(pool) {
        Some(0) => "The pool has no nodes, so adding it replaces none.".to_owned(),
        size => format!("If it is added to the template, {}.", replacement(size)),
    };
    Some(TaintAdvice { state, reason, cost, step })
}

/// Where no webhook acts on the annotation at once, it would roll the pool at some later write.
fn may_opt_in(pool: &Object<Pool>, taint: &Taint, fleet: &Fleet, webhook: WebhookReach) -> bool {
    webhook != WebhookReach::Unknown
        && pool::gate(pool, None, Writer::User, fleet) == Gate::Open
        && fleet.policy.node_pools.startup_taints.contains(taint)
}

fn opt_in(pool: &Object<Pool>) -> String {
    let target = format!("{} {}", pool.kind.resource(), quote(pool.name()));
    let annotate = format!("kubectl annotate --overwrite {target} {}=true", names::ALLOW_NODE_REPLACEMENT);
    if pool.allows_replacement() {
        // The annotation counts on the write that adds it.
        format!("kubectl annotate {target} {}- && {annotate}", names::ALLOW_NODE_REPLACEMENT)
    } else {
        annotate
    }
}

fn edit(pool: &Pool, taint: &Taint) -> String {
    format!("Add {}", place(pool, taint))
}

/// What to add to the manifest, and where.
fn place(pool: &Pool, taint: &Taint) -> String {
    let value =
        if taint.value.is_empty() { String::new() } else { format!(", value: {:?}", taint.value.as_str()) };
    format!(
        "{{key: {}{value}, effect: {}}} to {}.startupTaints in the pool's manifest.",
        taint.key,
        taint.effect.as_str(),
        pool.kind.template_path().join(".")
    )
}
