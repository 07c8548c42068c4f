//! Runs the rules, and applies the policy's settings and the opt-outs to what they find.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, RULES, Rule};
use crate::api::{ObjectRef, Severity, Skipped, Str, Summary, Timestamp, Violation, WebhookReach};
use crate::capacity::{Fleet, Model};
use crate::snapshot::{Class, Half, Kind, Meta, Object, Origin, Pool, State, Workloads};

/// For each node that an attachment names and the cluster lacks: when it was first seen gone.
pub type GoneSince = BTreeMap<Str, Timestamp>;

pub struct Context<'a> {
    pub model: Model<'a>,
    pub fleet: &'a Fleet,
    pub workloads: &'a Workloads,
    pub now: Timestamp,
    pub gone_since: &'a GoneSince,
    pub webhook: WebhookReach,
}

impl<'a> Context<'a> {
    pub fn new(fleet: &'a Fleet, workloads: &'a Workloads, now: Timestamp) -> Self {
        static NEVER_SEEN: GoneSince = GoneSince::new();
        Self {
            model: Model::new(fleet, workloads),
            fleet,
            workloads,
            now,
            gone_since: &NEVER_SEEN,
            webhook: WebhookReach::Unknown,
        }
    }

    pub(super) fn has_outlasted_grace(&self, since: Timestamp) -> bool {
        self.fleet.policy.has_outlasted_grace(since, self.now)
    }

    pub fn is_old(&self, meta: &Meta) -> bool {
        self.has_outlasted_grace(meta.created())
    }

    /// Why nobody can say that no group fits, if so.
    pub fn groups_in_doubt(&self) -> Option<String> {
        match self.fleet.gaps.first() {
            Some(gap) => Some(format!("Not every node group is known. {}", gap.message)),
            None => self.fleet.groups.is_empty().then(|| "No node and no node group is known.".to_owned()),
        }
    }

    /// Why an object of this kind that is not here may exist all the same, if so.
    pub(super) fn doubt(&self, kind: Kind) -> Option<String> {
        let table = self.fleet.snapshot.table(kind).or_else(|| self.workloads.table(kind))?;
        let omitted = || {
            (*table.state() == State::Omitted)
                .then(|| format!("the files do not show the cluster's {}", kind.served().plural))
        };
        table.problem(kind).or_else(omitted)
    }

    fn unreadable(&self, kind: Kind) -> Option<String> {
        let table = self.fleet.snapshot.table(kind).or_else(|| self.workloads.table(kind))?;
        table
            .problem(kind)
            .filter(|_| matches!(table.state(), State::Unsynced | State::Unavailable(_) | State::Failed(_)))
    }
}

/// A violation, with what an Event or a code annotation needs to point at its object.
#[derive(Clone, Debug)]
pub struct Finding {
    pub violation: Violation,
    pub uid: uuid::Uuid,
    pub origin: Option<Origin>,
}

/// What one rule finds.
pub(super) struct Findings {
    rule: &'static str,
    kind: &'static str,
    found: Vec<Finding>,
    skipped: BTreeSet<String>,
}

