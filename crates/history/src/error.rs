use std::io;
use std::path::{Path, PathBuf};

use fabwatch_model::SelectError;
use jiff::Timestamp;

use crate::VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged ({reason})", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error(
        "{} has history format {version}, and this fabwatch knows formats up to {VERSION}; use a newer fabwatch",
        path.display()
    )]
    Newer { path: PathBuf, version: u32 },
    #[error(
        "another fabwatch is writing the history in {}; stop it, or give this one a directory of its own",
        .0.display()
    )]
    Locked(PathBuf),
    #[error(
        "there is no history in {}; give the directory that `fabwatch serve --history` writes",
        .0.display()
    )]
    NotAHistory(PathBuf),
    #[error(
        "{} is neither empty nor a history, since it holds {found:?}; give --history a directory of its own",
        path.display()
    )]
    Occupied { path: PathBuf, found: String },
    #[error(
        "the history in {} is of {stored}, and {reason}; give this fabric a directory of its own",
        path.display()
    )]
    OtherFabric { path: PathBuf, stored: String, reason: &'static str },
    #[error("the history in {} has no sweep that can be read", .0.display())]
    Empty(PathBuf),
    #[error("the history has no sweep at or before {wanted:.0}; its first is at {first:.0}")]
    TooEarly { wanted: Timestamp, first: Timestamp },
    #[error("nothing was stored around {wanted:.0}; the last sweep before it is at {last:.0}")]
    Gap { wanted: Timestamp, last: Timestamp },
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error("cannot write the result")]
    Output(#[source] io::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }
}
