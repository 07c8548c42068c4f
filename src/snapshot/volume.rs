//! PersistentVolumes, claims and attachments.

use serde::Deserialize;

use super::class::zones_of;
use super::object::Wire;
use super::placement::NodeSelector;
use super::quantity::Quantity;
use super::{Facts, Key, Meta, Shared, Term};
use crate::api::{Labels, Requirement, Selector, Str, Zones, names};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VolumeSource {
    /// By volume id.
    Csi(Str),
    InTree(Str),
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Volume {
    pub source: VolumeSource,
    pub class: Shared<Str>,
    pub topology: Shared<VolumeTopology>,
    pub modes: AccessModes,
    /// Set while a claim could still bind it.
    pub offer: Option<Box<Offer>>,
}

#[derive(Debug, PartialEq)]
pub struct Offer {
    size: Quantity,
    labels: Labels,
    is_block: bool,
    reserved_for: Option<Key>,
}

impl Volume {
    /// The EBS volume id, if it is one.
    pub fn ebs_id(&self) -> Option<&Str> {
        match &self.source {
            VolumeSource::Csi(id) | VolumeSource::InTree(id) => Some(id),
            VolumeSource::Other => None,
        }
    }

    /// Whether an unbound claim could bind this volume, wherever its pod runs.
    pub fn suits(&self, key: &Key, claim: &Claim) -> bool {
        let (Some(offer), Some(wish)) = (&self.offer, &claim.unbound) else { return false };
        offer.size >= wish.size
            && offer.is_block == wish.is_block
            && match &offer.reserved_for {
                Some(owner) => owner == key,
                None => {
                    claim.class.as_ref() == Some(&self.class)
                        && self.modes.0 & claim.modes.0 == claim.modes.0
                        && wish.selector.matches(&offer.labels)
                }
            }
    }
}

/// Where a volume can be used, in each of the three ways that the scheduler checks.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct VolumeTopology {
    /// `None` allows any node.
    pub affinity: Option<Vec<Term>>,
    /// The affinity of an in-tree volume after CSI translation, for nodes that say they are migrated.
    pub translated: Option<Vec<Term>>,
    /// The volume's zone and region labels, which the VolumeZone plugin holds against the node's.
    pub labels: Vec<Requirement>,
}

impl VolumeTopology {
    fn new(affinity: Option<Vec<Term>>, labels: &Labels, in_tree: bool) -> Self {
        let label = |key: &str| Some(Requirement::one_of(key, labels.get(key)?.split("__").map(Str::from)));
        let labels: Vec<_> = [names::ZONE, names::BETA_ZONE, names::REGION, names::BETA_REGION]
            .into_iter()
            .filter_map(label)
            .collect();
        let translated = in_tree.then(|| translate(affinity.clone().unwrap_or_default(), &labels));
        Self { affinity, translated: translated.filter(|terms| !terms.is_empty()), labels }
    }

    pub fn zones(&self) -> Option<Zones> {
        zones_of(self.affinity.iter().flatten().map(|term| term.labels.as_slice()))
            .or_else(|| zones_of([self.labels.as_slice()]))
    }
}

