//! The zones that serve a class, and those that belong on its list.

use super::{Fleet, Horizon, Host, NodeGroup, Scaler, Source};
use crate::api::{Requirement, Selector, Zones, names};
use crate::snapshot::{BindingMode, Class, Placement};

/// The pods for which zones are sought.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerates {
    Everything,
    Nothing,
}

impl Fleet {
    /// Where some pod can use a volume of the class. The error says what is wrong with its `node-groups` annotation.
    pub fn zones_for(&self, class: &Class) -> Result<Zones, String> {
        Ok(match group_selector(class)? {
            Some(wanted) => self.zones_where(&wanted, Tolerates::Everything),
            None => self.zones.clone(),
        })
    }

    /// The zones for the class's list. An Immediate class spreads its volumes over the whole list before any pod is
    /// known, so a zone that has only tainted nodes would strand its share of them.
    pub fn zones_to_list(&self, class: &Class) -> Result<Zones, String> {
        if class.binding_mode != BindingMode::Immediate {
            return self.zones_for(class);
        }
        let Some(wanted) = group_selector(class)? else { return Ok(self.untainted_zones.clone()) };
        let untainted = self.zones_where(&wanted, Tolerates::Nothing);
        // An author who selects only tainted groups has said that the class's pods tolerate them.
        Ok(if untainted.is_empty() { self.zones_where(&wanted, Tolerates::Everything) } else { untainted })
    }

    pub(super) fn zones_where(&self, wanted: &[Requirement], pods: Tolerates) -> Zones {
        let suits = |host: Host| host.may_meet_all(wanted) && self.runs_driver(host);
        let mut zones = Zones::new();
        for group in self.groups.iter().filter(|group| group.can_launch() && group.source != Source::Nodes) {
            if pods == Tolerates::Everything || !self.is_tainted(group) {
                zones.extend(group.zones.iter().filter(|zone| suits(Host::Group { group, zone })).cloned());
            }
        }
        // A pod can land on a node that is there now, whatever has become of its group.
        for (position, node) in self.snapshot.nodes.iter().enumerate() {
            let host = self.node(position, Horizon::Lasting);
            if let Some(zone) = node.zone.as_ref().filter(|zone| !zones.contains(zone))
                && suits(host)
                && (pods == Tolerates::Everything || !repels_plain_pods(host))
            {
                zones.insert(zone.clone());
            }
        }
        zones
    }

    fn is_tainted(&self, group: &NodeGroup) -> bool {
        if group.scaler == Scaler::Karpenter {
            // Karpenter expects a pod to tolerate all of a pool's `taints`, whatever their keys.
            return group.taints.iter().any(|taint| taint.repels(&[]));
        }
        // The kubelet may set taints that no source shows, so the group's nodes have a say.
        let is_tainted_node = |&position: &usize| repels_plain_pods(self.node(position, Horizon::Lasting));
        group.taints.iter().any(|taint| taint.repels(&[]) && !taint.is_passing())
            || (!group.nodes.is_empty() && group.nodes.iter().all(is_tainted_node))
    }
}

fn repels_plain_pods(host: Host<'_>) -> bool {
    host.is_tolerated(&Placement::default()).is_err()
}

fn group_selector(class: &Class) -> Result<Option<Vec<Requirement>>, String> {
    let Some(text) = class.annotation(names::NODE_GROUPS) else { return Ok(None) };
    let selector: Selector =
        text.parse().map_err(|error| format!("annotation {}: {error}", names::NODE_GROUPS))?;
    Ok(Some(selector.match_expressions))
}
