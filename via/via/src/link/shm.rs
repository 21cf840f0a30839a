//! Shared memory: two rings in a sealed anonymous file, which vanishes with its last mapping.
//! A Unix socket beside it is the doorbell, and closes when the peer dies.
//!
//! A side that wants waking sets a flag, and the other looks at it after each write. There is no
//! fence between that write and that look, since one would cut the message rate to a fraction. So
//! a packet that races with the flag can go unannounced, and whoever arms a link must look at it
//! once more a little later.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence, fence};

use rustix::fs::{self, MemfdFlags, Mode, SealFlags};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::net::{self, RecvFlags, SendFlags};

use super::attach::{self, Fetcher, Lender, Piece, Words};
use super::bulk::{self, Copier};
use super::ring::{Area, Reader, Run, Storage, Word, Writer};
use super::{Interest, Link, Loss, MayStay, Peek, Recalled};
use crate::Transport;
use crate::memory::Span;
use crate::protocol::packet::{HEADER_SIZE, Header, Kind};

const SLOT_SIZE: usize = 128;
const PAYLOAD_AT: usize = 8 + HEADER_SIZE;
/// The control words have 128 bytes each, since processors fetch cache lines in pairs.
const CREDIT_AT: usize = 0;
const WANTS_DATA_AT: usize = 128;
const WANTS_ROOM_AT: usize = 256;
const SLOTS_AT: usize = 384;
const LOANS_AT: usize = SLOTS_AT + Ring::SLOTS as usize * SLOT_SIZE;
const BULK_AT: usize = (LOANS_AT + size_of::<Words>()).next_multiple_of(4096);
const RING_SIZE: usize = BULK_AT + Ring::BULK as usize;
pub(crate) const FILE_SIZE: usize = 2 * RING_SIZE;
const _: () = assert!(PAYLOAD_AT + Ring::INLINE as usize == SLOT_SIZE);

/// One half of the mapping.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring(NonNull<u8>);

impl Ring {
    #[inline(always)]
    fn at(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < BULK_AT);
        // SAFETY: the word is aligned and inside the mapping, which outlives the ring.
        unsafe { AtomicU64::from_ptr(self.0.as_ptr().add(offset).cast()) }
    }

    fn loans(&self) -> &Words {
        // SAFETY: they are atomic words, aligned and inside the mapping, which outlives the ring.
        unsafe { self.0.add(LOANS_AT).cast().as_ref() }
    }

    #[inline(always)]
    fn word(&self, word: Word) -> &AtomicU64 {
        self.at(match word {
            Word::Stamp(slot) => SLOTS_AT + slot as usize * SLOT_SIZE,
            Word::Header(slot, index) => SLOTS_AT + slot as usize * SLOT_SIZE + 8 + 8 * index,
            Word::Credit => CREDIT_AT,
        })
    }

    #[inline(always)]
    fn area(&self, area: Area) -> Span<'_> {
        // SAFETY: the mapping outlives the ring, and is never reached by a reference to its bytes.
        let whole = unsafe { Span::new(self.0.as_ptr(), RING_SIZE) };
        match area {
            Area::Slot(slot) => {
                let start = SLOTS_AT + (slot % Self::SLOTS) as usize * SLOT_SIZE + PAYLOAD_AT;
                whole.part(start, Self::INLINE as usize)
            }
            Area::Bulk(start) => whole.part(BULK_AT + start as usize, RING_SIZE),
        }
    }
}

impl Storage for Ring {
    const SLOTS: u32 = 512;
    const INLINE: u32 = 72;
    const BULK: u32 = bulk::RING_BYTES;
    const CHUNK: u32 = 64 << 10;
    const ALIGN: u32 = 64;

    #[inline(always)]
    fn load(&self, word: Word, order: Ordering) -> u64 {
        self.word(word).load(order)
    }

