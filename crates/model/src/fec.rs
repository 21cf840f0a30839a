//! Forward error correction.

/// The code that a link runs, with or without retransmission beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fec {
    pub code: FecCode,
    pub retransmits: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FecCode {
    None,
    Firecode,
    Rs528,
    Rs271,
    Rs272,
    Rs544,
}

const NAMES: [(FecCode, &str); 6] = [
    (FecCode::None, "none"),
    (FecCode::Firecode, "Firecode"),
    (FecCode::Rs528, "RS(528,514)"),
    (FecCode::Rs271, "RS(271,257)"),
    (FecCode::Rs272, "RS(272,258)"),
    (FecCode::Rs544, "RS(544,514)"),
];
const WITH_RETRANSMISSION: &str = " + PLR";

impl Fec {
    /// As [`Item::Fec`](crate::Item::Fec) holds it.
    pub fn name(self) -> String {
        let retransmission = if self.retransmits { WITH_RETRANSMISSION } else { "" };
        format!("{}{retransmission}", NAMES[self.code as usize].1)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let plain = name.strip_suffix(WITH_RETRANSMISSION);
        let (code, _) = NAMES.into_iter().find(|(_, known)| *known == plain.unwrap_or(name))?;
        Some(Self { code, retransmits: plain.is_some() })
    }
}

/// The values of [`Item::DownBlame`](crate::Item::DownBlame).
pub const BLAME_LOCAL: &str = "local";
pub const BLAME_REMOTE: &str = "remote";
