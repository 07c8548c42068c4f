//! The free volumes that an unbound claim could bind. Claims that ask for the same share one list.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::node_filter::NodeFilter;
use super::{Candidate, Horizon, Memo};
use crate::api::names;
use crate::k8s::{Quantity, Requirement, Selector};
use crate::snapshot::{
    AccessModes, Claim, Key, NodeSet, Object, Shared, Table, Volume, VolumeTopology,
};
use crate::text::Str;

type Label<'a> = (&'a str, &'a str);
/// A claim's class, access modes, whether it is a block device, and its selector.
type Request<'a> = (
    Option<&'a Shared<Str>>,
    AccessModes,
    bool,
    Option<&'a Selector>,
);

/// Every free volume.
pub(super) struct AvailableVolumes<'a> {
    open: Vec<&'a Object<Volume>>,
    reserved: HashMap<&'a Key, Vec<&'a Object<Volume>>>,
    by_label: OnceCell<HashMap<Label<'a>, Vec<&'a Object<Volume>>>>,
    by_request: RefCell<HashMap<Request<'a>, Rc<MatchingVolumes<'a>>>>,
    places: Memo<BindKey<'a>, NodeSet>,
}

impl<'a> AvailableVolumes<'a> {
    pub fn new(volumes: &'a Table<Volume>) -> Self {
        let (mut open, mut reserved) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for volume in volumes.iter() {
            match volume.offer.as_ref().map(|offer| &offer.reserved_for) {
                Some(Some(claim)) => reserved.entry(claim).or_default().push(volume),
                Some(None) => open.push(volume),
                None => {}
            }
        }
        Self {
            open,
            reserved,
            by_label: OnceCell::new(),
            by_request: RefCell::default(),
            places: Memo::default(),
        }
    }

    pub fn offers_for(&self, claim: &'a Object<Claim>) -> BindCandidates<'a> {
        let request = claim.unbound.as_ref().map(|unbound| &unbound.request);
        let size = request.map(|request| request.size).unwrap_or_default();
        let selector = request.and_then(|request| request.selector.as_ref());
        let is_block = request.is_some_and(|request| request.is_block);
        let suits = |volume: &&'a Object<Volume>| volume.suits_but_for_size(&claim.meta.key, claim);

        let mut by_request = self.by_request.borrow_mut();
        let number = by_request.len();
        let matching = by_request
            .entry((claim.class.as_ref(), claim.modes, is_block, selector))
            .or_insert_with(|| {
                let volumes = self.may_match(selector).iter().copied().filter(suits);
                Rc::new(MatchingVolumes::new(number, volumes))
            });
        let reserved = self.reserved.get(&claim.meta.key).into_iter().flatten();
        BindCandidates {
            claim: &claim.meta.key,
            matching: matching.clone(),
            size,
            reserved: reserved
                .copied()
                .filter(suits)
                .filter(|own| own.size >= size)
                .collect(),
        }
    }

    fn may_match(&self, selector: Option<&'a Selector>) -> &[&'a Object<Volume>] {
        let index = || {
            let mut index: HashMap<Label<'a>, Vec<_>> = HashMap::default();
            for &volume in &self.open {
                for (key, value) in volume.offer.iter().flat_map(|offer| offer.labels.iter()) {
                    index.entry((key, value)).or_default().push(volume);
                }
            }
            index
        };
        let with_label = |label: Label<'a>| {
            let by_label = self.by_label.get_or_init(index);
            by_label.get(&label).map_or(&[][..], Vec::as_slice)
        };
        let lists = selector
            .into_iter()
            .flat_map(Selector::required)
            .map(with_label);
        lists.min_by_key(|list| list.len()).unwrap_or(&self.open)
    }

    /// The nodes that will be able to use one of the offers.
    pub fn nodes_for(&self, offers: &BindCandidates<'a>, filter: &NodeFilter<'a>) -> NodeSet {
        self.places.nodes(offers.key(), || {
            let near = filter.at_anchors(offers.anchors());
            near.keeping(|index| offers.eligible(filter.fleet.node(index, Horizon::Lasting)))
        })
    }
}

/// Where some volumes are, and the size of the largest one there.
#[derive(Clone, Copy)]
struct VolumesAtPlace<'a> {
    topology: &'a VolumeTopology,
    size: Quantity,
}

