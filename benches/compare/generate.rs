//! Clusters of any size.
//!
//! Each node has 30 pods, 10 of them with a volume. Volume `I` belongs to node `I` modulo the
//! number of nodes, and 25 in a row to one application. One volume in a hundred has lost its pod
//! and its zone.

use crate::samples::*;
use crate::support::*;

pub const NAMESPACES: usize = 100;
pub const REPLICAS: usize = 25;
pub const ZONES: [&str; 3] = [A, B, C];
pub const LOST_ZONE: &str = "us-east-1d";
pub const GROUPS: usize = 30;
pub const POD_NAME: &str = "database-@APP@-@I@";

pub fn policy_spec() -> Value {
    let group = |index: usize| {
        json!({
            "name": format!("group-{index}"),
            "zones": [ZONES[index % 3]],
            "labels": {"tier": format!("tier-{}", index / 3)},
        })
    };
    static_groups((0..GROUPS).map(group).collect())
}

/// The objects of one kind: a JSON text with `@NAME@` where they differ.
pub struct Series {
    pub sample: Value,
    pub indexes: Vec<usize>,
    /// Text and placeholders in turn.
    pieces: Vec<String>,
    nodes: usize,
}

impl Series {
    pub fn new(sample: Value, indexes: impl IntoIterator<Item = usize>, nodes: usize) -> Self {
        let identity = json!({
            "uid": "@UID@",
            "resourceVersion": "1",
            "creationTimestamp": "2026-01-01T00:00:00Z",
        });
        let sample = with_managed_fields(sample).with(json!({"metadata": identity}));
        Self::of(sample, indexes.into_iter().collect(), nodes)
    }

    fn of(mut sample: Value, indexes: Vec<usize>, nodes: usize) -> Self {
        sample.sort_all_objects();
        Self {
            pieces: sample.to_string().split('@').map(str::to_owned).collect(),
            sample,
            indexes,
            nodes,
        }
    }

    pub fn lean(self) -> Self {
        Self::of(lean(self.sample), self.indexes, self.nodes)
    }

    pub fn all(&self) -> impl Iterator<Item = String> {
        self.indexes.iter().map(|&index| self.json(index))
    }

    pub fn json(&self, index: usize) -> String {
        let (node, app) = (index % self.nodes, index / REPLICAS);
        let fill = |name: &str| match name {
            "I" => index.to_string(),
            "UID" => format!("{index:08x}-1b2c-4d3e-8f4a-5b6c7d8e9f00"),
            "HEX" => format!("{index:017x}"),
            "APP" => app.to_string(),
            "NS" => format!("team-{}", app % NAMESPACES),
            "TEAM" => format!("team-{}", index % NAMESPACES),
            "NODE" => format!(
                "ip-10-0-{}-{}.us-east-1.compute.internal",
                node / 250,
                node % 250
            ),
            "GROUP" => (node % GROUPS).to_string(),
            "TIER" => (node % GROUPS / 3).to_string(),
            "POOL" => (node / 10).to_string(),
            "ZONE" => ZONES[node % 3].to_owned(),
            other => panic!("no placeholder {other}"),
        };
        let pieces = self.pieces.iter().enumerate();
        pieces
            .map(|(at, piece)| {
                if at % 2 == 0 {
                    piece.clone()
                } else {
                    fill(piece)
                }
            })
            .collect()
    }
}

pub fn stranded(nodes: usize) -> usize {
    nodes / 10
}

/// The volumes that have a pod.
pub fn in_use(nodes: usize) -> std::ops::Range<usize> {
    0..nodes * 10 - stranded(nodes)
}

/// What a cluster is made of. A shape changes some of it.
pub struct Plan {
    pub nodes: usize,
    pub node: Value,
    /// For a node's number.
    pub slots: fn(&Self, usize) -> usize,
    pub running: Value,
    /// The pods of the volumes that `is_pending` picks.
    pub pending: Value,
    pub is_pending: fn(&Self, usize) -> bool,
    pub zone_of_pending: &'static str,
    pub more: Vec<Series>,
}

impl Plan {
    pub fn calm(nodes: usize) -> Self {
        Self {
            nodes,
            node: realistic_node(),
            slots: |_, _| 25,
            running: replica_pod(POD_NAME, CLAIM_NAME),
            pending: pending(replica_pod(POD_NAME, CLAIM_NAME)),
            is_pending: |_, _| false,
            zone_of_pending: "@ZONE@",
            more: Vec::new(),
        }
    }

    pub fn add(&mut self, sample: Value, indexes: impl IntoIterator<Item = usize>) {
        self.more.push(Series::new(sample, indexes, self.nodes));
    }

    /// The last series is that of the pods without a volume.
    pub fn series(mut self) -> Vec<Series> {
        let (nodes, volumes) = (self.nodes, self.nodes * 10);
        let (waiting, running): (Vec<usize>, Vec<usize>) =
            in_use(nodes).partition(|&index| (self.is_pending)(&self, index));
        let mut by_slots = std::collections::BTreeMap::<usize, Vec<usize>>::new();
        for node in 0..nodes {
            by_slots
                .entry((self.slots)(&self, node))
                .or_default()
                .push(node);
        }
        for (slots, nodes) in by_slots {
            self.add(csi_node("@NODE@", slots), nodes);
        }
        self.add(self.node.clone(), 0..nodes);
        self.add(realistic_volume("@ZONE@"), running.clone());
        self.add(realistic_volume(self.zone_of_pending), waiting.clone());
        self.add(realistic_volume(LOST_ZONE), in_use(nodes).end..volumes);
        self.add(bound_claim(), 0..volumes);
        self.add(attached(), running.clone());
        self.add(realistic_set(), 0..volumes / REPLICAS);
        self.add(self.running.clone(), running);
        self.add(self.pending.clone(), waiting);
        self.add(
            realistic_pod("service-@APP@-7d9c5b6f4d-@I@"),
            0..nodes * 30 - in_use(nodes).end,
        );
        self.more.retain(|series| !series.indexes.is_empty());
        self.more
    }

    /// Puts each node in the pool of this name, with a NodeClaim.
    pub fn put_in_pools(&mut self, name: &str) {
        let unmanaged = labels(json!({"eks.amazonaws.com/nodegroup": null}));
        self.node = self.node.clone().with(unmanaged).with(in_pool(name));
        self.add(node_claim(&format!("{name}-@I@"), name), 0..self.nodes);
    }
}

/// One for each tier and zone, all with one node class.
pub fn pools() -> Vec<Value> {
    let of_group = |index: usize| {
        let tier =
            json!({"template": {"metadata": {"labels": {"tier": format!("tier-{}", index / 3)}}}});
        pool(&format!("group-{index}"))
            .with(in_zones(&[ZONES[index % 3]]))
            .with(spec(tier))
            .with(startup_taints(json!([ebs_taint()])))
    };
    (0..GROUPS).map(of_group).collect()
}

/// The objects that do not grow with the cluster.
pub fn fixed() -> [Value; 3] {
    [
        driver(),
        autoscaler("v1.34.0"),
        class("gp3").with(topology(ZONE, &ZONES)),
    ]
}
