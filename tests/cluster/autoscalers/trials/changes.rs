//! Trials for `plan`: running workloads on Karpenter's pools, and a change to sizes, limits, zones
//! or neighbours.

use super::*;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// A type's name, its cpus and its GiB.
type Type = (&'static str, u32, u32);

/// The types that a pool may allow.
const TYPES: [&[Type]; 6] = [
    &[("m5.large", 2, 8)],
    &[("m5.xlarge", 4, 16)],
    &[("c5.2xlarge", 8, 16)],
    &[("m5.xlarge", 4, 16), ("m5.2xlarge", 8, 32)],
    &[
        ("r5.large", 2, 16),
        ("r5.xlarge", 4, 32),
        ("r5.2xlarge", 8, 64),
    ],
    &[("m5.4xlarge", 16, 64)],
];
const ZONES: [&[&str]; 6] = [&[A, B, C], &[A, B, C], &[A, B, C], &[A, B], &[B, C], &[A]];
const MILLI_CPUS: [u32; 6] = [250, 500, 1200, 2500, 3000, 5000];
const GIBIBYTES: [u32; 5] = [1, 1, 2, 5, 10];

/// Karpenter spreads over the zones of every pool, so one pool stands for the other trials.
pub fn shared_objects(version: &str) -> Vec<Value> {
    let other = json!({"template": {"metadata": {"labels": {"trial": "other"}}}});
    vec![
        driver(),
        super::super::karpenter(version),
        class("gp3"),
        node_class("default", &[A, B, C]),
        pool("other").with(spec(other)),
    ]
}

#[derive(Clone)]
struct Pool {
    name: String,
    tier: &'static str,
    zones: &'static [&'static str],
    types: &'static [Type],
    limit: Option<u32>,
    /// A new value of this label replaces its nodes.
    generation: u32,
}

struct Node {
    name: String,
    pool: usize,
    zone: &'static str,
    size: Type,
    /// The places of their workloads.
    pods: Vec<usize>,
}

#[derive(Clone, PartialEq)]
enum Neighbours {
    Any,
    Apart(&'static str),
    Spread,
    /// In a zone with a pod of this workload.
    Near(String),
}

#[derive(Clone)]
struct Workload {
    name: String,
    has_volumes: bool,
    tier: Option<&'static str>,
    milli_cpu: u32,
    gibibytes: u32,
    neighbours: Neighbours,
    replicas: usize,
}

struct World {
    trial: Trial,
    pools: Vec<Pool>,
    nodes: Vec<Node>,
    workloads: Vec<Workload>,
}

pub fn trial(seed: u64) -> Trial {
    let mut world = World {
        trial: Trial::new(seed),
        pools: Vec::new(),
        nodes: Vec::new(),
        workloads: Vec::new(),
    };
    for number in 0..world.trial.pick(&[1, 2, 2, 2, 3]) {
        let pool = world.new_pool(number);
        world.pools.push(pool);
    }
    let (sets, others) = (
        world.trial.pick(&[1, 2, 2, 3]),
        world.trial.pick(&[0, 0, 1, 2]),
    );
    for number in 0..sets + others {
        world.add_workload(number < sets);
    }
    for place in 0..world.pools.len() {
        let spare = world.trial.maybe(60, &[4, 8, 8, 16, 32]);
        world.pools[place].limit = spare.map(|spare| world.used(place) + spare);
    }
    world.write();
    for _ in 0..world.trial.pick(&[1, 1, 1, 2]) {
        let manifests = if world.trial.chance(65) {
            world.change_pool()
        } else {
            vec![world.change_workload()]
        };
        let name = |object: &Value| object["metadata"]["name"].clone();
        world
            .trial
            .change
            .retain(|own| manifests.iter().all(|new| name(new) != name(own)));
        world.trial.change.extend(manifests);
    }
    world.trial
}

impl World {
    fn new_pool(&mut self, number: usize) -> Pool {
        Pool {
            name: format!("{}-pool{number}", self.trial.name),
            tier: self.trial.pick(&["db", "db", "web"]),
            zones: self.trial.pick(&ZONES),
            types: self.trial.pick(&TYPES),
            limit: None,
            generation: 0,
        }
    }

    fn used(&self, pool: usize) -> u32 {
        let own = self.nodes.iter().filter(|node| node.pool == pool);
        own.map(|node| node.size.1).sum()
    }

