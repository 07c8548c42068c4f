//! Keeping comments when the text around them is edited.

use std::ops::Range;

use super::element::{Element, Entry, Shape};
use super::render::Layout;
use super::splice::{apply, line_end, line_start};
use super::yaml;

/// A field that goes and the one that takes its place, each by its path in a document.
pub struct Replacement {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// Where the scalars of an element are, in order. A `#` in one starts no comment.
pub(super) fn scalars(element: &Element, spans: &mut Vec<Range<usize>>) {
    match &element.shape {
        Shape::Map { entries, .. } => entries
            .iter()
            .flat_map(|entry| [&entry.key, &entry.value])
            .for_each(|element| scalars(element, spans)),
        Shape::List { items, .. } => items.iter().for_each(|item| scalars(item, spans)),
        Shape::Scalar(..) | Shape::Alias(_) => spans.push(element.span.clone()),
    }
}

/// The comments that start within a range.
pub(super) fn within(
    text: &str,
    range: Range<usize>,
    scalars: &[Range<usize>],
) -> Vec<Range<usize>> {
    let (mut comments, mut at) = (Vec::new(), range.start);
    while let Some(hash) = text
        .get(at..range.end)
        .and_then(|rest| rest.find('#'))
        .map(|offset| at + offset)
    {
        at = hash + 1;
        if !scalars.iter().any(|span| span.contains(&hash)) {
            at = line_end(text, hash);
            comments.push(hash..at);
        }
    }
    comments
}

/// An entry of a block map, if it starts its line.
fn entry_at<'a>(text: &str, root: &'a Element, path: &[String]) -> Option<&'a Entry> {
    let (mut element, mut found) = (root, None);
    for step in path {
        (element, found) = match &element.shape {
            Shape::List { items, .. } => (items.get(step.parse::<usize>().ok()?)?, None),
            Shape::Map {
                entries,
                is_flow: false,
            } => {
                let entry = entries.iter().rfind(|entry| entry.name == *step)?;
                (&entry.value, Some(entry))
            }
            _ => return None,
        };
    }
    found.filter(|entry| {
        text[line_start(text, entry.key.span.start)..entry.key.span.start]
            .trim()
            .is_empty()
    })
}

/// The comments of one field.
#[derive(Default)]
struct Remarks {
    /// Those on lines of their own, above it or within it.
    lines: Vec<String>,
    /// With the spaces before it.
    beside: String,
}

/// Also adds the ranges that take them out of the text.
fn remarks_of(text: &str, entry: &Entry, cuts: &mut Vec<Range<usize>>) -> Remarks {
    let mut start = line_start(text, entry.key.span.start);
    while start > 0
        && text[line_start(text, start - 1)..start]
            .trim_start()
            .starts_with('#')
    {
        start = line_start(text, start - 1);
    }
    let mut spans = vec![entry.key.span.clone()];
    scalars(&entry.value, &mut spans);
    let mut remarks = Remarks::default();
    for comment in within(text, start..line_end(text, entry.value.span.end), &spans) {
        let (own_line, content) = (
            line_start(text, comment.start),
            text[..comment.start].trim_end().len(),
        );
        if content <= own_line {
            remarks.lines.push(text[comment.clone()].to_owned());
            cuts.push(
                own_line
                    ..text[comment.end..]
                        .find('\n')
                        .map_or(text.len(), |offset| comment.end + offset + 1),
            );
        } else {
            remarks.beside += &text[content..comment.end];
            cuts.push(content..comment.end);
        }
    }
    remarks
}

/// Runs `rewrite`, and moves the comments of each old field to its new one. `None` if there are
/// none, or if that cannot be done.
pub fn carried_over(
    text: &str,
    replacements: &[Replacement],
    layout: &Layout,
    rewrite: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let only_root = |text: &str| {
        <[Element; 1]>::try_from(yaml::parse(text, 1).ok()?)
            .ok()
            .map(|[root]| root)
    };
    replacements.first()?;
    let (root, mut cuts) = (only_root(text)?, Vec::new());
    let mut take = |each: &Replacement| {
        entry_at(text, &root, &each.old).map(|entry| remarks_of(text, entry, &mut cuts))
    };
    let taken: Vec<Option<Remarks>> = replacements.iter().map(&mut take).collect();
    cuts.first()?;
    let bare = apply(
        text,
        cuts.into_iter().map(|cut| (cut, String::new())).collect(),
    )?;
    let edited = rewrite(&bare)
        .filter(|_| only_root(&bare).is_some_and(|own| own.value() == root.value()))?;

    let (root, mut additions) = (only_root(&edited)?, Vec::new());
    for (replacement, remarks) in replacements.iter().zip(taken) {
        let Some(Remarks { lines, beside }) = remarks else {
            continue;
        };
        let key = entry_at(&edited, &root, &replacement.new)?.key.span.start;
        let (start, end) = (line_start(&edited, key), line_end(&edited, key));
        let above: String = lines
            .iter()
            .flat_map(|line| [&edited[start..key], line, layout.line_end])
            .collect();
        additions.push((
            start..end,
            format!("{above}{}{beside}", &edited[start..end]),
        ));
    }
    apply(&edited, additions)
        .filter(|done| only_root(done).is_some_and(|own| own.value() == root.value()))
}
