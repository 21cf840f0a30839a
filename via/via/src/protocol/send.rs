//! The send queue: checking descriptors, asking, moving data, and completing in order.

use super::packet::{Header, Kind, Report};
use super::{
    Break, Connection, LOOKAHEAD, Session, Step, TURN, TURN_BYTES, VIOLATION, Vi, WINDOW, size,
};
use crate::descriptor::{Control, Cursor, Descriptor, Place, control, status};
use crate::link::Link;
use crate::memory::{Memory, Span};
use crate::slab::Key;
use crate::{Reliability, limits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Method {
    #[default]
    Eager,
    Rendezvous,
    Write,
    Read,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Queued,
    Asked,
    Granted,
    Moving,
    /// The link has all of it, and may still hold some.
    Leaving,
    /// Waits for the completion report, or for the data of a read.
    Awaiting,
    /// The entry's status holds its errors, if any.
    Finished,
}

/// What a send descriptor said when it was posted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Send {
    pub(super) method: Method,
    pub(super) stage: Stage,
    fenced: bool,
    segments: u16,
    pub(super) length: u32,
    immediate: Option<u32>,
    remote: Place,
    /// Once the link has all of it: how far the link must have got.
    pub(super) mark: u64,
}

impl Send {
    /// Enough to complete a descriptor that is not carried out.
    pub(super) fn unsent(fields: Control) -> Self {
        let method = match fields.control & control::OP_MASK {
            control::OP_WRITE => Method::Write,
            control::OP_READ => Method::Read,
            _ => Method::Eager,
        };
        Self { method, ..Self::default() }
    }

    /// A message that the link has taken whole.
    #[inline]
    pub(super) fn sent(stage: Stage, mark: u64) -> Self {
        Self { stage, mark, ..Self::default() }
    }

    pub(super) fn operation(&self) -> u32 {
        match self.method {
            Method::Eager | Method::Rendezvous => status::OP_SEND,
            Method::Write => status::OP_WRITE,
            Method::Read => status::OP_READ,
        }
    }

    fn asks(&self) -> bool {
        matches!(self.method, Method::Rendezvous | Method::Write)
    }

    /// Copies the data segments into a cursor and checks them. The error is a status bit.
    pub(super) fn load(
        &self,
        cursor: &mut Cursor,
        memory: &Memory,
        tag: Key,
        place: Place,
    ) -> Result<(), u32> {
        let descriptor = Descriptor::with_segments(memory, tag, place, self.segments);
        let first = u16::from(matches!(self.method, Method::Write | Method::Read));
        let sum = cursor.load(descriptor.ok_or(status::PROTECTION)?, first, self.segments);
        if sum != u64::from(self.length) {
            return Err(status::LENGTH);
        }
        if cursor.passes(memory, tag) { Ok(()) } else { Err(status::PROTECTION) }
    }
}

impl Vi {
    /// Whether the oldest unfinished send has left the link.
    pub fn has_sends_to_retire(&self) -> bool {
        let sends = &self.queues.sends;
        let has_left = |connection: &Connection| {
            let Send { stage, mark, .. } = sends[sends.done].work;
            stage == Stage::Leaving && mark <= connection.link.departed()
        };
        sends.unfinished() > 0 && self.connection.as_ref().is_some_and(has_left)
    }
}

