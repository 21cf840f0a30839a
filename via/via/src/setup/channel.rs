//! Blocking on a socket, but never past a deadline or a cancellation.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::poller::Event;

/// When to give up: at the deadline with `TimedOut`, or on any event with `ConnectionAborted`.
#[derive(Clone, Debug)]
pub(crate) struct WaitLimit {
    pub deadline: Option<Instant>,
    pub cancels: Vec<Arc<Event>>,
}

/// `None` is for ever, and so is a time too far off to represent.
pub(crate) fn deadline_after(timeout: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(timeout?)
}

impl WaitLimit {
    /// The same, but for no longer than `most` from now.
    pub fn at_most(&self, most: Duration) -> Self {
        let limit = Instant::now() + most;
        let deadline = Some(self.deadline.map_or(limit, |deadline| deadline.min(limit)));
        Self { deadline, cancels: self.cancels.clone() }
    }

    pub fn is_over(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Waits for a descriptor, or with none just waits.
    pub fn wait(&self, on: Option<(BorrowedFd<'_>, PollFlags)>) -> io::Result<()> {
        let cancels = self.cancels.iter().map(|cancel| (cancel.as_fd(), PollFlags::IN));
        let mut fds: Vec<_> =
            cancels.chain(on).map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        loop {
            let left = self.deadline.map(|end| end.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            match poll(&mut fds, left.as_ref()) {
                Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
                Ok(0) => return Err(io::ErrorKind::TimedOut.into()),
                Ok(_) if fds[..self.cancels.len()].iter().all(|fd| fd.revents().is_empty()) => {
                    return Ok(());
                }
                Ok(_) => return Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
    }

    /// Sleeps between two tries. It fails if there is not to be another.
    pub fn pause(&self, time: Duration) -> io::Result<()> {
        match self.at_most(time).wait(None) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut && !self.is_over() => Ok(()),
            outcome => outcome,
        }
    }
}

/// A stream socket, Unix or TCP, before it becomes a link.
#[derive(Debug)]
pub(crate) struct Channel {
    pub socket: OwnedFd,
    pub wait_limit: WaitLimit,
    /// The last descriptor that came with the bytes.
    pub passed: Option<OwnedFd>,
}

impl Channel {
    pub fn new(socket: OwnedFd, wait_limit: WaitLimit) -> Self {
        Self { socket, wait_limit, passed: None }
    }

    fn retry(&self, errno: Errno, flags: PollFlags) -> io::Result<()> {
        match errno {
            Errno::AGAIN | Errno::INTR => self.wait_limit.wait(Some((self.socket.as_fd(), flags))),
            _ => Err(errno.into()),
        }
    }

    pub fn send(&self, mut bytes: &[u8], mut pass: Option<BorrowedFd<'_>>) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if pass.is_some() {
                control.push(SendAncillaryMessage::ScmRights(pass.as_slice()));
            }
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            match net::sendmsg(&self.socket, &[IoSlice::new(bytes)], &mut control, flags) {
                Ok(sent) => (bytes, pass) = (&bytes[sent..], None),
                Err(errno) => self.retry(errno, PollFlags::OUT)?,
            }
        }
        Ok(())
    }

    /// Reads exactly `N` bytes, so that whatever follows is left for the link.
    pub fn receive<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let (mut bytes, mut filled) = ([0; N], 0);
        while filled < N {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let into = &mut [IoSliceMut::new(&mut bytes[filled..])];
            let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
            match net::recvmsg(&self.socket, into, &mut control, flags) {
                Ok(message) if message.bytes == 0 => {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                Ok(message) => filled += message.bytes,
                Err(errno) => self.retry(errno, PollFlags::IN)?,
            }
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(mut fds) = message {
                    self.passed = fds.next();
                }
            }
        }
        Ok(bytes)
    }
}
