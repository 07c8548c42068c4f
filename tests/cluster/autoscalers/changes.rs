//! Does a change leave a pod Pending where `plan` says that it will, and nowhere else?
//!
//! Karpenter says which nodes have drifted and launches new ones, and kube-scheduler places the
//! pods. The test is the kubelet and the workloads' controllers, and removes the drifted nodes.

use std::collections::BTreeSet;

use super::trials::Forecasts;
use super::trials::changes::{pod_of, ready_node, shared_objects, trial};
use super::*;

const POOL: &str = "karpenter.sh/nodepool";
const CPU: &str = "karpenter.k8s.aws/instance-cpu";
const MOST_ROUNDS: usize = 60;

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn claims(cluster: &Cluster) -> Vec<Value> {
    cluster.list("karpenter.sh/v1", "NodeClaim")
}

/// kwok gives a NodeClaim only the capacity that its pods request, so that a pool's limit would
/// not hold. This gives it that of its type, as the AWS provider does.
fn count_whole_instances(cluster: &Cluster) {
    let of = |kind: &str| object("admissionregistration.k8s.io/v1beta1", kind, "capacity");
    let rule = json!({
        "apiGroups": ["karpenter.sh"],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["nodeclaims/status"],
    });
    let patch = format!(
        "[JSONPatch{{op: 'add', path: '/status/capacity/cpu', value: \
         object.metadata.labels['{CPU}']}}]"
    );
    cluster.put(&of("MutatingAdmissionPolicy").with(spec(json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "up", "expression": "object.?status.?capacity.hasValue()"}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        "reinvocationPolicy": "Never",
    }))));
    cluster
        .put(&of("MutatingAdmissionPolicyBinding").with(spec(json!({"policyName": "capacity"}))));
}

/// The NodeClaim from which Karpenter would have launched one of a trial's nodes.
fn claim_for(cluster: &Cluster, node: &Value) -> Value {
    let own = &node["metadata"]["labels"];
    let has_hash =
        |pool: &Value| pool["metadata"]["annotations"]["karpenter.sh/nodepool-hash"].is_string();
    let pool = wait("the pool's hash", || {
        Some(cluster.get(&pool(text(&own[POOL]))))
            .filter(has_hash)
            .ok_or(())
    });
    let requirements = [ZONE, "node.kubernetes.io/instance-type"]
        .map(|key| requirement(key, "In", &[text(&own[key])]));
    let owner = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "name": name(&pool),
        "uid": pool["metadata"]["uid"],
    });
    node_claim(name(node), name(&pool))
        .with(pool["spec"]["template"].clone())
        .with(annotations(pool["metadata"]["annotations"].clone()))
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .with(spec(
            json!({"requirements": requirements, "resources": {"requests": {"cpu": "1m"}}}),
        ))
}

/// Gives each launched NodeClaim its node. Says whether there was one.
fn register_nodes(cluster: &Cluster) -> bool {
    let mut registered = BTreeSet::new();
    wait("the nodes", || {
        let mut waiting = claims(cluster);
        waiting.retain(|claim| kwok::condition(claim, "Initialized") != "True");
        for claim in waiting
            .iter()
            .filter(|claim| claim["status"]["providerID"].is_string())
        {
            let own = &claim["metadata"]["labels"];
            if registered.insert(name(claim).to_owned()) {
                assert_eq!(claim["status"]["capacity"]["cpu"], own[CPU]);
                let mebibytes =
                    text(&claim["status"]["allocatable"]["memory"]).trim_end_matches("Mi");
                let node = ready_node(
                    name(claim),
                    text(&own[ZONE]),
                    text(&own[CPU]).parse().unwrap(),
                    mebibytes.parse::<u32>().unwrap() + 10,
                );
                let taint = json!({"key": "karpenter.sh/unregistered", "effect": "NoExecute"});
                let fields =
                    json!({"providerID": claim["status"]["providerID"], "taints": [taint]});
                cluster.put(&csi_node(name(claim), 25));
                cluster
                    .request(
                        "POST",
                        "/api/v1/nodes",
                        &node.with(labels(own.clone())).with(spec(fields)),
                    )
                    .unwrap();
            }
        }
        waiting.first().map_or(Ok(()), |claim| Err(claim.clone()))
    });
    !registered.is_empty()
}

