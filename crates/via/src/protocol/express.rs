//! The common case in one go: a sound message of one segment and one packet, with nothing in its
//! way. These make the same checks as the general path, and leave anything else untouched for it.
//!
//! They are compiled once for each kind of link, so that a header stays in registers.

use super::admit::check_receive_fields;
use super::packet::{Endpoint, Header, Kind, Report};
use super::queue::{Finished, Outbox};
use super::receive::complete;
use super::send::{Send, Stage};
use super::{Connection, Host, Queues, TURN, Vi, WINDOW};
use crate::descriptor::{Descriptor, Place, control, status};
use crate::link::{AnyLink, Link, Peek};
use crate::memory::{Memory, Span};
use crate::{Reliability, State};

/// The longest message that is copied without a call. The quickest paths take only these, and so
/// keep their values in registers.
const SHORT: u32 = 64;

/// How a turn of express receiving ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Taken {
    /// There is no more to take in this turn.
    All,
    /// The next packet needs the general path.
    Unusual,
    /// The message with this number is in, and the link has no room for its completion report.
    Unconfirmed(u32),
}

/// What became of a send that the express path took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    Completed,
    /// It waits for its completion report, or in a link that gathers packets.
    Unfinished,
}

impl Vi {
    /// Returns whether the receive was posted.
    #[inline(always)]
    pub fn post_receive_express(&mut self, memory: &Memory, place: Place) -> bool {
        let Queues { receives, tag, .. } = &mut self.queues;
        let Some(descriptor) = Descriptor::granted(memory, *tag, place) else { return false };
        if self.state == State::Error || receives.try_push(place).is_none() {
            return false;
        }
        descriptor.set_status(0);
        true
    }

    /// Takes a short message from shared memory into the head receive, and dequeues that at once.
    /// `Some(None)` means that a whole turn would find nothing to do, and `None` that one is needed.
    ///
    /// The receive is checked first, while the message's cache line is still on its way.
    #[inline(always)]
    pub fn receive_directly(&mut self, memory: &Memory) -> Option<Option<Finished>> {
        let (connection, vi) = (self.connection.as_mut()?, &mut self.queues);
        if !connection.is_between_transfers()
            || !connection.has_nothing_to_send(vi)
            || !vi.receives.can_bypass()
            || vi.attributes.reliability == Reliability::Reception
        {
            return None;
        }
        let AnyLink::Shm(link) = &mut connection.link else { return None };
        let vacancy = Vacancy::at_head(vi, memory)?;
        let header = match link.peek() {
            Peek::Whole(header) if header.payload() <= SHORT => header,
            Peek::Nothing => return Some(None),
            _ => return None,
        };
        let status = vacancy.fill(link, header, connection.local, connection.peer)?;
        connection.traffic = connection.traffic.wrapping_add(1);
        vi.receives.bypass();
        Some(Some(Finished { descriptor: vacancy.address, status }))
    }

    /// With `QUICK` it takes only a short message over shared memory, and makes no call for it.
    #[inline(always)]
    pub fn send_express<const QUICK: bool>(
        &mut self,
        host: &mut Host,
        place: Place,
    ) -> Option<Sent> {
        let connection = self.connection.as_mut()?;
        if QUICK && !matches!(connection.link, AnyLink::Shm(_)) {
            return None;
        }
        let (vi, number) = (&mut self.queues, connection.next);
        if number != vi.sends.tail || vi.sends.unfinished() >= WINDOW || !vi.sends.has_room() {
            return None;
        }
        let descriptor = Descriptor::granted(&host.memory, vi.tag, place)?;
        let (fields, segment) = (descriptor.control(), descriptor.segment(0));
        let data = host.memory.granted(vi.tag, segment.handle, segment.address, segment.length)?;
        if fields.control & !control::IMMEDIATE != 0
            || fields.reserved != 0
            || fields.segments != 1
            || fields.length != segment.length
            || (QUICK && segment.length > SHORT)
            || fields.length > host.rules.eager_limit
            || fields.length as usize > vi.attributes.max_transfer
        {
            return None;
        }
        let header =
            Header::new(Kind::Eager, connection.peer, connection.local, number, segment.length)
                .with_payload(segment.length)
                .with_immediate((fields.control != 0).then_some(fields.immediate));
        let (mark, departed) = match &mut connection.link {
            AnyLink::Shm(link) => offer(link, header, data),
            AnyLink::Other(_) if QUICK => return None,
            AnyLink::Other(link) => offer(&mut **link, header, data),
        };
        let mark = mark?;
        connection.next = number.wrapping_add(1);
        connection.unasked = connection.next;
        connection.traffic = connection.traffic.wrapping_add(1);
        let confirms = vi.attributes.reliability == Reliability::Reception;
        if !confirms && mark == departed && vi.sends.done == number {
            descriptor.set_status(status::DONE);
            vi.sends.push_completed(place, status::DONE, &mut host.outbox);
            Some(Sent::Completed)
        } else {
            descriptor.set_status(0);
            let stage = if confirms { Stage::Awaiting } else { Stage::Leaving };
            vi.sends.push(place, Send::sent(stage, mark));
            Some(Sent::Unfinished)
        }
    }
}

