//! Reading a list of violations, for the comparisons with the scheduler and the autoscalers.

use serde_json::Value;

/// Whether one of the violations is on the pod, or on an object of its own or of its claims. All of
/// those have the pod's name at the start of theirs, or after `pv-`.
pub fn names_pod_or_volume(violations: &Value, pod: &str) -> bool {
    let is_own = |name: &Value| {
        let name = name.as_str().unwrap_or_default().trim_start_matches("pv-");
        name.strip_prefix(pod)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let names_it = |violation: &Value| {
        let is_on_it = ["Pod", "PersistentVolume", "PersistentVolumeClaim"]
            .map(Value::from)
            .contains(&violation["object"]["kind"]);
        (is_on_it && is_own(&violation["object"]["name"])) || is_own(&violation["workload"]["name"])
    };
    violations.as_array().unwrap().iter().any(names_it)
}
