//! Chooses a port, or says why none will do.

use std::path::Path;
use std::{fmt, io};

use fabwatch_wire::ib::smp::PortInfo;

use fabwatch_wire::opa::FULL_MANAGEMENT_KEY;

use super::spec::{self, Spec};
use super::sysfs::{self, SysfsPort};
use super::{LocalPort, Options};

/// No port could be opened. It prints each port that was tried, why it is unfit, and what to do.
#[derive(Debug)]
pub struct OpenError {
    summary: String,
    tried: Vec<(LocalPort, String)>,
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        self.tried.iter().try_for_each(|(local, why)| {
            write!(f, "\n  {} port {}: {why}", local.device, local.port)
        })
    }
}

impl std::error::Error for OpenError {}

#[derive(Debug)]
pub(super) struct Chosen<D> {
    pub(super) local: LocalPort,
    pub(super) others: Vec<LocalPort>,
    pub(super) devices: Vec<D>,
}

/// Opens the devices of the best port that `options` allow, under the file system at `root`.
pub(super) fn open<D>(
    root: &Path,
    options: &Options,
    open_device: impl Fn(&Spec) -> io::Result<D>,
) -> Result<Chosen<D>, OpenError> {
    let all = sysfs::ports(root);
    if all.is_empty() {
        let summary = "this host has no InfiniBand or Omni-Path port: /sys/class/infiniband lists no adapter; \
            load the adapter's driver (such as `modprobe mlx5_ib` or `modprobe hfi1`), or run on a host of the fabric";
        return Err(OpenError { summary: summary.to_owned(), tried: Vec::new() });
    }
    let mut candidates: Vec<&SysfsPort> =
        all.iter().filter(|port| is_selected(&port.local, options)).collect();
    if candidates.is_empty() {
        let tried = all
            .into_iter()
            .map(|port| (port.local.clone(), format!("GUID {:#018x}", port.local.guid)));
        let summary =
            format!("no port matches {}; choose one of these:", describe_selection(options));
        return Err(OpenError { summary, tried: tried.collect() });
    }
    candidates.sort_by_cached_key(|port| {
        let cannot_manage =
            port.is_omni_path && !sysfs::pkeys(&port.directory).contains(&FULL_MANAGEMENT_KEY);
        (port.state != Some(PortInfo::STATE_ACTIVE), cannot_manage)
    });

    let mut tried = Vec::new();
    if options.device.is_none() && options.port_guid.is_none() {
        let bridges = sysfs::nvlink_bridges(root);
        for port in candidates.extract_if(.., |port| bridges.contains(&port.local.device)) {
            let why = "it leads to a GPU board's NVLink switches; name its device to read those";
            tried.push((port.local.clone(), why.to_owned()));
        }
    }
    for port in &candidates {
        let opened = pair(port, &all, options).and_then(|ports| {
            let devices: Result<Vec<D>, String> =
                ports.iter().map(|port| open_one(port, options, &open_device)).collect();
            Ok((ports[0].local.clone(), devices?))
        });
        match opened {
            Ok((local, devices)) => {
                let others = other_ports(&local, &candidates, &all, options);
                return Ok(Chosen { local, others, devices });
            }
            Err(why) => tried.push((port.local.clone(), why)),
        }
    }
    Err(OpenError { summary: "no port is usable:".to_owned(), tried })
}

/// A multi-plane adapter counts once, under its device for counters.
fn other_ports(
    chosen: &LocalPort,
    candidates: &[&SysfsPort],
    all: &[SysfsPort],
    options: &Options,
) -> Vec<LocalPort> {
    let mut others = Vec::new();
    for ports in candidates.iter().filter_map(|port| pair(port, all, options).ok()) {
        let local = &ports[0].local;
        if local != chosen && !others.contains(local) {
            others.push(local.clone());
        }
    }
    others
}

fn is_selected(local: &LocalPort, options: &Options) -> bool {
    options.device.as_ref().is_none_or(|device| *device == local.device)
        && options.port.is_none_or(|port| port == local.port)
        && options.port_guid.is_none_or(|guid| guid == local.guid)
}

