//! Frames: sends of the adapter, each holding whole packets, between slots of pinned memory.
//!
//! A frame is sent only into a slot that the peer has said is free. It says so in the immediate of
//! its own frames, or of an empty send, a note.

use std::collections::VecDeque;
use std::io;

use super::adapter::Arena;
use super::queue_pair::{Purpose, QueuePair};
use super::{COPIED, Loss, abi, loans};
use crate::memory::Span;

const SLOT_SIZE: usize = COPIED as usize + 64;
/// Frames that may be on their way or unread.
const CREDITS: u8 = 32;
/// So many freed slots are worth a note.
const BATCH: u8 = CREDITS / 4;
/// Each note but the greeting returns a batch or a loan, so no more than this can be unread.
const NOTES: u8 = CREDITS / BATCH + loans::MOST + 1;
const RECEIVE_SLOTS: u8 = CREDITS + NOTES;

fn slot(arena: &Arena, index: u8) -> Span<'_> {
    arena.span().part(usize::from(index) * SLOT_SIZE, SLOT_SIZE)
}

/// What a side hands back to its peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Credits {
    pub slots: u8,
    pub loans: u8,
}

impl Credits {
    pub fn are_worth_a_note(self) -> bool {
        self.slots >= BATCH || self.loans > 0
    }

    pub fn of(completion: &abi::Wc) -> Result<Self, Loss> {
        match completion.imm_data.to_ne_bytes() {
            [slots, loans, 0, 0] if completion.wc_flags & abi::WC_WITH_IMM != 0 => {
                Ok(Self { slots, loans })
            }
            _ => Err(Loss::Failed),
        }
    }

    pub fn request(self) -> abi::SendWr {
        let imm_data = u32::from_ne_bytes([self.slots, self.loans, 0, 0]);
        abi::SendWr { opcode: abi::WR_SEND_WITH_IMM, imm_data, ..Default::default() }
    }
}

#[derive(Debug)]
pub(super) struct Outgoing {
    arena: Arena,
    /// The slot that is being filled, and how full it is.
    current: u8,
    filled: usize,
    credits: u8,
    /// The number of the first packet in each frame that the peer's adapter has not acknowledged.
    firsts: VecDeque<u64>,
    notes: u8,
    pub owed: Credits,
}

impl Outgoing {
    pub fn new(pair: &QueuePair) -> io::Result<Self> {
        Ok(Self {
            arena: Arena::new(&pair.domain, usize::from(CREDITS) * SLOT_SIZE)?,
            current: 0,
            filled: 0,
            credits: CREDITS,
            firsts: VecDeque::new(),
            notes: 0,
            owed: Credits::default(),
        })
    }

    pub fn fits_in_open_frame(&self, bytes: usize) -> bool {
        self.filled > 0 && self.filled + bytes <= SLOT_SIZE
    }

    pub fn can_open_frame(&self) -> bool {
        self.credits > 0 && self.firsts.len() < CREDITS.into()
    }

    /// It must fit in the open frame, or else none is open and one can be.
    pub fn append(&mut self, packet: u64, header: &[u8], rest: Span<'_>) {
        if self.filled == 0 {
            self.credits -= 1;
            self.firsts.push_back(packet);
        }
        let frame = slot(&self.arena, self.current);
        self.filled += frame.part(self.filled, SLOT_SIZE).fill(header);
        self.filled += frame.part(self.filled, SLOT_SIZE).copy_from(rest);
    }

    /// Sends the open frame, or a note if one is due.
    pub fn flush(&mut self, pair: &QueuePair) -> Result<(), Loss> {
        if self.filled > 0 {
            let frame = slot(&self.arena, self.current).part(0, self.filled);
            let request = std::mem::take(&mut self.owed).request();
            self.current = (self.current + 1) % CREDITS;
            self.filled = 0;
            pair.post(Purpose::Frame, request, Some(self.arena.region.piece(frame)))
        } else if self.owed.are_worth_a_note() && self.notes < NOTES {
            self.send_note(pair)
        } else {
            Ok(())
        }
    }

    pub fn send_note(&mut self, pair: &QueuePair) -> Result<(), Loss> {
        self.notes += 1;
        pair.post(Purpose::Note, std::mem::take(&mut self.owed).request(), None)
    }

    pub fn on_frame_sent(&mut self) {
        self.firsts.pop_front();
    }

    pub fn on_note_sent(&mut self) {
        self.notes -= 1;
    }

    pub fn on_slots_freed(&mut self, slots: u8) -> Result<(), Loss> {
        let credits = self.credits.checked_add(slots).filter(|credits| *credits <= CREDITS);
        self.credits = credits.ok_or(Loss::Failed)?;
        Ok(())
    }

    /// The first packet that the peer's adapter has not acknowledged.
    pub fn first_unsent(&self) -> Option<u64> {
        self.firsts.front().copied()
    }

    pub fn is_drained(&self) -> bool {
        self.firsts.is_empty() && self.notes == 0
    }
}

#[derive(Debug)]
pub(super) struct Incoming {
    arena: Arena,
    /// The slot and length of each frame that has come and is not yet read to its end.
    frames: VecDeque<(u8, usize)>,
    read: usize,
}

impl Incoming {
    pub fn new(pair: &QueuePair) -> io::Result<Self> {
        let arena = Arena::new(&pair.domain, usize::from(RECEIVE_SLOTS) * SLOT_SIZE)?;
        let incoming = Self { arena, frames: VecDeque::new(), read: 0 };
        let posted = (0..RECEIVE_SLOTS).try_for_each(|index| incoming.post(pair, index));
        posted.map(|()| incoming).map_err(|_| io::Error::other("it takes no receive"))
    }

    fn post(&self, pair: &QueuePair, index: u8) -> Result<(), Loss> {
        pair.post_receive(index, self.arena.region.piece(slot(&self.arena, index)))
    }

    pub fn on_arrival(&mut self, pair: &QueuePair, index: u8, length: u32) -> Result<(), Loss> {
        if length == 0 {
            return self.post(pair, index);
        }
        if self.frames.len() >= CREDITS.into() {
            return Err(Loss::Failed);
        }
        self.frames.push_back((index, length as usize));
        Ok(())
    }

    /// What is left of the oldest frame.
    pub fn unread(&self) -> Span<'_> {
        let Some(&(index, length)) = self.frames.front() else { return Span::EMPTY };
        slot(&self.arena, index).part(self.read, length - self.read)
    }

    /// Moves past some of `unread`, and returns whether that freed a slot.
    pub fn advance(&mut self, pair: &QueuePair, bytes: usize) -> Result<bool, Loss> {
        self.read += bytes;
        let Some((index, _)) = self.frames.pop_front_if(|frame| frame.1 <= self.read) else {
            return Ok(false);
        };
        self.read = 0;
        self.post(pair, index).map(|()| true)
    }
}
