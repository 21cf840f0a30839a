//! Deciding whether a message or an RDMA write may come in, and what follows if it may not.

use super::packet::{Header, Kind, Report};
use super::{Break, LOOKAHEAD, Session, Step, VIOLATION};
use crate::descriptor::{Control, Descriptor, Place, control, status};
use crate::{Attributes, FaultKind, Reliability, limits};

/// A request that waits behind the transfer in progress.
#[derive(Clone, Copy, Debug)]
pub(super) struct QueuedRequest {
    header: Header,
    /// Whether the go-ahead has been sent already. The checks are made again when its turn comes.
    granted: bool,
}

/// The transfer in progress.
#[derive(Clone, Copy, Debug)]
pub(super) struct Incoming {
    /// The packet that began it.
    pub header: Header,
    /// Bytes that packet headers have announced, and bytes that have been read.
    pub announced: u32,
    pub landed: u32,
    /// It was refused after its data had been let go, so the data is thrown away.
    pub refused: bool,
    /// The end of an RDMA write, held back until the rest is in place.
    pub last_word: [u8; 8],
}

impl Incoming {
    pub fn new(header: Header, refused: bool) -> Self {
        Self { header, announced: header.payload(), landed: 0, refused, last_word: [0; 8] }
    }

    pub fn takes_receive(&self) -> bool {
        !self.refused && takes_receive(&self.header)
    }

    pub fn is_plain_write(&self) -> bool {
        !self.refused && !takes_receive(&self.header)
    }

    /// The operation that its receive shows.
    pub fn marks(&self) -> u32 {
        if is_write(&self.header) { WRITE_MARKS } else { status::OP_RECEIVE }
    }
}

const WRITE_MARKS: u32 = status::OP_REMOTE_WRITE | status::IMMEDIATE;

pub(super) fn is_write(header: &Header) -> bool {
    header.kind() == Some(Kind::WriteRequest)
}

fn takes_receive(header: &Header) -> bool {
    !is_write(header) || header.immediate().is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    NoReceive,
    /// The receive's control segment fails protection.
    Unreachable,
    /// The receive completes with this status.
    Receive(u32),
    Write,
}

/// The checks on a receive's control segment. The error is a status bit.
#[inline(always)]
fn check_receive_fields(fields: Control, vi: &Attributes) -> Result<(), u32> {
    if fields.control & control::RESERVED != 0 || fields.reserved != 0 {
        return Err(status::FORMAT);
    }
    if usize::from(fields.segments) > limits::SEGMENTS || fields.length as usize > vi.max_transfer {
        return Err(status::LENGTH);
    }
    Ok(())
}

