//! The files that one run of ibdiagnet, or one sweep of OpenSM, leaves in a directory.

use std::path::{Path, PathBuf};

use crate::saved::{Contents, OpenError, open};
use crate::{LineError, Recording};

/// Those that describe the fabric, the fullest first, each with the files that add to it. Of the
/// names in one group, the first that is there is read.
const RUNS: [(&[&str], &[&[&str]]); 2] = [
    (
        &["ibdiagnet2.db_csv", "ibdiagnet2.net_dump", "ibdiagnet2.lst"],
        &[
            &["ibdiagnet2.fdbs"],
            &["ibdiagnet2.mcfdbs"],
            &["ibdiagnet2.psl"],
            &["ibdiagnet2.cables"],
        ],
    ),
    (
        &["opensm-subnet.lst", "subnet.lst"],
        &[
            &["opensm.fdbs", "opensm-lfts.dump"],
            &["opensm.mcfdbs"],
            &["opensm-sl2vl.dump"],
            &["paths.psl"],
        ],
    ),
];

fn find(directory: &Path, names: &[&str]) -> Option<PathBuf> {
    let paths =
        names.iter().flat_map(|name| [directory.join(name), directory.join(format!("{name}.gz"))]);
    // A table of no groups is an empty file, or one of blank lines.
    paths.into_iter().find(|path| path.metadata().is_ok_and(|it| it.is_file() && it.len() > 16))
}

pub(crate) fn read(directory: &Path) -> Result<Contents, OpenError> {
    let named = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let read = |path: &Path| open(path).map_err(|error| OpenError::In(named(path), error.into()));
    let run = RUNS.iter().find_map(|(names, others)| Some((find(directory, names)?, *others)));
    let (main, others) = run.ok_or(OpenError::Directory)?;
    let mut recording: Recording = match read(&main)? {
        Contents::Fabric(recording) => recording,
        other => return Ok(other),
    };
    for path in others.iter().filter_map(|names| find(directory, names)) {
        let left_out = match read(&path) {
            // ibdiagnet writes a heading for a file that it has nothing to put in.
            Err(OpenError::In(_, error)) if matches!(*error, OpenError::Line(ref it) if it.message.contains("does not describe the fabric")) =>
            {
                continue;
            }
            Err(error) => return Err(error),
            Ok(other) => match (recording.time, other.time()) {
                (Some(ours), Some(theirs)) if ours != theirs => {
                    format!("it is of another run, at {theirs}")
                }
                _ => match recording.add(other) {
                    Ok(()) => continue,
                    Err(why) => why.to_owned(),
                },
            },
        };
        recording
            .warnings
            .push(LineError::new(1, format!("{} is left out: {left_out}", named(&path))));
    }
    Ok(Contents::Fabric(recording))
}
