//! The structures of `vipl.h`.

use std::ffi::{c_int, c_ulong};

use via::{Access, Attributes, Reliability};

use crate::boundary::{Outcome, Return};
use crate::handle::Handle;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MemoryAttributes {
    pub tag: Handle,
    write: c_int,
    read: c_int,
}

impl MemoryAttributes {
    pub fn new(tag: Handle, access: Access) -> Self {
        Self { tag, write: access.write.into(), read: access.read.into() }
    }

    pub fn access(&self) -> Access {
        let mut access = Access::NONE;
        access.write = self.write != 0;
        access.read = self.read != 0;
        access
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ViAttributes {
    level: u16,
    max_transfer: usize,
    quality_of_service: u64,
    /// The last three fields are those of a region.
    pub protection: MemoryAttributes,
}

impl ViAttributes {
    pub fn new(tag: Handle, attributes: Attributes) -> Self {
        Self {
            level: attributes.reliability as u16,
            max_transfer: attributes.max_transfer,
            quality_of_service: attributes.quality_of_service,
            protection: MemoryAttributes::new(tag, attributes.access),
        }
    }

    /// A peer's: its tag means nothing here.
    pub fn of_peer(attributes: Attributes) -> Self {
        Self::new(Handle::NULL, attributes)
    }

    pub fn attributes(&self) -> Outcome<Attributes> {
        let levels = [Reliability::Unreliable, Reliability::Delivery, Reliability::Reception];
        let level = levels.into_iter().find(|level| *level as u16 == self.level);
        let mut attributes = Attributes::new(level.ok_or(Return::InvalidReliability)?);
        attributes.max_transfer = self.max_transfer;
        attributes.quality_of_service = self.quality_of_service;
        Ok(attributes.with_access(self.protection.access()))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct NicAttributes {
    pub name: [u8; 64],
    pub hardware_version: c_ulong,
    pub provider_version: c_ulong,
    pub address_length: u16,
    pub address: *const u8,
    pub thread_safe: c_int,
    pub max_discriminator: u16,
    pub max_registered_bytes: usize,
    pub max_regions: usize,
    pub max_region_bytes: usize,
    pub max_vis: usize,
    pub max_queue_depth: usize,
    pub max_segments: usize,
    pub max_cqs: usize,
    pub max_cq_entries: usize,
    pub max_transfer: usize,
    pub native_mtu: usize,
    pub max_tags: usize,
    pub levels: u16,
    pub levels_with_read: u16,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ErrorDescriptor {
    pub nic: Handle,
    pub vi: Handle,
    pub cq: Handle,
    pub descriptor: u64,
    pub operation: c_ulong,
    pub resource: c_int,
    pub code: c_int,
}

/// The fixed part of a `VIP_NET_ADDRESS`. The host and the discriminator follow it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct NetAddress {
    pub host_length: u16,
    pub discriminator_length: u16,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct AutodiscoveryList {
    pub hops: c_ulong,
    pub addresses: u64,
    pub count: c_ulong,
}

const _: () = {
    assert!(size_of::<MemoryAttributes>() == 16);
    assert!(size_of::<ViAttributes>() == 40);
    assert!(size_of::<NicAttributes>() == 200);
    assert!(size_of::<ErrorDescriptor>() == 48);
    assert!(size_of::<AutodiscoveryList>() == 24);
};
