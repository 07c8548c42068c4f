//! The placement of a claim whose pod an operator or a hub of notebooks makes, while that pod does
//! not exist. No template shows it, so the claim's last pod stands in, or the pods of its siblings.

use std::sync::Arc;

use foldhash::HashMap;

use super::Consumer;
use super::consumer::ANY_POD;
use crate::api::{ObjectRef, names};
use crate::k8s::{Labels, Timestamp};
use crate::scheduling::Model;
use crate::snapshot::{Claim, Key, Meta, Object, Placement, Pod, Shared};
use crate::text::Str;

/// For each claim, the last pod of an operator that was seen to use it.
#[derive(Default)]
pub struct LastPods(HashMap<Key, LastPod>);

pub(super) struct StandIn<'a> {
    pub pod: &'a Object<Pod>,
    pub placement: &'a Shared<Placement>,
    pub workload: Option<ObjectRef>,
    /// Equal for the claims of one pod, if that can be told: the name of the pod that stands in,
    /// and for a sibling's, the claim's number.
    pub member: Option<(&'a Str, &'a str)>,
}

#[derive(Clone)]
struct LastPod {
    claim_uid: uuid::Uuid,
    successor: Arc<Object<Pod>>,
}

impl LastPods {
    /// What to remember once this model is gone. A claim that was deleted is forgotten.
    pub fn after(model: &Model<'_>) -> Self {
        let claims = &model.workloads.claims;
        let exists = |key: &Key, last: &LastPod| match claims.at(key) {
            Some(claim) => claim.meta.uid == last.claim_uid,
            None => !claims.is_whole(),
        };
        let earlier = model.last_pods.iter().flat_map(|earlier| &earlier.0);
        let mut all: HashMap<Key, LastPod> = earlier
            .filter(|(key, last)| exists(key, last))
            .map(|(key, last)| (key.clone(), last.clone()))
            .collect();
        for consumer in model.consumers() {
            let Some(pod) = consumer.pod.filter(|pod| pod.is_an_operators()) else {
                continue;
            };
            let successor = Arc::new(Object {
                meta: Meta::new(pod.meta.key.clone(), Timestamp::MAX),
                facts: pod.successor(false),
            });
            for claim in consumer.required.claims() {
                let last = LastPod {
                    claim_uid: claim.meta.uid,
                    successor: successor.clone(),
                };
                all.insert(claim.meta.key.clone(), last);
            }
        }
        Self(all)
    }

    pub(super) fn of<'a>(&'a self, claim: &Object<Claim>) -> Option<StandIn<'a>> {
        let last = self
            .0
            .get(&claim.meta.key)
            .filter(|last| last.claim_uid == claim.meta.uid)?;
        let pod = &*last.successor;
        Some(StandIn {
            pod,
            placement: &pod.placement,
            workload: Some(pod.workload()),
            member: Some((pod.name(), "")),
        })
    }
}

/// What makes claims siblings, within a namespace.
#[derive(PartialEq, Eq, Hash)]
enum Kinship<'a> {
    /// Their names are the same before and after their last number.
    Name(&'a str, &'a str),
    Owner {
        kind: &'a Str,
        name: &'a Str,
    },
    /// They have these labels and this class.
    Component(&'a Shared<Labels>, Option<&'a Shared<Str>>),
}

/// A name's last number, between what is before and after it.
fn split_at_number(name: &str) -> Option<(&str, &str, &str)> {
    let (head, after) = name.split_at(name.rfind(|c: char| c.is_ascii_digit())? + 1);
    let before = head.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((before, &head[before.len()..], after))
}

/// The closer one first.
fn kinships(claim: &Object<Claim>) -> impl Iterator<Item = (&Str, Kinship<'_>)> {
    let by_name =
        split_at_number(claim.name()).map(|(before, _, after)| Kinship::Name(before, after));
    let by_owner = claim.owner.as_ref().map(|owner| Kinship::Owner {
        kind: &owner.kind,
        name: &owner.name,
    });
    let component = claim.component.as_ref().filter(|_| claim.owner.is_none());
    by_name
        .into_iter()
        .chain(by_owner)
        .chain(component.map(|labels| Kinship::Component(labels, claim.class.as_ref())))
        .map(|kinship| (claim.namespace(), kinship))
}

/// The pods without a template whose claims are of one kinship.
struct Family<'a> {
    /// By name.
    first: &'a Object<Pod>,
    is_alone: bool,
    /// All have the same placement.
    agree: bool,
}

pub(super) struct Siblings<'a>(HashMap<(&'a Str, Kinship<'a>), Family<'a>>);

impl<'a> Siblings<'a> {
    pub fn new(consumers: &[Consumer<'a>]) -> Self {
        let mut families: HashMap<_, Family<'a>> = HashMap::default();
        for consumer in consumers {
            let Some(pod) = consumer.pod.filter(|pod| pod.lacks_template()) else {
                continue;
            };
            // A bare pod may be anybody's, so its claim must say what it is part of.
            let claims = consumer
                .required
                .claims()
                .filter(|own| pod.is_an_operators() || own.component.is_some());
            for kinship in claims.flat_map(kinships) {
                let family = families.entry(kinship).or_insert(Family {
                    first: pod,
                    is_alone: true,
                    agree: true,
                });
                family.is_alone &= pod.name() == family.first.name();
                family.agree &= pod.placement == family.first.placement;
                family.first = std::cmp::min_by_key(family.first, pod, |pod| pod.name());
            }
        }
        Self(families)
    }

    /// Some operators give each member a zone or a node of its own. So siblings speak for a claim
    /// only if they agree, and one pod alone only if it names neither.
    pub fn of(&self, claim: &'a Object<Claim>) -> Option<StandIn<'a>> {
        let (
            (_, kinship),
            &Family {
                first,
                is_alone,
                agree,
            },
        ) = kinships(claim).find_map(|kinship| self.0.get_key_value(&kinship))?;
        let numbered =
            split_at_number(claim.name()).filter(|_| matches!(kinship, Kinship::Name(..)));

        let names_a_place = first.placement.requirements().any(|wanted| {
            [names::ZONE, names::ZONE_ID, names::HOSTNAME]
                .contains(&names::canonical_label(&wanted.key))
                && wanted.values.len() == 1
        });

        (agree && !(is_alone && names_a_place)).then(|| StandIn {
            pod: &ANY_POD,
            placement: &first.placement,
            // A bare pod is no workload that would make another.
            workload: first.is_an_operators().then(|| first.workload()),
            member: numbered.map(|(_, number, _)| (first.name(), number)),
        })
    }
}
