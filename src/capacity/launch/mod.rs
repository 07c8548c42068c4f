//! Whether a group's autoscaler would launch a node for a pod. That a node of the group would fit
//! is not enough: each autoscaler has a view of its own, and a module here that follows it.

mod cluster_autoscaler;
mod instance_type;
mod karpenter;
mod refusal;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

pub(super) use cluster_autoscaler::discovers;
pub use cluster_autoscaler::{ZeroGap, gap_at_zero};
pub(super) use instance_type::{InstanceType, architecture_of};
pub(super) use karpenter::objection as karpenter_objection;
pub use refusal::Refusal;

use super::{DemandKey, Host, Memo, NodeGroup, PodFit, Scaler, Source};
use crate::api::{Zone, text};
use crate::snapshot::Resources;

/// The answer to one pod of a group whose node would fit.
pub enum Launch<'a> {
    /// It launches a node that the pod can use, in one of these zones.
    Yes(Vec<&'a Zone>),
    /// Its node would fit in these zones, and whether one comes cannot be told, for this reason.
    Unknown(Vec<&'a Zone>, String),
    /// Its node would fit in these zones, but none comes.
    Refused(Vec<&'a Zone>, Refusal),
}

/// Why the answer is not yes.
#[derive(Clone)]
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
    let mut best = None;
    for check in checks {
        match (check, &best) {
            (Ok(()), _) => return Ok(()),
            (Err(obstacle), None)
            | (Err(obstacle @ Obstacle::Doubt(_)), Some(Obstacle::Refusal(_))) => {
                best = Some(obstacle)
            }
            _ => {}
        }
    }
    best.map_or(Ok(()), Err)
}

/// A group that may launch a node for a pod, with the zones where that fits but for other pods.
type Prospect<'a> = (&'a NodeGroup, Vec<&'a Zone>);

/// All that a check which is kept may read.
#[derive(PartialEq, Eq, Hash)]
struct Question<'a> {
    demand: DemandKey,
    requests: &'a Resources,
    priority: Option<i64>,
    group: *const NodeGroup,
    zones: Vec<&'a Zone>,
}

/// What is kept for the next alike pod.
#[derive(Default)]
pub(super) struct Launches<'a> {
    prospects: Memo<DemandKey, Rc<[Prospect<'a>]>>,
    checks: Memo<Question<'a>, Check>,
    of_karpenter: karpenter::Kept<'a>,
    model_nodes: cluster_autoscaler::ModelNodes<'a>,
}

/// What Karpenter makes of one pod, whichever pool is asked.
#[derive(Default)]
pub(super) struct PodView<'a> {
    sees_no_fitting_node: OnceCell<Check>,
    spreading: OnceCell<super::Spreading<'a>>,
}

impl<'a> PodFit<'a, '_> {
    /// The answer of each group whose node would fit.
    pub fn launches(&self) -> Vec<(&'a NodeGroup, Launch<'a>)> {
        let answer = |(group, zones): &Prospect<'a>| Some((*group, self.launch(group, zones)?));
        self.prospects().iter().filter_map(answer).collect()
    }

    /// Why the node of any other group would not. `None` for a group that is only today's nodes,
    /// which adds nothing to the list of nodes.
    pub fn why_no_launch(&self, group: &'a NodeGroup) -> Option<Vec<String>> {
        if !group.may_launch() {
            let reason = group.halted.unwrap_or("its size is fixed");
            return (group.source != Source::Nodes)
                .then(|| vec![format!("launches no node: {reason}")]);
        }
        let misfits = |zone: &'a Zone| self.group_misfits(Host::Group { group, zone });
        Some(match group.zones.iter().map(misfits).min_by_key(Vec::len) {
            Some(nearest) => nearest.iter().map(ToString::to_string).collect(),
            None => vec!["has no known zone".to_owned()],
        })
    }

    fn prospects(&self) -> Rc<[Prospect<'a>]> {
        let prospect = |group: &'a NodeGroup| {
            let fits = |zone: &&'a Zone| self.may_use(Host::Group { group, zone });
            let zones: Vec<&Zone> = group.zones.iter().filter(fits).collect();
            (!zones.is_empty() || cluster_autoscaler::may_overlook_misfits(self, group))
                .then_some((group, zones))
        };
        let groups = self.model.fleet.groups.iter();
        self.model.launches.prospects.get_large(
            self.key,
            |all| 2 * size_of_val(&**all),
            || {
                groups
                    .filter(|group| group.may_launch())
                    .filter_map(prospect)
                    .collect()
            },
        )
    }

    fn launch(&self, group: &'a NodeGroup, zones: &[&'a Zone]) -> Option<Launch<'a>> {
        let is_open = |zone: &&'a Zone| {
            self.crowding_of_new(Host::Group { group, zone })
                .next()
                .is_none()
        };
        let zones: Vec<&Zone> = zones.iter().copied().filter(is_open).collect();
        if zones.is_empty() {
            return cluster_autoscaler::despite_misfits(self, group);
        }
        let check = match group.scaler {
            Scaler::Karpenter => karpenter::check(self, group, &zones),
            Scaler::ClusterAutoscaler => self.once(group, &zones, cluster_autoscaler::check),
            Scaler::None => group.scaling_doubt.map_or(refuse(Refusal::Unscaled), doubt),
        };
        Some(match check {
            Ok(()) => Launch::Yes(zones),
            Err(Obstacle::Doubt(reason)) => Launch::Unknown(zones, reason),
            Err(Obstacle::Refusal(refusal)) => Launch::Refused(zones, refusal),
        })
    }

    /// Runs a group's one costly check once for all pods that ask the same [`Question`].
    fn once(
        &self,
        group: &'a NodeGroup,
        zones: &[&'a Zone],
        check: fn(&Self, &'a NodeGroup, &[&'a Zone]) -> Check,
    ) -> Check {
        let question = Question {
            demand: self.key,
            requests: &self.pod.requests,
            priority: self.pod.unscheduled.as_ref().map(|own| own.priority),
            group,
            zones: zones.to_vec(),
        };
        self.model
            .launches
            .checks
            .get(question, || check(self, group, zones))
    }
}

impl fmt::Display for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Yes(zones) => write!(f, "can launch a node in {}", text::list(zones)),
            Self::Unknown(zones, reason) => write!(f, "in {}, but {reason}", text::list(zones)),
            Self::Refused(zones, refusal) => write!(f, "in {}, but {refusal}", text::list(zones)),
        }
    }
}
