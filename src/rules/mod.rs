//! One file a rule: snapshot to violations.
//!
//! To add a rule, write its file and name it in the list below. `docs/rules.md` is generated from the files.

mod engine;
mod remedy;
#[cfg(test)]
mod tests;

pub use engine::{Context, Finding, GoneSince, Report, evaluate, judge_class, judge_pool, problems};

use crate::api::{PolicySpec, text};
use crate::snapshot::{Class, Kind, Object, Pool};
use engine::Findings;

pub struct Rule {
    pub name: &'static str,
    /// The kind of object that it reports.
    pub object: &'static str,
    /// For the rule reference: its severities in words, what a person sees, why, and what to do.
    pub severity: &'static str,
    pub symptom: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
    /// The rule is skipped while one of these cannot be read.
    needs: &'static [Kind],
    check: Check,
}

/// Class and pool rules judge one object at a time, so the webhook can run them on an object not yet stored.
enum Check {
    /// Run on EBS classes only.
    Class(fn(&Context<'_>, &Object<Class>, &mut Findings)),
    /// Run on AWS pools only.
    Pool(fn(&Context<'_>, &Object<Pool>, &mut Findings)),
    Cluster(fn(&Context<'_>, &mut Findings)),
}

/// What it takes to tell who uses a volume and where they fit.
const FIT: &[Kind] =
    &[Kind::Class, Kind::Node, Kind::Volume, Kind::Claim, Kind::Pod, Kind::StatefulSet, Kind::Deployment];
/// What it takes to count a node's attachment slots.
const SLOTS: &[Kind] =
    &[Kind::Class, Kind::Node, Kind::CsiNode, Kind::Volume, Kind::Claim, Kind::Pod, Kind::Attachment];

pub const NODE_GROUP: &str = "NodeGroup";
pub const VOLUME_STRANDED: &str = volume_stranded::RULE.name;
const POOL: &str = "NodePool, Provisioner";

mod attach_limit_exceeded;
mod attach_limit_near;
mod attach_limit_unknown;
mod claim_cannot_provision;
mod driver_cannot_run;
mod driver_missing;
mod immediate_binding;
mod in_tree_storage_class;
mod in_tree_volume;
mod invalid_class_parameter;
mod local_volume_cannot_scale;
mod multi_zone_node_group;
mod no_default_class;
mod pod_blocked_by_attach_limit;
mod rolling_update_shares_volume;
mod scale_from_zero_label_missing;
mod selected_node_gone;
mod several_default_classes;
mod spread_unsatisfiable;
mod stale_attachment;
mod startup_taint_misplaced;
mod startup_taint_missing;
mod startup_taint_stuck;
mod topology_key_unsupported;
mod topology_missing;
mod topology_without_capacity;
mod volume_stranded;

pub const RULES: &[Rule] = &[
    in_tree_storage_class::RULE,
    invalid_class_parameter::RULE,
    driver_missing::RULE,
    immediate_binding::RULE,
    topology_missing::RULE,
    topology_without_capacity::RULE,
    topology_key_unsupported::RULE,
    several_default_classes::RULE,
    startup_taint_missing::RULE,
    startup_taint_misplaced::RULE,
    driver_cannot_run::RULE,
    startup_taint_stuck::RULE,
    attach_limit_unknown::RULE,
    attach_limit_near::RULE,
    attach_limit_exceeded::RULE,
    stale_attachment::RULE,
    in_tree_volume::RULE,
    volume_stranded::RULE,
    multi_zone_node_group::RULE,
    scale_from_zero_label_missing::RULE,
    no_default_class::RULE,
    selected_node_gone::RULE,
    claim_cannot_provision::RULE,
    local_volume_cannot_scale::RULE,
    rolling_update_shares_volume::RULE,
    pod_blocked_by_attach_limit::RULE,
    spread_unsatisfiable::RULE,
];

/// Names the entries of the policy's `rules` that are no rule, if it has any.
pub fn unknown_rules(policy: &PolicySpec) -> Option<String> {
    let unknown: Vec<_> =
        policy.rules.keys().filter(|name| RULES.iter().all(|rule| rule.name != *name)).collect();
    (!unknown.is_empty()).then(|| format!("spec.rules names no known rule: {}", text::list(unknown)))
}
