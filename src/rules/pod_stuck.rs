use foldhash::HashSet;

use super::{Affected, Check, Context, FIT, Finding, Findings, Rule, Subject, remedy_for_pod};
use crate::api::{Severity, Str, text};
use crate::capacity::{Launch, Need, PodFit, Usage};
use crate::snapshot::{Kind, NodeIndex};

pub const RULE: Rule = Rule {
    name: "PodStuck",
    subject: Subject::Object(Kind::Pod),
    severity: "error; warning while not every node group is known",
    symptom: "A pod with a volume has been Pending for longer than the grace period, and no node \
              is added.",
    cause: "No node fits it. A group's node would, but its autoscaler launches none: the pool is \
            at its limits or not Ready, or the group is at its greatest size, in backoff or not \
            scaled at all. The message says which.",
    remedy: "Remove what holds the group back.",
    needs: FIT,
    check: Check::Remainder(check),
};

fn check(cx: &Context<'_>, earlier: &[Finding], findings: &mut Findings) {
    let explained = Explained::new(earlier);
    for usage in cx
        .model
        .waiting_usages()
        .filter(|usage| usage.demand.has_disk())
    {
        let Some(pod) = usage
            .pod
            .filter(|pod| cx.is_old(&pod.meta) && !explained.covers(usage))
        else {
            continue;
        };
        let fit = PodFit::new(&cx.model, pod);
        let launches = fit.launches();
        let mut causes = Vec::new();
        let mut may_launch = false;
        for (group, launch) in &launches {
            match launch {
                Launch::Yes(_) | Launch::Unknown(..) => may_launch = true,
                Launch::Refused(..) if explained.has(Subject::NodeGroup, "", &group.name) => {}
                Launch::Refused(..) => causes.push(format!("{} would fit {launch}", group.name)),
                Launch::Misfits(_) => {}
            }
        }
        let nodes = &cx.fleet.snapshot.nodes;
        let has_room = |index: NodeIndex| {
            fit.node_misfits(index).is_empty()
                || (!cx.is_old(&nodes[index].meta) && fit.fits_once_booted(index))
        };
        if may_launch || causes.is_empty() || nodes.indexes().any(has_room) {
            continue;
        }
        let (severity, doubt) = match cx.groups_in_doubt() {
            Some(_) => (Severity::Warning, " Not every node group is known."),
            None => (Severity::Error, ""),
        };
        let message = format!(
            "Pod {} fits no node, and no group launches one. A node of {}.{doubt}",
            pod.meta.key,
            text::join(causes.iter().take(3), ". One of ")
        );
        let remedy = remedy_for_pod(&fit, &launches).unwrap_or_default();
        findings.report_affecting(
            &Affected::of(usage, Need::is_disk),
            &pod.meta,
            severity,
            message,
            remedy,
        );
    }
}

/// The objects that already have an error.
struct Explained<'f>(HashSet<(&'static str, &'f str, &'f str)>);

impl<'f> Explained<'f> {
    fn new(earlier: &'f [Finding]) -> Self {
        let errors = earlier
            .iter()
            .filter(|finding| finding.severity == Severity::Error);
        Self(
            errors
                .map(|finding| {
                    (
                        finding.subject.name(),
                        &*finding.object.namespace,
                        &*finding.object.name,
                    )
                })
                .collect(),
        )
    }

    fn has(&self, subject: Subject, namespace: &str, name: &Str) -> bool {
        self.0.contains(&(subject.name(), namespace, name))
    }

    fn covers(&self, usage: &Usage<'_>) -> bool {
        let key = &usage.owner.key;
        let is_covered = |need: &Need<'_>| {
            need.claim().is_some_and(|claim| {
                self.has(Subject::Object(Kind::Claim), &key.namespace, claim.name())
            }) || need
                .bound_disk()
                .is_some_and(|volume| self.has(Subject::Object(Kind::Volume), "", volume.name()))
        };
        self.has(Subject::Object(Kind::Pod), &key.namespace, &key.name)
            || usage.demand.needs.iter().any(is_covered)
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    /// A pod whose volume is in zone b, where the only pool has no node and is at its limit.
    fn waiting(more: &[Value]) -> Vec<Value> {
        let full = json!({"spec": {"limits": {"cpu": 16}}, "status": {"resources": {"cpu": "16"}}});
        [
            &[
                pool("general").with(full),
                volume("c", B),
                claim("c"),
                pod("db", &["c"]),
            ],
            more,
        ]
        .concat()
    }

    #[test]
    fn a_pool_at_its_limit_is_the_cause() {
        let violation = RULE.fires(&waiting(&[]), "db", Error);
        assert_eq!(
            violation.message,
            "Pod default/db fits no node, and no group launches one. A node of general would fit \
             in us-east-1b, but the pool has used up its limits (cpu: 16 of 16 used)."
        );
        assert!(
            violation
                .remedy
                .starts_with("Raise cpu in the limits of pool general")
        );
    }

    #[test]
    fn a_cordoned_node_is_another_way_out() {
        let cordoned = node("n2", B).with(spec(json!({"unschedulable": true})));
        assert_eq!(
            RULE.fires(&waiting(&[cordoned]), "db", Error).commands,
            ["kubectl uncordon n2"]
        );
    }

    #[test]
    fn it_is_a_warning_while_a_group_is_unknown() {
        RULE.fires(&waiting(&[unknown_pool()]), "db", Warning);
    }

    #[test]
    fn another_pool_is_a_way_out() {
        RULE.is_quiet(&waiting(&[pool("spare")]));
    }

    #[test]
    fn a_new_pod_gets_grace() {
        RULE.is_quiet(&waiting(&[pod("db", &["c"]).with(young())]));
    }

    #[test]
    fn a_node_that_is_booting_is_on_its_way() {
        let booting = node("n2", B)
            .with(young())
            .with(spec(json!({"taints": [ebs_taint()]})));
        RULE.is_quiet(&waiting(&[booting]));
    }

    #[test]
    fn so_is_a_node_claim_without_a_node() {
        RULE.is_quiet(&waiting(&[
            node_claim("first", "general"),
            node_claim("second", "general"),
        ]));
    }

    #[test]
    fn a_group_with_an_error_of_its_own_is_not_reported_twice() {
        let groups = json!([{"name": "a", "zones": [A, B], "minSize": 1}]);
        RULE.is_quiet_in(&autoscaled(
            "v1.34.0",
            groups,
            &[pod("db-0", &["data-db-0"])],
        ));
    }
}