/// Without waiting for Karpenter to drain it.
fn remove(cluster: &Cluster, object: &Value) {
    until("an object to go", || {
        _ = cluster.request("DELETE", &Cluster::url(object), &Value::Null);
        _ = cluster.try_patch(object, &json!({"metadata": {"finalizers": null}}));
        cluster.get(object).is_null()
    });
}

/// Removes the nodes that have drifted or have lost their pool, with their pods.
fn remove_doomed_nodes(cluster: &Cluster) -> bool {
    let pools = cluster.list("karpenter.sh/v1", "NodePool");
    let mut doomed = claims(cluster);
    doomed.retain(|claim| {
        let has_pool = pools
            .iter()
            .any(|pool| claim["metadata"]["labels"][POOL] == name(pool));
        !has_pool || kwok::condition(claim, "Drifted") == "True"
    });
    for own in cluster.list("v1", "Pod") {
        if doomed
            .iter()
            .any(|claim| own["spec"]["nodeName"] == name(claim))
        {
            cluster.delete(&pod(name(&own), &[]));
        }
    }
    for claim in &doomed {
        remove(cluster, &node(name(claim), A));
        remove(cluster, claim);
    }
    !doomed.is_empty()
}

/// Makes the missing pods, and has the scheduler look anew at those that are Pending. If all of a
/// workload's pods run, it replaces the last that is of an old template. Says whether any pod has
/// got a node or lost one.
fn follow_templates(cluster: &Cluster, workloads: &[Value]) -> bool {
    let stored = cluster.list("v1", "Pod");
    let (mut made, mut has_moved) = (Vec::new(), false);
    for workload in workloads {
        let count = usize::try_from(workload["spec"]["replicas"].as_u64().unwrap()).unwrap();
        let wanted = (0..count).map(|ordinal| with_revision(pod_of(workload, ordinal)));
        let pods: Vec<_> = wanted
            .map(|own| (stored.iter().find(|old| name(old) == name(&own)), own))
            .collect();
        let runs = |old: Option<&Value>| old.is_some_and(|old| old["spec"]["nodeName"].is_string());
        let is_old = |(old, own): &&(Option<&Value>, Value)| {
            old.is_some_and(|old| old["metadata"]["annotations"] != own["metadata"]["annotations"])
        };
        let mut due: Vec<_> = pods.iter().filter(|(old, _)| !runs(*old)).collect();
        if due.is_empty() {
            due.extend(pods.iter().rfind(is_old));
            has_moved |= !due.is_empty();
        }
        for (old, own) in due {
            if old.is_some() {
                cluster.delete(own);
            }
            made.push(cluster.put(own));
        }
    }
    let is_placed = |own: &Value| decision(cluster, own, &[]).is_ok();
    made.iter().filter(|own| is_placed(own)).count() > 0 || has_moved
}

fn with_revision(pod: Value) -> Value {
    let revision = pod["spec"]
        .clone()
        .with(json!({"nodeName": null}))
        .to_string();
    pod.with(annotations(json!({"revision": revision})))
}

fn forecast(cluster: &Cluster, trial: &Trial) -> Value {
    let (deleted, applied): (Vec<_>, Vec<_>) = trial
        .change
        .iter()
        .partition(|own| own["metadata"]["deletionTimestamp"].is_string());
    let mut command = cluster.tool(BINARY);
    command.args(["plan", "-o", "json"]).args(
        deleted
            .iter()
            .map(|own| format!("--delete=nodepool/{}", name(own))),
    );
    command.args((!applied.is_empty()).then_some("--filename=-"));
    let manifests: Vec<Value> = applied.into_iter().map(kwok::adapted).collect();
    run(
        &mut command,
        &json!({"kind": "List", "items": manifests}).to_string(),
    )
    .json()
}

