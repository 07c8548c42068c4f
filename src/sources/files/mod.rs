//! Manifests from files, folders and standard input, as people really have them.

mod encoding;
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
pub use json::{Extent, extent, field, starts_like_json};

use crate::api::PolicySpec;
use crate::snapshot::{Kind, Origin, ReadError, Snapshot};

/// The limits. A dump of a cluster at Kubernetes' own limits is about 2 GiB, and etcd stores no object over 1.5 MiB.
pub const MAX_FILE_BYTES: u64 = 8 << 30;
pub const MAX_OBJECT_BYTES: usize = 64 << 20;
pub const MAX_DEPTH: usize = 100;
pub const MAX_ALIAS_BYTES: usize = 32 << 20;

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

/// One object of a file.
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
        let mut sink = |manifest: Result<Manifest, Fault>| {
            progress();
            if let Err(fault) = manifest.and_then(|manifest| self.add(&manifest, index, namespace)) {
                self.errors.push(fault.within(file));
            }
        };
        if let Err(fault) = read_manifests(reader, &mut sink) {
            sink(Err(fault));
        }
    }

    pub fn close(&mut self) {
        self.snapshot.close();
        if self.objects == 0 && self.errors.is_empty() {
            self.notes.push("the input holds no Kubernetes object".to_owned());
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
    format!("{} {}", manifest.kind, metadata["name"].as_str().unwrap_or_default()).trim_end().to_owned()
}

/// The faults of a hand-written manifest that would otherwise be misread in silence.
fn check(manifest: &Manifest<'_>) -> Result<(), ReadError> {
    let error = |path: &[&str], message: &str| {
        Err(ReadError {
            path: path.iter().map(|&step| step.to_owned()).collect(),
            message: message.to_owned(),
        })
    };
    let Manifest { api_version, kind, json, .. } = *manifest;
    if api_version.is_empty() && Snapshot::kinds().any(|known| known.name() == kind) {
        return error(&[], "missing field `apiVersion`");
    }
    // A misspelt kind would be passed over as one that is not ours.
    let is_misspelt = |known: Kind| {
        let served = known.served();
        let is_near =
            kind.eq_ignore_ascii_case(served.name) || !kind.chars().all(|c| c.is_ascii_alphanumeric());
        is_near && known.is(&api_version.to_lowercase(), served.name)
    };
    if api_version.contains('/')
        && !Snapshot::kinds().any(|known| known.is(api_version, kind))
        && Snapshot::kinds().any(is_misspelt)
    {
        return error(
            &["kind"],
            &format!("{api_version} has no such kind; check the spelling and letter case of both"),
        );
    }
    if crate::mutate::mutable_kind(api_version, kind).is_some() {
        let object: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        let is_template = |value: &serde_json::Value| value.to_string().contains("{{");
        // Tags have placeholders of their own.
        let parameters = object["parameters"].as_object().into_iter().flatten();
        let mut parameters =
            parameters.filter(|(key, _)| !key.starts_with(crate::api::names::TAG_PARAMETER_PREFIX));
        if let Some((key, _)) = parameters.find(|(_, value)| is_template(value)) {
            return error(&["parameters", key], yaml::UNRENDERED);
        }
        let fields: [&[&str]; 3] = [&["metadata", "name"], &["provisioner"], &["allowedTopologies"]];
        if let Some(path) =
            fields.into_iter().find(|path| is_template(path.iter().fold(&object, |value, step| &value[step])))
        {
            return error(path, yaml::UNRENDERED);
        }
    }
    if Kind::Policy.is(api_version, kind) {
        let mut unknown = None;
        let spec: serde_json::Value = field(json, "spec").unwrap_or_default();
        let _: Result<PolicySpec, _> =
            serde_ignored::deserialize(spec, |path| _ = unknown.get_or_insert(path.to_string()));
        if let Some(path) = unknown {
            return error(
                &["spec"].into_iter().chain(path.split('.').filter(|step| *step != "?")).collect::<Vec<_>>(),
                "unknown field",
            );
        }
    }
    Ok(())
}

/// Replaces each folder by the YAML and JSON files under it, in order. Hidden entries are passed over.
pub fn expand(paths: &[PathBuf], errors: &mut Vec<String>) -> Vec<PathBuf> {
    fn walk(folder: &Path, files: &mut Vec<PathBuf>, errors: &mut Vec<String>) {
        let mut entries: Vec<_> = match folder.read_dir().and_then(Iterator::collect) {
            Ok(entries) => entries,
            Err(error) => return errors.push(Fault::from(error).within(folder)),
        };
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = entry.path();
            // A link to a folder is not followed: it could lead in a circle.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                walk(&path, files, errors);
            } else if path.extension().is_some_and(|own| {
                ["yaml", "yml", "json"].iter().any(|known| own.eq_ignore_ascii_case(known))
            }) {
                files.push(path);
            }
        }
    }
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, &mut files, errors);
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            errors.push(Fault::new(0, "the folder holds no .yaml, .yml or .json file").within(path));
        }
    }
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    files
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
