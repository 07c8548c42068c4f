//! What the nodes and NodeClaims that exist say about Karpenter's pools and their startup taints.

use foldhash::HashMap;

use super::Fleet;
use crate::api::{PolicySpec, Str, Taint, Timestamp};
use crate::snapshot::{Capacity, NodeClaim, Object, Pool, PoolKind, Shared};

pub(super) struct PoolNodes {
    pools: HashMap<(PoolKind, Str), Members>,
    /// For the key of each of the policy's startup taints, the oldest node that has it.
    oldest_tainted: HashMap<Str, (Timestamp, Str)>,
}

#[derive(Default)]
struct Members {
    claims: usize,
    nodes: usize,
    /// The startup taints of the template that the newest claim was made from.
    template_taints: Shared<Vec<Taint>>,
}

impl PoolNodes {
    pub(super) fn new(snapshot: &Capacity, policy: &PolicySpec) -> Self {
        let mut pools: HashMap<(PoolKind, Str), Members> = HashMap::default();
        for kind in [PoolKind::NodePool, PoolKind::Provisioner] {
            let mut claims: Vec<&Object<NodeClaim>> = snapshot.claims_of(kind).iter().collect();
            // The last one speaks for the pool. Timestamps are in whole seconds, so ties are common.
            claims.sort_by_key(|claim| {
                (!claim.meta.deleting, claim.meta.created(), claim.template_taints.len(), claim.name())
            });
            for claim in claims {
                let members = pools.entry((kind, claim.pool.clone())).or_default();
                members.claims += 1;
                members.template_taints = claim.template_taints.clone();
            }
            for pool in snapshot.nodes.iter().filter_map(|node| node.labels.get(kind.label())) {
                pools.entry((kind, pool.clone())).or_default().nodes += 1;
            }
        }
        let oldest_with = |taint: &Taint| {
            let counted = snapshot.nodes.iter().filter(|node| !node.meta.deleting && !node.meta.ignored);
            let tainted = counted.filter(|node| node.taints.iter().any(|own| own.key == taint.key));
            Some((taint.key.clone(), tainted.map(|node| (node.meta.created(), node.name().clone())).min()?))
        };
        Self {
            pools,
            oldest_tainted: policy.node_pools.startup_taints.iter().filter_map(oldest_with).collect(),
        }
    }
}

impl Fleet {
    fn members(&self, pool: &Object<Pool>) -> Option<&Members> {
        self.pool_nodes.pools.get(&(pool.kind, pool.name().clone()))
    }

    /// How many nodes a change to the pool's template would replace, or `None` if that cannot be told.
    pub fn pool_size(&self, pool: &Object<Pool>) -> Option<usize> {
        // A node and its claim are one machine, so a pool's size is the greater count.
        let seen = self.members(pool).map_or(0, |members| members.claims.max(members.nodes));
        let is_sure = self.snapshot.claims_of(pool.kind).is_whole() && self.snapshot.nodes.is_whole();
        Some(seen.max(usize::from(pool.reports_nodes))).filter(|&size| size > 0 || is_sure)
    }

    /// The startup taints that the template had when a pool of this name last launched a node.
    pub fn last_launched_with(&self, pool: &Object<Pool>) -> &[Taint] {
        self.members(pool).map_or(&[], |members| &members.template_taints)
    }

    /// A node that still has one of the policy's startup taints after the grace period.
    pub fn node_stuck_with(&self, taint: &Taint, now: Timestamp) -> Option<&Str> {
        let (created, name) = self.pool_nodes.oldest_tainted.get(&taint.key)?;
        self.policy.has_outlasted_grace(*created, now).then_some(name)
    }
}