/// The volumes that suit one request, apart from its size.
#[derive(Default)]
struct MatchingVolumes<'a> {
    number: usize,
    /// The largest first.
    spots: Vec<VolumesAtPlace<'a>>,
    /// Those that are on certain nodes, by those nodes' labels.
    anchored: HashMap<Label<'a>, Vec<VolumesAtPlace<'a>>>,
    anchor_keys: Vec<&'a str>,
    unanchored: Vec<VolumesAtPlace<'a>>,
    /// Those that do not name their node, so that a new one may reach them.
    portable: Vec<VolumesAtPlace<'a>>,
}

impl<'a> MatchingVolumes<'a> {
    fn new(number: usize, volumes: impl Iterator<Item = &'a Object<Volume>>) -> Self {
        let mut largest: HashMap<&Shared<VolumeTopology>, Quantity> = HashMap::default();
        for volume in volumes {
            let size = largest.entry(&volume.topology).or_insert(volume.size);
            if volume.size > *size {
                *size = volume.size;
            }
        }
        let mut matching = Self {
            number,
            ..Self::default()
        };
        for (topology, size) in largest {
            matching.add(VolumesAtPlace { topology, size });
        }
        matching.spots.sort_by(|a, b| b.size.order(a.size));
        matching
    }

    fn add(&mut self, spot: VolumesAtPlace<'a>) {
        self.spots.push(spot);
        let Some(anchors) = spot.topology.anchors() else {
            self.unanchored.push(spot);
            return self.portable.push(spot);
        };
        if anchors.iter().any(|anchor| anchor.key != names::HOSTNAME) {
            self.portable.push(spot);
        }
        for (key, value) in anchors.into_iter().flat_map(Requirement::labels) {
            self.anchored.entry((key, value)).or_default().push(spot);
            if !self.anchor_keys.contains(&key) {
                self.anchor_keys.push(key);
            }
        }
    }
}

pub struct BindCandidates<'a> {
    claim: &'a Key,
    matching: Rc<MatchingVolumes<'a>>,
    size: Quantity,
    /// Those whose `claimRef` names the claim.
    reserved: Vec<&'a Object<Volume>>,
}

/// Equal for offers that are in the same places.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum BindKey<'a> {
    None,
    /// The volumes that match, and how many of their places are large enough.
    Shared(usize, usize),
    Own(&'a Key),
}

impl<'a> BindCandidates<'a> {
    fn large_enough(&self) -> &[VolumesAtPlace<'a>] {
        let spots = &self.matching.spots;
        &spots[..spots.partition_point(|spot| spot.size >= self.size)]
    }

    pub fn is_empty(&self) -> bool {
        self.key() == BindKey::None
    }

    pub(super) fn key(&self) -> BindKey<'a> {
        match self.large_enough().len() {
            _ if !self.reserved.is_empty() => BindKey::Own(self.claim),
            0 => BindKey::None,
            count => BindKey::Shared(self.matching.number, count),
        }
    }

    /// Those of all the offers, if each is on certain nodes.
    pub(super) fn anchors(&self) -> Option<Vec<&'a Requirement>> {
        let open = self.large_enough().iter().map(|spot| spot.topology);
        let mut all = Vec::new();
        for topology in open.chain(self.reserved.iter().map(|volume| &*volume.topology)) {
            all.extend(topology.anchors()?);
        }
        Some(all)
    }

    /// Whether the candidate can use one of them.
    pub fn eligible(&self, candidate: Candidate<'a>) -> bool {
        let matching = &self.matching;
        let suits = |spot: &VolumesAtPlace<'_>| {
            spot.size >= self.size && candidate.has_affinity(spot.topology)
        };
        let is_on_the_matching = match candidate {
            Candidate::Group { .. } => matching.portable.iter().any(suits),
            Candidate::Node { node, .. } => {
                let there = matching.anchor_keys.iter().filter_map(|&key| {
                    matching
                        .anchored
                        .get(&(key, node.labels.get(key)?.as_str()))
                });
                there.flatten().chain(&matching.unanchored).any(suits)
            }
        };
        is_on_the_matching
            || self
                .reserved
                .iter()
                .any(|own| candidate.has_affinity(&own.topology))
    }
}
