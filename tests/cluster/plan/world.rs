//! A small random cluster, a random change to it, and the cluster once that change is really made.
//!
//! Each world has zones and names of its own, so that many can stand in one API server.

use fastrand::Rng;

use crate::support::*;

const TIERS: [&str; 2] = ["x", "y"];
const TAINTS: [Option<&str>; 4] = [None, None, Some("p"), Some("q")];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Pool,
    MachineDeployment,
    /// An EKS managed group that only its nodes show.
    Managed,
}

#[derive(Clone, PartialEq)]
struct Group {
    name: String,
    form: Form,
    zones: Vec<String>,
    tier: &'static str,
    taint: Option<&'static str>,
    is_limited_to_zero: bool,
}

#[derive(Clone, PartialEq)]
struct Set {
    name: String,
    tier: Option<&'static str>,
    tolerated: Option<&'static str>,
    /// The zone of each replica's volume, and the group whose node it runs on.
    replicas: Vec<(String, Option<String>)>,
}

#[derive(Clone)]
pub struct World {
    pub name: String,
    zones: [String; 3],
    /// The zones where its node class has a subnet.
    subnets: Vec<String>,
    groups: Vec<Group>,
    sets: Vec<Set>,
}

/// A change, as `plan` is told of it.
#[derive(Default)]
pub struct Change {
    pub manifests: Vec<Value>,
    pub flags: Vec<String>,
}

impl Group {
    fn takes(&self, set: &Set) -> bool {
        set.tier.is_none_or(|tier| tier == self.tier)
            && self.taint.is_none_or(|taint| set.tolerated == Some(taint))
    }

    fn taints(&self) -> Value {
        self.taint.map_or(json!([]), dedicated)
    }

    fn node(&self, name: &str, zone: &str) -> [Value; 2] {
        let tie = match self.form {
            Form::Pool => in_pool(&self.name),
            Form::Managed => in_group(&self.name),
            Form::MachineDeployment => annotations(json!({
                "cluster.x-k8s.io/owner-kind": "MachineSet",
                "cluster.x-k8s.io/owner-name": format!("{}-x1", self.name),
            })),
        };
        let node = node(name, zone)
            .with(tie)
            .with(labels(json!({"tier": self.tier})))
            .with(spec(json!({"taints": self.taints()})));
        [node, csi_node(name, 25)]
    }

    fn object(&self, node_class: &str) -> Option<Value> {
        let zones: Vec<&str> = self.zones.iter().map(String::as_str).collect();
        match self.form {
            Form::Managed => None,
            Form::Pool => Some(pool(&self.name).with(in_zones(&zones)).with(spec(json!({
                "limits": {"cpu": if self.is_limited_to_zero { 0 } else { 1000 }},
                "template": {
                    "metadata": {"labels": {"tier": self.tier}},
                    "spec": {
                        "taints": self.taints(),
                        "startupTaints": [ebs_taint()],
                        "nodeClassRef": {"name": node_class},
                    },
                },
            })))),
            Form::MachineDeployment => {
                let labels = format!("tier={},{ZONE}={}", self.tier, zones[0]);
                let declared = annotations(json!({
                    "capacity.cluster-autoscaler.kubernetes.io/labels": labels,
                    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "50",
                }));
                let taints = template(json!({"taints": self.taints()}));
                Some(
                    machine_deployment(&self.name, Some(zones[0]))
                        .with(declared)
                        .with(taints),
                )
            }
        }
    }
}

impl Set {
    fn placement(&self) -> Value {
        json!({
            "nodeSelector": self.tier.map(|tier| json!({"tier": tier})),
            "tolerations": self.tolerated.map(dedicated),
        })
    }

    fn object(&self) -> Value {
        stateful_set(&self.name).with(template(self.placement()))
    }

    fn pod(&self, ordinal: usize) -> Value {
        let name = format!("{}-{ordinal}", self.name);
        pod(&name, &[&format!("data-{name}")])
            .with(spec(self.placement()))
            .with(made_by("StatefulSet", &self.name))
    }
}

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

