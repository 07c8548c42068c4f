//! YAML as kubectl reads it, into a tree that knows where each node stands in the text.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};
use serde_json::{Map, Value};

pub use super::scalar::resolve;
use super::{Fault, MAX_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECT_BYTES, Manifest, Sink, item_kind};

pub const UNRENDERED: &str = "this is an unrendered template; render it first, as with `helm template`";

#[derive(Debug)]
pub struct Node {
    pub shape: Shape,
    /// Bytes of the text that was parsed, without any anchor or tag before the node.
    pub span: Range<usize>,
    pub line: usize,
}

#[derive(Debug)]
pub enum Shape {
    Scalar(Value, ScalarStyle),
    Alias(Rc<Value>),
    List { items: Vec<Node>, is_flow: bool },
    Map { entries: Vec<Entry>, is_flow: bool },
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub key: Node,
    pub value: Node,
}

impl Entry {
    pub fn is_merge(&self) -> bool {
        self.name == "<<" && matches!(self.key.shape, Shape::Scalar(_, ScalarStyle::Plain))
    }
}

impl Node {
    /// Of two equal keys the later wins, and a merge counts where it stands.
    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value, _) => value.clone(),
            Shape::Alias(value) => Value::clone(value),
            Shape::List { items, .. } => items.iter().map(Self::value).collect(),
            Shape::Map { entries, .. } => {
                let mut map = Map::new();
                for entry in entries {
                    match entry.value.value() {
                        Value::Object(merged) if entry.is_merge() => map.extend(merged),
                        Value::Array(all) if entry.is_merge() => {
                            map.extend(
                                all.iter()
                                    .rev()
                                    .filter_map(Value::as_object)
                                    .flatten()
                                    .map(|(k, v)| (k.clone(), v.clone())),
                            );
                        }
                        value => _ = map.insert(entry.name.clone(), value),
                    }
                }
                Value::Object(map)
            }
        }
    }

    /// The line of a field, or of the nearest node above it that exists.
    pub fn line_of(&self, path: &[String]) -> usize {
        let Some((step, rest)) = path.split_first() else { return self.line };
        let line = match &self.shape {
            Shape::List { items, .. } => {
                step.parse().ok().and_then(|index: usize| Some(items.get(index)?.line_of(rest)))
            }
            Shape::Map { entries, .. } => entries
                .iter()
                .rfind(|entry| entry.name == *step)
                .map(|entry| if rest.is_empty() { entry.key.line } else { entry.value.line_of(rest) }),
            Shape::Scalar(..) | Shape::Alias(_) => None,
        };
        line.unwrap_or(self.line)
    }
}

pub fn too_deep(line: usize) -> Fault {
    Fault::new(line, format!("nesting is deeper than the limit of {MAX_DEPTH} levels"))
}

pub fn too_long(line: usize) -> Fault {
    Fault::new(line, format!("an object is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20))
}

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
        // Files that were joined keep their byte order marks, which the parser takes only at a text's start.
        let is_joined = std::mem::replace(&mut follows_separator, is_separator) && bare.len() < line.len();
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
pub fn parse(text: &str, first_line: usize) -> Result<Vec<Node>, Fault> {
    let mut roots = Vec::new();
    Builder::new(text, first_line, &mut 0, None).documents(&mut |root| roots.push(root))?;
    Ok(roots)
}

pub fn read(text: &str, sink: &mut Sink<'_>) {
    read_at(text, 1, sink);
}

pub fn read_at(text: &str, first_line: usize, sink: &mut Sink<'_>) {
    let mut expanded = 0;
    for (range, line) in split(text) {
        let sink = std::cell::RefCell::new(&mut *sink);
        // A List's items are passed on as they are parsed, so a dump is never a tree all at once.
        let mut pass_on = |item: Node| {
            let value = item.value();
            if !value["kind"].is_string() {
                return Some(item);
            }
            emit(&value, &mut Vec::new(), &item, ("", ""), &mut **sink.borrow_mut());
            None
        };
        let mut builder =
            Builder::new(&text[range], first_line + line - 1, &mut expanded, Some(&mut pass_on));
        let outcome = builder.documents(&mut |root| {
            emit(&root.value(), &mut Vec::new(), &root, ("", ""), &mut **sink.borrow_mut())
        });
        if let Err(fault) = outcome {
            sink.into_inner()(Err(fault));
        }
    }
}

/// Takes an object's path, API version, kind and value.
type Visit<'a> = dyn FnMut(&[String], &str, &str, &Value) + 'a;

/// Calls `visit` with each object of a document, and with the metadata of each list.
pub fn objects(value: &Value, path: &mut Vec<String>, inherited: (&str, &str), visit: &mut Visit<'_>) {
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
        objects(item, path, (api_version, item_kind(kind).unwrap_or_default()), visit);
        path.truncate(depth);
    }
    if step.is_some() {
        visit(path, api_version, kind, &serde_json::json!({"metadata": value["metadata"]}));
    }
}

fn emit(value: &Value, path: &mut Vec<String>, root: &Node, inherited: (&str, &str), sink: &mut Sink<'_>) {
    objects(value, path, inherited, &mut |path, api_version, kind, object| {
        let locate = |field: &[String]| root.line_of(&[path, field].concat());
        sink(Ok(Manifest {
            api_version,
            kind,
            json: object.to_string().as_bytes(),
            line: root.line_of(path),
            locate: &locate,
        }));
    });
}

/// An anchored value, with what an alias of it adds to a document.
struct Anchored {
    value: Rc<Value>,
    weight: usize,
    depth: usize,
}

fn measure(value: &Value) -> (usize, usize) {
    let add = |(weight, depth): (usize, usize), (more, below): (usize, usize)| {
        (weight + more, depth.max(below + 1))
    };
    match value {
        Value::Array(items) => items.iter().map(measure).fold((32, 1), add),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key.len(), measure(value)))
            .map(|(key, (w, d))| (key + w, d))
            .fold((32, 1), add),
        Value::String(text) => (32 + text.len(), 0),
        _ => (32, 0),
    }
}

