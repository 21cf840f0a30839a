//! A one-way ring of packets between one writer and one reader, who do not trust each other.
//!
//! Each packet takes a slot: a stamp, the header and a short payload, so that a small message
//! crosses between cores as one cache line. A longer payload lies in a second ring of bytes, at an
//! offset that each side works out for itself. The reader hands room back in one credit word.
//! Nothing that is read from the ring is ever used as an index.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use super::bulk::Copier;
use super::{Loss, Peek};
use crate::memory::Span;
use crate::protocol::packet::Header;
use crate::unlikely_if;

/// How many slots ahead a writer asks for the cache line, so that it is not waited for later.
const AHEAD: u32 = 16;

/// A shared word.
#[derive(Clone, Copy, Debug)]
pub(super) enum Word {
    /// One more than the number of packets before the one in this slot.
    Stamp(u32),
    Header(u32, usize),
    /// Slots read in the high half, and bulk bytes read in the low.
    Credit,
}

/// A shared payload area.
#[derive(Clone, Copy, Debug)]
pub(super) enum Area {
    Slot(u32),
    Bulk(u32),
}

/// The memory of a ring: a mapping, or a model of one. Sizes are powers of two, but for `INLINE`.
pub(super) trait Storage {
    const SLOTS: u32;
    /// Payload bytes in a slot.
    const INLINE: u32;
    const BULK: u32;
    /// The longest payload: at most half of `BULK`.
    const CHUNK: u32;
    /// Bulk payloads start at multiples of this.
    const ALIGN: u32;

