//! etcd and kube-apiserver. Starting them takes seconds, so tests take turns on a few.
//!
//! A test never has a control plane at the same time as another. Between two tests its etcd is
//! written back to what it held before the first, so no object of any kind outlives its test.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::cleaner::Cleaner;
use super::etcd::{Contents, Etcd};
use super::*;

/// Records each write by a ServiceAccount, which only the operator has.
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: \
                            [RequestReceived]\nrules: [{level: Metadata, userGroups: \
                            ['system:serviceaccounts'], verbs: [create, update, patch, delete, \
                            deletecollection]}]";

/// After a test with more objects than this, a new control plane is quicker.
const MOST_KEYS: usize = 1000;

static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

pub struct ControlPlane {
    cleaner: Option<Cleaner>,
    parts: Vec<Process>,
    flags: Vec<String>,
    client: kube::Client,
    runtime: tokio::runtime::Runtime,
    pub net: String,
    /// Whether the chart was installed when its latest test began.
    pub has_chart: bool,
    empty: Saved,
    with_chart: Option<Saved>,
    dir: tempfile::TempDir,
}

/// What etcd held at some moment, and the API groups that were served from it.
#[derive(Default)]
struct Saved {
    contents: Contents,
    groups: Vec<String>,
}

pub fn start_part(dir: &Path, part: &str, flags: &[String]) -> Process {
    Process::start(
        tool(root().join("scripts/control-plane"))
            .arg(dir)
            .arg(part)
            .args(flags),
        dir.join(format!("{part}.log")),
    )
}

/// Makes the keys and the kubeconfig, and returns the first three numbers of the addresses.
fn init(dir: &Path) -> String {
    wait("free addresses", || {
        let script = root().join("scripts/control-plane");
        run(tool(script).arg(dir).arg("init"), "").ok();
        let net = std::fs::read_to_string(dir.join("net")).unwrap();
        let net = net.trim().to_owned();
        std::net::TcpListener::bind(format!("{net}.254:2379")).map(|_| net)
    })
}

impl ControlPlane {
    pub fn start(flags: &[&str]) -> Self {
        ["etcd", "kube-apiserver", "kubectl", "helm", "openssl"]
            .into_iter()
            .for_each(require);
        let dir = temporary_folder();
        let (path, net) = (dir.path(), init(dir.path()));
        std::fs::write(path.join("audit.yaml"), AUDIT_POLICY).unwrap();
        std::fs::write(path.join("audit.log"), "").unwrap();
        let audit = [
            format!("--audit-policy-file={}/audit.yaml", path.display()),
            format!("--audit-log-path={}/audit.log", path.display()),
        ];
        let flags: Vec<_> = flags.iter().map(ToString::to_string).chain(audit).collect();
        let parts = vec![
            start_part(path, "etcd", &[]),
            start_part(path, "apiserver", &flags),
        ];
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
        let mut started = Self {
            cleaner: None,
            parts,
            flags,
            client,
            runtime,
            net,
            has_chart: false,
            empty: Saved::default(),
            with_chart: None,
            dir,
        };
        started.wait_until_ready();
        started.empty = started.save();
        started
    }

    /// An idle one, or else a new one. It has the chart if that is wanted and was ever saved on it.
    pub fn take(wants_chart: bool) -> Self {
        let idle = {
            let mut idle = IDLE.lock().unwrap();
            idle.sort_by_key(|each| each.has_chart == wants_chart);
            idle.pop()
        };
        let Some(mut taken) = idle else {
            return Self::start(&[]);
        };
        let with_chart = taken.with_chart.as_ref().filter(|_| wants_chart);
        taken.has_chart = with_chart.is_some();
        taken.restore(with_chart.unwrap_or(&taken.empty));
        taken
    }

    pub fn give_back(mut self) {
        if self.etcd().key_count() <= MOST_KEYS {
            self.cleaner
                .get_or_insert_with(|| Cleaner::start(self.dir.path(), &self.parts));
            IDLE.lock().unwrap().push(self);
        }
    }

    /// Takes what is stored now for a new installation of the chart.
    pub fn save_chart(&mut self) {
        (self.with_chart, self.has_chart) = (Some(self.save()), true);
    }

    fn save(&self) -> Saved {
        Saved {
            contents: self.etcd().contents(),
            groups: self.groups(),
        }
    }

    /// The API server follows etcd through its watches, a moment later.
    fn restore(&self, saved: &Saved) {
        self.etcd().restore(&saved.contents);
        becomes(&saved.groups, || self.groups());
        let url = format!("{}?dryRun=All", Cluster::collection(&class("")));
        wait("the last test's webhooks to go", || {
            self.request("POST", &url, &class("c"))
        });
    }

    fn groups(&self) -> Vec<String> {
        let served = self.request("GET", "/apis", &Value::Null).unwrap();
        let mut names: Vec<_> = items(&served["groups"])
            .iter()
            .map(|group| text(&group["name"]).to_owned())
            .collect();
        names.sort();
        names
    }

    fn etcd(&self) -> Etcd {
        Etcd(format!("{}.254:2379", self.net))
    }

    fn wait_until_ready(&self) {
        for path in ["/readyz", "/api/v1/namespaces/default/services/kubernetes"] {
            wait(path, || self.request("GET", path, &Value::Null));
        }
    }

    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.cleaner = None;
        self.parts.clear();
        meanwhile();
        self.parts = vec![
            start_part(self.dir.path(), "etcd", &[]),
            start_part(self.dir.path(), "apiserver", &self.flags),
        ];
        self.wait_until_ready();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let (method, content_type) = match method {
            "MERGE" => ("PATCH", "application/merge-patch+json"),
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            _ => (method, "application/json"),
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = axum::http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .body(body);
        let answer = self
            .runtime
            .block_on(self.client.request_text(request.unwrap()))
            .map_err(|error| error.to_string())?;
        Ok(serde_json::from_str(&answer).unwrap_or(Value::String(answer)))
    }
}
