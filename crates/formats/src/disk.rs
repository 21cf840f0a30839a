//! Files that appear whole or not at all, and the locks of those who write them.

use std::ffi::OsString;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that takes its name only once it is whole and on the disk. It keeps the mode of the file
/// that it replaces. Dropping it removes it.
#[derive(Debug)]
pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

impl Draft {
    /// Others may be writing `path` at the same time; the last to commit wins.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::with_ending(path, 6, ".tmp")
    }

    /// For the holder of a lock. The draft's name is fixed, so kills leave at most one behind.
    pub fn create_locked(path: &Path, suffix: &str) -> io::Result<Self> {
        let mut leftover = OsString::from(path);
        leftover.push(suffix);
        // If it cannot be removed, creating the draft fails and says why.
        let _ = fs::remove_file(leftover);
        Self::with_ending(path, 0, suffix)
    }

    fn with_ending(path: &Path, random_characters: usize, suffix: &str) -> io::Result<Self> {
        let name = path.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let old = fs::metadata(path).ok().filter(fs::Metadata::is_file);
        let mode = old.as_ref().map_or(0o666, |old| old.mode() & 0o777);
        let file = tempfile::Builder::new()
            .prefix(name)
            .rand_bytes(random_characters)
            .suffix(suffix)
            // The builder's own opener would put the draft's name into every error.
            .make_in(folder_of(path), |draft| {
                File::options().write(true).create_new(true).mode(mode).open(draft)
            })?;
        if let Some(old) = old {
            // Only root may give a file away, and others only to a group of their own.
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(file.as_file(), None, Some(old.gid())));
            // The umask may have taken bits away.
            if file.as_file().metadata()?.mode() & 0o777 != mode {
                file.as_file().set_permissions(Permissions::from_mode(mode))?;
            }
        }
        Ok(Self { path: path.to_owned(), file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn commit(self) -> io::Result<()> {
        self.file().sync_data()?;
        self.file.persist(&self.path)?;
        match File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all()) {
            // A folder may be writable but not readable, and some file systems sync none.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput
                ) =>
            {
                Ok(())
            }
            synced => synced,
        }
    }

    /// Fills it and commits it.
    pub fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        write_buffered(self.file(), write)?;
        self.commit()
    }
}

/// Writes a file that the user named. A device, a pipe or a link stays what it is.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write_buffered(&File::create(path)?, write);
    }
    Draft::create(path)?.write(write)
}

fn write_buffered(
    file: &File,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    write(&mut out)?;
    out.flush()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Held until it is dropped.
#[derive(Debug)]
pub struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    /// `None` if another process has it.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        // NFS locks only a file that is open for writing. Another user's can be locked read-only.
        let file = File::options().append(true).create(true).open(path);
        let file = file.or_else(|error| File::open(path).map_err(|_| error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { path: path.to_owned(), file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// False once its file has been removed or replaced, since it then keeps nobody out.
    pub fn is_in_place(&self) -> bool {
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        let named = fs::metadata(&self.path).map(identity).ok();
        named.is_some() && named == self.file.metadata().map(identity).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_mode_and_a_failed_write_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for mode in [0o600, 0o666] {
            fs::write(&path, "old").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            replace(&path, |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
            assert_eq!(fs::read(&path).unwrap(), b"old");
            replace(&path, |out| out.write_all(b"new")).unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"new");
            assert_eq!(path.metadata().unwrap().mode() & 0o777, mode);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
