use crate::api::Severity;
use crate::rules::advice::SlotFreer;
use crate::rules::{Check, Context, Findings, Rule, SLOTS, Subject};
use crate::snapshot::Kind;

pub const RULE: Rule = Rule {
    name: "AttachLimitNear",
    subject: Subject::Object(Kind::Node),
    severity: "warning",
    symptom: "The next pod with a volume stays Pending although the node has cpu and memory to \
              spare.",
    cause: "90% to 100% of the node's attachment slots are used, counting migrated and inline \
            volumes. Autoscalers see free cpu and may add no node.",
    remedy: "Move pods with volumes to other nodes, or use more and smaller nodes.",
    needs: SLOTS,
    check: Check::Cluster(check),
};

fn check(cx: &Context<'_>, findings: &mut Findings) {
    findings.skip_if(cx.doubt(Kind::CsiNode));
    let freer = SlotFreer::new(cx);
    for (index, driver, slots) in cx.slots().iter() {
        let Some(limit) = cx.fleet.limit(index, driver) else {
            continue;
        };
        let (used, threshold) = (slots.used(), (limit - limit / 10).max(1));
        if !(threshold..=limit).contains(&used) || slots.refused > 0 {
            continue;
        }
        let node = &cx.fleet.nodes[index];
        findings.report(
            &node.meta,
            Severity::Warning,
            format!(
                "Node {} uses {used} of its {limit} attachment slots.",
                node.name()
            ),
            freer.remedy(
                "Once another node in its zone has room, move a pod there (one without an owner \
                 does not come back), and uncordon afterwards",
                index,
                driver,
                used - threshold + 1,
            ),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::rules::testing::*;

    #[test]
    fn nine_tenths_of_the_slots_is_near() {
        RULE.fires(&loaded(9, 10), "n1", Warning);
    }

    #[test]
    fn the_threshold_is_rounded_up() {
        RULE.is_quiet(&loaded(22, 25));
        RULE.fires(&loaded(23, 25), "n1", Warning);
    }

    #[test]
    fn an_inline_volume_takes_a_slot() {
        let volume = json!({"name": "v", "awsElasticBlockStore": {"volumeID": "vol-9"}});
        let inline = pod("inline", &[])
            .with(on("n1"))
            .with(spec(json!({"volumes": [volume]})));
        RULE.fires(&[loaded(8, 10), vec![inline]].concat(), "n1", Warning);
    }

    #[test]
    fn an_attachment_without_a_pod_takes_a_slot() {
        let lingering = vec![volume("left", A), attachment("left", "n1")];
        RULE.fires(&[loaded(8, 10), lingering].concat(), "n1", Warning);
    }

    #[test]
    fn a_node_over_its_limit_is_not_also_near_it() {
        RULE.is_quiet(&loaded(11, 10));
    }

    #[test]
    fn a_shared_and_attached_volume_takes_one_slot() {
        let shared = vec![
            pod("sharer", &["c0"]).with(on("n1")),
            attachment("c0", "n1"),
        ];
        RULE.is_quiet(&[loaded(8, 10), shared].concat());
    }
}
