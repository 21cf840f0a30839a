//! Reading a payload that the peer has lent, by RDMA and straight into its place.

use std::ops::Range;
use std::sync::Arc;

use super::adapter::{Arena, Region, extent, overlap};
use super::loans::RemoteBuffer;
use super::pins::Pins;
use super::queue_pair::{Purpose, QueuePair};
use super::{Loss, abi};
use crate::link::SCRATCH;
use crate::memory::Span;

const STAGE: usize = 64 << 10;

#[derive(Debug)]
enum Landing {
    /// In the program's memory, which the region keeps pinned meanwhile.
    Direct(Range<u64>, #[allow(dead_code, reason = "it is held for its drop")] Arc<Region>),
    /// In this part of the stage, for pieces that are short or cannot be pinned.
    Staged(Range<usize>),
}

#[derive(Debug)]
pub(super) struct Fetcher {
    stage: Arena,
    /// The part of the current payload that has not been handed over.
    source: RemoteBuffer,
    pub left: usize,
    landing: Option<Landing>,
    pub is_under_way: bool,
}

impl Fetcher {
    pub fn new(pair: &QueuePair) -> std::io::Result<Self> {
        let (stage, source) =
            (Arena::new(&pair.domain, STAGE)?, RemoteBuffer { address: 0, key: 0 });
        Ok(Self { stage, source, left: 0, landing: None, is_under_way: false })
    }

    pub fn begin(&mut self, source: RemoteBuffer, length: u32) {
        self.source = source;
        self.left = length as usize;
    }

    /// Hands over what has landed for `into`, if anything has.
    pub fn collect(&mut self, into: Span<'_>) -> usize {
        if self.is_under_way {
            return 0;
        }
        let landed = match self.landing.take() {
            Some(Landing::Direct(place, _)) if place == extent(into) => into.len(),
            Some(Landing::Staged(part)) => {
                let copied = into.copy_from(self.stage.span().part(part.start, part.len()));
                let rest = part.start + copied..part.end;
                self.landing = (!rest.is_empty()).then_some(Landing::Staged(rest));
                copied
            }
            _ => 0,
        };
        self.source.address = self.source.address.wrapping_add(landed as u64);
        self.left -= landed;
        landed
    }

    /// Has the adapter read the next piece. Nothing may be under way or waiting to be collected.
    ///
    /// # Safety
    /// If `into` is longer than `SCRATCH` it must be the provider's until it is collected or
    /// withdrawn, and stay mapped until it is withdrawn from `pins`.
    pub unsafe fn start(
        &mut self,
        pair: &QueuePair,
        pins: &mut Pins,
        into: Span<'_>,
    ) -> Result<(), Loss> {
        // SAFETY: the caller makes the same promise.
        let region = (into.len() > SCRATCH).then(|| unsafe { pins.cover(into, false) }).flatten();
        let (piece, landing) = match region {
            Some(region) => (region.piece(into), Landing::Direct(extent(into), region)),
            None => {
                let part = self.stage.span().part(0, self.left);
                (self.stage.region.piece(part), Landing::Staged(0..part.len()))
            }
        };
        let RemoteBuffer { address: remote_addr, key: rkey } = self.source;
        let read =
            abi::SendWr { opcode: abi::WR_RDMA_READ, remote_addr, rkey, ..Default::default() };
        pair.post(Purpose::Fetch, read, Some(piece))?;
        self.landing = Some(landing);
        self.is_under_way = true;
        Ok(())
    }

    pub fn lands_in(&self, extent: &Range<u64>) -> bool {
        matches!(&self.landing, Some(Landing::Direct(place, _)) if overlap(place, extent))
    }

    /// Forgets the piece that was last started. If it is still wanted it is read again.
    pub fn abandon(&mut self) {
        self.landing = None;
    }
}
