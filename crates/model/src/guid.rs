use std::fmt;
use std::str::FromStr;

/// A node's or a port's permanent identity. It prints as `0x` and 16 hex digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a GUID; write up to 16 hex digits, such as 0x0002c9030004e938")]
pub struct GuidError(String);

impl Guid {
    /// Its printed form, several times faster than through a format string.
    pub fn to_ascii(self) -> [u8; 18] {
        let mut text = *b"0x0000000000000000";
        for (digits, byte) in text[2..].chunks_exact_mut(2).zip(self.0.to_be_bytes()) {
            digits.copy_from_slice(
                &[byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]),
            );
        }
        text
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.to_ascii()).map_err(|_| fmt::Error)?)
    }
}

/// Takes hex with or without `0x`, and sysfs's groups of four between colons.
impl FromStr for Guid {
    type Err = GuidError;

    fn from_str(text: &str) -> Result<Self, GuidError> {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        let digits = if digits.len() == 19 { digits.replace(':', "") } else { digits.to_owned() };
        let value =
            if !digits.starts_with('+') { u64::from_str_radix(&digits, 16).ok() } else { None };
        value.map(Self).ok_or_else(|| GuidError(crate::text::excerpt(text)))
    }
}

impl serde::Serialize for Guid {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Guid {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_read() {
        for text in ["0x0002c9030004e938", "2C9030004E938", "0002:c903:0004:e938"] {
            assert_eq!(text.parse::<Guid>().unwrap().to_string(), "0x0002c9030004e938");
        }
        for text in ["", "0x", "+1", "0x12345678901234567", "leaf:1"] {
            assert!(text.parse::<Guid>().is_err(), "{text}");
        }
    }
}
