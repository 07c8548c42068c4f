//! Which program a workload runs, and in which version.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::Template;
use crate::api::{Selector, Str, Version, text};

/// The longest value that is filled into a command line. A flag's value is a name or a few tags.
const MAX_VARIABLE: usize = 512;

/// A container, as far as what it runs goes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Program {
    pub name: Str,
    image: String,
    command: Vec<serde_json::Value>,
    args: Vec<serde_json::Value>,
    env: Vec<Variable>,
    env_from: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: Str,
    value: serde_json::Value,
    value_from: Option<IgnoredAny>,
}

impl Program {
    /// The last part of the image's repository, and its tag.
    pub fn image(&self) -> (&str, &str) {
        let reference = self.image.split('@').next().unwrap_or_default();
        let last = reference.rsplit('/').next().unwrap_or_default();
        last.split_once(':').unwrap_or((last, ""))
    }

    /// Reads a tag such as `v1.45.0-eksbuild.2`.
    pub fn version(&self) -> Option<Version> {
        let tag = self.image().1;
        let mut numbers = tag
            .trim_start_matches('v')
            .split(['-', '+', '_'])
            .next()?
            .split('.')
            .map(str::parse);
        Some(Version(
            numbers.next()?.ok()?,
            numbers.next()?.ok()?,
            numbers.next().unwrap_or(Ok(0)).ok()?,
        ))
    }

    /// The words of its command line, also where a shell is given them as one text. `$(NAME)` is
    /// filled in where the spec has the variable's value.
    pub fn words(&self) -> Vec<String> {
        let texts = self
            .command
            .iter()
            .chain(&self.args)
            .map(|word| match word.as_str() {
                Some(text) => text.to_owned(),
                None => word.to_string(),
            });
        let mut line = text::join(texts, " ");
        for variable in &self.env {
            if let Some(value) = variable
                .value
                .as_str()
                .filter(|value| value.len() <= MAX_VARIABLE && !value.contains('$'))
            {
                line = line.replace(&format!("$({})", variable.name), value);
            }
        }
        line.split_whitespace()
            .map(|word| word.replace(['"', '\''], ""))
            .collect()
    }

    /// Whether it may get variables that its spec does not show.
    pub fn has_unseen_variables(&self) -> bool {
        !self.env_from.is_empty()
    }

    pub fn sets(&self, name: &str) -> bool {
        self.env.iter().any(|var| {
            var.name == name
                && (var.value_from.is_some() || !(var.value.is_null() || var.value == ""))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProgramSpec {
    pub replicas: Option<usize>,
    pub selector: Selector,
    pub template: Template<Program>,
}
