//! Ties each claim to the workload that uses it, or would: a pod, else a StatefulSet or a
//! Deployment.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::{Demand, Model, Need};
use crate::api::ObjectRef;
use crate::snapshot::{
    Claim, Key, Kind, Meta, NodeIndex, Object, Placement, Pod, Shared, StatefulSet,
};

pub struct Usage<'a> {
    /// A claim that nothing uses stands for itself, and may run anywhere.
    pub kind: Kind,
    pub owner: &'a Meta,
    pub pod: Option<&'a Object<Pod>>,
    /// The pod's node, if it has one that exists.
    pub node: Option<NodeIndex>,
    pub demand: Demand<'a>,
}

impl<'a> Usage<'a> {
    /// The pod, if it is Pending for want of a node.
    pub fn waiting_pod(&self) -> Option<&'a Object<Pod>> {
        self.pod
            .filter(|pod| pod.awaiting_node().is_some() && !pod.meta.deleting)
    }

    pub fn workload(&self) -> Option<ObjectRef> {
        match self.pod {
            Some(pod) => Some(pod.workload()),
            None => (self.kind != Kind::Claim).then(|| self.owner.reference(self.kind.name())),
        }
    }

    pub fn describe(&self) -> String {
        self.owner.reference(self.kind.name()).to_string()
    }
}

static ANYWHERE: LazyLock<Shared<Placement>> = LazyLock::new(|| Placement::tolerating_all().into());

pub(super) fn all<'a>(model: &Model<'a>) -> Vec<Usage<'a>> {
    let workloads = model.workloads;
    let of_pod = |pod: &'a Object<Pod>| Usage {
        kind: Kind::Pod,
        owner: &pod.meta,
        pod: Some(pod),
        node: model.node_of(pod),
        demand: model.demand(pod.namespace(), &pod.placement, &pod.mounts),
    };
    let without_pod = |kind: Kind, owner: &'a Meta, demand: Demand<'a>| Usage {
        kind,
        owner,
        pod: None,
        node: None,
        demand,
    };
    let mut usages: Vec<Usage> = workloads
        .pods
        .iter()
        .filter(|pod| !pod.mounts.is_empty())
        .map(of_pod)
        .collect();
    let mut used: HashSet<&Key> = usages.iter().flat_map(claims_of).collect();

    let deployments = workloads.deployments.iter().map(|deployment| {
        let demand = model.demand(
            deployment.namespace(),
            &deployment.placement,
            &deployment.mounts,
        );
        without_pod(Kind::Deployment, &deployment.meta, demand)
    });
    let sets = workloads
        .stateful_sets
        .iter()
        .filter(|set| set.claim_templates.is_empty())
        .map(|set| {
            without_pod(
                Kind::StatefulSet,
                &set.meta,
                model.demand(set.namespace(), &set.placement, &set.mounts),
            )
        });
    let parked = parked_replicas(model, &used)
        .into_iter()
        .map(|(set, demand)| without_pod(Kind::StatefulSet, &set.meta, demand));
    let templates: Vec<Usage> = deployments
        .chain(sets)
        .filter(|usage| claims_of(usage).any(|claim| !used.contains(claim)))
        .chain(parked)
        .collect();
    used.extend(templates.iter().flat_map(claims_of));
    usages.extend(templates);

    usages.extend(unused_claims(model, &used).map(|claim| {
        let demand = Demand {
            placement: &ANYWHERE,
            needs: [model.need_of(claim)].into(),
        };
        without_pod(Kind::Claim, &claim.meta, demand)
    }));
    usages
}

fn claims_of<'a>(usage: &Usage<'a>) -> impl Iterator<Item = &'a Key> {
    usage
        .demand
        .needs
        .iter()
        .filter_map(Need::claim)
        .map(|claim| &claim.meta.key)
}

fn unused_claims<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
) -> impl Iterator<Item = &'a Object<Claim>> {
    model
        .workloads
        .claims
        .iter()
        .filter(|claim| !used.contains(&claim.meta.key) && !claim.meta.deleting)
}

/// One demand for each StatefulSet ordinal that has claims but no pod. Its claims are named
/// `TEMPLATE-SET-ORDINAL`.
fn parked_replicas<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
) -> Vec<(&'a Object<StatefulSet>, Demand<'a>)> {
    let mut by_prefix: HashMap<(&str, String), &Object<StatefulSet>> = HashMap::default();
    for set in model.workloads.stateful_sets.iter() {
        for template in &set.claim_templates {
            by_prefix.insert(
                (set.namespace(), format!("{}-{}", template.name, set.name())),
                set,
            );
        }
    }
    let mut replicas: BTreeMap<_, (_, Vec<Need<'a>>)> = BTreeMap::new();
    for claim in unused_claims(model, used) {
        if let Some((prefix, ordinal)) = claim.name().rsplit_once('-')
            && let Ok(ordinal) = ordinal.parse::<u32>()
            && let Some(&set) = by_prefix.get(&(claim.namespace().as_str(), prefix.to_owned()))
        {
            let shared = || {
                (
                    set,
                    model
                        .demand(set.namespace(), &set.placement, &set.mounts)
                        .needs
                        .into_vec(),
                )
            };
            replicas
                .entry((&set.meta.key, ordinal))
                .or_insert_with(shared)
                .1
                .push(model.need_of(claim));
        }
    }
    replicas
        .into_values()
        .map(|(set, mut needs)| {
            needs.sort_by_key(|need| need.claim().map(Object::name));
            (
                set,
                Demand {
                    placement: &set.placement,
                    needs: needs.into(),
                },
            )
        })
        .collect()
}
