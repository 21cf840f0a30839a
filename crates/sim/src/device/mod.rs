//! The simulator as an adapter, for programs that the preload library connects to it.

mod agents;
mod kernel;
mod process;
mod record;
mod rmpp;
mod server;
mod sys;
mod sysfs;
mod trace;

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use fabwatch_sim_preload::{DIRECTORY_VARIABLE, LIBRARY};

use self::process::Signals;
use self::server::Server;
use self::trace::Trace;
use crate::Sim;

/// So that the sockets in it, opa-fm's among them, fit the 108 bytes of an address.
const MAX_DIRECTORY_LEN: usize = 70;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot set the device up in {}; set TMPDIR to another directory", .0.display())]
    Setup(PathBuf, #[source] io::Error),
    #[error("cannot run {0:?}")]
    Start(OsString, #[source] io::Error),
    #[error("the simulated device failed")]
    Serve(#[source] io::Error),
    #[error("the trace is incomplete")]
    Trace(#[source] io::Error),
}

impl Sim {
    /// Runs `command` to its end, in real time, with this fabric as the only adapter that it and
    /// its children see. Signals that are sent to this process go to it; no other thread may exist.
    pub fn run(self, mut command: Command, trace: Option<File>) -> Result<ExitStatus, RunError> {
        let setup = |error| RunError::Setup(std::env::temp_dir(), error);
        let signals = Signals::hold().map_err(RunError::Serve)?;
        let directory = private_directory().map_err(setup)?;
        let (library, _kept_open) = place_library(directory.path()).map_err(setup)?;
        let (network, start) = self.into_network();
        let mut server =
            Server::new(network, start, directory.path(), trace.map(Trace::new)).map_err(setup)?;
        let (stop, stopped) = UnixStream::pair().map_err(RunError::Serve)?;

        // Ours comes last, since a sanitiser's library insists on being first.
        let mut preload = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        preload.push(if preload.is_empty() { "" } else { ":" });
        preload.push(library);
        command.env("LD_PRELOAD", preload).env(DIRECTORY_VARIABLE, directory.path());
        let child = signals
            .spawn(&mut command)
            .map_err(|error| RunError::Start(command.get_program().to_owned(), error))?;

        // However the server ends, its sockets close, which tells the command.
        let serving = std::thread::spawn(move || {
            server.serve(&stopped).map_err(RunError::Serve)?;
            server.finish().map_err(RunError::Trace)
        });
        let status = signals.forward_until_exit(child);
        drop(stop);
        serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        status.map_err(RunError::Serve)
    }
}

fn private_directory() -> io::Result<tempfile::TempDir> {
    let directory = tempfile::Builder::new()
        .prefix("fabwatch-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    if directory.path().as_os_str().len() > MAX_DIRECTORY_LEN {
        return Err(io::Error::other("its name is too long for a socket's address"));
    }
    Ok(directory)
}

/// Where the loader can find the library, and the descriptor that this depends on, if any.
fn place_library(directory: &Path) -> io::Result<(PathBuf, Option<File>)> {
    let splits_the_list = directory.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    if splits_the_list || sys::forbids_execution(directory)? {
        let mut file = sys::memory_file()?;
        file.write_all(LIBRARY)?;
        return Ok((
            format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into(),
            Some(file),
        ));
    }
    let path = directory.join("preload.so");
    fs::write(&path, LIBRARY).map(|()| (path, None))
}
