//! Writing for a person: width, colour, progress, and a pipe that closes early.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::api::{Severity, text};

/// Writes to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Writes one line to standard error.
pub fn complain(label: &str, message: &str) {
    _ = writeln!(io::stderr(), "{label}: {}", text::printable(message));
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl From<Severity> for Style {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Red,
            Severity::Warning => Self::Yellow,
            Severity::Info => Self::Cyan,
        }
    }
}

/// Text on its way to standard output.
pub struct Page {
    text: String,
    pub width: usize,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Self {
        let columns = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            text: String::new(),
            width: columns.unwrap_or(80).clamp(40, 120),
            has_colour: io::stdout().is_terminal() && !is_plain,
        }
    }

    /// Also makes the text safe to print: names come from the cluster.
    pub fn paint(&self, style: Style, text: &str) -> String {
        self.colour(style, &text::printable(text))
    }

    pub fn colour(&self, style: Style, text: &str) -> String {
        if self.has_colour { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_owned() }
    }

    /// Adds a line as it is.
    pub fn line(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }

    pub fn heading(&mut self, heading: &str) {
        if !self.text.is_empty() {
            self.line("");
        }
        self.line(&self.paint(Style::Bold, heading));
    }

    /// Wraps at spaces only, so that a name can be copied.
    pub fn paragraph(&mut self, indent: usize, paragraph: &str) {
        let indent = " ".repeat(indent);
        let options = textwrap::Options::new(self.width)
            .initial_indent(&indent)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.line(&textwrap::fill(&text::printable(paragraph), options));
    }

    /// A remedy's command gets a line of its own and is never wrapped, so that it can be pasted.
    pub fn remedy(&mut self, indent: usize, label: &str, remedy: &str) {
        let start = |program: &str| {
            if remedy.starts_with(program) {
                Some(0)
            } else {
                remedy.find(&format!(": {program}")).map(|colon| colon + 2)
            }
        };
        let command = ["kubectl ", "volumeguard ", "aws "].into_iter().filter_map(start).min();
        let (prose, command) = remedy.split_at(command.unwrap_or(remedy.len()));
        let prose = format!("{label} {prose}");
        if !prose.trim().is_empty() {
            self.paragraph(indent, prose.trim());
        }
        if !command.is_empty() {
            self.line(&format!("{:indent$}  {}", "", self.paint(Style::Green, command)));
        }
    }

    /// A unified diff, which `git apply` takes.
    pub fn diff(&mut self, name: &str, old: &str, new: &str) {
        let name = name.trim_start_matches('/');
        let diff = similar::TextDiff::from_lines(old, new)
            .unified_diff()
            .header(&format!("a/{name}"), &format!("b/{name}"))
            .to_string();
        for line in diff.split_terminator('\n') {
            self.line(&match line.as_bytes().first() {
                Some(b'+') => self.colour(Style::Green, line),
                Some(b'-') => self.colour(Style::Red, line),
                Some(b'@') => self.colour(Style::Cyan, line),
                _ => line.to_owned(),
            });
        }
    }

    pub fn print(&mut self) -> anyhow::Result<()> {
        print(&std::mem::take(&mut self.text))
    }
}

/// Counts objects on standard error once a read has taken a while: in place on a terminal, seldom in a log.
pub struct Progress {
    objects: Cell<usize>,
    next: Cell<Instant>,
    is_terminal: bool,
    is_shown: Cell<bool>,
}

impl Progress {
    pub fn new() -> Self {
        let is_terminal = io::stderr().is_terminal();
        let next = Instant::now() + Duration::from_secs(if is_terminal { 1 } else { 3 });
        Self { objects: Cell::new(0), next: Cell::new(next), is_terminal, is_shown: Cell::new(false) }
    }

    pub fn tick(&self) {
        self.objects.set(self.objects.get() + 1);
        if Instant::now() >= self.next.get() {
            let (end, pause) = if self.is_terminal { ('\r', 200) } else { ('\n', 10_000) };
            _ = write!(io::stderr(), "Reading: {} objects so far{end}", self.objects.get());
            self.next.set(Instant::now() + Duration::from_millis(pause));
            self.is_shown.set(true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal && self.is_shown.get() {
            _ = write!(io::stderr(), "{:40}\r", "");
        }
    }
}
