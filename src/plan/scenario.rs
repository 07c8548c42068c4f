//! A change, as the flags and the files give it.

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::cloud_groups::CloudChanges;
use super::unjudged::{Scope, Unjudged};
use crate::api::{Aws, ObjectRef};
use crate::aws::Zones;
use crate::groups::Fleet;
use crate::mutate;
use crate::plan::manifests::Foreign;
use crate::rules::{RULES, Subject};
use crate::snapshot::{Key, Kind, Origin, Snapshot};
use crate::text::Str;

/// Manifests are applied first, so that whatever is also deleted is gone.
#[derive(Default)]
pub struct Scenario {
    pub applied: Vec<Applied>,
    pub deleted: Vec<Deleted>,
    pub without_groups: Vec<Str>,
    pub without_zones: Zones,
    pub cloud: CloudChanges,
    pub foreign: Vec<Foreign>,
    /// One of those gives an operator's pods another template.
    pub has_rollouts: bool,
    pub unjudged: Vec<Unjudged>,
    /// Where each object is changed.
    pub origins: HashMap<ObjectRef, Origin>,
}

/// A manifest, for one of the tables that keep facts of its kind.
pub struct Applied {
    pub kind: Kind,
    pub key: Key,
    pub json: Vec<u8>,
    pub origin: Option<Origin>,
}

pub struct Deleted {
    pub kind: Kind,
    pub key: Key,
    /// A person named it, so it is a fault if the cluster has no such object.
    pub must_exist: bool,
}

/// What `--delete` names.
pub struct Deletion<'a> {
    /// One for each table that keeps facts of its kind.
    kinds: Vec<Kind>,
    namespace: Option<&'a str>,
    name: &'a str,
}

impl<'a> Deletion<'a> {
    pub fn parse(word: &'a str) -> anyhow::Result<Self> {
        let (kind, namespace, name) = match word.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !name.is_empty() => (kind, None, name),
            [kind, namespace, name] if !name.is_empty() => (kind, Some(namespace), name),
            _ => anyhow::bail!("--delete takes KIND/NAME, not {word:?}"),
        };
        let kinds: Vec<Kind> = Snapshot::kinds()
            .filter(|known| known.is_called(kind) && *known != Kind::Namespace)
            .collect();
        anyhow::ensure!(
            !kinds.is_empty(),
            "--delete {word}: {kind:?} is not a kind that volumeguard reads, such as nodepool, \
             ec2nodeclass, machinedeployment, node or storageclass"
        );
        Ok(Self {
            kinds,
            namespace,
            name,
        })
    }
}

impl Scenario {
    pub fn delete(&mut self, deletions: &[Deletion<'_>], default_namespace: &str) {
        for Deletion {
            kinds,
            namespace,
            name,
        } in deletions
        {
            self.deleted.extend(kinds.iter().map(|&kind| Deleted {
                kind,
                key: kind.key(namespace.unwrap_or(default_namespace), name),
                must_exist: true,
            }));
        }
    }

    /// Leaves the last definition of each object, as the webhook would store it. Without that, a
    /// manifest that relies on the webhook would seem to undo the webhook's work.
    pub(super) fn prepare(&mut self, fleet: &Fleet) {
        let mut seen = HashSet::default();
        self.applied.reverse();
        self.applied
            .retain(|applied| seen.insert((applied.kind, applied.key.clone())));
        self.applied.reverse();
        for applied in &mut self.applied {
            self.origins.extend(
                applied
                    .origin
                    .map(|origin| (applied.key.reference(applied.kind.name()), origin)),
            );
            // One that cannot be read is named when it is stored.
            if [Kind::Class, Kind::NodePool, Kind::Provisioner].contains(&applied.kind)
                && let Ok(json) = mutate::as_admitted(applied.kind, &applied.json, fleet)
            {
                applied.json = json;
            }
        }
        for Deleted { kind, key, .. } in self
            .deleted
            .iter()
            .filter(|own| [Kind::Claim, Kind::Volume, Kind::Namespace].contains(&own.kind))
        {
            let object = key.reference(kind.name());
            let reason = format!("{object} is deleted, and data may go with it.");
            self.unjudged
                .push(Unjudged::new(reason, Scope::Object(object)));
        }
    }

    pub(super) fn origin_of(&self, object: &ObjectRef) -> Option<Origin> {
        self.origins.get(object).copied()
    }

    /// Whether it has a manifest of the kind that a rule about classes or pools judges.
    pub(super) fn changes_subject_of(&self, rule: &str) -> bool {
        let kinds: &[Kind] = match RULES
            .iter()
            .find(|own| own.name == rule)
            .map(|own| own.subject)
        {
            Some(Subject::Object(Kind::Class)) => &[Kind::Class],
            Some(Subject::Pool) => &[Kind::NodePool, Kind::Provisioner],
            _ => &[],
        };
        self.applied
            .iter()
            .any(|applied| kinds.contains(&applied.kind))
    }

    /// `--aws-cluster` overrides a policy among the manifests as it does the stored one.
    pub fn keep_aws_settings(&mut self, aws: Option<&Aws>) {
        for applied in self
            .applied
            .iter_mut()
            .filter(|applied| applied.kind == Kind::Policy)
        {
            let mut policy = serde_json::from_slice(&applied.json).unwrap_or_default();
            for aws in [None, aws] {
                json_patch::merge(&mut policy, &json!({"spec": {"nodeGroups": {"aws": aws}}}));
            }
            applied.json = policy.to_string().into_bytes();
        }
    }
}
