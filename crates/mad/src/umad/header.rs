//! The structures of the kernel's `ib_user_mad.h`: the header before each MAD, and registration.

use std::io;
use std::time::Duration;

use crate::{Address, Binding, GlobalRoute};

/// The first registration on a descriptor decides which header it uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HeaderSize {
    /// ibsim's, and kernels' before 3.17. It has no P_Key index.
    Short = 56,
    Long = 64,
}

const STATUS: usize = 4;
const TIMEOUT_MS: usize = 8;
const LENGTH: usize = 16;
const QPN: usize = 20;
const QKEY: usize = 24;
const LID: usize = 28;
const SL: usize = 30;
const GRH_PRESENT: usize = 32;
const GID_INDEX: usize = 33;
const HOP_LIMIT: usize = 34;
const GID: usize = 36;
const PKEY_INDEX: usize = 56;

/// The long form; the short one is its start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Header(pub(super) [u8; HeaderSize::Long as usize]);

impl Header {
    /// The kernel is asked for no retries: the engine makes its own.
    #[inline]
    pub(super) fn outgoing(
        agent: u32,
        to: &Address,
        sl: u8,
        pkey_index: u16,
        timeout: Duration,
    ) -> io::Result<Self> {
        let lid = u16::try_from(to.lid.0).map_err(|_| {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("LID {} does not fit in 16 bits", to.lid),
            )
        })?;
        let whole = u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX).saturating_mul(1000);
        let milliseconds = whole.saturating_add(timeout.subsec_micros().div_ceil(1000));
        let mut header = Self([0; _]);
        header.put(0, agent.to_ne_bytes());
        header.put(TIMEOUT_MS, milliseconds.to_ne_bytes());
        header.put(QPN, to.qp.to_be_bytes());
        header.put(QKEY, to.qkey.to_be_bytes());
        header.put(LID, lid.to_be_bytes());
        header.put(SL, [sl]);
        header.put(PKEY_INDEX, pkey_index.to_ne_bytes());
        if let Some(global) = &to.global {
            header.put(GRH_PRESENT, [1]);
            header.put(GID_INDEX, [global.gid_index]);
            header.put(HOP_LIMIT, [64]);
            header.put(GID, global.gid);
        }
        Ok(header)
    }

    /// A global route header that only carries a long LID goes through no router.
    pub(super) fn one_hop(mut self) -> Self {
        self.0[HOP_LIMIT] = self.0[GRH_PRESENT];
        self
    }

    /// The header at the start of what a read returned.
    #[inline]
    pub(super) fn incoming(record: &[u8], size: HeaderSize) -> Option<Self> {
        let mut header = Self([0; _]);
        const SHORT: usize = HeaderSize::Short as usize;
        match size {
            HeaderSize::Short => header.put::<SHORT>(0, *record.first_chunk()?),
            HeaderSize::Long => header.0 = *record.first_chunk()?,
        }
        Some(header)
    }

    /// Whether this is a request of ours coming back unanswered.
    pub(super) fn is_failure(&self) -> bool {
        self.get::<4>(STATUS) != [0; 4]
    }

    /// The size of the whole record, when the buffer was too small for it.
    pub(super) fn length(&self) -> usize {
        u32::from_ne_bytes(self.get(LENGTH)) as usize
    }

    #[inline]
    pub(super) fn source(&self, pkeys: &[u16]) -> Address {
        let lid = u16::from_be_bytes(self.get(LID)).into();
        let qp = u32::from_be_bytes(self.get(QPN));
        Address {
            qp,
            sl: Some(self.0[SL]),
            pkey: pkeys.get(usize::from(u16::from_ne_bytes(self.get(PKEY_INDEX)))).copied(),
            global: (self.0[GRH_PRESENT] != 0)
                .then(|| GlobalRoute::new(self.get(GID), self.0[GID_INDEX])),
            ..if qp == 0 { Address::smp(lid) } else { Address::general(lid) }
        }
    }

    fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    fn put<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&bytes);
    }
}

