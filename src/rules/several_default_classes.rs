use super::{Check, Context, Findings, Rule};
use crate::api::text::{self, quote};
use crate::api::{Severity, names};
use crate::snapshot::{Class, Kind, Object};

pub const RULE: Rule = Rule {
    name: "SeveralDefaultClasses",
    object: "StorageClass",
    severity: "warning",
    symptom: "Claims that name no class get another class than was meant.",
    cause: "Several classes are marked as the default, by either annotation. The newest wins, so re-creating \
        one changes the winner.",
    remedy: "Unmark all but one.",
    needs: &[Kind::Class],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    if !class.is_default() {
        return;
    }
    let others =
        cx.fleet.snapshot.classes.iter().filter(|other| other.is_default() && other.name() != class.name());
    let mut defaults: Vec<_> = others.chain([class]).collect();
    // The API server's order. A class that is being created has no timestamp yet, and will be the newest.
    let is_new = |class: &Object<Class>| cx.fleet.snapshot.classes.named(class.name()).is_none();
    defaults.sort_by_key(|class| (std::cmp::Reverse((is_new(class), class.meta.created())), class.name()));
    let [winner, losers @ ..] = defaults.as_slice() else { return };
    if losers.is_empty() {
        return;
    }
    findings.report(
        &class.meta,
        Severity::Warning,
        format!(
            "Classes {} are all marked as the default. New claims get {}.",
            text::list(defaults.iter().map(|c| c.name())),
            winner.name()
        ),
        format!(
            "To keep {} as the only default: kubectl annotate storageclass {} {}",
            winner.name(),
            text::join(losers.iter().map(|class| quote(class.name())), " "),
            text::join(names::DEFAULT_CLASS.map(|key| format!("{key}-")), " ")
        ),
    );
}
