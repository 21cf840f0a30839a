//! What outlives a restart: findings, the latest events, and totals that carry a clear.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fabwatch_export::metrics::SavedTotal;
use fabwatch_export::push::Ends;
use fabwatch_formats::disk::{Draft, Lock};
use fabwatch_health::Memory;
use fabwatch_model::{Event, rfc3339};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

const VERSION: u32 = 1;
const LIMIT_BYTES: u64 = 1 << 30;

/// The contents of one file.
pub(crate) trait Part: Serialize + DeserializeOwned + Default {
    const FILE: &str;
}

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

impl Part for Findings {
    const FILE: &str = "findings.json";
}

impl Part for Vec<SavedTotal> {
    const FILE: &str = "totals.json";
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

    /// A damaged file is set aside: it must not keep the fabric unwatched.
    pub(crate) fn load<T: Part>(&self) -> Result<T, Error> {
        let path = self.path.join(T::FILE);
        let (place, mut bytes) = (path.display(), Vec::new());
        match File::open(&path).and_then(|file| file.take(LIMIT_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
            Err(error) => return Err(Error(format!("cannot read {place}: {error}"))),
            Ok(_) => {}
        }
        if let Ok(Versioned::<serde::de::IgnoredAny> { version, .. }) =
            serde_json::from_slice(&bytes)
            && version > VERSION
        {
            return Err(Error(format!(
                "{place} is of version {version}, and this fabwatch reads version {VERSION}; upgrade fabwatch, or remove the file"
            )));
        }
        Ok(serde_json::from_slice(&bytes).map_or_else(
            |error| {
                let _ = fs::rename(&path, path.with_extension("json.damaged"));
                log::error!(detail:% = error; "{place} is damaged, so it is renamed and begun anew");
                T::default()
            },
            |file: Versioned<T>| file.state,
        ))
    }

    pub(crate) fn save<T: Part>(&self, state: &T) -> io::Result<()> {
        Draft::create_locked(&self.path.join(T::FILE), ".tmp")?
            .write(|out| Ok(serde_json::to_writer(out, &Versioned { version: VERSION, state })?))
    }
}