type PassOn<'a> = &'a mut dyn FnMut(Node) -> Option<Node>;

struct Builder<'a> {
    text: &'a str,
    first_line: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    /// The bytes that aliases have added in this file.
    expanded: &'a mut usize,
    /// Takes each element of a top-level `items`, and gives back those to keep.
    pass_on: Option<PassOn<'a>>,
    /// Where the object being built starts.
    object_start: usize,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, first_line: usize, expanded: &'a mut usize, pass_on: Option<PassOn<'a>>) -> Self {
        let parser =
            Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
        Self { text, first_line, parser, anchors: HashMap::new(), expanded, pass_on, object_start: 0 }
    }

    fn documents(&mut self, each: &mut dyn FnMut(Node)) -> Result<(), Fault> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (event, span) if event.is_node() => each(self.node(event, span, 0, false)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Fault> {
        match self.parser.next_event() {
            Some(Ok(next)) => Ok(next),
            Some(Err(error)) if error.info().contains("recursion limit") => {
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
                || text.split_once(": {{").is_some_and(|(key, _)| !key.contains(['#', '"', '\'']))
        };
        let own_line = || {
            Some(line.checked_sub(1)?)
                .filter(|&index| self.text.lines().nth(index).is_some_and(|text| text.contains("{{")))
        };
        match self.text.lines().take(line + 1).position(is_template).or_else(own_line) {
            Some(index) => Fault::new(self.line(index + 1), UNRENDERED),
            None => Fault::new(self.line(line), format!("not valid YAML: {what}")),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize, is_items: bool) -> Result<Node, Fault> {
        let line = self.line(span.start.line());
        let mut range =
            span.start.byte_offset().unwrap_or_default()..span.end.byte_offset().unwrap_or_default();
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        if range.end.saturating_sub(self.object_start) > MAX_OBJECT_BYTES {
            return Err(too_long(line));
        }
        let anchor = event.anchor_id();
        let shape = match event {
            Event::Scalar(text, style, _, tag) => {
                let is_typed = tag.map_or(style == ScalarStyle::Plain, |tag| {
                    matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"))
                });
                Shape::Scalar(if is_typed { resolve(&text) } else { text.into_owned().into() }, style)
            }
            Event::SequenceStart(style, ..) => {
                self.list(style == StructureStyle::Flow, &mut range, depth, is_items)?
            }
            Event::MappingStart(style, ..) => self.map(style == StructureStyle::Flow, &mut range, depth)?,
            Event::Alias(id) => self.alias(id, line, depth)?,
            _ => return Err(self.broken(span.start.line(), "a value is missing")),
        };
        let node = Node { shape, span: range, line };
        if let Some(id) = anchor {
            let value = node.value();
            let (weight, depth) = measure(&value);
            self.charge(weight, line)?;
            self.anchors.insert(id, Anchored { value: value.into(), weight, depth });
        }
        Ok(node)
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
            return Err(Fault::new(
                line,
                format!("aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES >> 20),
            ));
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
                range.end = span.end.byte_offset().filter(|_| is_flow).unwrap_or(range.end);
                return Ok(Shape::List { items, is_flow });
            }
            if is_items {
                self.object_start = span.start.byte_offset().unwrap_or_default();
            }
            let item = self.node(event, span, depth + 1, false)?;
            range.end = item.span.end;
            items.extend(match &mut self.pass_on {
                Some(pass_on) if is_items => pass_on(item),
                _ => Some(item),
            });
        }
    }

    fn map(&mut self, is_flow: bool, range: &mut Range<usize>, depth: usize) -> Result<Shape, Fault> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::MappingEnd {
                range.end = span.end.byte_offset().filter(|_| is_flow).unwrap_or(range.end);
                return Ok(Shape::Map { entries, is_flow });
            }
            let key = self.node(event, span, depth + 1, false)?;
            let name = match key.value() {
                Value::String(name) => name,
                Value::Array(_) | Value::Object(_) => {
                    return Err(self.broken(span.start.line(), "a key must be a string"));
                }
                other => other.to_string(),
            };
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth + 1, depth == 0 && name == "items")?;
            range.end = value.span.end.max(key.span.end);
            entries.push(Entry { name, key, value });
        }
    }
}
