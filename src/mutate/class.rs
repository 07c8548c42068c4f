//! The changes to a StorageClass: provisioner, binding mode and zone list.

use super::gate::Gate;
use super::parameters::{Translated, stored_key, translate};
use super::patch::Patch;
use super::{Outcome, Writer};
use crate::api::{Str, names, text};
use crate::capacity::Fleet;
use crate::snapshot::{BindingMode, Class, ManagedTopology, Object};

/// The class as it is to be stored, built up step by step.
struct Draft<'a> {
    class: Class,
    old: Option<&'a Class>,
    fleet: &'a Fleet,
    writer: Writer,
    gate: Gate,
    markers: Vec<(&'static str, Option<Str>)>,
    warnings: Vec<String>,
}

pub fn gate(class: &Class, old: Option<&Class>, writer: Writer, fleet: &Fleet) -> Gate {
    let managers = class.managers.iter().chain(old.into_iter().flat_map(|old| &old.managers));
    Gate::new(fleet, writer, &fleet.policy.storage_classes.selector, &class.labels, managers)
}

pub fn mutate(object: &Object<Class>, old: Option<&Object<Class>>, writer: Writer, fleet: &Fleet) -> Outcome {
    let mut patch = Patch::default();
    if object.name() == names::PROBE_CLASS {
        patch.markers(object.annotations.as_ref(), &[(names::PROBE_STAMP, Some("true".into()))]);
        return Outcome { patch, warnings: Vec::new() };
    }
    if !object.is_ebs() {
        return Outcome::default();
    }
    let old = old.map(|old| &old.facts);
    let gate = gate(object, old, writer, fleet);
    let mut draft =
        Draft { class: object.facts.clone(), old, fleet, writer, gate, markers: vec![], warnings: vec![] };
    match old {
        Some(old) => draft.keep_up(old),
        None => draft.create(),
    }

    diff(object, &draft.class, &mut patch);
    if !matches!(writer, Writer::Fix { .. }) {
        patch.markers(object.annotations.as_ref(), &draft.markers);
    }
    Outcome { patch, warnings: draft.warnings }
}

