//! Where a MAD goes, and which classes a program speaks.

use fabwatch_wire::ib::{perf::PerfMad, smp::Smp};
use fabwatch_wire::{Class, Lid, Method, opa};

use crate::Error;

/// The other end of a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// Its LID; [`Lid::PERMISSIVE`] on a directed route.
    pub lid: Lid,
    /// Its queue pair: 0 for SMPs, else 1 unless an agent redirects.
    pub qp: u32,
    /// The Q_Key of that queue pair. Linux sends queue pair 1's, whatever this is.
    pub qkey: u32,
    /// The service level, or `None` for the transport's own.
    pub sl: Option<u8>,
    /// The partition key (not its index), or `None` for the transport's own.
    pub pkey: Option<u16>,
    /// A global route header, which RoCE needs in place of a LID.
    pub global: Option<GlobalRoute>,
}

impl Address {
    /// The subnet management agent at `lid`.
    pub fn smp(lid: Lid) -> Self {
        Self { lid, qp: 0, qkey: 0, sl: None, pkey: None, global: None }
    }

    /// The general services at `lid`: performance, subnet administration and every other class.
    pub fn general(lid: Lid) -> Self {
        Self { qp: 1, qkey: 0x8001_0000, ..Self::smp(lid) }
    }

    /// Whether a datagram from `source` comes from the port that this address names.
    pub(crate) fn is_port_of(&self, source: &Self) -> bool {
        match (self.global, source.global) {
            (Some(asked), Some(answered)) => asked.gid == answered.gid,
            // Linux cuts the source of a reply to 16 bits.
            _ => source.lid == self.lid || source.lid.0 == self.lid.0 & 0xFFFF,
        }
    }
}

/// The address in a global route header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalRoute {
    /// The other end's GID.
    pub gid: [u8; 16],
    /// The index of our own GID in the port's table.
    pub gid_index: u8,
}

impl GlobalRoute {
    /// A route to `gid` from the local GID at `gid_index`.
    pub fn new(gid: [u8; 16], gid_index: u8) -> Self {
        Self { gid, gid_index }
    }
}

/// A management class and version that a program speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// The class.
    pub class: Class,
    /// Its version.
    pub version: u8,
    /// The methods that the program answers, with bit `n` for method `n`. A client has none.
    pub served_methods: u128,
    /// The vendor's 24-bit identifier, which classes 0x30 to 0x4F need.
    pub oui: u32,
}

impl Binding {
    /// A client of InfiniBand's LID-routed SMPs.
    pub const IB_SMP: Self = Self::new(Class::SMP, Smp::VERSION);
    /// A client of InfiniBand's directed-route SMPs.
    pub const IB_SMP_DIRECTED: Self = Self::new(Class::SMP_DIRECTED, Smp::VERSION);
    /// A client of InfiniBand's performance agents.
    pub const IB_PERF: Self = Self::new(Class::PERF, PerfMad::VERSION);

    /// A client of Omni-Path's LID-routed SMPs.
    pub const OPA_SMP: Self = Self::new(Class::SMP, opa::VERSION);
    /// A client of Omni-Path's directed-route SMPs.
    pub const OPA_SMP_DIRECTED: Self = Self::new(Class::SMP_DIRECTED, opa::VERSION);
    /// A client of Omni-Path's performance agents.
    pub const OPA_PERF: Self = Self::new(Class::PERF, opa::VERSION);

    /// A client of `class`.
    pub const fn new(class: Class, version: u8) -> Self {
        Self { class, version, served_methods: 0, oui: 0 }
    }

    /// Names the vendor of a class from 0x30 to 0x4F. Its MADs carry the same OUI in bytes 37 to 39.
    #[must_use]
    pub const fn with_oui(mut self, oui: u32) -> Self {
        self.oui = oui;
        self
    }

    /// The kernel refuses such a binding too, with a code that names no cause.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if (0x30..=0x4F).contains(&self.class.0) && !(1..=0xFF_FFFF).contains(&self.oui) {
            return Err(Error::NeedsOui(self.class));
        }
        Ok(())
    }

    /// Also receive other programs' requests with `method`.
    #[must_use]
    pub const fn serving(mut self, method: Method) -> Self {
        self.served_methods |= 1 << (method.0 & 0x7F);
        self
    }
}
