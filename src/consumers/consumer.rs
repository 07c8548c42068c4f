//! Ties each claim to the workload that uses it, or would: a pod, else a pod
//! template, else a stand-in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::last_pods::Siblings;
use crate::answer::Answer;
use crate::api::ObjectRef;
use crate::scheduling::{Horizon, Model, PodRequirements};
use crate::snapshot::{Claim, Key, Kind, Meta, NodeIndex, Object, Placement, Pod, Shared};

/// What it takes to tell who uses a volume and where they fit.
pub const CONSUMER_KINDS: &[Kind] = &[
    Kind::Class,
    Kind::Node,
    Kind::Volume,
    Kind::Claim,
    Kind::Pod,
    Kind::StatefulSet,
    Kind::Deployment,
];

pub struct Consumer<'a> {
    /// A claim that nothing uses stands for itself, and may run anywhere unless it has a stand-in.
    pub kind: Kind,
    pub owner: &'a Meta,
    pub pod: Option<&'a Object<Pod>>,
    /// The pod's node, if it has one that exists.
    pub node: Option<NodeIndex>,
    pub required: PodRequirements<'a>,
    /// What its next pod will be like, apart from what its requirements say: its own pod, its
    /// template's, or its last.
    pub next_pod: &'a Object<Pod>,
    /// The workload of the pod that stands in for that of a claim.
    stand_in: Option<Box<ObjectRef>>,
}

impl<'a> Consumer<'a> {
    /// The pod, if it is Pending for want of a node.
    pub fn waiting_pod(&self) -> Option<&'a Object<Pod>> {
        self.pod
            .filter(|pod| pod.awaiting_node().is_some() && !pod.meta.deleting)
    }

    /// What its next pod will ask for. That is what its pod does, unless its StatefulSet's template
    /// has changed so that it no longer selects the pod's node. Other differences from the template
    /// may be the work of admission.
    pub fn next_placement(&self, model: &Model<'a>) -> &'a Shared<Placement> {
        let changed = || {
            let node = model.fleet.node(self.node?, Horizon::Lasting);
            let next = &model
                .stateful_set(&self.pod?.workload())?
                .template
                .pod
                .placement;
            (next != self.required.placement && node.is_selected(next, Answer::Unknown).is_err())
                .then_some(next)
        };
        changed().unwrap_or(self.required.placement)
    }

    pub fn workload(&self) -> Option<ObjectRef> {
        match self.pod {
            Some(pod) => Some(pod.workload()),
            None if self.kind == Kind::Claim => self.stand_in.as_deref().cloned(),
            None => Some(self.owner.reference(self.kind.name())),
        }
    }

    /// Whether nothing shows what its pod will ask for.
    pub fn is_unknown(&self) -> bool {
        self.kind == Kind::Claim
            && std::ptr::eq(self.required.placement, &raw const ANY_POD.placement)
    }

    pub fn describe(&self) -> String {
        match &self.stand_in {
            Some(workload) => workload.to_string(),
            None => self.owner.reference(self.kind.name()).to_string(),
        }
    }
}

/// The pod of a claim that nothing is known to use.
pub static ANY_POD: LazyLock<Object<Pod>> = LazyLock::new(|| {
    let mut pod = Pod::default().successor(false);
    pod.placement = Placement::tolerating_all().into();
    Object::to_come(pod)
});

impl<'a> Consumer<'a> {
    pub fn of_pod(model: &Model<'a>, pod: &'a Object<Pod>) -> Self {
        Self {
            pod: Some(pod),
            node: model.node_of(pod),
            ..Self::of_template(model, Kind::Pod, &pod.meta, pod)
        }
    }

    pub fn of_template(
        model: &Model<'a>,
        kind: Kind,
        owner: &'a Meta,
        pod: &'a Object<Pod>,
    ) -> Self {
        Self {
            kind,
            owner,
            pod: None,
            node: None,
            required: model.requirements(&owner.key.namespace, &pod.placement, &pod.mounts),
            next_pod: pod,
            stand_in: None,
        }
    }

    pub fn of_claim(model: &Model<'a>, claim: &'a Object<Claim>) -> Self {
        let mut consumer = Self::of_template(model, Kind::Claim, &claim.meta, &ANY_POD);
        consumer.add(model, claim);
        consumer
    }

