//! What the nodes and NodeClaims that exist say about Karpenter's pools and their startup taints.

use foldhash::HashMap;

use super::Fleet;
use crate::api::PolicySpec;
use crate::k8s::{Taint, Timestamp};
use crate::snapshot::{Infrastructure, NodeClaim, Object, Pool, PoolKind};
use crate::text::Str;

pub(super) struct PoolNodes {
    pools: HashMap<(PoolKind, Str), Members>,
    /// For the key of each of the policy's startup taints, the oldest node that has it.
    oldest_tainted: HashMap<Str, (Timestamp, Str)>,
}

#[derive(Default)]
struct Members {
    claims: usize,
    nodes: usize,
    /// The startup taints that its claims agree on.
    template_taints: Vec<Taint>,
    newest_claim: Option<Object<NodeClaim>>,
}

impl Members {
    fn of(mut claims: Vec<&Object<NodeClaim>>) -> Self {
        let count = claims.len();
        if claims.iter().any(|claim| !claim.meta.deleting) {
            claims.retain(|claim| !claim.meta.deleting);
        }
        // Timestamps are in whole seconds, so ties are common.
        let newest = claims
            .iter()
            .max_by_key(|own| (own.meta.created(), own.template_taints.len(), own.name()));
        // Claims differ during a roll. The newest may then come from a mistake that was since
        // reverted, and the many from a template that was given up, so a taint counts only if both
        // have it.
        let is_on_most = |taint: &&Taint| {
            2 * claims
                .iter()
                .filter(|claim| claim.template_taints.contains(taint))
                .count()
                > claims.len()
        };
        let of_newest = newest.iter().flat_map(|claim| claim.template_taints.iter());
        Self {
            claims: count,
            nodes: 0,
            template_taints: of_newest.filter(is_on_most).cloned().collect(),
            newest_claim: newest.map(|&claim| claim.clone()),
        }
    }
}

impl PoolNodes {
    pub fn new(snapshot: &Infrastructure, policy: &PolicySpec) -> Self {
        let mut pools: HashMap<(PoolKind, Str), Members> = HashMap::default();
        for kind in [PoolKind::NodePool, PoolKind::Provisioner] {
            let mut claims: HashMap<&Str, Vec<&Object<NodeClaim>>> = HashMap::default();
            for claim in snapshot.claims_of(kind).iter() {
                claims.entry(&claim.pool).or_default().push(claim);
            }
            for (pool, claims) in claims {
                pools.insert((kind, pool.clone()), Members::of(claims));
            }
            let nodes = snapshot.nodes.iter();
            for pool in nodes.filter_map(|node| node.labels.get(kind.label())) {
                pools.entry((kind, pool.clone())).or_default().nodes += 1;
            }
        }
        let oldest_with = |taint: &Taint| {
            let nodes = snapshot.nodes.iter();
            let counted = nodes.filter(|node| !node.meta.deleting && !node.meta.ignored);
            let tainted = counted.filter(|node| node.taints.iter().any(|own| own.key == taint.key));
            let ages = tainted.map(|node| (node.meta.created(), node.name().clone()));
            Some((taint.key.clone(), ages.min()?))
        };
        Self {
            pools,
            oldest_tainted: policy
                .node_pools
                .startup_taints
                .iter()
                .filter_map(oldest_with)
                .collect(),
        }
    }
}

impl Fleet {
    fn members(&self, pool: &Object<Pool>) -> Option<&Members> {
        self.pool_nodes.pools.get(&(pool.kind, pool.name().clone()))
    }

    /// How many nodes a change to the pool's template would replace, or `None` if that cannot be
    /// told.
    pub fn pool_size(&self, pool: &Object<Pool>) -> Option<usize> {
        // A node and its claim are one machine, so a pool's size is the greater count.
        let seen = self
            .members(pool)
            .map_or(0, |members| members.claims.max(members.nodes));
        let is_sure =
            self.snapshot.claims_of(pool.kind).is_whole() && self.snapshot.nodes.is_whole();
        Some(seen.max(usize::from(pool.reports_nodes))).filter(|&size| size > 0 || is_sure)
    }

    /// The startup taints that the template had when a pool of this name launched its nodes.
    pub fn launched_with(&self, pool: &Object<Pool>) -> &[Taint] {
        self.members(pool)
            .map_or(&[], |members| &members.template_taints)
    }

    pub fn newest_claim(&self, pool: &Object<Pool>) -> Option<&Object<NodeClaim>> {
        self.members(pool)?.newest_claim.as_ref()
    }

    /// A node that still has one of the policy's startup taints after the grace period.
    pub fn node_stuck_with(&self, taint: &Taint, now: Timestamp) -> Option<&Str> {
        let (created, name) = self.pool_nodes.oldest_tainted.get(&taint.key)?;
        self.policy
            .has_outlasted_grace(*created, now)
            .then_some(name)
    }
}
