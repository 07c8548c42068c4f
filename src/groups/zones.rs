//! The zones that serve a class, and those that belong on its list.

use super::installation::{Installation, Tolerates};
use super::{Fleet, NodeGroup, Source};
use crate::api::names;
use crate::aws::Zones;
use crate::k8s::{Requirement, Selector};
use crate::scheduling::{Candidate, Horizon};
use crate::snapshot::{BindingMode, Class, NodeIndex, Placement};

impl Fleet {
    /// Where some pod can use a volume of the class. The error says what is wrong with its
    /// `node-groups` annotation.
    pub fn zones_for(&self, class: &Class) -> Result<Zones, String> {
        let Some(driver) = class.driver() else {
            return Ok(Zones::new());
        };
        let installation = self.installation(driver);
        Ok(match group_selector(class)? {
            Some(wanted) => self.zones_where(installation, &wanted, Tolerates::Everything),
            None => installation.zones.clone(),
        })
    }

    /// The zones for the class's list. An Immediate class spreads its volumes over the whole list
    /// before any pod is known, so a zone where only tainted or cordoned nodes are to be had would
    /// strand its share of them.
    pub fn zones_to_list(&self, class: &Class) -> Result<Zones, String> {
        self.zones_for_plain_pods(class, Tolerates::Nothing)
    }

    /// The zones for the class's list, and those that are off it only for the time being.
    pub fn zones_to_wait_for(&self, class: &Class) -> Result<Zones, String> {
        self.zones_for_plain_pods(class, Tolerates::Waiting)
    }

    fn zones_for_plain_pods(&self, class: &Class, pods: Tolerates) -> Result<Zones, String> {
        let Some(driver) = class
            .driver()
            .filter(|_| class.binding_mode == BindingMode::Immediate)
        else {
            return self.zones_for(class);
        };
        let installation = self.installation(driver);
        Ok(match group_selector(class)? {
            None if pods == Tolerates::Nothing => installation.open_zones.clone(),
            None => self.zones_where(installation, &[], pods),
            // An author who selects only tainted groups has said that the class's pods tolerate
            // them.
            Some(wanted)
                if self
                    .zones_where(installation, &wanted, Tolerates::Waiting)
                    .is_empty() =>
            {
                self.zones_for(class)?
            }
            Some(wanted) => self.zones_where(installation, &wanted, pods),
        })
    }

    pub(super) fn zones_where(
        &self,
        installation: &Installation,
        wanted: &[Requirement],
        pods: Tolerates,
    ) -> Zones {
        let suits = |candidate: Candidate| {
            candidate.may_meet_all(wanted) && installation.runs_on(candidate, self)
        };
        let (minds_taints, minds_waiting) =
            (pods != Tolerates::Everything, pods == Tolerates::Nothing);
        let mut zones = Zones::new();
        for group in self
            .groups
            .iter()
            .filter(|group| group.can_launch() && group.source != Source::Nodes)
        {
            if (minds_taints && self.is_tainted(group))
                || (minds_waiting && group.stalled.is_some())
            {
                continue;
            }
            zones.extend(
                group
                    .zones
                    .iter()
                    .filter(|zone| suits(Candidate::Group { group, zone }))
                    .cloned(),
            );
        }
        // A pod can land on a node that is there now, whatever has become of its group.
        for (index, node) in self.snapshot.nodes.indexed() {
            let Some(zone) = node.zone.as_ref().filter(|zone| !zones.contains(zone)) else {
                continue;
            };
            let candidate = self.node(index, Horizon::Lasting);
            let is_closed =
                (minds_taints && repels_plain_pods(candidate)) || (minds_waiting && node.cordoned);
            if !is_closed && suits(candidate) {
                zones.insert(zone.clone());
            }
        }
        zones
    }

    /// Of a pool's `taints`, Karpenter excuses none. Any other group has only its lasting ones.
    fn is_tainted(&self, group: &NodeGroup) -> bool {
        let open = || {
            let nodes = group.nodes.iter();
            nodes.filter(|&&index| !self.snapshot.nodes[index].cordoned)
        };
        let is_tainted_node =
            |&index: &NodeIndex| repels_plain_pods(self.node(index, Horizon::Lasting));
        group.taints.iter().any(|taint| taint.repels(&[]))
            || (!group.is_pool() && open().count() > 0 && open().all(is_tainted_node))
    }
}

fn repels_plain_pods(candidate: Candidate<'_>) -> bool {
    candidate.is_tolerated(&Placement::default()).is_err()
}

fn group_selector(class: &Class) -> Result<Option<Vec<Requirement>>, String> {
    let Some(text) = class.annotation(names::NODE_GROUPS) else {
        return Ok(None);
    };
    let selector: Selector = text
        .parse()
        .map_err(|error| format!("annotation {}: {error}", names::NODE_GROUPS))?;
    Ok(Some(selector.match_expressions))
}
