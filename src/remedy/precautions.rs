//! What must come before any advice to stop a workload or to delete a pod, where that would delete
//! a claim.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Remedy, ShellCommand, merging, on_object};
use crate::snapshot::{Claim, Key, Kind, Mount, Object, Pod, Workloads};
use crate::text::{self, Str};

const MOST_COMMANDS: usize = 10;

#[derive(Clone, Default)]
pub struct Precautions {
    /// StatefulSets that delete the claims of the replicas that they remove.
    sets: BTreeSet<Key>,
    /// Claims that go with their owner: each with that owner, and with its volume.
    owned: BTreeSet<(Key, String, Str)>,
}

impl Precautions {
    /// Before whatever uses the claim is scaled down or deleted.
    pub fn for_claim(workloads: &Workloads, claim: &Object<Claim>) -> Self {
        let mut precautions = Self::default();
        match workloads.stateful_set_of(&claim.meta.key) {
            Some((set, _)) if set.deletes_when_scaled => {
                precautions.sets.insert(set.meta.key.clone());
            }
            _ => precautions.add_owner(claim),
        }
        precautions
    }

    /// The same for each claim of some pods.
    pub fn for_workloads<'a>(
        workloads: &Workloads,
        pods: impl IntoIterator<Item = &'a Object<Pod>>,
    ) -> Self {
        let claims = pods.into_iter().flat_map(|pod| claims_of(workloads, pod));
        claims
            .map(|claim| Self::for_claim(workloads, claim))
            .collect()
    }

    /// Before these pods are deleted, and nothing else.
    pub fn for_pods<'a>(
        workloads: &Workloads,
        pods: impl IntoIterator<Item = &'a Object<Pod>>,
    ) -> Self {
        let mut precautions = Self::default();
        for pod in pods {
            let goes_with_it = |claim: &&Object<Claim>| {
                let owner = claim.owner.as_ref();
                owner.is_some_and(|own| own.kind == Kind::Pod.name() && own.name == *pod.name())
                    // Nothing has written to it yet.
                    && !(claim.is_ephemeral() && pod.node.is_none())
            };
            for claim in claims_of(workloads, pod).filter(goes_with_it) {
                precautions.add_owner(claim);
            }
        }
        precautions
    }

    fn add_owner(&mut self, claim: &Object<Claim>) {
        if let Some(owner) = claim.owner.as_ref().filter(|_| !claim.volume.is_empty()) {
            let owner = format!("{} {}", text::cite(&owner.kind), text::cite(&owner.name));
            self.owned
                .insert((claim.meta.key.clone(), owner, Str::clone(&claim.volume)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.owned.is_empty()
    }

    /// The advice, followed by its danger and by the commands that avert it. The advice's own
    /// commands come after those.
    pub fn after(&self, advice: &str) -> Remedy {
        self.after_with(advice, &[])
    }

    /// The same with some flags on each command.
    pub fn after_with(&self, advice: &str, flags: &[(&'static str, String)]) -> Remedy {
        if self.is_empty() {
            return Remedy::new(advice);
        }
        let of_sets = (!self.sets.is_empty()).then(|| {
            format!(
                "Scaling down StatefulSet {} deletes its claims, and their disks with them, since \
                 it has whenScaled: Delete. Before you stop it, set that to Retain, also in its \
                 manifest",
                text::list(&self.sets)
            )
        });
        let of_owners = (!self.owned.is_empty()).then(|| {
            let owners: BTreeSet<&String> = self.owned.iter().map(|(_, owner, _)| owner).collect();
            format!(
                "Claim {} is deleted with its owner, {}, which may also delete it on a scale-down. \
                 To keep the data, first set the volume's reclaim policy to Retain",
                text::list(self.owned.iter().map(|(claim, ..)| claim)),
                text::list(owners)
            )
        });
        let all = self.sets.len() + self.owned.len();
        let more = (all > MOST_COMMANDS)
            .then(|| format!("Do so for all {all}; the first {MOST_COMMANDS} are shown"));
        let advice = Some(advice.trim_end_matches('.').to_owned());
        let sentences = [advice, of_sets, of_owners, more].into_iter().flatten();
        let words = Remedy::new(text::join(sentences, ". "));
        let commands = self.commands().take(MOST_COMMANDS);
        commands
            .map(|command| command.flags(flags.to_vec()))
            .fold(words, Remedy::run)
    }

    fn commands(&self) -> impl Iterator<Item = ShellCommand> {
        let of_sets = self.sets.iter().map(|set| {
            let policy = json!({"whenScaled": "Retain", "whenDeleted": "Retain"});
            merging(
                on_object("kubectl patch statefulset", set),
                &json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}),
            )
        });
        of_sets.chain(self.owned.iter().map(|(.., volume)| {
            merging(
                ShellCommand::new("kubectl patch pv").arg(volume),
                &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
            )
        }))
    }
}

impl FromIterator<Self> for Precautions {
    fn from_iter<T: IntoIterator<Item = Self>>(parts: T) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.sets.extend(part.sets);
            all.owned.extend(part.owned);
        }
        all
    }
}

fn claims_of<'a>(
    workloads: &'a Workloads,
    pod: &'a Object<Pod>,
) -> impl Iterator<Item = &'a Object<Claim>> {
    let names = pod.mounts.iter().filter_map(Mount::claim);
    names.filter_map(|name| workloads.claims.get(pod.namespace(), name))
}
