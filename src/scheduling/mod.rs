//! Whether a pod fits a node, or the node that a group would launch, as kube-scheduler's filter
//! plugins decide it. [`Model`] holds the caches that alike pods share.

mod affinity_domains;
mod candidate;
mod eligible_groups;
mod equivalence;
mod failure;
mod inter_pod_affinity;
mod memo;
mod model;
mod node_filter;
mod node_resources;
mod node_volume_limits;
mod pod_fit;
mod pod_index;
mod pod_requirements;
mod pod_topology_spread;
#[cfg(test)]
mod tests;
mod volume_binding;

pub use candidate::{Candidate, Horizon};
pub use eligible_groups::EligibleGroups;
pub use equivalence::{PlacementKey, RequirementsKey, Selection, Tolerance, VolumeKey};
pub use failure::FilterFailure;
pub use inter_pod_affinity::topology_values;
pub use memo::Memo;
pub use model::Model;
pub use node_resources::{NodeLoad, NodeLoads};
pub use node_volume_limits::Slot;
pub use pod_fit::{PodFit, When};
pub use pod_index::PodIndex;
pub use pod_requirements::{PodRequirements, PodVolume};
pub use pod_topology_spread::{TopologySpread, counted_nodes};
