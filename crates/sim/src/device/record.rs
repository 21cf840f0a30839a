//! The header that the kernel's umad interface puts before each MAD.

use fabwatch_mad::{Address, GlobalRoute};
use fabwatch_wire::Lid;

use crate::counters::Time;

/// Without a P_Key index, and with one.
pub(super) const SHORT: usize = 56;
pub(super) const LONG: usize = 64;

const STATUS: usize = 4;
const TIMEOUT_MS: usize = 8;
const RETRIES: usize = 12;
const LENGTH: usize = 16;
const QPN: usize = 20;
const LID: usize = 28;
const SL: usize = 30;
const GRH_PRESENT: usize = 32;
const GID: usize = 36;
const PKEY_INDEX: usize = 56;

/// Omni-Path passes a LID that does not fit the header in a GID, after these three bytes.
const LID_IN_GID: [u8; 3] = [0x00, 0x06, 0x6A];
const FIRST_LONG_LID: u32 = 0xC000;

pub(super) fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

pub(super) fn native_word(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes(bytes_at(bytes, at))
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Header(pub(super) [u8; LONG]);

impl Header {
    /// `bytes` are either form.
    pub(super) fn written(bytes: &[u8]) -> Self {
        let mut header = Self([0; LONG]);
        header.put(0, bytes);
        header
    }

    pub(super) fn received(agent: u32, from: &Address, pkey_index: u16, prefix: u64) -> Self {
        let (mut header, lid) = (Self([0; LONG]), from.lid.0.to_be_bytes());
        header.put(0, &agent.to_ne_bytes());
        header.put(QPN, &from.qp.to_be_bytes());
        header.put(LID, &lid[2..]);
        header.put(SL, &[from.sl.unwrap_or(0)]);
        header.put(PKEY_INDEX, &pkey_index.to_ne_bytes());
        if from.lid.0 >= FIRST_LONG_LID && from.lid != Lid::PERMISSIVE {
            header.put(GRH_PRESENT, &[1]);
            header.put(GID, &prefix.to_be_bytes());
            header.put(GID + 8, &LID_IN_GID);
            header.put(GID + 12, &lid);
        }
        header
    }

    pub(super) fn agent(&self) -> u32 {
        native_word(&self.0, 0)
    }

    pub(super) fn timeout(&self) -> Time {
        Time::from(native_word(&self.0, TIMEOUT_MS)) * 1_000_000
    }

    pub(super) fn retries(&self) -> u32 {
        native_word(&self.0, RETRIES)
    }

    pub(super) fn destination(&self, pkeys: &[u16]) -> Address {
        let lid = u16::from_be_bytes(bytes_at(&self.0, LID)).into();
        let qp = u32::from_be_bytes(bytes_at(&self.0, QPN));
        let index = u16::from_ne_bytes(bytes_at(&self.0, PKEY_INDEX));
        let mut to = if qp == 0 { Address::smp(lid) } else { Address::general(lid) };
        to.qp = qp;
        to.sl = Some(self.0[SL]);
        to.pkey = Some(pkeys.get(usize::from(index)).copied().unwrap_or(0));
        if self.0[GRH_PRESENT] != 0 {
            let gid: [u8; 16] = bytes_at(&self.0, GID);
            if gid[8..11] == LID_IN_GID {
                to.lid = Lid(u32::from_be_bytes(bytes_at(&gid, 12)));
            }
            to.global = Some(GlobalRoute::new(gid, 0));
        }
        to
    }

    pub(super) fn time_out(&mut self) {
        self.put(STATUS, &libc::ETIMEDOUT.to_ne_bytes());
    }

    pub(super) fn set_length(&mut self, record_len: u32) {
        self.put(LENGTH, &record_len.to_ne_bytes());
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..][..bytes.len()].copy_from_slice(bytes);
    }
}
