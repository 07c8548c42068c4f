//! Does Karpenter launch a node where we say that it will?

use super::trials::karpenter::{ZONE_ID, shared_objects, trial};
use super::*;

/// Waits until Karpenter has written the status that the trial foresees.
pub fn await_status(cluster: &Cluster, pool: &Value) {
    let outline = |pool: &Value| {
        json!([
            kwok::condition(pool, "Ready"),
            pool["status"]["resources"]["cpu"]
        ])
    };
    becomes(&outline(pool), || outline(&cluster.get(pool)));
}

pub fn is_refusal(event: &Value) -> bool {
    event["source"]["component"] == "karpenter" && event["reason"] == "FailedScheduling"
}

fn outcome(claims: &[Value], trial: &Trial) -> Outcome {
    let Some(claim) = claims
        .iter()
        .find(|claim| claim["metadata"]["labels"]["trial"] == trial.name)
    else {
        return Outcome::Refused;
    };
    let allows = |key: &str, value: &str| {
        let mut own = items(&claim["spec"]["requirements"])
            .iter()
            .filter(|requirement| requirement["key"] == key);
        own.all(|requirement| {
            items(&requirement["values"]).contains(&json!(value))
                == (requirement["operator"] == "In")
        })
    };
    let zones = [A, B, C]
        .into_iter()
        .filter(|zone| allows(ZONE, zone) && allows(ZONE_ID, &format!("id-{zone}")));
    Outcome::Launched {
        group: text(&claim["metadata"]["labels"]["karpenter.sh/nodepool"]).to_owned(),
        zones: zones.map(str::to_owned).collect(),
    }
}

fn compare(comparison: &mut Comparison, version: &str, trials: &[Trial]) {
    let cluster = Cluster::start_new(&[]);
    kwok::install(&cluster, "1h");
    cluster.put_all(&shared_objects(version));
    let objects = || trials.iter().flat_map(|trial| &trial.objects);
    objects().for_each(|object| store(&cluster, &kwok::adapted(object)));
    let _karpenter = kwok::start(&cluster);
    objects()
        .filter(|object| object["kind"] == "NodePool")
        .for_each(|pool| await_status(&cluster, pool));

    let ours: Vec<Value> = trials
        .iter()
        .map(|trial| explained(&mut cluster.tool(BINARY), trial, &[]))
        .collect();
    let (_scheduler, placed) = schedule(&cluster, trials);
    settle(&cluster, 0, is_refusal);
    let claims = cluster.list("karpenter.sh/v1", "NodeClaim");
    for ((trial, ours), is_placed) in trials.iter().zip(&ours).zip(placed) {
        let theirs = if is_placed {
            Outcome::Placed
        } else {
            outcome(&claims, trial)
        };
        comparison.add(trial, &theirs, ours);
    }
}

#[test]
#[ignore = "needs Karpenter; run scripts/compare-autoscalers"]
fn our_verdict_is_karpenters_on_random_clusters() {
    let version = setting("KARPENTER_VERSION");
    let mut comparison = Comparison::new("karpenter", &version);
    let trials: Vec<Trial> = (first_seed()..).take(400).map(trial).collect();
    for batch in trials.chunks(50) {
        compare(&mut comparison, &version, batch);
    }
    comparison.finish();
}
