//! What an autoscaler did, as a line of its record, and whether our answer agrees with that.

use std::collections::BTreeMap;
use std::fmt;

use super::*;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// kube-scheduler found a node, so the autoscaler was not asked. After a change, every pod with
    /// a volume has one in the end.
    Placed,
    Refused,
    /// With the zones where the node may come.
    Launched {
        group: String,
        zones: Vec<String>,
    },
}

/// FNV-1a. It ties a verdict to the very cluster that it was given for.
fn fingerprint(trial: &Trial) -> String {
    let mut text = json!([trial.objects, trial.groups]).to_string();
    text.extend(trial.change.iter().map(Value::to_string));
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, step))
}

pub fn record_line(trial: &Trial, outcome: &Outcome) -> String {
    let words = match outcome {
        Outcome::Placed => "placed".to_owned(),
        Outcome::Refused => "refused".to_owned(),
        Outcome::Launched { group, zones } => format!("launched {group} {}", zones.join(" ")),
    };
    format!("{} {} {words}\n", trial.seed, fingerprint(trial))
}

pub struct Record<'a> {
    pub version: &'a str,
    lines: BTreeMap<u64, Vec<&'a str>>,
}

/// The first line has the program's name and version.
pub fn read_record(text: &str) -> Record<'_> {
    let mut lines = text.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let version = lines.next().unwrap()[1];
    Record {
        version,
        lines: lines
            .map(|words| (words[0].parse().unwrap(), words))
            .collect(),
    }
}

impl Record<'_> {
    pub fn seeds(&self) -> impl Iterator<Item = u64> {
        self.lines.keys().copied()
    }

    pub fn outcome(&self, trial: &Trial) -> Outcome {
        let words = &self.lines[&trial.seed];
        assert_eq!(
            words[1],
            fingerprint(trial),
            "trial {} has changed since it was recorded; run UPDATE=1 scripts/compare-autoscalers",
            trial.name
        );
        match words[2..] {
            ["placed"] => Outcome::Placed,
            ["refused"] => Outcome::Refused,
            ["launched", group, ref zones @ ..] => Outcome::Launched {
                group: group.into(),
                zones: zones.iter().map(ToString::to_string).collect(),
            },
            _ => panic!("{words:?} is no verdict"),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    placed: usize,
    launches: usize,
    refusals: usize,
    /// It launched a node that the pod cannot use, and we said that none would help.
    useless_launches: usize,
    unknown: usize,
    disagreements: Vec<String>,
}

impl Tally {
    /// `ours` is what `explain -o json` prints.
    pub fn add(&mut self, trial: &Trial, theirs: &Outcome, ours: &Value) {
        let answers = ours["launches"].as_array().unwrap();
        let says = |verdict: &str| answers.iter().any(|answer| answer["launches"] == verdict);
        let is_usable = |zone: &str| trial.usable_zones.contains(&zone);
        let has_node = ours["fittingNodes"] != json!([]);
        let helps = &ours["waiting"]["helps"];
        let no_launch = !says("Yes") && helps != "Yes";
        let counter = match theirs {
            _ if helps == "No" && !names_pod_or_volume(&ours["violations"], &trial.name) => None,
            Outcome::Placed => has_node.then_some(&mut self.placed),
            _ if has_node => None,
            Outcome::Refused if !no_launch => None,
            Outcome::Refused if says("Unknown") => Some(&mut self.unknown),
            Outcome::Refused => Some(&mut self.refusals),
            Outcome::Launched { group, zones } => {
                let answer = answers
                    .iter()
                    .find(|answer| answer["group"] == *group)
                    .unwrap_or(&Value::Null);
                let is_named = |zone: &String| {
                    answer["zones"].as_array().unwrap().contains(&json!(zone)) && is_usable(zone)
                };
                match answer["launches"].as_str() {
                    Some("Yes") => {
                        (zones.iter().all(is_named) && helps != "No").then_some(&mut self.launches)
                    }
                    Some("Unknown") => zones.iter().any(is_named).then_some(&mut self.unknown),
                    _ if zones.iter().any(|zone| is_usable(zone)) || !no_launch => None,
                    _ if says("Unknown") => Some(&mut self.unknown),
                    _ => Some(&mut self.useless_launches),
                }
            }
        };
        match counter {
            Some(count) => *count += 1,
            None => self.disagreements.push(format!(
                "{}: {theirs:?}, but {} and {}",
                trial.name,
                ours["waiting"],
                ours["nodeGroups"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|alike| alike["names"]
                        .to_string()
                        .contains(&format!("{}-", trial.name)))
                    .map(|alike| alike["reasons"].clone())
                    .collect::<Value>()
            )),
        }
    }

    #[track_caller]
    pub fn assert_agreement(&self) {
        println!("{self}");
        assert!(
            self.disagreements.is_empty(),
            "{}",
            self.disagreements.join("\n")
        );
        let agreed = self.launches + self.refusals + self.useless_launches;
        assert!(agreed >= 300, "too few pods: {self}");
        assert!(
            4 * self.launches.min(self.refusals) >= agreed,
            "one verdict is rare: {self}"
        );
        assert!(
            20 * self.unknown <= agreed + self.unknown,
            "too many are unknown: {self}"
        );
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            placed,
            launches,
            refusals,
            useless_launches,
            unknown,
            ..
        } = self;
        write!(
            f,
            "{launches} launches, {refusals} refusals, {useless_launches} useless launches, \
             {unknown} unknown, {placed} placed without a launch, {} disagreements",
            self.disagreements.len()
        )
    }
}

/// What `plan` said of changes, against what came of them.
#[derive(Default)]
pub struct Forecasts {
    /// By our answer, and by whether a pod with a volume stayed Pending.
    counts: BTreeMap<(&'static str, bool), Vec<u64>>,
}

impl Forecasts {
    pub fn add(&mut self, trial: &Trial, theirs: &Outcome, verdict: &Value, has_error: bool) {
        let ours = match verdict.as_str().unwrap() {
            "Safe" => "Safe",
            "Unknown" => "Unknown",
            _ if has_error => "Error",
            _ => "at risk",
        };
        let seeds = self.counts.entry((ours, *theirs == Outcome::Refused));
        seeds.or_default().push(trial.seed);
    }

    #[track_caller]
    pub fn assert_agreement(&self) {
        for ((ours, is_pending), seeds) in &self.counts {
            let theirs = if *is_pending {
                "a pod is Pending"
            } else {
                "all run"
            };
            println!("{ours}, and {theirs}: {}", seeds.len());
        }
        let seeds = |key| self.counts.get(&key).cloned().unwrap_or_default();
        assert_eq!(
            (seeds(("Safe", true)), seeds(("Error", false))),
            (vec![], vec![]),
            "the seeds that were called Safe in error, and the false Errors"
        );
        let all: usize = self.counts.values().map(Vec::len).sum();
        let unknown = [seeds(("Unknown", true)), seeds(("Unknown", false))].concat();
        assert!(all >= 200, "too few changes");
        assert!(
            10 * unknown.len() <= all,
            "too many are Unknown: {unknown:?}"
        );
        let rarer = seeds(("Safe", false))
            .len()
            .min(seeds(("Error", true)).len());
        assert!(5 * rarer >= all, "one verdict is rare");
    }
}
