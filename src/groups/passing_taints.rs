//! The taints that go away by themselves in this cluster, and so say nothing of where a pod can run
//! tomorrow.

use std::collections::BTreeSet;

use crate::api::names;
use crate::k8s::Taint;
use crate::snapshot::Infrastructure;
use crate::text::Str;

/// What the kubelet, the cloud controller and Karpenter put on a node until it is ready.
const OF_EVERY_BOOT: [&str; 5] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
];

/// Those that the pools and cluster-autoscaler's flags add to the well-known ones.
pub struct PassingTaints {
    startup_keys: BTreeSet<Str>,
    startup_prefixes: Vec<Str>,
    status_keys: Vec<Str>,
}

impl PassingTaints {
    pub fn new(snapshot: &Infrastructure) -> Self {
        let flagged = |name: &'static str| {
            let all = snapshot
                .cluster_autoscalers()
                .flat_map(move |(_, flags)| flags.all(name));
            all.filter(|value| !value.is_empty()).map(Str::from)
        };
        let of_pools = snapshot
            .pools()
            .flat_map(|pool| pool.template.startup_taints());
        let mut of_pools: BTreeSet<&Str> = of_pools.map(|taint| &taint.key).collect();
        // One pool's startup taint may be permanent in another.
        for taint in snapshot.pools().flat_map(|pool| &pool.template.taints) {
            of_pools.remove(&taint.key);
        }
        let of_flags = names::STARTUP_TAINT_FLAGS.into_iter().flat_map(flagged);
        let built_in = names::STARTUP_TAINT_PREFIXES
            .into_iter()
            .chain([names::READINESS_TAINT_PREFIX]);
        Self {
            startup_keys: of_flags.chain(of_pools.into_iter().cloned()).collect(),
            startup_prefixes: flagged(names::STARTUP_TAINT_PREFIX_FLAG)
                .chain(built_in.map(Str::from))
                .collect(),
            status_keys: flagged(names::STATUS_TAINT_FLAG).collect(),
        }
    }

    pub fn contains(&self, taint: &Taint) -> bool {
        taint.is_passing() || self.is_of_startup(taint) || self.status_keys.contains(&taint.key)
    }

    /// Whether a node has it only until it has started.
    pub fn is_of_startup(&self, taint: &Taint) -> bool {
        let key = &taint.key;
        let mut prefixes = self.startup_prefixes.iter();
        key.ends_with(names::STARTUP_TAINT_SUFFIX)
            || OF_EVERY_BOOT.contains(&key.as_str())
            || self.startup_keys.contains(key)
            || prefixes.any(|prefix| key.starts_with(prefix.as_str()))
    }
}
