//! Manifests from files, folders and standard input, as people really have them.

mod builds;
mod change;
mod environments;
mod folders;
mod helm;
mod kustomize;
mod objects;
mod paths;
mod save;
mod side;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::api::Skipped;
use crate::manifest::{self, Dialect, Fault, MAX_FILE_BYTES, Manifest, display};
use crate::plan::Document;
use crate::snapshot::{Origin, Snapshot};
use kustomize::Patches;

pub use folders::Exclusion;
pub use kustomize::Overlays;
pub use save::save;

const NO_OBJECT: &str = "it holds no Kubernetes object";

/// kubectl prints an empty list both when there is nothing to list and when it is not allowed to.
const NOTHING_JUDGED: &str =
    "nothing here was judged; if this is a command's output, check that the command succeeded";

#[derive(Default)]
pub struct Loaded {
    pub snapshot: Snapshot,
    /// What each [`Origin`] points into.
    pub files: Vec<PathBuf>,
    /// What could not be read, each with its file and line.
    pub errors: Vec<String>,
    /// What was read, but perhaps not as meant.
    pub notes: Vec<String>,
    /// For each object that takes the place of an earlier one, where both are.
    pub replacements: Vec<String>,
    /// What is no fault of the files, and yet cannot be judged.
    pub unjudged: Vec<String>,
    exclusions: Vec<Exclusion>,
    /// The file that is being read is a Kustomize patch.
    is_in_patch: bool,
    /// Those of `files` that hold an object of a kind that is judged.
    judged_files: BTreeSet<u32>,
    /// For each object that Helm has piped in, its template.
    templates: BTreeMap<Origin, String>,
    charts: OnceCell<Vec<(String, PathBuf)>>,
    /// Documents and items with a kind, lists too.
    objects: usize,
    /// Those that are not lists.
    items: usize,
    dialect: Dialect,
    patches: Patches,
    /// In a dump that a change is held against: the objects of other kinds that may matter.
    stored: Option<Vec<Document>>,
}

impl Loaded {
    pub fn excluding(exclusions: &[Exclusion]) -> Self {
        Self {
            exclusions: exclusions.to_vec(),
            ..Self::default()
        }
    }

    /// For the dump of a cluster that a change is held against.
    pub fn for_state(self) -> Self {
        Self {
            dialect: Dialect::Dump,
            stored: Some(Vec::new()),
            ..self
        }
    }

    /// Reads every file. A broken one is noted, and the others still count.
    pub fn read_paths(&mut self, paths: &[PathBuf], namespace: &str, progress: &dyn Fn()) {
        for file in self.expand(paths) {
            let counts = (self.items, self.errors.len());
            match open(&file) {
                Ok(reader) => self.read(&file, reader, namespace, progress),
                Err(fault) => self.errors.push(fault.within(&file)),
            }
            if paths.contains(&file) && counts == (self.items, self.errors.len()) {
                self.notes.push(Fault::new(0, NOTHING_JUDGED).within(&file));
            }
        }
        self.close();
    }

    pub fn read(&mut self, file: &Path, reader: impl Read, namespace: &str, progress: &dyn Fn()) {
        let index = u32::try_from(self.files.len()).unwrap_or(u32::MAX);
        self.files.push(file.to_owned());
        self.is_in_patch = self.patches.has(file);
        let (objects, errors, dialect) = (self.objects, self.errors.len(), self.dialect);
        let mut sink = |manifest: Result<Manifest, Fault>| {
            progress();
            match manifest.and_then(|manifest| self.take(&manifest, index, namespace)) {
                Err(fault) if fault.is_excused() => self.unjudged.push(fault.within(file)),
                Err(fault) => self.errors.push(fault.within(file)),
                Ok(()) => {}
            }
        };
        if let Err(fault) = manifest::read(reader, dialect, &mut sink) {
            sink(Err(fault));
        }
        // A folder may hold YAML of any sort, but a pipe without objects comes from a command that
        // failed.
        if file == Path::new("-") && (objects, errors) == (self.objects, self.errors.len()) {
            self.errors.push(Fault::new(0, NO_OBJECT).within(file));
        }
    }

    pub fn close(&mut self) {
        self.snapshot.close();
        if self.objects == 0 && self.errors.is_empty() && self.unjudged.is_empty() {
            self.notes.clear();
            self.errors.extend(
                self.files
                    .iter()
                    .map(|file| Fault::new(0, NO_OBJECT).within(file)),
            );
        }
    }

    pub fn place(&self, origin: Origin) -> (String, u32) {
        let file = self.files.get(origin.file as usize);
        let file = file.map(|file| display(file)).unwrap_or_default();
        (file, origin.line.get())
    }

    /// As [`Self::place`], but for Helm's output it is the start of the template.
    pub fn source_of(&self, origin: Origin) -> (String, u32) {
        match self.templates.get(&origin) {
            Some(source) => (
                display(&helm::template_path(
                    source,
                    self.charts.get_or_init(helm::charts),
                )),
                1,
            ),
            None => self.place(origin),
        }
    }

    pub fn skipped(&self) -> impl Iterator<Item = Skipped> {
        self.unjudged.iter().map(|reason| Skipped {
            rule: "*".into(),
            reason: reason.clone(),
        })
    }
}

pub fn open(file: &Path) -> Result<Box<dyn Read>, Fault> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(file)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(manifest::too_large());
    }
    Ok(Box::new(file))
}
