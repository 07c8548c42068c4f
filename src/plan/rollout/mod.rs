//! A new pod template for a workload, and the pods that it will give.

mod consumers;
mod template;

use std::ops::Range;

use super::unjudged::{Scope, Unjudged};
use crate::api::ObjectRef;
use crate::k8s::Toleration;
use crate::snapshot::{
    Key, Kind, LabelsAndTerms, Mount, Placement, Pod, ReadError, Shared, Workloads,
};
use crate::text::{self, Str};

pub(super) use template::Template;

pub struct Rollout {
    pub(super) workload: ObjectRef,
    old: Option<Template>,
    new: Template,
    /// An operator makes the pods, and gives each the claims that it has now.
    keeps_claims: bool,
}

impl Rollout {
    /// `None` unless the write makes the workload, or changes what its pods ask for.
    pub fn of_write(
        kind: Kind,
        key: &Key,
        old: Option<&[u8]>,
        new: &[u8],
    ) -> Result<Option<Self>, ReadError> {
        let old = old
            .map(|old| Template::read(kind, old))
            .transpose()?
            .flatten();
        Ok(Self::new(kind, key, old, new)?.filter(Self::replaces_pods))
    }

    /// The same for a manifest that is applied over what the cluster has, and its replicas too.
    pub(super) fn of_manifest(
        kind: Kind,
        key: &Key,
        json: &[u8],
        workloads: &Workloads,
    ) -> Result<Option<Self>, ReadError> {
        let rollout = Self::new(kind, key, Template::stored(kind, key, workloads), json)?;
        Ok(rollout.filter(Self::changes_anything))
    }

    pub(super) fn of_operator(workload: ObjectRef, old: Template, new: Template) -> Option<Self> {
        Some(Self {
            workload,
            old: Some(old),
            new,
            keeps_claims: true,
        })
        .filter(Self::changes_anything)
    }

    fn new(
        kind: Kind,
        key: &Key,
        old: Option<Template>,
        json: &[u8],
    ) -> Result<Option<Self>, ReadError> {
        let Some(mut new) = Template::read(kind, json)?.filter(|new| !new.is_ignored) else {
            return Ok(None);
        };
        new.replicas = new
            .replicas
            .or(old.as_ref().map_or(Some(0..1), |old| old.replicas.clone()));
        Ok(Some(Self {
            workload: key.reference(kind.name()),
            old,
            new,
            keeps_claims: false,
        }))
    }

    pub(super) fn replaces_pods(&self) -> bool {
        self.old
            .as_ref()
            .is_none_or(|old| old.asks() != self.new.asks())
    }

    fn changes_anything(&self) -> bool {
        let [old, new] = self.replicas();
        self.replaces_pods() || old != new
    }

    fn replicas(&self) -> [Range<usize>; 2] {
        let old = self
            .old
            .as_ref()
            .map_or(Some(0..0), |old| old.replicas.clone());
        [old, self.new.replicas.clone()].map(|replicas| replicas.unwrap_or(0..1))
    }

    /// Whether the change takes away the replica with this ordinal.
    pub(super) fn removes(&self, ordinal: usize) -> bool {
        let [old, new] = self.replicas();
        old.contains(&ordinal) && !new.contains(&ordinal)
    }

    /// Names a field that it sets anew and that is not judged, if there is one.
    pub fn unjudged(&self) -> Option<Unjudged> {
        let (workload, [had, will_have]) = (&self.workload, self.replicas());
        let old = self.old.as_ref().map(Template::unread).unwrap_or_default();
        let mut fields = self.new.unread().into_iter().zip(old);
        let shares_claims = self.new.claims().next().is_some() && had.len() < 2;
        let reason = match fields.find(|((_, new), (_, old))| new.is_some() && new != old) {
            Some(((name, _), _)) => {
                format!("The {name} of {workload} changes, which is not judged.")
            }
            None if shares_claims && will_have.len() > 1 => format!(
                "The replicas of {workload} share a volume that attaches to one node, and whether \
                 they all come there is not judged."
            ),
            None => return None,
        };
        Some(Unjudged::new(
            reason,
            Scope::Workloads([workload.clone()].into()),
        ))
    }

    /// Names a claim that it mounts anew, and that does not exist.
    pub(super) fn missing_claim(&self, workloads: &Workloads) -> Option<Unjudged> {
        let (workload, old) = (&self.workload, self.old.as_ref());
        let is_new = |name: &&Str| old.is_none_or(|old| old.claims().all(|own| own != *name));
        let mut claims = self.new.claims().filter(is_new);
        let name = claims.find(|name| workloads.claims.get(&workload.namespace, name).is_none())?;
        let reason = format!(
            "{workload} mounts claim {}, which neither the cluster nor the \
     change has.",
            text::cite(name)
        );
        Some(Unjudged::new(reason, Scope::Said))
    }

    /// What the successor of one of its pods will ask for. Admission may have added to the old
    /// template, and is taken to do so again.
    fn successor(&self, pod: &Placement) -> Shared<Placement> {
        let new = &self.new.pod.placement;
        let Some(old) = self.old.as_ref().map(|old| &*old.pod.placement) else {
            return new.clone();
        };
        let mut next = Placement::clone(new);
        let has_selector = old.selector.iter().all(|own| pod.selector.contains(own));
        let is_kept = |own| pod.tolerations.contains(own);
        let is_of_old_template = has_selector && old.tolerations.iter().all(is_kept);
        if is_of_old_template {
            let is_named = |key: &Str| {
                old.requirements()
                    .chain(new.requirements())
                    .any(|wanted| wanted.key == *key)
            };
            let added = pod.selector.iter().filter(|wanted| !is_named(&wanted.key));
            next.selector.extend(added.cloned());
            let is_added = |own: &&Shared<Toleration>| !old.tolerations.contains(own);
            let added = pod.tolerations.iter().filter(is_added);
            next.tolerations.extend(added.cloned());
        }
        next.into()
    }

    /// Makes one of its pods the pod that the new template gives. Admission may have added a
    /// sidecar's requests, and labels.
    pub(super) fn renew(&self, pod: &mut Pod) {
        let none = Template::default();
        let (old, new) = (self.old.as_ref(), &self.new.pod);
        let added = old.map(|old| pod.requests.minus(&old.pod.requests));
        pod.requests = new.requests.plus(&added.unwrap_or_default()).into();
        pod.placement = self.successor(&pod.placement);
        let labels = pod
            .terms
            .labels
            .patched(&old.unwrap_or(&none).pod.terms.labels, &new.terms.labels);
        pod.terms = Shared::new(LabelsAndTerms {
            labels,
            neighbours: new.terms.neighbours.clone(),
        });
        if !self.keeps_claims {
            let is_shared = |name: &Str| {
                old.into_iter()
                    .chain([&self.new])
                    .flat_map(Template::claims)
                    .any(|own| own == name)
            };
            let kept = pod
                .mounts
                .iter()
                .filter(|mount| !mount.claim().is_some_and(is_shared));
            pod.mounts = kept
                .cloned()
                .chain(self.new.claims().cloned().map(Mount::Claim))
                .collect();
        }
    }
}
