//! What a pod asks of the pods around it: required affinity and anti-affinity, host ports, and
//! a hard spread.

use std::fmt;

use serde::Deserialize;

use super::{Object, Pod, Spread};
use crate::api::names;
use crate::k8s::Selector;
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Neighbours {
    pub wanted: Vec<PodTerm>,
    pub avoided: Vec<PodTerm>,
    pub host_ports: Vec<HostPort>,
    pub spread: Vec<Spread>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub topology_key: Str,
    /// `None` selects no pod.
    label_selector: Option<Selector>,
    match_label_keys: Vec<Str>,
    mismatch_label_keys: Vec<Str>,
    namespaces: Vec<Str>,
    namespace_selector: Option<Selector>,
}

/// What a term or a spread constraint takes from the pod that has it. With the same query, it
/// selects the same pods.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodQuery<'a> {
    /// Set if it selects only within its pod's namespace.
    pub namespace: Option<&'a Str>,
    /// Labels that each pod which it selects has.
    pub required: Vec<(&'a str, &'a str)>,
    /// Labels that none of them has.
    pub(super) excluded: Vec<(&'a str, &'a str)>,
}

/// The pod's own labels with these keys.
pub(super) fn own_labels<'a>(
    pod: &'a Pod,
    keys: &'a [Str],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    keys.iter()
        .filter_map(|key| Some((key.as_str(), pod.label(key)?)))
}

impl PodTerm {
    pub fn query<'a>(&'a self, owner: &'a Object<Pod>) -> PodQuery<'a> {
        let is_local = self.namespaces.is_empty() && self.namespace_selector.is_none();
        let of_selector = self.label_selector.iter().flat_map(Selector::required);
        PodQuery {
            namespace: is_local.then(|| owner.namespace()),
            required: of_selector
                .chain(own_labels(owner, &self.match_label_keys))
                .collect(),
            excluded: own_labels(owner, &self.mismatch_label_keys).collect(),
        }
    }

    /// The keys of the labels that it reads of pods.
    pub fn keys(&self) -> impl Iterator<Item = &Str> {
        let of_selector = self.label_selector.iter().flat_map(Selector::keys);
        of_selector
            .chain(&self.match_label_keys)
            .chain(&self.mismatch_label_keys)
    }

    /// Whether it selects namespaces by more than their names, which is all that we know of them.
    pub fn needs_namespace_labels(&self) -> bool {
        let mut keys = self.namespace_selector.iter().flat_map(Selector::keys);
        keys.any(|key| key != names::NAMESPACE_NAME)
    }

    /// Whether, as a term of `owner`, it selects `other`. `if_unknown` is the answer where that
    /// depends on a namespace's labels.
    pub fn selects(&self, owner: &Object<Pod>, other: &Object<Pod>, if_unknown: bool) -> bool {
        let namespace = other.namespace();
        let is_in_namespace = self.namespaces.contains(namespace)
            || match &self.namespace_selector {
                Some(_) if self.needs_namespace_labels() => if_unknown,
                Some(selector) => selector.accepts(|_| Some(namespace)),
                None => self.namespaces.is_empty() && namespace == owner.namespace(),
            };
        let compares = |key: &Str, is_alike: bool| {
            owner
                .label(key)
                .is_none_or(|own| (other.label(key) == Some(own)) == is_alike)
        };
        let selector = self.label_selector.as_ref();
        let mut unlike = self.mismatch_label_keys.iter();
        is_in_namespace
            && selector.is_some_and(|selector| selector.accepts(|key| other.label(key)))
            && self.match_label_keys.iter().all(|key| compares(key, true))
            && unlike.all(|key| compares(key, false))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostPort {
    #[serde(rename = "hostPort")]
    number: u64,

    container_port: u64,
    protocol: Str,
    #[serde(rename = "hostIP")]
    address: Str,
}

impl HostPort {
    /// A container's port with the API server's defaults, if it takes one of the node's.
    pub(super) fn taken(&self, is_on_host_network: bool) -> Option<Self> {
        let or = |own: &Str, default: &str| {
            if own.is_empty() {
                default.into()
            } else {
                own.clone()
            }
        };
        let number = if self.number == 0 && is_on_host_network {
            self.container_port
        } else {
            self.number
        };
        (number > 0).then(|| Self {
            number,
            container_port: 0,
            protocol: or(&self.protocol, "TCP"),
            address: or(&self.address, EVERY_ADDRESS),
        })
    }

    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address == other.address
                || self.address == EVERY_ADDRESS
                || other.address == EVERY_ADDRESS)
    }
}

const EVERY_ADDRESS: &str = "0.0.0.0";

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
