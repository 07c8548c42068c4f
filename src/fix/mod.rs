//! The webhook's changes, made in the text of a manifest file.

#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::Value;

use crate::capacity::Fleet;
use crate::manifest::render::Layout;
use crate::manifest::{self, Extent, Fault, edit, yaml};
use crate::mutate::{self, FixOptions};
use crate::snapshot::Kind;

/// The text with every class and pool corrected, and what the author should know.
pub fn fix_text(
    text: &str,
    fleet: &Fleet,
    options: FixOptions,
) -> Result<(String, Vec<Fault>), Fault> {
    // The editor finds lines by their line feeds.
    if text.contains('\r') && !text.contains('\n') {
        return fix_text(&text.replace('\r', "\n"), fleet, options)
            .map(|(fixed, warnings)| (fixed.replace('\n', "\r"), warnings));
    }
    let (mut fixed, mut warnings, mut done) = (String::new(), Vec::new(), 0);
    let layout = Layout::of(text);
    for (range, line) in json_documents(text).unwrap_or_else(|| yaml::split(text)) {
        let part = &text[range.clone()];
        let (mut wanted, mut changes) = (Vec::new(), 0);
        for root in yaml::parse(part, line)? {
            let (document, count) = correct_document(&root, fleet, options, &mut warnings)?;
            wanted.push(document);
            changes += count;
        }
        if changes > 0 {
            let message = "cannot make the change without altering something else; edit this \
                           document by hand, or write out its anchors and `|+` scalars";
            let edited = edit::rewrite(part, &wanted, changes, &layout)
                .ok_or_else(|| Fault::new(line, message))?;
            fixed.extend([&text[done..range.start], &edited]);
            done = range.end;
        }
    }
    Ok((fixed + &text[done..], warnings))
}

/// What the document should mean, and the number of changes that takes.
fn correct_document(
    root: &yaml::Element,
    fleet: &Fleet,
    options: FixOptions,
    warnings: &mut Vec<Fault>,
) -> Result<(Value, usize), Fault> {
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
            let (patch, notes) = correct(kind, object, fleet, options);
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            for note in notes {
                warnings.push(Fault::new(
                    root.line_of(path),
                    format!("{} {name}: {note}", kind.name()),
                ));
            }
            let pointer: String = path.iter().flat_map(|step| ["/", step]).collect();
            patches.push((pointer, patch));
        },
    );
    let mut changes = 0;
    for (pointer, patch) in patches {
        changes += patch.len();
        if let Some(object) = document.pointer_mut(&pointer) {
            json_patch::patch(object, &patch).map_err(|error| Fault::new(root.line, error))?;
        }
    }
    Ok((document, changes))
}

fn correct(
    kind: Kind,
    object: &Value,
    fleet: &Fleet,
    options: FixOptions,
) -> (Vec<json_patch::PatchOperation>, Vec<String>) {
    match mutate::fix(kind, object.to_string().as_bytes(), options, fleet) {
        Ok(outcome) => (outcome.patch.operations().to_vec(), outcome.warnings),
        Err(error) => (Vec::new(), vec![format!("left alone: {error}")]),
    }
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
