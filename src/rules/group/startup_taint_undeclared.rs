use crate::rules::refusals::declare_startup_taints;
use crate::rules::zero_gaps::shortfalls;
use crate::rules::{CONSUMER_KINDS, Check, Context, Findings, Rule, Subject};
use crate::text;

pub const RULE: Rule = Rule {
    name: "StartupTaintUndeclared",
    subject: Subject::NodeGroup,
    severity: "error at size zero, else warning",
    symptom: "A pod is Pending, and the right group stays at zero.",
    cause: "The group declares a taint that its nodes lose once they have started, such as the \
            driver's. cluster-autoscaler takes it for permanent, since none of its flags names \
            it, and no other group can take the volume.",
    remedy: "Name the taint's key in cluster-autoscaler's `--startup-taint`.",
    needs: CONSUMER_KINDS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    let found = shortfalls(cx, |group, gap| {
        if gap.has_unseen_flags && gap.taints.is_empty() {
            findings.skip(format!(
                "Group {} has a startup taint, and cluster-autoscaler's flags are not known.",
                group.name
            ));
        }
        !gap.taints.is_empty()
    });
    for shortfall in found {
        let (group, (severity, state)) = (shortfall.group, shortfall.severity(cx));
        let message = format!(
            "Group {} {state} size zero, where cluster-autoscaler takes its taint {} for \
             permanent. It will not scale up for claims {}.",
            group.name,
            text::list(&shortfall.taints),
            text::list(&shortfall.affected.claims)
        );
        let remedy = declare_startup_taints(shortfall.taints);
        let meta = cx.fleet.meta_of(group);
        findings.report_affecting(&shortfall.affected, &meta, severity, message, remedy);
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    fn tainted(more: &[Value]) -> Vec<Value> {
        let groups = json!([
            {"name": "a", "zones": [A], "minSize": 1},
            {"name": "b", "zones": [B], "taints": [ebs_taint()]},
        ]);
        autoscaled("v1.34.0", groups, more)
    }

    #[test]
    fn the_drivers_taint_is_not_built_in() {
        let remedy = RULE.fires_in(&tainted(&[]), "b", Error).remedy;
        assert!(
            remedy.contains(&format!("--startup-taint={TAINT}")),
            "{remedy}"
        );
    }

    #[test]
    fn a_group_whose_node_has_lost_it_is_a_warning() {
        RULE.fires_in(&tainted(&[node("n2", B).with(in_group("b"))]), "b", Warning);
    }

    #[test]
    fn any_flag_that_names_it_will_do_in_any_spelling() {
        for arguments in [
            json!([format!("--startup-taint={TAINT}")]),
            json!(["--ignore-taint", TAINT]),
            json!([format!("--status_taint={TAINT}")]),
            json!(["--startup-taint-prefix=ebs.csi.aws.com/"]),
            json!([
                "-c",
                format!("exec ./cluster-autoscaler \\\n --v=4 --startup-taint='{TAINT}'")
            ]),
        ] {
            RULE.is_quiet_in(&tainted(&[autoscaler_with("v1.36.1", &arguments)]));
        }
    }

    #[test]
    fn a_flag_takes_a_key_and_no_effect() {
        let arguments = json!([format!("--startup-taint={TAINT}:NoExecute")]);
        RULE.fires_in(
            &tainted(&[autoscaler_with("v1.34.0", &arguments)]),
            "b",
            Error,
        );
    }

    #[test]
    fn a_flag_from_an_unseen_variable_is_not_judged() {
        let arguments = json!(["--startup-taint=$(TAINT)"]);
        RULE.is_skipped_in(&tainted(&[autoscaler_with("v1.34.0", &arguments)]));
    }
}