impl Draft<'_> {
    fn create(&mut self) {
        let policy = &self.fleet.policy.storage_classes;
        if self.class.is_in_tree() && (policy.rewrite_provisioner || self.writer == Writer::Migrate) {
            self.rewrite();
        }
        if self.writer == Writer::Migrate {
            return;
        }
        if policy.wait_for_first_consumer
            && self.class.binding_mode == BindingMode::Immediate
            && self.gate.allows("set volumeBindingMode to WaitForFirstConsumer", &mut self.warnings)
        {
            self.class.binding_mode = BindingMode::WaitForFirstConsumer;
            self.markers.push((names::BINDING_MODE, Some("Immediate".into())));
        }
        let wants_list = match self.writer {
            Writer::Fix { pin_zones } => pin_zones,
            _ => policy.allowed_topologies,
        };
        // A marker on CREATE is ours from a first invocation, or came with a copy of another class.
        let mut marker = self.class.managed().filter(|marker| marker.render() == self.class.topology);
        if wants_list && lacks_topology(&self.class) && !self.fleet.is_on_outposts {
            marker = self.new_list();
        }
        self.markers
            .push((names::MANAGED_TOPOLOGY, marker.filter(|m| !m.zones.is_empty()).map(|m| m.to_marker())));
    }

    fn rewrite(&mut self) {
        match translate(&self.class, self.fleet.topology_key(), None) {
            Err(conflict) => self.gate.decline(
                format!("did not set provisioner to {}: {conflict}", names::DRIVER),
                &mut self.warnings,
            ),
            Ok(translated) => {
                let change = format!("set provisioner to {} in place of {}", names::DRIVER, names::IN_TREE);
                if self.gate.allows(&change, &mut self.warnings) {
                    self.adopt(translated);
                    self.markers.push((names::MIGRATED_FROM, Some(names::IN_TREE.into())));
                }
                if let Some(value) = self
                    .class
                    .parameter("encrypted")
                    .filter(|value| !["true", "false"].contains(&value.as_str()))
                {
                    let warning = format!(
                        "kept encrypted: {value:?}, which the driver reads as false; only \"true\" encrypts"
                    );
                    self.gate.decline(warning, &mut self.warnings);
                }
            }
        }
    }

    fn adopt(&mut self, translated: Translated) {
        self.class.provisioner = names::DRIVER.into();
        // To the API server `{}` is a change from no parameters, and parameters are immutable.
        self.class.parameters = Some(translated.parameters).filter(|parameters| !parameters.is_empty());
        self.class.topology = translated.topology;
    }

    fn new_list(&mut self) -> Option<ManagedTopology> {
        let marker = match first_list(&self.class, self.fleet) {
            Ok(marker) => marker,
            Err(reason) => {
                self.gate.decline(format!("did not set allowedTopologies: {reason}"), &mut self.warnings);
                return None;
            }
        };
        let change = format!("set allowedTopologies to {}", text::list(&marker.zones));
        self.gate.allows(&change, &mut self.warnings).then(|| {
            self.class.topology = marker.render();
            marker
        })
    }

    /// Markers are read from the old object and put back, since `kubectl replace` drops them.
    fn keep_up(&mut self, old: &Class) {
        let had_zone_parameters = self.class.parameter_zones().is_some();
        // A stored in-tree class is never rewritten: the provisioner is immutable, so every write would fail.
        if let Some(marker) = old.annotation(names::MIGRATED_FROM).filter(|_| old.is_csi()) {
            self.markers.push((names::MIGRATED_FROM, Some(marker.clone())));
            if self.class.is_in_tree() {
                match translate(&self.class, stored_key(&old.topology), Some(&old.topology)) {
                    Ok(translated) => self.adopt(translated),
                    Err(conflict) => self
                        .warnings
                        .push(format!("cannot repeat the rewrite to {}: {conflict}", names::DRIVER)),
                }
            }
            if old.parameters.is_none() {
                self.class.parameters.take_if(|parameters| parameters.is_empty());
            }
        }
        if let Some(marker) =
            old.annotation(names::BINDING_MODE).filter(|_| old.binding_mode != BindingMode::Immediate)
        {
            self.markers.push((names::BINDING_MODE, Some(marker.clone())));
            self.class.binding_mode = old.binding_mode;
        }
        let marker = self.kept_list().filter(|_| !had_zone_parameters);
        if let Some(marker) = &marker {
            self.class.topology = marker.render();
        }
        self.markers
            .push((names::MANAGED_TOPOLOGY, marker.filter(|m| !m.zones.is_empty()).map(|m| m.to_marker())));
    }

    /// The marker to render, unless an author has the list or takes it over with this write.
    fn kept_list(&self) -> Option<ManagedTopology> {
        let old = self.old?;
        let stored = old.managed();
        let marker = if self.writer == Writer::Operator {
            self.class.marker().or(stored.clone())
        } else {
            stored.clone()
        }?;
        let list = &self.class.topology;
        let is_ours =
            list.is_empty() || *list == marker.render() || (stored.is_some() && *list == old.topology);
        (is_ours && !self.class.topology_has_owner).then_some(marker)
    }
}

/// Whether the class is EBS and its author chose no topology.
pub fn lacks_topology(class: &Class) -> bool {
    class.is_ebs()
        && class.topology.is_empty()
        && !class.topology_has_owner
        && class.parameter_zones().is_none()
}

/// The list for a class that has none, or why there can be none yet.
pub fn first_list(class: &Class, fleet: &Fleet) -> Result<ManagedTopology, String> {
    let zones = fleet.zones_for(class)?;
    if !fleet.is_complete() {
        Err("not every node group is known; see the NodeGroupsComplete condition".to_owned())
    } else if !zones.is_empty() {
        Ok(ManagedTopology::new(fleet.topology_key(), zones))
    } else if class.annotation(names::NODE_GROUPS).is_some() {
        Err(format!("no node group matches its annotation {}", names::NODE_GROUPS))
    } else {
        Err("no node group that can run the driver is known yet".to_owned())
    }
}

fn diff(from: &Class, to: &Class, patch: &mut Patch) {
    if from.provisioner != to.provisioner {
        patch.set(&["provisioner"], &to.provisioner);
    }
    match (&from.parameters, &to.parameters) {
        (Some(_), None) => patch.remove(&["parameters"]),
        (Some(from), Some(to)) => {
            for key in from.keys().filter(|key| !to.contains_key(*key)) {
                patch.remove(&["parameters", key]);
            }
            for (key, value) in to.iter().filter(|(key, value)| from.get(*key) != Some(value)) {
                patch.set(&["parameters", key], value);
            }
        }
        // Translation never makes parameters out of none.
        (None, _) => {}
    }
    if from.binding_mode != to.binding_mode {
        patch.set(&["volumeBindingMode"], to.binding_mode);
    }
    match &to.topology {
        same if *same == from.topology => {}
        none if none.is_empty() => patch.remove(&["allowedTopologies"]),
        list => patch.set(&["allowedTopologies"], list),
    }
}