    fn add(&mut self, model: &Model<'a>, claim: &'a Object<Claim>) {
        self.required.volumes = [&self.required.volumes[..], &[model.volume_of(claim)]]
            .concat()
            .into();
    }
}

pub fn all<'a>(model: &Model<'a>) -> Vec<Consumer<'a>> {
    let workloads = model.workloads;
    // There is about one for each claim.
    let mut consumers: Vec<Consumer> = Vec::with_capacity(workloads.claims.len());
    let pods = workloads.pods.iter().filter(|pod| !pod.mounts.is_empty());
    consumers.extend(pods.map(|pod| Consumer::of_pod(model, pod)));
    let mut used: HashSet<&Key> = consumers.iter().flat_map(claims_of).collect();

    // A StatefulSet with claim templates has one consumer for each ordinal.
    let has_ordinals = |meta: &Meta| {
        let set = workloads.stateful_sets.at(&meta.key);
        set.is_some_and(|set| !set.claim_templates.is_empty())
    };
    let of_templates = workloads
        .templates()
        .filter(|(kind, meta, _)| *kind != Kind::StatefulSet || !has_ordinals(meta))
        .map(|(kind, meta, template)| Consumer::of_template(model, kind, meta, &template.pod));
    let templates: Vec<Consumer> = of_templates
        .filter(|consumer| claims_of(consumer).any(|claim| !used.contains(claim)))
        .chain(parked_replicas(model, &used))
        .collect();
    used.extend(templates.iter().flat_map(claims_of));
    consumers.extend(templates);

    let alone = claims_without_workload(model, &used, &Siblings::new(&consumers));
    consumers.extend(alone);
    consumers
}

/// The claims that one absent pod of an operator would mount make one consumer.
fn claims_without_workload<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
    siblings: &Siblings<'a>,
) -> Vec<Consumer<'a>> {
    let mut claims: Vec<&Object<Claim>> = unused_claims(model, used).collect();
    claims.sort_by_key(|claim| &claim.meta.key);
    let mut consumers: Vec<Consumer<'a>> = Vec::new();
    let mut members: HashMap<_, usize> = HashMap::default();
    for claim in claims {
        let last = model.last_pods.and_then(|last| last.of(claim));
        let stand_in = last.or_else(|| siblings.of(claim));
        let member = stand_in.as_ref().and_then(|stand_in| stand_in.member);
        if let Some(member) = member.filter(|_| !claim.meta.ignored) {
            let position = *members
                .entry((claim.namespace(), member))
                .or_insert(consumers.len());
            if let Some(consumer) = consumers.get_mut(position) {
                consumer.add(model, claim);
                continue;
            }
        }
        let mut consumer = Consumer::of_claim(model, claim);
        if let Some(stand_in) = stand_in {
            (consumer.next_pod, consumer.required.placement) = (stand_in.pod, stand_in.placement);
            consumer.stand_in = stand_in.workload.map(Box::new);
        }
        consumers.push(consumer);
    }
    consumers
}

fn claims_of<'a>(consumer: &Consumer<'a>) -> impl Iterator<Item = &'a Key> {
    consumer.required.claims().map(|claim| &claim.meta.key)
}

fn unused_claims<'a>(
    model: &Model<'a>,
    used: &HashSet<&Key>,
) -> impl Iterator<Item = &'a Object<Claim>> {
    let claims = model.workloads.claims.iter();
    claims.filter(|claim| !used.contains(&claim.meta.key) && !claim.meta.deleting)
}

/// One for each StatefulSet ordinal that has claims but no pod.
fn parked_replicas<'a>(model: &Model<'a>, used: &HashSet<&Key>) -> Vec<Consumer<'a>> {
    let mut replicas = BTreeMap::new();
    for claim in unused_claims(model, used) {
        if let Some((set, ordinal)) = model.workloads.stateful_set_of(&claim.meta.key) {
            let new =
                || Consumer::of_template(model, Kind::StatefulSet, &set.meta, &set.template.pod);
            let consumer = replicas.entry((&set.meta.key, ordinal)).or_insert_with(new);
            consumer.add(model, claim);
            (consumer.required.volumes).sort_by_key(|own| own.claim().map(Object::name));
        }
    }
    replicas.into_values().collect()
}
