//! The free volumes that an unbound claim could bind. Claims that ask for the same share one list.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::{Horizon, Host, Memo, Sieve};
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
pub(super) struct Stock<'a> {
    open: Vec<&'a Object<Volume>>,
    reserved: HashMap<&'a Key, Vec<&'a Object<Volume>>>,
    by_label: OnceCell<HashMap<Label<'a>, Vec<&'a Object<Volume>>>>,
    shelves: RefCell<HashMap<Request<'a>, Rc<Shelf<'a>>>>,
    places: Memo<OffersKey<'a>, NodeSet>,
}

impl<'a> Stock<'a> {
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
            shelves: RefCell::default(),
            places: Memo::default(),
        }
    }

    pub fn offers_for(&self, claim: &'a Object<Claim>) -> Offers<'a> {
        let request = claim.unbound.as_ref().map(|unbound| &unbound.request);
        let size = request.map(|request| request.size).unwrap_or_default();
        let selector = request.and_then(|request| request.selector.as_ref());
        let is_block = request.is_some_and(|request| request.is_block);
        let suits = |volume: &&'a Object<Volume>| volume.suits_but_for_size(&claim.meta.key, claim);

        let mut shelves = self.shelves.borrow_mut();
        let number = shelves.len();
        let shelf = shelves
            .entry((claim.class.as_ref(), claim.modes, is_block, selector))
            .or_insert_with(|| {
                let volumes = self.may_match(selector).iter().copied().filter(suits);
                Rc::new(Shelf::new(number, volumes))
            });
        let reserved = self.reserved.get(&claim.meta.key).into_iter().flatten();
        Offers {
            claim: &claim.meta.key,
            shelf: shelf.clone(),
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
            self.by_label
                .get_or_init(index)
                .get(&label)
                .map_or(&[][..], Vec::as_slice)
        };
        let lists = selector
            .into_iter()
            .flat_map(Selector::required)
            .map(with_label);
        lists.min_by_key(|list| list.len()).unwrap_or(&self.open)
    }

    /// The nodes that will be able to use one of the offers.
    pub fn nodes_for(&self, offers: &Offers<'a>, sieve: &Sieve<'a>) -> NodeSet {
        self.places.nodes(offers.key(), || {
            let near = sieve.at_anchors(offers.anchors());
            near.keeping(|index| offers.reach(sieve.fleet.node(index, Horizon::Lasting)))
        })
    }
}

/// Where some volumes are, and the size of the largest one there.
#[derive(Clone, Copy)]
struct Spot<'a> {
    topology: &'a VolumeTopology,
    size: Quantity,
}

/// The volumes that suit one request, apart from its size.
#[derive(Default)]
struct Shelf<'a> {
    number: usize,
    /// The largest first.
    spots: Vec<Spot<'a>>,
    /// Those that are on certain nodes, by those nodes' labels.
    anchored: HashMap<Label<'a>, Vec<Spot<'a>>>,
    anchor_keys: Vec<&'a str>,
    unanchored: Vec<Spot<'a>>,
    /// Those that do not name their node, so that a new one may reach them.
    portable: Vec<Spot<'a>>,
}

impl<'a> Shelf<'a> {
    fn new(number: usize, volumes: impl Iterator<Item = &'a Object<Volume>>) -> Self {
        let mut largest: HashMap<&Shared<VolumeTopology>, Quantity> = HashMap::default();
        for volume in volumes {
            let size = largest.entry(&volume.topology).or_insert(volume.size);
            if volume.size > *size {
                *size = volume.size;
            }
        }
        let mut shelf = Self {
            number,
            ..Self::default()
        };
        for (topology, size) in largest {
            shelf.add(Spot { topology, size });
        }
        shelf.spots.sort_by(|a, b| b.size.order(a.size));
        shelf
    }

    fn add(&mut self, spot: Spot<'a>) {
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

pub struct Offers<'a> {
    claim: &'a Key,
    shelf: Rc<Shelf<'a>>,
    size: Quantity,
    /// Those whose `claimRef` names the claim.
    reserved: Vec<&'a Object<Volume>>,
}

/// Equal for offers that are in the same places.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum OffersKey<'a> {
    None,
    /// A shelf, and how many of its spots are large enough.
    Shared(usize, usize),
    Own(&'a Key),
}

impl<'a> Offers<'a> {
    fn large_enough(&self) -> &[Spot<'a>] {
        let spots = &self.shelf.spots;
        &spots[..spots.partition_point(|spot| spot.size >= self.size)]
    }

    pub fn is_empty(&self) -> bool {
        self.key() == OffersKey::None
    }

    pub(super) fn key(&self) -> OffersKey<'a> {
        match self.large_enough().len() {
            _ if !self.reserved.is_empty() => OffersKey::Own(self.claim),
            0 => OffersKey::None,
            count => OffersKey::Shared(self.shelf.number, count),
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

    /// Whether the host can use one of them.
    pub(super) fn reach(&self, host: Host<'a>) -> bool {
        let shelf = &self.shelf;
        let suits = |spot: &Spot<'_>| spot.size >= self.size && host.has_affinity(spot.topology);
        let is_on_the_shelf = match host {
            Host::Group { .. } => shelf.portable.iter().any(suits),
            Host::Node { node, .. } => {
                let there = shelf
                    .anchor_keys
                    .iter()
                    .filter_map(|&key| shelf.anchored.get(&(key, node.labels.get(key)?.as_str())));
                there.flatten().chain(&shelf.unanchored).any(suits)
            }
        };
        is_on_the_shelf
            || self
                .reserved
                .iter()
                .any(|own| host.has_affinity(&own.topology))
    }
}
