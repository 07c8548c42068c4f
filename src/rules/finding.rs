//! What the rules find. A finding becomes a [`Violation`] when it is stored or printed.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::{Affected, Rule, Subject};
use crate::api::{
    ClaimRef, MAX_MESSAGE, ObjectRef, Remedy, Severity, Skipped, Str, Summary, Violation, text,
};
use crate::snapshot::{Meta, Origin};

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// For a pool, this is the pool's own kind.
    pub subject: Subject,
    pub object: ObjectRef,
    pub message: String,
    pub remedy: Remedy,
    pub claim: Option<ClaimRef>,
    pub workload: Option<ObjectRef>,
    /// It holds only if the node groups that are known are all there are.
    pub is_in_doubt: bool,
    /// What an Event needs to point at the object.
    pub uid: uuid::Uuid,
    /// What a code annotation needs to point at it.
    pub origin: Option<Origin>,
}

impl Finding {
    pub fn to_violation(&self) -> Violation {
        Violation {
            rule: Str::new_static(self.rule),
            severity: self.severity,
            object: self.object.clone(),
            message: self.message.clone(),
            remedy: self.remedy.to_string(),
            commands: self.remedy.commands(),
            claim: self.claim.clone(),
            workload: self.workload.clone(),
        }
    }

    /// As [`Self::to_violation`], within the size that 200 of them may have in a status. No command
    /// is cut.
    pub fn to_short_violation(&self) -> Violation {
        let mut violation = self.to_violation();
        text::truncate(&mut violation.message, MAX_MESSAGE);
        violation.remedy = self.remedy.within(MAX_MESSAGE);
        if violation.commands.iter().map(String::len).sum::<usize>() > 2 * MAX_MESSAGE {
            violation.commands.clear();
        }
        violation
    }

    /// The message and the remedy as one text of at most [`MAX_MESSAGE`] bytes.
    pub fn to_short_text(&self) -> String {
        const LABEL: &str = " Remedy: ";
        let mut message = self.message.clone();
        let remedy = self
            .remedy
            .within(MAX_MESSAGE - LABEL.len() - message.len().min(MAX_MESSAGE / 3));
        text::truncate(&mut message, MAX_MESSAGE - LABEL.len() - remedy.len());
        format!("{message}{LABEL}{remedy}")
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_violation().serialize(serializer)
    }
}

/// What one rule finds.
pub(super) struct Findings {
    rule: &'static str,
    pub subject: Subject,
    pub found: Vec<Finding>,
    pub skipped: BTreeSet<String>,
}

impl Findings {
    pub fn of(rule: &Rule) -> Self {
        Self {
            rule: rule.name,
            subject: rule.subject,
            found: Vec::new(),
            skipped: BTreeSet::new(),
        }
    }

    pub fn report(&mut self, object: &Meta, severity: Severity, message: String, remedy: Remedy) {
        self.report_affecting(&Affected::default(), object, severity, message, remedy);
    }

    pub fn report_affecting(
        &mut self,
        affected: &Affected<'_>,
        object: &Meta,
        severity: Severity,
        message: String,
        remedy: Remedy,
    ) {
        if object.ignored {
            return;
        }
        self.found.push(Finding {
            rule: self.rule,
            severity,
            subject: self.subject,
            object: object.reference(self.subject.name()),
            message: text::printable(message),
            remedy,
            claim: affected.claim(),
            workload: affected.workload(),
            is_in_doubt: false,
            uid: object.uid,
            origin: object.origin,
        });
    }

    /// Marks what has been found of this object just now as depending on groups that are not known.
    pub fn put_in_doubt(&mut self, object: &Meta) {
        if let Some(last) = self.found.last_mut().filter(|_| !object.ignored) {
            last.is_in_doubt = true;
        }
    }

    /// Says that some object could not be judged.
    pub fn skip(&mut self, reason: String) {
        self.skipped.insert(reason);
    }

    /// Skips if there is a reason to, and says whether there was.
    pub fn skip_if(&mut self, reason: Option<String>) -> bool {
        reason.map(|reason| self.skip(reason)).is_some()
    }
}

#[derive(Default)]
pub struct Report {
    /// Worst first, then by rule and object.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// What could not be read. With any, a report without findings is not a clean one.
    pub problems: Vec<String>,
}

impl Report {
    pub fn summary(&self) -> Summary {
        let count = |severity: Severity| {
            self.findings
                .iter()
                .filter(|finding| finding.severity == severity)
                .count()
        };
        Summary {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            infos: count(Severity::Info),
        }
    }
}
