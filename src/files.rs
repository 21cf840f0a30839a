//! The files that this command reads and writes, so that it never writes over one that it reads.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use clap::ArgMatches;

use crate::exit::Usage;

/// The arguments that name what is written. Any other that takes a path names an input.
const OUTPUT_ARGUMENTS: [&str; 5] = ["save", "capture", "bundle", "trace", "state_dir"];

/// One list for the process, since files are named by flags, the configuration and scenarios.
static USES: Mutex<Vec<Use>> = Mutex::new(Vec::new());

#[derive(Debug, PartialEq)]
struct Use {
    path: PathBuf,
    /// The flag that names it, if it is written.
    output: Option<&'static str>,
}

/// Takes note of every input on the command line, since some are read after an output is created.
pub fn note_arguments(matches: &ArgMatches) -> Result<(), Usage> {
    for id in matches.ids().map(clap::Id::as_str) {
        if !OUTPUT_ARGUMENTS.contains(&id) {
            for path in matches.try_get_many::<PathBuf>(id).into_iter().flatten().flatten() {
                will_read(path)?;
            }
        }
    }
    matches.subcommand().map_or(Ok(()), |(_, matches)| note_arguments(matches))
}

pub fn will_read(path: &Path) -> Result<(), Usage> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    add(Use { path: path.to_owned(), output: None })
}

/// Call it before the file is created.
pub fn will_write(flag: &'static str, path: &Path) -> Result<(), Usage> {
    add(Use { path: path.to_owned(), output: Some(flag) })
}

fn add(new: Use) -> Result<(), Usage> {
    let mut uses = USES.lock().unwrap_or_else(PoisonError::into_inner);
    if uses.contains(&new) {
        return Ok(());
    }
    for old in uses.iter() {
        let (written, other) = if new.output.is_some() { (&new, old) } else { (old, &new) };
        if let Some(flag) = written.output
            && overwrites(&written.path, &other.path)
        {
            let role =
                other.output.map_or("this command reads".to_owned(), |it| format!("{it} writes"));
            return Err(Usage(format!(
                "{flag} {} would overwrite {}, which {role}; name another file",
                written.path.display(),
                other.path.display()
            )));
        }
    }
    uses.push(new);
    Ok(())
}

/// Links are followed. Devices and pipes have no contents to lose.
fn overwrites(output: &Path, other: &Path) -> bool {
    let identity = |found: &Metadata| (found.dev(), found.ino());
    match (fs::metadata(output), fs::metadata(other)) {
        // Such as a history.
        (Ok(_), Ok(folder)) if folder.is_dir() => {
            place(output).zip(other.canonicalize().ok()).is_some_and(|(a, b)| a.starts_with(b))
        }
        (Ok(a), Ok(b)) => a.is_file() && identity(&a) == identity(&b),
        (Err(_), Err(_)) => place(output).is_some() && place(output) == place(other),
        _ => false,
    }
}

/// The absolute path with no links, of a file that need not exist yet.
fn place(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder)
}
