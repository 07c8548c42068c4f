//! From the paths on a command line to the files to read.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::paths::real_path;
use super::{Loaded, helm};
use crate::manifest::{Fault, display};
use crate::text;

/// What `--exclude` names. It matches the end of a path, and so takes a folder with all that is in
/// it.
#[derive(Clone)]
pub struct Exclusion {
    glob: GlobMatcher,
    is_absolute: bool,
}

impl Exclusion {
    pub fn parse(pattern: &str) -> Result<Self, globset::Error> {
        let anywhere = format!("**/{}", pattern.trim_start_matches("./").trim_matches('/'));
        let glob = GlobBuilder::new(&anywhere)
            .literal_separator(true)
            .build()?
            .compile_matcher();
        Ok(Self {
            glob,
            is_absolute: pattern.starts_with('/'),
        })
    }
}

/// The ends of the names of files that a tool makes manifests or nodes of.
const OF_TOOLS: [&str; 12] = [
    "cue",
    "env",
    "gotmpl",
    "hcl",
    "j2",
    "jsonnet",
    "libsonnet",
    "tf",
    "tfvars",
    "tgz",
    "tmpl",
    "tpl",
];

#[derive(Default)]
pub(super) struct Walk {
    pub files: Vec<PathBuf>,
    /// Links are followed, and this keeps them from leading in a circle.
    entered: HashSet<PathBuf>,
    /// The files and folders that only Helm can read.
    pub of_helm: Vec<PathBuf>,
    /// The files that only another tool can.
    pub of_tools: Vec<PathBuf>,
    excluded: usize,
}

impl Loaded {
    /// Replaces each folder by the YAML and JSON files under it, in order. Hidden entries are
    /// passed over, and so is what only Helm can read.
    pub fn expand(&mut self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let walk = self.walk_all(paths);
        self.unjudged.extend(of_helm(&walk.of_helm, "audit"));
        walk.files
    }

    pub(super) fn walk_all(&mut self, paths: &[PathBuf]) -> Walk {
        let mut walk = Walk::default();
        for path in paths {
            let seen = |walk: &Walk| walk.files.len() + walk.of_helm.len() + walk.excluded;
            let before = seen(&walk);
            walk.entered.clear();
            if self.is_excluded(path) {
                walk.excluded += 1;
            } else if path.is_dir() {
                self.walk(path, &mut walk);
            } else {
                walk.files.push(path.clone());
            }
            if seen(&walk) == before {
                self.errors.push(
                    Fault::new(0, "the folder holds no .yaml, .yml or .json file").within(path),
                );
            }
        }
        if walk.files.is_empty() && walk.of_helm.is_empty() && walk.excluded > 0 {
            self.errors
                .push("--exclude leaves no file to read".to_owned());
        }
        let mut seen = HashSet::new();
        walk.files.retain(|file| seen.insert(real_path(file)));
        walk
    }

    fn is_excluded(&self, path: &Path) -> bool {
        self.exclusions
            .iter()
            .any(|Exclusion { glob, is_absolute }| {
                glob.is_match(path) || (*is_absolute && glob.is_match(real_path(path)))
            })
    }

    fn walk(&mut self, folder: &Path, walk: &mut Walk) {
        if !walk.entered.insert(real_path(folder)) {
            return;
        }
        if real_path(folder).ancestors().take(4).any(helm::is_of_chart) {
            return walk.of_helm.push(folder.join("*"));
        }
        let mut entries: Vec<_> = match folder.read_dir().and_then(Iterator::collect) {
            Ok(entries) => entries,
            Err(error) => return self.errors.push(Fault::from(error).within(folder)),
        };
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries
            .iter()
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let path = entry.path();
            match path.metadata() {
                _ if self.is_excluded(&path) => walk.excluded += 1,
                Ok(_) if helm::is_of_chart(&path) => walk.of_helm.push(path),
                Ok(target) if target.is_dir() => self.walk(&path, walk),
                Ok(_) if ends_in(&path, &OF_TOOLS) => walk.of_tools.push(path),
                Ok(_) if !ends_in(&path, &["yaml", "yml", "json"]) => {}
                // Opening a pipe would wait for good.
                Ok(target) if !target.is_file() => {
                    self.notes.push(
                        Fault::new(0, "it is not a regular file, and is passed over").within(&path),
                    );
                }
                Ok(_) if helm::is_values_file(&path) => walk.of_helm.push(path),
                Ok(_) => walk.files.push(path),
                // A link that leads nowhere may have been meant for a folder of manifests.
                Err(error) => self.errors.push(Fault::from(error).within(&path)),
            }
        }
    }
}

fn ends_in(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| {
        extensions
            .iter()
            .any(|known| own.eq_ignore_ascii_case(known))
    })
}

/// Names the folders of what only Helm can read, if there is any.
pub(super) fn of_helm(paths: &[PathBuf], command: &str) -> Option<String> {
    let shown = |folder: &Path| {
        Some(display(folder))
            .filter(|name| !name.is_empty())
            .unwrap_or(".".to_owned())
    };
    let folders: BTreeSet<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
    (!folders.is_empty()).then(|| {
        format!(
            "Helm's templates and values are passed over in {}. To judge a chart, render it: helm \
         template CHART | volumeguard {command} -f -",
            text::list(folders.into_iter().map(shown))
        )
    })
}