impl Findings {
    pub fn report(&mut self, object: &Meta, severity: Severity, message: String, remedy: String) {
        if !object.ignored {
            let (uid, origin, object) = (object.uid, object.origin, object.reference(self.kind));
            let violation = Violation { rule: Str::new_static(self.rule), severity, object, message, remedy };
            self.found.push(Finding { violation, uid, origin });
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
    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.findings.iter().map(|finding| &finding.violation)
    }

    pub fn summary(&self) -> Summary {
        let count = |severity| self.violations().filter(|violation| violation.severity == severity).count();
        Summary {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            infos: count(Severity::Info),
        }
    }
}

pub fn evaluate(cx: &Context<'_>) -> Report {
    let snapshot = &cx.fleet.snapshot;
    let mut report = run(
        cx,
        |_| true,
        |rule, findings| match rule.check {
            Check::Class(_) if findings.skip_if(cx.unreadable(Kind::Class)) => {}
            Check::Class(_) => {
                snapshot.classes.iter().for_each(|class| check_class(cx, rule, class, findings))
            }
            Check::Pool(_) => {
                findings.skip_if(cx.unreadable(Kind::NodePool).or_else(|| cx.unreadable(Kind::Provisioner)));
                snapshot.pools().for_each(|pool| check_pool(cx, rule, pool, findings));
            }
            Check::Cluster(check) => check(cx, findings),
        },
    );
    report.problems = problems(cx.fleet, cx.workloads);
    report
}

/// What could not be read, one sentence each.
pub fn problems(fleet: &Fleet, workloads: &Workloads) -> Vec<String> {
    let all: BTreeSet<_> = fleet.problems().into_iter().chain(workloads.problems()).collect();
    all.into_iter().collect()
}

pub fn judge_class(cx: &Context<'_>, class: &Object<Class>) -> Report {
    run(
        cx,
        |rule| matches!(rule.check, Check::Class(_)),
        |rule, findings| check_class(cx, rule, class, findings),
    )
}

pub fn judge_pool(cx: &Context<'_>, pool: &Object<Pool>) -> Report {
    run(
        cx,
        |rule| matches!(rule.check, Check::Pool(_)),
        |rule, findings| check_pool(cx, rule, pool, findings),
    )
}

fn check_class(cx: &Context<'_>, rule: &Rule, class: &Object<Class>, findings: &mut Findings) {
    if let (Check::Class(check), true) = (&rule.check, class.is_ebs()) {
        check(cx, class, findings);
    }
}

fn check_pool(cx: &Context<'_>, rule: &Rule, pool: &Object<Pool>, findings: &mut Findings) {
    if let (Check::Pool(check), true) = (&rule.check, pool.template.is_aws && !pool.meta.deleting) {
        findings.kind = pool.kind.kind().name();
        check(cx, pool, findings);
    }
}

fn run(cx: &Context<'_>, applies: impl Fn(&Rule) -> bool, check: impl Fn(&Rule, &mut Findings)) -> Report {
    let mut report = Report::default();
    for rule in RULES.iter().filter(|rule| applies(rule)) {
        let settings = cx.fleet.policy.rules.get(rule.name);
        if settings.is_some_and(|settings| !settings.enabled) {
            continue;
        }
        let mut findings =
            Findings { rule: rule.name, kind: rule.object, found: Vec::new(), skipped: BTreeSet::new() };
        if !findings.skip_if(rule.needs.iter().find_map(|&kind| cx.unreadable(kind))) {
            check(rule, &mut findings);
        }
        let mut found = findings.found;
        if let Some(settings) = settings {
            found.retain(|finding| {
                !settings.exclude.iter().any(|entry| is_named(&finding.violation.object, entry))
            });
            for violation in found.iter_mut().map(|finding| &mut finding.violation) {
                violation.severity = settings.severity.unwrap_or(violation.severity);
            }
        }
        // One violation a rule and object, and always the same one whatever order the tables are in.
        found.sort_unstable_by(|a, b| {
            let (a, b) = (&a.violation, &b.violation);
            (&a.object, a.severity, &a.message, &a.remedy)
                .cmp(&(&b.object, b.severity, &b.message, &b.remedy))
        });
        found.dedup_by(|a, b| a.violation.object == b.violation.object);
        report.findings.append(&mut found);
        report.skipped.extend(
            findings.skipped.into_iter().take(1).map(|reason| Skipped { rule: rule.name.into(), reason }),
        );
    }
    report.findings.sort_by(|a, b| {
        (a.violation.severity, &a.violation.rule).cmp(&(b.violation.severity, &b.violation.rule))
    });
    report.skipped.sort();
    report
}

/// A bare name matches in every namespace.
fn is_named(object: &ObjectRef, entry: &str) -> bool {
    object.name == entry || entry.split_once('/') == Some((&object.namespace, &object.name))
}
