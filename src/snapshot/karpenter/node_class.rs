//! Karpenter's node classes for AWS.

use serde::Deserialize;

use crate::api::{Str, Zone};
use crate::snapshot::object::Wire;
use crate::snapshot::{Facts, Meta};

/// An EC2NodeClass, an AWSNodeTemplate, or a NodeClass of EKS Auto Mode.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeClass {
    pub subnets: Vec<Subnet>,
    pub is_windows: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Subnet {
    #[serde(default)]
    pub zone: Zone,
    #[serde(rename = "zoneID")]
    pub zone_id: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClassSpec {
    ami_family: Str,
    ami_selector_terms: Vec<AmiTerm>,
}

#[derive(Deserialize)]
struct AmiTerm {
    #[serde(default)]
    alias: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeClassStatus {
    subnets: Vec<Subnet>,
}

impl Facts for NodeClass {
    type Wire = Wire<NodeClassSpec, NodeClassStatus>;

    fn from_wire(
        Wire {
            metadata,
            spec,
            status,
        }: Self::Wire,
    ) -> (Meta, Option<Self>) {
        let is_windows = spec.ami_family.starts_with("Windows")
            || spec
                .ami_selector_terms
                .iter()
                .any(|term| term.alias.starts_with("windows"));
        (
            metadata.meta(),
            Some(Self {
                subnets: status
                    .subnets
                    .into_iter()
                    .filter(|subnet| !subnet.zone.0.is_empty())
                    .collect(),
                is_windows,
            }),
        )
    }
}
