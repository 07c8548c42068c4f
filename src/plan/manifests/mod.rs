//! What a set of manifests changes, against the set before it if that is given.

mod edit;
mod fields;
mod operators;
mod ownership;

use std::cell::LazyCell;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde_json::Value;

use super::rollout::Rollout;
use super::scenario::{Applied, Deleted, Scenario};
use super::unjudged::{Scope, Unjudged};
use crate::api::ObjectRef;
use crate::consumers::ConsumerIndex;
use crate::groups::Fleet;
use crate::snapshot::{Key, Kind, Origin, Snapshot, Workloads};
use crate::text::{self, Str};
use std::collections::BTreeSet;
use std::path::PathBuf;

pub use fields::is_harmless;
pub(super) use ownership::OF_CONTROLLERS;

/// What keeps Flux, Argo CD or Helm from pruning an object.
const KEPT: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("helm.sh/resource-policy", "keep"),
];

/// One object of a file or of a Terraform plan.
pub struct Document {
    pub object: Value,
    /// With the default namespace, if it names none.
    pub key: Key,
    pub has_namespace: bool,
    /// It stays when its manifest goes.
    pub is_kept: bool,
    pub origin: Origin,
    /// Why it cannot be applied as it stands, as a sentence.
    pub fault: Option<String>,
    /// Why it may not be applied as it stands.
    pub doubt: Option<String>,
    /// Why it may change even if its text does not.
    pub outside_change: Option<String>,
}

/// A changed object of a kind that no table keeps.
pub struct Foreign {
    /// As a message names it.
    pub title: String,
    pub namespace: Option<Str>,
    /// That of a manifest that names none.
    pub default_namespace: Str,
    /// `None` where it is not known, and null where there is none.
    pub old: Option<Value>,
    pub new: Value,
    /// It is the object as it will be stored.
    pub is_whole: bool,
    pub origin: Option<Origin>,
}

impl Foreign {
    fn any(&self) -> &Value {
        self.old
            .as_ref()
            .filter(|_| self.new.is_null())
            .unwrap_or(&self.new)
    }
}

fn text_of<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// Its API group and its kind.
fn type_of(object: &Value) -> (&str, &str) {
    let group = text_of(object, "/apiVersion")
        .rsplit_once('/')
        .map_or("", |(group, _)| group);
    (group, text_of(object, "/kind"))
}

type Id<'a> = ((&'a str, &'a str), &'a str, &'a str);

impl Document {
    pub fn new(object: Value, default_namespace: &str, origin: Origin) -> Self {
        let own = |pointer: &str| Some(text_of(&object, pointer)).filter(|text| !text.is_empty());
        let (name, namespace) = (
            own("/metadata/name").or(own("/metadata/generateName")),
            own("/metadata/namespace"),
        );
        let key = Key {
            namespace: namespace.unwrap_or(default_namespace).into(),
            name: name.unwrap_or_default().into(),
        };
        Self {
            has_namespace: namespace.is_some(),
            is_kept: is_kept(&object["metadata"]),
            object,
            key,
            origin,
            fault: None,
            doubt: None,
            outside_change: None,
        }
    }

    /// Those of the tables that keep facts of its kind.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let (api_version, kind) = (
            text_of(&self.object, "/apiVersion"),
            text_of(&self.object, "/kind"),
        );
        Snapshot::kinds().filter(move |known| known.is(api_version, kind))
    }

    fn id(&self) -> Id<'_> {
        let is_namespaced = self.kinds().all(Kind::is_namespaced);
        (
            type_of(&self.object),
            if is_namespaced {
                &self.key.namespace
            } else {
                ""
            },
            &self.key.name,
        )
    }

    fn reference(&self) -> ObjectRef {
        let ((_, kind), namespace, name) = self.id();
        let namespace = if self.has_namespace { namespace } else { "" };
        ObjectRef {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Names a changed input of a release: a generated ConfigMap or Secret, or a file of values.
    pub fn changed_input(&self, generated: &BTreeSet<String>, files: &[PathBuf]) -> Option<String> {
        let mut references = fields::references(&self.object);
        let of_generator = references.find(|&(kind, name)| {
            ["ConfigMap", "Secret"].contains(&kind) && generated.contains(name)
        });
        let of_files = || {
            fields::value_files(&self.object)
                .into_iter()
                .find(|end| files.iter().any(|file| file.ends_with(end)))
        };
        let name = of_generator
            .map(|(_, name)| name.to_owned())
            .or_else(|| Some(of_files()?.display().to_string()))?;
        Some(format!("Its values in {} may change.", text::cite(&name)))
    }
}

fn is_kept(metadata: &Value) -> bool {
    let has = |(key, value): &(&str, &str)| {
        ["annotations", "labels"].iter().any(|map| {
            metadata[map][key]
                .as_str()
                .is_some_and(|own| own.contains(value))
        })
    };
    KEPT.iter().any(has)
}

/// All the definitions of one object. Several are as many environments, or patches.
#[derive(Default)]
struct Definitions<'a> {
    old: Vec<&'a Document>,
    new: Vec<&'a Document>,
}

