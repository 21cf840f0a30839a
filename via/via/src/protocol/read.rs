//! RDMA read, at the reader and at the source.

use std::collections::VecDeque;

use super::packet::{Header, Kind, Report};
use super::send::Stage;
use super::{Break, Session, Step, VIOLATION, size};
use crate::descriptor::{Cursor, Place, status};
use crate::link::Link;
use crate::memory::Span;
use crate::{FaultKind, Reliability};

/// Reads that one side may have unanswered.
const OUTSTANDING: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Reads {
    /// The numbers of our reads, which are answered in order.
    awaited: VecDeque<u32>,
    target: Cursor,
    /// Bytes of the oldest that are still to come, once its first packet has.
    missing: Option<u32>,
    owed: VecDeque<Owed>,
}

/// What is left of one of the peer's reads.
#[derive(Clone, Copy, Debug)]
struct Owed {
    number: u32,
    source: Place,
    length: u32,
}

impl Reads {
    pub fn awaited(&self) -> usize {
        self.awaited.len()
    }

    #[inline]
    pub fn owes_data(&self) -> bool {
        !self.owed.is_empty()
    }
}

impl<'a> Session<'a> {
    /// Returns whether the request has gone.
    pub(super) fn start_read(&mut self, request: Header) -> bool {
        let sent = self.connection.reads.awaited() < OUTSTANDING && self.emit(request, Span::EMPTY);
        if sent {
            self.connection.reads.awaited.push_back(request.number());
        }
        sent
    }

    pub(super) fn on_read_data(&mut self, header: &Header) -> Step {
        let reads = &mut self.connection.reads;
        if reads.awaited.front() != Some(&header.number()) {
            return Err(VIOLATION);
        }
        let entry = &mut self.vi.sends[header.number()];
        if reads.missing.is_none() {
            let loaded = entry.work.load(&mut reads.target, self.memory, self.vi.tag, entry.place);
            if let Err(error) = loaded {
                entry.status = error;
                return Err(Break::Error);
            }
        }
        let missing = reads.missing.unwrap_or(entry.work.length);
        reads.missing = Some(missing.checked_sub(header.payload()).ok_or(VIOLATION)?);
        Ok(())
    }

    /// Takes in some of a packet of read data, and returns how much.
    pub(super) fn land_read(&mut self) -> Step<u32> {
        let connection = &mut *self.connection;
        let reads = &mut connection.reads;
        let Some(piece) = reads.target.piece(self.memory, self.vi.tag, connection.unread) else {
            self.vi.sends[reads.awaited[0]].status = status::PROTECTION;
            return Err(Break::Error);
        };
        let landed = size(connection.link.read(piece)?);
        reads.target.advance(landed);
        Ok(landed)
    }

    pub(super) fn after_read_data(&mut self) {
        let reads = &mut self.connection.reads;
        if reads.missing.take_if(|missing| *missing == 0).is_some()
            && let Some(number) = reads.awaited.pop_front()
        {
            self.vi.sends[number].work.stage = Stage::Finished;
        }
    }

    pub(super) fn on_read_request(&mut self, header: &Header) -> Step {
        if self.level() == Reliability::Unreliable
            || self.connection.reads.owed.len() >= OUTSTANDING
        {
            return Err(VIOLATION);
        }
        let owed =
            Owed { number: header.number(), source: header.remote(), length: header.length() };
        self.readable(owed)?;
        self.connection.reads.owed.push_back(owed);
        self.serve_read().map(drop)
    }

    fn readable(&mut self, owed: Owed) -> Step<Span<'a>> {
        let Owed { number, source, length } = owed;
        let span = match length {
            0 => Some(Span::EMPTY),
            _ => self.memory.readable(self.vi.tag, source.handle, source.address, length),
        };
        if let Some(span) = span
            && self.vi.attributes.access.read
        {
            return Ok(span);
        }
        self.report(Report::Protection, number)?;
        self.raise(FaultKind::ReadRefused, 0);
        Err(Break::Error)
    }

    /// Sends one packet of the oldest read that is owed, and returns whether it did.
    pub(super) fn serve_read(&mut self) -> Step<bool> {
        let Some(&owed) = self.connection.reads.owed.front() else { return Ok(false) };
        let length = owed.length.min(self.connection.link.max_payload());
        let piece = self.readable(owed)?.part(0, length as usize);
        if !self.emit(self.header(Kind::ReadData, owed.number, owed.length), piece) {
            return Ok(false);
        }
        let queue = &mut self.connection.reads.owed;
        if length == owed.length {
            queue.pop_front();
        } else {
            queue[0].source.address += u64::from(length);
            queue[0].length -= length;
        }
        Ok(true)
    }
}
