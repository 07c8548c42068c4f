//! The volumes that are worse off after a change than before it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet, HashSetExt};
use indexmap::IndexMap;

use super::footing::{Footing, Hope, Judge, Level};
use super::settle::Cluster;
use super::tenants::{Held, Tenant, Tenants};
use super::wording;
use super::wording::Words;
use crate::api::{ObjectRef, Severity};
use crate::aws::Zones;
use crate::capacity::{Fleet, Reach, Sieve};
use crate::rules::VOLUME_STRANDED;
use crate::snapshot::{Key, Shared};
use crate::text::{self, Str};

#[derive(Default)]
pub struct Forecast<'t> {
    /// The surest first.
    pub strandings: Vec<Stranding<'t>>,
    /// Every volume that is not surely served afterwards, whatever it was before.
    pub(super) unserved: Vec<&'t Shared<Str>>,
}

impl Forecast<'_> {
    /// What cannot be known, each with the claims and the zones that depend on it.
    pub fn unknowns(&self) -> impl Iterator<Item = String> {
        let unknown = self
            .strandings
            .iter()
            .filter(|stranding| stranding.severity.is_none());
        unknown.map(|stranding| {
            let claims = text::list(stranding.volumes.iter().map(|stranded| stranded.claim));
            let (cause, place) = (&stranding.words.cause, stranding.place());
            format!(
                "{cause} A fitting node group must remain in {place}, for {claims}. {}",
                stranding.words.remedy
            )
        })
    }
}

/// Volumes that are stranded for one cause.
pub struct Stranding<'t> {
    pub certainty: Certainty,
    /// `None` where nothing is reported but that it cannot be known.
    pub severity: Option<Severity>,
    pub zones: Zones,
    pub words: Words,
    pub volumes: Vec<Stranded<'t>>,
}

impl Stranding<'_> {
    pub fn place(&self) -> String {
        wording::place(&self.zones)
    }
}

#[derive(Clone, Copy)]
pub struct Stranded<'t> {
    pub volume: &'t Shared<Str>,
    pub claim: &'t Key,
    pub workload: Option<&'t ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    Sure,
    /// They are stranded afterwards, and whether they were before is not known.
    PerhapsAlready,
    /// No known group serves their pods afterwards, and not every group is known.
    Likely,
    /// The same for volumes that no pod uses now.
    Possible,
    /// It depends on the zones that a group turns out to have.
    DependsOnZones,
}

/// The cluster before the change.
struct Past<'a> {
    /// For each volume that is not served, how it stands and whether that is in doubt.
    unserved: HashMap<&'a Shared<Str>, (Level, bool)>,
    tenants: &'a Tenants,
    sieve: Rc<Sieve<'a>>,
}

impl<'a> Past<'a> {
    fn new(cluster: Cluster<'a>, tenants: &'a Tenants) -> Self {
        let mut judge = Judge::new(cluster);
        let mut past = Self {
            unserved: HashMap::default(),
            tenants,
            sieve: judge.sieve.clone(),
        };
        for tenant in &tenants.all {
            for (held, level, footing) in judge.unserved(tenant) {
                let standing = (level, footing.hope.is_some());
                let worst = past.unserved.entry(&held.volume).or_insert(standing);
                *worst = standing.min(*worst);
            }
        }
        past
    }

    /// Why the volume is stranded, by what its user asked for before, if the volume was there.
    fn words(
        &self,
        tenant: &Tenant,
        held: &Held,
        after: &'a Fleet,
        footing: &Footing<'a>,
    ) -> Words {
        let earlier = self.tenants.holder_of(held).map(|(tenant, held)| {
            Reach::new(&self.sieve, tenant.demand(std::slice::from_ref(held)))
        });
        let is_moved = earlier
            .as_ref()
            .is_some_and(|earlier| *earlier.demand.placement != tenant.placement);
        wording::of(
            self.sieve.fleet,
            earlier.as_ref(),
            is_moved,
            after,
            footing,
            &held.site.zones,
        )
    }