fn start(version: &str, trials: &[Trial]) -> (Cluster, [Process; 2]) {
    let cluster = Cluster::start_new(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    kwok::install(&cluster, "24h");
    count_whole_instances(&cluster);
    let objects = || trials.iter().flat_map(|trial| &trial.objects);
    let of_kind = |kind: &'static str| objects().filter(move |own| own["kind"] == kind);
    let shared = shared_objects(version);
    for own in shared
        .iter()
        .chain(objects())
        .filter(|own| !["Node", "Pod"].contains(&text(&own["kind"])))
    {
        store(&cluster, &kwok::adapted(own));
    }
    let karpenter = kwok::start(&cluster);
    for node in of_kind("Node") {
        cluster.put(&claim_for(&cluster, node));
    }
    register_nodes(&cluster);
    for own in of_kind("Pod") {
        cluster.put(&with_revision(own.clone()));
    }
    of_kind("NodePool").for_each(|pool| karpenter::await_status(&cluster, pool));
    let scheduler = cluster.start_part("scheduler");
    (cluster, [karpenter, scheduler])
}

/// Returns the pods with volumes that stay Pending.
fn make_changes(cluster: &Cluster, trials: &[Trial]) -> Vec<Value> {
    let changes = || trials.iter().flat_map(|trial| &trial.change);
    for own in changes() {
        store(cluster, &kwok::adapted(own));
    }
    let all = trials
        .iter()
        .flat_map(|trial| &trial.objects)
        .filter(|own| own["spec"]["replicas"].is_number());
    let workloads: Vec<Value> = all
        .map(|old| {
            changes()
                .find(|new| name(new) == name(old))
                .unwrap_or(old)
                .clone()
        })
        .collect();
    let (mut round, mut quiet) = (0, 0);
    while quiet < 2 {
        round += 1;
        assert!(round <= MOST_ROUNDS, "it does not settle");
        settle(cluster, round, karpenter::is_refusal);
        let steps = [register_nodes(cluster), remove_doomed_nodes(cluster)];
        // Karpenter has to have counted a pool's nodes anew before it is asked for more.
        let has_moved = steps[1] || follow_templates(cluster, &workloads);
        quiet = if steps[0] || has_moved { 0 } else { quiet + 1 };
    }
    let mut pods = cluster.list("v1", "Pod");
    pods.retain(|own| own["spec"]["nodeName"].is_null() && own["spec"]["volumes"].is_array());
    pods
}

#[test]
#[ignore = "needs Karpenter; run scripts/compare-autoscalers"]
fn plan_foretells_what_karpenter_and_the_scheduler_make_of_random_changes() {
    require_isolation();
    let version = setting("KARPENTER_VERSION");
    let (mut record, mut forecasts) = (format!("karpenter {version}\n"), Forecasts::default());
    let trials: Vec<Trial> = (first_seed()..).take(300).map(trial).collect();
    for batch in trials.chunks(30) {
        let (cluster, _programs) = start(&version, batch);
        let ours: Vec<Value> = batch
            .iter()
            .map(|trial| forecast(&cluster, trial))
            .collect();
        let pending = make_changes(&cluster, batch);
        for (trial, ours) in batch.iter().zip(ours) {
            let is_its = |own: &Value| own["spec"]["nodeSelector"]["trial"] == trial.name;
            let theirs = if pending.iter().any(is_its) {
                Outcome::Refused
            } else {
                Outcome::Placed
            };
            let has_error = items(&ours["introduced"])
                .iter()
                .any(|own| own["severity"] == "Error");
            record += &record_line(trial, &theirs);
            forecasts.add(trial, &theirs, &ours["verdict"], has_error);
        }
    }
    save("changes", &record);
    forecasts.assert_agreement();
}
