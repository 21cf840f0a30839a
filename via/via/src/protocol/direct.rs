//! The shortest paths: a short message over shared memory, with no report to send.
//! Whether a VI may take them is asked apart, so that the answer can be remembered.

use super::packet::Header;
use super::plain::{Message, PlainReceive, SHORT};
use super::queue::Finished;
use super::{Connection, Rules, Vi, size};
use crate::descriptor::{Place, status};
use crate::link::{AnyLink, Peek};
use crate::memory::Memory;
use crate::{Reliability, unlikely_if};

impl Vi {
    /// The connection, if it shares memory and needs no reports.
    #[inline(always)]
    fn direct_connection(&self) -> Option<&Connection> {
        let connection = self.connection.as_ref()?;
        let confirms = self.queues.attributes.reliability == Reliability::Reception;
        (matches!(connection.link, AnyLink::Shm(_)) && !confirms).then_some(connection)
    }

    #[inline(always)]
    pub fn may_receive_directly(&self) -> bool {
        self.direct_connection().is_some_and(|connection| {
            connection.is_between_transfers()
                && connection.has_nothing_to_send(&self.queues)
                && self.queues.receives.can_bypass()
        })
    }

    /// Takes a short message from shared memory into the head receive, and dequeues that at once.
    /// `Some(None)` means that a whole turn would find nothing to do, and `None` that one is needed.
    #[inline(always)]
    pub fn receive_directly(&mut self, memory: &Memory) -> Option<Option<Finished>> {
        self.may_receive_directly().then(|| self.take_directly(memory))?
    }

    /// `receive_directly`, where `may_receive_directly` is known to hold. It still does afterwards.
    ///
    /// The receive is checked first, while the message's cache line is still on its way.
    #[inline(always)]
    pub fn take_directly(&mut self, memory: &Memory) -> Option<Option<Finished>> {
        let (connection, vi) = (self.connection.as_mut()?, &mut self.queues);
        let AnyLink::Shm(link) = &mut connection.link else { return None };
        let receive = PlainReceive::at_head(vi, memory)?;
        let accept = |header: &Header| {
            unlikely_if(header.payload() > SHORT)?;
            receive.room_for(header, connection.local, connection.peer)
        };
        let header = match link.take_short(accept) {
            Peek::Whole(header) => header,
            Peek::Nothing => return Some(None),
            Peek::Other => return None,
        };
        let status = receive.complete(&header);
        connection.traffic = connection.traffic.wrapping_add(1);
        vi.receives.bypass();
        link.repay();
        Some(Some(Finished { descriptor: receive.descriptor.address(), status }))
    }

    #[inline(always)]
    pub fn may_send_directly(&self) -> bool {
        let sends = &self.queues.sends;
        let is_idle = |it: &Connection| it.next == sends.tail && sends.unfinished() == 0;
        self.direct_connection().is_some_and(is_idle)
    }

    /// Whether, besides, no completion queue or waiter must hear of the send.
    pub fn may_send_unannounced(&self) -> bool {
        self.may_send_directly() && !self.queues.sends.is_announced()
    }

    #[inline(always)]
    pub fn longest_direct_send(&self, rules: Rules) -> u32 {
        SHORT.min(rules.eager_limit).min(size(self.queues.attributes.max_transfer))
    }

    /// Sends and completes a short message, where `may_send_directly` is known to hold. It still
    /// does afterwards. The completion is left for the caller to announce.
    #[inline(always)]
    pub fn send_directly(&mut self, memory: &Memory, place: Place, longest: u32) -> Option<()> {
        let (connection, vi) = (self.connection.as_mut()?, &mut self.queues);
        let AnyLink::Shm(link) = &mut connection.link else { return None };
        let message = Message::at(memory, vi.tag, place)?;
        // `longest` is no more than this, but the compiler cannot know.
        unlikely_if(message.length > SHORT)?;
        unlikely_if(message.length > longest)?;
        let number = vi.sends.tail;
        let entry = vi.sends.next_entry()?;
        entry.place.address = place.address;
        entry.status = status::DONE;
        let header = message.header(connection.peer, connection.local, number);
        unlikely_if(!link.send_short(&header, message.data))?;
        message.descriptor.set_status(status::DONE);
        let next = number.wrapping_add(1);
        vi.sends.tail = next;
        vi.sends.done = next;
        connection.next = next;
        connection.unasked = next;
        connection.traffic = connection.traffic.wrapping_add(1);
        Some(())
    }
}
