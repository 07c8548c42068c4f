//! Every verdict that the real programs gave, held against the core.

use super::*;
use crate::answer::Answer;
use crate::aws::Zone;
use crate::explain::{Subject, explain};
use crate::fixtures::trials::cluster_autoscaler::{batch, batch_seeds};
use crate::fixtures::trials::{self, Tally, Trial, read_record};
use crate::k8s::Labels;
use crate::rules::{Context, evaluate};
use crate::snapshot::ManagedGroup;
use crate::text::Str;

fn explained(trial: &Trial, shared: &[Value], groups: Vec<ScalingGroup>) -> Value {
    let (fleet, workloads) = cluster_on_aws(&[shared, &trial.objects].concat(), groups);
    let pod = workloads.pods.get("default", &trial.name).unwrap();
    let explanation = explain(&fleet, &workloads, Subject::Pod(pod), NOW);
    // The pod is old, so an audit has to say what `explain` says, and may not be silent.
    let audit = json!(evaluate(&Context::new(&fleet, &workloads, NOW)).findings);
    let has_disk = Model::new(&fleet, &workloads)
        .consumers()
        .iter()
        .any(|consumer| consumer.required.has_disk());
    let is_on_a_class = audit
        .to_string()
        .contains(r#""severity":"Error","object":{"kind":"StorageClass""#);
    let needs_no_more = !has_disk || (is_on_a_class && explanation.waiting.helps != Answer::No);
    assert!(
        needs_no_more || names_pod_or_volume(&audit, &trial.name),
        "{}: {audit}",
        trial.name
    );
    json!(explanation)
}

#[test]
fn our_verdicts_are_karpenters() {
    let record = read_record(include_str!("../../../tests/verdicts/karpenter.txt"));
    let shared = trials::karpenter::shared_objects(record.version);
    let mut tally = Tally::default();
    for trial in record.seeds().map(trials::karpenter::trial) {
        tally.add(
            &trial,
            &record.outcome(&trial),
            &explained(&trial, &shared, Vec::new()),
        );
    }
    tally.assert_agreement();
}

fn field<T: serde::de::DeserializeOwned>(group: &Value, name: &str) -> T {
    serde_json::from_value(group[name].clone()).unwrap()
}

/// As AWS lists it.
fn scaling_group(trial: &Trial, group: &Value) -> ScalingGroup {
    let type_from = |place: &str| (group["typeFrom"] == place).then(|| field::<Str>(group, "type"));
    let nodes = trial
        .objects
        .iter()
        .filter(|object| object["metadata"]["labels"]["group"] == group["name"]);
    ScalingGroup {
        name: field(group, "name"),
        zones: field::<Vec<Zone>>(group, "zones"),
        max_size: field(group, "max"),
        desired: field(group, "desired"),
        tags: field::<Labels>(group, "tags"),
        instances: nodes
            .map(|node| format!("i-{}", field::<Str>(&node["metadata"], "name")).into())
            .collect(),
        instance_type: type_from("overrides"),
        managed: type_from("eks").map(|instance_type| ManagedGroup {
            labels: field(group, "labels"),
            taints: field(group, "taints"),
            instance_type: Some(instance_type),
            ..ManagedGroup::default()
        }),
        ..ScalingGroup::default()
    }
}

/// As cluster-autoscaler writes it.
fn status(trial: &Trial) -> Value {
    let describe = |group: &Value| {
        let health = json!({
            "status": group["state"],
            "cloudProviderTarget": group["desired"],
            "maxSize": group["max"],
        });
        json!({"name": group["name"], "health": health, "scaleUp": {"status": group["state"]}})
    };
    let listed = trial
        .groups
        .iter()
        .filter(|group| group["foundBy"] != "nothing");
    autoscaler_status(&json!({"nodeGroups": listed.map(describe).collect::<Value>()}).to_string())
}

#[test]
fn our_verdicts_are_cluster_autoscalers() {
    let record = read_record(include_str!(
        "../../../tests/verdicts/cluster-autoscaler.txt"
    ));
    let mut tally = Tally::default();
    for batch in batch_seeds(record.seeds().next().unwrap()).map(batch) {
        for trial in &batch.trials {
            let mut shared = batch.shared_objects(record.version);
            shared.extend(batch.writes_status.then(|| status(trial)));
            let groups = trial.groups.iter().map(|group| scaling_group(trial, group));
            tally.add(
                trial,
                &record.outcome(trial),
                &explained(trial, &shared, groups.collect()),
            );
        }
    }
    tally.assert_agreement();
}
