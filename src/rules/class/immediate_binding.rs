use crate::api::Severity;
use crate::aws::Driver;
use crate::remedy::{Remedy, ShellCommand};
use crate::rules::{Check, Context, Findings, Rule, Subject, advice};
use crate::snapshot::{BindingMode, Class, Kind, Object};
use crate::text;

pub const RULE: Rule = Rule {
    name: "ImmediateBinding",
    subject: Subject::Object(Kind::Class),
    severity: "warning",
    symptom: "A pod is Pending with a volume node affinity conflict from its first start.",
    cause: "The class makes a volume as soon as it is claimed, in a zone chosen without regard to \
            where the pod can run.",
    remedy: "Re-create the class with `volumeBindingMode: WaitForFirstConsumer`, or limit it to \
             one zone.",
    needs: &[],
    check: Check::Class(check),
};

fn check(
    cx: &Context<'_>,
    class: &Object<Class>,
    driver: &'static Driver,
    findings: &mut Findings,
) {
    if class.binding_mode != BindingMode::Immediate {
        return;
    }
    let listed = class.zones();
    let zones = listed
        .as_ref()
        .unwrap_or(&cx.fleet.installation(driver).zones);
    let among = match zones.len() {
        0 if listed.is_none() => "any zone".to_owned(),
        0 | 1 => {
            findings.skip_if(cx.fleet.unknown_groups([]).filter(|_| listed.is_none()));
            return;
        }
        _ => format!("any of {}", text::list(zones)),
    };
    let message = format!(
        "Class {} makes a volume at once, in {among}, before it is known where the pod can run.",
        class.name()
    );
    let remedy = Remedy::new("Set volumeBindingMode: WaitForFirstConsumer in its manifest.")
        .say("The field is immutable; this re-creates the class and touches no volume")
        .run(recreate(class));
    findings.report(&class.meta, Severity::Warning, message, remedy);
}

fn recreate(class: &Object<Class>) -> ShellCommand {
    let mut patch = serde_json::json!({"volumeBindingMode": BindingMode::WaitForFirstConsumer});
    // Whoever creates a class with a list becomes its author, so a managed list is left for the
    // webhook to make.
    if class.managed().is_some() {
        patch["allowedTopologies"] = serde_json::Value::Null;
    }
    advice::patch_class(class, &patch)
        .words("--dry-run=client -o yaml")
        .pipe(ShellCommand::new("kubectl replace --force -f -"))
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    #[test]
    fn a_class_that_names_no_mode_is_immediate() {
        RULE.fires(
            &[class("c").with(json!({"volumeBindingMode": null}))],
            "c",
            Warning,
        );
    }

    #[test]
    fn a_list_of_one_zone_leaves_no_choice() {
        RULE.is_quiet(&[class("c").with(immediate()).with(topology(ZONE, &[A]))]);
    }

    #[test]
    fn a_zone_parameter_leaves_no_choice() {
        RULE.is_quiet(&[in_tree("c", json!({"zone": A})).with(immediate())]);
    }

    #[test]
    fn a_cluster_in_one_zone_leaves_no_choice() {
        RULE.is_quiet(&[class("c").with(immediate()), node_class("default", &[A])]);
    }
}
