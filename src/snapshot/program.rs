//! Which program a workload runs, and in which version.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod_spec::Template;
use crate::aws::Driver;
use crate::k8s::{Selector, Version};
use crate::text::{self, Str};

/// Anyone who can create a Deployment chooses its command line, so only this much of one is read.
const MAX_WORDS: usize = 512;
const MAX_WORD: usize = 4096;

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

    /// The driver whose plugin it is, on a node or in the controller.
    pub fn driver(&self) -> Option<&'static Driver> {
        Driver::all().find(|driver| {
            driver
                .daemon_set
                .as_ref()
                .is_some_and(|known| known.container == self.name || known.image == self.image().0)
        })
    }

    /// Reads a tag such as `v1.45.0-eksbuild.2`.
    pub fn version(&self) -> Option<Version> {
        let tag = self.image().1;
        let release = tag.trim_start_matches('v').split(['-', '+', '_']).next()?;
        let mut numbers = release.split('.').map(str::parse);
        Some(Version(
            numbers.next()?.ok()?,
            numbers.next()?.ok()?,
            numbers.next().unwrap_or(Ok(0)).ok()?,
        ))
    }

    /// The words of its command line, also where a shell is given them as one text.
    pub fn words(&self) -> Vec<String> {
        let texts = self
            .command
            .iter()
            .chain(&self.args)
            .map(|word| match word.as_str() {
                Some(text) => text.to_owned(),
                None => word.to_string(),
            });
        let line = text::join(texts, " ");
        let words = line
            .split_whitespace()
            .filter(|word| word.len() <= MAX_WORD)
            .take(MAX_WORDS);
        words
            .map(|word| self.fill_in(word).replace(['"', '\''], ""))
            .collect()
    }

    /// Replaces each `$(NAME)` whose value the spec has.
    fn fill_in(&self, word: &str) -> String {
        let variables = || self.env.iter().take(MAX_WORDS);
        let value_of = |name: &str| variables().find(|own| own.name == name)?.value.as_str();
        let mut parts = word.split("$(");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let known = part
                .split_once(')')
                .and_then(|(name, rest)| Some([value_of(name)?, rest]));
            filled.extend(
                known
                    .filter(|[value, _]| filled.len() + value.len() <= MAX_WORD)
                    .unwrap_or(["$(", part]),
            );
        }
        filled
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

#[test]
fn variables_are_filled_in_within_bounds() {
    let words = |args: serde_json::Value| {
        let env = serde_json::json!([
            {"name": "A", "value": "a".repeat(100)},
            {"name": "B", "value": "b"},
        ]);
        let program: Program =
            serde_json::from_value(serde_json::json!({"args": args, "env": env})).unwrap();
        program.words()
    };
    assert_eq!(
        words(serde_json::json!(["--x=$(B),$(C)", 7])),
        ["--x=b,$(C)", "7"]
    );
    let flood = words(vec!["$(A)".repeat(1000); 1000].into());
    assert!(flood.iter().map(String::len).sum::<usize>() <= 2 * MAX_WORDS * MAX_WORD);
}
