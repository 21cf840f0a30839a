//! RDMA verbs: a reliable connection between two adapters.
//!
//! Headers and short payloads are copied, and travel in `frames`. A long payload is lent (`loans`),
//! and the receiver's adapter reads it into place (`fetch`) once the protocol has admitted it. So
//! neither processor copies it, and the peer can never write to this side's memory. The socket that
//! made the connection stays open beside it, and closes when the peer leaves or dies.
#![allow(unsafe_code)]

mod abi;
mod adapter;
mod fetch;
mod frames;
mod loans;
mod pins;
mod ports;
mod queue_pair;
#[cfg(test)]
pub(crate) mod tests;

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

pub(crate) use self::adapter::Adapter;
use self::adapter::Domain;
use self::fetch::Fetcher;
use self::frames::{Credits, Incoming, Outgoing};
use self::loans::{Loans, RemoteBuffer};
use self::pins::Pins;
pub use self::ports::RdmaPort;
pub(crate) use self::queue_pair::QueuePairAddress;
use self::queue_pair::{Purpose, QueuePair};
use super::{Interest, Link, Loss, MayStay, Peek, Recalled};
use crate::memory::Span;
use crate::protocol::packet::{HEADER_SIZE, Header, Kind};
use crate::{Error, Result, Transport};

const CHUNK: u32 = 4 << 20;
/// A payload up to this long is copied, and a longer one is lent.
const COPIED: u32 = 16 << 10;
/// How long a withdrawal waits for the adapter to finish with the memory, before it stops it.
const WITHDRAWAL_TIME: Duration = Duration::from_secs(2);
/// Polls of the completion queue in a row: enough to empty it, and a bound on a peer that fills it.
const POLLS: usize = 32;

#[derive(Debug)]
pub(crate) struct VerbsLink {
    /// First, so that the adapter has stopped before any memory is let go.
    pair: QueuePair,
    outgoing: Outgoing,
    incoming: Incoming,
    loans: Loans,
    fetcher: Fetcher,
    pins: Pins,
    socket: OwnedFd,
    /// Readable when the socket or the completion queue is.
    epoll_set: OwnedFd,
    max_payload: u32,
    /// Counted in packets.
    accepted: u64,
    departed_at_last_flush: u64,
    /// A packet was refused, and nothing has happened since that could make room.
    is_full: bool,
    /// The last look at the completion queue did not reach its end.
    is_behind: bool,
    /// The first failure met. What the peer sent before it is still read.
    loss: Option<Loss>,
}

impl VerbsLink {
    /// A link that can receive once it is connected. `socket` leads to the same peer.
    pub fn new(adapter: &Arc<Adapter>, socket: OwnedFd) -> Result<Self> {
        let refused = |cause: io::Error| {
            Error::resource(format!(
                "cannot make a connection on {}: {cause}; check the limits on locked memory and \
                 open files that `ulimit -a` shows",
                adapter.port
            ))
        };
        let domain = Domain::new(adapter).map_err(refused)?;
        QueuePair::new(&domain)?.and_then(|pair| Self::on(pair, socket)).map_err(refused)
    }

    fn on(pair: QueuePair, socket: OwnedFd) -> io::Result<Self> {
        let epoll_set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for source in [socket.as_fd(), pair.signal()] {
            epoll::add(&epoll_set, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let loans = Loans::new(&pair.domain);
        Ok(Self {
            outgoing: Outgoing::new(&pair)?,
            fetcher: Fetcher::new(&pair)?,
            incoming: Incoming::new(&pair)?,
            pins: Pins::new(&pair.domain, loans.has_windows),
            loans,
            pair,
            socket,
            epoll_set,
            max_payload: CHUNK,
            accepted: 0,
            departed_at_last_flush: 0,
            is_full: false,
            is_behind: false,
            loss: None,
        })
    }

    pub fn address(&self) -> QueuePairAddress {
        self.pair.address
    }

    pub fn connect(&self, peer: &QueuePairAddress, timeout: Duration) -> io::Result<()> {
        self.pair.connect(peer, timeout)
    }

    /// Sends an empty message, to learn whether the peer's adapter can be reached.
    pub fn greet(&mut self) {
        let sent = self.outgoing.send_note(&self.pair);
        self.note(sent);
    }

    /// Whether the greeting has arrived. If not, `signal` is readable when there is news of it.
    pub fn has_greeted(&mut self) -> Result<bool, Loss> {
        self.pair.clear_signal()?;
        self.pair.request_signal()?;
        self.reap();
        if self.outgoing.is_drained() { Ok(true) } else { self.loss.map_or(Ok(false), Err) }
    }

    pub fn signal(&self) -> BorrowedFd<'_> {
        self.pair.signal()
    }

    fn note(&mut self, outcome: Result<(), Loss>) {
        self.loss = self.loss.or(outcome.err());
    }

    /// Takes in what the adapter has finished.
    fn reap(&mut self) {
        let mut room = [abi::Wc::default(); 8];
        self.is_behind = false;
        for _ in 0..POLLS {
            match self.pair.poll(&mut room) {
                Ok([]) => return,
                Err(loss) => return self.note(Err(loss)),
                Ok(completions) => {
                    self.is_full = false;
                    for completion in completions {
                        let outcome = self.on_completion(completion);
                        self.note(outcome);
                    }
                }
            }
        }
        self.is_behind = true;
    }

    fn on_completion(&mut self, completion: &abi::Wc) -> Result<(), Loss> {
        let purpose = Purpose::of(completion);
        match completion.status {
            abi::WC_SUCCESS => {}
            // A peer that ends the connection recalls its loans.
            abi::WC_REM_ACCESS_ERR if purpose == Purpose::Fetch => return Err(Loss::Closed),
            _ => return Err(self.hang_up().unwrap_or(Loss::Failed)),
        }
        match purpose {
            Purpose::Receive(slot) => {
                let credits = Credits::of(completion)?;
                self.outgoing.on_slots_freed(credits.slots)?;
                self.loans.on_repaid(&self.pair, credits.loans)?;
                self.incoming.on_arrival(&self.pair, slot, completion.byte_len)?;
            }
            Purpose::Frame => self.outgoing.on_frame_sent(),
            Purpose::Note => self.outgoing.on_note_sent(),
            Purpose::Fetch => self.fetcher.is_under_way = false,
            Purpose::Bind => self.loans.on_bound(),
            Purpose::Unbind => self.loans.on_unbound(),
        }
        Ok(())
    }

    /// How the socket has ended, if it has. Nothing more is ever said on it.
    fn hang_up(&self) -> Option<Loss> {
        match net::recv(&self.socket, &mut [0], RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN | Errno::INTR) => None,
            Ok((0, _)) | Err(Errno::CONNRESET) => Some(Loss::Closed),
            _ => Some(Loss::Failed),
        }
    }

