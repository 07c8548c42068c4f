//! The Kustomize patches that rely on a class being in-tree.
//!
//! A patch that sets `fsType` on a class that `fix` has rewritten gives it both spellings, which
//! the driver refuses. Overlays are seldom among the files that `fix` is given, so they are looked
//! for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::paths::{folders_under, real_path};
use crate::api::names;
use crate::aws::Driver;
use crate::manifest::yaml;
use crate::snapshot::Kind;

pub(super) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The parameters whose name or meaning depends on the provisioner.
const TRANSLATED: [&str; 4] = ["fsType", "zone", "zones", "iopsPerGB"];
const SEARCH_DEPTH: usize = 10;

struct Patch {
    /// `None` if it may be for any class.
    class: Option<String>,
    place: PathBuf,
}

#[derive(Default)]
pub(super) struct Kustomization {
    pub fields: Value,
    /// Files, and the folders of other kustomizations.
    pub parts: Vec<PathBuf>,
    pub patch_files: Vec<PathBuf>,
    /// It gives names a prefix or a suffix.
    renames: bool,
    /// Those that rely on an in-tree class.
    patches: Vec<Patch>,
}

#[derive(Default)]
pub struct Overlays {
    searched: BTreeSet<PathBuf>,
    /// By their folders.
    pub(super) kustomizations: BTreeMap<PathBuf, Kustomization>,
}

impl Overlays {
    /// Those in the repositories of these files. Outside Git, they are looked for from two folders
    /// up.
    pub fn around<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        let mut overlays = Self::default();
        for file in files.map(real_path) {
            let Some(own) = file
                .ancestors()
                .skip(1)
                .take(3)
                .find(|folder| file_in(folder).is_some())
            else {
                continue;
            };
            let repository = own.ancestors().find(|folder| folder.join(".git").exists());
            let near = own.ancestors().take(3).filter(|own| own.parent().is_some());
            let root = repository.or(near.last()).unwrap_or(own);
            if overlays.searched.insert(root.to_owned()) {
                let found = folders_under(root, SEARCH_DEPTH).into_iter();
                overlays
                    .kustomizations
                    .extend(found.filter_map(|folder| Some((folder.clone(), read(&folder)?))));
            }
        }
        overlays
    }

    /// Where a class of this file is patched in a way that its rewrite would break.
    pub fn patches_of(&self, file: &Path, class: &str) -> BTreeSet<&Path> {
        let (file, mut places) = (real_path(file), BTreeSet::new());
        for folder in self.kustomizations.keys() {
            let built = self.built_by(folder);
            if built.contains(file.as_path()) {
                let all = || {
                    built
                        .iter()
                        .filter_map(|part| self.kustomizations.get(*part))
                };
                let renames = all().any(|each| each.renames);
                let is_it = |name: &str| name == class || (renames && name.contains(class));
                let own = all()
                    .flat_map(|each| &each.patches)
                    .filter(|patch| patch.class.as_deref().is_none_or(is_it));
                places.extend(own.map(|patch| patch.place.as_path()));
            }
        }
        places
    }

    /// The folder, and all that its build reads.
    pub(super) fn built_by<'a>(&'a self, folder: &'a Path) -> BTreeSet<&'a Path> {
        let (mut built, mut next) = (BTreeSet::new(), vec![folder]);
        while let Some(part) = next.pop() {
            if built.insert(part)
                && let Some(kustomization) = self.kustomizations.get(part)
            {
                next.extend(kustomization.parts.iter().map(PathBuf::as_path));
            }
        }
        built
    }
}

/// The files that the kustomization of each folder names as patches.
#[derive(Default)]
pub(super) struct Patches(HashMap<PathBuf, HashSet<PathBuf>>);

