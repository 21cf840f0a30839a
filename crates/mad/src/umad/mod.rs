//! The Linux kernel's user MAD devices, `/dev/infiniband/umad*`, with no need of libibumad.
//!
//! The same code runs under ibsim's `ibsim-run`. Its preload library replaces only a few libc
//! functions and hands out descriptors that the kernel does not know, so `sys` uses just those.

mod device;
mod header;
mod omni_path;
mod select;
mod spec;
mod sys;
mod sysfs;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fabwatch_wire::{Class, Layout, Lid, MadHeader};

use self::device::Device;
use self::select::Chosen;
pub use self::select::OpenError;
use crate::{Address, Binding, Received, Transport};

/// Which port to open, and how to send on it. By default, the first active InfiniBand or
/// Omni-Path port; if there is none, the first whose link is up, since directed routes need no subnet manager.
/// The ports of a GPU board's NVLink bridge are left out unless `device` or `port_guid` names one.
/// Only root can recognise them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Only this adapter, such as `mlx5_0`.
    pub device: Option<String>,
    /// Only this port number.
    pub port: Option<u8>,
    /// Only the port with this GUID.
    pub port_guid: Option<u64>,
    /// The service level of all but SMPs. On Omni-Path, 0 stands for the subnet manager's.
    pub sl: u8,
    /// Take `sl` as it is, even if it is 0 on Omni-Path.
    pub is_sl_fixed: bool,
    /// The index into the port's P_Key table. By default that of 0xFFFF, else of 0x7FFF, else 0,
    /// which is looked up again when requests are lost.
    pub pkey_index: Option<u16>,
    /// Also take a port in Ethernet mode. It has no SMPs, and needs a
    /// [`GlobalRoute`](crate::GlobalRoute) in every address.
    pub allow_ethernet: bool,
}

/// The port that was opened, as it was at that moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LocalPort {
    /// The adapter's name.
    pub device: String,
    /// The port's number.
    pub port: u8,
    /// Its GUID.
    pub guid: u64,
    /// Its LID; 0 if no subnet manager has given it one.
    pub lid: Lid,
}

/// A [`Transport`] on one port of a local adapter.
#[derive(Debug)]
pub struct Umad {
    local: LocalPort,
    others: Vec<LocalPort>,
    /// The port's device and, if SMPs have one of their own, that one last.
    devices: Vec<Device>,
    /// Which device is read first next time.
    turn: AtomicUsize,
}

impl Umad {
    /// Opens the port that `options` select. The error says why each port was unfit.
    pub fn open(options: &Options) -> Result<Self, OpenError> {
        let Chosen { local, others, devices } =
            select::open(Path::new("/"), options, Device::open)?;
        Ok(Self { local, others, devices, turn: AtomicUsize::new(0) })
    }

    /// The port that was opened.
    pub fn local_port(&self) -> &LocalPort {
        &self.local
    }

    /// The other ports that the options allowed and whose links are up. They may be on other fabrics.
    pub fn other_ports(&self) -> &[LocalPort] {
        &self.others
    }

    /// Our own LID, with the service level and partition that were chosen.
    pub fn local_address(&self) -> Address {
        let spec = self.device_for(Class::PERF).spec();
        Address {
            sl: Some(spec.sl),
            pkey: spec.pkeys.get(usize::from(spec.pkey_index)).copied(),
            ..Address::general(self.local.lid)
        }
    }

    fn device_for(&self, class: Class) -> &Device {
        &self.devices[if class.is_smp() { self.devices.len() - 1 } else { 0 }]
    }
}

impl Transport for Umad {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        binding.check().map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        self.device_for(binding.class).register(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let header = MadHeader::parse(mad).map_err(io::Error::other)?;
        self.device_for(header.class()).send(to, header, mad, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        if let [only] = &self.devices[..] {
            return only.receive(mad);
        }
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % self.devices.len();
        let (later, sooner) = self.devices.split_at(first);
        sooner.iter().chain(later).find_map(|device| device.receive(mad).transpose()).transpose()
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        sys::wait_readable(self.devices.iter().map(Device::descriptor), timeout);
        self.devices.iter().try_for_each(Device::check_responsive)
    }

    fn pause(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn can_send(&self) -> bool {
        self.devices.iter().all(Device::can_send)
    }
}
