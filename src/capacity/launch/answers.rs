//! Asks each group that could serve a pod, and alike pods once.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Check, Launch, Obstacle, Refusal, cluster_autoscaler, doubt, karpenter, refuse};
use crate::aws::Zone;
use crate::capacity::{DemandKey, Host, Memo, NodeGroup, PodFit, Scaler, Source, Spreading};
use crate::snapshot::{NodeIndex, Resources};

type Answers<'a> = Rc<[(&'a NodeGroup, Launch<'a>)]>;

/// A group that may launch a node for a pod, with the zones where that fits but for other pods.
type Prospect<'a> = (&'a NodeGroup, Vec<&'a Zone>);

/// What the autoscalers read of a pod, apart from other pods and the names of its volumes.
#[derive(PartialEq, Eq, Hash)]
struct Wish<'a> {
    demand: DemandKey,
    requests: &'a Resources,
    priority: Option<i64>,
    has_resource_claims: bool,
}

/// What is kept for the next alike pod.
#[derive(Default)]
pub(in crate::capacity) struct Launches<'a> {
    /// Also by the node that Karpenter misjudges.
    answers: Memo<(Wish<'a>, Option<NodeIndex>), Answers<'a>>,
    prospects: Memo<DemandKey, Rc<[Prospect<'a>]>>,
    checks: Memo<(Wish<'a>, *const NodeGroup, Vec<&'a Zone>), Check>,
    pub(super) of_karpenter: karpenter::Kept<'a>,
    pub(super) model_nodes: cluster_autoscaler::ModelNodes<'a>,
}

/// What Karpenter makes of one pod, whichever pool is asked.
#[derive(Default)]
pub(in crate::capacity) struct PodView<'a> {
    pub(super) misjudged_node: OnceCell<Option<NodeIndex>>,
    pub(super) spreading: OnceCell<Spreading<'a>>,
}

impl<'a> PodFit<'a, '_> {
    /// The answer of each group whose node would fit.
    pub fn launches(&self) -> Answers<'a> {
        let prospects = self.prospects();
        let answer = |(group, zones): &Prospect<'a>| Some((*group, self.launch(group, zones)?));
        let work_out = || prospects.iter().filter_map(answer).collect();
        let has_answers_of_its_own = !self.pod.spread().is_empty()
            || !self.neighbourhood().rules_nothing_out()
            || self.model.conflict(self.pod, &self.demand, None).is_some()
            || karpenter::may_name_a_volume(self);
        if has_answers_of_its_own {
            return work_out();
        }
        let has_pool = prospects
            .iter()
            .any(|(group, _)| group.scaler == Scaler::Karpenter);
        let misjudged = has_pool.then(|| karpenter::misjudged_node(self)).flatten();
        let answers = &self.model.launches.answers;
        answers.get_large(
            (self.wish(), misjudged),
            |all| 2 * size_of_val(&**all),
            work_out,
        )
    }

    fn wish(&self) -> Wish<'a> {
        let unscheduled = self.pod.unscheduled.as_deref();
        Wish {
            demand: self.key,
            requests: &self.pod.requests,
            priority: unscheduled.map(|own| own.priority),
            has_resource_claims: unscheduled.is_some_and(|own| own.has_resource_claims),
        }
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
        let work_out = || {
            let selected = self.model.sieve.selected_groups(self.demand.placement);
            let mut selected = selected.iter().peekable();
            let prospect = |group: &'a NodeGroup| {
                let is_selected = selected
                    .next_if(|next| std::ptr::eq(**next, group))
                    .is_some();
                let hosts = group
                    .hosts()
                    .filter(|&host| is_selected && self.may_use(host));
                let zones: Vec<&Zone> = hosts.filter_map(Host::zone).collect();
                let may_fit =
                    || !zones.is_empty() || cluster_autoscaler::may_overlook_misfits(self, group);
                (group.may_launch() && may_fit()).then_some((group, zones))
            };
            self.model
                .fleet
                .groups
                .iter()
                .filter_map(prospect)
                .collect()
        };
        self.model
            .launches
            .prospects
            .get_large(self.key, |all| 2 * size_of_val(&**all), work_out)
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

    /// Runs a group's one costly check once for all pods with the same [`Wish`].
    pub(super) fn once(
        &self,
        group: &'a NodeGroup,
        zones: &[&'a Zone],
        check: fn(&Self, &'a NodeGroup, &[&'a Zone]) -> Check,
    ) -> Check {
        let question = (self.wish(), std::ptr::from_ref(group), zones.to_vec());
        self.model
            .launches
            .checks
            .get(question, || check(self, group, zones))
    }
}
