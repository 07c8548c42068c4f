//! Which claim and which workload a finding bears on, so that a report can be sent to their owner.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::{Finding, Subject};
use crate::api::{ClaimRef, Str};
use crate::capacity::{Model, Need, Usage};
use crate::snapshot::{Key, Kind};

pub struct Affected<'a, 'm> {
    model: &'m Model<'a>,
    /// Built for the first finding that needs it.
    index: OnceCell<Index<'a, 'm>>,
}

#[derive(Default)]
struct Index<'a, 'm> {
    claims_by_volume: HashMap<&'a Str, &'a Key>,
    users_by_claim: HashMap<&'a Key, &'m Usage<'a>>,
}

impl<'a, 'm> Affected<'a, 'm> {
    pub fn new(model: &'m Model<'a>) -> Self {
        Self {
            model,
            index: OnceCell::new(),
        }
    }

    pub fn add_to(&self, finding: &mut Finding) {
        let Subject::Object(kind) = finding.subject else {
            return;
        };
        let (workloads, namespace, name) = (
            self.model.workloads,
            &finding.object.namespace,
            &finding.object.name,
        );
        let claim_of = |volume: &Str| self.index().claims_by_volume.get(volume).copied();
        let claim = match kind {
            Kind::Claim => workloads
                .claims
                .get(namespace, name)
                .map(|claim| &claim.meta.key),
            Kind::Volume => claim_of(name),
            Kind::Attachment => workloads
                .attachments
                .named(name)
                .and_then(|attachment| claim_of(&attachment.volume)),
            Kind::Pod => workloads.pods.get(namespace, name).and_then(|pod| {
                finding.workload = Some(pod.workload());
                only_claim(
                    &self
                        .model
                        .demand(namespace, &pod.placement, &pod.mounts)
                        .needs,
                )
            }),
            Kind::Deployment => workloads
                .deployments
                .get(namespace, name)
                .and_then(|deployment| {
                    finding.workload = Some(finding.object.clone());
                    only_claim(
                        &self
                            .model
                            .demand(namespace, &deployment.placement, &deployment.mounts)
                            .needs,
                    )
                }),
            _ => None,
        };
        let Some(claim) = claim else { return };
        finding.claim = Some(ClaimRef {
            namespace: claim.namespace.clone(),
            name: claim.name.clone(),
        });
        if finding.workload.is_none() {
            finding.workload = self
                .index()
                .users_by_claim
                .get(claim)
                .and_then(|usage| usage.workload());
        }
    }

    fn index(&self) -> &Index<'a, 'm> {
        // Of several that use a claim, one without a node is the one that suffers.
        let rank = |usage: &Usage<'a>| {
            (
                usage.node.is_some(),
                usage.owner.key.name.clone(),
                usage.kind.name(),
            )
        };
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for usage in self.model.usages() {
                for need in &usage.demand.needs {
                    let Some(claim) = need.claim().map(|claim| &claim.meta.key) else {
                        continue;
                    };
                    if let Need::Bound { volume, .. } = need {
                        index.claims_by_volume.insert(volume.name(), claim);
                    }
                    let user = index.users_by_claim.entry(claim).or_insert(usage);
                    *user = std::cmp::min_by_key(*user, usage, |usage| rank(usage));
                }
            }
            index
        })
    }
}

fn only_claim<'a>(needs: &[Need<'a>]) -> Option<&'a Key> {
    let mut claims = needs
        .iter()
        .filter(|need| need.is_disk())
        .filter_map(Need::claim);
    claims
        .next()
        .filter(|_| claims.next().is_none())
        .map(|claim| &claim.meta.key)
}
