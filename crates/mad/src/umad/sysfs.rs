//! What sysfs says about the local adapters' ports.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use fabwatch_wire::Lid;
use fabwatch_wire::ib::smp::PortInfo;

use super::LocalPort;
use super::sys::Descriptor;

/// In the PCI vital product data of the bridge through which a GPU board's NVSwitches are managed.
const NVLINK_BRIDGE_MARK: &[u8] = b"SMDL=SW_MNG";
/// PCI addresses vital product data with 15 bits.
const MAX_VPD_LEN: usize = 1 << 15;

#[derive(Debug, Clone)]
pub(super) struct SysfsPort {
    pub(super) local: LocalPort,
    /// `None` if the file cannot be read.
    pub(super) state: Option<u8>,
    pub(super) physical_state: String,
    pub(super) is_ethernet: bool,
    pub(super) is_omni_path: bool,
    pub(super) carries_smps: bool,
    pub(super) subnet_prefix: u64,
    pub(super) device_file: Option<PathBuf>,
    pub(super) directory: PathBuf,
}

/// Every port of every adapter, in the order of their names. A file that cannot be read spoils
/// only its own port.
pub(super) fn ports(root: &Path) -> Vec<SysfsPort> {
    let device_files = device_files(root);
    let mut ports = Vec::new();
    for (device, device_directory) in entries(&root.join("sys/class/infiniband")) {
        for (number, directory) in entries(&device_directory.join("ports")) {
            let Ok(port) = number.parse() else { continue };
            let text = |name: &str| read(&directory.join(name)).unwrap_or_default();
            let capabilities = hex(&text("cap_mask")).unwrap_or(0);
            let gid = text("gids/0");
            let gid_half = |first: usize| {
                hex(&String::from_iter(gid.split(':').skip(first).take(4))).unwrap_or(0)
            };
            let lid = lid(&directory).unwrap_or(Lid(0));
            ports.push(SysfsPort {
                local: LocalPort { device: device.clone(), port, guid: gid_half(4), lid },
                state: text("state").split(':').next().and_then(|code| code.parse().ok()),
                physical_state: text("phys_state")
                    .rsplit(": ")
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                // ibsim has no such file.
                is_ethernet: text("link_layer") == "Ethernet",
                // These also call their link layer InfiniBand.
                is_omni_path: device.starts_with("hfi") || device.starts_with("opa"),
                carries_smps: capabilities & u64::from(PortInfo::CAP_SM_DISABLED) == 0,
                subnet_prefix: gid_half(0),
                device_file: device_files
                    .iter()
                    .find(|(name, number, _)| (name, *number) == (&device, port))
                    .map(|(.., file)| file.clone()),
                directory,
            });
        }
    }
    ports
}

/// The adapters that are functions of an NVLink bridge. The mark on one counts for all of them.
pub(super) fn nvlink_bridges(root: &Path) -> Vec<String> {
    let adapters = entries(&root.join("sys/class/infiniband"));
    let marked = Vec::from_iter(adapters.iter().filter(|(_, path)| has_nvlink_mark(path)));
    let slots = Vec::from_iter(marked.iter().filter_map(|(_, path)| pci_slot(path)));
    let is_bridge = |adapter: &&(String, PathBuf)| {
        marked.contains(adapter) || pci_slot(&adapter.1).is_some_and(|slot| slots.contains(&slot))
    };
    adapters.iter().filter(is_bridge).map(|(name, _)| name.clone()).collect()
}

/// The PCI address of an adapter, without its function number.
fn pci_slot(adapter: &Path) -> Option<OsString> {
    Some(adapter.join("device").read_link().ok()?.file_stem()?.to_owned())
}

fn has_nvlink_mark(adapter: &Path) -> bool {
    let Ok(file) = Descriptor::open_for_reading(&adapter.join("device/vpd")) else { return false };
    let mut vpd = vec![0; MAX_VPD_LEN];
    let mut len = 0;
    while let Ok(read @ 1..) = file.read(&mut vpd[len..]) {
        len += read;
    }
    vpd[..len].windows(NVLINK_BRIDGE_MARK.len()).any(|bytes| bytes == NVLINK_BRIDGE_MARK)
}

/// Omni-Path has 32 service levels.
pub(super) fn manager_sl(port: &Path) -> Option<u8> {
    read(&port.join("sm_sl"))?.parse().ok().filter(|sl| *sl < 32)
}

pub(super) fn lid(port: &Path) -> Option<Lid> {
    hex(&read(&port.join("lid"))?)?.try_into().ok().map(Lid)
}

pub(super) fn pkey(port: &Path, index: u16) -> Option<u16> {
    hex(&read(&port.join(format!("pkeys/{index}")))?)?.try_into().ok()
}

pub(super) fn pkeys(port: &Path) -> Vec<u16> {
    (0..=u16::MAX).map_while(|index| pkey(port, index)).collect()
}

/// The adapter, port and path of each umad device. Their numbers say nothing: they are reused.
fn device_files(root: &Path) -> Vec<(String, u8, PathBuf)> {
    let describe = |(name, directory): (String, PathBuf)| {
        let port = read(&directory.join("port"))?.parse().ok()?;
        Some((read(&directory.join("ibdev"))?, port, root.join("dev/infiniband").join(name)))
    };
    let all = entries(&root.join("sys/class/infiniband_mad"));
    all.into_iter().filter(|(name, _)| name.starts_with("umad")).filter_map(describe).collect()
}

/// Sorted so that `mlx5_2` comes before `mlx5_10`.
fn entries(directory: &Path) -> Vec<(String, PathBuf)> {
    let listed = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut entries: Vec<_> = listed
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect();
    entries.sort_by_cached_key(|(name, _)| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name[stem.len()..].parse::<u64>().ok())
    });
    entries
}

fn read(path: &Path) -> Option<String> {
    let mut buffer = [0; 256];
    let len = Descriptor::open_for_reading(path).ok()?.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..len]).trim().to_owned())
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
