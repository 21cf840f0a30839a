//! One VI as a state machine. It has no threads, clock or system calls: it is given descriptors
//! and a [`Link`], is told when to advance, and leaves its news in an [`Outbox`].
//!
//! ```text
//! eager        Eager, Data ...  ─▶                    ◀─ Report (completion, at Reception)
//! rendezvous   Request ─▶       ◀─ GoAhead or Report     Data ..., Done ─▶
//! RDMA write   WriteRequest ─▶  ◀─ GoAhead or Report     Data ..., Done ─▶
//! RDMA read    ReadRequest ─▶   ◀─ ReadData ... or Report
//! ```
//!
//! Data always travels in posting order. Requests may run ahead of it, to hide their round trip.

mod admit;
mod completions;
#[cfg(test)]
pub(crate) mod conformance;
mod direct;
mod express;
pub(crate) mod packet;
mod plain;
pub(crate) mod queue;
mod read;
mod receive;
mod send;
mod withdraw;

use std::collections::VecDeque;

use self::admit::{Incoming, QueuedRequest};
use self::express::Taken;
use self::packet::{Endpoint, Header, Kind};
use self::queue::{Finished, Outbox, WorkQueue};
use self::read::Reads;
use self::receive::Sink;
use self::send::{Send, Stage};
pub(crate) use self::withdraw::ALL_MEMORY;
use crate::descriptor::{self, Cursor, Descriptor, Place, status};
use crate::link::{AnyLink, Link, Loss};
use crate::memory::{Memory, Span};
use crate::slab::Key;
use crate::{Attributes, Error, Fault, FaultKind, Reliability, Result, Side, State, limits};

/// Sends started and not yet completed. It bounds the replies that an honest peer can be owed.
const WINDOW: u32 = 1024;
/// Requests whose data has not yet been sent.
const LOOKAHEAD: u32 = 8;
/// Packets moved each way in one turn, so that no connection keeps the others waiting.
const TURN: u32 = 128;
/// A turn also ends after this many bytes, so that a call comes back soon.
const TURN_BYTES: u32 = 2 << 20;

/// What all the VIs of a NIC share.
#[derive(Debug)]
pub(crate) struct Host {
    pub memory: Memory,
    pub outbox: Outbox,
    pub rules: Rules,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// Longer messages go by rendezvous.
    pub eager_limit: u32,
    /// The compatibility mode.
    pub lax: bool,
}

/// Why a connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Break {
    /// An error that the reliability level does not forgive.
    Error,
    Lost(Loss),
}

impl From<Loss> for Break {
    fn from(loss: Loss) -> Self {
        Self::Lost(loss)
    }
}

/// The peer broke the rules of the protocol.
const VIOLATION: Break = Break::Lost(Loss::Failed);

type Step<T = ()> = Result<T, Break>;

/// The part of a VI that outlives its connections.
#[derive(Debug)]
pub(crate) struct Queues {
    pub key: Key,
    pub tag: Key,
    pub attributes: Attributes,
    pub sends: WorkQueue<Send>,
    pub receives: WorkQueue<()>,
}

#[derive(Debug)]
pub(crate) struct Vi {
    pub queues: Queues,
    pub state: State,
    /// Present exactly while the state is `Connected`.
    pub connection: Option<Connection>,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub link: AnyLink,
    local: Endpoint,
    peer: Endpoint,
    /// Go-aheads and reports that the link had no room for.
    replies: VecDeque<Header>,
    /// Whether the link refused a packet in the last turn.
    blocked: bool,
    /// Whether the last turn ended with more to send.
    unspent: bool,
    /// Payload given to the link in this turn.
    spent: u32,

    /// The first send whose packets have not all been given to the link.
    next: u32,
    /// The first send that has not asked. Those from `next` up to it all have.
    unasked: u32,
    source: Cursor,
    sent: u32,

    asks: VecDeque<QueuedRequest>,
    incoming: Option<Incoming>,
    target: Cursor,
    /// What is left of the current packet's payload, and where it goes.
    unread: u32,
    sink: Sink,
    /// An eager message that waits for a receive, in the compatibility mode.
    parked: Option<Header>,
    /// Set once such a wait has gone on too long.
    pub stall_has_timed_out: bool,
    reads: Reads,

    /// Counts, wrapping, for the driver: everything moved, and the peer's RDMA among it.
    pub traffic: u32,
    pub remote_operations: u32,
}

impl Connection {
    #[inline(always)]
    fn is_between_transfers(&self) -> bool {
        self.incoming.is_none() && self.asks.is_empty() && self.unread == 0 && self.parked.is_none()
    }

