//! This host's RDMA ports, as sysfs lists them. That needs no library.

use std::ffi::OsString;
use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};

use super::abi::Gid;
use crate::{Error, Result};

const CLASSES: &str = "/sys/class";
const FULL_MEMBER: u16 = 0x8000;
/// In the PCI vital product data of the bridge through which a GPU board's NVSwitches are managed.
const NVLINK_BRIDGE_MARK: &[u8] = b"SMDL=SW_MNG";

/// A port of an InfiniBand, Omni-Path or RoCE adapter. It displays as `mlx5_0:1`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RdmaPort {
    /// The adapter's name.
    pub device: String,
    /// Its number on the adapter, from 1.
    pub number: u8,
    /// Its GUID, if it has one yet.
    pub guid: Option<u64>,
    /// Whether it can carry data.
    pub is_active: bool,
    /// Whether it is RoCE.
    pub is_ethernet: bool,
    /// Whether it carries no data between hosts, and so is used only by name: it is a plane of an
    /// SMI device, or a port of a GPU board's NVLink bridge. Only root can recognise the bridge.
    pub is_auxiliary: bool,
    folder: PathBuf,
}

impl fmt::Display for RdmaPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.device, self.number)
    }
}

fn read(path: PathBuf) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The PCI address of an adapter, without its function number.
fn pci_slot(adapter: &Path) -> Option<OsString> {
    Some(adapter.join("device").read_link().ok()?.file_stem()?.to_owned())
}

fn has_nvlink_mark(adapter: &Path) -> bool {
    let vpd = std::fs::read(adapter.join("device/vpd")).unwrap_or_default();
    vpd.windows(NVLINK_BRIDGE_MARK.len()).any(|bytes| bytes == NVLINK_BRIDGE_MARK)
}

/// The SMI devices, which have no verbs device, and every function of an NVLink bridge.
fn auxiliary_devices(classes: &Path) -> Vec<String> {
    let (adapters, verbs) = (classes.join("infiniband"), classes.join("infiniband_verbs"));
    let mut with_verbs = Vec::from_iter(names(&verbs).map(|it| read(verbs.join(it).join("ibdev"))));
    with_verbs.retain(|name| !name.is_empty());
    let marked = Vec::from_iter(names(&adapters).filter(|it| has_nvlink_mark(&adapters.join(it))));
    let bridges = Vec::from_iter(marked.iter().filter_map(|it| pci_slot(&adapters.join(it))));
    let is_auxiliary = |device: &String| {
        // Without `ib_uverbs` no adapter has a verbs device, and opening one says so.
        let is_smi = !with_verbs.is_empty() && !with_verbs.contains(device);
        let slot = pci_slot(&adapters.join(device));
        is_smi || marked.contains(device) || slot.is_some_and(|slot| bridges.contains(&slot))
    };
    names(&adapters).filter(is_auxiliary).collect()
}

impl RdmaPort {
    /// Every port of this host, in any state, by name.
    pub fn all() -> Vec<Self> {
        Self::under(Path::new(CLASSES))
    }

    fn under(classes: &Path) -> Vec<Self> {
        let root = &classes.join("infiniband");
        let auxiliary = auxiliary_devices(classes);
        let mut ports = Vec::new();
        // Switches, and adapters for iWARP and the like, have other node types.
        for device in names(root).filter(|it| read(root.join(it).join("node_type")) == "1: CA") {
            let numbers = root.join(&device).join("ports");
            for number in names(&numbers).filter_map(|name| name.parse::<u8>().ok()) {
                let folder = numbers.join(number.to_string());
                let mut port = Self {
                    device: device.clone(),
                    number,
                    guid: None,
                    is_active: read(folder.join("state")) == "4: ACTIVE",
                    is_ethernet: read(folder.join("link_layer")) == "Ethernet",
                    is_auxiliary: auxiliary.contains(&device),
                    folder,
                };
                port.guid = port.gid(0).map(|gid| (gid.to_bits() & 0xFFFF_FFFF_FFFF_FFFF) as u64);
                ports.push(port);
            }
        }
        ports.sort_by_key(|port| (port.device.len(), port.device.clone(), port.number));
        ports
    }

