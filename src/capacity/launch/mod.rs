//! Whether a group's autoscaler would launch a node for a pod. That a node of the group would fit
//! is not enough: each autoscaler has a view of its own, and a module here that follows it.

mod cluster_autoscaler;
mod instance_type;
mod karpenter;
mod refusal;
#[cfg(test)]
mod tests;

use std::fmt;

pub(super) use cluster_autoscaler::discovers;
pub use cluster_autoscaler::{ZeroGap, gap_at_zero};
pub(super) use instance_type::{InstanceType, architecture_of};
pub(super) use karpenter::objection as karpenter_objection;
pub use refusal::Refusal;

use super::{Host, NodeGroup, PodFit, Scaler};
use crate::api::{Zone, text};

/// A group's answer to one pod.
pub enum Launch<'a> {
    /// It launches a node that the pod can use, in one of these zones.
    Yes(Vec<&'a Zone>),
    /// Its node would fit in these zones, and whether one comes cannot be told, for this reason.
    Unknown(Vec<&'a Zone>, String),
    /// Its node would fit in these zones, but none comes.
    Refused(Vec<&'a Zone>, Refusal),
    /// Its node would not fit, for these reasons.
    Misfits(Vec<String>),
}

/// Why the answer is not yes.
enum Obstacle {
    Refusal(Refusal),
    Doubt(String),
}

type Check = Result<(), Obstacle>;

fn refuse(refusal: Refusal) -> Check {
    Err(Obstacle::Refusal(refusal))
}

fn doubt(reason: impl Into<String>) -> Check {
    Err(Obstacle::Doubt(reason.into()))
}

/// The first refusal, or else the first doubt.
fn all(checks: impl IntoIterator<Item = Check>) -> Check {
    let obstacles = checks.into_iter().filter_map(Result::err);
    let worst = obstacles.min_by_key(|obstacle| matches!(obstacle, Obstacle::Doubt(_)));
    worst.map_or(Ok(()), Err)
}

/// The first check that passes, or else the first doubt, or else the first refusal.
fn any(checks: impl IntoIterator<Item = Check>) -> Check {
    let best = checks.into_iter().min_by_key(|check| match check {
        Ok(()) => 0,
        Err(Obstacle::Doubt(_)) => 1,
        Err(Obstacle::Refusal(_)) => 2,
    });
    best.unwrap_or(Ok(()))
}

impl<'a> PodFit<'a, '_> {
    pub fn launch(&self, group: &'a NodeGroup) -> Launch<'a> {
        if !group.may_launch() {
            let reason = group.halted.unwrap_or("its size is fixed");
            return Launch::Misfits(vec![format!("launches no node: {reason}")]);
        }
        let misfits = |zone: &'a Zone| self.group_misfits(Host::Group { group, zone });
        let zones: Vec<&Zone> = group
            .zones
            .iter()
            .filter(|zone| misfits(zone).is_empty())
            .collect();
        if zones.is_empty() {
            if let Some(launch) = cluster_autoscaler::despite_misfits(self, group) {
                return launch;
            }
            return Launch::Misfits(match group.zones.iter().map(misfits).min_by_key(Vec::len) {
                Some(nearest) => nearest.iter().map(ToString::to_string).collect(),
                None => vec!["has no known zone".to_owned()],
            });
        }
        let check = match group.scaler {
            Scaler::Karpenter => karpenter::check(self, group, &zones),
            Scaler::ClusterAutoscaler => cluster_autoscaler::check(self, group, &zones),
            Scaler::None => group.scaling_doubt.map_or(refuse(Refusal::Unscaled), doubt),
        };
        match check {
            Ok(()) => Launch::Yes(zones),
            Err(Obstacle::Doubt(reason)) => Launch::Unknown(zones, reason),
            Err(Obstacle::Refusal(refusal)) => Launch::Refused(zones, refusal),
        }
    }
}

impl fmt::Display for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Yes(zones) => write!(f, "can launch a node in {}", text::list(zones)),
            Self::Unknown(zones, reason) => write!(f, "in {}, but {reason}", text::list(zones)),
            Self::Refused(zones, refusal) => write!(f, "in {}, but {refusal}", text::list(zones)),
            Self::Misfits(reasons) => f.write_str(&reasons.join("; ")),
        }
    }
}
