//! TCP: packets end to end on a stream. Small ones are gathered into one system call each way,
//! and large payloads go straight between the socket and the program's memory.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, sockopt};

use super::send_queue::{Socket, unacknowledged};
use super::{Interest, Link, Loss, Peek};
use crate::Transport;
use crate::memory::Span;
use crate::protocol::packet::{HEADER_SIZE, Header};

const CHUNK: u32 = 1 << 20;
/// A payload up to this long is cheaper to copy than to give a system call of its own.
const SMALL: usize = 4 << 10;
/// No packet is taken while this much is waiting to be sent.
const GATHER: usize = 32 << 10;
const INBOX: usize = 16 << 10;
/// Reads in a row for the rest of a long payload, which is known to be on its way.
const TRIES: usize = 32;
/// How far to read past a large payload: enough for the headers that follow it.
const PEEK: usize = 512;

#[derive(Debug)]
pub(crate) struct TcpLink {
    socket: Socket,
    /// `outbox[sent..]` is taken and not yet with the kernel.
    outbox: Vec<u8>,
    sent: usize,
    accepted: u64,
    departed: u64,
    /// The kernel refused some of the outbox at the last attempt.
    congested: bool,
    /// `inbox[start..end]` has come and is not yet read.
    inbox: Vec<u8>,
    start: usize,
    end: usize,
    /// What is left of the current payload.
    unread: usize,
    /// The last read emptied the socket, so this turn need not ask again.
    emptied: bool,
    /// The first failure met. What the peer sent before it is still read.
    loss: Option<Loss>,
    shut: bool,
}

/// Sets a socket up for low latency, and to fail when the peer has been silent for `timeout`.
/// The kernel does the probing, so an idle process is never woken for it.
pub(crate) fn tune(socket: BorrowedFd<'_>, timeout: Duration) -> io::Result<()> {
    let second = Duration::from_secs(1);
    sockopt::set_tcp_nodelay(socket, true)?;
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, (timeout / 2).max(second))?;
    sockopt::set_tcp_keepintvl(socket, second)?;
    sockopt::set_tcp_user_timeout(socket, u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX))?;
    Ok(())
}

/// Turns a system call's result into bytes moved, where none means "try later".
fn moved(result: Result<usize, Errno>) -> Result<usize, Loss> {
    match result {
        Ok(0) | Err(Errno::CONNRESET | Errno::PIPE) => Err(Loss::Closed),
        Ok(bytes) => Ok(bytes),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        Err(_) => Err(Loss::Failed),
    }
}

enum Direction {
    In,
    Out,
}

/// `recvmsg` or `sendmsg` on spans, to which a slice must never be formed.
fn transfer<const N: usize>(
    socket: &Socket,
    spans: [Span<'_>; N],
    direction: Direction,
) -> Result<usize, Loss> {
    let mut parts = spans.map(|s| libc::iovec { iov_base: s.start().cast(), iov_len: s.len() });
    // SAFETY: a zeroed `msghdr` is an empty one, and each part is valid for its length.
    let result = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = parts.as_mut_ptr();
        message.msg_iovlen = N as _;
        match direction {
            Direction::In if N == 1 => {
                let (start, len) = (parts[0].iov_base, parts[0].iov_len);
                libc::recv(socket.as_raw_fd(), start, len, libc::MSG_DONTWAIT)
            }
            Direction::In => {
                libc::recvmsg(socket.as_raw_fd(), &raw mut message, libc::MSG_DONTWAIT)
            }
            Direction::Out => {
                let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
                libc::sendmsg(socket.as_raw_fd(), &raw const message, flags)
            }
        }
    };
    let errno = |_| Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    moved(usize::try_from(result).map_err(errno))
}

impl TcpLink {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket: Socket::new(socket),
            outbox: Vec::new(),
            sent: 0,
            accepted: 0,
            departed: 0,
            congested: false,
            inbox: Vec::new(),
            start: 0,
            end: 0,
            unread: 0,
            emptied: false,
            loss: None,
            shut: false,
        }
    }

    fn backlog(&self) -> usize {
        self.outbox.len() - self.sent
    }

    fn buffered(&self) -> usize {
        self.end - self.start
    }

    /// Accounts for a write that began with the outbox, and returns how much of it lay beyond.
    fn wrote(&mut self, result: Result<usize, Loss>) -> usize {
        let written = result.inspect_err(|loss| self.loss = Some(*loss)).unwrap_or(0);
        let from_outbox = written.min(self.backlog());
        self.departed += written as u64;
        self.sent += from_outbox;
        self.congested = self.backlog() > 0;
        if self.backlog() < GATHER {
            self.outbox.drain(..self.sent);
            self.sent = 0;
        }
        written - from_outbox
    }

    fn send_large(&mut self, header: &Header, payload: Span<'_>) -> bool {
        let mut head = header.to_bytes();
        let spans = [Span::of(&mut self.outbox[self.sent..]), Span::of(&mut head), payload];
        let result = transfer(&self.socket, spans, Direction::Out);
        let written = self.wrote(result);
        if written == 0 {
            return false;
        }
        // The packet has begun, so the rest of it must be kept.
        self.outbox.extend_from_slice(&head[written.min(HEADER_SIZE)..]);
        payload.part(written.saturating_sub(HEADER_SIZE), usize::MAX).append_to(&mut self.outbox);
        self.congested = self.backlog() > 0;
        true
    }

    /// The kernel reports a socket's error once, so the first that was met is the real one.
    fn cause(&self, loss: Loss) -> Loss {
        self.loss.unwrap_or(loss)
    }

    /// The next header, which stays in the inbox.
    fn front(&mut self) -> Result<Option<Header>, Loss> {
        if self.buffered() < HEADER_SIZE && !std::mem::take(&mut self.emptied) {
            self.fill_inbox()?;
        }
        Ok(self.inbox[self.start..self.end].first_chunk().map(Header::from_bytes))
    }

    fn fill_inbox(&mut self) -> Result<(), Loss> {
        self.inbox.resize(INBOX, 0);
        self.inbox.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.buffered());
        let result = net::recv(&self.socket, &mut self.inbox[self.end..], RecvFlags::DONTWAIT);
        let read = moved(result.map(|(read, _)| read)).map_err(|loss| self.cause(loss))?;
        self.end += read;
        self.emptied = read > 0 && self.end < INBOX;
        match self.loss {
            Some(loss) if read == 0 => Err(loss),
            _ => Ok(()),
        }
    }
}

