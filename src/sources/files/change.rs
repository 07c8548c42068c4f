//! Manifests and Terraform plans, as a change to a cluster.

use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::builds::{self, Builds, Rebuilt};
use super::paths::files_under;
use super::side::{File, Side};
use super::{Loaded, NO_OBJECT, NOTHING_JUDGED, open};
use crate::manifest::{self, Dialect, Fault, Manifest, display};
use crate::mutate;
use crate::plan::terraform::{self, ManifestChange};
use crate::plan::{Document, Scenario, Unjudged};
use crate::snapshot::{Kind, Origin, Pool};
use crate::text::{self, Str};

/// Parts of the keys by which a document that is no object, such as a helmfile, may still place
/// pods.
const OF_PLACEMENT: [&str; 12] = [
    "affinity",
    "limits",
    "nodegroup",
    "nodepool",
    "nodeselector",
    "persistence",
    "releases",
    "requests",
    "resource_changes",
    "storageclass",
    "subnet",
    "toleration",
];

impl Loaded {
    /// Goes on from the files that are read already, so that an [`Origin`] means the same in both.
    pub fn read_change(
        &mut self,
        paths: &[PathBuf],
        base: &[PathBuf],
        namespace: &str,
    ) -> Scenario {
        let mut scenario = Scenario::default();
        scenario.unjudged.extend(
            std::mem::take(&mut self.unjudged)
                .into_iter()
                .map(Unjudged::of_all),
        );
        let mut old =
            (!base.is_empty()).then(|| self.read_side(base, namespace, &mut Scenario::default()));
        (self.notes, self.replacements) = Default::default();
        let mut new = self.read_side(paths, namespace, &mut scenario);
        let mut rebuilt = Rebuilt::default();
        new.builds
            .compare(old.as_ref().map(|own| &own.builds), &mut rebuilt);
        let changed = new.changed_files(old.as_ref());
        self.errors
            .extend(changed.iter().flat_map(|file| file.errors.iter().cloned()));
        let mut reasons = new.account(&changed, &mut rebuilt);
        if let Some(old) = &mut old {
            old.builds.compare(Some(&new.builds), &mut rebuilt);
            let unwhole = changed.iter().filter(|file| !file.is_whole());
            let places: HashSet<&PathBuf> = unwhole.map(|file| &file.place).collect();
            let mut gone = old.changed_files(Some(&new));
            gone.retain(|file| !places.contains(&file.place));
            self.errors.extend(
                gone.iter()
                    .filter(|file| file.place.as_os_str().is_empty())
                    .flat_map(|file| file.errors.iter().cloned()),
            );
            let broken = gone.iter().filter_map(|file| file.errors.first());
            reasons.extend(broken.map(|error| format!("What the base has is not known: {error}.")));
            reasons.extend(old.account(&gone, &mut rebuilt));
            // What cannot be read of a file is not taken for deleted.
            let unread: HashSet<u32> = old
                .files
                .iter()
                .filter(|file| places.contains(&file.place))
                .filter_map(|file| file.number)
                .collect();
            let present: HashSet<&Str> = new.documents.iter().map(|own| &own.key.name).collect();
            old.documents.retain(|own| {
                !unread.contains(&own.origin.file) || present.contains(&own.key.name)
            });
            old.follow(&rebuilt);
        }
        new.follow(&rebuilt);
        scenario.unjudged.extend(
            reasons
                .into_iter()
                .chain(rebuilt.unseen)
                .map(Unjudged::of_all),
        );
        let stored = self.stored.take().unwrap_or_default();
        scenario.add_manifests(
            &new.documents,
            old.as_ref().map(|own| &own.documents[..]),
            &stored,
        );
        scenario
    }

    /// A Terraform plan goes into the scenario at once, since it has both sides.
    fn read_side(&mut self, paths: &[PathBuf], namespace: &str, scenario: &mut Scenario) -> Side {
        let mut reader = Self {
            files: std::mem::take(&mut self.files),
            ..Self::excluding(&self.exclusions)
        };
        let walk = reader.walk_all(paths);
        let file = |path: PathBuf, is_of_helm: bool| File::new(path, paths, is_of_helm);
        let mut files: Vec<File> = walk
            .files
            .into_iter()
            .map(|path| file(path, false))
            .collect();
        let mut documents = Vec::new();
        for file in &mut files {
            let items = reader.items;
            if let Err(fault) = reader.read_file(file, namespace, scenario, &mut documents) {
                file.errors.push(fault.within(&file.path));
            }
            if paths.contains(&file.path) && reader.items == items && file.is_whole() {
                reader
                    .notes
                    .push(Fault::new(0, NOTHING_JUDGED).within(&file.path));
            }
        }
        if reader.objects == 0
            && reader.errors.is_empty()
            && walk.of_helm.is_empty()
            && files.iter().all(File::is_whole)
        {
            reader.notes.clear();
            reader.errors.extend(
                files
                    .iter()
                    .map(|file| Fault::new(0, NO_OBJECT).within(&file.path)),
            );
        }
        let notes = reader.notes.iter().map(|note| format!("{note}."));
        scenario.unjudged.extend(notes.map(Unjudged::of_all));
        let of_helm = walk.of_helm.iter().flat_map(|path| files_under(path));
        files.extend(of_helm.map(|path| file(path, true)));
        files.extend(walk.of_tools.into_iter().map(|path| file(path, false)));
        (self.files, self.notes, self.replacements) =
            (reader.files, reader.notes, reader.replacements);
        self.errors.append(&mut reader.errors);
        self.templates.append(&mut reader.templates);
        let builds = Builds::new(
            files
                .iter()
                .map(|file| (file.path.as_path(), file.place.as_path())),
        );
        Side {
            files,
            documents,
            builds,
        }
    }

