//! Karpenter's node classes for AWS.

use serde::Deserialize;
use serde_json::Value;

use crate::aws::Zone;
use crate::snapshot::object::Wire;
use crate::snapshot::{Facts, Meta};
use crate::text::Str;

/// An EC2NodeClass, an AWSNodeTemplate, or a NodeClass of EKS Auto Mode.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeClass {
    pub subnets: Vec<Subnet>,
    /// A subnet is selected if it matches any of these terms.
    pub subnet_terms: Vec<Value>,
    pub is_windows: bool,
}

impl NodeClass {
    /// The subnets that it selects, if it names each one by its id.
    pub fn subnet_ids(&self) -> Option<Vec<&str>> {
        let mut ids = Vec::new();
        for term in &self.subnet_terms {
            let listed = ["id", "aws-ids", "aws::ids"]
                .iter()
                .find_map(|key| term[key].as_str())?;
            ids.extend(listed.split(',').map(str::trim));
        }
        Some(ids)
    }

    /// Whether it selects at least the subnets that the other does.
    pub fn has_all_terms_of(&self, other: &Self) -> bool {
        let mut subnet_terms = other.subnet_terms.iter();
        subnet_terms.all(|term| self.subnet_terms.contains(term))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Subnet {
    #[serde(default)]
    pub id: Str,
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
    subnet_selector_terms: Vec<Value>,
    /// An AWSNodeTemplate's one term.
    subnet_selector: Option<Value>,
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

    fn from_wire(wire: Self::Wire) -> (Meta, Option<Self>) {
        let (metadata, spec, status) = (wire.metadata, wire.spec, wire.status);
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
                subnet_terms: spec
                    .subnet_selector_terms
                    .into_iter()
                    .chain(spec.subnet_selector)
                    .collect(),
                is_windows,
            }),
        )
    }

    fn inherit(&mut self, stored: Self) {
        self.subnets = stored.subnets;
    }
}
