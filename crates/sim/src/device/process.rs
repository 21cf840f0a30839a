//! Stands in for the command: passes signals on to it, and waits for its end.
#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, sigset_t};

/// While this lives, the signals that would end this thread, or one that it starts, are queued.
pub(super) struct Signals {
    held: sigset_t,
    before: sigset_t,
}

impl Signals {
    pub(super) fn hold() -> io::Result<Self> {
        // SAFETY: all zeros is a valid set, and every pointer is to one of the two live sets.
        unsafe {
            let (mut held, mut before) = (zeroed(), zeroed());
            libc::sigemptyset(&mut held);
            for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
                libc::sigaddset(&mut held, signal);
            }
            // If our parent ignored it, no end of a child would be signalled.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            match libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before) {
                0 => Ok(Self { held, before }),
                code => Err(io::Error::from_raw_os_error(code)),
            }
        }
    }

    /// The command is ended if this process is killed, since its fabric is then gone.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let before = self.before;
        // SAFETY: both calls may be made between fork and exec, and `before` is a valid set.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, SIGTERM as libc::c_ulong);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            })
        }
        .spawn()
    }

    pub(super) fn forward_until_exit(&self, mut child: Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // SAFETY: all zeros is a valid `siginfo_t`, and both pointers are to live objects. The
            // child has not been reaped, so its id is still its own.
            unsafe {
                let mut info: libc::siginfo_t = zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                // A terminal's Ctrl-C comes from the kernel, and has reached the command too.
                let has_it = matches!(signal, SIGINT | SIGQUIT) && info.si_code == libc::SI_KERNEL;
                if signal > 0 && signal != SIGCHLD && !has_it {
                    libc::kill(child.id().cast_signed(), signal);
                }
            }
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // SAFETY: `before` is a valid set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, null_mut()) };
    }
}