    fn read_file(
        &mut self,
        file: &mut File,
        namespace: &str,
        scenario: &mut Scenario,
        documents: &mut Vec<Document>,
    ) -> Result<(), Fault> {
        let number = u32::try_from(self.files.len()).unwrap_or(u32::MAX);
        self.files.push(file.path.clone());
        file.number = Some(number);
        let (mut reader, mut head) = (open(&file.path)?, Vec::new());
        (&mut reader).take(4096).read_to_end(&mut head)?;
        if terraform::is_its_output(&head) {
            let origin = Origin {
                file: number,
                line: NonZeroU32::MIN,
            };
            let manifests = terraform::read(manifest::as_utf8(head, reader)?, origin, scenario)
                .map_err(|error| Fault::new(1, error))?;
            let count = usize::from(manifests.is_some());
            (self.objects, self.items) = (self.objects + count, self.items + count);
            for change in manifests.into_iter().flatten() {
                file.errors.extend(
                    self.add_manifest(&change, origin, namespace, scenario)
                        .err()
                        .map(|fault| {
                            format!(
                                "{}: {}: {}",
                                display(&file.path),
                                change.address,
                                fault.message
                            )
                        }),
                );
            }
            return Ok(());
        }
        self.is_in_patch = self.patches.has(&file.path);
        let objects = self.objects;
        let mut sink = |manifest: Result<Manifest<'_>, Fault>| {
            let document = manifest.and_then(|manifest| {
                let origin = self.origin(&manifest, number);
                file.has_other_text |= manifest.kind.is_empty();
                file.unjudged.extend(not_an_object(&manifest, &file.path));
                self.document(&manifest, origin, namespace)
            });
            match document {
                Ok(document) => documents.extend(document),
                Err(fault) if fault.is_excused() => file.unjudged.push(fault.within(&file.path)),
                Err(fault) => file.errors.push(fault.within(&file.path)),
            }
        };
        manifest::read(head.chain(reader), Dialect::Manifest, &mut sink)?;
        // A pipe without objects comes from a command that failed.
        if file.path == Path::new("-") && self.objects == objects && file.errors.is_empty() {
            return Err(Fault::new(0, NO_OBJECT));
        }
        Ok(())
    }

    fn add_manifest(
        &mut self,
        change: &ManifestChange,
        origin: Origin,
        namespace: &str,
        scenario: &mut Scenario,
    ) -> Result<(), Fault> {
        let (json, text) = (change.new.to_string(), |name: &str| {
            change.new[name].as_str().unwrap_or_default()
        });
        let manifest = Manifest {
            template: None,
            api_version: text("apiVersion"),
            kind: text("kind"),
            json: json.as_bytes(),
            line: 1,
            locate: &|_| 1,
        };
        self.is_in_patch = false;
        let new = self.document(&manifest, origin, namespace)?;
        let old = change.old.is_object().then(|| Document {
            is_kept: false,
            ..Document::new(change.old.clone(), namespace, origin)
        });
        scenario.add_manifests(new.as_slice(), Some(old.as_slice()), &[]);
        Ok(())
    }

    /// `None` for what is no object.
    fn document(
        &mut self,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<Option<Document>, Fault> {
        let mut fault = self.add(manifest, origin, namespace)?;
        if manifest.kind.is_empty() || manifest.kind.ends_with("List") {
            return Ok(None);
        }
        let document = manifest.document(namespace, origin);
        if self.is_in_patch {
            fault.get_or_insert_with(|| "It is a Kustomize patch.".to_owned());
        } else if fault.is_none() && is_a_part(&document, manifest.json) {
            let advice = "this is only part of an object; render an overlay first, as with \
                          `kubectl kustomize`";
            return Err(Fault::new(
                manifest.line,
                format!("{}: {advice}", manifest.title()),
            ));
        }
        Ok(Some(Document { fault, ..document }))
    }
}

/// Names a document without a kind that may place pods all the same.
fn not_an_object(manifest: &Manifest<'_>, file: &Path) -> Option<String> {
    let text = (manifest.kind.is_empty() && !builds::is_kustomization(file))
        .then(|| String::from_utf8_lossy(manifest.json).to_lowercase())?;
    let keys = || {
        text.split("\":")
            .filter_map(|part| Some(part.rsplit_once('"')?.1))
    };
    let word = keys().find(|key| OF_PLACEMENT.iter().any(|part| key.contains(part)))?;
    let word = text::cite(word);
    Some(
        Fault::new(
            manifest.line,
            format!("this is no Kubernetes object, and is passed over although it has {word}."),
        )
        .within(file),
    )
}

/// In place of the stored object, a patch would seem to take away all that it does not repeat.
fn is_a_part(document: &Document, json: &[u8]) -> bool {
    document.kinds().any(|kind| match kind {
        Kind::NodePool => mutate::parse::<Pool>(json).is_ok_and(|pool| pool.is_fragment),
        Kind::StatefulSet | Kind::Deployment | Kind::DaemonSet => {
            document.object["spec"]["template"].is_null()
        }
        _ => false,
    })
}