impl World {
    pub fn new(seed: u64, rng: &mut Rng) -> Self {
        let zones = ["a", "b", "c"].map(|letter| format!("us-test-{seed}{letter}"));
        let mut world = Self {
            name: format!("w{seed}w"),
            subnets: zones.to_vec(),
            zones,
            groups: Vec::new(),
            sets: Vec::new(),
        };
        for index in 0..rng.usize(2..5) {
            let form = pick(
                rng,
                &[
                    Form::Pool,
                    Form::Pool,
                    Form::Pool,
                    Form::MachineDeployment,
                    Form::Managed,
                ],
            );
            world
                .groups
                .push(world.random_group(&index.to_string(), form, rng));
        }
        for index in 0..3 {
            let like = pick(rng, &world.groups);
            let mut set = Set {
                name: format!("{}-s{index}", world.name),
                tier: (rng.u8(..4) > 0).then_some(like.tier),
                tolerated: like.taint,
                replicas: Vec::new(),
            };
            for _ in 0..2 {
                let zone = if rng.u8(..5) == 0 {
                    pick(rng, &world.zones)
                } else {
                    pick(rng, &like.zones)
                };
                let home = world
                    .groups
                    .iter()
                    .find(|group| group.takes(&set) && group.zones.contains(&zone));
                let home = home
                    .filter(|_| rng.u8(..4) > 0)
                    .map(|group| group.name.clone());
                set.replicas.push((zone, home));
            }
            world.sets.push(set);
        }
        world
    }

    fn random_group(&self, suffix: &str, form: Form, rng: &mut Rng) -> Group {
        let count = if form == Form::Pool {
            rng.usize(1..4)
        } else {
            1
        };
        Group {
            name: format!("{}-g{suffix}", self.name),
            form,
            zones: rng.choose_multiple(self.zones.clone(), count),
            tier: pick(rng, &TIERS),
            taint: pick(rng, &TAINTS),
            is_limited_to_zero: false,
        }
    }

    /// One more zone keeps the class from being left without a subnet.
    fn node_class(&self) -> Value {
        let zones: Vec<&str> = self
            .subnets
            .iter()
            .map(String::as_str)
            .chain(["us-spare-1a"])
            .collect();
        let terms = zones
            .iter()
            .map(|zone| json!({"id": format!("subnet-{zone}")}));
        node_class(&self.name, &zones).with(spec(
            json!({"subnetSelectorTerms": terms.collect::<Value>()}),
        ))
    }

    fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    fn can_launch_in(&self, group: &Group, zone: &String) -> bool {
        !group.is_limited_to_zero
            && group.zones.contains(zone)
            && (group.form != Form::Pool || self.subnets.contains(zone))
    }

    fn replicas(&self) -> impl Iterator<Item = (&Set, usize, &String, Option<&Group>)> {
        self.sets.iter().flat_map(move |set| {
            let all = set.replicas.iter().enumerate();
            all.map(move |(ordinal, (zone, home))| {
                (
                    set,
                    ordinal,
                    zone,
                    home.as_deref().and_then(|name| self.group(name)),
                )
            })
        })
    }

    fn specs(&self) -> Vec<Value> {
        let groups = self
            .groups
            .iter()
            .filter_map(|group| group.object(&self.name));
        groups
            .chain(self.sets.iter().map(Set::object))
            .chain([self.node_class()])
            .collect()
    }

    /// Each running replica has a node of its own, and so has each managed group.
    pub fn objects(&self) -> Vec<Value> {
        let mut objects = self.specs();
        for group in self
            .groups
            .iter()
            .filter(|group| group.form == Form::Managed)
        {
            objects.extend(group.node(&group.name, &group.zones[0]));
        }
        for (set, ordinal, zone, home) in self.replicas() {
            let (name, claim_name) = (
                format!("{}-{ordinal}", set.name),
                format!("data-{}-{ordinal}", set.name),
            );
            objects.extend([volume(&claim_name, zone), claim(&claim_name)]);
            if let Some(group) = home {
                objects.extend(group.node(&name, zone));
                objects.push(set.pod(ordinal).with(on(&name)));
            }
        }
        objects
    }

