//! The system calls that the standard library lacks: sequenced packets, many at a time.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

/// Messages in one call. With more, a client would sit idle until the whole of its window was served.
pub(super) const BATCH: usize = 32;
const FLAGS: libc::c_int = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

/// A `SOCK_SEQPACKET` socket that never blocks.
#[derive(Debug)]
pub(super) struct Socket(OwnedFd);

fn check(result: libc::c_int) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

/// # Safety
/// `result` must come straight from a call that opens a descriptor.
unsafe fn own(result: libc::c_int) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    check(result).map(|_| unsafe { OwnedFd::from_raw_fd(result) })
}

#[allow(clippy::cast_possible_truncation)] // The sizes and counts are small constants.
impl Socket {
    pub(super) fn listen(path: &Path) -> io::Result<Self> {
        // SAFETY: all zeros is a valid address, whose last byte stays zero; its size is given.
        unsafe {
            let socket = own(libc::socket(libc::AF_UNIX, libc::SOCK_SEQPACKET | FLAGS, 0))?;
            let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, ..zeroed() };
            for (to, from) in address.sun_path[..107].iter_mut().zip(path.as_os_str().as_bytes()) {
                *to = libc::c_char::from_ne_bytes([*from]);
            }
            let len = size_of_val(&address) as _;
            check(libc::bind(socket.as_raw_fd(), (&raw const address).cast(), len))?;
            check(libc::listen(socket.as_raw_fd(), libc::SOMAXCONN))?;
            Ok(Self(socket))
        }
    }

    /// The next connection, and the process that made it.
    pub(super) fn accept(&self) -> io::Result<(Self, i32)> {
        // SAFETY: each pointer is null where that is allowed, or to an object of the size given.
        unsafe {
            let socket = own(libc::accept4(self.0.as_raw_fd(), null_mut(), null_mut(), FLAGS))?;
            let (fd, mut peer) = (socket.as_raw_fd(), zeroed::<libc::ucred>());
            let mut len = size_of_val(&peer) as _;
            let peer_at = (&raw mut peer).cast();
            check(libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, peer_at, &mut len))?;
            Ok((Self(socket), peer.pid))
        }
    }

    /// Fills some of `buffers`, and gives the length of each message. An empty one is the end.
    pub(super) fn receive<const ROOM: usize>(
        &self,
        buffers: &mut [[u8; ROOM]; BATCH],
    ) -> io::Result<impl Iterator<Item = usize> + use<ROOM>> {
        let mut parts = buffers
            .each_mut()
            .map(|buffer| libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: ROOM });
        let mut messages = parts.each_mut().map(message);
        // SAFETY: each of the messages points to one writable buffer, with its length.
        let count = check(unsafe {
            libc::recvmmsg(self.0.as_raw_fd(), messages.as_mut_ptr(), BATCH as _, 0, null_mut())
        })?;
        Ok(messages.map(|message| message.msg_len as usize).into_iter().take(count))
    }

    /// Sends the first of `pending`, and says how many.
    pub(super) fn send<'a>(&self, pending: impl Iterator<Item = &'a [u8]>) -> io::Result<usize> {
        let (mut parts, mut count) = ([libc::iovec { iov_base: null_mut(), iov_len: 0 }; BATCH], 0);
        for (part, bytes) in parts.iter_mut().zip(pending) {
            *part =
                libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
            count += 1;
        }
        let mut messages = parts.each_mut().map(message);
        // SAFETY: each of the first `count` messages points to one live slice, which is only read.
        check(unsafe {
            libc::sendmmsg(
                self.0.as_raw_fd(),
                messages.as_mut_ptr(),
                count,
                libc::MSG_NOSIGNAL as _,
            )
        })
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> libc::c_int {
        self.0.as_raw_fd()
    }
}

fn message(part: &mut libc::iovec) -> libc::mmsghdr {
    // SAFETY: all zeros is a message with no address and no parts.
    let mut message: libc::mmsghdr = unsafe { zeroed() };
    message.msg_hdr.msg_iov = part;
    message.msg_hdr.msg_iovlen = 1;
    message
}

pub(super) fn watch(descriptor: &impl AsRawFd, wants_room: bool) -> libc::pollfd {
    let events = libc::POLLIN | if wants_room { libc::POLLOUT } else { 0 };
    libc::pollfd { fd: descriptor.as_raw_fd(), events, revents: 0 }
}

pub(super) fn poll(watched: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
    let timeout = libc::timespec {
        tv_sec: timeout.as_secs().try_into().unwrap_or(1),
        tv_nsec: timeout.subsec_nanos().cast_signed().into(),
    };
    // SAFETY: the pointer and the length are those of one writable slice.
    match check(unsafe { libc::ppoll(watched.as_mut_ptr(), watched.len() as _, &timeout, null()) })
    {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// By default a thread is woken 50 µs late, which would be added to every agent's latency.
pub(super) fn wake_punctually() {
    // SAFETY: it takes a number, and changes nothing but this thread's timers.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
}

pub(super) fn forbids_execution(directory: &Path) -> io::Result<bool> {
    let path = CString::new(directory.as_os_str().as_bytes())?;
    // SAFETY: `path` is terminated, and all zeros is a valid `statvfs`.
    unsafe {
        let mut status: libc::statvfs = zeroed();
        check(libc::statvfs(path.as_ptr(), &mut status))?;
        Ok(status.f_flag & libc::ST_NOEXEC != 0)
    }
}

pub(super) fn memory_file() -> io::Result<File> {
    // SAFETY: the name is terminated, and the call opens a descriptor.
    unsafe { own(libc::memfd_create(c"preload.so".as_ptr(), libc::MFD_CLOEXEC)) }.map(File::from)
}
