//! Explicit patch operations. Each touches one field, so fields that we do not know are never
//! rewritten.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde::Serialize;
use serde_json::{Value, json};

use crate::k8s::{Labels, Taint};
use crate::snapshot::LaunchSpec;
use crate::text::Str;

/// Builds a JSON Patch.
#[derive(Debug, Default)]
pub struct Patch(json_patch::Patch);

impl From<Patch> for json_patch::Patch {
    fn from(patch: Patch) -> Self {
        patch.0
    }
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn operations(&self) -> &[PatchOperation] {
        &self.0
    }

    pub(super) fn set(&mut self, path: &[&str], value: impl Serialize) {
        let path = PointerBuf::from_tokens(path.iter().copied());
        self.0.0.push(PatchOperation::Add(AddOperation {
            path,
            value: json!(value),
        }));
    }

    pub(super) fn remove(&mut self, path: &[&str]) {
        let path = PointerBuf::from_tokens(path.iter().copied());
        self.0
            .0
            .push(PatchOperation::Remove(RemoveOperation { path }));
    }

    /// Appends to the `startupTaints` of the object at `parent`, which has the fields of `launch`.
    pub(super) fn append_taints(
        &mut self,
        parent: &[&str],
        launch: &LaunchSpec,
        taints: &[&Taint],
    ) {
        let list = [parent, &["startupTaints"]].concat();
        if launch.startup_taints.is_some() {
            let end = [&list[..], &["-"]].concat();
            for taint in taints {
                self.set(&end, taint);
            }
        } else if !taints.is_empty() {
            self.set(&list, taints);
        }
    }

    /// Brings each marker from what `present` has to the wanted value, or to absence.
    pub(super) fn markers(&mut self, present: Option<&Labels>, wanted: &[(&str, Option<Str>)]) {
        let mut has_map = present.is_some();
        for (key, value) in wanted {
            match value {
                _ if present.and_then(|present| present.get(key)) == value.as_ref() => {}
                None => self.remove(&["metadata", "annotations", key]),
                Some(value) if has_map => self.set(&["metadata", "annotations", key], value),
                Some(value) => {
                    self.set(
                        &["metadata", "annotations"],
                        std::collections::BTreeMap::from([(key, value)]),
                    );
                    has_map = true;
                }
            }
        }
    }
}

/// The stored `managedFields`, if their stamps are the one trace of an update that upkeep turns
/// into nothing.
///
/// Before admission the API server takes such an update for a change, stamps its manager with the
/// time, and sorts `managedFields` by that. It would then store a new version: always if the order
/// has changed, and for a custom resource on Kubernetes 1.30 for the stamp alone.
pub fn stored_managers(object: &[u8], old: &[u8], patch: &Patch) -> Option<Value> {
    /// The object without what the API server keeps, and its managers without their stamps.
    fn split(mut object: Value) -> Option<(Value, Vec<Value>)> {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        let mut managers = std::mem::take(metadata.get_mut("managedFields")?.as_array_mut()?);
        metadata.retain(|key, _| {
            !["uid", "resourceVersion", "generation", "creationTimestamp"].contains(&key.as_str())
        });
        for manager in managers.iter_mut().filter_map(Value::as_object_mut) {
            manager.shift_remove("time");
        }
        Some((object, managers))
    }
    let (mut new, old): (Value, Value) = (
        serde_json::from_slice(object).ok()?,
        serde_json::from_slice(old).ok()?,
    );
    json_patch::patch(&mut new, patch.operations()).ok()?;
    let stored = Some(old["metadata"]["managedFields"].clone())
        .filter(|stored| *stored != new["metadata"]["managedFields"])?;
    let ((new, now), (old, before)) = (split(new)?, split(old)?);
    let has_same_owners =
        now.len() == before.len() && now.iter().all(|manager| before.contains(manager));
    (has_same_owners && new == old).then_some(stored)
}
