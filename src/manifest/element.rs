//! A YAML tree that knows where each of its elements stands in the text.

use std::ops::Range;
use std::rc::Rc;

use granit_parser::ScalarStyle;
use serde_json::{Map, Value};

#[derive(Debug)]
pub struct Element {
    pub shape: Shape,
    /// Bytes of the text that was parsed, without any anchor or tag before the element.
    pub span: Range<usize>,
    pub line: usize,
}

#[derive(Debug)]
pub enum Shape {
    Scalar(Value, ScalarStyle),
    Alias(Rc<Value>),
    List { items: Vec<Element>, is_flow: bool },
    Map { entries: Vec<Entry>, is_flow: bool },
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub key: Element,
    pub value: Element,
}

impl Entry {
    pub fn is_merge(&self) -> bool {
        self.name == "<<" && matches!(self.key.shape, Shape::Scalar(_, ScalarStyle::Plain))
    }
}

impl Element {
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
                            let entries = all.iter().rev().filter_map(Value::as_object).flatten();
                            map.extend(entries.map(|(k, v)| (k.clone(), v.clone())));
                        }
                        value => _ = map.insert(entry.name.clone(), value),
                    }
                }
                Value::Object(map)
            }
        }
    }

    pub(super) fn has_metadata(&self) -> bool {
        matches!(&self.shape, Shape::Map { entries, .. } if entries.iter().any(|entry| entry.name == "metadata"))
    }

    pub fn has_alias(&self) -> bool {
        match &self.shape {
            Shape::Scalar(..) => false,
            Shape::Alias(_) => true,
            Shape::List { items, .. } => items.iter().any(Self::has_alias),
            Shape::Map { entries, .. } => entries.iter().any(|entry| entry.value.has_alias()),
        }
    }

    /// The line of a field, or of the nearest element above it that exists.
    pub fn line_of(&self, path: &[String]) -> usize {
        let Some((step, rest)) = path.split_first() else {
            return self.line;
        };
        let line =
            match &self.shape {
                Shape::List { items, .. } => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| Some(items.get(index)?.line_of(rest))),
                Shape::Map { entries, .. } => entries
                    .iter()
                    .rfind(|entry| entry.name == *step)
                    .map(|entry| {
                        if rest.is_empty() {
                            entry.key.line
                        } else {
                            entry.value.line_of(rest)
                        }
                    }),
                Shape::Scalar(..) | Shape::Alias(_) => None,
            };
        line.unwrap_or(self.line)
    }
}
