//! What lies where in a history's directory. A file's name says which sweeps it is about.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::VERSION;
use crate::error::{Error, Result};

const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "fabwatch history ";
const LOCK_FILE: &str = "lock";
const DRAFT_SUFFIX: &str = ".writing";
const DAMAGED_SUFFIX: &str = ".damaged";
const TIME_IN_NAME: &str = "%Y%m%dT%H%M%SZ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Folder {
    Samples,
    Topology,
    Events,
}

impl Folder {
    pub(crate) const ALL: [Self; 3] = [Self::Samples, Self::Topology, Self::Events];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Topology => "topology",
            Self::Events => "events",
        }
    }
}

/// A file of `samples`. Sweeps are numbered in the order of writing, whatever the clock did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Segment {
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) is_rolled_up: bool,
    /// The seconds in which its first and last sweeps began.
    pub(crate) from: i64,
    pub(crate) to: i64,
}

impl Segment {
    pub(crate) fn file_name(self) -> String {
        let [from, to] = [self.from, self.to].map(|second| {
            Timestamp::from_second(second).unwrap_or_default().strftime(TIME_IN_NAME)
        });
        let class = if self.is_rolled_up { "rollup" } else { "sweeps" };
        format!("{:012}_{:012}_{from}_{to}_{class}.parquet", self.first, self.last)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let second = |text: &str| {
            TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_IN_NAME, text).ok()?).ok()
        };
        let mut parts = name.split('_');
        let segment = Self {
            first: parse_number(parts.next()?)?,
            last: parse_number(parts.next()?)?,
            from: second(parts.next()?)?.as_second(),
            to: second(parts.next()?)?.as_second(),
            is_rolled_up: parts.next()? == "rollup.parquet",
        };
        (segment.first <= segment.last && segment.file_name() == name).then_some(segment)
    }
}

/// The sweep number with which every file's name begins.
pub(crate) fn number_in(name: &str) -> Option<u64> {
    parse_number(name.get(..12)?)
}

fn parse_number(digits: &str) -> Option<u64> {
    let is_plain = digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain)
}

#[derive(Debug, Clone)]
pub(crate) struct Directory(PathBuf);

impl Directory {
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let (this, path) = (Self(root.to_owned()), root.join(FORMAT_FILE));
        let mut text = String::new();
        match File::open(&path).and_then(|file| file.take(100).read_to_string(&mut text)) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                if !root.join(Folder::Samples.name()).is_dir() {
                    return Err(Error::NotAHistory(this.0));
                }
            }
            // Every file carries its own version too, so nothing is lost with a garbled one.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
            result => drop(result.map_err(Error::io("read", &path))?),
        }
        match text.strip_prefix(FORMAT_PREFIX).and_then(|rest| rest.trim().parse().ok()) {
            Some(version) if version > VERSION => Err(Error::Newer { path: this.0, version }),
            _ => Ok(this),
        }
    }

    /// Makes it if need be, and locks it for as long as the returned file is open.
    pub(crate) fn claim(root: &Path) -> Result<(Self, File)> {
        match Self::open(root) {
            Ok(_) | Err(Error::NotAHistory(_)) => {}
            Err(error) => return Err(error),
        }
        let (this, path) = (Self(root.to_owned()), root.join(LOCK_FILE));
        fs::create_dir_all(root).map_err(Error::io("create", root))?;
        let lock = File::options().create(true).append(true).open(&path);
        let lock = lock.map_err(Error::io("create", &path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(root.to_owned()),
            TryLockError::Error(cause) => Error::io("lock", &path)(cause),
        })?;
        for folder in Folder::ALL {
            let names = this.names(folder)?;
            let drafts = names.iter().filter(|name| name.ends_with(DRAFT_SUFFIX));
            drafts.into_iter().try_for_each(|name| remove(&this.path(folder, name)))?;
        }
        Ok((this, lock))
    }

    /// Apart from `claim`, so that a server can start on a full disk.
    pub(crate) fn furnish(&self) -> Result<()> {
        for folder in Folder::ALL {
            let path = self.0.join(folder.name());
            fs::create_dir_all(&path).map_err(Error::io("create", &path))?;
        }
        let (path, text) = (self.0.join(FORMAT_FILE), format!("{FORMAT_PREFIX}{VERSION}\n"));
        let (draft, mut file) = Draft::create(&path)?;
        file.write_all(text.as_bytes()).map_err(Error::io("write", &path))?;
        draft.commit(&file)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn path(&self, folder: Folder, name: &str) -> PathBuf {
        self.0.join(folder.name()).join(name)
    }

    pub(crate) fn path_of(&self, segment: Segment) -> PathBuf {
        self.path(Folder::Samples, &segment.file_name())
    }

    /// Our files, oldest first. Anything else in the folder is never touched.
    pub(crate) fn names(&self, folder: Folder) -> Result<BTreeSet<String>> {
        let path = self.0.join(folder.name());
        let list = || -> io::Result<BTreeSet<String>> {
            let entries = fs::read_dir(&path)?.collect::<io::Result<Vec<_>>>()?;
            let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
            let is_ours = |name: &String| {
                number_in(name).is_some()
                    && plain(name.trim_end_matches(DRAFT_SUFFIX)).ends_with(".parquet")
            };
            Ok(names.filter(is_ours).collect())
        };
        match list() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            names => names.map_err(Error::io("list", &path)),
        }
    }

    /// The segments that hold each sweep once, in order, and those that one of them has replaced.
    pub(crate) fn segments(&self) -> Result<(Vec<Segment>, Vec<Segment>)> {
        // A listing made during a merge can miss both its inputs and its output; the next has that.
        let names = &self.names(Folder::Samples)? | &self.names(Folder::Samples)?;
        let mut all: Vec<Segment> = names.iter().filter_map(|name| Segment::parse(name)).collect();
        all.sort_by_key(|segment| (segment.first, u64::MAX - segment.last, !segment.is_rolled_up));
        let mut covered = None;
        Ok(all.into_iter().partition(|segment| {
            let is_current = covered < Some(segment.last);
            covered = covered.max(Some(segment.last));
            is_current
        }))
    }
}

/// Renames a file so that no reader's pattern finds it.
pub(crate) fn set_aside(path: &Path) -> Result<()> {
    fs::rename(path, with_suffix(path, DAMAGED_SUFFIX)).map_err(Error::io("rename", path))
}

/// The name that a file had before it was set aside.
pub(crate) fn plain(name: &str) -> &str {
    name.trim_end_matches(DAMAGED_SUFFIX)
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.map_err(Error::io("remove", path)),
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A file that takes its name only once it is whole and on the disk.
pub(crate) struct Draft {
    path: PathBuf,
    draft: PathBuf,
}

impl Draft {
    pub(crate) fn create(path: &Path) -> Result<(Self, File)> {
        let draft = with_suffix(path, DRAFT_SUFFIX);
        let file = File::create(&draft).map_err(Error::io("write", path))?;
        Ok((Self { path: path.to_owned(), draft }, file))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn commit(self, file: &File) -> Result<()> {
        let commit = || {
            file.sync_data()?;
            fs::rename(&self.draft, &self.path)?;
            self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
        };
        commit().map_err(Error::io("write", &self.path))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is gone if it was committed, and the next writer removes it if this fails.
        let _ = fs::remove_file(&self.draft);
    }
}
