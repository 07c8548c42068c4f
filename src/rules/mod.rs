//! One file a rule: snapshot to findings.
//!
//! To add a rule, write its file, declare it and list it in [`RULES`]. `docs/rules.md` is
//! generated from the files.

mod affected;
mod bearing;
mod claim_faults;
mod claim_zones;
mod context;
mod ec2_parameters;
mod engine;
mod finding;
mod more_capacity;
mod obstacles;
mod outlook;
mod precautions;
mod refusals;
mod remedy;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod zero_gaps;

// The rules.
mod api_version_unserved;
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
mod pod_stuck;
mod region_as_zone;
mod rolling_update_shares_volume;
mod scale_from_zero_label_missing;
mod selected_node_gone;
mod several_default_classes;
mod spread_unsatisfiable;
mod stale_attachment;
mod startup_taint_misplaced;
mod startup_taint_missing;
mod startup_taint_stuck;
mod startup_taint_undeclared;
mod topology_key_unsupported;
mod topology_missing;
mod topology_without_capacity;
mod volume_at_risk;
mod volume_not_attached;
mod volume_stranded;
mod volume_without_affinity;

pub use bearing::Bearing;
pub use context::{Context, GoneSince};
pub use engine::{evaluate, evaluate_where, judge_class, judge_pool, problems};
pub use finding::{Finding, Report};
pub use obstacles::describe as obstacles;
pub use outlook::{Outlook, Verdict, outlook, unjudged};
pub use precautions::Precautions;

use crate::api::{Driver, PolicySpec, text};
use crate::snapshot::{Class, Kind, Object, Pool};
use affected::{Affected, Users};
use finding::Findings;
use refusals::remedy_for_pod;

/// In the order in which they run.
pub const RULES: &[Rule] = &[
    in_tree_storage_class::RULE,
    invalid_class_parameter::RULE,
    driver_missing::RULE,
    immediate_binding::RULE,
    topology_missing::RULE,
    topology_without_capacity::RULE,
    topology_key_unsupported::RULE,
    region_as_zone::RULE,
    api_version_unserved::RULE,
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
    volume_without_affinity::RULE,
    volume_stranded::RULE,
    volume_at_risk::RULE,
    multi_zone_node_group::RULE,
    scale_from_zero_label_missing::RULE,
    startup_taint_undeclared::RULE,
    no_default_class::RULE,
    selected_node_gone::RULE,
    claim_cannot_provision::RULE,
    local_volume_cannot_scale::RULE,
    rolling_update_shares_volume::RULE,
    pod_blocked_by_attach_limit::RULE,
    spread_unsatisfiable::RULE,
    volume_not_attached::RULE,
    pod_stuck::RULE,
];

pub const VOLUME_STRANDED: &str = volume_stranded::RULE.name;
pub const VOLUME_AT_RISK: &str = volume_at_risk::RULE.name;
pub const POD_STUCK: &str = pod_stuck::RULE.name;

pub struct Rule {
    pub name: &'static str,
    pub subject: Subject,
    /// For the rule reference: its severities in words, what a person sees, why, and what to do.
    pub severity: &'static str,
    pub symptom: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
    /// The rule is skipped while one of these cannot be read.
    needs: &'static [Kind],
    check: Check,
}

/// What a rule reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Object(Kind),
    /// A Karpenter pool of either kind.
    Pool,
    /// A node group, which is no object.
    NodeGroup,
    /// Each finding says which kind.
    Several,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Object(kind) => kind.name(),
            Self::Pool => "NodePool, Provisioner",
            Self::NodeGroup => "NodeGroup",
            Self::Several => "Several kinds",
        }
    }
}

/// Class and pool rules judge one object at a time, so the webhook can run them on an object not
/// yet stored. Each is given the object's driver, and is not run on an object that has none in the
/// table.
enum Check {
    Class(fn(&Context<'_>, &Object<Class>, &'static Driver, &mut Findings)),
    Pool(fn(&Context<'_>, &Object<Pool>, &'static Driver, &mut Findings)),
    Cluster(fn(&Context<'_>, &mut Findings)),
    /// It is given what the rules before it have found.
    Remainder(fn(&Context<'_>, &[Finding], &mut Findings)),
}

/// What it takes to tell who uses a volume and where they fit.
const FIT: &[Kind] = &[
    Kind::Class,
    Kind::Node,
    Kind::Volume,
    Kind::Claim,
    Kind::Pod,
    Kind::StatefulSet,
    Kind::Deployment,
];
/// What it takes to count a node's attachment slots.
const SLOTS: &[Kind] = &[
    Kind::Class,
    Kind::Node,
    Kind::CsiNode,
    Kind::Volume,
    Kind::Claim,
    Kind::Pod,
    Kind::Attachment,
];

/// Names the entries of the policy's `rules` that are no rule, if it has any.
pub fn unknown_rules(policy: &PolicySpec) -> Option<String> {
    let unknown: Vec<_> = policy
        .rules
        .keys()
        .filter(|name| RULES.iter().all(|rule| rule.name != *name))
        .collect();
    (!unknown.is_empty())
        .then(|| format!("spec.rules names no known rule: {}", text::list(unknown)))
}
