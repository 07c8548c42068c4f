//! Edits YAML or JSON text until it means a given value, and touches nothing that already does.
//!
//! It makes one small edit in each item that differs, parses again, and looks for the next
//! differences. So it ends only on text that parses to exactly the wanted value, and an edit under
//! an anchor is undone at each alias that must not change.

use std::ops::Range;

use granit_parser::ScalarStyle;
use serde_json::{Map, Value};

use super::comments;
use super::render::{self, Layout};
use super::splice::{self, Edit, apply};
use super::yaml::{self, Element, Entry, Shape};

/// `changes` bounds the effort. `None` means that no way was found.
pub fn rewrite(text: &str, wanted: &[Value], changes: usize, layout: &Layout) -> Option<String> {
    let mut text = text.to_owned();
    for _ in 0..100 + 20 * changes {
        let roots = yaml::parse(&text, 1)
            .ok()
            .filter(|roots| roots.len() == wanted.len())?;
        let Some((root, wanted)) = roots
            .iter()
            .zip(wanted)
            .find(|(root, wanted)| root.value() != **wanted)
        else {
            return Some(text);
        };
        let is_json = super::starts_like_json(&text.as_bytes()[root.span.start..]);
        let edits = Editor {
            text: &text,
            layout,
            is_json,
        }
        .edits(root, wanted)?;
        text = apply(&text, edits)?;
    }
    None
}

struct Editor<'a> {
    text: &'a str,
    layout: &'a Layout,
    is_json: bool,
}