impl Link for TcpLink {
    fn transport(&self) -> Transport {
        Transport::Tcp
    }

    fn max_payload(&self) -> u32 {
        CHUNK
    }

    fn send(&mut self, header: &Header, payload: Span<'_>) -> bool {
        if self.backlog() >= GATHER {
            self.flush();
        }
        if self.backlog() >= GATHER || self.loss.is_some() {
            return false;
        }
        if payload.len() <= SMALL {
            self.outbox.extend_from_slice(&header.to_bytes());
            payload.append_to(&mut self.outbox);
        } else if !self.send_large(header, payload) {
            return false;
        }
        self.accepted += (HEADER_SIZE + payload.len()) as u64;
        true
    }

    fn flush(&mut self) {
        if self.backlog() > 0 && self.loss.is_none() {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            let result = moved(net::send(&self.socket, &self.outbox[self.sent..], flags));
            self.wrote(result);
        }
    }

    fn accepted(&self) -> u64 {
        self.accepted
    }

    fn departed(&self) -> u64 {
        self.departed
    }

    fn next(&mut self) -> Result<Option<Header>, Loss> {
        let Some(header) = self.front()? else { return Ok(None) };
        if header.payload() > CHUNK {
            return Err(Loss::Failed);
        }
        self.start += HEADER_SIZE;
        self.unread = header.payload() as usize;
        Ok(Some(header))
    }

    fn peek(&mut self) -> Peek {
        // A loss is met again by `next`.
        let Ok(header) = self.front().inspect_err(|loss| self.loss = Some(*loss)) else {
            return Peek::Other;
        };
        match header {
            None => Peek::Nothing,
            Some(it) if HEADER_SIZE + it.payload() as usize <= self.buffered() => Peek::Whole(it),
            Some(_) => Peek::Other,
        }
    }

    fn take(&mut self, into: Span<'_>) {
        self.start += HEADER_SIZE;
        self.start += into.fill(&self.inbox[self.start..self.end]);
    }

    fn read(&mut self, into: Span<'_>) -> Result<usize, Loss> {
        if self.buffered() == 0 && into.len() <= SMALL {
            self.fill_inbox()?;
        }
        let read = if self.buffered() > 0 || into.len() <= SMALL {
            let read = into.fill(&self.inbox[self.start..self.end]);
            self.start += read;
            read
        } else if into.len() > 4 * INBOX {
            self.emptied = false;
            let mut tries = (0..TRIES).map(|_| transfer(&self.socket, [into], Direction::In));
            let read = tries.find(|read| *read != Ok(0));
            read.unwrap_or(Ok(0)).map_err(|loss| self.cause(loss))?
        } else {
            let spans = [into, Span::of(&mut self.inbox[..PEEK])];
            let read = transfer(&self.socket, spans, Direction::In).map_err(|l| self.cause(l))?;
            self.start = 0;
            self.end = read.saturating_sub(into.len());
            self.emptied = false;
            read.min(into.len())
        };
        self.unread -= read;
        Ok(read)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn watch(&self, wanted: Option<Interest>) -> Interest {
        let Some(Interest { data, room }) = wanted else { return Interest::default() };
        Interest { data, room: (room || self.congested) && self.loss.is_none() }
    }

    fn arm(&mut self, wanted: Interest) -> bool {
        self.emptied = false;
        let needed = if self.unread > 0 { 1 } else { HEADER_SIZE };
        !(wanted.data && self.buffered() >= needed)
    }

    fn disarm(&mut self) {}

    fn woken(&mut self) {
        self.emptied = false;
    }

    fn close(&mut self, sent_all: bool) -> bool {
        if sent_all && self.backlog() == 0 && !self.shut {
            self.shut = true;
            let _ = net::shutdown(&self.socket, net::Shutdown::Write);
        }
        // Closing with data unread resets the connection, which drops what is still to be sent.
        for _ in 0..256 {
            self.start = self.end;
            if let Err(loss) = self.fill_inbox() {
                self.loss = Some(loss);
                return true;
            }
            if self.buffered() == 0 {
                break;
            }
        }
        false
    }

    fn undelivered(&self) -> usize {
        if self.loss == Some(Loss::Closed) {
            return 0;
        }
        self.backlog() + unacknowledged(self.socket.as_fd()).saturating_sub(self.shut.into())
    }
}
