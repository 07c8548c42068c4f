//! Required affinity and anti-affinity between pods, and host ports, as the scheduler's
//! InterPodAffinity and NodePorts plugins judge them.

use std::rc::Rc;

use super::affinity_domains::{AffinityDomains, precedence};
use super::{Candidate, FilterFailure, Horizon, Model, PodFit};
use crate::api::names;
use crate::aws::region_of;
use crate::snapshot::{HostPort, NodeIndex, NodeSet, Object, Pod, PodTerm};
use crate::text::Str;

/// Where one pod must be and may not be, on account of the pods that have a node.
pub struct InterPodAffinity<'a> {
    pod: &'a Object<Pod>,
    ports: &'a [HostPort],
    /// The pods that it may not be with, in the order of the topology keys.
    barred: Vec<Rc<AffinityDomains<'a>>>,
    /// For each of its affinity terms, the pods that meet all of them.
    invited: Vec<Rc<AffinityDomains<'a>>>,
    /// It is the first of several pods that want each other, and has to go somewhere.
    is_first: bool,
    /// It depends on the labels of a namespace, which are not read.
    pub is_in_doubt: bool,
}

impl<'a> InterPodAffinity<'a> {
    pub fn new(fit: &PodFit<'a, '_>) -> Self {
        let (model, pod, is_now) = (fit.model, fit.pod, fit.horizon() == Horizon::Now);
        let wanted = if fit.others_stay() {
            pod.wanted_pods()
        } else {
            &[]
        };
        let (avoided, ports) = if is_now {
            (pod.avoided_pods(), pod.host_ports())
        } else {
            Default::default()
        };
        let mut is_in_doubt = wanted
            .iter()
            .chain(avoided)
            .any(PodTerm::needs_namespace_labels);
        let mut barred: Vec<_> = avoided
            .iter()
            .map(|term| AffinityDomains::avoided(model, pod, term))
            .collect();
        let others = is_now.then(|| model.placed_pods().avoiders_of(pod));
        for avoiders in others.into_iter().flatten() {
            let selects =
                |if_unknown: bool| avoiders.term.selects(avoiders.pods[0], pod, if_unknown);
            if selects(false) {
                barred.push(AffinityDomains::avoiding(model, pod, avoiders));
            } else {
                is_in_doubt |= selects(true);
            }
        }
        barred.retain(|domains| !domains.pods.is_empty());
        barred.sort_by_key(|domains| domains.key);
        let invited: Vec<_> = wanted
            .iter()
            .map(|term| AffinityDomains::wanted(model, pod, term))
            .collect();
        Self {
            is_first: invited.iter().all(|domains| domains.pods.is_empty())
                && wanted.iter().all(|term| term.selects(pod, pod, true)),
            pod,
            ports,
            barred,
            invited,
            is_in_doubt,
        }
    }

