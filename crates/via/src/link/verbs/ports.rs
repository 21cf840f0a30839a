//! This host's RDMA ports, as sysfs lists them. That needs no library.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};

use super::abi::Gid;
use crate::{Error, Result};

const ROOT: &str = "/sys/class/infiniband";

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

impl RdmaPort {
    /// Every port of this host, in any state, by name.
    pub fn all() -> Vec<Self> {
        Self::under(Path::new(ROOT))
    }

    fn under(root: &Path) -> Vec<Self> {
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
    pub(super) fn choose(ports: &[Self], wanted: Option<&str>) -> Result<Self> {
        let is_wanted = |port: &&Self| {
            wanted.is_none_or(|name| name == port.device || name == port.to_string())
        };
        let best = ports.iter().filter(is_wanted).min_by_key(|it| (!it.is_active, it.is_ethernet));
        match (best, wanted) {
            (Some(port), _) if port.is_active => Ok(port.clone()),
            (Some(port), _) => Err(port.inactive()),
            (None, Some(name)) if !ports.is_empty() => {
                let known = Vec::from_iter(ports.iter().map(Self::to_string)).join(", ");
                Err(Error::invalid(format!("there is no RDMA port {name:?}; choose from {known}")))
            }
            (None, _) => Err(Error::resource(
                "this host has no RDMA adapter; load its driver, or choose another transport",
            )),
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

    fn host() -> (tempfile::TempDir, Vec<RdmaPort>) {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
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
            Ok(port) => port.to_string(),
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
