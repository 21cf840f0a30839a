//! The files by which programs find the adapter, kept true as its port changes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use fabwatch_model::LinkState;

use crate::fabric::Fabric;
use crate::local::LocalPort;

#[derive(Debug)]
pub(super) struct Sysfs {
    port_directory: PathBuf,
    /// What the port's files hold now.
    written: Vec<(String, String)>,
}

impl Sysfs {
    pub(super) fn create(root: &Path, fabric: &Fabric, port: &LocalPort) -> io::Result<Self> {
        let name = if port.is_omni_path { "hfi1_0" } else { "sim0" };
        let node = fabric.topology.node_of(fabric.origin);
        let adapter = root.join("sys/class/infiniband").join(name);
        let description = node.description.as_deref().unwrap_or_default();
        for (file, text) in [
            ("node_type", if node.is_switch() { "2: switch" } else { "1: CA" }),
            ("node_guid", &groups(&node.guid.0.to_be_bytes())),
            ("sys_image_guid", &groups(&node.system_guid.0.to_be_bytes())),
            ("node_desc", description),
            ("fw_ver", env!("CARGO_PKG_VERSION")),
            ("hw_rev", "0"),
            ("hca_type", crate::ADAPTER_TYPE),
            ("board_id", "simulated"),
        ] {
            write(&adapter.join(file), text)?;
        }
        // libibumad expects an adapter's ports to count from 1, so only the simulated one is shown.
        let number = if node.is_switch() { "0" } else { "1" };
        let devices = root.join("sys/class/infiniband_mad");
        write(&devices.join("abi_version"), "5")?;
        for device in ["umad0", "issm0"] {
            write(&devices.join(device).join("ibdev"), name)?;
            write(&devices.join(device).join("port"), number)?;
            write(&root.join("dev/infiniband").join(device), "")?;
        }
        fs::create_dir_all(root.join("var/lib/opa-fm"))?;
        let mut sysfs =
            Self { port_directory: adapter.join("ports").join(number), written: Vec::new() };
        sysfs.update(port).map(|()| sysfs)
    }

    pub(super) fn update(&mut self, port: &LocalPort) -> io::Result<()> {
        let files = port_files(port);
        for (name, text) in files.iter().filter(|file| !self.written.contains(file)) {
            // Renamed into place, so that no reader finds it empty.
            let (draft, path) =
                (self.port_directory.join(".draft"), self.port_directory.join(name));
            write(&draft, text)?;
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(draft, path)?;
        }
        self.written = files;
        Ok(())
    }
}

fn port_files(port: &LocalPort) -> Vec<(String, String)> {
    let (state, physical_state) = match port.state {
        LinkState::Down => ("1: DOWN", "2: Polling"),
        LinkState::Initialize => ("2: INIT", "5: LinkUp"),
        LinkState::Armed => ("3: ARMED", "5: LinkUp"),
        LinkState::Active => ("4: ACTIVE", "5: LinkUp"),
    };
    let rate = port.rate.map_or("10 Gb/sec (4X SDR)".to_owned(), |rate| {
        format!("{:.0} Gb/sec ({}X {})", rate.gbps(), rate.width, rate.speed.name())
    });
    let gid = (u128::from(port.prefix) << 64 | u128::from(port.guid.0)).to_be_bytes();
    let named = [
        ("lid", format!("{:#x}", port.lid.0)),
        ("lid_mask_count", port.lmc.to_string()),
        ("sm_lid", format!("{:#x}", port.manager_lid.0)),
        ("sm_sl", "0".to_owned()),
        ("cap_mask", format!("{:#010x}", if port.runs_manager { 2 } else { 0 })),
        ("gids/0", groups(&gid)),
        ("link_layer", "InfiniBand".to_owned()),
        ("rate", rate),
        ("phys_state", physical_state.to_owned()),
        ("state", state.to_owned()),
    ];
    let keys = port.pkeys.iter().enumerate();
    keys.map(|(index, key)| (format!("pkeys/{index}"), format!("{key:#06x}")))
        .chain(named.map(|(name, text)| (name.to_owned(), text)))
        .collect()
}

/// As `fe80:0000:0000:0000`.
fn groups(bytes: &[u8]) -> String {
    let groups: Vec<String> =
        bytes.chunks(2).map(|pair| format!("{:02x}{:02x}", pair[0], pair[1])).collect();
    groups.join(":")
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, format!("{text}\n"))
}
