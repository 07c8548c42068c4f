//! Cuts a JSON stream into objects, so that a dump of gigabytes is read in the memory of its
//! largest object.

use std::cell::Cell;
use std::fmt;
use std::io::Read;

use serde::de::{self, DeserializeOwned, Deserializer as _, IgnoredAny};
use serde_json::value::RawValue;

use super::{
    Dialect, Fault, MAX_DEPTH, MAX_OBJECT_BYTES, MAX_VALUES, Manifest, Sink, item_kind, yaml,
};
use crate::snapshot::Snapshot;
use crate::text::Str;

pub fn starts_like_json(head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'['))
    )
}

#[derive(Debug, PartialEq, Eq)]
pub enum Extent {
    Length(usize),
    /// The value goes on past the end.
    Incomplete,
    TooDeep,
}

/// Finds where the value at the start of `json` ends, without checking its syntax.
pub fn extent(json: &[u8]) -> Extent {
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = json.get(at) {
        match byte {
            b'"' => loop {
                let Some(skip) = json
                    .get(at + 1..)
                    .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
                else {
                    return Extent::Incomplete;
                };
                at += skip + 1;
                if json[at] == b'"' {
                    break;
                }
                at += 1;
            },
            // Half of what kubectl prints is indentation.
            b' ' if depth > 0 => {
                while json.get(at + 1..at + 9) == Some(b"        ") {
                    at += 8;
                }
            }
            b'{' | b'[' if depth == MAX_DEPTH => return Extent::TooDeep,
            b'{' | b'[' => depth += 1,
            b'}' | b']' | b',' if depth == 0 => return Extent::Length(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 && matches!(byte, b'"' | b'}' | b']') {
            return Extent::Length(at);
        }
    }
    Extent::Incomplete
}

/// No fewer than the values that it has, with the items of lists within strings. A value takes
/// far more memory and time than its bytes suggest.
pub fn count_values(json: &[u8]) -> usize {
    memchr::memchr3_iter(b',', b'[', b'{', json).count()
}

/// The count takes in text, so it is held only against what is too large for the API server.
fn has_too_many_values(json: &[u8]) -> bool {
    const LARGEST_STORED: usize = 3 << 20;
    json.len() > LARGEST_STORED && count_values(json) > MAX_VALUES
}

/// Reads one top-level field of an object, and stops there.
pub fn field<T: DeserializeOwned>(json: &[u8], name: &str) -> Option<T> {
    struct Seek<'a, T>(&'a str, &'a Cell<Option<T>>);
    impl<'de, T: DeserializeOwned> de::Visitor<'de> for Seek<'_, T> {
        type Value = ();
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }
        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<Str>()? {
                if key == self.0 {
                    self.1.set(Some(map.next_value()?));
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }
    let found = Cell::new(None);
    // The parser complains that the object goes on. By then the field is found.
    _ = serde_json::Deserializer::from_slice(json).deserialize_map(Seek(name, &found));
    found.take()
}

struct Stream<'r> {
    reader: &'r mut dyn Read,
    buffer: Vec<u8>,
    at: usize,
    line: usize,
    /// The start of the top-level object, while it may yet turn out not to be a list.
    held: Option<usize>,
    /// Nothing has been passed on or dropped from the buffer, so another parser can start over.
    is_untouched: bool,
}

/// Reads `head` and then `reader`. Returns all that it consumed if that is not JSON after all.
pub fn read(
    head: Vec<u8>,
    reader: &mut dyn Read,
    sink: &mut Sink<'_>,
) -> Result<Option<Vec<u8>>, Fault> {
    let mut stream = Stream {
        reader,
        buffer: head,
        at: 0,
        line: 1,
        held: None,
        is_untouched: true,
    };
    match stream.documents(sink) {
        Ok(()) => Ok(None),
        Err(_) if stream.is_untouched && stream.buffer.len() < MAX_OBJECT_BYTES => {
            Ok(Some(stream.buffer))
        }
        Err(fault) => Err(fault),
    }
}

impl Stream<'_> {
    fn documents(&mut self, sink: &mut Sink<'_>) -> Result<(), Fault> {
        while let Some(byte) = self.peek()? {
            match byte {
                b'{' => self.document(sink)?,
                b'[' => self.each(b']', |stream| stream.item("", "", sink).map(drop))?,
                // The separator of JSON documents in a YAML stream.
                b'-' => self.advance(1),
                _ => return Err(self.unexpected("an object")),
            }
        }
        Ok(())
    }

    fn document(&mut self, sink: &mut Sink<'_>) -> Result<(), Fault> {
        let line = self.line;
        self.held = Some(self.at);
        let (mut api_version, mut kind) = (Str::default(), Str::default());
        let (mut untyped, mut metadata) = (Vec::new(), None::<Box<RawValue>>);
        self.each(b'}', |stream| {
            let key: Str = stream.parse()?;
            stream.expect(b':')?;
            match key.as_str() {
                "items"
                    if stream.peek()? == Some(b'[')
                        && (kind.is_empty() || item_kind(&kind).is_some()) =>
                {
                    stream.held = None;
                    let kind = item_kind(&kind).unwrap_or_default();
                    stream.each(b']', |stream| {
                        stream
                            .item(&api_version, kind, sink)
                            .map(|item| untyped.extend(item))
                    })?;
                }
                "apiVersion" => api_version = stream.string_or_empty()?,
                "kind" => kind = stream.string_or_empty()?,
                "metadata" => metadata = Some(stream.parse()?),
                _ => _ = stream.parse::<IgnoredAny>()?,
            }
            Ok(())
        })?;
        self.is_untouched = false;
        if let Some(start) = self.held.take() {
            let json = &self.buffer[start..self.at];
            emit(&api_version, &kind, json, line, sink);
            return Ok(());
        }
        // A list with sorted keys names its kind only after its items.
        let kind_of_items = item_kind(&kind).unwrap_or_default();
        for (line, json) in untyped {
            emit(&api_version, kind_of_items, &json, line, sink);
        }
        // JSON that is cut short does not parse, so this list is whole even if it names no kind.
        let kind = if kind.is_empty() { "List" } else { &kind };
        let metadata = metadata.as_deref().map_or("null", RawValue::get);
        let without_items = format!("{{\"metadata\":{metadata}}}");
        emit(&api_version, kind, without_items.as_bytes(), line, sink);
        Ok(())
    }

    fn string_or_empty(&mut self) -> Result<Str, Fault> {
        let value: Box<RawValue> = self.parse()?;
        Ok(serde_json::from_str(value.get()).unwrap_or_default())
    }

    /// Passes an item on, or returns it if neither it nor its list has named a kind yet.
    fn item(
        &mut self,
        api_version: &str,
        kind: &str,
        sink: &mut Sink<'_>,
    ) -> Result<Option<(usize, Vec<u8>)>, Fault> {
        let length = self.value()?;
        self.is_untouched = false;
        let (json, line) = (&self.buffer[self.at..self.at + length], self.line);
        let mut untyped = None;
        match field::<Str>(json, "kind") {
            Some(kind) if item_kind(&kind).is_some() => yaml::read(
                &String::from_utf8_lossy(json),
                line,
                Dialect::Manifest,
                sink,
            ),
            Some(kind) => emit(
                &field::<Str>(json, "apiVersion").unwrap_or_default(),
                &kind,
                json,
                line,
                sink,
            ),
            None if kind.is_empty() => untyped = Some((line, json.to_vec())),
            None => emit(api_version, kind, json, line, sink),
        }
        self.advance(length);
        Ok(untyped)
    }

    /// Calls `element` for each element of the object or array that starts here.
    fn each(
        &mut self,
        close: u8,
        mut element: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.advance(1);
        let mut is_first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            element(self)?;
        }
        self.advance(1);
        Ok(())
    }

    fn parse<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let length = self.value()?;
        let value = serde_json::from_slice(&self.buffer[self.at..self.at + length])
            .map_err(|error| syntax(self.line, &error))?;
        self.advance(length);
        Ok(value)
    }

    /// Brings the next value into the buffer, and returns its length.
    fn value(&mut self) -> Result<usize, Fault> {
        self.peek()?;
        loop {
            match extent(&self.buffer[self.at..]) {
                Extent::Length(0) => return Err(self.unexpected("a value")),
                Extent::Length(length) => return Ok(length),
                Extent::TooDeep => return Err(super::too_deep(self.line)),
                Extent::Incomplete if self.fill()? => {}
                Extent::Incomplete => {
                    return Err(Fault::new(
                        self.line,
                        "the JSON value that starts here is cut short",
                    ));
                }
            }
        }
    }

    fn expect(&mut self, wanted: u8) -> Result<(), Fault> {
        if self.peek()? != Some(wanted) {
            return Err(self.unexpected(&format!("`{}`", char::from(wanted))));
        }
        self.advance(1);
        Ok(())
    }

    fn unexpected(&self, wanted: &str) -> Fault {
        Fault::new(self.line, format!("not valid JSON: expected {wanted}"))
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let rest = self.buffer[self.at..].iter();
            self.advance(rest.take_while(|byte| byte.is_ascii_whitespace()).count());
            if self.at < self.buffer.len() || !self.fill()? {
                return Ok(self.buffer.get(self.at).copied());
            }
        }
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.at..self.at + length]).count();
        self.at += length;
    }

    fn fill(&mut self) -> Result<bool, Fault> {
        if !self.is_untouched {
            let done = self.held.unwrap_or(self.at);
            self.buffer.drain(..done);
            self.at -= done;
            self.held = self.held.map(|_| 0);
        }
        if self.buffer.len() >= MAX_OBJECT_BYTES {
            return Err(super::too_long(self.line));
        }
        // Doubling keeps the rescans of one long value linear.
        let more = self.buffer.len().max(1 << 18) as u64;
        Ok(self.reader.take(more).read_to_end(&mut self.buffer)? > 0)
    }
}

fn syntax(first_line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let message = message.split(" at line ").next().unwrap_or_default();
    Fault::new(
        first_line + error.line().saturating_sub(1),
        format!("not valid JSON: {message}"),
    )
}

fn emit(api_version: &str, kind: &str, json: &[u8], line: usize, sink: &mut Sink<'_>) {
    let is_known = Snapshot::kinds().any(|known| known.is(api_version, kind));
    if has_too_many_values(json) {
        return sink(Err(super::too_many(
            line,
            is_known || item_kind(kind).is_some(),
        )));
    }
    // The kinds that a snapshot keeps have their syntax checked as they are read.
    if !is_known && let Err(error) = serde_json::from_slice::<IgnoredAny>(json) {
        return sink(Err(syntax(line, &error)));
    }
    let locate = |path: &[String]| match serde_json::from_slice::<IgnoredAny>(json) {
        Err(error) => syntax(line, &error).line,
        Ok(_) => yaml::parse(&String::from_utf8_lossy(json), line)
            .ok()
            .and_then(|roots| Some(roots.first()?.line_of(path)))
            .unwrap_or(line),
    };
    sink(Ok(Manifest {
        template: None,
        api_version,
        kind,
        json,
        line,
        locate: &locate,
    }));
}
