//! Judging every definition of an object that files define more than once.
//!
//! Such files are several environments. Each file is judged with the definitions that are nearest
//! to it among the folders, so that one environment's class does not meet another's pool.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::Loaded;
use crate::groups::Fleet;
use crate::rules::Report;
use crate::snapshot::{Key, Kind, Origin, Snapshot, TableSet, Workloads};

/// What is in a folder of such a name is meant for every environment.
const COMMON: [&str; 8] = [
    "all",
    "base",
    "bases",
    "common",
    "components",
    "default",
    "global",
    "shared",
];

/// A dump of nodes and volumes, the policy and the driver are there for every environment.
const OF_ALL: [Kind; 6] = [
    Kind::Node,
    Kind::CsiNode,
    Kind::Pod,
    Kind::Volume,
    Kind::Policy,
    Kind::DaemonSet,
];

struct Definition {
    kind: Kind,
    key: Key,
    origin: Origin,
}

/// An object with several definitions.
struct Contested<'a> {
    definitions: Vec<&'a Definition>,
    /// Their places in that list, by the name of each folder in their paths.
    by_folder: HashMap<Component<'a>, Vec<usize>>,
    by_file: HashMap<u32, Vec<usize>>,
}

/// For each contested object, the place of one of its definitions.
type Environment = Vec<usize>;

type ByFile<'a> = HashMap<u32, Vec<&'a Definition>>;

struct Contest<'a> {
    files: &'a [PathBuf],
    objects: Vec<Contested<'a>>,
}

fn folders(files: &[PathBuf], file: u32) -> std::path::Components<'_> {
    let path = files.get(file as usize).and_then(|path| path.parent());
    path.unwrap_or(Path::new("")).components()
}

impl<'a> Contested<'a> {
    fn new(files: &'a [PathBuf], mut definitions: Vec<&'a Definition>) -> Self {
        definitions.sort_by_key(|own| own.origin);
        let (mut by_folder, mut by_file): (HashMap<_, Vec<_>>, HashMap<_, Vec<_>>) =
            Default::default();
        for (place, own) in definitions.iter().enumerate() {
            by_file.entry(own.origin.file).or_default().push(place);
            for name in folders(files, own.origin.file) {
                by_folder.entry(name).or_default().push(place);
            }
        }
        Self {
            definitions,
            by_folder,
            by_file,
        }
    }

    /// An environment's name may be anywhere in a path, as in `prod/storage` or `storage/prod`.
    fn nearest(&self, files: &'a [PathBuf], file: u32) -> Vec<usize> {
        if let Some(own) = self.by_file.get(&file) {
            return own.clone();
        }
        let own = folders(files, file);
        let nearness = |&place: &usize| {
            let other = folders(files, self.definitions[place].origin.file);
            let shared = own
                .clone()
                .filter(|name| other.clone().any(|each| each == *name));
            (
                shared.count(),
                own.clone()
                    .zip(other.clone())
                    .take_while(|(own, other)| own == other)
                    .count(),
            )
        };
        // A definition that has none of the rarer folders can share only the rest.
        let mut lists: Vec<&Vec<usize>> = own
            .clone()
            .filter_map(|name| self.by_folder.get(&name))
            .collect();
        lists.sort_by_key(|list| Reverse(list.len()));
        let (mut near, mut most) = (BTreeSet::new(), 0);
        while most <= lists.len()
            && let Some(list) = lists.pop()
        {
            near.extend(list);
            most = most.max(
                list.iter()
                    .map(|place| nearness(place).0)
                    .max()
                    .unwrap_or_default(),
            );
        }
        if near.is_empty() {
            return (0..self.definitions.len()).collect();
        }
        let best = near.iter().map(nearness).max();
        near.into_iter()
            .filter(|place| Some(nearness(place)) == best)
            .collect()
    }
}

impl<'a> Contest<'a> {
    /// Also returns the definitions that have no rival.
    fn new(files: &'a [PathBuf], all: &'a [Definition]) -> (Self, Vec<&'a Definition>) {
        let mut by_name: IndexMap<_, Vec<&Definition>> = IndexMap::new();
        for own in all {
            by_name.entry((own.kind, &own.key)).or_default().push(own);
        }
        let (contested, single): (Vec<_>, Vec<_>) =
            by_name.into_values().partition(|all| all.len() > 1);
        let objects = contested
            .into_iter()
            .map(|all| Contested::new(files, all))
            .collect();
        (Self { files, objects }, single.concat())
    }

