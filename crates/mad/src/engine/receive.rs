//! Decides what a datagram is: a reply that counts, another program's request, or a drop.

use std::time::Instant;

use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::{DATA_OFFSET, MAX_UNICAST_LID, sa};
use fabwatch_wire::{Class, Layout, Lid, MadHeader, Status, opa};

use super::clock::{Nanos, Time};
use super::transactions::SentCopy;
use super::{Engine, Key};
use crate::request::is_opa;
use crate::{Address, Event, Incoming, MAX_MAD_LEN, Mad};

/// More than any real chain, and it ends a circle.
const MAX_REDIRECTS: u8 = 4;

impl<T> Engine<T> {
    /// Takes in a datagram. Any bytes are safe: what does not fit is counted in [`Self::stats`].
    pub fn handle_datagram(&mut self, now: Instant, from: Address, mad: &[u8]) {
        let Some(header) = MadHeader::parse(mad).ok().filter(|_| mad.len() <= MAX_MAD_LEN) else {
            self.stats.strays += 1;
            return;
        };
        if !header.method().is_response() {
            self.events.push_back(Event::Incoming(Incoming { from, mad: Mad::copy_of(mad) }));
            return;
        }
        let (id, now) = (header.low_transaction_id(), self.clock.time(now));
        let Some(&copy) = self.transactions.get(id) else { return self.drop_reply(id) };
        let Some(live) = &self.requests[copy.slot].live else {
            self.drop_reply(id);
            return self.handle_lingering_reply(now.nanos, id, &copy);
        };
        // A directed route is its own address, and is compared in place of the source.
        let source_fits = header.class() == Class::SMP_DIRECTED || copy.to.is_port_of(&from);
        if !source_fits || !live.check.fits(&live.mad, header, mad) {
            self.stats.mismatched += 1;
        } else if self.transactions.note_reply(id) == Some(false) {
            self.stats.duplicates += 1;
        } else {
            self.record_round_trip(now.nanos, &copy);
            self.note_loss(id, &copy);
            self.settle(id, copy.slot);
            self.handle_reply(now, &copy, header, mad);
        }
    }

    /// Takes in the transport's word that the request which starts with `mad` will get no reply.
    /// That frees its place in the window; it is resent no sooner for it.
    pub fn handle_lost(&mut self, mad: &[u8]) {
        let Ok(id) = MadHeader::parse(mad).map(MadHeader::low_transaction_id) else { return };
        if let Some(slot) = self.transactions.get(id).map(|copy| copy.slot) {
            self.settle(id, slot);
        }
    }

    fn drop_reply(&mut self, id: u32) {
        match self.transactions.note_reply(id) {
            Some(true) => self.stats.late += 1,
            Some(false) => self.stats.duplicates += 1,
            None => self.stats.strays += 1,
        }
    }

    fn handle_lingering_reply(&mut self, now: Nanos, id: u32, copy: &SentCopy) {
        if !copy.settled {
            self.record_round_trip(now, copy);
            // The agent is working through our copies: the last one deserves more time.
            self.linger(now, copy.slot);
            self.settle(id, copy.slot);
        }
    }

    /// One copy has left the fabric. If it was the request's latest, so has the request.
    #[inline]
    fn settle(&mut self, id: u32, slot: usize) {
        self.transactions.settle(id);
        let pending = &self.requests[slot];
        if pending.last_copy == Some(id) {
            if pending.live.is_some() { self.leave_lane(slot) } else { self.release(slot) }
        }
    }

    #[inline]
    fn record_round_trip(&mut self, now: Nanos, copy: &SentCopy) {
        let pending = &self.requests[copy.slot];
        let sample = now.saturating_sub(copy.sent.nanos);
        self.agents[pending.agent].round_trip.record(sample);
        let lane = &mut self.lanes[pending.lane];
        lane.round_trip.record(sample);
        if sample >= lane.slowest_of_late(now) {
            lane.slowest = Some((sample, now));
        }
        lane.answered_up_to = lane.answered_up_to.max(Some(copy.sent.nanos));
    }

    fn handle_reply(&mut self, now: Time, copy: &SentCopy, header: &MadHeader, mad: &[u8]) {
        let status = header.status();
        if status == Status::OK {
            return self.end(now, copy.slot, Ok(mad), Some(copy.sent));
        }
        let pending = &mut self.requests[copy.slot];
        let Some(live) = &mut pending.live else { return };
        if status.is_busy() {
            // The resend timer is the back-off.
            live.busy = Some(status);
            self.stats.busy += 1;
            return;
        }
        if status.is_redirect() {
            let target =
                if live.redirects < MAX_REDIRECTS { redirection(header, mad) } else { None };
            self.agents[pending.agent].redirect = target.map(Box::new);
            if target.is_some() {
                live.redirects += 1;
                self.stats.redirects += 1;
                let key = Key { serial: pending.serial, slot: copy.slot };
                return self.queue_resend(key);
            }
        }
        self.end(now, copy.slot, Ok(mad), Some(copy.sent));
    }
}

/// Where a reply with the redirect bit points. A GID alone is not followed.
fn redirection(header: &MadHeader, mad: &[u8]) -> Option<Address> {
    macro_rules! target {
        ($info:expr, $max_lid:expr) => {{
            let info = $info.ok().filter(|info| (1..=$max_lid).contains(&info.redirect_lid()))?;
            Address {
                qp: info.redirect_qp(),
                qkey: info.redirect_qkey(),
                sl: Some(info.redirect_sl()),
                pkey: Some(info.redirect_pkey()).filter(|pkey| pkey & 0x7FFF != 0),
                ..Address::general(Lid(info.redirect_lid().into()))
            }
        }};
    }
    let data = mad.get(match header.class() {
        Class::SA => sa::RECORD_OFFSET..,
        _ if is_opa(header) => opa::perf::DATA_OFFSET..,
        _ => DATA_OFFSET..,
    })?;
    let target = if is_opa(header) {
        target!(opa::perf::ClassPortInfo::parse(data), opa::MAX_UNICAST_LID)
    } else {
        target!(ClassPortInfo::parse(data), MAX_UNICAST_LID)
    };
    (target.qp != 0 && !header.class().is_smp()).then_some(target)
}
