use std::fs;

use tempfile::TempDir;

use super::*;

/// A made-up `/sys`.
struct Host {
    root: TempDir,
    devices: u32,
}

impl Host {
    fn new() -> Self {
        Self { root: TempDir::new().unwrap(), devices: 0 }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join("sys/class").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// An active InfiniBand port, but for `changes`.
    fn port(&mut self, device: &str, changes: &[(&str, &str)]) -> &mut Self {
        let gid = format!("fe80:0000:0000:0000:0002:c903:0000:{:04x}", self.devices);
        let defaults = [
            ("state", "4: ACTIVE"),
            ("phys_state", "5: LinkUp"),
            ("link_layer", "InfiniBand"),
            ("cap_mask", "0xa651e848"),
            ("lid", "0x1c"),
            ("gids/0", &gid),
            ("pkeys/0", "0xffff"),
        ];
        for (file, text) in defaults.iter().chain(changes) {
            self.write(&format!("infiniband/{device}/ports/1/{file}"), text);
        }
        for kind in ["issm", "umad"] {
            self.write(&format!("infiniband_mad/{kind}{}/ibdev", self.devices), device);
            self.write(&format!("infiniband_mad/{kind}{}/port", self.devices), "1");
        }
        self.devices += 1;
        self
    }

    fn open(&self, options: &Options) -> Result<(LocalPort, Vec<Spec>), String> {
        self.choose(options).map(|chosen| (chosen.local, chosen.devices))
    }

    fn choose(&self, options: &Options) -> Result<Chosen<Spec>, String> {
        open(self.root.path(), options, |spec| Ok(spec.clone())).map_err(|error| error.to_string())
    }
}

fn files(specs: &[Spec]) -> Vec<&str> {
    specs.iter().map(|spec| spec.path.file_name().unwrap().to_str().unwrap()).collect()
}

const DOWN: &[(&str, &str)] = &[("state", "1: DOWN"), ("phys_state", "2: Polling")];
const ETHERNET: &[(&str, &str)] = &[("link_layer", "Ethernet")];
const UNMANAGED: &[(&str, &str)] = &[("state", "2: INIT")];

#[test]
fn the_first_active_infiniband_port_is_chosen() {
    let mut host = Host::new();
    host.port("mlx5_10", &[])
        .port("mlx5_0", ETHERNET)
        .port("mlx5_1", DOWN)
        .port("mlx5_2", UNMANAGED)
        .port("mlx5_3", &[]);
    let (local, specs) = host.open(&Options::default()).unwrap();
    assert_eq!(
        (&*local.device, local.port, local.guid, local.lid.0),
        ("mlx5_3", 1, 0x0002_c903_0000_0004, 28)
    );
    assert_eq!(files(&specs), ["umad4"]);

    let by_guid = Options { port_guid: Some(0x0002_c903_0000_0000), ..Options::default() };
    assert_eq!(host.open(&by_guid).unwrap().0.device, "mlx5_10");
}

#[test]
fn an_omni_path_port_that_may_manage_is_preferred_and_sends_with_that_key() {
    let limited = [("pkeys/0", "0x8001"), ("pkeys/1", "0x7fff")];
    let full = [limited[0], limited[1], ("pkeys/2", "0xffff")];
    let (local, specs) = Host::new()
        .port("hfi1_0", &limited)
        .port("hfi1_1", &full)
        .open(&Options::default())
        .unwrap();
    assert_eq!(
        (&*local.device, specs[0].pkey_index, specs[0].subnet_prefix),
        ("hfi1_1", 2, 0xFE80 << 48)
    );
}

#[test]
fn a_link_without_a_manager_will_do() {
    let (local, _) =
        Host::new().port("a", DOWN).port("b", UNMANAGED).open(&Options::default()).unwrap();
    assert_eq!(local.device, "b");
}

#[test]
fn every_unfit_port_is_named_with_its_cause_and_cure() {
    let mut host = Host::new();
    host.port("eth", ETHERNET).port("down", DOWN).port("odd", &[("state", "?")]);
    host.port("vf", &[("cap_mask", "0x400")]).port("nomodule", &[]);
    fs::remove_dir_all(host.root.path().join("sys/class/infiniband_mad/umad4")).unwrap();
    let message = host.open(&Options::default()).unwrap_err();
    for expected in [
        "eth port 1: it is in Ethernet mode",
        "down port 1: its link is down (Polling); check the cable",
        "odd port 1: its state cannot be read",
        "vf port 1: it carries no SMPs",
        "nomodule port 1: it has no MAD device; run `modprobe ib_umad`",
    ] {
        assert!(message.contains(expected), "{expected}\n{message}");
    }
}

#[test]
fn a_missing_permission_names_the_file_and_a_udev_rule() {
    let mut host = Host::new();
    let denied = |_: &Spec| Err::<(), _>(io::ErrorKind::PermissionDenied.into());
    let message = open(host.port("mlx5_0", &[]).root.path(), &Options::default(), denied)
        .unwrap_err()
        .to_string();
    assert!(message.contains("dev/infiniband/umad0") && message.contains("udev rule"), "{message}");
}

#[test]
fn no_adapter_and_no_match_are_told_apart() {
    assert!(Host::new().open(&Options::default()).unwrap_err().contains("lists no adapter"));
    let options = Options { device: Some("mlx5_9".into()), ..Options::default() };
    let message = Host::new().port("mlx5_0", &[]).open(&options).unwrap_err();
    assert!(
        message.contains("device \"mlx5_9\"") && message.contains("mlx5_0 port 1"),
        "{message}"
    );
}

#[test]
fn a_multi_plane_adapter_gets_one_device_for_counters_and_one_for_smps() {
    let gid = ("gids/0", "fe80:0000:0000:0000:0002:c903:0000:0077");
    let mut host = Host::new();
    host.port("mlx5_0", &[gid, ("cap_mask", "0xa651ec48")]).port("other", &[]).port("smi0", &[gid]);
    for device in [None, Some("mlx5_0"), Some("smi0")] {
        let (local, specs) =
            host.open(&Options { device: device.map(Into::into), ..Options::default() }).unwrap();
        assert_eq!((&*local.device, files(&specs)), ("mlx5_0", vec!["umad0", "umad2"]));
    }
}

#[test]
fn the_full_default_partition_is_preferred() {
    let mut host = Host::new();
    host.port(
        "a",
        &[
            ("pkeys/0", "0x8001"),
            ("pkeys/1", "0x7fff"),
            ("pkeys/2", "0xffff"),
            ("pkeys/3", "0x0000"),
        ],
    );
    let index = |pkey_index| {
        host.open(&Options { pkey_index, ..Options::default() })
            .map(|(_, specs)| specs[0].pkey_index)
    };
    assert_eq!((index(None), index(Some(0))), (Ok(2), Ok(0)));
    assert!(index(Some(3)).unwrap_err().contains("no key at index 3"));
}

#[test]
fn a_key_that_the_manager_moves_is_followed_but_omni_paths_limited_one_is_never_taken() {
    for (device, fixed, expected) in
        [("mlx5_0", None, [1, 2]), ("hfi1_0", None, [0, 2]), ("mlx5_0", Some(0), [0, 0])]
    {
        let mut host = Host::new();
        let options = Options { pkey_index: fixed, ..Options::default() };
        let mut spec = host.port(device, UNMANAGED).open(&options).unwrap().1.remove(0);
        let moved = [("pkeys/0", "0x8001"), ("pkeys/1", "0x7fff"), ("lid", "0x2")];
        let indices = [&moved[..], &[("pkeys/2", "0xffff")]].map(|changes| {
            for (file, text) in changes {
                host.write(&format!("infiniband/{device}/ports/1/{file}"), text);
            }
            spec.refresh();
            spec.pkey_index
        });
        assert_eq!((indices, spec.lid.0), (expected, 2), "{device}");
        assert_eq!(spec.pkeys, [0x8001, 0x7FFF, 0xFFFF]);
    }
}

#[test]
fn an_nvlink_bridge_is_opened_only_by_name() {
    let mut host = Host::new();
    let mut add = |device: &str, address: &str, vpd: &str| {
        host.port(device, &[]).write(&format!("{address}/vpd"), &format!("{vpd:>700}"));
        let link = host.root.path().join(format!("sys/class/infiniband/{device}/device"));
        std::os::unix::fs::symlink(format!("../../{address}"), link).unwrap();
        host.choose(&Options::default())
    };
    assert!(add("mlx5_0", "0000:05:00.0", "SMDL=SW_MNG").unwrap_err().contains("NVLink"));
    assert!(add("mlx5_1", "0000:05:00.2", "MODL=CX7").unwrap_err().contains("mlx5_1 port 1"));
    let chosen = add("mlx5_4", "0000:18:00.0", "MODL=CX7").unwrap();
    assert_eq!((&*chosen.local.device, chosen.others), ("mlx5_4", vec![]));
    let named = Options { device: Some("mlx5_0".into()), ..Options::default() };
    assert_eq!(host.open(&named).unwrap().0.device, "mlx5_0");
}

#[test]
fn the_ports_that_were_passed_over_are_listed_once_each() {
    let gid = ("gids/0", "fe80:0000:0000:0000:0002:c903:0000:0077");
    let mut host = Host::new();
    host.port("a", &[]).port("b", DOWN).port("c", ETHERNET).port("d", UNMANAGED);
    host.port("planes", &[gid, ("cap_mask", "0xa651ec48")]).port("smi0", &[gid]);
    let others = |device: Option<&str>| {
        let options = Options { device: device.map(Into::into), ..Options::default() };
        Vec::from_iter(host.choose(&options).unwrap().others.into_iter().map(|port| port.device))
    };
    assert_eq!(others(None), ["planes", "d"]);
    assert!(others(Some("a")).is_empty() && others(Some("smi0")).is_empty());
}

#[test]
fn omni_path_follows_the_managers_service_level_unless_one_is_given() {
    for (device, sl, is_sl_fixed, expected) in [
        ("hfi1_0", 0, false, [12, 17]),
        ("hfi1_0", 0, true, [0, 0]),
        ("hfi1_0", 3, false, [3, 3]),
        ("mlx5_0", 0, false, [0, 0]),
    ] {
        let mut host = Host::new();
        let options = Options { sl, is_sl_fixed, ..Options::default() };
        let mut spec = host.port(device, &[("sm_sl", "12")]).open(&options).unwrap().1.remove(0);
        let at_first = spec.sl;
        host.write(&format!("infiniband/{device}/ports/1/sm_sl"), "17");
        spec.refresh();
        assert_eq!([at_first, spec.sl], expected, "{device} {options:?}");
    }
}
