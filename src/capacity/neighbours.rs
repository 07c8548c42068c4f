//! Required affinity and anti-affinity between pods, and host ports, as the scheduler's
//! InterPodAffinity and NodePorts plugins judge them.

use std::rc::Rc;

use super::company::{Company, precedence};
use super::{Horizon, Host, Misfit, Model};
use crate::api::names;
use crate::aws::region_of;
use crate::snapshot::{HostPort, NodeIndex, NodeSet, Object, Pod, PodTerm};
use crate::text::Str;

/// Where one pod must be and may not be, on account of the pods that have a node.
pub struct Neighbourhood<'a> {
    pod: &'a Object<Pod>,
    /// The pods that it may not be with, in the order of the topology keys.
    barred: Vec<Rc<Company<'a>>>,
    /// For each of its affinity terms, the pods that meet all of them.
    invited: Vec<Rc<Company<'a>>>,
    /// It is the first of several pods that want each other, and has to go somewhere.
    is_first: bool,
    /// It depends on the labels of a namespace, which are not read.
    pub is_in_doubt: bool,
}

impl<'a> Neighbourhood<'a> {
    pub fn new(model: &Model<'a>, pod: &'a Object<Pod>) -> Self {
        let (wanted, avoided) = (pod.wanted_pods(), pod.avoided_pods());
        let mut is_in_doubt = wanted
            .iter()
            .chain(avoided)
            .any(PodTerm::needs_namespace_labels);
        let mut barred: Vec<_> = avoided
            .iter()
            .map(|term| Company::avoided(model, pod, term))
            .collect();
        for avoiders in model.pod_index.avoiders_of(pod) {
            let selects =
                |if_unknown: bool| avoiders.term.selects(avoiders.pods[0], pod, if_unknown);
            if selects(false) {
                barred.push(Company::avoiding(model, pod, avoiders));
            } else {
                is_in_doubt |= selects(true);
            }
        }
        barred.retain(|company| !company.pods.is_empty());
        barred.sort_by_key(|company| company.key);
        let invited: Vec<_> = wanted
            .iter()
            .map(|term| Company::wanted(model, pod, term))
            .collect();
        Self {
            is_first: invited.iter().all(|company| company.pods.is_empty())
                && wanted.iter().all(|term| term.selects(pod, pod, true)),
            pod,
            barred,
            invited,
            is_in_doubt,
        }
    }

    pub fn misfit(&self, model: &Model<'a>, host: Host<'a>) -> Option<Misfit<'a>> {
        self.taken_port(model, host)
            .or_else(|| self.lacking_pod(host))
            .or_else(|| self.unwanted_pod(host))
    }

    /// The nodes that have no such misfit, its own node aside.
    pub(super) fn open_nodes(&self, model: &Model<'a>) -> NodeSet {
        let (nodes, ports) = (&model.fleet.snapshot.nodes, self.pod.host_ports());
        let mut open = model.free_ports.nodes(ports, || {
            nodes
                .all()
                .keeping(|index| clashes(model, ports, index).next().is_none())
        });
        for company in &self.invited {
            open = if self.is_first {
                open.and(&model.sieve.with_label(company.key, Horizon::Now))
            } else {
                open.and(&company.nodes)
            };
        }
        self.barred
            .iter()
            .fold(open, |open, company| open.without(&company.nodes))
    }

    pub(super) fn rules_nothing_out(&self) -> bool {
        self.pod.host_ports().is_empty() && self.barred.is_empty() && self.invited.is_empty()
    }

    /// Whether a pod that is terminating may be all that is in its way somewhere.
    pub fn may_wait_for_a_pod(&self) -> bool {
        !self.pod.host_ports().is_empty()
            || self
                .barred
                .iter()
                .any(|company| company.is_leaving_somewhere)
    }

    /// A group's next node will have the DaemonSets' pods that one of its nodes has now.
    fn taken_port(&self, model: &Model<'a>, host: Host<'a>) -> Option<Misfit<'a>> {
        let ports = Some(self.pod.host_ports()).filter(|ports| !ports.is_empty())?;
        let (index, is_new) = match host {
            Host::Node { index, .. } => (index, false),
            Host::Group { group, .. } => (*group.nodes.first()?, true),
        };
        let (port, other) = clashes(model, ports, index)
            .filter(|(_, other)| {
                other.meta.key != self.pod.meta.key && (other.is_per_node || !is_new)
            })
            .min_by_key(|(_, other)| precedence(other))?;
        Some(Misfit::PortTaken(port, other))
    }

    fn lacking_pod(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let is_unmet = |company: &&Rc<Company<'a>>| {
            let is_open = |domain: &str| self.is_first || company.pods.contains_key(domain);
            domains(host, company.key).is_some_and(|values| !values.into_iter().any(is_open))
        };
        let unmet = self.invited.iter().find(is_unmet)?;
        let peopled = self
            .invited
            .iter()
            .filter(|company| !company.pods.is_empty());
        let first = peopled.min_by_key(|company| company.key);
        let other = first.and_then(|company| company.pods.values().next().copied());
        Some(Misfit::Affinity(unmet.key, other))
    }

    fn unwanted_pod(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let mut by_key = self.barred.chunk_by(|a, b| a.key == b.key);
        by_key.find_map(|companies| {
            let blocker = |domain: &str| {
                let there = companies
                    .iter()
                    .filter_map(|company| company.pods.get(domain));
                there.copied().min_by_key(|other| precedence(other))
            };
            let key = companies[0].key;
            let blockers: Option<Vec<_>> = domains(host, key)?.into_iter().map(blocker).collect();
            Some(Misfit::AntiAffinity(key, blockers?.first()?))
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

/// The values that a host has or may have for a topology key. `None` if they are not known.
fn domains<'a>(host: Host<'a>, key: &'a Str) -> Option<Vec<&'a str>> {
    let (group, zone) = match host {
        Host::Node { node, .. } => {
            return Some(node.labels.get(key).map(Str::as_str).into_iter().collect());
        }
        Host::Group { group, zone } => (group, zone),
    };
    match names::canonical_label(key) {
        names::ZONE => Some(vec![zone.as_ref()]),
        names::REGION => region_of(zone).map(|region| vec![region]),
        names::ZONE_ID => group.zone_ids.get(zone).map(|id| vec![id.as_str()]),
        // No pod is on a node that does not exist yet.
        names::HOSTNAME => Some(vec![""]),
        _ if !host.may_have_label(key) => Some(Vec::new()),
        key => Some(group.labels.values(key)?.map(Str::as_str).collect()),
    }
}
