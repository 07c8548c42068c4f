//! Plans that OpenTofu makes against moto and the API server.
//!
//! Starting the AWS provider takes seconds, so each plan holds one change to each of several
//! groups. Every group has a StatefulSet of the same name to itself.

use super::with_crds;
use crate::support::*;

const MANAGED_GROUPS: [&str; 5] = ["moved", "relabelled", "retainted", "removed", "renamed"];
const SCALING_GROUPS: [&str; 3] = ["narrowed", "capped", "dropped"];
const POOLS: [&str; 2] = ["edited", "deleted"];

struct Tofu<'a> {
    cluster: &'a Cluster,
    moto: Moto,
}

impl<'a> Tofu<'a> {
    fn apply(cluster: &'a Cluster) -> Self {
        let tofu = Self {
            moto: Moto::start(),
            cluster,
        };
        let eks = json!({
            "name": "prod",
            "roleArn": "arn:aws:iam::123456789012:role/eks",
            "resourcesVpcConfig": {},
        });
        tofu.moto.call("eks", "/clusters", "json", &eks.to_string());
        std::fs::create_dir(cluster.path("tofu")).unwrap();
        std::fs::copy(
            root().join("tests/cluster/plan/main.tf"),
            cluster.path("tofu/main.tf"),
        )
        .unwrap();
        tofu.set(&variables());
        tofu.sh("tofu init && tofu apply -auto-approve -parallelism=20")
            .ok();
        tofu
    }

    fn sh(&self, line: &str) -> Ran {
        let (folder, kubeconfig) = (self.cluster.path("tofu"), self.cluster.path("kubeconfig"));
        let settings = format!(
            "export AWS_ENDPOINT_URL=http://{} AWS_REGION=us-east-1 KUBE_CONFIG_PATH={}",
            self.moto.address,
            kubeconfig.display()
        );
        self.cluster.sh(
            &format!("{settings}; cd {} && {line}", folder.display()),
            "",
        )
    }

    fn set(&self, variables: &Value) {
        std::fs::write(
            self.cluster.path("tofu/terraform.tfvars.json"),
            variables.to_string(),
        )
        .unwrap();
    }

    /// Returns what `plan` says of it with the cluster alone, and with AWS too.
    fn plan(&self, variables: &Value) -> [Ran; 2] {
        self.set(variables);
        self.sh("tofu plan -out plan.out && tofu show -json plan.out >plan.json")
            .ok();
        ["", "--aws-cluster prod"]
            .map(|flags| self.sh(&format!("volumeguard plan -f plan.json -o json {flags}")))
    }
}

fn managed(team: &str) -> Value {
    json!({"subnet": "b", "team": team, "taint": team})
}

fn pool_in(name: &str, zones: &[&str]) -> String {
    dedicated_pool(name, zones)
        .with(startup_taints(json!([ebs_taint()])))
        .to_string()
}

fn variables() -> Value {
    let each = |names: &[&str], value: &dyn Fn(&str) -> Value| {
        names
            .iter()
            .map(|name| (*name, value(name)))
            .collect::<Value>()
    };
    json!({
        "managed_groups": each(&MANAGED_GROUPS, &managed),
        "scaling_groups": each(&SCALING_GROUPS, &|_| json!({"subnets": ["a", "b"], "max_size": 5})),
        "pools": each(&POOLS, &|name| pool_in(name, &[A, B]).into()),
    })
}

/// Every volume is in zone b. The Auto Scaling groups are at size zero.
fn add_workloads(cluster: &Cluster) {
    cluster.put_all(&[driver(), class("gp3"), node_class("default", &[A, B, C])]);
    for name in MANAGED_GROUPS {
        cluster.put_all(&replica(name, 0, B, &in_group(name)));
    }
    for name in POOLS {
        cluster.put_all(&replica(name, 0, B, &in_pool(name)));
    }
    for name in SCALING_GROUPS {
        let claim_name = format!("data-{name}-0");
        cluster.put_all(&[volume(&claim_name, B), claim(&claim_name)]);
    }
    for name in [&MANAGED_GROUPS[..], &SCALING_GROUPS, &POOLS].concat() {
        cluster.put(&dedicated_set(name));
    }
}

#[test]
#[ignore = "takes a minute; .ci/extended runs it"]
fn plans_of_opentofu_are_judged() {
    require("tofu");
    let cluster = with_crds(&["karpenter-v1"]);
    let tofu = Tofu::apply(&cluster);
    add_workloads(&cluster);

    let harmful = variables().with(json!({
        "managed_groups": {
            "moved": {"subnet": "c"},
            "relabelled": {"team": "other"},
            "retainted": {"taint": "other"},
            "removed": null,
            "renamed": null,
            "successor": managed("renamed").with(json!({"subnet": "a"})),
        },
        "scaling_groups": {
            "narrowed": {"subnets": ["a"]},
            "capped": {"max_size": 0},
            "dropped": null,
        },
        "pools": {"edited": pool_in("edited", &[A]), "deleted": null},
    }));
    let mut all = [&MANAGED_GROUPS[..], &SCALING_GROUPS, &POOLS]
        .concat()
        .iter()
        .map(|name| format!("data-{name}-0"))
        .collect::<Vec<_>>();
    all.sort();
    for ran in tofu.plan(&harmful) {
        assert_strands(&ran, &all.iter().map(String::as_str).collect::<Vec<_>>());
    }

    let harmless = variables().with(json!({
        "managed_groups": {"renamed": null, "successor": managed("renamed"), "removed": null},
        "scaling_groups": {"narrowed": {"subnets": ["b"]}, "capped": {"max_size": 9}},
        "pools": {"edited": pool_in("edited", &[B]), "removed": pool_in("removed", &[B])},
    }));
    for ran in tofu.plan(&harmless) {
        assert_strands(&ran, &[]);
    }

    let unknown = variables().with(json!({
        "subnets": {"a": 1, "b": 2, "c": 3, "d": 4},
        "managed_groups": {"moved": {"subnet": "d"}},
        "scaling_groups": {"narrowed": {"subnets": ["a", "d"]}},
    }));
    for plan in tofu.plan(&unknown).map(|ran| ran.ok().json()) {
        assert!(stranded_claims(&plan["introduced"]).is_empty());
        for name in ["moved", "narrowed"] {
            assert!(
                plan["skipped"]
                    .to_string()
                    .contains(&format!("must remain in {B}, for default/data-{name}-0")),
                "{plan:#}"
            );
        }
    }
}