impl Session<'_> {
    /// Judges a transfer against the receive that is `ahead` places behind the head, and changes
    /// nothing but the scratch cursor, which is left holding that receive's segments.
    fn judge(&mut self, header: &Header, ahead: u32) -> Result<(), Refusal> {
        if takes_receive(header) {
            if ahead >= self.vi.receives.unfinished() {
                return Err(Refusal::NoReceive);
            }
            let place = self.vi.receives[self.vi.receives.done.wrapping_add(ahead)].place;
            let descriptor = Descriptor::at(self.memory, self.vi.tag, place);
            let fields = descriptor.ok_or(Refusal::Unreachable)?.control();
            self.check_receive(header, place, fields)
                .map_err(|error| Refusal::Receive(status::OP_RECEIVE | error))?;
        }
        if is_write(header) && !self.may_write(header.remote(), header.length()) {
            return Err(Refusal::Write);
        }
        Ok(())
    }

    /// The error is status bits.
    fn check_receive(&mut self, header: &Header, place: Place, fields: Control) -> Result<(), u32> {
        check_receive_fields(fields, &self.vi.attributes)?;
        let descriptor =
            Descriptor::with_segments(self.memory, self.vi.tag, place, fields.segments);
        let descriptor = descriptor.ok_or(status::PROTECTION)?;
        if fields.control & control::OP_MASK != control::OP_SEND_RECEIVE {
            return Err(status::FORMAT);
        }
        let segments = &mut self.outbox.scratch;
        let room = segments.load(descriptor, 0, fields.segments);
        let to_store = if is_write(header) { 0 } else { header.length() };
        if self.rules.lax {
            segments.trim(to_store);
        }
        if header.length() > 0 && !segments.passes(self.memory, self.vi.tag) {
            return Err(status::PROTECTION);
        }
        if room < to_store.into() {
            return Err(status::LENGTH | header.immediate().map_or(0, |_| status::IMMEDIATE));
        }
        Ok(())
    }

    fn may_write(&self, target: Place, length: u32) -> bool {
        let region = || self.memory.writable(self.vi.tag, target.handle, target.address, length);
        self.vi.attributes.access.write && (length == 0 || region().is_some())
    }

    /// Admits the transfer whose turn it is, or refuses it. `None` means that it must wait.
    pub(super) fn admit(&mut self, header: &Header) -> Step<Option<bool>> {
        match self.judge(header, 0) {
            Ok(()) => {
                std::mem::swap(&mut self.connection.target, &mut self.outbox.scratch);
                if let Some(immediate) = header.immediate()
                    && is_write(header)
                {
                    self.head_receive()?.set_immediate(immediate);
                }
                Ok(Some(true))
            }
            Err(Refusal::NoReceive) if self.waits_for_receives() => Ok(None),
            Err(refusal) => self.refuse(header, refusal).map(|()| Some(false)),
        }
    }

    fn waits_for_receives(&self) -> bool {
        self.rules.lax
            && self.level() != Reliability::Unreliable
            && !self.connection.stall_has_timed_out
    }

    #[cold]
    pub(super) fn refuse(&mut self, header: &Header, refusal: Refusal) -> Step {
        let reliable = self.level() != Reliability::Unreliable;
        let confirms = self.level() == Reliability::Reception;
        let tells = confirms || header.kind() != Some(Kind::Eager);
        let report = match refusal {
            Refusal::NoReceive => {
                if reliable {
                    self.raise(FaultKind::ReceiveQueueEmpty, status::OP_RECEIVE);
                }
                Report::QueueEmpty
            }
            Refusal::Unreachable => {
                if confirms {
                    self.report(Report::Descriptor, header.number())?;
                }
                self.head_receive()?;
                return Err(Break::Error);
            }
            Refusal::Receive(status) => {
                self.complete_receive(status, 0, None)?;
                Report::Descriptor
            }
            Refusal::Write => {
                if takes_receive(header) {
                    self.complete_receive(WRITE_MARKS | status::PROTECTION, 0, None)?;
                } else if reliable {
                    self.raise(FaultKind::WriteRefused, 0);
                }
                Report::Protection
            }
        };
        if tells {
            self.report(report, header.number())?;
        }
        self.break_if_reliable()
    }

    pub(super) fn on_request(&mut self, header: &Header) -> Step {
        if self.connection.asks.len() >= LOOKAHEAD as usize {
            return Err(VIOLATION);
        }
        self.connection.asks.push_back(QueuedRequest { header: *header, granted: false });
        self.answer_requests()
    }

    /// Starts the next request if nothing is in progress, and grants those behind it that would
    /// pass. One that would not must wait its turn, so that its failure cannot cut off the others.
    pub(super) fn answer_requests(&mut self) -> Step {
        while self.connection.incoming.is_none()
            && let Some(&QueuedRequest { header, granted }) = self.connection.asks.front()
        {
            let Some(admitted) = self.admit(&header)? else { return Ok(()) };
            self.connection.asks.pop_front();
            if admitted || granted {
                self.connection.incoming = Some(Incoming::new(header, !admitted));
            }
            if admitted && !granted {
                self.go_ahead(&header)?;
            }
        }
        let mut ahead = u32::from(self.connection.incoming.is_some_and(|i| i.takes_receive()));
        for at in 0..self.connection.asks.len() {
            let QueuedRequest { header, granted } = self.connection.asks[at];
            if !granted {
                if self.judge(&header, ahead).is_err() {
                    break;
                }
                self.connection.asks[at].granted = true;
                self.go_ahead(&header)?;
            }
            ahead += u32::from(takes_receive(&header));
        }
        Ok(())
    }

    fn go_ahead(&mut self, request: &Header) -> Step {
        self.reply(self.header(Kind::GoAhead, request.number(), request.length()))
    }
}
