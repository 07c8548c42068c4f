use super::{Check, Context, Findings, Rule, remedy};
use crate::api::Severity;
use crate::api::text::{self, quote};
use crate::snapshot::{BindingMode, Class, Object};

pub const RULE: Rule = Rule {
    name: "ImmediateBinding",
    object: "StorageClass",
    severity: "warning",
    symptom: "A pod is Pending with a volume node affinity conflict from its first start.",
    cause: "The class makes a volume as soon as it is claimed, in a zone chosen without regard to where the \
        pod can run.",
    remedy: "Re-create the class with `volumeBindingMode: WaitForFirstConsumer`, or limit it to one zone.",
    needs: &[],
    check: Check::Class(check),
};

fn check(cx: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    if class.binding_mode != BindingMode::Immediate {
        return;
    }
    let listed = class.zones();
    let zones = listed.as_ref().unwrap_or(&cx.fleet.zones);
    let among = match zones.len() {
        0 if listed.is_none() => "any zone".to_owned(),
        0 | 1 => {
            findings.skip_if(cx.groups_in_doubt().filter(|_| listed.is_none()));
            return;
        }
        _ => format!("any of {}", text::list(zones)),
    };
    let mut patch = serde_json::json!({"volumeBindingMode": BindingMode::WaitForFirstConsumer});
    // Whoever creates a class with a list becomes its author, so a managed list is left for the webhook to make.
    if class.managed().is_some() {
        patch["allowedTopologies"] = serde_json::Value::Null;
    }
    findings.report(
        &class.meta,
        Severity::Warning,
        format!("Class {} makes a volume at once, in {among}, before it is known where the pod can run.", class.name()),
        format!(
            "Set volumeBindingMode: WaitForFirstConsumer in its manifest. The field is immutable; this re-creates the \
             class and touches no volume: {} --dry-run=client -o yaml | kubectl replace --force -f -",
            remedy::merge_patch(&format!("storageclass {}", quote(class.name())), &patch)
        ),
    );
}
