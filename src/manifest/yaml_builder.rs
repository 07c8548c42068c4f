//! From the YAML parser's events to a tree of elements, within the limits on size and depth.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};
use serde_json::Value;

use super::element::{Element, Entry, Shape};
use super::scalar::resolve;
use super::{
    Dialect, Fault, MAX_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECT_BYTES, MAX_VALUES, UNRENDERED, too_deep,
    too_long, too_many,
};
use crate::snapshot::Snapshot;

/// An anchored value, with what an alias of it adds to a document.
struct Anchored {
    value: Rc<Value>,
    weight: usize,
    depth: usize,
}

/// Roughly the bytes that a value takes in memory, and how deep it is.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(weight, depth): (usize, usize), (more, below): (usize, usize)| {
        (weight + more, depth.max(below + 1))
    };
    match value {
        Value::Array(items) => items.iter().map(measure).fold((32, 1), add),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| {
                let (weight, depth) = measure(value);
                (key.len() + weight, depth)
            })
            .fold((32, 1), add),
        Value::String(text) => (32 + text.len(), 0),
        _ => (32, 0),
    }
}

type PassOn<'a> = &'a mut dyn FnMut(Element) -> Option<Element>;

pub struct Builder<'a> {
    text: &'a str,
    /// Its variables have other brackets than they were written with.
    is_masked: bool,
    pub dialect: Dialect,
    first_line: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    /// The bytes that aliases have added in this file.
    expanded: &'a mut usize,
    /// Takes each element of a top-level list or `items`, and gives back those to keep.
    pass_on: Option<PassOn<'a>>,
    /// Where the object being built starts.
    object_start: usize,
    /// How many elements it has so far.
    values: usize,
}

impl<'a> Builder<'a> {
    pub fn new(
        text: &'a str,
        is_masked: bool,
        first_line: usize,
        expanded: &'a mut usize,
        pass_on: Option<PassOn<'a>>,
    ) -> Self {
        let parser = Parser::new_from_str_with_options(
            text,
            granit_parser::options! { emit_comments: false },
        );
        Self {
            dialect: Dialect::Manifest,
            text,
            is_masked,
            first_line,
            parser,
            anchors: HashMap::new(),
            expanded,
            pass_on,
            object_start: 0,
            values: 0,
        }
    }