    /// The first active port that `wanted` names, and with no name InfiniBand before Ethernet.
    /// With it come the other active ports that would have done.
    pub(super) fn choose(ports: &[Self], wanted: Option<&str>) -> Result<(Self, Vec<Self>)> {
        let is_wanted = |port: &&Self| match wanted {
            Some(name) => name == port.device || name == port.to_string(),
            None => !port.is_auxiliary,
        };
        let mut candidates = Vec::from_iter(ports.iter().filter(is_wanted));
        candidates.sort_by_key(|port| (!port.is_active, port.is_ethernet));
        let known = || Vec::from_iter(ports.iter().map(Self::to_string)).join(", ");
        match (&candidates[..], wanted) {
            (&[port, ref others @ ..], _) if port.is_active => {
                let others = others.iter().copied().filter(|other| other.is_active);
                Ok((port.clone(), others.cloned().collect()))
            }
            ([port, ..], _) => Err(port.inactive()),
            _ if ports.is_empty() => Err(Error::resource(
                "this host has no RDMA adapter; load its driver, or choose another transport",
            )),
            (_, Some(name)) => Err(Error::invalid(format!(
                "there is no RDMA port {name:?}; choose from {}",
                known()
            ))),
            (_, None) => Err(Error::resource(format!(
                "this host's only RDMA ports are of SMI devices or an NVLink bridge: {}; load the \
                 adapter's driver, or choose another transport",
                known()
            ))),
        }
    }

    /// Where the port's table has the partition `wanted`, or else its first partition. Full
    /// membership comes first, since two limited members cannot talk.
    pub(super) fn pkey_index(&self, wanted: Option<u16>) -> Result<u16> {
        let mut limited = None;
        let mut held = Vec::new();
        // Each entry can cost a command to the firmware, so no more are read than needed.
        for index in 0..=u16::MAX {
            let text = read(self.folder.join(format!("pkeys/{index}")));
            let Ok(pkey) = u16::from_str_radix(text.trim_start_matches("0x"), 16) else { break };
            let partition = pkey & !FULL_MEMBER;
            if partition == 0 {
                continue;
            }
            held.push(format!("{pkey:#06x}"));
            if wanted.is_none_or(|wanted| wanted & !FULL_MEMBER == partition) {
                if pkey & FULL_MEMBER != 0 {
                    return Ok(index);
                }
                limited.get_or_insert(index);
            }
        }
        match (limited, wanted) {
            (Some(index), _) => Ok(index),
            (None, None) => Ok(0),
            (None, Some(pkey)) => Err(Error::resource(format!(
                "{self} is not in partition {pkey:#06x}; choose one of its keys ({}), or have the \
                 subnet manager add it",
                held.join(", ")
            ))),
        }
    }

    pub(super) fn inactive(&self) -> Error {
        Error::resource(format!("{self} is not active; check its cable and the subnet manager"))
    }

    fn gid(&self, index: u8) -> Option<Ipv6Addr> {
        let gid: Ipv6Addr = read(self.folder.join(format!("gids/{index}"))).parse().ok()?;
        // An empty entry has at most the subnet's prefix.
        (gid.octets()[8..] != [0; 8]).then_some(gid)
    }

