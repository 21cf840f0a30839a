//! The common case in one go: a sound message of one segment and one packet, with nothing in its
//! way. These make the same checks as the general path, and leave anything else untouched for it.
//!
//! They are compiled once for each kind of link, so that a header stays in registers.

use super::packet::{Endpoint, Header, Kind, Report};
use super::plain::{Message, PlainReceive, SHORT};
use super::queue::Outbox;
use super::send::{Send, Stage};
use super::{Connection, Host, Queues, TURN, Vi, WINDOW};
use crate::descriptor::{Descriptor, Place, status};
use crate::link::{AnyLink, Link, Peek};
use crate::memory::{Memory, Span};
use crate::{Reliability, State, unlikely_if};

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
        self.state != State::Error && self.queue_receive(memory, place).is_some()
    }

    /// The VI must not be in error.
    #[inline(always)]
    pub fn queue_receive(&mut self, memory: &Memory, place: Place) -> Option<()> {
        let descriptor = Descriptor::granted(memory, self.queues.tag, place)?;
        self.queues.receives.try_push(place)?;
        descriptor.set_status(0);
        Some(())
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
        let message @ Message { descriptor, data, length, .. } =
            Message::at(&host.memory, vi.tag, place)?;
        unlikely_if(QUICK && length > SHORT)?;
        unlikely_if(length > host.rules.eager_limit)?;
        unlikely_if(length as usize > vi.attributes.max_transfer)?;
        let header = message.header(connection.peer, connection.local, number);
        let (mark, departed) = match &mut connection.link {
            AnyLink::Shm(link) if QUICK => (link.send_short(&header, data).then_some(0), 0),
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

/// No transfer may be in progress or asked for.
#[inline(always)]
pub(super) fn receive(
    connection: &mut Connection,
    vi: &mut Queues,
    memory: &Memory,
    outbox: &mut Outbox,
) -> Taken {
    let Connection { link, local, peer, traffic, replies, .. } = connection;
    let receiver =
        ExpressReceiver { local: *local, peer: *peer, may_reply: replies.is_empty(), traffic };
    match link {
        AnyLink::Shm(link) => receiver.receive(link, vi, memory, outbox),
        AnyLink::Other(link) => receiver.receive_on_other(&mut **link, vi, memory, outbox),
    }
}

struct ExpressReceiver<'a> {
    local: Endpoint,
    peer: Endpoint,
    may_reply: bool,
    traffic: &'a mut u32,
}

impl ExpressReceiver<'_> {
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
            let Some(receive) = PlainReceive::at_head(vi, memory) else { return Taken::Unusual };
            let Some(room) = receive.room_for(&header, self.local, self.peer) else {
                return Taken::Unusual;
            };
            link.take(room);
            let status = receive.complete(&header);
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
