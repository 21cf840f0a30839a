//! What the kernel still has to deliver on TCP sockets, and waiting for it when the process exits.
//!
//! A send completes once the kernel has it. The kernel goes on sending after a socket is closed,
//! but the first byte that the peer then sends resets the connection, and the rest is dropped. So
//! a socket must stay open until the peer's host has acknowledged everything.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt;

use crate::lock::hold;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const LOCK_TRIES: usize = 100;

/// Every open socket, with the process that opened it: a forked child inherits this table.
static SOCKETS: Mutex<BTreeMap<RawFd, u32>> = Mutex::new(BTreeMap::new());
static IS_DRAINING: AtomicBool = AtomicBool::new(false);

/// A connection's socket, which `exit` keeps open until its send queue is empty.
#[derive(Debug)]
pub(super) struct Socket(OwnedFd);

impl Socket {
    pub fn new(socket: OwnedFd) -> Self {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler takes no arguments and does not unwind.
        HANDLER.call_once(|| _ = unsafe { libc::atexit(drain_at_exit) });
        hold(&SOCKETS).insert(socket.as_raw_fd(), std::process::id());
        Self(socket)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        hold(&SOCKETS).remove(&self.0.as_raw_fd());
    }
}

/// The bytes that the peer's host has not acknowledged. The end of the stream counts as one.
pub(super) fn unacknowledged(socket: BorrowedFd<'_>) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: on a socket this request, also named `SIOCOUTQ`, writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    usize::try_from(bytes).unwrap_or(0)
}

/// Keeps a helper thread from receiving while `exit` waits: the posted buffers may have been on the
/// stack of `main`, which the wait now uses.
pub(crate) fn pause_while_draining() {
    while IS_DRAINING.load(Relaxed) {
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn is_broken(socket: BorrowedFd<'_>) -> bool {
    let mut polled = [PollFd::new(&socket, PollFlags::empty())];
    poll(&mut polled, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Programs call `exit` from signal handlers, so this takes no NIC's lock and allocates nothing.
extern "C" fn drain_at_exit() {
    for _ in 0..LOCK_TRIES {
        if let Ok(sockets) = SOCKETS.try_lock() {
            IS_DRAINING.store(true, Relaxed);
            drain(&sockets);
            IS_DRAINING.store(false, Relaxed);
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Waits while any peer takes data, and for its peer timeout after the last has stopped.
fn drain(sockets: &BTreeMap<RawFd, u32>) {
    let process = std::process::id();
    let mut least = usize::MAX;
    let mut progress_at = Instant::now();
    loop {
        let mut waiting = 0;
        let mut timeout = Duration::ZERO;
        let mut has_timed_out = false;
        for (&socket, _) in sockets.iter().filter(|(_, owner)| **owner == process) {
            // SAFETY: a socket leaves the table, which is locked, before it is closed.
            let socket = unsafe { BorrowedFd::borrow_raw(socket) };
            let bytes = unacknowledged(socket);
            if bytes == 0 {
                continue;
            }
            if is_broken(socket) {
                has_timed_out |= sockopt::socket_error(socket) == Ok(Err(Errno::TIMEDOUT));
            } else {
                let milliseconds = sockopt::tcp_user_timeout(socket).unwrap_or(0);
                timeout = timeout.max(Duration::from_millis(milliseconds.into()));
                waiting += bytes;
            }
        }
        if waiting < least {
            least = waiting;
            progress_at = Instant::now();
        }
        let gives_up = waiting > 0 && progress_at.elapsed() >= timeout;
        if has_timed_out || (gives_up && !timeout.is_zero()) {
            let warning = b"via: exiting before a peer has taken all that was sent to it\n";
            let _ = std::io::stderr().write_all(warning);
        }
        if waiting == 0 || gives_up {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
