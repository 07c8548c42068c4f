//! Helpers for messages that a person reads, and for commands that a person pastes.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// Quotes a word for a POSIX shell, so that a name from the cluster stays text in a command.
pub fn quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// Joins names with commas, and counts those past the sixth.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = join(items.by_ref().take(6), ", ");
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut joined = String::with_capacity(64);
    for (index, item) in items.into_iter().enumerate() {
        _ = write!(joined, "{}{item}", if index == 0 { "" } else { separator });
    }
    joined
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Cuts a text to at most `max` bytes, and shows that it did.
pub fn truncate(text: &mut String, max: usize) {
    if text.len() > max {
        text.truncate(text.floor_char_boundary(max - 3));
        text.push_str("...");
    }
}

/// Replaces control characters, which could drive a terminal or void an HTTP warning.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control(), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_keeps_hostile_names_as_text() {
        assert_eq!(quote("eks-a.b/c"), "eks-a.b/c");
        assert_eq!(quote("a b; $(id)"), "'a b; $(id)'");
        assert_eq!(quote("it's"), r"'it'\''s'");
        assert_eq!(quote(""), "''");
    }

    #[test]
    fn long_lists_and_texts_are_cut() {
        assert_eq!(list(1..=8), "1, 2, 3, 4, 5, 6 and 2 more");
        let mut text = "é".repeat(10);
        truncate(&mut text, 8);
        assert_eq!(text, "éé...");
    }
}
