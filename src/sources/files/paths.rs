//! Finding one's way among folders.

use std::path::{Path, PathBuf};

pub(super) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The folder and those below it, nearest first and without hidden ones. No link is followed.
pub(super) fn folders_under(root: &Path, depth: usize) -> Vec<PathBuf> {
    let (mut all, mut start) = (vec![root.to_owned()], 0);
    for _ in 0..depth {
        let entries = all[start..]
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten();
        let is_plain_folder = |entry: &std::fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut below: Vec<PathBuf> = entries
            .filter(is_plain_folder)
            .map(|entry| entry.path())
            .collect();
        below.sort();
        start = all.len();
        all.append(&mut below);
    }
    all
}

/// The file itself, or those in and below a folder. `FOLDER/*` is the folder too.
pub(super) fn files_under(path: &Path) -> Vec<PathBuf> {
    const DEPTH: usize = 10;
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let folders = folders_under(
        path.parent()
            .filter(|_| path.ends_with("*"))
            .unwrap_or(path),
        DEPTH,
    );
    let entries = folders
        .iter()
        .filter_map(|folder| folder.read_dir().ok())
        .flatten()
        .flatten();
    let mut files: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    files
}
