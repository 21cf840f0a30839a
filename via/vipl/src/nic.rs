//! Opening, closing and describing a NIC, and its error handler.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_ulong};
use std::sync::{Mutex, Once};

use via::raw::{RawNic, fault_details};
use via::{Config, Fault, FaultKind, limits};

use crate::boundary::{Context, Pointer, Return, enter, explained, hold, log};
use crate::handle::{Handle, Kind};
use crate::layout::{AutodiscoveryList, ErrorDescriptor, NicAttributes};
use crate::{connect, names};

const NAME: &str = "VINIC";

/// Old programs have their vendor's device name compiled in. Some count up from 0 until a name
/// fails, so there is no device 1. A name under `via_` is that of a network interface.
fn is_device(name: &str) -> bool {
    matches!(name.strip_suffix('0').unwrap_or(name), NAME | "nic" | "/dev/clanvi")
        || name.starts_with("/dev/via_")
        || name.starts_with("/etc/via_")
}

fn log_faults(nic: RawNic) -> via::Result<()> {
    nic.on_fault(move |fault| match fault_details(&fault) {
        (0, ..) => log(fault.kind()),
        (vi, ..) => log(format_args!("VI {:#x}: {}", Handle::new(Kind::Vi, nic, vi), fault.kind())),
    })
}

/// Names the other ports, once in a process: they may be on another fabric than the chosen one.
fn log_port_choice(nic: RawNic) -> via::Result<()> {
    static LOGGED: Once = Once::new();
    if let Some((port, others)) = nic.rdma_ports()?
        && !others.is_empty()
    {
        let others = Vec::from_iter(others.iter().map(ToString::to_string)).join(", ");
        LOGGED.call_once(|| log(format_args!("using {port}; VIPL_ADAPTER can choose {others}")));
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn VipOpenNic(name: Pointer<c_char>, opened: Pointer<Handle>) -> Return {
    enter(|| {
        let (name, opened) = (name.required()?, opened.required()?);
        // SAFETY: a name is a C string.
        let name = unsafe { CStr::from_ptr(name.as_ptr()) }.to_string_lossy();
        if !is_device(&name) {
            log(format_args!("there is no device {name:?}; open \"{NAME}\""));
            return Err(Return::InvalidParameter);
        }
        let nic = RawNic::open(Config::from_env().inspect_err(|error| log(error))?);
        let nic = nic.map_err(explained)?;
        log_faults(nic)?;
        log_port_choice(nic)?;
        opened.write(Handle::of_nic(nic));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipCloseNic(nic: Handle) -> Return {
    enter(|| {
        let nic = nic.nic()?;
        let closed = nic.close();
        connect::forget_requests(nic);
        closed.map_err(explained)
    })
}

/// A host address that stays valid for good, since programs keep the pointer.
fn lasting(address: names::Host) -> &'static names::Host {
    static KEPT: Mutex<BTreeSet<&'static names::Host>> = Mutex::new(BTreeSet::new());
    let mut kept = hold(&KEPT);
    let lasting = kept.get(&address).copied().unwrap_or_else(|| Box::leak(Box::new(address)));
    kept.insert(lasting);
    lasting
}

#[unsafe(no_mangle)]
extern "C" fn VipQueryNic(nic: Handle, attributes: Pointer<NicAttributes>) -> Return {
    enter(|| {
        let address = lasting(names::encode(nic.nic()?.address()?)?);
        let mut name = [0; 64];
        name[..NAME.len()].copy_from_slice(NAME.as_bytes());
        attributes.required()?.write(NicAttributes {
            name,
            hardware_version: 1,
            provider_version: 1,
            address_length: names::HOST_LENGTH,
            address: address.as_ptr(),
            thread_safe: 1,
            max_discriminator: u16::try_from(limits::DISCRIMINATOR).unwrap_or(u16::MAX),
            // Registering pins nothing, so the limit is the address space.
            max_registered_bytes: 1 << 47,
            max_regions: limits::OBJECTS,
            max_region_bytes: 1 << 47,
            max_vis: limits::OBJECTS,
            max_queue_depth: limits::QUEUE_DEPTH,
            max_segments: limits::SEGMENTS,
            max_cqs: limits::OBJECTS,
            max_cq_entries: limits::COMPLETIONS,
            max_transfer: limits::TRANSFER_SIZE,
            native_mtu: 32 << 10,
            max_tags: limits::OBJECTS,
            levels: 1 | 2 | 4,
            levels_with_read: 2 | 4,
        });
        Ok(())
    })
}

/// An IP network has no neighbours to discover, so the list is always empty.
#[unsafe(no_mangle)]
extern "C" fn VipQuerySystemManagementInfo(
    nic: Handle,
    kind: c_ulong,
    list: Pointer<AutodiscoveryList>,
) -> Return {
    const AUTODISCOVERY: c_ulong = 1;
    enter(|| {
        nic.nic()?;
        if kind != AUTODISCOVERY {
            return Err(Return::InvalidParameter);
        }
        list.required()?.write(AutodiscoveryList { hops: 0, count: 0, ..list.read()? });
        Ok(())
    })
}

fn describe(nic: RawNic, fault: &Fault) -> ErrorDescriptor {
    let (vi, cq, descriptor, operation) = fault_details(fault);
    ErrorDescriptor {
        nic: Handle::of_nic(nic),
        vi: Handle::or_null(Kind::Vi, nic, vi),
        cq: Handle::or_null(Kind::Cq, nic, cq),
        descriptor,
        operation: operation.into(),
        // `VIP_RESOURCE_CODE`: the most particular thing that is named.
        resource: match (descriptor, cq, vi) {
            (1.., ..) => 3,
            (_, 1.., _) => 2,
            (.., 1..) => 1,
            _ => 0,
        },
        // `VIP_ERROR_CODE`.
        code: match fault.kind() {
            FaultKind::BadPost => 0,
            FaultKind::ConnectionLost => 1,
            FaultKind::ReceiveQueueEmpty => 2,
            FaultKind::Overrun => 3,
            FaultKind::WriteRefused => 4,
            FaultKind::WriteAborted => 6,
            FaultKind::ReadRefused => 7,
            FaultKind::CompletionRefused => 8,
            FaultKind::RdmaTransport => 9,
            _ => 10,
        },
    }
}

#[unsafe(no_mangle)]
extern "C" fn VipErrorCallback(
    nic: Handle,
    context: Context,
    handler: Option<extern "C" fn(Context, &mut ErrorDescriptor)>,
) -> Return {
    enter(|| {
        let nic = nic.nic()?;
        Ok(match handler {
            Some(handler) => {
                nic.on_fault(move |fault| handler(context, &mut describe(nic, &fault)))
            }
            None => log_faults(nic),
        }?)
    })
}