    /// Its pods run on one pool, in its zones in turn.
    fn add_workload(&mut self, has_volumes: bool) {
        let home = self.trial.pick_of(0..self.pools.len());
        let Pool {
            tier, zones, types, ..
        } = self.pools[home];
        let &(_, cpus, gibibytes) = types.last().unwrap();
        let mut within = |all: &[u32], most: u32| {
            self.trial
                .pick_of(all.iter().copied().filter(|&own| own <= most))
        };
        let (milli_cpu, gibibytes) = (
            within(&MILLI_CPUS, cpus * 750),
            within(&GIBIBYTES, gibibytes * 2 / 3),
        );
        let mut terms = vec![
            Neighbours::Any,
            Neighbours::Any,
            Neighbours::Apart(HOSTNAME),
        ];
        if has_volumes && zones.len() == 3 {
            terms.extend([Neighbours::Spread, Neighbours::Apart(ZONE)]);
        }
        let neighbours = self.trial.pick(&terms);
        let most = if neighbours == Neighbours::Apart(ZONE) {
            3
        } else {
            5
        };
        self.workloads.push(Workload {
            name: format!("{}-app{}", self.trial.name, self.workloads.len()),
            tier: self.trial.chance(50).then_some(tier),
            replicas: self.trial.pick(&[1, 2, 3, 3, 4, 5]).min(most),
            has_volumes,
            milli_cpu,
            gibibytes,
            neighbours,
        });
        let (place, first) = (self.workloads.len() - 1, self.trial.pick(&[0, 1, 2]));
        for &zone in zones
            .iter()
            .cycle()
            .skip(first)
            .take(self.workloads[place].replicas)
        {
            self.add_pod(place, home, zone);
        }
    }

    fn add_pod(&mut self, place: usize, pool: usize, zone: &'static str) {
        let own = self.workloads[place].clone();
        let holds = |(_, cpus, gibibytes): Type, pods: &[usize]| {
            let sum = |amount: fn(&Workload) -> u32| {
                pods.iter()
                    .chain([&place])
                    .map(|&pod| amount(&self.workloads[pod]))
                    .sum::<u32>()
            };
            sum(|pod| pod.milli_cpu) <= cpus * 1000 - 100 && sum(|pod| pod.gibibytes) < gibibytes
        };
        let takes = |node: &Node| {
            let is_barred =
                own.neighbours == Neighbours::Apart(HOSTNAME) && node.pods.contains(&place);
            (node.pool, node.zone) == (pool, zone) && !is_barred && holds(node.size, &node.pods)
        };
        let size = *self.pools[pool]
            .types
            .iter()
            .find(|&&size| holds(size, &[]))
            .unwrap();
        let number = self
            .nodes
            .iter()
            .position(takes)
            .unwrap_or(self.nodes.len());
        let name = format!("{}-node{number}", self.trial.name);
        if number == self.nodes.len() {
            self.nodes.push(Node {
                name: name.clone(),
                pool,
                zone,
                size,
                pods: Vec::new(),
            });
        }
        let ordinal = self
            .nodes
            .iter()
            .flat_map(|node| &node.pods)
            .filter(|&&pod| pod == place)
            .count();
        self.nodes[number].pods.push(place);
        if own.has_volumes {
            let name = format!("data-{}-{ordinal}", own.name);
            self.trial
                .objects
                .extend([volume(&name, zone), claim(&name)]);
        }
        let pod = pod_of(&self.manifest(&own), ordinal).with(on(&name));
        self.trial.objects.push(pod);
    }

    /// Puts the pools, the nodes and the workloads before the pods.
    fn write(&mut self) {
        let mut objects = Vec::new();
        for (place, own) in self.pools.iter().enumerate() {
            let status = json!({
                "resources": {"cpu": self.used(place).to_string()},
                "conditions": [{"type": "Ready", "status": "True"}],
            });
            objects.push(self.pool(own).with(json!({"status": status})));
        }
        for Node {
            name,
            pool,
            zone,
            size,
            ..
        } in &self.nodes
        {
            let pool = self.pool(&self.pools[*pool]);
            let of_pool = pool["spec"]["template"]["metadata"]["labels"].clone();
            let own =
                json!({"karpenter.sh/nodepool": pool["metadata"]["name"], INSTANCE_TYPE: size.0});
            objects.extend([
                csi_node(name, 25),
                ready_node(name, zone, size.1, size.2 * 1024).with(labels(of_pool.with(own))),
            ]);
        }
        objects.extend(self.workloads.iter().map(|own| self.manifest(own)));
        self.trial.objects.splice(..0, objects);
    }

    fn pool(&self, own: &Pool) -> Value {
        let types: Vec<&str> = own.types.iter().map(|size| size.0).collect();
        let requirements = [
            requirement(ZONE, "In", own.zones),
            requirement(INSTANCE_TYPE, "In", &types),
        ];
        let labels = json!({
            "trial": self.trial.name,
            "tier": own.tier,
            "generation": own.generation.to_string(),
        });
        pool(&own.name)
            .with(template(json!({"requirements": requirements})))
            .with(spec(json!({
                "limits": own.limit.map(|cpu| json!({"cpu": cpu})),
                "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]},
                "template": {"metadata": {"labels": labels}},
            })))
    }

