//! Seeded random stories of one claim each: rescues and undos on two machines, kills, copied and
//! lost journals, writes to the disk, and expired history.

mod ec2;
mod machines;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::scene::{Case, run_a_pod, start_controllers, to_delete};
use crate::support::*;
use machines::{Machines, Mishaps};

const STORIES: u64 = 8;
const EVENTS: usize = 40;
/// Those of a whole rescue.
const WRITES: usize = 9;

struct Story<'a> {
    cluster: &'a Cluster,
    machines: Machines<'a>,
    case: Case,
    rng: Rng,
    /// The disk that the claim's volume has, or last had.
    disk: String,
    writes: usize,
    /// The disks that an undo has been asked to leave, each with the one to go back to.
    undos: BTreeSet<(String, String)>,
    told: Vec<String>,
    seen: BTreeMap<&'static str, usize>,
}

impl<'a> Story<'a> {
    fn new(cluster: &'a Cluster, upstream: &str, seed: u64) -> Self {
        let (machines, name) = (Machines::start(cluster, upstream), format!("s{seed}"));
        machines.shared().ec2.name.clone_from(&name);
        let disk = machines
            .shared()
            .ec2
            .add_disk(json!({"AvailabilityZone": C}), 0);
        let case = Case::bind(cluster, &name, C, text(&disk["VolumeId"]), json!({}));
        Self {
            cluster,
            machines,
            rng: Rng::with_seed(seed),
            disk: case.disk.clone(),
            case,
            writes: 0,
            undos: BTreeSet::new(),
            told: vec![format!("seed {seed}")],
            seen: BTreeMap::new(),
        }
    }

    fn note(&mut self, event: &'static str, detail: &str) {
        self.told.push(format!("{event} {detail}"));
        *self.seen.entry(event).or_default() += 1;
    }

    fn machine(&mut self) -> PathBuf {
        let number = self.rng.u8(..2);
        self.cluster.path(&format!("{}-{number}", self.case.name))
    }

    fn journal(&self, machine: &Path) -> Value {
        let stored = std::fs::read_to_string(self.case.journal(machine));
        stored.map_or(Value::Null, |stored| stored.parse().unwrap())
    }

    fn next_event(&mut self) {
        let machine = self.machine();
        let has_journal = self.case.journal(&machine).exists();
        let volume = self.cluster.get(&self.case.volume);
        let stands = volume.is_object() && volume["metadata"]["deletionTimestamp"].is_null();
        match self.rng.u8(..100) {
            0..25 if stands => {
                run_a_pod(self.cluster, &self.case);
                self.writes += 1;
                let mut shared = self.machines.shared();
                shared.ec2.contents.insert(self.disk.clone(), self.writes);
                drop(shared);
                self.note("write", "");
            }
            25..30 if has_journal => self.copy_journal(&machine),
            30..34 if has_journal => {
                std::fs::remove_file(self.case.journal(&machine)).unwrap();
                self.note("journal lost", &machine.to_string_lossy());
            }
            34..46 if has_journal || self.rng.u8(..4) == 0 => self.run(&machine, true),
            46..70 if self.journal(&machine)["step"] == "Done" => self.run(&machine, true),
            _ => self.run(&machine, false),
        }
    }

    fn copy_journal(&mut self, machine: &Path) {
        let other = self.machine();
        if other != machine {
            self.case.copy_journal(machine, &other);
            let route = format!("{} to {}", machine.display(), other.display());
            self.note("journal copied", &route);
        }
    }