    pub fn documents(&mut self, each: &mut dyn FnMut(Element)) -> Result<(), Fault> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (event, span) if event.is_node() => each(self.element(event, span, 0, true)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Fault> {
        match self.parser.next_event() {
            Some(Ok(next)) => Ok(next),
            Some(Err(error))
                if matches!(
                    error.kind(),
                    granit_parser::ErrorKind::RecursionLimitExceeded
                ) =>
            {
                Err(too_deep(self.line(error.marker().line())))
            }
            Some(Err(error)) => Err(self.broken(error.marker().line(), &error.info())),
            None => Err(self.broken(1, "the text ends early")),
        }
    }

    fn line(&self, own: usize) -> usize {
        self.first_line + own.saturating_sub(1)
    }

    /// A template breaks YAML in many ways, and not always at its own line.
    fn broken(&self, line: usize, what: &str) -> Fault {
        let is_template = |text: &str| {
            let text = text.trim_start_matches([' ', '\t', '-']);
            text.starts_with("{{")
                || text
                    .split_once(": {{")
                    .is_some_and(|(key, _)| !key.contains(['#', '"', '\'']))
        };
        let own_line = || {
            Some(line.checked_sub(1)?).filter(|&index| {
                self.text
                    .lines()
                    .nth(index)
                    .is_some_and(|text| text.contains("{{"))
            })
        };
        let text = self.text.lines();
        match text.take(line + 1).position(is_template).or_else(own_line) {
            Some(index) if self.is_of_foreign_kind() => {
                Fault::new(self.line(index + 1), super::FOREIGN_TEMPLATE)
            }
            Some(index) => Fault::new(self.line(index + 1), UNRENDERED),
            None if self.has_bare_variable_at(line) => Fault::new(self.line(line), super::UNFILLED),
            None => Fault::new(self.line(line), format!("not valid YAML: {what}")),
        }
    }

    fn is_of_foreign_kind(&self) -> bool {
        let kinds = self
            .text
            .lines()
            .filter_map(|own| own.strip_prefix("kind:"));
        let mut kinds = kinds.map(str::trim).peekable();
        let is_foreign = |kind: &str| {
            kind.chars().all(char::is_alphanumeric)
                && !kind.ends_with("List")
                && Snapshot::kinds().all(|known| known.name() != kind)
        };
        kinds.peek().is_some() && kinds.all(is_foreign)
    }

    /// The parser may notice such a variable only on the next line.
    fn has_bare_variable_at(&self, line: usize) -> bool {
        let mut lines = self.text.lines().skip(line.saturating_sub(2)).take(2);
        lines.any(|line| {
            line.trim_start().starts_with('$')
                || (line.contains("${") && line.contains('[') && !line.contains(['"', '\'']))
        })
    }

    fn element(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
        is_items: bool,
    ) -> Result<Element, Fault> {
        let line = self.line(span.start.line());
        let mut range = span.start.byte_offset().unwrap_or_default()
            ..span.end.byte_offset().unwrap_or_default();
        self.count(line, depth, range.end)?;
        let anchor = event.anchor_id();
        let shape = match event {
            Event::Scalar(text, style, _, tag) => {
                let text = if self.is_masked {
                    super::variables::unmasked(&text).into()
                } else {
                    text
                };
                let is_letter =
                    self.dialect == Dialect::Dump && matches!(&*text, "y" | "Y" | "n" | "N");
                let is_typed = tag.map_or(style == ScalarStyle::Plain && !is_letter, |tag| {
                    matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"))
                });
                Shape::Scalar(
                    if is_typed {
                        resolve(&text)
                    } else {
                        text.into_owned().into()
                    },
                    style,
                )
            }
            Event::SequenceStart(style, ..) => {
                self.list(style == StructureStyle::Flow, &mut range, depth, is_items)?
            }
            Event::MappingStart(style, ..) => {
                self.map(style == StructureStyle::Flow, &mut range, depth)?
            }
            Event::Alias(id) => self.alias(id, line, depth)?,
            _ => return Err(self.broken(span.start.line(), "a value is missing")),
        };
        let element = Element {
            shape,
            span: range,
            line,
        };
        if let Some(id) = anchor {
            let value = element.value();
            let (weight, depth) = measure(&value);
            self.charge(weight, line)?;
            self.anchors.insert(
                id,
                Anchored {
                    value: value.into(),
                    weight,
                    depth,
                },
            );
        }
        Ok(element)
    }

    /// Counts an element that ends at this byte against the limits.
    fn count(&mut self, line: usize, depth: usize, end: usize) -> Result<(), Fault> {
        self.values += 1;
        if depth > MAX_DEPTH {
            Err(too_deep(line))
        } else if end.saturating_sub(self.object_start) > MAX_OBJECT_BYTES {
            Err(too_long(line))
        } else if self.values > MAX_VALUES {
            Err(too_many(line, self.may_name_a_judged_kind()))
        } else {
            Ok(())
        }
    }

    fn may_name_a_judged_kind(&self) -> bool {
        let mut lines = self.text.lines().filter(|line| line.contains("kind"));
        lines.any(|line| Snapshot::kinds().any(|known| line.contains(known.name())))
    }

    fn alias(&mut self, id: usize, line: usize, depth: usize) -> Result<Shape, Fault> {
        let anchored = self
            .anchors
            .get(&id)
            .ok_or_else(|| Fault::new(line, "not valid YAML: an anchor contains itself"))?;
        let (value, weight) = (anchored.value.clone(), anchored.weight);
        if depth + anchored.depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        self.charge(weight, line).map(|()| Shape::Alias(value))
    }

    fn charge(&mut self, weight: usize, line: usize) -> Result<(), Fault> {
        *self.expanded += weight;
        if *self.expanded > MAX_ALIAS_BYTES {
            let most = MAX_ALIAS_BYTES >> 20;
            let words = format!("aliases expand to more than the limit of {most} MiB");
            return Err(Fault::new(line, words));
        }
        Ok(())
    }

    fn list(
        &mut self,
        is_flow: bool,
        range: &mut Range<usize>,
        depth: usize,
        is_items: bool,
    ) -> Result<Shape, Fault> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::SequenceEnd {
                range.end = span
                    .end
                    .byte_offset()
                    .filter(|_| is_flow)
                    .unwrap_or(range.end);
                return Ok(Shape::List { items, is_flow });
            }
            if is_items {
                self.object_start = span.start.byte_offset().unwrap_or_default();
            }
            let values = self.values;
            let item = self.element(event, span, depth + 1, false)?;
            range.end = item.span.end;
            let kept = match &mut self.pass_on {
                Some(pass_on) if is_items => pass_on(item),
                _ => Some(item),
            };
            // Each object of a list has the limit to itself.
            if is_items && kept.as_ref().is_none_or(Element::has_metadata) {
                self.values = values;
            }
            items.extend(kept);
        }
    }

    fn map(
        &mut self,
        is_flow: bool,
        range: &mut Range<usize>,
        depth: usize,
    ) -> Result<Shape, Fault> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::MappingEnd {
                range.end = span
                    .end
                    .byte_offset()
                    .filter(|_| is_flow)
                    .unwrap_or(range.end);
                return Ok(Shape::Map { entries, is_flow });
            }
            let key = self.element(event, span, depth + 1, false)?;
            let name = match key.value() {
                Value::String(name) => name,
                Value::Array(_) | Value::Object(_) => {
                    return Err(self.broken(span.start.line(), "a key must be a string"));
                }
                other => other.to_string(),
            };
            let (event, span) = self.next()?;
            let value = self.element(event, span, depth + 1, depth == 0 && name == "items")?;
            range.end = value.span.end.max(key.span.end);
            entries.push(Entry { name, key, value });
        }
    }
}
