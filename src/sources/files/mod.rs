//! Manifests from files, folders and standard input, as people really have them.

mod check;
mod encoding;
mod folders;
mod json;
mod scalar;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

pub use encoding::Encoding;
pub use folders::expand;
pub use json::{Extent, extent, field, starts_like_json};

use crate::snapshot::{Origin, Snapshot};
use check::check;

/// The limits. A dump of a cluster at Kubernetes' own limits is about 2 GiB, and etcd stores no object over 1.5 MiB.
pub const MAX_FILE_BYTES: u64 = 8 << 30;
pub const MAX_OBJECT_BYTES: usize = 64 << 20;
pub const MAX_DEPTH: usize = 100;
pub const MAX_ALIAS_BYTES: usize = 32 << 20;

const NO_OBJECT: &str = "it holds no Kubernetes object";

/// What is wrong at a line of the file being read.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn new(line: usize, message: impl fmt::Display) -> Self {
        Self { line, message: message.to_string() }
    }

    pub fn within(&self, file: &Path) -> String {
        let line = if self.line > 0 { format!(":{}", self.line) } else { String::new() };
        format!("{}{line}: {}", display(file), self.message)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(0, error)
    }
}

pub fn display(file: &Path) -> String {
    if file == Path::new("-") {
        "(stdin)".to_owned()
    } else {
        file.strip_prefix(".").unwrap_or(file).display().to_string()
    }
}

/// One object of a file. A list is passed on too, after its items and without them.
pub struct Manifest<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a [u8],
    pub line: usize,
    /// The line of a field.
    pub locate: &'a dyn Fn(&[String]) -> usize,
}

/// Receives each object of a file, or what is wrong in its place.
pub type Sink<'s> = dyn FnMut(Result<Manifest<'_>, Fault>) + 's;

#[derive(Default)]
pub struct Loaded {
    pub snapshot: Snapshot,
    /// What each [`Origin`] points into.
    pub files: Vec<PathBuf>,
    /// What could not be read, each with its file and line.
    pub errors: Vec<String>,
    /// What was read, but perhaps not as meant.
    pub notes: Vec<String>,
    objects: usize,
}

impl Loaded {
    /// Reads every file. A broken one is noted, and the others still count.
    pub fn from_paths(paths: &[PathBuf], namespace: &str, progress: &dyn Fn()) -> Self {
        let mut loaded = Self::default();
        for file in expand(paths, &mut loaded.errors) {
            match open(&file) {
                Ok(reader) => loaded.read(&file, reader, namespace, progress),
                Err(fault) => loaded.errors.push(fault.within(&file)),
            }
        }
        loaded.close();
        loaded
    }

    pub fn read(&mut self, file: &Path, reader: impl Read, namespace: &str, progress: &dyn Fn()) {
        let index = u32::try_from(self.files.len()).unwrap_or(u32::MAX);
        self.files.push(file.to_owned());
        let (objects, errors) = (self.objects, self.errors.len());
        let mut sink = |manifest: Result<Manifest, Fault>| {
            progress();
            if let Err(fault) = manifest.and_then(|manifest| self.add(&manifest, index, namespace)) {
                self.errors.push(fault.within(file));
            }
        };
        if let Err(fault) = read_manifests(reader, &mut sink) {
            sink(Err(fault));
        }
        // A folder may hold YAML of any sort, but a pipe without objects comes from a command that failed.
        if file == Path::new("-") && (objects, errors) == (self.objects, self.errors.len()) {
            self.errors.push(Fault::new(0, NO_OBJECT).within(file));
        }
    }

    pub fn close(&mut self) {
        self.snapshot.close();
        if self.objects == 0 && self.errors.is_empty() {
            self.errors.extend(self.files.iter().map(|file| Fault::new(0, NO_OBJECT).within(file)));
        }
    }

    pub fn place(&self, origin: Origin) -> (String, u32) {
        (
            self.files.get(origin.file as usize).map(|file| display(file)).unwrap_or_default(),
            origin.line.get(),
        )
    }

    fn add(&mut self, manifest: &Manifest<'_>, file: u32, namespace: &str) -> Result<(), Fault> {
        let Manifest { api_version, kind, json, line, locate } = *manifest;
        self.objects += usize::from(!kind.is_empty());
        let origin = Origin {
            file,
            line: u32::try_from(line).ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MAX),
        };
        let added = check(manifest)
            .and_then(|()| self.snapshot.add(api_version, kind, json, namespace, Some(origin)));
        let replaced = added
            .map_err(|error| Fault::new(locate(&error.path), format!("{}: {error}", title(manifest))))?;
        if let Some((earlier, earlier_line)) = replaced.map(|replaced| self.place(replaced)) {
            let (file, title) = (self.place(origin).0, title(manifest));
            self.notes.push(format!(
                "{file}:{line}: {title} replaces another at {earlier}:{earlier_line}, which is not judged"
            ));
        }
        Ok(())
    }
}

fn title(manifest: &Manifest<'_>) -> String {
    let metadata: serde_json::Value = field(manifest.json, "metadata").unwrap_or_default();
    let kind = if manifest.kind.is_empty() { "document" } else { manifest.kind };
    format!("{kind} {}", metadata["name"].as_str().unwrap_or_default()).trim_end().to_owned()
}

pub fn open(file: &Path) -> Result<Box<dyn Read>, Fault> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(file)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(Box::new(file))
}

fn too_large() -> Fault {
    Fault::new(0, format!("the input is larger than the limit of {} GiB", MAX_FILE_BYTES >> 30))
}

/// Reads to the end, and gives up early on what is plainly not text.
pub fn read_all(mut bytes: Vec<u8>, mut reader: impl Read) -> Result<Vec<u8>, Fault> {
    (&mut reader).take(4096).read_to_end(&mut bytes)?;
    Encoding::detect(&bytes)?;
    reader.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// JSON is streamed, an object at a time. YAML is held as text, and parsed an object at a time.
fn read_manifests(mut reader: impl Read, sink: &mut Sink<'_>) -> Result<(), Fault> {
    let mut head = Vec::new();
    (&mut reader).take(4096).read_to_end(&mut head)?;
    let encoding = Encoding::detect(&head)?;
    if encoding.is_utf8() && starts_like_json(&head[encoding.mark().len()..]) {
        head.drain(..encoding.mark().len());
        // As in kubectl, what starts like JSON and is not may still be YAML.
        let Some(consumed) = json::read(head, &mut reader, sink)? else { return Ok(()) };
        yaml::read(&Encoding::PLAIN.decode(read_all(consumed, reader)?)?, sink);
    } else {
        let text = encoding.decode(read_all(head, reader)?)?;
        // This is what a redirect leaves when its command fails.
        if text.trim().is_empty() {
            return Err(Fault::new(0, "it is empty"));
        }
        if !starts_like_json(text.as_bytes()) || json::read(Vec::new(), &mut text.as_bytes(), sink)?.is_some()
        {
            yaml::read(&text, sink);
        }
    }
    Ok(())
}

/// The kind of a typed list's items, which name none themselves.
fn item_kind(list_kind: &str) -> Option<&str> {
    list_kind.strip_suffix("List")
}
