//! Manifests and Terraform plans, as a change to a cluster.

use std::path::PathBuf;

use serde_json::Value;

use super::Loaded;
use crate::api::ObjectRef;
use crate::manifest::{Fault, Manifest, field};
use crate::mutate;
use crate::plan::terraform::ManifestChange;
use crate::plan::{Applied, Deleted, Scenario, terraform};
use crate::snapshot::{Key, Kind, Origin, Pool, Snapshot};
use crate::text::Str;

/// The API groups in which eksctl, kOps, ACK and Crossplane describe node groups.
const GROUP_TOOLS: [&str; 4] = [
    "eksctl.io/",
    "kops.k8s.io/",
    "eks.services.k8s.aws/",
    "eks.aws.upbound.io/",
];

impl Loaded {
    /// Goes on from the files that are read already, so that an [`Origin`] means the same in both.
    pub fn read_change(&mut self, paths: &[PathBuf], namespace: &str) -> Scenario {
        let mut change = Self {
            first_file: self.files.len(),
            files: std::mem::take(&mut self.files),
            change: Some(Scenario::default()),
            ..Self::default()
        };
        if !paths.is_empty() {
            change.read_paths(paths, namespace, &|| {});
        }
        (self.files, self.notes) = (change.files, change.notes);
        self.errors.append(&mut change.errors);
        change.change.unwrap_or_default()
    }

    pub(super) fn add_to_change(
        &mut self,
        change: &mut Scenario,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<(), Fault> {
        if !manifest.kind.is_empty() || !terraform::is_its_output(manifest.json) {
            return self.apply(change, manifest, origin, namespace);
        }
        (self.objects, self.items) = (self.objects + 1, self.items + 1);
        let manifests = terraform::read(manifest.json, Some(origin), change)
            .map_err(|error| Fault::new(manifest.line, error))?;
        for ManifestChange {
            address,
            is_deleted,
            object,
        } in manifests
        {
            let (json, text) = (object.to_string(), |name: &str| {
                object[name].as_str().unwrap_or_default()
            });
            let own = Manifest {
                template: None,
                api_version: text("apiVersion"),
                kind: text("kind"),
                json: json.as_bytes(),
                line: manifest.line,
                locate: &|_| manifest.line,
            };
            if is_deleted {
                change
                    .deleted
                    .extend(places(&own, namespace).map(|(kind, key)| Deleted {
                        kind,
                        key,
                        must_exist: false,
                    }));
            } else if let Err(fault) = self.apply(change, &own, origin, namespace) {
                self.errors.push(format!(
                    "{}: {address}: {}",
                    self.place(origin).0,
                    fault.message
                ));
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        change: &mut Scenario,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<(), Fault> {
        self.add(manifest, origin, namespace)?;
        if is_patch(manifest) {
            let advice = "this is only part of an object; render an overlay first, as with \
                          `kubectl kustomize`";
            return Err(Fault::new(
                manifest.line,
                format!("{}: {advice}", manifest.title()),
            ));
        }
        if places(manifest, namespace).next().is_none() {
            let Key { namespace, name } = key_of(manifest, namespace);
            change.foreign.insert(ObjectRef {
                kind: manifest.kind.into(),
                namespace,
                name,
            });
        }
        if GROUP_TOOLS
            .iter()
            .any(|group| manifest.api_version.starts_with(group))
        {
            change.unjudged.push(format!(
                "{} can change node groups, and its kind is not judged.",
                manifest.title()
            ));
        }
        for (kind, key) in places(manifest, namespace) {
            change.applied.push(Applied {
                kind,
                key,
                json: manifest.json.to_vec(),
                origin: Some(origin),
            });
        }
        Ok(())
    }
}

fn key_of(manifest: &Manifest<'_>, default_namespace: &str) -> Key {
    let metadata: Value = field(manifest.json, "metadata").unwrap_or_default();
    let text = |name: &str| {
        let text = metadata[name].as_str();
        text.filter(|text| !text.is_empty()).map(Str::from)
    };
    let name = text("name").or(text("generateName")).unwrap_or_default();
    let namespace = text("namespace").unwrap_or(default_namespace.into());
    Key { namespace, name }
}

/// The tables that keep facts of the manifest's kind, and its key in each.
fn places(manifest: &Manifest<'_>, default_namespace: &str) -> impl Iterator<Item = (Kind, Key)> {
    let Key { namespace, name } = key_of(manifest, default_namespace);
    let kinds = Snapshot::kinds().filter(|kind| kind.is(manifest.api_version, manifest.kind));
    kinds.map(move |kind| (kind, kind.key(&namespace, &name)))
}

/// In place of the stored object, a patch would seem to take away all that it does not repeat.
fn is_patch(manifest: &Manifest<'_>) -> bool {
    let is = |kind: Kind| kind.is(manifest.api_version, manifest.kind);
    if is(Kind::NodePool) {
        return mutate::parse::<Pool>(manifest.json).is_ok_and(|pool| pool.is_fragment);
    }
    let spec: Value = field(manifest.json, "spec").unwrap_or_default();
    (is(Kind::StatefulSet) || is(Kind::Deployment) || is(Kind::DaemonSet))
        && spec["template"].is_null()
}