    /// The files of each environment, and by its file each definition that no other environment
    /// sees.
    fn divide(
        &self,
        files: &BTreeSet<u32>,
        single: Vec<&'a Definition>,
    ) -> (BTreeMap<Environment, BTreeSet<u32>>, ByFile<'a>) {
        let (mut by_environment, mut private): (BTreeMap<_, BTreeSet<_>>, HashMap<_, Vec<_>>) =
            Default::default();
        for &file in files {
            let environments = self.environments_of(file);
            let is_common = folders(self.files, file)
                .any(|own| COMMON.iter().any(|name| own.as_os_str() == *name));
            private.extend((environments.len() == 1 && !is_common).then(|| (file, Vec::new())));
            for own in environments {
                by_environment.entry(own).or_default().insert(file);
            }
        }
        for own in single.into_iter().filter(|own| !OF_ALL.contains(&own.kind)) {
            private
                .entry(own.origin.file)
                .and_modify(|all| all.push(own));
        }
        (by_environment, private)
    }

    /// Where several definitions are equally near a file, each has its turn.
    fn environments_of(&self, file: u32) -> Vec<Environment> {
        let nearest: Vec<Vec<usize>> = self
            .objects
            .iter()
            .map(|object| object.nearest(self.files, file))
            .collect();
        let turns = nearest.iter().map(Vec::len).max().unwrap_or_default();
        let take = |turn: usize| {
            nearest
                .iter()
                .filter_map(|all| all.get(turn).or(all.last()).copied())
                .collect()
        };
        (0..turns).map(take).collect()
    }
}

fn show<'a>(all: impl Iterator<Item = &'a Definition>, snapshot: &mut Snapshot, is_shown: bool) {
    for Definition { kind, key, origin } in all {
        match snapshot.table_mut(*kind) {
            Some(table) if is_shown => table.prefer(key, *origin),
            Some(table) => table.hide(key),
            None => {}
        }
    }
}

impl Loaded {
    /// Each environment sees its own files and the common ones, so that the cost grows with the
    /// files and not with their square. The tables are changed in place, which spares a copy.
    pub fn judge_every_definition(
        &self,
        fleet: Fleet,
        workloads: Workloads,
        judge: impl Fn(&Fleet, &Workloads) -> Report,
    ) -> (Report, Fleet, Workloads) {
        let tables = || fleet.snapshot.tables().chain(workloads.tables());
        if !tables().any(|(_, table)| table.is_contested()) {
            return (judge(&fleet, &workloads), fleet, workloads);
        }
        let all = tables().flat_map(|(kind, table)| {
            let all = table.definitions().into_iter();
            all.map(move |(key, origin)| Definition { kind, key, origin })
        });
        let all: Vec<Definition> = all.collect();
        let (contest, single) = Contest::new(&self.files, &all);
        let (files_by_environment, private) = contest.divide(&self.judged_files, single);
        let mut snapshot = Snapshot {
            infrastructure: fleet.snapshot,
            workloads,
        };
        let mut whole = Report::default();
        show(private.values().flatten().copied(), &mut snapshot, false);
        for (environment, files) in files_by_environment {
            let own = || {
                files
                    .iter()
                    .filter_map(|file| private.get(file))
                    .flatten()
                    .copied()
            };
            let chosen = contest
                .objects
                .iter()
                .zip(environment)
                .map(|(object, place)| object.definitions[place]);
            show(chosen.chain(own()), &mut snapshot, true);
            let fleet = Fleet::new(snapshot.infrastructure);
            let mut report = judge(&fleet, &snapshot.workloads);
            report.findings.retain(|finding| {
                finding
                    .origin
                    .is_none_or(|origin| files.contains(&origin.file))
            });
            whole.merge(report);
            snapshot.infrastructure = fleet.snapshot;
            show(own(), &mut snapshot, false);
        }
        show(private.values().flatten().copied(), &mut snapshot, true);
        whole.settle();
        (
            whole,
            Fleet::new(snapshot.infrastructure),
            snapshot.workloads,
        )
    }
}
