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
use crate::link::shm::ShmLink;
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

    #[inline(always)]
    pub fn send_express(&mut self, host: &mut Host, place: Place) -> Option<()> {
        let connection = self.connection.as_mut()?;
        let (vi, number) = (&mut self.queues, connection.next);
        if number != vi.sends.tail || vi.sends.unfinished() >= WINDOW || !vi.sends.has_room() {
            return None;
        }
        let message @ Message { descriptor, data, length, .. } =
            Message::at(&host.memory, vi.tag, place)?;
        unlikely_if(length > host.rules.eager_limit)?;
        unlikely_if(length as usize > vi.attributes.max_transfer)?;
        let header = message.header(connection.peer, connection.local, number);
        let (mark, departed) = match &mut connection.link {
            AnyLink::Shm(link) => offer(link, header, data),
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
        } else {
            descriptor.set_status(0);
            let stage = if confirms { Stage::Awaiting } else { Stage::Leaving };
            vi.sends.push(place, Send::sent(stage, mark));
        }
        Some(())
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
        AnyLink::Shm(link) => {
            if vi.attributes.reliability != Reliability::Reception && link.has_packet() {
                let count = receiver.receive_short(link, vi, memory);
                if count > 0 {
                    *receiver.traffic = receiver.traffic.wrapping_add(count);
                    vi.receives.announce(count, outbox);
                    return Taken::All;
                }
            }
            receiver.receive(link, vi, memory, outbox)
        }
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
    /// Takes a run of short messages that need no report, and returns how many there were.
    #[inline(never)]
    fn receive_short(&self, link: &mut ShmLink, vi: &mut Queues, memory: &Memory) -> u32 {
        let (tag, max_transfer, local, peer) =
            (vi.tag, vi.attributes.max_transfer, self.local, self.peer);
        link.take_run(
            #[inline(always)]
            |run| {
                vi.receives.complete_while(
                    TURN,
                    #[inline(always)]
                    |place| {
                        let header = run.peek()?;
                        let receive = PlainReceive::at(memory, tag, max_transfer, place)?;
                        unlikely_if(header.payload() > SHORT)?;
                        run.take(receive.room_for(&header, local, peer)?);
                        Some(receive.complete(&header))
                    },
                )
            },
        )
    }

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
