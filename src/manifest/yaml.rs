//! YAML as kubectl reads it: its documents, and the objects in them.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::yaml_builder::Builder;
use super::{Dialect, Fault, Manifest, Sink, item_kind, variables};

pub use super::element::{Element, Entry, Shape};
pub use super::scalar::resolve;

/// Splits a text at `---` lines, as kubectl does, so that one broken document spoils no other.
/// Gives each part's bytes and first line.
pub fn split(text: &str) -> Vec<(Range<usize>, usize)> {
    let mut parts = Vec::new();
    let (mut start, mut first_line, mut at, mut has_content) = (0, 1, 0, false);
    let mut follows_separator = false;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let bare = line.trim_start_matches('\u{feff}');
        let is_separator = bare
            .strip_prefix("---")
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        // Files that were joined keep their byte order marks, which the parser takes only at a
        // text's start.
        let is_joined =
            std::mem::replace(&mut follows_separator, is_separator) && bare.len() < line.len();
        if has_content && (is_separator || is_joined) {
            parts.push((start..at, first_line));
            (start, first_line) = (at, index + 1);
        }
        // A directive belongs to the document after it.
        has_content = has_content || !(bare.trim().is_empty() || bare.starts_with(['%', '#']));
        at += line.len();
    }
    parts.push((start..text.len(), first_line));
    parts
}

/// The documents of one part, whole.
pub fn parse(text: &str, first_line: usize) -> Result<Vec<Element>, Fault> {
    let mut roots = Vec::new();
    let masked = variables::masked(text);
    let is_masked = matches!(masked, Cow::Owned(_));
    Builder::new(&masked, is_masked, first_line, &mut 0, None)
        .documents(&mut |root| roots.push(root))?;
    Ok(roots)
}

pub fn read(text: &str, first_line: usize, dialect: Dialect, sink: &mut Sink<'_>) {
    let mut expanded = 0;
    for (range, line) in split(text) {
        let (template, masked) = (
            helm_source(&text[range.clone()]),
            variables::masked(&text[range]),
        );
        let mut sink = |manifest: Result<Manifest<'_>, Fault>| {
            sink(manifest.map(|manifest| Manifest {
                template,
                ..manifest
            }))
        };
        let sink = std::cell::RefCell::new(&mut sink);
        // A List's items are passed on as they are parsed, so a dump is never a tree all at once.
        let mut pass_on = |item: Element| {
            let value = item.value();
            if !value["kind"].is_string() {
                // A scalar is no object, whatever kind its list turns out to have.
                return Some(item).filter(|_| value.is_object() || value.is_array());
            }
            let sink = &mut **sink.borrow_mut();
            emit(&value, &mut Vec::new(), &item, ("", ""), sink);
            None
        };
        let mut builder = Builder::new(
            &masked,
            matches!(masked, Cow::Owned(_)),
            first_line + line - 1,
            &mut expanded,
            Some(&mut pass_on),
        );
        builder.dialect = dialect;
        let outcome = builder.documents(&mut |root| {
            let sink = &mut **sink.borrow_mut();
            emit(&root.value(), &mut Vec::new(), &root, ("", ""), sink)
        });
        if let Err(fault) = outcome {
            sink.into_inner()(Err(fault));
        }
    }
}

fn helm_source(document: &str) -> Option<&str> {
    let mut head = document
        .lines()
        .take_while(|line| line.is_empty() || line.starts_with(['#', '-']));
    head.find_map(|line| line.strip_prefix("# Source: "))
        .map(str::trim)
}

/// Takes an object's path, API version, kind and value.
type Visit<'a> = dyn FnMut(&[String], &str, &str, &Value) + 'a;

/// Calls `visit` with each object of a document, and with the metadata of each list.
pub fn objects(
    value: &Value,
    path: &mut Vec<String>,
    inherited: (&str, &str),
    visit: &mut Visit<'_>,
) {
    let own = |name: &str| value[name].as_str();
    let (api_version, kind) = match own("kind") {
        Some(kind) => (own("apiVersion").unwrap_or_default(), kind),
        None => (own("apiVersion").unwrap_or(inherited.0), inherited.1),
    };
    let (items, step) = match (value, item_kind(kind), value["items"].as_array()) {
        (Value::Array(items), ..) => (items, None),
        (_, Some(_), Some(items)) => (items, Some("items".to_owned())),
        (Value::Object(_), ..) => return visit(path, api_version, kind, value),
        _ => return,
    };
    let depth = path.len();
    for (index, item) in items.iter().enumerate() {
        path.extend(step.clone().into_iter().chain([index.to_string()]));
        let kind = item_kind(kind).unwrap_or_default();
        objects(item, path, (api_version, kind), visit);
        path.truncate(depth);
    }
    if step.is_some() {
        visit(
            path,
            api_version,
            kind,
            &serde_json::json!({"metadata": value["metadata"]}),
        );
    }
}

fn emit(
    value: &Value,
    path: &mut Vec<String>,
    root: &Element,
    inherited: (&str, &str),
    sink: &mut Sink<'_>,
) {
    objects(
        value,
        path,
        inherited,
        &mut |path, api_version, kind, object| {
            let locate = |field: &[String]| root.line_of(&[path, field].concat());
            sink(Ok(Manifest {
                template: None,
                api_version,
                kind,
                json: object.to_string().as_bytes(),
                line: root.line_of(path),
                locate: &locate,
            }));
        },
    );
}