    #[inline(always)]
    fn has_nothing_to_send(&self, vi: &Queues) -> bool {
        vi.sends.unfinished() == 0 && !self.blocked && !self.unspent && !self.reads.owes_data()
    }

    /// Whether something is waiting for room in the link.
    #[inline]
    pub fn wants_room(&self) -> bool {
        self.blocked
    }

    /// Whether another turn would send more at once.
    #[inline]
    pub fn has_more_to_send(&self) -> bool {
        self.unspent
    }

    /// Whether the link is being read. It is not while a message waits at its front.
    pub fn wants_data(&self) -> bool {
        self.parked.is_none()
    }

    /// Whether a message is waiting for a receive to be posted.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.parked.is_some() || (self.incoming.is_none() && !self.asks.is_empty())
    }
}

/// A link whose connection has ended, with the reports that it still owes.
#[derive(Debug)]
pub(crate) struct EndedLink {
    pub link: AnyLink,
    replies: VecDeque<Header>,
    lost: bool,
    /// Sends have completed before the peer had them, on the promise that they will arrive.
    promises_delivery: bool,
}

impl EndedLink {
    /// The bytes that Reliable Delivery still owes the peer.
    pub fn undelivered(&self) -> usize {
        if self.promises_delivery { self.link.undelivered() } else { 0 }
    }

    /// Returns whether the link can now be dropped without the peer missing anything.
    pub fn advance(&mut self) -> bool {
        if self.lost {
            return true;
        }
        while self.replies.pop_front_if(|reply| self.link.send(reply, Span::EMPTY)).is_some() {}
        self.link.flush();
        self.link.close(self.replies.is_empty())
    }
}

/// Everything that a step of a connected VI needs.
struct Session<'a> {
    memory: &'a Memory,
    rules: Rules,
    outbox: &'a mut Outbox,
    vi: &'a mut Queues,
    connection: &'a mut Connection,
}

impl<'a> Session<'a> {
    #[inline]
    fn level(&self) -> Reliability {
        self.vi.attributes.reliability
    }

    /// Ends the connection after an error, unless it is unreliable.
    fn break_if_reliable(&self) -> Step {
        if self.level() == Reliability::Unreliable { Ok(()) } else { Err(Break::Error) }
    }

    #[inline]
    fn header(&self, kind: Kind, number: u32, length: u32) -> Header {
        Header::new(kind, self.connection.peer, self.connection.local, number, length)
    }

    #[inline]
    fn count_traffic(&mut self) {
        self.connection.traffic = self.connection.traffic.wrapping_add(1);
    }

    /// Offers a packet to the link, and returns whether it was taken.
    #[inline(always)]
    fn emit(&mut self, header: Header, payload: Span<'_>) -> bool {
        let taken = self.connection.link.send(&header.with_payload(size(payload.len())), payload);
        if taken {
            self.count_traffic();
            self.connection.spent = self.connection.spent.saturating_add(size(payload.len()));
        } else {
            self.connection.blocked = true;
        }
        taken
    }

    /// Sends a packet that must not be lost, now or when there is room.
    fn reply(&mut self, header: Header) -> Step {
        if self.connection.replies.is_empty() && self.emit(header, Span::EMPTY) {
            return Ok(());
        }
        if self.connection.replies.len() >= 2 * WINDOW as usize {
            return Err(VIOLATION);
        }
        self.connection.replies.push_back(header);
        Ok(())
    }

    fn raise(&mut self, kind: FaultKind, operation: u32) {
        self.outbox.raise(Fault { operation, ..Fault::new(kind, self.vi.key) });
    }

    /// A posted descriptor. One that can no longer be reached breaks a connection at any level.
    #[inline]
    fn descriptor(&mut self, place: Place, operation: u32) -> Step<Descriptor<'a>> {
        Descriptor::at(self.memory, self.vi.tag, place).ok_or_else(|| {
            let fault = Fault::new(FaultKind::CompletionRefused, self.vi.key);
            self.outbox.raise(Fault { descriptor: place.address, operation, ..fault });
            Break::Error
        })
    }
}

/// A length that is known to be below the transfer limit.
#[inline]
fn size(bytes: usize) -> u32 {
    u32::try_from(bytes).unwrap_or(u32::MAX)
}

impl Vi {
    pub fn new(key: Key, tag: Key, attributes: Attributes, cqs: [Option<Key>; 2]) -> Self {
        let sends = WorkQueue::new(key, Side::Send, cqs[0]);
        let receives = WorkQueue::new(key, Side::Receive, cqs[1]);
        let queues = Queues { key, tag, attributes, sends, receives };
        Self { queues, state: State::Idle, connection: None }
    }