    fn post_frame(&mut self) {
        if self.loss.is_none() {
            let posted = self.outgoing.flush(&self.pair);
            self.note(posted);
        }
    }

    /// Makes room for a packet with this many bytes in its frame and this many lent, if it can.
    fn make_room(&mut self, in_frame: usize, lent: usize) -> bool {
        if !self.outgoing.fits_in_open_frame(in_frame) {
            self.post_frame();
        }
        let has_room = |link: &Self| {
            (link.outgoing.fits_in_open_frame(in_frame) || link.outgoing.can_open_frame())
                && (lent == 0 || link.loans.have_room(lent))
        };
        if !has_room(self) {
            self.reap();
        }
        self.is_full = self.loss.is_some() || !has_room(self);
        !self.is_full
    }

    fn lend(&mut self, header: &Header, payload: Span<'_>) -> Option<RemoteBuffer> {
        let (tools, answers_read) =
            ((&self.pair, &mut self.pins), header.kind() == Some(Kind::ReadData));
        // SAFETY: a payload is registered memory, which is withdrawn before it is deregistered.
        let lent = unsafe { self.loans.lend(tools, self.accepted, payload, answers_read) };
        if matches!(lent, Ok(None)) {
            // It is offered again, in pieces that are copied.
            self.max_payload = COPIED;
        }
        lent.inspect_err(|loss| self.note(Err(*loss))).ok()?
    }

    /// The next header, if all that follows it in its frame is there too.
    fn front(&mut self) -> Result<Option<Header>, Loss> {
        if self.incoming.unread().len() == 0 {
            self.reap();
        }
        let (frame, mut bytes) = (self.incoming.unread(), [0; HEADER_SIZE]);
        if frame.len() == 0 {
            return self.loss.map_or(Ok(None), Err);
        }
        Span::of(&mut bytes).copy_from(frame);
        let header = Header::from_bytes(&bytes);
        let is_whole = header.payload() <= CHUNK && size_in_frame(&header) <= frame.len();
        if is_whole { Ok(Some(header)) } else { Err(Loss::Failed) }
    }

    /// Copies from the oldest frame, after passing over `skip` bytes.
    fn consume(&mut self, skip: usize, into: Span<'_>) -> usize {
        let copied = into.copy_from(self.incoming.unread().part(skip, into.len()));
        match self.incoming.advance(&self.pair, skip + copied) {
            Ok(freed) => {
                self.outgoing.owed.slots = self.outgoing.owed.slots.saturating_add(freed.into())
            }
            Err(loss) => self.note(Err(loss)),
        }
        copied
    }
}

fn size_in_frame(header: &Header) -> usize {
    HEADER_SIZE
        + if header.payload() <= COPIED { header.payload() as usize } else { RemoteBuffer::SIZE }
}

impl Drop for VerbsLink {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy of the socket.
        let _ = net::shutdown(&self.socket, net::Shutdown::Both);
    }
}

impl Link for VerbsLink {
    fn transport(&self) -> Transport {
        Transport::Verbs
    }

    fn max_payload(&self) -> u32 {
        self.max_payload
    }

