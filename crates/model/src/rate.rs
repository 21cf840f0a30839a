//! Widths and speeds.

use std::fmt;
use std::str::FromStr;

use crate::Technology;

/// The speed of one lane, slowest first within each technology.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Speed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
    #[serde(rename = "12.5G")]
    Opa12,
    #[serde(rename = "25G")]
    Opa25,
    #[serde(rename = "50G")]
    Opa50,
    #[serde(rename = "100G")]
    Opa100,
}

impl Speed {
    pub const INFINIBAND: [Self; 9] = [
        Self::Sdr,
        Self::Ddr,
        Self::Qdr,
        Self::Fdr10,
        Self::Fdr,
        Self::Edr,
        Self::Hdr,
        Self::Ndr,
        Self::Xdr,
    ];

    /// Omni-Path's, in the order of their bits on the wire.
    pub const OMNI_PATH: [Self; 4] = [Self::Opa12, Self::Opa25, Self::Opa50, Self::Opa100];

    pub const ALL: [Self; 13] = {
        let mut all = [Self::Sdr; _];
        let (infiniband, omni_path) = all.split_at_mut(Self::INFINIBAND.len());
        infiniband.copy_from_slice(&Self::INFINIBAND);
        omni_path.copy_from_slice(&Self::OMNI_PATH);
        all
    };

    pub fn technology(self) -> Technology {
        if self >= Self::Opa12 { Technology::OmniPath } else { Technology::InfiniBand }
    }

    /// The widths that a link of this speed can have.
    pub fn widths(self) -> &'static [u8] {
        match self.technology() {
            Technology::InfiniBand => &LinkRate::WIDTHS,
            Technology::OmniPath => &[1, 2, 3, 4],
        }
    }

    /// The name, and megabits a second on the wire and of data.
    fn facts(self) -> (&'static str, f64, f64) {
        match self {
            Self::Sdr => ("SDR", 2_500.0, 2_000.0),
            Self::Ddr => ("DDR", 5_000.0, 4_000.0),
            Self::Qdr => ("QDR", 10_000.0, 8_000.0),
            Self::Fdr10 => ("FDR10", 10_312.5, 10_000.0),
            Self::Fdr => ("FDR", 14_062.5, 13_640.0),
            Self::Edr => ("EDR", 25_781.25, 25_000.0),
            Self::Hdr => ("HDR", 53_125.0, 50_000.0),
            Self::Ndr => ("NDR", 106_250.0, 100_000.0),
            Self::Xdr => ("XDR", 212_500.0, 200_000.0),
            Self::Opa12 => ("12.5G", 12_890.625, 12_500.0),
            Self::Opa25 => ("25G", 25_781.25, 25_000.0),
            Self::Opa50 => ("50G", 53_125.0, 50_000.0),
            Self::Opa100 => ("100G", 106_250.0, 100_000.0),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }
}

/// What a link runs at. It prints as `4xEDR` or `4x25G`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinkRate {
    /// The number of lanes.
    pub width: u8,
    pub speed: Speed,
}

impl LinkRate {
    /// InfiniBand's.
    pub const WIDTHS: [u8; 5] = [1, 2, 4, 8, 12];
    pub(crate) const FASTEST: Self = Self { width: 12, speed: Speed::Xdr };

    /// Gigabits of data a second.
    pub fn gbps(self) -> f64 {
        f64::from(self.width) * self.speed.facts().2 / 1e3
    }

    pub fn data_bytes_per_second(self) -> f64 {
        self.gbps() * 1e9 / 8.0
    }

    /// With the line code's overhead: the base of a bit error rate.
    pub fn wire_bits_per_second(self) -> f64 {
        f64::from(self.width) * self.speed.facts().1 * 1e6
    }
}

impl fmt::Display for LinkRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.speed.name())
    }
}

impl serde::Serialize for LinkRate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for LinkRate {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rate = String::deserialize(deserializer)?.parse();
        rate.map_err(|()| serde::de::Error::custom("this is no link rate, such as 4xEDR"))
    }
}

impl FromStr for LinkRate {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (width, speed) = text.split_once(['x', 'X']).ok_or(())?;
        let speed = Speed::ALL
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(speed))
            .ok_or(())?;
        let width = width.parse().ok().filter(|width| speed.widths().contains(width)).ok_or(())?;
        Ok(Self { width, speed })
    }
}

/// The widths and speeds that a port has enabled. Empty if unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ability {
    widths: u16,
    speeds: u16,
}

impl Ability {
    const WIDTHS: [u8; 6] = [1, 2, 3, 4, 8, 12];

    pub fn new(
        widths: impl IntoIterator<Item = u8>,
        speeds: impl IntoIterator<Item = Speed>,
    ) -> Self {
        let widths = widths.into_iter().filter(|width| Self::WIDTHS.contains(width));
        Self {
            widths: widths.fold(0, |mask, width| mask | 1 << width),
            speeds: speeds.into_iter().fold(0, |mask, speed| mask | 1 << speed as u8),
        }
    }

    pub fn widths(self) -> impl Iterator<Item = u8> {
        Self::WIDTHS.into_iter().filter(move |width| self.widths & 1 << width != 0)
    }

    pub fn speeds(self) -> impl Iterator<Item = Speed> {
        Speed::ALL.into_iter().filter(move |speed| self.speeds & 1 << *speed as u8 != 0)
    }

    /// What a good cable between the two would train to.
    pub fn best_with(self, other: Self) -> Option<LinkRate> {
        let both = Self { widths: self.widths & other.widths, speeds: self.speeds & other.speeds };
        Some(LinkRate { width: both.widths().last()?, speed: both.speeds().last()? })
    }
}