impl<'a> Definitions<'a> {
    /// The new ones that no old one equals, and the other way round.
    fn changed(&self) -> [Vec<&'a Document>; 2] {
        let [mut old, mut new] = [&self.old, &self.new].map(|all| {
            all.iter()
                .map(|&own| (fields::bearing(own).to_string(), own))
                .collect::<Vec<_>>()
        });
        let mut unmatched: HashMap<String, isize> = HashMap::default();
        for (text, change) in old
            .iter()
            .map(|own| (own, -1))
            .chain(new.iter().map(|own| (own, 1)))
            .map(|((text, _), change)| (text, change))
        {
            *unmatched.entry(text.clone()).or_default() += change;
        }
        old.retain(|(text, _)| unmatched[text] < 0);
        new.retain(|(text, _)| unmatched[text] > 0);
        [new, old].map(|all| all.into_iter().map(|(_, own)| own).collect())
    }
}

impl Scenario {
    /// What is only in `base` is deleted, as a GitOps tool would prune it. Without one, an object
    /// of another kind is unchanged if it equals its copy in `stored`.
    pub fn add_manifests(
        &mut self,
        new: &[Document],
        base: Option<&[Document]>,
        stored: &[Document],
    ) {
        let mut all: IndexMap<Id<'_>, Definitions<'_>, RandomState> = IndexMap::default();
        for own in new {
            all.entry(own.id()).or_default().new.push(own);
        }
        for own in base.into_iter().flatten() {
            all.entry(own.id()).or_default().old.push(own);
        }
        for own in stored.iter().filter(|_| base.is_none()) {
            all.entry(own.id())
                .and_modify(|known| known.old = vec![own]);
        }
        let changes: Vec<_> = all.values().map(Definitions::changed).collect();
        let is_changed =
            |(_, [new, old]): &(&Id<'_>, &[Vec<&Document>; 2])| new.len() + old.len() > 0;
        let changed = all.keys().zip(&changes).filter(is_changed);
        // Without a base, what a release refers to is taken to be as it was.
        let changed: HashSet<(&str, &str)> = changed
            .filter(|_| base.is_some())
            .map(|(((_, kind), _, name), _)| (*kind, *name))
            .collect();
        for (definitions, [new, old]) in all.values().zip(changes) {
            let mut every = definitions.new.iter().chain(&definitions.old);
            let outside_change = every.find_map(|&own| {
                let (kind, name) = fields::references(&own.object)
                    .find(|own| changed.contains(own))
                    .unzip();
                let of_reference = kind
                    .zip(name)
                    .map(|(kind, name)| format!("{kind} {} changes.", text::cite(name)));
                Some((own, own.outside_change.clone().or(of_reference)?))
            });
            match (new.last(), old.last(), outside_change) {
                (Some(new), ..) => {
                    self.apply(new, old.last().copied(), definitions, base.is_some())
                }
                (None, Some(old), _) if definitions.new.is_empty() => self.prune(old),
                (None, Some(old), _) => {
                    self.doubt(old, "One of its definitions goes, and others stay.")
                }
                (None, None, Some((own, reason))) => self.doubt(own, &reason),
                (None, None, None) => {}
            }
        }
    }

    fn apply(
        &mut self,
        new: &Document,
        old: Option<&Document>,
        all: &Definitions<'_>,
        has_base: bool,
    ) {
        let differs = |other: &&&Document| {
            other.fault.is_none() && fields::bearing(other) != fields::bearing(new)
        };
        let is_contested = all.new.iter().any(|other| differs(&other));
        let contested = is_contested
            .then_some("The files define it more than once, and only the last change is judged.");
        let variable =
            fields::has_variable(new).then_some("It has a variable that is filled in later.");
        let doubt = new
            .fault
            .as_deref()
            .or(new.doubt.as_deref())
            .or(contested)
            .or(variable);
        if new.kinds().next().is_none() {
            let old = old
                .map(|old| old.object.clone())
                .or(has_base.then_some(Value::Null));
            return self.foreign.push(Foreign {
                old,
                is_whole: doubt.is_none(),
                ..foreign(new)
            });
        }
        if let Some(reason) = doubt {
            self.doubt(new, reason);
        }
        if new.fault.is_none() {
            self.note_namespace(new);
            let json = new.object.to_string().into_bytes();
            let applied = |kind: Kind| Applied {
                kind,
                key: kind.key(&new.key.namespace, &new.key.name),
                json: json.clone(),
                origin: Some(new.origin),
            };
            self.applied.extend(new.kinds().map(applied));
        }
    }

    fn prune(&mut self, old: &Document) {
        match old.kinds().next() {
            _ if old.is_kept => {}
            None => self.foreign.push(Foreign {
                old: Some(old.object.clone()),
                new: Value::Null,
                ..foreign(old)
            }),
            Some(_) if old.fault.is_some() => self.doubt(old, "A part of it goes."),
            Some(_) => {
                self.note_namespace(old);
                let deleted = |kind: Kind| Deleted {
                    kind,
                    key: kind.key(&old.key.namespace, &old.key.name),
                    must_exist: false,
                };
                self.deleted.extend(old.kinds().map(deleted));
            }
        }
    }

    fn doubt(&mut self, document: &Document, reason: &str) {
        if document.kinds().next().is_none() {
            let title = format!("{reason} So {}", document.reference());
            return self.foreign.push(Foreign {
                title,
                ..foreign(document)
            });
        }
        // A namespace that stays is no matter.
        if document.kinds().all(|kind| kind != Kind::Namespace) {
            let reason = format!(
                "{} may not become what its manifest says. {reason}",
                document.reference()
            );
            self.unjudged
                .push(Unjudged::new(reason, Scope::Object(document.reference())));
        }
    }

    /// Kustomize, Flux and Argo CD can each supply a namespace.
    fn note_namespace(&mut self, document: &Document) {
        if let Some(kind) = document
            .kinds()
            .find(|kind| kind.is_namespaced() && !document.has_namespace)
        {
            let reason = format!(
                "{} names no namespace, and the cluster has one of that name outside {}. Pass -n, \
                 or render the manifests first.",
                document.reference(),
                document.key.namespace
            );
            self.unjudged.push(Unjudged::new(
                reason,
                Scope::Namesakes(document.key.reference(kind.name())),
            ));
        }
    }

    /// Accounts for the objects of other kinds. Those of the operators that are read become
    /// rollouts.
    pub(super) fn account_for_foreign(
        &mut self,
        fleet: &Fleet,
        workloads: &Workloads,
        consumers: &ConsumerIndex,
    ) -> Vec<Rollout> {
        let holdings = LazyCell::new(|| ownership::Holdings::new(fleet, workloads, consumers));
        let mut rollouts = Vec::new();
        for foreign in std::mem::take(&mut self.foreign)
            .iter()
            .filter(|own| !is_harmless(own.any()))
        {
            match operators::read(foreign, &holdings, workloads, &mut self.unjudged) {
                Some(more) => {
                    let origins = more
                        .iter()
                        .filter_map(|own| Some((own.workload.clone(), foreign.origin?)));
                    self.origins.extend(origins);
                    rollouts.extend(more);
                }
                None => self.unjudged.extend(holdings.bearing_of(foreign)),
            }
        }
        self.has_rollouts = !rollouts.is_empty();
        rollouts
    }
}

fn foreign(document: &Document) -> Foreign {
    Foreign {
        title: document.reference().to_string(),
        namespace: document
            .has_namespace
            .then(|| document.key.namespace.clone()),
        default_namespace: document.key.namespace.clone(),
        old: None,
        new: document.object.clone(),
        is_whole: false,
        origin: Some(document.origin),
    }
}
