//! `--key-dir`: the subnet manager's files of keys, read again whenever they change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use fabwatch_formats::{LineError, key_files, text_file};
use fabwatch_mad::Transport;
use fabwatch_model::Guid;
use fabwatch_sweep::{Keyed, Keys};

use crate::exit::note;

const FILES: [&str; 3] = ["guid2mkey", "neighbors", "guid2vskey"];
const LOOK_EVERY: Duration = Duration::from_millis(250);

type Stamps = [Option<(SystemTime, u64)>; 3];

struct KeyDirectory {
    path: PathBuf,
    keys: Arc<Keys>,
    stamps: Stamps,
    looked_at: Instant,
}

/// `transport` itself if there is no directory.
pub fn wrap(
    transport: Arc<dyn Transport>,
    local: Guid,
    directory: Option<&Path>,
) -> Result<Arc<dyn Transport>> {
    let Some(path) = directory else { return Ok(transport) };
    let (stamps, keys) = (stamps(path), read(path)?);
    if !keys.management.contains_key(&local) {
        bail!(
            "{} has no key for this port, {local}; give the directory of this fabric's master subnet manager",
            path.join(FILES[0]).display()
        );
    }
    let directory = Mutex::new(KeyDirectory {
        path: path.to_owned(),
        keys: keys.into(),
        stamps,
        looked_at: Instant::now(),
    });
    let latest = move || directory.lock().unwrap_or_else(PoisonError::into_inner).latest();
    Ok(Arc::new(Keyed::new(transport, local, latest)))
}

impl KeyDirectory {
    fn latest(&mut self) -> Arc<Keys> {
        if self.looked_at.elapsed() >= LOOK_EVERY {
            self.looked_at = Instant::now();
            let stamps = stamps(&self.path);
            if std::mem::replace(&mut self.stamps, stamps) != stamps {
                match read(&self.path) {
                    Ok(keys) => self.keys = keys.into(),
                    Err(error) => {
                        note(format_args!("{error:#}; the keys that were read before stay in use"))
                    }
                }
            }
        }
        Arc::clone(&self.keys)
    }
}

fn stamps(directory: &Path) -> Stamps {
    FILES.map(|name| {
        let facts = directory.join(name).metadata().ok()?;
        Some((facts.modified().ok()?, facts.len()))
    })
}

fn read(directory: &Path) -> Result<Keys> {
    fn parse<T>(path: &Path, parse: fn(&str) -> Result<T, LineError>) -> Result<T> {
        let read = || anyhow::Ok(parse(&text_file::read(path, key_files::LIMIT_MIB)?)?);
        read().with_context(|| path.display().to_string())
    }
    let [management, neighbours, vendor] = FILES.map(|name| directory.join(name));
    Ok(Keys {
        management: parse(&management, key_files::keys)?,
        neighbours: parse(&neighbours, key_files::neighbours)?,
        vendor: if vendor.exists() { parse(&vendor, key_files::keys)? } else { Default::default() },
    })
}
