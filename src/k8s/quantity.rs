//! Kubernetes quantities, such as `500m` and `64Gi`.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// A float is exact enough: quantities are only compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Quantity(f64);

impl Quantity {
    pub fn order(self, other: Self) -> std::cmp::Ordering {
        self.0.total_cmp(&other.0)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let (base, power): (f64, i32) = match &text[digits.len()..] {
            "" => (1.0, 0),
            suffix => {
                let (letter, base) = suffix
                    .strip_suffix('i')
                    .map_or((suffix, 1000.0), |letter| (letter, 1024.0));
                let letters = [
                    "n",
                    "u",
                    "m",
                    "",
                    if suffix == "Ki" { "K" } else { "k" },
                    "M",
                    "G",
                    "T",
                    "P",
                    "E",
                ];
                (
                    base,
                    i32::try_from(letters.iter().position(|known| *known == letter)?).ok()? - 3,
                )
            }
        };
        Some(Self(digits.parse::<f64>().ok()? * base.powi(power)))
            .filter(|quantity| quantity.0.is_finite())
    }

    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the cast saturates"
    )]
    pub fn scaled(self, factor: f64) -> u64 {
        (self.0 * factor).round() as u64
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Number;
        impl de::Visitor<'_> for Number {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 500m or 1Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                Quantity::parse(text)
                    .ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                Ok(Quantity(number))
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(Number)
    }
}

#[test]
fn quantities_read_in_every_notation() {
    for (text, millis) in [
        ("500m", 500),
        ("2", 2000),
        ("0.1", 100),
        ("1Ki", 1_024_000),
        ("1k", 1_000_000),
        ("1e3", 1_000_000),
    ] {
        assert_eq!(
            Quantity::parse(text).map(|quantity| quantity.scaled(1000.0)),
            Some(millis),
            "{text}"
        );
    }
    for text in ["", "Gi", "1GB", "inf", "1e999"] {
        assert_eq!(Quantity::parse(text), None, "{text}");
    }
}