    #[inline(always)]
    fn store(&self, word: Word, value: u64, order: Ordering) {
        self.word(word).store(value, order);
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn prefetch(&self, slot: u32, payload: usize, to_write: bool) {
        use std::arch::asm;
        let fetch = |line: *mut u64| {
            // SAFETY: a prefetch changes no state, and is a no-op where it is not supported.
            unsafe {
                if to_write {
                    asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly));
                } else {
                    asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly));
                }
            }
        };
        let first = self.word(Word::Stamp(slot)).as_ptr();
        fetch(first);
        if payload > 64 - PAYLOAD_AT {
            fetch(first.wrapping_byte_add(64));
        }
    }

    #[inline(always)]
    fn put(&self, area: Area, payload: Span<'_>, copier: &mut Copier) {
        match area {
            Area::Bulk(_) if bulk::has_choice(payload) => copier.copy(self.area(area), payload),
            _ => _ = self.area(area).copy_from(payload),
        }
    }

    #[inline(always)]
    fn get(&self, area: Area, offset: u32, into: Span<'_>) {
        into.copy_from(self.area(area).part(offset as usize, into.len()));
    }
}

#[derive(Debug)]
pub(crate) struct ShmLink {
    outgoing: Ring,
    incoming: Ring,
    writer: Writer,
    reader: Reader,
    /// Made with the first long payload, so that an idle connection touches no page for it.
    lender: Option<Box<Lender>>,
    fetcher: Fetcher,
    doorbell: OwnedFd,
    hung_up: bool,
    /// Something has been written since the last read, so this looks like a conversation.
    spoke_last: bool,
}

// SAFETY: the link owns its mapping, which belongs to no thread.
unsafe impl Send for ShmLink {}

/// In a conversation, the answer's cache line can be on its way while the answer is being made.
#[inline(always)]
fn expect_to_answer(spoke_last: &mut bool, outgoing: &Ring, writer: &Writer, heard: &Header) {
    if *spoke_last {
        *spoke_last = false;
        outgoing.prefetch(writer.slot::<Ring>(), heard.payload() as usize, true);
    }
}

