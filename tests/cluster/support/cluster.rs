//! A control plane of one test's own, and the ways to talk to it.

use std::path::{Path, PathBuf};
use std::process::Command;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::*;

/// Records each write by a ServiceAccount, which only the operator has.
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: \
                            [RequestReceived]\nrules: [{level: Metadata, userGroups: \
                            ['system:serviceaccounts'], verbs: [create, update, patch, delete, \
                            deletecollection]}]";

pub struct Cluster {
    parts: Vec<Process>,
    flags: Vec<String>,
    pub(super) client: kube::Client,
    pub(super) runtime: tokio::runtime::Runtime,
    /// The first three numbers of the cluster's loopback addresses.
    pub net: String,
    dir: tempfile::TempDir,
}

fn start_part(dir: &Path, part: &str, flags: &[String]) -> Process {
    Process::start(
        tool(root().join("scripts/control-plane"))
            .arg(dir)
            .arg(part)
            .args(flags),
        dir.join(format!("{part}.log")),
    )
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        ["etcd", "kube-apiserver", "kubectl", "helm", "openssl"]
            .into_iter()
            .for_each(require);
        let dir = tempfile::Builder::new()
            .prefix("volumeguard-test.")
            .tempdir()
            .unwrap();
        let path = dir.path();
        let net = wait("free addresses", || {
            run(
                tool(root().join("scripts/control-plane"))
                    .arg(path)
                    .arg("init"),
                "",
            )
            .ok();
            let net = std::fs::read_to_string(path.join("net"))
                .unwrap()
                .trim()
                .to_owned();
            std::net::TcpListener::bind(format!("{net}.254:2379")).map(|_| net)
        });
        std::fs::write(path.join("audit.yaml"), AUDIT_POLICY).unwrap();
        let audit = [
            format!("--audit-policy-file={}/audit.yaml", path.display()),
            format!("--audit-log-path={}/audit.log", path.display()),
        ];
        let flags: Vec<_> = flags.iter().map(ToString::to_string).chain(audit).collect();
        let parts = vec![
            start_part(path, "etcd", &[]),
            start_part(path, "apiserver", &flags),
        ];
        // It writes its key after its certificate.
        until("the API server's certificate", || {
            path.join("apiserver.key").exists()
        });

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(path.join("kubeconfig")).unwrap();
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .unwrap()
                .try_into()
                .unwrap()
        });
        let cluster = Self {
            parts,
            flags,
            client,
            runtime,
            net,
            dir,
        };
        cluster.wait_until_ready();
        cluster
    }

    /// With these stand-in CRDs and the chart. The policy's spec comes through the chart's values.
    pub fn with_chart(crds: &[&str], policy: &Value) -> Self {
        let cluster = Self::start();
        for name in crds {
            cluster.install_crds(&root().join(format!("tests/crds/{name}.yaml")));
        }
        cluster
            .chart("install", &json!({"policy": {"spec": policy}}))
            .ok();
        cluster
    }

    fn wait_until_ready(&self) {
        wait("the API server", || {
            self.request("GET", "/readyz", &Value::Null)
        });
        wait("the default namespace", || {
            self.request("GET", "/api/v1/namespaces/default", &Value::Null)
        });
    }

    /// Kills etcd and the API server, and starts them again on the same data once `meanwhile`
    /// returns.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.parts.clear();
        meanwhile();
        self.parts = vec![
            start_part(self.dir.path(), "etcd", &[]),
            start_part(self.dir.path(), "apiserver", &self.flags),
        ];
        self.wait_until_ready();
    }

    /// `scheduler` or `controllers`.
    pub fn start_part(&self, part: &str) -> Process {
        self.start_part_with(part, &[])
    }

    pub fn start_part_with(&self, part: &str, flags: &[String]) -> Process {
        ["kube-scheduler", "kube-controller-manager"]
            .into_iter()
            .for_each(require);
        start_part(self.dir.path(), part, flags)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn address(&self, host: u8, port: u16) -> String {
        format!("{}.{host}:{port}", self.net)
    }

    /// A program that has this cluster as its admin, and no other home than the cluster's folder.
    pub fn tool(&self, program: &str) -> Command {
        let mut command = tool(program);
        command.env("KUBECONFIG", self.path("kubeconfig"));
        for name in [
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "XDG_STATE_HOME",
        ] {
            command.env(name, self.path("home"));
        }
        command
    }

    /// Runs a line of shell, in which `volumeguard` is the binary under test.
    pub fn sh(&self, line: &str, input: &str) -> Ran {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        run(
            self.tool("bash")
                .env("PATH", path)
                .args(["-o", "pipefail", "-c", line]),
            input,
        )
    }

    /// `helm install` or `helm upgrade` of the chart.
    pub fn chart(&self, verb: &str, values: &Value) -> Ran {
        self.sh(
            &format!(
                "helm {verb} volumeguard charts/volumeguard -n volumeguard --create-namespace -f -"
            ),
            &values.to_string(),
        )
    }

    pub fn install_crds(&self, path: &Path) {
        self.sh(
            &format!("kubectl apply --server-side -f '{}'", path.display()),
            "",
        )
        .ok();
        for crd in self.list("apiextensions.k8s.io/v1", "CustomResourceDefinition") {
            let spec = &crd["spec"];
            let group = format!(
                "/apis/{}/{}",
                text(&spec["group"]),
                text(&spec["versions"][0]["name"])
            );
            let is_served = |served: &Value| {
                items(&served["resources"])
                    .iter()
                    .any(|resource| resource["name"] == spec["names"]["plural"])
            };
            until("the CRD", || {
                self.request("GET", &group, &Value::Null)
                    .is_ok_and(|served| is_served(&served))
            });
        }
    }

    /// The operator's writes so far, as audit events.
    pub fn writes(&self) -> Vec<Value> {
        std::fs::read_to_string(self.path("audit.log"))
            .unwrap()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// A kubeconfig with a fresh token of a ServiceAccount in the chart's namespace.
    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let url = format!("/api/v1/namespaces/volumeguard/serviceaccounts/{account}/token");
        let token = self
            .request("POST", &url, &json!({"spec": {"expirationSeconds": 86400}}))
            .unwrap()["status"]["token"]
            .clone();
        self.kubeconfig_with(|config| config["users"][0]["user"]["token"] = token)
    }

    pub fn kubeconfig_with(&self, edit: impl FnOnce(&mut Value)) -> PathBuf {
        let mut config =
            documents(&std::fs::read_to_string(self.path("kubeconfig")).unwrap()).remove(0);
        edit(&mut config);
        let path = self.path(&format!("kubeconfig-{}", fastrand::u64(..)));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// `kubectl proxy`, for a proxy of ours to stand in front of. Returns its address too.
    pub fn plain_http(&self, kubeconfig: &Path) -> (Process, String) {
        let mut command = self.tool("kubectl");
        command
            .args([
                "proxy",
                "--port=8001",
                "--accept-hosts=.*",
                &format!("--address={}.250", self.net),
                "--kubeconfig",
            ])
            .arg(kubeconfig);
        let (process, address) = (
            Process::start(&mut command, self.path("kubectl-proxy.log")),
            self.address(250, 8001),
        );
        wait("kubectl proxy", || http(&address, "GET /version", &[], ""));
        (process, address)
    }

    /// A kubeconfig that leads through a proxy of ours, which `decide` steers, with the rights of
    /// another.
    pub fn intercepted(
        &self,
        kubeconfig: &Path,
        decide: impl Fn(Intercepted) -> std::io::Result<()> + Send + Sync + 'static,
    ) -> (PathBuf, (Process, Listener)) {
        let (kubectl, upstream) = self.plain_http(kubeconfig);
        let proxy = intercept(&upstream, decide);
        let server = json!({"server": format!("http://{}", proxy.address)});
        (
            self.kubeconfig_with(|config| config["clusters"][0]["cluster"] = server),
            (kubectl, proxy),
        )
    }

    /// Takes a verb on a resource out of the operator's ClusterRole. Returns the patch that gives
    /// it back.
    pub fn revoke(&self, resource: &str, verb: &str) -> Value {
        let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "volumeguard");
        let original = self.get(&role)["rules"].clone();
        let without = |list: &Value, word: &str| {
            items(list)
                .iter()
                .filter(|own| *own != word)
                .cloned()
                .collect::<Value>()
        };
        let mut rules = Vec::new();
        for rule in items(&original) {
            if items(&rule["resources"]).contains(&json!(resource)) {
                rules.push(rule.clone().with(
                    json!({"resources": [resource], "verbs": without(&rule["verbs"], verb)}),
                ));
            }
            rules.push(
                rule.clone()
                    .with(json!({"resources": without(&rule["resources"], resource)})),
            );
        }
        rules.retain(|rule| rule["resources"] != json!([]) && rule["verbs"] != json!([]));
        self.patch(&role, &json!({"rules": rules}));
        role.with(json!({"rules": original}))
    }
}
