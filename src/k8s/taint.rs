//! Taints and tolerations.

use std::collections::BTreeSet;
use std::fmt;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::Str;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Effect {
    NoExecute,
    NoSchedule,
    PreferNoSchedule,
}

impl Effect {
    const ALL: [Self; 3] = [Self::NoExecute, Self::NoSchedule, Self::PreferNoSchedule];

    /// EKS spells them `NO_SCHEDULE` and so on.
    pub fn of_eks(name: &str) -> Self {
        match name {
            "NO_EXECUTE" => Self::NoExecute,
            "NO_SCHEDULE" => Self::NoSchedule,
            _ => Self::PreferNoSchedule,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoExecute => "NoExecute",
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
        }
    }
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Taint {
    /// The taint's key.
    #[schemars(
        length(min = 1, max = 316),
        pattern(
            r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
        )
    )]
    pub key: Str,
    /// The taint's value, if it has one.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    #[schemars(
        length(max = 63),
        pattern(r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$")
    )]
    pub value: Str,
    /// What the taint does to pods that do not tolerate it.
    pub effect: Effect,
}

impl Taint {
    /// Reads `key[=value]:Effect`.
    pub fn parse(text: &str) -> Option<Self> {
        let (pair, effect) = text.trim().rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let effect = Effect::ALL
            .into_iter()
            .find(|known| known.as_str() == effect)?;
        Some(Self {
            key: key.into(),
            value: value.into(),
            effect,
        })
    }

    /// `key:effect`, which identifies a taint within a list.
    pub fn id(&self) -> String {
        format!("{}:{}", self.key, self.effect.as_str())
    }

    /// The test of whether an `injected-taints` marker names a taint.
    pub fn listed_in(marker: Option<&Str>) -> impl Fn(&Self) -> bool {
        let listed: BTreeSet<&str> = marker.iter().flat_map(|ids| ids.split(',')).collect();
        move |taint| listed.contains(taint.id().as_str())
    }

    pub fn repels(&self, tolerations: &[ArcIntern<Toleration>]) -> bool {
        self.effect != Effect::PreferNoSchedule
            && !tolerations
                .iter()
                .any(|toleration| toleration.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        let effect = self.effect.as_str();
        write!(f, "{}{equals}{}:{effect}", self.key, self.value)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Str,
    operator: Str,
    value: Str,
    effect: Str,
}

impl Toleration {
    pub fn of_everything() -> Self {
        Self {
            operator: "Exists".into(),
            ..Self::default()
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let number = |text: &str| text.parse::<i64>().ok();
        let order = || Some(number(&taint.value)?.cmp(&number(&self.value)?));
        (self.effect.is_empty() || self.effect == taint.effect.as_str())
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "Gt" => order().is_some_and(std::cmp::Ordering::is_gt),
                "Lt" => order().is_some_and(std::cmp::Ordering::is_lt),
                _ => self.value == taint.value,
            }
    }
}