/// Follows csi-translation-lib: one zone key becomes the driver's, and a zone label stands in for no affinity.
fn translate(mut terms: Vec<Term>, labels: &[Requirement]) -> Vec<Term> {
    let keys = [names::ZONE, names::BETA_ZONE];
    let used = keys.into_iter().find(|key| terms.iter().flat_map(|term| &term.labels).any(|e| e.key == *key));
    let label = labels.iter().find(|label| keys.contains(&label.key.as_str()));
    let zone_key = used.or(label.map(|label| label.key.as_str()));
    for expression in terms.iter_mut().flat_map(|term| &mut term.labels) {
        if Some(expression.key.as_str()) == used {
            expression.key = names::EBS_ZONE.into();
        } else if expression.key == names::BETA_REGION && zone_key == Some(names::BETA_ZONE) {
            expression.key = names::REGION.into();
        }
    }
    if let (None, Some(label)) = (used, label) {
        terms.resize_with(terms.len().max(1), Term::default);
        for term in &mut terms {
            term.labels.push(Requirement::one_of(names::EBS_ZONE, label.values.clone()));
        }
    }
    terms
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<Str>")]
pub struct AccessModes(u8);

impl AccessModes {
    const NAMES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"];

    pub fn is_single_pod(self) -> bool {
        self.0 & 0b0010 != 0
    }

    pub fn is_single_node(self) -> bool {
        self.0 & 0b1100 == 0
    }
}

impl From<Vec<Str>> for AccessModes {
    fn from(modes: Vec<Str>) -> Self {
        let bit = |mode: &Str| Self::NAMES.iter().position(|name| mode == name);
        Self(modes.iter().filter_map(bit).fold(0, |bits, bit| bits | 1 << bit))
    }
}

#[derive(Deserialize)]
pub struct InTreeSource {
    #[serde(rename = "volumeID")]
    volume_id: String,
}

impl InTreeSource {
    /// `aws://zone/vol-x` and `vol-x` are one volume.
    pub fn id(&self) -> Str {
        self.volume_id.rsplit('/').next().unwrap_or_default().into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CsiSource {
    driver: Str,
    volume_handle: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Storage {
    storage: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: Str,
    name: Str,
}

#[derive(Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    csi: Option<CsiSource>,
    aws_elastic_block_store: Option<InTreeSource>,
    storage_class_name: Str,
    node_affinity: VolumeAffinity,
    access_modes: AccessModes,
    capacity: Storage,
    volume_mode: Str,
    claim_ref: Option<ClaimRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    phase: Str,
}

impl Facts for Volume {
    type Wire = Wire<VolumeSpec, Phase>;

    fn cut(Wire { metadata, spec, status }: Self::Wire) -> (Meta, Option<Self>) {
        let meta = metadata.meta();
        let source = match (spec.csi, spec.aws_elastic_block_store) {
            (Some(csi), _) if csi.driver == names::DRIVER => VolumeSource::Csi(csi.volume_handle),
            (_, Some(in_tree)) => VolumeSource::InTree(in_tree.id()),
            _ => VolumeSource::Other,
        };
        let affinity = spec.node_affinity.required.map(|selector| selector.terms);
        let topology =
            VolumeTopology::new(affinity, &metadata.labels, matches!(source, VolumeSource::InTree(_)));
        let is_free = !meta.deleting && matches!(status.phase.as_str(), "" | "Pending" | "Available");
        let offer = is_free.then(|| {
            Box::new(Offer {
                size: spec.capacity.storage,
                labels: metadata.labels,
                is_block: spec.volume_mode == "Block",
                reserved_for: spec
                    .claim_ref
                    .map(|claim| Key { namespace: claim.namespace, name: claim.name }),
            })
        });
        let class = spec.storage_class_name.into();
        (meta, Some(Self { source, class, topology: topology.into(), modes: spec.access_modes, offer }))
    }
}

#[derive(Debug, PartialEq)]
pub struct Claim {
    /// `None` asks for the default class; an empty name asks for no class.
    pub class: Option<Shared<Str>>,
    /// Empty while the claim is unbound.
    pub volume: Str,
    pub modes: AccessModes,
    pub unbound: Option<Box<Wish>>,
}

#[derive(Debug, PartialEq)]
pub struct Wish {
    /// The node that the scheduler chose, for the provisioner to follow.
    pub selected_node: Option<Str>,
    /// The phase is Pending. A manifest without a status is not.
    pub is_pending: bool,
    size: Quantity,
    selector: Selector,
    is_block: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Storage,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    storage_class_name: Option<Str>,
    volume_name: Str,
    access_modes: AccessModes,
    resources: ClaimResources,
    selector: Selector,
    volume_mode: Str,
}

impl Facts for Claim {
    type Wire = Wire<ClaimSpec, Phase>;

    fn cut(Wire { metadata, spec, status }: Self::Wire) -> (Meta, Option<Self>) {
        let annotation = |key| metadata.annotations.0.get(key).cloned();
        let unbound = spec.volume_name.is_empty().then(|| {
            Box::new(Wish {
                selected_node: annotation(names::SELECTED_NODE),
                is_pending: status.phase == "Pending",
                size: spec.resources.requests.storage,
                selector: spec.selector,
                is_block: spec.volume_mode == "Block",
            })
        });
        let class = annotation(names::BETA_CLAIM_CLASS).or(spec.storage_class_name).map(Shared::new);
        (metadata.meta(), Some(Self { class, volume: spec.volume_name, modes: spec.access_modes, unbound }))
    }
}

/// A VolumeAttachment of the EBS driver.
#[derive(Debug, PartialEq)]
pub struct Attachment {
    pub node: Shared<Str>,
    /// Empty for an inline volume.
    pub volume: Str,
    /// The attach failed because the instance has no slot left.
    pub lacks_slot: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    attacher: Str,
    node_name: Str,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    attached: bool,
    attach_error: AttachError,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AttachError {
    message: String,
}

impl Facts for Attachment {
    type Wire = Wire<AttachmentSpec, AttachmentStatus>;

    fn cut(Wire { metadata, spec, status }: Self::Wire) -> (Meta, Option<Self>) {
        // EC2's wording, the driver's, and gRPC's. `RequestLimitExceeded` is throttling, and no match.
        const SIGNS: [&str; 4] =
            ["attachmentlimitexceeded", "nonamesavailable", "resourceexhausted", "maximumnumberofvolumes"];
        let error = status.attach_error.message.to_ascii_lowercase().replace(' ', "");
        let attachment = (spec.attacher == names::DRIVER).then(|| Self {
            node: spec.node_name.into(),
            volume: spec.source.persistent_volume_name,
            lacks_slot: !status.attached && SIGNS.iter().any(|sign| error.contains(sign)),
        });
        (metadata.meta(), attachment)
    }
}
