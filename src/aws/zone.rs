//! Availability zones, and their regions.

use crate::text::Str;

/// An availability zone by name. Names come in several shapes, so none is validated.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Zone(pub Str);

pub type Zones = std::collections::BTreeSet<Zone>;

impl Zone {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

impl AsRef<str> for Zone {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A region's name ends with the first number in its zones' names, Local Zones and Wavelength
/// included.
pub fn region_of(zone: &Zone) -> Option<&str> {
    let name: &str = zone.as_ref();
    let digit = name.find(|c: char| c.is_ascii_digit())?;
    let end = name[digit..]
        .find(|c: char| !c.is_ascii_digit())
        .map_or(name.len(), |length| digit + length);
    Some(&name[..end])
}
