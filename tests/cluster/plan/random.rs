//! What `plan` foretells, against what `audit` and kube-scheduler find once the change is made.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::with_crds;
use super::world::World;
use crate::scheduler::decision;
use crate::support::*;

const WORLDS: u64 = 60;
const SCHEDULED_WORLDS: usize = 25;

/// Rule, severity and object of each violation in a world.
fn outline(violations: &Value, world: &World) -> BTreeSet<[String; 3]> {
    let own = items(violations)
        .iter()
        .filter(|violation| text(&violation["object"]["name"]).contains(&world.name));
    own.map(|violation| {
        [
            &violation["rule"],
            &violation["severity"],
            &violation["object"]["name"],
        ]
        .map(|part| text(part).to_owned())
    })
    .collect()
}

type Trial = (World, World, Value);

/// Stores a world, and returns it with what it is to become and with the plan for that.
fn trial(cluster: &Cluster, shared: &[Value], seed: u64) -> Trial {
    let mut rng = Rng::with_seed(seed);
    let world = World::new(seed, &mut rng);
    let stored: Vec<Value> = world
        .objects()
        .iter()
        .chain(shared)
        .map(|object| cluster.put(object))
        .collect();
    std::fs::write(
        cluster.path("state.json"),
        json!({"kind": "List", "items": stored}).to_string(),
    )
    .unwrap();
    let (next, change) = world.changed(&mut rng);
    let mut plan = tool(BINARY);
    plan.args(["plan", "-o", "json", "--fail-on", "never", "--state"])
        .arg(cluster.path("state.json"))
        .args(&change.flags);
    if !change.manifests.is_empty() {
        plan.args(["-f", "-"]);
    }
    (
        world,
        next,
        run(&mut plan, &json!(change.manifests).to_string())
            .ok()
            .json(),
    )
}

#[test]
#[ignore = "takes a minute; .ci/extended runs it"]
fn plan_foretells_what_audit_and_the_scheduler_find() {
    let cluster = with_crds(&["karpenter-v1", "cluster-api"]);
    let shared = [driver(), class("gp3")];
    cluster.put_all(&shared);
    let first_seed: u64 = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let trials: Vec<_> = (first_seed..first_seed + WORLDS)
        .map(|seed| trial(&cluster, &shared, seed))
        .collect();

    let audit = || {
        cluster
            .sh("volumeguard audit -o json --fail-on never", "")
            .ok()
            .json()["violations"]
            .take()
    };
    let before = audit();
    for (world, next, _) in &trials {
        world.turn_into(next, &cluster);
    }
    let after = audit();
    for (world, _, plan) in &trials {
        let (before, after) = (outline(&before, world), outline(&after, world));
        assert_eq!(
            outline(&plan["introduced"], world),
            &after - &before,
            "introduced in {}: {plan:#}",
            world.name
        );
        assert_eq!(
            outline(&plan["resolved"], world),
            &before - &after,
            "resolved in {}: {plan:#}",
            world.name
        );
    }
    let count = |list: &str| {
        trials
            .iter()
            .filter(|(.., plan)| !stranded_claims(&plan[list]).is_empty())
            .count()
    };
    let (harmful, helpful) = (count("introduced"), count("resolved"));
    assert!(
        (15..=45).contains(&harmful) && helpful >= 2,
        "{harmful} strand a volume, and {helpful} resolve one"
    );

    assert_the_scheduler_agrees(&cluster, &trials[..SCHEDULED_WORLDS], &before);
}

/// With every node that could be launched, just the pods of stranded volumes find none.
fn assert_the_scheduler_agrees(cluster: &Cluster, sample: &[Trial], before: &Value) {
    let pods: Vec<Vec<Value>> = sample
        .iter()
        .map(|(_, next, _)| next.scale_up(cluster))
        .collect();
    let _scheduler = cluster.start_part("scheduler");
    for ((.., plan), pods) in sample.iter().zip(pods) {
        let foretold = &(&stranded_claims(before) - &stranded_claims(&plan["resolved"]))
            | &stranded_claims(&plan["introduced"]);
        for pod in pods {
            let claim = text(&pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]);
            let theirs = decision(cluster, &pod, &[]);
            assert_eq!(
                theirs.is_err(),
                foretold.contains(claim),
                "{claim}: {theirs:?}"
            );
        }
    }
}