    pub fn failure(
        &self,
        model: &Model<'a>,
        candidate: Candidate<'a>,
    ) -> Option<FilterFailure<'a>> {
        self.taken_port(model, candidate)
            .or_else(|| self.lacking_pod(candidate))
            .or_else(|| self.unwanted_pod(candidate))
    }

    /// The nodes that have no such failure, its own node aside.
    pub fn open_nodes(&self, model: &Model<'a>) -> NodeSet {
        let (nodes, ports) = (&model.fleet.nodes, self.ports);
        let mut open = model.free_ports.nodes(ports, || {
            nodes
                .all()
                .keeping(|index| clashes(model, ports, index).next().is_none())
        });
        for domains in &self.invited {
            open = if self.is_first {
                open.and(&model.filter.with_label(domains.key, Horizon::Now))
            } else {
                open.and(&domains.nodes)
            };
        }
        let barred = self.barred.iter();
        barred.fold(open, |open, domains| open.without(&domains.nodes))
    }

    pub fn rules_nothing_out(&self) -> bool {
        self.ports.is_empty() && self.barred.is_empty() && self.invited.is_empty()
    }

    /// Whether a pod that is terminating may be all that is in its way somewhere.
    pub fn may_wait_for_a_pod(&self) -> bool {
        !self.ports.is_empty()
            || self
                .barred
                .iter()
                .any(|domains| domains.is_leaving_somewhere)
    }

    /// A group's next node will have the DaemonSets' pods that one of its nodes has now.
    fn taken_port(&self, model: &Model<'a>, candidate: Candidate<'a>) -> Option<FilterFailure<'a>> {
        let ports = Some(self.ports).filter(|ports| !ports.is_empty())?;
        let (index, is_new) = match candidate {
            Candidate::Node { index, .. } => (index, false),
            Candidate::Group { group, .. } => (*group.nodes.first()?, true),
        };
        let (port, other) = clashes(model, ports, index)
            .filter(|(_, other)| {
                other.meta.key != self.pod.meta.key && (other.is_per_node || !is_new)
            })
            .min_by_key(|(_, other)| precedence(other))?;
        Some(FilterFailure::PortTaken(port, other))
    }

    fn lacking_pod(&self, candidate: Candidate<'a>) -> Option<FilterFailure<'a>> {
        let is_unmet = |domains: &&Rc<AffinityDomains<'a>>| {
            let is_open = |domain: &str| self.is_first || domains.pods.contains_key(domain);
            topology_values(candidate, domains.key)
                .is_some_and(|values| !values.into_iter().any(is_open))
        };
        let unmet = self.invited.iter().find(is_unmet)?;
        let invited = self.invited.iter();
        let peopled = invited.filter(|domains| !domains.pods.is_empty());
        let first = peopled.min_by_key(|domains| domains.key);
        let other = first.and_then(|domains| domains.pods.values().next().copied());
        Some(FilterFailure::Affinity(unmet.key, other))
    }

    fn unwanted_pod(&self, candidate: Candidate<'a>) -> Option<FilterFailure<'a>> {
        let mut by_key = self.barred.chunk_by(|a, b| a.key == b.key);
        by_key.find_map(|affinities| {
            let blocker = |domain: &str| {
                let there = affinities
                    .iter()
                    .filter_map(|domains| domains.pods.get(domain));
                there.copied().min_by_key(|other| precedence(other))
            };
            let key = affinities[0].key;
            let blockers: Option<Vec<_>> = topology_values(candidate, key)?
                .into_iter()
                .map(blocker)
                .collect();
            Some(FilterFailure::AntiAffinity(key, blockers?.first()?))
        })
    }
}

/// Each pod on the node that has one of the ports, with that port.
fn clashes<'a>(
    model: &Model<'a>,
    ports: &'a [HostPort],
    index: NodeIndex,
) -> impl Iterator<Item = (&'a HostPort, &'a Object<Pod>)> {
    model.load(index).with_ports.iter().filter_map(|&other| {
        let is_taken =
            |port: &&HostPort| other.host_ports().iter().any(|own| own.clashes_with(port));
        Some((ports.iter().find(is_taken)?, other))
    })
}

/// The values that a candidate has or may have for a topology key. `None` if they are not known.
pub fn topology_values<'a>(candidate: Candidate<'a>, key: &'a str) -> Option<Vec<&'a str>> {
    let (group, zone) = match candidate {
        Candidate::Node { node, .. } => {
            return Some(node.labels.get(key).map(Str::as_str).into_iter().collect());
        }
        Candidate::Group { group, zone } => (group, zone),
    };
    match names::canonical_label(key) {
        names::ZONE => Some(vec![zone.as_ref()]),
        names::REGION => region_of(zone).map(|region| vec![region]),
        names::ZONE_ID => group.zone_ids.get(zone).map(|id| vec![id.as_str()]),
        // No pod is on a node that does not exist yet.
        names::HOSTNAME => Some(vec![""]),
        _ if !candidate.may_have_label(&key.into()) => Some(Vec::new()),
        key => Some(group.labels.values(key)?.map(Str::as_str).collect()),
    }
}