    /// `None` if the change makes it no worse.
    fn certainty(
        &self,
        tenant: &Tenant,
        held: &Held,
        level: Level,
        footing: &Footing<'_>,
    ) -> Option<Certainty> {
        let (earlier, was_in_doubt) = self
            .unserved
            .get(&held.volume)
            .copied()
            .unwrap_or((Level::Served, false));
        match footing.hope {
            None if level < earlier => Some(Certainty::Sure),
            None => was_in_doubt.then_some(Certainty::PerhapsAlready),
            Some(_) if level >= earlier => None,
            Some(Hope::Zone(_)) => Some(Certainty::DependsOnZones),
            Some(Hope::HiddenGroup) if tenant.has_pod => Some(Certainty::Likely),
            Some(Hope::HiddenGroup) => Some(Certainty::Possible),
        }
    }
}

/// `had` are the tenants before the change, and `will_have` those after it.
pub fn foretell<'t>(
    before: Cluster<'t>,
    had: &'t Tenants,
    after: Cluster<'t>,
    will_have: &'t Tenants,
) -> Forecast<'t> {
    let settings = after
        .fleet
        .policy
        .rules
        .get(VOLUME_STRANDED)
        .cloned()
        .unwrap_or_default();
    let mut judge = Judge::new(after);
    let past = LazyCell::new(|| Past::new(before, had));
    let mut unserved = Vec::new();
    let mut alike: IndexMap<_, Stranding<'t>> = IndexMap::new();
    for tenant in &will_have.all {
        for (held, level, footing) in judge.unserved(tenant) {
            unserved.push(&held.volume);
            let is_wanted = settings.enabled
                && !held.is_ignored
                && !settings.excludes("", &held.volume)
                && !settings.excludes(&held.claim.namespace, &held.claim.name);
            let Some(certainty) = past
                .certainty(tenant, held, level, &footing)
                .filter(|_| is_wanted)
            else {
                continue;
            };
            // Tenants that are alike afterwards may have been served by different groups.
            let had = past.sieve.likeness.of_placement(&tenant.placement);
            let stranding = alike
                .entry((certainty, Rc::as_ptr(&footing), had))
                .or_insert_with(|| {
                    let words = past.words(tenant, held, after.fleet, &footing);
                    let severity = certainty
                        .severity()
                        .filter(|_| !text::has_variable(&words.cause));
                    Stranding {
                        certainty,
                        severity: severity.map(|own| settings.severity.unwrap_or(own)),
                        words,
                        zones: held.site.zones.clone(),
                        volumes: Vec::new(),
                    }
                });
            stranding.volumes.push(Stranded {
                volume: &held.volume,
                claim: &held.claim,
                workload: tenant.workload.as_deref(),
            });
        }
    }
    Forecast {
        strandings: merged(alike.into_values()),
        unserved,
    }
}

impl Certainty {
    /// As `VolumeStranded` has it.
    fn severity(self) -> Option<Severity> {
        match self {
            Self::Sure | Self::PerhapsAlready => Some(Severity::Error),
            Self::Likely => Some(Severity::Warning),
            Self::Possible | Self::DependsOnZones => None,
        }
    }
}

/// Joins those with the same words, and leaves each volume only in the surest that has it.
fn merged<'t>(strandings: impl Iterator<Item = Stranding<'t>>) -> Vec<Stranding<'t>> {
    let mut by_words: BTreeMap<_, Stranding<'t>> = BTreeMap::new();
    for mut stranding in strandings {
        let volumes = std::mem::take(&mut stranding.volumes);
        let words = (
            stranding.certainty,
            stranding.zones.clone(),
            stranding.words.cause.clone(),
            stranding.words.remedy.clone(),
        );
        by_words
            .entry(words)
            .or_insert(stranding)
            .volumes
            .extend(volumes);
    }
    let mut all: Vec<Stranding<'t>> = by_words.into_values().collect();
    let mut seen =
        HashSet::with_capacity(all.iter().map(|stranding| stranding.volumes.len()).sum());
    all.retain_mut(|stranding| {
        stranding
            .volumes
            .retain(|stranded| seen.insert(stranded.volume));
        stranding.volumes.sort_by_key(|stranded| stranded.claim);
        !stranding.volumes.is_empty()
    });
    all
}