const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// Makes the file for one connection.
pub(crate) fn create_file() -> io::Result<OwnedFd> {
    let file = fs::memfd_create("via", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    fs::ftruncate(&file, FILE_SIZE as u64)?;
    fs::fcntl_add_seals(&file, SEALS)?;
    Ok(file)
}

impl ShmLink {
    /// The two sides pass opposite values of `first`.
    pub fn new(file: BorrowedFd<'_>, doorbell: OwnedFd, first: bool) -> io::Result<Self> {
        // A file that could shrink, or that needs huge pages, would let the peer cause a SIGBUS.
        if !fs::fcntl_get_seals(file)?.contains(SEALS)
            || usize::try_from(fs::fstat(file)?.st_size) != Ok(FILE_SIZE)
            || fs::fstatfs(file)?.f_type != libc::TMPFS_MAGIC
        {
            return Err(io::Error::other(
                "the peer's shared memory is not sealed at the right size",
            ));
        }
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { mm::mmap(ptr::null_mut(), FILE_SIZE, protection, MapFlags::SHARED, file, 0) }?;
        let low = NonNull::new(start.cast::<u8>()).ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: the mapping is two rings long.
        let high = unsafe { low.add(RING_SIZE) };
        let (outgoing, incoming) = if first { (low, high) } else { (high, low) };
        Ok(Self {
            outgoing: Ring(outgoing),
            incoming: Ring(incoming),
            writer: Writer::default(),
            reader: Reader::default(),
            lender: None,
            fetcher: Fetcher::of(
                net::sockopt::socket_peercred(&doorbell).ok().map(|peer| peer.pid.as_raw_pid()),
            ),
            doorbell,
            hung_up: false,
            spoke_last: false,
        })
    }

    /// `send`, for a payload that fits in a slot.
    #[inline(always)]
    pub fn send_short(&mut self, header: &Header, payload: Span<'_>) -> bool {
        let ring = self.outgoing;
        self.writer.write_short(&ring, header, payload) && self.announce(ring)
    }

    /// A payload is lent only in a stream, where the reader has others to take first.
    #[inline(never)]
    fn send_long(&mut self, header: &Header, payload: Span<'_>) -> bool {
        let ring = self.outgoing;
        let lender = self.lender.get_or_insert_with(|| Box::new(Lender::new(ring.loans())));
        let could_lend = is_message(header) && header.length() <= attach::LONGEST_MESSAGE;
        let lends = could_lend
            && lender.is_lending_faster()
            && lender.may_lend(ring.loans())
            && self.writer.is_ahead_by(&ring, 2 * Ring::CHUNK);
        let is_written = if lends {
            let header = header.lent_at(payload.start().expose_provenance() as u64);
            // SAFETY: the payload is the provider's until it has left, and is withdrawn before it
            // is given up. The ring outlives the lender.
            let lend = |area| unsafe { lender.lend(ring.loans(), payload, ring.area(area)) };
            self.writer.reserve(&ring, &header, lend)
        } else {
            self.writer.write(&ring, header, payload)
        };
        if is_written && could_lend {
            lender.count(payload.len());
        }
        is_written && self.announce(ring)
    }

    #[inline(never)]
    fn follow_loans(&mut self) {
        if self.lender.as_mut().is_some_and(|it| it.is_tired_of_waiting(self.outgoing.loans())) {
            self.copy_loans();
        }
    }

    #[inline(always)]
    fn has_loans(&self) -> bool {
        self.lender.as_ref().is_some_and(|lender| lender.has_loans())
    }

    /// `peek` and `take` in one, for a packet in a slot that `accept` has a place for. It gives
    /// `Peek::Whole` only if it took the packet, and `repay` must follow that.
    #[inline(always)]
    pub fn take_short<'a>(&mut self, accept: impl FnOnce(&Header) -> Option<Span<'a>>) -> Peek {
        let Self { reader, writer, outgoing, spoke_last, .. } = self;
        let accept = |header: &Header| {
            expect_to_answer(spoke_last, outgoing, writer, header);
            accept(header)
        };
        match reader.take_short(&{ self.incoming }, accept) {
            Peek::Nothing if self.hung_up => Peek::Other,
            seen => seen,
        }
    }

    #[inline(always)]
    pub fn has_packet(&self) -> bool {
        self.reader.has_packet(&self.incoming)
    }

    /// Lets `read` take packets that lie in their slots.
    #[inline(always)]
    pub fn take_run<T>(&mut self, read: impl FnOnce(&mut Run<Ring>) -> T) -> T {
        if std::mem::take(&mut self.spoke_last) {
            self.outgoing.prefetch(self.writer.slot::<Ring>(), 0, true);
        }
        let result = self.reader.take_run(self.incoming, read);
        self.repay();
        result
    }

    /// It is apart from `take_short` so that the rare call comes when few values are still needed.
    #[inline(always)]
    pub fn repay(&mut self) {
        #[cold]
        #[inline(never)]
        fn give_credit(link: &mut ShmLink) {
            link.give_credit();
        }
        if self.reader.owes_slots::<Ring>() {
            give_credit(self);
        }
    }

    #[inline(always)]
    fn announce(&mut self, ring: Ring) -> bool {
        self.spoke_last = true;
        self.ring_if(ring.at(WANTS_DATA_AT));
        true
    }

    #[inline]
    fn ring_if(&self, wanted: &AtomicU64) {
        compiler_fence(SeqCst);
        if wanted.load(Relaxed) != 0 {
            self.ring(wanted);
        }
    }

    #[cold]
    fn ring(&self, wanted: &AtomicU64) {
        if wanted.swap(0, SeqCst) != 0 {
            // A full socket has a ring in it already, and a closed one is noticed by reading.
            let _ = net::send(&self.doorbell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    #[inline(always)]
    fn give_credit(&mut self) {
        if self.reader.give_credit(&self.incoming) {
            self.ring_if(self.incoming.at(WANTS_ROOM_AT));
        }
    }
}

impl Drop for ShmLink {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy of the socket.
        let _ = net::shutdown(&self.doorbell, net::Shutdown::Both);
        let start = self.outgoing.0.min(self.incoming.0);
        // SAFETY: this is the mapping that `new` made, and nothing borrowed from it remains.
        let _ = unsafe { mm::munmap(start.as_ptr().cast(), FILE_SIZE) };
    }
}

fn is_message(header: &Header) -> bool {
    matches!(header.kind(), Some(Kind::Eager | Kind::Data))
}

impl Link for ShmLink {
    fn transport(&self) -> Transport {
        Transport::SharedMemory
    }

    #[inline]
    fn max_payload(&self) -> u32 {
        Ring::CHUNK
    }

    #[inline(always)]
    fn send(&mut self, header: &Header, payload: Span<'_>) -> bool {
        // A reply must not lie behind a loan, which ends the stream if it is withdrawn.
        if self.has_loans() && !is_message(header) {
            self.copy_loans();
        }
        if payload.len() >= attach::SHORTEST {
            return self.send_long(header, payload);
        }
        // A copy stays in a register, where the field would be read again after every store.
        let ring = self.outgoing;
        self.writer.write(&ring, header, payload) && self.announce(ring)
    }

    #[inline]
    fn flush(&mut self) {
        if self.has_loans() {
            self.follow_loans();
        }
    }

    #[inline]
    fn accepted(&self) -> u64 {
        self.lender.as_ref().map_or(0, |lender| lender.made)
    }

    #[inline]
    fn departed(&self) -> u64 {
        self.lender.as_ref().map_or(0, |lender| lender.closed)
    }

    fn next(&mut self) -> Result<Option<Header>, Loss> {
        match self.reader.next(&self.incoming)? {
            None if self.hung_up => Err(Loss::Closed),
            None => Ok(None),
            Some(mut header) => {
                let loan = header.take_loan();
                if header.payload() as usize >= attach::SHORTEST {
                    self.fetcher.begin(self.incoming.loans(), loan);
                } else if loan.is_some() {
                    return Err(Loss::Failed);
                } else if header.payload() == 0 {
                    self.give_credit();
                }
                Ok(Some(header))
            }
        }
    }

    #[inline(always)]
    fn peek(&mut self) -> Peek {
        match self.reader.peek(&{ self.incoming }) {
            Peek::Nothing if self.hung_up => Peek::Other,
            seen @ Peek::Whole(header) => {
                expect_to_answer(&mut self.spoke_last, &self.outgoing, &self.writer, &header);
                seen
            }
            seen => seen,
        }
    }

    #[inline(always)]
    fn take(&mut self, into: Span<'_>) {
        if into.len() >= attach::SHORTEST {
            self.fetcher.begin(self.incoming.loans(), None);
        }
        self.reader.take(&{ self.incoming }, into);
        self.give_credit();
    }

    fn read(&mut self, into: Span<'_>) -> Result<usize, Loss> {
        let into = into.part(0, self.reader.unread() as usize);
        let is_last = into.len() == self.reader.unread() as usize;
        let read = match self.fetcher.read(self.incoming.loans(), into, is_last)? {
            Piece::InRing => self.reader.read(&self.incoming, into),
            Piece::Fetched => {
                self.reader.skip(into.len());
                into.len()
            }
            Piece::Awaited if self.hung_up => return Err(Loss::Closed),
            Piece::Awaited => 0,
        };
        self.give_credit();
        Ok(read)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    fn watch(&self, _: Option<Interest>) -> Interest {
        Interest { data: !self.hung_up, room: false }
    }

    fn arm(&mut self, wanted: Interest) -> bool {
        // Nobody rings for a loan that has been fetched.
        let had_loans = self.has_loans();
        self.copy_loans();
        self.incoming.at(WANTS_DATA_AT).store(wanted.data.into(), Relaxed);
        self.outgoing.at(WANTS_ROOM_AT).store(wanted.room.into(), Relaxed);
        fence(SeqCst);
        let can_read = match self.fetcher.is_reading_loan() {
            true => self.fetcher.is_settled(self.incoming.loans()),
            false => self.reader.has_packet(&self.incoming),
        };
        let has_data = wanted.data && (self.hung_up || can_read);
        let has_room = wanted.room && self.writer.has_new_credit(&self.outgoing);
        !has_data && !has_room && !had_loans
    }

    fn disarm(&mut self) {
        self.incoming.at(WANTS_DATA_AT).store(0, Relaxed);
        self.outgoing.at(WANTS_ROOM_AT).store(0, Relaxed);
    }

    fn woken(&mut self) {
        let rings = net::recv(&self.doorbell, &mut [0; 256], RecvFlags::DONTWAIT);
        self.hung_up |= !matches!(rings, Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR));
    }

    fn close(&mut self, sent_all: bool) -> bool {
        // What is in the ring stays readable through the peer's own mapping.
        self.woken();
        sent_all || self.hung_up
    }

    fn copy_loans(&mut self) {
        if let Some(lender) = self.lender.as_mut().filter(|lender| lender.has_loans()) {
            lender.copy_all(self.outgoing.loans());
            self.ring_if(self.outgoing.at(WANTS_DATA_AT));
        }
    }

    /// Loans are left only where a VI is destroyed with its sends, since they are copied otherwise.
    fn withdraw(&mut self, _: &Range<u64>, _: MayStay<'_>) -> Option<Recalled> {
        self.lender.as_mut()?.withdraw_all(self.outgoing.loans());
        None
    }
}