    fn send(&mut self, header: &Header, payload: Span<'_>) -> bool {
        let is_lent = header.payload() > COPIED;
        if !self.make_room(size_in_frame(header), if is_lent { payload.len() } else { 0 }) {
            return false;
        }
        if is_lent {
            let Some(remote_buffer) = self.lend(header, payload) else { return false };
            self.outgoing.append(
                self.accepted,
                &header.to_bytes(),
                Span::of(&mut remote_buffer.to_bytes()),
            );
            self.post_frame();
        } else {
            self.outgoing.append(self.accepted, &header.to_bytes(), payload);
        }
        self.accepted += 1;
        true
    }

    fn flush(&mut self) {
        self.post_frame();
        if self.departed() != self.accepted || self.outgoing.owed.are_worth_a_note() {
            self.reap();
            self.post_frame();
        }
        self.departed_at_last_flush = self.departed();
    }

    fn accepted(&self) -> u64 {
        self.accepted
    }

    fn departed(&self) -> u64 {
        let held = [self.outgoing.first_unsent(), self.loans.first_open()];
        held.into_iter().flatten().fold(self.accepted, u64::min)
    }

    fn next(&mut self) -> Result<Option<Header>, Loss> {
        let Some(header) = self.front()? else { return Ok(None) };
        if header.payload() <= COPIED {
            self.consume(HEADER_SIZE, Span::EMPTY);
        } else {
            let mut remote_buffer = [0; RemoteBuffer::SIZE];
            self.consume(HEADER_SIZE, Span::of(&mut remote_buffer));
            self.fetcher.begin(RemoteBuffer::from_bytes(remote_buffer), header.payload());
        }
        Ok(Some(header))
    }

    fn peek(&mut self) -> Peek {
        match self.front() {
            Ok(None) => Peek::Nothing,
            Ok(Some(header)) if header.payload() <= COPIED => Peek::Whole(header),
            _ => Peek::Other,
        }
    }

    fn take(&mut self, into: Span<'_>) {
        self.consume(HEADER_SIZE, into);
    }

    fn read(&mut self, into: Span<'_>) -> Result<usize, Loss> {
        if self.fetcher.left == 0 {
            return Ok(self.consume(0, into));
        }
        if self.fetcher.is_under_way {
            self.reap();
        }
        let landed = self.fetcher.collect(into);
        if landed == 0 {
            self.loss.map_or(Ok(()), Err)?;
            if !self.fetcher.is_under_way {
                // SAFETY: such a span is registered memory, which is withdrawn before it is
                // deregistered, and its descriptor completes only after this or a withdrawal.
                unsafe { self.fetcher.start(&self.pair, &mut self.pins, into) }?;
            }
        } else if self.fetcher.left == 0 {
            self.outgoing.owed.loans = self.outgoing.owed.loans.saturating_add(1);
        }
        Ok(landed)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.epoll_set.as_fd()
    }

    fn watch(&self, _: Option<Interest>) -> Interest {
        Interest { data: self.loss.is_none(), room: false }
    }

    fn arm(&mut self, wanted: Interest) -> bool {
        let requested = self.pair.request_signal();
        self.note(requested);
        self.reap();
        let can_read = match self.fetcher.left {
            0 => self.incoming.unread().len() > 0,
            _ => !self.fetcher.is_under_way,
        };
        let has_data = wanted.data && (can_read || self.loss.is_some());
        let has_room = wanted.room && !self.is_full && self.loss.is_none();
        // A note that had to wait for an earlier one.
        if self.outgoing.owed.are_worth_a_note() {
            self.post_frame();
        }
        !(has_data || has_room || self.is_behind || self.departed() != self.departed_at_last_flush)
    }

    fn disarm(&mut self) {}

    fn woken(&mut self) {
        let cleared = self.pair.clear_signal();
        self.note(cleared);
        if let Some(loss) = self.hang_up() {
            self.reap();
            self.note(Err(loss));
        }
    }

    fn close(&mut self, sent_all: bool) -> bool {
        self.woken();
        self.reap();
        while let unread @ 1.. = self.incoming.unread().len() {
            self.consume(unread, Span::EMPTY);
        }
        self.post_frame();
        self.loss.is_some() || (sent_all && self.outgoing.is_drained())
    }

    fn withdraw(&mut self, extent: &Range<u64>, may_stay: MayStay<'_>) -> Option<Recalled> {
        let is_in_use = |link: &Self| {
            (link.fetcher.is_under_way && link.fetcher.lands_in(extent))
                || link.loans.are_changing(extent)
        };
        if self.loans.first_open().is_some() || is_in_use(self) {
            self.reap();
        }
        let mut since = None;
        while is_in_use(self) {
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            let overdue = (waited > WITHDRAWAL_TIME).then_some(Loss::Failed);
            self.loss = self.loss.or_else(|| self.hang_up()).or(overdue);
            if self.loss.is_some() {
                self.pair.halt();
                break;
            }
            std::thread::yield_now();
            self.reap();
        }
        if self.fetcher.lands_in(extent) {
            self.fetcher.abandon();
        }
        self.pins.forget(extent);
        self.loans.recall(extent, may_stay)
    }
}
