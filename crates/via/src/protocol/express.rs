//! The common case in one go: a sound message of one segment and one packet, with nothing in its
//! way. These make the same checks as the general path, and leave anything else untouched for it.
//!
//! They are compiled once for each kind of link, so that a header stays in registers.

use super::admit::check_receive_fields;
use super::packet::{Endpoint, Header, Kind, Report};
use super::queue::Outbox;
use super::receive::complete;
use super::send::{Send, Stage};
use super::{Connection, Host, Queues, TURN, Vi, WINDOW};
use crate::descriptor::{Descriptor, Place, control, status};
use crate::link::{AnyLink, Link, Peek};
use crate::memory::{Memory, Span};
use crate::{Reliability, State};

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

    /// With `SHM_ONLY` it makes no indirect call, and leaves other links alone.
    #[inline(always)]
    pub fn send_express<const SHM_ONLY: bool>(
        &mut self,
        host: &mut Host,
        place: Place,
    ) -> Option<Sent> {
        let connection = self.connection.as_mut()?;
        if SHM_ONLY && !matches!(connection.link, AnyLink::Shm(_)) {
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
            AnyLink::Other(_) if SHM_ONLY => return None,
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
            let length = header.length();
            if !header.is_whole_message()
                || header.to() != self.local
                || header.sender() != self.peer
                || length as usize > vi.attributes.max_transfer
                || vi.receives.unfinished() == 0
            {
                return Taken::Unusual;
            }
            let place = vi.receives[vi.receives.done].place;
            let Some(descriptor) = Descriptor::granted(memory, vi.tag, place) else {
                return Taken::Unusual;
            };
            let (fields, segment) = (descriptor.control(), descriptor.segment(0));
            let Some(buffer) =
                memory.granted(vi.tag, segment.handle, segment.address, segment.length)
            else {
                return Taken::Unusual;
            };
            if fields.segments != 1
                || fields.control & control::OP_MASK != control::OP_SEND_RECEIVE
                || check_receive_fields(fields, &vi.attributes).is_err()
                || segment.length < length
            {
                return Taken::Unusual;
            }
            link.take(buffer.part(0, length as usize));
            *self.traffic = self.traffic.wrapping_add(1);
            let status = complete(descriptor, status::OP_RECEIVE, length, header.immediate());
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
