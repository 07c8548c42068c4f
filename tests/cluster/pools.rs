//! Karpenter pools through the webhook, in each API version, on the stand-in CRDs and on Karpenter's own.

use std::path::{Path, PathBuf};

use crate::support::*;

#[test]
fn v1() {
    for_each_set("v1");
}

#[test]
fn v1beta1() {
    for_each_set("v1beta1");
}

#[test]
fn v1alpha5() {
    for_each_set("v1alpha5");
}

fn for_each_set(version: &str) {
    story(version, &root().join(format!("tests/crds/karpenter-{version}.yaml")));
    let Some(folder) = std::env::var_os("KARPENTER_CRDS") else { return };
    let serves = |set: &PathBuf| {
        let file = ["nodepools", "provisioners"]
            .iter()
            .find_map(|name| std::fs::read_to_string(set.join(format!("karpenter.sh_{name}.yaml"))).ok());
        file.is_some_and(|crd| documents(&crd)[0]["spec"]["versions"][0]["name"] == version)
    };
    let sets: Vec<_> =
        Path::new(&folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(serves).collect();
    assert!(!sets.is_empty(), "no folder in KARPENTER_CRDS serves {version}");
    for set in sets {
        story(version, &set);
    }
}

/// What differs between the versions.
struct Karpenter<'a>(&'a str);

impl Karpenter<'_> {
    fn is_provisioner(&self) -> bool {
        self.0 == "v1alpha5"
    }

    /// A patch to the part that holds the taints.
    fn node_spec(&self, fields: Value) -> Value {
        if self.is_provisioner() { spec(fields) } else { template(fields) }
    }

    fn shared_spec(&self) -> Value {
        let requirements = json!([requirement(ZONE, "In", &[A])]);
        match self.0 {
            "v1" => pool("")["spec"]["template"]["spec"].clone().with(json!({"requirements": requirements})),
            "v1beta1" => json!({"nodeClassRef": {"name": "default"}, "requirements": requirements}),
            _ => json!({"requirements": requirements}),
        }
    }

    fn pool(&self, name: &str) -> Value {
        let kind = if self.is_provisioner() { "Provisioner" } else { "NodePool" };
        object(&format!("karpenter.sh/{}", self.0), kind, name).with(self.node_spec(self.shared_spec()))
    }

    fn claim(&self, pool: &str) -> Value {
        let (kind, label) = if self.is_provisioner() {
            ("Machine", "karpenter.sh/provisioner-name")
        } else {
            ("NodeClaim", "karpenter.sh/nodepool")
        };
        object(&format!("karpenter.sh/{}", self.0), kind, pool)
            .with(labels(json!({label: pool})))
            .with(spec(self.shared_spec()))
    }

    fn limit(&self, cpu: u32) -> Value {
        spec(
            json!({"limits": if self.is_provisioner() { json!({"resources": {"cpu": cpu}}) } else { json!({"cpu": cpu}) }}),
        )
    }

    fn node_label(&self) -> Value {
        let labels = json!({"labels": {"team": "a"}});
        spec(if self.is_provisioner() { labels } else { json!({"template": {"metadata": labels}}) })
    }

    /// What Karpenter hashes, and a little more.
    fn template(&self, pool: &Value) -> Value {
        if self.is_provisioner() {
            pool["spec"].clone().with(json!({"limits": null}))
        } else {
            pool["spec"]["template"].clone()
        }
    }

    fn taints(&self, pool: &Value) -> Value {
        let template = self.template(pool);
        let node = if self.is_provisioner() { &template } else { &template["spec"] };
        node["startupTaints"].clone()
    }
}

