//! The files on one side of a change, held against those on the other.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::builds::{Builds, Rebuilt};
use super::folders;
use super::paths::real_path;
use crate::manifest::display;
use crate::plan::Document;
use crate::text;

/// The files before a change, or after it.
pub(super) struct Side {
    pub files: Vec<File>,
    pub documents: Vec<Document>,
    pub builds: Builds,
}

pub(super) struct File {
    pub path: PathBuf,
    /// Its place below the path that was given, which it shares with its twin on the other side.
    pub place: PathBuf,
    /// The place of its name among all files, if it was read.
    pub number: Option<u32>,
    is_of_helm: bool,
    /// It has YAML that is no object, such as a release's values.
    pub has_other_text: bool,
    /// What is passed over in it, and what could not be read.
    pub unjudged: Vec<String>,
    pub errors: Vec<String>,
}

impl File {
    /// `given` are the paths on the command line.
    pub(super) fn new(path: PathBuf, given: &[PathBuf], is_of_helm: bool) -> Self {
        let place = given.iter().find_map(|own| path.strip_prefix(own).ok());
        Self {
            place: place.unwrap_or(&path).to_owned(),
            number: None,
            has_other_text: false,
            unjudged: Vec::new(),
            errors: Vec::new(),
            is_of_helm,
            path,
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.number.is_some() && self.unjudged.is_empty() && self.errors.is_empty()
    }

    /// Equal for files of one name and content. A pipe has none.
    fn digest(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (
            self.path.file_name(),
            self.path
                .is_file()
                .then(|| std::fs::read(&self.path).ok())??,
        )
            .hash(&mut hasher);
        Some(hasher.finish())
    }
}

impl Side {
    /// Those with a part that is passed over, unless the other side has an equal one in the same
    /// place, or in a place that this side lacks.
    pub(super) fn changed_files(&self, other: Option<&Self>) -> Vec<&File> {
        let is_partly_read = |file: &&File| !file.is_whole() || file.has_other_text;
        let places: HashSet<&PathBuf> = self.files.iter().map(|file| &file.place).collect();
        let theirs = other
            .into_iter()
            .flat_map(|own| &own.files)
            .filter(is_partly_read);
        let (kept, moved): (Vec<_>, Vec<_>) = theirs.partition(|file| places.contains(&file.place));
        let kept: HashMap<&PathBuf, Option<u64>> = kept
            .into_iter()
            .map(|file| (&file.place, file.digest()))
            .collect();
        let mut moved: HashMap<u64, usize> = moved.into_iter().filter_map(File::digest).fold(
            HashMap::default(),
            |mut all, digest| {
                *all.entry(digest).or_default() += 1;
                all
            },
        );
        let mut is_equal = |file: &File| {
            let own = other.and_then(|_| file.digest())?;
            if let Some(&theirs) = kept.get(&file.place) {
                return Some(theirs? == own);
            }
            let left = moved.get_mut(&own)?;
            *left = left.checked_sub(1)?;
            Some(true)
        };
        self.files
            .iter()
            .filter(is_partly_read)
            .filter(|file| is_equal(file) != Some(true))
            .collect()
    }

    /// Names what is passed over, or notes the manifests that it gives values to.
    pub(super) fn account(&self, files: &[&File], rebuilt: &mut Rebuilt) -> Vec<String> {
        let (mut of_helm, mut of_tools, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            rebuilt.values.push(real_path(&file.path));
            match self.builds.generated_from(&real_path(&file.path)) {
                Some(name) => _ = rebuilt.generated.insert(name.to_owned()),
                None if file.is_of_helm => of_helm.push(chart_of(&file.path)),
                None if file.number.is_none() => of_tools.push(display(&file.path)),
                None => reasons.extend(file.unjudged.iter().cloned()),
            }
        }
        let tools = (!of_tools.is_empty()).then(|| {
            format!(
                "Files that another tool must render are passed over: {}.",
                text::list(of_tools)
            )
        });
        reasons
            .into_iter()
            .chain(folders::of_helm(&of_helm, "plan"))
            .chain(tools)
            .collect()
    }

    /// Gives the documents what the kustomizations around them do.
    pub(super) fn follow(&mut self, rebuilt: &Rebuilt) {
        let paths = self
            .files
            .iter()
            .filter_map(|file| Some((file.number?, real_path(&file.path))));
        let paths: HashMap<u32, PathBuf> = paths.collect();
        for document in &mut self.documents {
            let Some(path) = paths.get(&document.origin.file) else {
                continue;
            };
            if let Some(namespace) = self.builds.namespace_of(path) {
                (document.key.namespace, document.has_namespace) = (namespace.into(), true);
            }
            document.doubt = self
                .builds
                .doubt(path, document.object["kind"].as_str().unwrap_or_default());
            let of_values = || document.changed_input(&rebuilt.generated, &rebuilt.values);
            document.outside_change = rebuilt.files.get(path).cloned().or_else(of_values);
        }
    }
}

/// The file of the chart that a template belongs to, or else the file itself.
fn chart_of(path: &Path) -> PathBuf {
    let charts = path
        .ancestors()
        .skip(1)
        .map(|folder| folder.join("Chart.yaml"));
    charts
        .take(5)
        .find(|file| file.is_file())
        .unwrap_or(path.to_owned())
}