    fn load(&self, word: Word, order: Ordering) -> u64;
    fn store(&self, word: Word, value: u64, order: Ordering);
    /// Says that a slot will soon be written or read, probably with a payload this long.
    fn prefetch(&self, _slot: u32, _payload: usize, _to_write: bool) {}
    fn put(&self, area: Area, payload: Span<'_>, copier: &mut Copier);
    fn get(&self, area: Area, offset: u32, into: Span<'_>);
}

#[derive(Clone, Copy, Debug, Default)]
struct Position {
    packets: u64,
    bulk: u32,
}

impl Position {
    #[inline]
    fn slots(self) -> u32 {
        (self.packets & 0xFFFF_FFFF) as u32
    }

    /// Where the packet at this position keeps its payload, and the position after it.
    #[inline(always)]
    fn step<S: Storage>(self, payload: u32) -> (Area, Self) {
        let packets = self.packets + 1;
        if payload <= S::INLINE {
            return (Area::Slot(self.slots() % S::SLOTS), Self { packets, ..self });
        }
        let to_end = S::BULK - self.bulk % S::BULK;
        let start = self.bulk.wrapping_add(if payload > to_end { to_end } else { 0 });
        let bulk = start.wrapping_add(payload.next_multiple_of(S::ALIGN));
        (Area::Bulk(start % S::BULK), Self { packets, bulk })
    }
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    at: Position,
    /// The credit word when it was last read.
    credit: u64,
    copier: Copier,
}

impl Writer {
    #[inline(always)]
    fn fits<S: Storage>(&self, area: Area, end: Position) -> bool {
        let (slots, bulk) = ((self.credit >> 32) as u32, (self.credit & 0xFFFF_FFFF) as u32);
        end.slots().wrapping_sub(slots) <= S::SLOTS
            && (matches!(area, Area::Slot(_)) || end.bulk.wrapping_sub(bulk) <= S::BULK)
    }

    /// The slot that the next packet will take.
    #[inline(always)]
    pub fn slot<S: Storage>(&self) -> u32 {
        self.at.slots() % S::SLOTS
    }

    /// Whether the reader has handed back room since it was last looked for.
    pub fn has_new_credit<S: Storage>(&self, storage: &S) -> bool {
        storage.load(Word::Credit, Relaxed) != self.credit
    }

    /// Returns false if there is no room.
    #[inline(always)]
    pub fn write<S: Storage>(&mut self, storage: &S, header: &Header, payload: Span<'_>) -> bool {
        assert!(header.payload() <= S::CHUNK && header.payload() as usize == payload.len());
        // Two calls, so that the short case is compiled knowing that it is short.
        if header.payload() <= S::INLINE {
            self.write_short(storage, header, payload)
        } else {
            self.place(storage, header, payload, self.at.step::<S>(header.payload()))
        }
    }

    /// Whether the reader has yet to take so many bytes of long payloads.
    pub fn is_ahead_by<S: Storage>(&mut self, storage: &S, bytes: u32) -> bool {
        self.credit = storage.load(Word::Credit, Acquire);
        self.at.bulk.wrapping_sub((self.credit & 0xFFFF_FFFF) as u32) >= bytes
    }

    /// `write` for a long payload, whose room is shown to `reserved` and left as it is.
    pub fn reserve<S: Storage>(
        &mut self,
        storage: &S,
        header: &Header,
        reserved: impl FnOnce(Area),
    ) -> bool {
        assert!((S::INLINE + 1..=S::CHUNK).contains(&header.payload()));
        let (area, end) = self.at.step::<S>(header.payload());
        self.fits::<S>(area, end) && {
            reserved(area);
            self.place(storage, header, Span::EMPTY, (area, end))
        }
    }

    /// `write`, for a payload that fits in a slot.
    #[inline(always)]
    pub fn write_short<S: Storage>(
        &mut self,
        storage: &S,
        header: &Header,
        payload: Span<'_>,
    ) -> bool {
        assert!(payload.len() <= S::INLINE as usize);
        debug_assert_eq!(header.payload() as usize, payload.len());
        self.place(storage, header, payload, self.at.step::<S>(0))
    }

    #[inline(always)]
    fn place<S: Storage>(
        &mut self,
        storage: &S,
        header: &Header,
        payload: Span<'_>,
        (area, end): (Area, Position),
    ) -> bool {
        let slot = self.slot::<S>();
        if unlikely_if(!self.fits::<S>(area, end)).is_none() {
            self.credit = storage.load(Word::Credit, Acquire);
            if !self.fits::<S>(area, end) {
                return false;
            }
        }
        // The reader spins on the slot's cache line, so no long copy comes between its stores.
        if let Area::Bulk(_) = area {
            storage.put(area, payload, &mut self.copier);
            self.at.bulk = end.bulk;
        }
        for (index, word) in header.0.iter().enumerate() {
            storage.store(Word::Header(slot, index), *word, Relaxed);
        }
        if let Area::Slot(_) = area {
            storage.put(area, payload, &mut self.copier);
        }
        storage.store(Word::Stamp(slot), end.packets, Release);
        self.at.packets = end.packets;
        storage.prefetch(end.slots().wrapping_add(AHEAD) % S::SLOTS, payload.len(), true);
        true
    }
}

/// Packets that are read one after the other, each from its slot, with the position in a register.
pub(crate) struct Run<S> {
    storage: S,
    packets: u64,
}

#[allow(private_bounds, reason = "only a link makes one")]
impl<S: Storage> Run<S> {
    #[inline(always)]
    fn slot(&self) -> u32 {
        (self.packets & 0xFFFF_FFFF) as u32 % S::SLOTS
    }

    /// The next packet's header, but for its last word.
    #[inline(always)]
    pub fn peek(&self) -> Option<Header> {
        let slot = self.slot();
        unlikely_if(self.storage.load(Word::Stamp(slot), Acquire) != self.packets + 1)?;
        let word = |index| self.storage.load(Word::Header(slot, index), Relaxed);
        Some(Header([word(0), word(1), word(2), word(3), word(4), 0]))
    }

    /// Takes that packet, whose payload is as long as `into` and must fit in a slot.
    #[inline(always)]
    pub fn take(&mut self, into: Span<'_>) {
        let slot = self.slot();
        self.storage.get(Area::Slot(slot), 0, into);
        self.packets += 1;
        self.storage.prefetch((slot + AHEAD / 2) % S::SLOTS, 0, false);
    }
}

#[derive(Debug)]
pub(super) struct Reader {
    /// Just past the current packet.
    at: Position,
    area: Area,
    offset: u32,
    length: u32,
    credited: Position,
}

impl Default for Reader {
    fn default() -> Self {
        let at = Position::default();
        Self { at, area: Area::Slot(0), offset: 0, length: 0, credited: at }
    }
}

impl Reader {
    /// Whether the next slot differs from what the last lap left in it.
    #[inline(always)]
    pub fn has_packet<S: Storage>(&self, storage: &S) -> bool {
        let old = (self.at.packets + 1).saturating_sub(S::SLOTS.into());
        storage.load(Word::Stamp(self.at.slots() % S::SLOTS), Relaxed) != old
    }

    /// The next packet's header, but for its last word, and it stays in the ring.
    #[inline(always)]
    pub fn peek<S: Storage>(&self, storage: &S) -> Peek {
        let slot = self.at.slots() % S::SLOTS;
        if storage.load(Word::Stamp(slot), Acquire) != self.at.packets + 1 {
            return if self.has_packet(storage) { Peek::Other } else { Peek::Nothing };
        }
        let word = |index| storage.load(Word::Header(slot, index), Relaxed);
        let header = Header([word(0), word(1), word(2), word(3), word(4), 0]);
        storage.prefetch(slot, header.payload() as usize, false);
        if header.payload() <= S::CHUNK { Peek::Whole(header) } else { Peek::Other }
    }

    /// Takes the packet that `peek` showed, whose payload is as long as `into`.
    #[inline(always)]
    pub fn take<S: Storage>(&mut self, storage: &S, into: Span<'_>) {
        let payload = u32::try_from(into.len()).unwrap_or(S::CHUNK);
        if payload <= S::INLINE {
            storage.get(Area::Slot(self.at.slots() % S::SLOTS), 0, into);
            self.at.packets += 1;
        } else {
            let (area, end) = self.at.step::<S>(payload);
            storage.get(area, 0, into);
            self.at = end;
        }
        storage.prefetch(self.at.slots().wrapping_add(AHEAD / 4) % S::SLOTS, 0, false);
    }

    /// Takes the next packet if it is in a slot, and `accept` gives a place as long as its payload.
    /// That sees four words of the header, and the result has five.
    #[inline(always)]
    pub fn take_short<'a, S: Storage>(
        &mut self,
        storage: &S,
        accept: impl FnOnce(&Header) -> Option<Span<'a>>,
    ) -> Peek {
        let (slot, next) = (self.at.slots() % S::SLOTS, self.at.packets + 1);
        if storage.load(Word::Stamp(slot), Acquire) != next {
            return if self.has_packet(storage) { Peek::Other } else { Peek::Nothing };
        }
        let word = |index| storage.load(Word::Header(slot, index), Relaxed);
        let mut header = Header([word(0), word(1), word(2), word(3), 0, 0]);
        let Some(into) = accept(&header).filter(|into| into.len() <= S::INLINE as usize) else {
            return Peek::Other;
        };
        storage.get(Area::Slot(slot), 0, into);
        header.0[4] = word(4);
        self.at.packets = next;
        storage.prefetch((slot + AHEAD / 4) % S::SLOTS, 0, false);
        Peek::Whole(header)
    }

    #[inline(always)]
    pub fn take_run<S: Storage, T>(
        &mut self,
        storage: S,
        read: impl FnOnce(&mut Run<S>) -> T,
    ) -> T {
        let mut run = Run { storage, packets: self.at.packets };
        let result = read(&mut run);
        self.at.packets = run.packets;
        result
    }

    /// Whether so many slots have been read that `give_credit` would hand them back.
    #[inline(always)]
    pub fn owes_slots<S: Storage>(&self) -> bool {
        self.at.packets - self.credited.packets >= u64::from(S::SLOTS.div_ceil(8))
    }

    pub fn next<S: Storage>(&mut self, storage: &S) -> Result<Option<Header>, Loss> {
        if !self.has_packet(storage) {
            return Ok(None);
        }
        let slot = self.at.slots() % S::SLOTS;
        let stamp = storage.load(Word::Stamp(slot), Acquire);
        let word = |index| storage.load(Word::Header(slot, index), Relaxed);
        let header = Header([word(0), word(1), word(2), word(3), word(4), word(5)]);
        if stamp != self.at.packets + 1 || header.payload() > S::CHUNK {
            return Err(Loss::Failed);
        }
        (self.area, self.at) = self.at.step::<S>(header.payload());
        self.offset = 0;
        self.length = header.payload();
        Ok(Some(header))
    }

    /// What is left of the current payload.
    pub fn unread(&self) -> u32 {
        self.length - self.offset
    }

    /// Passes over bytes that were had in another way.
    pub fn skip(&mut self, bytes: usize) {
        self.offset += u32::try_from(bytes).unwrap_or(u32::MAX).min(self.unread());
    }

    #[inline(always)]
    pub fn read<S: Storage>(&mut self, storage: &S, into: Span<'_>) -> usize {
        let length = u32::try_from(into.len()).unwrap_or(u32::MAX).min(self.length - self.offset);
        storage.get(self.area, self.offset, into.part(0, length as usize));
        self.offset += length;
        length as usize
    }

    /// Hands back room if the current packet is read and enough has built up, and returns whether
    /// it did. A writer that is out of room has always filled more than that.
    #[inline(always)]
    pub fn give_credit<S: Storage>(&mut self, storage: &S) -> bool {
        let due =
            self.owes_slots::<S>() || self.at.bulk.wrapping_sub(self.credited.bulk) >= S::CHUNK / 2;
        if !due || self.offset < self.length {
            return false;
        }
        let credit = u64::from(self.at.slots()) << 32 | u64::from(self.at.bulk);
        storage.store(Word::Credit, credit, Release);
        self.credited = self.at;
        true
    }
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;

    use super::*;

    /// A tiny ring in which loom sees every access, and fails on any that is not ordered.
    #[derive(Default)]
    struct Model {
        stamps: [AtomicU64; 2],
        headers: [[UnsafeCell<u64>; 6]; 2],
        credit: AtomicU64,
        inline: [UnsafeCell<u8>; 2],
        bulk: [UnsafeCell<u8>; 8],
    }

    impl Model {
        fn cells(&self, area: Area) -> &[UnsafeCell<u8>] {
            match area {
                Area::Slot(slot) => std::slice::from_ref(&self.inline[slot as usize]),
                Area::Bulk(start) => &self.bulk[start as usize..],
            }
        }
    }

    #[allow(unsafe_code)]
    impl Storage for Model {
        const SLOTS: u32 = 2;
        const INLINE: u32 = 1;
        const BULK: u32 = 8;
        const CHUNK: u32 = 4;
        const ALIGN: u32 = 1;

        fn load(&self, word: Word, order: Ordering) -> u64 {
            match word {
                Word::Stamp(slot) => self.stamps[slot as usize].load(order),
                Word::Credit => self.credit.load(order),
                // SAFETY: loom panics before a racing access.
                Word::Header(slot, at) => self.headers[slot as usize][at].with(|w| unsafe { *w }),
            }
        }

        fn store(&self, word: Word, value: u64, order: Ordering) {
            match word {
                Word::Stamp(slot) => self.stamps[slot as usize].store(value, order),
                Word::Credit => self.credit.store(value, order),
                Word::Header(slot, at) => {
                    // SAFETY: loom panics before a racing access.
                    self.headers[slot as usize][at].with_mut(|word| unsafe { *word = value });
                }
            }
        }

        fn put(&self, area: Area, payload: Span<'_>, _: &mut Copier) {
            let mut bytes = Vec::new();
            payload.append_to(&mut bytes);
            for (at, byte) in bytes.into_iter().enumerate() {
                // SAFETY: loom panics before a racing access.
                self.cells(area)[at].with_mut(|cell| unsafe { *cell = byte });
            }
        }

        fn get(&self, area: Area, offset: u32, into: Span<'_>) {
            let cells = &self.cells(area)[offset as usize..][..into.len()];
            // SAFETY: loom panics before a racing access.
            let bytes: Vec<_> = cells.iter().map(|cell| cell.with(|b| unsafe { *b })).collect();
            into.fill(&bytes);
        }
    }

    fn packet(number: u8, length: u8) -> (Header, Vec<u8>) {
        let header = Header([u64::from(number); 6]).with_payload(length.into());
        (header, (0..length).map(|at| number * 16 + at).collect())
    }

    /// Every interleaving must deliver these packets intact, with no race and no deadlock.
    fn explore(lengths: &'static [u8]) {
        let mut explorer = loom::model::Builder::new();
        explorer.preemption_bound = Some(3);
        explorer.check(move || {
            let ring = Arc::new(Model::default());
            let shared = ring.clone();
            let writer = loom::thread::spawn(move || {
                let mut writer = Writer::default();
                for (number, &length) in (1..).zip(lengths) {
                    let (header, mut payload) = packet(number, length);
                    while !writer.write(&*shared, &header, Span::of(&mut payload)) {
                        loom::thread::yield_now();
                    }
                }
            });
            let mut reader = Reader::default();
            for (number, &length) in (1..).zip(lengths) {
                if number % 2 == 0 {
                    let (expected, mut payload) = (packet(number, length), vec![0; length.into()]);
                    let (into, at_once) = (Span::of(&mut payload), length == 1);
                    let header = loop {
                        let seen = match at_once {
                            true => reader.take_short(&*ring, |_| Some(into)),
                            false => reader.peek(&*ring),
                        };
                        match seen {
                            Peek::Whole(header) => break header,
                            _ => loom::thread::yield_now(),
                        }
                    };
                    if !at_once {
                        reader.take(&*ring, into);
                    }
                    reader.give_credit(&*ring);
                    assert_eq!((&header.0[..5], payload), (&expected.0.0[..5], expected.1));
                    continue;
                }
                let header = loop {
                    match reader.next(&*ring).unwrap() {
                        Some(header) => break header,
                        None => loom::thread::yield_now(),
                    }
                };
                reader.give_credit(&*ring);
                let mut payload = vec![0; length.into()];
                for half in payload.chunks_mut(2) {
                    assert_eq!(reader.read(&*ring, Span::of(half)), half.len());
                    reader.give_credit(&*ring);
                }
                assert_eq!((header, payload), packet(number, length));
            }
            writer.join().unwrap();
            assert_eq!(reader.next(&*ring), Ok(None));
        });
    }

    #[test]
    fn loom_slots_are_reused_only_after_they_are_read() {
        explore(&[1, 0, 1, 1]);
    }

    #[test]
    fn loom_bulk_payloads_skip_the_end_and_wrap() {
        explore(&[3, 4, 4, 2]);
    }

    #[test]
    fn loom_short_and_long_payloads_mix() {
        explore(&[4, 1, 3, 3]);
    }
}
