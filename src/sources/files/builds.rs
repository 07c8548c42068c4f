//! What the kustomizations among the files of a change do to the others. They are not rendered, so
//! all that follows from them is a namespace, or a doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::kustomize::{self, FILE_NAMES, Kustomization, Overlays};
use super::paths::real_path;
use crate::manifest::display;
use crate::text;

/// The fields that list what is built.
const LISTS: [&str; 2] = ["resources", "bases"];
/// Those that change no placement, no size and no name.
const HARMLESS: [&str; 9] = [
    "apiVersion",
    "buildMetadata",
    "commonAnnotations",
    "generatorOptions",
    "images",
    "kind",
    "labels",
    "metadata",
    "sortOptions",
];
const PATCHES: [&str; 3] = ["patches", "patchesJson6902", "patchesStrategicMerge"];
const GENERATORS: [&str; 2] = ["configMapGenerator", "secretGenerator"];
/// Those that may change an object of any kind.
const TRANSFORMS: [&str; 6] = [
    "components",
    "namePrefix",
    "nameSuffix",
    "replacements",
    "replicas",
    "transformers",
];

pub(super) struct Builds {
    overlays: Overlays,
    /// The folder of each, by its place below the path that was given.
    folders: BTreeMap<PathBuf, PathBuf>,
    /// For each file, the folders of those that build it.
    builders: HashMap<PathBuf, Vec<PathBuf>>,
    /// Those of each folder.
    patches: HashMap<PathBuf, Vec<Patch>>,
}

#[derive(PartialEq)]
struct Patch {
    /// Its entry in the kustomization, and the text of its file.
    text: String,
    /// The kind and the name of what it is for. Each is empty if it may be any.
    target: [String; 2],
}

impl Patch {
    /// A file of a strategic merge patch is judged as the part of an object that it is, so its text
    /// is left out.
    fn new(entry: &Value, folder: &Path) -> Self {
        let inline = entry["patch"]
            .as_str()
            .or(entry.as_str())
            .unwrap_or_default();
        let file = entry["path"]
            .as_str()
            .or(entry.as_str())
            .map(|name| folder.join(name));
        let documents = match file.filter(|file| file.is_file()) {
            Some(file) => kustomize::documents_in(&file),
            None => kustomize::documents(inline),
        };
        let target = match (&entry["target"], &documents[..]) {
            (Value::Null, [only]) => [&only["kind"], &only["metadata"]["name"]],
            (target, _) => [&target["kind"], &target["name"]],
        };
        // Either may be a pattern.
        let is_plain = |word: &&str| word.chars().all(|own| own.is_alphanumeric() || own == '-');
        let whole = documents.iter().filter(|_| !entry["target"].is_null());
        Self {
            text: format!("{entry}{}", text::join(whole, "")),
            target: target.map(|word| {
                word.as_str()
                    .filter(is_plain)
                    .unwrap_or_default()
                    .to_owned()
            }),
        }
    }
}

/// What changed kustomizations do.
#[derive(Default)]
pub(super) struct Rebuilt {
    /// The files that may come out otherwise, or be added or dropped, each with the reason.
    pub files: HashMap<PathBuf, String>,
    /// The names of the ConfigMaps and Secrets that come out otherwise.
    pub generated: BTreeSet<String>,
    /// The changed files that are passed over, from which a release may take its values.
    pub values: Vec<PathBuf>,
    /// A sentence for each that has a part which is not among the files.
    pub unseen: Vec<String>,
}

pub(super) fn is_kustomization(file: &Path) -> bool {
    file.file_name()
        .is_some_and(|name| FILE_NAMES.iter().any(|own| name == *own))
}

