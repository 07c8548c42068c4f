//! Manifests from files, folders and standard input, as people really have them.

mod change;
mod folders;
mod save;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

pub use folders::expand;
pub use save::save;

use crate::manifest::{self, Fault, MAX_FILE_BYTES, Manifest, display};
use crate::scenario::Scenario;
use crate::snapshot::{Origin, Snapshot};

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
    /// Documents and items with a kind, lists too.
    objects: usize,
    /// Those that are not lists.
    items: usize,
    /// Set while the files are read as a change to a cluster.
    change: Option<Scenario>,
    /// The entries of `files` before this one were read for another purpose.
    first_file: usize,
}

impl Loaded {
    /// Reads every file. A broken one is noted, and the others still count.
    pub fn from_paths(paths: &[PathBuf], namespace: &str, progress: &dyn Fn()) -> Self {
        let mut loaded = Self::default();
        loaded.read_paths(paths, namespace, progress);
        loaded
    }

    fn read_paths(&mut self, paths: &[PathBuf], namespace: &str, progress: &dyn Fn()) {
        for file in expand(paths, &mut self.errors) {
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
        let (objects, errors) = (self.objects, self.errors.len());
        let mut sink = |manifest: Result<Manifest, Fault>| {
            progress();
            if let Err(fault) = manifest.and_then(|manifest| self.take(&manifest, index, namespace))
            {
                self.errors.push(fault.within(file));
            }
        };
        if let Err(fault) = manifest::read(reader, &mut sink) {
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
        if self.objects == 0 && self.errors.is_empty() {
            self.notes.clear();
            self.errors.extend(
                self.files[self.first_file..]
                    .iter()
                    .map(|file| Fault::new(0, NO_OBJECT).within(file)),
            );
        }
    }

    pub fn place(&self, origin: Origin) -> (String, u32) {
        (
            self.files
                .get(origin.file as usize)
                .map(|file| display(file))
                .unwrap_or_default(),
            origin.line.get(),
        )
    }

    fn take(&mut self, manifest: &Manifest<'_>, file: u32, namespace: &str) -> Result<(), Fault> {
        let line = u32::try_from(manifest.line).ok().and_then(NonZeroU32::new);
        let origin = Origin {
            file,
            line: line.unwrap_or(NonZeroU32::MAX),
        };
        match self.change.take() {
            None => self.add(manifest, origin, namespace),
            Some(mut change) => {
                let taken = self.add_to_change(&mut change, manifest, origin, namespace);
                self.change = Some(change);
                taken
            }
        }
    }

    fn add(
        &mut self,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<(), Fault> {
        let Manifest {
            api_version,
            kind,
            json,
            line,
            locate,
        } = *manifest;
        self.objects += usize::from(!kind.is_empty());
        self.items += usize::from(!kind.is_empty() && !kind.ends_with("List"));
        let added = manifest::check(manifest).and_then(|()| {
            self.snapshot
                .add(api_version, kind, json, namespace, Some(origin))
        });
        let replaced = added.map_err(|error| {
            Fault::new(
                locate(&error.path),
                format!("{}: {error}", manifest.title()),
            )
        })?;
        if let Some((earlier, earlier_line)) = replaced.map(|replaced| self.place(replaced)) {
            let (file, title) = (self.place(origin).0, manifest.title());
            self.notes.push(format!(
                "{file}:{line}: {title} replaces another at {earlier}:{earlier_line}, which is \
                 not judged"
            ));
        }
        Ok(())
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
