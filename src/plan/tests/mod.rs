mod driver;
mod groups;
mod lost_zone;
mod manifests;
mod operators;
mod pools;
mod replay;
mod report;
mod terraform;
mod terraform_groups;
mod terraform_resources;
mod together;
mod workloads;

use super::{Deleted, Plan, Safety, Scenario, StrandedAlike, plan};
use crate::api::{Severity, WebhookState};
use crate::aws::Zone;
use crate::fixtures::*;
use crate::snapshot::Kind;
use crate::sources::files::Loaded;

const KAFKA_0: &str = "data-kafka-0";
const KAFKA_1: &str = "data-kafka-1";
const DB_0: &str = "data-db-0";

fn with(more: &[Value]) -> Vec<Value> {
    [&kafka_and_database(), more].concat()
}

/// Reads manifests or a Terraform plan as `-f` does. Also returns what could not be read.
fn read(documents: &[Value]) -> (Scenario, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("change.json");
    std::fs::write(&path, crate::text::join(documents, "\n")).unwrap();
    let mut files = Loaded::default();
    (files.read_change(&[path], &[], "default"), files.errors)
}

/// The change from one tree of files to another, each as pairs of a path and its text.
#[track_caller]
fn between_trees(base: &[(&str, &str)], new: &[(&str, &str)]) -> Scenario {
    let folder = tempfile::tempdir().unwrap();
    let [base, new] = [("base", base), ("new", new)].map(|(side, files)| {
        for (name, text) in files {
            let path = folder.path().join(side).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        [folder.path().join(side)]
    });
    let mut files = Loaded::default();
    let scenario = files.read_change(&new, &base, "default");
    assert_eq!(files.errors, [""; 0]);
    scenario
}

#[track_caller]
fn between(base: &[Value], new: &[Value]) -> Scenario {
    let other = namespaced("v1", "ConfigMap", "other");
    let [base, new] = [base, new].map(|all| crate::text::join(all.iter().chain([&other]), "\n"));
    between_trees(&[("all.json", &base)], &[("all.json", &new)])
}

#[track_caller]
fn applying(documents: &[Value]) -> Scenario {
    let (scenario, errors) = read(documents);
    assert_eq!(errors, [""; 0]);
    scenario
}

impl Scenario {
    fn deleting(mut self, kind: Kind, name: &str) -> Self {
        self.deleted.push(Deleted {
            kind,
            key: kind.key("default", name),
            must_exist: true,
        });
        self
    }

    fn without_group(mut self, name: &str) -> Self {
        self.without_groups.push(name.into());
        self
    }

    fn without_zone(mut self, name: &str) -> Self {
        self.without_zones.insert(Zone::new(name));
        self
    }

    fn on(self, objects: &[Value]) -> Plan {
        let (fleet, workloads) = cluster(objects);
        plan(self, fleet, workloads, WebhookState::Unknown, NOW)
    }
}

fn deleting(kind: Kind, name: &str) -> Scenario {
    Scenario::default().deleting(kind, name)
}

impl Plan {
    fn claims(&self, severity: Severity) -> Vec<&str> {
        let findings = self
            .stranded
            .iter()
            .flat_map(|alike| &alike.findings)
            .filter(|finding| finding.severity == severity);
        let mut claims: Vec<&str> = findings
            .map(|finding| finding.claim.as_ref().unwrap().name.as_str())
            .collect();
        claims.sort_unstable();
        claims
    }

    fn doubts(&self) -> Vec<&str> {
        let doubts = self.unjudged.iter();
        doubts.map(|skipped| skipped.reason.as_str()).collect()
    }

    /// It surely strands just these claims, and every cause has these words.
    #[track_caller]
    fn strands(&self, claims: &[&str], words: &str) -> &Self {
        assert_eq!(
            (self.claims(Severity::Error), self.doubts(), &self.faults),
            (claims.to_vec(), vec![], &vec![])
        );
        for alike in &self.stranded {
            assert!(
                alike.cause.contains(words),
                "no {words:?} in {:?}",
                alike.cause
            );
        }
        self
    }

    /// Whatever else it says, it surely strands some of these claims, for a cause with these words.
    #[track_caller]
    fn strands_some_of(&self, claims: &[&str], words: &str) {
        assert_eq!(
            (self.claims(Severity::Error), self.safety(true)),
            (claims.to_vec(), Safety::Unsafe),
            "{:?}",
            self.doubts()
        );
        let cause = &self.stranded[0].cause;
        assert!(cause.contains(words), "{cause}");
    }

    /// It strands nothing for sure, and leaves just these claims to chance.
    #[track_caller]
    fn puts_at_risk(&self, claims: &[&str], words: &str) {
        assert_eq!(
            (
                self.claims(Severity::Warning),
                self.claims(Severity::Error),
                self.safety(true)
            ),
            (claims.to_vec(), vec![], Safety::Unsafe)
        );
        for StrandedAlike { rule, cause, .. } in &self.stranded {
            assert!(
                *rule == "VolumeAtRisk" && cause.contains(words),
                "{rule}: {cause}"
            );
        }
    }

    /// It brings in no error, no warning and no doubt.
    #[track_caller]
    fn is_harmless(&self) -> &Self {
        let worrying = self
            .all_introduced()
            .filter(|finding| finding.severity != Severity::Info);
        let messages: Vec<&str> = worrying.map(|finding| finding.message.as_str()).collect();
        assert_eq!(
            (messages, self.doubts(), &self.faults),
            (vec![], vec![], &vec![])
        );
        assert_eq!(self.safety(true), Safety::Safe);
        self
    }

    /// It reports no stranded volume, and says in one place what cannot be known.
    #[track_caller]
    fn cannot_know(&self, phrases: &[&str]) {
        let causes: Vec<&String> = self.stranded.iter().map(|alike| &alike.cause).collect();
        assert_eq!((causes, &self.faults), (vec![], &vec![]));
        assert_eq!(self.safety(true), Safety::Unknown);
        let doubts = self.doubts();
        assert!(
            doubts
                .iter()
                .any(|doubt| phrases.iter().all(|phrase| doubt.contains(phrase))),
            "{doubts:#?}"
        );
    }

    fn resolved_rules(&self) -> Vec<&str> {
        self.resolved.iter().map(|finding| finding.rule).collect()
    }
}
