//! Whether an object may get a new change.

use super::Writer;
use crate::api::{PolicyMode, names};
use crate::groups::Fleet;
use crate::k8s::{Labels, Selector};
use crate::text::Str;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// A person asked for the change and is shown it, so it needs no announcement.
    Asked,
    /// Say what would be done, and do nothing.
    Warn,
    /// This field manager would re-create or reject a mutated object.
    Managed(Str),
    /// The user has opted out, in the way given. Nothing is said.
    Closed(&'static str),
}

impl Gate {
    pub fn new<'a>(
        fleet: &Fleet,
        writer: Writer,
        selector: &Selector,
        labels: &Labels,
        managers: impl Iterator<Item = &'a Str> + Clone,
    ) -> Self {
        if writer == Writer::Migrate {
            Self::Asked
        } else if labels.is_true(names::IGNORE) {
            Self::Closed("it has the ignore label")
        } else if !selector.matches(labels) {
            Self::Closed("the policy's selector does not match it")
        } else if writer == Writer::Fix {
            Self::Asked
        } else if fleet.policy().is_none() {
            Self::Closed("there is no VolumePolicy")
        } else if managers
            .clone()
            .any(|manager| manager == names::MIGRATE_MANAGER)
        {
            // Its real managers, which may be skipped ones, show only once `migrate` has handed it
            // back to them.
            Self::Closed("its migration is not finished")
        } else if let Some(manager) = fleet.policy.skipped_manager(managers) {
            Self::Managed(manager.clone())
        } else if fleet.policy.mode == PolicyMode::Warn {
            Self::Warn
        } else {
            Self::Open
        }
    }

    /// Announces a change, given as an instruction such as "set x", and says whether to make it.
    pub fn allows(&self, change: &str, warnings: &mut Vec<String>) -> bool {
        warnings.extend(match self {
            Self::Open => Some(change.to_owned()),
            Self::Warn => Some(format!("Warn mode: Enforce would {change}")),
            Self::Managed(manager) => Some(format!(
                "did not {change}: {manager} manages this object (skipManagers)"
            )),
            Self::Asked | Self::Closed(_) => None,
        });
        matches!(self, Self::Open | Self::Asked)
    }

    /// Announces a change that cannot be made.
    pub fn decline(&self, reason: String, warnings: &mut Vec<String>) {
        if !matches!(self, Self::Closed(_)) {
            warnings.push(reason);
        }
    }
}
