//! Lines of a text, and replacing ranges of it.

use std::ops::Range;

pub(super) type Edit = (Range<usize>, String);

/// Makes edits that are in order. One that overlaps an earlier one is left for the next round.
pub(super) fn apply(text: &str, edits: Vec<Edit>) -> Option<String> {
    let (mut edited, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            edited.extend([text.get(done..range.start)?, &replacement]);
            done = range.end;
        }
    }
    Some(edited + text.get(done..)?)
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

pub(super) fn line_end(text: &str, at: usize) -> usize {
    let at = text.floor_char_boundary(at);
    text[at..]
        .find(['\r', '\n'])
        .map_or(text.len(), |offset| at + offset)
}
