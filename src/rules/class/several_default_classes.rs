use std::cmp::Reverse;

use crate::api::{Severity, names};
use crate::aws::Driver;
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject};
use crate::snapshot::{Class, Kind, Object};
use crate::text;

pub const RULE: Rule = Rule {
    name: "SeveralDefaultClasses",
    subject: Subject::Object(Kind::Class),
    severity: "warning",
    symptom: "Claims that name no class get another class than was meant.",
    cause: "Several classes are marked as the default, by either annotation. The newest wins, so \
            re-creating one changes the winner.",
    remedy: "Unmark all but one.",
    needs: &[Kind::Class],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, _: &'static Driver, findings: &mut Findings) {
    if !class.is_default() {
        return;
    }
    let classes = cx.fleet.classes.iter();
    let others = classes.filter(|other| other.is_default() && other.name() != class.name());
    let mut defaults: Vec<_> = others.chain([class]).collect();
    // The API server's order. A class that is being created has no timestamp yet, and will be the
    // newest.
    let is_new = |class: &Object<Class>| cx.fleet.classes.named(class.name()).is_none();
    defaults.sort_by_key(|own| (Reverse((is_new(own), own.meta.created())), own.name()));
    let [winner, losers @ ..] = defaults.as_slice() else {
        return;
    };
    if losers.is_empty() {
        return;
    }
    let unmark = ShellCommand::new("kubectl annotate storageclass")
        .args(losers.iter().map(|class| class.name()))
        .args(names::DEFAULT_CLASS.map(|key| format!("{key}-")));
    let (all, winner) = (
        text::list(defaults.iter().map(|own| own.name())),
        winner.name(),
    );
    let message = format!("Classes {all} are all marked as the default. New claims get {winner}.");
    let remedy = Remedy::new(format!("To keep {winner} as the only default")).run(unmark);
    findings.report(&class.meta, Severity::Warning, message, remedy);
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    #[test]
    fn the_newest_default_wins_by_either_annotation() {
        let beta = json!({"storageclass.beta.kubernetes.io/is-default-class": "true"});
        let efs = class("efs").with(json!({"provisioner": "efs.csi.aws.com"}));
        let classes = [
            class("a").with(is_default()),
            efs.with(annotations(beta)).with(young()),
        ];
        let message = RULE.fires(&classes, "a", Warning).message;
        assert!(message.ends_with("New claims get efs."), "{message}");
    }

    #[test]
    fn an_annotation_that_says_false_marks_nothing() {
        let not_default = json!({"storageclass.kubernetes.io/is-default-class": "false"});
        RULE.is_quiet(&[
            class("a").with(is_default()),
            class("b").with(annotations(not_default)),
        ]);
    }
}
