//! Ties each claim to the workload that uses it, or would: a pod, else a StatefulSet or a Deployment.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Demand, Model, Need};
use crate::snapshot::{Kind, Meta, Object, Placement, Pod, Shared, StatefulSet};

pub struct Usage<'a> {
    /// A claim that nothing uses stands for itself, and may run anywhere.
    pub kind: Kind,
    pub owner: &'a Meta,
    pub pod: Option<&'a Object<Pod>>,
    /// The position of the pod's node, if it has one that exists.
    pub node: Option<usize>,
    pub demand: Demand<'a>,
}

impl<'a> Usage<'a> {
    /// The pod, if it is Pending for want of a node.
    pub fn waiting_pod(&self) -> Option<&'a Object<Pod>> {
        self.pod.filter(|pod| pod.awaiting_node().is_some() && !pod.meta.deleting)
    }

    pub fn describe(&self) -> String {
        self.owner.reference(self.kind.name()).to_string()
    }
}

static ANYWHERE: LazyLock<Shared<Placement>> = LazyLock::new(|| Placement::tolerating_all().into());

pub(super) fn all<'a>(model: &Model<'a>) -> Vec<Usage<'a>> {
    let workloads = model.workloads;
    let mut usages = Vec::new();
    let mut used = vec![false; workloads.claims.len()];
    let position = |need: &Need| {
        need.claim().and_then(|claim| workloads.claims.position(claim.namespace(), claim.name()))
    };
    let mark = |used: &mut [bool], demand: &Demand| {
        demand.needs.iter().filter_map(position).for_each(|at| used[at] = true)
    };

    for pod in workloads.pods.iter().filter(|pod| !pod.mounts.is_empty()) {
        let demand = model.demand(pod.namespace(), &pod.placement, &pod.mounts);
        mark(&mut used, &demand);
        usages.push(Usage {
            kind: Kind::Pod,
            owner: &pod.meta,
            pod: Some(pod),
            node: model.position_of(pod),
            demand,
        });
    }

    let mut templates = Vec::new();
    for deployment in workloads.deployments.iter() {
        let demand = model.demand(deployment.namespace(), &deployment.placement, &deployment.mounts);
        templates.push((Kind::Deployment, &deployment.meta, demand));
    }
    for set in workloads.stateful_sets.iter().filter(|set| set.claim_templates.is_empty()) {
        templates.push((
            Kind::StatefulSet,
            &set.meta,
            model.demand(set.namespace(), &set.placement, &set.mounts),
        ));
    }
    templates.retain(|(_, _, demand)| demand.needs.iter().filter_map(position).any(|at| !used[at]));
    templates
        .extend(parked_replicas(model, &used).map(|(set, demand)| (Kind::StatefulSet, &set.meta, demand)));
    for (kind, owner, demand) in templates {
        mark(&mut used, &demand);
        usages.push(Usage { kind, owner, pod: None, node: None, demand });
    }

    for (claim, _) in workloads.claims.iter().zip(used).filter(|(claim, used)| !used && !claim.meta.deleting)
    {
        let demand = Demand { placement: &ANYWHERE, needs: [model.need_of(claim)].into() };
        usages.push(Usage { kind: Kind::Claim, owner: &claim.meta, pod: None, node: None, demand });
    }
    usages
}

/// One demand for each StatefulSet ordinal that has claims but no pod. Its claims are named
/// `TEMPLATE-SET-ORDINAL`.
fn parked_replicas<'a>(
    model: &Model<'a>,
    used: &[bool],
) -> impl Iterator<Item = (&'a Object<StatefulSet>, Demand<'a>)> {
    let mut by_prefix: HashMap<(&str, String), &Object<StatefulSet>> = HashMap::default();
    for set in model.workloads.stateful_sets.iter() {
        for template in &set.claim_templates {
            by_prefix.insert((set.namespace(), format!("{}-{}", template.name, set.name())), set);
        }
    }
    let mut replicas: BTreeMap<_, (_, Vec<Need<'a>>)> = BTreeMap::new();
    for (claim, _) in
        model.workloads.claims.iter().zip(used).filter(|(claim, used)| !**used && !claim.meta.deleting)
    {
        if let Some((prefix, ordinal)) = claim.name().rsplit_once('-')
            && let Ok(ordinal) = ordinal.parse::<u32>()
            && let Some(&set) = by_prefix.get(&(claim.namespace().as_str(), prefix.to_owned()))
        {
            let shared =
                || (set, model.demand(set.namespace(), &set.placement, &set.mounts).needs.into_vec());
            replicas.entry((&set.meta.key, ordinal)).or_insert_with(shared).1.push(model.need_of(claim));
        }
    }
    replicas.into_values().map(|(set, mut needs)| {
        needs.sort_by_key(|need| need.claim().map(Object::name));
        (set, Demand { placement: &set.placement, needs: needs.into() })
    })
}
