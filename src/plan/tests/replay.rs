//! What came of each random change under the real Karpenter and scheduler, held against `plan`.

use super::*;
use crate::fixtures::trials::{Forecasts, changes, read_record};

#[test]
fn our_verdicts_foretell_what_came_of_the_recorded_changes() {
    let record = read_record(include_str!("../../../tests/verdicts/changes.txt"));
    let (shared, mut forecasts) = (
        changes::shared_objects(record.version),
        Forecasts::default(),
    );
    for trial in record.seeds().map(changes::trial) {
        let is_deleted = |own: &Value| own["metadata"]["deletionTimestamp"].is_string();
        let (deleted, applied): (Vec<_>, Vec<_>) =
            trial.change.iter().cloned().partition(is_deleted);
        let mut scenario = if applied.is_empty() {
            Scenario::default()
        } else {
            applying(&applied)
        };
        for own in &deleted {
            scenario = scenario.deleting(Kind::NodePool, own["metadata"]["name"].as_str().unwrap());
        }
        let plan = scenario.on(&[&shared[..], &trial.objects].concat());
        let has_error = plan
            .all_introduced()
            .any(|own| own.severity == Severity::Error);
        forecasts.add(
            &trial,
            &record.outcome(&trial),
            &json!(plan.safety(true)),
            has_error,
        );
    }
    forecasts.assert_agreement();
}
