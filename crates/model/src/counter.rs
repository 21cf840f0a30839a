//! The counters of a port. One that both technologies have has one name.

use std::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

macro_rules! counters {
    ($($variant:ident $name:literal $narrow_bits:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Counter {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Counter {
            pub const COUNT: usize = [$($name),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                const NAMES: &[&str] = &[$($name),*];
                NAMES[self as usize]
            }

            /// Where the narrow form stops; 0 if there is none.
            #[inline]
            pub fn narrow_max(self) -> u64 {
                const MAXIMA: &[u64] = &[$((1 << $narrow_bits) - 1),*];
                MAXIMA[self as usize]
            }
        }
    };
}

counters! {
    XmitData "xmit_data" 32,
    RcvData "rcv_data" 32,
    XmitPackets "xmit_packets" 32,
    RcvPackets "rcv_packets" 32,
    UnicastXmitPackets "unicast_xmit_packets" 0,
    UnicastRcvPackets "unicast_rcv_packets" 0,
    MulticastXmitPackets "multicast_xmit_packets" 0,
    MulticastRcvPackets "multicast_rcv_packets" 0,
    XmitWait "xmit_wait" 32,
    SymbolErrors "symbol_errors" 16,
    LinkErrorRecoveries "link_error_recoveries" 8,
    LinkDowned "link_downed" 8,
    RcvErrors "rcv_errors" 16,
    RcvRemotePhysicalErrors "rcv_remote_physical_errors" 16,
    RcvSwitchRelayErrors "rcv_switch_relay_errors" 16,
    XmitDiscards "xmit_discards" 16,
    XmitConstraintErrors "xmit_constraint_errors" 8,
    RcvConstraintErrors "rcv_constraint_errors" 8,
    LocalLinkIntegrityErrors "local_link_integrity_errors" 4,
    ExcessiveBufferOverruns "excessive_buffer_overruns" 4,
    Vl15Dropped "vl15_dropped" 16,
    Qp1Dropped "qp1_dropped" 16,
    LocalPhysicalErrors "local_physical_errors" 16,
    MalformedPacketErrors "malformed_packet_errors" 16,
    BufferOverrunErrors "buffer_overrun_errors" 16,
    DlidMappingErrors "dlid_mapping_errors" 16,
    VlMappingErrors "vl_mapping_errors" 16,
    LoopingErrors "looping_errors" 16,
    InactiveDiscards "inactive_discards" 16,
    NeighborMtuDiscards "neighbor_mtu_discards" 16,
    SwLifetimeLimitDiscards "sw_lifetime_limit_discards" 16,
    SwHoqLifetimeLimitDiscards "sw_hoq_lifetime_limit_discards" 16,
    CongestionDiscards "congestion_discards" 0,
    RcvFecn "rcv_fecn" 0,
    RcvBecn "rcv_becn" 0,
    XmitTimeCongestion "xmit_time_congestion" 0,
    XmitWastedBandwidth "xmit_wasted_bandwidth" 0,
    XmitWaitData "xmit_wait_data" 0,
    RcvBubble "rcv_bubble" 0,
    MarkFecn "mark_fecn" 0,
    FmConfigErrors "fm_config_errors" 0,
    UncorrectableErrors "uncorrectable_errors" 0,
}

impl Counter {
    /// The counters before the first detail counter.
    pub const MAIN: usize = Self::LocalPhysicalErrors as usize;

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|counter| counter.name() == name)
    }

    /// Where it stops on Omni-Path.
    pub fn opa_max(self) -> u64 {
        match self {
            Self::LinkErrorRecoveries | Self::LinkDowned => u32::MAX.into(),
            Self::UncorrectableErrors => u8::MAX.into(),
            _ => u64::MAX,
        }
    }

    pub fn rate_name(self) -> &'static str {
        match self {
            Self::XmitData => "xmit_bytes",
            Self::RcvData => "rcv_bytes",
            _ => self.name(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CounterSet(u64);

impl CounterSet {
    pub const NONE: Self = Self(0);
    pub const DATA: Self = Self::range(Counter::XmitData, Counter::RcvData);
    /// Data, packets and wait: they move on a healthy port.
    pub const TRAFFIC: Self = Self::range(Counter::XmitData, Counter::XmitWait);
    pub const ERRORS: Self = Self::range(Counter::SymbolErrors, Counter::Qp1Dropped);
    pub const RCV_ERROR_DETAILS: Self =
        Self::range(Counter::LocalPhysicalErrors, Counter::LoopingErrors);
    pub const DISCARD_DETAILS: Self =
        Self::range(Counter::InactiveDiscards, Counter::SwHoqLifetimeLimitDiscards);
    pub const DETAILS: Self = Self(Self::RCV_ERROR_DETAILS.0 | Self::DISCARD_DETAILS.0);

    /// What InfiniBand's two counter attributes hold. The sets above are InfiniBand's too.
    pub const MAIN: Self = Self(Self::TRAFFIC.0 | Self::ERRORS.0);

    /// What Omni-Path calls data counters, and those of them that each virtual lane has.
    pub const OPA_DATA: Self = Self(
        Self::OPA_VL_DATA.0
            | Self::range(Counter::MulticastXmitPackets, Counter::MulticastRcvPackets).0,
    );
    pub const OPA_VL_DATA: Self = Self(
        Self::range(Counter::XmitData, Counter::RcvPackets).0
            | Self::of(&[Counter::XmitWait]).0
            | Self::range(Counter::CongestionDiscards, Counter::MarkFecn).0,
    );
    pub const OPA_ERRORS: Self = Self(
        Self::range(Counter::LinkErrorRecoveries, Counter::ExcessiveBufferOverruns).0
            | Self::range(Counter::FmConfigErrors, Counter::UncorrectableErrors).0,
    );
    /// The counters of either technology that move on a healthy port.
    pub const HEALTHY: Self =
        Self(Self::TRAFFIC.0 | Self::range(Counter::RcvFecn, Counter::MarkFecn).0);

    /// From `first` to `last`, both included.
    pub const fn range(first: Counter, last: Counter) -> Self {
        Self(u64::MAX >> (63 - last as u32) & u64::MAX << first as u32)
    }

    pub const fn of(counters: &[Counter]) -> Self {
        match counters {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// For a [`Bank`](crate::Bank)'s type. They change as counters are added, so never store them.
    pub const fn bits(self) -> u64 {
        self.0
    }

    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// For every counter, how many members come before it.
    pub(crate) const fn ranks(self) -> [u8; Counter::COUNT] {
        let (mut ranks, mut index) = ([0; _], 1);
        while index < Counter::COUNT {
            ranks[index] = ranks[index - 1] + (self.0 >> (index - 1) & 1 != 0) as u8;
            index += 1;
        }
        ranks
    }

    pub(crate) const fn members<const N: usize>(self) -> [Counter; N] {
        let (mut members, mut left, mut index) = ([Counter::XmitData; N], self.0, 0);
        while index < N {
            members[index] = Counter::ALL[left.trailing_zeros() as usize];
            left = left & (left - 1);
            index = index + 1;
        }
        members
    }

    pub fn contains(self, counter: Counter) -> bool {
        self.0 & 1 << counter as u32 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn insert_if(&mut self, counter: Counter, condition: bool) {
        self.0 |= u64::from(condition) << counter as u32;
    }

    /// Its members as runs of neighbours, each from its first index to one past its last.
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let start = (left != 0).then(|| left.trailing_zeros())?;
            let end = start + (left >> start).trailing_ones();
            left &= u64::MAX << end;
            Some(start as usize..end as usize)
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Counter> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let counter = *Counter::ALL.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(counter)
        })
    }
}

impl From<Counter> for CounterSet {
    fn from(counter: Counter) -> Self {
        Self(1 << counter as u32)
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        counters.into_iter().fold(Self::NONE, |set, counter| set | counter.into())
    }
}

impl BitOr for CounterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for CounterSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for CounterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for CounterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
