//! Long payloads over shared memory in one copy, by cross-memory attach.
//!
//! A writer whose reader is behind keeps the payload's room in the ring, leaves it empty, and lends
//! the payload where it lies. The reader fetches it with `process_vm_readv`. The writer may still
//! copy it into the ring at any time, and so never depends on the reader. One word for each loan
//! says who was first. A reader that was second reads the ring, over whatever it had fetched.
//!
//! The kernel's one copy beats our two on an Intel Xeon, and is four times slower on an AMD Zen 5.
//! So the writer times the stream both ways.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::time::{Duration, Instant};

use super::Loss;
use super::bulk::RING_BYTES;
use super::choice::{Choice, LAP, Terms};
use crate::memory::Span;

/// A shorter payload is not worth a system call.
pub(super) const SHORTEST: usize = 32 << 10;
/// The longest message to lend from. Beyond a core's cache, two cores that both copy are faster.
pub(super) const LONGEST_MESSAGE: u32 = 256 << 10;
/// As many as the ring has room for, so a loan's word is free again when its room is.
const MOST: usize = RING_BYTES as usize / SHORTEST;
/// A reader that has fetched nothing for this long is not waited for.
const PATIENCE: Duration = Duration::from_micros(100);
const TERMS: Terms = Terms { trial: 3 * LAP, period: 256 * LAP, handicap: 1 };

const OFFERED: u64 = 1;
const FETCHED: u64 = 2;
const COPIED: u64 = 3;
const WITHDRAWN: u64 = 4;

/// The shared words of one direction. Zeros say that there are no loans.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Words {
    /// The address of these two in the writer, and a random number. They are fetched with each
    /// payload, since a process id can pass to another program.
    proof: [AtomicU64; 2],
    can_fetch: AtomicU64,
    states: [AtomicU64; MOST],
}

impl Words {
    fn state(&self, loan: u64) -> &AtomicU64 {
        &self.states[(loan & 0xFFFF) as usize % MOST]
    }

    fn settle(&self, loan: u64, outcome: u64) -> bool {
        self.state(loan).compare_exchange(OFFERED, outcome, AcqRel, Acquire).is_ok()
    }
}

#[derive(Debug, Default)]
pub(super) struct Lender {
    /// Each payload, and its room in the ring.
    open: VecDeque<(Span<'static>, Span<'static>)>,
    /// How many loans have been made, and how many of them have left.
    pub made: u64,
    pub closed: u64,
    waiting_since: Option<Instant>,
    /// Copying first, and lending second. A cost is the nanoseconds that a lap of the ring took.
    way: Choice,
    lap_start: Option<Instant>,
    lap_bytes: usize,
}

impl Lender {
    pub fn new(words: &Words) -> Self {
        if let Ok(random) = getrandom::u64() {
            words.proof[1].store(random, Relaxed);
            words.proof[0].store(words.proof.as_ptr().addr() as u64, Release);
        }
        Self::default()
    }

