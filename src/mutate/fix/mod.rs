//! The webhook's changes, made in the text of a manifest file.

mod object;
#[cfg(test)]
mod tests;

pub use object::{FixOptions, FixScope, fix};

use std::ops::Range;

use json_patch::PatchOperation;
use serde_json::Value;

use crate::api::names;
use crate::groups::Fleet;
use crate::manifest::render::Layout;
use crate::manifest::{self, Extent, Fault, comments, edit, yaml};
use crate::snapshot::Kind;
use crate::{mutate, text};

pub struct Fixer<'a> {
    pub fleet: &'a Fleet,
    pub options: FixOptions,
    /// For a class's name, the places of the Kustomize patches that need it to stay in-tree.
    pub patches: &'a dyn Fn(&str) -> Vec<String>,
}

/// What a document should mean, and what it takes.
struct Correction {
    wanted: Value,
    changes: usize,
    /// The fields that give way to another, which gets their comments.
    replaced: Vec<comments::Replacement>,
}

impl Fixer<'_> {
    /// The text with every class and pool corrected, and what the author should know.
    pub fn fix_text(&self, text: &str) -> Result<(String, Vec<Fault>), Fault> {
        // The editor finds lines by their line feeds.
        if text.contains('\r') && !text.contains('\n') {
            return self
                .fix_text(&text.replace('\r', "\n"))
                .map(|(fixed, warnings)| (fixed.replace('\n', "\r"), warnings));
        }
        let (mut fixed, mut warnings, mut done) = (String::new(), Vec::new(), 0);
        let layout = Layout::of(text);
        for (range, line) in json_documents(text).unwrap_or_else(|| yaml::split(text)) {
            let part = &text[range.clone()];
            let (mut wanted, mut changes, mut replaced) = (Vec::new(), 0, Vec::new());
            let roots = match yaml::parse(part, line) {
                Err(fault) if fault.is_excused() => continue,
                other => other?,
            };
            for root in roots {
                let correction = self.correct_document(&root, &mut warnings)?;
                wanted.push(correction.wanted);
                changes += correction.changes;
                replaced = correction.replaced;
            }
            if changes > 0 {
                let message = "cannot make the change without altering something else; edit this \
                               document by hand, or write out its anchors";
                let rewrite = |text: &str| edit::rewrite(text, &wanted, changes, &layout);
                let edited = comments::carried_over(part, &replaced, &layout, rewrite)
                    .or_else(|| rewrite(part))
                    .ok_or_else(|| Fault::new(line, message))?;
                fixed.extend([&text[done..range.start], &edited]);
                done = range.end;
            }
        }
        Ok((fixed + &text[done..], warnings))
    }

    fn correct_document(
        &self,
        root: &yaml::Element,
        warnings: &mut Vec<Fault>,
    ) -> Result<Correction, Fault> {
        let mut document = root.value();
        let mut patches = Vec::new();
        yaml::objects(
            &document,
            &mut Vec::new(),
            ("", ""),
            &mut |path, api_version, kind, object| {
                let Some(kind) = mutate::mutable_kind(api_version, kind) else {
                    return;
                };
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                let (patch, notes) = self.correct(kind, name, object);
                for note in notes {
                    warnings.push(Fault::new(
                        root.line_of(path),
                        format!("{} {name}: {note}", kind.name()),
                    ));
                }
                patches.push((path.to_vec(), patch));
            },
        );
        let (mut changes, mut replaced) = (0, Vec::new());
        for (path, patch) in patches {
            changes += patch.len();
            replaced.extend(zones_to_topology(&path, &patch));
            let pointer: String = path.iter().flat_map(|step| ["/", step]).collect();
            if let Some(object) = document.pointer_mut(&pointer) {
                json_patch::patch(object, &patch).map_err(|error| Fault::new(root.line, error))?;
            }
        }
        Ok(Correction {
            wanted: document,
            changes,
            replaced,
        })
    }

    fn correct(
        &self,
        kind: Kind,
        name: &str,
        object: &Value,
    ) -> (Vec<PatchOperation>, Vec<String>) {
        let outcome = match fix(
            kind,
            object.to_string().as_bytes(),
            self.options,
            self.fleet,
        ) {
            Ok(outcome) => outcome,
            Err(error) => return (Vec::new(), vec![format!("left alone: {error}")]),
        };
        let patch = outcome.patch.operations().to_vec();
        let places = if touches(&patch, "/provisioner") {
            (self.patches)(name)
        } else {
            Vec::new()
        };
        if places.is_empty() {
            return (patch, outcome.warnings);
        }
        let note = format!(
            "left alone, since a Kustomize patch in {} relies on its in-tree fields. Change the \
             class and each patch together: fsType becomes {}, and zones become \
             allowedTopologies",
            text::list(places),
            names::CSI_FSTYPE
        );
        (Vec::new(), vec![note])
    }
}

fn touches(patch: &[PatchOperation], path: &str) -> bool {
    patch.iter().any(|operation| operation.path() == path)
}

fn zones_to_topology(object: &[String], patch: &[PatchOperation]) -> Option<comments::Replacement> {
    let is_of_zones = |path: &&str| {
        ["/parameters", "/parameters/zone", "/parameters/zones"]
            .contains(&path.to_lowercase().as_str())
    };
    let old = patch
        .iter()
        .map(|operation| operation.path().as_str())
        .find(is_of_zones)?;
    let under = |path: &str| {
        let steps = path.split('/').skip(1).map(str::to_owned);
        object.iter().cloned().chain(steps).collect()
    };
    touches(patch, "/allowedTopologies").then(|| comments::Replacement {
        old: under(old),
        new: under("/allowedTopologies"),
    })
}

/// The documents of a text that is all JSON, which may follow each other with nothing between.
fn json_documents(text: &str) -> Option<Vec<(Range<usize>, usize)>> {
    let (mut documents, mut at, mut line) = (Vec::new(), 0, 1);
    while !text[at..].trim().is_empty() {
        let rest = &text[at..];
        let gap = rest.len() - rest.trim_start().len();
        let Extent::Length(length) = manifest::extent(
            rest.as_bytes()
                .get(gap..)
                .filter(|json| manifest::starts_like_json(json))?,
        ) else {
            return None;
        };
        documents.push((at..at + gap + length, line));
        line += rest[..gap + length].matches('\n').count();
        at += gap + length;
    }
    Some(documents)
}
