//! How much history is kept, and the units in which people say so.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use fabwatch_formats::disk::Draft;
use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{parse_length, parse_size};
use serde::{Deserialize, Serialize};

use crate::VERSION;
use crate::directory::{DRAFT_SUFFIX, Directory, Segment};
use crate::error::Error;

const DAY: Duration = Duration::from_secs(24 * 3600);
const LONGEST: Age = Age(Duration::from_secs(36_500 * DAY.as_secs()));
const SMALLEST: Size = Size(65_536);
const FILE: &str = "retention.json";
const LIMIT_BYTES: u64 = 65_536;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    /// Older data is dropped.
    pub age: Age,
    /// Older sweeps are rolled up, to one row for each `period`.
    pub detail: Age,
    pub period: Age,
    /// Of the whole directory. To stay below it, sweeps are rolled up and dropped sooner.
    pub size: Size,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            age: Age(365 * DAY),
            detail: Age(7 * DAY),
            period: Age(Duration::from_secs(300)),
            size: Size(20 << 30),
        }
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { age, detail, size, .. } = *self;
        write!(out, "for {age}, in detail for {}, within {size}", detail.min(age))
    }
}

/// The file `retention.json`. Its values are written as the flags take them.
#[derive(Serialize, Deserialize)]
struct Written {
    version: u32,
    retain: String,
    retain_detail: String,
    rollup: String,
    retain_size: String,
}

impl Retention {
    pub(crate) fn path(directory: &Directory) -> PathBuf {
        directory.root().join(FILE)
    }

    pub(crate) fn stored(directory: &Directory) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (Self::path(directory), Vec::new());
        match File::open(&path).and_then(|file| file.take(LIMIT_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::io("read", &path))?,
        };
        let written: Written =
            serde_json::from_slice(&bytes).map_err(|error| Error::damaged(&path, error))?;
        if written.version > VERSION {
            return Err(Error::Newer { path, version: written.version });
        }
        let parse = || -> Result<Self, UnitError> {
            Ok(Self {
                age: written.retain.parse()?,
                detail: written.retain_detail.parse()?,
                period: written.rollup.parse()?,
                size: written.retain_size.parse()?,
            })
        };
        parse().map(Some).map_err(|error| Error::damaged(&path, error))
    }

    pub(crate) fn store(self, directory: &Directory) -> Result<(), Error> {
        let seconds = |age: Age| format!("{}s", age.0.as_secs_f64());
        let written = Written {
            version: VERSION,
            retain: seconds(self.age),
            retain_detail: seconds(self.detail),
            rollup: seconds(self.period),
            retain_size: self.size.0.to_string(),
        };
        let path = Self::path(directory);
        Draft::create_locked(&path, DRAFT_SUFFIX)
            .and_then(|draft| draft.write(|out| writeln!(out, "{}", serde_json::json!(written))))
            .map_err(Error::io("write", &path))
    }

    /// For a history whose retention is not stored. Where it holds more than a default allows, its
    /// owner chose a higher limit that we do not know, and so that limit is lifted.
    fn inferred(directory: &Directory) -> Result<Self, Error> {
        let (segments, mut retention) = (directory.segments()?.0, Self::default());
        let Some(newest) = segments.last() else { return Ok(retention) };
        let is_older = |segment: &Segment, age: Age| {
            newest.to - segment.to > (age.0 + DAY / 24).as_secs().cast_signed()
        };
        if segments.iter().any(|it| is_older(it, retention.age)) {
            retention.age = LONGEST;
        }
        if segments.iter().any(|it| !it.is_rolled_up && is_older(it, retention.detail)) {
            retention.detail = LONGEST;
        }
        retention.size = retention.size.max(Size(directory.bytes()? / 2 * 3));
        Ok(retention)
    }
}

/// What the user said of the retention. The rest stays as the history has it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetentionRequest {
    pub age: Option<Age>,
    pub detail: Option<Age>,
    pub period: Option<Age>,
    pub size: Option<Size>,
}

impl RetentionRequest {
    /// The retention that a writer of `root` would have. It changes nothing, and refuses a directory
    /// that is neither empty nor a history.
    pub fn resolve(self, root: &Path) -> Result<Retention, Error> {
        let directory = Directory::open_or_empty(root)?;
        let old = match Retention::stored(&directory) {
            Ok(Some(stored)) => stored,
            Ok(None) | Err(Error::Damaged { .. }) => Retention::inferred(&directory)?,
            Err(error) => return Err(error),
        };
        Ok(Retention {
            age: self.age.unwrap_or(old.age),
            detail: self.detail.unwrap_or(old.detail),
            period: self.period.unwrap_or(old.period),
            size: self.size.unwrap_or(old.size),
        })
    }
}

impl From<Retention> for RetentionRequest {
    fn from(Retention { age, detail, period, size }: Retention) -> Self {
        Self { age: Some(age), detail: Some(detail), period: Some(period), size: Some(size) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UnitError {
    #[error(
        "{0:?} is not a length of time from 1 second to 100 years; write it like 90m, 36h, 7d or 1y"
    )]
    Age(String),
    #[error("{0:?} is not a size of 64 KiB or more; write it like 500MB or 20GiB")]
    Size(String),
}

/// A length of time that may run to years: `90m`, `7d`, `2w`, `1y`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let is_sane = |length: &Duration| (Duration::from_secs(1)..=LONGEST.0).contains(length);
        parse_length(text).filter(is_sane).map(Self).ok_or_else(|| UnitError::Age(excerpt(text)))
    }
}

impl fmt::Display for Age {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let units = [(DAY.as_secs(), "day"), (3600, "hour"), (60, "minute")];
        let whole = units.into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit));
        let (unit, name) = whole.unwrap_or((1, "second"));
        out.write_str(&counted(seconds / unit, name))
    }
}

impl TryFrom<String> for Age {
    type Error = UnitError;

    fn try_from(text: String) -> Result<Self, UnitError> {
        text.parse()
    }
}

/// Bytes: `500MB` counts in thousands, and `20GiB` or `20G` in 1,024s.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let size = parse_size(text).map(Self).filter(|size| *size >= SMALLEST);
        size.ok_or_else(|| UnitError::Size(excerpt(text)))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = if self.0 < 1 << 30 { (20, "MiB") } else { (30, "GiB") };
        write!(out, "{:.1} {unit}", self.0 as f64 / f64::from(1 << shift))
    }
}

impl TryFrom<String> for Size {
    type Error = UnitError;

    fn try_from(text: String) -> Result<Self, UnitError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_run_from_seconds_to_years() {
        for (text, seconds) in [
            ("90m", 5400),
            ("1.5h", 5400),
            ("7d", 604_800),
            ("2 weeks", 1_209_600),
            ("1y", 31_536_000),
        ] {
            assert_eq!(text.parse::<Age>().unwrap().0.as_secs(), seconds, "{text}");
        }
        for text in ["", "7", "0s", "-1d", "1d ago", "3mo", "101y", "soon"] {
            assert!(text.parse::<Age>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_extremes_are_stored_as_they_were_given() {
        let folder = tempfile::tempdir().unwrap();
        let directory = Directory::open_or_empty(folder.path()).unwrap();
        let [detail, period] = ["1.5s", "5m"].map(|text| text.parse().unwrap());
        let retention = Retention { age: LONGEST, detail, period, size: SMALLEST };
        retention.store(&directory).unwrap();
        assert_eq!(Retention::stored(&directory).unwrap(), Some(retention));
        assert!("65535".parse::<Size>().is_err());
    }
}
