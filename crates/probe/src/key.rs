//! The key file, which agents and their controller share.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use via::SharedKey;

use crate::Error;

/// In the home directory, which a cluster's hosts usually share.
pub fn default_path() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let directory = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    Some(directory?.join("fabwatch/probe.key"))
}

/// The key in `named`, or else the default one if it exists.
pub fn read(named: Option<&Path>) -> Result<Option<SharedKey>, Error> {
    let path = named.map(Path::to_owned).or_else(|| default_path().filter(|path| path.exists()));
    Ok(path.map(SharedKey::read).transpose()?)
}

/// Makes a key unless there is one, and says whether it did. Many hosts may try at once: the file
/// appears whole, and only the first one's does.
pub fn create(path: &Path) -> Result<bool, Error> {
    let create = || -> io::Result<bool> {
        let directory =
            path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&random()?)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Ok(_) => Ok(true),
            Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(refused) => Err(refused.error),
        }
    };
    if path.exists() {
        return Ok(false);
    }
    create().map_err(|cause| {
        Error::Setup(format!(
            "cannot create the key file {}: {cause}; name another with --key-file",
            path.display()
        ))
    })
}

/// A key that only this process knows.
pub fn ephemeral() -> Result<SharedKey, Error> {
    let bytes = random().map_err(|cause| Error::Setup(format!("cannot make a key: {cause}")))?;
    Ok(SharedKey::new(&bytes)?)
}

fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_many_that_make_the_key_at_once_one_does() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("fabwatch/probe.key");
        let made = std::thread::scope(|scope| {
            let make = || (create(&path).unwrap(), std::fs::read(&path).unwrap());
            [(); 8].map(|()| scope.spawn(make)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(made.iter().filter(|(is_new, _)| *is_new).count(), 1);
        assert!(made.iter().all(|(_, key)| key.len() == 32 && *key == made[0].1));
        assert!(read(Some(&path)).unwrap().is_some());
        assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    }
}
