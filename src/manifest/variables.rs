//! Manifests in which Flux or envsubst has yet to fill in `${NAME}`.

use std::borrow::Cow;

use serde_json::Value;

use crate::text;

/// What a variable's braces are while the YAML is parsed. They have the same length.
const MASK: (&str, &str) = ("$<", ">");

/// Within `[ ]` or `{ }`, a variable without quotes is not YAML until it is filled in.
pub fn masked(text: &str) -> Cow<'_, str> {
    let is_exposed = |(at, _): (usize, &str)| {
        let token =
            text[..at].trim_end_matches(|c: char| c.is_alphanumeric() || "-_./".contains(c));
        let before = token.trim_end();
        before.ends_with(['[', ',', '{'])
            || (before.ends_with(':')
                && before
                    .chars()
                    .rev()
                    .take(200)
                    .take_while(|c| *c != '\n')
                    .any(|c| c == '{'))
    };
    if !text.match_indices("${").any(is_exposed) || text.contains(MASK.0) {
        return text.into();
    }
    respelled(text, ("${", "}"), MASK).into()
}

pub fn unmasked(scalar: &str) -> String {
    respelled(scalar, MASK, ("${", "}"))
}

fn respelled(text: &str, from: (&str, &str), to: (&str, &str)) -> String {
    let mut pieces = text.split(from.0);
    let mut new = pieces.next().unwrap_or_default().to_owned();
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_:=.-/".contains(c))
    };
    for piece in pieces {
        match piece.split_once(from.1).filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => new.extend([to.0, name, to.1, rest]),
            None => new.extend([from.0, piece]),
        }
    }
    new
}

pub enum Unfilled {
    /// The rest of the object, which can be judged without the field.
    Dispensable(Vec<u8>),
    Essential,
}

/// What to make of a field that cannot be read, if that is because it is a variable.
pub fn unfilled(json: &[u8], path: &[String]) -> Option<Unfilled> {
    const AMOUNTS: [&str; 8] = [
        "replicas",
        "resources",
        "limits",
        "capacity",
        "ports",
        "priority",
        "weight",
        "minSize",
    ];
    let mut object: Value = serde_json::from_slice(json).ok()?;
    let escaped = |step: &String| format!("/{}", step.replace('~', "~0").replace('/', "~1"));
    let field = object.pointer_mut(&path.iter().map(escaped).collect::<String>())?;
    if !field.as_str().is_some_and(text::has_variable) {
        return None;
    }
    if path == ["volumeBindingMode"] {
        // No rule has anything against this one.
        *field = "WaitForFirstConsumer".into();
        return Some(Unfilled::Dispensable(object.to_string().into_bytes()));
    }
    *field = Value::Null;
    Some(
        if path.iter().any(|step| AMOUNTS.contains(&step.as_str())) {
            Unfilled::Dispensable(object.to_string().into_bytes())
        } else {
            Unfilled::Essential
        },
    )
}
