//! The VolumePolicy types, and the words that the rest of the program shares.

mod crd;
pub mod drivers;
mod labels;
pub mod names;
mod policy;
mod remedy;
mod shell;
mod status;
mod taint;
pub mod text;

pub use crd::crd;
pub use drivers::Driver;
pub use labels::{Labels, Operator, Requirement, Selector};
pub use policy::{Aws, PolicyMode, PolicySpec, RuleSettings, StaticGroup, StrandingChanges};
pub use remedy::Remedy;
pub use shell::ShellCommand;
pub use status::{
    Change, ClaimRef, GroupStatus, MAX_MESSAGE, Mutation, MutationState, ObjectRef, PolicyStatus,
    Severity, Skipped, Summary, Violation, WebhookState,
};
pub use taint::{Effect, Taint, Toleration};

pub use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// An immutable string that is cheap to clone and, when short, needs no allocation.
pub type Str = smol_str::SmolStr;

/// An availability zone by name. Names come in several shapes, so none is validated.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Zone(pub Str);

pub type Zones = std::collections::BTreeSet<Zone>;

impl Zone {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

impl AsRef<str> for Zone {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A program's major, minor and patch version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// As in `1.45`.
    pub fn without_patch(self) -> String {
        format!("{}.{}", self.0, self.1)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// Reads a duration in Go's spelling, such as `1h30m`. Negative ones are refused.
pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<kube::core::Duration>()
        .ok()
        .filter(|parsed| !parsed.is_negative())
        .map(Into::into)
}
