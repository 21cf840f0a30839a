//! What can be told before any MAD is sent.

use std::fs;
use std::path::Path;

use crate::{Check, Outcome};

/// Whether the kernel at `root` has an adapter and the module that gives programs its MADs.
pub fn examine_host(root: &Path) -> Vec<Check> {
    let names = |directory: &str| {
        let entries = fs::read_dir(root.join(directory)).into_iter().flatten().flatten();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort_unstable();
        names
    };
    let adapters = names("sys/class/infiniband");
    if adapters.is_empty() {
        let advice = "load its driver (`modprobe mlx5_ib` or `modprobe hfi1`), or run this on a host of the fabric. To try fabwatch without hardware, run `fabwatch demo`";
        return vec![
            Check::new("adapter", Outcome::Failed, "/sys/class/infiniband lists none")
                .advise(advice),
        ];
    }
    let module = if names("sys/class/infiniband_mad").iter().any(|name| name.starts_with("umad")) {
        Check::new("module", Outcome::Ok, "ib_umad is loaded")
    } else {
        Check::new("module", Outcome::Failed, "no port has a MAD device")
            .advise("run `modprobe ib_umad`, and add ib_umad to /etc/modules-load.d to keep it")
    };
    vec![Check::new("adapter", Outcome::Ok, adapters.join(", ")), module]
}
