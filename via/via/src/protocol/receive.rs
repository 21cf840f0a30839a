//! Taking packets in: who sent them, where their payload goes, and completing receives.

use super::admit::{Incoming, Refusal, is_write};
use super::packet::{Header, Kind, Report};
use super::{Session, Step, TURN, TURN_BYTES, VIOLATION, size};
use crate::Reliability;
use crate::descriptor::{Descriptor, status};
use crate::link::{Link, SCRATCH};
use crate::memory::Span;

/// Where the current packet's payload goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sink {
    Nowhere,
    Incoming,
    Read,
}

/// Writes the outcome in a receive descriptor, and returns its status.
#[inline(always)]
pub(super) fn complete(
    head: Descriptor<'_>,
    marks: u32,
    length: u32,
    immediate: Option<u32>,
) -> u32 {
    let mut status = status::DONE | marks;
    if let Some(immediate) = immediate {
        head.set_immediate(immediate);
        status |= status::IMMEDIATE;
    }
    head.set_length(length);
    head.set_status(status);
    status
}

impl<'a> Session<'a> {
    pub(super) fn receive(&mut self) -> Step {
        if (self.connection.unread > 0 || self.connection.is_stalled()) && !self.resume()? {
            return Ok(());
        }
        let (done, mut bytes) = (self.vi.receives.done, 0);
        for _ in 0..TURN {
            let Some(header) = self.connection.link.next()? else { break };
            self.count_traffic();
            bytes += header.payload();
            if !self.on_packet(&header)? || bytes >= TURN_BYTES {
                break;
            }
            // The program may be about to post again: give it the chance before the next message.
            if self.vi.receives.unfinished() == 0 && self.vi.receives.done != done {
                break;
            }
        }
        Ok(())
    }

    /// Takes up what the last turn left, and returns whether the next packet can be read.
    fn resume(&mut self) -> Step<bool> {
        self.answer_requests()?;
        match self.connection.parked.take() {
            Some(header) => {
                let taken = self.on_packet(&header)?;
                if self.connection.parked.is_none() {
                    self.count_traffic();
                }
                // As in `receive`, and so that a backlog does not park again at once.
                Ok(taken && self.vi.receives.unfinished() > 0)
            }
            None => Ok(self.connection.unread == 0 || self.land()?),
        }
    }

    /// Returns whether the next packet can be read.
    fn on_packet(&mut self, header: &Header) -> Step<bool> {
        let kind = header.kind().ok_or(VIOLATION)?;
        let mut sink = Sink::Nowhere;
        if header.to() != self.connection.local {
            // Not for this VI: dropped without a word.
        } else if header.sender() != self.connection.peer {
            let report = self.header(Kind::Report, header.number(), 0);
            let on_receiving_side = !matches!(kind, Kind::GoAhead | Kind::ReadData | Kind::Report);
            self.reply(report.with_report(Report::InvalidSender, on_receiving_side))?;
        } else if let Some(chosen) = self.dispatch(kind, header)? {
            sink = chosen;
        } else {
            self.connection.parked = Some(*header);
            return Ok(false);
        }
        self.connection.unread = header.payload();
        self.connection.sink = sink;
        self.land()
    }

    /// Acts on a packet from the peer. `None` means that it must wait for a receive.
    fn dispatch(&mut self, kind: Kind, header: &Header) -> Step<Option<Sink>> {
        let carries_data = matches!(kind, Kind::Eager | Kind::Data | Kind::ReadData);
        if header.length() as usize > self.vi.attributes.max_transfer
            || header.payload() > if carries_data { header.length() } else { 0 }
        {
            return Err(VIOLATION);
        }
        if matches!(kind, Kind::WriteRequest | Kind::ReadRequest) {
            self.count_remote_operation();
        }
        match kind {
            Kind::Eager => return self.on_eager(header),
            Kind::Data => return self.on_data(header).map(|()| Some(Sink::Incoming)),
            Kind::ReadData => return self.on_read_data(header).map(|()| Some(Sink::Read)),
            Kind::Request | Kind::WriteRequest => self.on_request(header)?,
            Kind::ReadRequest => self.on_read_request(header)?,
            Kind::GoAhead => self.on_go_ahead(header)?,
            Kind::Done => self.on_done(header)?,
            Kind::Report => self.on_report(header)?,
        }
        Ok(Some(Sink::Nowhere))
    }

    fn count_remote_operation(&mut self) {
        self.connection.remote_operations = self.connection.remote_operations.wrapping_add(1);
    }

    fn on_eager(&mut self, header: &Header) -> Step<Option<Sink>> {
        if self.connection.incoming.is_some() || !self.connection.asks.is_empty() {
            return Err(VIOLATION);
        }
        let Some(admitted) = self.admit(header)? else { return Ok(None) };
        self.connection.incoming = Some(Incoming::new(*header, !admitted));
        Ok(Some(Sink::Incoming))
    }

    fn on_data(&mut self, header: &Header) -> Step {
        let incoming = self.connection.incoming.as_mut().ok_or(VIOLATION)?;
        if incoming.header.number() != header.number()
            || header.payload() > incoming.header.length() - incoming.announced
        {
            return Err(VIOLATION);
        }
        incoming.announced += header.payload();
        Ok(())
    }

