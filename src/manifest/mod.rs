//! Manifests as text: reading YAML and JSON as kubectl does, and editing them in place.
//!
//! It opens no file. The bytes come from whatever reader it is given.

mod check;
pub mod comments;
pub mod edit;
mod element;
mod encoding;
mod json;
pub mod render;
mod scalar;
mod splice;
pub mod variables;
pub mod yaml;
mod yaml_builder;

use std::io::Read;
use std::path::Path;
use std::{fmt, io};

pub use check::check;
pub use encoding::Encoding;
pub use json::{Extent, count_values, extent, field, starts_like_json};

/// The limits. A dump of a cluster at Kubernetes' own limits is about 2 GiB, and etcd stores no
/// object over 1.5 MiB.
pub const MAX_FILE_BYTES: u64 = 8 << 30;
pub const MAX_OBJECT_BYTES: usize = 64 << 20;
pub const MAX_VALUES: usize = 250_000;
pub const MAX_DEPTH: usize = 100;
pub const MAX_ALIAS_BYTES: usize = 32 << 20;

const UNRENDERED: &str = "this is an unrendered template; render it first, as with `helm \
                          template`, or leave it out with --exclude";
const FOREIGN_TEMPLATE: &str = "this template is of a kind that is not judged.";
const FOREIGN_BULK: &str = "this is too large to read, and of no kind that is judged.";
const UNFILLED: &str = "this is not YAML until its variables are filled in.";

/// What is wrong at a line of the file being read.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn new(line: usize, message: impl fmt::Display) -> Self {
        Self {
            line,
            message: message.to_string(),
        }
    }

    /// Whether the document cannot be read and yet is as its author means it.
    pub fn is_excused(&self) -> bool {
        [FOREIGN_TEMPLATE, FOREIGN_BULK, UNFILLED].contains(&self.message.as_str())
    }

    pub fn within(&self, file: &Path) -> String {
        let line = if self.line > 0 {
            format!(":{}", self.line)
        } else {
            String::new()
        };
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
    /// The template that Helm names as its source.
    pub template: Option<&'a str>,
    /// The line of a field.
    pub locate: &'a dyn Fn(&[String]) -> usize,
}

impl Manifest<'_> {
    /// Its kind and name, for a message.
    pub fn title(&self) -> String {
        let metadata: serde_json::Value = field(self.json, "metadata").unwrap_or_default();
        let kind = if self.kind.is_empty() {
            "document"
        } else {
            self.kind
        };
        format!("{kind} {}", metadata["name"].as_str().unwrap_or_default())
            .trim_end()
            .to_owned()
    }
}

/// Receives each object of a file, or what is wrong in its place.
pub type Sink<'s> = dyn FnMut(Result<Manifest<'_>, Fault>) + 's;

fn too_deep(line: usize) -> Fault {
    Fault::new(
        line,
        format!("nesting is deeper than the limit of {MAX_DEPTH} levels"),
    )
}

fn too_long(line: usize) -> Fault {
    let most = MAX_OBJECT_BYTES >> 20;
    let words = format!("an object is larger than the limit of {most} MiB");
    Fault::new(line, words)
}

/// A repository may hold a large file of data, which is no fault.
fn too_many(line: usize, may_be_judged: bool) -> Fault {
    if may_be_judged {
        Fault::new(
            line,
            format!("an object has more than the limit of {MAX_VALUES} values"),
        )
    } else {
        Fault::new(line, FOREIGN_BULK)
    }
}

pub fn too_large() -> Fault {
    let most = MAX_FILE_BYTES >> 30;
    let words = format!("the input is larger than the limit of {most} GiB");
    Fault::new(0, words)
}

/// Reads to the end, and gives up early on what is plainly not text.
pub fn read_all(mut bytes: Vec<u8>, mut reader: impl Read) -> Result<Vec<u8>, Fault> {
    (&mut reader).take(4096).read_to_end(&mut bytes)?;
    Encoding::detect(&bytes)?;
    reader.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

/// What an unquoted `y` or `n` means in YAML.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Dialect {
    /// A truth value, as to kubectl.
    #[default]
    Manifest,
    /// Text. A dump is never applied, and some programs that write one leave these unquoted.
    Dump,
}

/// The same text in UTF-8, without a byte order mark. `head` is its start.
pub fn as_utf8<'r>(mut head: Vec<u8>, reader: impl Read + 'r) -> Result<Box<dyn Read + 'r>, Fault> {
    let encoding = Encoding::detect(&head)?;
    if encoding.is_utf8() {
        head.drain(..encoding.mark().len());
        return Ok(Box::new(io::Cursor::new(head).chain(reader)));
    }
    Ok(Box::new(io::Cursor::new(
        encoding.decode(read_all(head, reader)?)?,
    )))
}

/// JSON is streamed, an object at a time. YAML is held as text, and parsed an object at a time.
pub fn read(mut reader: impl Read, dialect: Dialect, sink: &mut Sink<'_>) -> Result<(), Fault> {
    let mut head = Vec::new();
    (&mut reader).take(4096).read_to_end(&mut head)?;
    let encoding = Encoding::detect(&head)?;
    if encoding.is_utf8() && starts_like_json(&head[encoding.mark().len()..]) {
        head.drain(..encoding.mark().len());
        // As in kubectl, what starts like JSON and is not may still be YAML.
        let Some(consumed) = json::read(head, &mut reader, sink)? else {
            return Ok(());
        };
        yaml::read(
            &Encoding::PLAIN.decode(read_all(consumed, reader)?)?,
            1,
            dialect,
            sink,
        );
    } else {
        let text = encoding.decode(read_all(head, reader)?)?;
        // This is what a redirect leaves when its command fails.
        if text.trim().is_empty() {
            return Err(Fault::new(0, "it is empty"));
        }
        if !starts_like_json(text.as_bytes())
            || json::read(Vec::new(), &mut text.as_bytes(), sink)?.is_some()
        {
            yaml::read(&text, 1, dialect, sink);
        }
    }
    Ok(())
}

/// The kind of a typed list's items, which name none themselves.
fn item_kind(list_kind: &str) -> Option<&str> {
    list_kind.strip_suffix("List")
}