fn describe_selection(options: &Options) -> String {
    let parts = [
        options.device.as_ref().map(|device| format!("device {device:?}")),
        options.port.map(|port| format!("port {port}")),
        options.port_guid.map(|guid| format!("GUID {guid:#018x}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

/// The port for counters and then, if it is another, the port for SMPs. A multi-plane adapter
/// appears as two devices with one port GUID, and naming either selects both.
fn pair<'a>(
    port: &'a SysfsPort,
    all: &'a [SysfsPort],
    options: &Options,
) -> Result<Vec<&'a SysfsPort>, String> {
    check_link(port, options)?;
    if port.is_ethernet {
        return Ok(vec![port]);
    }
    let companion = all.iter().find(|other| {
        other.local.guid == port.local.guid
            && other.local.guid != 0
            && other.carries_smps != port.carries_smps
            && !other.is_ethernet
            && check_link(other, options).is_ok()
    });
    match (port.carries_smps, companion) {
        (true, None) => Ok(vec![port]),
        (true, Some(companion)) => Ok(vec![companion, port]),
        (false, Some(companion)) => Ok(vec![port, companion]),
        (false, None) => Err("it carries no SMPs, and no other device has its GUID; on a multi-plane adapter add one \
            (`rdma dev add smi0 type SMI parent DEVICE`), and in a virtual machine use the physical host"
            .to_owned()),
    }
}

fn check_link(port: &SysfsPort, options: &Options) -> Result<(), String> {
    if port.is_ethernet && !options.allow_ethernet {
        return Err(
            "it is in Ethernet mode, which has no fabric to manage; choose an InfiniBand port, \
            or change the adapter's link type"
                .to_owned(),
        );
    }

    match port.state {
        None => Err(
            "its state cannot be read from sysfs; look for the driver's errors in the kernel's log"
                .to_owned(),
        ),
        Some(state) if state <= PortInfo::STATE_DOWN => Err(format!(
            "its link is down ({}); check the cable and the switch port",
            port.physical_state
        )),
        Some(_) => Ok(()),
    }
}

fn open_one<D>(
    port: &SysfsPort,
    options: &Options,
    open_device: impl Fn(&Spec) -> io::Result<D>,
) -> Result<D, String> {
    let path = port.device_file.clone().ok_or("it has no MAD device; run `modprobe ib_umad`")?;
    let pkeys = sysfs::pkeys(&port.directory);
    let index_of = |wanted| spec::index_of(&pkeys, wanted);
    let pkey_index = match options.pkey_index {
        None => index_of(0xFFFF).or(index_of(0x7FFF)).unwrap_or(0),
        Some(index) if pkeys.get(usize::from(index)).is_some_and(|key| key & 0x7FFF != 0) => index,
        Some(index) => {
            return Err(format!(
                "its P_Key table has no key at index {index}; choose another index, or none"
            ));
        }
    };
    let mut spec = Spec {
        path,
        directory: port.directory.clone(),
        pkeys,
        pkey_index,
        is_index_fixed: options.pkey_index.is_some(),
        sl: options.sl,
        follows_manager_sl: port.is_omni_path && options.sl == 0 && !options.is_sl_fixed,
        seems_omni_path: port.is_omni_path,
        lid: port.local.lid,
        subnet_prefix: port.subnet_prefix,
    };
    spec.refresh_sl();
    open_device(&spec).map_err(|error| {
        let cure = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "run as root, or give one of your groups access with a udev rule such as \
                KERNEL==\"umad*\", GROUP=\"rdma\", MODE=\"0660\""
            }
            io::ErrorKind::NotFound => {
                "in a container, pass /dev/infiniband in; else check that udev runs"
            }
            _ => "look for the driver's errors in the kernel's log",
        };
        format!("cannot open {}: {error}; {cure}", spec.path.display())
    })
}

#[cfg(test)]
mod tests;