    #[inline]
    pub fn has_loans(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_lending_faster(&self) -> bool {
        self.way.is_second
    }

    /// Counts a payload that was sent, and that either way could have carried.
    pub fn count(&mut self, bytes: usize) {
        self.lap_bytes += bytes;
        if self.lap_bytes >= LAP {
            let now = Instant::now();
            let cost =
                self.lap_start.replace(now).map_or(u128::MAX, |start| (now - start).as_nanos());
            self.way.record(
                &TERMS,
                std::mem::take(&mut self.lap_bytes),
                cost.try_into().unwrap_or(u32::MAX),
            );
        }
    }

    pub fn may_lend(&mut self, words: &Words) -> bool {
        self.close_fetched(words);
        self.open.len() < MOST && words.can_fetch.load(Relaxed) != 0
    }

    /// Call it before the packet is published.
    ///
    /// # Safety
    /// Both spans stay valid until the loan is closed, copied or withdrawn.
    pub unsafe fn lend(&mut self, words: &Words, payload: Span<'_>, room: Span<'_>) {
        // SAFETY: the caller vouches for them.
        let keep = |span: Span<'_>| unsafe { Span::new(span.start(), span.len()) };
        self.open.push_back((keep(payload), keep(room)));
        words.state(self.made).store(OFFERED, Relaxed);
        self.made += 1;
    }

    /// Closes the loans that have been fetched, and says whether the rest should now be copied.
    pub fn is_tired_of_waiting(&mut self, words: &Words) -> bool {
        self.close_fetched(words);
        self.has_loans() && self.waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
    }

    fn close_fetched(&mut self, words: &Words) {
        while self.has_loans() && words.state(self.closed).load(Acquire) != OFFERED {
            self.open.pop_front();
            self.closed += 1;
            self.waiting_since = None;
        }
    }

    pub fn copy_all(&mut self, words: &Words) {
        for (payload, room) in self.open.drain(..) {
            if words.state(self.closed).load(Acquire) == OFFERED {
                room.copy_from(payload);
                words.settle(self.closed, COPIED);
            }
            self.closed += 1;
        }
        self.waiting_since = None;
    }

    /// For payloads that may have been freed. They never count as having left.
    pub fn withdraw_all(&mut self, words: &Words) {
        for (loan, _) in (self.closed..).zip(self.open.drain(..)) {
            words.settle(loan, WITHDRAWN);
        }
    }
}

/// What became of a piece of a lent payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Fetched,
    InRing,
    /// It cannot be fetched, and the writer has not yet copied it.
    Awaited,
}

#[derive(Debug, Default)]
pub(super) struct Fetcher {
    /// The writer's process, if the kernel has named it.
    process: Option<libc::pid_t>,
    has_tried: bool,
    /// How many loans have begun, and the address of what is left of the last.
    begun: u64,
    address: Option<u64>,
}

impl Fetcher {
    pub fn of(process: Option<libc::pid_t>) -> Self {
        Self { process, ..Self::default() }
    }

    /// Starts on a long payload, which lies at `address` if it is lent.
    pub fn begin(&mut self, words: &Words, address: Option<u64>) {
        if !std::mem::replace(&mut self.has_tried, true) {
            words.can_fetch.store(self.fetch(words, 0, Span::EMPTY).into(), Relaxed);
        }
        self.begun += u64::from(address.is_some());
        self.address = address;
    }

    #[inline]
    pub fn is_reading_loan(&self) -> bool {
        self.address.is_some()
    }

    pub fn is_settled(&self, words: &Words) -> bool {
        words.state(self.begun.wrapping_sub(1)).load(Relaxed) != OFFERED
    }

    /// Gets the next piece of the payload, which ends with it if `is_last`.
    pub fn read(&mut self, words: &Words, into: Span<'_>, is_last: bool) -> Result<Piece, Loss> {
        let Some(address) = self.address else { return Ok(Piece::InRing) };
        let loan = self.begun - 1;
        if !self.is_settled(words) {
            let has_come = self.fetch(words, address, into);
            // The payload is whole only if it was still on offer after it had been read.
            fence(Acquire);
            let was_on_offer = || match is_last {
                true => words.settle(loan, FETCHED),
                false => !self.is_settled(words),
            };
            if has_come && was_on_offer() {
                self.address = (!is_last).then(|| address.wrapping_add(into.len() as u64));
                return Ok(Piece::Fetched);
            }
            if !has_come && !self.is_settled(words) {
                words.can_fetch.store(0, Relaxed);
                self.process = None;
            }
        }
        match words.state(loan).load(Acquire) {
            OFFERED => Ok(Piece::Awaited),
            COPIED => {
                self.address = None;
                Ok(Piece::InRing)
            }
            WITHDRAWN => Err(Loss::Closed),
            _ => Err(Loss::Failed),
        }
    }

