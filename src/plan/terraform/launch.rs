//! What a group's instance types and launch template give its nodes.

use serde_json::Value;

use super::groups::known_pairs;
use super::launch_templates::{self, Reference, Templates, UserData};
use super::{Resource, is_empty};
use crate::api::names;
use crate::aws::{InstanceType, architecture_of};
use crate::k8s::{Labels, Taint};
use crate::text::Str;

pub(super) struct Launch {
    pub old_stamp: (Labels, Vec<Taint>),
    pub new_stamp: (Labels, Vec<Taint>),
    pub first_type: Option<Str>,
    /// It gets a new list of several types, of which AWS chooses.
    pub has_new_types: bool,
    /// Set if they may get labels that are not shown, and true if taints too.
    pub unseen_labels: Option<bool>,
}

impl Launch {
    pub fn of(
        resource: &Resource,
        planned: &Value,
        templates: &Templates<'_>,
        unjudged: &mut Vec<String>,
    ) -> Self {
        let (before, address) = (&resource.change.before, &resource.address);
        let is_updated = !before.is_null() && !planned.is_null();
        let [old, new] = template_values(resource, planned, templates, unjudged);
        let (old_types, new_types) = (instance_types(before, old), instance_types(planned, new));
        let requirements = |own: &Value| {
            overrides(own)
                .iter()
                .map(|own| own["instance_requirements"].clone())
                .filter(|own| !is_empty(own))
                .collect::<Vec<_>>()
        };
        if is_updated && requirements(before) != requirements(planned) {
            unjudged.push(format!(
                "The instance requirements of {address} change, which is not judged."
            ));
        }
        let old_type = old_types.first().filter(|_| old_types.len() == 1);
        let new_type = if old_types == new_types {
            old_type
        } else {
            judged_type(&old_types, &new_types)
        };
        if is_updated && has_smaller_type(&old_types, &new_types, new_type) {
            unjudged.push(format!(
                "{address} may launch a smaller instance type than before, and which one AWS \
                 chooses is not known."
            ));
        }
        let (old_data, new_data) = (UserData::of(old), UserData::of(new));
        let is_hidden = new.is_null()
            || templates
                .of(resource, planned)
                .is_some_and(|own| own.change.after_unknown["user_data"] == true)
            || !new_data.is_understood();
        let is_managed = resource.kind == "aws_eks_node_group";
        let has_template =
            Reference::of(planned).is_some() || !is_empty(&planned["launch_configuration"]);
        let is_described = is_managed
            || planned["tag"]
                .to_string()
                .contains(names::TEMPLATE_LABEL_TAG);
        Self {
            unseen_labels: (is_hidden && (has_template || !is_managed))
                .then_some(has_template && !is_described),
            has_new_types: is_updated && new_types.len() > 1 && new_types != old_types,
            old_stamp: stamp(old_data, old_type, &old_types),
            new_stamp: stamp(new_data, new_type, &new_types),
            first_type: instance_types(planned, &Value::Null).into_iter().next(),
        }
    }
}

/// Those of its launch template before the change and after it. Each is null if it is not shown.
fn template_values<'t>(
    resource: &Resource,
    planned: &Value,
    templates: &Templates<'t>,
    unjudged: &mut Vec<String>,
) -> [&'t Value; 2] {
    let (before, address) = (&resource.change.before, &resource.address);
    let (old_reference, new_reference) = (Reference::of(before), Reference::of(planned));
    let (old_template, new_template) = (
        templates.of(resource, before),
        templates.of(resource, planned),
    );
    let is_shown = |reference: &Option<Reference<'_>>, values: &Value| {
        reference.as_ref().is_none_or(|own| own.is_shown_by(values))
    };
    let old = old_template
        .map(|own| &own.change.before)
        .filter(|own| is_shown(&old_reference, own));
    let is_pinned = old_reference == new_reference
        && new_reference
            .as_ref()
            .is_some_and(|own| !own.is_shown_by(&Value::Null));
    let new = if is_pinned {
        old
    } else {
        new_template
            .map(|own| &own.change.after)
            .filter(|own| is_shown(&new_reference, own))
    };
    let is_updated = !before.is_null() && !planned.is_null();
    let is_same_template =
        old_template.map(|own| &own.address) == new_template.map(|own| &own.address);
    if is_updated
        && old_reference != new_reference
        && !(is_same_template && old.is_some() && new.is_some())
    {
        unjudged.push(format!(
            "{address} moves to a launch template or a version of one that the plan does not show."
        ));
    } else if is_updated && !is_pinned {
        unjudged.extend(new_template.and_then(launch_templates::unjudged));
    }
    if is_updated && (old.is_none() || new.is_none()) {
        [&Value::Null; 2]
    } else {
        [old, new].map(|own| own.unwrap_or(&Value::Null))
    }
}

fn overrides(group: &Value) -> &[Value] {
    group["mixed_instances_policy"][0]["launch_template"][0]["override"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

pub(super) fn instance_types(group: &Value, template: &Value) -> Vec<Str> {
    let own = group["instance_types"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(overrides(group).iter().map(|own| &own["instance_type"]));
    let named = |name: &Value| name.as_str().filter(|name| !name.is_empty()).map(Str::from);
    let own: Vec<Str> = own.filter_map(named).collect();
    if own.is_empty() {
        named(&template["instance_type"]).into_iter().collect()
    } else {
        own
    }
}

fn size_of(name: &Str) -> [u64; 2] {
    [names::CPU, names::MEMORY].map(|resource| InstanceType::named(name).capacity(resource).1)
}

/// Of several, the nodes are judged as the largest, so that what does not fit surely does not.
fn judged_type<'t>(old: &[Str], new: &'t [Str]) -> Option<&'t Str> {
    new.iter()
        .rev()
        .max_by_key(|name| (size_of(name), old.contains(name)))
}

fn has_smaller_type(old: &[Str], new: &[Str], judged: Option<&Str>) -> bool {
    let holds = |one: &Str, other: &Str| {
        size_of(one)
            .iter()
            .zip(size_of(other))
            .all(|(own, other)| *own >= other)
    };
    let is_smaller = |name: &Str| {
        judged.is_some_and(|judged| !holds(name, judged)) && !old.iter().any(|own| holds(name, own))
    };
    new.iter().any(is_smaller)
}

fn stamp(data: UserData, instance_type: Option<&Str>, all: &[Str]) -> (Labels, Vec<Taint>) {
    let architecture = all
        .first()
        .and_then(|name| architecture_of(name))
        .map(Str::from);
    let of_type = known_pairs([
        (names::INSTANCE_TYPE, instance_type.cloned()),
        (names::ARCH, architecture),
    ]);
    (
        of_type.chain(data.labels.iter().cloned()).collect(),
        data.taints,
    )
}
