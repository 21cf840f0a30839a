//! Long payloads stay where they are, and are lent: the peer gets a key that reads exactly those
//! bytes. The key is void again before the packet counts as having left.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::adapter::{Domain, Region, Window, extent, overlap};
use super::pins::Pins;
use super::queue_pair::{Purpose, QueuePair};
use super::{CHUNK, Loss, abi};
use crate::link::{MayStay, Recalled};
use crate::memory::Span;

pub(super) const MOST: u8 = 8;
/// Enough that the next is known to the peer when it finishes one.
const MOST_BYTES: u64 = 2 * CHUNK as u64;

/// Where the peer finds a payload. It follows the packet's header.
#[derive(Clone, Copy, Debug)]
pub(super) struct RemoteBuffer {
    pub address: u64,
    pub key: u32,
}

impl RemoteBuffer {
    pub const SIZE: usize = 12;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let ([a, b, c, d, e, f, g, h], [i, j, k, l]) =
            (self.address.to_be_bytes(), self.key.to_be_bytes());
        [a, b, c, d, e, f, g, h, i, j, k, l]
    }

    pub fn from_bytes([address @ .., i, j, k, l]: [u8; Self::SIZE]) -> Self {
        Self { address: u64::from_be_bytes(address), key: u32::from_be_bytes([i, j, k, l]) }
    }
}

/// Dropping it ends the peer's access at once.
#[derive(Debug)]
enum Grant {
    Window(Window),
    /// A registration for this one loan, on an adapter with no windows.
    Region(#[allow(dead_code, reason = "it is held for its drop")] Region),
    Void,
}

#[derive(Debug)]
struct Loan {
    packet: u64,
    extent: Range<u64>,
    answers_read: bool,
    grant: Grant,
    /// The adapter has been asked to bind or unbind its window, and has not said that it is done.
    is_binding: bool,
    is_unbinding: bool,
    is_repaid: bool,
}

#[derive(Debug)]
pub(super) struct Loans {
    open: VecDeque<Loan>,
    spare: Vec<Window>,
    pub has_windows: bool,
}

impl Loans {
    pub fn new(domain: &Arc<Domain>) -> Self {
        let spare = Vec::from_iter(Window::new(domain));
        Self { open: VecDeque::new(), has_windows: !spare.is_empty(), spare }
    }

    pub fn have_room(&self, bytes: usize) -> bool {
        let lent: u64 = self.open.iter().map(|loan| loan.extent.end - loan.extent.start).sum();
        self.open.len() < MOST.into() && lent + bytes as u64 <= MOST_BYTES
    }

    /// `None` if the system will not pin the payload.
    ///
    /// # Safety
    /// The memory must stay mapped until it is withdrawn, from here and from `pins`.
    pub unsafe fn lend(
        &mut self,
        (pair, pins): (&QueuePair, &mut Pins),
        packet: u64,
        payload: Span<'_>,
        answers_read: bool,
    ) -> Result<Option<RemoteBuffer>, Loss> {
        let (extent, domain) = (extent(payload), &pair.domain);
        let window = self.spare.pop().or_else(|| self.has_windows.then(|| Window::new(domain))?);
        // Soft-RoCE checks a read against the window's region, and not against the window.
        // SAFETY: the caller makes the same promise.
        let region = window.as_ref().and_then(|_| unsafe { pins.cover(payload, true) });
        let (key, grant) = match (window, region) {
            (Some(mut window), Some(region)) => {
                pair.post(Purpose::Bind, window.bind(region, &extent), None)?;
                (window.key, Grant::Window(window))
            }
            (window, _) => {
                self.spare.extend(window);
                // SAFETY: as above. Memory that is read-only can be pinned only in this way.
                let region = unsafe { Region::new(domain, payload, abi::ACCESS_REMOTE_READ) };
                let Ok(region) = region else { return Ok(None) };
                (region.remote_key, Grant::Region(region))
            }
        };
        let (address, is_binding) = (extent.start, matches!(grant, Grant::Window(_)));
        let (is_unbinding, is_repaid) = (false, false);
        let loan =
            Loan { packet, extent, answers_read, grant, is_binding, is_unbinding, is_repaid };
        self.open.push_back(loan);
        Ok(Some(RemoteBuffer { address, key }))
    }

    /// The peer has fetched the oldest payloads that it had not.
    pub fn on_repaid(&mut self, pair: &QueuePair, count: u8) -> Result<(), Loss> {
        for _ in 0..count {
            let loan = self.open.iter_mut().find(|loan| !loan.is_repaid).ok_or(Loss::Failed)?;
            loan.is_repaid = true;
            if let Grant::Window(window) = &loan.grant {
                let (opcode, imm_data) = (abi::WR_LOCAL_INV, window.key);
                loan.is_unbinding = true;
                pair.post(
                    Purpose::Unbind,
                    abi::SendWr { opcode, imm_data, ..Default::default() },
                    None,
                )?;
            } else {
                loan.grant = Grant::Void;
            }
        }
        self.close_finished();
        Ok(())
    }

    pub fn on_bound(&mut self) {
        for it in self.open.iter_mut().filter(|it| it.is_binding).take(1) {
            it.is_binding = false;
        }
    }

    pub fn on_unbound(&mut self) {
        if let Some(loan) = self.open.iter_mut().find(|loan| loan.is_unbinding) {
            loan.is_unbinding = false;
            if let Grant::Window(mut window) = std::mem::replace(&mut loan.grant, Grant::Void) {
                window.region = None;
                self.spare.push(window);
            }
        }
        self.close_finished();
    }

    fn close_finished(&mut self) {
        let is_finished = |loan: &mut Loan| loan.is_repaid && matches!(loan.grant, Grant::Void);
        while self.open.pop_front_if(is_finished).is_some() {}
    }

    /// The first packet whose payload the peer can still read, or never got.
    pub fn first_open(&self) -> Option<u64> {
        self.open.front().map(|loan| loan.packet)
    }

    /// Whether the adapter is at work on a window over this memory.
    pub fn are_changing(&self, extent: &Range<u64>) -> bool {
        let is_changing = |loan: &Loan| loan.is_binding || loan.is_unbinding;
        self.open.iter().any(|loan| is_changing(loan) && overlap(&loan.extent, extent))
    }

    /// Voids the keys to what is withdrawn, and says which was the first that the peer still needs.
    pub fn recall(&mut self, extent: &Range<u64>, may_stay: MayStay<'_>) -> Option<Recalled> {
        let mut first = None;
        for loan in self.open.iter_mut().filter(|loan| overlap(&loan.extent, extent)) {
            if !may_stay(&loan.extent, loan.answers_read) {
                let was_open =
                    !matches!(std::mem::replace(&mut loan.grant, Grant::Void), Grant::Void);
                let recalled =
                    if loan.answers_read { Recalled::Read } else { Recalled::Send(loan.packet) };
                first = first.or((was_open && !loan.is_repaid).then_some(recalled));
            }
        }
        self.close_finished();
        first
    }
}