impl Builds {
    /// Each file comes with its place below the path that was given.
    pub fn new<'a>(files: impl Iterator<Item = (&'a Path, &'a Path)>) -> Self {
        let (mut overlays, mut folders) = (Overlays::default(), BTreeMap::new());
        for (file, place) in files.filter(|(file, _)| is_kustomization(file)) {
            let folder = real_path(file)
                .parent()
                .map(Path::to_owned)
                .unwrap_or_default();
            overlays
                .kustomizations
                .extend(kustomize::read(&folder).map(|own| (folder.clone(), own)));
            folders.insert(place.to_owned(), folder);
        }
        let (mut builders, mut patches): (HashMap<_, Vec<_>>, HashMap<_, _>) = Default::default();
        for (folder, own) in &overlays.kustomizations {
            for part in overlays.built_by(folder) {
                builders
                    .entry(part.to_owned())
                    .or_default()
                    .push(folder.clone());
            }
            let entries = items(&own.fields, &PATCHES);
            patches.insert(
                folder.clone(),
                entries.map(|entry| Patch::new(entry, folder)).collect(),
            );
        }
        Self {
            overlays,
            folders,
            builders,
            patches,
        }
    }

    fn builders_of(&self, file: &Path) -> impl Iterator<Item = (&PathBuf, &Kustomization)> {
        let folders = self.builders.get(file).into_iter().flatten();
        folders.filter_map(|folder| self.overlays.kustomizations.get_key_value(folder))
    }

    /// The namespace that the objects of a file get, if all that build it agree.
    pub fn namespace_of(&self, file: &Path) -> Option<&str> {
        let mut all = self
            .builders_of(file)
            .filter_map(|(_, own)| own.fields["namespace"].as_str());
        all.next().filter(|&first| all.all(|other| other == first))
    }

    /// Why an object of this kind in the file may not be applied as it stands, if so.
    pub fn doubt(&self, file: &Path, kind: &str) -> Option<String> {
        let may_change_it = |(folder, own): &(&PathBuf, &Kustomization)| {
            TRANSFORMS.iter().any(|name| !own.fields[name].is_null())
                || self.patches[*folder]
                    .iter()
                    .any(|own| own.target[0].is_empty() || own.target[0] == kind)
        };
        let (folder, _) = self.builders_of(file).find(may_change_it)?;
        Some(format!(
            "The kustomization in {} may change it. Render that first, as with `kubectl \
             kustomize`.",
            shown(folder)
        ))
    }

    /// The name of the ConfigMap or the Secret that a kustomization makes of the file.
    pub fn generated_from(&self, file: &Path) -> Option<&str> {
        let name = file.file_name()?.to_str()?;
        let around = file
            .ancestors()
            .skip(1)
            .take(3)
            .filter_map(|folder| self.overlays.kustomizations.get(folder));
        let mut entries = around.flat_map(|own| items(&own.fields, &GENERATORS));
        entries.find(|entry| entry.to_string().contains(name))?["name"].as_str()
    }

    /// Notes the files of a build that have all of these words.
    fn rebuild(&self, folder: &Path, words: &[String], reason: &str, rebuilt: &mut Rebuilt) {
        let has_words = |file: &&Path| {
            let has =
                |word: &String| std::fs::read_to_string(file).is_ok_and(|text| text.contains(word));
            words.iter().all(has)
        };
        let files = self.overlays.built_by(folder).into_iter().filter(has_words);
        rebuilt
            .files
            .extend(files.map(|file| (file.to_owned(), reason.to_owned())));
    }

    /// All that a kustomization with replacements may copy values from.
    fn sources(&self, folder: &Path) -> BTreeSet<String> {
        let own = self.overlays.kustomizations.get(folder);
        let Some(own) = own.filter(|own| {
            !own.fields["replacements"].is_null() || !own.fields["transformers"].is_null()
        }) else {
            return BTreeSet::new();
        };
        let listed = items(&own.fields, &["replacements"])
            .filter_map(|entry| Some(folder.join(entry["path"].as_str()?)));
        let files = self
            .overlays
            .built_by(folder)
            .into_iter()
            .map(Path::to_owned)
            .chain(listed);
        let generated = items(&own.fields, &GENERATORS).map(Value::to_string);
        files
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .chain(generated)
            .collect()
    }

    /// Adds what it has and the other does not. Without another, only what cannot be seen.
    pub fn compare(&self, other: Option<&Self>, rebuilt: &mut Rebuilt) {
        for (place, folder) in &self.folders {
            let Some(Kustomization { fields: own, .. }) = self.overlays.kustomizations.get(folder)
            else {
                continue;
            };
            let twin = other.and_then(|other| Some((other, other.folders.get(place)?)));
            let theirs = twin.and_then(|(other, folder)| other.overlays.kustomizations.get(folder));
            let theirs = theirs.map_or(&Value::Null, |own| &own.fields);
            let is_changed = |name: &String| {
                let is_followed = [&HARMLESS[..], &LISTS, &PATCHES, &GENERATORS]
                    .iter()
                    .any(|all| all.contains(&name.as_str()));
                own[name] != theirs[name] && !is_followed
            };
            let is_whole = own
                .as_object()
                .is_some_and(|fields| fields.keys().any(is_changed))
                || twin
                    .is_some_and(|(other, theirs)| self.sources(folder) != other.sources(theirs));
            let name = shown(folder);
            let reason = format!("The kustomization in {name} changes, and is not rendered.");
            let earlier = twin.and_then(|(other, folder)| other.patches.get(folder));
            let patches = self.patches[folder]
                .iter()
                .filter(|own| earlier.is_none_or(|all| !all.contains(own)));
            let patches: Vec<&Patch> = patches.collect();
            let earlier: HashSet<&str> = entries(theirs).collect();
            for entry in entries(own) {
                let (path, is_new) = (
                    real_path(&folder.join(entry)),
                    is_whole || !earlier.contains(entry),
                );
                if !path.exists() && (is_new || !patches.is_empty()) {
                    let entry = text::cite(entry);
                    rebuilt.unseen.push(format!(
                        "The kustomization in {name} builds {entry}, which is not among \
     the files."
                    ));
                } else if other.is_some() && is_new {
                    self.rebuild(&path, &[], &reason, rebuilt);
                }
            }
            if other.is_some() {
                for patch in patches {
                    self.rebuild(folder, &patch.target, &reason, rebuilt);
                }
                let made = items(own, &GENERATORS)
                    .filter(|entry| items(theirs, &GENERATORS).all(|old| old != *entry));
                rebuilt
                    .generated
                    .extend(made.filter_map(|entry| Some(entry["name"].as_str()?.to_owned())));
            }
            if own["helmCharts"] != theirs["helmCharts"] {
                rebuilt.unseen.push(format!(
                    "The kustomization in {name} has Helm charts, which are not \
     rendered."
                ));
            }
        }
    }
}

fn items<'a>(fields: &'a Value, names: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    names
        .iter()
        .filter_map(|name| fields[name].as_array())
        .flatten()
}

fn entries(fields: &Value) -> impl Iterator<Item = &str> {
    items(fields, &LISTS).filter_map(Value::as_str)
}

fn shown(folder: &Path) -> String {
    let near = folder
        .strip_prefix(real_path(Path::new(".")))
        .unwrap_or(folder);
    Some(display(near))
        .filter(|name| !name.is_empty())
        .unwrap_or(".".to_owned())
}