    /// The GID to send from. RoCE has one for each address and version, and routers pass only v2.
    pub(super) fn source(&self, wanted: Option<u8>) -> Result<(u8, Gid)> {
        let rank = |(index, gid): &(u8, Ipv6Addr)| {
            let is_v2 = read(self.folder.join(format!("gid_attrs/types/{index}"))) == "RoCE v2";
            (!is_v2, gid.to_ipv4_mapped().is_none(), gid.is_unicast_link_local(), *index)
        };
        let indices = match wanted.or((!self.is_ethernet).then_some(0)) {
            Some(index) => vec![index],
            None => names(&self.folder.join("gids")).filter_map(|it| it.parse().ok()).collect(),
        };
        let gids = indices.into_iter().filter_map(|index| Some((index, self.gid(index)?)));
        gids.min_by_key(rank).map(|(index, gid)| (index, Gid(gid.octets()))).ok_or_else(|| {
            Error::invalid(match wanted {
                Some(index) => format!("{self} has no GID {index}; `ibv_devinfo -v` lists them"),
                None => format!("{self} has no GID; give its interface an address"),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &tempfile::TempDir, path: &str, text: &str) {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }

    fn host() -> (tempfile::TempDir, Vec<RdmaPort>) {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| write(&root, &format!("infiniband/{path}"), text);
        for (device, kind, state, layer) in [
            ("mlx5_10", "1: CA", "4: ACTIVE", "InfiniBand"),
            ("mlx5_2", "1: CA", "2: INIT", "InfiniBand"),
            ("mlx5_0", "1: CA", "4: ACTIVE", "Ethernet"),
            ("cxgb4_0", "4: RNIC", "4: ACTIVE", "Ethernet"),
        ] {
            write(&format!("{device}/node_type"), kind);
            write(&format!("{device}/ports/1/state"), state);
            write(&format!("{device}/ports/1/link_layer"), layer);
        }
        write("mlx5_10/ports/1/gids/0", "fe80:0000:0000:0000:b859:9f03:00d4:ab12");
        for (index, gid, version) in [
            (0, "fe80:0000:0000:0000:ba59:9fff:fed4:ab13", "IB/RoCE v1"),
            (1, "fe80:0000:0000:0000:ba59:9fff:fed4:ab13", "RoCE v2"),
            (2, "0000:0000:0000:0000:0000:ffff:0a00:0007", "IB/RoCE v1"),
            (3, "0000:0000:0000:0000:0000:ffff:0a00:0007", "RoCE v2"),
            (4, "0000:0000:0000:0000:0000:0000:0000:0000", ""),
        ] {
            write(&format!("mlx5_0/ports/1/gids/{index}"), gid);
            write(&format!("mlx5_0/ports/1/gid_attrs/types/{index}"), version);
        }
        let ports = RdmaPort::under(root.path());
        (root, ports)
    }

    #[test]
    fn a_port_is_chosen_by_name_or_else_active_infiniband_first() {
        let (_root, ports) = host();
        let choose = |ports, name| match RdmaPort::choose(ports, name) {
            Ok((port, _)) => port.to_string(),
            Err(error) => error.to_string(),
        };
        assert_eq!(choose(&ports, None), "mlx5_10:1");
        assert_eq!(choose(&ports, Some("mlx5_0")), "mlx5_0:1");
        assert!(choose(&ports, Some("mlx5_2:1")).starts_with("mlx5_2:1 is not active"));
        assert!(choose(&ports, Some("ib0")).ends_with("from mlx5_0:1, mlx5_2:1, mlx5_10:1"));
        assert!(choose(&[], None).contains("no RDMA adapter"));
        assert_eq!([ports[1].guid, ports[2].guid], [None, Some(0xb859_9f03_00d4_ab12)]);
    }

    #[test]
    fn smi_devices_and_nvlink_bridges_are_taken_only_by_name_and_other_ports_are_listed() {
        let root = tempfile::tempdir().unwrap();
        for (device, address, vpd) in [
            ("smi0", "0000:18:00.0", "MODL=CX8"),
            ("mlx5_0", "0000:05:00.0", "MODL=CX7:SMDL=SW_MNG"),
            ("mlx5_1", "0000:05:00.2", "MODL=CX7"),
            ("mlx5_4", "0000:18:00.0", "MODL=CX8"),
            ("mlx5_5", "0000:29:00.0", "MODL=CX8"),
        ] {
            write(&root, &format!("infiniband/{device}/node_type"), "1: CA");
            write(&root, &format!("infiniband/{device}/ports/1/state"), "4: ACTIVE");
            write(&root, &format!("{address}/vpd"), vpd);
            let link = root.path().join(format!("infiniband/{device}/device"));
            std::os::unix::fs::symlink(format!("../../{address}"), link).unwrap();
            if device != "smi0" {
                write(&root, &format!("infiniband_verbs/uverbs{}/ibdev", &device[5..]), device);
            }
        }
        let ports = RdmaPort::under(root.path());
        let choose = |name| {
            let (port, others) = RdmaPort::choose(&ports, name).unwrap();
            (port.device, Vec::from_iter(others.into_iter().map(|other| other.device)).join(" "))
        };
        assert_eq!(choose(None), ("mlx5_4".into(), "mlx5_5".into()));
        assert_eq!(choose(Some("mlx5_0")), ("mlx5_0".into(), String::new()));
        let error = RdmaPort::choose(&ports[..3], None).unwrap_err().to_string();
        assert!(error.contains("NVLink bridge: smi0:1, mlx5_0:1, mlx5_1:1"), "{error}");
    }

    #[test]
    fn the_first_full_member_key_is_taken_unless_a_partition_is_named() {
        let (root, ports) = host();
        let set = |pkeys: &[&str]| {
            for (index, pkey) in pkeys.iter().enumerate() {
                write(&root, &format!("infiniband/mlx5_10/ports/1/pkeys/{index}"), pkey);
            }
        };
        let index = |wanted| ports[2].pkey_index(wanted).map_err(|error| error.to_string());
        set(&["0x0000", "0x7fff", "0x8000"]);
        assert_eq!(index(None), Ok(1));
        set(&["0x7fff", "0x0002", "0x8000", "0x8001", "0x8002"]);
        assert_eq!([None, Some(2), Some(0xFFFF)].map(index), [Ok(3), Ok(4), Ok(0)]);
        assert!(index(Some(9)).unwrap_err().contains("(0x7fff, 0x0002, 0x8001, 0x8002)"));
    }

    #[test]
    fn roce_sends_from_its_routable_gid_unless_told_otherwise() {
        let (_root, ports) = host();
        let index = |port: usize, wanted| ports[port].source(wanted).ok().map(|it| it.0);
        assert_eq!(
            [index(0, None), index(0, Some(1)), index(0, Some(4))],
            [Some(3), Some(1), None]
        );
        assert_eq!(index(2, None), Some(0));
    }
}