impl Patches {
    /// Whether a kustomization beside or above the file names it as a patch, which is no whole
    /// object.
    pub fn has(&mut self, file: &Path) -> bool {
        let file = real_path(file);
        file.ancestors().skip(1).take(3).any(|folder| {
            let of_folder = || {
                read(folder)
                    .into_iter()
                    .flat_map(|own| own.patch_files)
                    .collect()
            };
            self.0
                .entry(folder.to_owned())
                .or_insert_with(of_folder)
                .contains(&file)
        })
    }
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

pub(super) fn documents(text: &str) -> Vec<Value> {
    yaml::parse(text, 1)
        .unwrap_or_default()
        .iter()
        .map(yaml::Element::value)
        .collect()
}

pub(super) fn documents_in(path: &Path) -> Vec<Value> {
    let text = path
        .is_file()
        .then(|| std::fs::read_to_string(path).ok())
        .flatten();
    documents(&text.unwrap_or_default())
}

pub(super) fn read(folder: &Path) -> Option<Kustomization> {
    let file = file_in(folder)?;
    let fields = documents_in(&file).into_iter().next()?;
    let list = |name: &&str| fields[name].as_array();
    let entries = |names: &'static [&str]| names.iter().filter_map(list).flatten();
    let path =
        |entry: &Value| Some(real_path(&folder.join(entry.as_str()?))).filter(|path| path.exists());
    let mut own = Kustomization::default();
    own.parts
        .extend(entries(&["resources", "bases", "components"]).filter_map(path));
    own.renames = !fields["namePrefix"].is_null() || !fields["nameSuffix"].is_null();
    let in_files = |name: &'static [&str]| {
        entries(name)
            .filter_map(|entry| path(entry).or_else(|| path(&entry["path"])))
            .flat_map(|path| documents_in(&path))
    };
    let transformers: Vec<Value> = in_files(&["transformers"]).collect();
    for entry in
        entries(&["patches", "patchesStrategicMerge", "patchesJson6902"]).chain(&transformers)
    {
        let (place, contents) = match path(&entry["path"]).or_else(|| path(entry)) {
            Some(path) => (path.clone(), documents_in(&path)),
            None => (
                file.clone(),
                documents(
                    entry["patch"]
                        .as_str()
                        .or(entry.as_str())
                        .unwrap_or_default(),
                ),
            ),
        };
        let classes = contents
            .iter()
            .filter_map(|patch| patched_class(patch, &entry["target"]));
        own.patches.extend(classes.map(|name| Patch {
            class: plain(name),
            place: place.clone(),
        }));
        own.parts.push(place.clone());
        own.patch_files.push(place);
    }
    let mut replacements: Vec<Value> = entries(&["replacements"]).cloned().collect();
    replacements.extend(in_files(&["replacements"]));
    for class in replaced_classes(&replacements) {
        own.patches.push(Patch {
            class: plain(class),
            place: file.clone(),
        });
    }
    Some(Kustomization { fields, ..own })
}

/// A file may hold one replacement, or a list of them.
fn replaced_classes(replacements: &[Value]) -> impl Iterator<Item = &Value> {
    replacements
        .iter()
        .flat_map(|value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
        })
        .filter_map(|replacement| replacement["targets"].as_array())
        .flatten()
        .filter_map(|target| patched_class(&target["fieldPaths"], &target["select"]))
}

/// A target's name may be missing, or a regular expression.
fn plain(name: &Value) -> Option<String> {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    name.as_str().filter(is_plain).map(str::to_owned)
}

/// The name of the class that a patch of any form is for, if it touches what a rewrite translates.
fn patched_class<'a>(patch: &'a Value, target: &'a Value) -> Option<&'a Value> {
    let (kind, name) = if target.is_object() {
        (&target["kind"], &target["name"])
    } else {
        (&patch["kind"], &patch["metadata"]["name"])
    };
    let is_for_class = kind.as_str().is_none_or(|kind| kind == Kind::Class.name());
    (is_for_class && relies_on_in_tree(patch)).then_some(name)
}

/// A merge patch has a parameter as a key. The other forms have a path, such as `/parameters/zone`.
fn relies_on_in_tree(part: &Value) -> bool {
    let is_translated = |name: &str| TRANSLATED.iter().any(|own| own.eq_ignore_ascii_case(name));
    match part {
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            key != "metadata" && (is_translated(key) || relies_on_in_tree(value))
        }),
        Value::Array(items) => items.iter().any(relies_on_in_tree),
        Value::String(text) => {
            let parameter = text
                .split_once("parameters")
                .map(|(_, name)| name.trim_matches(['/', '.']));
            parameter.is_some_and(is_translated)
                || text == names::BETA_ZONE
                || Driver::replacing(text).is_some()
        }
        _ => false,
    }
}
