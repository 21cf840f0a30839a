//! What lies where in a history's directory. A file's name says which sweeps it is about.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fabwatch_formats::disk::{Draft, Lock};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::VERSION;
use crate::error::{Error, Result};

const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "fabwatch history ";
const LOCK_FILE: &str = "lock";
/// The server keeps its state in the history's directory unless it is told another.
const STATE_LOCK_FILE: &str = "state.lock";
const STATE_FILES: [&str; 5] =
    ["baseline.json", "findings.json", "retired.json", "silences.json", "totals.json"];
pub(crate) const DRAFT_SUFFIX: &str = ".writing";
const DAMAGED_SUFFIX: &str = ".damaged";
const TIME_IN_NAME: &str = "%Y%m%dT%H%M%SZ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Folder {
    Samples,
    Topology,
    Events,
    Findings,
}

impl Folder {
    pub(crate) const ALL: [Self; 4] = [Self::Samples, Self::Topology, Self::Events, Self::Findings];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Topology => "topology",
            Self::Events => "events",
            Self::Findings => "findings",
        }
    }

    /// Whether we give a file this name: whole, as a draft, or set aside.
    fn owns(self, name: &str) -> bool {
        let name = plain(name.strip_suffix(DRAFT_SUFFIX).unwrap_or(name));
        let ending = number_in(name).and_then(|_| name.get(12..));
        match self {
            Self::Samples => Segment::parse(name).is_some(),
            Self::Topology => matches!(ending, Some("_full.parquet" | "_changes.parquet")),
            Self::Events | Self::Findings => ending == Some(".parquet"),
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
    pub(crate) fn times(self) -> [Timestamp; 2] {
        [self.from, self.to].map(|second| Timestamp::from_second(second).unwrap_or_default())
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub(crate) fn file_name(self) -> String {
        let [from, to] = self.times().map(|time| time.strftime(TIME_IN_NAME));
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
    if is_plain { digits.parse().ok() } else { None }
}

#[derive(Debug, Clone)]
pub(crate) struct Directory(PathBuf);

impl Directory {
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let this = Self(root.to_owned());
        // Every file carries its own version too, so nothing is lost with the file `format`.
        if this.has_format_file()? || root.join(Folder::Samples.name()).is_dir() {
            Ok(this)
        } else {
            Err(Error::NotAHistory(this.0))
        }
    }

    /// For a writer: `root` must be a history, empty or absent.
    pub(crate) fn open_or_empty(root: &Path) -> Result<Self> {
        let this = Self(root.to_owned());
        if this.has_format_file()? || this.has_sweeps() {
            return Ok(this);
        }
        let has_state = root.join(STATE_LOCK_FILE).is_file();
        for name in list(root)? {
            let path = root.join(&name);
            // A start on a full disk leaves these without a `format`.
            let is_ours = match name.strip_suffix(DRAFT_SUFFIX) {
                Some(FORMAT_FILE) => true,
                _ if name == LOCK_FILE || name == STATE_LOCK_FILE => {
                    path.metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
                }
                _ if Folder::ALL.iter().any(|folder| folder.name() == name) => {
                    list(&path).is_ok_and(|names| names.is_empty())
                }
                _ => has_state && STATE_FILES.iter().any(|state| name.starts_with(state)),
            };
            if !is_ours && name != "lost+found" {
                return Err(Error::Occupied { path: this.0, found: name });
            }
        }
        Ok(this)
    }

    fn has_sweeps(&self) -> bool {
        self.names(Folder::Samples).is_ok_and(|names| !names.is_empty())
    }

    /// A later format is an error.
    fn has_format_file(&self) -> Result<bool> {
        let (path, mut bytes) = (self.0.join(FORMAT_FILE), Vec::new());
        match path.metadata() {
            Ok(found) if found.is_file() => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::io("read", &path)(error));
            }
            _ => return Ok(false),
        }
        let read = File::open(&path).and_then(|file| file.take(100).read_to_end(&mut bytes));
        read.map_err(Error::io("read", &path))?;
        let text = String::from_utf8_lossy(&bytes);
        match text.strip_prefix(FORMAT_PREFIX).and_then(|rest| rest.trim().parse().ok()) {
            Some(version) if version > VERSION => {
                Err(Error::Newer { path: self.0.clone(), version })
            }
            version => Ok(version.is_some()),
        }
    }

    /// Makes the directory if need be, locks it, and removes the drafts that a kill left.
    pub(crate) fn lock(&self) -> Result<Lock> {
        self.has_format_file()?;
        fs::create_dir_all(&self.0).map_err(Error::io("create", &self.0))?;
        let path = self.0.join(LOCK_FILE);
        let lock = Lock::take(&path).map_err(Error::io("lock", &path))?;
        let lock = lock.ok_or_else(|| Error::Locked(self.0.clone()))?;
        for folder in Folder::ALL {
            for name in self.names(folder)? {
                if name.ends_with(DRAFT_SUFFIX) {
                    remove(&self.path(folder, &name))?;
                }
            }
        }
        Ok(lock)
    }

    /// Makes the file `format` and the folders where they are missing, and returns those folders.
    /// It is apart from `lock`, so that a server can start on a full disk.
    pub(crate) fn furnish(&self) -> Result<Vec<Folder>> {
        let path = self.0.join(FORMAT_FILE);
        if path.symlink_metadata().is_err() {
            Draft::create_locked(&path, DRAFT_SUFFIX)
                .and_then(|draft| draft.write(|out| writeln!(out, "{FORMAT_PREFIX}{VERSION}")))
                .map_err(Error::io("write", &path))?;
        }
        let mut made = Vec::new();
        for folder in Folder::ALL {
            let path = self.0.join(folder.name());
            if !path.is_dir() {
                fs::create_dir(&path).map_err(Error::io("create", &path))?;
                made.push(folder);
            }
        }
        Ok(made)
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
        let mut names = list(&self.0.join(folder.name()))?;
        names.retain(|name| folder.owns(name));
        Ok(names)
    }

    /// Events and findings are in files that are named after the first sweep that they may be about.
    pub(crate) fn numbered_path(&self, folder: Folder, number: u64) -> PathBuf {
        self.path(folder, &format!("{number:012}.parquet"))
    }

    /// Those files, oldest first.
    pub(crate) fn numbered(&self, folder: Folder) -> Result<Vec<(u64, PathBuf)>> {
        let names = self.names(folder)?;
        let whole = names.iter().filter(|name| name.ends_with(".parquet"));
        let numbers = whole.filter_map(|name| number_in(name));
        Ok(numbers.map(|number| (number, self.numbered_path(folder, number))).collect())
    }

    /// For a new such file that begins with `sweep`.
    pub(crate) fn next_number(&self, folder: Folder, sweep: u64) -> Result<u64> {
        Ok(sweep.max(self.numbered(folder)?.last().map_or(0, |last| last.0 + 1)))
    }

    /// The names that damaged files had, unless a good copy has been put back.
    pub(crate) fn set_aside_names(&self, folder: Folder) -> Result<Vec<String>> {
        let names = self.names(folder)?;
        let former = names.iter().filter_map(|name| name.strip_suffix(DAMAGED_SUFFIX));
        Ok(former.filter(|name| !names.contains(*name)).map(str::to_owned).collect())
    }

    pub(crate) fn bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for folder in Folder::ALL {
            bytes += self.bytes_of(folder, |_| true)?;
        }
        Ok(bytes)
    }

    pub(crate) fn bytes_of(&self, folder: Folder, counts: impl Fn(&str) -> bool) -> Result<u64> {
        let size = |name: &String| Some(self.path(folder, name).metadata().ok()?.len());
        Ok(self.names(folder)?.iter().filter(|name| counts(name)).filter_map(size).sum())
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

/// A folder that does not exist is empty.
fn list(folder: &Path) -> Result<BTreeSet<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        entries => entries.map_err(Error::io("list", folder))?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.collect::<io::Result<_>>().map_err(Error::io("list", folder))
}

/// Renames a file so that no reader's pattern finds it.
pub(crate) fn set_aside(path: &Path) -> Result<()> {
    fs::rename(path, path.with_added_extension(&DAMAGED_SUFFIX[1..]))
        .map_err(Error::io("rename", path))
}

/// The name that a file had before it was set aside.
pub(crate) fn plain(name: &str) -> &str {
    name.strip_suffix(DAMAGED_SUFFIX).unwrap_or(name)
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.map_err(Error::io("remove", path)),
    }
}
