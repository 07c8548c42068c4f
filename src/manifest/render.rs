//! New YAML and JSON text, in the manner of the file that it goes into.

use granit_parser::ScalarStyle;
use serde_json::Value;

use super::yaml;
use crate::text::join;

pub struct Layout {
    pub line_end: &'static str,
    /// One level of indentation.
    pub step: String,
    /// Whether a block list stands further in than its key.
    indents_lists: bool,
}

impl Layout {
    pub fn of(text: &str) -> Self {
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let lines = || {
            text.lines()
                .filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
        };
        let openers = || {
            lines().zip(lines().skip(1)).filter(|(line, _)| {
                line.trim_end().ends_with([':', '{']) && !line.trim().starts_with('-')
            })
        };
        let step = openers()
            .find(|(line, next)| indent(next) > indent(line) && !next.trim().starts_with('-'));
        let list = openers().find(|(_, next)| next.trim().starts_with("- "));
        Self {
            line_end: if text
                .split_once('\n')
                .is_some_and(|(first, _)| first.ends_with('\r'))
            {
                "\r\n"
            } else {
                "\n"
            },
            step: step
                .map_or("  ", |(line, next)| &next[indent(line)..indent(next)])
                .to_owned(),
            indents_lists: list.is_none_or(|(line, next)| indent(next) > indent(line)),
        }
    }

    /// `key: value` in block style. The first line has no indentation of its own.
    pub fn entry(&self, key: &str, value: &Value, indent: &str) -> String {
        let key = scalar(&key.into(), ScalarStyle::Plain);
        let deeper = match value {
            Value::Array(items) if !items.is_empty() && !self.indents_lists => indent.to_owned(),
            _ if is_block(value) => format!("{indent}{}", self.step.replace('\t', "  ")),
            _ => return format!("{key}: {}", flow(value, false)),
        };
        let block = self.block(value, &deeper);
        format!("{key}:{}{deeper}{block}", self.line_end)
    }

    pub fn item(&self, value: &Value, indent: &str) -> String {
        format!("- {}", self.block(value, &format!("{indent}  ")))
    }

    fn block(&self, value: &Value, indent: &str) -> String {
        let between = format!("{}{indent}", self.line_end);
        match value {
            Value::Object(map) if is_block(value) => join(
                map.iter()
                    .map(|(key, value)| self.entry(key, value, indent)),
                &between,
            ),
            Value::Array(items) if is_block(value) => {
                join(items.iter().map(|item| self.item(item, indent)), &between)
            }
            _ => flow(value, false),
        }
    }

    /// JSON over several lines.
    pub fn pretty(&self, value: &Value, indent: &str) -> String {
        let lines = format!("{value:#}");
        let reindent = |line: &str| {
            let rest = line.trim_start();
            self.step.repeat((line.len() - rest.len()) / 2) + rest
        };
        join(
            lines.lines().map(reindent),
            &format!("{}{indent}", self.line_end),
        )
    }
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// A value on one line, which is valid wherever a value can stand.
pub fn flow(value: &Value, is_json: bool) -> String {
    let style = if is_json {
        ScalarStyle::DoubleQuoted
    } else {
        ScalarStyle::Plain
    };
    match value {
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| {
                let key = scalar(&key.as_str().into(), style);
                format!("{key}: {}", flow(value, is_json))
            });
            format!("{{{}}}", join(entries, ", "))
        }
        Value::Array(items) => format!(
            "[{}]",
            join(items.iter().map(|item| flow(item, is_json)), ", ")
        ),
        _ => scalar(value, style),
    }
}

/// Keeps the style of quoting where the text allows it.
pub fn scalar(value: &Value, style: ScalarStyle) -> String {
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    match (value.as_str(), style) {
        (Some(text), ScalarStyle::Plain) if is_word(text) && yaml::resolve(text) == *value => {
            text.to_owned()
        }
        (Some(text), ScalarStyle::SingleQuoted) if is_word(text) => format!("'{text}'"),
        _ => value.to_string(),
    }
}
