//! The operator on large clusters: memory, evaluation time, churn, and admission beside all that.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::admission::Load;
use crate::feeder::Feeder;
use crate::support::*;
use crate::{alternate, compare, generate, peak_mib};

const CHURN_SECONDS: usize = 30;
const PODS_A_SECOND: usize = 100;

fn start() -> Cluster {
    let cluster = Cluster::with_chart(&[], &generate::policy_spec());
    cluster.put_all(&generate::fixed());
    cluster
}

fn wait_for_verdict(cluster: &Cluster, operator: &Operator, nodes: usize) {
    until("the violations", || {
        (operator.metric("violations{") - generate::stranded(nodes) as f64).abs() < 0.5
    });
    becomes(
        &json!({"errors": generate::stranded(nodes), "warnings": 0, "infos": 0}),
        || cluster.status()["summary"].clone(),
    );
}

fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// Replaces pods at a steady rate, for a fixed number of them.
pub fn churn(feeder: &Feeder, seconds: usize) {
    let started = Instant::now();
    for step in 0..seconds * PODS_A_SECOND {
        feeder.churn(step);
        std::thread::sleep(
            Duration::from_secs_f64(step as f64 / PODS_A_SECOND as f64)
                .saturating_sub(started.elapsed()),
        );
    }
}

/// An operator with a generated cluster before it, and a control plane of its own behind.
pub struct Fed {
    pub operator: Operator,
    pub feeder: Feeder,
    _kubectl: Process,
    pub cluster: Cluster,
}

impl Fed {
    fn start(nodes: usize) -> Self {
        Self::start_on(start(), generate::cluster(nodes), nodes)
    }

    pub fn start_on(cluster: Cluster, series: Vec<generate::Series>, nodes: usize) -> Self {
        let (kubectl, upstream) = cluster.plain_http(&cluster.kubeconfig_of("volumeguard"));
        let feeder = Feeder::start(&cluster, &upstream, series);
        let operator =
            cluster.operator_with(|command| command.env("KUBECONFIG", &feeder.kubeconfig));
        cluster.condition("Ready", "True", "");
        wait_for_verdict(&cluster, &operator, nodes);
        Self {
            operator,
            feeder,
            _kubectl: kubectl,
            cluster,
        }
    }

    fn load(&self) -> Load<'_> {
        Load {
            cluster: &self.cluster,
            address: &self.operator.webhook,
            path: "/mutate",
        }
    }

    /// Under churn: ms for one evaluation, percent of a core, and writes to the status.
    fn churned(&self, seconds: usize) -> [f64; 3] {
        let read = || {
            let writes = self
                .cluster
                .writes()
                .iter()
                .filter(|write| write["objectRef"]["subresource"] == "status")
                .count();
            let evaluation = |part: &str| {
                self.operator
                    .metric(&format!("evaluation_duration_seconds_{part}"))
            };
            [
                evaluation("sum"),
                evaluation("count"),
                cpu_seconds(&self.operator.process),
                writes as f64,
            ]
        };
        let before = read();
        churn(&self.feeder, seconds);
        let after = read();
        let [time, evaluations, cpu, writes] =
            std::array::from_fn(|index| after[index] - before[index]);
        [
            time / evaluations * 1e3,
            cpu / seconds as f64 * 100.0,
            writes,
        ]
    }
}

pub fn fed() {
    let (large, tiny) = (Fed::start(5000), Fed::start(5));
    let [with_many, with_few] = alternate(9, &[&large, &tiny], |fed| fed.load().run(1, 1));
    compare(
        "Median review latency with 5,000 nodes, against 5",
        with_many[1],
        with_few[1],
        "ms",
    );
    drop(tiny);

    let tenth = Fed::start(500);
    let [full, small] = alternate(3, &[&large, &tenth], |fed| fed.churned(CHURN_SECONDS / 3));
    compare(
        "One evaluation of 5,000 nodes, against 500",
        full[0],
        small[0],
        "ms",
    );
    println!(
        "With {PODS_A_SECOND} pods replaced a second: {:.0}% of a core, and {} writes to the \
         status.",
        full[1], full[2]
    );
    drop(tenth);
    let [busy, idle] = alternate(3, &[5, 0], |&seconds| {
        std::thread::scope(|scope| {
            scope.spawn(|| churn(&large.feeder, seconds));
            large.load().run(1, 5)
        })
    });
    compare(
        "p99 of a review during that churn, against none",
        busy[2],
        idle[2],
        "ms",
    );

    large.feeder.force_relist();
    large.churned(5);
    wait_for_verdict(&large.cluster, &large.operator, 5000);
    println!(
        "The leader's peak with 5,000 nodes, fed, a relist included: {:.0} MiB",
        peak_mib(&large.operator.process)
    );
}

pub fn stored() {
    const NODES: usize = 1000;
    let mut cluster = start();
    for index in 0..generate::NAMESPACES {
        cluster.put(&object("v1", "Namespace", &format!("team-{index}")));
    }
    for series in generate::cluster(NODES) {
        eprintln!(
            "storing {} objects of kind {}",
            series.count,
            text(&series.sample["kind"])
        );
        let next = AtomicUsize::new(0);
        let store = || {
            while let Some(index) =
                Some(next.fetch_add(1, SeqCst)).filter(|index| *index < series.count)
            {
                let object = serde_json::from_str::<Value>(&series.json(index)).unwrap();
                let object = object.with(json!({
                    "metadata": {"resourceVersion": null, "uid": null, "managedFields": null},
                }));
                cluster
                    .request("POST", &Cluster::collection(&object), &object)
                    .unwrap();
                if object["kind"] == "Pod" {
                    cluster
                        .request(
                            "MERGE",
                            &format!("{}/status", Cluster::url(&object)),
                            &json!({"status": object["status"]}),
                        )
                        .unwrap();
                }
            }
        };
        std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(store)));
    }
    let operator = cluster.operator();
    wait_for_verdict(&cluster, &operator, NODES);
    cluster.restart(|| {
        until("the watches to break", || {
            operator.metric("source_healthy{source=\"nodes\"}") < 1.0
        })
    });
    cluster.change_policy(&json!({"gracePeriod": "9m"}));
    cluster.condition("Ready", "True", "");
    wait_for_verdict(&cluster, &operator, NODES);
    println!(
        "The leader's peak with 1,000 nodes, 30,000 pods and 10,000 volumes, stored, a relist \
         included: {:.0} MiB",
        peak_mib(&operator.process)
    );
}