    /// Whether all of it came, and from the process that maps this ring.
    fn fetch(&self, words: &Words, address: u64, into: Span<'_>) -> bool {
        let Some(process) = self.process else { return false };
        let expected = [words.proof[0].load(Acquire), words.proof[1].load(Relaxed)];
        let mut proof = [0_u64; 2];
        let part = |start: *mut u8, iov_len| libc::iovec { iov_base: start.cast(), iov_len };
        let far = |address: u64| std::ptr::without_provenance_mut(address.try_into().unwrap_or(0));
        let (size, len) = (size_of_val(&proof), into.len());
        let local = [part(proof.as_mut_ptr().cast(), size), part(into.start(), len)];
        let remote = [part(far(expected[0]), size), part(far(address), len)];
        // SAFETY: the local parts are writable for their lengths, and the kernel checks the others.
        let read =
            unsafe { libc::process_vm_readv(process, local.as_ptr(), 2, remote.as_ptr(), 2, 0) };
        usize::try_from(read) == Ok(size + len) && proof == expected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One loan of 8 bytes to a reader in this process, or in none.
    fn with_loan(
        is_readable: bool,
        test: impl FnOnce(&Words, &mut Lender, &mut Fetcher, Span<'_>),
    ) {
        let (words, mut payload, mut room) = (Words::default(), *b"abcdefgh", [0; 8]);
        let (mut lender, payload, room) =
            (Lender::new(&words), Span::of(&mut payload), Span::of(&mut room));
        let process = is_readable.then(|| std::process::id().cast_signed());
        let mut fetcher = Fetcher::of(process);
        // SAFETY: both outlive the lender.
        unsafe { lender.lend(&words, payload, room) };
        fetcher.begin(&words, Some(payload.start().expose_provenance() as u64));
        // A sandbox may forbid the call.
        if lender.may_lend(&words) == is_readable {
            test(&words, &mut lender, &mut fetcher, room);
        }
    }

    #[test]
    fn a_loan_has_left_once_its_last_piece_is_fetched() {
        with_loan(true, |words, lender, fetcher, _| {
            let mut got = [0; 8];
            for (piece, is_last) in got.chunks_mut(4).zip([false, true]) {
                assert_eq!(fetcher.read(words, Span::of(piece), is_last), Ok(Piece::Fetched));
                lender.close_fetched(words);
                assert_eq!(lender.closed, u64::from(is_last));
            }
            assert_eq!(&got, b"abcdefgh");
        });
    }

    #[test]
    fn a_loan_that_is_copied_halfway_or_cannot_be_fetched_is_read_from_the_ring() {
        for (is_readable, first) in [(true, Piece::Fetched), (false, Piece::Awaited)] {
            with_loan(is_readable, |words, lender, fetcher, room| {
                assert_eq!(fetcher.read(words, Span::of(&mut [0; 4]), false), Ok(first));
                lender.copy_all(words);
                assert_eq!(fetcher.read(words, Span::of(&mut [0; 4]), true), Ok(Piece::InRing));
                let mut copied = Vec::new();
                room.append_to(&mut copied);
                assert_eq!((&copied[..], lender.closed), (&b"abcdefgh"[..], 1));
            });
        }
    }

    #[test]
    fn a_withdrawn_loan_is_not_read_and_has_not_left() {
        with_loan(true, |words, lender, fetcher, _| {
            let mut got = [0; 8];
            lender.withdraw_all(words);
            assert_eq!(fetcher.read(words, Span::of(&mut got), true), Err(Loss::Closed));
            assert_eq!((got, lender.closed), ([0; 8], 0));
        });
    }

    #[test]
    fn nothing_is_taken_from_a_process_that_lacks_the_ring() {
        with_loan(true, |words, _, fetcher, _| {
            let other = [7_u64; 2];
            words.proof[0].store(other.as_ptr().expose_provenance() as u64, Relaxed);
            assert_eq!(fetcher.read(words, Span::of(&mut [0; 8]), true), Ok(Piece::Awaited));
        });
    }
}