    pub fn connect(&mut self, link: AnyLink, local: Endpoint, peer: Endpoint) {
        self.state = State::Connected;
        self.connection = Some(Connection {
            link,
            local,
            peer,
            replies: VecDeque::new(),
            blocked: false,
            unspent: false,
            spent: 0,
            next: self.queues.sends.tail,
            unasked: self.queues.sends.tail,
            source: Cursor::default(),
            sent: 0,
            asks: VecDeque::new(),
            incoming: None,
            target: Cursor::default(),
            unread: 0,
            sink: Sink::Nowhere,
            parked: None,
            stall_has_timed_out: false,
            reads: Reads::default(),
            traffic: 0,
            remote_operations: 0,
        });
    }

    /// Runs a step if the VI is connected, and breaks the connection if the step says so.
    #[inline(always)]
    fn run(&mut self, host: &mut Host, step: impl FnOnce(&mut Session<'_>) -> Step) {
        let Some(connection) = self.connection.as_mut() else { return };
        let Host { memory, outbox, rules } = host;
        let vi = &mut self.queues;
        if let Err(why) = step(&mut Session { memory, rules: *rules, outbox, vi, connection }) {
            self.fail(host, why);
        }
    }

    /// The general path, for whatever `send_express` leaves.
    #[inline(never)]
    pub fn post_send(&mut self, host: &mut Host, place: Place) -> Result<()> {
        if self.queues.sends.len() >= limits::QUEUE_DEPTH {
            return Err(self.overrun(host, status::OP_SEND));
        }
        let Some(descriptor) = Descriptor::at(&host.memory, self.queues.tag, place) else {
            self.refuse_post(host, place, status::OP_SEND);
            return Ok(());
        };
        descriptor.set_status(0);
        if self.connection.is_some() {
            self.run(host, |session| session.enqueue(place));
        } else {
            self.queues.sends.push(place, Send::unsent(descriptor.control()));
            self.flush_sends(host, status::FLUSHED);
        }
        Ok(())
    }

    #[inline(never)]
    pub fn post_receive(&mut self, host: &mut Host, place: Place) -> Result<()> {
        if self.queues.receives.len() >= limits::QUEUE_DEPTH {
            return Err(self.overrun(host, status::OP_RECEIVE));
        }
        if let Some(descriptor) = Descriptor::at(&host.memory, self.queues.tag, place) {
            descriptor.set_status(0);
        } else if !place.address.is_multiple_of(descriptor::ALIGNMENT)
            || !host.memory.is_live(place.handle)
        {
            // Its range and tag are judged when a message arrives.
            self.refuse_post(host, place, status::OP_RECEIVE);
            return Ok(());
        }
        self.queues.receives.push(place, ());
        if self.state == State::Error {
            self.flush_receives(host, status::OP_RECEIVE | status::FLUSHED);
        }
        Ok(())
    }

    #[cold]
    fn overrun(&self, host: &mut Host, operation: u32) -> Error {
        host.outbox.raise(Fault { operation, ..Fault::new(FaultKind::Overrun, self.queues.key) });
        let most = limits::QUEUE_DEPTH;
        Error::resource(format!("a work queue holds {most} descriptors; dequeue finished ones"))
    }

    #[cold]
    fn refuse_post(&mut self, host: &mut Host, place: Place, operation: u32) {
        let fault = Fault::new(FaultKind::BadPost, self.queues.key);
        host.outbox.raise(Fault { descriptor: place.address, operation, ..fault });
        self.run(host, |_| Err(Break::Error));
    }

    /// One turn of taking in and sending out.
    #[inline(always)]
    pub fn advance(&mut self, host: &mut Host) {
        let Some(connection) = &mut self.connection else { return };
        let mut taken = Taken::Unusual;
        if connection.is_between_transfers() {
            taken = express::receive(connection, &mut self.queues, &host.memory, &mut host.outbox);
            if matches!(taken, Taken::All) && connection.has_nothing_to_send(&self.queues) {
                return connection.link.flush();
            }
        }
        self.finish_turn(host, taken);
    }

    #[inline(never)]
    fn finish_turn(&mut self, host: &mut Host, taken: Taken) {
        self.run(host, |session| {
            match taken {
                Taken::All => {}
                Taken::Unusual => session.receive()?,
                Taken::Unconfirmed(number) => session.confirm(number)?,
            }
            session.transmit()
        });
    }

    /// Whether the link has taken packets that have not left.
    #[inline(always)]
    pub fn is_holding(&self) -> bool {
        self.connection.as_ref().is_some_and(|it| it.link.accepted() != it.link.departed())
    }

    /// One turn of sending only.
    #[inline(never)]
    pub fn transmit(&mut self, host: &mut Host) {
        self.run(host, |session| session.transmit());
    }

    /// Ends the connection as a failure of its link would.
    pub fn lose(&mut self, host: &mut Host) {
        self.run(host, |_| Err(Loss::Failed.into()));
    }

    #[inline(always)]
    pub fn dequeue(&mut self, side: Side) -> Option<Finished> {
        match side {
            Side::Send => self.queues.sends.dequeue(),
            Side::Receive => self.queues.receives.dequeue(),
        }
    }

    /// How many descriptors are on a queue, finished or not.
    #[inline(always)]
    pub fn depth(&self, side: Side) -> usize {
        match side {
            Side::Send => self.queues.sends.len(),
            Side::Receive => self.queues.receives.len(),
        }
    }

    pub fn cq(&self, side: Side) -> Option<Key> {
        match side {
            Side::Send => self.queues.sends.cq,
            Side::Receive => self.queues.receives.cq,
        }
    }

    #[inline]
    pub fn is_tied_to(&self, cq: Key) -> bool {
        self.queues.sends.cq == Some(cq) || self.queues.receives.cq == Some(cq)
    }

    pub fn disconnect(&mut self, host: &mut Host) {
        self.transmit(host);
        self.copy_loans();
        self.withdraw_everything();
        self.flush_sends(host, status::FLUSHED);
        self.flush_receives(host, status::OP_RECEIVE | status::FLUSHED);
        self.abandon(&mut host.outbox, false);
        self.state = State::Idle;
    }

    /// Lets go of the link without touching the program's memory, which may be freed already.
    pub fn abandon(&mut self, outbox: &mut Outbox, lost: bool) {
        self.withdraw_everything();
        if let Some(connection) = self.connection.take() {
            let Connection { link, replies, .. } = connection;
            let promises_delivery =
                !lost && self.queues.attributes.reliability == Reliability::Delivery;
            let ended = EndedLink { link, replies, lost, promises_delivery };
            outbox.ended.push((self.queues.key, ended));
            outbox.has_news = true;
        }
    }

    #[cold]
    fn fail(&mut self, host: &mut Host, why: Break) {
        self.copy_loans();
        self.withdraw_everything();
        let Some(connection) = self.connection.as_ref() else { return };
        let key = self.queues.key;
        let failed = why == Break::Lost(Loss::Failed);
        let mut head_receive = status::OP_RECEIVE | status::FLUSHED;
        match &connection.incoming {
            _ if why == Break::Error => {}
            Some(incoming) if incoming.takes_receive() && failed => {
                head_receive = incoming.marks() | status::TRANSPORT;
            }
            Some(incoming) if incoming.is_plain_write() => {
                let kind = if failed { FaultKind::RdmaTransport } else { FaultKind::WriteAborted };
                host.outbox.raise(Fault::new(kind, key));
            }
            _ => {}
        }
        self.flush_sends(host, if failed { status::TRANSPORT } else { status::FLUSHED });
        self.flush_receives(host, head_receive);
        self.abandon(&mut host.outbox, why != Break::Error);
        self.state = State::Error;
        host.outbox.raise(Fault::new(FaultKind::ConnectionLost, key));
    }

    /// Completes every unfinished send. Those that were under way get `error`.
    fn flush_sends(&mut self, host: &mut Host, error: u32) {
        let departed = self.connection.as_ref().map_or(0, |connection| connection.link.departed());
        let Queues { sends, tag, .. } = &mut self.queues;
        while sends.unfinished() > 0 {
            let entry = sends[sends.done];
            let outcome = match entry.work.stage {
                _ if entry.status != 0 => entry.status,
                Stage::Finished => 0,
                Stage::Leaving if entry.work.mark <= departed => 0,
                Stage::Queued => status::FLUSHED,
                _ => error,
            };
            let status = status::DONE | entry.work.operation() | outcome;
            if let Some(descriptor) = Descriptor::at(&host.memory, *tag, entry.place) {
                descriptor.set_status(status);
            }
            sends.complete(status, &mut host.outbox);
        }
    }

    /// Completes the head receive with `first`, and flushes the others.
    #[cold]
    fn flush_receives(&mut self, host: &mut Host, first: u32) {
        let Queues { receives, tag, .. } = &mut self.queues;
        let mut status = status::DONE | first;
        while receives.unfinished() > 0 {
            let place = receives[receives.done].place;
            if let Some(descriptor) = Descriptor::at(&host.memory, *tag, place) {
                descriptor.set_status(status);
            }
            receives.complete(status, &mut host.outbox);
            status = status::DONE | status::OP_RECEIVE | status::FLUSHED;
        }
    }
}