/// The argument of `REGISTER_AGENT2`.
pub(super) fn registration(binding: &Binding) -> [u8; 40] {
    let mut argument = [0; 40];
    argument[4..8].copy_from_slice(&u32::from(!binding.class.is_smp()).to_ne_bytes());
    argument[8..10].copy_from_slice(&[binding.class.0, binding.version]);
    argument[16..32].copy_from_slice(&method_mask(binding));
    argument[32..36].copy_from_slice(&binding.oui.to_ne_bytes());
    argument
}

/// The argument of `REGISTER_AGENT`.
pub(super) fn old_registration(binding: &Binding) -> [u8; 28] {
    let mut argument = [0; 28];
    argument[4..20].copy_from_slice(&method_mask(binding));
    argument[20..23].copy_from_slice(&[
        u8::from(!binding.class.is_smp()),
        binding.class.0,
        binding.version,
    ]);
    argument[23..26].copy_from_slice(&binding.oui.to_be_bytes()[1..]);
    argument
}

/// Both registrations put the new agent's id first.
pub(super) fn agent_id(argument: &[u8]) -> u32 {
    u32::from_ne_bytes(std::array::from_fn(|index| argument[index]))
}

/// Two 64-bit words in the host's order, the low one first.
fn method_mask(binding: &Binding) -> [u8; 16] {
    let methods = binding.served_methods;
    if cfg!(target_endian = "big") { methods.rotate_left(64) } else { methods }.to_ne_bytes()
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use fabwatch_wire::{Lid, Method};

    use super::*;

    fn recorded(hex: &str) -> Header {
        let padded = format!("{hex:0<128}");
        Header(std::array::from_fn(|at| u8::from_str_radix(&padded[2 * at..][..2], 16).unwrap()))
    }

    /// The bytes are those of perfquery and smpquery in the wire crate's vectors.
    #[test]
    fn headers_equal_those_of_libibumad() {
        let second = Duration::from_secs(1);
        let perf = Header::outgoing(2, &Address::general(Lid(37)), 0, 0, second).unwrap();
        assert_eq!(perf, recorded("0200000000000000e8030000000000000000000000000001800100000025"));
        let directed = Header::outgoing(1, &Address::smp(Lid::PERMISSIVE), 0, 0, second).unwrap();
        assert_eq!(
            directed,
            recorded("0100000000000000e803000000000000000000000000000000000000ffff")
        );

        let reply = recorded("020000000000000000000000000000004001000000000001000000000025");
        assert_eq!((reply.is_failure(), reply.length()), (false, 320));
        let expected = Address { sl: Some(0), pkey: Some(0xFFFF), ..Address::general(Lid(37)) };
        assert_eq!(reply.source(&[0xFFFF]), expected);
        assert!(recorded("020000006e").is_failure());
    }

    #[test]
    fn service_level_partition_and_global_route_are_where_the_kernel_reads_them() {
        let to = Address { global: Some(GlobalRoute::new([9; 16], 3)), ..Address::general(Lid(0)) };
        let header = Header::outgoing(0, &to, 5, 0x0102, Duration::from_micros(1)).unwrap();
        assert_eq!(header.0[8], 1, "a timeout is rounded up, since 0 means no reply");
        assert_eq!(header.0[30..36], [5, 0, 1, 3, 64, 0]);
        assert_eq!(header.0[56..58], [2, 1]);
        assert_eq!(header.source(&[]).global, to.global);
        assert!(
            Header::outgoing(0, &Address::general(Lid(0x1_0000)), 0, 0, Duration::ZERO).is_err()
        );
    }

    #[test]
    fn registrations_name_queue_pair_class_and_methods() {
        let binding =
            Binding { oui: 0x12_3456, ..Binding::IB_PERF.serving(Method::GET).serving(Method(65)) };
        let new = registration(&binding);
        assert_eq!((new[4], new[8], new[9], new[16], new[24]), (1, 4, 1, 2, 2));
        assert_eq!(new[32..36], [0x56, 0x34, 0x12, 0]);
        assert_eq!(old_registration(&binding)[20..26], [1, 4, 1, 0x12, 0x34, 0x56]);
        assert_eq!(old_registration(&Binding::IB_SMP_DIRECTED)[20..23], [0, 0x81, 1]);
    }
}
