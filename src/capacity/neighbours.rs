//! Required affinity and anti-affinity between pods, and host ports, as the scheduler's
//! InterPodAffinity and NodePorts plugins judge them.

use std::collections::BTreeMap;

use super::group::region_of;
use super::label_space::Fit;
use super::{Host, Misfit, Model};
use crate::api::{Operator, Requirement, Str, names};
use crate::snapshot::{Object, Pod, PodTerm};

/// A topology key and one of its values.
type Domain<'a> = (&'a Str, &'a str);

/// Where one pod must be and may not be, on account of the pods that have a node.
pub struct Neighbourhood<'a> {
    pod: &'a Object<Pod>,
    /// With a pod that it may not be with. One that is terminating stands only for want of another.
    barred: BTreeMap<Domain<'a>, &'a Object<Pod>>,
    /// With a pod that meets all of its affinity terms.
    invited: BTreeMap<Domain<'a>, &'a Object<Pod>>,
    /// It depends on the labels of a namespace, which are not read.
    pub is_in_doubt: bool,
}

impl<'a> Neighbourhood<'a> {
    pub fn new(model: &Model<'a>, pod: &'a Object<Pod>) -> Self {
        let (wanted, avoided) = (pod.wanted_pods(), pod.avoided_pods());
        let mut own = Self {
            pod,
            barred: BTreeMap::new(),
            invited: BTreeMap::new(),
            is_in_doubt: wanted
                .iter()
                .chain(avoided)
                .any(PodTerm::needs_namespace_labels),
        };
        let note = |domains: &mut BTreeMap<Domain<'a>, &'a Object<Pod>>,
                    term: &'a PodTerm,
                    other: &'a Object<Pod>| {
            let node = model
                .node_of(other)
                .filter(|_| other.meta.key != pod.meta.key);
            if let Some(value) = node.and_then(|index| {
                model.fleet.snapshot.nodes[index]
                    .labels
                    .get(&term.topology_key)
            }) {
                let first = domains.entry((&term.topology_key, value)).or_insert(other);
                if (other.meta.deleting, &other.meta.key) < (first.meta.deleting, &first.meta.key) {
                    *first = other;
                }
            }
        };
        for other in model.avoiding_pods() {
            for term in other.avoided_pods() {
                if term.selects(other, pod, false) {
                    note(&mut own.barred, term, other);
                } else {
                    own.is_in_doubt |= term.selects(other, pod, true);
                }
            }
        }
        if wanted.is_empty() && avoided.is_empty() {
            return own;
        }
        for other in model.workloads.pods.iter() {
            for term in avoided
                .iter()
                .filter(|term| term.selects(pod, other, false))
            {
                note(&mut own.barred, term, other);
            }
            if wanted.iter().all(|term| term.selects(pod, other, true)) {
                for term in wanted {
                    note(&mut own.invited, term, other);
                }
            }
        }
        own
    }

    pub fn misfit(&self, model: &Model<'a>, host: Host<'a>) -> Option<Misfit<'a>> {
        self.taken_port(model, host)
            .or_else(|| self.lacking_pod(host))
            .or_else(|| self.unwanted_pod(host))
    }

    /// A group's next node will have the DaemonSets' pods that one of its nodes has now.
    fn taken_port(&self, model: &Model<'a>, host: Host<'a>) -> Option<Misfit<'a>> {
        let ports = Some(self.pod.host_ports()).filter(|ports| !ports.is_empty())?;
        let (index, is_new) = match host {
            Host::Node { index, .. } => (index, false),
            Host::Group { group, .. } => (*group.nodes.first()?, true),
        };
        let others =
            model.load(index).with_ports.iter().filter(|other| {
                other.meta.key != self.pod.meta.key && (other.is_per_node || !is_new)
            });
        let clashes = others.filter_map(|&other| {
            let port = ports.iter().find(|port| {
                other
                    .host_ports()
                    .iter()
                    .any(|taken| taken.clashes_with(port))
            })?;
            Some((port, other))
        });
        let (port, other) =
            clashes.min_by_key(|(_, other)| (other.meta.deleting, &other.meta.key))?;
        Some(Misfit::PortTaken(port, other))
    }

    fn lacking_pod(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let wanted = self.pod.wanted_pods();
        // The first of several pods that want each other has to go somewhere.
        let is_first = self.invited.is_empty()
            && wanted
                .iter()
                .all(|term| term.selects(self.pod, self.pod, true));
        let is_unmet = |term: &&'a PodTerm| {
            let key = &term.topology_key;
            domains(host, key).is_some_and(|values| {
                !values
                    .into_iter()
                    .any(|value| is_first || self.invited.contains_key(&(key, value)))
            })
        };
        let term = wanted.iter().find(is_unmet)?;
        Some(Misfit::Affinity(
            &term.topology_key,
            self.invited.values().next().copied(),
        ))
    }

    fn unwanted_pod(&self, host: Host<'a>) -> Option<Misfit<'a>> {
        let mut keys: Vec<&'a Str> = self.barred.keys().map(|(key, _)| *key).collect();
        keys.dedup();
        keys.into_iter().find_map(|key| {
            let blockers = domains(host, key)?
                .into_iter()
                .map(|value| self.barred.get(&(key, value)).copied());
            let other = *blockers.collect::<Option<Vec<_>>>()?.first()?;
            Some(Misfit::AntiAffinity(key, other))
        })
    }
}

/// The values that a host has or may have for a topology key. `None` if they are not known.
fn domains<'a>(host: Host<'a>, key: &'a Str) -> Option<Vec<&'a str>> {
    let (group, zone) = match host {
        Host::Node { node, .. } => {
            return Some(node.labels.get(key).map(Str::as_str).into_iter().collect());
        }
        Host::Group { group, zone } => (group, zone),
    };
    let exists = Requirement {
        key: key.clone(),
        operator: Operator::Exists,
        values: Vec::new(),
    };
    match names::canonical_label(key) {
        names::ZONE => Some(vec![zone.as_ref()]),
        names::REGION => region_of(zone).map(|region| vec![region]),
        names::ZONE_ID => group.zone_ids.get(zone).map(|id| vec![id.as_str()]),
        // No pod is on a node that does not exist yet.
        names::HOSTNAME => Some(vec![""]),
        _ if host.meets(&exists) == Fit::No => Some(Vec::new()),
        key => Some(group.labels.values(key)?.map(Str::as_str).collect()),
    }
}
