//! The manual's own commands.

use super::root;

/// The text of each `sh` block under a heading of a page in `docs/`, up to the next heading.
pub fn manual_blocks(page: &str, heading: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join("docs").join(page)).unwrap();
    let section = text
        .split_once(&format!("# {heading}\n"))
        .unwrap()
        .1
        .split("\n#")
        .next()
        .unwrap();
    let blocks: Vec<_> = section
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect();
    assert!(!blocks.is_empty(), "{page} has no commands under {heading}");
    blocks
}
