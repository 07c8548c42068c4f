//! The volumes that are worse off after a change than before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet, HashSetExt};
use indexmap::IndexMap;

use super::settle::Cluster;
use super::verdicts::{Judge, Trouble, Troubled};
use super::wording::{self, Words};
use crate::api::{ObjectRef, Severity};
use crate::aws::Zones;
use crate::consumers::{ConsumerIndex, IndexedConsumer};
use crate::rules::VOLUME_STRANDED;
use crate::scheduling::Model;
use crate::snapshot::{Key, Shared};
use crate::text::{self, Str};
use crate::verdict::Doubt;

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
        let strandings = self.strandings.iter();
        let unknown = strandings.filter(|stranding| stranding.severity.is_none());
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
    /// The cause does not pass by itself.
    pub lasts: bool,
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
    /// It depends on the zones that a group turns out to have, or on other pods.
    Unknown,
    /// It depends on other pods, and its pod exists, so `plan` has the verdict of `PodStuck`.
    LeftToPod,
}

/// For each volume that is in trouble before the change: how, and whether that is in doubt.
type Past<'a> = HashMap<&'a Shared<Str>, (Trouble, bool)>;

fn past<'a>(
    mut judge: Judge<'a, '_>,
    had: &'a ConsumerIndex,
    troubled: &[Troubled<'a>],
) -> Past<'a> {
    let volumes: HashSet<_> = troubled.iter().map(|own| &own.disk.volume).collect();
    let has_one =
        |own: &&IndexedConsumer| own.disks.iter().any(|disk| volumes.contains(&disk.volume));
    let mut past = Past::default();
    for own in judge.troubled(had.all.iter().filter(has_one)) {
        let (worst, is_in_doubt) = past.entry(&own.disk.volume).or_insert((own.trouble, true));
        (*worst, *is_in_doubt) = (
            worst.or(own.trouble),
            *is_in_doubt && own.shared.doubt.is_some(),
        );
    }
    past
}

/// `None` if the change makes it no worse.
fn certainty(past: &Past<'_>, own: &Troubled<'_>) -> Option<Certainty> {
    let (earlier, was_in_doubt) = past.get(&own.disk.volume).copied().unwrap_or_default();
    let is_worse = earlier.or(own.trouble) != earlier;
    match own.shared.doubt {
        None if is_worse => Some(Certainty::Sure),
        None => was_in_doubt.then_some(Certainty::PerhapsAlready),
        Some(_) if !is_worse => None,
        Some(Doubt::UnknownGroup) if own.consumer.has_pod => Some(Certainty::Likely),
        Some(Doubt::UnknownGroup) => Some(Certainty::Possible),
        Some(Doubt::Unjudged(_)) if own.consumer.has_pod => Some(Certainty::LeftToPod),
        Some(_) => Some(Certainty::Unknown),
    }
}

/// `had` are the consumers before the change, and `will_have` those after it.
pub fn foretell<'t>(
    before: Cluster<'t>,
    had: &'t ConsumerIndex,
    after: Cluster<'t>,
    will_have: &'t ConsumerIndex,
) -> Forecast<'t> {
    let settings = after.fleet.policy.rules.get(VOLUME_STRANDED);
    let settings = settings.cloned().unwrap_or_default();
    let earlier = Model::with_loads(before.fleet, &had.loads);
    let later = Model::with_loads(after.fleet, &will_have.loads);
    let mut judge = Judge::new(after, &later);
    let troubled = judge.troubled(will_have.all.iter());
    let past = past(Judge::new(before, &earlier), had, &troubled);
    let mut unserved = Vec::new();
    let mut alike: IndexMap<_, Stranding<'t>, RandomState> = IndexMap::default();
    for own in &troubled {
        let (consumer, disk) = (own.consumer, own.disk);
        unserved.extend(own.trouble.lasts(false).then_some(&disk.volume));
        let is_excluded = !settings.exclude.is_empty()
            && (settings.excludes("", &disk.volume)
                || settings.excludes(&disk.claim.namespace, &disk.claim.name));
        let is_wanted = settings.enabled && !disk.is_ignored && !is_excluded;
        let Some(certainty) = certainty(&past, own).filter(|_| is_wanted) else {
            continue;
        };
        // Consumers that are alike afterwards may have been served by different groups.
        let placement = earlier.filter.classes.of_placement(&consumer.placement);
        let lasts = own.trouble.lasts(consumer.has_pod);
        let severity = certainty.severity(lasts || consumer.has_pod);
        let key = (
            certainty,
            lasts,
            severity,
            Rc::as_ptr(&own.shared),
            placement,
        );
        let stranding = alike.entry(key).or_insert_with(|| {
            let fit = judge.fit(consumer, own.shared.disks);
            let words = wording::of(&earlier, had, own, &fit);
            let severity = severity.filter(|_| !text::has_variable(&words.cause));
            Stranding {
                certainty,
                lasts,
                severity: severity.map(|own| settings.severity.unwrap_or(own)),
                words,
                zones: disk.sample.zones.clone(),
                volumes: Vec::new(),
            }
        });
        stranding.volumes.push(Stranded {
            volume: &disk.volume,
            claim: &disk.claim,
            workload: consumer.workload.as_deref(),
        });
    }
    Forecast {
        strandings: merged(alike.into_values()),
        unserved,
    }
}

impl Certainty {
    /// As `VolumeStranded` has it. A cause that passes is urgent only for a pod that exists.
    fn severity(self, is_urgent: bool) -> Option<Severity> {
        match self {
            Self::Sure | Self::PerhapsAlready if is_urgent => Some(Severity::Error),
            Self::Sure | Self::PerhapsAlready | Self::Likely => Some(Severity::Warning),
            Self::Possible | Self::Unknown | Self::LeftToPod => None,
        }
    }
}

/// Joins those with the same words, and leaves each volume only in the surest that has it.
fn merged<'t>(strandings: impl Iterator<Item = Stranding<'t>>) -> Vec<Stranding<'t>> {
    let mut by_words: BTreeMap<_, Stranding<'t>> = BTreeMap::new();
    for mut stranding in strandings {
        let volumes = std::mem::take(&mut stranding.volumes);
        let words = (
            (stranding.certainty, !stranding.lasts, stranding.severity),
            stranding.zones.clone(),
            stranding.words.cause.clone(),
            stranding.words.remedy.clone(),
        );
        let joined = by_words.entry(words).or_insert(stranding);
        joined.volumes.extend(volumes);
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