    fn manifest(&self, own: &Workload) -> Value {
        let spread = json!({
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": own.name}},
        });
        let neighbours = match &own.neighbours {
            Neighbours::Any => json!({}),
            Neighbours::Apart(key) => pod_affinity("podAntiAffinity", &own.name, key),
            Neighbours::Spread => json!({"topologySpreadConstraints": [spread]}),
            Neighbours::Near(other) => pod_affinity("podAffinity", other, ZONE),
        };
        let requests =
            json!({"cpu": format!("{}m", own.milli_cpu), "memory": format!("{}Gi", own.gibibytes)});
        let selector = json!({"nodeSelector": {"trial": self.trial.name, "tier": own.tier}});
        let bare = if own.has_volumes {
            stateful_set(&own.name)
        } else {
            deployment(&own.name, &[])
        };
        bare.with(spec(json!({"replicas": own.replicas})))
            .with(template(needing(requests).with(selector).with(neighbours)))
    }

    fn change_pool(&mut self) -> Vec<Value> {
        let place = self.trial.pick_of(self.nodes.iter().map(|node| node.pool));
        let (mut own, used) = (self.pools[place].clone(), self.used(place));
        let deleted = self
            .pool(&own)
            .with(json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}));
        let limit = self
            .trial
            .maybe(75, &[used / 2, used, used + 4, used * 2, used * 3])
            .map(|cpus| cpus.max(16));
        match self.trial.pick(&[0, 1, 2, 3, 4, 5, 6]) {
            0 => return vec![deleted],
            1 => {
                let types = self.trial.pick(&[own.types, own.types, TYPES[1], TYPES[5]]);
                let next = Pool {
                    name: format!("{}-next", own.name),
                    types,
                    limit,
                    ..own
                };
                return vec![self.pool(&next), deleted];
            }
            2 => own.zones = self.trial.pick(&ZONES[2..]),
            3 => own.types = self.trial.pick(&TYPES),
            4 => (own.types, own.limit) = (self.trial.pick(&TYPES), limit),
            5 => (own.generation, own.limit) = (1, limit),
            _ => own.tier = if own.tier == "db" { "web" } else { "db" },
        }
        vec![self.pool(&own)]
    }

    fn change_workload(&mut self) -> Value {
        let sets: Vec<Workload> = self
            .workloads
            .iter()
            .filter(|own| own.has_volumes)
            .cloned()
            .collect();
        let (mut own, other) = (self.trial.pick(&sets), self.trial.pick(&sets).name);
        match self.trial.pick(&[0, 0, 1, 2, 2, 3]) {
            0 => own.milli_cpu = self.trial.pick(&[1200, 2500, 3000, 5000, 9000]),
            1 => own.gibibytes = self.trial.pick(&[5, 10, 20, 40]),
            2 => {
                let terms = [
                    Neighbours::Apart(HOSTNAME),
                    Neighbours::Apart(ZONE),
                    Neighbours::Spread,
                    Neighbours::Near(other),
                ];
                own.neighbours = self.trial.pick(&terms);
            }
            _ => own.tier = Some(self.trial.pick(&["db", "web"])),
        }
        self.manifest(&own)
    }
}

/// With the room that kwok's types leave.
pub fn ready_node(name: &str, zone: &str, cpus: u32, mebibytes: u32) -> Value {
    let size = |milli_cpu: u32, mebibytes: u32| {
        json!({
            "cpu": format!("{milli_cpu}m"),
            "memory": format!("{mebibytes}Mi"),
            "pods": "110",
        })
    };
    node(name, zone).with(json!({"status": {
        "capacity": size(cpus * 1000, mebibytes),
        "allocatable": size(cpus * 1000 - 100, mebibytes - 10),
        "conditions": [{"type": "Ready", "status": "True"}],
    }}))
}

/// The pod that a StatefulSet or a Deployment makes.
pub fn pod_of(workload: &Value, ordinal: usize) -> Value {
    let [kind, owner] =
        [&workload["kind"], &workload["metadata"]["name"]].map(|own| own.as_str().unwrap());
    let name = format!("{owner}-{ordinal}");
    let claim = (kind == "StatefulSet").then(|| format!("data-{name}"));
    pod(&name, &[])
        .with(workload["spec"]["template"].clone())
        .with(spec(mounts(claim.as_deref().as_slice())))
        .with(made_by(kind, owner))
}
