//! One file a rule: snapshot to findings.
//!
//! To add a rule, write its file and name it in the list below. `docs/rules.md` is generated from
//! the files.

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
mod refusals;
mod remedy;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod zero_gaps;

pub use bearing::Bearing;
pub use context::{Context, GoneSince};
pub use engine::{evaluate, evaluate_where, judge_class, judge_pool, problems};
pub use finding::{Finding, Report};
pub use obstacles::describe as obstacles;
pub use outlook::{Outlook, Verdict, outlook, unjudged};

use crate::api::{Driver, PolicySpec, text};
use crate::snapshot::{Class, Kind, Object, Pool};
use affected::{Affected, Users};
use finding::Findings;
use refusals::remedy_for_pod;

/// Declares each rule's module, and puts its `RULE` in [`RULES`].
macro_rules! rules {
    ($($module:ident,)*) => {
        $(mod $module;)*
        pub const RULES: &[Rule] = &[$($module::RULE),*];
    };
}

rules! {
    in_tree_storage_class,
    invalid_class_parameter,
    driver_missing,
    immediate_binding,
    topology_missing,
    topology_without_capacity,
    topology_key_unsupported,
    region_as_zone,
    api_version_unserved,
    several_default_classes,
    startup_taint_missing,
    startup_taint_misplaced,
    driver_cannot_run,
    startup_taint_stuck,
    attach_limit_unknown,
    attach_limit_near,
    attach_limit_exceeded,
    stale_attachment,
    in_tree_volume,
    volume_without_affinity,
    volume_stranded,
    volume_at_risk,
    multi_zone_node_group,
    scale_from_zero_label_missing,
    startup_taint_undeclared,
    no_default_class,
    selected_node_gone,
    claim_cannot_provision,
    local_volume_cannot_scale,
    rolling_update_shares_volume,
    pod_blocked_by_attach_limit,
    spread_unsatisfiable,
    volume_not_attached,
    pod_stuck,
}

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