    /// Returns the world with its new specs, and its old nodes still in place.
    pub fn changed(&self, rng: &mut Rng) -> (Self, Change) {
        let (mut next, mut change) = (self.clone(), Change::default());
        for step in 0..rng.usize(1..4) {
            let other = self.random_group(&format!("n{step}"), Form::Pool, rng);
            let (set, index) = (rng.usize(..3), rng.usize(..next.groups.len().max(1)));
            match (rng.u8(..9), next.groups.get_mut(index)) {
                (0, _) => {
                    (next.sets[set].tier, next.sets[set].tolerated) =
                        (Some(other.tier), other.taint)
                }
                (1, _) => next.subnets.retain(|zone| *zone != other.zones[0]),
                (2, _) | (_, None) => next.groups.push(other),
                (_, Some(group)) if group.form == Form::Managed => _ = next.groups.remove(index),
                (3, _) => _ = next.groups.remove(index),
                (4, Some(group)) if group.form == Form::Pool => group.is_limited_to_zero = true,
                (5, Some(group)) => group.tier = other.tier,
                (6, Some(group)) => group.taint = other.taint,
                (_, Some(group)) => {
                    group.zones = other.zones[..if group.form == Form::Pool {
                        other.zones.len()
                    } else {
                        1
                    }]
                        .to_vec()
                }
            }
        }
        let earlier = self.specs();
        change.manifests = next
            .specs()
            .into_iter()
            .filter(|spec| !earlier.contains(spec))
            .map(|spec| spec.with(json!({"status": null})))
            .collect();
        for group in self
            .groups
            .iter()
            .filter(|group| next.group(&group.name).is_none())
        {
            change
                .flags
                .push(match group.object("").filter(|_| rng.bool()) {
                    Some(object) => format!("--delete={}/{}", text(&object["kind"]), group.name),
                    None => format!("--without-group={}", group.name),
                });
        }
        if rng.u8(..6) == 0 || (change.flags.is_empty() && change.manifests.is_empty()) {
            let lost = pick(rng, &self.zones);
            next.subnets.retain(|zone| *zone != lost);
            next.groups
                .retain(|group| group.form == Form::Pool || group.zones[0] != lost);
            change.flags.push(format!("--without-zone={lost}"));
        }
        (next, change)
    }

    /// Does what a person, the autoscalers and the StatefulSets would do to get from here to
    /// `next`.
    pub fn turn_into(&self, next: &Self, cluster: &Cluster) {
        let earlier = self.specs();
        next.specs()
            .iter()
            .filter(|spec| !earlier.contains(spec))
            .for_each(|spec| _ = cluster.put(spec));
        for group in self
            .groups
            .iter()
            .filter(|group| next.group(&group.name).is_none())
        {
            cluster.delete(&group.object("").unwrap_or(node(&group.name, "")));
        }
        for (set, ordinal, zone, home) in self.replicas() {
            let Some(old) = home else { continue };
            let new_set = next.sets.iter().find(|new| new.name == set.name).unwrap();
            let keeps_node = next.group(&old.name).is_some_and(|new| {
                next.can_launch_in(new, zone) && (new.tier, new.taint) == (old.tier, old.taint)
            });
            if !keeps_node {
                cluster.delete(&node(&format!("{}-{ordinal}", set.name), ""));
            }
            if !keeps_node || new_set != set {
                cluster.delete(&set.pod(ordinal));
                cluster.put(&new_set.pod(ordinal));
            }
        }
    }

    /// Gives every group a node in each zone where it can have one, and every replica a pod.
    /// Returns the pods.
    pub fn scale_up(&self, cluster: &Cluster) -> Vec<Value> {
        for group in &self.groups {
            for zone in self
                .zones
                .iter()
                .filter(|zone| self.can_launch_in(group, zone))
            {
                cluster.put_all(&group.node(&format!("{}-{zone}", group.name), zone));
            }
        }
        let pods: Vec<Value> = self
            .replicas()
            .map(|(set, ordinal, ..)| set.pod(ordinal))
            .collect();
        pods.iter()
            .filter(|pod| cluster.get(pod).is_null())
            .for_each(|pod| _ = cluster.put(pod));
        pods
    }
}
