//! What to do about a violation, as data. Each output renders it in its own way, and none reads it
//! back.

use std::fmt;

use internment::ArcIntern;
use serde::{Serialize, Serializer};

use super::ShellCommand;
use crate::text;

/// In an outage, thousands of remedies have the same ones.
type Words = ArcIntern<String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remedy {
    /// Empty if a command says it all.
    summary: Words,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Something for a person to do or to weigh. Before a command, it has no full stop.
    Say(Words),
    Run(ShellCommand),
}

impl Remedy {
    pub fn new(summary: impl AsRef<str>) -> Self {
        Self {
            summary: text::printable(summary.as_ref()).into(),
            steps: Vec::new(),
        }
    }

    pub fn say(mut self, words: impl AsRef<str>) -> Self {
        self.steps
            .push(Step::Say(text::printable(words.as_ref()).into()));
        self
    }

    pub fn run(mut self, command: ShellCommand) -> Self {
        self.steps.push(Step::Run(command));
        self
    }

    /// Without spare capacity.
    pub fn shrunk(mut self) -> Self {
        self.steps.shrink_to_fit();
        for step in &mut self.steps {
            if let Step::Run(command) = step {
                command.shrink_to_fit();
            }
        }
        self
    }

    /// Goes on with all of another remedy.
    pub fn then(self, other: Self) -> Self {
        let mut joined = self.say(&*other.summary);
        joined.steps.extend(other.steps);
        joined
    }

    /// Each run of words, with the command that it leads up to, if any.
    pub fn passages(&self) -> Vec<(String, Option<&ShellCommand>)> {
        let mut passages = Vec::new();
        let mut words = String::clone(&self.summary);
        for step in &self.steps {
            match step {
                Step::Say(more) => {
                    if !words.is_empty() && !more.is_empty() {
                        words.push(' ');
                    }
                    words.push_str(more);
                }
                Step::Run(command) if words.is_empty() => {
                    passages.push((String::new(), Some(command)))
                }
                Step::Run(command) => passages.push((
                    std::mem::take(&mut words).trim_end_matches(':').to_owned() + ":",
                    Some(command),
                )),
            }
        }
        if !words.is_empty() {
            passages.push((words, None));
        }
        passages
    }

    /// Whole lines of shell, to be run in order.
    pub fn commands(&self) -> Vec<String> {
        let command = |step: &Step| match step {
            Step::Run(command) => Some(command.to_string()),
            Step::Say(_) => None,
        };
        self.steps.iter().filter_map(command).collect()
    }

    /// The remedy as one text of at most `max` bytes. Half a command is worse than none, so only
    /// words are cut.
    pub fn within(&self, max: usize) -> String {
        let whole = self.to_string();
        if whole.len() <= max {
            return whole;
        }
        let mut ending = self.commands().join(" && ");
        if ending.len() > max * 3 / 4 {
            "(the command is too long to show here; see `volumeguard audit`)"
                .clone_into(&mut ending);
        }
        let mut words = text::join(self.passages().into_iter().map(|(words, _)| words), " ");
        if ending.is_empty() {
            text::truncate(&mut words, max);
            return words;
        }
        words.truncate(words.trim_end_matches(':').len());
        text::truncate(&mut words, max - ending.len() - 2);
        format!("{words}: {ending}")
    }
}

impl From<ShellCommand> for Remedy {
    fn from(command: ShellCommand) -> Self {
        Self::default().run(command)
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (words, command)) in self.passages().into_iter().enumerate() {
            match (index, words.is_empty()) {
                (0, _) => {}
                (_, true) => f.write_str(" && ")?,
                // Words never go on a command's line after it.
                (_, false) => f.write_str("\n")?,
            }
            f.write_str(&words)?;
            if let Some(command) = command {
                write!(f, "{}{command}", if words.is_empty() { "" } else { " " })?;
            }
        }
        Ok(())
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uncordon(node: &str) -> ShellCommand {
        ShellCommand::new("kubectl uncordon").arg(node)
    }

    #[test]
    fn words_lead_up_to_their_commands() {
        let remedy = Remedy::new("Wait.")
            .say("Or else")
            .run(uncordon("a"))
            .run(uncordon("b"));
        assert_eq!(
            remedy.to_string(),
            "Wait. Or else: kubectl uncordon a && kubectl uncordon b"
        );
        assert_eq!(
            remedy.commands(),
            ["kubectl uncordon a", "kubectl uncordon b"]
        );
    }

    #[test]
    fn words_after_a_command_start_a_new_line() {
        assert_eq!(
            Remedy::from(uncordon("a")).say("Then wait.").to_string(),
            "kubectl uncordon a\nThen wait."
        );
    }

    #[test]
    fn a_limit_cuts_the_words_and_keeps_the_command() {
        let cut = Remedy::new("word ".repeat(100))
            .run(uncordon("a"))
            .within(200);
        assert!(
            cut.len() == 200 && cut.ends_with("...: kubectl uncordon a"),
            "{cut}"
        );
    }

    #[test]
    fn a_command_that_does_not_fit_is_left_out_whole() {
        let cut = Remedy::new("Do this")
            .run(uncordon(&"n".repeat(300)))
            .within(200);
        assert!(
            cut.starts_with("Do this: (the command is too long") && !cut.contains("kubectl"),
            "{cut}"
        );
    }
}
