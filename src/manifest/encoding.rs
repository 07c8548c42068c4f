//! UTF-8 and UTF-16, with or without a byte order mark. PowerShell saves kubectl's output as
//! UTF-16.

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
    pub const PLAIN: Self = Self {
        unit: Unit::Byte,
        has_mark: false,
    };

    pub fn detect(head: &[u8]) -> Result<Self, Fault> {
        let not_text = || Err(Fault::new(1, "this is not text in UTF-8 or UTF-16"));
        let (unit, has_mark) = match head {
            [b'P', b'K', 3, 4, ..] => {
                let advice =
                    "this is a zip archive; for a Terraform plan, pass the output of `show -json`";
                return Err(Fault::new(0, advice));
            }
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
        if self.has_mark {
            self.units("\u{feff}")
        } else {
            Vec::new()
        }
    }

    pub fn decode(self, mut bytes: Vec<u8>) -> Result<String, Fault> {
        bytes.drain(..self.mark().len());
        let fault = |valid: &[u8], name: &str| {
            Fault::new(
                1 + memchr::memchr_iter(b'\n', valid).count(),
                format!("this line is not valid {name}; save the file as UTF-8"),
            )
        };
        let utf16 = match self.unit {
            Unit::Byte => {
                return String::from_utf8(bytes).map_err(|error| {
                    let valid = error.utf8_error().valid_up_to();
                    fault(&error.as_bytes()[..valid], "UTF-8")
                });
            }
            Unit::Little => encoding_rs::UTF_16LE,
            Unit::Big => encoding_rs::UTF_16BE,
        };
        // `fix --write` saves the text again, so a replacement character must not stand in for
        // anything.
        let (text, had_errors) = utf16.decode_without_bom_handling(&bytes);
        match text
            .split_once(char::REPLACEMENT_CHARACTER)
            .filter(|_| had_errors)
        {
            Some((valid, _)) => Err(fault(valid.as_bytes(), "UTF-16")),
            None => Ok(text.into_owned()),
        }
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
