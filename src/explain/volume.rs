//! What `explain` says of each of a pod's volumes.

use serde::Serialize;

use crate::aws::Zones;
use crate::capacity::Need;
use crate::text::{self, Str};

#[derive(Serialize)]
pub struct VolumeFacts {
    claim: Option<Str>,
    volume: Option<Str>,
    zones: Option<Zones>,
    pub description: String,
}

impl VolumeFacts {
    pub fn of(need: &Need<'_>) -> Self {
        let (volume, zones) = match *need {
            Need::Bound { volume, .. } => (Some(volume.name().clone()), volume.topology.zones()),
            Need::Unbound { class, .. } => (None, class.and_then(|class| class.zones())),
            Need::Inline(id) => (Some(id.clone()), None),
            Need::Lost(_) | Need::Missing(_) => (None, None),
        };
        Self {
            claim: need.claim().map(|claim| claim.name().clone()),
            description: describe(need, zones.as_ref()),
            volume,
            zones,
        }
    }
}

fn describe(need: &Need<'_>, zones: Option<&Zones>) -> String {
    let place = zones.map_or("any zone".to_owned(), text::list);
    let (claim, state) = match *need {
        Need::Inline(id) => {
            return format!(
                "Inline volume {}: its zone is not known to the cluster",
                text::cite(id)
            );
        }
        Need::Missing(name) => return format!("Claim {} does not exist", text::cite(name)),
        Need::Lost(claim) => (
            claim,
            format!("its volume {} does not exist", text::cite(&claim.volume)),
        ),
        Need::Bound { claim, volume } => {
            let has_own_nodes = zones.is_none() && volume.topology.affinity.is_some();
            let place = if has_own_nodes {
                "its own nodes"
            } else {
                &place
            };
            let kind = if need.is_disk() { "" } else { " (not EBS)" };
            (claim, format!("volume {}{kind}, in {place}", volume.name()))
        }
        Need::Unbound { claim, class, .. } => {
            let named = claim.class.as_deref().filter(|name| !name.is_empty());
            let state = match (class, named) {
                (Some(class), _) => format!("unbound; class {} allows {place}", class.name()),
                (None, Some(name)) => format!("unbound; its class {name} does not exist"),
                (None, None) => "unbound, and names no class".to_owned(),
            };
            (claim, state)
        }
    };
    format!("Claim {}: {state}", claim.name())
}