fn story(version: &str, crds: &Path) {
    let (karpenter, cluster) = (Karpenter(version), Cluster::with_chart(&[], &json!({})));
    cluster.install_crds(crds);
    cluster.put(&driver());
    for name in ["running", "changing", "opting"] {
        cluster.put_all(&[karpenter.pool(name), karpenter.claim(name)]);
    }
    let operator = cluster.operator();
    new_pools_apply_twice(&karpenter, &cluster);
    running_pools_get_the_taint_only_when_asked(&karpenter, &cluster);
    no_template_changes_unasked(&karpenter, &cluster, operator);
}

fn new_pools_apply_twice(karpenter: &Karpenter, cluster: &Cluster) {
    let own = json!({"key": "example.com/agent", "effect": "NoSchedule"});
    for client in CLIENTS {
        let manifests = [
            karpenter.pool(&client.name()),
            karpenter
                .pool(&format!("{}-own", client.name()))
                .with(karpenter.node_spec(json!({"startupTaints": [own]}))),
        ];
        client.apply(cluster, &manifests).ok();
        assert_eq!(
            manifests.each_ref().map(|pool| karpenter.taints(&cluster.get(pool))),
            [json!([ebs_taint()]), json!([own, ebs_taint()])]
        );
        cluster.put(&karpenter.claim(&client.name()));
        client.apply_again(cluster, &manifests);
    }
}

fn running_pools_get_the_taint_only_when_asked(karpenter: &Karpenter, cluster: &Cluster) {
    let missing = || {
        items(&cluster.status()["violations"])
            .iter()
            .filter(|v| v["rule"] == "StartupTaintMissing")
            .cloned()
            .collect::<Vec<_>>()
    };
    becomes(&3, || missing().len());
    let changed = cluster.patch(&karpenter.pool("changing"), &karpenter.node_label());
    assert_eq!(karpenter.taints(&changed), json!([ebs_taint()]));

    let violation = missing().into_iter().find(|violation| violation["object"]["name"] == "opting").unwrap();
    assert!(text(&violation["message"]).contains("replace 1 node"));
    cluster.sh(text(&violation["remedy"]), "").ok();
    assert_eq!(karpenter.taints(&cluster.get(&karpenter.pool("opting"))), json!([ebs_taint()]));
    becomes(&1, || missing().len());
}

fn no_template_changes_unasked(karpenter: &Karpenter, cluster: &Cluster, operator: Operator) {
    let pools = [karpenter.pool("running"), karpenter.pool("replace")];
    let templates = || pools.each_ref().map(|pool| karpenter.template(&cluster.get(pool)));
    let (before, mut round) = (templates(), 0);
    let mut survive = |event: &str, is_up: bool| {
        round += 1;
        for pool in &pools {
            cluster.patch(pool, &annotations(json!({"karpenter.sh/nodepool-hash": round.to_string()})));
            cluster.patch(pool, &karpenter.limit(round));
        }
        let replaced = Client::Replace.apply(cluster, &pools);
        if is_up {
            replaced.ok()
        } else {
            replaced.fails_with("Karpenter would replace every node of the pool")
        };
        assert_eq!(templates(), before, "after {event}");
    };
    survive("nothing", true);
    cluster.change_policy(&json!({"mode": "Warn", "nodePools": {"startupTaints": []}}));
    survive("Warn mode", true);
    cluster.delete(&policy(json!({})));
    operator.settle();
    survive("the policy's deletion", true);
    drop(operator);
    survive("an outage", false);
    cluster.put_all(&[karpenter.pool("during-outage"), in_tree("during-outage", json!({}))]);
    cluster.sh("helm uninstall volumeguard -n volumeguard", "").ok();
    survive("the uninstall", false);

    // The guard's two ways out.
    let fixed =
        karpenter.pool("serverside").with(karpenter.node_spec(json!({"startupTaints": [ebs_taint()]})));
    Client::Replace.apply(cluster, &[fixed]).ok();
    Client::Replace
        .apply(cluster, &[karpenter.pool("replace").with(replaceable())])
        .fails_with("volumeguard fix");
    Client::Replace.apply(cluster, &[karpenter.pool("replace").with(replaceable()).with(ignored())]).ok();
}