/// Returns the packet's mark if it was taken, and how far the link has got.
#[inline(always)]
fn offer<L: Link + ?Sized>(link: &mut L, header: Header, data: Span<'_>) -> (Option<u64>, u64) {
    let taken = header.payload() <= link.max_payload() && link.send(&header, data);
    (taken.then(|| link.accepted()), link.departed())
}

/// A sound receive of one segment.
struct Vacancy<'m> {
    address: u64,
    descriptor: Descriptor<'m>,
    /// No longer than the VI's messages may be.
    buffer: Span<'m>,
}

impl<'m> Vacancy<'m> {
    #[inline(always)]
    fn at_head(vi: &Queues, memory: &'m Memory) -> Option<Self> {
        let place = vi.receives.oldest_unfinished()?;
        let descriptor = Descriptor::granted(memory, vi.tag, place)?;
        let (fields, segment) = (descriptor.control(), descriptor.segment(0));
        let buffer = memory.granted(vi.tag, segment.handle, segment.address, segment.length)?;
        let is_sound = fields.segments == 1
            && fields.control & control::OP_MASK == control::OP_SEND_RECEIVE
            && check_receive_fields(fields, &vi.attributes).is_ok();
        let buffer = buffer.part(0, vi.attributes.max_transfer);
        is_sound.then_some(Self { address: place.address, descriptor, buffer })
    }

    /// Takes the packet that the link showed, if it is a message from the peer that fits. Returns
    /// the status that it gave the descriptor.
    #[inline(always)]
    fn fill<L: Link + ?Sized>(
        &self,
        link: &mut L,
        header: Header,
        local: Endpoint,
        peer: Endpoint,
    ) -> Option<u32> {
        let length = header.payload();
        if !header.is_whole_message()
            || header.to() != local
            || header.sender() != peer
            || length as usize > self.buffer.len()
        {
            return None;
        }
        link.take(self.buffer.part(0, length as usize));
        Some(complete(self.descriptor, status::OP_RECEIVE, length, header.immediate()))
    }
}

/// No transfer may be in progress or asked for.
#[inline(always)]
pub(super) fn receive(
    connection: &mut Connection,
    vi: &mut Queues,
    memory: &Memory,
    outbox: &mut Outbox,
) -> Taken {
    let Connection { link, local, peer, traffic, replies, .. } = connection;
    let lane = Lane { local: *local, peer: *peer, may_reply: replies.is_empty(), traffic };
    match link {
        AnyLink::Shm(link) => lane.receive(link, vi, memory, outbox),
        AnyLink::Other(link) => lane.receive_on_other(&mut **link, vi, memory, outbox),
    }
}

struct Lane<'a> {
    local: Endpoint,
    peer: Endpoint,
    may_reply: bool,
    traffic: &'a mut u32,
}

impl Lane<'_> {
    #[inline(never)]
    fn receive_on_other(
        self,
        link: &mut dyn Link,
        vi: &mut Queues,
        memory: &Memory,
        outbox: &mut Outbox,
    ) -> Taken {
        self.receive(link, vi, memory, outbox)
    }

    #[inline(always)]
    fn receive<L: Link + ?Sized>(
        self,
        link: &mut L,
        vi: &mut Queues,
        memory: &Memory,
        outbox: &mut Outbox,
    ) -> Taken {
        for _ in 0..TURN {
            let header = match link.peek() {
                Peek::Whole(header) => header,
                Peek::Nothing => break,
                Peek::Other => return Taken::Unusual,
            };
            let vacancy = Vacancy::at_head(vi, memory);
            let Some(status) = vacancy.and_then(|it| it.fill(link, header, self.local, self.peer))
            else {
                return Taken::Unusual;
            };
            *self.traffic = self.traffic.wrapping_add(1);
            vi.receives.complete(status, outbox);
            if vi.attributes.reliability == Reliability::Reception {
                let report = Header::new(Kind::Report, self.peer, self.local, header.number(), 0);
                let report = report.with_report(Report::Completion, true);
                if !self.may_reply || !link.send(&report, Span::EMPTY) {
                    return Taken::Unconfirmed(header.number());
                }
            }
            if vi.receives.unfinished() == 0 {
                break;
            }
        }
        Taken::All
    }
}
