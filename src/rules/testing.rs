//! What the tests beside each rule share. A method that ends in `_in` takes a whole cluster, and
//! the others add their objects to the healthy one.

use super::{Context, Finding, Report, Rule, evaluate};
pub use crate::api::Severity::{Error, Info, Warning};
pub use crate::api::{Severity, Violation};
pub use crate::fixtures::*;

pub fn report_of(objects: &[Value]) -> Report {
    let (fleet, workloads) = cluster(objects);
    evaluate(&Context::new(&fleet, &workloads, NOW))
}

impl Rule {
    /// Its violations, and why it was skipped.
    fn judge(&self, objects: &[Value]) -> (Vec<Violation>, Option<String>) {
        let report = report_of(objects);
        let found = report
            .findings
            .iter()
            .filter(|finding| finding.rule == self.name);
        let skipped = report
            .skipped
            .iter()
            .find(|skipped| skipped.rule == self.name);
        (
            found.map(Finding::to_violation).collect(),
            skipped.map(|skipped| skipped.reason.clone()),
        )
    }

    /// Its only violation, which must be on this object with this severity.
    #[track_caller]
    pub fn fires_in(&self, objects: &[Value], name: &str, severity: Severity) -> Violation {
        let (mut found, skipped) = self.judge(objects);
        let outline = found
            .iter()
            .map(|violation| (&*violation.object.name, violation.severity));
        assert_eq!(
            outline.collect::<Vec<_>>(),
            [(name, severity)],
            "skipped: {skipped:?}"
        );
        found.remove(0)
    }

    #[track_caller]
    pub fn is_quiet_in(&self, objects: &[Value]) {
        assert_eq!(self.judge(objects), (vec![], None));
    }

    #[track_caller]
    pub fn is_skipped_in(&self, objects: &[Value]) {
        let (found, skipped) = self.judge(objects);
        assert_eq!((found, skipped.is_some()), (vec![], true));
    }

    #[track_caller]
    pub fn fires(&self, objects: &[Value], name: &str, severity: Severity) -> Violation {
        self.fires_in(&base_with(objects), name, severity)
    }

    #[track_caller]
    pub fn is_quiet(&self, objects: &[Value]) {
        self.is_quiet_in(&base_with(objects));
    }

    #[track_caller]
    pub fn is_skipped(&self, objects: &[Value]) {
        self.is_skipped_in(&base_with(objects));
    }
}

/// `count` pods on n1, each with a volume of its own, under a limit.
pub fn loaded(count: usize, limit: usize) -> Vec<Value> {
    let one = |name: String| {
        [
            volume(&name, A),
            claim(&name),
            pod(&name, &[&name]).with(on("n1")),
        ]
    };
    (0..count)
        .flat_map(|index| one(format!("c{index}")))
        .chain([csi_node("n1", limit)])
        .collect()
}

/// A cluster without Karpenter: cluster-autoscaler, these groups, one node of `a`, and a parked
/// volume in zone b.
pub fn autoscaled(version: &str, groups: Value, more: &[Value]) -> Vec<Value> {
    let own = [
        policy(static_groups(groups)),
        driver(),
        autoscaler(version),
        node("n1", A).with(in_group("a")),
        csi_node("n1", 25),
    ];
    [
        &own,
        &[
            class("gp3"),
            stateful_set("db"),
            volume("data-db-0", B),
            claim("data-db-0"),
        ][..],
        more,
    ]
    .concat()
}

pub fn wants_gpu() -> Value {
    json!({"nodeSelector": {"accelerator": "gpu"}})
}
