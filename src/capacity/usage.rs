//! Ties each claim to the workload that uses it, or would: a pod, else a pod
//! template, else a stand-in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::stand_ins::Siblings;
use super::{Demand, Model, Need};
use crate::api::ObjectRef;
use crate::snapshot::{
    Claim, Key, Kind, Meta, NodeIndex, Object, Placement, Pod, Shared, StatefulSet,
};

pub struct Usage<'a> {
    /// A claim that nothing uses stands for itself, and may run anywhere unless it has a stand-in.
    pub kind: Kind,
    pub owner: &'a Meta,
    pub pod: Option<&'a Object<Pod>>,
    /// The pod's node, if it has one that exists.
    pub node: Option<NodeIndex>,
    pub demand: Demand<'a>,
    /// The workload of the pod that stands in for that of a claim.
    stand_in: Option<Box<ObjectRef>>,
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
            None if self.kind == Kind::Claim => self.stand_in.as_deref().cloned(),
            None => Some(self.owner.reference(self.kind.name())),
        }
    }

    pub fn describe(&self) -> String {
        match &self.stand_in {
            Some(workload) => workload.to_string(),
            None => self.owner.reference(self.kind.name()).to_string(),
        }
    }
}

static ANYWHERE: LazyLock<Shared<Placement>> = LazyLock::new(|| Placement::tolerating_all().into());

fn without_pod<'a>(kind: Kind, owner: &'a Meta, demand: Demand<'a>) -> Usage<'a> {
    Usage {
        kind,
        owner,
        pod: None,
        node: None,
        demand,
        stand_in: None,
    }
}

pub(super) fn all<'a>(model: &Model<'a>) -> Vec<Usage<'a>> {
    let workloads = model.workloads;
    let of_pod = |pod: &'a Object<Pod>| Usage {
        kind: Kind::Pod,
        owner: &pod.meta,
        pod: Some(pod),
        node: model.node_of(pod),
        demand: model.demand(pod.namespace(), &pod.placement, &pod.mounts),
        stand_in: None,
    };
    // There is about one for each claim.
    let mut usages: Vec<Usage> = Vec::with_capacity(workloads.claims.len());
    usages.extend(
        workloads
            .pods
            .iter()
            .filter(|pod| !pod.mounts.is_empty())
            .map(of_pod),
    );
    let mut used: HashSet<&Key> = usages.iter().flat_map(claims_of).collect();

    // A StatefulSet with claim templates has one demand for each ordinal.
    let has_ordinals = |meta: &Meta| {
        let set = workloads
            .stateful_sets
            .get(&meta.key.namespace, &meta.key.name);
        set.is_some_and(|set| !set.claim_templates.is_empty())
    };
    let of_templates = workloads
        .templates()
        .filter(|(kind, meta, _)| *kind != Kind::StatefulSet || !has_ordinals(meta))
        .map(|(kind, meta, template)| {
            without_pod(
                kind,
                meta,
                model.demand(&meta.key.namespace, &template.placement, &template.mounts),
            )
        });
    let parked = parked_replicas(model, &used)
        .into_iter()
        .map(|(set, demand)| without_pod(Kind::StatefulSet, &set.meta, demand));
    let templates: Vec<Usage> = of_templates
        .filter(|usage| claims_of(usage).any(|claim| !used.contains(claim)))
        .chain(parked)
        .collect();
    used.extend(templates.iter().flat_map(claims_of));
    usages.extend(templates);

    let alone = claims_without_workload(model, &used, &Siblings::new(&usages));
    usages.extend(alone);
    usages
}

/// The claims that one absent pod of an operator would mount make one demand.
fn claims_without_workload<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
    siblings: &Siblings<'a>,
) -> Vec<Usage<'a>> {
    let mut claims: Vec<&Object<Claim>> = unused_claims(model, used).collect();
    claims.sort_by_key(|claim| &claim.meta.key);
    let mut usages: Vec<Usage<'a>> = Vec::new();
    let mut members: HashMap<_, usize> = HashMap::default();
    for claim in claims {
        let last = model.last_pods.and_then(|last| last.of(claim));
        let stand_in = last.or_else(|| siblings.of(claim));
        let member = stand_in.as_ref().and_then(|stand_in| stand_in.member);
        if let Some(member) = member.filter(|_| !claim.meta.ignored) {
            let position = *members
                .entry((claim.namespace(), member))
                .or_insert(usages.len());
            if let Some(Usage { demand, .. }) = usages.get_mut(position) {
                demand.needs = [&demand.needs[..], &[model.need_of(claim)]].concat().into();
                continue;
            }
        }
        let demand = Demand {
            placement: stand_in
                .as_ref()
                .map_or(&ANYWHERE, |stand_in| stand_in.placement),
            needs: [model.need_of(claim)].into(),
        };
        usages.push(Usage {
            stand_in: stand_in.map(|stand_in| Box::new(stand_in.workload)),
            ..without_pod(Kind::Claim, &claim.meta, demand)
        });
    }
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

/// One demand for each StatefulSet ordinal that has claims but no pod.
fn parked_replicas<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
) -> Vec<(&'a Object<StatefulSet>, Demand<'a>)> {
    let mut replicas: BTreeMap<_, (_, Vec<Need<'a>>)> = BTreeMap::new();
    for claim in unused_claims(model, used) {
        if let Some((set, ordinal)) = model.workloads.stateful_set_of(&claim.meta.key) {
            let shared = || {
                (
                    set,
                    model
                        .demand(
                            set.namespace(),
                            &set.template.placement,
                            &set.template.mounts,
                        )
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
                    placement: &set.template.placement,
                    needs: needs.into(),
                },
            )
        })
        .collect()
}
