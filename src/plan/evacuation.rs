//! How to move the disks of a lost zone.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::forecast::Stranded;
use crate::aws::Zones;
use crate::remedy::{Precautions, Remedy, ShellCommand};
use crate::scheduling::Model;
use crate::snapshot::{Claim, Key, Object};
use crate::text;
use crate::verdict::{ChosenZones, Conflict, choose_zones};

const MOST_COMMANDS: usize = 10;

#[derive(Default)]
pub(super) struct Evacuation {
    lost: Zones,
    zones: ChosenZones,
    /// Those of each claim that has any.
    precautions: HashMap<Key, Precautions>,
}

impl Evacuation {
    /// `after` is the cluster without the zones.
    pub fn new(after: &Model<'_>) -> Self {
        let (planned, workloads) = (&after.fleet.planned, after.workloads);
        let is_lost = |claim: &&Object<Claim>| {
            let volume = workloads.volumes.named(&claim.volume);
            volume.is_some_and(|volume| planned.loses(volume))
        };
        if planned.lost_zones.is_empty() {
            return Self::default();
        }
        let of_claim =
            |own: &Object<Claim>| (own.meta.key.clone(), Precautions::for_claim(workloads, own));
        let precautions = workloads.claims.iter().filter(is_lost).map(of_claim);
        Self {
            lost: planned.lost_zones.clone(),
            zones: choose_zones(
                after,
                workloads
                    .volumes
                    .iter()
                    .filter(|volume| planned.loses(volume)),
            ),
            precautions: precautions.filter(|(_, own)| !own.is_empty()).collect(),
        }
    }

    /// The advice for some volumes, after what must be done before their workloads are stopped.
    /// Until a zone is really lost, `rescue` would leave a disk there, so each command names
    /// another.
    pub fn remedy(&self, advice: &Remedy, zones: &Zones, volumes: &[Stranded<'_>]) -> Remedy {
        let known = volumes
            .iter()
            .filter_map(|each| self.precautions.get(each.claim));
        let precautions: Precautions = known.cloned().collect();
        let mut remedy = if precautions.is_empty() {
            advice.clone()
        } else {
            precautions.after(&advice.to_string())
        };
        if zones.is_empty() || !zones.is_subset(&self.lost) {
            return remedy;
        }
        let (mut commands, mut barred) = (0_usize, BTreeMap::<Conflict, Vec<&Key>>::new());
        for each in volumes {
            match self.zones.get(&**each.volume) {
                Some(Err(conflict)) => barred.entry(*conflict).or_default().push(each.claim),
                _ if commands >= MOST_COMMANDS => commands += 1,
                chosen => {
                    let rescue = ShellCommand::rescue(&each.claim.namespace, &each.claim.name);
                    let zone = chosen.into_iter().flatten();
                    remedy = remedy.run(zone.fold(rescue, ShellCommand::with_zone));
                    commands += 1;
                }
            }
        }
        match commands.saturating_sub(MOST_COMMANDS) {
            _ if commands == 0 => remedy = Remedy::default(),
            0 => {}
            more => {
                remedy = remedy.say(format!("The output with -o json has the other {more} too."))
            }
        }
        barred
            .into_iter()
            .fold(remedy, |remedy, (conflict, claims)| {
                let (claims, advice) = (text::list(claims), conflict.advice());
                remedy.say(format!("No zone is left for {claims}. {advice}"))
            })
    }
}
