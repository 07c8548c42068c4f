//! From the paths on a command line to the files to read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::manifest::Fault;

/// Replaces each folder by the YAML and JSON files under it, in order. Hidden entries are passed
/// over.
pub fn expand(paths: &[PathBuf], errors: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, &mut HashSet::new(), &mut files, errors);
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            errors
                .push(Fault::new(0, "the folder holds no .yaml, .yml or .json file").within(path));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(real_path(file)));
    files
}

/// Links are followed, and `entered` keeps them from leading in a circle.
fn walk(
    folder: &Path,
    entered: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
    errors: &mut Vec<String>,
) {
    if !entered.insert(real_path(folder)) {
        return;
    }
    let mut entries: Vec<_> = match folder.read_dir().and_then(Iterator::collect) {
        Ok(entries) => entries,
        Err(error) => return errors.push(Fault::from(error).within(folder)),
    };
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = entry.path();
        match path.metadata() {
            Ok(target) if target.is_dir() => walk(&path, entered, files, errors),
            Ok(_) => files.extend(is_manifest(&path).then_some(path)),
            // A link that leads nowhere may have been meant for a folder of manifests.
            Err(error) => errors.push(Fault::from(error).within(&path)),
        }
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|own| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| own.eq_ignore_ascii_case(known))
    })
}