    fn on_done(&mut self, done: &Header) -> Step {
        let Incoming { header, landed, .. } = self.connection.incoming.ok_or(VIOLATION)?;
        if header.number() != done.number() || landed != header.length() || landed != done.length()
        {
            return Err(VIOLATION);
        }
        self.finish_incoming(done.immediate())
    }

    /// Reads what has come of the current packet's payload, and returns whether that was all.
    fn land(&mut self) -> Step<bool> {
        while self.connection.unread > 0 {
            let landed = match self.connection.sink {
                Sink::Nowhere => self.discard()?,
                Sink::Incoming => self.land_incoming()?,
                Sink::Read => self.land_read()?,
            };
            if landed == 0 {
                return Ok(false);
            }
            self.connection.unread -= landed;
            self.count_traffic();
        }
        match (self.connection.sink, &self.connection.incoming) {
            (Sink::Read, _) => self.after_read_data(),
            (Sink::Incoming, Some(Incoming { header, landed, .. }))
                if header.kind() == Some(Kind::Eager) && *landed == header.length() =>
            {
                self.finish_incoming(header.immediate())?;
            }
            _ => {}
        }
        Ok(true)
    }

    #[inline(never)]
    fn discard(&mut self) -> Step<u32> {
        let mut bin = [0; SCRATCH];
        let bin = Span::of(&mut bin).part(0, self.connection.unread as usize);
        Ok(size(self.connection.link.read(bin)?))
    }

    fn land_incoming(&mut self) -> Step<u32> {
        let mut incoming = self.connection.incoming.ok_or(VIOLATION)?;
        let header = incoming.header;
        let placed = match incoming.refused {
            true => None,
            false if is_write(&header) => self.land_write(&mut incoming)?,
            false => self.land_message()?,
        };
        if placed.is_none() && !incoming.refused {
            // The program withdrew the memory while the data was coming.
            incoming.refused = true;
            self.connection.incoming = Some(incoming);
            let lost_buffer = Refusal::Receive(status::OP_RECEIVE | status::PROTECTION);
            self.refuse(&header, if is_write(&header) { Refusal::Write } else { lost_buffer })?;
        }
        let landed = match placed {
            Some(landed) => landed,
            None => self.discard()?,
        };
        incoming.landed += landed;
        self.connection.incoming = Some(incoming);
        Ok(landed)
    }

    /// `None` means that the memory fails protection.
    fn land_message(&mut self) -> Step<Option<u32>> {
        let connection = &mut *self.connection;
        let Some(piece) = connection.target.piece(self.memory, self.vi.tag, connection.unread)
        else {
            return Ok(None);
        };
        let landed = size(connection.link.read(piece)?);
        connection.target.advance(landed);
        Ok(Some(landed))
    }

    /// `None` means that the memory fails protection.
    fn land_write(&mut self, write: &mut Incoming) -> Step<Option<u32>> {
        self.count_remote_operation();
        let (target, length) = (write.header.remote(), write.header.length());
        let region = self.memory.writable(self.vi.tag, target.handle, target.address, length);
        let (Some(region), true) = (region, self.vi.attributes.access.write) else {
            return Ok(None);
        };
        let (at, unread) = (write.landed as usize, self.connection.unread as usize);
        let body = region.len().saturating_sub(write.last_word.len());
        let last_word = &mut write.last_word[..region.len() - body];
        let landed = if at < body {
            self.connection.link.read(region.part(0, body).part(at, unread))?
        } else {
            self.connection.link.read(Span::of(last_word).part(at - body, unread))?
        };
        if at + landed == region.len() {
            region.part(body, last_word.len()).publish(last_word);
        }
        Ok(Some(size(landed)))
    }

    fn finish_incoming(&mut self, immediate: Option<u32>) -> Step {
        let incoming = self.connection.incoming.take().ok_or(VIOLATION)?;
        let header = incoming.header;
        if incoming.takes_receive() {
            let place = self.vi.receives[self.vi.receives.done].place;
            if Descriptor::at(self.memory, self.vi.tag, place).is_none() {
                return self.refuse(&header, Refusal::Unreachable);
            }
            let immediate = if is_write(&header) { None } else { immediate };
            self.complete_receive(incoming.marks(), header.length(), immediate)?;
        }
        if !incoming.refused {
            self.confirm(header.number())?;
        }
        self.answer_requests()
    }

    pub(super) fn head_receive(&mut self) -> Step<Descriptor<'a>> {
        self.descriptor(self.vi.receives[self.vi.receives.done].place, status::OP_RECEIVE)
    }

    pub(super) fn complete_receive(
        &mut self,
        marks: u32,
        len: u32,
        immediate: Option<u32>,
    ) -> Step {
        let descriptor = self.head_receive()?;
        self.vi.receives.complete(complete(descriptor, marks, len, immediate), self.outbox);
        Ok(())
    }

    pub(super) fn confirm(&mut self, number: u32) -> Step {
        match self.level() {
            Reliability::Reception => self.report(Report::Completion, number),
            _ => Ok(()),
        }
    }

    pub(super) fn report(&mut self, report: Report, number: u32) -> Step {
        self.reply(self.header(Kind::Report, number, 0).with_report(report, true))
    }
}
