//! Judging every definition of an object that files define more than once.
//!
//! Such files are several environments. Each file is judged with the definitions that are nearest
//! to it among the folders, so that one environment's class does not meet another's pool.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Loaded;
use crate::groups::Fleet;
use crate::rules::Report;
use crate::snapshot::{Key, Kind, Origin, TableSet, Workloads};

struct Contested {
    kind: Kind,
    key: Key,
    definitions: Vec<Origin>,
}

/// One definition of each contested object.
type Environment = Vec<Origin>;

struct Contest<'a> {
    files: &'a [PathBuf],
    objects: Vec<Contested>,
}

impl Contest<'_> {
    /// An environment's name may be anywhere in a path, as in `prod/storage` or `storage/prod`.
    fn nearness(&self, file: u32, definition: Origin) -> (bool, usize, usize) {
        let folders = |file: u32| {
            let path = self.files.get(file as usize).and_then(|path| path.parent());
            path.unwrap_or(Path::new("")).components()
        };
        let (own, other) = (folders(file), folders(definition.file));
        let shared = own
            .clone()
            .filter(|name| other.clone().any(|each| each == *name))
            .count();
        let leading = own
            .zip(other)
            .take_while(|(own, other)| own == other)
            .count();
        (file == definition.file, shared, leading)
    }

    fn nearest(&self, file: u32, object: &Contested) -> Vec<Origin> {
        let all = object.definitions.iter().copied();
        let most = all.clone().map(|each| self.nearness(file, each)).max();
        all.filter(|&each| Some(self.nearness(file, each)) == most)
            .collect()
    }

    /// Where several definitions are equally near a file, each has its turn.
    fn environments_of(&self, file: u32) -> Vec<Environment> {
        let objects = self.objects.iter();
        let nearest: Vec<Vec<Origin>> = objects.map(|object| self.nearest(file, object)).collect();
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

impl Loaded {
    /// The workloads are changed in place, which spares a copy of the larger half.
    pub fn judge_every_definition(
        &self,
        fleet: &Fleet,
        workloads: &mut Workloads,
        judge: impl Fn(&Fleet, &Workloads) -> Report,
    ) -> Report {
        let tables = fleet.snapshot.tables().chain(workloads.tables());
        let objects = tables.flat_map(|(kind, table)| {
            table
                .definitions()
                .into_iter()
                .map(move |(key, definitions)| Contested {
                    kind,
                    key,
                    definitions,
                })
        });
        let contest = Contest {
            files: &self.files,
            objects: objects.collect(),
        };
        if contest.objects.is_empty() {
            return judge(fleet, workloads);
        }
        let mut files_by_environment: BTreeMap<Environment, BTreeSet<u32>> = BTreeMap::new();
        for &file in &self.judged_files {
            for environment in contest.environments_of(file) {
                files_by_environment
                    .entry(environment)
                    .or_default()
                    .insert(file);
            }
        }
        let mut whole = Report::default();
        for (environment, files) in files_by_environment {
            let mut infrastructure = fleet.snapshot.clone();
            for (object, origin) in contest.objects.iter().zip(environment) {
                if let Some(table) = infrastructure
                    .table_mut(object.kind)
                    .or_else(|| workloads.table_mut(object.kind))
                {
                    table.prefer(&object.key, origin);
                }
            }
            let mut report = judge(&Fleet::new(infrastructure), workloads);
            report.findings.retain(|finding| {
                finding
                    .origin
                    .is_none_or(|origin| files.contains(&origin.file))
            });
            whole.merge(report);
        }
        whole.settle();
        whole
    }
}