impl Editor<'_> {
    /// The objects of a list are edited side by side, or else its size would count twice.
    fn edits(&self, root: &Element, wanted: &Value) -> Option<Vec<Edit>> {
        let (list, wanted_items) = match &root.shape {
            Shape::Map { entries, .. } => (
                entries
                    .iter()
                    .rfind(|entry| entry.name == "items")
                    .map(|entry| &entry.value),
                &wanted["items"],
            ),
            _ => (Some(root), wanted),
        };
        if let (Some(Shape::List { items, .. }), Value::Array(wanted)) =
            (list.map(|list| &list.shape), wanted_items)
        {
            let differing = items
                .iter()
                .zip(wanted)
                .filter(|(item, wanted)| item.value() != **wanted);
            // An alias may come right by itself, once its anchor has.
            let (later, first): (Vec<_>, Vec<_>) =
                differing.partition(|(item, _)| item.has_alias());
            let now = if first.is_empty() { later } else { first };
            let edits: Vec<Edit> = now
                .into_iter()
                .map(|(item, wanted)| self.edit(item, wanted))
                .collect::<Option<_>>()?;
            if !edits.is_empty() {
                return Some(edits);
            }
        }
        Some(vec![self.edit(root, wanted)?])
    }

    /// An edit within a line, after which the comments that it would drop stand above that line.
    fn sparing_comments(&self, (range, replacement): Edit, elements: &[&Element]) -> Edit {
        let mut spans = Vec::new();
        for element in elements {
            comments::scalars(element, &mut spans);
        }
        let dropped = comments::within(self.text, range.clone(), &spans);
        if dropped.is_empty() {
            return (range, replacement);
        }
        let start = self.line_start(range.start);
        let lead = &self.text[start..range.start];
        let indent = &lead[..lead.len() - lead.trim_start().len()];
        let above: String = dropped
            .into_iter()
            .flat_map(|comment| [indent, &self.text[comment], self.layout.line_end])
            .collect();
        (start..range.end, format!("{above}{lead}{replacement}"))
    }

    /// One step from an element towards a value that it differs from.
    fn edit(&self, element: &Element, wanted: &Value) -> Option<Edit> {
        match (&element.shape, wanted) {
            (Shape::Map { entries, is_flow }, Value::Object(wanted))
                if !entries.is_empty() && !wanted.is_empty() =>
            {
                self.edit_map(element, entries, *is_flow, wanted)
            }
            (Shape::List { items, is_flow }, Value::Array(wanted))
                if !items.is_empty() && !wanted.is_empty() =>
            {
                if let Some((item, wanted)) = items
                    .iter()
                    .zip(wanted)
                    .find(|(item, wanted)| item.value() != **wanted)
                {
                    return self.edit(item, wanted);
                }
                let last = items.last()?;
                match (wanted.get(items.len()), is_flow) {
                    (Some(next), true) => {
                        Some(self.append_flow(last.span.start, self.end(last), "", next))
                    }
                    (Some(next), false) => {
                        let indent = self.indent_of_dash(last)?;
                        let is_flow_item = matches!(last.shape, Shape::Map { is_flow: true, .. });
                        let item = if is_flow_item {
                            format!("- {}", render::flow(next, false))
                        } else {
                            self.layout.item(next, &indent)
                        };
                        Some(self.append_line(self.end(last), &indent, &item))
                    }
                    (None, _) => {
                        let mut range = self.end(&items[items.len() - 2])..self.end(last);
                        if !is_flow {
                            range = self.line_end(range.start)..self.line_end(range.end);
                        }
                        Some(self.sparing_comments((range, String::new()), &[last]))
                    }
                }
            }
            (Shape::Scalar(_, style), Value::String(_)) if !self.is_json => Some((
                element.span.start..self.end(element),
                render::scalar(wanted, *style),
            )),
            _ => Some(self.sparing_comments(
                (
                    element.span.start..self.end(element),
                    render::flow(wanted, self.is_json),
                ),
                &[element],
            )),
        }
    }

    fn edit_map(
        &self,
        element: &Element,
        entries: &[Entry],
        is_flow: bool,
        wanted: &Map<String, Value>,
    ) -> Option<Edit> {
        let Value::Object(current) = element.value() else {
            return None;
        };
        let written = |name: &str| {
            entries
                .iter()
                .rposition(|entry| entry.name == name && !entry.is_merge())
        };
        let add = |name: &str, value: &Value| self.add_entry(entries, is_flow, name, value);
        let surplus = current.keys().find(|name| !wanted.contains_key(*name));

        if let Some((name, value)) = wanted
            .iter()
            .find(|(name, value)| current.get(*name) != Some(value))
        {
            let Some(entry) = written(name)
                .map(|index| &entries[index])
                .filter(|entry| entry.value.value() != *value)
            else {
                // The same value under another key is a rename, which keeps its place and its
                // comment.
                let renamed = entries.iter().find(|entry| {
                    !entry.is_merge()
                        && !wanted.contains_key(&entry.name)
                        && entry.value.value() == *value
                });
                return match renamed.filter(|_| value.is_string() && !current.contains_key(name)) {
                    Some(entry) => self.edit(&entry.key, &name.as_str().into()),
                    None => add(name, value),
                };
            };
            if is_flow || !entry.value.value().is_null() {
                return self.edit(&entry.value, value);
            }
            return Some(self.fill_entry(entry, value));
        }
        if let Some(index) = written(surplus?) {
            return Some(self.remove(entries, index, is_flow));
        }
        // The surplus key comes from a merge. Write out the keys that must stay, then drop the
        // merge.
        match wanted.iter().find(|(name, _)| written(name).is_none()) {
            Some((name, value)) => add(name, value),
            None => Some(self.remove(entries, entries.iter().position(Entry::is_merge)?, is_flow)),
        }
    }

    fn indent_of(&self, entry: &Entry) -> String {
        " ".repeat(self.column(entry.key.span.start))
    }

    fn add_entry(
        &self,
        entries: &[Entry],
        is_flow: bool,
        name: &str,
        value: &Value,
    ) -> Option<Edit> {
        let (first, last) = (entries.first()?, entries.last()?);
        let end = self.entry_end(last);
        if !is_flow {
            let indent = self.indent_of(first);
            let entry = self.layout.entry(name, value, &indent);
            if self.owns_its_line_ends(&last.value) {
                let at = last.key.span.start;
                return Some((at..at, format!("{entry}{}{indent}", self.layout.line_end)));
            }
            return Some(self.append_line(end, &indent, &entry));
        }
        let key = render::flow(&name.into(), self.is_json);
        let is_tight = self.text.get(last.key.span.end..last.value.span.start) == Some(":");
        let colon = if is_tight { ":" } else { ": " };
        Some(self.append_flow(last.key.span.start, end, &format!("{key}{colon}"), value))
    }

    /// Whether it ends in a block scalar whose value a line after it would change: one that keeps
    /// its blank lines with `|+`, or one at the very end of the text.
    fn owns_its_line_ends(&self, element: &Element) -> bool {
        match &element.shape {
            Shape::Map {
                entries,
                is_flow: false,
            } => entries
                .last()
                .is_some_and(|entry| self.owns_its_line_ends(&entry.value)),
            Shape::List {
                items,
                is_flow: false,
            } => items
                .last()
                .is_some_and(|item| self.owns_its_line_ends(item)),
            Shape::Scalar(value, ScalarStyle::Literal | ScalarStyle::Folded) => {
                value
                    .as_str()
                    .is_some_and(|text| text == "\n" || text.ends_with("\n\n"))
                    || self.line_end(self.end(element)) == self.text.len()
            }
            _ => false,
        }
    }

    /// A key without a value gets a block, and its comment stays on its line.
    fn fill_entry(&self, entry: &Entry, value: &Value) -> Edit {
        let rendered = self
            .layout
            .entry(&entry.name, value, &self.indent_of(entry));
        let (first, rest) =
            rendered.split_at(rendered.find(['\r', '\n']).unwrap_or(rendered.len()));
        let end = self.entry_end(entry);
        let comment = &self.text[end..self.line_end(end)];
        (
            entry.key.span.start..self.line_end(end),
            format!("{first}{comment}{rest}"),
        )
    }

    fn remove(&self, entries: &[Entry], index: usize, is_flow: bool) -> Edit {
        let entry = &entries[index];
        let (start, end) = (entry.key.span.start, self.entry_end(entry));
        let line_start = self.line_start(start);
        // YAML allows a trailing comma, so a flow entry with a line to itself can go as a block
        // entry does.
        let rest = self.text[end..self.line_end(end)].trim_start_matches([' ', ',']);
        let shares_line = is_flow && (self.is_json || !(rest.is_empty() || rest.starts_with('#')));
        if shares_line || !self.text[line_start..start].trim().is_empty() {
            let before = index
                .checked_sub(1)
                .map_or(start, |before| self.entry_end(&entries[before]));
            let range = entries
                .get(index + 1)
                .map_or(before..end, |next| start..next.key.span.start);
            return self.sparing_comments((range, String::new()), &[&entry.key, &entry.value]);
        }
        // The entry's lines go, and their comments stay.
        let mut scalars = vec![entry.key.span.clone()];
        comments::scalars(&entry.value, &mut scalars);
        let line_end = self.line_end(end);
        let indented =
            |comment: Range<usize>| [&self.text[line_start..start], &self.text[comment]].concat();
        let comments: Vec<String> = comments::within(self.text, start..line_end, &scalars)
            .into_iter()
            .map(indented)
            .collect();
        if !comments.is_empty() {
            return (line_start..line_end, comments.join(self.layout.line_end));
        }
        // A block scalar before it would take in the blank lines after it.
        let follows_block = index.checked_sub(1).is_some_and(|before| {
            matches!(
                entries[before].value.shape,
                Shape::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded)
            )
        });
        let after = &self.text[line_end..];
        let newline = if follows_block {
            after[..after.len() - after.trim_start().len()].rfind('\n')
        } else {
            after.find('\n')
        };
        match newline {
            Some(offset) => (line_start..line_end + offset + 1, String::new()),
            None => (
                self.line_end(line_start.saturating_sub(2)).min(line_start)..line_end,
                String::new(),
            ),
        }
    }

    /// Adds an element after the last one of a flow collection, on a line of its own if that one
    /// has one.
    fn append_flow(&self, last_start: usize, last_end: usize, key: &str, value: &Value) -> Edit {
        let indent = &self.text[self.line_start(last_start)..last_start];
        let text = match (indent.trim().is_empty(), self.is_json) {
            (true, true) => {
                format!(
                    ",{}{indent}{key}{}",
                    self.layout.line_end,
                    self.layout.pretty(value, indent)
                )
            }
            (true, false) => format!(
                ",{}{indent}{key}{}",
                self.layout.line_end,
                render::flow(value, false)
            ),
            (false, true) if key.ends_with(':') => format!(",{key}{value}"),
            (false, _) => format!(", {key}{}", render::flow(value, self.is_json)),
        };
        (last_end..last_end, text)
    }

    fn append_line(&self, after: usize, indent: &str, line: &str) -> Edit {
        let at = self.line_end(after);
        (at..at, format!("{}{indent}{line}", self.layout.line_end))
    }

    fn indent_of_dash(&self, item: &Element) -> Option<String> {
        let mut lines = self.text[..item.span.start].rsplit('\n');
        let line = lines.find(|line| line.trim_start().starts_with('-'))?;
        Some(" ".repeat(line.find('-')?))
    }

    /// A block scalar's span takes in the line ends after it.
    fn end(&self, element: &Element) -> usize {
        match &element.shape {
            Shape::Map {
                entries,
                is_flow: false,
            } => entries
                .last()
                .map_or(element.span.end, |entry| self.entry_end(entry)),
            Shape::List {
                items,
                is_flow: false,
            } => items.last().map_or(element.span.end, |item| self.end(item)),
            Shape::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded) => {
                self.text[..element.span.end].trim_end().len()
            }
            _ => element.span.end,
        }
    }

    /// An empty value has no place of its own, so its entry ends with the colon.
    fn entry_end(&self, entry: &Entry) -> usize {
        let colon = self.text[entry.key.span.end..]
            .find(':')
            .map_or(entry.key.span.end, |offset| entry.key.span.end + offset + 1);
        if entry.value.span.is_empty() {
            colon
        } else {
            self.end(&entry.value)
        }
    }

    fn line_start(&self, at: usize) -> usize {
        splice::line_start(self.text, at)
    }

    fn line_end(&self, at: usize) -> usize {
        splice::line_end(self.text, at)
    }

    fn column(&self, at: usize) -> usize {
        self.text[self.line_start(at)..at]
            .trim_start_matches('\u{feff}')
            .chars()
            .count()
    }
}
