//! The directory of what outlives a restart: the baseline, findings, the latest events, and totals.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use fabwatch_export::push::Ends;
use fabwatch_formats::disk::{Draft, Lock};
use fabwatch_health::Memory;
use fabwatch_model::{Baseline, Event, rfc3339};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::Error;

const BASELINE_FILE: &str = "baseline.json";
const BASELINE_VERSION: u32 = 1;
const FINDINGS_FILE: &str = "findings.json";
const FINDINGS_VERSION: u32 = 1;
const LIMIT_BYTES: u64 = 1 << 30;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) tracker: Memory,
    pub(crate) events: Vec<Event>,
    pub(crate) event_count: u64,
    /// The webhooks have been told of every open finding.
    pub(crate) is_posted: bool,
    #[serde(default, skip_serializing_if = "Ends::is_empty")]
    pub(crate) unposted_ends: Ends,
    pub(crate) trouble: Option<Trouble>,
}

/// Why the fabric is out of reach, and since when.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Trouble {
    pub(crate) why: String,
    #[serde(with = "rfc3339")]
    pub(crate) since: Timestamp,
}

/// That of a server which may be running.
pub fn read_baseline(directory: &Path) -> Result<Baseline, Error> {
    let (path, mut bytes) = (directory.join(BASELINE_FILE), Vec::new());
    let read = File::open(&path).and_then(|file| file.take(LIMIT_BYTES).read_to_end(&mut bytes));
    let (place, directory) = (path.display(), directory.display());
    match read.and_then(|_| Ok(serde_json::from_slice::<Versioned<Baseline>>(&bytes)?)) {
        Ok(file) if file.version <= BASELINE_VERSION => Ok(file.state),
        Ok(_) => Err(Error(format!("{place} is of a later version; upgrade fabwatch"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error(format!(
            "no server has kept its state in {directory}; give the directory that `serve` was given"
        ))),
        Err(error) => Err(Error(format!("cannot read {place}: {error}"))),
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

#[derive(Debug)]
pub(crate) struct StateDir {
    pub(crate) path: PathBuf,
    lock: Lock,
}

impl StateDir {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let place = path.display();
        let lock = fs::create_dir_all(path).and_then(|()| Lock::take(&path.join("state.lock")));
        match lock.map_err(|error| Error(format!("cannot keep state in {place}: {error}")))? {
            Some(lock) => Ok(Self { path: path.to_owned(), lock }),
            None => Err(Error(format!(
                "another fabwatch keeps its state in {place}; stop it, or give this one a directory of its own"
            ))),
        }
    }

    /// Locks the directory again if somebody has removed it, and says whether that was so.
    pub(crate) fn keep_lock(&mut self) -> Result<bool, Error> {
        if self.lock.is_in_place() {
            return Ok(false);
        }
        *self = Self::open(&self.path)?;
        Ok(true)
    }

    pub(crate) fn load_findings(&self) -> Result<Findings, Error> {
        let findings = self.read(FINDINGS_FILE, FINDINGS_VERSION, |_, json| Self::parse(json))?;
        Ok(findings.unwrap_or_default())
    }

    pub(crate) fn save_findings(&self, findings: &Findings) -> io::Result<()> {
        self.write(FINDINGS_FILE, FINDINGS_VERSION, findings)
    }

    pub(crate) fn load_baseline(&self) -> Result<Option<Baseline>, Error> {
        self.read(BASELINE_FILE, BASELINE_VERSION, |_, json| Self::parse(json))
    }

    pub(crate) fn save_baseline(&self, baseline: &Baseline) -> io::Result<()> {
        self.write(BASELINE_FILE, BASELINE_VERSION, baseline)
    }

    /// `parse` gets the file's version, which is at most `newest`, and its text. A damaged file is
    /// set aside: it must not keep the fabric unwatched.
    pub(crate) fn read<T>(
        &self,
        name: &str,
        newest: u32,
        parse: impl FnOnce(u32, &[u8]) -> serde_json::Result<T>,
    ) -> Result<Option<T>, Error> {
        let path = self.path.join(name);
        let (place, mut bytes) = (path.display(), Vec::new());
        match File::open(&path).and_then(|file| file.take(LIMIT_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Error(format!("cannot read {place}: {error}"))),
            Ok(_) => {}
        }
        let version = serde_json::from_slice(&bytes).map(|it: Versioned<IgnoredAny>| it.version);
        if let Ok(version) = version
            && version > newest
        {
            return Err(Error(format!(
                "{place} is of version {version}, and this fabwatch reads version {newest}; upgrade fabwatch, or remove the file"
            )));
        }
        match version.and_then(|version| parse(version, &bytes)) {
            Ok(state) => Ok(Some(state)),
            Err(error) => {
                let _ = fs::rename(&path, path.with_extension("json.damaged"));
                log::error!(detail:% = error; "{place} is damaged, so it is renamed and begun anew");
                Ok(None)
            }
        }
    }

    /// The state in the text of a file.
    pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
        serde_json::from_slice(json).map(|file: Versioned<T>| file.state)
    }

    pub(crate) fn write(&self, name: &str, version: u32, state: &impl Serialize) -> io::Result<()> {
        Draft::create_locked(&self.path.join(name), ".tmp")?.write(|out| {
            // `out` is a trait object, and serde writes a few bytes at a time.
            let mut out = BufWriter::with_capacity(1 << 16, out);
            serde_json::to_writer(&mut out, &Versioned { version, state })?;
            out.flush()
        })
    }
}
