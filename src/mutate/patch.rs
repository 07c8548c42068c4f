//! Explicit patch operations. Each touches one field, so fields that we do not know are never rewritten.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use crate::api::{Labels, Str};

#[derive(Default)]
pub struct Patch(pub Vec<PatchOperation>);

impl Patch {
    pub fn set(&mut self, path: &[&str], value: Value) {
        self.0.push(PatchOperation::Add(AddOperation {
            path: PointerBuf::from_tokens(path.iter().copied()),
            value,
        }));
    }

    pub fn remove(&mut self, path: &[&str]) {
        self.0.push(PatchOperation::Remove(RemoveOperation {
            path: PointerBuf::from_tokens(path.iter().copied()),
        }));
    }

    /// Brings each marker from what `present` has to the wanted value, or to absence.
    pub fn markers(&mut self, present: Option<&Labels>, wanted: &[(&str, Option<Str>)]) {
        let mut has_map = present.is_some();
        for (key, value) in wanted {
            match value {
                _ if present.and_then(|present| present.get(key)) == value.as_ref() => {}
                None => self.remove(&["metadata", "annotations", key]),
                Some(value) if has_map => self.set(&["metadata", "annotations", key], json!(value)),
                Some(value) => {
                    self.set(&["metadata", "annotations"], json!({*key: value}));
                    has_map = true;
                }
            }
        }
    }
}
