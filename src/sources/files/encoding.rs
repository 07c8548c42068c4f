//! UTF-8 and UTF-16, with or without a byte order mark. PowerShell saves kubectl's output as UTF-16.

use super::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Byte,
    Little,
    Big,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    unit: Unit,
    has_mark: bool,
}

impl Encoding {
    pub const PLAIN: Self = Self { unit: Unit::Byte, has_mark: false };

    pub fn detect(head: &[u8]) -> Result<Self, Fault> {
        let not_text = || Err(Fault::new(1, "this is not text in UTF-8 or UTF-16"));
        let (unit, has_mark) = match head {
            [0, 0, ..] | [_, _, 0, 0, ..] => return not_text(),
            [0xEF, 0xBB, 0xBF, ..] => (Unit::Byte, true),
            [0xFF, 0xFE, ..] => (Unit::Little, true),
            [0xFE, 0xFF, ..] => (Unit::Big, true),
            [_, 0, ..] => (Unit::Little, false),
            [0, _, ..] => (Unit::Big, false),
            _ if head.contains(&0) => return not_text(),
            _ => (Unit::Byte, false),
        };
        Ok(Self { unit, has_mark })
    }

    pub fn is_utf8(self) -> bool {
        self.unit == Unit::Byte
    }

    pub fn mark(self) -> Vec<u8> {
        if self.has_mark { self.units("\u{feff}") } else { Vec::new() }
    }

    pub fn decode(self, mut bytes: Vec<u8>) -> Result<String, Fault> {
        bytes.drain(..self.mark().len());
        let fault = |valid: &[u8], name: &str| {
            Fault::new(
                1 + memchr::memchr_iter(b'\n', valid).count(),
                format!("this line is not valid {name}; save the file as UTF-8"),
            )
        };
        let from_pair = match self.unit {
            Unit::Byte => {
                return String::from_utf8(bytes)
                    .map_err(|error| fault(&error.as_bytes()[..error.utf8_error().valid_up_to()], "UTF-8"));
            }
            Unit::Little => u16::from_le_bytes,
            Unit::Big => u16::from_be_bytes,
        };
        let (pairs, odd) = bytes.as_chunks::<2>();
        let mut text = String::with_capacity(pairs.len());
        for character in char::decode_utf16(pairs.iter().map(|pair| from_pair(*pair))) {
            let character = character.map_err(|_| fault(text.as_bytes(), "UTF-16"))?;
            text.push(character);
        }
        if odd.is_empty() { Ok(text) } else { Err(fault(text.as_bytes(), "UTF-16")) }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        [self.mark(), self.units(text)].concat()
    }

    fn units(self, text: &str) -> Vec<u8> {
        match self.unit {
            Unit::Byte => text.as_bytes().to_vec(),
            Unit::Little => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Unit::Big => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