    fn run(&mut self, machine: &Path, is_undo: bool) {
        let journal = self.journal(machine);
        let is_open = journal.is_object() && !["Done", "Undone"].contains(&text(&journal["step"]));
        let flags = if is_undo {
            let old = &journal["original"]["spec"]["csi"]["volumeHandle"];
            self.undos.insert((
                text(&journal["copy"]["disk"]).to_owned(),
                text(old).to_owned(),
            ));
            "--undo".to_owned()
        } else if is_open {
            String::new()
        } else {
            format!("--zone {}", self.rng.choice([A, B]).unwrap())
        };
        // Most mistakes need a run that stops just after its mark, or just before its swap.
        let writes = match self.rng.u8(..3) {
            0 => self.rng.usize(..WRITES),
            1 => 1,
            _ => 3,
        };
        let mishaps = Mishaps {
            kill: (self.rng.u8(..4) > 0).then(|| (writes, self.rng.bool())),
            has_no_history: self.rng.u8(..4) > 0,
        };
        let ran = self.machines.rescue(&self.case, machine, &flags, mishaps);
        let outcome = match ran.code {
            0 => "ended",
            -1 => "killed",
            2 => "refused",
            _ => panic!("{ran:#?}"),
        };
        self.note(
            outcome,
            &format!("{} {flags} {mishaps:?} {}", machine.display(), ran.err),
        );
        if ran.err.contains("another run has been at the volume") {
            self.note("copy overtaken", "");
        }
        self.check_volume();
        self.follow_advice(&ran);
        if outcome == "killed" && self.case.journal(machine).exists() {
            self.copy_journal(machine);
        }
    }

    fn check_volume(&mut self) {
        let volume = self.cluster.get(&self.case.volume);
        let Some(disk) = volume["spec"]["csi"]["volumeHandle"].as_str() else {
            return self.note("volume absent", "");
        };
        if disk == self.disk {
            return;
        }
        let left = std::mem::replace(&mut self.disk, disk.to_owned());
        let contents = self.machines.shared().ec2.contents.clone();
        if self.undos.contains(&(left.clone(), disk.to_owned())) {
            self.note("undone", disk);
        } else {
            self.note("moved", disk);
            assert_eq!(
                contents[disk], contents[&left],
                "outdated: {:#?}",
                self.told
            );
        }
    }

    /// Every deletion is judged. Only some are made, so that old disks remain to go back to.
    fn follow_advice(&mut self, ran: &Ran) {
        let (named, is_followed) = (to_delete(ran), self.rng.u8(..3) == 0);
        let mut shared = self.machines.shared();
        assert!(
            !named.contains(&self.disk.as_str()) && shared.ec2.existing.contains_key(&self.disk),
            "{ran:#?} after {:#?}",
            self.told
        );
        if is_followed && !named.is_empty() {
            shared
                .ec2
                .existing
                .retain(|id, _| !named.contains(&id.as_str()));
            drop(shared);
            self.note("deleted", &named.join(" "));
        }
    }
}

#[test]
fn the_claim_never_serves_outdated_data_and_no_advice_deletes_the_current() {
    let cluster = Cluster::start();
    let _controllers = start_controllers(&cluster, &[]);
    cluster.put_all(&[driver(), class("gp3")]);
    for (name, zone) in [("a", A), ("b", B)] {
        cluster.put_all(&[node(name, zone).with(in_group(name)), csi_node(name, 25)]);
    }
    let (_proxy, upstream) = cluster.plain_http(&cluster.path("kubeconfig"));

    let first_seed: u64 = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let tell = |seed: u64| {
        let mut story = Story::new(&cluster, &upstream, seed);
        (0..EVENTS).for_each(|_| story.next_event());
        story.seen
    };
    let mut seen = BTreeMap::<&str, usize>::new();
    std::thread::scope(|scope| {
        let seeds = first_seed..first_seed + STORIES;
        let threads: Vec<_> = seeds.map(|seed| scope.spawn(move || tell(seed))).collect();
        for (event, count) in threads.into_iter().flat_map(|each| each.join().unwrap()) {
            *seen.entry(event).or_default() += count;
        }
    });
    println!("{seen:?}");
    assert_eq!(
        seen.len(),
        11,
        "the stories missed a kind of event: {seen:?}"
    );
}