impl Session<'_> {
    #[inline]
    fn stage_once_sent(&self) -> Stage {
        if self.level() == Reliability::Reception { Stage::Awaiting } else { Stage::Leaving }
    }

    pub(super) fn enqueue(&mut self, place: Place) -> Step {
        let fields = self.descriptor(place, status::OP_SEND)?.control();
        let number = self.vi.sends.tail;
        match self.check_send(place, fields) {
            Ok(send) => self.vi.sends.push(place, send),
            Err(error) => {
                self.vi.sends.push(place, Send { stage: Stage::Finished, ..Send::unsent(fields) });
                self.vi.sends[number].status = error;
            }
        }
        self.transmit()
    }

    /// The error is a status bit.
    fn check_send(&mut self, place: Place, fields: Control) -> Result<Send, u32> {
        let immediate = (fields.control & control::IMMEDIATE != 0).then_some(fields.immediate);
        let method = match fields.control & control::OP_MASK {
            control::OP_SEND_RECEIVE if fields.length <= self.rules.eager_limit => Method::Eager,
            control::OP_SEND_RECEIVE => Method::Rendezvous,
            control::OP_WRITE => Method::Write,
            control::OP_READ if immediate.is_none() && self.level() != Reliability::Unreliable => {
                Method::Read
            }
            _ => return Err(status::FORMAT),
        };
        let is_rdma = matches!(method, Method::Write | Method::Read);
        if fields.control & control::RESERVED != 0
            || fields.reserved != 0
            || (is_rdma && fields.segments == 0)
        {
            return Err(status::FORMAT);
        }
        if usize::from(fields.segments) > limits::SEGMENTS
            || fields.length as usize > self.vi.attributes.max_transfer
        {
            return Err(status::LENGTH);
        }
        let mut remote = Place::default();
        if is_rdma {
            let descriptor = Descriptor::with_segments(self.memory, self.vi.tag, place, 1);
            let segment = descriptor.ok_or(status::PROTECTION)?.segment(0);
            if segment.length != 0 && !self.rules.lax {
                return Err(status::FORMAT);
            }
            remote = Place { address: segment.address, handle: segment.handle };
        }
        let fenced = fields.control & control::FENCE != 0;
        let Control { segments, length, .. } = fields;
        let send = Send { method, fenced, segments, length, immediate, remote, ..Send::default() };
        send.load(&mut self.outbox.scratch, self.memory, self.vi.tag, place)?;
        Ok(send)
    }

    pub(super) fn transmit(&mut self) -> Step {
        self.connection.blocked = false;
        self.connection.spent = 0;
        while let Some(&reply) = self.connection.replies.front()
            && self.emit(reply, Span::EMPTY)
        {
            self.connection.replies.pop_front();
        }
        self.retire()?;
        let mut moved = false;
        for _ in 0..TURN {
            // Reads and sends take turns, so that neither starves the other.
            moved = !self.connection.blocked && (self.serve_read()? | self.send_packet()?);
            if !moved || self.connection.spent >= TURN_BYTES {
                break;
            }
        }
        self.connection.link.flush();
        let window_was_full = self.connection.next.wrapping_sub(self.vi.sends.done) >= WINDOW;
        let done = self.vi.sends.done;
        self.retire()?;
        self.connection.unspent = moved || (window_was_full && self.vi.sends.done != done);
        Ok(())
    }

    fn may_start(&self, number: u32) -> bool {
        let held_by_fence =
            self.vi.sends[number].work.fenced && self.connection.reads.awaited() > 0;
        !held_by_fence && number.wrapping_sub(self.vi.sends.done) < WINDOW
    }

    /// Sends the requests of as many consecutive asking sends as may be outstanding.
    fn ask_ahead(&mut self) {
        loop {
            let number = self.connection.unasked;
            if number == self.vi.sends.tail
                || number.wrapping_sub(self.connection.next) >= LOOKAHEAD
            {
                return;
            }
            let send = self.vi.sends[number].work;
            if send.stage != Stage::Queued || !send.asks() || !self.may_start(number) {
                return;
            }
            let header = if send.method == Method::Write {
                let header = self.header(Kind::WriteRequest, number, send.length);
                header.with_remote(send.remote).with_immediate(send.immediate)
            } else {
                self.header(Kind::Request, number, send.length)
            };
            if !self.emit(header, Span::EMPTY) {
                return;
            }
            self.vi.sends[number].work.stage = Stage::Asked;
            self.connection.unasked = number.wrapping_add(1);
        }
    }

    /// Takes the next send one step further, and returns whether it could.
    fn send_packet(&mut self) -> Step<bool> {
        self.ask_ahead();
        let number = self.connection.next;
        if number == self.vi.sends.tail || self.connection.blocked {
            return Ok(false);
        }
        let send = self.vi.sends[number].work;
        match send.stage {
            Stage::Queued if send.asks() || !self.may_start(number) => Ok(false),
            Stage::Queued if send.method == Method::Read => {
                let header = self.header(Kind::ReadRequest, number, send.length);
                let started = self.start_read(header.with_remote(send.remote));
                Ok(started && self.pass(Stage::Awaiting))
            }
            Stage::Queued | Stage::Granted => self.begin(number, send),
            Stage::Moving => self.move_data(number, send),
            // On a reliable VI nothing may follow a failed send.
            Stage::Finished if self.level() == Reliability::Unreliable => {
                Ok(self.pass(Stage::Finished))
            }
            _ => Ok(false),
        }
    }

    /// Leaves the next send in `stage`, and goes on to the one after.
    fn pass(&mut self, stage: Stage) -> bool {
        let connection = &mut *self.connection;
        let send = &mut self.vi.sends[connection.next].work;
        send.stage = stage;
        send.mark = connection.link.accepted();
        if connection.unasked == connection.next {
            connection.unasked = connection.next.wrapping_add(1);
        }
        connection.next = connection.next.wrapping_add(1);
        true
    }

    fn begin(&mut self, number: u32, send: Send) -> Step<bool> {
        let entry = &mut self.vi.sends[number];
        self.connection.sent = 0;
        if let Err(error) =
            send.load(&mut self.connection.source, self.memory, self.vi.tag, entry.place)
        {
            entry.status = error;
            entry.work.stage = Stage::Finished;
            // The peer expects data that it has agreed to.
            return if send.asks() { Err(Break::Error) } else { Ok(true) };
        }
        entry.work.stage = Stage::Moving;
        self.move_data(number, send)
    }

    fn move_data(&mut self, number: u32, send: Send) -> Step<bool> {
        let sent = self.connection.sent;
        if send.asks() && sent == send.length {
            let done = self.header(Kind::Done, number, sent).with_immediate(send.immediate);
            return Ok(self.emit(done, Span::EMPTY) && self.pass(self.stage_once_sent()));
        }
        let most = self.connection.link.max_payload();
        let piece = match self.connection.source.piece(self.memory, self.vi.tag, most) {
            Some(piece) => piece,
            None if send.length == 0 => Span::EMPTY,
            None => {
                self.vi.sends[number].status = status::PROTECTION;
                return Err(Break::Error);
            }
        };
        let header = if sent == 0 && !send.asks() {
            self.header(Kind::Eager, number, send.length).with_immediate(send.immediate)
        } else {
            self.header(Kind::Data, number, send.length)
        };
        if !self.emit(header, piece) {
            return Ok(false);
        }
        self.connection.source.advance(size(piece.len()));
        self.connection.sent += size(piece.len());
        if !send.asks() && self.connection.sent == send.length {
            self.pass(self.stage_once_sent());
        }
        Ok(true)
    }

    /// Completes, in order, the sends that are over.
    pub(super) fn retire(&mut self) -> Step {
        while self.vi.sends.unfinished() > 0 {
            let number = self.vi.sends.done;
            let entry = &self.vi.sends[number];
            match entry.work.stage {
                // Whatever the peer reports, it must have lost its access to the payload.
                Stage::Finished | Stage::Leaving
                    if entry.work.mark <= self.connection.link.departed() => {}
                _ => break,
            }
            let (place, operation, errors) = (entry.place, entry.work.operation(), entry.status);
            if errors != 0 {
                self.break_if_reliable()?;
            }
            if number == self.connection.next {
                self.pass(Stage::Finished);
            }
            let descriptor = self.descriptor(place, operation);
            let descriptor =
                descriptor.inspect_err(|_| self.vi.sends[number].status = status::PROTECTION)?;
            let status = status::DONE | operation | errors;
            descriptor.set_status(status);
            self.vi.sends.complete(status, self.outbox);
        }
        Ok(())
    }

    /// The send that a reply names, if it has started and not completed.
    fn started(&self, number: u32) -> Option<Send> {
        let position = number.wrapping_sub(self.vi.sends.done);
        let send = (position < self.vi.sends.unfinished()).then(|| self.vi.sends[number].work)?;
        (send.stage != Stage::Queued).then_some(send)
    }

    pub(super) fn on_go_ahead(&mut self, header: &Header) -> Step {
        let send = self.started(header.number()).ok_or(VIOLATION)?;
        if send.stage != Stage::Asked || send.length != header.length() {
            return Err(VIOLATION);
        }
        self.vi.sends[header.number()].work.stage = Stage::Granted;
        Ok(())
    }

    pub(super) fn on_report(&mut self, header: &Header) -> Step {
        let number = header.number();
        let error = match header.report().ok_or(VIOLATION)? {
            Report::InvalidSender => return Ok(()),
            _ if !header.is_from_receiving_side() => return Err(VIOLATION),
            Report::QueueEmpty | Report::Descriptor => status::REMOTE_DESCRIPTOR,
            Report::Protection => status::RDMA_PROTECTION,
            Report::Completion => {
                let send = self.started(number).ok_or(VIOLATION)?;
                if send.stage != Stage::Awaiting || send.method == Method::Read {
                    return Err(VIOLATION);
                }
                self.vi.sends[number].work.stage = Stage::Finished;
                return Ok(());
            }
        };
        if let Some(send) = self.started(number) {
            let entry = &mut self.vi.sends[number];
            entry.status = error;
            // After a go-ahead the peer expects the data all the same, and discards it.
            if send.stage == Stage::Asked {
                entry.work.stage = Stage::Finished;
            }
        }
        self.break_if_reliable()
    }
}
